"""Sums of exponentials over an index, which overflow or vanish while their logarithms and ratios are ordinary."""

import sympy as sp
from sympy.codegen.cfunctions import log1p

from symgen.algebra.indexed import Binder, Over, bind
from symgen.algebra.nodes import Part, Statistic
from symgen.algebra.signs import Signs
from symgen.codegen.forms import LogAddExp


class LogOver(Binder):
    """The logarithm of a sum over an index."""

    def _eval_is_extended_positive(self) -> None:
        return None

    _eval_is_extended_nonnegative = _eval_is_extended_positive


def exponent_and_weight(term: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
    powers, rest = sp.sift(sp.Mul.make_args(term), lambda factor: isinstance(factor, sp.exp), binary=True)
    return sp.Add(*(power.args[0] for power in powers)), sp.Mul(*rest)


def with_log_sums(expr: sp.Expr, signs: Signs) -> sp.Expr:
    """log sum exp(z) as one function, and exp(u)/sum exp(z) as exp(u - log sum exp(z))."""
    if not expr.has(Over) or isinstance(expr, Statistic | Part):
        return expr
    if isinstance(expr, sp.log | log1p) and (log := _logarithm(expr.args[0] + int(expr.func is log1p), signs)):
        return log
    for factor in expr.args if expr.is_Mul and expr.is_commutative else ():
        base, power = factor.as_base_exp()
        log = _logarithm(base, signs) if power.is_Integer and power < 0 else None
        if log and (ratio := _divided(expr / factor, log, int(-power))):
            return with_log_sums(ratio, signs)
    args = tuple(with_log_sums(arg, signs) for arg in expr.args)
    return expr if args == expr.args else expr.func(*args)


def _logarithm(total: sp.Expr, signs: Signs) -> sp.Expr | None:
    """Of such a sum, alone or plus a positive term, as for a reference class."""
    if isinstance(total, Over):
        exponent, weight = exponent_and_weight(total.body)
        return LogOver(*total.args) if exponent.has(total.index) and signs.of(weight) == 1 else None
    for term in total.args if total.is_Add else ():
        if (log := _logarithm(term, signs)) is not None and signs.strictly(rest := total - term):
            exponent, weight = exponent_and_weight(rest)
            return LogAddExp(exponent + sp.log(weight), log) if signs.of(rest) == 1 else None
    return None


def _divided(term: sp.Expr, log: sp.Expr, times: int) -> sp.Expr | None:
    """term/exp(log)^times, with the divisors shared among its exponentials. None if some term has none."""
    if isinstance(term, sp.exp):
        return sp.exp(term.args[0] - times * log)
    if isinstance(term, Over):
        body, index = term.opened()
        return None if (body := _divided(body, log, times)) is None else bind(Over, body, index)
    if term.is_Pow and term.exp.is_Integer and term.exp > 0 and times % term.exp == 0:
        return None if (base := _divided(term.base, log, times // int(term.exp))) is None else base**term.exp
    if term.is_Add:
        return None if None in (terms := [_divided(own, log, times) for own in term.args]) else sp.Add(*terms)
    if not term.is_Mul:
        return None
    growing, rest = sp.sift(term.args, lambda factor: _divided(factor, log, times) is not None, binary=True)
    if len(growing) == times and None not in (shared := [_divided(factor, log, 1) for factor in growing]):
        return sp.Mul(*rest, *shared)
    powers = [factor for factor in growing if isinstance(factor, sp.exp)]
    if not (others := [factor for factor in growing if factor not in powers]):
        return sp.Mul(*rest, sp.exp(exponent_and_weight(term)[0] - times * log)) if powers else None
    return sp.Mul(*rest, *powers, *others[1:], _divided(others[0], log, times))
