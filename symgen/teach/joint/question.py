"""A result for a model of several variables, as something to ask a student for."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import sympy as sp

from symgen.model.joint import Joint
from symgen.model.nodes import Node
from symgen.record.steps import Prose

Values = Mapping[str, Any]
"""Arrays and sizes by their names on the sheet, on which labels count from 1."""
Labels = Mapping[sp.Expr, int]
"""Values of some entries of labels."""


Measure = Sequence[tuple[float, Values]]
"""Outcomes, each after its probability."""


class Unjudged(Exception):
    """An answer holds something that has a meaning, but whose value cannot be found."""


@dataclass(frozen=True, eq=False)
class TrialCase:
    """A small sample with a value for every name, and the derived result there."""

    values: Values
    result: Callable[[Values], Any]
    """After a change of some variables' values. For a conditional, its logarithm up to a constant."""
    expect: Callable[[sp.Expr, Labels], float] | None = None
    """The expectation of an expression in numbered entries, times the indicator of the labels' values."""
    others: Sequence["TrialCase"] = ()
    """The same data and constants, with other values for the unknowns."""
    constants: Sequence[float] = ()
    """The terms of the result that hold no unknown."""
    measure: Callable[[bool, int], Measure | None] | None = None
    """In place of `expect`: for a row, its outcomes under the data, or else under the model."""


@dataclass(frozen=True)
class Variant:
    """One way to take a question."""

    cases: Callable[[], Sequence[TrialCase]]
    caveat: str = ""
    """If this is for answers that hold a sample mean, and for the teacher to judge: when they are right."""


@dataclass(frozen=True, eq=False)
class JointQuestion:
    name: str
    joint: Joint
    prompt: Prose
    variants: Sequence[Variant]
    """The sheet's own comes first."""
    node: Node | None = None
    averaged: frozenset[str] = field(default_factory=frozenset)
    """The latent variables that an expectation runs over."""
    is_implicit: bool = False
    group: str = ""
    """The variables that share its factor."""
    is_value: bool = False
    """Whether an answer must just equal the result: a number, or an array of the shape of `node`."""

    is_for_one_row: bool = False
    """Whether its variables are one observation's, so that a subscript i says nothing."""
    shown_by: str = ""
    """The rule of the steps that give it, if that is not its name."""
    event: int | None = None
    """If that result is the probability of one of the variable's values: which."""
    others: Sequence["JointQuestion"] = ()
    """The same question, to be answered in another form or notation."""

    def or_else(self, others: Sequence["JointQuestion"]) -> "JointQuestion":
        return replace(self, others=others)

    @property
    def kind(self) -> str:
        return self.name.partition(":")[0]

    @property
    def rule(self) -> str:
        """Of the steps that give it on the sheet."""
        return f"{self.kind}:{self.group}" if self.group else self.shown_by or self.name
