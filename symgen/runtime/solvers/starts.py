"""Starting points at any scale of the data, found by sweeping each coordinate across the floats."""

from collections.abc import Iterator, Mapping

import numpy as np

from symgen.runtime.numerics.tolerances import LOGLIK_TIE
from symgen.runtime.solvers.surface import Surface

_NEAR = np.array([0.4, 0.8, 1.3, 2, 3, 4])
_ONWARD = np.concatenate([_NEAR, np.arange(6, 40, 2.0), np.arange(40, 340, 20.0)])
_OFFSETS = np.concatenate([-_ONWARD[::-1], [0], _ONWARD])
_LEVELS = np.linspace(0, 1, 41)
Lines = list[tuple[np.ndarray, np.ndarray]]
"""For each coordinate: the points along it, in order, and their objective values."""


def central_point(surface: Surface, anchors: Mapping[str, np.ndarray]) -> np.ndarray:
    """`anchors` holds, by coordinate, the values that put some row at a centre."""
    point = surface.middle()
    for k, name in enumerate(surface.names if anchors else ()):
        if count := len(usable := np.sort(_inside(surface, k, anchors.get(name)))):
            point[k] = (usable[count // 2] + usable[(count - 1) // 2]) / 2
    return point


def starting_points(surface: Surface, anchors: Mapping[str, np.ndarray]) -> list[np.ndarray]:
    """The most promising first."""
    point = central_point(surface, anchors)
    for _ in range(2 * len(point)):
        lines, own = _sweeps(surface, point, anchors)
        points, logliks = max(lines, key=lambda line: line[1].max())
        if not logliks.max() > own + 0.1:
            break
        # A plateau runs on for ever, so take its nearest point.
        good = np.flatnonzero(logliks >= logliks.max() - 0.02)
        point = points[good[np.argmin(abs(np.arcsinh(points[good]) - np.arcsinh(point)).sum(axis=1))]]
    else:
        lines = _sweeps(surface, point, anchors)[0]
    return [point, *_lesser_peaks(lines), *_scattered(surface, point, anchors)]


def other_modes(surface: Surface, point: np.ndarray, anchors: Mapping[str, np.ndarray]) -> list[np.ndarray]:
    """The local maxima that lie along each coordinate from a point, apart from the highest."""
    return _lesser_peaks(_sweeps(surface, point, anchors)[0])


def _lesser_peaks(lines: Lines) -> list[np.ndarray]:
    found = []
    for points, logliks in lines:
        padded = np.concatenate([[-np.inf], logliks, [-np.inf]])
        tops = np.flatnonzero((logliks > padded[:-2] + LOGLIK_TIE) & (logliks >= padded[2:]))
        tops = tops[np.argsort(-logliks[tops])][:6]
        found += [points[top] for top in tops if len(tops) > 1 and logliks[top] > logliks.max() - 3]
    return found


def at_centres(surface: Surface, point: np.ndarray, anchors: Mapping[str, np.ndarray]) -> list[np.ndarray]:
    """The highest few points that put a coordinate on one group's centre.

    A tight group makes a narrow maximum there.
    """
    points = [
        np.where(np.arange(len(point)) == k, value, point)
        for k, name in enumerate(surface.names)
        for value in _inside(surface, k, anchors.get(name))
    ]
    return sorted(points, key=surface.loglik, reverse=True)[:5]


def _scattered(surface: Surface, point: np.ndarray, anchors: Mapping[str, np.ndarray]) -> list[np.ndarray]:
    """Seeded points around a point: maxima need not lie along a coordinate."""
    if len(point) == 1:
        return []
    random = np.random.default_rng(0)
    steps = random.normal(0, 1.5, (60 * len(point), len(point)))
    points = surface.moved(point, np.where(surface.transformed, steps, steps * np.maximum(abs(point) / 2, 1)))
    for k, name in enumerate(surface.names):
        if len(usable := _inside(surface, k, anchors.get(name))):
            points[:, k] = random.choice(usable, len(points))
    logliks = np.where(surface.inside(points), surface.logliks(points), -np.inf)
    groups = np.array_split(np.arange(len(points)), 3 * len(point) - 3)
    return [points[group[np.argmax(logliks[group])]] for group in groups]


def further_starts(
    surface: Surface, point: np.ndarray, anchors: Mapping[str, np.ndarray], sizes: Mapping[str, np.ndarray]
) -> Iterator[np.ndarray]:
    """Without end, each the best of some seeded draws: at the natural `sizes` of the coordinates, or around a point."""
    random, count = np.random.default_rng(1), min(15 * len(point), 120)
    while True:
        steps = random.normal(0, 2, (4 * count, len(point)))
        points = surface.moved(point, np.where(surface.transformed, steps, steps * np.maximum(abs(point) / 2, 1)))
        for k, name in enumerate(surface.names):
            if name in sizes and len(sizes[name]) and not surface.circular[k]:
                drawn = random.choice(sizes[name], len(points)) * np.exp(steps[:, k] / 2)
                origin = np.clip(0, surface.low[k], surface.high[k])
                drawn = origin + drawn * random.choice(
                    [s for s in (-1, 1) if origin != (surface.low, surface.high)[s > 0][k]], len(points)
                )
                points[:, k] = np.where((drawn > surface.low[k]) & (drawn < surface.high[k]), drawn, points[:, k])
            if len(usable := _inside(surface, k, anchors.get(name))):
                points[::2, k] = random.choice(usable, len(points) // 2)
        logliks = np.where(surface.inside(points), surface.logliks(points), -np.inf)
        yield from points[logliks.reshape(4, -1).argmax(axis=1) + count * np.arange(4)]


def _inside(surface: Surface, k: int, values: np.ndarray | None) -> np.ndarray:
    values = np.empty(0) if values is None else values
    return values[(values > surface.low[k]) & (values < surface.high[k])]


def _sweeps(surface: Surface, point: np.ndarray, anchors: Mapping[str, np.ndarray]) -> tuple[Lines, float]:
    """With the objective at the point itself."""
    lines = []
    for k, name in enumerate(surface.names):
        if surface.circular[k]:
            values = np.linspace(-np.pi, np.pi, 24, endpoint=False)
        elif surface.transformed[k]:
            values = surface.moved(point, np.outer(_OFFSETS, np.arange(len(point)) == k))[:, k]
        else:
            values = np.concatenate([np.sinh(_OFFSETS), point[k] + _NEAR, point[k] - _NEAR])
        if len(usable := _inside(surface, k, anchors.get(name))):
            values = np.concatenate([values, np.sort(usable)[np.rint(_LEVELS * (len(usable) - 1)).astype(int)]])
        values = np.unique(_inside(surface, k, values))
        lines.append(np.where(np.arange(len(point)) == k, values[:, None], point))
    *logliks, own = np.split(surface.logliks(np.concatenate([*lines, point[None]])), np.cumsum([*map(len, lines)]))
    return list(zip(lines, logliks, strict=True)), own[0]
