"""Simulation-based calibration (Talts et al. 2018) of runs with priors.

Draw parameters from the priors, simulate data, sample, and rank the parameters among thinned draws. If the
draws are right, the ranks are uniform. The log likelihood is ranked too, since draws that ignore the data
would pass on the parameters alone (Modrák et al. 2023).

Only runs that passed their checks are ranked. That leaves right draws uniform, since the sampler sees the
data and not the parameters behind them. A data set's number is its seed: `--first-seed N --seeds 1` repeats
it. The exit status is 1 if any ranks are not uniform.
"""

import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special, stats

import metrowalk as mw
from benchmarks.limit import OutOfTime, cpu_limit, load_compiled_code
from benchmarks.options import add_limit, parser_for, seeds_of

ESS = 200
THINNED = 49  # A quarter of the ESS, so that they are nearly independent. Ranks run from 0 to 49.
BINS = 10
FALSE_ALARM = 0.01  # The chance that right draws fail any of the tests, by Bonferroni's bound.


@dataclass(frozen=True)
class Model:
    priors: dict[str, Any]
    simulate: Callable[..., np.ndarray]  # (rng, **parameters) to data.
    log_likelihood: Callable[..., np.ndarray]  # (data, **rows of parameters) to a value for each row.
    angles: tuple[str, ...] = ()

    @property
    def params(self) -> dict[str, Any]:
        return {
            name: mw.Circular(*prior.support(), prior=prior) if name in self.angles else prior
            for name, prior in self.priors.items()
        }


def dose_response() -> Model:
    """Deaths among 10 animals at each of 6 doses, logistic in the log dose. Some data sets are separated."""
    log_doses, animals = np.linspace(-2, 2, 6), 10

    def logit(midpoint, slope):
        return np.expand_dims(slope, -1) * (log_doses - np.expand_dims(midpoint, -1))

    def log_likelihood(deaths, **parameters):
        odds = logit(**parameters)
        return np.sum(deaths * odds - animals * np.logaddexp(0, odds), axis=-1)

    return Model(
        {"midpoint": stats.norm(0, 1), "slope": stats.lognorm(0.8, scale=2)},
        lambda rng, **parameters: rng.binomial(animals, special.expit(logit(**parameters))),
        log_likelihood,
    )


def decay() -> Model:
    """Poisson counts from a decaying source over a steady background."""
    times = np.arange(20.0)

    def rate(source, lifetime, background):
        fading = np.exp(-times / np.expand_dims(lifetime, -1))
        return np.expand_dims(source, -1) * fading + np.expand_dims(background, -1)

    def log_likelihood(counts, **parameters):
        expected = rate(**parameters)
        return np.sum(special.xlogy(counts, expected) - expected, axis=-1)

    return Model(
        {
            "source": stats.gamma(2, scale=15),
            "lifetime": stats.lognorm(0.6, scale=4),
            "background": stats.expon(scale=3),
        },
        lambda rng, **parameters: rng.poisson(rate(**parameters)),
        log_likelihood,
    )


def hierarchy() -> Model:
    """A meta-analysis of 5 studies with known errors, not centred: a study's effect is mu + tau * z."""
    errors = np.array([0.6, 0.8, 1.0, 1.2, 1.5])

    def effects(mu, tau, z):
        return np.expand_dims(mu, -1) + np.expand_dims(tau, -1) * z

    return Model(
        {"mu": stats.norm(0, 2), "tau": stats.halfnorm(0, 1), "z": stats.norm(np.zeros(len(errors)), 1)},
        lambda rng, **parameters: rng.normal(effects(**parameters), errors),
        lambda y, **parameters: -0.5 * np.sum(((y - effects(**parameters)) / errors) ** 2, axis=-1),
    )


def period() -> Model:
    """A sinusoid of unknown period in unit noise, seen on 15 of 30 nights. Weak ones leave rival periods."""
    rng = np.random.default_rng(0)
    times = rng.choice(30, 15, replace=False) + rng.normal(-14.5, 0.1, 15)

    def signal(period, amplitude, phase):
        angle = 2 * np.pi * times / np.expand_dims(period, -1) + np.expand_dims(phase, -1)
        return np.expand_dims(amplitude, -1) * np.sin(angle)

    return Model(
        {
            "period": stats.loguniform(2, 30),
            "amplitude": stats.rayleigh(scale=2),
            "phase": stats.uniform(0, 2 * np.pi),
        },
        lambda rng, **parameters: rng.normal(signal(**parameters)),
        lambda y, **parameters: -0.5 * np.sum((y - signal(**parameters)) ** 2, axis=-1),
        angles=("phase",),
    )


MODELS = {build.__name__: build for build in (dose_response, decay, hierarchy, period)}


def ranks_of(
    model: Model, data: np.ndarray, truth: dict[str, Any], draws: dict[str, np.ndarray]
) -> dict[str, int]:
    """How many of the `draws` lie below the truth, for each scalar and for the log likelihood."""
    ranks = {}
    for name, value in truth.items():
        for index, rank in np.ndenumerate(np.sum(draws[name] < value, axis=0)):
            ranks[name + (str(list(index)) if index else "")] = int(rank)
    below = model.log_likelihood(data, **draws) < model.log_likelihood(data, **truth)
    return ranks | {"log likelihood": int(below.sum())}


def thinned(values: np.ndarray) -> np.ndarray:
    """Evenly spaced rows of (chain, draw, ...) values."""
    rows = values.reshape(-1, *values.shape[2:])
    return rows[np.linspace(0, len(rows) - 1, THINNED).astype(int)]


def trial(model: Model, seed: int) -> tuple[dict[str, int], int]:
    """The ranks and the calls, for one simulated data set."""
    rng = np.random.default_rng([seed, 1])  # Not the stream that the sampler gets.
    truth = {name: prior.rvs(random_state=rng) for name, prior in model.priors.items()}
    data = model.simulate(rng, **truth)
    result = mw.sample(
        model.log_likelihood, model.params, args=(data,), vectorized=True, ess=ESS, rng=seed, progress=False
    )
    return ranks_of(model, data, truth, {name: thinned(result[name]) for name in truth}), result.evaluations


def uniformity(ranks: list[int]) -> tuple[np.ndarray, float]:
    """The counts in equal bins, and the p-value of their chi-square test."""
    counts = np.bincount(np.array(ranks) * BINS // (THINNED + 1), minlength=BINS)
    return counts, float(stats.chisquare(counts).pvalue)


def calibrate(name: str, seeds: range, limit: float | None) -> list[float]:
    """Print one model's figures, and return its p-values."""
    model, began = MODELS[name](), time.process_time()
    ranks, calls, lost = defaultdict(list), [], Counter()
    for seed in seeds:
        try:
            with cpu_limit(limit):
                found, spent = trial(model, seed)
        except (mw.NotConverged, OutOfTime) as error:
            verdict = "unfinished" if isinstance(error, OutOfTime) else "refused"
            lost[verdict] += 1
            print(f"{name}, seed {seed} {verdict}: {' '.join(str(error).split())[:200]}", flush=True)
            continue
        calls.append(spent)
        for label, rank in found.items():
            ranks[label].append(rank)
    print(
        f"{name}: {len(calls)} passed, {lost['refused']} refused, {lost['unfinished']} unfinished; "
        f"median {np.median(calls or np.nan):,.0f} calls; {time.process_time() - began:.0f} CPU seconds"
    )
    tests = {label: uniformity(found) for label, found in ranks.items()}
    for label, (counts, p) in tests.items():
        print(f"    {label:16}p {p:5.3f}  ", *(f"{count:3}" for count in counts), flush=True)
    return [p for _, p in tests.values()]


def main() -> int:
    parser = parser_for(__doc__, list(MODELS), seeds=200)
    add_limit(parser, 20)
    options = parser.parse_args()
    load_compiled_code()
    p_values = [p for name in options.only for p in calibrate(name, seeds_of(options), options.limit)]
    if not p_values:
        print("No run passed, so there are no ranks.")
        return 1
    least, needed = min(p_values), FALSE_ALARM / len(p_values)
    verdict = "consistent with uniform ranks" if least > needed else "NOT UNIFORM"
    print(f"The least of {len(p_values)} p-values is {least:.2g}, against {needed:.2g}: {verdict}.")
    return int(least <= needed)


if __name__ == "__main__":
    sys.exit(main())
