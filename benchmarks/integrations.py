"""A tutorial problem of each framework, with its usual sampler and with metrowalk.

Calls are counted in the model itself, so they include the framework's own. Needs `.[bilby,cobaya,lmfit]`.
"""

import argparse
import itertools
import logging
import tempfile
import time

import numpy as np
import pandas as pd
from scipy import stats


class Counted:
    calls = 0


def with_bilby(sampler, seed):
    """bilby's example of a line with unknown noise."""
    import bilby

    def line(time, m, c):
        Counted.calls += 1
        return m * time + c

    logging.getLogger("bilby").setLevel(logging.ERROR)
    times = np.arange(100) / 10
    data = np.random.default_rng(123).normal(0.5 * times + 0.2, 1)
    uniform = bilby.core.prior.Uniform
    priors = {"m": uniform(0, 5), "c": uniform(-2, 2), "sigma": uniform(0, 10)}
    options = (
        {"nlive": 250, "print_progress": False, "check_point_plot": False} if sampler == "dynesty" else {}
    )
    likelihood = bilby.core.likelihood.GaussianLikelihood(times, data, line)
    with tempfile.TemporaryDirectory() as folder:
        result = bilby.run_sampler(likelihood, priors, sampler=sampler, outdir=folder, seed=seed, **options)
    return result.posterior[list(priors)], None, (result.log_evidence, result.log_evidence_err)


def with_cobaya(sampler, seed):
    """The normal likelihood and the priors of cobaya's quickstart, with its MCMC run to convergence."""
    import cobaya

    normal = stats.multivariate_normal([0.2, 0], [[0.1, 0.05], [0.05, 0.2]])

    def gaussian(a, b):
        Counted.calls += 1
        return normal.logpdf([a, b])

    params = {
        "a": {"prior": {"min": -0.5, "max": 3}},
        "b": {"prior": {"dist": "norm", "loc": 0, "scale": 1}, "ref": 0, "proposal": 0.5},
    }
    options = {"seed": seed} | ({"burn_in": 100} if sampler == "mcmc" else {})
    info = {"likelihood": {"gaussian": gaussian}, "params": params, "sampler": {sampler: options}}
    products = cobaya.run(info, debug=logging.ERROR)[1].products()
    table = products["sample"].data
    evidence = (products["logZ"], products["logZstd"]) if "logZ" in products else None
    return table[list(params)], table["weight"], evidence


def with_lmfit(sampler, seed):
    """The double exponential of lmfit's emcee example.

    The example has no bounds, and so no finite integral. Both samplers get the same ones here.
    """
    import lmfit

    from metrowalk.integrations.lmfit import sample_fit

    x = np.linspace(1, 10, 250)
    y = np.random.default_rng(0).normal(3 * np.exp(-x / 2) - 5 * np.exp(-(x - 0.1) / 10), 0.1)

    def residuals(p):
        Counted.calls += 1
        return p["a1"] * np.exp(-x / p["t1"]) + p["a2"] * np.exp(-(x - 0.1) / p["t2"]) - y

    params = lmfit.Parameters()
    params.add_many(
        ("a1", 4, True, 0, 10), ("a2", -4, True, -10, 0), ("t1", 3, True, 0.1, 5), ("t2", 8, True, 5, 50)
    )
    params = lmfit.minimize(residuals, params).params
    params.add("__lnsigma", np.log(0.1), min=np.log(0.001), max=np.log(2))
    if sampler == "quadrature":
        return double_exponential_on_a_grid(x, y, params)
    minimizer = lmfit.Minimizer(residuals, params)
    if sampler == "metrowalk":
        return sample_fit(minimizer, is_weighted=False, rng=seed).to_dataframe(), None, None
    burn, steps = (300, 1000) if sampler == "emcee" else (3000, 10_000)  # The first is the example's.
    found = minimizer.emcee(steps=steps, burn=burn, thin=20, is_weighted=False, progress=False, seed=seed)
    return found.flatchain, None, None


def double_exponential_on_a_grid(x, y, params):
    """Grid points and their weights. The noise is integrated out, and the amplitudes are linear."""
    z = np.stack(np.meshgrid(*[np.linspace(-5, 5, 15)] * 2)).reshape(2, -1)
    lower, upper = np.array([(params[name].min, params[name].max) for name in ("a1", "a2", "t1", "t2")]).T
    edges = np.linspace(lower[2:], upper[2:], 201)
    points, weights = [], []
    for times in itertools.product(*((edges[1:] + edges[:-1]) / 2).T):
        design = np.exp(-np.column_stack([x, x - 0.1]) / times)
        best, [squares], *_ = np.linalg.lstsq(design, y)
        if squares < 0.02 * len(x):  # Twice the noise's: beyond that the density is below 1e-30 of its peak.
            frame = np.linalg.cholesky(np.linalg.inv(design.T @ design) * squares / len(x))
            rows = np.column_stack([best + (frame @ z).T, np.tile(times, (z.shape[1], 1))])
            density = (squares * (1 + (z**2).sum(axis=0) / len(x))) ** (-len(x) / 2)
            inside = ((lower < rows) & (rows < upper)).all(axis=1)
            points.append(rows[inside])
            weights.append(density[inside] * np.linalg.det(frame))
    return pd.DataFrame(np.vstack(points), columns=["a1", "a2", "t1", "t2"]), np.concatenate(weights), None


PROBLEMS = {
    "bilby": (with_bilby, ["dynesty"]),
    "cobaya": (with_cobaya, ["mcmc"]),
    "lmfit": (with_lmfit, ["emcee", "emcee, 10 times as long", "quadrature"]),
}


def describe(draws, weights):
    mean = np.average(draws, axis=0, weights=weights)
    sd = np.sqrt(np.average((draws - mean) ** 2, axis=0, weights=weights))
    return ", ".join(f"`{name}` {m:.3f} ± {s:.3f}" for name, m, s in zip(draws, mean, sd, strict=True))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=PROBLEMS)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    print(
        "| Framework | Sampler | Calls | CPU seconds | Log evidence | Mean ± SD |\n|---|---|---|---|---|---|"
    )
    for name in [options.only] if options.only else PROBLEMS:
        run, usual = PROBLEMS[name]
        for sampler in *usual, "metrowalk":
            Counted.calls, began = 0, time.process_time()
            draws, weights, evidence = run(sampler, options.seed)
            cells = [
                name,
                sampler,
                "" if sampler == "quadrature" else f"{Counted.calls:,}",
                f"{time.process_time() - began:.1f}",
                "{:.3f} ± {:.3f}".format(*evidence) if evidence else "",
                describe(draws, weights),
            ]
            print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
