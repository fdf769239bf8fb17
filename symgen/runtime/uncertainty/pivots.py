"""Exact distributions, for intervals that do not rest on a large sample."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
import scipy
from scipy import special

from symgen.runtime.numerics.quick import lies_between
from symgen.runtime.numerics.tolerances import INTEGRAL_ERROR
from symgen.runtime.uncertainty.curvature import Curvature

_BINS = 2**16
_MOST_LATTICE_BINS = 2**22


def outward_root(function: Callable[[float], float], start: float, stride: float, limit: float) -> float:
    """Where a function that is positive at the start first falls to zero. The limit, if it never does."""
    if start == limit or not function(start) > 0:
        return start
    near = start
    for _ in range(60):
        far = near + stride if abs(stride) < 0.9 * abs(limit - near) else near + 0.9 * (limit - near)
        if np.isfinite(limit) and abs(far - limit) < 1e-13 * abs(limit - start):
            break
        if function(far) <= 0:
            return scipy.optimize.brentq(function, near, far, xtol=1e-10 * abs(far - near), rtol=1e-15)
        near, stride = far, 2 * stride
    return limit


def chance_of_sign(function: Callable[[Any], Any], grid: np.ndarray, cdf: Callable[[Any], Any]) -> float:
    """That a function of one continuous draw is not positive. No convolution smooths a sum over the grid here."""
    grid = np.sort(grid[np.isfinite(function(grid))])
    k = int(np.argmin(function(grid)))
    left, right = grid[max(k - 1, 0)], grid[min(k + 1, len(grid) - 1)]
    least = scipy.optimize.minimize_scalar(function, bounds=(left, right), options={"xatol": 1e-10 * (right - left)})
    grid = np.union1d(grid, least.x)
    is_below = function(grid) <= 0
    brackets = ((grid[j], grid[j + 1]) for j in np.flatnonzero(np.diff(is_below)))
    roots = [scipy.optimize.brentq(function, low, high, xtol=1e-12 * (high - low)) for low, high in brackets]
    return float(np.diff([0, *(cdf(np.array(roots)) if roots else ()), 1])[int(not is_below[0]) :: 2].sum())


def chance_of_sum(
    values: np.ndarray, masses: np.ndarray, count: int, total: float, discrete: bool
) -> Callable[[float], float]:
    """That `count` independent draws add up to `total` or less: the n-fold convolution, by Fourier transform.

    It is a function of a tilt that is not negative, which weights each sum by exp(tilt * (sum - total)).
    """
    possible = (masses > 1e-18 / count) & np.isfinite(values)
    least, masses = values[possible].min(), masses[possible]
    values, total = values[possible] - least, total - count * least
    slack = INTEGRAL_ERROR * (values @ masses + abs(total) / count)
    # A draw above the total cannot count. Without those draws the bins can be finer.
    values, masses = values[values <= total + slack * count], masses[values <= total + slack * count]
    if not len(values) or count * values.max() <= total + slack * count:
        return lambda tilt: float((masses @ np.exp(tilt * (values - total / count))) ** count)
    fraction, masses = masses.sum() ** count, masses / masses.sum()
    mean, highest = values @ masses, values.max()
    reach = 12 * np.sqrt(count * (values - mean) ** 2 @ masses) + 3 * highest
    first, last = max(count * mean - reach, 0), min(count * mean + reach, count * highest)
    step = highest / np.rint(highest / values[values > slack].min())
    on_lattice = discrete and (abs(values / step - np.rint(values / step)) < 1e-4).all()
    on_lattice = on_lattice and (last - first) / step < _MOST_LATTICE_BINS
    step = step if on_lattice else (last - first) / (_BINS - 64)
    size, bins = 2 ** int(np.log2((last - first) / step + 63) + 1), np.rint(values / step).astype(int)
    # Each value is spread over three bins, in the way that keeps its mean and its square.
    off = values / step - bins
    parts = [(0, 1.0)] if on_lattice else [(-1, off * (off - 1) / 2), (0, 1 - off * off), (1, off * (off + 1) / 2)]
    one = sum(np.bincount((bins + shift) % size, masses * part, size) for shift, part in parts)
    start = int(first / step) - 16
    place = np.rint(total / step) if on_lattice else total / step + (3 if discrete else -0.5)
    sums = np.arange(start, min(start + size, int(np.floor(place)) + 2))
    shares = np.fft.irfft(np.fft.rfft(one) ** count)[sums % size] * np.minimum(place + 1 - sums, 1) * fraction
    return partial(_tilted, shares, sums * step - total)


def tails_of_sum(
    values: np.ndarray, masses: np.ndarray, count: int, total: float, discrete: bool
) -> Iterable[Callable[[float], float]]:
    """`chance_of_sum` of minus the values, and of the values, whose mean is zero.

    Where they are evenly spaced, one convolution serves both.
    """
    step = (values[-1] - values[0]) / (len(values) - 1)
    reach = (12 * np.sqrt(count * masses.dot(values * values)) + abs(total)) / abs(step) + 3 * len(values)
    is_even = discrete and lies_between((values[1:] - values[:-1]) / step, 1 - 1e-9, 1 + 1e-9)
    if not (is_even and 2 * reach < _MOST_LATTICE_BINS):
        return (chance_of_sum(side * values, masses, count, side * total, discrete) for side in (-1, 1))
    size, moves = 2 ** int(2 * reach).bit_length(), np.arange(int(reach))
    shares, place = np.fft.irfft(np.fft.rfft(masses, size) ** count), round((total - count * values[0]) / step)
    ways = (1, -1) if step > 0 else (-1, 1)
    return [partial(_tilted, shares[(place + way * moves) % size], -abs(step) * moves) for way in ways]


def _tilted(shares: np.ndarray, gaps: np.ndarray, tilt: float) -> float:
    return float(shares.dot(np.exp(tilt * gaps)))


def quadratic_ends(curvature: Curvature) -> Callable[[int, float], Sequence[float]] | None:
    """The interval of an entry at a level, where the log-likelihood is quadratic in all but at most one scale.

    It is then -(N/2)(r - 1 - log r) - r Q below its maximum, for a function r of the scale. At the true values N r is
    chi-square with N - p degrees of freedom, and independent of the p others, which are normal.
    """
    entries, point = curvature.entries, curvature.entries.point
    if not curvature.regular.all() or curvature.limits.tied.any() or entries.definite.any():
        return None
    errors, reach = np.linalg.norm(curvature.along, axis=1), 0.3 * np.sqrt(entries.likelihood.n)

    def drop(move: np.ndarray) -> float:
        return curvature.top - entries.evaluate(point + move)[0]

    def is_quadratic(move: np.ndarray) -> bool:
        whole = drop(move)
        return abs(drop(-move) - whole) <= 1e-5 * abs(whole) >= abs(4 * drop(move / 2) - whole) and whole < np.inf

    scales = [j for j, move in enumerate(np.diag(reach * errors)) if not is_quadratic(move)]
    ways = curvature.along @ np.cos(np.outer(np.arange(1, len(point) + 1), [1, 2.5])) * reach
    ways[scales] = 0
    if len(scales) > 1 or not ways.any() or not all(map(is_quadratic, ways.T)):
        return None
    if not scales:
        return lambda k, level: _within(curvature, k, special.ndtri((1 + level) / 2) * errors[k])
    scale, unit = scales[0], np.eye(len(point))[scales[0]]

    def ratio_at(value: float, way: np.ndarray = ways[:, 0]) -> float:
        move = (value - point[scale]) * unit
        return (drop(move + way) - drop(move)) / drop(way)

    probes = point[scale] + reach * errors[scale] * np.array([1, -0.5])
    ratios = np.array([ratio_at(value, way) for value, way in zip(probes, ways.T, strict=True)])
    counts = 2 * np.array([drop((value - point[scale]) * unit) for value in probes]) / (ratios - 1 - np.log(ratios))
    count = entries.likelihood.n * np.rint(counts[0] / entries.likelihood.n)
    if not (abs(counts - count) <= 1e-4 * abs(count)).all() or (freedom := count - len(point) + 1) <= 0:
        return None

    def scale_at(wanted: float) -> float:
        rising = np.sign(wanted - 1)
        side = rising * np.sign(ratios[0] - 1)
        limit = (entries.low, entries.high)[int(side > 0)][scale]
        return outward_root(
            lambda value: rising * (wanted - ratio_at(value)), point[scale], side * errors[scale], limit
        )

    def ends(k: int, level: float) -> Sequence[float]:
        if k == scale:
            return sorted(scale_at(special.chdtri(freedom, (1 + side * level) / 2) / count) for side in (-1, 1))
        return _within(curvature, k, special.stdtrit(freedom, (1 + level) / 2) * errors[k] * np.sqrt(count / freedom))

    return ends


def _within(curvature: Curvature, k: int, reach: float) -> Sequence[float]:
    entries = curvature.entries
    return max(entries.point[k] - reach, entries.low[k]), min(entries.point[k] + reach, entries.high[k])
