"""The likelihood of a family's fit: from its statistics where they suffice, and else from its rows."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, cached_property, partial
from typing import Any, cast

import numpy as np
from scipy import special

from symgen.runtime.data.reading import Sample
from symgen.runtime.data.rows import Rows
from symgen.runtime.data.statistics import Statistics
from symgen.runtime.data.summaries import values_of
from symgen.runtime.densities import likelihood_at_estimate
from symgen.runtime.distributions.simulation import FrozenDistribution
from symgen.runtime.errors import require
from symgen.runtime.kernels import Kernels
from symgen.runtime.numerics.quick import extremes
from symgen.runtime.numerics.tolerances import MASS_ERROR
from symgen.runtime.solvers.least_squares import Factor
from symgen.runtime.solvers.survey import local_maxima
from symgen.runtime.stored import StoredPartial
from symgen.runtime.uncertainty.intervals import Uncertainty
from symgen.runtime.uncertainty.likelihood import Evaluate, Likelihood, jacobian_of
from symgen.runtime.uncertainty.pivots import chance_of_sign, chance_of_sum, outward_root, quadratic_ends, tails_of_sum
from symgen.runtime.uncertainty.smoothness import smoothness_of, some_rows

_MOST_ROWS_INTEGRATED = 1000
Scored = Iterator[tuple[np.ndarray, Callable[..., np.ndarray]]]


class FamilyUncertainty(Uncertainty):
    """It knows the family's distribution too, and so has exact intervals."""

    def __init__(self, totals: Statistics, estimates: Sequence[Any], rows: Rows | None) -> None:
        self._totals = totals
        super().__init__(
            StoredPartial(likelihood_of, totals, estimates),
            rows if totals.estimator.kernels.intervals_need_rows else None,
        )

    @property
    def _kernels(self) -> Kernels:
        return self._totals.estimator.kernels

    def _profile_ends(self, k: int, level: float) -> Sequence[float]:
        ends = super()._profile_ends(k, level)
        return [self._edge_end(end, level) for end in ends] if self._is_one_edge() else ends

    def _covariance(self) -> np.ndarray:
        """The log-likelihood's slope is the extreme's rate only if the support's other end stays where it is."""
        curvature, entries, covariance = self.curvature, self.entries, super()._covariance()
        is_one_extreme = curvature.by_edges.shape[1] == 1 and curvature.on_edge.any() and not entries.step.any()
        if not (is_one_extreme and self._has_alike_rows() and np.isfinite(curvature.by_edges).all()):
            return covariance
        ratio = 1e-4 / -np.log(self._chance_inside(entries.point + 1e-4 * curvature.by_edges[:, 0]))
        scales = np.where(curvature.on_edge & (0.01 < abs(ratio - 1) < np.inf), ratio, 1)
        return covariance * np.outer(scales, scales)

    def _edge_p_value(self, k: int, value: float, drop: float) -> float:
        return self._chance_inside(value) if self._is_one_edge() else super()._edge_p_value(k, value, drop)

    def _exact_ends(self, k: int, level: float) -> Sequence[float]:
        likelihood, found = self.entries.likelihood, None
        if self._kernels.normalised and not likelihood.prior:
            require(
                likelihood.n % 1 == 0,
                "An exact interval needs a whole number of rows, and the weights add up to a fraction. Use the "
                "default method.",
            )
            if self._is_one_edge():
                found = self._profile_ends(k, level)
            elif not (likelihood.feasibility or likelihood.kinked):
                # No lattice has a pivot that is quadratic, and to look for one takes the curvature.
                if not (self._is_one_distribution() and self._is_on_lattice()) and self.pivots:
                    found = self.pivots(k, level)
                if found is None and self._is_one_distribution():
                    found = self._tilted_ends(level) or [self._score_end(side, level) for side in (-1, 1)]
        return super()._exact_ends(k, level) if found is None else found

    @cached_property
    def pivots(self) -> Callable[[int, float], Sequence[float]] | None:
        return quadratic_ends(self.curvature)

    def _has_alike_rows(self) -> bool:
        return self._kernels.observes_one_number and not self._kernels.given and not self.entries.likelihood.prior

    def _is_one_distribution(self) -> bool:
        """Whether one number decides the distribution of every row."""
        return self._has_alike_rows() and len(self.entries.point) == 1

    def _is_one_edge(self) -> bool:
        has_edges = self._is_one_distribution() and self.entries.likelihood.feasibility
        return bool(has_edges and self.curvature.on_edge[0])

    def _is_on_lattice(self) -> bool:
        return self._kernels.has_labels or bool(
            self._kernels.widest_support(np.zeros(1), *self._totals.constants)[0].step
        )

    def _frozen(self, point: Any) -> FrozenDistribution:
        params = tuple(self.entries.arrays(np.atleast_1d(point)))
        return FrozenDistribution(self._kernels, Sample(Rows(()), params, self._totals.constants, self._totals.axes))

    def _chance_inside(self, point: Any) -> float:
        """That every row falls inside the estimated support, were these the parameters."""
        allowed = self._frozen(self.entries.point).supports()[0]
        low, high = self._frozen(point).cdf(np.array([allowed.low - (allowed.step or 0) / 2, allowed.high], float))
        return float((high - low) ** self._totals.n)

    def _edge_end(self, end: float, level: float) -> float:
        """The profile's end is right already where the edge only cuts the density off."""
        entries, start = self.entries, self.entries.point[0]
        limit = (entries.low, entries.high)[int(end > start)][0]
        if end in (start, limit) or entries.step[0] or abs(self._chance_inside(end) / (1 - level) - 1) < MASS_ERROR:
            return end
        found = outward_root(lambda value: self._chance_inside(value) - (1 - level), start, end - start, limit)
        # The support's other end may move too, and shut a row out before then.
        return (
            end
            if (entries.feasibility(np.array([found])) < 0).any() and abs(found - start) > abs(end - start)
            else found
        )

    def _nodes_at(self, value: float) -> tuple[list[np.ndarray], np.ndarray, bool]:
        """The outcomes of one row, their masses, and whether they are on a lattice."""
        member = self._frozen(value)
        return *next(member.nodes(32 if self._totals.n > 3 else 512))[1:], member.supports()[0].step is not None

    def _logliks(self, columns: Sequence[np.ndarray], value: float) -> np.ndarray:
        return self._kernels.log_density(*columns, *self.entries.arrays(np.array([value])), *self._totals.constants)

    def _sample_loglik(self, value: float) -> float:
        return self.entries.evaluate(np.array([value]))[0]

    def _tail_end(self, chance: Callable[[float], float], stride: float, level: float) -> float:
        """The value at which a tail's chance has fallen to its share of one less the level."""
        entries, wanted = self.entries, special.ndtri((1 - level) / 2)
        start, ends = entries.point.item(), (entries.low.item(), entries.high.item())

        @cache
        def spare(value: float) -> float:
            # On this scale the tail is nearly straight, and its root takes few steps.
            return 1.0 if value in ends else special.ndtri(min(max(chance(value), 1e-16), 1 - 1e-16)) - wanted

        limit = start + math.copysign(np.pi, stride) if entries.circular[0] else ends[int(stride > 0)]
        return outward_root(spare, start, stride * (0.5 - wanted), limit)

    def _score_end(self, side: int, level: float) -> float:
        """Where the sample's score is in a tail of its own distribution."""
        low, high = self.entries.low[0], self.entries.high[0]
        unit = math.hypot(*self.curvature.along[0], *self.curvature.off[0])

        def chance(value: float) -> float:
            # Only the step towards a near end shrinks, or the difference would be all rounding.
            step = max(unit, abs(value - self.entries.point[0]) / 5)
            ahead, behind = (value + 0.01 * min(step, high - value), value - 0.01 * min(step, value - low))[::side]
            columns, masses, is_discrete = self._nodes_at(value)
            total = self._sample_loglik(ahead) - self._sample_loglik(behind)

            def scores(*outcomes: Any) -> Any:
                return self._logliks(outcomes, ahead) - self._logliks(outcomes, behind)

            if self._totals.n > 1 or is_discrete:
                return chance_of_sum(scores(*columns), masses, int(self._totals.n), total, is_discrete)(0.0)
            require(level <= 0.9999, "Rounding hides such small tails of one observation. Use a level up to 0.9999.")
            return chance_of_sign(lambda at: scores(at) - total, columns[0][masses > 0], self._frozen(value).cdf)

        return self._tail_end(chance, side * unit, level)

    def _tilted_ends(self, level: float) -> list[float] | None:
        """The same where every log-likelihood ratio is linear in one statistic. The distribution of its sum at any
        value is then a tilt of that at the estimate. None for another family, or an estimate on an end."""
        entries, count, start = self.entries, int(self._totals.n), self.entries.point.item()
        step = min(start - entries.low.item(), entries.high.item() - start, max(abs(start), 1)) / 4
        if not (step > 0 and count > 1):
            return None
        columns, masses, is_discrete = self._nodes_at(start)
        base = self._logliks(columns, start)
        statistic = self._logliks(columns, start + step) - base
        total = self._sample_loglik(start + step) - self._sample_loglik(start)
        mean = masses.dot(statistic)
        centred, total = statistic - mean, total - count * mean
        if not 0 < (variance := masses.dot(centred * centred)) < math.inf:
            return None
        regression = np.array([masses, masses * centred / variance])

        def chance(side: int, tail: Callable[[float], float], value: float) -> float:
            if value == start:
                return tail(0.0)
            ratios = self._logliks(columns, value) - base
            intercept, tilt = regression.dot(ratios).tolist()
            least, greatest = extremes(ratios - tilt * centred)
            if not (side * tilt >= 0 and greatest - least < 1e-9 / count):
                raise _NotLinear
            return tail(side * tilt) * np.exp(count * intercept + tilt * total)

        tails, unit = tails_of_sum(centred, masses, count, total, is_discrete), step / math.sqrt(count * variance)
        try:
            return [self._tail_end(partial(chance, s, t), s * unit, level) for s, t in zip((-1, 1), tails, strict=True)]
        except _NotLinear:
            return None


class _NotLinear(Exception):
    pass


def likelihood_of(totals: Statistics, estimates: Sequence[Any], rows: Rows | None) -> Likelihood:
    estimator, constants, n = totals.estimator, totals.constants, totals.n
    kernels: Kernels = estimator.kernels
    estimates = [np.asarray(value, float)[()] for value in estimates]
    require(
        rows or not kernels.intervals_need_rows,
        f"The statistics of {kernels.title} give its estimate, but not its likelihood elsewhere. "
        "Pass the rows to fit().",
    )
    numbers = values_of(kernels.summaries(*constants), totals.states)
    rows = rows and (rows.prepared(lambda *columns: columns) if len(rows) < 2**17 else rows)

    at_estimate = likelihood_at_estimate(kernels, rows, (*estimates, *constants), numbers)

    def evaluate(*params: Any) -> tuple[Any, Sequence[Any]]:
        if at_estimate and all(map(np.array_equal, params, estimates)):
            loglik, *gradients = at_estimate
        elif kernels.likelihood:
            loglik, *gradients = kernels.likelihood(*params, *constants, **numbers)
        else:
            assert rows is not None
            loglik = mean_log_density(rows, *params)
            gradients = list(kernels.gradient(rows, *params, *constants))
        return n * loglik, [n * grad for grad in gradients]

    def gradient(*params: Any) -> tuple[float, list[Any]]:
        return 0.0, [n * grad for grad in kernels.gradient(rows, *params, *constants)]

    def mean_log_density(some: Rows, *params: Any) -> Any:
        return some.means(lambda *columns: (kernels.log_density(*columns, *params, *constants),))[0]

    def of_params(function: Any, *before: Any, **after: Any) -> Any:
        return function and (lambda *params: function(*before, *params, *constants, **after))

    sample = Sample(rows or Rows(()), tuple(estimates), constants, totals.axes)
    ((has_kinks, powers),) = smoothness_of(kernels, rows, [estimates], constants)
    can_refit = kernels.estimate is not None and not kernels.has_one_maximum and (rows or not kernels.needs_rows)
    has_axes = kernels.has_sums or any(layout.lengths for layout in kernels.layouts.values())
    is_batched = rows and not (estimator.has_prior or has_axes)
    return Likelihood(
        dict(zip(kernels.params, estimates, strict=True)),
        n,
        of_params(kernels.spaces),
        evaluate,
        prior=with_derivatives(lambda *params: estimator.log_prior(params, constants)) if estimator.has_prior else None,
        excess=of_params(kernels.excess),
        feasibility=of_params(kernels.feasibility, rows, **numbers),
        scored=partial(scored_rows, kernels, sample, n, powers is None) if has_kinks else None,
        kinked=kernels.kinked,
        powers=powers,
        local_maxima=partial(local_maxima, partial(estimator.solve, totals, rows)) if can_refit else None,
        some_rows=partial(some_rows, rows) if rows else None,
        mean_log_density=mean_log_density if is_batched else None,
        second_order=of_params(kernels.second_order, alike) if (alike := rows or _stand_ins(kernels, totals)) else None,
        gradient=None if kernels.likelihood else gradient,
    )


def _stand_ins(kernels: Kernels, totals: Statistics) -> Rows | None:
    """A few rows with the same likelihood, where all that is gathered is the mean and covariance of the columns."""
    summaries = kernels.summaries(*totals.constants)
    if not kernels.second_order or kernels.has_labels or [*map(type, summaries.values())] != [Factor]:
        return None
    (factor,), (moments,) = cast(Iterable[Factor], summaries.values()), values_of(summaries, totals.states).values()
    sample = Sample(Rows(()), (), totals.constants, totals.axes)
    marks = [np.ones((1, *sample.shape_of(kernels, name))) for name in kernels.columns]
    terms = factor.terms(*marks)
    places = {id(term): k for k, term in enumerate(terms)}
    if factor.within.weight or places.keys() != set(map(id, marks)):
        return None
    columns = moments.as_rows(*(term.ndim > 1 for term in terms)).columns
    return Rows(tuple(columns[places[id(mark)]] for mark in marks), None, True)


def scored_rows(kernels: Kernels, sample: Sample, n: float, is_finite: bool = True) -> Scored:
    """The fitted distribution itself, for the expected information, where that is quick and finite. Else the rows."""

    def logliks(columns: Sequence[np.ndarray], *params: Any) -> np.ndarray:
        return kernels.log_density(*columns, *params, *sample.constants)

    is_quick = kernels.observes_one_number and (not kernels.given or len(sample.rows) <= _MOST_ROWS_INTEGRATED)
    if is_quick and is_finite and not _hides_an_edge(kernels, sample):
        weights = np.array([n])
        if kernels.given:
            weights = np.ones(len(sample.rows)) if sample.rows.weights is None else sample.rows.weights
            sample = Sample(Rows(sample.rows.columns[1:], None, True), sample.params, sample.constants, sample.axes)
        for which, columns, masses in FrozenDistribution(kernels, sample).nodes():
            yield weights[which] * masses, partial(logliks, columns)
    else:
        for block in sample.rows.blocks():
            yield np.ones(len(block)) if block.weights is None else block.weights, partial(logliks, block.columns)


def _hides_an_edge(kernels: Kernels, sample: Sample) -> bool:
    """Whether the density falls to zero inside its declared support. The expected information may then be infinite."""
    data, *given = next(iter(sample.rows.thinned(64).blocks())).columns
    for stretch in (1.5, 5, 30):
        columns = (data.mean() + stretch * (data - data.mean()), *given)
        arguments = (*columns, *sample.params, *sample.constants)
        if (kernels.support(*arguments)[0].contains(columns[0]) & (kernels.log_density(*arguments) == -np.inf)).any():
            return True
    return False


def likelihood_of_copies(
    parts: Sequence[tuple[float, Any]], group: int | None, params: Sequence[Any], constants: Sequence[Any], one: Any
) -> tuple[Any, ...]:
    """The mean log-density and its derivatives, from each copy's weight and statistics."""
    weights = np.array([weight for weight, _ in parts])
    fractions = weights / (weights[0] if group is None else weights.sum())
    arguments = (*params, *constants)
    found = [one(*(a[k] if np.ndim(a) else a for a in arguments), **numbers) for k, (_, numbers) in enumerate(parts)]
    logliks, *gradients = np.transpose(found) * fractions
    return logliks.sum(), *gradients


def with_derivatives(function: Callable[..., float]) -> Evaluate:
    """Each entry's step is a small share of its own size, so that it stays on the same side of zero."""

    def evaluate(*params: Any) -> tuple[float, list[Any]]:
        loglik, gradients = function(*params), []
        for k, value in enumerate(map(np.asarray, params)):

            def moved(flat: np.ndarray, k: int = k, value: Any = value) -> float:
                array = flat.reshape(value.shape)[()]
                return function(*params[:k], array, *params[k + 1 :])

            flat = value.ravel()
            sizes = np.where((flat > 0) & (flat < 1), np.minimum(flat, 1 - flat), abs(flat))
            grad = jacobian_of(moved, flat, 1e-4 * np.where(sizes > 0, sizes, 1))
            gradients.append(np.where(np.isfinite(grad), grad, 0).reshape(value.shape)[()])
        return loglik, gradients

    return evaluate
