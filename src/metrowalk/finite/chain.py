"""`FiniteChain`: the public door, which checks input and turns labels into positions."""

import math
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from functools import cached_property
from operator import length_hint
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from metrowalk.finite import bounds, mixing, poisson, simulation, spectrum
from metrowalk.finite.checks import checked_tolerance, real_numbers
from metrowalk.finite.elimination import is_thin
from metrowalk.finite.evolution import MOST_DENSE_STATES, Evolution
from metrowalk.finite.moves import MoveTable, tabulate
from metrowalk.finite.proposals import read_proposal
from metrowalk.finite.rational import RationalChain
from metrowalk.finite.uniform import UniformMoves
from metrowalk.finite.walk import Walk
from metrowalk.finite.weights import as_array, is_series, read_weights
from metrowalk.floats import default_float_errors
from metrowalk.memory import require_memory
from metrowalk.parameters.kinds import whole_number

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# The largest line, and the largest ring, tree or flat grid, whose gap takes no more than a second or two.
QUICK_LINE_STATES = 10_000_000
QUICK_THIN_STATES = 300_000
BOOK_STEPS = (*range(14), 98)  # Figure 7.2 shows t = 1 to 14 and 99, and the start is t = 1.
POINTS_ON_A_CURVE = 300


class FiniteChain:
    """The Metropolis-Hastings walk on a finite target: simulate it, or compute its behaviour exactly.

    `weights` need not sum to 1. They are a sequence (the states are 0 to n - 1), a mapping or Series (its
    keys), or an N-D array (its index tuples). With `log=True` they are logarithms.

    `proposal` is "line" (a neighbour along one axis; off the edge means stay), "ring" (the edges wrap),
    "uniform" (any state, the current one included), a row-stochastic matrix, or a mapping from each state to
    its neighbours. It need not be symmetric.
    """

    @default_float_errors
    def __init__(self, weights: Any, proposal: Any = "line", *, log: bool = False) -> None:
        self._weights = read_weights(weights, log)
        self._states = self._weights.states
        self._moves: MoveTable | UniformMoves
        named = isinstance(proposal, str)
        if named and proposal == "uniform":
            self._moves = UniformMoves(self._weights.log, self.target)
            return
        self._moves = tabulate(self._weights.log, self.target, read_proposal(proposal, self._states), named)
        heaviest = int(self.target.argmax())
        if len(cut_off := self._moves.unreachable_from(heaviest)):
            raise ValueError(
                f"These states are unreachable from {self._states.label(heaviest)!r}: "
                f"{self._states.name(cut_off)}. The walk never enters a state of zero weight, nor takes "
                "a move with no way back. Use a proposal that joins them, such as 'uniform'."
            )

    def __repr__(self) -> str:
        return f"<FiniteChain on {self._states.size:,} states: {self._states.name(range(self._states.size))}>"

    @property
    def states(self) -> Sequence[Any]:
        """The labels, in the order that every array over states follows."""
        return self._states.labels

    @property
    def target(self) -> np.ndarray:
        """The weights as probabilities."""
        return self._weights.target

    @cached_property
    @default_float_errors
    def transition_matrix(self) -> sparse.csr_array:
        """Row i is the distribution one step after state i."""
        return self._moves.matrix()

    @cached_property
    @default_float_errors
    def spectral_gap(self) -> float:
        """1 - the second largest modulus of an eigenvalue. It is 0 for a periodic chain."""
        if isinstance(self._moves, UniformMoves):
            return self._moves.spectral_gap
        return spectrum.spectral_gap(self._support)

    @default_float_errors
    def walk(
        self, steps: int, start: Any = None, *, chains: int = 1, burn_in: int = 0, rng: Any = None
    ) -> Walk:
        """Simulate `steps` draws in each chain, after dropping `burn_in`. The walk's first draw is `start`.

        With no start, each chain begins at a draw from the target. `rng` is a seed or a NumPy Generator.
        """
        steps, chains = whole_number(steps, "steps", 1), whole_number(chains, "chains", 1)
        burn_in, size = whole_number(burn_in, "burn_in", 0), self._states.size
        simulation.require_feasible(size, steps, chains, burn_in)
        rng = np.random.default_rng(rng)
        if start is None:
            starts = rng.choice(size, chains, p=self.target)
        else:
            starts = np.full(chains, self._position(start))
        indices = simulation.simulate(self._walk_kernel, size, starts, steps, burn_in, rng)
        return Walk(indices, burn_in, self._states, self.target)

    @default_float_errors
    def distribution(self, steps: int, start: Any, *, exact: bool = False) -> np.ndarray:
        """The probability of each state after `steps` steps from `start`; as Fractions if `exact`."""
        steps, position = whole_number(steps, "steps", 0), self._position(start)
        if exact:
            return self._rational.distribution(position, steps)
        return next(self._laws(position, [steps]))

    def paths(self, steps: int, start: Any, end: Any = None) -> dict[tuple[Any, ...], Fraction]:
        """Each route of `steps` steps from `start` to `end` (or to anywhere), with its probability."""
        last = None if end is None else self._states.position(end, "end")
        routes = self._rational.paths(self._position(start), last, whole_number(steps, "steps", 0))
        labels = {i: self._states.label(i) for i in set().union(*(route for route, _ in routes))}
        return {tuple(map(labels.__getitem__, route)): chance for route, chance in routes}

    @default_float_errors
    def distance(self, steps: int | Sequence[int], start: Any = None) -> np.ndarray:
        """The total variation from the target after 0, 1, ..., `steps` steps, or after each of a list.

        With no start, it is the largest over all starts.
        """
        is_list = isinstance(steps, range) or np.ndim(steps) > 0  # NumPy would list a range to measure it.
        count = len(steps) if is_list else whole_number(steps, "steps", 0) + 1  # type: ignore[arg-type]
        require_memory(100 * count, f"The distances at {count:,} steps", "List only the steps you need.")
        if not is_list:
            wanted, places = np.arange(count), slice(None)
        else:
            listed = [whole_number(step, "steps", 0) for step in steps]  # type: ignore[union-attr]
            wanted, places = np.unique(listed, return_inverse=True)  # type: ignore[assignment]
        position = None if start is None else self._position(start)
        if not len(wanted):
            return np.empty(0)
        if isinstance(self._moves, UniformMoves):
            return self._moves.distances(position, wanted)[places]
        if position is None and self._states.size > MOST_DENSE_STATES:
            raise ValueError(f"{self._no_worst_start} Give a start.")
        return self._evolution.distances(position, wanted)[places]

    @default_float_errors
    def burn_in(self, start: Any = None, tolerance: float = 0.01) -> int:
        """The fewest steps that bring the walk within `tolerance` of the target, in total variation.

        With no start, it is the most that any start needs: the mixing time.
        """
        tolerance, position = checked_tolerance(tolerance), None if start is None else self._position(start)
        if isinstance(self._moves, UniformMoves):
            return mixing.uniform_burn_in(self._moves, position, tolerance)
        if self._moves.is_periodic:
            raise ValueError(
                "The chain is periodic: it swaps between two sets of states at every step and never settles, "
                "so no burn-in exists. Its long-run frequencies are still right. Let the proposal stay put "
                "sometimes, as 'line' does at its ends."
            )
        if position is None and self._states.size > MOST_DENSE_STATES:
            known = bounds.worst_start(self._support, tolerance, self._gap_if_quick())
            raise ValueError(f"{self._no_worst_start} {known}. Give a start for an exact answer.")
        return mixing.table_burn_in(self._evolution, position, tolerance, self._gap_if_quick)

    @default_float_errors
    def hitting_time(self, start: Any, end: Any) -> float:
        """The mean number of steps from `start` until the walk is first at `end`."""
        first, last = self._position(start), self._states.position(end, "end")
        if first == last:
            return 0.0
        positive = self._weights.log > -np.inf
        if not positive[last]:
            return math.inf
        if isinstance(self._moves, UniformMoves):
            time = self._moves.hitting_time(first, last)
        else:
            time = poisson.hitting_time(
                self._support, int(positive[:first].sum()), int(positive[:last].sum())
            )
        return _resolved(time, f"The mean time from {start!r} to {end!r}")

    @default_float_errors
    def asymptotic_variance(self, f: Any) -> float:
        """The limit of N times the variance of the mean of `f` over N draws.

        `f` is a function of a state's label, a mapping or Series by label, or an array over states.
        """
        centred, scale = self._centred(f)
        return self._asymptotic_variance(centred) * scale * scale

    @default_float_errors
    def ess(self, steps: int, f: Any) -> float:
        """The number of independent draws that estimate the mean of `f` as well as `steps` of a long walk."""
        steps = whole_number(steps, "steps", 0)
        centred, _ = self._centred(f)
        variance = float(self.target @ centred**2)
        if variance == 0:
            raise ValueError("f is constant over the target, so it has no effective sample size.")
        asymptotic = self._asymptotic_variance(centred)
        return steps * variance / asymptotic if asymptotic else math.inf

    @default_float_errors
    def plot(self, start: Any, steps: Sequence[int] = BOOK_STEPS) -> "Figure":
        """The exact distribution after each of `steps`, then the target: Kruschke's Figure 7.2."""
        from metrowalk.report.finite_figures import MOST_PANELS, distributions_figure

        if not 0 < length_hint(steps) < MOST_PANELS or np.ndim(steps) != 1:
            raise ValueError(
                f"steps must be a list of 1 to {MOST_PANELS - 1} step counts, such as [0, 5, 50]."
            )
        shown = sorted({whole_number(step, "steps", 0) for step in steps})
        return distributions_figure(
            self._states, self.target, shown, self._laws(self._position(start), shown)
        )

    @default_float_errors
    def plot_distance(self, start: Any = None, tolerance: float = 0.01, steps: int | None = None) -> "Figure":
        """The distance from the target against the step, with the burn-in marked.

        It runs to half as far again as the burn-in. Given `steps`, it runs that far and no further.
        """
        from metrowalk.report.finite_figures import distance_figure

        tolerance, burn_in = checked_tolerance(tolerance), None
        if steps is None and not self._moves.is_periodic:
            burn_in = self.burn_in(start, tolerance)
        if steps is None:
            last = POINTS_ON_A_CURVE if burn_in is None else max(10, burn_in * 3 // 2)
        else:
            last = whole_number(steps, "steps", 1)
        # From the worst start, each point costs a product of two matrices.
        points = POINTS_ON_A_CURVE // (10 if start is None and self._states.size > POINTS_ON_A_CURVE else 1)
        shown = range(0, last + 1, -(-last // points))
        distances = self.distance(shown, start)
        if burn_in is None and distances[-1] <= tolerance and not self._moves.is_periodic:
            burn_in = self.burn_in(start, tolerance)
        origin = "the worst start" if start is None else str(start)
        return distance_figure(np.array(shown), distances, tolerance, burn_in, origin)

    def _position(self, start: Any) -> int:
        position = self._states.position(start, "start")
        if self._weights.log[position] == -np.inf:
            raise ValueError(f"start={start!r} has zero weight. Start where the weight is positive.")
        return position

    def _laws(self, start: int, steps: list[int]) -> Iterator[np.ndarray]:
        if isinstance(self._moves, UniformMoves):
            return (self._moves.law(start, step) for step in steps)
        return self._evolution.laws(start, steps)

    def _centred(self, f: Any) -> tuple[np.ndarray, float]:
        """The values of `f` less their mean, on a scale where they cannot overflow, and that scale."""
        positive = self._weights.log > -np.inf
        if is_series(f):
            f = f.to_dict()
        if callable(f) or isinstance(f, Mapping):
            look_up = f if callable(f) else lambda label: f.get(label)
            pairs = zip(self.states, positive.tolist(), strict=True)
            f = [look_up(label) if needed else 0 for label, needed in pairs]
        given = as_array(f, "f")
        if given.shape not in (self._states.shape, positive.shape):
            raise ValueError(
                f"f must give one number for each of {len(positive):,} states, not {given.shape}."
            )
        values = np.where(positive, real_numbers(given.ravel(), self._states, "value of f"), 0)
        if not np.isfinite(values).all():
            raise ValueError(f"f is not finite at {self._states.name(np.flatnonzero(~np.isfinite(values)))}.")
        values = np.where(positive, values - values[self.target.argmax()], 0)
        scale = float(abs(values).max()) or 1.0
        return (values - self.target @ values) / scale, scale

    def _asymptotic_variance(self, centred: np.ndarray) -> float:
        if not centred.any():
            return 0.0
        if isinstance(self._moves, UniformMoves):
            summed = self._moves.summed_autocovariance(centred)
        else:
            summed = poisson.summed_autocovariance(self._support, centred[self._weights.log > -np.inf])
        variance = float(self.target @ centred**2)
        result = 2 * _resolved(summed, "The asymptotic variance") - variance
        return result if result > 1e-14 * variance else 0.0

    def _gap_if_quick(self) -> float | None:
        table = self._support
        if not (
            "spectral_gap" in vars(self)
            or table.size <= (QUICK_LINE_STATES if table.is_line else MOST_DENSE_STATES)
            or (table.size <= QUICK_THIN_STATES and is_thin(table))
        ):
            return None
        try:
            return self.spectral_gap
        except ValueError:  # Too small to resolve.
            return 0.0

    @property
    def _no_worst_start(self) -> str:
        return (
            f"The worst start is found exactly up to a limit of {MOST_DENSE_STATES:,} states, "
            f"and this chain has {self._states.size:,}."
        )

    @cached_property
    def _walk_kernel(self) -> simulation.Kernel:
        return simulation.walk_kernel(self._moves)

    @cached_property
    def _evolution(self) -> Evolution:
        assert isinstance(self._moves, MoveTable)
        return Evolution(self._moves)

    @cached_property
    def _support(self) -> MoveTable:
        assert isinstance(self._moves, MoveTable)
        return self._moves.on_support()

    @property
    def _rational(self) -> RationalChain:
        if self._weights.given is None:
            raise ValueError(
                "Exact fractions need the weights themselves, but these were given with log=True."
            )
        return RationalChain(self._moves, self._weights.given)


def _resolved(value: float, name: str) -> float:
    if not math.isfinite(value):
        raise ValueError(
            f"{name} is too large to resolve: the walk must make a move with a chance below 1e-308."
        )
    return value
