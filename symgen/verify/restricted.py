"""A probability with no closed form, by a rule of fixed nodes in 50 digits, so that it is smooth in its arguments."""

from collections.abc import Callable
from functools import cache, lru_cache, partial
from itertools import pairwise
from typing import Any

import sympy as sp

from symgen.algebra.masses import LogMass, Restricted, ScalarDensity
from symgen.algebra.nodes import OpaqueDerivative
from symgen.verify.precise import FUNCTIONS, mp

_MOST_TERMS = 3000
_AGREEMENT = 1e-5
"""Between a rule and that of twice its step. The error is about the square of this."""

Nodes = list[tuple[Any, Any]]
"""Points and their masses."""


@lru_cache(maxsize=4096)
def restricted_value(kind: type[Restricted], low: Any, high: Any, *values: Any) -> Any:
    whole, nodes = _nodes(kind.kernel, low, high, values)
    mass = whole + mp.fsum(mass for _, mass in nodes)
    if not kind.orders:
        return mp.log(mass) if issubclass(kind, LogMass) else mass
    integrand = _function(kind.kernel, kind.integrand())(*values)
    return mp.fsum(own * integrand(point) for point, own in nodes) / mass


@cache
def _function(kernel: ScalarDensity, expr: sp.Expr) -> Callable[..., Callable[[Any], Any]]:
    """From the arguments to a function of the point. What they alone decide is worked out once."""
    opaque = {node: sp.Function(f"opaque{k}")(*node.args[2:]) for k, node in enumerate(expr.atoms(OpaqueDerivative))}
    expr = expr.xreplace(opaque)
    parts = (node for node in expr.atoms(sp.Function, sp.Pow) if not node.has(kernel.variable))
    names = {part: sp.Dummy() for part in parts}
    scope = {"mpf": mp.mpf, "pi": mp.pi, "e": mp.e} | {
        name: FUNCTIONS.get(name) or getattr(mp, name, None)
        for name in {"sqrt", *(type(call).__name__ for call in expr.atoms(sp.Function))} - {"Piecewise"}
    }
    scope |= {call.name: partial(_partial_derivative, node) for node, call in opaque.items()}
    constants = sp.lambdify(kernel.arguments, list(names), [scope, "mpmath"])
    rest = sp.lambdify((kernel.variable, *kernel.arguments, *names.values()), expr.xreplace(names), [scope, "mpmath"])

    def at(*values: Any) -> Callable[[Any], Any]:
        known = (*values, *constants(*values))
        return lambda point: rest(point, *known)

    return at


def _partial_derivative(node: OpaqueDerivative, *values: Any) -> Any:
    name = node.args[0].name
    return mp.diff(FUNCTIONS.get(name) or getattr(mp, name), values, tuple(map(int, node.args[1])))


@lru_cache(maxsize=256)
def _nodes(kernel: ScalarDensity, low: Any, high: Any, values: tuple[Any, ...]) -> tuple[int, Nodes]:
    """With 1 for the whole support, where the nodes are what the interval leaves out."""
    log_density = _function(kernel, kernel.log_density)(*values)
    if not kernel.space.discrete:
        breaks = (_function(kernel, point)(*values)(0) for point in kernel.breaks)
        ends = [low, *sorted(point for point in breaks if low < point < high), high]
        return 0, [node for part in pairwise(ends) if part[0] < part[1] for node in _integral(log_density, *part)]
    step, first = int(kernel.space.step or 1), _function(kernel, kernel.space.low)(*values)(0)

    def terms(start: Any, end: Any, sign: int) -> Nodes:
        count = int(mp.floor((end - start) / step)) + 1
        points = (start + k * step for k in range(count)) if count <= _MOST_TERMS else [mp.nan]
        return [(point, sign * mp.exp(log_density(point))) for point in points]

    if mp.isinf(high) and mp.isfinite(first):
        return 1, terms(mp.mpf(first), low - step, -1)
    reach = step * _MOST_TERMS // 10
    return 0, terms(min(high, 0) - reach if mp.isinf(low) else low, max(low, 0) + reach if mp.isinf(high) else high, 1)


def _integral(log_density: Callable[[Any], Any], low: Any, high: Any) -> Nodes:
    """The trapezium rule after a double-exponential transform, with the step halved until the sum settles."""

    def node(s: Any) -> tuple[Any, Any]:
        growth, slope = _stretch(s)
        if mp.isinf(low) and mp.isinf(high):
            point, slope = (growth - 1 / growth) / 2, slope * (growth + 1 / growth) / 2
        elif mp.isinf(low) or mp.isinf(high):
            point, slope = low + growth if mp.isinf(high) else high - growth, slope * growth
        else:
            point, slope = low + (high - low) * growth / (1 + growth), slope * (high - low) * growth / (1 + growth) ** 2
        log = log_density(point) if low < point < high else -mp.inf
        return point, mp.zero if log < -1e6 else slope * mp.exp(log)

    found, last = {k / 2: node(k / 2) for k in range(-9, 10)}, mp.zero
    for step in (2.0**-k for k in range(2, 9)):
        top = max(mass for _, mass in found.values())
        live = [s for s, (_, mass) in found.items() if mass >= 1e-16 * top]
        places = (k * step for k in range(int(min(live) / step) - 1, int(max(live) / step) + 2))
        found |= {s: node(s) for s in places if s not in found}
        total = step * mp.fsum(mass for _, mass in found.values())
        if abs(total - last) <= _AGREEMENT * total:
            break
        last = total
    return [(point, step * mass) for point, mass in found.values() if mass]


@cache
def _stretch(s: float) -> tuple[Any, Any]:
    """exp(u) and du/ds, for u = 2 sinh(s)."""
    return mp.exp(2 * mp.sinh(s)), 2 * mp.cosh(s)
