"""The distribution of one observation, as the rules for expectations see it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import sympy as sp

from symgen.algebra.calculus import derivative
from symgen.algebra.exponentials import exponentiated
from symgen.algebra.nodes import symbol_of
from symgen.algebra.signs import Signs
from symgen.algebra.spaces import Space
from symgen.model.model import FamilyModel


@dataclass(frozen=True)
class Distribution:
    """Only the data vary: covariates are constants here."""

    log_density: sp.Expr
    data: dict[sp.Expr, Space]
    handles: tuple[sp.Expr, ...]
    """What can be changed with the support fixed: parameters, and combinations such as w^T x."""
    constraints: tuple[sp.Expr, ...]
    """What is zero for every member."""
    data_constraints: tuple[sp.Expr, ...]
    signs: Signs
    values: Callable[[sp.Expr], list[Any]]
    """An expression that holds no data, at a few members."""


class Rule(Protocol):
    name: str

    def mean(self, expr: sp.Expr) -> sp.Expr | None:
        """The expectation, or None if this rule does not give it."""


def grad_in(expr: sp.Expr, handle: sp.Expr) -> sp.Expr:
    """The derivative in a parameter, or in a combination taken as one unknown."""
    if handle.is_Symbol:
        return derivative(expr, handle)
    mask = sp.Dummy(real=True)
    return derivative(expr.xreplace({handle: mask}), mask).xreplace({mask: handle})


def density_of(model: FamilyModel) -> sp.Expr:
    return exponentiated(model.log_density) if model.density is None else model.density


def held_covariates(model: FamilyModel) -> dict[sp.Expr, sp.Expr]:
    """A plain constant for each covariate, which rules would otherwise take for a sample's rows."""
    symbols = [symbol_of(variable.symbol) for variable in model.given]
    return {symbol: sp.Symbol(symbol.name, **symbol.assumptions0) for symbol in symbols}
