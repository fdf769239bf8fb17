"""The engine's own expression nodes for samples and special functions."""

import math
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any

import sympy as sp


class Observed(sp.Symbol):
    """A variable that takes a new value in each row."""


@lru_cache(maxsize=2**13, typed=True)
def _free_symbols(expr: sp.Basic) -> frozenset[sp.Basic]:
    """SymPy walks the whole expression each time."""
    return frozenset(expr.free_symbols)


def varies(expr: sp.Basic) -> bool:
    """Whether the expression differs from row to row."""
    return any(isinstance(symbol, Observed) for symbol in _free_symbols(expr))


class Part(sp.Expr):
    """An array's entry, or a whole matrix. Its first argument is the symbol of its variable."""

    is_number = False

    @property
    def symbol(self) -> sp.Symbol:
        return self.args[0]

    @property
    def name(self) -> str:
        return str(self.symbol.name)


def symbol_of(variable: sp.Basic) -> sp.Basic:
    return variable.symbol if isinstance(variable, Part) else variable


def holds(expr: sp.Basic, variables: Iterable[sp.Basic]) -> bool:
    """Whether the expression depends on any of the variables, through any entry."""
    return not _free_symbols(expr).isdisjoint(map(symbol_of, variables))


class Reduction(sp.Expr):
    """One number from many values of its body. It has any sign that they all have."""

    is_commutative = True
    is_number = False

    @property
    def body(self) -> sp.Expr:
        return self.args[0]

    def _eval_is_real(self) -> bool:
        return True

    def _eval_is_extended_positive(self) -> bool | None:
        return self.body.is_positive or None

    def _eval_is_extended_nonnegative(self) -> bool | None:
        return self.body.is_nonnegative or None


class Statistic(Reduction):
    """A summary of its body over the rows, which lies between the body's least and greatest values."""

    @property
    def free_symbols(self) -> set[sp.Basic]:
        return {symbol for arg in self.args for symbol in arg.free_symbols if not isinstance(symbol, Observed)}


class Avg(Statistic):
    """The weighted mean."""


class MatrixAvg(Avg):
    is_commutative = False

    def _eval_is_real(self) -> bool:
        return False


def mean_of(body: sp.Expr) -> sp.Expr:
    """The mean, with its body left as it is."""
    return body if not varies(body) else Avg(body) if body.is_commutative else MatrixAvg(body)


class Least(Statistic):
    pass


class Greatest(Statistic):
    pass


class Quantile(Statistic):
    """`Quantile(body, level, weight)`: the midpoint, where a whole interval qualifies."""


def extreme(side: int, body: sp.Expr) -> Statistic:
    return Greatest(body) if side > 0 else Least(body)


LARGEST_FACTORIAL = 100
"""Beyond this, a factorial is not worked out as a whole number."""


class loggamma(sp.loggamma):
    """Of a large number. It has SymPy's name, so that it is printed and compiled alike."""

    @classmethod
    def eval(cls, z: sp.Expr) -> None:
        return None


def gamma_of(z: sp.Expr) -> sp.Expr:
    return sp.exp(loggamma(z)) if z.is_Rational and z > LARGEST_FACTORIAL else sp.gamma(z)


class Stirling(sp.Function):
    """`Stirling(k, a)`: the k-th derivative of log Gamma(a) - (a - 1/2) log a + a - log(2 pi)/2."""

    def fdiff(self, argindex: int = 2) -> sp.Expr:
        return Stirling(self.args[0] + 1, self.args[1])


def with_stirling(function: sp.Expr) -> sp.Expr:
    """A log-gamma or polygamma as elementary terms plus a small remainder of known sign."""
    order = 0 if isinstance(function, sp.loggamma) else int(function.args[0]) + 1
    a = sp.Dummy(positive=True)
    leading = ((a - sp.S.Half) * sp.log(a) - a + sp.log(2 * sp.pi) / 2).diff(a, order).expand(log=False)
    return (leading + Stirling(order, a)).xreplace({a: function.args[-1]})


class OpaqueDerivative(sp.Expr):
    """`OpaqueDerivative(Str(name), Tuple(*orders), *args)`: a partial derivative that has no formula."""

    is_commutative = True
    is_number = False

    @property
    def function(self) -> Any:
        return getattr(sp, self.args[0].name)


def outermost(expr: sp.Basic, wanted: Callable[[sp.Basic], bool] | type | tuple[type, ...]) -> list[Any]:
    """The largest subexpressions of a kind, in a fixed order."""
    found: dict[sp.Basic, None] = {}
    walk = sp.preorder_traversal(expr)
    for node in walk:
        if isinstance(node, wanted) if isinstance(wanted, type | tuple) else wanted(node):
            found[node] = None
            walk.skip()
    return list(found)


def bottom_up(expr: sp.Basic, rule: Callable[[Any], Any]) -> Any:
    """Apply a rule to every node, innermost first."""
    args = tuple(bottom_up(arg, rule) for arg in expr.args)
    return rule(expr if args == expr.args else expr.func(*args))


def size(expr: sp.Basic) -> int:
    return 1 if isinstance(expr, Part) else 1 + sum(size(arg) for arg in expr.args)


def terms_when_expanded(expr: sp.Expr) -> int:
    """An upper bound, which does not look inside functions."""
    if expr.is_Add or expr.is_Mul:
        return (sum if expr.is_Add else math.prod)(map(terms_when_expanded, expr.args))
    if expr.is_Pow and expr.exp.is_Integer:
        return math.comb(terms_when_expanded(expr.base) + abs(int(expr.exp)) - 1, abs(int(expr.exp)))
    return 1


def on_equal_rows(expr: sp.Expr) -> sp.Expr:
    """The value on a sample whose rows are all the same."""
    return bottom_up(expr, lambda node: node.body if isinstance(node, Statistic) else node)


def at(expr: sp.Expr, symbol: sp.Basic, point: sp.Expr) -> sp.Expr:
    """The value at a point that may be singular: NaN where SymPy would raise, or take 0 * oo for 0."""
    if expr == symbol or not expr.has(symbol):
        return point if expr == symbol else expr
    args = [at(arg, symbol, point) for arg in expr.args]
    if expr.is_Mul and 0 in args and any(arg.has(sp.oo, -sp.oo, sp.zoo, sp.nan) for arg in args):
        return sp.nan
    try:
        return expr.func(*args)
    except (TypeError, ValueError, KeyError, ZeroDivisionError):
        return sp.nan
