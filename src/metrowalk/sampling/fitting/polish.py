"""Refine q by least squares on log p - log q, with Gauss-Newton steps.

A fit by likelihood uses only where the examples lie, so it inherits their sampling noise and stops where they
stop. This one uses the density's value at each. Its noise falls with the misfit itself, and from a piece of a
ridge it can tell where the rest goes.
"""

import math
from dataclasses import dataclass

import numpy as np

from metrowalk.sampling.fitting.conditional import Predictors, solve
from metrowalk.sampling.fitting.examples import Examples, kish
from metrowalk.sampling.fitting.marginal import MIDDLES, integrated, with_open_tails, with_slopes
from metrowalk.sampling.mixture import (
    GRID,
    GRID_CELLS,
    GRID_MIDDLE,
    GRID_STEP,
    INPUTS,
    MAX_LOG_SD,
    MAX_TERMS,
    TAIL_DF,
    Mixture,
    log_sum_exp,
)

MOST_STEPS = 10
MOST_WORK = 6e10  # Examples times parameters squared: about a second for a step.
EXACT = 0.07  # A misfit at which 96% of fresh draws are accepted.

# The shapes in which a table's log slope may change: polynomials that level off beyond the examples.
SHAPES = np.polynomial.hermite_e.hermevander(4.5 * np.tanh(MIDDLES / 4.5), 4).T
_TRUST = np.exp(-(MIDDLES**2) / 3)
_COEFFICIENTS = np.linalg.solve((SHAPES * _TRUST) @ SHAPES.T, SHAPES * _TRUST).T  # Of a log slope, in SHAPES.


def parameter_count(q: Mixture) -> int:
    components, d = q.order.shape
    return components * (1 + d * (d + 1) // 2 + d * (len(SHAPES) + 1)) + int(q.term_count.sum())


def evened(examples: Examples, size: int) -> Examples:
    """For a fit of `size` parameters. A point need not be typical to tell the density's shape."""
    power = 0.5 if kish(examples.weight**0.5) > 2 * size else 0.25
    return examples.scaled(examples.weight ** (power - 1))


@dataclass
class _Residuals:
    """log p - log q at each example, less its mean."""

    values: np.ndarray
    parts: np.ndarray  # The chance of each part of q, given the example.
    loss: float

    @staticmethod
    def of(q: Mixture, examples: Examples) -> "_Residuals":
        parts = q.log_densities(examples.u)
        log_q = log_sum_exp(parts.reshape(len(parts), -1))
        values = examples.log_p - log_q
        for _ in range(2):  # The second pass is not swayed by an example that q misses altogether.
            values = values - np.average(
                np.clip(values, *np.median(values) + np.array([-8, 8])), weights=examples.weight
            )
        # Squares, until about 2.
        loss = np.average(8 * (np.sqrt(1 + values**2 / 4) - 1), weights=examples.weight)
        return _Residuals(values, np.exp(parts - log_q[:, None, None]), float(loss))


@np.errstate(all="ignore")
def polish(q: Mixture, examples: Examples, rough: np.ndarray, unfold: bool) -> Mixture | None:
    """A closer q, or None if the examples are too few. The tables of `rough` coordinates keep their steps.

    Examples from part of a target end in cliffs, which tables copy. To `unfold` is to level those first, and
    see how far normal marginals go, before the tables may bend again.
    """
    size = parameter_count(q)
    if kish(examples.weight) < 1.2 * size + 10 or len(examples.u) * size**2 > MOST_WORK:
        return None
    smooth = q.log_slope @ _COEFFICIENTS @ SHAPES
    if unfold:
        smooth = np.maximum(smooth, smooth[..., [GRID_MIDDLE]])
    q = with_slopes(q, np.where(rough[q.order][..., None], q.log_slope, smooth))
    if unfold:
        q = _descend(q, examples, SHAPES[:1], EXACT / 4)
    q = _pruned(_descend(q, examples, SHAPES, EXACT), examples)
    return with_slopes(q, with_open_tails(q.log_slope, 3.0))


def _descend(q: Mixture, examples: Examples, shapes: np.ndarray, enough: float) -> Mixture:
    count, residuals = kish(examples.weight), _Residuals.of(q, examples)
    for _ in range(MOST_STEPS):
        if not enough**2 < residuals.loss < np.inf:
            break
        loss = residuals.loss
        price = _price(loss, count, q) if count > 2 * parameter_count(q) and loss > EXACT**2 else np.inf
        richer, gram, gradient = _normal_equations(q, examples, residuals, shapes, price)
        step = solve(gram, gradient)
        for length in (1.0, 0.4, 0.1):
            moved = _moved(richer, length * step, shapes)
            after = _Residuals.of(moved, examples)
            if after.loss < loss and np.isfinite(moved.log_slope).all():
                break
        else:
            break
        q, residuals = moved, after
        if after.loss > loss * (1 - (0.15 if len(shapes) > 1 else 0.35) * length):
            break
    return q


def _price(loss: float, count: float, q: Mixture) -> float:
    """The loss that a term must remove: more than chance would, and enough to matter."""
    d = q.order.shape[1]
    return max(loss * (16 + 3 * math.log(d)) / count, 1e-3 / d, loss * 0.03 / d)


def _normal_equations(
    q: Mixture, examples: Examples, residuals: _Residuals, shapes: np.ndarray, price: float
) -> tuple[Mixture, np.ndarray, np.ndarray]:
    """`q` with the new terms that are worth their price, and the linear system for its Gauss-Newton step."""
    weight = examples.weight / examples.worth / np.sqrt(1 + residuals.values**2 / 4)
    richer, scores = Mixture(*(field.copy() for field in q)), []
    for k in range(len(q.weight)):
        scores += _scores(richer, k, examples, residuals, weight, shapes, price)
    design = np.vstack(scores) * np.sqrt(weight)
    design[:, ~np.isfinite(design.sum(axis=0))] = 0.0
    gram = design @ design.T
    ridge = np.minimum(gram.diagonal(), 1) * min(residuals.loss, 1) * 0.003 + gram.diagonal() * 1e-11 + 1e-30
    gradient = design @ (residuals.values * np.sqrt(weight))
    # Where the examples leave a table's shape open, it is drawn towards straight.
    ends = np.cumsum([len(block) for block in scores]).reshape(len(q.weight), -1)[:, 1:, None]
    bends, stiffness = ends + np.arange(1 - len(shapes), 0), 0.05 * min(residuals.loss, 1)
    ridge[bends] += stiffness
    gradient[bends] -= stiffness * (q.log_slope @ _COEFFICIENTS)[..., 1 : len(shapes)]
    return richer, gram + np.diag(ridge), gradient


def _pruned(q: Mixture, examples: Examples) -> Mixture:
    """Zero the slopes and terms that the fit can do without: beyond the examples they only do harm.

    They go one at a time, and the others make up for each (Hassibi and Stork's optimal brain surgeon).
    """
    residuals = _Residuals.of(q, examples)
    if not np.isfinite(residuals.loss):
        return q
    _, gram, gradient = _normal_equations(q, examples, residuals, SHAPES, np.inf)
    price, values, prices = _price(residuals.loss, kish(examples.weight), q), [], []
    for k, counts in enumerate(q.term_count.tolist()):
        values += [0.0]
        prices += [0.0]
        for i, count in enumerate(counts):
            values += [
                0.0,
                *q.linear[k, i, :i],
                *q.terms["coefficient"][k, i, :count],
                *[0.0] * (1 + len(SHAPES)),
            ]
            prices += [0.0, *[price / (4 + i)] * i, *[price] * count, *[0.0] * (1 + len(SHAPES))]
    size = np.sqrt(gram.diagonal())
    inverse = solve(gram / size / size[:, None], np.eye(len(size)))
    present, worth = np.array(values) * size, np.array(prices)
    aim = present + inverse @ (gradient / size)
    gone, variance = np.zeros(len(aim), bool), inverse.diagonal().copy()
    removed = np.empty((np.count_nonzero(worth), len(aim)))  # The inverse has lost removed.T @ removed.
    for n in range(len(removed)):
        cost = np.where(gone | (worth == 0) | (variance <= 0), np.inf, aim**2 / variance / worth)
        j = int(cost.argmin())
        if not cost[j] < 1:
            break
        column = inverse[j] - removed[:n, j] @ removed[:n]
        aim -= aim[j] * column / column[j]
        removed[n], gone[j] = column / np.sqrt(abs(column[j])), True
        variance -= removed[n] ** 2
    lean = _moved(q, np.where(gone, -np.array(values), (aim - present) / size), SHAPES)
    kept = lean.terms["coefficient"] != 0
    terms = np.take_along_axis(lean.terms, np.argsort(~kept, axis=2, kind="stable"), axis=2)
    lean = lean._replace(terms=terms, term_count=kept.sum(axis=2))
    return lean if _Residuals.of(lean, examples).loss < 2 * residuals.loss + EXACT**2 else q


def _scores(
    q: Mixture,
    k: int,
    examples: Examples,
    residuals: _Residuals,
    weight: np.ndarray,
    shapes: np.ndarray,
    price: float,
) -> list[np.ndarray]:
    """The derivative of log q in each of component k's parameters, in the order that `_moved` reads.

    On the way, it adds to `q`, with a coefficient of 0, the terms that the residuals call for.
    """
    d, parts = q.order.shape[1], residuals.parts[:, k]
    v = np.ascontiguousarray(((examples.u[:, q.order[k]] - q.center[k]) / q.scale[k]).T)
    z = np.ascontiguousarray(np.nan_to_num(q.normals(k, examples.u)).T)
    share = parts.sum(axis=1)
    # The derivative of log q in each z. Later coordinates add theirs, as in back-propagation.
    pull = -z * (parts[:, 0] + parts[:, 1] * (TAIL_DF + d) / (TAIL_DF + (z**2).sum(axis=0)))
    predictors = Predictors(d, len(share))
    for i in range(d):
        predictors.add(v[i], z[i])
    place = (z - GRID[0]) / GRID_STEP
    cells = np.clip(place, 0, GRID_CELLS - 1).astype(int)
    slopes, bends = np.exp(q.log_slope[k]), np.gradient(q.log_slope[k], GRID_STEP, axis=1)
    shifts = integrated(slopes[:, None] * shapes)  # How each shape moves each table.
    shifts -= shifts[..., [GRID_MIDDLE]]
    blocks = []
    for i in reversed(range(d)):
        predictors.count, cell = i, cells[i]
        terms = q.terms[k, i, : q.term_count[k, i]]
        values, linear, slope = predictors.values(terms), predictors.linear(), slopes[i, cell]
        log_sd = np.clip((terms["coefficient"] * terms["in_log_sd"]) @ values, -MAX_LOG_SD, MAX_LOG_SD)
        rise = (place[i] - cell) * GRID_STEP * slope  # Of e, within its cell.
        push = (share * bends[i, cell] - pull[i]) / slope  # -d log q / de
        # Mean, log SD.
        by_kind = np.array([push * np.exp(-log_sd), push * (q.table[k, i, cell] + rise) - share])

        for kind, score in enumerate(by_kind if i and price < np.inf else ()):
            design = np.vstack([linear[:1] if kind else linear, values[terms["in_log_sd"] == kind]])
            gain, term = predictors.best_term(
                weight * residuals.values * score, weight * score**2, design, kind == 1
            )
            if 2 * gain > price and q.term_count[k, i] < MAX_TERMS:
                q.terms[k, i, q.term_count[k, i]] = term[0]
                q.term_count[k, i] += 1
        for first, second, coefficient, kind in terms.tolist():
            for one, other in (first, second), (second, first):
                if one % INPUTS == 2:
                    pull[one // INPUTS] += by_kind[kind] * coefficient * predictors.inputs[other]
        terms = q.terms[k, i, : q.term_count[k, i]]
        in_terms = predictors.values(terms) * by_kind[terms["in_log_sd"]]
        in_table = push * shifts[i].take(cell, axis=1) + (push * rise - share) * shapes.take(cell, axis=1)
        blocks.append(np.vstack([linear * by_kind[0], in_terms, push, in_table]))
    return [share[None], *reversed(blocks)]


def _moved(q: Mixture, step: np.ndarray, shapes: np.ndarray) -> Mixture:
    weight, linear, terms = q.weight.copy(), q.linear.copy(), q.terms.copy()
    shift, bends = np.empty(q.order.shape), np.empty((*q.order.shape, len(shapes)))
    at = 0
    for k, counts in enumerate(q.term_count.tolist()):
        weight[k] *= math.exp(min(max(step[at], -2), 2))
        at += 1
        for i, count in enumerate(counts):
            linear[k, i, i] += step[at]
            linear[k, i, :i] += step[at + 1 : at + 1 + i]
            at += 1 + i
            terms["coefficient"][k, i, :count] += step[at : at + count]
            shift[k, i] = step[at + count]
            bends[k, i] = step[at + count + 1 : at + count + 1 + len(shapes)]
            at += count + 1 + len(shapes)
    moved = q._replace(linear=linear, terms=terms, table=q.table + shift[..., None]).weighted(weight)
    return with_slopes(moved, q.log_slope + np.clip(bends @ shapes, -2, 2))
