"""The joint density of one observation at each value of its latent label, in the user's own formulas."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import sympy as sp

from symgen.model.draws import Draw
from symgen.model.joint import Joint
from symgen.model.model import assumptions_of
from symgen.model.nodes import Node, few_values
from symgen.runtime.names import name_of


@dataclass(frozen=True)
class Case:
    """One value of the label."""

    value: sp.Expr
    factors: Mapping[str, sp.Expr]
    """Of the joint density of an observation and that value, by draw, with the label's first."""
    point: Mapping[sp.Symbol, sp.Expr]
    """The data that can then take only one value."""

    @property
    def density(self) -> sp.Expr:
        return sp.Mul(*self.factors.values())


def symbol_for(node: Node) -> sp.Symbol:
    return sp.Symbol(node.name, **assumptions_of(node.space))


def cases_of(joint: Joint) -> list[Case]:
    """None, unless every variable is one number, and the label is the only latent one."""
    latent, nodes = joint.having("latent"), joint.nodes.values()
    is_plain = all(
        node.public.is_Symbol
        and not node.space.categorical
        and node.sizes == (() if node.role in ("params", "known") else (joint.rows,))
        for node in nodes
    )
    if not is_plain or len(latent) != 1 or joint.is_chain or not joint.having("params"):
        return []
    cases, symbols = [], {node.name: symbol_for(node) for node in nodes}
    for value in few_values(latent[0].space):
        point: dict[sp.Symbol, sp.Expr] = {}
        draws = sorted(joint.graph.draws, key=lambda own: own.name != latent[0].name)
        factors = {own.name: _density_at(own, symbols, {latent[0].name: value}, point) for own in draws}
        if any(
            factor is None or factor == 0 or factor.has(sp.Piecewise, sp.nan, sp.zoo) for factor in factors.values()
        ):
            return []
        cases.append(Case(value, factors, point))
    return cases


def by_name(expr: sp.Basic, values: Mapping[str, sp.Basic]) -> Any:
    return expr.xreplace({own: values[own.name] for own in expr.atoms(sp.Symbol) if own.name in values})


def _density_at(
    own: Draw, symbols: Mapping[str, sp.Expr], label: Mapping[str, sp.Expr], point: dict[sp.Symbol, sp.Expr]
) -> Any:
    """It adds to `point` where the draw is degenerate. None where the support moves with the label."""
    ((observed, space),) = own.family.data.items()
    values, x = {**symbols, **label}, symbols[own.name]
    ends = [own.arguments[end.name] for end in space.free_symbols if end.name in own.arguments]
    if own.family.sizes or any(end.name in label for end in sp.Tuple(*ends).atoms(sp.Symbol)):
        return None
    arguments = {name: by_name(value, values) for name, value in own.arguments.items()}
    formula = own.family.expression if own.family.density is not None else sp.exp(own.family.expression)
    found = by_name(formula, arguments | {name_of(observed): values[own.name]})
    zeros = [power.exp for power in found.atoms(sp.Pow) if power.base == 0]
    if isinstance(found, sp.Piecewise) and found.args[1:] == ((0, True),) and isinstance(found.args[0].cond, sp.Eq):
        zeros = [found.args[0].cond.lhs - found.args[0].cond.rhs]
    if not zeros:
        return found
    if zeros[1:] or not (slope := zeros[0].diff(x)).is_number or slope == 0:
        return None
    point[x] = -zeros[0].xreplace({x: sp.S.Zero}) / slope
    return found.xreplace({x: point[x]})
