"""The integral of a density over up to three numbers, by the trapezoidal rule on a grid fitted to its peak."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import permutations
from typing import Any

import numpy as np
import scipy
from scipy import special

from symgen.runtime.numerics.tolerances import CUBATURE_ERROR, INTEGRAL_ERROR, TINY
from symgen.runtime.numerics.transform import Transform

MOST_INTEGRATED = 3
_GRID_REACH = 8.0
_GRID_COUNTS = {1: 2 ** np.arange(9, 17), 2: 2 ** np.arange(5, 11), 3: np.array([16, 32, 64, 128])}
_STRIDES = np.concatenate([[0], np.outer(10.0 ** np.arange(-12, 13, 0.25), [-1, 1]).ravel()])

LogLikelihoods = Callable[[np.ndarray], np.ndarray]
"""From points, one in each column, to the logarithm of the density."""
Ends = Callable[[np.ndarray], list[tuple[Any, Any]]]
"""From points to the ends of each coordinate, which may depend on the coordinates before it."""


@dataclass(frozen=True)
class Cloud:
    """Points with masses, which stand for a density."""

    points: np.ndarray
    log_masses: np.ndarray
    coarse: np.ndarray
    """Which points make up the grid of twice the spacing."""
    rim: np.ndarray
    """Which points have no neighbour on some side."""

    def log_total(self, log_factors: Any = 0.0, tolerance: float = CUBATURE_ERROR) -> float:
        """With each mass multiplied by a factor. NaN where the sum has not settled, or its tails are not in reach."""
        logs = self.log_masses + log_factors
        if not len(logs) or not np.isfinite(total := special.logsumexp(logs)):
            return np.nan
        probabilities = np.exp(logs - total)
        error = abs(probabilities[self.coarse].sum() * 2 ** len(self.points) - 1)
        return float(total) if error <= tolerance and probabilities[self.rim].sum() <= INTEGRAL_ERROR else np.nan

    def means(self) -> np.ndarray:
        """NaN for a coordinate that has none."""
        probabilities = np.exp(self.log_masses - self.log_total())
        offsets = self.points - self.points[:, [np.argmax(self.log_masses)]]
        exists = np.array(
            [np.isfinite(self.log_total(np.log(np.hypot(o, _width(o, probabilities))), 1e-3)) for o in offsets]
        )
        return np.where(exists, self.points[:, np.argmax(self.log_masses)] + offsets @ probabilities, np.nan)


def _width(offsets: np.ndarray, probabilities: np.ndarray) -> float:
    return float(np.exp(np.log(abs(offsets) + TINY) @ np.where(offsets == 0, 0, probabilities)))


def cut_ends(ends: Ends, k: int, side: int, end: float) -> Ends:
    """With a nearer end on one side of coordinate k."""

    def nearer(points: np.ndarray) -> list[tuple[Any, Any]]:
        found = ends(points)
        low, high = found[k]
        found[k] = (low, np.minimum(high, end)) if side > 0 else (np.maximum(low, end), high)
        return found

    return nearer


def cloud_of(
    log_pdfs: LogLikelihoods, ends: Ends, start: np.ndarray, most_points: int = 400_000, cuts: int = 4
) -> Cloud:
    """`start` is a point near the peak. It may be on an end, or NaN where nothing is known.

    A density with several peaks is cut at its valleys, up to `cuts` deep, and each part gets a grid of its own.
    """

    def transformed(free: np.ndarray) -> np.ndarray:
        points, log_jacobian = _placed(free, ends)
        usable = np.isfinite(log_jacobian)
        found = np.full(len(usable), -np.inf)
        found[usable] = log_pdfs(points[:, usable]) + log_jacobian[usable] if usable.any() else []
        return np.where(np.isfinite(found), found, -np.inf)

    centre, axes = _frame(transformed, _unplaced(start, ends))
    if (other := _other_mode(transformed, ends, centre, axes)) is None:
        return _refined(transformed, ends, centre, axes, most_points)
    if not cuts:
        return Cloud(start[:, None], np.full(1, np.nan), np.ones(1, bool), np.ones(1, bool))
    k = int(np.argmax(abs(other[:, 0] - centre) / np.linalg.norm(axes, axis=1)))
    here, there, valley = _placed(np.column_stack([centre, other]), ends)[0].T
    side = 1 if there[k] > here[k] else -1
    parts = [
        vars(cloud_of(log_pdfs, cut_ends(ends, k, way, valley[k]), mode, most_points, cuts - 1)).values()
        for way, mode in ((side, here), (-side, there))
    ]
    return Cloud(*(np.concatenate(pair, axis=-1) for pair in zip(*parts, strict=True)))


def _other_mode(transformed: LogLikelihoods, ends: Ends, centre: np.ndarray, axes: np.ndarray) -> np.ndarray | None:
    """A second peak and the valley before it, as columns: along a coordinate, or towards a mirror image."""
    t = np.linspace(0, _GRID_REACH, 257)
    lines = [
        centre[:, None] + np.outer(way * step, np.sinh(t + t**3 / 30))
        for step in np.diag(np.linalg.norm(axes, axis=1))
        for way in (-1, 1)
    ]
    point = _placed(centre[:, None], ends)[0][:, 0]
    images = [
        *(point[list(order)] for order in permutations(range(len(point)))),
        *(point * (1 - 2 * np.eye(len(point)))),
        -point,
    ]
    lines += [np.linspace(centre, _unplaced(image, ends), 33).T for image in images[1:]]
    for line in lines:
        logs = transformed(line)
        rises = np.where(logs > logs[0] - 30, logs - np.minimum.accumulate(logs), 0)
        if rises[top := np.argmax(rises)] > 2:
            return line[:, [top, np.argmin(logs[:top])]]
    return None


def _refined(transformed: LogLikelihoods, ends: Ends, centre: np.ndarray, axes: np.ndarray, most_points: int) -> Cloud:
    size, wanted = len(centre), np.ones((1,) * len(centre), bool)
    for count in _GRID_COUNTS[size]:
        free, log_cells, shape = _grid(centre, axes, int(count), _GRID_REACH)
        chosen = np.broadcast_to(wanted, shape).ravel()
        logs = np.full(len(chosen), -np.inf)
        logs[chosen] = transformed(free[:, chosen]) + log_cells[chosen]
        live = np.isfinite(logs).reshape(shape)
        rim, coarse = live & ~scipy.ndimage.binary_erosion(live), (np.indices(shape) % 2 == 0).all(axis=0)
        cloud = Cloud(_placed(free[:, live.ravel()], ends)[0], logs[live.ravel()], coarse[live], rim[live])
        # Refine only where there is mass, and around it.
        heavy = scipy.ndimage.maximum_filter((logs > logs.max() - 46).reshape(shape), 3) | (size == 1)
        wanted = scipy.ndimage.zoom(heavy, (2 * count + 1) / (count + 1), order=0)
        if np.isfinite(cloud.log_total(tolerance=1e-8)) and count >= 64 or wanted.sum() > most_points:
            break
    return cloud


def _grid(centre: np.ndarray, axes: np.ndarray, count: int, reach: float) -> tuple[np.ndarray, np.ndarray, tuple]:
    """Fine near the centre, and reaching far enough for tails that fall as a power."""
    t = np.linspace(-reach, reach, count + 1)
    inner = t + t**3 / 30
    log_widths = np.log(np.cosh(inner) * (1 + t**2 / 10) * (t[1] - t[0]))
    shape = (count + 1,) * len(centre)
    places = np.indices(shape).reshape(len(centre), -1)
    log_cells = log_widths[places].sum(axis=0) + np.linalg.slogdet(axes)[1]
    return centre[:, None] + axes @ np.sinh(inner)[places], log_cells, shape


def _frame(transformed: LogLikelihoods, centre: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The middle of the peak, and axes along which it is about one wide. No derivatives: it may have kinks."""
    widths = np.ones(len(centre))
    for k in [*range(len(centre))] * 3:
        line = centre[:, None] + np.eye(len(centre))[:, [k]] * _STRIDES
        logs = transformed(line)
        centre, near = line[:, np.argmax(logs)], line[k, logs >= logs.max() - 1]
        widths[k] = min(max(np.ptp(near) / 2, abs(_STRIDES[np.argmax(logs)]) / 4, 1e-12), 1e12)
    axes = np.diag(widths)
    for _ in range(40):
        free, log_cells, _ = _grid(centre, axes, 16 if len(centre) < 3 else 10, 2.5)
        logs = transformed(free)
        if not np.isfinite(logs.max()):
            break
        probabilities = np.where(logs > logs.max() - 5, np.exp(logs - logs.max() + log_cells - log_cells.max()), 0)
        probabilities /= probabilities.sum()
        own = np.linalg.solve(axes, free - centre[:, None])
        shift = own @ probabilities
        spread = (own - shift[:, None]) * probabilities @ (own - shift[:, None]).T + 0.03 * np.eye(len(centre))
        centre, axes = centre + axes @ shift, axes @ np.linalg.cholesky(spread)
        if abs(shift).max() < 0.2 and abs(np.log(np.linalg.eigvalsh(spread))).max() < 0.5:
            break
    return centre, 1.5 * axes


def _placed(free: np.ndarray, ends: Ends) -> tuple[np.ndarray, np.ndarray]:
    """From the whole line onto each coordinate's range, with the logarithm of the Jacobian."""
    points, log_jacobian = np.full(free.shape, np.nan), np.zeros(free.shape[1])
    for k, z in enumerate(free):
        low, high = ends(points)[k]
        onto = Transform(low, high)
        points[k], log_jacobian = onto.value(z), log_jacobian + onto.log_jacobian(z)
        log_jacobian[~((points[k] > low) & (points[k] < high))] = -np.inf
    return points, log_jacobian


def _unplaced(point: np.ndarray, ends: Ends) -> np.ndarray:
    pairs = zip(point, ends(point[:, None]), strict=True)
    free = [Transform(np.max(low), np.min(high)).coordinate(value) for value, (low, high) in pairs]
    return np.nan_to_num(free, nan=0, posinf=0, neginf=0)
