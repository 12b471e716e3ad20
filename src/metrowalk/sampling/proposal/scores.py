"""The derivatives of a component's log density in its coefficients, at many points."""

from typing import NamedTuple

import numpy as np

from metrowalk.compiling import compiled
from metrowalk.sampling.proposal.component import AXIS, KNOTS, LOG_SD, MEAN, MIDDLE, OFFSET, SHAPE, SHAPES
from metrowalk.sampling.proposal.mixture import (
    LOG_SDS,
    PARTS,
    RADII,
    SLOPES,
    Mixture,
    V,
    Z,
    evaluate,
    form_at,
    segment,
)


class Scores(NamedTuple):
    """The last axis of each array is the point."""

    v: np.ndarray
    by_part: np.ndarray  # (part, coordinate, point): the derivative in a constant added to that part.

    @staticmethod
    def of(q: Mixture, u: np.ndarray, weight: np.ndarray) -> "Scores":
        """For a `q` of one component. Each point's derivatives are multiplied by its `weight`."""
        d = u.shape[1]
        # How each shape changes G' at each knot, and G by the integral of that from z = 0.
        change = q.slope[0, :, :, None] * SHAPES.T
        area = np.zeros_like(change)
        np.cumsum((change[:, 1:] + change[:, :-1]) * np.diff(KNOTS)[:, None] / 2, axis=1, out=area[:, 1:])
        area -= area[:, [MIDDLE]]
        v, by_part = np.empty((len(u), d)), np.empty((len(u), SHAPE + len(SHAPES), d))
        _fill(q, u, weight, change, area, v, by_part, q.scratch())
        by_part[~np.isfinite(by_part.sum(axis=(1, 2)))] = 0.0
        return Scores(np.ascontiguousarray(v.T), np.ascontiguousarray(by_part.transpose(1, 2, 0)))

    def rows(self, terms: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        """The derivative in the coefficient of each term."""
        out = np.empty((len(terms), self.v.shape[1])) if out is None else out
        fill_terms(terms, self.v, self.by_part, out)
        return out


@compiled(_nrt=False)
def _fill(
    q: Mixture,
    u: np.ndarray,
    weight: np.ndarray,
    change: np.ndarray,
    area: np.ndarray,
    v: np.ndarray,
    by_part: np.ndarray,
    scratch: np.ndarray,
) -> None:
    d = u.shape[1]
    for row in range(len(u)):
        out, own = by_part[row], weight[row]
        heavy = np.exp(-evaluate(q, u[row], scratch) + scratch[PARTS, 1])
        pull = 1 - heavy + heavy * (q.df + d) / (q.df + scratch[RADII, 1])  # -d log q / dz, over z.
        for i in range(d):
            z, slope, v[row, i] = scratch[Z, i], scratch[SLOPES, i], scratch[V, i]
            j = segment(KNOTS, z)
            inside, width = min(max(z, KNOTS[0]), KNOTS[-1]), KNOTS[j + 1] - KNOTS[j]
            way = inside - KNOTS[j]
            bend = (q.slope[0, i, j + 1] - q.slope[0, i, j]) / width if z == inside else 0.0
            push = own * (z * pull + bend / slope) / slope  # -d log q / de
            e = q.value[0, i, j] + way * (q.slope[0, i, j] + slope) / 2 + (z - inside) * slope
            out[MEAN, i], out[LOG_SD, i], out[OFFSET, i] = (
                push * np.exp(-scratch[LOG_SDS, i]),
                push * e - own,
                push,
            )
            out[AXIS, i] = -out[MEAN, i]
            for s in range(len(SHAPES)):
                low = change[i, j, s]
                here = low + (change[i, j + 1, s] - low) * way / width
                moved = area[i, j, s] + way * (low + here) / 2 + (z - inside) * here
                out[SHAPE + s, i] = push * moved - own * here / slope
        for j in range(d):  # What each v does through the coordinates that depend on it.
            for i in range(j + 1, d):
                out[AXIS, j] += q.linear[0, j, i] * out[MEAN, i]
        for term in q.terms:
            value, rise = form_at(term["form"], term["slope"] * (v[row, term["source"]] - term["knot"]))
            effect = term["coefficient"] * out[term["part"], term["coordinate"]]
            if term["partner"] >= 0:
                out[AXIS, term["partner"]] += effect * value
                effect *= v[row, term["partner"]]
            out[AXIS, term["source"]] += effect * rise * term["slope"]


@compiled(_nrt=False)
def fill_terms(terms: np.ndarray, v: np.ndarray, by_part: np.ndarray, out: np.ndarray) -> None:
    for n in range(len(terms)):
        term, row = terms[n], out[n]
        form, slope, knot = term["form"], term["slope"], term["knot"]
        source, score = v[term["source"]], by_part[term["part"], term["coordinate"]]
        for i in range(len(row)):
            row[i] = score[i] * form_at(form, slope * (source[i] - knot))[0]
        if term["partner"] >= 0:
            partner = v[term["partner"]]
            for i in range(len(row)):
                row[i] *= partner[i]
