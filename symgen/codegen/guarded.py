"""The last rewrites before printing: for closed ends, and for sums that cancel. Nothing differentiates the result."""

from collections.abc import Callable
from functools import cache, partial

import sympy as sp
from sympy.codegen.cfunctions import expm1, log1p

from symgen.algebra.logs import as_gammas
from symgen.algebra.nodes import Avg, Part, Statistic, on_equal_rows, outermost, size, varies
from symgen.algebra.signs import Signs
from symgen.algebra.tidy import multiplied_out
from symgen.codegen.forms import LogMix
from symgen.codegen.softmax import with_log_sums
from symgen.codegen.stable import expm1_exponent, without_growth

_TINY = sp.Float(1e-300)


class XLogY(sp.Function):
    """x log y, and 0 where x is 0."""


class XLog1pY(sp.Function):
    pass


class Ratio(sp.Function):
    """x/y, and 0 where x is 0."""


class PlusRoot(sp.Function):
    """`PlusRoot(p, q, q - p**2)` is p + sqrt(q)."""


class Log1mExp(sp.Function):
    """log(1 - exp(z))."""


class GammaStep(sp.Function):
    """`GammaStep(k, a, step)`: the k-th derivative of log Gamma at a + step, less that at a."""


class LogBeta(sp.Function):
    pass


def guarded(expr: sp.Expr, signs: Signs, floored: bool = True) -> sp.Expr:
    """`floored` keeps |u| from zero in powers and logarithms, so that a search has derivatives at a kink."""

    @cache
    def vanishes(part: sp.Expr) -> bool:
        if not varies(part) and (part.has(Statistic) or signs.at_closed_ends(part)):
            return not signs.strictly(part) and signs.of(part) == 1
        row = on_equal_rows(part)
        return 0 in signs.at_closed_ends(row) or (
            row.is_Add and all(signs.of(t) == 1 and vanishes(t) for t in row.args)
        )

    def vanishes_in(product: sp.Expr, part: sp.Expr) -> bool:
        """Beside a count that may be zero, a sum of parameters may vanish too, whether or not its sign is proved."""
        is_count = (isinstance(f, Avg) and signs.of(f) == 1 and not signs.strictly(f) for f in product.args)
        is_free = part.is_Add and not varies(part) and any(p.is_Symbol for p in outermost(part, (Statistic, sp.Symbol)))
        return vanishes(part) or (is_free and any(is_count) and not signs.strictly(part))

    @cache
    def rewrite(node: sp.Expr) -> sp.Expr:
        if not node.args or isinstance(node, Statistic | Part):
            return node
        if isinstance(node, LogMix):
            return rewrite(node.in_logarithms())
        if node.is_Mul and node.is_commutative:
            node = _ratio_without_growth(node, signs)
            if node.is_Mul and (safe := _at_closed_end(node, partial(vanishes_in, node), rewrite, floored)) is not None:
                return safe
        if node.is_Pow and node.base.is_Add and 1 in node.base.args and not sp.denom(sp.together(node.exp)).is_number:
            return sp.exp(XLog1pY(rewrite(node.exp), rewrite(node.base - 1)))  # As (1 + k z)^(1/k), for a small k.
        if isinstance(node, sp.log) and node.args[0].is_Add and 1 in node.args[0].args:
            exponent = expm1_exponent(node.args[0])
            return log1p(rewrite(node.args[0] - 1)) if exponent is None else Log1mExp(rewrite(exponent))
        if node.is_Add and (exponent := expm1_exponent(node)) is not None:
            return -node.as_coeff_Add()[0] * expm1(rewrite(exponent))
        if node.is_Add and node.is_commutative:
            if (root := _plus_root(node, signs)) is not None:
                return root
            if (stepped := _gamma_step(node, signs)) is not None:
                return rewrite(stepped)
        if floored and node.is_Pow and isinstance(node.base, sp.Abs) and not node.exp.is_number:
            return sp.Max(rewrite(node.base), _TINY, evaluate=False) ** rewrite(node.exp)
        args = tuple(map(rewrite, node.args))
        return node if args == node.args else node.func(*args)

    return with_log_sums(rewrite(as_gammas(expr)), signs)


def _ratio_without_growth(term: sp.Expr, signs: Signs) -> sp.Expr:
    """Where a numerator and a denominator hold the same exponential, it cancels."""
    sums = {}
    for factor in term.args:
        base, exponent = factor.as_base_exp()
        if exponent.is_Integer and (grown := without_growth(base, signs)):
            sums[factor] = (grown[0] ** exponent, grown[1] ** exponent)
    if not sums or sp.Mul(*(growth for growth, _ in sums.values())) != 1:
        return term
    return sp.Mul(*(sums[factor][1] if factor in sums else factor for factor in term.args))


def _at_closed_end(
    product: sp.Expr, vanishes: Callable[[sp.Expr], bool], rewrite: Callable[[sp.Expr], sp.Expr], floored: bool
) -> sp.Expr | None:
    """0 log 0 and 0/0 are 0: the term is absent."""

    def is_singular(term: sp.Expr, multiple: sp.Expr) -> bool:
        is_pole = term.is_Pow and term.exp == -1 and isinstance(multiple.as_coeff_Mul()[1], Avg)
        return bool(is_pole or isinstance(term, sp.log)) and vanishes(term.args[0])

    for factor in product.args:
        rest = product / factor
        if rest.is_number:
            continue
        if factor.is_Add and any(is_singular(term.as_coeff_Mul()[1], rest) for term in factor.args):
            return sp.Add(*(rewrite(rest * term) for term in factor.args))
        if isinstance(factor, sp.log) and (vanishes(factor.args[0]) or isinstance(factor.args[0], sp.Abs)):
            argument = factor.args[0]
            if floored and isinstance(argument, sp.Abs):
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


def _gamma_step(total: sp.Expr, signs: Signs) -> sp.Expr | None:
    """The sum with one difference f(a + step) - f(a) as a single term, for f a log-gamma or polygamma."""
    multiples = {
        factor: term / factor
        for term in total.args
        for factor in sp.Mul.make_args(term)
        if isinstance(factor, sp.loggamma | sp.polygamma) and not factor.is_number
    }
    for top, multiple in multiples.items():
        order = 0 if isinstance(top, sp.loggamma) else top.args[0] + 1
        for bottom in (other for other in multiples if multiples[other] == -multiple and other.func == top.func):
            start, step = bottom.args[-1], top.args[-1] - bottom.args[-1]
            if bottom.args[:-1] != top.args[:-1] or not signs.of(start) == signs.of(step) == 1:
                continue
            rest = total - multiple * top + multiple * bottom
            if not order and multiples.get(sp.loggamma(step)) == -multiple:
                return rest + multiple * sp.loggamma(step) - multiple * LogBeta(start, step)
            return rest + multiple * GammaStep(order, start, step)
    return None
