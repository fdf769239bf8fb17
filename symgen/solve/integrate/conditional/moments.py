"""Integrate a density over one number, and find that number's mean and variance. A rule returns None or all it can."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import sympy as sp

from symgen.algebra.calculus import derivative
from symgen.algebra.exponentials import exponentiated
from symgen.algebra.integrals.antiderivatives import definite_integral
from symgen.algebra.integrals.integrand import ClosedForm, Integrand, Margin
from symgen.algebra.integrals.matching import integrand_of
from symgen.algebra.integrals.scalar import ScalarIntegrand
from symgen.algebra.integrals.series import binomial_series, finite_sum
from symgen.algebra.logs import as_gammas, expand_logs, is_log, log_of
from symgen.algebra.nodes import outermost, size, varies
from symgen.algebra.signs import Signs
from symgen.algebra.simplifying import simplified
from symgen.algebra.spaces import Space
from symgen.algebra.tidy import collected, multiplied_out, shortest
from symgen.model.model import FamilyModel
from symgen.solve.integrate.conditional.forms import neat, with_factorials
from symgen.solve.integrate.expectation.distribution import density_of, held_covariates
from symgen.solve.integrate.expectation.expectations import Expectations
from symgen.solve.integrate.expectation.squares import conditional_square


@dataclass(frozen=True)
class ConditionalMoments:
    """Of a model's one observed variable, under its density scaled to a total of one."""

    rule: str
    log_total: sp.Expr
    total: sp.Expr
    log_density: sp.Expr
    density: sp.Expr
    mean: ClosedForm | None
    variance: ClosedForm | None
    facts: Mapping[str, sp.Expr] = field(default_factory=dict)
    """What the rule found on the way, for the sheet."""
    integrand: ScalarIntegrand | None = None
    """The identity, if the rule was one."""
    cancels: bool = False
    """Whether the formulas can lose their digits in floating point, so that code should sum or integrate."""


def moments_of(model: FamilyModel) -> ConditionalMoments | None:
    (variable,) = model.data
    if not variable.symbol.is_Symbol or variable.space.categorical or variable.space.circular:
        return None
    rules = (_by_square, _directly, _by_series, _by_identity)
    if (found := next(filter(None, (rule(model) for rule in rules)), None)) is None:
        return None
    total, density = (with_factorials(expr, model.signs) for expr in (found.total, found.density))
    return replace(found, total=total, density=density)


def _held(model: FamilyModel) -> tuple[FamilyModel, dict[sp.Expr, sp.Expr]]:
    """With plain constants for the covariates. And the way back."""
    held = held_covariates(model)

    def put(expr: sp.Expr) -> sp.Expr:
        return expr.xreplace(held)

    data, constants = (
        tuple(replace(v, symbol=put(v.symbol), space=v.space.map(put)) for v in role)
        for role in (model.data, model.known + model.given)
    )
    signs = Signs({put(key): space.map(put) for key, space in model.signs.spaces.items()})
    plain = replace(model, data=data, given=(), known=constants, log_density=put(model.log_density), signs=signs)
    return plain, {constant: symbol for symbol, constant in held.items()}


def integral_over(expr: sp.Expr, t: sp.Symbol, space: Space, signs: Signs) -> ClosedForm | None:
    """Or the sum, over a lattice."""
    if not space.discrete:
        return definite_integral(expr, t, space, signs)
    total = finite_sum(expr, t, space, signs)
    return None if total is None else ClosedForm(total)


def _by_square(model: FamilyModel) -> ConditionalMoments | None:
    y, signs = model.data[0].symbol, model.signs
    if (found := conditional_square(Expectations(model).distribution, y)) is None:
        return None
    variance = _difference_of_squares(found[1].xreplace(_held(model)[1]))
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
    return ConditionalMoments(
        "square",
        log_total,
        exponentiated(log_total),
        exponent - spread,
        density,
        ClosedForm(centre),
        ClosedForm(variance),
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


def _directly(model: FamilyModel) -> ConditionalMoments | None:
    """Three integrals or sums: of the density, and of the variable and its square times the density."""
    (variable,), signs = model.data, model.signs
    y, density = variable.symbol, density_of(model)
    scale, kernel = density.as_independent(y, as_Add=False)
    # An end such as a root or a maximum is one unknown, so that the width of the range cancels.
    ends = (variable.space.low, variable.space.high) if kernel.is_polynomial(y) else ()
    masks = {end: sp.Dummy(real=True) for end in ends if end.free_symbols and not end.is_polynomial()}
    space, back = variable.space.map(lambda end: masks.get(end, end)), {mask: end for end, mask in masks.items()}
    found = [integral_over(y**k * kernel, y, space, signs) for k in range(3)]
    if found[0] is None:
        return None
    mass = simplified(found[0].value, signs)
    first, second = (part and ClosedForm(_ratio(part.value, mass, signs), part.margins) for part in found[1:])
    variance = first and second and ClosedForm(neat(second.value - first.value**2, signs), second.margins)
    if variance and first and second == first:
        variance = ClosedForm(shortest(variance.value, first.value * (1 - first.value)))
    first, second, variance = (
        part and part._replace(value=part.value.xreplace(back)) for part in (first, second, variance)
    )
    mass = mass.xreplace(back)
    total = neat(scale * mass, signs)
    functions = outermost(sp.Tuple(*(part.value for part in (first, variance) if part)), _is_transcendental)
    return ConditionalMoments(
        "sum" if variable.space.discrete else "antiderivative",
        log_of(total, signs),
        total,
        model.log_density - log_of(total, signs),
        _ratio(kernel, mass, signs),
        first,
        variance,
        {"second": second.value} if second else {},
        cancels=any(map(varies, functions)),
    )


def _ratio(above: sp.Expr, below: sp.Expr, signs: Signs) -> sp.Expr:
    """Terms of the density that a reader knows are left as they are."""
    ratio = neat(above / below, signs)
    return above / below if below.has(sp.exp) and size(above / below) <= size(ratio) + 8 else ratio


def _is_transcendental(node: sp.Basic) -> bool:
    return isinstance(node, sp.exp | sp.log | sp.gamma) or bool(node.is_Pow and not node.exp.is_Rational)


def _by_series(model: FamilyModel) -> ConditionalMoments | None:
    """Summing (k + 1) t(k + 1) = (a k + b) t(k), and k times that, gives the mean and the variance."""
    (variable,), signs = model.data, model.signs
    if (series := binomial_series(model.log_density, variable.symbol, variable.space, signs)) is None:
        return None
    steps, variance = (neat(series.first / (1 - series.growth) ** k, signs) for k in (1, 2))
    mean = variable.space.low + steps
    k = variable.symbol - variable.space.low
    facts = {"growth": series.growth, "first": series.first, "count": k}
    return replace(
        _scaled(model, "series", series.log_total), mean=ClosedForm(mean), variance=ClosedForm(variance), facts=facts
    )


def _by_identity(model: FamilyModel) -> ConditionalMoments | None:
    plain, back = _held(model)
    (variable,) = plain.data
    if (integrand := integrand_of(plain.log_density, variable.symbol, variable.space, plain.signs)) is None:
        return None

    def released(result: ClosedForm | None) -> ClosedForm | None:
        margins = tuple(Margin(margin.value.xreplace(back)) for margin in result.margins) if result else ()
        return result and ClosedForm(result.value.xreplace(back), margins)

    found = _scaled(model, integrand.NAME, integrand.log_value.xreplace(back))
    first, second = (released(_power(plain, integrand, k)) for k in (1, 2))
    variance = first and second and ClosedForm(neat(second.value - first.value**2, model.signs), second.margins)
    facts = {"u": integrand.inner, **integrand.constants} | ({"second": second.value} if second else {})
    facts = {name: value.xreplace(back) for name, value in facts.items()}
    assert isinstance(integrand, ScalarIntegrand)
    return replace(found, mean=first, variance=variance, facts=facts, integrand=integrand)


def _power(model: FamilyModel, integrand: Integrand, k: int) -> ClosedForm | None:
    y, signs = model.data[0].symbol, model.signs
    if signs.of(y) == 1 and (found := mean_by_identity(integrand, y**k, signs)):
        return found
    mean = Expectations(replace(model, log_density=model.log_density - integrand.log_value)).of(y**k)
    return None if mean is None else ClosedForm(neat(mean, signs))


def mean_by_identity(integrand: Integrand, positive: sp.Expr, signs: Signs) -> ClosedForm | None:
    """Where the function only changes the identity's constants."""
    found = integrand.log_expectation(log_of(positive, signs))
    if found is None or any(signs.of(margin.value) in (0, -1) for margin in found.margins):
        return None
    doubted = tuple(margin for margin in found.margins if signs.of(margin.value) != 1)
    return ClosedForm(neat(exponentiated(found.value), signs), doubted)


def _scaled(model: FamilyModel, rule: str, log_total: sp.Expr) -> ConditionalMoments:
    log_total = _gathered(as_gammas(log_total), model.signs)
    log_density = _gathered(as_gammas(model.log_density) - log_total, model.signs)
    return ConditionalMoments(
        rule, log_total, exponentiated(log_total), log_density, exponentiated(log_density), None, None
    )
