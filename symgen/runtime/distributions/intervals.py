"""The probability of an interval and its derivatives, from a log-density alone, with a rule of its own for each row.

Masses are added in logarithms from the interval's highest point, so both tails keep their digits.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from symgen.runtime.distributions.scalar import ContinuousDistribution, LogDensities
from symgen.runtime.numerics.rounding import tracks_rounding
from symgen.runtime.numerics.transform import Transform

_INTERVALS_AT_ONCE = 512
_MOST_REMEMBERED = 20_000
_TRAPEZIA = ((0.1, 48, 2e-7), (0.035, 260, 2e-7))
"""The step, the count on each side, and how far every other node may disagree. The error is about its square."""
_ROUGH_TRAPEZIA = ((0.4, 10, 0.1),)
"""For a sweep that tries many values of the parameters at once, only to choose where a search starts."""
_SHORT_SUM, _LONGEST_SUM = 32, 512
_LEAST_REST = 1e-3
"""A smaller mass is not found as one less the rest."""
_remembered_rules: dict[Any, Any] = {}


class IntervalRule(NamedTuple):
    """For some of the rows."""

    rows: np.ndarray
    points: np.ndarray
    weights: np.ndarray
    """The share of the interval's mass at each point. Those of points outside it are negative."""
    log_mass: np.ndarray


@tracks_rounding
def log_mass(log_density: Callable[..., Any], *arguments: Any) -> Any:
    """`arguments` are the support's ends and step (0 for none), the interval's ends, and then the density's own."""
    table, places, rules = _rules_for(log_density, arguments)
    found = np.where(table[:, 3] >= table[:, 4], -np.inf, np.nan)
    for rule in rules:
        found[rule.rows] = rule.log_mass
    return found[places][()]


@tracks_rounding
def mass_ratio(integrand: Callable[..., Any], log_density: Callable[..., Any], *arguments: Any) -> Any:
    """The mean within the interval of a function whose mean over the support is zero, as a score's is."""
    table, places, rules = _rules_for(log_density, arguments)
    found = np.full(len(table), np.nan)
    for rule in rules:
        terms = integrand(rule.points, *table[rule.rows, 5:].T[..., None]) * rule.weights
        found[rule.rows] = np.where(rule.weights == 0, 0, terms).sum(axis=1)
    return found[places][()]


def _rules_for(log_density: Callable[..., Any], arguments: tuple[Any, ...]) -> tuple[np.ndarray, np.ndarray, Any]:
    """The distinct rows, where each of the given ones is among them, and their rules. The last few are kept, as a
    gradient and a Hessian ask for the same."""
    columns = np.broadcast_arrays(*arguments)
    table, code = np.stack(columns, axis=-1, dtype=float).reshape(-1, len(columns)), log_density.__code__
    if len(table) and (step := table[0, 2]):  # Ends on a lattice are exact, though a bound on rounding moves them.
        table[:, :5] = np.where(np.isfinite(ends := table[:, :5]), np.round(ends / step, 6) * step, ends)
    key = (code.co_code, code.co_consts, code.co_names, columns[0].shape, table.tobytes())
    if (found := _remembered_rules.get(key)) is None:
        _, firsts, places = np.unique(table.view(f"V{table[:1].nbytes or 8}").ravel(), True, True)
        distinct = table[firsts]

        def of_rows(which: np.ndarray, points: np.ndarray) -> np.ndarray:
            return log_density(points, *(column[which] for column in distinct.T[5:])) + np.zeros(points.shape)

        rules = interval_rules(of_rows, *distinct.T[:5], rough=columns[0].ndim > 1, complement=True)
        if len(distinct) > _MOST_REMEMBERED:
            return distinct, places.reshape(columns[0].shape), rules
        if len(_remembered_rules) > 4:
            _remembered_rules.clear()
        found = _remembered_rules[key] = distinct, places.reshape(columns[0].shape), list(rules)
    return found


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
            shares = weights * (-np.exp(top - logs) if is_rest else 1 / total)[:, None]
            waiting = np.setdiff1d(waiting, own[done], assume_unique=True)
            yield IntervalRule(own[done], points[done], shares[done], logs[done])

    if step:
        is_short = has_rest & (outside[1] - outside[0] < np.minimum(_SHORT_SUM * step, high - low))
        yield from attempt(partial(_short_sum, step=step), waiting[is_short[waiting]], True)
        yield from attempt(partial(_short_sum, step=step), waiting[(high - low < _SHORT_SUM * step)[waiting]])
        yield from attempt(partial(_long_sum, step=step), waiting)
        return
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
    """For one row, as where the density has a kink."""
    found = ContinuousDistribution(lambda _, at: log_density(at.reshape(1, -1)).reshape(at.shape), low[0], high[0])
    return *found.nodes(1), found.log_total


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
