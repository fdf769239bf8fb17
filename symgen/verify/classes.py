"""Check what is derived for several classes against the density as the user wrote it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
import sympy as sp

from symgen.model.model import Variable
from symgen.runtime.classes.estimator import ClassEstimator
from symgen.runtime.data.reading import Sample, read
from symgen.verify.checker import Checker, Trial
from symgen.verify.claims import fault
from symgen.verify.compiled import agree
from symgen.verify.evaluate import mp, value_of
from symgen.verify.tolerances import COMPILED


def class_pairs(checker: Checker, own: Sequence[Variable]) -> Iterator[tuple[Trial, list[dict[str, Any]]]]:
    """A sample, and two members that differ in their own parameters."""
    for trial in checker.trials:
        places = {variable.name: checker.random.uniform(0.2, 0.8) for variable in own}
        fixed = {name: value for name, value in trial.constants.items() if name not in places}
        if (other := checker.points.place(places, fixed)) and checker.points.allows(checker.model.params, other):
            yield trial, [trial.constants, other]


def _pairs(checker: Checker, own: Sequence[Variable]) -> Iterator[tuple[Trial, list[dict[str, Any]], np.ndarray]]:
    """With each member's log-density at a few rows."""
    for trial, trial_params in islice(class_pairs(checker, own), 2):
        trial = replace(trial, rows=trial.rows[:3])
        yield (
            trial,
            trial_params,
            np.array([[checker.log_likelihood(m, [row]) for row in trial.rows] for m in trial_params]),
        )


def check_discriminant(
    checker: Checker,
    own: Sequence[Variable],
    written: sp.Expr,
    names: Callable[[str, int], str],
    proportions: Sequence[str],
) -> None:
    for trial, trial_params, log_pdfs in _pairs(checker, own):
        values = {
            names(v.name, label): param_values[v.name]
            for label, param_values in enumerate(trial_params, 1)
            for v in own
        }
        values |= trial.constants | dict(zip(proportions, (0.25, 0.75), strict=True))
        for row, (first, second) in zip(trial.rows, log_pdfs.T, strict=True):
            claimed, actual = value_of(written, values | row), first - second - mp.log(3)
            if mp.isfinite(actual) and not abs(claimed - actual) <= 1e-10 * (1 + abs(first) + abs(second)):
                raise fault(
                    f"the discriminant is {float(claimed):.8g} on a trial row, and should be {float(actual):.8g}"
                )


def check_scores(checker: Checker, estimator: ClassEstimator, own: Sequence[Variable]) -> None:
    model = checker.model
    for trial, trial_params, log_pdfs in _pairs(checker, own):
        values, actual = trial.values, log_pdfs.astype(float)
        others = {variable.name: values[variable.name] for variable in model.given + model.known}
        sample = read(
            estimator.kernels.kernels,
            {v.name: values[v.name] for v in model.data},
            None,
            others,
            (),
            checker.categories(values),
        )
        params = {variable.name: np.array(values[variable.name], float)[()] for variable in model.params}
        params |= {
            variable.name: np.array([param_values[variable.name] for param_values in trial_params], float)
            for variable in own
        }
        with np.errstate(all="ignore"):
            scores, relative = (estimator.score_table(sample, params, way) for way in (False, True))
            gaps = np.array([*(scores - actual), np.diff(relative, axis=0)[0] - np.diff(actual, axis=0)[0]])
            wrong = (abs(gaps) > COMPILED * (1 + abs(actual).max(axis=0))) | np.isnan(gaps)
        if (wrong & np.isfinite(actual).all(axis=0)).any():
            raise fault(
                f"the compiled log-densities of two classes are {scores.tolist()}, and should be {actual.tolist()}"
            )
        if estimator.kernels.separated and estimator.kernels.separated.weights and np.isfinite(actual).all():
            _check_weights(estimator, sample, params, actual[0] - actual[1])


def _check_weights(estimator: ClassEstimator, sample: Sample, params: Any, log_ratios: np.ndarray) -> None:
    """Those of a linear boundary. Labels are left out, as their weights are looked up and not multiplied."""
    kernels, rows = estimator.kernels, next(sample.rows.blocks()).columns
    assert kernels.separated and kernels.separated.weights
    first, second = (kernels.separated.weights(*kernels.member(params, k).values(), *sample.constants) for k in (0, 1))
    bias, *weights = (a - b for a, b in zip(first, second, strict=True))
    if len(weights) == len(rows) == 1 and rows[0].dtype == float:
        products = (weights[0] * rows[0]).reshape(len(log_ratios), -1)
        agree(bias + products.sum(axis=1), log_ratios, "linear boundary", 1 + abs(products).sum())
