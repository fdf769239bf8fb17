"""Expectations of the engine's expressions by quadrature, straight from their written form."""

import numpy as np
import sympy as sp

from symgen.verify.checker import Checker
from symgen.verify.evaluate import Values
from symgen.verify.tolerances import QUADRATURE


def tabulated(checker: Checker, expr: sp.Expr, member: Values) -> tuple[np.ndarray, np.ndarray] | None:
    """The expression at the points of a quadrature rule, and their masses. None unless one number is observed."""
    (variable, *others), model = checker.model.data, checker.model
    if others or variable.shape or not model.family.normalised:
        return None
    found = checker.integrator.masses(member)
    kept = found.masses > 1e-11
    if not abs(found.masses[kept].sum() - 1) < QUADRATURE or kept.sum() > 3000:
        return None
    values = [checker.points.table(expr, {**member, variable.name: point}) for point in found.points[kept]]
    return np.array(values, float), found.masses[kept]


def has_mean_zero(checker: Checker, expr: sp.Expr) -> bool:
    """False too where that cannot be told."""
    tables = list(filter(None, (tabulated(checker, expr, member) for member in checker.members[:2])))
    return bool(tables) and all(
        np.all(abs(masses @ values) <= 1e-3 * (masses @ abs(values))) for values, masses in tables
    )
