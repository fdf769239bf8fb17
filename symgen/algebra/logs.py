"""Logarithms of products, split only where the signs allow it."""

import sympy as sp

from symgen.algebra.indexed import Across, Holds, Over, over
from symgen.algebra.nodes import Observed, Statistic, at, bottom_up, gamma_of, outermost, size, varies
from symgen.algebra.signs import Signs
from symgen.algebra.tidy import collected, factored, with_joined_exponentials


def log_of(positive: sp.Expr, signs: Signs) -> sp.Expr:
    """The logarithm of an expression that is known not to be negative, as a sum of simple terms."""
    return gather_logs(_with_one_softplus(_log(positive, signs), signs))


def _with_one_softplus(expr: sp.Expr, signs: Signs) -> sp.Expr:
    """Beside log(1 + exp(z)), write log(1 + exp(-z)) as that less z."""
    changes = {}
    for log in expr.atoms(sp.log):
        if isinstance(power := log.args[0] - 1, sp.exp) and power.args[0].could_extract_minus_sign():
            z = -power.args[0]
            if expr.has(other := sp.log(1 + sp.exp(z))):
                changes[log] = other - z
    return _expand(expr.xreplace(changes), signs) if changes else expr


def expand_logs(expr: sp.Expr, signs: Signs) -> sp.Expr:
    """Split every logarithm outside the statistics, and spread each product over the pieces."""
    return gather_logs(_expand(expr, signs))


def is_log(factor: sp.Expr) -> bool:
    return isinstance(factor, sp.log | sp.loggamma)


def gather_logs(expr: sp.Expr) -> sp.Expr:
    """One term for each logarithm, and log(2 pi) in place of log 2 + log pi."""
    numbers: dict[sp.Expr, sp.Expr] = {}
    others = []
    for term in sp.Add.make_args(collected(expr, is_log)):
        coefficient, rest = term.as_coeff_Mul()
        if isinstance(rest, sp.log) and rest.is_number:
            numbers[coefficient] = numbers.get(coefficient, 1) * rest.args[0]
        else:
            others.append(term)
    return sp.Add(*others, *(coefficient * sp.log(number) for coefficient, number in numbers.items()))


def _spread(coefficient: sp.Expr, total: sp.Expr) -> sp.Expr:
    return sp.Add(*(coefficient * term for term in sp.Add.make_args(total)))


def _expand(expr: sp.Expr, signs: Signs) -> sp.Expr:
    if isinstance(expr, sp.log):
        return _log(expr.args[0], signs)
    if isinstance(expr, Statistic) or not expr.has(sp.log) or not expr.is_commutative:
        return expr
    if isinstance(expr, Over):
        body, index = expr.opened()
        return over(expand_logs(body, signs), index)
    if isinstance(expr, sp.Piecewise):
        return sp.Piecewise(*((expand_logs(piece, signs), when) for piece, when in expr.args))
    if expr.is_Mul:
        factors = [_expand(factor, signs) for factor in expr.args]
        sums = [k for k, factor in enumerate(factors) if factor.is_Add and _has_log_term(factor)]
        if len(sums) == 1:
            total = factors.pop(sums[0])
            return _spread(sp.Mul(*factors), total)
        return sp.Mul(*factors)
    if expr.is_Add or expr.is_Pow or isinstance(expr, sp.Abs):
        return expr.func(*(_expand(arg, signs) for arg in expr.args))
    return expr


def _has_log_term(total: sp.Expr) -> bool:
    return any(is_log(factor) for term in total.args for factor in sp.Mul.make_args(term))


def _log(expr: sp.Expr, signs: Signs) -> sp.Expr:
    if isinstance(expr, sp.exp):
        return _expand(expr.args[0], signs)
    if expr.is_Rational and expr.is_positive and expr.q != 1:
        return _log(sp.Integer(expr.p), signs) - _log(sp.Integer(expr.q), signs)
    if expr.is_Integer and 1 < expr < 1000:
        return sp.Add(*(power * sp.log(prime) for prime, power in sp.factorint(expr).items()))
    if isinstance(expr, Across):
        body, index = expr.opened()
        return over(log_of(body, signs), index)
    if expr.is_Mul:
        return _log_of_product(expr, signs)
    if expr.is_Pow:
        base, power = expr.args
        if power.is_even and signs.of(base) != 1:
            if not signs.of(base):
                return power / 2 * sp.log(base**2)
            base = -base
        return _spread(_expand(power, signs), _log(base, signs))
    if isinstance(expr, sp.Piecewise):
        return sp.Piecewise(*((log_of(piece, signs) if piece != 0 else -sp.oo, when) for piece, when in expr.args))
    if isinstance(expr, sp.gamma) and signs.of(expr.args[0]) == 1:
        return sp.loggamma(expr.args[0])
    if isinstance(expr, sp.beta | sp.binomial | sp.factorial | sp.RisingFactorial) and not _is_fixed(expr, signs):
        return _log(as_gammas(expr), signs)
    if expr.is_Add:
        return _log_of_sum(expr, signs)
    return sp.log(expr)


def _is_fixed(function: sp.Expr, signs: Signs) -> bool:
    """Whether a combinatorial factor holds only counts, so that a reader expects log x!, not log Gamma."""
    return not isinstance(function, sp.beta) and all(varies(s) or signs.is_whole(s) for s in function.free_symbols)


def as_gammas(expr: sp.Expr) -> sp.Expr:
    def rule(node: sp.Expr) -> sp.Expr:
        if isinstance(node, sp.factorial):
            return gamma_of(node.args[0] + 1)
        if isinstance(node, sp.beta | sp.binomial | sp.RisingFactorial):
            a, b = node.args
            if isinstance(node, sp.beta):
                return gamma_of(a) * gamma_of(b) / gamma_of(a + b)
            if isinstance(node, sp.binomial):
                return gamma_of(a + 1) / (gamma_of(b + 1) * gamma_of(a - b + 1))
            return gamma_of(a + b) / gamma_of(a)
        return node

    return bottom_up(expr, rule)


def _log_of_product(product: sp.Expr, signs: Signs) -> sp.Expr:
    terms, unsigned, sign = [], [], 1
    for factor in product.args:
        own = signs.of(factor)
        if factor.is_Pow and not factor.exp.is_Integer:
            own = 1  # A negative base would make a real power complex.
        if own:
            sign *= own
            terms.append(_log(factor, signs) if own > 0 else _log_of_negated(factor, signs))
        else:
            unsigned.append(factor)
    if len(unsigned) == 1:
        # The product is positive, which fixes the sign of its one doubtful factor.
        terms.append(_log(unsigned[0], signs) if sign > 0 else _log_of_negated(unsigned[0], signs))
    elif unsigned or sign < 0:
        terms.append(sp.log(sp.Mul(sign, *unsigned)))
    return sp.Add(*terms)


def _log_of_negated(negative: sp.Expr, signs: Signs) -> sp.Expr:
    if negative.is_number and not (-negative).is_Mul:
        return _log(-negative, signs)
    base, power = negative.as_base_exp()
    return _spread(power, _log(-base, signs) if base.is_Add else sp.log(-base))


def _log_of_sum(total: sp.Expr, signs: Signs) -> sp.Expr:
    """Factor a sum only where that shortens it, or parts the data from the parameters."""
    if (cases := _by_cases(total)) is not None:
        return _log(cases, signs)
    content, bracket = total.primitive()
    if content != 1 and 1 not in total.args and not total.is_number:
        return _log(content, signs) + _log_of_sum(bracket, signs)  # SymPy spreads (1 + x)/2 out.
    if total.is_number or (total.is_polynomial() and not _is_mixed(total)):
        return sp.log(total)
    product = factored(total)
    parts = [factor for factor in sp.Mul.make_args(product) if not isinstance(factor, sp.exp)]
    parted = _is_mixed(total) and not any(map(_is_mixed, parts))
    fractions = not varies(total) and all(part.as_base_exp()[0].is_polynomial() for part in parts)
    stacked = any(power.exp.is_negative and power.base.is_Add for power in outermost(total, sp.Pow))
    if not product.is_Add and (parted or fractions or (stacked and size(product) <= size(total) + 4)):
        return _log(with_joined_exponentials(product), signs)
    return sp.log(total)


def _by_cases(total: sp.Expr) -> sp.Expr | None:
    """p [x = 0] + g(x) as p + g(0) where x = 0, and g(x) elsewhere."""
    match outermost(total, (Holds, sp.Piecewise, Statistic)):
        case [Holds(args=(test,)) as switch]:
            otherwise = sp.S.Zero
        case [sp.Piecewise(args=(first, last)) as switch] if last.cond == sp.true:
            test, otherwise = first.cond, last.expr
        case _:
            return None
    if not (isinstance(test, sp.Eq) and isinstance(test.lhs, Observed) and test.rhs.is_Number):
        return None
    there = at(total, test.lhs, test.rhs)
    if there.has(sp.nan, sp.zoo):
        return None
    return sp.Piecewise((there, test), (total.xreplace({switch: otherwise}), True))


def _is_mixed(expr: sp.Expr) -> bool:
    base = expr.as_base_exp()[0]
    return varies(base) and not all(map(varies, base.free_symbols))
