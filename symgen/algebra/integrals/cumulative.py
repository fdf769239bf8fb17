"""The distribution function of a density of one number, and its complement, each in a form that keeps its own tail."""

from collections.abc import Callable
from dataclasses import dataclass

import sympy as sp

from symgen.algebra.calculus import derivative
from symgen.algebra.exponentials import exponentiated
from symgen.algebra.integrals.antiderivatives import definite_integral
from symgen.algebra.integrals.matching import integrand_of
from symgen.algebra.integrals.scalar import ScalarIntegrand
from symgen.algebra.masses import ScalarDensity
from symgen.algebra.nodes import size
from symgen.algebra.signs import MAX_SIZE, Signs
from symgen.algebra.spaces import Real, Space
from symgen.algebra.tails import Arccot, Phi
from symgen.algebra.tidy import factored, multiplied_out, shortest, upright


@dataclass(frozen=True)
class Cumulative:
    """In the kernel's variable, for a point of the support."""

    below: sp.Expr
    """The probability of that point or less."""
    above: sp.Expr
    method: str
    """How it was found, in words. `{}` stands for the substitution."""
    substitution: sp.Expr | None = None


@dataclass(frozen=True)
class StandardVariable:
    """A monotone function of the variable that has a standard distribution."""

    method: str
    """The method of NumPy's generator that draws it."""
    shapes: tuple[sp.Expr, ...]
    rising: bool
    value: sp.Expr
    signs: Signs


def cumulative_of(kernel: ScalarDensity) -> Cumulative | None:
    """None where no rule gives a closed form."""
    signs = Signs({kernel.variable: kernel.space, **dict(zip(kernel.arguments, kernel.spaces, strict=True))})
    if size(kernel.log_density) > MAX_SIZE:
        return None
    if kernel.log_density.has(sp.Piecewise):
        return None if kernel.space.discrete else _while_positive(kernel, signs)
    rules: tuple[Callable[[ScalarDensity, Signs], Cumulative | None], ...] = (
        (_geometric_series,) if kernel.space.discrete else (_by_substitution, _by_antiderivative)
    )
    return next(filter(None, (rule(kernel, signs) for rule in rules)), None)


def standard_variable(log_density: sp.Expr, x: sp.Symbol, space: Space, signs: Signs) -> StandardVariable | None:
    found = integrand_of(log_density, x, space, signs)
    if not isinstance(found, ScalarIntegrand) or (pair := found.standardised()) is None:
        return (_by_arctangent(log_density, x, signs) or _by_tanh(log_density, x, signs)) if space == Real else None
    (method, _, shapes), value = pair[0], _joined(pair[1])
    if not (sign := found.signs.of(derivative(value, x))):
        return None
    if method == "beta" and sign < 0:  # The lower tail keeps its digits near zero.
        shapes, value, sign = shapes[::-1], multiplied_out(1 - value), 1
    if shapes and set(shapes) == {1}:
        method, shapes = "uniform" if method == "beta" else "standard_exponential", ()
    return StandardVariable(method, tuple(shapes), sign > 0, value, found.signs)


def _by_arctangent(log_density: sp.Expr, x: sp.Symbol, signs: Signs) -> StandardVariable | None:
    """The integral of 1/(1 + u^2) up to u is atan2(1, -u). Over the line it is pi, which fixes the constant."""
    reciprocal = multiplied_out(1 / exponentiated(log_density))
    if not reciprocal.is_polynomial(x) or sp.degree(reciprocal, x) != 2:
        return None
    a, b, c = sp.Poly(reciprocal, x).all_coeffs()
    u = factored(x + b / (2 * a)) / sp.sqrt(factored(c / a - b**2 / (4 * a**2)))
    return StandardVariable("standard_cauchy", (), True, u, signs)


def _by_tanh(log_density: sp.Expr, x: sp.Symbol, signs: Signs) -> StandardVariable | None:
    """The integral of 1/cosh(u/2)^2 up to u is 2 + 2 tanh(u/2), or 4/(1 + exp(-u))."""
    for wave in log_density.atoms(sp.cosh):
        slope = derivative(half := wave.args[0], x)
        is_square = not (log_density + 2 * sp.log(wave)).has(x)
        if is_square and not slope.has(x) and (sign := signs.of(slope)):
            return StandardVariable("logistic", (), True, factored(2 * sign * half), signs)
    return None


def _joined(expr: sp.Expr) -> sp.Expr:
    """x^k/s^k as (x/s)^k, and likewise for exponentials and logarithms, so that no factor overflows alone."""
    joined = sp.powsimp(sp.factor_terms(expr), force=True)
    joined = joined.replace(sp.exp, lambda exponent: sp.exp(factored(exponent)))
    return joined.replace(
        lambda node: node.is_Add and all(isinstance(term.as_coeff_Mul()[1], sp.log) for term in node.args),
        lambda node: sp.logcombine(node, force=True),
    )


def _by_substitution(kernel: ScalarDensity, signs: Signs) -> Cumulative | None:
    if not (found := standard_variable(kernel.log_density, kernel.variable, kernel.space, signs)):
        return None
    u, shapes = found.value, found.shapes
    if found.method == "standard_normal":
        tails, integral = (Phi(u), Phi(-u)), "a Gaussian integral"
    elif found.method == "standard_exponential":
        tails, integral = (1 - exponentiated(-u), exponentiated(-u)), "the integral of an exponential"
    elif found.method == "standard_gamma":
        (a,), integral = shapes, "an incomplete gamma integral"
        tails = sp.lowergamma(a, u) / sp.gamma(a), sp.uppergamma(a, u) / sp.gamma(a)
        tails = (_without_spread(tails[0]), _without_spread(tails[1])) if a.is_number else tails
    elif found.method == "uniform":
        tails, integral = _as_odds(_simplest(u, signs), _simplest(1 - u, signs)), "the integral of a constant"
    elif found.method == "standard_cauchy":
        tails, integral = (Arccot(-u) / sp.pi, Arccot(u) / sp.pi), "the integral of an arctangent's derivative"
    elif found.method == "logistic":
        tails, integral = (1 / (1 + sp.exp(-u)), 1 / (1 + sp.exp(u))), "the derivative of a hyperbolic tangent"
    elif 1 in shapes:
        power = u ** shapes[0] if shapes[1] == 1 else _simplest(1 - u, signs) ** shapes[1]
        tails, integral = (power, 1 - power) if shapes[1] == 1 else (1 - power, power), "the integral of a power"
    else:
        return None
    below, above = tails if found.rising else tails[::-1]
    return Cumulative(below, above, f"Substituting {{}} leaves {integral}.", u)


def _as_odds(first: sp.Expr, second: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
    """The complement of 1/(1 + r) is 1/(1 + 1/r)."""
    for place, tail in enumerate((first, second)):
        if tail.is_Pow and tail.exp == -1 and 1 in tail.base.args and not (odds := tail.base - 1).is_Add:
            return (tail, 1 / (1 + 1 / odds))[:: 1 - 2 * place]
    return first, second


def _without_spread(expr: sp.Expr) -> sp.Expr:
    return shortest(expr, multiplied_out(expr))


def _simplest(expr: sp.Expr, signs: Signs) -> sp.Expr:
    return shortest(upright(factored(expr), signs), multiplied_out(expr))


def _by_antiderivative(kernel: ScalarDensity, signs: Signs) -> Cumulative | None:
    """Each tail apart. With one kink, a tail is found on its own side, and the other as what is left."""
    x, space, density = kernel.variable, kernel.space, exponentiated(kernel.log_density)
    t, kinks = sp.Dummy(**x.assumptions0), [kink for kink in density.atoms(sp.Abs) if kink.has(x)]

    def tail(side: int, formula: sp.Expr) -> sp.Expr | None:
        part = space.with_end(-side, x, True)
        found = definite_integral(formula.xreplace({x: t}), t, part, signs.assuming({t: space}))
        return None if found is None or found.margins else _simplest(found.value, signs)

    if not kinks:
        below, above = tail(-1, density), tail(1, density)
        if below is None or above is None:
            return None
        return Cumulative(shortest(below, 1 - above), shortest(above, 1 - below), "Integrate term by term.")
    if kinks[1:] or space != Real or not (slope := derivative(kinks[0].args[0], x)).is_number:
        return None
    inner = kinks[0].args[0] * sp.sign(slope)
    below, above = (tail(side, density.xreplace({kinks[0]: side * inner})) for side in (-1, 1))
    if below is None or above is None:
        return None
    below, above = (sp.powsimp(part).replace(sp.exp, lambda z: sp.exp(factored(z))) for part in (below, above))
    cases = (
        sp.Piecewise((first, inner < 0), (second, True)) for first, second in ((below, 1 - above), (1 - below, above))
    )
    return Cumulative(next(cases), next(cases), "Integrate on each side of the kink.")


def _while_positive(kernel: ScalarDensity, signs: Signs) -> Cumulative | None:
    """For c u^p where a line u is positive, and zero past that: the tail is a power of u, and then nothing."""
    x, low = kernel.variable, kernel.space.low
    cases, *others = kernel.log_density.atoms(sp.Piecewise)
    (piece, test), rest = cases.args[0], cases.args[1:]
    if (
        others
        or low.is_infinite
        or not kernel.space.high.is_infinite
        or not isinstance(test, sp.Gt | sp.Lt | sp.Ge | sp.Le)
    ):
        return None
    if len(rest) != 1 or kernel.log_density.xreplace({cases: rest[0].expr}) not in (-sp.oo, sp.zoo):
        return None
    line = test.gts - test.lts
    slope, first = derivative(line, x), multiplied_out(line.xreplace({x: low}))
    if slope.has(x) or slope == 0 or not signs.strictly(first):
        return None
    power = factored(derivative(kernel.log_density.xreplace({cases: piece}), x) * line / slope)
    if power.has(x):
        return None
    # The tail vanishes where the support ends, at u = 0 or at infinity, so it is the whole mass times this.
    above = sp.Piecewise(((line / first) ** multiplied_out(power + 1), test), (0, True))
    below = sp.Piecewise((1 - above.args[0].expr, test), (1, True))
    return Cumulative(below, above, "Substituting {} leaves the integral of a power.", line)


def _geometric_series(kernel: ScalarDensity, signs: Signs) -> Cumulative | None:
    """Where each term is the same multiple r of the last, the mass past k steps is r^(k + 1)."""
    x, space = kernel.variable, kernel.space
    growth = derivative(kernel.log_density, x)
    if growth.has(x) or space.low.is_infinite or not space.high.is_infinite:
        return None
    above = exponentiated(growth) ** (x - space.low + space.step)
    return Cumulative(1 - above, above, "The terms form a geometric series.")
