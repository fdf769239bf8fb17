"""The probability of an interval where it has no closed form, as a function with derivatives of every order."""

from functools import cache
from typing import Any, ClassVar, NamedTuple

import sympy as sp

from symgen.algebra.calculus import derivative
from symgen.algebra.spaces import Space


class ScalarDensity(NamedTuple):
    """A density of one number, in symbols of its own."""

    log_density: sp.Expr
    variable: sp.Symbol
    space: Space
    arguments: tuple[sp.Symbol, ...]
    spaces: tuple[Space, ...]

    def at(self, expr: sp.Expr, point: sp.Expr, values: tuple[sp.Expr, ...]) -> sp.Expr:
        return expr.xreplace({self.variable: point, **dict(zip(self.arguments, values, strict=True))})

    @property
    def breaks(self) -> list[sp.Expr]:
        """The points where a line in the variable changes the formula's case, or makes a kink."""
        lines = [test.lhs - test.rhs for test in self.log_density.atoms(sp.Rel)]
        lines += [kink.args[0] for kink in self.log_density.atoms(sp.Abs)]
        slopes = {line: derivative(line, self.variable) for line in lines if line.has(self.variable)}
        return [-line.xreplace({self.variable: 0}) / own for line, own in slopes.items() if not own.has(self.variable)]


class Restricted(sp.Function):
    """It takes the interval's two ends, both included, and then the values of the kernel's arguments."""

    kernel: ClassVar[ScalarDensity]
    orders: ClassVar[tuple[int, ...]] = ()
    """The places of the arguments in which the probability is differentiated."""
    is_real = True
    LETTERS = ("t", "u", "v", "z", "tau", "xi", "t_")
    """For the variable of integration on a sheet."""

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        kernel, (low, high, *values) = self.kernel, self.args
        if argindex > 2:
            further = restricted(MassRatio, kernel, tuple(sorted((*self.orders, argindex - 3))))(*self.args)
            return self._in_argument(further, restricted(MassRatio, kernel, (argindex - 3,))(*self.args))
        if kernel.space.discrete:
            return sp.S.Zero
        end, log_mass = (low, high)[argindex - 1], restricted(LogMass, kernel)(*self.args)
        rate = (-1) ** argindex * sp.exp(kernel.at(kernel.log_density, end, tuple(values)) - log_mass)
        return rate * self._at_end(kernel.at(self.integrand(), end, tuple(values)))

    @classmethod
    def integrand(cls) -> sp.Expr:
        """That derivative of the density, over the density."""
        return _relative_derivative(cls.kernel, cls.orders)

    def _in_argument(self, further: sp.Expr, score: sp.Expr) -> sp.Expr:
        return score

    def _at_end(self, integrand: sp.Expr) -> sp.Expr:
        return sp.S.One


class LogMass(Restricted):
    pass


class Mass(Restricted):
    is_positive = True

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return self * super().fdiff(argindex).xreplace({self.logarithm(): sp.log(self)})

    def logarithm(self) -> sp.Expr:
        return restricted(LogMass, self.kernel)(*self.args)


class MassRatio(Restricted):
    """A derivative of the probability, over the probability: the mean of `integrand` within the interval."""

    def _in_argument(self, further: sp.Expr, score: sp.Expr) -> sp.Expr:
        return further - self * score

    def _at_end(self, integrand: sp.Expr) -> sp.Expr:
        return integrand - self


@cache
def _subclass(kind: Any, kernel: ScalarDensity, orders: tuple[int, ...]) -> Any:
    return type(kind)(kind.__name__ + "".join(f"_{k}" for k in orders), (kind,), {"kernel": kernel, "orders": orders})


def restricted(kind: Any, kernel: ScalarDensity, orders: tuple[int, ...] = ()) -> Any:
    """The function for this kernel. No rewrite looks inside it."""
    return _subclass(kind, kernel, orders)


@cache
def _relative_derivative(kernel: ScalarDensity, orders: tuple[int, ...]) -> sp.Expr:
    if not orders:
        return sp.S.One
    lower, argument = _relative_derivative(kernel, orders[:-1]), kernel.arguments[orders[-1]]
    return derivative(lower, argument) + lower * derivative(kernel.log_density, argument)
