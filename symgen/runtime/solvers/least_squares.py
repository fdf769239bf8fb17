"""Least squares by column-scaled QR, gathered in one pass, and refined where the conditioning calls for it."""

from bisect import bisect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import accumulate, combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from symgen.runtime.data.rows import Block, Rows, less_row
from symgen.runtime.data.streamed import first_of
from symgen.runtime.data.summaries import (
    BEYOND_FLOATS,
    Cells,
    Centre,
    Spread,
    States,
    Summary,
    Within,
    summarise_rows,
    values_of,
)
from symgen.runtime.errors import SymgenError
from symgen.runtime.numerics.linear import require_full_rank
from symgen.runtime.numerics.quick import all_hold, extremes
from symgen.runtime.numerics.rounding import EPSILON, tracks_rounding
from symgen.runtime.numerics.tolerances import LEAST_SCALE, UNDERFLOW
from symgen.runtime.stored import stored

_ROWS_SUMMED_EXACTLY = 2**12
_CHEAPLY_REFINED, _MOST_JOINED = 50_000, 2000
_LEAST_CONDENSED = 1000
"""With so few numbers, refinement takes no time that anyone notices."""


def triangle(*parts: np.ndarray) -> np.ndarray:
    """The square R with R^T R = A^T A, for A the parts one above another."""
    rows, columns = sum(np.size(part) // part.shape[-1] for part in parts), parts[0].shape[-1]
    stacked = (
        parts[0]
        if len(parts) == 1 and rows >= columns and parts[0].ndim == 2
        else np.vstack([*parts, np.zeros((max(0, columns - rows), columns))])
    )
    return np.where(_upper(columns), linalg.lapack.dgeqrf(stacked, 64 * columns)[0][:columns], 0.0)


@lru_cache(4)
def _upper(count: int) -> np.ndarray:
    return ~np.tri(count, k=-1, dtype=bool)


@stored
class Triangle(NamedTuple):
    centre: Centre
    root: np.ndarray
    """R^T R is the covariance."""
    widths: tuple[int, ...]


class Factor(Summary):
    """The mean of some terms side by side, and a triangular factor of their covariance."""

    def __init__(self, terms: Callable[..., tuple[np.ndarray, ...]], within: Within = Summary.within) -> None:
        self.terms, self.within = terms, within

    def of(self, name: str, block: Block, spreads: dict[str, Spread]) -> Triangle:
        cells = Cells(block, self.within)
        parts = self.terms(*cells.block.columns)
        widths = tuple([1 if part.ndim == 1 else part.shape[1] for part in parts])
        if cells.block.weights is None and (found := _by_gram_matrix(parts)):
            return Triangle(*found, widths)
        spread, weights = Spread(cells, np.column_stack(parts)), cells.block.weights
        scaled = less_row(spread.deviations, spread.rest) if spread.rest.any() else spread.deviations
        if weights is None:
            root = _root(scaled) / np.sqrt(cells.total or 1)
        else:
            root = _root(scaled * np.sqrt(weights[:, None] / (cells.total or 1)))
        return Triangle(spread.centre, root, widths)

    def merged(self, name: str, first: States, second: States, both: States) -> Triangle:
        a, b = first[name], second[name]
        centre = a.centre.joined(b.centre)
        fraction, other = (np.sqrt(part.centre.share_of(centre, 0)) for part in (a, b))
        return Triangle(
            centre, triangle(fraction * a.root, other * b.root, fraction * other * b.centre.minus(a.centre)), a.widths
        )

    def value(self, state: Triangle) -> "Moments":
        return Moments(self, state.centre.near + state.centre.rest, state.root, state.widths)


def _by_gram_matrix(parts: Sequence[Any]) -> tuple[Centre, np.ndarray] | None:
    """The mean and the root in one copy, about the mean of a few rows. None unless that is near enough to the mean."""
    if (count := len(parts[0])) < 2 or any(type(part) is not np.ndarray for part in parts):
        return None
    tables = [part.reshape(count, -1) for part in parts]
    tables = [np.concatenate(tables, axis=1, dtype=float)] if count * len(tables) < _MOST_JOINED else tables
    origins = []
    for k, table in enumerate(tables):
        few = table[:: count // 64 + 1]
        origins.append(few[0] + np.add.reduce(few - few[0]) / len(few))  # A constant column becomes exactly zero.
        tables[k] = less_row(table, origins[k])
    origin, ones, ends = np.concatenate(origins), np.ones(count), [0, *accumulate(map(len, origins))]
    shift, gram = np.concatenate([ones @ table for table in tables]) / count, np.empty((ends[-1], ends[-1]))
    for j, k in combinations_with_replacement(range(len(tables)), 2):
        own, other = slice(ends[j], ends[j + 1]), slice(ends[k], ends[k + 1])
        gram[own, other] = product = tables[j].T @ tables[k]
        gram[other, own] = product.T
    covariance = gram / count - shift[:, None] * shift
    if not all_hold(shift * shift <= covariance.diagonal()) or (root := _cholesky_root(covariance)) is None:
        return None
    for k in (gram.diagonal() == 0).nonzero()[0].tolist():  # Its squares may only have underflowed.
        if np.count_nonzero(tables[j := bisect(ends, k) - 1][:, k - ends[j]]):
            return None
    return Centre(count, near := origin + shift, shift - (near - origin)), root


def _cholesky_root(gram: np.ndarray) -> np.ndarray | None:
    """Well-conditioned columns lose nothing through their Gram matrix, which is several times faster than QR."""
    scale = np.sqrt(gram.diagonal())
    units = scale + (scale == 0)
    least, most = extremes(units)
    if not (least > LEAST_SCALE and most < 1e140):
        return None
    correlation = gram / units / units[:, None]
    np.fill_diagonal(correlation, 1 - 1e-3)
    if linalg.lapack.dpotrf(correlation)[1]:
        return None
    np.fill_diagonal(correlation, 1)
    return linalg.lapack.dpotrf(correlation)[0] * scale


def _root(deviations: np.ndarray) -> np.ndarray:
    root = _cholesky_root(gram := deviations.T @ deviations)
    return triangle(deviations) if root is None or np.count_nonzero(deviations[:, gram.diagonal() == 0]) else root


@dataclass(frozen=True)
class Moments:
    factor: Factor
    mean: np.ndarray
    root: np.ndarray
    widths: tuple[int, ...]

    @cached_property
    def stacked(self) -> np.ndarray:
        """The mean above the factor: a root of the terms' mean products."""
        return np.concatenate([self.mean[None], self.root])

    @cached_property
    def _stand_ins(self) -> list[np.ndarray]:
        spread = np.sqrt(len(self.root)) * self.root
        return np.split(self.mean + np.vstack([spread, -spread]), np.cumsum(self.widths)[:-1], axis=1)

    def as_rows(self, *are_vectors: bool) -> Rows:
        """A few rows of the terms that have this mean and covariance."""
        columns = (own if is_vector else own[:, 0] for own, is_vector in zip(self._stand_ins, are_vectors, strict=True))
        return Rows(tuple(columns), None, True)

    def positions(self, terms: Sequence[int]) -> list[int]:
        starts = [0, *accumulate(self.widths)]
        return [k for term in terms for k in range(starts[term], starts[term + 1])]


def moments_of(rows: Rows, terms: Callable[..., tuple[np.ndarray, ...]]) -> Moments:
    summaries = {"terms": Factor(terms)}
    return values_of(summaries, summarise_rows(summaries, rows)[1])["terms"]


def condensed(rows: Rows) -> Rows:
    """For a search whose objective is a mean of quadratics in the columns: a few rows with the same moments."""
    if len(rows) < _LEAST_CONDENSED:
        return rows.prepared(lambda *columns: columns)
    shapes = first_of(replace(rows, block_rows=16), lambda block: [column.shape[1:] for column in block.columns])
    if rows.is_sparse or len(rows) < 8 * sum(map(sum, shapes)):
        return rows.prepared(lambda *columns: columns)
    return moments_of(rows, lambda *columns: columns).as_rows(*map(bool, shapes))


@tracks_rounding
def mean_square(moments: Moments, constant: Any, *coefficients: Any) -> Any:
    """The mean of r**2, or of r r^T, for r = constant + each coefficient times its term. Zero if it is all rounding."""
    outputs = constant.size if isinstance(constant, np.ndarray) else 1
    combination = np.concatenate([np.asarray(part).reshape(outputs, -1) for part in coefficients], axis=1).T
    residual, sizes = moments.stacked.dot(combination), abs(moments.stacked).dot(abs(combination))
    residual[0] += constant
    square = residual.T @ residual
    least, most = extremes(square.diagonal())
    if not (UNDERFLOW < least > 1e-25 * np.vdot(sizes, sizes) and most < np.inf):
        residual[:, np.hypot.reduce(residual) <= 4 * EPSILON * np.hypot.reduce(sizes)] = 0
        square = residual.T @ residual
        _require_in_range(square, residual)
    return square if np.ndim(constant) else square[0, 0]


def _require_in_range(square: np.ndarray, residual: np.ndarray) -> None:
    is_too_large = not np.isfinite(square).all() and np.isfinite(residual).all()
    if is_too_large or (residual.any(axis=0) & (square.diagonal() < UNDERFLOW)).any():
        raise SymgenError(BEYOND_FLOATS.format("small" if np.isfinite(square).all() else "large"))


def least_squares(
    moments: Moments,
    rows: Rows | None,
    design: Sequence[int],
    target: int,
    intercept: bool,
    names: Sequence[str],
    refusal: str,
) -> np.ndarray:
    """A row of coefficients for each design column. With `intercept`, a column of ones comes first."""
    inputs, outputs = moments.positions(design), moments.positions([target])
    full = moments.stacked.take(inputs + outputs, axis=1)
    if intercept:
        full, names = np.column_stack([np.eye(len(full), 1), full]), ["the intercept", *names]
    count = full.shape[1] - len(outputs)
    reduced = triangle(full)
    root = reduced[:count, :count]
    condition = require_full_rank(root, names, refusal)
    coefficients = linalg.lapack.dtrtrs(root, reduced[:count, count:])[0]
    misfit = np.linalg.norm(reduced[count:, count:]) / (np.linalg.norm(reduced[:count, count:]) or 1)
    allowed, sizes = 1e-12, abs(coefficients.T) * np.hypot.reduce(root)
    if rows is not None and len(rows) * count <= _CHEAPLY_REFINED:  # Then the least coefficient keeps its digits too.
        allowed = np.fmax(1e-13 * sizes.min() / sizes.max(), 0) * (misfit > 1e-3)
    if rows is not None and (error := EPSILON * condition * (1 + condition * misfit)) > allowed:
        depth = 1 if error < 1e4 * allowed else 3
        for _ in range(4):
            pull = _exact_pull(rows, moments.factor, design, target, coefficients, intercept, depth)
            change = np.nan_to_num(linalg.cho_solve((root, False), pull, check_finite=False), posinf=0, neginf=0)
            coefficients = coefficients + change
            if (abs(change) * condition <= 1e-3 * abs(coefficients)).all():
                break
    return coefficients


def _exact_pull(
    rows: Rows, factor: Factor, design: Sequence[int], target: int, w: np.ndarray, intercept: bool, depth: int
) -> np.ndarray:
    """The mean of x (y - x^T w), with 20 more bits for each `depth`: it is the small difference of large terms."""

    def of_block(block: Block) -> tuple[list[np.ndarray], float]:
        block = Cells(block, factor.within).block
        parts = factor.terms(*block.columns)
        x = np.column_stack([*[np.ones(len(block))] * intercept, *(parts[k] for k in design)]).T.copy()
        units = _powers_above(x)
        slices = _sliced(x / units, 1.0, depth)
        fitted = _sliced_products(-(w * units).T, slices, depth)
        residual, rest = _exact_sum(np.concatenate([parts[target].reshape(1, len(block), -1).mT, fitted]))
        if block.weights is not None:
            residual, extra = _exact_product(residual, block.weights)
            rest = rest * block.weights + extra
        pulls = np.concatenate([_sliced_products(residual, slices.mT, depth), rest @ slices.mT])
        return [units * own.T for own in _exact_sum(pulls)], block.total

    pulls, total = replace(rows, block_rows=_ROWS_SUMMED_EXACTLY).reduce(
        of_block, lambda a, b: ([*_exact_sum(np.array(a[0] + b[0]))], a[1] + b[1])
    )
    return np.add(*_exact_sum(np.array(pulls))) / total


def _powers_above(matrix: np.ndarray) -> np.ndarray:
    """Of two, for each row."""
    return np.ldexp(1.0, np.frexp(abs(matrix).max(axis=1, keepdims=True, initial=0))[1])


def _sliced(matrix: np.ndarray, units: Any, depth: int) -> np.ndarray:
    """Parts that add up to it. All but the last are 20 bits on a grid, so BLAS sums their products exactly (Ozaki)."""
    slices = np.empty((depth + 1, *matrix.shape))
    for k in range(depth):
        shift = units * 1.5 * 2.0 ** (32 - 20 * k)
        np.subtract(matrix + shift, shift, out=slices[k])
        matrix = np.subtract(matrix, slices[k], out=slices[-1])
    return slices


def _sliced_products(left: np.ndarray, slices: np.ndarray, depth: int) -> np.ndarray:
    """Terms that add up to the matrix product."""
    own = _sliced(left, _powers_above(left), depth)
    return (own.reshape(-1, left.shape[1]) @ slices).reshape((depth + 1) ** 2, len(left), slices.shape[2])


def _exact_product(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rounded product and what rounding lost, by Dekker's splitting."""
    a_high, b_high = (part * 134217729.0 - (part * 134217729.0 - part) for part in (a, b))
    a_low, b_low, product = a - a_high, b - b_high, a * b
    return product, ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low


def _exact_sum(terms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Along the first axis: the rounded sum and what rounding lost."""
    lost = np.zeros(terms.shape[1:])
    while len(terms) > 1:
        half = len(terms) // 2
        a, b = terms[:half], terms[half : 2 * half]
        total = a + b
        from_b = total - a
        lost = lost + ((a - (total - from_b)) + (b - from_b)).sum(axis=0)
        terms = np.concatenate([total, terms[2 * half :]])
    return terms.sum(axis=0), lost
