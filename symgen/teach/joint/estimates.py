"""Whether a formula is a parameter's M-step, or an equation has that as its root."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from symgen.teach.comparing import floats
from symgen.teach.joint.densities import CORRECT
from symgen.teach.joint.formulas import FormulaReading, Stray, counterexample, is_close
from symgen.teach.joint.question import TrialCase, Values
from symgen.teach.key import wrong
from symgen.teach.operations import describe
from symgen.teach.verdict import Verdict

_ROOT_TOLERANCE = 1e-6
"""Of an equation at a root that Newton's method found."""


def holds_own_hat(reading: FormulaReading) -> bool:
    return any(p.kind == "hat" and p.args[0].text == reading.node.name for p in reading.formula.tree.walk())


def judge_estimate(reading: FormulaReading, cases: Sequence[TrialCase]) -> Verdict:
    if holds_own_hat(reading):
        return wrong("restated")
    for case in cases:
        (axes, stray), expected = reading.axes(case), np.asarray(case.result({}))
        if stray:
            raise Stray
        found = np.array(floats(reading.table(case, {letter: expected.shape[axis] for letter, axis in axes.items()})))
        if found.ndim == expected.ndim:
            found = np.moveaxis(found, range(len(axes)), list(axes.values()))
        elif found.shape == expected.shape * 2 and not np.any(found - np.diag(np.diag(found))):
            found = np.diag(found)
        if found.shape != expected.shape:
            return wrong("shape", more=f"Yours is {describe(found)} where the right one is {describe(expected)}.")
        if not is_close(found, expected):
            return wrong(_slip(found, expected), counterexample(reading, case, found, expected))
    return CORRECT


def judge_number(reading: FormulaReading, cases: Sequence[TrialCase]) -> Verdict:
    if reading.formula.letters:
        raise Stray
    for case in (own for whole in cases for own in (whole, *whole.others)):
        found, expected = np.array(floats(reading.at(case))), np.asarray(case.result({}))
        if found.ndim:
            return wrong("shape", more=f"Yours is {describe(found)} where the right one is a number.")
        if not is_close(found, expected):
            slip = "sign" if is_close(found, -expected) else None
            return wrong(slip, counterexample(reading, case, found, expected))
    return CORRECT


def _slip(found: np.ndarray, expected: np.ndarray) -> str | None:
    slips = {"sign": -expected, "wrong_power": expected**2, "reciprocal": 1 / expected}
    slips |= {"transposed": expected.T} if expected.T.shape == expected.shape else {}
    return next((code for code, value in slips.items() if is_close(found, value)), None)


def judge_equation(reading: FormulaReading, cases: Sequence[TrialCase]) -> Verdict:
    """The formula is the difference of the sides. Beside a hat, the plain parameter may be its old value."""
    name, hat = reading.node.name, f"{reading.node.name}_hat"

    def size(case: TrialCase, change: Values) -> Any:
        return np.max(np.abs(floats(reading.table(case, reading.lengths(case), change))))

    def is_root(case: TrialCase, names: Sequence[str]) -> bool:
        old, new = case.values[name], case.result({})
        near, far = (size(case, dict.fromkeys(names, value)) for value in (new, old))
        return bool(far > _ROOT_TOLERANCE and near <= _ROOT_TOLERANCE * min(far, 1))

    moving = [(name, hat), (hat,)][: 1 + holds_own_hat(reading)]
    if any(all(is_root(case, names) for case in cases) for names in moving):
        return CORRECT
    if all(size(case, {hat: case.values[name]}) < _ROOT_TOLERANCE for case in cases):
        return wrong("restated")
    return wrong(None, more="The equation does not hold at the estimate.")
