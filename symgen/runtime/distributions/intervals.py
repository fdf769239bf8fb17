"""Rules of quadrature and summation for the probability of an interval, from a log-density alone.

Masses are added in logarithms from the interval's highest point, so both tails keep their digits.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from symgen.runtime.distributions.scalar import ContinuousDistribution, LogDensities
from symgen.runtime.numerics.transform import GAUSS_NODES, GAUSS_WEIGHTS, Transform

_INTERVALS_AT_ONCE = 512
_TRAPEZIA = ((0.1, 48, 2e-7), (0.035, 260, 2e-7))
"""The step, the count on each side, and how far every other node may disagree. The error is about its square."""
_ROUGH_TRAPEZIA = ((0.4, 10, 0.1),)
"""For a sweep that tries many values of the parameters at once, only to choose where a search starts."""
_SHORT_SUM, _LONGEST_SUM = 32, 512
_LEAST_REST = 1e-3
"""A smaller mass is not found as one less the rest."""


class IntervalRule(NamedTuple):
    """For some of the rows."""

    rows: np.ndarray
    points: np.ndarray
    weights: np.ndarray
    """The share of the interval's mass at each point. Those of points outside it are negative."""
    log_mass: np.ndarray


def interval_rules(
    log_density: LogDensities, *ends: np.ndarray, rough: bool = False, complement: bool = False
) -> Iterator[IntervalRule]:
    """`ends` are the support's two and its step, and the interval's two. An empty interval has no rule, and nor has
    one that is not resolved. With `complement`, a rule may cover what lies outside."""
    first, last, steps, low, high = ends
    step = float(steps[0]) if len(steps) else 0.0
    is_upper, waiting = high >= last, np.flatnonzero((low <= high) if step else (low < high))
    outside = np.where(is_upper, first, high + step), np.where(is_upper, low - step, last)
    has_rest = complement & (is_upper | (low <= first))

    def attempt(method: Callable[..., Any], rows: np.ndarray, is_rest: bool = False) -> Iterator[IntervalRule]:
        nonlocal waiting
        for start in range(0, len(rows), _INTERVALS_AT_ONCE):
            own = rows[start : start + _INTERVALS_AT_ONCE]
            lows, highs = (end[own, None] for end in (outside if is_rest else (low, high)))
            points, weights, top = method(lambda at, own=own: _defined(log_density(own[:, None], at)), lows, highs)
            total = weights.sum(axis=1)
            logs = np.log1p(-total * np.exp(top)) if is_rest else top + np.log(total)
            done = logs > np.log(_LEAST_REST) if is_rest else ~np.isnan(logs)
            probabilities = weights * (-np.exp(top - logs) if is_rest else 1 / total)[:, None]
            waiting = np.setdiff1d(waiting, own[done], assume_unique=True)
            yield IntervalRule(own[done], points[done], probabilities[done], logs[done])

    if step:
        is_short = has_rest & (outside[1] - outside[0] < np.minimum(_SHORT_SUM * step, high - low))
        yield from attempt(partial(_short_sum, step=step), waiting[is_short[waiting]], True)
        yield from attempt(partial(_short_sum, step=step), waiting[(high - low < _SHORT_SUM * step)[waiting]])
        yield from attempt(partial(_long_sum, step=step), waiting)
        return
    yield from attempt(partial(_gauss, slack=0.1 if rough else 1e-10), waiting[np.isfinite(high - low)[waiting]])
    for rule in _ROUGH_TRAPEZIA if rough else _TRAPEZIA:
        yield from attempt(lambda *part, rule=rule: _trapezia(*part, *rule), waiting)
        yield from attempt(lambda *part, rule=rule: _trapezia(*part, *rule), waiting[has_rest[waiting]], True)
    for row in waiting[:, None] if not rough and len(waiting) < _INTERVALS_AT_ONCE else ():
        yield from attempt(_adaptive, row)


def _defined(log_pdfs: np.ndarray) -> np.ndarray:
    return np.where(log_pdfs < np.inf, log_pdfs, -np.inf)


def _scaled(points: np.ndarray, logs: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The points, their masses over the greatest, and its logarithm."""
    top = logs.max(axis=1)
    return points, np.exp(logs - np.where(top > -np.inf, top, 0)[:, None]), top


def _mode(log_pdf: Callable[[np.ndarray], np.ndarray], grid: np.ndarray, rounds: int = 24) -> Any:
    """Of each row, near enough for a rule, and a distance over which the log-density falls by about a half."""
    rows = np.arange(len(grid))[:, None]
    for _ in range(rounds):
        logs = log_pdf(grid)
        beside = np.clip(logs.argmax(axis=1)[:, None] + [-1, 0, 1], 0, grid.shape[1] - 1)
        (left, best, right), falls = grid[rows, beside].T, logs[rows, beside[:, 1:2]] - logs[rows, beside]
        if not (falls > 2).any():
            break
        grid = left[:, None] + (right - left)[:, None] * np.linspace(0, 1, 9)
    width = (right - left) / 2 / np.sqrt(falls.sum(axis=1))
    return best[:, None], np.fmin(width, 1.5)[:, None]


def _gauss(log_density: Callable[..., Any], low: np.ndarray, high: np.ndarray, slack: float) -> Any:
    """On each half of a short interval. NaN unless the rule for the whole agrees."""
    count, places = len(GAUSS_NODES), (1 + GAUSS_NODES) / 2
    points = low + (high - low) * np.hstack([places, places / 2, (1 + places) / 2])
    points, masses, top = _scaled(points, log_density(points))
    whole, halves = masses[:, :count] @ GAUSS_WEIGHTS / 2, masses[:, count:] * np.tile(GAUSS_WEIGHTS / 4, 2)
    is_sure = abs(halves.sum(axis=1) - whole) < slack * whole
    return points[:, count:], halves, np.where(is_sure, top + np.log(high - low)[:, 0], np.nan)


def _trapezia(
    log_density: Callable[..., Any], low: np.ndarray, high: np.ndarray, step: float, count: int, slack: float
) -> Any:
    """In t, where mode + width * sinh(t) is the point, its logarithm or its logit. NaN unless alternate nodes agree."""
    onto = Transform(low, high)

    def log_pdf(u: np.ndarray) -> np.ndarray:
        return _defined(log_density(onto.value(u)) + onto.log_jacobian(u))

    reach = np.where(np.isfinite(low) | np.isfinite(high), 5.0, 60.0)
    mode, width = _mode(log_pdf, np.sinh(reach * np.linspace(-1, 1, 15)), 24 if count > 10 else 3)
    t = step * np.arange(-count, count + 1)
    u = mode + width * np.sinh(t)
    points, masses, top = _scaled(onto.value(u), log_pdf(u) + np.log(step * width * np.cosh(t)))
    total = masses.sum(axis=1)
    # Where floats no longer tell points from an end, the mass must have died away.
    last = np.maximum(
        masses[:, [0, -1]].max(axis=1), (masses[:, 1:-1] * (masses[:, 2:] * masses[:, :-2] == 0)).max(axis=1)
    )
    is_sure = (abs(2 * masses[:, ::2].sum(axis=1) - total) < slack * total) & (last < 25 * slack**2 * total)
    return points, masses, np.where(is_sure | (top == -np.inf), top, np.nan)


def _adaptive(log_density: Callable[..., Any], low: np.ndarray, high: np.ndarray) -> Any:
    """For one row, as where the density has a kink. NaN for a peak inside that is too narrow for floats."""
    found = ContinuousDistribution(lambda _, at: log_density(at.reshape(1, -1)).reshape(at.shape), low[0], high[0])
    beside = found.point_at(0, np.zeros((1, 1))) * (1 + 1e-11 * np.array([-1, -0.1, 0, 0.1, 1]))
    is_spike = ((beside > low) & (beside < high)).all() and np.ptp(log_density(beside)) > 0.5
    return *found.nodes(1), found.log_total + (np.nan if is_spike else 0)


def _short_sum(log_density: Callable[..., Any], low: np.ndarray, high: np.ndarray, step: float) -> Any:
    points = low + step * np.arange(max((high - low).max() / step + 1, 1))
    return _scaled(points, np.where(points <= high, log_density(points), -np.inf))


def _long_sum(log_density: Callable[..., Any], low: np.ndarray, high: np.ndarray, step: float) -> Any:
    """Term by term round the mode. Terms that have not died away by the end of that vary so slowly that their sum is
    an integral, with Euler and Maclaurin's first correction."""
    origin = np.where(np.isfinite(low), low, np.where(np.isfinite(high), high, 0))

    def on_lattice(steps: np.ndarray) -> np.ndarray:
        return np.clip(origin + step * np.rint(steps), low, high)

    grid = np.sinh(np.linspace(np.where(np.isfinite(low), 0, -24), np.where(origin == high, 0, 24), 17, axis=1)[..., 0])
    mode = on_lattice(_mode(lambda steps: log_density(np.clip(origin + step * steps, low, high)), grid)[0])
    for reach in (_SHORT_SUM, 4 * _SHORT_SUM, _LONGEST_SUM):
        points = np.maximum(mode - reach * step, low) + step * np.arange(2 * reach + 1)
        points, masses, top = _scaled(points, np.where(points <= high, log_density(points), -np.inf))
        is_cut = (masses[:, [0, -1]] > 1e-18) & np.hstack([points[:, :1] > low, points[:, -1:] < high])
        if not is_cut.any():
            return points, masses, top
    parts = [(points, masses)]
    for side, edge, end in ((-1, points[:, :1], low), (1, points[:, -1:], high)):
        if not (cut := is_cut[:, int(side > 0)]).any():
            continue
        ends = np.sort(
            [edge + side * step / 2, np.where(cut[:, None], end, edge + side * step) + side * step / 2], axis=0
        )
        far, weights, own = _trapezia(log_density, ends[0], ends[1], *_TRAPEZIA[1])
        parts.append((far, np.where(cut[:, None], weights * np.exp(own - top)[:, None] / step, 0)))
        pairs = np.hstack([edge + side * step, edge, end, end - side * step, end - 2 * side * step])
        factors = np.array([1, -1, -2, 3, -1]) / 24
        parts.append(
            (pairs, np.where(cut[:, None] & np.isfinite(pairs), np.exp(log_density(pairs) - top[:, None]) * factors, 0))
        )
    return *map(np.hstack, zip(*parts, strict=True)), top
