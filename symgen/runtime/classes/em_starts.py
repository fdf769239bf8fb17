"""First guesses at which rows belong together. None of them depends on the data's units."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import cycle

import numpy as np
from scipy import special

from symgen.runtime.classes.estimates import ClassSolver
from symgen.runtime.classes.kernels import Params, constants_for
from symgen.runtime.classes.scoring import Scorer
from symgen.runtime.data.rows import Block
from symgen.runtime.errors import SymgenError


def first_responsibilities(
    solver: ClassSolver, whole: Params, count: int, random: np.random.Generator, fitted: Callable[[np.ndarray], Scorer]
) -> Iterator[np.ndarray]:
    """Without end: for each start, a row of probabilities for each component.

    The solver's rows are typed. `fitted` scores the components that such a table gives.
    """
    kernels, rows = solver.kernels.kernels, solver.sample.rows
    constants = constants_for(kernels, solver.values)
    points = _as_points(solver, whole)
    ranks = np.column_stack([np.searchsorted(np.sort(column), column) for column in points.T])
    weights = np.ones(len(rows)) if rows.weights is None else rows.weights

    def logliks(member: Params) -> np.ndarray:
        return np.nan_to_num(kernels.log_density(*rows.columns, *member.values(), *constants) + 0 * weights, nan=-1e300)

    def by_few_rows() -> np.ndarray:
        """Each component is fitted to a few random rows. This finds groups that cross, such as two lines."""
        few, shares = min(sum(map(np.size, whole.values())) + 1, 30), weights / weights.sum()
        table = np.full((count, len(rows)), 1e-3 * few / weights.sum())
        picks = random.choice(len(rows), (count, few), p=shares)
        table[np.arange(count)[:, None], picks] += 1 / weights[picks]
        return np.fmax(fitted(table).scores(Block(list(rows.columns), None, len(rows), 0, None)), -1e300).argmax(axis=0)

    def by_loglik() -> np.ndarray:
        """From the typical rows out to the unusual ones. This finds groups that differ in spread."""
        cuts = np.sort(random.uniform(0.05, 0.7, count - 1))
        return np.searchsorted(np.quantile(own := logliks(whole), cuts), own)

    ways = [
        lambda: k_means_labels(points, weights, count, random),
        by_few_rows,
        lambda: k_means_labels(ranks, weights, count, random),
        by_few_rows,
        by_loglik,
    ]
    for place, way in enumerate(cycle(ways)):
        labels = random.integers(count, size=len(rows))
        with suppress(SymgenError):
            labels = way()
        # A little of every row in every component keeps estimates off the ends, where EM would leave them for ever.
        blur = 1e-4 if place % 10 < 5 else 0.05
        yield (1 - blur) * (labels == np.arange(count)[:, None]) + blur / count


def split_responsibilities(solver: ClassSolver, params: Params, random: np.random.Generator) -> Iterator[np.ndarray]:
    """Split-and-merge starts from a maximum: one class gives up its rows, and takes some of another's instead.

    The least useful class goes first. The other is split by place, and into its typical rows and the rest.
    """
    kernels, rows = solver.kernels, solver.sample.rows
    weights = np.ones(len(rows)) if rows.weights is None else rows.weights
    block = Block(list(rows.columns), None, len(rows), 0, None)
    logliks = np.fmin(np.fmax(Scorer(kernels, params, solver.sample.constants, block).logliks(block), -1e300), 1e300)
    scores = logliks + np.log(params.get("proportions", np.ones(len(logliks))))[:, None]
    points, classes = _as_points(solver, kernels.member(params, 0)), np.arange(len(scores))
    # The same groups with fresh probabilities of the classes, as EM cannot leave a zero among those.
    yield 0.95 * (shares := special.softmax(scores, axis=0)) + 0.05 / len(scores)
    runner_up, top = np.partition(scores, -2, axis=0)[-2:]
    # What each row would lose without a class. Where the share rounds to one, the runner-up tells.
    for j in np.argsort(np.where(shares < 1 - 1e-9, -np.log1p(-shares), top - runner_up) @ weights):
        responsibilities = special.softmax(np.where(classes[:, None] == j, -np.inf, scores), axis=0)
        for k in (k for k in np.argsort(-responsibilities @ weights) if k != j and responsibilities[k] @ weights > 0):
            own = responsibilities[k] * weights
            order = np.argsort(logliks[k])
            median = logliks[k, order[np.searchsorted(np.cumsum(own[order]), own.sum() / 2)]]
            for taken in (k_means_labels(points, own, 2, random) == 0, logliks[k] > median):
                table, part = responsibilities.copy(), np.where(taken, 0.95, 0.05)
                table[j], table[k] = responsibilities[k] * part, responsibilities[k] * (1 - part)
                yield (1 - 1e-4) * table + 1e-4 / len(table)


def _as_points(solver: ClassSolver, whole: Params) -> np.ndarray:
    """Each row as numbers: a category by its indicators, and an angle by its sine and cosine."""
    kernels, columns = solver.kernels.kernels, solver.sample.rows.columns
    supports = kernels.support(
        *columns, *(whole[name] for name in kernels.params), *constants_for(kernels, solver.values)
    )
    parts = []
    for name, column, allowed in zip(kernels.columns, columns, supports, strict=True):
        column = column.reshape(len(column), -1)
        if kernels.layouts[name].categories:
            parts += [column == code for code in np.argsort(-np.bincount(column.ravel()))[:20]]
        else:
            parts += [np.sin(column), np.cos(column)] if allowed.circular else [column]
    return np.hstack(parts).astype(float)


def k_means_labels(points: np.ndarray, weights: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """k-means, from centres that are each the best of a few drawn far apart, on standardised columns."""
    shares = weights / weights.sum()
    scaled = (points - shares @ points).T.copy()
    scaled /= np.where((reach := abs(scaled).max(axis=1, keepdims=True)) > 0, reach, 1)
    scaled /= np.where((spread := np.sqrt(scaled**2 @ shares)) > 0, spread, 1)[:, None]
    squares, means, nearest = (scaled**2).sum(axis=0), np.empty((count, len(scaled))), np.ones(len(points))
    for k in range(count):
        below = np.cumsum(weights * nearest if weights @ nearest else weights)
        picks = below.searchsorted(below[-1] * random.random(2 + int(np.log(count)) if k else 1), "right")
        distances = np.maximum(squares[picks, None] + squares - 2 * scaled.T[picks] @ scaled, 0)
        distances = np.minimum(nearest, distances) if k else distances
        best = np.argmin(distances @ weights)
        means[k], nearest = scaled[:, picks[best]], distances[best]
    labels = np.zeros(0, np.intp)
    for _ in range(8):
        gaps = scaled.T @ (-2 * means.T)
        gaps += (means**2).sum(axis=1)
        before, labels = labels, gaps.argmin(axis=1)
        if np.array_equal(before, labels):
            break
        totals = np.bincount(labels, weights, count)[:, None]
        sums = np.array([np.bincount(labels, column, count) for column in scaled * weights]).T
        means = np.where(totals > 0, sums / totals, means)
    return labels
