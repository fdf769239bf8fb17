"""A fitted distribution of one number, with the methods of a frozen SciPy distribution."""

from typing import Any

import numpy as np

from symgen.runtime.data.inputs import as_numbers
from symgen.runtime.data.reading import Sample
from symgen.runtime.distributions.intervals import interval_rules
from symgen.runtime.distributions.means import conditional_means, integrated_moments
from symgen.runtime.distributions.simulation import FrozenDistribution, count_of_draws
from symgen.runtime.errors import require
from symgen.runtime.kernels import Kernels
from symgen.runtime.numerics.accuracy import accurate_rows
from symgen.runtime.numerics.tolerances import NEAR_UNDERFLOW
from symgen.runtime.ranges import Range

_LEAST_COMPLEMENT = 1e-3
"""A smaller tail is integrated, and not found as one less the rest."""


class FittedDistribution(FrozenDistribution):
    """With several rows of covariates, points and levels broadcast against them along their last axis."""

    def __init__(self, kernels: Kernels, sample: Sample) -> None:
        super().__init__(kernels, sample)
        require(
            self._shapes == [()] and self._labels[0] is None,
            "distribution() is for a family that observes one number. Use the estimator's log_density and sample.",
        )

    def __repr__(self) -> str:
        rows = f", at {self.rows} rows of covariates" if self.rows > 1 else ""
        return f"<Fitted distribution: {self._kernels.title}{rows}>"

    @np.errstate(all="ignore")
    def logpdf(self, points: Any) -> Any:
        points, which = self._paired(points)
        columns = [points.ravel(), *(column[which.ravel()] for column in self._given)]
        inside = self._kernels.support(*columns, *self._constants)[0].contains(columns[0])
        values = accurate_rows(self._kernels.log_density, columns, self._constants, inside) if points.size else points
        require(not np.isnan(values).any(), "The density is undefined at a point, or is lost to rounding. Check it.")
        return values.reshape(points.shape)[()]

    def pdf(self, points: Any) -> Any:
        return np.exp(self.logpdf(points))

    logpmf, pmf = logpdf, pdf

    @np.errstate(all="ignore")
    def cdf(self, points: Any) -> Any:
        return super().cdf(self._paired(points)[0])

    @np.errstate(all="ignore")
    def logsf(self, points: Any) -> Any:
        points, which = self._paired(points)
        found, support = np.array(np.log1p(-self.cdf(points))), self.supports()[0]
        far = np.array((found < np.log(_LEAST_COMPLEMENT)) & (points < support.high))
        if far.any() and self.closed:
            own = ... if self.rows > 1 else far
            if (tails := self.closed.upper_tails(points[own])) is not None:
                is_known = far[own] & (tails > NEAR_UNDERFLOW)
                found[own] = np.where(is_known, np.log(tails), found[own])
                far[own] &= ~is_known
        if far.any():
            low, high = (np.broadcast_to(end, self.rows)[which].astype(float) for end in (support.low, support.high))
            step, rows, start = support.step or 0.0, which[far], points[far]
            if step:
                origin = np.where(np.isfinite(low[far]), low[far], 0)
                start = origin + step * (np.floor((start - origin) / step) + 1)

            def log_density(own: np.ndarray, at: np.ndarray) -> np.ndarray:
                return self.log_pdfs(rows[own], at)

            tails = np.full(len(rows), np.nan)
            for rule in interval_rules(log_density, low[far], high[far], np.full(len(rows), step), start, high[far]):
                tails[rule.rows] = rule.log_mass
            tails = np.where(np.isnan(tails) & (found[far] > np.log(1e-7)), found[far], tails)
            require(not np.isnan(tails).any(), "A tail's probability is lost to rounding. Pass a point less far out.")
            found[far] = tails
        return found[()]

    def sf(self, points: Any) -> Any:
        """The probability of a greater value."""
        found = np.array(1 - self.cdf(points := self._paired(points)[0]))
        if (far := found < _LEAST_COMPLEMENT).any():
            own = ... if self.rows > 1 else far
            found[own] = np.exp(self.logsf(points[own]))
        return found[()]

    @np.errstate(all="ignore")
    def hazard(self, points: Any) -> Any:
        """The density over the probability of that value or a greater one."""
        points = self._paired(points)[0]
        return np.exp(self.logpdf(points) - self.logsf(points - (self.supports()[0].step or 0) / 2))

    @np.errstate(all="ignore")
    def ppf(self, levels: Any) -> Any:
        return self.quantile(self._paired(levels)[0])

    def median(self) -> Any:
        return self.ppf(0.5)

    def interval(self, confidence: float) -> tuple[Any, Any]:
        """With equal tails."""
        return self.ppf((1 - confidence) / 2), self.ppf((1 + confidence) / 2)

    def support(self) -> tuple[Any, Any]:
        own: Range = self.supports()[0]
        return own.low, own.high

    @np.errstate(all="ignore")
    def mean(self) -> Any:
        if self._kernels.given:
            return self._per_row(conditional_means(self._kernels, self._sample))
        return self._moment(None, "mean")

    @np.errstate(all="ignore")
    def var(self) -> Any:
        return self._moment(np.atleast_1d(self.mean()), "variance")

    def std(self) -> Any:
        return np.sqrt(self.var())

    @np.errstate(all="ignore")
    def rvs(self, size: Any = None, random_state: Any = None) -> Any:
        """With several rows of covariates, the last axis of `size` runs over them."""
        shape = tuple(map(count_of_draws, np.atleast_1d(size).tolist())) if size is not None else ()
        random = np.random.default_rng(random_state)
        if self.rows == 1:
            return self.draws(int(np.prod(shape)), random).reshape(shape)[()]
        require(
            shape[-1:] in ((), (self.rows,)),
            f"There are {self.rows} rows of covariates. Leave out size, or pass size=(count, {self.rows}).",
        )
        return np.reshape([self.draws(self.rows, random) for _ in np.ndindex(shape[:-1])], shape or -1)

    def _paired(self, points: Any) -> tuple[np.ndarray, np.ndarray]:
        """The points, and the row of covariates of each."""
        points = as_numbers(points, "the point").astype(float)
        require(not np.isnan(points).any(), "A point is a missing value. Pass numbers.")
        if self.rows == 1:
            return points, np.zeros(points.shape, int)
        require(
            points.shape[-1:] in ((), (1,), (self.rows,)),
            f"There are {self.rows} rows of covariates, and the points have shape {points.shape}. Pass one point, one "
            "for each row, or a column such as points[:, None].",
        )
        return tuple(np.broadcast_arrays(points, np.arange(self.rows)))  # type: ignore[return-value]

    def _per_row(self, values: np.ndarray) -> Any:
        return values if self.rows > 1 else float(values[0])

    def _moment(self, means: np.ndarray | None, name: str) -> Any:
        found = integrated_moments(self, means)
        require(
            not np.isnan(found).any(),
            f"The fitted distribution has no {name} that can be computed, as with very heavy tails or angles. Use ppf.",
        )
        return self._per_row(found)
