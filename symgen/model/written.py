"""Notation that SymPy lacks, as inert SymPy nodes. Results and sheets are written with them."""

from typing import Any

import sympy as sp


class Written(sp.Expr):
    """A node that SymPy carries along and never rewrites."""

    is_commutative = True

    def __new__(cls, *args: Any) -> Any:
        return super().__new__(cls, *(sp.sympify(arg, strict=True) for arg in args))


class Call(Written):
    """`Call(Symbol("f"), Tuple(x), Tuple(mu, sigma))` is f(x; mu, sigma). Either tuple may be empty."""


class Partial(Written):
    """`Partial(ell, a)` is d ell / d a, and `Partial(ell, a, b)` the second derivative."""


class Differential(Written):
    """`Differential(expr)` is d(expr)."""


class Divergence(Written):
    """`Divergence(q, p)` is KL(q || p)."""


class Named(Written):
    """`Named(short, meaning)` is shown as `short`."""


class Indicator(Written):
    """`Indicator(condition)` is 1 where the condition holds and 0 elsewhere."""


class Ordered(Written):
    """`Ordered(x, k)` is the k-th smallest observation of x."""


class SampleMin(Written):
    """`SampleMin(body, i)` is the least value of the body over the rows i."""


class SampleMax(Written):
    """`SampleMax(body, i)` is the greatest value of the body over the rows i."""


class SampleQuantile(Written):
    """`SampleQuantile(body, level, weight, i)` is a weighted quantile; most often the weight is 1."""


class WholeNumbers(Written):
    """`WholeNumbers(low, high)` is the set {low, ..., high}. Either end may be infinite."""


class Arrays(Written):
    """`Arrays(entries, *sizes)` is the set of arrays with entries in a set: R^d, R^(d x k)."""


class Subscripted(sp.MatrixExpr):
    """`Subscripted(x, i)` is the i-th of a sequence of vectors or matrices."""

    @property
    def shape(self) -> Any:
        return self.args[0].shape

    def _entry(self, row: sp.Expr, column: sp.Expr, **hints: Any) -> sp.Expr:
        return sp.matrices.expressions.matexpr.MatrixElement(self, row, column)


class MatrixSum(sp.MatrixExpr):
    """`MatrixSum(body, i, low, high)` sums matrices. SymPy takes its own `Sum` for a scalar."""

    @property
    def shape(self) -> Any:
        return self.args[0].shape

    @property
    def free_symbols(self) -> set[sp.Basic]:
        body, index, low, high = self.args
        return (body.free_symbols - {index}) | low.free_symbols | high.free_symbols

    def _entry(self, row: sp.Expr, column: sp.Expr, **hints: Any) -> sp.Expr:
        return sp.Sum(self.args[0][row, column], self.args[1:])
