"""The exact gradient and Hessian of a mean whose parameters act through linear predictors, as matrix products."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise, product
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from symgen.runtime.data.rows import Block, Outer, Rows, added
from symgen.runtime.data.sparse_rows import SparseRows
from symgen.runtime.data.streamed import first_of

EACH, SUMMED = "each", "summed"
_PRODUCTS_AT_ONCE, _LEAST_ROWS_AT_ONCE = 2**17, 512
_MOST_DENSE_CELLS = 2**15


class LinearPredictor(NamedTuple):
    """A linear function of one parameter in each row, or with EACH one for each index along that axis."""

    parameter: int
    axes: tuple[Any, ...] = ()
    """For each of the parameter's: EACH, SUMMED against the covariates, or the code that each row looks up."""
    covariates: Any = None


RowDerivatives = Callable[..., tuple[Sequence[LinearPredictor], Sequence[Any], Sequence[Sequence[Any]]]]
"""From the columns to the predictors, a row's derivative in each, and the lower triangle of its second derivatives."""


class Narrowed(NamedTuple):
    """Rows, with the only entries in which derivatives are wanted. Any parameter that is a number is wanted too."""

    rows: Rows
    is_wanted: np.ndarray

    def means(self, terms: Callable[..., tuple[Any, ...]]) -> list[Any]:
        return self.rows.means(terms)


class Rooted(NamedTuple):
    """Rows of which a root of minus the Hessian is wanted, with a column for each row and predictor."""

    block: Block


def through_predictors(rows: Rows | Block | Narrowed | Rooted, of_row: RowDerivatives, *params: Any) -> Any:
    """The gradient and Hessian, in all the entries of the parameters, one after another.

    Of a Block, each row's own gradient instead, or None unless every predictor is plain.
    """
    shapes = [np.shape(value) for value in params]
    starts = [0, *accumulate(map(math.prod, shapes))]
    if isinstance(rows, Block):
        return _row_gradients(*of_row(*rows.columns)[:2], starts, len(rows))
    if isinstance(rows, Rooted):
        return _hessian_root(rows.block, of_row, starts)
    if isinstance(rows, Narrowed):
        return _narrowed(*rows, of_row, params, starts)

    def of_block(block: Block) -> tuple[Any, list[Any]]:
        """Where each sum goes, which is the same for every block, and the sums."""
        predictors, firsts, seconds = of_row(*block.columns)
        kind: Any = _PlainDesign if all(map(_PlainDesign.suits, predictors)) else _Design
        designs, places, pairs, sums, products = [], [], [], [], []
        for a, own in enumerate(predictors):
            designs.append(design := kind(own, shapes[own.parameter], block))
            places.append(design.places_from(starts[own.parameter]))
            sums.append(design.weighed(firsts[a]))
            for b, second in enumerate(seconds[a]):
                if second is not None:
                    pairs.append((a, b))
                    products.append(design.crossed(designs[b], second))
        return (places, pairs), [block.total, *sums, *products]

    if len(rows) > _LEAST_ROWS_AT_ONCE and not rows.is_sparse:
        rows = replace(
            rows, block_rows=min(rows.block_length, max(_PRODUCTS_AT_ONCE // starts[-1], _LEAST_ROWS_AT_ONCE))
        )
    (places, pairs), (total, *sums) = rows.reduce(
        of_block, lambda first, second: (first[0], added(first[1], second[1]))
    )
    gradient, hessian = np.zeros(starts[-1]), np.zeros((starts[-1], starts[-1]))
    for own, part in zip(places, sums, strict=False):
        gradient[own] += part
    for (a, b), part in zip(pairs, sums[len(places) :], strict=True):
        is_listed = type(places[a]) is np.ndarray
        hessian[places[a][:, None] if is_listed else places[a], places[b]] += part
        if a != b:
            hessian[places[b][:, None] if is_listed else places[b], places[a]] += np.asarray(part).T
    return gradient / total, hessian / total


def _narrowed(rows: Rows, is_wanted: np.ndarray, of_row: RowDerivatives, params: Any, starts: list[int]) -> Any:
    is_wanted = np.append(is_wanted, np.ones(starts[-1] - len(is_wanted), bool))
    places = [np.flatnonzero(is_wanted[start:end]) for start, end in pairwise(starts)]
    axes = first_of(replace(rows, block_rows=16), lambda block: [own.axes for own in of_row(*block.columns)[0]])
    if not all(not own or len(own) == 1 and own[0] is SUMMED for own in axes):
        gradient, hessian = through_predictors(rows, of_row, *params)
        return gradient[is_wanted], hessian[np.ix_(is_wanted, is_wanted)]

    def narrow(own: LinearPredictor) -> LinearPredictor:
        if isinstance(table := own.covariates, SparseRows):
            return own._replace(covariates=table.as_csr()[:, places[own.parameter]].toarray())
        return own._replace(covariates=table.take(places[own.parameter], -1)) if own.axes else own

    def of_fewer(*columns: Any) -> Any:
        predictors, *derivatives = of_row(*columns)
        return [*map(narrow, predictors)], *derivatives

    fewer = (own if np.ndim(value) else value for own, value in zip(places, params, strict=True))
    return through_predictors(replace(rows, block_rows=4 * _LEAST_ROWS_AT_ONCE), of_fewer, *fewer)


def _hessian_root(block: Block, of_row: RowDerivatives, starts: list[int]) -> Any:
    predictors, _, seconds = of_row(*block.columns)
    if not all(map(_PlainDesign.suits, predictors)):
        return None
    curvatures = np.zeros((len(block), len(predictors), len(predictors)))
    for a, own in enumerate(seconds):
        for b, second in enumerate(own):
            curvatures[:, a, b] = 0 if second is None else -second
    sizes, axes = np.linalg.eigh(np.nan_to_num(curvatures))
    roots = axes.T * np.sqrt(sizes.T.clip(0) * (1 if block.weights is None else block.weights) / block.total)[:, None]
    parts = [_row_gradients(predictors, own, starts, len(block)) for own in roots]
    return np.hstack(parts) if parts[1:] else parts[0]


def _row_gradients(predictors: Sequence[LinearPredictor], firsts: Sequence[Any], starts: list[int], count: int) -> Any:
    if not all(map(_PlainDesign.suits, predictors)):
        return None
    gradients, seen = np.zeros((starts[-1], count), order="F"), set()
    for own, first in zip(predictors, firsts, strict=True):
        part, table = gradients[starts[own.parameter] : starts[own.parameter + 1]], own.covariates.T if own.axes else 1
        if own.parameter in seen:
            part += first * table
        else:
            np.multiply(first, table, out=part)
        seen.add(own.parameter)
    return gradients


def assembled(firsts: Sequence[Any], seconds: Sequence[Any], *params: Any) -> tuple[np.ndarray, np.ndarray]:
    """The same from the derivatives in numbers and vectors: in each, and in each pair, row by row."""
    ends = [0, *accumulate(map(np.size, params))]
    spans = [slice(*span) if np.ndim(value) else span[0] for value, span in zip(params, pairwise(ends), strict=True)]
    gradient, hessian = np.empty(ends[-1]), np.empty((ends[-1], ends[-1]))
    for span, first in zip(spans, firsts, strict=True):
        gradient[span] = first
    for place, second in zip(product(spans, spans), seconds, strict=True):
        hessian[place] = second
    return gradient, hessian


class _PlainDesign:
    """That of a number, or of a vector times a row's dense covariates, which are used as they lie."""

    @staticmethod
    def suits(predictor: LinearPredictor) -> bool:
        if len(predictor.axes) != 1:
            return not predictor.axes
        return (
            predictor.axes[0] is SUMMED and type(predictor.covariates) is np.ndarray and predictor.covariates.ndim == 2
        )

    def __init__(self, predictor: LinearPredictor, shape: tuple[int, ...], block: Block) -> None:
        self._matrix, self._block = predictor.covariates if predictor.axes else None, block

    def places_from(self, start: int) -> slice | int:
        return start if self._matrix is None else slice(start, start + self._matrix.shape[1])

    def weighed(self, first: Any) -> np.ndarray:
        return self._block.sum(first if self._matrix is None else Outer(first, self._matrix))

    def crossed(self, other: "_PlainDesign", second: Any) -> np.ndarray:
        if self._matrix is None or other._matrix is None:
            return (other if self._matrix is None else self).weighed(second)
        return self._block.sum(Outer(second, self._matrix, other._matrix))


class _Design:
    """A predictor's coefficients in a block, with the rows along the last axis."""

    def __init__(self, predictor: LinearPredictor, shape: tuple[int, ...], block: Block) -> None:
        self._block, places = block, np.arange(math.prod(shape)).reshape(shape)
        each, summed, picked = (
            [k for k, axis in enumerate(predictor.axes) if (axis if isinstance(axis, str) else None) == kind]
            for kind in (EACH, SUMMED, None)
        )
        self.places, self._lengths = places.transpose(each + picked + summed).ravel(), [shape[k] for k in each]
        self.count, covariates = math.prod(self._lengths), predictor.covariates
        if isinstance(covariates, SparseRows) and not picked:
            self.matrix = covariates.as_csr().T
            return
        width = math.prod(shape[k] for k in summed)
        self.matrix = table = np.empty((width, len(block)))
        table.T[:] = 1.0 if covariates is None else covariates
        if picked:
            codes = [predictor.axes[k] + np.zeros(len(block), np.intp) for k in picked]
            self.matrix = _looked_up(table, codes, [shape[k] for k in picked])

    def places_from(self, start: int) -> np.ndarray:
        return start + self.places

    def _weighted(self, values: Any, lengths: Sequence[int]) -> np.ndarray:
        """With the rows last."""
        table = np.empty((*lengths, len(self._block)))
        table.transpose(-1, *range(len(lengths)))[:] = values
        return table if self._block.weights is None else table * self._block.weights

    def weighed(self, first: Any) -> np.ndarray:
        return (self.matrix @ self._weighted(first, self._lengths).T).T.ravel()

    def crossed(self, other: "_Design", second: Any) -> np.ndarray:
        left, right = self.matrix, other.matrix
        table = self._weighted(second, self._lengths + other._lengths).reshape(self.count, other.count, -1)
        found = np.empty((self.count, left.shape[0], other.count, right.shape[0]))
        for j, own in enumerate(table):
            first = j if other is self else 0
            if sparse.issparse(left) or sparse.issparse(right):
                for k in range(first, other.count):
                    part = (left * own[k]) @ right.T
                    found[j, :, k] = part.toarray() if sparse.issparse(part) else part
            else:
                scaled = (own[first:, None] * right).reshape(-1, right.shape[1])
                found[j, :, first:] = (left @ scaled.T).reshape(len(left), -1, len(right))
            if first:
                found[j, :, :first] = found[:first, :, j].transpose(2, 0, 1)
        return found.reshape(len(self.places), -1)


def _looked_up(table: np.ndarray, codes: Sequence[np.ndarray], sizes: Sequence[int]) -> Any:
    """Each row's covariates in the place that its codes pick, and zeros in the others."""
    (width, count), cells = table.shape, np.ravel_multi_index(tuple(codes), sizes)
    shape, places = (math.prod(sizes) * width, count), cells * width + np.arange(width)[:, None]
    if math.prod(shape) > _MOST_DENSE_CELLS:
        return sparse.csc_array((table.T.ravel(), places.T.ravel(), width * np.arange(count + 1)), shape)
    matrix = np.zeros(shape)
    matrix[places, np.arange(count)] = table
    return matrix
