"""A family at given parameters: its draws, its distribution function and its quantiles."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial
from itertools import accumulate, pairwise
from numbers import Real
from typing import Any

import numpy as np

from symgen.runtime.data.checks import check_covariates
from symgen.runtime.data.reading import Sample
from symgen.runtime.data.rows import Rows
from symgen.runtime.distributions.lattice import DiscreteDistribution, distribution_on, tables_from_low
from symgen.runtime.distributions.scalar import ContinuousDistribution
from symgen.runtime.distributions.standard import ClosedDistribution
from symgen.runtime.distributions.vector_draws import VectorDensity
from symgen.runtime.errors import SymgenError, require
from symgen.runtime.kernels import Kernels
from symgen.runtime.numerics.accuracy import accurate_rows
from symgen.runtime.numerics.quick import all_hold, extremes, lies_between
from symgen.runtime.numerics.tolerances import INTEGRAL_CONVERGED, INTEGRAL_ERROR, MASS_ERROR, NO_MASS
from symgen.runtime.ranges import Range

_DISTRIBUTIONS_AT_ONCE, _TABLES_AT_ONCE = 64, 1024
_POINTS_AT_ONCE = 2**13


class FrozenDistribution:
    """One distribution for each row of covariates, or just one where there are none."""

    def __init__(self, kernels: Kernels, sample: Sample) -> None:
        if not kernels.normalised:
            raise SymgenError(
                f"{kernels.title} is declared with normalised=False, so it is no distribution, and has no draws, cdf "
                "or quantiles. Declare the density of the data themselves."
            )
        self._kernels, self._constants = kernels, (*sample.params, *sample.constants)
        layouts = [kernels.layouts[name] for name in kernels.data]
        self._shapes = [sample.shape_of(kernels, name) for name in kernels.data]
        self._labels = [sample.axes.categories.get(layout.categories or "") for layout in layouts]
        self._sample, self._given = sample, self._covariates(sample)
        self.rows = len(self._given[0]) if kernels.given else 1

    def cdf(self, points: np.ndarray) -> np.ndarray:
        require(not np.count_nonzero(np.isnan(points)), "cdf was given a missing value. Pass numbers.")
        return self._each(points, "cdf")

    def quantile(self, levels: np.ndarray) -> np.ndarray:
        least, most = extremes(levels) if levels.size else (0, 1)
        require(least >= 0 and most <= 1, "A quantile's level is a probability. Pass values in [0, 1].")
        return self._each(levels, "quantile")

    def draws(self, count: int, random: np.random.Generator) -> Any:
        if self.rows not in (1, count):
            raise SymgenError(
                f"There are {self.rows} rows of covariates, and {count} draws were asked for. Leave the number out, "
                "for one draw a row."
            )
        if self.closed:
            return self.closed.draws(count, random)
        if self._shapes == [()]:
            flat = self._each(random.uniform(2.0**-60, 1, count), "quantile", True)[:, None]
        else:
            assert self._kernels.draw_vectors
            flat = self._kernels.draw_vectors(self._vector_density, np.arange(count) * (self.rows > 1), random)
        columns = [
            labels[column] if labels is not None else _whole_if_lattice(column, allowed)
            for column, labels, allowed in zip(self._columns(flat), self._labels, self.supports(), strict=True)
        ]
        return columns[0] if len(columns) == 1 else dict(zip(self._kernels.data, columns, strict=True))

    def nodes(self, fineness: int = 1) -> Iterator[tuple[np.ndarray, list[np.ndarray], np.ndarray]]:
        """For expectations over one observed number: whose covariates each node has, its columns, and its mass."""
        for rows, distribution in self._distributions():
            points, masses = distribution.nodes(fineness)
            kept = masses > NO_MASS
            which = rows[np.nonzero(kept)[0]]
            yield which, [*self._columns(points[kept][:, None]), *(c[which] for c in self._given)], masses[kept]

    def _covariates(self, sample: Sample) -> list[np.ndarray]:
        if not (kernels := self._kernels).given:
            return []
        require(blocks := list(sample.rows.blocks()), "The covariates have no rows. Pass at least one.")
        for block in blocks:
            check_covariates(kernels, sample, block)
        return [np.concatenate(parts) for parts in zip(*(block.columns for block in blocks), strict=True)]

    def log_pdfs(self, which: np.ndarray, points: np.ndarray) -> np.ndarray:
        """For one observed number. `which` has each point's row of covariates."""
        which, points = np.broadcast_arrays(which, points)
        return self._log_density(which.ravel(), points.reshape(-1, 1)).reshape(points.shape)

    def supports(self) -> list[Range]:
        """Of each observed variable. Labels are their codes."""
        return self._supports

    @cached_property
    def _supports(self) -> list[Range]:
        blanks = [np.zeros((self.rows, *shape)) for shape in self._shapes]
        ranges = self._kernels.support(*blanks, *self._given, *self._constants)
        return [
            allowed if labels is None else Range(0, len(labels) - 1, "[]", 1)
            for allowed, labels in zip(ranges, self._labels, strict=False)
        ]

    def _columns(self, flat: np.ndarray) -> list[np.ndarray]:
        if len(self._shapes) == 1:
            return [
                flat.reshape(len(flat), *self._shapes[0]).astype(
                    float if self._labels[0] is None else np.intp, copy=False
                )
            ]
        parts = [flat[:, start:end] for start, end in pairwise(accumulate(map(math.prod, self._shapes), initial=0))]
        return [
            part.reshape(len(flat), *shape).astype(float if labels is None else np.intp, copy=False)
            for part, shape, labels in zip(parts, self._shapes, self._labels, strict=True)
        ]

    def _log_density(self, which: np.ndarray, flat: np.ndarray) -> np.ndarray:
        given = (column[which] for column in self._given)
        return self._kernels.log_density(*self._columns(flat), *given, *self._constants) + np.zeros(len(flat))

    def _is_allowed(self, which: np.ndarray, flat: np.ndarray) -> np.ndarray:
        """Whether each point is in the support, and meets the constraints."""
        kernels, columns = self._kernels, (*self._columns(flat), *(column[which] for column in self._given))
        tests = [*map(Range.contains, kernels.support(*columns, *self._constants), columns)]
        tests += kernels.constraints_met(columns, self._sample.constants).values()
        return np.all([test.reshape(len(flat), -1).all(axis=1) for test in tests], axis=0)

    @cached_property
    def _vector_density(self) -> VectorDensity:
        kernels = self._kernels

        def meets_constraints(which: np.ndarray, flat: np.ndarray) -> bool:
            return all_hold(self._is_allowed(which, flat))

        ranges = [
            Range(low, high, *allowed[2:])
            for allowed, shape in zip(self.supports(), self._shapes, strict=True)
            for low, high in zip(
                *(np.full((self.rows, *shape), end).reshape(self.rows, -1).T for end in allowed[:2]), strict=True
            )
        ]
        hints = [np.asarray(value).ravel() for value in self._constants]
        square = kernels.completed_square and kernels.completed_square(*self._constants)
        return VectorDensity(
            self._log_density, ranges, meets_constraints, bool(kernels.data_constraints), hints, {}, square
        )

    def _distributions(self) -> Iterator[tuple[np.ndarray, ContinuousDistribution | DiscreteDistribution]]:
        """Each for some of the rows, with their places."""
        support, places = self.supports()[0], np.arange(self.rows)
        low, high = ends = np.empty((2, self.rows))
        ends[0], ends[1] = support[:2]
        if support.step:
            is_left = np.ones(self.rows, bool)
            for start in range(0, self.rows, _TABLES_AT_ONCE):
                rows = places[start : start + _TABLES_AT_ONCE]
                for done, table in tables_from_low(
                    partial(self._log_pdfs_of, rows), Range(low[rows], high[rows], *support[2:])
                ):
                    is_left[rows[done]] = False
                    yield rows[done], table
            places = places[is_left]
        for start in range(0, len(places), _DISTRIBUTIONS_AT_ONCE):
            rows = places[start : start + _DISTRIBUTIONS_AT_ONCE]
            own = Range(low[rows], high[rows], *support[2:])
            distribution = distribution_on(log_density := partial(self._log_pdfs_of, rows), own)
            if _mass_error(distribution) <= INTEGRAL_CONVERGED:
                yield rows, distribution
                continue
            if not support.step:
                careful = partial(self._log_pdfs_near_ends, rows, own)
                if _mass_error(again := distribution_on(careful, own)) < _mass_error(distribution) / 2:
                    distribution, log_density = again, careful
            if extremes(distribution.log_total)[0] < -INTEGRAL_ERROR:
                wider = distribution_on(log_density, own, widely=True)
                distribution = wider if _mass_error(wider) < _mass_error(distribution) / 2 else distribution
            if not _mass_error(distribution) < MASS_ERROR:
                worst = distribution.log_total[abs(distribution.log_total).argmax()]
                raise SymgenError(
                    f"At these values the density's mass comes to {np.exp(worst):.6g} in "
                    "floating point, not 1. Check the values, or change the units so that they are nearer 1."
                )
            yield rows, distribution

    def _log_pdfs_of(self, rows: np.ndarray, which: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Where each row has its own line of points, its covariates are read once, and so is a line that they share."""
        if not self._given:
            return self._log_density(which, points.reshape(-1, 1)).reshape(points.shape)
        if which.ndim < 2 or any(which.strides[1:]) or self._kernels.has_sums or self._labels[0] is not None:
            return self._log_density(rows[which.ravel()], points.reshape(-1, 1)).reshape(points.shape)
        own, lines = rows[which.T[(0,) * (which.ndim - 1)]], points if points.strides[0] else points[:1]
        found = self._kernels.log_density(lines.T, *(column[own] for column in self._given), *self._constants)
        return (found + np.zeros(points.shape[::-1]) if np.shape(found) != points.shape[::-1] else found).T

    def _log_pdfs_near_ends(self, rows: np.ndarray, ends: Range, which: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Beside an end that is not zero, a term such as 1 - x/3 needs more digits than a float has."""
        found = self._log_pdfs_of(rows, which, points)
        gaps = np.minimum(points - ends.low[which], ends.high[which] - points)
        if (near := (gaps > 0) & (gaps < 1e-6 * abs(points))).any():
            columns = [points[near], *(column[rows[which[near]]] for column in self._given)]
            exact = accurate_rows(self._kernels.log_density, columns, self._constants)
            found[near] = np.where(np.isnan(exact), found[near], exact)
        return found

    @cached_property
    def closed(self) -> ClosedDistribution | None:
        if not self._kernels.standard_form:
            return None
        found = ClosedDistribution(self._kernels.standard_form(*self._given, *self._constants), self._supports[0])
        return found if found.keeps_digits() else None

    @cached_property
    def shifted(self) -> "tuple[FrozenDistribution, np.ndarray] | None":
        """Where the covariates only move the distribution: that of one row, and how far each row's is from it."""
        if self.rows == 1 or not self._kernels.location:
            return None
        locations = self._kernels.location(*self._given, *self._constants)
        row = int(np.argmin(abs(locations)))
        one = replace(self._sample, rows=Rows(tuple(column[row : row + 1] for column in self._given), None, True))
        return (
            (FrozenDistribution(self._kernels, one), locations - locations[row])
            if np.isfinite(locations).all()
            else None
        )

    @cached_property
    def _only(self) -> ContinuousDistribution | DiscreteDistribution:
        return next(self._distributions())[1]

    def _each(self, values: np.ndarray, method: str, labels_too: bool = False) -> np.ndarray:
        """A method of the distributions, at values that broadcast against the rows."""
        require(
            self._shapes == [()] and (labels_too or self._labels[0] is None),
            "cdf and quantile are for a family that observes one number; labels and vectors have no order. "
            "Use log_density or sample.",
        )
        if self.rows > 1:
            require(
                values.shape[-1:] in ((), (1,), (self.rows,)),
                f"There are {self.rows} rows of covariates, and the values have shape {values.shape}. Pass one value, "
                "or one for each row.",
            )
            values = values + np.zeros(self.rows)
        shape, values = values.shape, values.reshape(-1, self.rows)
        if self.closed:
            return getattr(self.closed, method)(values).reshape(shape)[()]
        if self.rows == 1:
            return getattr(self._only, method)(0, values.ravel()).reshape(shape)[()]
        if self.shifted:
            one, shifts = self.shifted
            found = one._each(values - shifts, method) if method == "cdf" else one._each(values, method) + shifts
            return found.reshape(shape)
        results = np.empty(values.shape)
        for rows, distribution in self._distributions():
            count = len(rows)
            for first in range(0, len(values), step := _POINTS_AT_ONCE // count + 1):
                own = values[first : first + step, rows]
                found = getattr(distribution, method)(np.arange(own.size) % count, own.ravel())
                results[first : first + step, rows] = found.reshape(own.shape)
        return results.reshape(shape)


def _mass_error(distribution: ContinuousDistribution | DiscreteDistribution) -> float:
    return max(map(abs, extremes(distribution.log_total)))


def _whole_if_lattice(column: np.ndarray, allowed: Range) -> np.ndarray:
    whole = allowed.step is not None and allowed.step % 1 == 0 and all_hold(np.rint(column) == column)
    return column.astype(np.int64) if whole and (not column.size or lies_between(column, -(2**62), 2**62)) else column


def count_of_draws(count: Any) -> int:
    is_number = type(count) is int or isinstance(count, Real) and not isinstance(count, bool)
    if not (is_number and count >= 0 and count % 1 == 0):
        raise SymgenError(f"The number of draws is {count!r}. Pass a whole number first, as in sample(100, ...).")
    return int(count)
