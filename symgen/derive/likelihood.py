"""The opening of a sheet: the model, its likelihood and its gradient."""

import sympy as sp

from symgen.algebra.nodes import Avg, extreme, holds
from symgen.model.model import Variable
from symgen.model.steps import Detail, Evidence, Line, Prose, Step, line, listing, say
from symgen.model.writer import Writer
from symgen.model.written import Call
from symgen.solve.natural import natural_form

MODEL = "The model"
LIKELIHOOD = "Likelihood"
GRADIENT = "Gradient"


def density_call(write: Writer, row: bool = False) -> sp.Expr:
    shown = write.row if row else write.plain
    model = write.model
    conditions = [shown(variable.symbol) for variable in model.given + model.params]
    return Call(
        write.f, sp.Tuple(*(shown(variable.symbol) for variable in model.data)), sp.Tuple(*conditions)
    )


def _ranges(write: Writer, variables: tuple[Variable, ...]) -> Prose:
    return listing([write.membership(write.plain(v.symbol), v.space) for v in variables])


def model_steps(write: Writer) -> list[Step]:
    model = write.model
    kind = "probability mass function" if all(v.space.discrete for v in model.data) else "density"
    if not model.family.normalised:
        kind = "likelihood term"
    observations = listing([write.row(variable.symbol) for variable in model.data])
    reason = say(
        "We observe {} for {}, independently, each with the {}", observations, write.row_range(), kind
    )
    if model.density is None:
        formula = line(sp.log(density_call(write)), "=", write.plain(model.log_density))
    else:
        formula = line(density_call(write), "=", write.plain(model.density))
    where = say("for {}.", _ranges(write, model.data))
    for variables, one, many in (
        (model.params, "The parameter is", "The parameters are"),
        (model.given, "Each row comes with its covariate", "Each row comes with its covariates"),
        (model.known, "We know the constant", "We know the constants"),
    ):
        if variables:
            where += say(" {} {}.", many if variables[1:] else one, _ranges(write, variables))
    if angles := [write.plain(v.symbol) for v in model.variables if v.space.circular]:
        where += say(" Here {} {}.", listing(angles), "are angles" if angles[1:] else "is an angle")
    return [
        Step(MODEL, "density", reason, (formula,), detail=Detail.BRIEF),
        Step(MODEL, "spaces", where, detail=Detail.BRIEF),
    ]


def likelihood_steps(write: Writer, objective: sp.Expr) -> list[Step]:
    model = write.model
    product = sp.Product(density_call(write, row=True), write.rows)
    likelihood, ell = write.call(write.likelihood, model.parameters), write.call(write.ell, model.parameters)
    row = write.row(model.log_density)
    written = sp.Product(sp.exp(row) if model.density is None else write.row(model.density), write.rows)
    inside = ", as long as every observation lies in the support" if any(model.moving_ends()) else ""
    total = write.total(objective)
    summed = sp.Sum(row, write.rows)
    lines: tuple[Line, ...] = (line(ell, "=", summed), line(None, "=", total))
    return [
        Step(
            LIKELIHOOD,
            "product",
            (f"By independence the likelihood is a product{inside}:",),
            (line(likelihood, "=", product, *(() if model.density is None else ("=", written))),),
        ),
        Step(
            LIKELIHOOD,
            "logarithm",
            (
                "The logarithm is increasing, so it has the same maximum, and it turns the product into a sum:",
            ),
            lines if summed != total else lines[:1],
            sp.log(written),
            total,
            evidence=Evidence.CHECKED,
            detail=Detail.BRIEF,
        ),
        _sufficiency(write),
    ]


def _sufficiency(write: Writer) -> Step:
    model = write.model
    form = natural_form(model)
    moving = list(model.moving_ends())
    if form is None or any(holds(v.space.end(side), [c.symbol for c in model.columns]) for v, side in moving):
        words = "The data cannot be parted from the parameters inside these sums, so the fit uses every observation."
        return Step(LIKELIHOOD, "no reduction", (words,))
    statistics = [write.total(Avg(statistic)) for statistic in form.statistics]
    statistics += [write.mean(extreme(side, variable.symbol)) for variable, side in moving]
    reason = say(
        "The parameters meet the data only through {}, so {}.",
        listing(statistics),
        "these statistics are sufficient" if statistics[1:] else "this statistic is sufficient",
    )
    return Step(LIKELIHOOD, "sufficiency", reason, evidence=Evidence.PROVED)


def gradient_steps(write: Writer, objective: sp.Expr, scores: dict[sp.Symbol, sp.Expr]) -> list[Step]:
    """One step for each parameter would scatter the lines, so the check is of their sum."""
    if not scores:
        return []
    lines = tuple(line(write.partial(write.ell, p), "=", write.total(score)) for p, score in scores.items())
    kinked = any(score.has(sp.sign, sp.Piecewise) for score in scores.values())
    words = "Differentiate" + (" in each parameter" if len(scores) > 1 else "")
    words += ", away from the kinks:" if kinked else ":"
    before = sp.Add(*(sp.Derivative(write.total(objective), write.plain(parameter)) for parameter in scores))
    after = sp.Add(*(shown.terms[1] for shown in lines))
    return [Step(GRADIENT, "gradient", (words,), lines, before, after, evidence=Evidence.CHECKED)]
