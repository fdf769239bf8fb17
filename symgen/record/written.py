"""Notation that SymPy lacks, as inert SymPy nodes. Results and sheets are written with them."""

from typing import Any

import sympy as sp
from sympy.core.symbol import Str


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


class Given(Written):
    """`Given(x, y, z)` is x | y, z. It goes inside a Call, Expected, Variance or Probability; x may be a Tuple."""

    def __new__(cls, subject: sp.Basic, *conditions: sp.Basic) -> sp.Basic:
        return super().__new__(cls, subject, *conditions) if conditions else subject


class Expected(Written):
    """`Expected(body)` is E[body]. Further arguments are its subscript, here and in the next three."""


class Variance(Written):
    """`Variance(body)` is Var(body)."""


class Covariance(Written):
    """`Covariance(Tuple(a, b))` is Cov(a, b), and `Covariance(v)` is Cov(v)."""


class Probability(Written):
    """`Probability(event)` is Pr(event). A Tuple lists events that hold together."""


class ArgMax(Written):
    """`ArgMax(body, k)` is arg max over k, and `ArgMax(body, k, set)` over k in the set. So too the next five."""


class ArgMin(Written):
    """`ArgMin(body, k)` is arg min over k."""


class MaxOver(Written):
    """`MaxOver(body, k)` is max over k."""


class MinOver(Written):
    """`MinOver(body, k)` is min over k."""


class SumOver(Written):
    """`SumOver(body, k)` is a sum with only k beneath it. k may be a condition, such as `Ne(j, k)`."""


class IntegralOver(Written):
    """`IntegralOver(body, x)` has no limits, and `IntegralOver(body, x, set)` has the set beneath it."""


class Iterate(Written):
    """`Iterate(theta, t)` is theta with the superscript (t)."""


class Between(Written):
    """`Between(low, high)` is the closed interval, whatever its ends are."""


class PlusMinus(Written):
    """`PlusMinus(centre, margin)` is centre ± margin."""


class InOrder(sp.Add):
    """A sum whose terms are shown in the order given."""

    is_commutative = True

    def __new__(cls, *terms: sp.Expr, **options: Any) -> Any:
        kept = [term for term in terms if term != 0]
        return sp.Expr.__new__(cls, *kept) if kept[1:] else sp.Add(*kept)


class Ratio(Written):
    """`Ratio(a, b)` is one fraction, with all of a above the bar."""


class Factors(Written):
    """`Factors(a, b)` is a product in that order, with each factor kept together."""


class Bracketed(Written):
    """`Bracketed(expr)` keeps the expression together, in brackets."""


def times(factor: sp.Expr, total: sp.Expr) -> sp.Expr:
    """A product that SymPy does not multiply out."""
    return factor * Bracketed(total) if total.is_Add and factor != 1 else factor * total


class Substituted(Written):
    """`Substituted(formula, Tuple(Tuple(quantity, number), ...))` keeps the formula's layout, with those numbers."""


class Evaluated(Written):
    """`Evaluated(body, x, a, b)` is [body] with the limits a and b."""


class Keyword(Written):
    """`Keyword(Words("rate"), b)` is the argument rate = b, in a Call."""


class Words(Written):
    """`Words("const")` is upright text inside a formula."""

    def __new__(cls, text: str | Str) -> Any:
        return super().__new__(cls, Str(str(text)))


class WrittenMatrix(sp.MatrixExpr):
    """A matrix that SymPy carries along and never looks inside."""

    def _entry(self, row: sp.Expr, column: sp.Expr, **hints: Any) -> sp.Expr:
        return sp.matrices.expressions.matexpr.MatrixElement(self, row, column)


class AsMatrix(WrittenMatrix):
    """`AsMatrix(node, rows, columns)` lets a written node, such as an Expected, stand in a product of matrices."""

    @property
    def shape(self) -> Any:
        return self.args[1:]


class Vec(WrittenMatrix):
    """`Vec(A)` is the column of A's columns, one under another."""

    @property
    def shape(self) -> Any:
        rows, columns = self.args[0].shape
        return rows * columns, sp.S.One


class Subscripted(WrittenMatrix):
    """`Subscripted(x, i)` is the i-th of a sequence of vectors or matrices. It may have several subscripts."""

    @property
    def shape(self) -> Any:
        return self.args[0].shape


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
