"""First guesses at which rows belong together. None of them depends on the data's units."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import cycle

import numpy as np
import scipy
from scipy import special

from symgen.runtime.classes.chains import first_greatest
from symgen.runtime.classes.estimates import ClassSolver
from symgen.runtime.classes.kernels import Params, constants_for
from symgen.runtime.classes.scoring import MOST_ROUGH_CANCELLATION, Scorer
from symgen.runtime.data.rows import Block
from symgen.runtime.errors import RowError, SymgenError

_NARROW = 1e-2
"""A group's variance over that of all the rows."""
_UNRESOLVED = 1e-10
"""A mean squared distance in standardised columns, which an expanded square would lose."""


def first_responsibilities(
    solver: ClassSolver,
    whole: Params,
    count: int,
    random: np.random.Generator,
    fitted: Callable[[np.ndarray], Scorer],
    together: int,
) -> Iterator[np.ndarray]:
    """Without end: for each start, a row of probabilities for each component.

    The solver's rows are typed. `fitted` scores the components that such a table gives, or `together` of them joined.
    """
    kernels, rows = solver.kernels.kernels, solver.sample.rows
    constants = constants_for(kernels, solver.values)
    points, weights = _as_points(solver)
    variances, waiting = points.var(axis=0), list[np.ndarray]()
    ranks = np.column_stack([np.searchsorted(np.sort(column), column) for column in points.T])

    def logliks(member: Params) -> np.ndarray:
        return np.nan_to_num(kernels.log_density(*rows.columns, *member.values(), *constants) + 0 * weights, nan=-1e300)

    def by_few_rows(number: int) -> list[np.ndarray]:
        """Each component is fitted to a few random rows. This finds groups that cross, such as two lines."""
        few, classes = min(sum(map(np.size, whole.values())) + 1, 30), np.arange(number * count)
        picks = random.choice(len(rows), (len(classes), few), p=weights / weights.sum())
        blur = 1e-3 * few / weights.sum() * _breadths(points[picks.ravel()], np.repeat(classes, few), variances)
        table = np.repeat(blur, len(rows), axis=1)
        table[classes[:, None], picks] += 1 / weights[picks]
        scores = np.fmax(fitted(table).scores(Block(list(rows.columns), None, len(rows), 0, None)), -1e300)
        return list(first_greatest(scores.reshape(number, count, -1).swapaxes(0, 1)))

    def next_by_few_rows() -> np.ndarray:
        if not waiting and together > 1:
            with suppress(SymgenError):
                waiting.extend(by_few_rows(together))
        return (waiting or by_few_rows(1)).pop()

    def by_loglik() -> np.ndarray:
        """From the typical rows out to the unusual ones. This finds groups that differ in spread."""
        cuts = np.sort(random.uniform(0.05, 0.7, count - 1))
        return np.searchsorted(np.quantile(own := logliks(whole), cuts), own)

    ways = [
        lambda: k_means_labels(points, weights, count, random),
        next_by_few_rows,
        lambda: k_means_labels(ranks, weights, count, random),
        next_by_few_rows,
        by_loglik,
    ]
    for place, way in enumerate(cycle(ways)):
        labels = random.integers(count, size=len(rows))
        with suppress(SymgenError):
            labels = way()
        yield _blurred(labels == np.arange(count)[:, None], 1e-4 if place % 10 < 5 else 0.05, points, variances)


def typical_member(solver: ClassSolver, count: int, random: np.random.Generator) -> Params:
    """The fit to all the rows, or else to some that lie together: far groups make a covariance singular to rounding."""
    try:
        return solver.whole()
    except SymgenError as refusal:
        if count > 1 and not isinstance(refusal, RowError) and (member := local_member(solver, count, random)):
            return member
        raise


def local_member(solver: ClassSolver, count: int, random: np.random.Generator) -> Params | None:
    """The fit to the largest of `count` groups by k-means that has one."""
    points, weights = _as_points(solver)
    labels = k_means_labels(points, weights, count, random)
    for k in np.argsort(-np.bincount(labels)):
        with suppress(SymgenError):
            return solver.whole(replace(solver.sample.rows, weights=weights * (labels == k)))
    return None


def _blurred(table: np.ndarray, blur: float, points: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """A little of every row in every component keeps estimates off the ends, where EM would leave them for ever."""
    return (1 - blur) * table + blur / len(table) * _breadths(points, first_greatest(table), variances, len(table))


def _breadths(points: np.ndarray, labels: np.ndarray, variances: np.ndarray, count: int = 0) -> np.ndarray:
    """For each group 1, or less if it is so narrow in some column that a little of the far rows would swamp it."""
    sizes = np.bincount(labels, minlength=count)
    members = np.zeros(len(sizes), np.intp)
    members[labels] = np.arange(len(labels))
    squares = [np.bincount(labels, column**2, len(sizes)) for column in (points - points[members[labels]]).T]
    ratios = np.transpose(squares) / (2 * _NARROW * sizes[:, None] * variances)
    return np.where(ratios > 0, ratios, 1).min(axis=1, initial=1, keepdims=True)


def split_responsibilities(solver: ClassSolver, params: Params, random: np.random.Generator) -> Iterator[np.ndarray]:
    """Split-and-merge starts from a maximum: one class gives up its rows, and takes some of another's instead.

    The least useful class goes first. The other is split by place, and into its typical rows and the rest.
    """
    kernels, rows = solver.kernels, solver.sample.rows
    points, weights = _as_points(solver)
    block = Block(list(rows.columns), None, len(rows), 0, None)
    scorer = Scorer(kernels, params, solver.sample.constants, block, most_cancellation=MOST_ROUGH_CANCELLATION)
    logliks = np.fmin(np.fmax(scorer.logliks(block), -1e300), 1e300)
    scores = logliks + np.log(params.get("proportions", np.ones(len(logliks))))[:, None]
    variances, classes = points.var(axis=0), np.arange(len(scores))
    # The same groups with fresh probabilities of the classes, as EM cannot leave a zero among those.
    yield _blurred(probabilities := special.softmax(scores, axis=0), 0.05, points, variances)
    runner_up, top = np.partition(scores, -2, axis=0)[-2:]
    # What each row would lose without a class. Where the share rounds to one, the runner-up tells.
    for j in np.argsort(np.where(probabilities < 1 - 1e-9, -np.log1p(-probabilities), top - runner_up) @ weights):
        responsibilities = special.softmax(np.where(classes[:, None] == j, -np.inf, scores), axis=0)
        for k in (k for k in np.argsort(-responsibilities @ weights) if k != j and responsibilities[k] @ weights > 0):
            own = responsibilities[k] * weights
            order = np.argsort(logliks[k])
            median = logliks[k, order[np.searchsorted(np.cumsum(own[order]), own.sum() / 2)]]
            for taken in (k_means_labels(points, own, 2, random) == 0, logliks[k] > median):
                table, part = responsibilities.copy(), np.where(taken, 0.95, 0.05)
                table[j], table[k] = responsibilities[k] * part, responsibilities[k] * (1 - part)
                yield _blurred(table, 1e-4, points, variances)


def _as_points(solver: ClassSolver) -> tuple[np.ndarray, np.ndarray]:
    """Each row as numbers, and its weight. A category goes by its indicators, and an angle by its sine and cosine."""
    kernels, columns, weights = solver.kernels.kernels, solver.sample.rows.columns, solver.sample.rows.weights
    supports = kernels.widest_support(*columns, *constants_for(kernels, solver.values))
    parts = []
    for name, column, allowed in zip(kernels.columns, columns, supports, strict=True):
        column = column.reshape(len(column), -1)
        if kernels.layouts[name].categories:
            parts += [column == code for code in np.argsort(-np.bincount(column.ravel()))[:20]]
        else:
            parts += [np.sin(column), np.cos(column)] if allowed.circular else [column]
    return np.hstack(parts).astype(float), np.ones(len(parts[0])) if weights is None else weights


def k_means_labels(points: np.ndarray, weights: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """k-means, from centres that are each the best of a few drawn far apart, on standardised columns."""
    probabilities = weights / weights.sum()
    scaled = (points - probabilities @ points).T.copy()
    scaled /= np.where((reach := abs(scaled).max(axis=1, keepdims=True)) > 0, reach, 1)
    scaled /= np.where((spread := np.sqrt(scaled**2 @ probabilities)) > 0, spread, 1)[:, None]
    squares, means, nearest = (scaled**2).sum(axis=0), np.empty((count, len(scaled))), np.ones(len(points))
    rows, is_exact = scaled.T.copy(), False
    for k in range(count):
        if not is_exact and probabilities @ nearest < _UNRESOLVED:
            is_exact, nearest = True, scipy.spatial.distance.cdist(means[:k], rows, "sqeuclidean").min(axis=0)
        below = np.cumsum(weights * nearest if weights @ nearest else weights)
        picks = below.searchsorted(below[-1] * random.random(2 + int(np.log(count)) if k else 1), "right")
        if is_exact:
            distances = scipy.spatial.distance.cdist(rows[picks], rows, "sqeuclidean")
        else:
            distances = np.maximum(squares[picks, None] + squares - 2 * rows[picks] @ scaled, 0)
        distances = np.minimum(nearest, distances, out=distances) if k else distances
        best = np.argmin(distances @ weights)
        means[k], nearest = scaled[:, picks[best]], distances[best]
    labels, lifted, weighted = np.zeros(0, np.intp), np.column_stack([rows, np.ones(len(rows))]), scaled * weights
    for _ in range(8):
        if is_exact:
            gaps = scipy.spatial.distance.cdist(rows, means, "sqeuclidean")
        else:
            gaps = lifted @ np.vstack([-2 * means.T, np.vecdot(means, means)])
        before, labels = labels, gaps.argmin(axis=1)
        if np.array_equal(before, labels):
            break
        totals = np.bincount(labels, weights, count)[:, None]
        sums = np.array([np.bincount(labels, column, count) for column in weighted]).T
        means = np.where(totals > 0, sums / totals, means)
    return labels
