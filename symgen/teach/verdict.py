"""What a check says."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

Status = Literal["correct", "wrong", "unreadable", "undecided"]


def numerals(value: Any, digits: int = 6) -> str:
    if np.ndim(value):
        return f"({', '.join(numerals(entry, digits) for entry in value)})"
    return "undefined" if np.isnan(value) else f"{value + 0.0:.{digits}g}"


@dataclass(frozen=True)
class Counterexample:
    values: Mapping[str, Any]
    """By name: floats, and lists of them."""
    found: Any
    expected: Any
    is_equation: bool = False
    """Then `found` and `expected` are its left and right sides, at the true solution."""

    def __str__(self) -> str:
        values = ", ".join(f"{name} = {numerals(value)}" for name, value in self.values.items())
        digits = next((k for k in (6, 10) if numerals(self.found, k) != numerals(self.expected, k)), 17)
        found, expected = numerals(self.found, digits), numerals(self.expected, digits)
        if self.is_equation:
            return f"The solution for {values} makes your left side {found} and your right side {expected}."
        return f"{f'With {values}, your' if values else 'Your'} answer is {found}, and the right one is {expected}."


@dataclass(frozen=True, repr=False)
class Verdict:
    """It is true only if the answer is correct, so `assert verdict` is a test."""

    status: Status
    feedback: str
    read_as: str | None = None
    mistake: str | None = None
    counterexample: Counterexample | None = None
    position: int | None = None
    """Where an unreadable answer went wrong, counting its characters from 1."""
    up_to_constants: bool = False
    """Whether it was accepted although constants are missing."""
    follows_from: int | None = None
    """For a line of working that is not true, but has credit: the line with the slip that it follows from."""

    def __bool__(self) -> bool:
        return self.status == "correct"

    @property
    def explanation(self) -> str:
        """The feedback, and then the counterexample."""
        return f"{self.feedback} {self.counterexample}" if self.counterexample else self.feedback

    def __repr__(self) -> str:
        return f"{self.status}{f' ({self.mistake})' if self.mistake else ''}: {self.explanation}"


def undecided(reason: str, read_as: str | None = None) -> Verdict:
    return Verdict("undecided", f"{reason} Mark it by eye.", read_as)
