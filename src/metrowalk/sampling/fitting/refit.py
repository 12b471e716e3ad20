"""Choose the next q among rivals: the present one, one component, one for each peak, and finer mixtures."""

from dataclasses import dataclass, field, replace

import numpy as np

from metrowalk.parameters.layout import Layout
from metrowalk.sampling.fitting.clusters import find_clusters
from metrowalk.sampling.fitting.components import (
    drivers_first,
    enough_for_a_map,
    fit_map,
    fit_normal,
)
from metrowalk.sampling.fitting.examples import Examples
from metrowalk.sampling.fitting.polish import EXACT, evened, parameter_count, polish
from metrowalk.sampling.mixture import Mixture, join

MOST_CLUSTERS = 16
CLOSE_FIT = 0.2  # The SD of log p/q below which more components could save few calls.
LEAST_TAIL = 0.05
POLISH_EXAMPLES = 1500
MOST_POLISHED = 40  # Components. More take many seconds, and each has too few examples to gain.
FEW = 12  # Coordinates. With more, a fit takes long enough that unlikely rivals stay out.


@dataclass(frozen=True)
class Fit:
    q: Mixture
    score: float  # Log likelihood less the parameters spent (Akaike).
    misfit: float  # The SD of log p/q.
    membership: np.ndarray  # (example, component)


def _judge(q: Mixture, parameters: float, examples: Examples) -> Fit:
    """Tune the weights and the tail shares by EM, and score the result."""
    parts = q.log_densities(examples.u)
    top = np.maximum(parts.max(axis=(1, 2)), -1e300)
    shares = q.weight[:, None] * np.column_stack([1 - q.tail, q.tail])
    density = (np.exp(parts - top[:, None, None]) / shares).reshape(len(top), -1) + 1e-300
    for _ in range(8):
        counts = shares * ((examples.weight / (density @ shares.ravel())) @ density).reshape(-1, 2) + 0.5
        tail = np.clip(counts[:, 1] / counts.sum(axis=1), LEAST_TAIL, 0.9)
        q = q._replace(tail=tail).weighted(counts.sum(axis=1))
        shares = q.weight[:, None] * np.column_stack([1 - q.tail, q.tail])
    membership = (density.reshape(len(top), -1, 2) * shares).sum(axis=2)
    total = membership.sum(axis=1)
    log_q = np.maximum(top, -1e30) + np.log(total)
    log_w = examples.log_p - log_q
    misfit = np.sqrt(
        np.average((log_w - np.average(log_w, weights=examples.weight)) ** 2, weights=examples.weight)
    )
    return Fit(q, examples.weight @ log_q - parameters, misfit, membership / total[:, None])


def _judge_together(fits: list[tuple[Mixture, float]], weight: np.ndarray, examples: Examples) -> Fit:
    return _judge(join([q for q, _ in fits]).weighted(weight), sum(spent + 1 for _, spent in fits), examples)


@dataclass
class _Contest:
    examples: Examples
    layout: Layout
    rng: np.random.Generator
    rivals: list[Fit] = field(default_factory=list)

    def enter(self, fit: Fit | None) -> Fit | None:
        if fit is not None and np.isfinite(fit.score + fit.misfit + fit.q.log_slope.sum()):
            self.rivals.append(fit)
            return fit
        return None

    def enter_clusters(self, membership: np.ndarray) -> Fit | None:
        """A component for each cluster that has examples enough."""
        examples = self.examples
        large = membership[:, examples.weight @ membership >= enough_for_a_map(self.layout.dimension)]
        clusters = [examples.scaled(np.where(share > 0.02, share, 0)) for share in large.T]
        fits = [fit_map(own, drivers_first(own, self.layout.logarithmic)) for own in clusters]
        return self.enter(_judge_together(fits, examples.weight @ large, examples)) if fits else None

    def enter_polished(self, fit: Fit) -> None:
        if len(fit.q.weight) > MOST_POLISHED:
            return
        size = parameter_count(fit.q)
        few = evened(self.examples, size).thinned(
            min(max(POLISH_EXAMPLES, 6 * size), 3000 + 2 * size), self.rng
        )
        # The least tail share is a safeguard, and the rest of q should not bend to make up for it.
        bare = fit.q._replace(tail=fit.q.tail - 0.9 * LEAST_TAIL)
        for unfold in (True, False) if fit is not self.rivals[0] or fit.misfit > 2 * CLOSE_FIT else (False,):
            q = polish(bare, few, self.layout.integer, unfold)
            if q is None:
                return
            polished = _judge(q._replace(tail=fit.q.tail), 0.0, self.examples)
            spent = min(1, polished.misfit**2) * parameter_count(q)
            entered = self.enter(replace(polished, score=polished.score - spent))
            if entered is self.best() and (polished.misfit < CLOSE_FIT or self.layout.dimension > FEW):
                return

    def best(self) -> Fit:
        """Likelihood flatters a fit to few examples, and is a noisy judge, so the misfit has a say too."""
        worth = self.examples.worth
        merits = [fit.score - worth * min(fit.misfit**2 / 4, fit.misfit / 2) for fit in self.rivals]
        least = max(merits) - 0.015 * worth - self.layout.dimension - 3
        close = (fit for fit, merit in zip(self.rivals, merits, strict=True) if merit >= least)
        return min(close, key=lambda fit: fit.misfit)

    def is_close(self) -> bool:
        return self.best().misfit < CLOSE_FIT


@np.errstate(all="ignore")
def refit(
    layout: Layout,
    present: Mixture,
    peaks: Mixture,
    examples: Examples,
    walled: bool,
    rng: np.random.Generator,
) -> tuple[Fit, Fit]:
    """The best fit to where the examples lie, and the best to the density's values there. Often they are one.

    `walled` says that many candidates have met -inf, so that q may match the values and still be too wide.
    """
    d, incumbent = layout.dimension, _judge(present, 0.0, examples)
    if incumbent.misfit < EXACT and not walled:
        return incumbent, incumbent
    contest = _Contest(examples, layout, rng, [incumbent])
    single = contest.enter_clusters(np.ones((len(examples.u), 1)))
    if len(present.weight) > 1:
        contest.enter_clusters(incumbent.membership)
    if single is None or len(present.weight) > 1:
        clusters = [(k, examples.scaled(share)) for k, share in enumerate(incumbent.membership.T)]
        normals = [
            fit_normal(own, present.linear_frame(k))
            for k, own in clusters
            if own.worth > 0.01 * examples.worth
        ]
        if normals:
            contest.enter(_judge_together(normals, np.ones(len(normals)), examples))
    if len(peaks.weight) > len(contest.best().q.weight) and not contest.is_close():
        contest.enter_clusters(_judge(peaks, 0.0, examples).membership)
    leader = contest.best()
    contest.enter_polished(leader)
    if (
        single is not None
        and single is not leader
        and not contest.is_close()
        and (d <= FEW or contest.best() is leader)
    ):
        contest.enter_polished(single)
    # A piece of a curve hides which way it bends. With many coordinates, one more order seldom helps.
    if single is not None and 1 < d <= FEW and contest.best().misfit > 2 * CLOSE_FIT:
        reverse = contest.enter(_judge(*fit_map(examples, single.q.order[0, ::-1]), examples))
        if reverse is not None and reverse.misfit < 1.5 * single.misfit:
            contest.enter_polished(reverse)

    while not contest.is_close():
        leader = contest.best()
        count = min(2 * len(leader.q.weight), MOST_CLUSTERS)
        if count <= len(leader.q.weight) or examples.worth < count * (2 * enough_for_a_map(d) + d * d):
            break
        finer = contest.enter_clusters(find_clusters(examples, count, rng))
        if finer is not None and finer.score > leader.score - 0.1 * examples.worth:
            contest.enter_polished(contest.enter_clusters(finer.membership) or finer)
        if len(contest.best().q.weight) <= len(leader.q.weight):
            break

    return contest.best(), min(contest.rivals, key=lambda fit: fit.misfit)
