"""Where a function of one variable crosses zero from above, when that has a closed form."""

from dataclasses import dataclass

import sympy as sp

from symgen.algebra.calculus import derivative
from symgen.algebra.nodes import at
from symgen.algebra.signs import Signs
from symgen.algebra.spaces import SIDES, Space
from symgen.algebra.tidy import factored, multiplied_out, shortest, tidy, upright

_INVERSES = {
    sp.exp: sp.log,
    sp.log: sp.exp,
    sp.tanh: sp.atanh,
    sp.atanh: sp.tanh,
    sp.sinh: sp.asinh,
    sp.asinh: sp.sinh,
    sp.atan: sp.tan,
    sp.erf: sp.erfinv,
    sp.erfc: sp.erfcinv,
}


@dataclass(frozen=True)
class Root:
    """The one point at which a function passes from positive to negative, or the closed end nearest to it."""

    value: sp.Expr
    kind: str
    """"monotone", "quadratic", "circular" or "lambert"."""
    needs: dict[int, sp.Expr]
    """By side: what must be positive for the root to lie inside that end. Side 0 is for there being one root."""
    through: tuple[sp.Expr, sp.Expr] | None = None
    """The function of the variable that was solved for first, and its value."""


def kernel(expr: sp.Expr, signs: Signs) -> sp.Expr:
    """The expression without its positive factors: it has the same sign everywhere."""
    kept, sign = [], 1
    for factor in sp.Mul.make_args(factored(expr)):
        if own := signs.of(factor):
            sign *= own
        else:
            kept.append(factor)
    return sp.Mul(sign, *kept)


def by_function(expr: sp.Expr, variable: sp.Expr) -> dict[sp.Expr, sp.Expr]:
    """The expression as the sum of key * value, where only the keys hold the variable."""
    groups: dict[sp.Expr, sp.Expr] = {}
    for term in sp.Add.make_args(multiplied_out(expr)):
        inside, outside = sp.sift(sp.Mul.make_args(term), lambda factor: factor.has(variable), binary=True)
        key = sp.powsimp(sp.Mul(*inside), combine="exp")
        groups[key] = groups.get(key, sp.S.Zero) + sp.Mul(*outside)
    return {key: value for key, value in groups.items() if value != 0}


def invert(function: sp.Expr, value: sp.Expr, variable: sp.Expr, signs: Signs) -> sp.Expr | None:
    """Solve function(variable) = value, for a monotone function, by undoing one operation at a time."""
    while function != variable:
        inside = [arg for arg in function.args if arg.has(variable)]
        if len(inside) != 1:
            return _invert_ratio(function, value, variable, signs)
        rest = [arg for arg in function.args if arg is not inside[0]]
        if function.is_Add:
            value = value - sp.Add(*rest)
        elif function.is_Mul:
            value = value / sp.Mul(*rest)
        elif function.is_Pow and inside[0] == function.exp:
            value = sp.log(value) / sp.log(function.base)
        elif function.is_Pow:
            sign = signs.of(function.base) if function.exp.is_Integer else 1
            if function.exp == -1:
                value = 1 / value
            elif function.exp.is_odd and sign != 1:
                value = sp.sign(value) * sp.Abs(value) ** (1 / function.exp)
            elif sign:
                value = sign * value ** (1 / function.exp)
            else:
                return None
        elif function.func in _INVERSES:
            value = _INVERSES[function.func](value)
        else:
            return None
        function = inside[0]
    return value


def _invert_ratio(function: sp.Expr, value: sp.Expr, variable: sp.Expr, signs: Signs) -> sp.Expr | None:
    """(a + b h)/(c + d h) = value is linear in h. A sum of logarithms may be the logarithm of such a ratio."""
    logs = [term.as_coeff_Mul() for term in sp.Add.make_args(function)]
    if all(isinstance(term, sp.log) for _, term in logs):
        return invert(sp.Mul(*(term.args[0] ** power for power, term in logs)), sp.exp(value), variable, signs)
    above, below = sp.together(function).as_numer_denom()
    groups = by_function(above - value * below, variable)
    constant = groups.pop(sp.S.One, sp.S.Zero)
    if len(groups) != 1 or function in groups:
        return None
    ((inner, coefficient),) = groups.items()
    return invert(inner, -constant / coefficient, variable, signs)


def at_end(function: sp.Expr, variable: sp.Expr, space: Space, side: int, signs: Signs) -> sp.Expr | None:
    """The limit of a monotone function at an end of the space."""
    end, grad = space.end(side), signs.of(derivative(function, variable))
    base, power = function.as_base_exp()
    if function.is_Pow and not power.has(variable) and (growth := signs.of(power)):
        inner = at_end(base, variable, space, side, signs)
        if inner in (0, sp.oo):
            return sp.S.Zero if (inner == 0) == (growth > 0) else sp.oo
    if base is sp.E and (inner := at_end(power, variable, space, side, signs)) is not None:
        return sp.exp(inner)
    value = at(function, variable, end)
    if value.has(sp.nan) or not grad or any(part.base == 0 for part in value.atoms(sp.Pow)):
        return None
    return side * grad * sp.oo if value.has(sp.zoo, sp.oo, -sp.oo) else value


def falling_root(function: sp.Expr, variable: sp.Expr, space: Space, signs: Signs) -> Root | None:
    """The root of a function that is proved positive before it and negative after it, or None."""
    groups = by_function(function, variable)
    if space.circular:
        return _circular_root(groups, variable)
    for key in sorted(groups, key=lambda key: (key != 1, sp.count_ops(key), sp.default_sort_key(key))):
        if len(groups) <= 3 and (sign := signs.of(key)):
            scaled = {sp.powsimp(other / key, combine="exp"): sign * value for other, value in groups.items()}
            for method in (_two_term_root, _quadratic_root, _lambert_root):
                if root := method(scaled, variable, space, signs):
                    return root
    return None


def _two_term_root(groups: dict, variable: sp.Expr, space: Space, signs: Signs) -> Root | None:
    if len(groups) != 2:
        return None
    a, ((h, b),) = groups[sp.S.One], [pair for pair in groups.items() if pair[0] != 1]
    return monotone_root(a, b, h, variable, space, signs)


def monotone_root(a: sp.Expr, b: sp.Expr, h: sp.Expr, variable: sp.Expr, space: Space, signs: Signs) -> Root | None:
    """a + b h = 0, where b h falls."""
    grad = signs.of(derivative(h, variable))
    if not grad or signs.of(b) != -grad:
        return None
    level, needs = tidy(-a / b, signs), {}
    for side in SIDES:
        if (end := at_end(h, variable, space, side, signs)) is None:
            return None
        need = -grad * b if end.is_infinite else -side * (a + b * end)
        if space.is_open(side) or end.is_infinite:
            needs[side] = need
        elif signs.of(need) != 1:
            level = (sp.Min if side == grad else sp.Max)(level, end, evaluate=False)
    if (value := invert(h, level, variable, signs)) is None:
        return None
    needs = needs or {0: -grad * b}
    return Root(tidy(value, signs), "monotone", needs, None if h == variable else (h, level))


def _quadratic_root(groups: dict, variable: sp.Expr, space: Space, signs: Signs) -> Root | None:
    """a h**2 + b h + c = 0, where it is positive at one end and negative at the other: one root lies between."""
    for h in groups:
        square = sp.powsimp(h**2, combine="exp")
        grad = signs.of(derivative(h, variable))
        if not grad or groups.keys() != {sp.S.One, h, square} or not (curve := signs.of(groups[square])):
            continue
        a, b, c = groups[square], groups[h], groups[sp.S.One]
        needs = {}
        for side in SIDES:
            if (end := at_end(h, variable, space, side, signs)) is None:
                return None
            needs[side] = -side * (a if end.is_infinite else multiplied_out(a * end**2 + b * end + c))
        if any(signs.of(need) != 1 for need in needs.values()):
            return None
        a, b, c = (tidy(part, signs) if signs.identities else part for part in (a, b, c))
        # A root on a closed end is an estimate, as long as the function is a quadratic at all.
        if not (space.low_open and space.high_open):
            needs = {side: need for side, need in needs.items() if space.is_open(side)} | {0: curve * a}
        if b.primitive()[0].is_even:
            a, b, c = a / 2, b / 2, c / 2
        discriminant = shortest(b**2 - 4 * a * c, multiplied_out(b**2 - 4 * a * c))
        level = upright((-curve * b - curve * grad * sp.sqrt(discriminant)) / (2 * curve * a), signs)
        if (value := invert(h, level, variable, signs)) is not None:
            return Root(value, "quadratic", needs, None if h == variable else (h, level))
    return None


def _lambert_root(groups: dict, variable: sp.Expr, space: Space, signs: Signs) -> Root | None:
    """a + b u + c exp(k u) = 0, for u the variable or its logarithm.

    The roots are u = -a/b - W(z)/k with z = (c k/b) exp(-k a/b). The slope there is b (1 + W), which tells the
    branch. The function must be curved one way, with its other root at an end. Where it falls throughout, z is
    an exponential of the data that overflows, and the equation is better solved as it stands.
    """
    for u in (variable, sp.log(variable)):
        if len(groups) != 3 or u not in groups or not (space.low_open and space.high_open):
            continue
        (power,) = groups.keys() - {sp.S.One, u}
        k = sp.cancel(derivative(power, variable) / (power * derivative(u, variable)))
        a, b, c = groups[sp.S.One], groups[u], groups[power]
        if k.has(variable) or sp.exp(k * u) != power or not (tilt := signs.of(b)):
            continue
        ends = {side: u.xreplace({variable: space.end(side)}).xreplace({sp.zoo: -sp.oo}) for side in SIDES}
        at_ends = {side: a + b * end + c * sp.exp(k * end) for side, end in ends.items() if not end.is_infinite}
        needs = {side: -side * value for side, value in at_ends.items()}
        side = signs.of(c) or 0
        if needs.get(side) != 0 or len(needs) > 1 or signs.of(k) != -side * tilt:
            continue
        needs[side] = b + c * k * sp.exp(k * ends[side])
        level = -a / b - sp.LambertW(tidy(c * k / b, signs) * sp.exp(-k * a / b), -int(tilt > 0)) / k
        return Root(level if u == variable else sp.exp(level), "lambert", needs)
    return None


def _circular_root(groups: dict, variable: sp.Expr) -> Root | None:
    """s cos(t) - c sin(t) = r sin(atan2(s, c) - t), which falls through zero once on the circle."""
    if groups.keys() != {sp.cos(variable), sp.sin(variable)}:
        return None
    s, c = groups[sp.cos(variable)], -groups[sp.sin(variable)]
    return Root(sp.atan2(s, c), "circular", {1: s**2 + c**2})
