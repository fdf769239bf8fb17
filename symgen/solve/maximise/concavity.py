"""Whether a log-density is concave in its parameters, by the rules for composing convex functions."""

import sympy as sp

from symgen.algebra.degree import is_affine
from symgen.algebra.indexed import Over, looked_up
from symgen.algebra.matrices import Mat, Tr, is_column, transpose, word
from symgen.algebra.nodes import holds, size, varies
from symgen.algebra.predictor import concavity, predictor_of
from symgen.algebra.signs import MAX_SIZE
from symgen.model.model import FamilyModel


def is_concave(model: FamilyModel) -> bool:
    """On a convex set of the parameters."""
    rules, parameters = _Rules(model), model.parameters
    ends = sp.Tuple(*(end for variable in model.params for end in (variable.space.low, variable.space.high)))
    if holds(ends, parameters) or any(model.moving_ends()) or any(v.space.circular for v in model.params):
        return False
    if size(model.log_density) > MAX_SIZE or not all(rules.is_affine(c.excess) for c in model.constraints):
        return False
    terms = sp.Add.make_args(looked_up(model.log_density))
    doubtful = sp.Add(*(term for term in terms if not rules.is_convex(-term)))
    if doubtful == 0:
        return True
    predictor = predictor_of(doubtful, parameters) if varies(doubtful) else None
    if predictor is None or holds(predictor.log_density, parameters):
        return False
    return concavity(predictor.log_density, model.signs) is not None


class _Rules:
    def __init__(self, model: FamilyModel) -> None:
        self._parameters, self._signs = model.parameters, model.signs

    def _parted(self, product: sp.Expr) -> tuple[list[sp.Expr], sp.Expr]:
        """The factors that hold parameters, and the product of the others."""
        moving, fixed = sp.sift(sp.Mul.make_args(product), lambda f: holds(f, self._parameters), binary=True)
        return moving, sp.Mul(*(factor for factor in fixed if factor.is_commutative))

    def is_affine(self, expr: sp.Expr) -> bool:
        return is_affine(expr, self._parameters)

    def is_convex(self, expr: sp.Expr) -> bool:
        if self.is_affine(expr):
            return True
        if isinstance(expr, sp.Add | Over | sp.exp):
            return all(map(self.is_convex, expr.args))
        if expr.is_Mul:
            moving, fixed = self._parted(expr)
            return len(moving) == 1 and self._signs.of(fixed) == 1 and self.is_convex(moving[0])
        if isinstance(expr, sp.Abs) or (expr.is_Pow and expr.exp == 2):
            return self.is_affine(expr.args[0])
        if isinstance(expr, sp.log):
            return self._is_log_convex(expr.args[0])
        return isinstance(expr, Tr) and self._is_square(word(expr.args[0])[1])

    def _is_log_convex(self, expr: sp.Expr) -> bool:
        """Sums and products of such functions are such functions."""
        if not holds(expr, self._parameters):
            return self._signs.of(expr) == 1
        if isinstance(expr, sp.Add | sp.Mul | Over):
            return all(map(self._is_log_convex, expr.args[:1] if isinstance(expr, Over) else expr.args))
        return isinstance(expr, sp.exp) and self.is_convex(expr.args[0])

    def _is_square(self, factors: list[sp.Expr]) -> bool:
        """v' A v, for an affine v and a constant semidefinite A."""
        if len(factors) < 2:
            return False
        row, *middle, column = factors
        is_form = is_column(column) and self.is_affine(column) and transpose(row) == column
        if not is_form or holds(matrix := sp.Mul(*middle), self._parameters):
            return False
        return not middle or (isinstance(matrix, Mat) and matrix.definite) or self._signs.is_semidefinite(matrix)
