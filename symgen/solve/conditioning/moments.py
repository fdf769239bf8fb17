"""Integrate a density over one number, and find that number's mean and variance. A rule returns None or all it can."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

import sympy as sp

from symgen.algebra.antiderivatives import definite_integral
from symgen.algebra.calculus import derivative
from symgen.algebra.euler import gamma_ratio
from symgen.algebra.exponentials import exponentiated
from symgen.algebra.integrals import integrand_of
from symgen.algebra.integrand import Integrand, Result
from symgen.algebra.logs import as_gammas, expand_logs, is_log, log_of
from symgen.algebra.nodes import outermost, size, varies
from symgen.algebra.series import binomial_series, finite_sum
from symgen.algebra.signs import Signs
from symgen.algebra.spaces import Space
from symgen.algebra.tidy import collected, factored, multiplied_out, shortest, upright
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
    if (found := next(filter(None, (rule(model) for rule in rules)), None)) is None:
        return None
    return replace(
        found, total=with_factorials(found.total, model.signs), density=with_factorials(found.density, model.signs)
    )


def neat(expr: sp.Expr, signs: Signs) -> sp.Expr:
    """In factors with whole coefficients, unless that is much longer."""
    # Powers of a bracket that differ by whole numbers share one unknown, so that they cancel.
    masks: dict[sp.Expr, sp.Expr] = {}
    forms = {}
    for power in (power for power in expr.atoms(sp.Pow) if power.base.is_Add and power.exp.free_symbols):
        whole, rest = power.exp.as_coeff_Add()
        sign = -1 if rest.could_extract_minus_sign() else 1
        forms[power] = (
            masks.setdefault(power.base ** (sign * rest), sp.Dummy(positive=True)) ** sign * power.base**whole
        )
    simple = simplified(with_factorials(expr.xreplace(forms), signs), signs)
    product = upright(factored(simple), signs)
    if size(product) <= size(simple) + 4 and simple.free_symbols and not expr.has(sp.exp):
        simple = product
    restored = simple.xreplace({mask: power for power, mask in masks.items()})
    return sp.powsimp(restored, combine="exp") if masks else restored


def with_factorials(expr: sp.Expr, signs: Signs) -> sp.Expr:
    """Gamma functions cancelled where they differ by whole numbers, k! for Gamma(k + 1), and one exponential."""
    arguments = sorted((gamma.args[0] for gamma in expr.atoms(sp.gamma)), key=lambda a: a.as_coeff_Add()[0])
    forms = {}
    for argument in arguments:
        least = next(other for other in arguments if (argument - other).is_Integer)
        is_count = signs.is_whole(least) and signs.at_least(least, sp.S.One) and least.as_coeff_Add()[0] == 1
        forms[sp.gamma(argument)] = gamma_ratio(argument, least) * (
            sp.factorial(least - 1) if is_count else sp.gamma(least)
        )
    exponentials, others = sp.sift(sp.Mul.make_args(expr.xreplace(forms)), lambda f: isinstance(f, sp.exp), binary=True)
    exponent = sp.Add(*(factor.args[0] for factor in exponentials))
    return sp.Mul(*others, sp.exp(shortest(sp.factor_terms(exponent), exponent) if exponentials[1:] else exponent))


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
    first, second = (part and Result(_ratio(part.value, mass, signs), part.margins) for part in found[1:])
    variance = first and second and Result(neat(second.value - first.value**2, signs), second.margins)
    if variance and first and second == first:
        variance = Result(shortest(variance.value, first.value * (1 - first.value)))
    total = neat(scale * mass, signs)
    functions = outermost(sp.Tuple(*(part.value for part in (first, variance) if part)), _is_transcendental)
    return Moments(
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


def _by_series(model: Model) -> Moments | None:
    """Summing (k + 1) t(k + 1) = (a k + b) t(k), and k times that, gives the mean and the variance."""
    (variable,), signs = model.data, model.signs
    if (series := binomial_series(model.log_density, variable.symbol, variable.space, signs)) is None:
        return None
    steps, variance = (neat(series.first / (1 - series.growth) ** k, signs) for k in (1, 2))
    mean = variable.space.low + steps
    k = variable.symbol - variable.space.low
    facts = {"growth": series.growth, "first": series.first, "count": k}
    return replace(
        _scaled(model, "series", series.log_total), mean=Result(mean), variance=Result(variance), facts=facts
    )


def _by_identity(model: Model) -> Moments | None:
    (variable,), signs = model.data, model.signs
    if (integrand := integrand_of(model.log_density, variable.symbol, variable.space, signs)) is None:
        return None
    found = _scaled(model, integrand.NAME, integrand.log_value)
    first, second = (_power(model, integrand, found.log_density, k) for k in (1, 2))
    variance = first and second and Result(neat(second.value - first.value**2, signs), second.margins)
    facts = {"u": integrand.inner, **integrand.constants} | ({"second": second.value} if second else {})
    return replace(found, mean=first, variance=variance, facts=facts)


def _power(model: Model, integrand: Integrand, log_density: sp.Expr, k: int) -> Result | None:
    y, signs = model.data[0].symbol, model.signs
    if signs.of(y) == 1 and (found := mean_by_identity(integrand, y**k, signs)):
        return found
    mean = Expectations(replace(model, log_density=log_density)).of(y**k)
    return None if mean is None else Result(mean)


def mean_by_identity(integrand: Integrand, positive: sp.Expr, signs: Signs) -> Result | None:
    """Where the function only changes the identity's constants."""
    found = integrand.log_expectation(log_of(positive, signs))
    if found is None or any(signs.of(margin.value) in (0, -1) for margin in found.margins):
        return None
    doubted = tuple(margin for margin in found.margins if signs.of(margin.value) != 1)
    return Result(neat(exponentiated(found.value), signs), doubted)


def _scaled(model: Model, rule: str, log_total: sp.Expr) -> Moments:
    log_total = _gathered(as_gammas(log_total), model.signs)
    log_density = _gathered(as_gammas(model.log_density) - log_total, model.signs)
    return Moments(rule, log_total, exponentiated(log_total), log_density, exponentiated(log_density), None, None)
