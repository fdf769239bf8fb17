"""A user's own formula in mpmath, with as many digits as it takes, and values from 1e-12 to 1e12 to try it at."""

import operator

import mpmath
import numpy as np
import sympy as sp

mp = mpmath.MPContext()
RELATIONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "==": operator.eq}


def _peaked(log_integrand, centre, width):
    top = log_integrand(centre)
    with mp.workdps(65):
        area = mp.quad(lambda t: mp.exp(log_integrand(centre + width * t) - top), [-14, 0, 14], method="gauss-legendre")
    return mp.exp(top) * width * area


def besselk(order, z):
    """mpmath's series take too long for a large order, so there it is an integral."""
    if abs(order) < 300:
        return mp.besselk(order, z)
    return _peaked(lambda t: order * t - z * mp.cosh(t), mp.asinh(order / z), mp.hypot(order, z) ** -0.5) / 2


def besseli(order, z):
    if order < 300:
        return mp.besseli(order, z)
    k = 2 * order + 1
    peak = mp.atanh(2 * z / (k + mp.hypot(k, 2 * z)))
    area = _peaked(lambda u: z * mp.tanh(u) - k * mp.log(mp.cosh(u)), peak, 1.5 * k**-0.5)
    return (z / 2) ** order / (mp.sqrt(mp.pi) * mp.gamma(order + 0.5)) * area


FUNCTIONS = {
    "Add": lambda *terms: mp.fsum(terms),
    "Mul": lambda *factors: mp.fprod(factors),
    "Pow": lambda base, power: mp.power(base, power),
    "exp": lambda z: mp.exp(z if mp.mag(z) < 1100 else z * mp.inf),
    "Abs": abs,
    "besselk": besselk,
    "besseli": besseli,
    "uppergamma": mp.gammainc,
    "lowergamma": lambda a, z: mp.gammainc(a, 0, z),
    "Ei": mp.ei,
    "LambertW": lambda z, branch=0: mp.lambertw(z, int(branch)),
    "polygamma": lambda order, z: mp.psi(int(order), z),
    "RisingFactorial": mp.rf,
    "erfcinv": lambda y: mp.erfinv(1 - y),
}


def value_of(expr, values):
    if expr.is_Symbol:
        return mp.mpf(values[expr.name])
    if expr.is_Rational:
        return mp.mpf(expr.p) / expr.q
    if expr in (sp.pi, sp.E, sp.true):
        return {sp.pi: mp.pi, sp.E: mp.e, sp.true: True}[expr]
    if isinstance(expr, sp.Piecewise):
        return value_of(_piece(expr, values), values)
    if expr.is_Add and len(errors := [t for t in expr.args if isinstance(t.as_coeff_Mul()[1], sp.erf)]):
        # erf z is sign z (1 - erfc |z|), so that the ones cancel exactly.
        pairs = [(value_of(c, values), value_of(f.args[0], values)) for c, f in (t.as_coeff_Mul() for t in errors)]
        whole = value_of(expr - sp.Add(*errors), values) + mp.fsum(c * mp.sign(z) for c, z in pairs)
        return whole - mp.fsum(c * mp.sign(z) * mp.erfc(abs(z)) for c, z in pairs)
    args, name = [value_of(arg, values) for arg in expr.args], type(expr).__name__
    return (RELATIONS[expr.rel_op] if expr.is_Relational else FUNCTIONS.get(name) or getattr(mp, name))(*args)


def _piece(expr, values):
    return next(piece for piece, when in expr.args if value_of(when, values))


def log_of(expr, values):
    """Of the absolute value."""
    if expr.is_Mul:
        return mp.fsum(log_of(factor, values) for factor in expr.args)
    if isinstance(expr, sp.exp):
        return value_of(expr.args[0], values)
    if expr.is_Pow:
        return (power := value_of(expr.exp, values)) and power * log_of(expr.base, values)
    if isinstance(expr, sp.Piecewise):
        return log_of(_piece(expr, values), values)
    if expr.is_Add and isinstance(power := 1 - expr, sp.exp):
        return mp.log(abs(mp.expm1(max(value_of(power.args[0], values), -1e4))))
    return mp.log(abs(value_of(expr, values)))


def settled(function):
    """A value on which two precisions agree."""
    last = None
    for digits in (70, 110, 400, 1200):
        with mp.workdps(digits):
            value = function()
        if last is not None and mp.isfinite(value) and abs(value - last) <= 1e-13 * max(1, abs(value)):
            break
        last = value
    return float(value)


def is_right(found, expected, tolerance=2e-9):
    return found == expected or abs(found - expected) <= tolerance * max(1, abs(expected)) < np.inf


def magnitude(random):
    return 10 ** (random.uniform(-12, 12) if random.random() < 0.6 else random.uniform(-1, 2))


def inside(space, values, random, near=None):
    """A number in the space: `near` if it is given and allowed, and else at any distance from an end."""
    low, high = (float(sp.S(end).subs({s: values[s.name] for s in sp.S(end).free_symbols})) for end in space[:2])
    for attempt in range(100):
        size, side = magnitude(random), random.choice([-1, 1])
        end = (low, high)[int(side < 0)]
        size = size if np.isinf(high - low) else (high - low) * size / (1 + size)
        value = (end if np.isfinite(end) else 0) + side * size
        value = near if near is not None and not attempt else value
        value = float(np.round(value) if space[2] else value)
        if (low <= value <= high if space[2] else low < value < high) and abs(value) < 2e12:
            return value
    return None


def near_the_bulk(values, random):
    """Terms cancel most where the density is high: about a parameter, a product or a ratio, or a scale from it."""
    first, second = random.choice(list(values.values()), 2)
    centre = random.choice(
        [first, first * second, first / (second or 1), first / (first + second or 1), first - second]
    )
    return centre + random.normal() * random.choice([second, abs(centre) ** 0.5, centre * 10 ** random.uniform(-9, 0)])


def trials(family, seed, count):
    """Values of every variable of a family of plain numbers."""
    random, spaces = np.random.default_rng(seed), {**family.known, **family.params, **family.given}
    for _ in range(count):
        values = {}
        for symbol, space in (spaces | dict(family.data)).items():
            near = near_the_bulk(values, random) if symbol in dict(family.data) and random.random() < 0.6 else None
            values[symbol.name] = inside((space.low, space.high, space.discrete), values, random, near)
            if values[symbol.name] is None:
                break
        else:
            yield values
