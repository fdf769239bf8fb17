"""Two members of one family, as one model."""

from dataclasses import dataclass, replace
from typing import Any

import sympy as sp

from symgen.algebra.nodes import symbol_of
from symgen.algebra.signs import Signs
from symgen.model.family import ROLES, Family
from symgen.model.model import FamilyModel, model_of
from symgen.runtime.names import name_of


@dataclass(frozen=True)
class DistributionPair:
    first: FamilyModel
    second: FamilyModel
    both: FamilyModel
    """The first, with the parameters of the second declared too."""
    to_first: dict[sp.Basic, sp.Basic]
    """From the symbols of the family's own model."""


def pair_of(model: FamilyModel) -> DistributionPair:
    taken, mark = {variable.name for variable in model.variables}, "_"
    while any(f"{variable.name}{mark}{k}" in taken for variable in model.params for k in "12"):
        mark += "0_"
    first, second = (model_of(_numbered(model.family, f"{mark}{k}")) for k in "12")
    first.family.names |= second.family.names
    both = replace(
        first,
        params=first.params + second.params,
        constraints=first.constraints + second.constraints,
        signs=Signs(second.signs.spaces | first.signs.spaces, first.signs.identities),
    )
    pairs = zip(model.parameters, first.parameters, strict=True)
    return DistributionPair(first, second, both, {symbol_of(own): symbol_of(new) for own, new in pairs})


def _numbered(family: Family, suffix: str) -> Family:
    names = {name_of(key) for key in family.params}

    def renamed(expr: Any) -> Any:
        if isinstance(expr, sp.MatrixSymbol):
            return sp.MatrixSymbol(expr.name + suffix, *expr.shape) if expr.name in names else expr
        if isinstance(expr, sp.Symbol):
            return sp.Symbol(expr.name + suffix, **expr.assumptions0) if expr.name in names else expr
        args = tuple(map(renamed, expr.args))
        return expr if args == expr.args else expr.func(*args)

    shown = {name + suffix: text.partition("^") for name, text in family.names.items() if name in names}
    roles: dict[str, Any] = {
        role: {renamed(key): s.map(renamed) for key, s in getattr(family, role).items()} for role in ROLES
    }
    return Family(
        None if family.density is None else renamed(family.density),
        log_density=None if family.log_density is None else renamed(family.log_density),
        **roles,
        constraints=[renamed(constraint) for constraint in family.constraints],
        name=family.name,
        names=family.names | {name: stem + suffix + mark + power for name, (stem, mark, power) in shown.items()},
        values=family.values,
    )
