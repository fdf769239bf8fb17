"""Check each generated function on trial samples: its rewrites for stability are rules too, and could be wrong."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
import sympy as sp

from symgen.algebra.indexed import free_indices
from symgen.model.model import Variable
from symgen.record.recipe import Assignment
from symgen.runtime.data.reading import Sample, read
from symgen.runtime.data.rows import Rows
from symgen.runtime.data.summaries import values_of
from symgen.runtime.densities import mean_gradient
from symgen.runtime.distributions.standard import ClosedDistribution
from symgen.runtime.errors import SymgenError
from symgen.runtime.estimator import Estimator
from symgen.runtime.solvers.context import SearchContext
from symgen.verify.checker import Checker, Trial
from symgen.verify.claims import check_maximum, fault, is_slow_to_solve
from symgen.verify.evaluate import Array, Values, central_difference, mp
from symgen.verify.points import shifted
from symgen.verify.tolerances import COMPILED, COMPILED_MAXIMUM


def check_estimator(checker: Checker, estimator: Estimator) -> None:
    check_kernels(checker, estimator)
    for trial in () if is_slow_to_solve(checker) else checker.trials:
        values = trial.values
        data, others = _named(checker.model.data, values), _named(checker.model.given + checker.model.known, values)
        try:
            with SearchContext(warm=True):  # Any maximum will do, so the search need not confirm it.
                fit = estimator.fit(data, values=others, categories=checker.categories(values))
        except SymgenError:
            continue  # So small a sample often has no estimate.
        best = checker.points.repaired(trial.constants | fit.params, checker.model.params)
        if mp.isfinite(actual := checker.log_likelihood(best, trial.rows)):
            agree(fit.log_likelihood, actual, "log-likelihood at the estimate")
            check_maximum(checker, trial, best, fit.params, slack=COMPILED_MAXIMUM, far=False)
            return


@np.errstate(all="ignore")
def check_kernels(checker: Checker, estimator: Estimator) -> None:
    """All but the estimate, against the density as the user wrote it."""
    for place, trial in enumerate(checker.trials + checker.scaled_trials):
        values = trial.values
        actual = np.array([checker.log_likelihood(trial.constants, [row]) for row in trial.rows], float)
        try:
            sample = sample_of(checker, estimator, trial)
            arguments = _named(checker.model.given + checker.model.known + checker.model.params, values)
            found = estimator.log_density(
                _named(checker.model.data, values), values=arguments, categories=checker.categories(values)
            )
        except SymgenError:
            if place:
                continue  # A row whose value floats cannot hold is refused.
            raise
        # Far from the origin, the check is for a wrong case of the formula, and not for its last digits.
        floor = 1 if place < len(checker.trials) else 1e5
        agree(found[abs(actual) < 1e100], actual[abs(actual) < 1e100], "log-density", floor)
        if not place and abs(actual).max() < 1e6:
            _check_ranges(checker, estimator, trial, sample)
            _check_derivatives(checker, estimator, trial, sample)
            _check_mean(checker, estimator, trial, sample)
            _check_standard_form(estimator, sample)
            if function := estimator.kernels.log_probabilities:
                codes, *given = next(sample.rows.blocks()).columns
                logs = function(*given, *sample.params, *sample.constants)
                agree(logs[np.arange(len(codes)), codes], actual, "log-probability of a label")


@np.errstate(all="ignore")
def check_formula(
    checker: Checker,
    function: Callable[..., Sequence[Any]],
    columns: Sequence[Variable],
    arguments: Sequence[sp.Expr],
    assignments: Sequence[Assignment],
    results: Iterable[tuple[sp.Expr, Sequence[sp.Expr] | None]],
) -> None:
    """Against each result along its axes, as it is written. An argument that the model lacks takes any value."""
    write, trial = checker.points.write, checker.trial(checker.trial_params[0])
    values = trial.values | {write.n.name: len(trial.rows)}
    for argument in (argument for argument in arguments if argument.name not in values):
        lengths = [int(checker.points.table(index.size, values)) for index in free_indices(argument)]
        values[argument.name] = checker.random.uniform(0.5, 2, lengths)[()]
    arrays = [np.array(values[v.name]) - 1 if v.space.categorical else np.array(values[v.name]) for v in columns]
    rows = Rows(
        tuple(a.astype(int if v.space.categorical else float) for a, v in zip(arrays, columns, strict=True)), None, True
    )
    found = function(rows, *(values[argument.name] for argument in arguments))
    # The sheet's multiplier is that of the whole sample.
    values |= {m.name: values[m.name] * len(trial.rows) for m in write.multipliers.values() if m.name in values}

    def written(expr: sp.Expr, axes: Sequence[sp.Expr] | None) -> Any:
        return Array.of(write, write.mean(expr), free_indices(expr) if axes is None else axes).value(values)

    for assignment in assignments:
        value = written(assignment.value, free_indices(assignment.parameter))
        values[assignment.parameter.name] = np.resize(value, np.shape(values[assignment.parameter.name]))[()]
    for compiled, result in zip(found, results, strict=True):
        try:
            actual = np.asarray(written(*result), float)
        except SymgenError:
            continue  # It is in functions that only generated code has. Its caller checks it against the density.
        compiled = np.reshape(compiled, actual.shape) if np.size(compiled) == actual.size else compiled
        agree(compiled, np.where(abs(actual) < 1e30, actual, np.nan), "formula", 1 + np.max(np.nan_to_num(abs(actual))))


def sample_of(checker: Checker, estimator: Any, trial: Trial) -> Sample:
    model, values = checker.model, trial.values
    arguments = _named(model.given + model.known + model.params, values)
    kernels = estimator.kernels
    return read(kernels, _named(model.data, values), None, arguments, kernels.params, checker.categories(values))


def agree(compiled: Any, actual: Any, what: str, floor: float = 1.0) -> None:
    """To a relative 1e-7 of each entry, or of `floor`. Entries that have no true value are passed over."""
    compiled, actual = np.broadcast_arrays(np.asarray(compiled, float), np.asarray(actual, float))
    wrong = ~(np.isclose(compiled, actual, rtol=COMPILED, atol=COMPILED * floor) | np.isnan(actual))
    if wrong.any():
        found, right = compiled[wrong][0], actual[wrong][0]
        raise fault(f"the compiled {what} is {found:.8g} on a trial sample, and should be {right:.8g}")


def _named(variables: Sequence[Variable], values: Values) -> dict[str, Any]:
    return {variable.name: values[variable.name] for variable in variables}


def _check_ranges(checker: Checker, estimator: Estimator, trial: Trial, sample: Sample) -> None:
    """The ends of the spaces and of the support, the constraints, and the link's domain."""
    model, kernels, points = checker.model, estimator.kernels, checker.points
    columns, constants = next(sample.rows.blocks()).columns, (*sample.params, *sample.constants)
    rows = [trial.constants | row for row in trial.rows]
    ranges = (*kernels.spaces(*constants), *kernels.support(*(column[:1] for column in columns), *constants))
    for variable, allowed in zip(model.params + model.known + model.columns, ranges, strict=True):
        if not variable.space.categorical:
            for found, end in zip((allowed.low, allowed.high), points.ends(variable, rows[0]), strict=True):
                agree(np.squeeze(found), np.squeeze(end), f"end of the range of {variable.name}")
    if kernels.domain:
        for found, margin in zip(
            kernels.domain(*columns[len(model.data) :], *constants).values(), model.domain, strict=True
        ):
            agree(found, [points.table(margin, row) for row in rows], "domain of the link")
    if kernels.excess:
        off = [0.9 * value + 0.01 for value in sample.params]
        values = trial.constants | dict(zip(kernels.params, off, strict=True))
        found = kernels.excess(*off, *sample.constants)
        for excess, constraint in zip(found, model.constraints[-len(found) :], strict=True):
            agree(excess, points.table(constraint.excess, values, free_indices(constraint.excess)), "constraint")


def _check_derivatives(checker: Checker, estimator: Estimator, trial: Trial, sample: Sample) -> None:
    """The gradient, and the log-likelihood that standard errors and intervals take from the statistics."""
    model, kernels, count = checker.model, estimator.kernels, len(trial.rows)
    smooth = [variable for variable in model.params if not variable.space.discrete]
    directions = {v.name: checker.points.direction(v, trial.constants) * checker.random.uniform(0.5, 1) for v in smooth}

    def along(t: Any) -> Any:
        return checker.formula(shifted(trial.constants, directions, t), trial.rows) / count

    def check(gradient: Sequence[Any], what: str) -> None:
        terms = [np.sum(g * directions[v.name]) for v, g in zip(model.params, gradient, strict=True) if v in smooth]
        agree(sum(terms), actual, what, 100 * (1e-2 + np.abs(terms).sum()))

    actual = central_difference(along, mp.zero, step=1e-18)
    check(accurate := mean_gradient(kernels, sample), "gradient")
    if kernels.second_order:
        arguments = (sample.rows, *sample.params, *sample.constants)
        flat, right, plain = (
            np.concatenate([*map(np.ravel, parts)])
            for parts in (directions.values(), accurate, kernels.gradient(*arguments))
        )
        gradient, hessian = kernels.second_order(*arguments)
        # Where floats lose digits, its users fall back on differences.
        if np.allclose(plain, right, rtol=1e-11, atol=1e-13) and np.isfinite(hessian).all():
            agree(gradient @ flat, actual, "gradient through the predictors", 100 * (1e-2 + abs(gradient) @ abs(flat)))
            size = 1000 * (1e-2 + abs(flat) @ abs(hessian) @ abs(flat))
            agree(flat @ hessian @ flat, central_difference(along, mp.zero, 2), "Hessian", size)
    if not (kernels.likelihood or kernels.feasibility):
        return
    numbers = values_of(kernels.summaries(*sample.constants), estimator.summarise(sample).states)
    if kernels.likelihood:
        likelihood = partial(kernels.likelihood, **numbers)
        here, *gradient = likelihood(*sample.params, *sample.constants)
        check(gradient, "gradient from the statistics")
        step = 1e-3 * min(np.max(np.abs(value)) or 1 for value in sample.params)
        moved = [
            value + step * directions.get(name, 0) for name, value in zip(kernels.params, sample.params, strict=True)
        ]
        change = likelihood(*moved, *sample.constants)[0] - here
        agree(change, along(mp.mpf(step)) - along(mp.zero), "log-likelihood from the statistics", 1 + abs(here))
    if kernels.feasibility:
        found = kernels.feasibility(sample.rows, *sample.params, *sample.constants, **numbers)
        for feasibility, (variable, side) in zip(found, model.moving_ends(), strict=True):
            ends = [checker.points.ends(variable, trial.constants | row)[side > 0] for row in trial.rows]
            gaps = [side * (end - row[variable.name]) for end, row in zip(ends, trial.rows, strict=True)]
            agree(feasibility, np.min(np.array(gaps, float), axis=0), "distance to the end of the support")


def _check_standard_form(estimator: Estimator, sample: Sample) -> None:
    """The distribution function undoes the quantiles, whose slope is one over the density that is checked already."""
    kernels, constants = estimator.kernels, (*sample.params, *sample.constants)
    if not kernels.standard_form:
        return
    data, *given = (column[:1] for column in next(sample.rows.blocks()).columns)
    allowed = kernels.support(data, *given, *constants)[0]
    found = ClosedDistribution(kernels.standard_form(*given, *constants), allowed)
    for level in (0.3, 0.8) if found.keeps_digits() else ():
        below, point, above = found.quantile(levels := level + np.array([[-1e-5], [0], [1e-5]]))
        agree(found.cdf(point), level, "distribution function", 100)
        if above - below > 1e-9 * abs(point):
            density = np.exp(kernels.log_density(point, *given, *constants))
            agree(density * (above - below) / np.ptp(levels), 1, "slope of the quantile function", 1e4)


def _check_mean(checker: Checker, estimator: Estimator, trial: Trial, sample: Sample) -> None:
    if not (function := estimator.kernels.mean):
        return
    given = next(sample.rows.blocks()).columns[len(checker.model.data) :]
    means = function(*given, *sample.params, *sample.constants)
    for row, claimed in zip(trial.rows[: 3 if checker.integrator.is_univariate else 1], means, strict=False):
        found = checker.integrator.mean(trial.constants | row)
        if found and (abs(np.ravel(claimed) - found[0]) > found[1]).any():
            raise fault(f"the compiled mean is {np.ravel(claimed)} on a trial row, and should be {found[0]}")


def check_hessian(checker: Checker, hessian: Callable[..., np.ndarray], variables: Sequence[Variable]) -> None:
    """Along one random direction in these parameters."""
    model, trial = checker.model, checker.trials[0]
    values, moves = trial.values, {v.name: checker.points.direction(v, trial.constants) for v in variables}
    matrix = hessian(
        _named(model.data, values),
        values=_named(model.given + model.known + model.params, values),
        categories=checker.categories(values),
    )
    flat = np.concatenate([np.ravel(move) for move in moves.values()])
    actual = central_difference(lambda t: checker.formula(shifted(trial.constants, moves, t), trial.rows), mp.zero, 2)
    agree(flat @ matrix @ flat, actual, "Hessian", 1 + abs(flat) @ abs(matrix) @ abs(flat))
