"""Declarations read from `sympy.stats` random variables."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise
from typing import Any

import sympy as sp

from symgen.algebra.spaces import SIDES, Circle, Space, as_space
from symgen.runtime.errors import SymgenError, listed
from symgen.runtime.names import declared_name, name_of

_LANDMARKS = (sp.S.NegativeOne, sp.S.Zero, sp.S.Half, sp.S.One)


def declaration_of(rv: Any, support: Any, params: Mapping[Any, Any], known: Mapping[Any, Any]) -> dict[str, Any]:
    """The arguments of the Family."""
    distribution: Any = getattr(getattr(rv, "pspace", None), "distribution", None)
    if distribution is None or distribution.atoms(sp.MatrixBase, sp.MatrixExpr):
        raise SymgenError(
            f"from_stats takes one scalar random variable, such as stats.Normal('X', mu, sigma), not {rv}. "
            "Write any other density out, and pass it to Family."
        )
    symbols = list(dict.fromkeys(s for arg in distribution.args for s in sorted(arg.free_symbols, key=str)))
    names = [symbol.name for symbol in symbols]
    if strangers := [name_of(key) for key in (*params, *known) if declared_name(key, names) not in names]:
        raise SymgenError(f"The distribution has no symbol {listed(strangers)}. It has {listed(names)}.")
    name = next(name for name in ("x", "y", "z", "x_") if name not in names)
    x = sp.Symbol(name, real=True)
    density, own_support = _density_and_support(distribution, x)
    space = as_space(own_support if support is None else support, name)
    if support is None and space.high - space.low == 2 * sp.pi and _is_periodic(density, x):
        space = Circle
    return {
        "density": density,
        "data": {x: space},
        "params": {s: params.get(s) or _space_of(s, distribution, density) for s in symbols if s not in known},
        "known": known,
        "name": type(distribution).__name__.removesuffix("Distribution"),
    }


def _density_and_support(distribution: Any, x: sp.Symbol) -> tuple[sp.Expr, Any]:
    if hasattr(distribution, "pdf"):
        return distribution.pdf(x), distribution.set
    if not distribution.is_symbolic:
        masses = distribution.dict
        pieces = [(mass, sp.Eq(x, point)) for point, mass in sorted(masses.items())]
        return sp.Piecewise(*pieces), sp.FiniteSet(*masses)
    whole = sp.Dummy(integer=True, nonnegative=True)
    density = distribution.pmf(whole).xreplace({whole: x})
    return density, sp.Range(distribution.low, distribution.high + 1)


def _is_periodic(density: sp.Expr, symbol: sp.Symbol) -> bool:
    return bool(density.has(sp.sin, sp.cos) and density.xreplace({symbol: symbol + 2 * sp.pi}) == density)


def _space_of(symbol: sp.Symbol, distribution: Any, density: sp.Expr) -> Space:
    if _is_periodic(density, symbol):
        return replace(Circle, low=sp.S.Zero, high=2 * sp.pi) if symbol.is_nonnegative else Circle
    space = Space()
    if symbol.is_nonnegative or symbol.is_nonpositive:
        space = space.with_end(-1 if symbol.is_nonnegative else 1, sp.S.Zero, bool(symbol.is_nonzero))
    if symbol.is_integer:
        for side in SIDES:
            if space.end(side) == 0 and space.is_open(side):
                space = space.with_end(side, sp.Integer(-side), False)
        return replace(space, step=sp.S.One)
    return _narrowed(space, symbol, distribution)


def _narrowed(space: Space, symbol: sp.Symbol, distribution: Any) -> Space:
    """Cut away what the distribution's own check rejects: a symbol cannot be assumed to lie below 1."""

    def accepts(value: sp.Expr) -> bool:
        try:
            distribution.check(*(arg.xreplace({symbol: value}) for arg in distribution.args))
        except (ValueError, TypeError):
            return False
        return True

    marks = [space.low, *(mark for mark in _LANDMARKS if space.low < mark < space.high), space.high]
    cells = [(low, high) for low, high in pairwise(marks) if accepts((max(low, -7) + min(high, 7)) / sp.S(2))]
    for side, end in ((-1, cells[0][0]), (1, cells[-1][1])) if cells else ():
        if end != space.end(side) or not space.is_open(side):
            space = space.with_end(side, end, not accepts(end))
    return space
