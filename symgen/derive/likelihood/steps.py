"""The likelihood, its logarithm, and the statistics through which it sees the data."""

from dataclasses import replace
from itertools import product

import sympy as sp

from symgen.algebra.averages import open_averages
from symgen.algebra.indexed import Delta, Holds, Over, Switch, free_indices, generic_indices
from symgen.algebra.matrices import Det, Inv, Mat, Tp, Tr, is_column
from symgen.algebra.nodes import Avg, Observed, extreme, holds, mean_of, outermost, varies
from symgen.algebra.textbook import by_counts
from symgen.algebra.tidy import factored, multiplied_out
from symgen.derive.likelihood.statement import density_call
from symgen.model.model import FamilyModel
from symgen.record.steps import Detail, Evidence, Line, Prose, Step, line, listing, say, working_step
from symgen.record.writer import Writer
from symgen.record.written import Named, Ordered
from symgen.solve.maximise.natural import natural_form

LIKELIHOOD = "Likelihood"


def likelihood_steps(write: Writer, objective: sp.Expr) -> list[Step]:
    """Call this last, when every count that the sheet uses has been written."""
    model = write.model
    row = sp.exp(write.row(model.log_density)) if model.density is None else write.row(model.density)
    written = sp.Product(row, write.rows)
    logarithm = _logarithm(write, objective, written)
    sufficiency = _sufficiency(write, objective)
    opening = [_product(write, written), *_extremes(write), *_counts(write, objective, written)]
    return [*opening, *_of_one(write), logarithm, *sufficiency]


def _product(write: Writer, written: sp.Expr) -> Step:
    model = write.model
    chain = [write.call(write.likelihood, model.parameters), "=", sp.Product(density_call(write, row=True), write.rows)]
    chain += [] if model.density is None else ["=", written]
    reason = say(
        "{} the likelihood is a product{}:",
        "Conditionally on the covariates," if model.given else "By independence",
        ", as long as every observation lies in the support" if any(model.moving_ends()) else "",
    )
    return Step(LIKELIHOOD, "product", reason, (line(*chain),))


def _counts(write: Writer, objective: sp.Expr, written: sp.Expr) -> list[Step]:
    if not write.counts:
        return []
    lines, words = tuple(write.counts.values()), "Count the observations of each kind:"
    if (powers := _as_powers(write, objective)) is not None:
        lines += (line(write.call(write.likelihood, write.model.parameters), "=", powers),)
        words = "Count the observations of each kind, and collect equal factors:"
    return [Step(LIKELIHOOD, "counts", (words,), lines, written, powers, evidence=Evidence.PROVED, detail=Detail.BRIEF)]


def _of_one(write: Writer) -> list[Step]:
    model = write.model
    if model.density is None:
        return []
    name = Named(sp.log(density_call(write, row=True)), sp.log(write.row(model.density)))
    reason = "The logarithm turns the density's products into sums, and its powers into multiples:"
    return [working_step(LIKELIHOOD, "one term", reason, [line(name, "=", write.row(model.log_density))], Detail.FULL)]


def _logarithm(write: Writer, objective: sp.Expr, written: sp.Expr) -> Step:
    model = write.model
    ell, total = write.call(write.ell, model.parameters), write.total(by_counts(objective, model.parameters))
    summed = sp.Sum(write.row(model.log_density), write.rows)
    lines = [line(ell, "=", summed), line(None, "=", total)]
    if summed == total or write.counts or not varies(model.log_density):
        lines = [line(ell, "=", total)]
    if limits := support_limits(write):
        lines[-1] = replace(lines[-1], note=say("if {}", listing(limits)))
    reason: Prose = ("The logarithm is increasing, so we may maximise the log-likelihood, which is a sum:",)
    if model.groups:
        group = write.row(next(iter(model.groups))[0])
        reason = say("The logarithm is increasing, so we may maximise the log-likelihood. Split its sum by {}:", group)
    return Step(
        LIKELIHOOD, "logarithm", reason, tuple(lines), sp.log(written), total, detail=Detail.BRIEF,
    )  # fmt: skip


def support_limits(write: Writer) -> list[Line]:
    """What the ends of the support that parameters move ask of the sample's extremes."""
    return [
        line(write.mean(extreme(side, v.symbol)), "<=" if side > 0 else ">=", write.plain(v.space.end(side)))
        for v, side in write.model.moving_ends()
        if not varies(v.space.end(side)) and not v.shape
    ]


def _as_powers(write: Writer, objective: sp.Expr) -> sp.Expr | None:
    """The likelihood as a product of powers, where every term of its logarithm is a count times a logarithm."""

    def raised(written: sp.Expr) -> sp.Expr | None:
        if isinstance(written, sp.Sum):
            body = raised(written.function)
            return None if body is None else sp.Product(body, *written.limits)
        logs, rest = sp.sift(sp.Mul.make_args(written), lambda factor: isinstance(factor, sp.log), binary=True)
        return logs[0].args[0] ** sp.Mul(*rest) if len(logs) == 1 else None

    if not all(isinstance(factor, Switch) for mean in objective.atoms(Avg) for factor in sp.Mul.make_args(mean.body)):
        return None
    factors = [raised(term) for term in sp.Add.make_args(write.total(objective))]
    return None if None in factors else sp.Mul(*factors)


def _sufficiency(write: Writer, objective: sp.Expr) -> list[Step]:
    model = write.model
    moving = list(model.moving_ends())
    means = _sufficient_means(model, objective)
    if means is None or any(varies(variable.space.end(side)) for variable, side in moving):
        words = "The parameters stay inside the sums, so we work with the whole sample."
        # Sums of products over an index do reduce, though they are not listed here.
        is_inside = any(holds(f, model.parameters) and varies(f) for f in objective.atoms(sp.Function))
        reason = ((words,) if is_inside or not objective.has(Over) else ()) + _shorthands(write)
        return [Step(LIKELIHOOD, "no reduction", reason)] if reason else []
    statistics = [write.total(mean) for mean in means]
    statistics += [write.mean(extreme(side, variable.symbol)) for variable, side in moving]
    several = statistics[1:] or any(map(free_indices, means))
    reason = say(
        "Up to a factor without parameters, the likelihood depends on the data only through {}. So by the "
        "factorisation theorem {}: the rest of the sample says nothing more about the parameters.",
        listing(statistics),
        "these statistics are sufficient" if several else "this statistic is sufficient",
    )
    return [Step(LIKELIHOOD, "sufficiency", reason + _shorthands(write), evidence=Evidence.PROVED)]


def _extremes(write: Writer) -> list[Step]:
    shown = ((write.mean(extreme(side, variable.symbol)), side) for variable, side in write.model.moving_ends())
    parts = [
        say("{} for the {} observation", x, "largest" if side > 0 else "smallest")
        for x, side in shown
        if isinstance(x, Ordered)
    ]
    is_open = any(variable.space.is_open(side) for variable, side in write.model.moving_ends())
    closing = (
        " We count a moving end as part of the support. That changes no probability, and lets a maximum be attained."
    )
    words = say("We write {}.{}", listing(parts), closing if is_open else "")
    return [Step(LIKELIHOOD, "extremes", words, detail=Detail.BRIEF)] if parts else []


def _shorthands(write: Writer) -> Prose:
    """What the bars on the sheet stand for."""
    parts = [say("{}", definition) for definition in write.bars.values()]
    return say(" We write {}.", listing(parts)) if parts else ()


def _as_count(mean: Avg) -> Avg:
    """The rows that are not of one kind are counted by those that are."""
    is_rest = isinstance(mean.body, Holds) and isinstance(mean.body.args[0], sp.Ne)
    return Avg(Holds(~mean.body.args[0])) if is_rest else mean


def _sufficient_means(model: FamilyModel, objective: sp.Expr) -> list[sp.Expr] | None:
    terms = [term for term in sp.Add.make_args(objective) if holds(term, model.parameters)]
    if objective.has(Mat):
        found = [_moments(mean.body, model) for term in terms for mean in outermost(term, Avg)]
        moments = sorted({m for group in found for m in group or () if m}, key=lambda m: (len(m), str(m)))
        return None if None in found else [mean_of(_moment(*factors)) for factors in moments]
    if not objective.has(Over, Delta, Holds):
        form = natural_form(model)
        return None if form is None else [Avg(_as_in(objective, statistic, model)) for statistic in form.statistics]
    means = outermost(open_averages(sp.Add(*terms), model.parameters), Avg)
    if any(holds(mean, model.parameters) for mean in means):
        return None
    renamed = []
    for mean in map(_as_count, means):
        indices = sorted(free_indices(mean), key=lambda index: index.slot)
        renamed.append(mean.xreplace(dict(zip(indices, generic_indices(index.size for index in indices), strict=True))))
    return sorted(set(renamed), key=lambda mean: (len(str(mean)), str(mean)))


def _as_in(objective: sp.Expr, statistic: sp.Expr, model: FamilyModel) -> sp.Expr:
    """The objective's own form of a statistic of several terms: (x - mu)^2, where mu is known."""
    for mean in outermost(objective, Avg) if statistic.is_Add else ():
        moving = sp.Add(*filter(varies, sp.Add.make_args(multiplied_out(mean.body))))
        if not holds(mean, model.parameters) and moving != 0 and not varies(factored(moving / statistic)):
            return mean.body
    return statistic


def _moments(row: sp.Expr, model: FamilyModel) -> set[tuple[sp.Expr, ...]] | None:
    """The products of data that an expression of degree two, at most, is made of."""
    if not varies(row) or isinstance(row, Observed | Mat):
        return {(row,) if varies(row) else ()}
    is_whole = (row.is_commutative and not row.has(Mat)) or isinstance(row, sp.log | Inv | Det)
    if is_whole and not holds(row, model.parameters):
        return {(row,)}
    is_square = row.is_Pow and row.exp == 2
    parts = [_moments(arg, model) for arg in ([row.base] * 2 if is_square else row.args)]
    groups = [part for part in parts if part is not None]
    if None in parts or not (row.is_Add or row.is_Mul or isinstance(row, Tr | Tp) or is_square):
        return None
    if row.is_Add:
        return set().union(*groups)
    found = {tuple(sorted(sum(choice, ()), key=str)) for choice in product(*groups)}
    return found if all(sum(not factor.is_commutative for factor in moment) <= 2 for moment in found) else None


def _moment(*factors: sp.Expr) -> sp.Expr:
    scalars, matrices = sp.sift(factors, lambda factor: factor.is_commutative, binary=True)
    if len(matrices) == 2:
        matrices[1] = Tp(matrices[1]) if is_column(matrices[1]) or matrices[0] == matrices[1] else matrices[1]
    return sp.Mul(*scalars, *matrices)
