"""Rewrite an expression into a form that floating point evaluates accurately."""

import sympy as sp

from symgen.algebra.indexed import free_indices
from symgen.algebra.logs import as_gammas, expand_logs
from symgen.algebra.nodes import Statistic, bottom_up, holds, outermost, varies, with_stirling
from symgen.algebra.signs import Signs
from symgen.algebra.tails import Phi
from symgen.algebra.tidy import multiplied_out


class Softplus(sp.Function):
    """log(1 + exp(z))."""

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return Sigmoid(self.args[0])


class LogAddExp(sp.Function):
    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return Sigmoid(self.args[argindex - 1] - self.args[2 - argindex])


class Sigmoid(sp.Function):
    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return self * Sigmoid(-self.args[0])


class LogPhi(sp.Function):
    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return sp.exp(-(self.args[0] ** 2) / 2 - self) / sp.sqrt(2 * sp.pi)


class ScaledBesselI(sp.Function):
    """I(order, z) exp(-z)."""

    def fdiff(self, argindex: int = 2) -> sp.Expr:
        order, z = self.args
        if argindex == 1:
            raise sp.core.function.ArgumentIndexError(self, argindex)
        if order == 0:
            return ScaledBesselI(1, z) - self
        return (
            ScaledBesselI(order - 1 if order == 1 else order + 1, z) + (-1 if order == 1 else order) * self / z - self
        )


class LogScaledBesselI(sp.Function):
    """`LogScaledBesselI(k, order, z)`: the k-th derivative in z of log I(order, z) - z."""

    def fdiff(self, argindex: int = 3) -> sp.Expr:
        return LogScaledBesselI(self.args[0] + 1, *self.args[1:])


def stable(expr: sp.Expr, signs: Signs) -> sp.Expr:
    """Differentiate after this, so that the derivatives are stable too."""

    def rule(node: sp.Expr) -> sp.Expr:
        if isinstance(node, sp.besseli) and signs.of(node.args[1]) == 1:
            return ScaledBesselI(*node.args) * sp.exp(node.args[1])
        if isinstance(node, sp.log):
            return _logarithm(node.args[0], signs)
        if node.is_Mul and (logistic := _as_sigmoid(node)) is not None:
            return logistic
        return node

    expr = bottom_up(as_gammas(expr), rule)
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


def _logarithm(argument: sp.Expr, signs: Signs) -> sp.Expr:
    if isinstance(argument, Phi):
        return LogPhi(argument.args[0])
    if isinstance(argument, sp.cosh):
        return argument.args[0] + Softplus(-2 * argument.args[0]) - sp.log(2)
    if argument.is_Add and len(argument.args) == 2 and any(map(_is_exponential, argument.args)):
        first, second = sorted(argument.args, key=_is_exponential)
        if signs.of(first) == signs.of(second) == 1:
            logs = [expand_logs(sp.log(term), signs) for term in (first, second)]
            return Softplus(logs[1]) if first == 1 else LogAddExp(*logs)
        if first == -1 and isinstance(second, sp.exp):
            return second.args[0] + sp.log(1 - 1 / second)
    if grown := without_growth(argument, signs):
        return grown[0].args[0] + sp.log(grown[1])
    if isinstance(argument, ScaledBesselI) and argument.args[0].is_number and argument.args[0] >= 0:
        return LogScaledBesselI(0, *argument.args)
    split = expand_logs(sp.log(argument), signs) if argument.is_Mul or isinstance(argument, sp.gamma) else None
    if split is not None and argument.has(sp.gamma, sp.exp, Phi):
        return split.replace(sp.log, lambda part: _logarithm(part, signs) if part != argument else sp.log(part))
    return sp.log(argument)


def without_growth(total: sp.Expr, signs: Signs) -> tuple[sp.Expr, sp.Expr] | None:
    """A exp(z) + B, with z not negative, as exp(z) and A + B exp(-z), which does not overflow."""
    powers = [power for power in outermost(total, (sp.exp, Statistic)) if isinstance(power, sp.exp)]
    if not (total.is_Add and total.is_commutative and len(powers) == 1 and signs.of(powers[0].args[0]) == 1):
        return None
    line = total.xreplace({powers[0]: (mask := sp.Dummy())})
    if any(statistic.has(mask) for statistic in line.atoms(Statistic)):
        return None
    rest, growing = multiplied_out(line).as_independent(mask, as_Add=True)
    if (slope := multiplied_out(growing / mask)).has(mask) or slope == 0:
        return None
    return powers[0], slope + sp.Add(*(term / powers[0] for term in sp.Add.make_args(rest)))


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
