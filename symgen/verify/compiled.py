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
from symgen.runtime.errors import SymgenError
from symgen.runtime.estimator import Estimator
from symgen.runtime.solvers.context import SearchContext
from symgen.verify.checker import Bench, Trial
from symgen.verify.claims import check_maximum, fault
from symgen.verify.evaluate import Array, Values, mp, slope_of
from symgen.verify.points import shifted


def check_estimator(bench: Bench, estimator: Estimator) -> None:
    check_kernels(bench, estimator)
    for trial in bench.trials:
        values = trial.values
        data, others = _named(bench.model.data, values), _named(bench.model.given + bench.model.known, values)
        try:
            with SearchContext(warm=True):  # Any maximum will do, so the search need not confirm it.
                fit = estimator.fit(data, values=others, categories=bench.categories(values))
        except SymgenError:
            continue  # So small a sample often has no estimate.
        best = bench.points.repaired(trial.constants | fit.params, bench.model.params)
        if mp.isfinite(actual := bench.log_likelihood(best, trial.rows)):
            agree(fit.log_likelihood, actual, "log-likelihood at the estimate")
            check_maximum(bench, trial, best, fit.params, slack=1e-11, far=False)
            return


@np.errstate(all="ignore")
def check_kernels(bench: Bench, estimator: Estimator) -> None:
    """All but the estimate, against the density as the user wrote it."""
    for place, trial in enumerate(bench.trials + bench.scaled_trials):
        values = trial.values
        actual = np.array([bench.log_likelihood(trial.constants, [row]) for row in trial.rows], float)
        try:
            sample = sample_of(bench, estimator, trial)
            arguments = _named(bench.model.given + bench.model.known + bench.model.params, values)
            found = estimator.log_density(
                _named(bench.model.data, values), values=arguments, categories=bench.categories(values)
            )
        except SymgenError:
            if place:
                continue  # A row whose value floats cannot hold is refused.
            raise
        # Far from the origin, the check is for a wrong case of the formula, and not for its last digits.
        floor = 1 if place < len(bench.trials) else 1e5
        agree(found[abs(actual) < 1e100], actual[abs(actual) < 1e100], "log-density", floor)
        if not place and abs(actual).max() < 1e6:
            _check_ranges(bench, estimator, trial, sample)
            _check_derivatives(bench, estimator, trial, sample)
            _check_mean(bench, estimator, trial, sample)


@np.errstate(all="ignore")
def check_formula(
    bench: Bench,
    function: Callable[..., Sequence[Any]],
    columns: Sequence[Variable],
    arguments: Sequence[sp.Expr],
    assignments: Sequence[Assignment],
    results: Iterable[tuple[sp.Expr, Sequence[sp.Expr] | None]],
) -> None:
    """Against each result along its axes, as it is written. An argument that the model lacks takes any value."""
    write, trial = bench.points.write, bench.trial(bench.members[0])
    values = trial.values | {write.n.name: len(trial.rows)}
    for argument in (argument for argument in arguments if argument.name not in values):
        lengths = [int(bench.points.table(index.size, values)) for index in free_indices(argument)]
        values[argument.name] = bench.random.uniform(0.5, 2, lengths)[()]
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


def sample_of(bench: Bench, estimator: Any, trial: Trial) -> Sample:
    model, values = bench.model, trial.values
    arguments = _named(model.given + model.known + model.params, values)
    kernels = estimator.kernels
    return read(kernels, _named(model.data, values), None, arguments, kernels.params, bench.categories(values))


def agree(compiled: Any, actual: Any, what: str, floor: float = 1.0) -> None:
    """To a relative 1e-7 of each entry, or of `floor`. Entries that have no true value are passed over."""
    compiled, actual = np.broadcast_arrays(np.asarray(compiled, float), np.asarray(actual, float))
    wrong = ~(np.isclose(compiled, actual, rtol=1e-7, atol=1e-7 * floor) | np.isnan(actual))
    if wrong.any():
        found, right = compiled[wrong][0], actual[wrong][0]
        raise fault(f"the compiled {what} is {found:.8g} on a trial sample, and should be {right:.8g}")


def _named(variables: Sequence[Variable], values: Values) -> dict[str, Any]:
    return {variable.name: values[variable.name] for variable in variables}


def _check_ranges(bench: Bench, estimator: Estimator, trial: Trial, sample: Sample) -> None:
    """The ends of the spaces and of the support, the constraints, and the link's domain."""
    model, kernels, points = bench.model, estimator.kernels, bench.points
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


def _check_derivatives(bench: Bench, estimator: Estimator, trial: Trial, sample: Sample) -> None:
    """The gradient, and the log-likelihood that standard errors and intervals take from the statistics."""
    model, kernels, count = bench.model, estimator.kernels, len(trial.rows)
    smooth = [variable for variable in model.params if not variable.space.discrete]
    directions = {v.name: bench.points.direction(v, trial.constants) * bench.random.uniform(0.5, 1) for v in smooth}

    def along(t: Any) -> Any:
        return bench.formula(shifted(trial.constants, directions, t), trial.rows) / count

    def check(gradient: Sequence[Any], what: str) -> None:
        terms = [np.sum(g * directions[v.name]) for v, g in zip(model.params, gradient, strict=True) if v in smooth]
        agree(sum(terms), actual, what, 100 * (1e-2 + np.abs(terms).sum()))

    actual = slope_of(along, mp.zero, step=1e-18)
    check(mean_gradient(kernels, sample), "gradient")
    if not (kernels.likelihood or kernels.room):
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
    if kernels.room:
        found = kernels.room(sample.rows, *sample.params, *sample.constants, **numbers)
        for room, (variable, side) in zip(found, model.moving_ends(), strict=True):
            ends = [bench.points.ends(variable, trial.constants | row)[side > 0] for row in trial.rows]
            gaps = [side * (end - row[variable.name]) for end, row in zip(ends, trial.rows, strict=True)]
            agree(room, np.min(np.array(gaps, float), axis=0), "distance to the end of the support")


def _check_mean(bench: Bench, estimator: Estimator, trial: Trial, sample: Sample) -> None:
    if not (function := estimator.kernels.mean):
        return
    given = next(sample.rows.blocks()).columns[len(bench.model.data) :]
    means = function(*given, *sample.params, *sample.constants)
    for row, claimed in zip(trial.rows[: 3 if bench.integrator.is_univariate else 1], means, strict=False):
        found = bench.integrator.mean(trial.constants | row)
        if found and (abs(np.ravel(claimed) - found[0]) > found[1]).any():
            raise fault(f"the compiled mean is {np.ravel(claimed)} on a trial row, and should be {found[0]}")


def check_hessian(bench: Bench, hessian: Callable[..., np.ndarray], variables: Sequence[Variable]) -> None:
    """Along one random direction in these parameters."""
    model, trial = bench.model, bench.trials[0]
    values, moves = trial.values, {v.name: bench.points.direction(v, trial.constants) for v in variables}
    matrix = hessian(
        _named(model.data, values),
        values=_named(model.given + model.known + model.params, values),
        categories=bench.categories(values),
    )
    flat = np.concatenate([np.ravel(move) for move in moves.values()])
    actual = slope_of(lambda t: bench.formula(shifted(trial.constants, moves, t), trial.rows), mp.zero, 2)
    agree(flat @ matrix @ flat, actual, "Hessian", 1 + abs(flat) @ abs(matrix) @ abs(flat))
