"""Weighted quantiles in a fixed amount of memory, by narrowing a bracket over a few passes."""

from collections.abc import Callable, Iterator

import numpy as np

from symgen.runtime.data.rows import Rows
from symgen.runtime.data.streamed import ORDER_STATISTIC, require_here

_KEPT = 2**17
Weighted = Callable[[], Iterator[tuple[np.ndarray, np.ndarray]]]


def weighted_quantile(
    rows: Rows, term: Callable[..., np.ndarray], level: float, weight: Callable[..., np.ndarray] | None = None
) -> np.float64:
    """The value with a share `level` of the weight below it; the midpoint, where an interval qualifies."""
    require_here(rows, ORDER_STATISTIC)

    def weighted() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for block in rows.blocks():
            values = term(*block.columns)
            weights = np.ones(len(values)) if block.weights is None else block.weights
            if weight is not None:
                weights = weights * weight(*block.columns)
                values, weights = values[weights > 0], weights[weights > 0]
            yield values, weights

    total = sum(weights.sum() for _, weights in weighted())
    slack = 1e-13 * total
    value = _first_reaching(weighted, level * total - slack, total, len(rows))
    reached, following = 0.0, np.inf
    for values, weights in weighted():
        above = values > value
        reached += weights @ ~above
        following = min(following, np.where(above, values, np.inf).min(initial=np.inf))
    tied = reached <= level * total + slack and following < np.inf
    return np.float64(value / 2 + following / 2 if tied else value)


def _first_reaching(weighted: Weighted, target: float, total: float, count: int) -> float:
    """The least value with at least `target` of weight at or below it."""
    low, high, below, up_to_high = -np.inf, np.inf, 0.0, total
    while True:
        stride = 1 if count <= _KEPT else count // 2**14
        pieces = []
        for values, weights in weighted():
            inside = np.flatnonzero((values > low) & (values < high))[::stride]
            pieces.append((values[inside], weights[inside]))
        values, weights = (np.concatenate(part) for part in zip(*pieces, strict=True))
        order = np.argsort(values)
        values, running = values[order], np.cumsum(weights[order])
        if stride == 1 or not len(values):
            place = np.searchsorted(running, target - below)
            return float(values[place]) if place < len(values) else high
        share = (target - below) / (up_to_high - below)
        places = np.searchsorted(running, running[-1] * np.clip([share - 0.015, share + 0.015], 0, 1))
        cuts = np.array([low, *values[places], high])
        reached, counts = np.array([below, 0.0, 0.0, up_to_high]), np.zeros(3, int)
        for values, weights in weighted():
            reached[1:3] += [weights @ (values <= cut) for cut in cuts[1:3]]
            counts += [np.count_nonzero((values > cuts[k]) & (values < cuts[k + 1])) for k in range(3)]
        k = int(np.searchsorted(reached[1:3], target))
        low, high, below, up_to_high, count = cuts[k], cuts[k + 1], reached[k], reached[k + 1], counts[k]
