"""What every form of conditional gives: its parameters, its expectations, its entropy, a sampler and its mode."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import sympy as sp

from symgen.algebra.indexed import Index, free_indices
from symgen.algebra.nodes import holds, symbol_of
from symgen.algebra.signs import Signs
from symgen.algebra.tensors import Term, at_indices, indices_of, terms_of, total
from symgen.model.joint import Joint
from symgen.model.nodes import Node
from symgen.record.arrays import ArrayNames
from symgen.record.iteration import Coordinate, Define, Statement
from symgen.solve.conditionals.kernel import Kernel

RANDOM = sp.Symbol("#random")
"""NumPy's generator."""


@dataclass(frozen=True)
class Setting:
    """What a conditional is wanted for."""

    joint: Joint
    arrays: ArrayNames
    outer: tuple[Node, ...] = ()
    """The latent variables on which it stays conditional when the others are averaged over."""
    sampled: bool = False
    """Whether only draws are needed, and no expectations."""
    preferred: tuple[type["Conditional"], ...] = ()
    """Forms to try before the usual ones."""

    @property
    def signs(self) -> Signs:
        return self.joint.signs

    @property
    def latent(self) -> list[sp.Expr]:
        return [node.entry for node in self.joint.having("latent")]


class NoExpectation(Exception):
    """A term is not linear in a conditional's statistics."""


@dataclass(eq=False)
class Conditional(ABC):
    """Expressions are for a generic copy, such as z_i, unless they say otherwise."""

    kernel: Kernel
    setting: Setting
    natural: list[Statement] = field(default_factory=list)
    """Statements that compute the natural parameters from the other variables. Mean field takes their expectations."""
    derived: list[Statement] = field(default_factory=list)
    """What follows from those, with every expectation that has been asked for."""
    coordinates: list[Coordinate] = field(default_factory=list)
    name = "numerical"
    """Of the identity that normalises it, for the sheet."""

    @classmethod
    @abstractmethod
    def find(cls, kernel: Kernel, setting: Setting) -> Self | None: ...

    @property
    def node(self) -> Node:
        return self.kernel.node

    def expect(self, expr: sp.Expr) -> sp.Expr:
        """The expectation over this variable, of an expression in any of its copies."""
        if not holds(expr, [self.node.entry]):
            return expr
        own, others = sp.sift(terms_of(expr), lambda term: holds(term.body, [self.node.entry]), binary=True)
        return total([*others, *(part for term in own for part in self._expected(term))])

    @abstractmethod
    def _expected(self, term: Term) -> Iterable[Term]: ...

    @property
    def entropy(self) -> sp.Expr:
        """Of all the copies."""
        copies = tuple(index for index in self.kernel.copies if index not in self.kernel.labels)
        return total([Term(self.given_labels(self._entropy()), copies)])

    @property
    def log_mass(self) -> sp.Expr | None:
        """The logarithm of the kernel's integral, where it has a shorter form than its mean plus the entropy."""
        return None

    @abstractmethod
    def _entropy(self) -> sp.Expr: ...

    @abstractmethod
    def log_density(self) -> tuple[list[Statement], sp.Expr] | None:
        """Normalised, with what must be computed first. None where it cannot be normalised."""

    @abstractmethod
    def draw(self) -> list[Statement]:
        """Statements that draw the variable."""

    @abstractmethod
    def summaries(self) -> dict[str, sp.Expr]:
        """The mean and the variance of the typical entry, or its probabilities."""

    def mode(self) -> list[Statement]:
        """Statements that set a parameter to the kernel's maximiser: its M-step."""
        raise NotImplementedError

    def define(
        self, into: list[Statement], wish: str, value: sp.Expr, last: Sequence[Index] = (), **kind: Any
    ) -> sp.Expr:
        """An array over those of the copies along which the value differs, and then the `last` indices."""
        held = free_indices(value)
        indices = [index for index in self.kernel.axes if index in held and index not in last]
        name = self.array(wish, [*indices, *last], **kind)
        into.append(Define(name, value))
        return name

    def array(self, wish: str, indices: Sequence[sp.Expr], **kind: Any) -> sp.Expr:
        if moment := kind.get("moment"):
            kind["moment"] = moment._replace(given=tuple(self.kernel.labels.items()))
        return self.setting.arrays.new(f"{wish}_{self.node.name}", indices, **kind)

    def given_labels(self, expr: sp.Expr) -> sp.Expr:
        return expr.xreplace(self.kernel.labels)

    def at(self, array: sp.Expr, entry: sp.Expr) -> sp.Expr:
        """An array's value for the copy that an entry of the variable belongs to."""
        own = indices_of(entry)
        return at_indices(self.given_labels(array), self.node.indices[: len(own)], own)

    def holds_outer(self, *exprs: sp.Expr) -> bool:
        return holds(sp.Tuple(*exprs), [symbol_of(node.entry) for node in self.setting.outer])
