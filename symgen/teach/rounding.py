"""A rounded constant, such as 1.96, matches to the digits written."""

import re
from collections.abc import Sequence
from decimal import Decimal
from functools import partial
from typing import Any

import numpy as np

from symgen.teach.comparing import same_shape, zero_of
from symgen.teach.environments import Environment
from symgen.teach.evaluation import evaluate
from symgen.teach.key import Answer, Key
from symgen.teach.reading.reader import TypedFormula
from symgen.verify.evaluate import mp

MAX_ROUNDED = 4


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


def is_right_but_rounded(formula: TypedFormula, key: Key) -> bool:
    """Whether values that round to the numerals written make it exactly right."""
    numerals = rounded_numerals(formula)
    if not 0 < len(numerals) <= MAX_ROUNDED:
        return False

    def answer(values: Any) -> Answer:
        return Answer(partial(evaluate, formula, numbers=dict(zip(numerals, values, strict=True))))

    def gaps(envs: Sequence[Environment], values: Any) -> Any:
        pairs = [(answer(values)(env), key.right(env)) for env in envs]
        if not all(found is not None and same_shape(found, right) for found, right in pairs):
            return mp.nan
        return np.concatenate([np.ravel(found) - np.ravel(right) for found, right in pairs])

    def error(env: Environment) -> Any:
        return np.max(np.abs(gaps([env], typed))) / (np.max(np.abs(key.right(env))) or 1)

    # Near a pole, rounding moves the answer too far for Newton's method, so the least moved samples are tried too.
    typed = [*map(mp.mpf, numerals)]
    nearest = sorted((env for env in key.envs if error(env) > key.tolerance), key=error)[: len(numerals)]
    for envs in filter(None, (key.envs[-MAX_ROUNDED - 1 :], nearest)):
        values = zero_of(partial(gaps, envs), typed, steps=8)
        if values is not None and not key.difference(answer(values), key.right, max(key.tolerance, 1e-15)):
            return all(_rounds_to(value, text, key.tolerance) for value, text in zip(values, numerals, strict=True))
    return False


def _rounds_to(value: Any, text: str, tolerance: float) -> bool:
    """A long decimal may be cut off and not rounded, and is no better than the float that was printed."""
    unit, typed = mp.mpf(10) ** int(Decimal(text).as_tuple().exponent), mp.mpf(text)
    is_cut_off = unit < 5e-5 and 0 <= mp.re(value) - typed < 0.999 * unit
    return bool(is_cut_off or abs(value - typed) <= max(0.500001 * unit, max(tolerance, 1e-15) * abs(value)))
