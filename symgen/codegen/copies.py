"""A Recipe that is one scalar problem for each entry or group, as the Recipe of that scalar problem."""

from dataclasses import dataclass, replace
from typing import Any

import sympy as sp

from symgen.algebra.indexed import Binder, Delta, Entry, Index, Over, under_binders
from symgen.algebra.matrices import Mat
from symgen.algebra.nodes import Avg, holds, mean_of, varies
from symgen.algebra.signs import Signs
from symgen.model.model import Variable
from symgen.record.recipe import Assignment, Recipe, Search


@dataclass(frozen=True)
class Copies:
    recipe: Recipe
    size: sp.Expr
    group: int | None
    """The column of categories, where the copies are groups of rows."""

    def sources(self, count: str, constants: str, uses_rows: bool) -> tuple[str, str, str]:
        """For the whole family: its table of summaries, the estimate's arguments after `axes`, and its value."""
        length = repr(str(self.size))
        shared = f"axes.names({length}, {count}), {self.group}, [{constants}]"
        if uses_rows:
            return "{}", constants, f"each_copy(rows, {shared}, derived_copy_summaries, derived_copy_estimate)"
        table = f"{{'parts': EachCopy({length}, {count}, {self.group}, [{constants}], derived_copy_summaries)}}"
        return (
            table,
            f"{constants}, *, parts".lstrip(", "),
            f"copies_from_summaries(parts, {shared}, derived_copy_estimate)",
        )


def copies_of(recipe: Recipe) -> Copies | None:
    """Only for a search: closed forms are computed for all the entries at once."""
    model = recipe.model
    labels = [k for k, variable in enumerate(model.columns) if variable.space.categorical]
    if (index := _shared_index(recipe)) is None or recipe.search is None or len(labels) > 1:
        return None
    if labels and any(variable.shape for variable in model.columns):
        return None
    terms = []
    for term in sp.Add.make_args(recipe.profile):
        sums, rest = sp.sift(sp.Mul.make_args(term), lambda factor: isinstance(factor, Over), binary=True)
        if len(sums) > 1 or sp.Tuple(*rest, *(total.body for total in sums)).has(Binder):
            return None
        # A term such as a log-prior is not weighted by its group's share, so the groups are not plain copies.
        if holds(term, model.parameters) and (not sums or (labels and not term.has(Delta))):
            return None
        if sums:
            terms.append(sp.Mul(*rest, sums[0].body))
        else:
            terms.append(term if labels else term / index.size)

    def variables(group: tuple[Variable, ...]) -> tuple[Variable, ...]:
        return tuple(replace(v, symbol=_scalar(v.symbol), space=v.space.map(_scalar)) for v in group)

    profile = _scalar(sp.Add(*terms))
    if profile.has(Index):
        return None
    signs = Signs({_scalar(key): space.map(_scalar) for key, space in model.signs.spaces.items()})
    roles: dict[str, Any] = {role: variables(getattr(model, role)) for role in ("data", "params", "given", "known")}
    one = Recipe(
        replace(model, **roles, log_density=profile, signs=signs),
        profile,
        tuple(Assignment(_scalar(a.parameter), _scalar(a.value)) for a in recipe.assignments[: len(recipe.before)]),
        Search({_scalar(u): space.map(_scalar) for u, space in recipe.search.spaces.items()}, recipe.search.proved),
        tuple(Assignment(_scalar(a.parameter), _scalar(a.value)) for a in recipe.after),
        profile,
        tuple(replace(c, margin=_scalar(c.margin)) for c in recipe.conditions if _scalar(c.margin) != 1),
    )
    return Copies(one, index.size, labels[0] if labels else None)


def _shared_index(recipe: Recipe) -> Index | None:
    """The one index that every parameter and every array has, in a search that nothing else ties together."""
    model = recipe.model
    is_tied = model.constraints or model.data_constraints or recipe.objective.has(Mat)
    has_regression = any(not isinstance(stage, Assignment) for stage in recipe.before)
    if is_tied or has_regression:
        return None
    indices = {variable.indices for variable in model.variables if variable.shape or variable in model.params}
    return shared[0] if len(indices) == 1 and len(shared := indices.pop()) == 1 else None


def _scalar(expr: sp.Expr) -> sp.Expr:
    """For one copy, which sees only its own entries and its own rows."""

    def rule(node: sp.Expr) -> sp.Expr:
        if isinstance(node, Entry):
            return node.symbol
        if isinstance(node, Delta) and varies(node):
            return sp.S.One
        return mean_of(node.body) if isinstance(node, Avg) else node

    return under_binders(expr, rule)
