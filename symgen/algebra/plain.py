"""Expressions as plain text, for messages."""

import sympy as sp

from symgen.algebra.nodes import Avg, Greatest, Least, Quantile, bottom_up

_NAMES = {Avg: "mean", Least: "min", Greatest: "max", Quantile: "quantile"}


def plain(expr: sp.Basic) -> str:
    def rule(node: sp.Basic) -> sp.Basic:
        return sp.Function(_NAMES[type(node)])(node.args[0]) if type(node) in _NAMES else node

    return sp.sstr(bottom_up(expr, rule))
