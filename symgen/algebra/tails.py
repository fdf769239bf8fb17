"""The error function in the form that statisticians read, and in which its tails keep their digits."""

import sympy as sp

from symgen.algebra.nodes import bottom_up


class Cdf(sp.Function):
    """A function that rises from 0 to 1 along the line."""


class Phi(Cdf):
    """The integral of exp(-t**2/2)/sqrt(2 pi) up to z."""

    is_positive = True

    @classmethod
    def eval(cls, z: sp.Expr) -> sp.Expr | None:
        return sp.S.Half if z == 0 else None

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return sp.exp(-(self.args[0] ** 2) / 2) / sp.sqrt(2 * sp.pi)


class Arccot(sp.Function):
    """pi/2 - arctan(z), which falls from pi to 0 and keeps its digits for a large z."""

    is_positive = True

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return -1 / (1 + self.args[0] ** 2)


def with_phi(expr: sp.Expr) -> sp.Expr:
    """Where a whole bracket is a tail: erfc(z), 1 + erf(z), 1 - Phi(z). Two tails' difference is one of Phi."""

    def rule(node: sp.Expr) -> sp.Expr:
        if isinstance(node, sp.erfc):
            return 2 * Phi(-sp.sqrt(2) * node.args[0])
        if node.is_Add:
            constant, rest = node.as_coeff_Add()
            scale, function = rest.as_coeff_Mul()
            if isinstance(function, sp.erf) and abs(scale) == abs(constant):
                return 2 * constant * Phi(scale / constant * sp.sqrt(2) * function.args[0])
            if isinstance(function, Phi) and scale == -constant:
                return constant * Phi(-function.args[0])
        return node

    return bottom_up(expr, rule) if expr.has(sp.erf, sp.erfc) else expr


def without_phi(expr: sp.Basic) -> sp.Basic:
    return expr.replace(Phi, lambda z: sp.erfc(-z / sp.sqrt(2), evaluate=False) / 2) if expr.has(Phi) else expr
