"""The shapes in which a Bayesian sheet shows densities, conditions and closed forms."""

from collections.abc import Iterable, Mapping, Sequence

import sympy as sp

from symgen.algebra.exponentials import exponentiated
from symgen.algebra.integrals.basis import opened_but_squares, split_terms
from symgen.algebra.integrals.integrand import ClosedForm, Integrand, Margin
from symgen.algebra.logs import gather_logs
from symgen.algebra.matrices import Mat, is_matrix
from symgen.algebra.nodes import Avg, bottom_up, holds, size
from symgen.algebra.tidy import factored, multiplied_out
from symgen.derive.bayes.results import PosteriorResults, in_order
from symgen.record.steps import Detail, Line, Step, equal, line, listing, say
from symgen.record.writer import Writer
from symgen.record.written import IntegralOver, Named, Subscripted
from symgen.solve.maximise.existence import inequality

MAX_SPELT_OUT = 36
"""The size of the largest result that is also shown in the data and the hyperparameters."""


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
    constant, kernel = (polished(_with_products(in_sums(write, exponentiated(part))), names) for part in (others, own))
    if constant == 1 or kernel == 1:
        return kernel if constant == 1 else constant
    is_plain = constant.is_number or (sp.numer(constant) == 1 and not kernel.has(sp.exp))
    return constant * kernel if is_plain else in_order(constant, kernel)


def _with_products(written: sp.Expr) -> sp.Expr:
    """A product over the sample for the exponential of a sum of logarithms."""

    def power(term: sp.Expr) -> sp.Expr | None:
        if isinstance(term, sp.Piecewise):
            return sp.Piecewise(*((exponentiated(piece), condition) for piece, condition in term.args))
        scale, total = term.as_coeff_Mul()
        if not (isinstance(total, sp.Sum) and isinstance(total.function, sp.log | sp.loggamma)):
            return None
        inside = total.function.args[0]
        return sp.Product(inside if isinstance(total.function, sp.log) else sp.gamma(inside), *total.limits) ** scale

    factors = []
    for factor in sp.Mul.make_args(written):
        terms = sp.Add.make_args(factor.args[0]) if isinstance(factor, sp.exp) else ()
        products = {term: found for term in terms if (found := power(term)) is not None}
        factors += [*products.values(), sp.exp(factor.args[0] - sp.Add(*products))] if products else [factor]
    return sp.Mul(*factors)


def integrated(write: Writer, stage: Integrand) -> tuple[sp.Expr, sp.Expr]:
    """The two sides of a stage's identity. The integral stands for its value."""
    body, name = product_form(write, stage.log_kernel, [stage.variable]), write.whole(stage.variable)
    ends, value = map(write.plain, (stage.space.low, stage.space.high)), product_form(write, stage.log_normaliser)
    return Named(
        sp.Integral(body, (name, *ends)) if stage.variable.is_Symbol else IntegralOver(body, name), value
    ), value


def closed_forms(
    results: PosteriorResults, values: Mapping[sp.Expr, ClosedForm], names: Sequence[sp.Basic]
) -> list[Line]:
    """In the posterior's constants, and then in the data where that is short."""
    lines = []
    for name, (value, _) in zip(names, values.values(), strict=True):
        whole = results.inference.spelt_out(value)
        if not is_matrix(whole) and any(sp.denom(term) != 1 for total in whole.atoms(sp.Add) for term in total.args):
            whole = min(factored(whole), whole, key=lambda form: size(form) + 6 * (form == whole))
        more = [in_sums(results.write, whole)] if size(whole) <= MAX_SPELT_OUT else []
        lines.append(equal(name, results.write.plain(value), *more))
    return lines


def polished(written: sp.Basic, names: Sequence[sp.Basic]) -> sp.Basic:
    """mu - m for m - mu, which must come only in squares."""
    if isinstance(written, sp.MatAdd) and len(written.args) == 2 and not written.has(Subscripted):
        for name in (name for name in names if -name in written.args):
            return sp.MatAdd(name, *(-term for term in written.args if term != -name))
    if not written.args or isinstance(written, sp.MatrixSymbol | sp.Indexed):
        return written
    args = [polished(arg, names) for arg in written.args]
    return written if args == list(written.args) else written.func(*args)


def in_sums(write: Writer, value: sp.Expr) -> sp.Expr:
    """With a bar only where the mean also stands inside a square, or is a vector's."""
    squares = any(power.base.is_Add and power.exp == 2 and power.has(Avg) for power in value.atoms(sp.Pow))
    return write.mean(with_means_apart(value), bars=squares or value.has(Mat))


def with_means_apart(value: sp.Expr) -> sp.Expr:
    """n (1 - mean) as n - n mean, which is written with a sum. Fractions stay whole."""

    def rule(node: sp.Expr) -> sp.Expr:
        if node.is_Pow and node.exp.is_Mul and node.exp.has(Avg):
            return node.base ** opened_but_squares(node.exp)
        if not (node.is_Add and node.is_commutative):
            return node
        return sp.Add(*(term if sp.denom(term).is_Add else opened_but_squares(term) for term in node.args))

    return bottom_up(value, rule)


def integral_over(write: Writer, body: sp.Expr) -> sp.Expr:
    for parameter in write.model.parameters:
        body = IntegralOver(body, write.whole(parameter))
    return body


def condition_steps(results: PosteriorResults, section: str, words: str, margins: Iterable[Margin]) -> list[Step]:
    """`words` has a {} for the conditions. Those that always hold, or that another implies, are left out."""
    write, lines, n, signs = results.write, [], results.inference.joint.n, results.write.model.signs
    kept = list(dict.fromkeys(margin.free_of(write.model.parameters) for margin in margins))
    for value, strict in kept:
        if is_matrix(value):
            lines.append(line(sp.Determinant(write.mean(value)), ">", 0))
            continue
        gaps = (multiplied_out(value - other.value) for other in kept if not is_matrix(other.value))
        # A sample has at least one observation.
        whole, sizes = results.inference.spelt_out(value), (sp.S.One, 1 + sp.Dummy(positive=True))
        is_certain = all(
            own.is_positive or signs.strictly(own) or (not strict and (own == 0 or signs.of(factored(own)) == 1))
            for own in map(multiplied_out, [whole] if whole.has(Avg) else [whole.xreplace({n: at}) for at in sizes])
        )
        if not (value.is_number or is_certain or any(gap.is_number and gap > 0 for gap in gaps)):
            lines.append(inequality(write, value, strict))
    needs = tuple(dict.fromkeys(lines))
    return (
        [Step(section, "condition", say(words, listing(needs)), conditions=needs, detail=Detail.BRIEF)] if needs else []
    )


def gamma_recurrence(write: Writer) -> Line:
    z = sp.Symbol(write.names.kept("any number", "z", "t", "u"))
    return line(sp.gamma(z + 1), "=", in_order(z, sp.gamma(z)))
