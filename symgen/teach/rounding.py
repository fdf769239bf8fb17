"""A rounded constant, such as 1.96, matches to the digits written."""

from decimal import Decimal
from functools import partial
from typing import Any

import numpy as np

from symgen.teach.comparing import same_shape, zero_of
from symgen.teach.evaluation import evaluate
from symgen.teach.key import Answer, Key
from symgen.teach.reading.reader import Formula
from symgen.witness.evaluate import mp

MAX_ROUNDED = 4


def rounded_numerals(formula: Formula) -> list[str]:
    """Decimals that are not whole, and have two significant digits or more."""
    numerals = dict.fromkeys(node.text for node in formula.tree.walk() if node.kind == "number")
    return [text for text in numerals if _mantissa(text).partition(".")[2].strip("0") and _digits(text) > 1]


def _mantissa(text: str) -> str:
    return text.lower().partition("e")[0]


def _digits(text: str) -> int:
    return len(_mantissa(text).replace(".", "").lstrip("0"))


def precision_of(*formulas: Formula) -> float:
    """How nearly an equation with rounded constants can hold. Those of fewer than four digits are taken as exact."""
    digits = [_digits(text) for formula in formulas for text in rounded_numerals(formula)]
    return max((10.0 ** (1 - count) for count in digits if count > 3), default=0)


def is_right_but_rounded(formula: Formula, key: Key) -> bool:
    """Whether values that round to the numerals written make it exactly right."""
    numerals = rounded_numerals(formula)
    if not 0 < len(numerals) <= MAX_ROUNDED:
        return False

    def answer(values: Any) -> Answer:
        return Answer(partial(evaluate, formula, numbers=dict(zip(numerals, values, strict=True))))

    def gaps(values: Any) -> Any:
        pairs = [(answer(values)(world), key.right(world)) for world in key.worlds[-MAX_ROUNDED - 1 :]]
        if not all(found is not None and same_shape(found, right) for found, right in pairs):
            return mp.nan
        return np.concatenate([np.ravel(found) - np.ravel(right) for found, right in pairs])

    values = zero_of(gaps, [*map(mp.mpf, numerals)], steps=8)
    if values is None or key.difference(answer(values), key.right, max(key.tolerance, 1e-15)):
        return False
    return all(_rounds_to(value, text, key.tolerance) for value, text in zip(values, numerals, strict=True))


def _rounds_to(value: Any, text: str, tolerance: float) -> bool:
    """A long decimal may be cut off and not rounded, and is no better than the float that was printed."""
    unit, typed = mp.mpf(10) ** int(Decimal(text).as_tuple().exponent), mp.mpf(text)
    is_cut_off = unit < 5e-5 and 0 <= mp.re(value) - typed < 0.999 * unit
    return bool(is_cut_off or abs(value - typed) <= max(0.500001 * unit, max(tolerance, 1e-15) * abs(value)))
