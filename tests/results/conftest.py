from dataclasses import fields

import numpy as np
import pytest

import metrowalk as mw


@pytest.fixture
def full_result(make_result):
    """A result that uses every field of format version 1. version_1.nc holds it."""
    ramp = np.arange(2 * 6 * 4).reshape(2, 6, 4) / 8
    return make_result(
        {
            "mu": ramp[..., 0],
            "theta": ramp[..., 1:3],
            "k": (8 * ramp[..., 3]).astype(int),
            "phase": ramp[..., 3],
        },
        derived={"large": ramp[..., 0] > 2, "matrix": ramp.reshape(2, 6, 2, 2)},
        warm_up={"mu": -ramp[:, :3, 0]},
        labels={"theta": ["佐渡", "Réunion"]},
        periods={"phase": (0.0, 6.0)},
        problems=["mu has too few effective draws."],
        notes=["A remark."],
        burn_in=7,
    )


@pytest.fixture
def assert_same():
    def assert_same(found, expected):
        assert type(found) is type(expected)
        for field in fields(expected):
            np.testing.assert_equal(getattr(found, field.name), getattr(expected, field.name), field.name)
        assert [(n, v.dtype, v.shape) for n, v in found.quantities.items()] == [
            (n, v.dtype, v.shape) for n, v in expected.quantities.items()
        ]

    return assert_same


@pytest.fixture
def assert_round_trip(assert_same, tmp_path):
    def assert_round_trip(result):
        result.save(tmp_path / "run.nc")
        assert_same(mw.load(tmp_path / "run.nc"), result)

    return assert_round_trip
