"""Stationarity conditions that are linear in some means of the data, solved for those means."""

from collections.abc import Sequence

import sympy as sp
from sympy.polys.matrices import DomainMatrix

from symgen.algebra.calculus import derivative
from symgen.algebra.nodes import Statistic, outermost


def solved_for_means(scores: sp.Tuple, means: Sequence[sp.Expr]) -> dict[sp.Expr, sp.Expr]:
    """Those of the means that the equations score = 0 settle."""
    masks = {part: sp.Dummy() for part in (*means, *outermost(scores, (Statistic, sp.Function)))}
    marks, masked = [masks[mean] for mean in means], scores.xreplace(masks)
    slopes = sp.Matrix([[derivative(score, mark) for mark in marks] for score in masked])
    if slopes.has(*marks) or not all(score.is_rational_function() for score in masked):
        return {}
    rest = sp.Matrix(masked.xreplace(dict.fromkeys(marks, sp.S.Zero)))
    reduced, pivots = DomainMatrix.from_Matrix(slopes.row_join(rest)).to_field().rref()
    values = reduced.to_Matrix() * sp.Matrix([*marks, 1])
    back = {mask: part for part, mask in masks.items()}
    found = {means[k]: sp.factor(marks[k] - values[row]) for row, k in enumerate(pivots) if k < len(means)}
    return {mean: value.xreplace(back) for mean, value in found.items() if not value.has(*marks)}
