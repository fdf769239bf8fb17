"""The shapes in which a Bayesian sheet shows densities, conditions and closed forms."""

from collections.abc import Iterable, Sequence

import sympy as sp

from symgen.algebra.exponentials import exponentiated
from symgen.algebra.integrals.basis import opened_but_squares, split_terms
from symgen.algebra.integrals.integrand import Margin
from symgen.algebra.logs import gather_logs
from symgen.algebra.matrices import Mat, is_matrix
from symgen.algebra.nodes import bottom_up, holds
from symgen.derive.bayes.results import in_order
from symgen.record.steps import Detail, Step, line, listing, say
from symgen.record.writer import Writer
from symgen.record.written import IntegralOver, Subscripted
from symgen.solve.maximise.existence import inequality


def moving_part(logarithm: sp.Expr, variables: Sequence[sp.Expr]) -> tuple[sp.Expr, sp.Expr]:
    """The terms that hold the variables, and the others."""
    for variable in variables:
        terms, rest = split_terms(logarithm, variable)
        logarithm = sp.Add(*terms, rest)
    own, others = sp.sift(sp.Add.make_args(gather_logs(logarithm)), lambda t: holds(t, variables), binary=True)
    return sp.Add(*own), sp.Add(*others)


def product_form(write: Writer, logarithm: sp.Expr, variables: Sequence[sp.Expr] = ()) -> sp.Expr:
    """exp of a sum of logarithms, with the constant before the factors that hold the variables."""
    own, others = moving_part(logarithm, variables)
    names = [write.plain(variable) for variable in variables]
    constant, kernel = (polished(write.mean(exponentiated(part), bars=True), names) for part in (others, own))
    if constant == 1 or kernel == 1:
        return kernel if constant == 1 else constant
    is_plain = constant.is_number or (sp.numer(constant) == 1 and not kernel.has(sp.exp))
    return constant * kernel if is_plain else in_order(constant, kernel)


def polished(written: sp.Basic, names: Sequence[sp.Basic]) -> sp.Basic:
    """(nu - d - 1)/2 in an exponent or a gamma function, and mu - m for m - mu, which must come only in squares."""
    if isinstance(written, sp.MatAdd) and len(written.args) == 2 and not written.has(Subscripted):
        for name in (name for name in names if -name in written.args):
            return sp.MatAdd(name, *(-term for term in written.args if term != -name))
    if not written.args or isinstance(written, sp.MatrixSymbol | sp.Indexed):
        return written
    args = [polished(arg, names) for arg in written.args]
    if isinstance(written, sp.Pow | sp.gamma) and _is_in_halves(args[-1]):
        args[-1] = sp.UnevaluatedExpr(sp.Mul(sp.S.Half, 2 * args[-1], evaluate=False))
    return written if args == list(written.args) else written.func(*args)


def _is_in_halves(total: sp.Expr) -> bool:
    return bool(total.is_Add) and all(term.as_coeff_Mul()[0].q == 2 for term in total.args)


def in_sums(write: Writer, value: sp.Expr) -> sp.Expr:
    """With a bar only where the mean also stands inside a square, or is a vector's."""
    squares = any(power.base.is_Add and power.exp == 2 for power in value.atoms(sp.Pow))
    return write.mean(with_means_apart(value), bars=squares or value.has(Mat))


def with_means_apart(value: sp.Expr) -> sp.Expr:
    """n (1 - mean) as n - n mean, which is written with a sum. Fractions stay whole."""

    def rule(node: sp.Expr) -> sp.Expr:
        if not (node.is_Add and node.is_commutative):
            return node
        return sp.Add(*(term if sp.denom(term).is_Add else opened_but_squares(term) for term in node.args))

    return bottom_up(value, rule)


def integral_over(write: Writer, body: sp.Expr) -> sp.Expr:
    for parameter in write.model.parameters:
        body = IntegralOver(body, write.whole(parameter))
    return body


def condition_steps(write: Writer, section: str, words: str, margins: Iterable[Margin]) -> list[Step]:
    """`words` has a {} for the conditions. Without any, there is no step."""
    lines = []
    for value, strict in (margin.free_of(write.model.parameters) for margin in margins):
        if is_matrix(value):
            lines.append(line(sp.Determinant(write.mean(value)), ">", 0))
        elif not value.is_number:
            lines.append(inequality(write, value, strict))
    needs = tuple(dict.fromkeys(lines))
    return (
        [Step(section, "condition", say(words, listing(needs)), conditions=needs, detail=Detail.BRIEF)] if needs else []
    )
