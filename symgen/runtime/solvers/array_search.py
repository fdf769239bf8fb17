"""The numerical search, for parameters that are arrays: as one flat vector, on a chart for each space."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from symgen.runtime.data.rows import Rows
from symgen.runtime.errors import SymgenError
from symgen.runtime.ranges import Range
from symgen.runtime.rounding import EPSILON, Rounded, error_part, value_part
from symgen.runtime.solvers.newton import Climb, Peak
from symgen.runtime.solvers.surface import Surface
from symgen.runtime.solvers.verdict import the_maximum

_RANDOM_STARTS = 4
_ARRAY_PILOT_ROWS = 2000


class Unknown(NamedTuple):
    allowed: Range
    shape: tuple[int, ...]
    centre: Any = None
    """A value that puts it in the middle of the data."""
    excesses: Callable[[np.ndarray], Sequence[Any]] | None = None
    """Linear functions of it that must be zero."""


class Chart:
    """A simplex is free weights over their total, and a definite matrix is L L^T with L triangular."""

    def __init__(self, name: str, unknown: Unknown) -> None:
        self.allowed, self.shape, self.centre = unknown.allowed, unknown.shape, unknown.centre
        places = [k for k in np.ndindex(self.shape) if not self.allowed.definite or k[0] >= k[1]]
        self.ranges = {f"{name}{list(k) or ''}": self._range(k) for k in places}
        self._lower = tuple(np.transpose(places))

    def _range(self, place: tuple[int, ...]) -> Range:
        if self.allowed.definite:
            return Range(0) if place[0] == place[1] else Range()
        return Range(0, np.inf, "[)") if self.allowed.simplex else self.allowed.at(place, self.shape)

    def _array(self, point: np.ndarray) -> np.ndarray:
        array = np.zeros(self.shape)
        array[self._lower] = point if self.shape else point[0]
        return array

    def value(self, point: np.ndarray) -> Any:
        array = self._array(point)
        if self.allowed.definite:
            return array @ array.T
        return array / array.sum(axis=-1, keepdims=True) if self.allowed.simplex else array[()]

    def penalty(self, point: np.ndarray) -> float:
        """It settles the total of a simplex's weights, which the likelihood ignores."""
        return float(np.sum((self._array(point).mean(axis=-1) - 1) ** 2) / 2) if self.allowed.simplex else 0.0

    def pulled_back(self, point: np.ndarray, gradient: Any) -> np.ndarray:
        array, gradient = self._array(point), np.broadcast_to(gradient, self.shape)
        if self.allowed.definite:
            gradient = (gradient + gradient.T) @ array
        elif self.allowed.simplex:
            total, shares = array.sum(axis=-1, keepdims=True), self.value(point)
            level = np.sum(np.where(shares > 0, gradient * shares, 0), axis=-1, keepdims=True)
            gradient = (gradient - level) / total - (total / self.shape[-1] - 1) / self.shape[-1]
        return np.ravel(gradient[self._lower])


class PlaneChart(Chart):
    """Under linear constraints some entries are the coordinates, and the others follow from them."""

    def __init__(self, name: str, unknown: Unknown, excesses: Callable[[np.ndarray], Sequence[Any]]) -> None:
        super().__init__(name, unknown._replace(centre=None))

        def excess(entries: np.ndarray) -> np.ndarray:
            return np.concatenate([np.ravel(part) for part in excesses(entries.reshape(self.shape))])

        units = np.eye(len(self.ranges))
        # A long step keeps the digits of the slopes, however large the constant is.
        constant = excess(0 * units[0])
        reach = 2.0 ** np.ceil(np.log2(1 + abs(constant).max()))
        slopes = np.transpose([(excess(reach * unit) - constant) / reach for unit in units])
        order, rank = linalg.qr(slopes, mode="r", pivoting=True)[1], np.linalg.matrix_rank(slopes)
        tied, free = order[:rank], np.sort(order[rank:])
        following = np.linalg.lstsq(slopes[:, tied], -np.column_stack([constant, slopes[:, free]]))[0]
        self._origin, self._basis = units[:, tied] @ following[:, 0], units[:, free] + units[:, tied] @ following[:, 1:]
        if abs(excess(self._origin)).max() > 1e-9 * reach:
            raise SymgenError(f"No value of {name} meets its constraints. Check them, and the known values in them.")
        self.ranges = {name: Range() for k, name in enumerate(self.ranges) if k in free}

    def value(self, point: np.ndarray) -> Any:
        return (self._origin + self._basis @ point).reshape(self.shape)

    def pulled_back(self, point: np.ndarray, gradient: Any) -> np.ndarray:
        return np.ravel(np.broadcast_to(gradient, self.shape)) @ self._basis


def maximise_arrays(
    profile: Callable[..., Any],
    gradient: Callable[..., Sequence[Any]],
    unknowns: Mapping[str, Unknown],
    rows: Rows | None = None,
    *,
    proved: bool = False,
) -> tuple[list[Any], float]:
    """The Hessian comes from differences of the gradient, each scaled to the curvature that it finds."""
    charts = [PlaneChart(name, u, u.excesses) if u.excesses else Chart(name, u) for name, u in unknowns.items()]
    if not any(chart.ranges for chart in charts):
        settled = [chart.value(np.empty(0)) for chart in charts]
        return settled, float(profile(rows, *settled))
    cuts = np.cumsum([len(chart.ranges) for chart in charts])[:-1]

    def pieces(point: Any) -> list[tuple[Chart, np.ndarray]]:
        return list(zip(charts, np.split(np.array([value_part(part) for part in point]), cuts), strict=True))

    def arguments(point: Any) -> list[Any]:
        values = [chart.value(part) for chart, part in pieces(point)]
        return list(map(Rounded, values)) if isinstance(point[0], Rounded) else values

    def height(rows: Rows | None, *point: Any) -> Any:
        return profile(rows, *arguments(point)) - sum(chart.penalty(part) for chart, part in pieces(point))

    def slope(rows: Rows | None, point: Any, part_of: Callable[[Any], Any] = value_part) -> np.ndarray:
        parts = zip(pieces(point), gradient(rows, *arguments(point)), strict=True)
        return np.concatenate([chart.pulled_back(part, part_of(whole)) for (chart, part), whole in parts])

    def slopes(rows: Rows | None, *point: Any) -> tuple[Any, Any, Any]:
        if isinstance(point[0], Rounded):
            return None, [Rounded(0.0, abs(error)) for error in slope(rows, point, error_part)], None
        here, columns = np.array(point), []
        stretch = surface.stretch(here)[0]
        for k, unit in enumerate(np.eye(len(here))):
            step = 1e-5 * (stretch[k] if surface.charted[k] else abs(here[k]) + widths[k])
            for _ in range(6 if step else 0):
                column = (slope(rows, here + step * unit) - slope(rows, here - step * unit)) / (2 * step)
                widths[k] = min(abs(column[k]) ** -0.5, 1e150)
                if not step > (finer := max(1e-4 * widths[k], 1e3 * EPSILON * abs(here[k]))) * 10:
                    break
                step = finer
            columns.append(column if step else unit * 0)
        hessian = np.array(columns)
        return height(rows, *point), slope(rows, point), (hessian + hessian.T) / 2

    surface = Surface(height, slopes, {name: r for chart in charts for name, r in chart.ranges.items()}, rows)
    widths, start = np.ones(len(surface.names)), surface.middle()
    for chart, part in zip(charts, np.split(start, cuts), strict=True):
        if chart.centre is not None and chart.allowed.contains(chart.centre).all():
            part[:] = np.ravel(chart.centre)
    best = the_maximum(surface, _array_peaks(surface, start, proved))
    return arguments(best.point), float(profile(rows, *arguments(best.point)))


def _array_peaks(surface: Surface, start: np.ndarray, proved: bool) -> list[Peak]:
    """Climb on some of the rows, from the start and from points around its peak, and then on all of them."""
    pilot = surface.on(_ARRAY_PILOT_ROWS)
    peaks = [first := Climb(pilot, start).run()]

    def is_sound(peak: Peak) -> bool:
        return bool(peak.converged and surface.inside(peak.point))

    if not (proved and first.converged):
        origin = first.point if is_sound(first) else start
        reach = np.where(surface.charted, 1.0, first.width) if is_sound(first) else 1.0
        steps = np.random.default_rng(0).normal(size=(_RANDOM_STARTS, len(start))) * 2 / math.sqrt(len(start))
        peaks += [Climb(pilot, surface.moved(origin, reach * step)).run() for step in steps]
    if pilot is surface:
        return peaks
    highest = sorted(peaks, key=lambda peak: -peak.height)[:2]
    return [Climb(surface, peak.point if is_sound(peak) else start).run() for peak in highest]
