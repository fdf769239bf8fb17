"""Expectations of the engine's expressions by quadrature, straight from their written form."""

from collections.abc import Callable
from typing import Any

import numpy as np
import sympy as sp

from symgen.verify.checker import Checker
from symgen.verify.evaluate import Values
from symgen.verify.tolerances import QUADRATURE, TAIL_MASS


def tabulated(checker: Checker, expr: sp.Expr, param_values: Values) -> tuple[np.ndarray, np.ndarray] | None:
    """The expression at the points of a quadrature rule, and their masses. None unless one number is observed."""
    (variable, *others), model = checker.model.data, checker.model
    if others or variable.shape or not model.family.normalised:
        return None
    found = checker.integrator.masses(param_values)
    kept = found.masses > 1e-11
    if not abs(found.masses[kept].sum() - 1) < QUADRATURE or kept.sum() > 3000:
        return None
    values = [checker.points.table(expr, {**param_values, variable.name: point}) for point in found.points[kept]]
    return np.array(values, float), found.masses[kept]


def has_mean_zero(checker: Checker, expr: sp.Expr) -> bool:
    """False too where that cannot be told."""
    tables = list(filter(None, (tabulated(checker, expr, param_values) for param_values in checker.trial_params[:2])))
    return bool(tables) and all(
        np.all(abs(masses @ values) <= 1e-3 * (masses @ abs(values))) for values, masses in tables
    )


def mean_by_quadrature(checker: Checker, param_values: Values, function: Callable[[np.ndarray], Any]) -> float | None:
    """Of a function of the one observed number. None where the tails leave it in doubt."""
    found = checker.integrator.masses(param_values)
    terms = function(found.points) * found.masses
    is_clear = abs(found.total - 1) + found.error < 1e-8
    return (
        float(terms.sum())
        if is_clear and abs(terms)[found.masses < TAIL_MASS].sum() < 1e-8 * abs(terms).sum()
        else None
    )


def variance_by_quadrature(checker: Checker, param_values: Values) -> float | None:
    mean = mean_by_quadrature(checker, param_values, lambda points: points)
    return None if mean is None else mean_by_quadrature(checker, param_values, lambda points: (points - mean) ** 2)
