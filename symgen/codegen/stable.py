"""Rewrite an expression into a form that floating point evaluates accurately."""

from functools import partial, reduce

import sympy as sp

from symgen.algebra.indexed import Holds, Over, free_indices
from symgen.algebra.logs import as_gammas, expand_logs
from symgen.algebra.masses import Mass
from symgen.algebra.nodes import Statistic, bottom_up, holds, outermost, varies, with_stirling
from symgen.algebra.signs import Signs
from symgen.algebra.tails import Phi
from symgen.algebra.tidy import collected, factored, multiplied_out
from symgen.algebra.zero_rows import finite_limit, singular_columns, with_zero_case, with_zero_cases
from symgen.codegen.forms import (
    LogAddExp,
    LogExprel,
    LogGammaBetween,
    LogLowerGamma,
    LogMix,
    LogPhi,
    LogPhiBetween,
    LogScaledBesselI,
    LogScaledI,
    LogScaledK,
    LogUpperGamma,
    ScaledBesselI,
    Sigmoid,
    Softplus,
)


def stable(expr: sp.Expr, signs: Signs) -> sp.Expr:
    """Differentiate after this, so that the derivatives are stable too."""

    def rule(node: sp.Expr) -> sp.Expr:
        if isinstance(node, sp.besseli) and signs.of(node.args[1]) == 1:
            return ScaledBesselI(*node.args) * sp.exp(node.args[1])
        if isinstance(node, sp.besselk) and signs.of(node.args[1]) == 1:
            return sp.exp(LogScaledK(*node.args)) * sp.exp(-node.args[1])
        if node.is_Add and node.is_commutative:
            return _with_brackets_joined(node)
        if isinstance(node, sp.log):
            return _log_with_zero_cases(node.args[0], signs)
        if isinstance(node, Over) and node.body.has(sp.gamma):
            return Over(_through_logarithms(node.body, signs), node.index)
        if node.is_Mul and (logistic := _as_sigmoid(node)) is not None:
            return logistic
        return node

    expr = with_zero_cases(bottom_up(as_gammas(expr), rule), signs)
    gammas = [
        function
        for function in sorted(expr.atoms(sp.loggamma, sp.polygamma), key=sp.default_sort_key)
        if not (varies(function) or function.is_number or free_indices(function)) and signs.of(function.args[-1]) == 1
    ]
    together = [gammas] if len(gammas) > 1 else []
    for group in [*together, *([function] for function in gammas)]:
        if expr.is_commutative and expr.has(*group):
            expr = _with_stirling_if_it_cancels(expr, group, signs)
    return expr


def _through_logarithms(term: sp.Expr, signs: Signs) -> sp.Expr:
    """A term of a series, whose powers and factorials overflow apart. Over the factorial of -1, -2, ... it is zero."""
    logs, others = [], []
    for factor in sp.Mul.make_args(term):
        base, power = factor.as_base_exp()
        if isinstance(base, sp.gamma) and signs.strictly(base.args[0]):
            logs.append(power * sp.loggamma(base.args[0]))
        elif isinstance(base, sp.gamma) and power.is_negative and signs.is_whole(base.args[0]):
            logs.append(power * sp.loggamma(base.args[0]))
            others.append(Holds(base.args[0] > 0))
        elif not power.is_number and signs.strictly(base):
            logs.append(power * sp.log(base))
        else:
            others.append(factor)
    return sp.Mul(*others) * sp.exp(sp.Add(*logs), evaluate=False) if logs else term


def _with_brackets_joined(total: sp.Expr) -> sp.Expr:
    """c (u - 1) - c (v - 1) as c (u - v), since a small u and v would be lost beside the ones."""
    seen = {term: (term, sp.S.Zero) for term in total.args if not term.is_number}
    for term in (term for term in total.args if term.is_Mul):
        for bracket in (factor for factor in term.args if factor.is_Add):
            (constant, rest), multiple = bracket.as_coeff_Add(), term / bracket
            if constant and (match := seen.get(-multiple * constant)):
                return total - term - match[0] + multiple * (rest + match[1] / multiple)
            seen[multiple * constant] = term, multiple * rest
    return total


def _with_stirling_if_it_cancels(expr: sp.Expr, gammas: list[sp.Expr], signs: Signs) -> sp.Expr:
    """The leading terms, a log a in a log-gamma and log a in a digamma, must cancel against the rest."""
    expanded = expand_logs(
        multiplied_out(expr.xreplace({function: with_stirling(function) for function in gammas})), signs
    )
    for function in gammas:
        argument = function.args[-1]
        for log in (log for log in expand_logs(sp.log(argument), signs).atoms(sp.log) if not log.is_number):
            if (
                expanded.has(log)
                if isinstance(function, sp.polygamma)
                else holds(expanded.coeff(log), argument.free_symbols)
            ):
                return expr
    return expanded if all(isinstance(f, sp.loggamma) or f.args[0] == 0 for f in gammas) else expr


def _log_with_zero_cases(total: sp.Expr, signs: Signs) -> sp.Expr:
    """The limit is taken first, as the logarithm of a sum is made from those of its terms."""
    if total.is_Add:
        for column in singular_columns(total, signs):
            if limit := finite_limit(total, column, signs):
                return with_zero_case(_logarithm(total, signs), column, _log_with_zero_cases(limit, signs))
    return _logarithm(total, signs)


def _logarithm(argument: sp.Expr, signs: Signs) -> sp.Expr:
    if isinstance(argument, Phi):
        return LogPhi(argument.args[0])
    if isinstance(argument, Mass):
        return argument.logarithm()
    if isinstance(argument, sp.uppergamma) and any(map(signs.strictly, argument.args)):
        return LogUpperGamma(*argument.args)
    if isinstance(argument, sp.lowergamma) and signs.strictly(argument.args[0]):
        return LogLowerGamma(*argument.args)
    if isinstance(argument, sp.expint) and signs.strictly(z := argument.args[1]):
        return (argument.args[0] - 1) * sp.log(z) + LogUpperGamma(1 - argument.args[0], z)
    argument = _without_cancelling_ones(argument)
    if isinstance(argument, sp.cosh):
        return argument.args[0] + Softplus(-2 * argument.args[0]) - sp.log(2)
    if argument.is_Add and len(argument.args) == 2 and (gap := _log_of_difference(argument, signs)) is not None:
        return gap
    if argument.is_Add and any(map(_may_leave_floats, argument.args)):
        terms = sorted(argument.args, key=_may_leave_floats)
        if all(signs.of(term) == 1 for term in terms) and (total := _log_of_sum(terms, signs)) is not None:
            return total
        if len(terms) == 2 and terms[0] == -1 and isinstance(terms[1], sp.exp):
            return terms[1].args[0] + sp.log(1 - 1 / terms[1])
    if grown := without_growth(argument, signs):
        return grown[0].args[0] + sp.log(grown[1])
    if isinstance(argument, ScaledBesselI) and argument.args[0].is_number and argument.args[0] >= 0:
        return LogScaledBesselI(0, *argument.args)
    if isinstance(argument, ScaledBesselI) and signs.of(argument.args[0] + 1) == 1:
        return LogScaledI(*argument.args)
    if (found := _with_exprel(argument, signs)) is not None:
        return found
    split = expand_logs(sp.log(argument), signs) if argument.is_Mul or isinstance(argument, sp.gamma) else None
    if split is not None and argument.has(sp.gamma, sp.exp, Phi):
        return split.replace(sp.log, lambda part: _logarithm(part, signs) if part != argument else sp.log(part))
    return sp.log(argument)


def _with_exprel(product: sp.Expr, signs: Signs) -> sp.Expr | None:
    """The logarithm of z/(exp(z) - 1) or z/sinh(z), which overflow on one side and are 0/0 between."""
    for factor in product.args if product.is_Mul else ():
        base, power = factor.as_base_exp()
        if isinstance(base, sp.sinh):
            z, growth, near_zero = 2 * base.args[0], -base.args[0], base.args[0]
        elif base.is_Add and (z := expm1_exponent(base)) is not None:
            growth, near_zero = sp.S.Zero, -base.as_coeff_Add()[0] * z
        else:
            continue
        if power.is_Integer and not signs.of(z):
            rest = factored(product / factor * near_zero**power)
            return power * (growth + LogExprel(0, z)) + _logarithm(rest, signs)
    return None


def expm1_exponent(total: sp.Expr) -> sp.Expr | None:
    """z, if the sum is a multiple of 1 - exp(z)."""
    constant, rest = total.as_coeff_Add()
    power = -rest / constant if constant else sp.S.One
    if not (isinstance(power, sp.exp) or (power.is_Pow and power.base.is_positive and not power.exp.is_number)):
        return None
    base, exponent = power.as_base_exp()
    return exponent * sp.log(base)


def _without_cancelling_ones(total: sp.Expr) -> sp.Expr:
    """1 - (1 - p)(1 - exp(-z)) as p + (1 - p) exp(-z), which keeps its digits for a large z."""
    if total.is_Pow and total.exp.is_Integer:
        return _without_cancelling_ones(total.base) ** total.exp
    if not (total.is_Add and total.as_coeff_Add()[0] and total.has(sp.exp)):
        return total
    expanded = multiplied_out(total)
    return total if expanded.as_coeff_Add()[0] else collected(expanded, _is_exponential)


def _log_of_sum(terms: list[sp.Expr], signs: Signs) -> sp.Expr | None:
    """Of positive terms, from their logarithms."""

    def weight_of(term: sp.Expr) -> sp.Expr:
        """The factors that vanish at a closed end of a parameter."""
        plain = (factor for factor in sp.Mul.make_args(term) if not (varies(factor) or _is_exponential(factor)))
        return sp.Mul(*(factor for factor in plain if 0 in signs.at_closed_ends(factor)))

    weights = [weight_of(term) for term in terms]
    logs = [
        expand_logs(sp.log(term / weight), signs).replace(sp.log, partial(_logarithm, signs=signs))
        for term, weight in zip(terms, weights, strict=True)
    ]
    if set(weights) != {1}:
        return LogMix(weights[0], logs[0], weights[1], logs[1]) if len(terms) == 2 else None
    return reduce(lambda a, b: Softplus(b) if a == 0 else LogAddExp(a, b), logs)


def _log_of_difference(difference: sp.Expr, signs: Signs) -> sp.Expr | None:
    """The chance of an interval, whose two terms agree in all their digits far out in a tail."""
    less, more = sorted(difference.args, key=lambda term: not term.could_extract_minus_sign())
    (scale, upper), (other, lower) = more.as_coeff_Mul(), (-less).as_coeff_Mul()
    if isinstance(upper, sp.erf) and isinstance(lower, sp.erf) and scale == -other > 0:
        other, lower = scale, sp.erf(-lower.args[0], evaluate=False)  # SymPy takes the sign out of erf(-z).
    if not (scale > 0 and other > 0):
        return None
    if scale == other and upper.func == lower.func and isinstance(upper, Phi | sp.erf):
        stretch, loglik = (1, 1) if isinstance(upper, Phi) else (sp.sqrt(2), 2)
        return sp.log(scale * loglik) + LogPhiBetween(stretch * lower.args[0], stretch * upper.args[0])
    if scale == other and (top := _as_logistic(upper)) and (bottom := _as_logistic(lower)) and top[0] == bottom[0]:
        (loglik, high), low = top, bottom[1]
        return sp.log(scale * loglik) - Softplus(-high) - Softplus(low) + sp.log(1 - sp.exp(low - high))
    if scale == other and upper.func == lower.func == sp.lowergamma and upper.args[0] == lower.args[0]:
        (shape, high), low = upper.args, lower.args[1]
        if signs.strictly(shape):
            return sp.log(scale) + LogGammaBetween(shape, low, high)
    if _is_tail(upper) and _is_tail(lower) and signs.of(upper) == signs.of(lower) == 1:
        high, low = (
            expand_logs(sp.log(term), signs).replace(sp.log, partial(_logarithm, signs=signs)) for term in (more, -less)
        )
        return high + sp.log(1 - sp.exp(low - high))
    return None


def _as_logistic(term: sp.Expr) -> tuple[int, sp.Expr] | None:
    """c and z, where the term is c/(1 + exp(-z)), less a constant."""
    if isinstance(term, Sigmoid):
        return 1, term.args[0]
    if isinstance(term, sp.tanh):
        return 2, 2 * term.args[0]
    base, exponent = (power := 1 / term - 1).as_base_exp()
    return (1, -exponent * sp.log(base)) if not power.is_Mul and _is_exponential(power) else None


def without_growth(total: sp.Expr, signs: Signs) -> tuple[sp.Expr, sp.Expr] | None:
    """A exp(z) + B, with z not negative, as exp(z) and A + B exp(-z), which does not overflow."""
    powers = [power for power in outermost(total, (sp.exp, Statistic)) if isinstance(power, sp.exp)]
    if not (total.is_Add and total.is_commutative and len(powers) == 1 and signs.of(powers[0].args[0]) == 1):
        return None
    line = total.xreplace({powers[0]: (mask := sp.Dummy())})
    if any(statistic.has(mask) for statistic in line.atoms(Statistic)):
        return None
    rest, growing = multiplied_out(line).as_independent(mask, as_Add=True)
    if (grad := multiplied_out(growing / mask)).has(mask) or grad == 0:
        return None
    return powers[0], grad + sp.Add(*(term / powers[0] for term in sp.Add.make_args(rest)))


def _as_sigmoid(term: sp.Expr) -> sp.Expr | None:
    """exp(z)/(1 + exp(z)), which is NaN for large z as it stands."""
    for factor in term.args:
        if isinstance(factor, sp.exp) and 1 / (1 + factor) in term.args:
            others = [other for other in term.args if other not in (factor, 1 / (1 + factor))]
            return sp.Mul(*others) * Sigmoid(factor.args[0])
    return None


def _is_exponential(term: sp.Expr) -> bool:
    """Whether a term can overflow while its logarithm is ordinary."""
    return any(isinstance(f, sp.exp) or (f.is_Pow and not f.exp.is_number) for f in sp.Mul.make_args(term))


def _is_tail(term: sp.Expr) -> bool:
    return _is_exponential(term) or isinstance(term, sp.uppergamma | sp.lowergamma)


def _may_leave_floats(term: sp.Expr) -> bool:
    return _is_exponential(term) or any(isinstance(f, Phi | sp.uppergamma) for f in sp.Mul.make_args(term))
