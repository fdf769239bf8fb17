"""Weighted quantiles in a fixed amount of memory, by narrowing a bracket over a few passes."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from symgen.runtime.data.rows import Rows
from symgen.runtime.data.streamed import ORDER_STATISTIC, require_here
from symgen.runtime.numerics.tolerances import LEVEL_SLACK

_KEPT, _MOST_SORTED = 2**17, 2**14
Weighted = Callable[[], Iterator[tuple[np.ndarray, np.ndarray | None]]]
"""A pass: each block's values, and their weights unless all are one."""


def weighted_quantile(
    rows: Rows, term: Callable[..., np.ndarray], level: float, weight: Callable[..., np.ndarray] | None = None
) -> np.float64:
    """The value with a share `level` of the weight below it; the midpoint, where an interval qualifies."""
    require_here(rows, ORDER_STATISTIC)

    def weighted() -> Iterator[tuple[np.ndarray, np.ndarray | None]]:
        for block in rows.blocks():
            own = block if weight is None else block.weighted(weight(*block.columns))
            yield term(*own.columns), own.weights

    if weight is None and type(rows) is Rows and rows.weights is None and len(rows) <= _MOST_SORTED:
        ordered = np.sort(term(*rows.read(slice(None))))
        places = (
            math.ceil(len(ordered) * min(level + slack, 1 - LEVEL_SLACK)) for slack in (-LEVEL_SLACK, LEVEL_SLACK)
        )
        return _midpoint(*(ordered[max(place - 1, 0)] for place in places))
    total = sum(len(values) if weights is None else weights.sum() for values, weights in weighted())
    targets = total * np.minimum(level + np.array([-LEVEL_SLACK, LEVEL_SLACK]), 1 - LEVEL_SLACK)
    return _midpoint(*_first_reaching(weighted, targets, total, len(rows)))


def _midpoint(first: float, last: float) -> np.float64:
    return np.float64(first if first == last else first / 2 + last / 2)


def _first_reaching(weighted: Weighted, targets: np.ndarray, total: float, size: int) -> list[float]:
    """For each of some close targets, in order, the least value with at least that weight at or below it."""
    low, high, below, up_to_high = -np.inf, np.inf, 0.0, total
    rows_to_low, rows_under_high = 0, size
    while True:
        count = int(rows_under_high - rows_to_low)
        stride = 1 if count <= _KEPT else count // 2**14
        values, running = _between(weighted, low, high, stride)
        if stride == 1 or not len(values):
            break
        fraction = (targets[0] - below) / (up_to_high - below)
        cuts = values[np.searchsorted(running, running[-1] * np.clip([fraction - 0.015, fraction + 0.015], 0, 1))]
        reached, at_most, less = np.sum([_tally(*block, cuts) for block in weighted()], axis=0)
        k = int(np.searchsorted(reached, targets[0]))
        if k > 0:
            low, below, rows_to_low = cuts[k - 1], reached[k - 1], at_most[k - 1]
        if k < 2:
            high, up_to_high, rows_under_high = cuts[k], reached[k], less[k]
    found = np.append(values, high)[np.searchsorted(running, targets - below)].tolist()
    if len(targets) > 1 and targets[1] > up_to_high:
        found[1:] = _first_reaching(weighted, targets[1:], total, size)
    return found


def _between(weighted: Weighted, low: float, high: float, stride: int) -> tuple[np.ndarray, np.ndarray]:
    """One in every `stride` of the values strictly between two ends, sorted, and their running weight."""
    pieces = []
    for values, weights in weighted():
        if low == -np.inf and high == np.inf:
            inside = np.arange(0, len(values), stride)
        else:
            inside = np.flatnonzero((values > low) & (values < high))[::stride]
        pieces.append((values[inside], np.ones(len(inside)) if weights is None else weights[inside]))
    values, masses = (np.concatenate(part) for part in zip(*pieces, strict=True))
    order = np.argsort(values)
    return values[order], np.cumsum(masses[order])


def _tally(values: np.ndarray, weights: np.ndarray | None, cuts: np.ndarray) -> np.ndarray:
    """For each cut: the weight at or below it, how many values that is, and how many are strictly below."""
    masks = [values <= cut for cut in cuts]
    counts = [np.count_nonzero(mask) for mask in masks]
    reached = counts if weights is None else [weights @ mask for mask in masks]
    return np.array([reached, counts, [np.count_nonzero(values < cut) for cut in cuts]], float)
