"""What would not fit in memory is refused before any of it is allocated."""

import numpy as np
import psutil
import pytest

import metrowalk as mw
from metrowalk import memory
from metrowalk.binomial import inference

GIB = 2**30


@pytest.fixture
def container(tmp_path, monkeypatch):
    """Pretend to be in a container, whose limit's file says this."""

    def enter(limit):
        (tmp_path / "memory.max").write_text(f"{limit}\n")
        monkeypatch.setattr(memory, "CONTAINER_LIMITS", [tmp_path / "absent", tmp_path / "memory.max"])
        memory.machine_memory.cache_clear()

    yield enter
    memory.machine_memory.cache_clear()


@pytest.mark.parametrize("limit", ["max", 2**63 - 4096])
def test_a_container_without_a_limit_has_the_machines_memory(container, limit):
    container(limit)
    assert memory.machine_memory() == psutil.virtual_memory().total


def test_the_limit_is_half_of_the_containers_memory(container):
    container(GIB)
    memory.require_memory(GIB // 2, "This", "Do less.")
    with pytest.raises(
        ValueError, match=r"^This would take 0.5 GiB, and this machine has 1 GiB\..*Do less\.$"
    ):
        memory.require_memory(GIB // 2 + 1, "This", "Do less.")


@pytest.mark.parametrize(
    ("successes", "options", "cure"),
    [
        (1, {"ess": 10**10}, "smaller ess"),
        (1, {"ess": 10**400}, "smaller ess"),
        (1, {"ess": 10**7, "proposal": mw.RandomWalk(0.2)}, "smaller ess"),
        (1, {"draws": 10**6, "chains": 50}, "fewer draws"),
        (1, {"burn_in": 10**10}, "shorter burn-in"),
        ([1, 2], {"ess": 10**7}, "smaller ess"),
        (np.ones(5_000), {}, "fewer groups"),
        (np.ones(100_000), {"draws": 1}, "fewer groups"),
        (range(10**12), {}, "fewer groups"),
    ],
)
def test_a_proportion_too_large_is_refused_at_once(container, monkeypatch, successes, options, cure):
    container(GIB)
    monkeypatch.setattr(inference, "read_counts", pytest.fail)
    with pytest.raises(ValueError, match=f"GiB.*{cure}"):
        mw.proportion(successes, 10, **options)


@pytest.mark.parametrize(
    "ask",
    [
        lambda chain: mw.FiniteChain(range(40_000_000), "uniform"),
        lambda chain: mw.FiniteChain(np.ones((1500, 1500)), "uniform").states,
        lambda chain: chain.walk(10**9),
        lambda chain: chain.distance(10**8, 0),
        lambda chain: chain.distance(range(10**12), 0),
        lambda chain: chain.asymptotic_variance(range(10**12)),
    ],
)
def test_a_finite_request_too_large_is_refused(container, ask):
    container(GIB // 4)
    with pytest.raises(ValueError, match="this machine has"):
        ask(mw.FiniteChain([1, 2, 3]))
