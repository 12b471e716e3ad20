"""The kernel again, written to be read: one step at a time, from the formulas, sharing no code with it."""

import math

import numpy as np
from scipy import optimize, special, stats

from metrowalk.sampling.mcmc.kernel import COORDINATE, INDEPENDENT, RANDOM_WALK, SIZES
from metrowalk.sampling.proposal.component import (
    CONSTANT,
    HINGE,
    KNOTS,
    LOG_HINGE,
    LOG_SD,
    MEAN,
    MOST_BEND,
    PLAIN,
    SQUARE,
    TERM,
    Component,
)
from metrowalk.sampling.proposal.mixture import MAX_LOG_SD, mixture


def bent_component(rng, center, scale):
    """It has turned axes, skew and tails, and every form of term, in its means and in its log SDs."""
    d, terms = len(center), []
    for i in range(1, d):
        for part, form, size, has_partner in [
            (MEAN, CONSTANT, 0.3, False),
            (MEAN, SQUARE, 0.02, False),
            (MEAN, HINGE, 0.3, False),
            (MEAN, LOG_HINGE, 0.4, False),
            (MEAN, PLAIN, 0.03, True),
            (MEAN, LOG_HINGE, 0.1, True),
            (LOG_SD, PLAIN, 0.05, False),
            (LOG_SD, HINGE, 0.03, False),
            (LOG_SD, LOG_HINGE, 0.15, False),
        ]:
            source, partner = rng.integers(i, size=2)
            knot, slope = rng.uniform(-1, 1), rng.choice([-1, 1]) * rng.uniform(0.5, 1.5)
            terms.append(
                (i, part, form, source, partner if has_partner else -1, knot, slope, rng.uniform(-size, size))
            )
    return Component(
        log_mass=math.log(rng.uniform(1, 3)),
        center=center + scale * rng.uniform(-0.7, 0.7, d),
        axes=np.linalg.qr(rng.normal(size=(d, d)))[0] / (scale * rng.uniform(0.7, 1.4, d)),
        linear=np.tril(rng.uniform(-0.4, 0.4, (d, d)), -1),
        marginal=rng.uniform(-1, 1, (d, 7)) * [0.3, 0.2, 0.1, 0.03, 0.1, 0.1, 0.1],
        terms=np.array(terms, TERM),
        turns=True,
        tail=rng.uniform(0.2, 0.5),
    )


def bent_mixture(rng, center, scale, count=3):
    """A q that resembles no target beyond its rough place and size: the package's, and the one below."""
    components = [bent_component(rng, center, scale) for _ in range(count)]
    reach = rng.uniform(1, 1.7, (count, len(center)))
    return mixture(components, reach=reach), PlainMixture(components, reach)


def _hinge(a):
    return 0.0 if a < -1 else (a + 1) ** 2 / 4 if a < 1 else a


FORMS = {
    CONSTANT: lambda a: 1.0,
    PLAIN: lambda a: a,
    SQUARE: lambda a: a * a,
    HINGE: _hinge,
    LOG_HINGE: lambda a: math.log(1 + _hinge(a)),
}


def _mean_and_sd(c, i, v):
    """Of coordinate i, given the earlier v."""
    sums = {MEAN: c.linear[i, :i] @ v[:i], LOG_SD: 0.0}
    for coordinate, part, form, source, partner, knot, slope, coefficient in c.terms.tolist():
        if coordinate == i:
            sums[part] += (
                coefficient * FORMS[form](slope * (v[source] - knot)) * (v[partner] if partner >= 0 else 1)
            )
    return sums[MEAN], math.exp(min(max(sums[LOG_SD], -MAX_LOG_SD), MAX_LOG_SD))


class Spline:
    """G. Its derivative is the broken line through its values at the knots, and level beyond them."""

    def __init__(self, marginal):
        self.at_zero, log_scale, *weights = marginal
        slopes = []
        for z in KNOTS[1:-1]:
            bend = np.dot(weights, [z, z * z / 2, abs(z), max(-z - 1.8, 0), max(z - 1.8, 0)])
            slopes.append(math.exp(log_scale + min(max(bend, -MOST_BEND), MOST_BEND)))

        def outermost(inner, outer):
            """A slope that was growing grows on at that rate. None ends below the slope at 0."""
            rate = max(outer - inner, 0) / (KNOTS[-2] - KNOTS[-3])
            return max(outer + rate * (KNOTS[-1] - KNOTS[-2]), math.exp(log_scale))

        self.slopes = [outermost(slopes[1], slopes[0]), *slopes, outermost(slopes[-2], slopes[-1])]

    def derivative(self, z):
        return np.interp(z, KNOTS, self.slopes)

    def __call__(self, z):
        """The trapezium rule is exact for a broken line."""
        way = np.array([0, *sorted((knot for knot in KNOTS if min(0, z) < knot < max(0, z)), key=abs), z])
        return self.at_zero + np.trapezoid(self.derivative(way), way)

    def inverse(self, e):
        far = 1 + abs(e - self.at_zero) / min(self.slopes)
        return optimize.brentq(lambda z: self(z) - e, -2 * far, 2 * far, xtol=1e-14, maxiter=1000)


def z_of(c, u):
    """z, and log |dz/du|."""
    v, z, log_jacobian = c.axes @ (u - c.center), np.empty(len(u)), math.log(abs(np.linalg.det(c.axes)))
    for i, spline in enumerate(map(Spline, c.marginal)):
        mean, sd = _mean_and_sd(c, i, v)
        z[i] = spline.inverse((v[i] - mean) / sd)
        log_jacobian -= math.log(sd * spline.derivative(z[i]))
    return z, log_jacobian


def u_of(c, z):
    v = np.full(len(z), np.nan)
    for i, spline in enumerate(map(Spline, c.marginal)):
        mean, sd = _mean_and_sd(c, i, v)
        v[i] = mean + sd * spline(z[i])
    return c.center + np.linalg.inv(c.axes) @ v


class PlainMixture:
    """In each component z is a standard normal, or else `reach` times a Student t."""

    def __init__(self, components, reach):
        self.components, self.reach, self.df = components, reach, max(3, reach.shape[1] / 3)
        weights = special.softmax([c.log_mass for c in components])
        self.shares = np.ravel(
            [[w * (1 - c.tail), w * c.tail] for w, c in zip(weights, components, strict=True)]
        )
        self.students = [stats.multivariate_t(shape=np.diag(each**2), df=self.df) for each in reach]

    def log_parts(self, u):
        densities = []
        for c, student in zip(self.components, self.students, strict=True):
            z, log_jacobian = z_of(c, u)
            densities += [stats.norm.logpdf(z).sum() + log_jacobian, student.logpdf(z) + log_jacobian]
        return np.log(self.shares) + densities

    def log_density(self, u):
        return np.logaddexp.reduce(self.log_parts(u))


class Replay:
    """Steps on a density of u, which is -inf outside the bounds."""

    def __init__(self, proposal, q, log_p, wraps):
        """`wraps` maps each integer or circular coordinate to (is integer, where it begins, its width)."""
        self.proposal, self.q, self.log_p, self.wraps = proposal, q, log_p, wraps

    def step(self, move, u, normal, exponential, uniform=None, chi_square=None):
        """The next point, and whether it is the candidate."""
        if move == RANDOM_WALK:
            candidate = u + self.proposal.step @ normal
        elif move == COORDINATE:
            candidate = self._one_coordinate(u, normal[0] / math.sqrt(chi_square / self.q.df), uniform)
        else:
            candidate = self._within_q(move, u, normal, uniform, chi_square)
        log_ratio = self.log_p(candidate) - self.log_p(u)
        if move < COORDINATE and log_ratio > -np.inf:
            log_ratio += self.q.log_density(u) - self.q.log_density(candidate)
        accepted = math.exp(-exponential) < math.exp(min(0, log_ratio))
        return (candidate if accepted else u), accepted

    def _within_q(self, move, u, normal, uniform, chi_square):
        q, b = self.q, SIZES[move]
        odds = q.shares if move == INDEPENDENT else special.softmax(q.log_parts(u))
        k, heavy = divmod(int(np.searchsorted(np.cumsum(odds), uniform, side="right")), 2)
        z = np.zeros(len(u)) if move == INDEPENDENT else z_of(q.components[k], u)[0]
        s = q.reach[k] * math.sqrt((q.df + np.sum((z / q.reach[k]) ** 2)) / chi_square) if heavy else 1.0
        return u_of(q.components[k], math.sqrt(1 - b * b) * z + b * s * normal)

    def _one_coordinate(self, u, t, uniform):
        i = self.proposal.turns[math.floor(uniform * len(self.proposal.turns))]
        candidate, step = u.copy(), self.proposal.step[i, i] * t
        if i not in self.wraps:
            is_log = self.proposal.coordinates[i]["kind"] != 0
            candidate[i] += np.clip(step, -12, 12) if is_log else step
            return candidate
        is_integer, begin, width = self.wraps[i]
        if is_integer:  # A whole step that never comes back to the same value.
            step = np.sign(step) * (1 + math.floor(abs(step)) % (width - 1))
        candidate[i] = begin + (u[i] + step - begin) % width
        return candidate
