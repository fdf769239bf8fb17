"""The last touches to closed forms, derivatives and equations, for readers."""

from collections.abc import Collection, Mapping

import sympy as sp

from symgen.algebra.averages import average, open_averages
from symgen.algebra.indexed import Holds, Over, Switch, substituted
from symgen.algebra.matrices import Mat, Solved, is_matrix
from symgen.algebra.nodes import (
    Avg,
    Greatest,
    Least,
    Observed,
    Statistic,
    bottom_up,
    holds,
    outermost,
    size,
    symbol_of,
    varies,
)
from symgen.algebra.signs import Signs
from symgen.algebra.tidy import factored, multiplied_out, shortest, tidy


def textbook(value: sp.Expr, earlier: Mapping[sp.Symbol, sp.Expr], signs: Signs) -> sp.Expr:
    """With a plain mean or extreme in place of its name, and expanded only where that shortens it."""
    simple = {
        parameter: estimate
        for parameter, estimate in earlier.items()
        if isinstance(estimate, Avg | Least | Greatest) and isinstance(symbol_of(estimate.body), Observed)
    }
    centred = substituted(value, simple)
    if value.has(Mat, Over, Solved):
        return centred
    if value.has(Switch):
        opened = by_cells(centred)
        return centred if opened == centred else shortest(centred, tidy(opened, signs))
    opened = tidy(substituted(open_averages(value, list(simple)), simple), signs)
    bodies = {mean.body for mean in opened.atoms(Avg)}
    if size(opened) < size(centred) and not any(body**2 in bodies or body.has(Avg) for body in bodies):
        centred = opened
    return bottom_up(bottom_up(_spread_out(centred), _divided_through), _under_one_sum)


def by_counts(expr: sp.Expr, parameters: Collection[sp.Expr]) -> sp.Expr:
    """Where the data enter only as counts of cases, one term for each function of the parameters."""
    means = expr.atoms(Avg)
    if not means or not all(isinstance(mean.body, Holds) for mean in means):
        return expr
    groups: dict[sp.Expr, sp.Expr] = {}
    for term in sp.Add.make_args(multiplied_out(expr)):
        moving, fixed = sp.sift(sp.Mul.make_args(term), lambda factor: holds(factor, parameters), binary=True)
        groups[sp.Mul(*moving)] = groups.get(sp.Mul(*moving), sp.S.Zero) + sp.Mul(*fixed)
    return sp.Add(*(sp.Mul(*_sign_and_size(counts), function) for function, counts in groups.items()))


def _sign_and_size(total: sp.Expr) -> tuple[int, sp.Expr]:
    return (-1, -total) if is_negated(total) else (1, total)


def is_negated(total: sp.Expr) -> bool:
    """Whether every term carries a minus sign."""
    return all(term.as_coeff_Mul()[0].is_negative for term in sp.Add.make_args(total))


def as_one_mean(score: sp.Expr, parameters: Collection[sp.Expr]) -> sp.Expr:
    """A sum of means of rational functions as one mean, where most of it then cancels."""
    terms = sp.Add.make_args(score)
    if len(terms) < 2 or score.has(sp.Function, Over, Mat, Switch):
        return score
    rows = []
    for term in terms:
        means, rest = sp.sift(sp.Mul.make_args(term), lambda factor: factor.has(Statistic), binary=True)
        if len(means) != 1 or not isinstance(means[0], Avg) or not holds(means[0], parameters):
            return score
        rows.append(sp.Mul(*rest, means[0].body))
    merged = average(factored(sp.Add(*rows)), parameters)
    return merged if 2 * size(merged) < size(score) else score


def in_deviations(total: sp.Expr) -> sp.Expr:
    """y - Avg(y) - b (x - Avg(x)), for a row's sum that has each column beside its mean."""
    for mean in sorted(total.atoms(Avg), key=sp.default_sort_key):
        terms = sp.Add.make_args(total)
        for term in (term for term in terms if term.has(mean) and isinstance(symbol_of(mean.body), Observed)):
            partner = -term.xreplace({mean: mean.body})
            if partner in terms and size(partner) <= size(mean.body) + 6 and not partner.has(sp.Function, sp.Pow):
                total += partner.xreplace({mean.body: mean.body - mean}) - partner - term
    return total


def without_common_factor(expr: sp.Expr, signs: Signs) -> sp.Expr:
    """Divided by whichever positive coefficient of its terms leaves it shortest. It has the same sign and roots."""
    terms = sp.Add.make_args(expr)
    forms = [expr]
    for term in terms:
        plain = [factor for factor in sp.Mul.make_args(term) if not is_matrix(factor) and _is_plain_power(factor)]
        positive = [abs(factor) if factor.is_number else factor for factor in plain]
        divisor = sp.Mul(*filter(signs.strictly, positive))
        forms.append(sp.Add(*(other / divisor for other in terms)))
    return shortest(*forms)


def _is_plain_power(factor: sp.Expr) -> bool:
    base, exponent = factor.as_base_exp()
    return bool(factor.is_number or (base.is_Symbol and exponent.is_Integer))


def _spread_out(value: sp.Expr) -> sp.Expr:
    """m/(m Avg(1/x) - 1) as 1/(Avg(1/x) - 1/m)."""
    above, below = sp.fraction(value)
    if below.is_Add and isinstance(above, Avg):
        spread = 1 / sp.Add(*(term / above for term in below.args))
        return spread if isinstance(_under_one_sum(1 / spread), Avg) else value
    return value


def by_cells(expr: sp.Expr) -> sp.Expr:
    return bottom_up(expr, _by_terms)


def _by_terms(node: sp.Expr) -> sp.Expr:
    """Avg([g = j] (1 - y)) as two means, which may cancel others."""
    if not isinstance(node, Avg) or node.free_symbols or node.body.has(Statistic):
        return node
    return average(multiplied_out(node.body))


def _divided_through(node: sp.Expr) -> sp.Expr:
    """(m - 1)/m as 1 - 1/m, so that the mean appears once."""
    if not node.is_Mul or node.count(Avg) != 2:
        return node
    terms = multiplied_out(node)
    return terms if terms.count(Avg) == 1 else node


def _under_one_sum(node: sp.Expr) -> sp.Expr:
    """Avg(g(x)) - g(c) as Avg(g(x) - g(c)): for a square as a variance, and for logarithms as that of a ratio."""
    if not (node.is_Add and len(node.args) == 2) or varies(node):
        return node
    for mean, other in (node.args, node.args[::-1]):
        sign, mean = mean.as_coeff_Mul()
        if not isinstance(mean, Avg) or isinstance(mean.body, Observed) or abs(sign) != 1:
            continue
        g, centre = mean.body, -sign * other
        if g.is_Pow and g.exp == 2 and centre == Avg(g.base) ** 2:
            return sign * Avg((g.base - Avg(g.base)) ** 2)
        if isinstance(g, sp.log) and isinstance(centre, sp.log):
            return Avg(sp.log((g.args[0] / centre.args[0]) ** sign))
        columns = outermost(g, Observed)
        if len(columns) == 1 and g.xreplace({columns[0]: Avg(columns[0])}) == centre:
            return Avg(sign * (g - centre))
    return node
