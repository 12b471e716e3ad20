"""A quick seeded part of `python -m benchmarks.calibration`: one target of each kind of difficulty."""

import itertools

import pytest

import metrowalk as mw
from benchmarks.calibration import WRONG, calibrate
from benchmarks.targets import TARGETS
from benchmarks.targets.generated import problem

QUICK = [
    "arcsine",
    "triangle",
    "cauchy",
    "simplex",
    "ordered",
    "phase",
    "tiny_and_huge",
    "banana",
    "ring",
    "funnel5",
    "cosine",
    "two_far_modes",
    "modes5",
    "labels2",
    "coupled_bits",
    "change_point",
    "permutation",
    "walled_groups",
    "group_log_scale",
    "horseshoe",
    "local_level",
    "product_of_two",
    "saturation",
    "outlier_mixture",
]
# A run can lose a whole part of these and still mix well, and it does so only with some seeds.
TREACHEROUS = ["beta_binomial", "dose_response", "spike_and_slab"]


@pytest.mark.parametrize(
    ("name", "seed"), [*((name, 0) for name in QUICK), *itertools.product(TREACHEROUS, range(4))]
)
def test_a_default_run_is_right(name, seed):
    run = calibrate(TARGETS[name](), seed)
    assert run.verdict == "right", run.note
    if run.evidence:
        error, standard_error = run.evidence
        assert abs(error) <= WRONG * standard_error


@pytest.mark.parametrize("seed", [5, 11])
def test_no_chain_starts_on_the_axis_of_a_funnel(seed):
    """With these seeds a climber stays where every group equals the mean, and tau can shrink for ever."""
    run = calibrate(TARGETS["centred_schools"](), seed)
    assert run.verdict == "right", run.note


@pytest.mark.parametrize("seed", [398475501, 398475565])
def test_a_box_is_searched_on_where_the_only_mode_so_far_is_a_kink(seed):
    """Fewer than one start in ten leads to the second mode of these."""
    run = calibrate(problem(seed).target(), seed)
    assert run.verdict == "right", run.note


@pytest.mark.parametrize("seed", [462325477, 462325578, 462325614])
def test_a_mode_under_the_heavy_tail_of_a_funnel_is_found(seed):
    run = calibrate(problem(seed).target(), seed)
    assert run.verdict == "right", run.note


@pytest.mark.parametrize("seed", range(1, 6))
def test_a_slab_is_not_taken_for_the_flank_of_its_spike(seed):
    """No valley parts them. The mode with only the last effect in the spike holds 1.5% of the mass."""
    effect = mw.sample((target := TARGETS["spike_and_slab"]()).log_density, target.params, rng=seed)["effect"]
    assert ((abs(effect) < 0.005) == [False, False, True]).all(axis=2).mean() > 0.003


def test_a_lead_in_a_cone_is_tried_again_from_a_plain_normal():
    """With this seed the main component's terms fail down the cone, and mislead those that copy them."""
    run = calibrate(TARGETS["walled_groups"](), 6)
    assert run.verdict == "right", run.note
