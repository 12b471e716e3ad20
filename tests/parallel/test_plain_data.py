"""A state is stored by its fields' names, and read back by their annotations."""

import json
from dataclasses import dataclass, field, make_dataclass
from functools import cached_property
from io import BytesIO
from typing import Any, NamedTuple

import numpy as np
import pytest

from metrowalk.sampling.checkpoint import plain_data


class Pair(NamedTuple):
    name: str
    shape: tuple[int, ...]


@dataclass(frozen=True)
class Whole:
    pairs: tuple[Pair, ...] = ()
    entry: tuple[int, Pair | None] = (0, None)
    either: tuple[float, float] | str | None = None
    number: float = 0.0
    flag: bool = False
    streams: list[dict[str, Any]] = field(default_factory=list)

    @cached_property
    def twice(self):
        return 2 * self.number


def through(value, kind, read_as=None):
    records = []
    tree = plain_data.tree_of(value, kind)
    data = plain_data.dumps(
        tree, lambda array: records.append(plain_data.npy(array)) or str(len(records) - 1)
    )
    return plain_data.loads(data, read_as or kind, lambda name: np.load(BytesIO(records[int(name)])))


@pytest.mark.parametrize(
    "whole",
    [
        Whole(),
        Whole((Pair("a", (2, 3)), Pair("b", ())), (1, Pair("c", (1,))), (0.1, -np.inf), np.nan),
        Whole(either="none", number=np.float32(0.1), flag=np.True_),
        Whole(number=np.float64(1 / 3), streams=[np.random.default_rng(0).bit_generator.state]),
    ],
)
def test_values_and_their_types_come_back(whole):
    assert repr(through(whole, Whole)) == repr(whole)


@pytest.mark.parametrize("size", [3, 40])  # In the JSON, and in a record.
def test_arrays_keep_their_dtype_and_the_order_of_their_axes_in_memory(size):
    cube = np.random.default_rng(0).normal(size=(size, size + 1, size + 2))
    table = np.array([(n, n / 7) for n in range(size**2)], [("form", np.int16), ("knot", float)])
    for array in (cube, cube.T, cube.transpose(1, 2, 0), cube[0].T[::2], cube > 0, cube[:, :0], table):
        back = through(array, np.ndarray)
        np.testing.assert_array_equal(back, array, strict=True)
        assert back.flags.writeable
        assert not array.size or back.strides == array.copy("K").strides


def test_a_cached_property_is_not_stored():
    whole = Whole(number=2.0)
    assert whole.twice == 4
    assert "twice" not in json.dumps(plain_data.tree_of(whole, Whole))


def test_a_class_may_be_renamed_and_gain_a_field():
    later = make_dataclass("Later", [("shape", tuple[int, ...]), ("name", str), ("added", int, 7)])
    assert through(Pair("a", (2,)), Pair, later) == later((2,), "a", 7)


@pytest.mark.parametrize("fields", [[("name", str)], [("name", str), ("shape", list[int]), ("needed", int)]])
def test_other_fields_are_refused(fields):
    with pytest.raises(plain_data.OtherVersion):
        through(Pair("a", (2,)), Pair, make_dataclass("Other", fields))


@pytest.mark.parametrize(
    ("value", "kind"),
    [([1], tuple[int, ...]), (np.ones(2), float), ({1}, set[int]), (np.ones(2), Any), (1, Pair | None)],
)
def test_what_could_not_be_read_back_is_not_written(value, kind):
    with pytest.raises(TypeError):
        plain_data.tree_of(value, kind)
