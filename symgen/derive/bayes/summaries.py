"""The end of a Bayesian sheet: the MAP estimate, the posterior mean, the evidence and the predictive density."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import sympy as sp

from symgen.algebra.indexed import substituted
from symgen.algebra.integrals.basis import split_terms
from symgen.algebra.integrals.integrand import ClosedForm, Integrand
from symgen.algebra.integrals.matrix_gaussian import MatrixGaussianIntegrand
from symgen.algebra.matrices import is_column, is_matrix, product
from symgen.algebra.nodes import Statistic, holds, mean_of, size
from symgen.codegen.ridge import ridge_of
from symgen.derive.bayes.display import (
    condition_steps,
    in_sums,
    integral_over,
    moving_part,
    polished,
    product_form,
)
from symgen.derive.bayes.results import PosteriorResults, in_order
from symgen.derive.likelihood.gradient import gradient_steps, lagrangian_steps
from symgen.record.stacked import NotStackable, Stacker
from symgen.record.steps import Detail, Line, Prose, Step, line, listing, result_step, say
from symgen.record.writer import Writer
from symgen.record.written import Words
from symgen.runtime.bayes.estimator import about_posterior
from symgen.runtime.distributions.cubature import MOST_INTEGRATED
from symgen.solve.maximise.problem import score_of

MAP, MEAN = "The MAP estimate", "The posterior mean"
EVIDENCE, PREDICTIVE = "The evidence", "The predictive distribution"
MAX_SPELT_OUT = 36
"""The size of the largest estimate that is also shown in the data and the hyperparameters."""


def map_steps(results: PosteriorResults) -> list[Step]:
    write, inference = results.write.of_posterior(), results.inference
    if not inference.modes:
        return _solver_steps(results)
    parameters = write.model.parameters
    objective = moving_part(results.log_posterior_density, parameters)[0]
    shown = line(
        write.call(write.ell, parameters),
        "=",
        polished(write.plain(objective), [*map(write.plain, parameters)]) + Words("const"),
    )
    steps = [Step(MAP, "log-posterior", ("The MAP estimate maximises the logarithm of the posterior,",), (shown,))]
    setting: Prose = ()
    for stage in inference.stages:
        variable, value = stage.variable, inference.modes[stage.variable].value
        steps.append(_mode_step(write, stage, score_of(objective, variable, parameters), setting))
        setting += say(" and {}" if setting else "With {}", line(write.plain(variable), "=", write.plain(value)))
        # A matrix that is settled first is the centre of a square, which then vanishes.
        objective = (
            split_terms(objective, variable)[1] if is_matrix(variable) else substituted(objective, {variable: value})
        )
    lines = _closed_forms(results, inference.modes, [write.hat(parameter) for parameter in inference.modes])
    margins = (margin for mode in inference.modes.values() for margin in mode.margins)
    words = "This needs {}. Otherwise the density is flat, or keeps rising towards an end without reaching a peak."
    penalised = [step for stage in inference.stages for step in _as_ridge(results, stage)]
    return [*steps, result_step(MAP, "result", "So", lines), *penalised, *condition_steps(write, MAP, words, margins)]


def _as_ridge(results: PosteriorResults, stage: Integrand) -> list[Step]:
    """The same estimate in data matrices, where it is penalised least squares."""
    write, n = results.write, results.inference.joint.n
    ridge = isinstance(stage, MatrixGaussianIntegrand) and ridge_of(stage, write.model.parameters)
    if not ridge or ridge.penalty == 0 or not is_column(stage.variable):
        return []
    stacker, problem, penalty = Stacker(write), ridge.problem, product(n, ridge.penalty)
    try:
        gram, cross = map(stacker.total, (problem.gram, mean_of(problem.weight * problem.target * problem.design[0])))
    except NotStackable:
        return []
    linear_term = cross if ridge.centre == 0 else sp.MatAdd(cross, write.plain(product(penalty, ridge.centre)))
    solved = sp.MatMul(sp.Inverse(sp.MatAdd(gram, write.plain(penalty))), linear_term)
    reason = say("This is least squares with a quadratic penalty, or ridge regression. Where {},", stacker.words)
    return [
        result_step(MAP, "ridge", reason, [line(write.hat(stage.variable), "=", solved), *stacker.definitions.values()])
    ]


def _mode_step(write: Writer, stage: Integrand, score: sp.Expr, setting: Prose) -> Step:
    name, opening = write.plain(stage.variable), (*setting, ", it") if setting else ("It",)
    grad = [write.partial(write.ell, stage.variable), "=", write.plain(score)]
    if stage.end is not None:
        falls = stage.space.low == stage.end
        reason = say(f"{{}} only {'falls' if falls else 'rises'} as {{}} grows, so it peaks at the end:", opening, name)
        return Step(MAP, "edge", reason, (line(*grad, "<" if falls else ">", 0),))
    if stage.space.simplex:
        multiplier = write.total(next(m for c, m in write.multipliers.items() if stage.variable in c.variables))
        words = "{} is concave. The {} must sum to one, and that settles the Lagrange multiplier {} in"
        reason = say(words, opening, name, multiplier)
        return Step(MAP, "lagrange", reason, (line(*grad, "=", multiplier),))
    reason = say("{} has one peak in {}, where the derivative is zero:", opening, name)
    return Step(MAP, "root", reason, (line(*grad, "=", write.zero(score)),))


def _solver_steps(results: PosteriorResults) -> list[Step]:
    write, maximum = results.write.of_posterior(), results.inference.maximum
    assert maximum
    objective, parameters = maximum.recipe.objective, write.model.parameters
    parts = write.call(results.write.ell, parameters) + sp.log(results.density(parameters))
    moving = moving_part(objective, parameters)[0]
    lines = (line(write.call(write.ell, parameters), "=", parts), line(None, "=", write.total(moving) + Words("const")))
    steps = [
        Step(MAP, "log-posterior", ("The MAP estimate maximises the log-posterior,",), lines, detail=Detail.BRIEF),
        *gradient_steps(write, objective, results.scores),
        *lagrangian_steps(write, objective),
        *maximum.steps,
    ]
    return [
        replace(step, section=MAP, reason=tuple(about_posterior(p) if isinstance(p, str) else p for p in step.reason))
        for step in steps
    ]


def _closed_forms(
    results: PosteriorResults, values: Mapping[sp.Expr, ClosedForm], names: Sequence[sp.Basic]
) -> list[Line]:
    lines = []
    for name, (value, _) in zip(names, values.values(), strict=True):
        whole = results.inference.spelt_out(value)
        more = ("=", in_sums(results.write, whole)) if size(whole) <= MAX_SPELT_OUT else ()
        lines.append(line(name, "=", results.write.plain(value), *more))
    return lines


def mean_steps(results: PosteriorResults) -> list[Step]:
    if not (means := results.inference.means):
        return []
    lines = _closed_forms(results, means, [results.expected(parameter) for parameter in means])
    stages = results.inference.stages
    centred = [results.write.whole(s.variable) for s in stages if means[s.variable].value in s.constants.values()]
    reason = say("The posterior of {} is symmetric about its centre. ", listing(centred)) if centred else ()
    words = "A further factor of the parameter leaves the integral of the same kind, so"
    margins = (margin for mean in means.values() for margin in mean.margins)
    return [
        result_step(MEAN, "mean", (*reason, "So" if len(centred) == len(means) else words), lines),
        *condition_steps(results.write, MEAN, "The tails are light enough for this only if {}.", margins),
    ]


def evidence_steps(results: PosteriorResults) -> list[Step]:
    write, inference = results.write, results.inference
    opening = "The evidence is the density of the sample, with the parameters integrated out:"
    definition = line(results.evidence, "=", integral_over(write, results.likelihood_times_prior))
    steps = [Step(EVIDENCE, "definition", (opening,), (definition,), detail=Detail.BRIEF)]
    if (value := inference.log_evidence) is None or inference.log_prior_mass is None:
        return [*steps, Step(EVIDENCE, "open", _without_closed_form(results), detail=Detail.BRIEF)]
    if value.has(Statistic):
        closed = line(sp.log(results.evidence), "=", write.mean(value, bars=True))
    else:
        closed = line(results.evidence, "=", product_form(write, value))
    words = "The prior has been scaled to integrate to one, which needs {}."
    return [
        *steps,
        result_step(EVIDENCE, "evidence", "It is the integral above, with the constants that were dropped:", [closed]),
        *condition_steps(write, EVIDENCE, words, inference.log_prior_mass.margins),
    ]


def _without_closed_form(results: PosteriorResults) -> Prose:
    joint, params = results.inference.joint, results.write.model.params
    if joint.unweighted:
        names = listing([results.write.whole(variable.symbol) for variable in joint.unweighted])
        return say("A prior that is flat in {} cannot be scaled to integrate to one, so there is no evidence.", names)
    if results.inference.is_improper:
        return ("The prior's own integral is infinite, so it cannot be scaled, and there is no evidence.",)
    words = "" if joint.proper else "It exists only if the prior can be scaled to integrate to one. "
    what = "it" if results.inference.stages else "it, the posterior mean and the predictive density"
    if joint.model.constraints or len(params) > MOST_INTEGRATED or any(v.space.definite for v in params):
        return (f"{words}No closed form was found for {what}.",)
    few = f", where the parameters are at most {MOST_INTEGRATED} numbers" if any(v.shape for v in params) else ""
    return (f"{words}No closed form was found, so the estimator computes {what} by quadrature{few}.",)


def predictive_steps(results: PosteriorResults) -> list[Step]:
    write, value = results.write, results.inference.log_predictive
    if value is None:
        return []
    averaged = in_order(results.new_density, results.density(write.model.parameters, (), True))
    definition = line(results.predictive, "=", integral_over(write, averaged))
    new = [variable.symbol for variable in results.new_columns]
    shown = results.on_new_row(value)
    closed = line(results.predictive, "=", product_form(write, shown, new if holds(shown, new) else ()))
    reason = ("The density of a new observation is the model's, averaged over the posterior:",)
    return [
        Step(PREDICTIVE, "definition", reason, (definition,), detail=Detail.BRIEF),
        result_step(PREDICTIVE, "predictive", "This is an integral of the same kind again:", [closed]),
    ]
