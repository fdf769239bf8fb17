"""An estimator: generated kernels, with the checks and the passes over the data around them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from symgen.runtime.base import EstimatorBase
from symgen.runtime.data.alignment import by_row, row_index
from symgen.runtime.data.checks import check_block, check_constraints, check_domain, tallied
from symgen.runtime.data.inputs import as_numbers
from symgen.runtime.data.labels import Axes
from symgen.runtime.data.passes import backend
from symgen.runtime.data.reading import Sample, read
from symgen.runtime.data.rows import BLOCK_ROWS, Block, Rows
from symgen.runtime.data.statistics import Statistics
from symgen.runtime.data.summaries import Weighed, merge_weighed, summarise, values_of
from symgen.runtime.densities import checked_log_likelihood, log_densities_of, mean_gradient
from symgen.runtime.distributions.means import conditional_means
from symgen.runtime.distributions.simulation import FrozenDistribution, count_of_draws
from symgen.runtime.errors import Best, SymgenError, listed
from symgen.runtime.estimates import checked_estimates, checked_start, popped_start, require_finite_loglik, well_inside
from symgen.runtime.fit import Fit
from symgen.runtime.kernels import Kernels
from symgen.runtime.many import Fits
from symgen.runtime.names import ByName, by_declared_name
from symgen.runtime.neighbours import NearFits
from symgen.runtime.numerics.accuracy import with_extremes
from symgen.runtime.numerics.quick import all_hold
from symgen.runtime.numerics.stacked import Stacked, for_all
from symgen.runtime.ranges import Range
from symgen.runtime.reporting import fit_for_report, has_report_options
from symgen.runtime.small import SmallSamples
from symgen.runtime.solvers.context import SearchContext, current_context
from symgen.runtime.solvers.units import in_own_units
from symgen.runtime.uncertainty.family import FamilyUncertainty

Values = Mapping[Any, Any] | None
_MOST_KEPT_MEMBERS, _MOST_KEPT_ENTRIES = 16, 2500
_SEARCHES = {"maximise", "maximise_arrays"}


class Estimator(EstimatorBase[Kernels]):
    """Covariates, known constants and parameters go by keyword, or in the one mapping `values`.

    A weight of 2 counts a row twice, and 0 deletes it. `categories` lists the labels, in the order of the
    parameters' entries; without it they are the sorted distinct labels.
    """

    METHODS: tuple[str, ...] = (
        "fit",
        "fit_many",
        "fit_near",
        "statistics",
        "log_density",
        "log_likelihood",
        "gradient",
        "predict",
        "sample",
        "cdf",
        "quantile",
    )
    _searches = True
    _kept_summaries: Any = None
    _kept_spaces: Any = None
    """This and the last are kept for a family of one number, where they are the same at every call."""
    _kept_members: Mapping[Any, FrozenDistribution] = {}

    def __init__(self, kernels: Kernels) -> None:
        super().__init__(kernels)
        self._small = SmallSamples(kernels) if SmallSamples.suit(kernels) else None
        if kernels.is_scalar and not kernels.known and kernels.summaries is not None:
            self._kept_summaries, spaces = kernels.summaries(), kernels.spaces(*np.full(len(kernels.params), np.nan))
            self._kept_spaces = None if np.isnan([space[:2] for space in spaces]).any() else spaces
        # A closed form on a few numbers is so quick that a search's context would add a fifth.
        self._searches = (
            self.has_prior or kernels.summaries is None or not _SEARCHES.isdisjoint(kernels.estimate.__code__.co_names)
        )

    @property
    def _subject(self) -> str:
        return f"Estimator of {listed(self.kernels.params)}"

    @np.errstate(all="ignore")
    def fit(
        self, data: Any, /, *, weights: Any = None, categories: Any = None, values: Values = None, **named: Any
    ) -> Fit:
        """The maximum-likelihood fit to rows of data, or to their `statistics`.

        `start={...}` gives first values for some parameters, which a search tries beside its own. A data frame
        takes `formula=` and `missing="drop"`. `errors="robust"` and `clusters=` give sandwich standard errors.
        """
        kernels = self.kernels
        start = popped_start(kernels, named) if named else {}
        is_short = categories is None and not (values or start)
        if is_short and self._small and (found := self._small.summarised(self, data, weights, named)):
            if self._searches or self._kept_summaries is None:
                return self._fitted(*found, start)
            return self._finish(*self.solve(*found), *found)
        is_bare = weights is None and categories is None and not (values or named)
        if not is_bare and has_report_options(kernels, data, weights, stated := {**(values or {}), **named}):
            return fit_for_report(self, data, weights, categories, stated, start)
        if isinstance(data, Statistics):
            if not is_bare:
                raise SymgenError("Statistics hold their weights and values already. Pass those to statistics().")
            rows, totals = None, Statistics(self, data.constants, data.axes, 0, {}) + data
        else:
            sample = read(kernels, _present(data), weights, {**(values or {}), **named}, (), categories)
            rows, totals = sample.rows, self.summarise(sample)
        if not totals.n:
            raise SymgenError("There is nothing to fit: the data has no rows, or none with any weight. Add data.")
        needs_blas = kernels.needs_rows or self._kept_summaries is None
        with backend().in_charge(rows.size if rows and needs_blas else 0):
            return self._fitted(totals, rows, start and checked_start(kernels, start, totals.constants, totals.axes))

    def _fitted(self, totals: Statistics, rows: Rows | None, start: Mapping[str, Any]) -> Fit:
        with SearchContext(start, current_context().warm) as search:
            estimates, loglik = self.solve(totals, rows)
            if search.refusal or search.count:
                params = ByName(zip(self.kernels.params, map(_plain, estimates), strict=True))
                search.best = Best(params, float(loglik * totals.n))
            if search.refusal:
                raise search.refusal
            fit = self._finish(estimates, loglik, totals, rows)
        return replace(fit, starts=search.count) if search.count else fit

    @np.errstate(all="ignore")
    def fit_many(
        self, samples: Any, /, *, weights: Any = None, categories: Any = None, values: Values = None, **named: Any
    ) -> Fits:
        """A fit to each row of a 2-D array, or each sample in a list. One that has no estimate is marked."""
        plain = type(self).solve is Estimator.solve
        return Fits(self, samples, weights, categories, {**(values or {}), **named}, plain)

    @np.errstate(all="ignore")
    def fit_near(
        self,
        data: Any,
        /,
        *,
        near: Any,
        at: Any,
        neighbours: int = 5,
        weights: Any = None,
        categories: Any = None,
        values: Values = None,
        **named: Any,
    ) -> NearFits:
        """For each row of `at`, a fit to the observations whose rows of `near` are closest to it."""
        return NearFits(self, data, near, at, neighbours, weights, categories, {**(values or {}), **named})

    def solve(self, totals: Statistics, rows: Rows | None) -> tuple[Sequence[Any], Any]:
        """The estimates, and the mean log-density at them. The rows are checked already."""
        kernels = self.kernels
        if kernels.units and rows:
            found = in_own_units(rows, kernels, kernels.units, totals.constants)
            if found:
                return found
        summaries = self._kept_summaries or kernels.summaries(*totals.constants)
        return kernels.estimate(rows, totals.axes, *totals.constants, **values_of(summaries, totals.states))

    @property
    def is_closed(self) -> bool:
        """Whether the estimates are formulas in the statistics."""
        return not (self._searches or self.kernels.needs_rows)

    def solve_all(self, numbers: Mapping[str, Any], constants: Sequence[Any], axes: Axes) -> Any:
        """For several samples at once, from their summaries' values: the estimates by name, and the mean log-densities.

        Each array has the samples first. None unless all are plain numbers inside their spaces.
        """
        kernels, stacked = self.kernels, {name: Stacked(value) for name, value in numbers.items()}
        count = len(next(iter(numbers.values())))
        if not (self.is_closed and (found := for_all(kernels.estimate, count, None, axes, *constants, **stacked))):
            return None
        spaces = kernels.spaces(*(value[0] * np.nan for value in found[0]), *constants)
        params = {}
        for name, value, space in zip(kernels.params, found[0], spaces, strict=False):
            value = (value + value.mT) / 2 if space.definite else space.wrapped(value) + 0.0
            if not (space.is_well_inside(value) or space.contains(value).all()):
                return None
            params[name] = value
        return params, found[1]

    def log_prior(self, params: Sequence[Any], constants: Sequence[Any]) -> float:
        """What `solve` adds to the log-likelihood before it maximises."""
        return 0.0

    @property
    def has_prior(self) -> bool:
        return type(self).log_prior is not Estimator.log_prior

    @np.errstate(all="ignore")
    def statistics(
        self, data: Any, /, *, weights: Any = None, categories: Any = None, values: Values = None, **named: Any
    ) -> Statistics:
        """The sufficient statistics of a chunk of rows."""
        if self.kernels.needs_rows:
            raise SymgenError(
                f"{self.kernels.title} has no statistics that are free of the parameters and suffice for a fit. "
                "Pass all the rows to fit()."
            )
        return self._summarised(data, weights, categories, values, named)[0]

    def _summarised(
        self, data: Any, weights: Any, categories: Any, values: Values, named: Mapping[str, Any]
    ) -> tuple[Statistics, Rows]:
        is_short = categories is None and not values
        if is_short and self._small and (found := self._small.summarised(self, data, weights, named)):
            return found
        sample = read(self.kernels, _present(data), weights, {**(values or {}), **named}, (), categories)
        return self.summarise(sample), sample.rows

    @np.errstate(all="ignore")
    def log_density(self, data: Any, /, *, categories: Any = None, values: Values = None, **named: Any) -> np.ndarray:
        """Of each row. Minus infinity outside the support."""
        sample = read(self.kernels, _present(data), None, {**(values or {}), **named}, self.kernels.params, categories)
        return sample.per_row(self._log_densities)

    def _log_densities(self, sample: Sample) -> np.ndarray:
        result = np.empty(count := len(sample.rows))
        for block in sample.rows.blocks():
            if len(block) == count:
                return self._log_density(sample, block)
            result[block.start : block.start + len(block)] = self._log_density(sample, block)
        return result

    @np.errstate(all="ignore")
    def log_likelihood(
        self, data: Any, /, *, weights: Any = None, categories: Any = None, values: Values = None, **named: Any
    ) -> float:
        """Of the sample, with all its constants."""
        sample = read(
            self.kernels, _present(data), weights, {**(values or {}), **named}, self.kernels.params, categories
        )
        return float(sample.rows.reduce(lambda block: block.sum(self._log_density(sample, block)), np.add) or 0.0)

    @np.errstate(all="ignore")
    def gradient(
        self, data: Any, /, *, weights: Any = None, categories: Any = None, values: Values = None, **named: Any
    ) -> ByName[Any]:
        """Of the sample's log-likelihood, by parameter."""
        kernels = self.kernels
        sample = read(kernels, _present(data), weights, {**(values or {}), **named}, kernels.params, categories)

        def checked(block: Block) -> float:
            ranges = kernels.support(*block.columns, *sample.params, *sample.constants)
            check_block(kernels, sample, block, ranges, kernels.columns)
            check_constraints(kernels, sample, block)
            return block.total

        n = sample.rows.reduce(checked, np.add) or 0.0
        gradients = mean_gradient(kernels, sample) if n else [0.0] * len(sample.params)
        return ByName(
            {
                name: _plain(n * grad + np.zeros(np.shape(value)))
                for name, grad, value in zip(kernels.params, gradients, sample.params, strict=True)
            }
        )

    @np.errstate(all="ignore")
    def predict(self, *, categories: Any = None, values: Values = None, **named: Any) -> np.ndarray:
        """The mean of the data given the covariates, at these parameters."""
        kernels = self.kernels
        if not kernels.given:
            raise SymgenError(
                "predict gives the mean at some covariates, and this family has none. Declare them in given."
            )
        sample = read(kernels, None, None, {**(values or {}), **named}, kernels.params, categories)
        return sample.per_row(partial(conditional_means, kernels))

    @np.errstate(all="ignore")
    def sample(
        self, n: int | None = None, /, *, seed: Any = None, categories: Any = None, values: Values = None, **named: Any
    ) -> Any:
        """`n` random rows at these parameters, in the form that `fit` takes. With covariates, one for each row."""
        if n is None and "n" not in self.kernels.layouts:
            n = named.pop("n", None)
        member = self._frozen(categories, {**(values or {}), **named})
        count = member.rows if n is None and self.kernels.given else count_of_draws(n)
        return member.draws(count, np.random.default_rng(seed))

    @np.errstate(all="ignore")
    def cdf(self, points: Any, /, *, categories: Any = None, values: Values = None, **named: Any) -> Any:
        """The probability of a value at or below each point, at these parameters."""
        return self._frozen(categories, {**(values or {}), **named}, points).cdf(
            as_numbers(points, "cdf").astype(float)
        )

    @np.errstate(all="ignore")
    def quantile(self, levels: Any, /, *, categories: Any = None, values: Values = None, **named: Any) -> Any:
        """The least value whose `cdf` reaches each level, at these parameters."""
        member = self._frozen(categories, {**(values or {}), **named}, levels)
        return member.quantile(as_numbers(levels, "the level").astype(float))

    def _frozen(self, categories: Any, values: Mapping[Any, Any], points: Any = None) -> FrozenDistribution:
        """The last few that numbers and short arrays give are kept, with their tables."""
        if categories is not None or self.kernels.given or None in (key := tuple(map(_as_key, values.items()))):
            return self._newly_frozen(categories, values, points)
        if (member := self._kept_members.get(key)) is None:
            member = self._newly_frozen(None, values, None)
            self._kept_members = dict([*self._kept_members.items()][1 - _MOST_KEPT_MEMBERS :]) | {key: member}
        return member

    def _newly_frozen(self, categories: Any, values: Mapping[Any, Any], points: Any) -> FrozenDistribution:
        if points is not None and (index := row_index(points)) is not None:
            values = by_declared_name(self.kernels.layouts, values)
            values |= {name: by_row(values[name], name, index) for name in self.kernels.given if name in values}
        return FrozenDistribution(self.kernels, read(self.kernels, None, None, values, self.kernels.params, categories))

    def summarise(self, sample: Sample) -> Statistics:
        """One pass, which also checks every row."""
        kernels = self.kernels
        summaries = kernels.summaries(*sample.constants)
        rows, tally = sample.rows, tallied(kernels, sample)
        fused = None if tally else backend().fused_summaries(kernels, sample.constants, rows.size)

        def of_block(block: Block) -> Weighed:
            ranges = kernels.widest_support(*block.columns, *sample.constants)
            check_block(kernels, sample, block, ranges, kernels.columns, kernels.summed)
            try:
                check_constraints(kernels, sample, block)
                return found[0] if fused and (found := fused(block)) else (block.total, summarise(summaries, block))
            except SymgenError:
                # A value that is not finite is the better explanation.
                check_block(kernels, sample, block, ranges, kernels.columns)
                raise

        if (fused or len(rows) > 4 * BLOCK_ROWS and rows.block_length == BLOCK_ROWS) and rows.is_read_in_place:
            # Longer blocks spread the cost of each, and four still keep the threads at work.
            rows = replace(rows, block_rows=min(4 * rows.block_length, len(rows) // (1 if fused else 4) + 1))
        n, states = of_block(tally) if tally else rows.reduce(of_block, partial(merge_weighed, summaries)) or (0.0, {})
        return Statistics(self, sample.constants, sample.axes, n, states)

    def _log_density(self, sample: Sample, block: Block) -> np.ndarray:
        kernels, arguments = self.kernels, (*block.columns, *sample.params, *sample.constants)
        if kernels.has_labels:
            check_block(kernels, sample, block, [None] * len(block.columns), kernels.columns)
        check_domain(kernels, arguments[len(block.columns) :], block)
        ranges, inside, columns = kernels.support(*arguments), [], with_extremes(block.columns)
        if not all(map(Range.contains_all, ranges, columns)):
            anything = [Range(ends="[]")] * len(kernels.data)
            check_block(kernels, sample, block, [*anything, *ranges[len(anything) :]], kernels.columns)
            inside = [allowed.contains(column) for allowed, column in zip(ranges, block.columns, strict=True)]
        inside += kernels.constraints_met(block.columns, sample.constants).values()
        possible: Any = True
        for entries in inside:
            if not all_hold(entries):
                possible &= entries.reshape(len(block), -1).all(axis=1)
        block = Block(columns, block.weights, block.total, block.start, block.kept)
        return log_densities_of(kernels, block, arguments[len(block.columns) :], possible)

    def _finish(self, estimates: Sequence[Any], loglik: Any, totals: Statistics, rows: Rows | None = None) -> Fit:
        kernels, constants = self.kernels, totals.constants
        spaces = self._kept_spaces or kernels.spaces(*estimates, *constants)
        if not (plain := well_inside(estimates, spaces)):
            estimates = list(checked_estimates(kernels, estimates, constants, totals.axes).values())
            plain = [*map(_plain, estimates)]
        params, free = ByName(zip(kernels.params, plain)), len(plain)  # noqa: B905
        for value, space in zip(plain, spaces) if self._kept_summaries is None else ():  # noqa: B905
            if type(value) is not float:  # A symmetric matrix has a triangle of free entries.
                free += ((value.size + len(value)) // 2 if space.definite else value.size) - 1
        if kernels.domain and rows:
            occasion = "the formula's maximum, so the likelihood is greatest on that boundary"
            rows.reduce(lambda block: check_domain(kernels, (*estimates, *constants), block, occasion), np.add)
        require_finite_loglik(loglik, params)
        if kernels.cancels:
            loglik = checked_log_likelihood(totals, rows, estimates, loglik)
        if kernels.parameter_constraints:
            free -= sum(map(np.size, kernels.parameter_constraints(*estimates, *constants).values()))
        n = int(totals.n) if totals.n % 1 == 0 else float(totals.n)
        known = ByName(zip(kernels.known, map(_plain, constants), strict=False)) if constants else ByName()
        uncertainty = FamilyUncertainty(totals, estimates, rows)
        return Fit(self, params, float(loglik) * n, n, known, totals.axes, free, uncertainty=uncertainty)


def _as_key(item: tuple[Any, Any]) -> Any:
    name, value = item
    if type(value) is np.ndarray and value.dtype.kind in "iuf" and value.size <= _MOST_KEPT_ENTRIES:
        return name, value.shape, value.dtype, value.tobytes()
    return item if isinstance(value, int | float) else None


def _present(data: Any) -> Any:
    if data is None:
        raise SymgenError("The data is None. Pass a list or an array of observations.")
    return data


def _plain(value: Any) -> Any:
    return float(value) if isinstance(value, float) or not np.ndim(value) else value
