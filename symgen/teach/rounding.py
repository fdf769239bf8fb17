"""A rounded constant, such as 1.96, matches to the digits written."""

import re
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from functools import partial
from typing import Any

import numpy as np

from symgen.teach.comparing import same_shape, zero_of
from symgen.teach.environments import Environment, is_finite
from symgen.teach.equations import Equation, holds
from symgen.teach.evaluation import evaluate
from symgen.teach.key import Answer, Key
from symgen.teach.reading.reader import TypedFormula
from symgen.teach.verdict import undecided
from symgen.verify.evaluate import mp

MAX_ROUNDED = 4
FLOAT = 1e-15
NEARLY = undecided("This holds nearly, but not to the digits written.")
Numbers = Mapping[str, Any]
"""Other values for numerals."""


def rounded_numerals(formula: TypedFormula) -> list[str]:
    """Decimals that are not whole, and have two significant digits or more."""
    numerals = dict.fromkeys(node.text for node in formula.tree.walk() if node.kind == "number")
    return [text for text in numerals if re.search(r"\.0*[1-9]", text) and _digits(text) > 1]


def _digits(text: str) -> int:
    return len(Decimal(text).as_tuple().digits)


def precision_of(*formulas: TypedFormula) -> float:
    """How nearly an equation with rounded constants can hold. Those of fewer than four digits are taken as exact."""
    digits = [_digits(text) for formula in formulas for text in rounded_numerals(formula)]
    return max((10.0 ** (1 - count) for count in digits if count > 3), default=0)


def rounding_error(value: Any, *formulas: TypedFormula) -> Any:
    """How far from the value a numeral is that rounds it, as 3.14 does pi. Zero if there is none."""
    numerals = (text for formula in formulas for text in rounded_numerals(formula))
    errors = (abs(mp.mpf(text) - abs(value)) for text in numerals if _rounds(text, abs(value)))
    return max(errors, default=0)


def _rounds(text: str, value: Any) -> bool:
    return Decimal(f"{float(value):.{_digits(text)}g}") == Decimal(text)


def unrounded(
    formula: TypedFormula, key: Key, at: Callable[[Environment], Environment] = lambda env: env
) -> Answer | None:
    """With values that round to the numerals written and make it right, if only but for its constants."""

    def answer(numbers: Numbers) -> Answer:
        return Answer(partial(evaluate, formula, numbers=numbers))

    def fitted(view: Callable[[Answer], Answer]) -> Numbers | None:
        right = view(key.right)

        def sides(numbers: Numbers, env: Environment) -> tuple[Any, Any]:
            found, expected = view(answer(numbers))(env), right(env)
            # A product of densities is far from linear in its constants, and its logarithm is not.
            is_product = key.question.up_to_factor and all(is_finite(v) and not np.ndim(v) for v in (found, expected))
            return (mp.log(abs(found)), mp.log(abs(expected))) if is_product else (found, expected)

        def is_right(numbers: Numbers) -> bool:
            return not key.difference(view(answer(numbers)), right, max(key.tolerance, FLOAT))

        return _fitted(rounded_numerals(formula), sides, key.envs, is_right, key.tolerance)

    numbers = fitted(lambda each: each.through(at))
    if not numbers and (key.question.up_to_factor or key.question.up_to_constants):
        numbers = fitted(lambda each: key.without_constants(each.through(at)))
    return answer(numbers) if numbers else None


def unrounded_equation(
    equation_with: Callable[[Numbers], Equation],
    formulas: Sequence[TypedFormula],
    envs: Sequence[Environment],
    tolerance: float,
) -> Equation | None:
    """With values that round to the numerals written, and make it hold in these environments."""

    def sides(numbers: Numbers, env: Environment) -> tuple[Any, Any]:
        left, right = Answer(equation_with(numbers))(env) or (None, None)
        return left, right

    def is_right(numbers: Numbers) -> bool:
        return all(holds(equation_with(numbers), env, tolerance) for env in envs)

    numerals = list(dict.fromkeys(text for formula in formulas for text in rounded_numerals(formula)))
    numbers = _fitted(numerals, sides, envs, is_right, FLOAT)
    return equation_with(numbers) if numbers else None


def nudged(formula: TypedFormula) -> list[Answer]:
    """With each rounded numeral in turn as far off as it may be."""
    moves = ({text: mp.mpf(text) - _unit(text) / 2} for text in rounded_numerals(formula))
    return [Answer(partial(evaluate, formula, numbers=numbers)) for numbers in moves]


def _fitted(
    numerals: Sequence[str],
    sides: Callable[[Numbers, Environment], tuple[Any, Any]],
    envs: Sequence[Environment],
    is_right: Callable[[Numbers], bool],
    tolerance: float,
) -> Numbers | None:
    """Values that round to the numerals, and make the two sides equal."""
    if not 0 < len(numerals) <= MAX_ROUNDED:
        return None

    def gap(numbers: Numbers, env: Environment) -> Any:
        found, right = sides(numbers, env)
        if found is None or right is None or np.ndim(right) and not same_shape(found, right):
            return np.array([mp.nan])
        return np.ravel(found) - np.ravel(right)

    def moved(fixed: Numbers, steps: Any) -> Numbers:
        """Steps count in units of the last digit, so that the coarsest numeral moves most."""
        free = [text for text in numerals if text not in fixed]
        return {**fixed, **{text: mp.mpf(text) + step * _unit(text) for text, step in zip(free, steps, strict=True)}}

    def gaps(fixed: Numbers, within: Sequence[Environment], steps: Any) -> Any:
        return np.concatenate([gap(moved(fixed, steps), env) / scales[env] for env in within])

    typed = {env: np.abs(gap({}, env)) for env in envs}
    scales = {env: np.max(np.abs(sides({}, env)[1])) or mp.one for env in envs if is_finite(typed[env])}
    errors = {env: np.max(typed[env]) / scale for env, scale in scales.items()}
    # Near a pole, rounding moves the answer too far for Newton's method, so the least moved samples are tried too.
    nearest = sorted((env for env in errors if errors[env] > tolerance), key=errors.__getitem__)[: len(numerals)]
    for within in filter(None, ([*scales][-MAX_ROUNDED - 1 :], nearest)):
        fixed: dict[str, Any] = {}
        while count := len(numerals) - len(fixed):
            steps = zero_of(partial(gaps, fixed, within), [mp.zero] * count, steps=8)
            if steps is None or not is_right(numbers := moved(fixed, steps)):
                break
            if not (beyond := [text for text in numerals if not _rounds_to(numbers[text], text, tolerance)]):
                return numbers
            # Where only a product or a sum of numerals is fixed, the others may make up for this one.
            text = beyond[0]
            fixed[text] = mp.mpf(text) + mp.sign(mp.re(numbers[text]) - mp.mpf(text)) * _unit(text) / 2
    return None


def _unit(text: str) -> Any:
    return mp.mpf(10) ** int(Decimal(text).as_tuple().exponent)


def _rounds_to(value: Any, text: str, tolerance: float) -> bool:
    """A long decimal may be cut off and not rounded, and is no better than the float that was printed."""
    unit, typed = _unit(text), mp.mpf(text)
    is_cut_off = unit < 5e-5 and 0 <= mp.re(value) - typed < 0.999 * unit
    return bool(is_cut_off or abs(value - typed) <= max(0.500001 * unit, max(tolerance, FLOAT) * abs(value)))
