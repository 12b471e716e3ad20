"""A warm start: the modes of an earlier run, as places to search from."""

from dataclasses import dataclass

import numpy as np

from metrowalk.parameters.layout import Layout
from metrowalk.results.result import Result
from metrowalk.sampling.explore.modes import Mode
from metrowalk.sampling.proposal.component import lower_factor
from metrowalk.sampling.proposal.points import clusters, moments

MOST_DRAWS = 4000
MOST_CLUSTERS = 64
SPLIT_GAIN = 0.3  # In the mean log likelihood of normals, for a cluster to be split.
FAR, WIDER = 4.0, 5.0  # A mode has moved far at so many old SDs beyond a typical draw, or this much wider.


@dataclass(frozen=True)
class Earlier:
    """A row for each cluster of the draws, heaviest first."""

    points: np.ndarray  # The x of its highest draw.
    cov_factors: np.ndarray  # Its covariance factor in u.
    complete: bool  # Whether the draws had every parameter.

    def holds(self, layout: Layout, best: Mode) -> bool:
        """Whether the posterior is still where it was, so that no wider search is needed."""
        offsets = layout.shortest(best.point - layout.unconstrain(self.points))
        distance = np.linalg.norm(np.linalg.solve(self.cov_factors, offsets[..., None]), axis=(1, 2))
        width = np.linalg.norm(best.cov_factor, axis=1) / np.linalg.norm(
            self.cov_factors[distance.argmin()], axis=1
        )
        near = distance.min() < FAR + np.sqrt(layout.dimension)
        return bool(self.complete and near and (not best.sharp or width.max() < WIDER))


def earlier_run(result: Result, layout: Layout) -> Earlier:
    """Its parameters are matched by name. Those that it lacks begin at their start."""
    if layout.view is not None and layout.view.fixed is None:
        raise ValueError("starts cannot be a result when there is a prior_transform, which has no inverse.")
    columns = {column.name: column.values.ravel() for column in result.columns()}
    if "x" in result.draws and not layout.by_keyword and not (layout.has_names and result.labels.get("x")):
        old = result.draws["x"].reshape(result.log_density.size, -1).T
        columns = dict(zip((layout.view or layout).labels, old, strict=False))
    known = np.array([label in columns for label in layout.labels])
    if result.log_density.size == 0 or not known.any():
        raise ValueError(
            f"starts is a result with no draws of {list(layout.labels)!r:.200}. It has "
            f"{list(result.draws)!r:.200}."
        )
    stride = slice(None, None, 1 + result.log_density.size // MOST_DRAWS)
    x = np.tile(layout.start, (result.log_density.size, 1))[stride]
    x[:, known] = np.column_stack([columns[label][stride] for label in np.array(layout.labels)[known]])
    u = layout.unconstrain(x)
    inside = layout.constrain(u)[1] > -np.inf
    if not inside.any():
        return Earlier(layout.start[None], 0.1 * np.eye(layout.dimension)[None], False)
    u, log_ps = u[inside], result.log_density.ravel()[stride][inside]
    u = u[log_ps.argmax()] + layout.shortest(u - u[log_ps.argmax()])
    floor = np.diag(np.where(u.std(axis=0) > 0, 1e-6 * u.std(axis=0), 0.1) + 0.3 * layout.integer)
    parts = sorted(_parts(u, floor, np.random.default_rng(0)), key=len, reverse=True)
    best = [rows[log_ps[rows].argmax()] for rows in parts]
    cov_factors = np.array([_frame(u[rows], _frame(u, floor) / 100 + floor) for rows in parts])
    return Earlier(
        layout.constrain(u[best])[0], cov_factors, bool(known.all() and inside.mean() > 0.5 and len(u) > 50)
    )


def _frame(u: np.ndarray, floor: np.ndarray) -> np.ndarray:
    return lower_factor(np.hstack([moments(u, np.ones(len(u)), floor, 1e-9)[1], floor]))


def _parts(u: np.ndarray, floor: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """The rows of each cluster. One is halved for as long as that leaves its halves much smaller."""

    def log_volume(rows: np.ndarray) -> float:
        return float(np.log(_frame(u[rows], floor).diagonal()).sum())

    done, waiting, d = list[np.ndarray](), [np.arange(len(u))], u.shape[1]
    while waiting:
        rows = waiting.pop()
        for count in (
            (2, 2, 4, 8) if len(rows) > 4 * d + 8 and len(done) + len(waiting) < MOST_CLUSTERS else ()
        ):
            owner = clusters(u[rows], np.ones(len(rows)), count, rng).argmax(axis=0)
            parts = [rows[owner == k] for k in np.unique(owner)]
            large = [part for part in parts if len(np.unique(u[part], axis=0)) > 2 * d + 2]
            gain = sum(
                len(part) * (log_volume(rows) - log_volume(part) + np.log(len(part) / len(rows)))
                for part in large
            )
            if len(parts) > 1 and gain / len(rows) > SPLIT_GAIN:
                waiting += parts
                break
        else:
            done.append(rows)
    return done
