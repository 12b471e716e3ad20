"""The default run: independence Metropolis-Hastings, with the quadrature's grid as its proposal.

A candidate picks a cell of the grid by its mass, and a uniform point within it. That step function is so
close to the density that nearly every candidate is accepted, and the few rejections make the draws exact.
"""

import numpy as np
from scipy.special import expit
from tqdm import tqdm

from metrowalk.binomial.posterior import Posterior
from metrowalk.binomial.prior import log_jacobian
from metrowalk.binomial.request import Request
from metrowalk.compiling import compiled
from metrowalk.results.diagnostics import diagnose
from metrowalk.results.result import Result

BURN_IN = 20  # A chain starts at its first candidate, and forgets that at its first move.
DROPPED_KEPT = 1000  # Of a longer burn-in, the last steps are kept for the figures.
BLOCK = 2**16  # Candidates at a time: few enough for the cache, and for Ctrl-C.
LEAST_ESS = 400  # For a run of fixed length, as in `sample`.
WORST_R_HAT = 1.01


def draw_tabulated(posterior: Posterior, request: Request, rng: np.random.Generator) -> Result:
    """A run of `request.shape`. An exception that ends it has the draws so far as its `result`."""
    chains, length = request.shape
    burn_in = BURN_IN if request.burn_in is None else request.burn_in
    log_odds, values = np.empty((2, chains, burn_in + length))
    median = posterior.median()  # With no weight, it gives way to the first candidate that has any.
    states = np.tile([median, posterior.log_density(np.array([median]))[0], -np.inf], (chains, 1))
    done = accepted = 0

    def result(problems: list[str]) -> Result:
        dropped = min(done, burn_in)
        return Result(
            draws={"theta": expit(log_odds[:, dropped:done])},
            log_density=values[:, dropped:done].copy(),
            warm_up={"theta": expit(log_odds[:, :dropped][:, -DROPPED_KEPT:])} if dropped else {},
            evaluations=chains * done,
            acceptance_rate=accepted / (chains * done) if done else np.nan,
            problems=problems,
            burn_in=dropped,
            evidence="It comes from the quadrature.",
            settings={
                "ess": request.ess,
                "chains": chains,
                "burn_in": request.burn_in,
                "proposal": "tabulated",
            },
        )

    steps = max(1, BLOCK // chains)
    firsts = range(0, burn_in + length, steps)
    try:
        for first in tqdm(firsts, delay=1, leave=False, disable=len(firsts) == 1 or request.hides_bar):
            u, value = log_odds[:, first : first + steps], values[:, first : first + steps]
            candidates, q = _propose(posterior.grid.nodes, posterior.cumulative, rng.random((u.size, 2)))
            u[:], value[:] = candidates.reshape(u.shape), posterior.log_density(candidates).reshape(u.shape)
            log_weights = value + (log_jacobian(candidates) - np.log(q)).reshape(u.shape)
            accepted += _accept(states, u, value, log_weights, rng.standard_exponential(u.shape))
            done += u.shape[1]
        return result(_problems(posterior, log_odds[:, burn_in:], request.ess or LEAST_ESS))
    except BaseException as error:
        stopped = f"The run was stopped by {type(error).__name__}, before its draws were checked."
        vars(error)["result"] = result([stopped])
        raise


@compiled()
def _propose(
    nodes: np.ndarray, cumulative: np.ndarray, uniforms: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A candidate for each pair of uniforms, and the proposal's density there, up to a constant."""
    cells = len(nodes) - 1
    shares = cumulative / cumulative[-1]
    guide, cell = np.empty(cells, np.int64), 0  # Where to begin looking for each of so many equal shares.
    for i in range(cells):
        while shares[cell + 1] <= i / cells:
            cell += 1
        guide[i] = cell
    candidates, q = np.empty(len(uniforms)), np.empty(len(uniforms))
    for i in range(len(uniforms)):
        cell = guide[min(int(uniforms[i, 0] * cells), cells - 1)]
        while shares[cell + 1] <= uniforms[i, 0]:
            cell += 1
        width = nodes[cell + 1] - nodes[cell]
        candidates[i], q[i] = nodes[cell] + uniforms[i, 1] * width, (shares[cell + 1] - shares[cell]) / width
    return candidates, q


@compiled()
def _accept(
    states: np.ndarray, u: np.ndarray, values: np.ndarray, log_weights: np.ndarray, exponentials: np.ndarray
) -> int:
    """Turn (chain, step) candidates into draws, in place, and count those accepted.

    A weight is the target's density over the proposal's. A state is a draw's u, value and log weight.
    """
    accepted = 0
    for chain in range(len(states)):
        state = states[chain]
        for n in range(u.shape[1]):
            if -exponentials[chain, n] < log_weights[chain, n] - state[2]:  # False for NaN.
                state[0], state[1], state[2] = u[chain, n], values[chain, n], log_weights[chain, n]
                accepted += 1
            u[chain, n], values[chain, n] = state[0], state[1]
    return accepted


def _problems(posterior: Posterior, log_odds: np.ndarray, wanted: int) -> list[str]:
    """The log odds are checked, since they keep their precision where θ rounds to 1."""
    found = diagnose([log_odds], [None])
    ess, r_hat = np.nan_to_num(np.minimum(found.ess_bulk[0], found.ess_tail[0])), found.r_hat[0]
    if ess < wanted:
        return [f"theta has {ess:.0f} effective draws, short of {wanted}. Ask for more draws."]
    if r_hat > WORST_R_HAT:
        return [
            f"The chains of theta disagree: R-hat is {r_hat:.3f}, above {WORST_R_HAT}. Ask for more draws."
        ]
    return posterior.misplaced(log_odds, ess)
