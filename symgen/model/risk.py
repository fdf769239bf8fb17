"""A loss to minimise, with its penalty and its constraints, as the user declares them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import sympy as sp

from symgen.algebra.logs import expand_logs
from symgen.algebra.nodes import holds
from symgen.algebra.spaces import SIDES
from symgen.algebra.tensors import Before, Term, total
from symgen.model.family import Family, relations
from symgen.model.formula import Formula
from symgen.model.joint import signs_of
from symgen.model.reading import read_expression
from symgen.model.shifts import loose_indices, loose_names
from symgen.runtime.errors import require
from symgen.runtime.names import name_of


@dataclass(frozen=True)
class Restriction:
    """`lower` is at most `upper`, or equals it, at every value of their free indices."""

    lower: sp.Expr
    upper: sp.Expr
    relation: str
    """As it was written: <=, >=, <, > or =."""
    words: str
    declared: sp.Expr | None = None
    """The user's own formula for lower less upper, where it has no loose index."""


class Risk(Formula):
    """The total of a loss over the rows, plus a penalty.

    Args:
        loss: Of one row. It may have kinks, written with Max, Min or Abs.
        data: The observed variables and their spaces.
        params: The parameters to choose.
        given: Covariates, which take a value in each row.
        known: Constants whose values come at fit time.
        penalty: A function of the parameters and constants, which counts once.
        constraints: Inequalities and equalities. One that holds data applies to each row, and one with an index that
            no sum binds to each entry.
        predictor: What a fit's `predict` computes from new covariates.
        name: The title on sheets.
        names: Display names for symbols.
    """

    VERBS = ("minimise",)
    is_likelihood = False

    def __init__(
        self,
        loss: Any,
        data: Any,
        params: Any,
        given: Any = None,
        known: Any = None,
        penalty: Any = 0,
        constraints: Any = (),
        predictor: Any = None,
        *,
        name: str | None = None,
        names: Any = None,
    ) -> None:
        self.loss, self.penalty = read_expression(loss, "loss"), read_expression(penalty, "penalty")
        self.predictor = None if predictor is None else read_expression(predictor, "predictor")
        self.constraints = relations(constraints)
        roles = {"data": data, "params": params, "given": given, "known": known}
        exprs = [self.loss, self.penalty, *self.constraints, *([] if predictor is None else [self.predictor])]
        super().__init__("risk", exprs, roles, name, names)
        for key, space in self.params.items():
            require(not space.discrete, f"The parameter {key} is discrete, so it has no gradient. Put it in known.")
            require(
                not (space.definite or space.circular),
                f"A risk's parameters are numbers, arrays of them, or on a Simplex, and {key} is not. Write it in "
                "such parameters, as L*L.T for a positive definite matrix.",
            )
        signs, observed = signs_of(self.nodes), [v.entry for v in self.nodes.values() if v.plate == self.nodes.rows]
        self.row_loss, self.whole_penalty = (expand_logs(self.entries(e), signs) for e in (self.loss, self.penalty))
        require(not holds(self.whole_penalty, observed), "The penalty holds data or covariates. Put that in the loss.")
        self.restrictions = (*map(self._restriction, self.constraints), *self._of_spaces())
        self.prediction = None if self.predictor is None else self.entries(self.predictor)
        sides = [side for own in self.restrictions for side in (own.lower, own.upper)]
        require(
            not sp.Tuple(self.row_loss, *sides).has(Before),
            "A risk takes its rows one at a time, so it cannot use previous. Pass the earlier value as a covariate.",
        )
        for node in (node for node in self.nodes.values() if node.role == "params"):
            require(
                holds(sp.Tuple(self.row_loss, self.whole_penalty, *sides[: 2 * len(self.constraints)]), [node.entry]),
                f"Only the predictor holds {node.name}, so nothing settles it. Remove it from params.",
            )
        self.joint = self.joint_with(self.over_rows(-self.row_loss))

    def __repr__(self) -> str:
        parts = {"penalty": self.penalty, "constraints": list(self.constraints), "predictor": self.predictor}
        own = "".join(f", {key}={value}" for key, value in parts.items() if value not in (0, [], None))
        return f"Risk({self.loss}, {self._roles()}{own})"

    @classmethod
    def of_family(cls, family: Family) -> "Risk":
        """Minus its log-likelihood."""
        loss = -(family.expression if family.density is None else sp.log(family.density))
        roles = (family.data, family.params, family.given, family.known)
        found = cls(loss, *roles, constraints=family.constraints, name=family.name, names=family.names)
        found.is_likelihood = True
        found.nodes.fixed |= family.values  # type: ignore[arg-type]
        return found

    def _loose(self) -> set[str]:
        declared = [name_of(key) for own in self.spaces.values() for key in own]
        return {name for constraint in self.constraints for name in loose_names(constraint, declared)}

    def _restriction(self, constraint: sp.Rel) -> Restriction:
        names = loose_names(constraint, [*self.nodes, *(str(size) for v in self.nodes.values() for size in v.sizes)])
        bound, exists = loose_indices(constraint, self.nodes, names)
        sides = constraint.args if isinstance(constraint, sp.Eq) else (constraint.lts, constraint.gts)
        lower, upper = (exists * self.entries(side, bound) for side in sides)
        require(
            holds(lower - upper, [node.entry for node in self.nodes.values() if node.role == "params"]),
            f"The constraint {constraint} holds no parameter. Leave it out, or say it in a variable's space.",
        )
        relation = constraint.rel_op.replace("==", "=")
        return Restriction(lower, upper, relation, str(constraint), None if names else sides[0] - sides[1])

    def _of_spaces(self) -> Iterator[Restriction]:
        """An open end needs no multiplier, since a minimum cannot lie there."""
        for node in (node for node in self.nodes.values() if node.role == "params"):
            if node.space.simplex:
                whole = total([Term(node.entry, node.indices[-1:])])
                yield Restriction(whole, sp.S.One, "=", f"{node.name} sums to one")
                yield Restriction(sp.S.Zero, node.entry, ">=", f"{node.name} >= 0")
                continue
            for side in (side for side in SIDES if not node.space.is_open(side)):
                end, relation = node.space.end(side), "<=" if side > 0 else ">="
                lower, upper = (node.entry, end)[::side]
                yield Restriction(lower, upper, relation, f"{node.name} {relation} {end}")
