"""A family at given parameters: its draws, its distribution function and its quantiles."""

import warnings
from collections.abc import Callable, Iterator
from numbers import Real
from types import SimpleNamespace
from typing import Any

import numpy as np

from symgen.runtime.data.reading import Sample, check_covariates
from symgen.runtime.distributions.scalar import ContinuousDistribution, DiscreteDistribution, distribution_on
from symgen.runtime.distributions.vector_draws import VectorDensity
from symgen.runtime.errors import SymgenError, require
from symgen.runtime.kernels import Kernels
from symgen.runtime.numerics.tolerances import INTEGRAL_ERROR, LEVEL_SLACK, MASS_ERROR, NO_MASS
from symgen.runtime.ranges import Range

_DISTRIBUTIONS_AT_ONCE = 64
_POINTS_AT_ONCE = 2**13
_DRAWS_WORTH_A_TABLE = 500_000
_MOST_TABLE_CALLS = 15_000


class FrozenDistribution:
    """One distribution for each row of covariates, or just one where there are none."""

    def __init__(self, kernels: Kernels, sample: Sample) -> None:
        require(
            kernels.normalised,
            f"{kernels.title} is declared with normalised=False, so it is no distribution, and has no draws, cdf or "
            "quantiles. Declare the density of the data themselves.",
        )
        self._kernels, self._constants = kernels, (*sample.params, *sample.constants)
        layouts = [kernels.layouts[name] for name in kernels.data]
        self._shapes = [sample.shape_of(kernels, name) for name in kernels.data]
        self._labels = [sample.axes.categories.get(layout.categories or "") for layout in layouts]
        self._sample, self._given = sample, self._covariates(sample)
        self.rows = len(self._given[0]) if kernels.given else 1

    def cdf(self, points: np.ndarray) -> np.ndarray:
        require(not np.isnan(points).any(), "cdf was given a missing value. Pass numbers.")
        return self._each(points, lambda distribution, which, part: distribution.cdf(which, part))

    def quantile(self, levels: np.ndarray) -> np.ndarray:
        require(((levels >= 0) & (levels <= 1)).all(), "A quantile's level is a probability. Pass values in [0, 1].")
        return self._each(levels, lambda distribution, which, part: distribution.quantile(which, part))

    def draws(self, count: int, random: np.random.Generator) -> Any:
        require(
            self.rows in (1, count),
            f"There are {self.rows} rows of covariates, and {count} draws were asked for. Leave the number out, "
            "for one draw a row.",
        )
        if self._shapes == [()]:
            levels = random.uniform(2.0**-60, 1, count)
            flat = self._tabulated(levels) if count >= _DRAWS_WORTH_A_TABLE and self.rows == 1 else None
            flat = (
                self._each(levels, lambda distribution, *at: distribution.quantile(*at), True) if flat is None else flat
            )[:, None]
        else:
            assert self._kernels.draw_vectors
            flat = self._kernels.draw_vectors(self._vector_density(), np.arange(count) % self.rows, random)
        columns = [
            labels[column] if labels is not None else _whole_if_lattice(column, allowed)
            for column, labels, allowed in zip(self._columns(flat), self._labels, self.supports(), strict=True)
        ]
        return columns[0] if len(columns) == 1 else dict(zip(self._kernels.data, columns, strict=True))

    def nodes(self, fineness: int = 1) -> Iterator[tuple[np.ndarray, list[np.ndarray], np.ndarray]]:
        """For expectations over one observed number: whose covariates each node has, its columns, and its mass."""
        for start, distribution in self._distributions():
            points, masses = distribution.nodes(fineness)
            kept = masses > NO_MASS
            which = np.nonzero(kept)[0] + start
            yield which, [*self._columns(points[kept][:, None]), *(c[which] for c in self._given)], masses[kept]

    def _covariates(self, sample: Sample) -> list[np.ndarray]:
        kernels, blocks = self._kernels, list(sample.rows.blocks()) if self._kernels.given else []
        require(blocks or not kernels.given, "The covariates have no rows. Pass at least one.")
        for block in blocks:
            check_covariates(kernels, sample, block)
        return [np.concatenate(parts) for parts in zip(*(block.columns for block in blocks), strict=True)]

    def supports(self) -> list[Range]:
        """Of each observed variable. Labels are their codes."""
        blanks = [np.zeros((self.rows, *shape)) for shape in self._shapes]
        ranges = self._kernels.support(*blanks, *self._given, *self._constants)
        return [
            allowed if labels is None else Range(0, len(labels) - 1, "[]", 1)
            for allowed, labels in zip(ranges, self._labels, strict=False)
        ]

    def _columns(self, flat: np.ndarray) -> list[np.ndarray]:
        parts = np.split(flat, np.cumsum([np.prod(shape, dtype=int) for shape in self._shapes])[:-1], axis=1)
        return [
            part.reshape(len(flat), *shape).astype(float if labels is None else np.intp, copy=False)
            for part, shape, labels in zip(parts, self._shapes, self._labels, strict=True)
        ]

    def _log_density(self, which: np.ndarray, flat: np.ndarray) -> np.ndarray:
        given = (column[which] for column in self._given)
        return self._kernels.log_density(*self._columns(flat), *given, *self._constants) + np.zeros(len(flat))

    def _vector_density(self) -> VectorDensity:
        kernels = self._kernels

        def meets_constraints(which: np.ndarray, flat: np.ndarray) -> bool:
            columns = (*self._columns(flat), *(column[which] for column in self._given))
            ranges = kernels.support(*columns, *self._constants)
            tests = kernels.constraints_met(columns, self._sample.constants)
            return all(map(np.all, tests.values())) and all(map(Range.contains_all, ranges, columns))

        ranges = [
            allowed.at((slice(None), *place), (self.rows, *shape))
            for allowed, shape in zip(self.supports(), self._shapes, strict=True)
            for place in np.ndindex(shape)
        ]
        hints = [np.ravel(value) for value in self._constants]
        return VectorDensity(self._log_density, ranges, meets_constraints, bool(kernels.data_constraints), hints)

    def _distributions(self) -> Iterator[tuple[int, ContinuousDistribution | DiscreteDistribution]]:
        """Each for a stretch of the rows, with the first of them."""
        support = self.supports()[0]
        for start in range(0, self.rows, _DISTRIBUTIONS_AT_ONCE):

            def log_density(which: np.ndarray, points: np.ndarray, start: int = start) -> np.ndarray:
                return self._log_density(which.ravel() + start, points.reshape(-1, 1)).reshape(points.shape)

            distribution = distribution_on(
                log_density, own := support.at((slice(start, start + _DISTRIBUTIONS_AT_ONCE),), (self.rows,))
            )
            if distribution.log_total.min() < -INTEGRAL_ERROR:
                wider = distribution_on(log_density, own, widely=True)
                distribution = (
                    wider if abs(wider.log_total).max() < abs(distribution.log_total).max() / 2 else distribution
                )
            worst = distribution.log_total[np.argmax(abs(distribution.log_total))]
            require(
                abs(worst) < MASS_ERROR,
                f"At these values the density's mass comes to {np.exp(worst):.6g} in "
                "floating point, not 1. Check the values, or change the units so that they are nearer 1.",
            )
            yield start, distribution

    def _each(self, values: np.ndarray, function: Callable[..., np.ndarray], labels_too: bool = False) -> np.ndarray:
        """A function of a distribution, at values that broadcast against the rows."""
        require(
            self._shapes == [()] and (labels_too or self._labels[0] is None),
            "cdf and quantile are for a family that observes one number; labels and vectors have no order. "
            "Use log_density or sample.",
        )
        require(
            self.rows == 1 or values.shape[-1:] in ((), (1,), (self.rows,)),
            f"There are {self.rows} rows of covariates, and the values have shape {values.shape}. Pass one value, "
            "or one for each row.",
        )
        values, which = np.broadcast_arrays(values, np.arange(self.rows) if self.rows > 1 else 0)
        results, shape, values, which = np.empty(values.size), values.shape, values.ravel(), which.ravel()
        for start, distribution in self._distributions():
            own = np.flatnonzero((which >= start) & (which < start + _DISTRIBUTIONS_AT_ONCE))
            for part in np.array_split(own, len(own) // _POINTS_AT_ONCE + 1):
                results[part] = function(distribution, which[part] - start, values[part])
        return results.reshape(shape)[()]

    def _tabulated(self, levels: np.ndarray) -> np.ndarray | None:
        """Quantiles from SciPy's polynomial inverse, which is slow to set up and fast to use. None if it is off."""
        from scipy.stats import sampling  # noqa: PLC0415 - it takes longer to import than most calls take in all.

        distribution, first = next(self._distributions())[1], np.zeros(1, int)
        if not isinstance(distribution, ContinuousDistribution):
            return None
        probes = np.linspace(LEVEL_SLACK, 1 - LEVEL_SLACK, 201)
        places = distribution.quantile_on_transform(np.zeros(len(probes), int), probes)
        calls = iter(range(_MOST_TABLE_CALLS))

        def pdf(t: float) -> float:
            if next(calls, None) is None:  # SciPy would chase the rounding in a density for ever.
                raise TimeoutError
            return distribution.density_on_transform(first, t)[0]

        try:
            with warnings.catch_warnings(action="ignore"):
                table = sampling.NumericalInversePolynomial(
                    SimpleNamespace(pdf=pdf), center=0.0, domain=places[[0, -1]]
                )
        except (sampling.UNURANError, TimeoutError):
            return None
        missed = distribution.cdf_on_transform(np.zeros(len(probes), int), table.ppf(probes)) - probes
        return distribution.point_at(0, table.ppf(levels)) if (abs(missed) < 1e-8).all() else None


def _whole_if_lattice(column: np.ndarray, allowed: Range) -> np.ndarray:
    whole = allowed.step is not None and allowed.step % 1 == 0 and (column % 1 == 0).all()
    return column.astype(np.int64) if whole and (abs(column) < 2**62).all() else column


def count_of_draws(count: Any) -> int:
    is_number = isinstance(count, Real) and not isinstance(count, bool)
    if not (is_number and count >= 0 and count % 1 == 0):
        raise SymgenError(f"The number of draws is {count!r}. Pass a whole number first, as in sample(100, ...).")
    return int(count)
