"""A log-density whose log-gammas have large arguments, in a form in which nothing large cancels.

By Stirling's series the large terms are a sum of a log(r), with a over those arguments. Where the sum of a (r - 1)
cancels the other large terms exactly, what is left is the sum of a (log(r) - (r - 1)), which is small near the mode.
"""

from dataclasses import dataclass

import sympy as sp

from symgen.algebra.indexed import Binder, looked_up
from symgen.algebra.logs import as_gammas, expand_logs
from symgen.algebra.nodes import Part, Stirling, outermost, size, varies
from symgen.algebra.signs import MAX_SIZE, Signs
from symgen.algebra.tidy import factored, multiplied_out
from symgen.codegen.body import Body
from symgen.codegen.stable import stable

LARGE = 1e4
"""Below it the plain formula is off by less than 1e-10, and is quicker."""


class Log1pmx(sp.Function):
    """`Log1pmx(t, 1 + t)` is log(1 + t) - t."""


@dataclass(frozen=True)
class SaddleForm:
    value: sp.Expr
    sizes: tuple[sp.Expr, ...]
    """The arguments that may be large. The form holds where they are all positive."""


def write_log_density(body: Body, log_density: sp.Expr) -> None:
    (plain,) = body.sources(looked_up(stable(log_density, body.signs)), floored=False)
    if (form := saddle_form(log_density, body.signs)) is None:
        body.say("return ", plain)
        return
    body.say("log_pdf = ", plain)
    body.say("large = ", " | ".join(f"({body.source(argument)} > {LARGE})" for argument in form.sizes))
    body.say("# The same by Stirling's series, in which large terms do not cancel.")
    inner = body.nested()
    inner.say("terms = ", inner.sources(form.value)[0])
    inner.say("log_pdf = np.where(large & np.isfinite(terms), terms, log_pdf)")
    body.lines += ["if any_holds(large):", *(f"    {line}" for line in inner.lines), "return log_pdf"]


def saddle_form(log_density: sp.Expr, signs: Signs) -> SaddleForm | None:
    expr = as_gammas(looked_up(log_density))
    if expr.has(Binder, sp.Piecewise) or size(expr) > MAX_SIZE or not expr.has(sp.gamma, sp.loggamma):
        return None
    linked = (_under_log_link(expr, power, signs) for power in outermost(expr, sp.exp) if varies(power))
    return _saddle_form(expr, signs) or next(filter(None, linked), None)


def _under_log_link(expr: sp.Expr, power: sp.Expr, signs: Signs) -> SaddleForm | None:
    """With the predictor written as the logarithm of its exponential."""
    mean, (first, *others) = sp.Dummy(positive=True), sp.Add.make_args(power.args[0])
    multiple, term = first.as_coeff_Mul()
    linked = expr.xreplace({power: mean}).subs(term, (sp.log(mean) - sp.Add(*others)) / multiple)
    if (form := _saddle_form(linked, signs)) is None:
        return None
    return SaddleForm(form.value.xreplace({mean: power}), tuple(a.xreplace({mean: power}) for a in form.sizes))


def _saddle_form(expr: sp.Expr, signs: Signs) -> SaddleForm | None:
    if not all(part.is_commutative for part in expr.atoms(Part)):
        return None
    expr = expand_logs(expr, signs)
    gammas = [function for function in outermost(expr, sp.loggamma) if not function.is_number]
    divisors = [_variable_part(function) for function in gammas if expr.coeff(function) == -1]
    if not divisors:
        return None
    terms = _by_logarithm(expand_logs(expr.xreplace({function: _series(function) for function in gammas}), signs))
    rest, ratios = terms.pop(sp.S.One, sp.S.Zero), dict.fromkeys(divisors, sp.S.One)
    for log, coefficient in terms.items():
        if (fractions := _shares(coefficient, list(ratios))) is None:
            return None
        for divisor in ratios:
            ratios[divisor] *= log.args[0] ** fractions[divisor]
        rest += fractions[sp.S.One] * log
    small, large = sp.sift(sp.Add.make_args(rest), lambda term: term.has(sp.log, Stirling), binary=True)
    left = factored(sp.Add(*large, *(divisor * (ratio - 1) for divisor, ratio in ratios.items())))
    if not left.is_number:
        return None
    gaps = (divisor * Log1pmx(factored(ratio - 1), ratio) for divisor, ratio in ratios.items())
    return SaddleForm(sp.Add(left, *small, *gaps), tuple(sorted(ratios, key=lambda a: (not varies(a), str(a)))))


def _variable_part(function: sp.loggamma) -> sp.Expr:
    """x for Gamma(x + 1), which is x Gamma(x)."""
    constant, rest = function.args[0].as_coeff_Add()
    return rest if constant == 1 else function.args[0]


def _series(function: sp.loggamma) -> sp.Expr:
    a = _variable_part(function)
    half = sp.S.Half if a != function.args[0] else -sp.S.Half
    return (a + half) * sp.log(a) - a + sp.log(2 * sp.pi) / 2 + Stirling(0, a)


def _by_logarithm(expr: sp.Expr) -> dict[sp.Expr, sp.Expr]:
    """The coefficient of each logarithm, and under 1 the other terms."""
    groups: dict[sp.Expr, sp.Expr] = {}
    for term in sp.Add.make_args(multiplied_out(expr)):
        log = next((factor for factor in sp.Mul.make_args(term) if isinstance(factor, sp.log)), sp.S.One)
        groups[log] = groups.get(log, sp.S.Zero) + term / log
    return groups


def _shares(coefficient: sp.Expr, divisors: list[sp.Expr]) -> dict[sp.Expr, sp.Expr] | None:
    """The coefficient as a number plus whole multiples of the divisors."""
    unknowns = {part: sp.Dummy() for part in (sp.S.One, *divisors)}
    gap = multiplied_out(coefficient - sp.Add(*(part * unknown for part, unknown in unknowns.items())))
    equations = gap.as_coefficients_dict(*(gap.free_symbols - set(unknowns.values()))).values()
    solutions = sp.linsolve(list(equations), *unknowns.values())
    fractions = dict(zip(unknowns, solutions.args[0], strict=True)) if solutions else None
    if (
        fractions is None
        or not fractions[sp.S.One].is_number
        or not all(fractions[part].is_Integer for part in divisors)
    ):
        return None
    return fractions
