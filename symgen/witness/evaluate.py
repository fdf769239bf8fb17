"""The value of a written expression on a concrete sample, in high precision, straight from the definitions."""

import operator
from collections.abc import Callable, Mapping
from typing import Any

import mpmath
import sympy as sp

from symgen.model.written import Indicator, Ordered, SampleMax, SampleMin, SampleQuantile
from symgen.runtime.errors import SymgenError

mp = mpmath.MPContext()
"""A context of our own, so that other users of mpmath, in any thread, neither change nor see the precision."""
mp.dps = 50

Values = Mapping[str, Any]
"""By name: a number, or for an observed variable the list of its rows."""

_NUMBERS = {sp.pi: mp.pi, sp.E: mp.e, sp.oo: mp.inf, -sp.oo: -mp.inf, sp.zoo: mp.nan, sp.nan: mp.nan}
_RELATIONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "Abs": abs,
    "Max": max,
    "Min": min,
    "Mod": operator.mod,
    "ceiling": mp.ceil,
    "LambertW": lambda z, branch=0: mp.lambertw(z, int(branch)),
    "RisingFactorial": mp.rf,
    "FallingFactorial": mp.ff,
    "lowergamma": lambda a, z: mp.gammainc(a, 0, z),
    "uppergamma": mp.gammainc,
    "polygamma": lambda order, z: mp.psi(int(order), z),
    "erfcinv": lambda y: mp.erfinv(1 - y),
    "Heaviside": lambda z, _: mp.mpf(z >= 0),
    "KroneckerDelta": lambda a, b: mp.mpf(a == b),
    "And": lambda *truths: all(truths),
    "Or": lambda *truths: any(truths),
    "Not": operator.not_,
    "ITE": lambda test, yes, no: yes if test else no,
    "Add": lambda *terms: mp.fsum(terms),
    "Mul": lambda *factors: mp.fprod(factors),
    "Pow": mp.power,
    Indicator.__name__: mp.mpf,
}


def value_of(expr: sp.Basic, values: Values) -> Any:
    """A real number, or NaN where the expression has no real value."""
    try:
        value = _evaluate(expr, values)
    except SymgenError:
        raise
    except (ZeroDivisionError, ValueError, TypeError):
        return mp.nan
    if isinstance(value, mp.mpc):
        return value.real if abs(value.imag) <= 1e-40 * abs(value.real) else mp.nan
    return value


def slope_of(function: Callable[[Any], Any], point: Any, order: int = 1) -> Any:
    """By central differences, which 50 digits make accurate to about 20."""
    if order == 0:
        return function(point)
    step = mp.mpf(10) ** -12
    return (slope_of(function, point + step, order - 1) - slope_of(function, point - step, order - 1)) / (
        2 * step
    )


def _evaluate(expr: sp.Basic, values: Values) -> Any:
    if expr.is_Symbol and not isinstance(expr, sp.Indexed):
        return mp.convert(values[_key(expr)])
    if expr.is_Rational:
        return mp.mpf(expr.p) / expr.q
    if not expr.args:
        return bool(expr) if expr.is_Boolean else _NUMBERS.get(expr) or mp.mpf(str(expr.evalf(50)))
    if form := _FORMS.get(type(expr)):
        return form(expr, values)
    args = [_evaluate(arg, values) for arg in expr.args]
    if expr.is_Relational:
        return _RELATIONS[expr.rel_op](*args)
    name = type(expr).__name__
    if not (function := _FUNCTIONS.get(name) or getattr(mp, name, None)):
        raise SymgenError(f"symgen cannot evaluate the function {name}. Write the density without it.")
    return function(*args)


def _key(symbol: sp.Symbol) -> str:
    return str(symbol)


def _indexed(expr: sp.Indexed, values: Values) -> Any:
    entry = values[expr.base.name]
    for index in expr.indices:
        entry = entry[int(_evaluate(index, values)) - 1]
    return mp.convert(entry)


def _repeated(expr: sp.Sum | sp.Product, values: Values) -> Any:
    *inner, (index, low, high) = expr.limits
    body = expr.func(expr.function, *inner) if inner else expr.function
    span = range(int(_evaluate(low, values)), int(_evaluate(high, values)) + 1)
    terms = [_evaluate(body, {**values, _key(index): k}) for k in span]
    return mp.fsum(terms) if isinstance(expr, sp.Sum) else mp.fprod(terms)


def _cases(expr: sp.Piecewise, values: Values) -> Any:
    return next((_evaluate(piece, values) for piece, when in expr.args if _evaluate(when, values)), mp.nan)


def _derivative(expr: sp.Derivative, values: Values) -> Any:
    *inner, (variable, order) = expr.variable_count
    body = sp.Derivative(expr.expr, *inner) if inner else expr.expr
    return slope_of(
        lambda t: _evaluate(body, {**values, _key(variable): t}), _evaluate(variable, values), order
    )


def _substituted(expr: sp.Subs, values: Values) -> Any:
    points = {
        _key(name): _evaluate(point, values) for name, point in zip(expr.variables, expr.point, strict=True)
    }
    return _evaluate(expr.expr, {**values, **points})


def _each_row(body: sp.Basic, index: sp.Symbol, values: Values) -> list[Any]:
    return [_evaluate(body, {**values, _key(index): k + 1}) for k in range(values[ROW_COUNT])]


def _quantile(expr: SampleQuantile, values: Values) -> Any:
    """The midpoint of the points that minimise the tilted absolute deviation."""
    body, level, weight, index = expr.args
    points, weights, q = (
        _each_row(body, index, values),
        _each_row(weight, index, values),
        _evaluate(level, values),
    )
    losses = [sum(w * (p - t) * (q - (p < t)) for p, w in zip(points, weights, strict=True)) for t in points]
    best = [t for t, loss in zip(points, losses, strict=True) if loss <= min(losses) + mp.mpf(10) ** -40]
    return (min(best) + max(best)) / 2


ROW_COUNT = "#rows"
"""The key under which `Values` holds the number of rows."""

_FORMS: dict[type, Callable[[Any, Values], Any]] = {
    sp.Indexed: _indexed,
    sp.Sum: _repeated,
    sp.Product: _repeated,
    sp.Piecewise: _cases,
    sp.Derivative: _derivative,
    sp.Subs: _substituted,
    Ordered: lambda expr, values: sorted(map(mp.convert, values[expr.args[0].name]))[
        int(_evaluate(expr.args[1], values)) - 1
    ],
    SampleMin: lambda expr, values: min(_each_row(*expr.args, values)),
    SampleMax: lambda expr, values: max(_each_row(*expr.args, values)),
    SampleQuantile: _quantile,
}
