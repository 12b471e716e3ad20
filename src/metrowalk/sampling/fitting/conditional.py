"""Regress one coordinate's mean and log SD on the earlier ones, adding terms while they earn their place.

Hinges and their products, as in Friedman's MARS, straighten curved ridges. A log SD that is linear in
another coordinate undoes a funnel. Errors are taken as Student t, so that one wild draw steers nothing.
"""

import math
from dataclasses import dataclass

import numpy as np

from metrowalk.sampling.mixture import INPUTS, KNOTS, MAX_LOG_SD, MAX_TERMS, SHARPNESS, TERM

ERROR_DF = 12.0  # Loses 3% of a normal's efficiency.
SHORT_LIST = 4
LEADERS = 8


class Predictors:
    """The inputs of `mixture.py` at each example, one a row, for the first `count` coordinates."""

    def __init__(self, dimension: int, examples: int) -> None:
        self.inputs = np.ones((INPUTS * dimension + 1, examples))
        # Single precision is enough to rank candidates, and twice as fast.
        self._single, self._squares = np.ones((2, *self.inputs.shape), np.float32)
        self.count = 0

    def add(self, v: np.ndarray, z: np.ndarray) -> None:
        rows = slice(INPUTS * self.count + 1, INPUTS * (self.count + 1) + 1)
        own, a = self.inputs[rows], SHARPNESS * (v - np.array(KNOTS)[:, None])
        curve = np.log1p(np.exp(-abs(a)))
        # The first z adds little to the hinges of its v, and without it `Frontier` can swap that table.
        own[0], own[1] = v, z if self.count else 0.0
        own[2::2], own[3::2] = np.maximum(-a, 0) + curve, np.maximum(a, 0) + curve
        self._single[rows] = own
        np.square(self._single[rows], out=self._squares[rows])
        self.count += 1

    def linear(self) -> np.ndarray:
        """The constant, and each v."""
        return self.inputs[np.append(0, 1 + INPUTS * np.arange(self.count))]

    def values(self, terms: np.ndarray) -> np.ndarray:
        """Each term without its coefficient."""
        return self.inputs[terms["first"]] * self.inputs[terms["second"]]

    def best_term(
        self, score: np.ndarray, information: np.ndarray, design: np.ndarray, in_log_sd: bool
    ) -> tuple[float, np.ndarray]:
        """The term with the largest score test, net of what `design` explains, and its promised gain.

        A log SD takes lone inputs. A mean takes those, and their products with a v or a z.
        """
        weighted = design * information
        inverse = solve(weighted @ design.T, np.eye(len(design)))
        score = score - (inverse @ (design @ score)) @ weighted

        def explained(overlap: np.ndarray) -> np.ndarray:
            return ((overlap @ inverse) * overlap).sum(axis=1)

        vs = 1 + INPUTS * np.arange(0 if in_log_sd else self.count)
        # Every pair would take too long. The drivers come first, and neighbours last.
        if len(vs) > LEADERS + 2:
            vs = np.append(vs[:LEADERS], vs[-2:])
        firsts, seconds = slice(1, INPUTS * self.count + 1), np.concatenate([[0], vs, vs + 1])
        right = np.vstack([self._single[seconds] * score.astype(np.float32), weighted], dtype=np.float32)
        top, overlap = np.hsplit((self._single[firsts] @ right.T).astype(float), [len(seconds)])
        bottom = self._squares[firsts] @ (self._squares[seconds] * information.astype(np.float32)).T
        bottom[:, 0] = np.maximum(bottom[:, 0] - explained(overlap), 1e-3 * bottom[:, 0])
        gains = np.fmax(top**2 / bottom, 0)
        # Only lone inputs are net of the design so far. Do it in full for a short list, squares included.
        first, second = np.unravel_index(np.argsort(-gains, axis=None)[:SHORT_LIST], gains.shape)
        squares = vs[np.argsort(-gains[vs - 1, 1 + np.arange(len(vs))])[:2]]
        terms = np.zeros(len(first) + len(squares), TERM)
        terms["first"], terms["second"] = np.append(first + 1, squares), np.append(seconds[second], squares)
        terms["in_log_sd"] = in_log_sd
        values = self.values(terms)
        whole = values**2 @ information
        net = whole - explained(values @ weighted.T)
        gains = np.where(net > 1e-7 * whole, (values @ score) ** 2 / (2 * net), 0.0)
        # In a near tie a term in v alone wins, since it is likelier to hold beyond the examples.
        plain = (terms["first"] % INPUTS == 1) & (terms["second"] % INPUTS <= 1)
        best = np.fmax(gains * np.where(plain, 1.3, 1.0), 0).argmax()
        return float(gains[best]), terms[[best]]


def solve(gram: np.ndarray, right: np.ndarray) -> np.ndarray:
    """NaN where overflow has made it singular. A fit with a NaN in it loses to any other."""
    try:
        return np.linalg.solve(gram + np.diag(1e-13 * gram.diagonal() + 1e-300), right)
    except np.linalg.LinAlgError:
        return np.full(right.shape, np.nan)


@dataclass(frozen=True)
class _Model:
    """Designs hold one predictor a row, the constant first."""

    mean_design: np.ndarray
    sd_design: np.ndarray
    mean_slopes: np.ndarray
    sd_slopes: np.ndarray
    precision: np.ndarray  # 1 / SD at each point.
    e: np.ndarray  # Standardised residuals.
    log_likelihood: float


def _trust(e: np.ndarray) -> np.ndarray:
    return (ERROR_DF + 1) / (ERROR_DF + e * e)


def _regress(
    v: np.ndarray, weight: np.ndarray, mean_design: np.ndarray, sd_design: np.ndarray, start: _Model | None
) -> _Model:
    """Alternate weighted least squares for the mean with Fisher scoring for the log SD."""
    sd_slopes = np.zeros(len(sd_design))
    precision, e, last = np.ones(len(v)), v, -np.inf
    if start is not None:
        sd_slopes[: len(start.sd_slopes)], precision, e = start.sd_slopes, start.precision, start.e
    sd_weighted = sd_design * weight
    sd_gram = sd_weighted @ sd_design.T * (2 * ERROR_DF / (ERROR_DF + 3))
    for _ in range(25):
        weighted = mean_design * (weight * _trust(e) * precision**2)
        mean_slopes = solve(weighted @ mean_design.T, weighted @ v)
        residual = v - mean_slopes @ mean_design
        e = residual * precision
        pull = _trust(e) * e * e
        # Scoring alone would creep towards it.
        level = math.log(max(weight @ pull / weight.sum(), 1e-12)) / 2
        sd_slopes[0] += level
        e = e * math.exp(-level)
        step = solve(sd_gram, sd_weighted @ (_trust(e) * e * e - 1))
        sd_slopes += step / max(1, math.sqrt(step @ sd_gram @ step / weight.sum()))
        log_sd = np.clip(sd_slopes @ sd_design, -MAX_LOG_SD, MAX_LOG_SD)
        precision = np.exp(-log_sd)
        e = residual * precision
        log_likelihood = -float(weight @ ((ERROR_DF + 1) / 2 * np.log1p(e * e / ERROR_DF) + log_sd))
        if not log_likelihood - last > 0.5:
            break
        last = log_likelihood
    return _Model(mean_design, sd_design, mean_slopes, sd_slopes, precision, e, log_likelihood)


def fit_conditional(
    v: np.ndarray, weight: np.ndarray, predictors: Predictors
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the intercept and slopes on earlier v, the further terms, and the residuals e."""
    count, terms = predictors.count, np.zeros(0, TERM)
    model = _regress(v, weight, predictors.linear(), predictors.inputs[:1], None)
    # The best of many useless terms gains about the log of their number.
    price = 3 + math.log(1 + count) * 1.5
    while count and len(terms) < min(MAX_TERMS, (weight.sum() - 2 * count) / 10):
        e, precision, trusted = model.e, model.precision, weight * _trust(model.e)
        offers = [
            predictors.best_term(trusted * e * precision, weight * precision**2, model.mean_design, False),
            predictors.best_term(trusted * e * e - weight, 2 * weight, model.sd_design, True),
        ]
        for promised, term in sorted(offers, key=lambda offer: -offer[0]):
            if not promised > 0.7 * price:
                continue
            designs, kind = [model.mean_design, model.sd_design], term["in_log_sd"][0]
            designs[kind] = np.vstack([designs[kind], predictors.values(term)])
            richer = _regress(v, weight, designs[0], designs[1], model)
            if richer.log_likelihood > model.log_likelihood + price:
                model, terms = richer, np.append(terms, term)
                break
        else:
            break
    in_log_sd = terms["in_log_sd"] == 1
    terms["coefficient"][in_log_sd] = model.sd_slopes[1:]
    terms["coefficient"][~in_log_sd] = model.mean_slopes[count + 1 :]
    return model.mean_slopes[: count + 1], terms, model.e * math.exp(model.sd_slopes[0])
