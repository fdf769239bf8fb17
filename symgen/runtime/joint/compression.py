"""Fewer rows in place of the data: a random pilot, or for a quadratic log-joint a few with the data's moments."""

import math
import operator
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from symgen.runtime.data.rows import Block, Rows, added, less_row
from symgen.runtime.data.streamed import is_distant, joined_block
from symgen.runtime.joint.elementary import normalised_logits
from symgen.runtime.joint.inputs import Observations
from symgen.runtime.joint.kernels import JointKernels, State
from symgen.runtime.joint.sweeps import Sweeps
from symgen.runtime.numerics.tolerances import TINY

_PILOT_ROWS, _COMPRESSED_PILOT_ROWS = 2000, 5000
"""A compressed sweep is cheap, and a larger pilot has fewer peaks of its own."""
_THIN = 1e-6
"""An eigenvalue of the correlations."""
_MOST_MIRRORED = 32
"""Columns. With more, the corners of a simplex stand for the rows, as they are half as many."""
_MOST_EXPANDED = 32
"""Columns. With more, the products of pairs cost more than they save."""
_LARGEST_COEFFICIENT = 1e4
"""Of a logit in standardised columns. A larger one means a narrow class, whose expanded square would cancel."""


def whole_and_pilot(seen: Observations, random: np.random.Generator) -> tuple[Sweeps, Sweeps]:
    """The sweeps for all the data, and those on which starts are compared. They may be the same."""
    kernels, state, rows = seen.kernels, seen.state, seen.sample.rows
    if kernels.quadratic == "" and (len(rows) ** 2 > 4 * rows.size or is_distant(rows)):
        state = _as_rows(kernels, state, *_with_same_moments(rows))
        return (whole := Sweeps(kernels, state, is_compressed=True)), whole
    if len(rows) <= _PILOT_ROWS and not is_distant(rows):
        return (whole := Sweeps(kernels, state)), whole
    whole = Sweeps(kernels, state, [_ByClass(kernels, rows)], True) if kernels.quadratic else Sweeps(kernels, state)
    is_picked = any(kernels.variables[name].categories for name in kernels.given)
    if kernels.is_chain or is_picked or kernels.sparse or kernels.seen or kernels.local:
        return whole, whole
    few = _some_rows(rows, _COMPRESSED_PILOT_ROWS if kernels.quadratic else _PILOT_ROWS, whole.count, random)
    keys = [kernels.variables[name].key for name in kernels.data + kernels.given]
    state = state | dict(zip(keys, few.columns, strict=True)) | {"row_count": len(few), "weights": few.weights}
    return whole, Sweeps(kernels, state, [_ByClass(kernels, few)] if kernels.quadratic else None)


def _some_rows(rows: Rows, size: int, count: float, random: np.random.Generator) -> Rows:
    """Weighted up to the whole `count`, so that priors weigh as they will."""
    seed = int(random.integers(2**63))

    def drawn(block: Block) -> list[Block]:
        # Each row has its own number of one stream, however the rows are partitioned.
        places = np.arange(len(block)) if block.kept is None else block.kept
        chances = np.random.Generator(np.random.PCG64(seed).advance(int(block.start))).random(places[-1] + 1)[places]
        weights = 1.0 if block.weights is None else block.weights
        rates = np.minimum(size / count * weights, 1)
        return [block.weighted((chances < rates) / rates)]

    block = joined_block(rows.reduce(drawn, operator.add))
    assert block.weights is not None
    return Rows(tuple(block.columns), block.weights * (count / block.total), True)


class Scatter(NamedTuple):
    """For each class: its weight, its mean, and the sum of the outer products of its deviations."""

    weights: np.ndarray
    means: np.ndarray
    squares: np.ndarray
    log_total: float = 0.0


def _merged(first: Scatter, second: Scatter) -> Scatter:
    weights, gap = first.weights + second.weights, second.means - first.means
    fraction = np.divide(second.weights, weights, out=np.zeros(len(weights)), where=weights > 0)
    between = (first.weights * fraction)[:, None, None] * gap[:, :, None] * gap[:, None, :]
    squares = first.squares + second.squares + between
    return Scatter(weights, first.means + fraction[:, None] * gap, squares, first.log_total + second.log_total)


def _table(block: Block) -> np.ndarray:
    columns = [column.reshape(len(block), -1) for column in block.columns]
    return columns[0] if len(columns) == 1 else np.hstack(columns)


def _scatter(table: np.ndarray, weights: Iterable[np.ndarray | None]) -> Scatter:
    parts = []
    for own in weights:
        whole = len(table) if own is None else own.sum()
        mean = (np.ones(len(table)) if own is None else own) @ table / (whole or 1)
        centred = less_row(table, mean)
        parts.append((whole, mean, (centred.T if own is None else centred.T * own) @ centred))
    totals, means, squares = map(np.array, zip(*parts, strict=True))
    return Scatter(totals, means, squares)


def _whole_scatter(block: Block) -> Scatter:
    return _scatter(_table(block), [block.weights])


def _as_rows(kernels: JointKernels, state: State, table: np.ndarray, weights: np.ndarray | None) -> State:
    """The state with these rows, whose columns stand side by side."""
    found: State = {"row_count": len(table), "weights": weights}
    start = 0
    for name in kernels.data + kernels.given:
        shape = kernels.shape_of(name, state)[1:]
        columns = table[:, start : (start := start + math.prod(shape))]
        found[kernels.variables[name].key] = columns.reshape(-1, *shape)
    return state | found


def _standing_for(scatter: Scatter) -> tuple[np.ndarray, np.ndarray]:
    """For each class, points about its mean with its covariance, and their weights."""
    width = scatter.means.shape[1]
    covariances = scatter.squares / np.maximum(scatter.weights, TINY)[:, None, None]
    scale = np.sqrt(np.maximum(np.diagonal(covariances, axis1=1, axis2=2), 0))
    unit = np.where(scale > 0, scale, 1)
    eigenvalues, axes = np.linalg.eigh(covariances / unit[:, :, None] / unit[:, None, :])
    steps = (axes * np.sqrt(width * np.maximum(eigenvalues, 0))[:, None]).mT * scale[:, None]
    if width > _MOST_MIRRORED:
        steps = np.sqrt(1 + 1 / width) * linalg.helmert(width + 1).T @ steps
    else:
        steps = np.concatenate([steps, -steps], axis=1)
    count = steps.shape[1]
    return (scatter.means[:, None] + steps).reshape(-1, width), np.repeat(scatter.weights / count, count)


def _with_same_moments(rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    """A covariance has lost half the digits of a thin direction. A second pass, along its axes, finds them."""
    whole = rows.reduce(_whole_scatter, _merged)
    scale = np.sqrt(whole.squares[0].diagonal())
    scale[scale == 0] = 1
    eigenvalues, axes = np.linalg.eigh(whole.squares[0] / scale / scale[:, None])
    if eigenvalues[0] > _THIN:
        return _standing_for(whole)
    turned = partial(_turned_scatter, whole.means[0], axes / scale[:, None])
    points, weights = _standing_for(rows.reduce(turned, _merged))
    return whole.means[0] + points @ axes.T * scale, weights


def _turned_scatter(centre: np.ndarray, axes: np.ndarray, block: Block) -> Scatter:
    return _scatter((_table(block) - centre) @ axes, [block.weights])


class _ByClass:
    """The update of a label on which the rows' logits are quadratics, as one pass that keeps nothing of a row."""

    def __init__(self, kernels: JointKernels, rows: Rows) -> None:
        whole = rows.reduce(_whole_scatter, _merged)
        width, spread = whole.means.shape[1], np.sqrt(whole.squares[0].diagonal() / whole.weights[0])
        self._kernels, self._centre, self._spread = kernels, whole.means[0], np.where(spread > 0, spread, 1)
        self._rows = replace(rows, block_rows=max(2**19 // (width + 1) ** 2, 2048))
        if is_narrow := width <= _MOST_EXPANDED:
            eye, (left, right) = np.eye(width), np.triu_indices(width, 1)
            self._probes = np.vstack([np.zeros(width), eye, -eye, eye[left] + eye[right]])
            self._solver = np.linalg.inv(_monomials(self._probes))
        self._is_narrow = is_narrow

    def __call__(self, **state: Any) -> State:
        """The rows become a few for each class, whose labels are certain."""
        kernels = self._kernels
        state.pop("random", None)
        scatter = self._scatter(partial(_logits_of, state, kernels))
        points, weights = _standing_for(scatter)
        certain = np.repeat(np.eye(len(scatter.weights)), len(points) // len(scatter.weights), axis=0)
        probabilities, log_total = kernels.label_keys
        spread_out = np.full(len(points), scatter.log_total / weights.sum())
        return _as_rows(kernels, state, points, weights) | {probabilities: certain, log_total: spread_out}

    def _scatter(self, logits: Callable[[np.ndarray], np.ndarray]) -> Scatter:
        centre, spread = self._centre, self._spread
        if self._is_narrow:
            coefficients = logits(centre + spread * self._probes).T @ self._solver
            if abs(coefficients[:, 1:]).max() < _LARGEST_COEFFICIENT:
                sums, log_total = self._rows.reduce(partial(_by_polynomials, coefficients, centre, spread), added)
                return _from_monomials(sums, log_total, centre, spread)
        return self._rows.reduce(partial(_by_logits, logits), _merged)


def _logits_of(state: State, kernels: JointKernels, table: np.ndarray) -> np.ndarray:
    assert kernels.logits
    return kernels.logits(**_as_rows(kernels, state, table, None))["logits"]


def _by_logits(logits: Callable[[np.ndarray], np.ndarray], block: Block) -> Scatter:
    probabilities, log_total = normalised_logits(logits(table := _table(block)))
    weights = probabilities.T if block.weights is None else probabilities.T * block.weights
    return _scatter(table, weights)._replace(log_total=block.sum(log_total))


def _monomials(table: np.ndarray, centre: Any = 0.0, spread: Any = 1.0) -> np.ndarray:
    """A row for each: 1, the standardised columns, and their products in the order of an upper triangle."""
    width = table.shape[1]
    found = np.empty(((width + 1) * (width + 2) // 2, len(table)))
    found[0], columns = 1, found[1 : (start := width + 1)]
    columns[:] = table.T
    columns -= np.reshape(centre, (-1, 1))
    columns *= 1 / np.reshape(spread, (-1, 1))
    for j in range(1, width + 1):
        np.multiply(found[j], found[j : width + 1], out=found[start : (start := start + width + 1 - j)])
    return found


def _by_polynomials(coefficients: np.ndarray, centre: Any, spread: Any, block: Block) -> tuple[np.ndarray, float]:
    """Each class's sums of the monomials, and the sum of the rows' log-normalisers."""
    monomials = _monomials(_table(block), centre, spread)
    terms = coefficients @ monomials
    terms -= (shift := terms.max(axis=0))
    whole = np.exp(terms, out=terms).sum(axis=0)
    terms *= 1 / whole if block.weights is None else block.weights / whole
    return terms @ monomials.T, block.sum(np.log(whole) + shift)


def _from_monomials(sums: np.ndarray, log_total: float, centre: Any, spread: Any) -> Scatter:
    width, (left, right) = len(centre), np.triu_indices(len(centre))
    weights, squares = sums[:, 0], np.empty((len(sums), width, width))
    means = sums[:, 1 : width + 1] / np.maximum(weights, TINY)[:, None]
    squares[:, left, right] = squares[:, right, left] = sums[:, width + 1 :]
    squares -= weights[:, None, None] * means[:, :, None] * means[:, None, :]
    return Scatter(weights, centre + spread * means, squares * spread * spread[:, None], log_total)
