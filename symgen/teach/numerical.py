"""The verdict on a numerical answer, to the digits that it gives."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from symgen.teach.key import wrong
from symgen.teach.marker import Marker
from symgen.teach.operations import Misfit
from symgen.teach.reading.markup import unwrapped
from symgen.teach.reading.statements import statements
from symgen.teach.reading.tree import Unreadable
from symgen.teach.roster import Value
from symgen.teach.verdict import Counterexample, Verdict, undecided

FIGURES = 3
"""The significant figures that a worksheet asks for."""
_NUMERAL = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d{1,3})?"
_PLAIN = [
    (r"[−–]", "-"),
    (r"\$|\\[()\[\],;]|\\left|\\right|\\(?:begin|end)\{[pb]?matrix\}", " "),
    (r"(?i)\(?\s*(?:to\s+)?\d\s*(?:s\.?\s?f\.?|d\.?\s?p\.?|sig[a-z. ]*)\)?\s*$|(?<=\D)\.$|(?<=\d)(?:\.{3}|…)", ""),
    (r"(\.\d+)\.$", r"\1"),
    (r"\s*(?:[×x*·]|\\times|\\cdot)\s*10\s*\^\s*(?:[{(]([-+]?\d+)[})]|([-+]?\d+))", r"e\1\2"),
    # A name, or an earlier side of a chain.
    (r"(?:(?<=[,;\n])|^)(?:_\{[^{}=]*\}|[^,;\n])*(?:=|≈|~|∈|\\approx|\\in\b|\bis\b)", " "),
]


class _Typed(NamedTuple):
    value: float
    unit: float = 0
    """Of its last digit. Zero where it was worked out from an expression."""
    digits: int = FIGURES


def check_number(marker: Marker, typed: str, right: Value) -> Verdict:
    text = unwrapped(typed).strip()
    if len(text) > 1000:
        return Verdict("unreadable", "This is too long for a numerical answer.")
    for pattern, replacement in _PLAIN:
        text = re.sub(pattern, replacement, text).strip()
    verdicts = [_judged(own, right) for own in _readings(marker, text) if len(own) == len(right.entries)]
    if not verdicts:
        wanted = f"{len(right.entries)} numbers" if right.entries[1:] else "one number"
        return Verdict("unreadable", f"This could not be read as {wanted}." if text else "There is no answer.")
    return min(verdicts, key=lambda verdict: ("correct", "undecided", "wrong").index(verdict.status))


def _readings(marker: Marker, text: str) -> Iterator[list[_Typed]]:
    """A comma may part two numbers, mark decimals or group thousands."""
    forms = [
        text,
        re.sub(r"(?<=\d),(?=\d)", ".", text),
        re.sub(r"(?<=[1-9]),(?=\d{3}\b)|(?<=\d0),(?=\d{3}\b)", "", text),
    ]
    lists = [re.findall(r"(?:(?![\s,;&()\[\]]|\\\\).)+", form.lower()) for form in dict.fromkeys(forms)]
    plain = [items for items in lists if all(re.fullmatch(_NUMERAL, item) for item in items)]
    yield from ([*map(_numeral, items)] for items in plain)
    if not plain and (values := _worked_out(marker, text)):
        yield [*map(_Typed, values)]


def _numeral(text: str) -> _Typed:
    _, digits, exponent = Decimal(text).as_tuple()
    count = len(digits) if "." in text else max(min(len(digits), FIGURES), len("".join(map(str, digits)).rstrip("0")))
    return _Typed(float(text), float(f"1e{exponent}"), count)


def _worked_out(marker: Marker, text: str) -> list[float]:
    """Such as 6/7, or the ends of 2.1 ± 0.4. A formula with names in it is not a number."""
    with suppress(Unreadable, Misfit, TypeError, ValueError, OverflowError):
        (statement,) = statements(text, marker.glossary.lexicon)
        (side,) = statement.sides
        formula = side.formula()
        if not (statement.conditions or statement.comparison or formula.names or formula.letters):
            return [float(entry) for entry in np.ravel(marker.answer_of(formula)(marker.key.envs[0]))]
    return []


def _unit(value: float) -> float:
    """Of the last figure that is asked for."""
    return 10.0 ** (math.floor(math.log10(abs(value))) + 1 - FIGURES) if value else 1e-12


def _is_within(own: _Typed, value: float, distance: float) -> bool:
    return abs(own.value - value) <= 1.000001 * distance + 1e-9 * abs(value)


def _matches(own: _Typed, value: float) -> bool:
    is_cut_off = own.digits > 5 and 0 <= abs(value) - abs(own.value) < own.unit and own.value * value > 0
    is_as_asked = own.digits <= FIGURES and _is_within(own, value, _unit(value) / 2)
    return is_cut_off or is_as_asked or (own.digits > 1 and _is_within(own, value, own.unit / 2))


def _judged(typed: Sequence[_Typed], right: Value) -> Verdict:
    read_as = ", ".join(f"{own.value:.12g}" for own in typed)
    misses = [(own, value) for own, value in zip(typed, right.entries, strict=True) if not _matches(own, value)]
    if not misses:
        return Verdict("correct", "Correct, to the digits written.", read_as)
    found, expected = (own if own[1:] else own[0] for own in ([own.value for own in typed], right.entries))
    example = Counterexample({}, found, expected)
    slip = next((code for code, values in right.slips.items() if all(map(_matches, typed, values))), None)
    if all(_is_within(own, value, max(own.unit, _unit(value)) / 2) for own, value in misses):
        verdict = undecided("This has too few digits to judge, or its later digits are wrong.")
    elif all(_is_within(own, value, 1.5 * _unit(value)) for own, value in misses):
        verdict = wrong("rounding")
    else:
        verdict = wrong(slip)
    return Verdict(verdict.status, verdict.feedback, read_as, verdict.mistake, example)
