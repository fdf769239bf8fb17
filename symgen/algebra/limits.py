"""Limits of a function of one variable and some statistics. `sympy.limit` can run for minutes."""

from itertools import permutations

import sympy as sp

from symgen.algebra.nodes import Avg, extreme
from symgen.algebra.signs import Signs
from symgen.algebra.tidy import multiplied_out
from symgen.algebra.tilts import tilt_of


def limit_at(expr: sp.Expr, variable: sp.Symbol, end: sp.Expr, side: int, signs: Signs) -> sp.Expr | None:
    """The limit as the variable approaches the end on that side, or None where it is not plain."""
    groups: dict[sp.Expr, sp.Expr] = {}
    for term in sp.Add.make_args(multiplied_out(_tilted_means_at(multiplied_out(expr), variable, end, side))):
        moving, fixed = sp.sift(sp.Mul.make_args(term), lambda f: f.has(variable) or f.is_number, binary=True)
        groups[sp.Mul(*fixed)] = groups.get(sp.Mul(*fixed), 0) + sp.Mul(*moving)
    limits = {fixed: _numeric_limit(moving, variable, end, side) for fixed, moving in groups.items()}
    finite, infinite = sp.S.Zero, set()
    for fixed, value in limits.items():
        if value is None or (value.is_infinite and not signs.strictly(fixed)):
            return None
        if value.is_infinite:
            infinite.add(value)
        else:
            finite += fixed * value
    if infinite:
        return infinite.pop() if len(infinite) == 1 else None
    return finite if finite != 0 else None  # Zero would not tell the sign near the end.


def _tilted_means_at(expr: sp.Expr, variable: sp.Symbol, end: sp.Expr, side: int) -> sp.Expr:
    """Avg(u exp(a u))/Avg(exp(a u)) runs from the least u, through the mean at a = 0, to the greatest."""
    for total, moment in permutations(expr.atoms(Avg), 2):
        tilt = tilt_of(total.body, [variable])
        if tilt and moment.body == total.body * tilt.level:
            rate = _numeric_limit(tilt.rate, variable, end, side)
            if rate is not None and (rate == 0 or rate.is_infinite):
                level = Avg(tilt.level) if rate == 0 else extreme(int(sp.sign(rate)), tilt.level)
                return expr.xreplace({moment: total * level})
    return expr


def _numeric_limit(expr: sp.Expr, variable: sp.Symbol, end: sp.Expr, side: int) -> sp.Expr | None:
    """A simple fraction or an infinity, read off two points close to the end."""
    if not end.is_number or not expr.xreplace({variable: 1 / sp.pi}).is_number:
        return None
    if any(power.args[-1].has(sp.exp) for power in expr.atoms(sp.exp)):
        return None
    points = [
        side * sp.Float(10, 80) ** k if end.is_infinite else end - side * sp.Float(10, 80) ** -k for k in (15, 30)
    ]
    near, nearer = (expr.xreplace({variable: point}).evalf(40) for point in points)
    if not (near.is_Number and nearer.is_Number):
        return None
    if abs(nearer) > 1.5 * abs(near) > 10:
        return sp.sign(nearer) * sp.oo
    if not abs(nearer - near) < 1e-6:
        return None
    fraction = sp.Rational(round(float(nearer) * 24), 24)
    return fraction if abs(nearer - fraction) < 1e-12 else None
