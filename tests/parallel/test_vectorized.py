from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import metrowalk as mw
from metrowalk.sampling.evaluation.density import VECTORIZED_ROWS
from metrowalk.sampling.run import loop


def normal(x):
    return -0.5 * (x**2).sum(axis=1)


def test_batches_are_large_and_bounded_and_owe_nothing_to_the_clock(monkeypatch):
    def batches():
        sizes = []
        result = mw.sample(lambda x: sizes.append(len(x)) or normal(x), [0.0] * 3, **options)
        assert result.evaluations == sum(sizes)
        return sizes

    options = {"vectorized": True, "draws": 6000, "chains": 8, "rng": 0}
    sizes = batches()
    assert max(sizes) == VECTORIZED_ROWS
    assert sum(size for size in sizes if size > 1000) > sum(sizes) / 2
    monkeypatch.setattr(loop, "PIECE_SECONDS", 1e-9)
    assert batches() == sizes


def test_workers_share_its_batches(assert_same):
    call = {"log_density": normal, "params": [0.0] * 3, "vectorized": True, "ess": 500, "rng": 0}
    with ThreadPoolExecutor(2) as threads:
        assert_same(mw.sample(**call, workers=threads), mw.sample(**call))


def test_rows_that_are_tried_again_are_counted():
    sizes = []

    def log_density(x):
        sizes.append(len(x))
        if abs(x).max() > 20:
            raise OverflowError
        return normal(x)

    result = mw.sample(log_density, [0.0], vectorized=True, ess=500, rng=0)
    assert "arithmetic raised" in result.notes[0]
    assert result.evaluations == sum(sizes)


def test_jax():
    jax = pytest.importorskip("jax")
    shapes = []

    @jax.jit
    def log_density(x):
        shapes.append(x.shape)
        return normal(x), {"first": x[:, 0]}

    result = mw.sample(log_density, [0.0] * 2, vectorized=True, rng=0)
    assert abs(result["x"].var() - 1) < 5 * np.sqrt(2 / 2000)
    assert {rows for rows, _ in shapes} <= {2**power for power in range(13)}  # Each costs a compilation.
    np.testing.assert_allclose(result["first"], result["x"][..., 0], rtol=1e-6)


def test_pytorch():
    torch = pytest.importorskip("torch")
    scale = torch.ones(2, requires_grad=True)
    result = mw.sample(
        lambda x: normal(torch.as_tensor(x).float() * scale), [0.0] * 2, vectorized=True, rng=0
    )
    assert abs(result["x"].var() - 1) < 5 * np.sqrt(2 / 2000)
