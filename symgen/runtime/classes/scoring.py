"""Every class's log-density for a block of rows: by one matrix product, wherever that keeps the digits."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, cached_property
from typing import Any

import numpy as np

from symgen.runtime.classes.kernels import ClassKernels, Params, Separated
from symgen.runtime.data.passes import backend
from symgen.runtime.data.rows import BLOCK_ROWS, Block, Rows, less_row
from symgen.runtime.data.sparse_rows import SparseRows
from symgen.runtime.errors import RowError
from symgen.runtime.numerics.accuracy import accurate_rows
from symgen.runtime.numerics.quick import exp_in_place

_MOST_CANCELLATION = 1e5
"""Scores from larger parts than this would be off by more than about 1e-11."""
MOST_ROUGH_CANCELLATION = 1e12
"""For scores that only choose rows."""
_WIDEST_OUTER = 16
"""Beyond it, a row's products take longer to form than each class's density takes."""
_LEAST_SCORED_ROWS, _MOST_SCORES = 512, 2**21
_MOST_IN_TURN = 4
"""Classes. SciPy multiplies a sparse matrix by one vector four times as fast as by two."""
upper_indices = cache(np.triu_indices)


def stacked_coefficients(
    kernels: ClassKernels, params: Params, constants: Sequence[Any], shapes: Sequence[tuple[int, ...]]
) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each term, by class: the coefficients of its entries, and those of its square."""

    def flat(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        own = values.reshape(len(values), *[1] * (len(shape) + 1 - values.ndim), *values.shape[1:])
        return (own + np.zeros(shape)).reshape(len(values), -1)

    assert kernels.separated
    each = zip(
        kernels.of_each(kernels.separated.coefficients, params, (), constants),
        kernels.separated.squares,
        shapes,
        strict=True,
    )
    return [
        (flat(own, shape), curves if square == "outer" else flat(curves, shape))
        for (own, curves), square, shape in each
    ]


def upper_products(entries: np.ndarray) -> np.ndarray:
    """In the order of np.triu_indices."""
    count = len(entries)
    products, start = np.empty((count * (count + 1) // 2, entries.shape[1])), 0
    for j in range(count):
        np.multiply(entries[j], entries[j:], out=products[start : (start := start + count - j)])
    return products


def _conditions(matrices: np.ndarray) -> Any:
    """How far a quadratic form cancels along its long axis, as when one class spans two far groups."""
    try:
        return abs(np.einsum("kjj,kjj->k", matrices, np.linalg.inv(matrices)))
    except np.linalg.LinAlgError:  # Some entry is not squared at all.
        return 0.0


class Scorer:
    """Its features are the terms of the data and their squares. A term that is squared is centred on one row.

    With `relative`, scores may be off by what is the same for all classes. Else only the base is left out.
    """

    def __init__(
        self,
        kernels: ClassKernels,
        params: Params,
        constants: Sequence[Any],
        reference: Block,
        relative: bool = False,
        most_cancellation: float = _MOST_CANCELLATION,
    ) -> None:
        self._probes = reference
        if SparseRows in map(type, reference.columns):
            reference = Block([np.asarray(column[:1]) for column in reference.columns], None, 1, 0, None)
        self.kernels, self.constants, self.reference = kernels, constants, reference
        self._params, self._count, self._relative = params, kernels.count(params), relative
        self.squares: list[str] = []
        self._most_cancellation = most_cancellation
        self._apart: list[int] = []
        """The classes whose products would lose too many digits, and which the formula scores."""
        self._weights: list[np.ndarray] = []
        self._separated: Separated | None = None
        self._barriers: tuple[np.ndarray, np.ndarray] | None = None
        """A row is impossible for a class where its product with the first exceeds the second."""
        if kernels.separated and not (kernels.separated.one_hot or kernels.moving_support):
            self._terms = kernels.separated.terms(*reference.columns, *constants)
            self._separated = kernels.separated if self._linearised(kernels.separated, relative) else None

    @cached_property
    def members(self) -> list[tuple[Any, ...]]:
        return self.kernels.members(self._params)

    def _linearised(self, separated: Separated, relative: bool) -> bool:
        coefficients = stacked_coefficients(
            self.kernels, self._params, self.constants, [t.shape[1:] for t in self._terms]
        )
        is_plain = separated.plain == self.kernels.kernels.columns and list(separated.squares) == [""]
        if is_plain and np.isinf(coefficients[0][0]).any():
            return self._barred(separated, coefficients[0][0])
        columns = [column[:1] for column in self.reference.columns]
        if self.kernels.kernels.cancels and not self.kernels.are_moderate(self._params):
            bias = self.log_densities(Block(columns, None, 1, 0, None))[:, 0]
        else:
            bias = self.kernels.of_each(self.kernels.kernels.log_density, self._params, columns, self.constants).ravel()
        bias = bias - separated.base(*columns, *self.constants)
        size = abs(bias)
        for (gradients, curves), term, square in zip(coefficients, self._terms, separated.squares, strict=True):
            centre = term[0].ravel()
            if square:
                diagonal = curves if square == "each" else np.diagonal(curves, axis1=1, axis2=2)
                size = size + np.sqrt(abs(diagonal)) @ abs(centre)
                gradients = gradients + 2 * (curves * centre if square == "each" else curves @ centre)
            if not square or (relative and (curves == curves[0]).all()):
                size, bias = size + abs(gradients) @ abs(centre), bias - gradients @ centre
                self.squares.append("")
                self._weights.append(gradients)
                continue
            if square == "outer":
                if len(centre) > _WIDEST_OUTER:
                    return False
                size = size + (_conditions(curves) if self._most_cancellation <= _MOST_CANCELLATION else 0)
                first, second = upper_indices(len(centre))
                curves = curves[:, first, second] * np.where(first == second, 1, 2)
            self.squares.append(square)
            self._weights += [gradients, curves]
        self._bias, self._apart = bias[:, None], np.flatnonzero(size > self._most_cancellation).tolist()
        is_finite = all(np.isfinite(part.sum()) for part in (size, *self._weights))
        return is_finite and len(self._apart) <= (0 if relative else len(size) // 2)

    def _barred(self, separated: Separated, gradients: np.ndarray) -> bool:
        """An infinite coefficient, as from a probability of zero, holds its entry to one end of the support."""
        family, (column,) = self.kernels.kernels, self.reference.columns
        (allowed,) = family.widest_support(column, *self.constants)
        if np.ndim(allowed.low) or np.ndim(allowed.high):
            return False
        signs, finite = (
            np.where(np.isinf(gradients), -np.sign(gradients), 0),
            np.where(np.isinf(gradients), 0, gradients),
        )
        rows = np.select([signs > 0, signs < 0], [allowed.low, allowed.high], column[0].ravel())
        logliks = [
            family.log_density(row, *member, *self.constants) - separated.base(row, *self.constants)
            for row, member in zip(rows.reshape(len(rows), 1, *column.shape[1:]), self.members, strict=True)
        ]
        self.squares, self._weights = [""], [finite]
        self._bias = (np.ravel(logliks) - np.vecdot(finite, rows))[:, None]
        self._barriers = signs, np.vecdot(signs, rows)[:, None]
        # The product is exact for whole numbers.
        size = abs(self._bias) + np.vecdot(abs(finite), abs(rows))[:, None]
        return bool(allowed.step == 1 and allowed.low % 1 == 0 and size.max() <= _MOST_CANCELLATION)

    @property
    def is_linear(self) -> bool:
        """Whether scores are one product, and leave out the base."""
        return self._separated is not None

    @property
    def shows_bad_values(self) -> bool:
        """Whether a score is not finite just where a value is not."""
        return self.is_linear and not (self._barriers or self._apart)

    def in_cache(self, rows: Rows) -> Rows:
        """In blocks so short that their features and scores stay in the cache."""
        np.setbufsize(1024)  # NumPy copies axes that are shorter than its buffer. The caller's errstate restores it.
        if rows.is_sparse or type(rows) is Rows and len(rows) <= _LEAST_SCORED_ROWS:
            return rows
        if self._apart:
            return self.class_by_class(rows)
        if self.is_linear and not any(self.squares):  # No features are made, so longer calls cost nothing.
            return replace(
                rows, block_rows=min(2 * rows.block_length, max(BLOCK_ROWS // self._count, _LEAST_SCORED_ROWS))
            )
        width = self._count + sum(weights.shape[1] for weights in self._weights) * self.is_linear
        return replace(rows, block_rows=min(rows.block_length, max(2 * BLOCK_ROWS // width, _LEAST_SCORED_ROWS)))

    def class_by_class(self, rows: Rows) -> Rows:
        """In blocks that repay Python's calls for each class."""
        length = min(BLOCK_ROWS // 8, max(_MOST_SCORES // self._count, _LEAST_SCORED_ROWS))
        return rows if rows.is_sparse else replace(rows, block_rows=max(length, rows.block_rows or 0))

    def pieces(self, block: Block) -> list[np.ndarray] | None:
        """For each term its entries, and then those of its square if it has one. Rows run along the last axis.

        A sparse piece stays by rows, as SciPy would copy its transpose.
        """
        if self._separated is None:
            return None
        pieces = []
        for k, term in enumerate(self._separated.terms(*block.columns, *self.constants)):
            entries = term.reshape(len(block), -1)
            if not self.squares[k]:
                pieces.append(entries.as_csr() if isinstance(entries, SparseRows) else entries.T)
            elif entries.shape[1] > _WIDEST_OUTER:
                pieces += [(centred := less_row(entries, self.origin(k)[1]).T), np.square(centred)]
            else:
                centred = entries.T.copy()
                centred -= self.origin(k)[1][:, None]
                pieces += [centred, np.square(centred) if self.squares[k] == "each" else upper_products(centred)]
        return pieces

    def origin(self, place: int) -> tuple[tuple[int, ...], np.ndarray]:
        """A term's shape in one row, and the entries that it is centred on."""
        return self._terms[place].shape[1:], self._terms[place][0].ravel()

    def place_of_square(self, term: Callable[..., Any]) -> int | None:
        """Which of the squared terms a function of the columns is."""
        values = term(*self.reference.columns)
        squared = (k for k, square in enumerate(self.squares) if square and self.is_linear)
        return next((k for k in squared if np.array_equal(self._terms[k], values)), None)

    def scores(self, block: Block, pieces: list[np.ndarray] | None = None) -> np.ndarray:
        """A row for each class."""
        if (pieces := pieces or self.pieces(block)) is None:
            return self.log_densities(block)
        scores, parts = self._bias, list(zip(self._weights, pieces, strict=True))
        is_plain = all(isinstance(piece, np.ndarray) and piece.flags.c_contiguous for piece in pieces)
        if is_plain and sum(map(len, pieces)) < 2 * len(scores):  # Copying the features costs less than adding scores.
            scores, parts = self._joined @ np.concatenate([*pieces, np.ones((1, len(block)))]), []
        for k, (weights, piece) in enumerate(parts):
            is_sparse = not isinstance(piece, np.ndarray)
            if by_row := is_sparse and self._relative and 1 < self._count <= _MOST_IN_TURN:
                part = np.array([*(piece @ own for own in self._less_last[k]), np.zeros(len(block))])
            # A narrow product is twice as fast when both its factors are stored by rows.
            elif by_row := is_sparse or (len(piece) > 1 and not piece.flags.c_contiguous):
                part = ((piece if is_sparse else piece.T) @ self._by_rows[k]).T
            else:
                part = weights * piece if len(piece) == 1 else weights @ piece
            scores = np.add(part, scores, out=None if by_row else part, order="C")
        if self._apart:
            members = [self.members[k] for k in self._apart]
            scores[self._apart] = log_densities(self.kernels, members, self.constants, block) - self.base(block)
        if self._barriers:
            entries = pieces[0] if isinstance(pieces[0], np.ndarray) else pieces[0].T
            scores[self._barriers[0] @ entries > self._barriers[1]] = -np.inf
        return scores

    @cached_property
    def _joined(self) -> np.ndarray:
        return np.concatenate([*self._weights, self._bias], axis=1)

    @cached_property
    def _less_last(self) -> list[np.ndarray]:
        return [weights[:-1] - weights[-1] for weights in self._weights]

    @cached_property
    def _by_rows(self) -> list[np.ndarray]:
        return [weights.T.copy() for weights in self._weights]

    def fused(self, rows: Rows) -> Callable[[Block], np.ndarray | None] | None:
        """Relative scores and the check of the support in one loop. A block that fails the check gets None."""
        family, separated = self.kernels.kernels, self._separated
        if not separated or self._barriers or separated.plain != family.columns or self.squares not in ([""], ["each"]):
            return None
        (allowed,) = family.widest_support(*self.reference.columns, *self.constants)
        is_simple = not (np.ndim(allowed.low) or np.ndim(allowed.high) or allowed.circular or family.data_constraints)
        if not (is_simple and (allowed.step is None or (allowed.step == 1 and allowed.low % 1 == 0))):
            return None
        if rows.is_sparse or (loop := backend().fused_scores(rows.size)) is None:
            return None
        low = allowed.low if allowed.ends[0] == "[" else np.nextafter(allowed.low, np.inf)
        high = allowed.high if allowed.ends[1] == "]" else np.nextafter(allowed.high, -np.inf)
        gradients, curves, *_ = (*self._weights, np.empty((0, 1)))
        arguments = (
            self.origin(0)[1].copy(),
            gradients,
            curves,
            self._bias.ravel(),
            float(low),
            float(high),
            bool(allowed.step),
        )

        def scores_of(block: Block) -> np.ndarray | None:
            entries, scores = block.columns[0].reshape(len(block), -1), np.empty((len(gradients), len(block)))
            if not entries.flags.c_contiguous:
                return None
            entries.flags.writeable = False  # It is a view. One type of array means one compilation.
            return None if loop(entries, *arguments, scores) or not np.isfinite(scores[0].sum()) else scores

        return scores_of

    @cached_property
    def at_reference(self) -> np.ndarray:
        if self.is_linear and not self._apart or not self.kernels.separated or self.kernels.moving_support:
            return self.logliks(self._probes)
        family, columns = self.kernels.kernels, self._probes.columns
        if family.cancels and not self.kernels.are_moderate(self._params) or SparseRows in map(type, columns):
            return self.logliks(self._probes)
        return np.asarray(self.kernels.of_each(family.log_density, self._params, columns, self.constants))

    def logliks(self, block: Block) -> np.ndarray:
        return self.scores(block) + self.base(block)

    def log_densities(self, block: Block) -> np.ndarray:
        return log_densities(self.kernels, self.members, self.constants, block)

    def base(self, block: Block) -> Any:
        """What `scores` leaves out of each row."""
        return self._separated.base(*block.columns, *self.constants) if self._separated else 0.0


def log_densities(
    kernels: ClassKernels, members: Sequence[Sequence[Any]], constants: Sequence[Any], block: Block
) -> np.ndarray:
    """A row for each class, straight from the formula."""
    logliks = np.empty((len(members), len(block)))
    for own, member in zip(logliks, members, strict=True):
        possible: Any = True
        if kernels.moving_support:
            ranges = kernels.kernels.support(*block.columns, *member, *constants)
            for allowed, column in zip(ranges, block.columns, strict=True):
                possible &= allowed.contains(column).reshape(len(block), -1).all(axis=1)
        own[:] = accurate_rows(kernels.kernels.log_density, block.columns, (*member, *constants), possible)
    return logliks


def highest_scores(scores: np.ndarray, block: Block, noun: str) -> np.ndarray:
    """Of each row. A row that no class allows is refused."""
    top = scores.max(axis=0)
    if not np.isfinite(top).all():
        row = int(np.argmin(np.isfinite(top)))
        problem = (
            f"every {noun} gives the data probability zero. Check the row, or smooth the estimates with a prior."
            if top[row] == -np.inf
            else f"the density of some {noun} is infinite or undefined. Correct or drop that row."
        )
        raise RowError(block.row(row), problem)
    return top


def normalise(scores: np.ndarray, block: Block, noun: str) -> np.ndarray:
    """Turn the scores into probabilities, in place. Returns the logarithm of each row's total."""
    scores -= (top := highest_scores(scores, block, noun))
    total = exp_in_place(scores).sum(axis=0)
    scores *= 1 / total
    return top + np.log(total)
