"""The smallest regions that hold given shares of two scalars' draws.

The draws are smoothed on a grid, and each level is the density that a share of the draws themselves lie
above (Hyndman 1996). So smoothing rounds a region's outline, and does not inflate it.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from contourpy import contour_generator
from matplotlib.path import Path
from scipy import fft

from metrowalk.report.scalar import Scalar

CELLS = 128
PADDING = 16  # Cells on each side, so that smoothing does not wrap around.
MOST_VALUES = 30  # An integer with more is smoothed like a real.
SMOOTHNESS = 2.0  # The kernel's covariance over that of Scott's rule, under which a 95% contour wiggles.
LEAST_VARIANCE = 1.0  # Of the kernel, in cells: less would show the grid.
FEWEST_EFFECTIVE = 30
ROUNDS = 8
NEAR_END, AT_A_BOUND = 0.04, 0.01  # Shares of the window and of the draws. A normal's tail has 0.001 there.


@dataclass(frozen=True)
class _Axis:
    """A scalar's draws, moved so that its window runs from 0 to 1."""

    scalar: Scalar
    places: np.ndarray
    is_smooth: bool
    cells: int

    @classmethod
    def of(cls, scalar: Scalar, seed: int) -> "_Axis":
        lower, upper = scalar.window
        values = scalar.values.ravel()
        is_smooth = not scalar.is_discrete or upper - lower > MOST_VALUES
        if scalar.is_discrete and is_smooth:  # Or the cells between two integers would be empty.
            values = values + np.random.default_rng(seed).uniform(-0.5, 0.5, values.size)
        cells = CELLS if is_smooth else round(upper - lower)
        return cls(scalar, (values - lower) / (upper - lower), is_smooth, cells)

    def allows(self, places: np.ndarray) -> np.ndarray:
        """Where draws could lie. An end of the window is taken for a bound if many draws are next to it."""
        lower, upper = (np.mean(abs(self.places - end) < NEAR_END) > AT_A_BOUND for end in (0, 1))
        return ((places > 0) | ~lower) & ((places < 1) | ~upper)

    def values_at(self, places: np.ndarray) -> np.ndarray:
        lower, upper = self.scalar.window
        return lower + (upper - lower) * np.clip(places, 0, 1)


def regions(first: Scalar, second: Scalar, shares: tuple[float, ...]) -> list[Path] | None:
    """The outline of each share's region, the largest first; None if there are too few draws."""
    across, up = _Axis.of(first, 0), _Axis.of(second, 1)
    u, v = across.places, up.places
    drawn = np.count_nonzero(~np.isnan(u + v))
    inside = (u >= 0) & (u <= 1) & (v >= 0) & (v <= 1)
    u, v = u[inside], v[inside]
    if u.size < 3 or u.var() == 0:
        return None
    # The grid is sheared to follow the draws, or a thin ridge would fall between its cells.
    slope, bottom, height = 0.0, 0.0, 1.0
    if across.is_smooth and up.is_smooth:
        slope = np.mean((u - u.mean()) * v) / u.var()
        v = v - slope * u
        bottom, height = v.min(), max(np.ptp(v), 1 / CELLS**2)
    shape = (across.cells + 2 * PADDING, up.cells + 2 * PADDING)
    i, j = (
        PADDING + np.minimum(places * axis.cells, axis.cells - 1).astype(int)
        for places, axis in ((u, across), ((v - bottom) / height, up))
    )
    counts = np.bincount(i * shape[1] + j, minlength=shape[0] * shape[1]).reshape(shape)

    def grid(rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        x, y = np.meshgrid((rows - PADDING) / across.cells, (columns - PADDING) / up.cells, indexing="ij")
        return x, bottom + height * y + slope * x

    x, y = grid(*(np.arange(length) + 0.5 for length in shape))
    size = np.fmax(np.fmin.reduce([first.effective_size, second.effective_size, u.size]), FEWEST_EFFECTIVE)
    is_smooth = np.array([across.is_smooth, up.is_smooth])
    density = _smoothed(counts, across.allows(x) & up.allows(y), is_smooth, size)

    descending = np.sort(density[i, j])[::-1]
    ranks = np.minimum(np.ceil(np.array(sorted(shares, reverse=True)) * drawn).astype(int), u.size) - 1
    # Just below those draws' density, so that their cells are inside.
    levels = descending[ranks] * (1 - 1e-6)
    (rows, at_rows), (columns, at_columns) = map(_nodes, shape, is_smooth)
    tracer = contour_generator(
        *grid(at_rows, at_columns), density[np.ix_(rows, columns)], fill_type="OuterCode"
    )

    def outline(level: float) -> Path:
        pieces: Any = tracer.filled(level, np.inf)
        points, codes = np.concatenate(pieces[0]), np.concatenate(pieces[1])
        return Path(np.column_stack([across.values_at(points[:, 0]), up.values_at(points[:, 1])]), codes)

    return list(map(outline, levels))


def _nodes(length: int, is_smooth: bool) -> tuple[np.ndarray, np.ndarray]:
    """The cell and the place of each node. An integer's cell has one near each edge, for square steps."""
    cells = np.arange(length)
    return (cells, cells + 0.5) if is_smooth else (cells.repeat(2), (cells[:, None] + [0.01, 0.99]).ravel())


def _smoothed(counts: np.ndarray, allowed: np.ndarray, is_smooth: np.ndarray, size: float) -> np.ndarray:
    """Divided by the smoothed `allowed` cells, so that the density does not sag at a bound."""
    if not is_smooth.any():
        return counts.astype(float)
    spectrum = fft.rfft2(counts)
    waves = np.meshgrid(fft.fftfreq(counts.shape[0]), fft.rfftfreq(counts.shape[1]), indexing="ij")
    frequencies = 2 * np.pi * np.reshape(waves, (2, -1))[is_smooth]
    power = np.abs(spectrum) ** 2
    power[:, 1:] *= 2  # These stand for their mirror images too.
    kernel = _kernel(power.ravel(), frequencies, SMOOTHNESS * size ** (-1 / 3)).reshape(spectrum.shape)
    density, reach = (fft.irfft2(each * kernel, counts.shape) for each in (spectrum, fft.rfft2(allowed)))
    return np.maximum(density, 0) / np.maximum(reach, 0.1)


def _kernel(power: np.ndarray, frequencies: np.ndarray, share: float) -> np.ndarray:
    """The transform of a normal kernel whose covariance is `share` times that within a mode.

    The draws' own covariance would measure the gaps between modes. A density f gives the width of its
    features instead: for a normal, and a mixture of far-apart copies, ∫∇f∇fᵀ / ∫f² is half the inverse
    covariance. Smoothing adds the kernel's covariance to it, so the kernel is a fixed point.
    """
    identity = np.eye(len(frequencies))
    covariance = PADDING**2 / 4 * identity
    for _ in range(ROUNDS):
        kernel = np.exp(-0.5 * np.einsum("ik,ik->k", frequencies, covariance @ frequencies))
        weights = power * kernel**2
        sharpness = 2 * (frequencies * weights) @ frequencies.T / weights.sum()
        variances, axes = np.linalg.eigh(np.linalg.inv(sharpness + identity / CELLS**2) * share / (1 + share))
        covariance = axes * np.clip(variances, LEAST_VARIANCE, PADDING**2 / 2) @ axes.T
    return kernel
