"""Several independent copies of a family, as one family."""

from typing import Any

import sympy as sp

from symgen.model.family import ROLES, Family
from symgen.model.reading import variables_in
from symgen.runtime.errors import SymgenError
from symgen.runtime.names import name_of


def independent(family: Family, size: sp.Symbol | int | None = None) -> Family:
    """d independent copies, each with its own parameters. Covariates and known constants are shared."""
    copied = [*family.data, *family.params]
    if family.constraints or any(isinstance(key, sp.MatrixSymbol) for key in copied):
        raise SymgenError(
            "independent takes a family of scalars or indexed arrays, without constraints. "
            "Write the product out with sp.Product instead."
        )
    spaces = [space for role in ROLES for space in getattr(family, role).values()]
    ends = [end for space in spaces for end in (space.low, space.high)]
    taken = {*variables_in(family.expression, *ends, *copied), *map(str, family.expression.atoms(sp.Symbol)), str(size)}
    count, j = (
        next(sp.Symbol(name) for name in names if name not in taken)
        for names in (("d", "D", "d_", "D_"), ("j", "k", "l", "j_"))
    )
    count = count if size is None else sp.S(size)
    arrays = {name_of(key): sp.IndexedBase(name_of(key), shape=(count, *family.shape_of(key))) for key in copied}

    def copy(expr: Any) -> Any:
        if isinstance(expr, sp.Indexed):
            indices = [copy(index) for index in expr.indices]
            return arrays[expr.base.name][j, *indices] if expr.base.name in arrays else expr.base[*indices]
        if isinstance(expr, sp.Symbol):
            return arrays[expr.name][j] if expr.name in arrays else expr
        return expr.func(*map(copy, expr.args)) if expr.args else expr

    def copies(role: Any) -> dict[Any, Any]:
        return {arrays[name_of(key)]: space.map(copy) for key, space in role.items()}

    return Family(
        None if family.density is None else sp.Product(copy(family.density), (j, 1, count)),
        log_density=None if family.log_density is None else sp.Sum(copy(family.log_density), (j, 1, count)),
        data=copies(family.data),
        params=copies(family.params),
        given=family.given,
        known=family.known,
        normalised=family.normalised,
        name=family.name and f"{family.name}, independent copies",
        names=family.names,
        values=family.values,
    )
