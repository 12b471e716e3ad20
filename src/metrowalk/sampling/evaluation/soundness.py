"""Check, where the chains are, that the density's values can be believed."""

import time
from dataclasses import replace

import numpy as np

from metrowalk.sampling.evaluation.agreement import agree, difference
from metrowalk.sampling.evaluation.target import Target

HARMLESS_NOISE = 0.05  # An SD of the log. It changes the density by a factor of exp(SD²/2), or 0.1%.
SUMMING_ERROR = 1e-5  # Of a value. Far from the posterior, a GPU's sum of huge terms may vary so much.
REPEATED = 6  # Points.
NOISE_CALLS = 16  # To measure the noise, once it has shown.
COMPARED, NOISY_COMPARED = 16, 256  # Points at which a worker's values are set beside the original's.
COMPARING_SECONDS = 0.05  # The original is called in turn, while the workers wait.
COARSE = 0.2  # A step between floats that shows in the draws.
LINE = np.linspace(-3, 3, 64)  # In distances between two draws.


def spread_out(x: np.ndarray, count: int) -> np.ndarray:
    """The indices of up to `count` rows: the extremes of each entry, then evenly spaced ones."""
    extremes = np.column_stack([x.argmax(axis=0), x.argmin(axis=0)]).ravel()[: (count + 1) // 2]
    return np.union1d(extremes, np.linspace(0, len(x) - 1, count - len(extremes)).astype(int))


def check_repeats(target: Target, x: np.ndarray, values: np.ndarray, far: bool = False) -> None:
    """Raise unless the density gives these `values` again, or nearly. `x` may be `far` from the posterior."""
    rows = spread_out(x, REPEATED)
    if target.noisy or target.calls_left < len(rows) + NOISE_CALLS:
        return
    x, values = x[rows], values[rows]
    again = target.values(x).log_density
    gaps = np.where(agree(again, values), 0.0, np.nan_to_num(abs(again - values), nan=np.inf))
    if gaps.max() <= HARMLESS_NOISE / 2 + far * SUMMING_ERROR * abs(values).max():
        target.tally.noise = max(target.tally.noise, 0.0 if far else float(gaps.max() / 2**0.5))
        return
    point, first = x[gaps.argmax()], values[gaps.argmax()]
    repeats = np.append(target.values(np.tile(point, (NOISE_CALLS, 1))).log_density, first)
    sd = float(np.nan_to_num(repeats.std(ddof=1), nan=np.inf))
    if sd > HARMLESS_NOISE:
        raise ValueError(
            f"The density is noisy: at {target.density.describe(point)}, its values have an SD of {sd:.2g}. "
            "If their exponential is an unbiased estimate of the density, as a particle filter's is, pass "
            "noisy=True. Otherwise make it give one value for one point: draw its random numbers once, "
            "outside it, and let it keep no state between calls."
        )
    target.tally.noise = max(target.tally.noise, sd)


def check_rounding(target: Target, u: np.ndarray, values: np.ndarray) -> None:
    """Raise if the density climbs in steps as high as the gaps between floats of its size."""
    size = abs(float(np.median(values)))
    step = np.spacing(size)
    if step < COARSE:
        step = float(np.spacing(np.float32(size)))
        if step < COARSE or target.noisy or target.calls_left < len(LINE):
            return
        way = (u[len(u) // 2] - u[-1]) * ~target.layout.integer
        jumps = abs(np.diff(along := target.log_density(u[-1] + LINE[:, None] * way), 3))
        # One step shows as third differences of 1, 2 and 1 times its log density, however smooth the rest is.
        stepped = abs(jumps[:-2] / step - np.maximum(1, np.round(jumps[:-2] / step))) < 0.05
        on_lattice = np.ptp(along[np.isfinite(along)]) > 0 and (along == along.astype(np.float32)).all()
        if not (on_lattice or (stepped & (abs(jumps[2:] - jumps[:-2]) < 0.05 * step)).any()):
            return
    raise ValueError(
        f"The log density is near {np.median(values):.3g}, where it is rounded to multiples of {step:g}, too "
        "coarse to show its shape. Compute it in 64-bit floats, and subtract the constant from each term "
        "before they are summed."
    )


def check_copies(target: Target, x: np.ndarray) -> None:
    """Raise if workers' copies of the density differ from the original at some of the points `x`."""
    if (pair := target.evaluator.copies()) is None:
        return
    there, here = (replace(target, evaluator=evaluator) for evaluator in pair)
    try:
        began = time.perf_counter()
        here.call(x[:1], strict=True)
    except Exception:  # A density that runs only in workers is left to them.
        return
    affordable = int(min(COMPARING_SECONDS / (time.perf_counter() - began), target.calls_left / 6))
    x = x[spread_out(x, min(max(4, affordable), NOISY_COMPARED if target.noisy else COMPARED))]
    if found := difference(x, there.call(x), here.call(x), lambda: here.call(x)):
        raise ValueError(
            f"At {target.density.describe(x[found.row])}, {found.what} is {found.new:.17g} here and "
            f"{found.old:.17g} in a worker. Workers import modules afresh, so they miss globals and settings "
            "that were changed after import. Pass such data through args, or set it when the module is "
            "imported."
        )


def check_density(target: Target, draws: np.ndarray) -> None:
    """All of the checks, on rows of the log density and then x."""
    values, x = draws[:, 0], draws[:, 1 : 1 + len(target.layout.entries)]
    check_copies(target, x)
    check_repeats(target, x, values)
    check_rounding(target, target.layout.unconstrain(x), values)
