"""A Recipe that is one scalar problem for each entry or group, as the Recipe of that scalar problem."""

from dataclasses import dataclass, replace
from typing import Any

import sympy as sp

from symgen.algebra.indexed import Binder, Delta, Entry, Index, Over, under_binders
from symgen.algebra.matrices import Mat
from symgen.algebra.nodes import Avg, holds, mean_of, varies
from symgen.algebra.signs import Signs
from symgen.model.model import Variable
from symgen.model.recipe import Assignment, Recipe, Search


@dataclass(frozen=True)
class Copies:
    recipe: Recipe
    size: sp.Expr
    group: int | None
    """The column of categories, where the copies are groups of rows."""


def copies_of(recipe: Recipe) -> Copies | None:
    """Only for a search: closed forms are computed for all the entries at once."""
    model = recipe.model
    indices = {variable.indices for variable in model.params}
    if (
        not recipe.search
        or model.constraints
        or model.data_constraints
        or len(indices) != 1
        or len(shared := indices.pop()) != 1
    ):
        return None
    (index,), labels = shared, [k for k, variable in enumerate(model.columns) if variable.space.categorical]
    arrays = [variable for variable in model.variables if variable.shape]
    if (
        recipe.objective.has(Mat)
        or any(v.indices != shared for v in arrays)
        or len(labels) > 1
        or len(recipe.assignments) < len(recipe.before)
    ):
        return None
    if labels and any(variable.shape for variable in model.columns):
        return None
    terms = []
    for term in sp.Add.make_args(recipe.profile):
        sums, rest = sp.sift(sp.Mul.make_args(term), lambda factor: isinstance(factor, Over), binary=True)
        if (
            len(sums) > 1
            or (holds(term, model.parameters) and not sums)
            or sp.Tuple(*rest, *(s.body for s in sums)).has(Binder)
        ):
            return None
        terms.append(sp.Mul(*rest, sums[0].body) if sums else term if labels else term / index.size)

    def scalar(expr: sp.Expr) -> sp.Expr:
        def rule(node: sp.Expr) -> sp.Expr:
            if isinstance(node, Entry):
                return node.symbol
            return (
                sp.S.One
                if isinstance(node, Delta) and varies(node)
                else mean_of(node.body)
                if isinstance(node, Avg)
                else node
            )

        return under_binders(expr, rule)

    def variables(group: tuple[Variable, ...]) -> tuple[Variable, ...]:
        return tuple(replace(v, symbol=scalar(v.symbol), space=v.space.map(scalar)) for v in group)

    profile = scalar(sp.Add(*terms))
    if profile.has(Index):
        return None
    signs = Signs({scalar(key): space.map(scalar) for key, space in model.signs.spaces.items()})
    roles: dict[str, Any] = {role: variables(getattr(model, role)) for role in ("data", "params", "given", "known")}
    one = Recipe(
        replace(model, **roles, log_density=profile, signs=signs),
        profile,
        tuple(Assignment(scalar(a.parameter), scalar(a.value)) for a in recipe.assignments[: len(recipe.before)]),
        Search({scalar(u): space.map(scalar) for u, space in recipe.search.spaces.items()}, recipe.search.proved),
        tuple(Assignment(scalar(a.parameter), scalar(a.value)) for a in recipe.after),
        profile,
        tuple(replace(c, margin=scalar(c.margin)) for c in recipe.conditions if scalar(c.margin) != 1),
    )
    return Copies(one, index.size, labels[0] if labels else None)
