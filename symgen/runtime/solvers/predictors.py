"""The exact gradient and Hessian of a mean whose parameters act through linear predictors, as matrix products."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from symgen.runtime.data.rows import Block, Rows, added
from symgen.runtime.data.sparse_rows import SparseRows

EACH, SUMMED = "each", "summed"
_PRODUCTS_AT_ONCE = 2**17
_MOST_DENSE_CELLS = 2**14


class LinearPredictor(NamedTuple):
    """A linear function of one parameter in each row, or with EACH one for each index along that axis."""

    parameter: int
    axes: tuple[Any, ...] = ()
    """For each of the parameter's: EACH, SUMMED against the covariates, or the code that each row looks up."""
    covariates: Any = None


RowDerivatives = Callable[..., tuple[Sequence[LinearPredictor], Sequence[Any], Sequence[Sequence[Any]]]]
"""From the columns to the predictors, a row's derivative in each, and the lower triangle of its second derivatives."""


def through_predictors(rows: Rows, of_row: RowDerivatives, *params: Any) -> tuple[np.ndarray, np.ndarray]:
    """In all the entries of the parameters, one after another."""
    shapes = [np.shape(value) for value in params]
    starts = np.cumsum([0, *map(math.prod, shapes)])
    places: dict[int, np.ndarray] = {}
    pairs: dict[tuple[int, int], None] = {}

    def of_block(block: Block) -> list[Any]:
        predictors, firsts, seconds = of_row(*block.columns)
        designs = [_Design(own, shapes[own.parameter], block) for own in predictors]
        sums = [own.weighed(first) for own, first in zip(designs, firsts, strict=True)]
        for a, (own, design) in enumerate(zip(predictors, designs, strict=True)):
            places[a] = starts[own.parameter] + design.places
            for b, second in enumerate(seconds[a]):
                if second is not None:
                    pairs[a, b] = None
                    sums.append(design.crossed(designs[b], second))
        return [block.total, *sums]

    length = min(rows.block_length, max(_PRODUCTS_AT_ONCE // starts[-1], 512))
    total, *sums = (rows if rows.is_sparse else replace(rows, block_rows=length)).reduce(of_block, added)
    gradient, hessian = np.zeros(starts[-1]), np.zeros((starts[-1], starts[-1]))
    for a, part in zip(range(len(places)), sums, strict=False):
        gradient[places[a]] += part
    for (a, b), part in zip(pairs, sums[len(places) :], strict=True):
        hessian[places[a][:, None], places[b]] += part
        if a != b:
            hessian[places[b][:, None], places[a]] += part.T
    return gradient / total, hessian / total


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
        self.matrix = table = np.broadcast_to(1.0 if covariates is None else covariates, (len(block), width)).T
        if each or picked or not table.flags.f_contiguous:
            self.matrix = table = table.copy()
        if picked:
            codes = [predictor.axes[k] + np.zeros(len(block), np.intp) for k in picked]
            self.matrix = _looked_up(table, codes, [shape[k] for k in picked])

    def _weighted(self, values: Any, lengths: Sequence[int]) -> np.ndarray:
        """With the rows last."""
        table = np.empty((*lengths, len(self._block)))
        table.transpose(-1, *range(len(lengths)))[:] = values
        return table if self._block.weights is None else table * self._block.weights

    def weighed(self, first: Any) -> np.ndarray:
        return (self.matrix @ self._weighted(first, self._lengths).T).T.ravel()

    def crossed(self, other: "_Design", second: Any) -> np.ndarray:
        left, right = self.matrix, other.matrix
        if other is self and not self._lengths and isinstance(left, np.ndarray) and np.max(second) <= 0:
            # A matrix times its own transpose takes half the work.
            if np.ndim(second) == 0 and self._block.weights is None:
                return second * (left @ left.T)
            return -((root := left * np.sqrt(-self._weighted(second, []))) @ root.T)
        table = self._weighted(second, self._lengths + other._lengths).reshape(self.count, other.count, -1)
        found = np.empty((self.count, left.shape[0], other.count, right.shape[0]))
        for j, own in enumerate(table):
            first = j if other is self else 0
            if sparse.issparse(left) or sparse.issparse(right):
                for k in range(first, other.count):
                    product = (left * own[k]) @ right.T
                    found[j, :, k] = product.toarray() if sparse.issparse(product) else product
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
