"""Integrate a density over one number, and find that number's mean and variance. A rule returns None or all it can."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

import sympy as sp

from symgen.algebra.antiderivatives import definite_integral
from symgen.algebra.calculus import derivative
from symgen.algebra.exponentials import exponentiated
from symgen.algebra.integrals import integrand_of
from symgen.algebra.integrand import Integrand, Margin, Result
from symgen.algebra.logs import as_gammas, expand_logs, is_log, log_of
from symgen.algebra.nodes import outermost, varies
from symgen.algebra.series import binomial_series, finite_sum
from symgen.algebra.signs import Signs
from symgen.algebra.spaces import Space
from symgen.algebra.tidy import collected, multiplied_out, shortest
from symgen.model.model import Model
from symgen.solve.expect.expectations import Expectations
from symgen.solve.expect.law import simplified
from symgen.solve.expect.squares import conditional_square


@dataclass(frozen=True)
class Moments:
    """Of a model's one observed variable, under its density scaled to a total of one."""

    rule: str
    log_total: sp.Expr
    total: sp.Expr
    log_density: sp.Expr
    density: sp.Expr
    mean: Result | None
    variance: Result | None
    facts: Mapping[str, sp.Expr] = field(default_factory=dict)
    """What the rule found on the way, for the sheet."""
    cancels: bool = False
    """Whether the formulas can lose their digits in floating point, so that code should sum or integrate."""


def moments_of(model: Model) -> Moments | None:
    rules: tuple[Callable[[Model], Moments | None], ...] = (_by_square, _directly, _by_series, _by_identity)
    if not model.data[0].symbol.is_Symbol or model.data[0].space.categorical or model.data[0].space.circular:
        return None
    return next(filter(None, (rule(model) for rule in rules)), None)


def integral_over(expr: sp.Expr, t: sp.Symbol, space: Space, signs: Signs) -> Result | None:
    """Or the sum, over a lattice."""
    if not space.discrete:
        return definite_integral(expr, t, space, signs)
    total = finite_sum(expr, t, space, signs)
    return None if total is None else Result(total)


def density_of(model: Model) -> sp.Expr:
    return exponentiated(model.log_density) if model.density is None else model.density


def _by_square(model: Model) -> Moments | None:
    y, signs = model.data[0].symbol, model.signs
    if (found := conditional_square(Expectations(model).law, y)) is None:
        return None
    observed = {sp.Symbol(v.name, **v.symbol.assumptions0): v.symbol for v in model.given if v.symbol.is_Symbol}
    observed |= {sp.Symbol(v.name, **s.assumptions0): s for v in model.given for s in v.symbol.args[:1]}
    variance = _difference_of_squares(found[1].xreplace(observed))
    # Each bracket such as (x - mu) is kept whole, and the target is counted from the offset in its own.
    brackets = {b: sp.Dummy(real=True) for b in _brackets(model.log_density) if not b.has(y)}
    own = next((b for b in _brackets(model.log_density) if b.has(y) and abs(derivative(b, y)) == 1), y)
    offset, hidden = multiplied_out(y - own / derivative(own, y)), model.log_density.xreplace(brackets)
    back = {mask: bracket for bracket, mask in brackets.items()}
    offset = offset.xreplace(brackets)
    pull = simplified(variance * derivative(hidden, y).xreplace({y: offset}), signs)
    centre = shortest((offset + pull).xreplace(back), simplified((offset + pull).xreplace(back), signs))
    if not varies(offset) and offset != 0:
        centre = offset + pull.xreplace(back)
    spread = log_of(2 * sp.pi * variance, signs) / 2
    log_total = _gathered(hidden.xreplace({y: offset + pull}) + spread, signs).xreplace(back)
    exponent = -((y - centre) ** 2) / (2 * variance)
    density = sp.exp(exponent) / sp.sqrt(2 * sp.pi * variance)
    return Moments(
        "square", log_total, exponentiated(log_total), exponent - spread, density, Result(centre), Result(variance)
    )


def _brackets(expr: sp.Expr) -> list[sp.Expr]:
    """The differences that are raised to a power."""
    bases = [power.base for power in sorted(expr.atoms(sp.Pow), key=sp.default_sort_key) if power.exp == 2]
    return [base for base in bases if base.is_Add and varies(base)]


def _difference_of_squares(product: sp.Expr) -> sp.Expr:
    """1 - r^2 for (1 - r)(1 + r)."""
    sums, others = sp.sift(sp.Mul.make_args(product), lambda factor: factor.is_Add, binary=True)
    return sp.Mul(*others, shortest(sp.Mul(*sums), multiplied_out(sp.Mul(*sums))))


def _gathered(logarithm: sp.Expr, signs: Signs) -> sp.Expr:
    """With like logarithms added up, and the other terms simplified together."""
    terms = sp.Add.make_args(multiplied_out(expand_logs(logarithm, signs)))
    logs, others = sp.sift(terms, lambda term: any(map(is_log, sp.Mul.make_args(term))), binary=True)
    return collected(sp.Add(*logs), is_log) + simplified(sp.Add(*others), signs)


def _directly(model: Model) -> Moments | None:
    """Three integrals or sums: of the density, and of the variable and its square times the density."""
    (variable,), signs = model.data, model.signs
    y, density = variable.symbol, density_of(model)
    scale, kernel = density.as_independent(y, as_Add=False)
    found = [integral_over(y**k * kernel, y, variable.space, signs) for k in range(3)]
    if found[0] is None:
        return None
    mass = simplified(found[0].value, signs)
    first, second = (part and Result(simplified(part.value / mass, signs), part.margins) for part in found[1:])
    variance = first and second and Result(simplified(second.value - first.value**2, signs), second.margins)
    total = simplified(scale * mass, signs)
    functions = outermost(sp.Tuple(*(part.value for part in (first, variance) if part)), _is_transcendental)
    return Moments(
        "sum" if variable.space.discrete else "antiderivative",
        log_of(total, signs),
        total,
        model.log_density - log_of(total, signs),
        shortest(kernel / mass, simplified(kernel / mass, signs)),
        first,
        variance,
        {"second": second.value} if second else {},
        cancels=any(map(varies, functions)),
    )


def _is_transcendental(node: sp.Basic) -> bool:
    return isinstance(node, sp.exp | sp.log | sp.gamma) or bool(node.is_Pow and not node.exp.is_Rational)


def _by_series(model: Model) -> Moments | None:
    """Summing (k + 1) t(k + 1) = (a k + b) t(k), and k times that, gives the mean and the variance."""
    (variable,), signs = model.data, model.signs
    if (series := binomial_series(model.log_density, variable.symbol, variable.space, signs)) is None:
        return None
    steps, variance = (simplified(series.first / (1 - series.growth) ** k, signs) for k in (1, 2))
    mean = shortest(variable.space.low + steps, simplified(variable.space.low + steps, signs))
    k = variable.symbol - variable.space.low
    facts = {"growth": series.growth, "first": series.first, "count": k}
    return replace(_scaled(model, "series", series.log_total), mean=Result(mean), variance=Result(variance), facts=facts)


def _by_identity(model: Model) -> Moments | None:
    (variable,), signs = model.data, model.signs
    if (integrand := integrand_of(model.log_density, variable.symbol, variable.space, signs)) is None:
        return None
    found = _scaled(model, integrand.NAME, integrand.log_value)
    first, second = (_power(model, integrand, found.log_density, k) for k in (1, 2))
    variance = first and second and Result(simplified(second.value - first.value**2, signs), second.margins)
    facts = {"u": integrand.inner, **integrand.constants} | ({"second": second.value} if second else {})
    return replace(found, mean=first, variance=variance, facts=facts)


def _power(model: Model, integrand: Integrand, log_density: sp.Expr, k: int) -> Result | None:
    y, signs = model.data[0].symbol, model.signs
    if signs.of(y) == 1 and (found := integrand.log_expectation(k * sp.log(y))):
        margins = [margin.value for margin in found.margins if not signs.strictly(margin.value)]
        if any(signs.of(margin) in (0, -1) for margin in margins):
            return None
        doubted = tuple(Margin(margin) for margin in margins if signs.of(margin) != 1)
        return Result(simplified(exponentiated(found.value), signs), doubted)
    mean = Expectations(replace(model, log_density=log_density)).of(y**k)
    return None if mean is None else Result(mean)


def _scaled(model: Model, rule: str, log_total: sp.Expr) -> Moments:
    log_total = _gathered(log_total, model.signs)
    log_density = _gathered(as_gammas(model.log_density) - log_total, model.signs)
    return Moments(rule, log_total, exponentiated(log_total), log_density, exponentiated(log_density), None, None)
