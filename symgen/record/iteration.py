"""An iterative algorithm as the solver found it: what the sheet prints, and the code generator compiles.

Every expression is in the entries of `algebra/tensors.py`. A name is the typical entry of an array.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, Self

import sympy as sp

from symgen.algebra.indexed import Index
from symgen.algebra.spaces import Space
from symgen.algebra.tensors import Term, indices_of, total
from symgen.model.nodes import Node

Change = Callable[[sp.Expr], sp.Expr]


@dataclass(frozen=True)
class Define:
    name: sp.Expr
    value: sp.Expr

    @property
    def outputs(self) -> tuple[sp.Expr, ...]:
        return (self.name,)

    def mapped(self, change: Change) -> Self:
        return replace(self, value=change(self.value))


@dataclass(frozen=True)
class Normalise:
    """Each name is `count` exp(logit - log_total). They sum to `count` over the indices that `log_total` lacks."""

    names: tuple[sp.Expr, ...]
    logits: tuple[sp.Expr, ...]
    log_total: sp.Expr
    count: sp.Expr = sp.S.One

    @property
    def outputs(self) -> tuple[sp.Expr, ...]:
        return (*self.names, self.log_total)

    def mapped(self, change: Change) -> Self:
        return replace(self, logits=tuple(map(change, self.logits)))

    def spelt_out(self) -> list[Define]:
        pairs, shared = list(zip(self.names, self.logits, strict=True)), len(indices_of(self.log_total))
        whole = total(Term(sp.exp(logit), name.indices[shared:]) for name, logit in pairs)
        parts = (Define(name, self.count * sp.exp(logit - self.log_total)) for name, logit in pairs)
        return [Define(self.log_total, sp.log(whole)), *parts]


@dataclass(frozen=True)
class Tabulated:
    """An array with these axes, or with `unknown` a function from that array to one."""

    value: sp.Expr
    axes: tuple[Index, ...]
    unknown: sp.Expr | None = None
    is_batched: bool = False
    """Whether the function's argument may have a further axis in front."""


@dataclass(frozen=True)
class Extent:
    """The shape of an array of draws, and where its entries may lie."""

    axes: tuple[Index, ...]
    space: Space | None = None


@dataclass(frozen=True)
class Run:
    """A numerical routine of the runtime. Any other input is passed as it stands, and a symbol by its name."""

    outputs: tuple[sp.Expr, ...]
    routine: str
    inputs: tuple[Tabulated | Extent | sp.Symbol | int | str, ...]

    @property
    def memory(self) -> sp.Symbol | None:
        """What the routine keeps from one call to the next: its last input, if that is its last output too."""
        return self.outputs[-1] if self.outputs[-1] == self.inputs[-1] else None

    def mapped(self, change: Change) -> Self:
        own = (replace(part, value=change(part.value)) if isinstance(part, Tabulated) else part for part in self.inputs)
        return replace(self, inputs=tuple(own))


Statement = Define | Normalise | Run


@dataclass(frozen=True)
class Coordinate:
    """An array along which the iteration may be extrapolated."""

    name: sp.Expr
    space: Space
    information: sp.Expr | None = None
    """For a real one, the array of curvatures that says how long a step is."""


@dataclass(frozen=True)
class Update:
    """One step of a sweep."""

    name: str
    purpose: str
    statements: tuple[Statement, ...]
    nodes: tuple[Node, ...] = ()
    """Those that it is about."""
    at_points: tuple[Statement, ...] = ()
    """The same step with values in place of expectations, which makes a start."""
    coordinates: tuple[Coordinate, ...] = ()
    refresh: tuple[Statement, ...] = ()
    """What must follow a move of the coordinates."""
    draw: tuple[Statement, ...] = ()
    """Values from the factor that it leaves."""


@dataclass(frozen=True)
class Iteration:
    """Sweep: the leading updates, the objective, and then the others."""

    kind: Literal["em", "variational", "gibbs"]
    leading: tuple[Update, ...]
    objective: sp.Expr | None
    others: tuple[Update, ...]
    functions: Mapping[str, tuple[Statement, ...]] = field(default_factory=dict)
    """What a fit computes on demand, by name. Each returns what its `results` name."""
    results: Mapping[str, Mapping[str, sp.Expr]] = field(default_factory=dict)
    expected_log_joint: sp.Expr | None = None
    """The expected log-joint. Just after an exact E-step, it has the log-likelihood's gradient."""
