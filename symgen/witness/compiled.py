"""Check each generated function on trial samples: its rewrites for stability are rules too, and could be wrong."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from symgen.algebra.indexed import free_indices
from symgen.model.model import Variable
from symgen.runtime.data.reading import Sample, read
from symgen.runtime.data.summaries import values_of
from symgen.runtime.errors import SymgenError
from symgen.runtime.estimator import Estimator
from symgen.witness.bench import Bench, Trial
from symgen.witness.claims import check_maximum, fault
from symgen.witness.evaluate import Values, mp, slope_of


def check_estimator(bench: Bench, estimator: Estimator) -> None:
    check_kernels(bench, estimator)
    for trial in bench.trials:
        values = trial.values
        data, others = _named(bench.model.data, values), _named(bench.model.given + bench.model.known, values)
        try:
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
        agree(found[abs(actual) < 1e100], actual[abs(actual) < 1e100], "log-density")
        if place in (0, len(bench.trials)) and abs(actual).max() < 1e6:
            _check_ranges(bench, estimator, trial, sample)
            _check_derivatives(bench, estimator, trial, sample)
            _check_mean(bench, estimator, trial, sample)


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
        moved = {name: np.multiply(move, t, dtype=object) + trial.constants[name] for name, move in directions.items()}
        return bench.formula(trial.constants | moved, trial.rows) / count

    def check(gradient: Sequence[Any], what: str) -> None:
        terms = [np.sum(g * directions[v.name]) for v, g in zip(model.params, gradient, strict=True) if v in smooth]
        agree(sum(terms), actual, what, 100 * (1e-2 + np.abs(terms).sum()))

    actual = slope_of(along, mp.zero, step=1e-18)
    check(kernels.gradient(sample.rows, *sample.params, *sample.constants), "gradient")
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
