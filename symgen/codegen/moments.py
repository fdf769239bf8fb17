"""The statistics that one pass gathers, as expression nodes.

`cells` is a product of category indicators and a weight, or 1: the rows that a statistic is taken within.
"""

import sympy as sp

from symgen.algebra.indexed import Delta, Index, free_indices, generic_indices
from symgen.algebra.matrices import shape_of
from symgen.algebra.nodes import Observed, Statistic, mean_of

U = sp.Symbol("u", real=True)
"""The argument of a gap's function."""


class MeanWithin(Statistic):
    """`MeanWithin(term, cells)`."""


class MomentTerm(Statistic):
    """It has no sign in common with its first argument."""

    def _eval_is_extended_positive(self) -> None:
        return None

    def _eval_is_extended_nonnegative(self) -> None:
        return None


class Cov(MomentTerm):
    """`Cov(first, second, cells)`."""


class TotalVarianceNode(MomentTerm):
    """`TotalVariance(vector)`: the sum of its entries' variances."""


class MatrixCov(MomentTerm):
    """`MatrixCov(first, second)`, of two vectors."""

    is_commutative = False

    def _eval_is_real(self) -> bool:
        return False

    @property
    def matrix_shape(self) -> tuple[sp.Expr, sp.Expr]:
        return shape_of(self.args[0])[0], shape_of(self.args[1])[0]

    def transposed(self) -> sp.Expr:
        return MatrixCov(*self.args[::-1])


class JensenGap(MomentTerm):
    """`JensenGap(term, function of U, cells)`."""


class Factored(MomentTerm):
    """`Factored(Tuple(*terms), cells)`: their mean and a triangular factor of their covariance."""


class MeanSquare(sp.Expr):
    """`MeanSquare(factored, constant, *coefficients)`: the mean square of that combination of the terms."""

    is_commutative = True
    is_number = False
    is_nonnegative = True


class MatrixMeanSquare(sp.Expr):
    """The same for a vector r: the mean of r r^T."""

    is_commutative = False
    is_number = False

    @property
    def matrix_shape(self) -> tuple[sp.Expr, sp.Expr]:
        return (shape_of(self.args[2])[0],) * 2

    def transposed(self) -> sp.Expr:
        return self


def mean_within(term: sp.Expr, cells: sp.Expr) -> sp.Expr:
    return mean_of(term) if cells == 1 else MeanWithin(term, cells)


def is_group(factor: sp.Expr) -> bool:
    return isinstance(factor, Delta) and isinstance(factor.args[0], Observed) and isinstance(factor.args[1], Index)


def groups_of(statistic: Statistic) -> list[Delta]:
    """The indicators of the categories that a statistic is taken apart for, in a fixed order."""
    cells = statistic.args[-1] if isinstance(statistic, MeanWithin | MomentTerm) else statistic.body
    return sorted(filter(is_group, sp.Mul.make_args(cells)), key=lambda group: group.args[0].name)


def canonical(statistic: Statistic) -> tuple[Statistic, tuple[Index, ...]]:
    """The same statistic whatever its indices are called, and those indices in the order of its axes."""
    indices = tuple(dict.fromkeys([*(group.args[1] for group in groups_of(statistic)), *free_indices(statistic)]))
    return statistic.xreplace(dict(zip(indices, generic_indices(j.size for j in indices), strict=True))), indices
