"""Do different parameters give different members?"""

from collections.abc import Callable
from itertools import chain, combinations
from typing import Any

import numpy as np
import sympy as sp

from symgen.model.model import Variable
from symgen.runtime.errors import SymgenError, listed
from symgen.verify.checker import Checker, Trial
from symgen.verify.evaluate import Values, central_difference, mp
from symgen.verify.points import moved

MAX_COORDINATES = 16
"""Larger arrays of fixed size are not checked here. A fit still refuses a likelihood that is flat."""


def check_identifiability(checker: Checker) -> None:
    _check_locally(checker)
    _check_symmetries(checker)


def _fingerprint(checker: Checker, trial: Trial, constants: Values) -> list[Any]:
    """Numbers that two members share only if they are the same distribution, and meet the same constraints."""
    rows = [{**constants, **row} for row in trial.rows]
    ends = [checker.points.ends(variable, rows[0])[side > 0] for variable, side in checker.model.moving_ends()]
    excesses = [checker.points.table(constraint.excess, constants) for constraint in checker.model.constraints]
    return [*map(checker.log_density, rows), *(entry for array in ends + excesses for entry in np.ravel(array))]


def _check_locally(checker: Checker) -> None:
    """The fingerprint's derivatives must have full rank, at some member."""
    first = checker.trial_params[0]
    params = [variable for variable in checker.model.params if not variable.space.discrete]
    coordinates = [
        (v, k)
        for v in params
        for k in np.ndindex(checker.points.shape(v, first))
        if not v.space.definite or k[0] <= k[1]
    ]
    if not 0 < len(coordinates) <= MAX_COORDINATES:
        return
    alike = [
        param_values
        for param_values in checker.trial_params
        if all(param_values[s.name] == first[s.name] for s in checker.model.sizes)
    ]
    moderate = (
        _telling_trial(checker, param_values, attempt, len(coordinates))
        for attempt, param_values in enumerate(alike[:3])
    )
    # A parameter may act only at the scale of the formula's own numbers.
    scaled = (
        checker.trial(param_values, 2 * len(coordinates) + 6, scale)
        for param_values, scale in (checker.scaled_params[:12] if checker.points.magnitudes else ())
        if all(param_values[s.name] == first[s.name] for s in checker.model.sizes)
    )
    for trial in chain(moderate, scaled):
        columns = [_fingerprint_grad(checker, trial, variable, entry) for variable, entry in coordinates]
        gradients = np.nan_to_num(np.transpose(columns), posinf=0, neginf=0)
        lengths = np.linalg.norm(gradients, axis=0)
        _, singular_values, directions = np.linalg.svd(gradients / np.where(lengths > 1e-18, lengths, np.inf))
        if len(singular_values) == len(coordinates) and singular_values[-1] > 1e-11:
            return
    tied = [variable.name for (variable, _), part in zip(coordinates, directions[-1], strict=True) if abs(part) > 1e-6]
    who = listed([f"the entries of {name}" if tied.count(name) > 1 else name for name in dict.fromkeys(tied)])
    raise SymgenError(
        f"The family is not identifiable: {who} can change{' together' if len(tied) > 1 else ''} without changing the "
        f"density. Fix {'one of them' if tied[1:] else 'it'}, add a constraint, or write the density with fewer "
        "parameters."
    )


def _telling_trial(checker: Checker, param_values: Values, attempt: int, coordinates: int) -> Trial:
    """Larger at each attempt."""
    if not attempt:
        return checker.trials[0] if checker.points.all_scalar else checker.trial(param_values, 2 * coordinates + 4)
    trial, names = (
        checker.trial(param_values, (2 + 4 * attempt) * coordinates + 4),
        [v.name for v in checker.model.columns],
    )
    # Rare outcomes tell members apart too, so take some rows from anywhere in the support.
    spread = (
        checker.points.place({name: checker.random.random() for name in names}, trial.constants) for _ in range(20)
    )
    return Trial(
        trial.constants,
        trial.rows + [{name: row[name] for name in names} for row in spread if row] + _past_numbers(checker, trial),
    )


def _past_numbers(checker: Checker, trial: Trial) -> list[dict[str, Any]]:
    """Rows on either side of each number in the formula: a parameter may act only near it, or beyond it."""
    formula, rows = checker.model.family.expression, []
    cases = formula.atoms(sp.Piecewise, sp.Max, sp.Min, sp.Heaviside, sp.KroneckerDelta)
    sizes = sorted({float(abs(number)) for case in cases for number in case.atoms(sp.Number) if number.is_finite})
    for column in (column for column in checker.model.columns if not column.shape and not column.space.categorical):
        points = {sign * size * factor for size in sizes[-12:] for sign in (1, -1) for factor in (0.9, 1, 1.13, 1.31)}
        points |= {
            sign * size + gap for size in checker.points.magnitudes for sign in (1, -1) for gap in (-2.3, 0.4, 1.7)
        }
        for k, point in enumerate(sorted({round(p) for p in points} if column.space.discrete else points)):
            row = trial.rows[k % len(trial.rows)] | {column.name: point}
            rows += [row] * checker.points.allows(checker.model.columns, trial.constants | row)
    return rows


def _fingerprint_grad(checker: Checker, trial: Trial, variable: Variable, entry: tuple[int, ...]) -> np.ndarray:
    def along(step: Any) -> np.ndarray:
        constants = moved(trial.constants, variable.name, entry, step)
        if variable.space.definite:
            constants = moved(constants, variable.name, entry[::-1], step)
        return np.array(_fingerprint(checker, trial, constants))

    return central_difference(along, mp.zero).astype(float)


def _check_symmetries(checker: Checker) -> None:
    """Members that are far apart can coincide too: most often under a change of sign, a swap or a full turn."""
    params = checker.model.params
    changes: dict[str, Callable[..., dict[str, Any]]] = {}
    for name in (variable.name for variable in params if not variable.space.circular):
        changes[f"{name} and -{name} give"] = lambda c, name=name: {name: -c[name]}
        changes[f"{name} and {name} + 2*pi give"] = lambda c, name=name: {
            name: np.add(c[name], 2 * mp.pi, dtype=object)
        }
    for a, b in combinations(params, 2):
        if a.shape == b.shape:
            changes[f"swapping {a.name} and {b.name} gives"] = lambda c, a=a.name, b=b.name: {a: c[b], b: c[a]}
    trials = [Trial(trial.constants, trial.rows + _past_numbers(checker, trial)) for trial in checker.trials]
    trials += checker.scaled_trials
    for words, change in changes.items():
        if all(_coincides(checker, trial, trial.constants | change(trial.constants)) for trial in trials):
            raise SymgenError(
                f"The family is not identifiable: {words} the same density. "
                "Narrow the parameters' spaces, so that each density appears once."
            )


def _coincides(checker: Checker, trial: Trial, other: Values) -> bool:
    is_same = all(np.all(other[name] == value) for name, value in trial.constants.items())
    if is_same or not checker.points.allows(checker.model.params, other):
        return False
    if not abs(checker.formula(other, trial.rows[:1]) - checker.formula(trial.constants, trial.rows[:1])) < 1e-25:
        return False
    pairs = zip(_fingerprint(checker, trial, trial.constants), _fingerprint(checker, trial, other), strict=True)
    return all(a == b or abs(a - b) < 1e-14 for a, b in pairs)
