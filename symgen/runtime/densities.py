"""A family's log-densities, their mean and its gradient: each is right to about 1e-9, or refused."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from symgen.runtime.data.reading import Sample
from symgen.runtime.data.rows import Block, Rows
from symgen.runtime.data.statistics import Statistics
from symgen.runtime.data.summaries import Centre
from symgen.runtime.errors import RowError, SymgenError
from symgen.runtime.kernels import Kernels
from symgen.runtime.numerics.accuracy import TOLERANCE, accurate_results, accurate_rows, keeps_digits, spread_rows
from symgen.runtime.numerics.quick import any_holds
from symgen.runtime.numerics.rounding import EPSILON

_REMEDY = "Check the values, or write the density so that its terms do not cancel."
_ROWS_TO_JUDGE_BY = 256
_MOST_ROWS_IN_MORE_DIGITS = 2000


def log_densities_of(kernels: Kernels, block: Block, arguments: Sequence[Any], possible: Any = True) -> np.ndarray:
    """`arguments` are the parameters and the constants. A row that is not `possible` has minus infinity."""
    values = accurate_rows(kernels.log_density, block.columns, arguments, possible)
    if np.count_nonzero(np.isnan(values)):
        raise RowError(
            block.row(int(np.argmax(np.isnan(values)))),
            f"the log-density is undefined at these parameters, or is lost to rounding. {_REMEDY}",
        )
    return values


def mean_gradient(kernels: Kernels, sample: Sample) -> list[Any]:
    gradient = accurate_results(kernels.gradient, sample.rows, *sample.params, *sample.constants)
    for name, part in zip(kernels.params, gradient, strict=True):
        if any_holds(np.isnan(part)):
            raise SymgenError(
                f"The derivative in {name} is undefined at these parameters, or is lost to rounding. {_REMEDY}"
            )
    return gradient


def likelihood_at_estimate(
    kernels: Kernels, rows: Rows | None, arguments: Sequence[Any], statistics: Mapping[str, Any]
) -> list[Any] | None:
    """The mean log-density and its gradient, where the estimate may be at 0/0. Points a step away need no such care."""
    if not kernels.cancels or kernels.sizes:
        return None
    if kernels.likelihood and all(isinstance(value, float) for value in statistics.values()):
        found = accurate_results(kernels.likelihood, None, *arguments, **statistics)
    elif not kernels.likelihood and rows and len(rows) <= _MOST_ROWS_IN_MORE_DIGITS:
        found = [_mean_log_density(kernels, rows, arguments), *accurate_results(kernels.gradient, rows, *arguments)]
    else:
        return None
    return found if all(np.isfinite(part).all() for part in found) else None


def _mean_log_density(kernels: Kernels, rows: Rows, arguments: Sequence[Any]) -> float:
    return rows.means(lambda *columns: (accurate_rows(kernels.log_density, columns, arguments),))[0]


def checked_log_likelihood(totals: Statistics, rows: Rows | None, estimates: Sequence[Any], mean: Any) -> Any:
    """A fit's mean log-density: its own, unless the formula loses digits at the estimate. That takes another pass."""
    kernels, arguments = totals.estimator.kernels, (*estimates, *totals.constants)
    if not kernels.needs_rows and are_moderate(mean, *arguments):
        return mean
    if rows is None:
        is_lost = is_lost_in_statistics(totals, partial(totals.estimator.solve, rows=None), _allowed(mean))
        return np.nan if is_lost else mean
    columns = spread_rows(rows, _ROWS_TO_JUDGE_BY)
    if not _large_means(totals, _allowed(mean)) and keeps_digits(kernels.log_density, columns, arguments):
        return mean
    exact = accurate_rows(kernels.log_density, columns, arguments)
    errors, allowed = kernels.log_density(*columns, *arguments) - exact, _allowed(exact.mean())
    if rows.weights is None and 3 * errors.std() < allowed * np.sqrt(len(errors)):
        # The floats' errors average out, but for a bias that these rows measure well enough.
        recounted = rows.means(lambda *own: (kernels.log_density(*own, *arguments),))[0] - errors.mean()
    else:
        recounted = _mean_log_density(kernels, rows, arguments)
    if not np.isfinite(recounted):  # An estimate that was rounded onto an end may shut out a row.
        return mean
    if (gap := abs(recounted - mean)) < allowed:
        return mean
    # The maximum may be too narrow for any float to lie on its top. Then the solver's own value is the true one.
    return mean if gap < 2 * _change_in_last_place(kernels, columns, estimates, totals.constants) else recounted


def _change_in_last_place(kernels: Kernels, columns: Any, estimates: Sequence[Any], constants: Sequence[Any]) -> float:
    """In the mean log-density, when each estimate that is a number moves to the next float."""

    def mean_at(k: int, towards: float) -> float:
        moved = [np.nextafter(value, towards) if j == k else value for j, value in enumerate(estimates)]
        return float(accurate_rows(kernels.log_density, columns, (*moved, *constants)).mean())

    centre, numbers = mean_at(-1, 0), (k for k, value in enumerate(estimates) if not np.ndim(value))
    return sum(abs(mean_at(k, side) - centre) for k in numbers for side in (-np.inf, np.inf))


def _allowed(value: float) -> float:
    return TOLERANCE * max(1, abs(value))


def _large_means(totals: Statistics, allowed: float) -> list[str]:
    """The statistics whose own rounding is more than is allowed."""
    sizes = {name: abs(state.near) for name, state in totals.states.items() if type(state) is Centre}
    return [
        name for name, size in sizes.items() if EPSILON * (size if isinstance(size, float) else size.sum()) > allowed
    ]


def is_lost_in_statistics(totals: Statistics, solve: Callable[[Statistics], Any], allowed: float) -> bool:
    """Whether `solve`'s second result moves with the rounding of a mean, such as of log x!, that its first ignores."""
    for name in _large_means(totals, allowed):
        moved = totals.states[name]._replace(near=totals.states[name].near * (1 + 16 * EPSILON))
        (before, first), (after, second) = map(solve, (totals, replace(totals, states={**totals.states, name: moved})))
        if abs(second - first) > 16 * allowed and all(map(np.array_equal, before, after)):
            return True
    return False


def are_moderate(*values: Any) -> bool:
    """A formula in the statistics has been rid of what cancels on paper, and such values cannot make the rest large."""
    return all(1e-3 < abs(v) < 1e4 if isinstance(v, float) else np.abs(v).max(initial=0) < 1e4 for v in values)
