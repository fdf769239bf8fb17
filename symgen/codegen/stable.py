"""Rewrite an expression into a form that floating point evaluates accurately."""

from collections.abc import Callable

import sympy as sp
from sympy.codegen.cfunctions import expm1, log1p

from symgen.algebra.indexed import free_indices
from symgen.algebra.logs import as_gammas, expand_logs
from symgen.algebra.nodes import Part, Statistic, bottom_up, holds, on_equal_rows, size, varies, with_stirling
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


class XLogY(sp.Function):
    """x log y, and 0 where x is 0."""


class XLog1pY(sp.Function):
    pass


class Ratio(sp.Function):
    """x/y, and 0 where x is 0."""


class PlusRoot(sp.Function):
    """`PlusRoot(p, q, q - p**2)` is p + sqrt(q)."""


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
    for group in ([gammas] if gammas[1:] else []) + [[function] for function in gammas] if expr.is_commutative else ():
        if expr.has(*group):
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
    split = expand_logs(sp.log(argument), signs) if argument.is_Mul or isinstance(argument, sp.gamma) else None
    if split is not None and argument.has(sp.gamma, sp.exp, Phi):
        return split.replace(sp.log, lambda part: _logarithm(part, signs) if part != argument else sp.log(part))
    return sp.log(argument)


def _as_sigmoid(term: sp.Expr) -> sp.Expr | None:
    """exp(z)/(1 + exp(z)), which is NaN for large z as it stands."""
    for factor in term.args:
        if isinstance(factor, sp.exp) and 1 / (1 + factor) in term.args:
            return sp.Mul(*(other for other in term.args if other not in (factor, 1 / (1 + factor)))) * Sigmoid(
                factor.args[0]
            )
    return None


def _is_exponential(term: sp.Expr) -> bool:
    """Whether a term can overflow while its logarithm is ordinary."""
    return any(isinstance(f, sp.exp) or (f.is_Pow and not f.exp.is_number) for f in sp.Mul.make_args(term))


def guarded(expr: sp.Expr, signs: Signs) -> sp.Expr:
    """The last rewrites before printing: closed ends, and sums that cancel."""

    def vanishes(part: sp.Expr) -> bool:
        if not varies(part) and (part.has(Statistic) or signs.at_closed_ends(part)):
            return not signs.strictly(part) and signs.of(part) == 1
        return 0 in signs.at_closed_ends(on_equal_rows(part))

    def rewrite(node: sp.Expr) -> sp.Expr:
        if not node.args or isinstance(node, Statistic | Part):
            return node
        if node.is_Mul and node.is_commutative and (safe := _at_closed_end(node, vanishes, rewrite)) is not None:
            return safe
        if isinstance(node, sp.log) and node.args[0].is_Add and 1 in node.args[0].args and not _is_expm1(node.args[0]):
            return log1p(rewrite(node.args[0] - 1))
        if node.is_Add and _is_expm1(node):
            constant, rest = node.as_coeff_Add()
            base, power = (-rest / constant).as_base_exp()
            return -constant * expm1(rewrite(power * sp.log(base)))
        if node.is_Add and node.is_commutative and (root := _plus_root(node, signs)) is not None:
            return root
        if node.is_Pow and isinstance(node.base, sp.Abs) and not node.exp.is_number:
            return sp.Max(rewrite(node.base), _TINY, evaluate=False) ** rewrite(node.exp)
        args = tuple(map(rewrite, node.args))
        return node if args == node.args else node.func(*args)

    return rewrite(expr)


_TINY = sp.Float(1e-300)


def _is_expm1(total: sp.Expr) -> bool:
    constant, rest = total.as_coeff_Add()
    power = -rest / constant if constant else sp.S.One
    return isinstance(power, sp.exp) or bool(power.is_Pow and power.base.is_positive and not power.exp.is_number)


def _at_closed_end(
    product: sp.Expr, vanishes: Callable[[sp.Expr], bool], rewrite: Callable[[sp.Expr], sp.Expr]
) -> sp.Expr | None:
    """0 log 0 and 0/0 are 0: the term is absent."""
    for factor in product.args:
        rest = product / factor
        if rest.is_number:
            continue
        if factor.is_Add and any(
            isinstance(log := term.as_coeff_Mul()[1], sp.log) and vanishes(log.args[0]) for term in factor.args
        ):
            return sp.Add(*(rewrite(rest * term) for term in factor.args))
        if isinstance(factor, sp.log) and (vanishes(factor.args[0]) or isinstance(factor.args[0], sp.Abs)):
            argument = factor.args[0]
            if isinstance(argument, sp.Abs):
                return rewrite(rest) * sp.log(sp.Max(rewrite(argument), _TINY, evaluate=False))
            return (
                XLog1pY(rewrite(rest), argument - 1)
                if 1 in argument.args and argument.is_Add
                else XLogY(rewrite(rest), rewrite(argument))
            )
        if (
            factor.is_Pow
            and factor.exp.is_Integer
            and factor.exp < 0
            and (vanishes(factor.base) or isinstance(factor.base, sp.Abs))
        ):
            return Ratio(rewrite(rest), rewrite(1 / factor))
    return None


def _plus_root(total: sp.Expr, signs: Signs) -> sp.Expr | None:
    roots = [
        term
        for term in total.args
        if (part := term.as_coeff_Mul()[1]).is_Pow and part.exp == sp.S.Half and part.base.is_Add
    ]
    if len(roots) != 1 or varies(total):
        return None
    scale, root = roots[0].as_coeff_Mul()
    rest = (total - roots[0]) / scale
    excess = multiplied_out(root.base - rest**2)
    return (
        scale * PlusRoot(rest, root.base, excess)
        if signs.of(rest) != 1 and size(excess) < size(root.base) + size(rest)
        else None
    )
