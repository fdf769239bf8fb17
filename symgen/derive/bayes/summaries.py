"""The MAP estimate on a Bayesian sheet."""

from dataclasses import replace

import sympy as sp

from symgen.algebra.indexed import over, substituted
from symgen.algebra.integrals.basis import split_terms
from symgen.algebra.integrals.integrand import Integrand
from symgen.algebra.integrals.matrix_gaussian import MatrixGaussianIntegrand
from symgen.algebra.matrices import Mat, is_column, is_matrix, product
from symgen.algebra.nodes import mean_of
from symgen.algebra.tidy import multiplied_out
from symgen.codegen.ridge import ridge_of
from symgen.derive.bayes.display import (
    closed_forms,
    condition_steps,
    moving_part,
    polished,
)
from symgen.derive.bayes.finite import points_of
from symgen.derive.bayes.results import PosteriorResults
from symgen.derive.likelihood.gradient import gradient_steps, lagrangian_steps
from symgen.record.stacked import NotStackable, Stacker
from symgen.record.steps import Detail, Prose, Step, line, result_step, say
from symgen.record.writer import Writer
from symgen.record.written import Words
from symgen.runtime.bayes.estimator import about_posterior
from symgen.solve.maximise.problem import mean_score

MAP = "The MAP estimate"


def map_steps(results: PosteriorResults) -> list[Step]:
    write, inference = results.write.of_posterior(), results.inference
    if not inference.modes and not inference.update and points_of(results):
        words = (
            "The MAP estimate is the value with the greatest posterior probability, and so the greatest product above."
        )
        in_full = [replace(step, detail=Detail.FULL) for step in _solver_steps(results)]
        return [Step(MAP, "greatest", (words,), detail=Detail.BRIEF), *in_full]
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
        steps.append(_mode_step(write, stage, mean_score(objective, variable, parameters), setting))
        setting += say(" and {}" if setting else "With {}", line(write.plain(variable), "=", write.plain(value)))
        # A matrix that is settled first is the centre of a square, which then vanishes.
        objective = (
            split_terms(objective, variable)[1] if is_matrix(variable) else substituted(objective, {variable: value})
        )
    lines = closed_forms(results, inference.modes, [write.hat(parameter) for parameter in inference.modes])
    margins = [margin for mode in inference.modes.values() for margin in mode.margins]
    is_on_a_line = not any(
        is_matrix(own.variable) or own.space.simplex or own.end is not None for own in inference.stages
    )
    rises = " Then the derivative is positive before that point and negative after it." if is_on_a_line else ""
    words = f"This needs {{}}.{rises} Otherwise the density has no peak inside the parameter space."
    needs = condition_steps(results, MAP, words, margins)
    # A count plus a fraction is never zero.
    can_vanish = any(
        inference.spelt_out(margin.value).as_coeff_Add()[0].is_Integer for margin in margins if not margin.strict
    )
    if can_vanish and any(">=" in own.relations for step in needs for own in step.conditions):
        at_an_end = (
            "In a case of equality that is allowed above, the peak is at an end of the range. The derivative need "
            "not be zero there, but the formula still gives the peak."
        )
        if any(stage.space.simplex for stage in inference.stages):
            at_an_end = (
                "If a coefficient is zero, its term is absent. Any probability given to that entry is only taken from "
                "the others, so its best value is zero. The multiplier's equation holds for the other entries, and "
                "the formula still gives the peak."
            )
        needs.append(Step(MAP, "at equality", (at_an_end,)))
    if is_on_a_line and not needs and not inference.stages[-1].is_square:
        words = "The last derivative" if inference.stages[1:] else "The derivative"
        needs = [
            Step(MAP, "peak", (f"{words} is positive before that point and negative after it, so it is the peak.",))
        ]
    penalised = [step for stage in inference.stages for step in _as_ridge(results, stage)]
    return [
        *steps,
        result_step(
            MAP, "result", "So" if all(stage.end is not None for stage in inference.stages) else "Solving,", lines
        ),
        *penalised,
        *needs,
    ]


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
    reason = say(
        "Minus the log-posterior is a sum of squared residuals plus a quadratic penalty from the prior, so this is "
        "ridge regression. Where {},",
        stacker.words,
    )
    return [
        result_step(MAP, "ridge", reason, [line(write.hat(stage.variable), "=", solved), *stacker.definitions.values()])
    ]


def _mode_step(write: Writer, stage: Integrand, score: sp.Expr, setting: Prose) -> Step:
    name, opening = write.plain(stage.variable), (*setting, ", the logarithm of the posterior") if setting else ("It",)
    grad = [write.partial(write.ell, stage.variable), "=", write.plain(score)]
    if stage.end is not None:
        falls = stage.space.low == stage.end
        reason = say(f"{{}} only {'falls' if falls else 'rises'} as {{}} grows, so it peaks at the end:", opening, name)
        return Step(MAP, "edge", reason, (line(*grad, "<" if falls else ">", 0),))
    if stage.space.simplex:
        multiplier = write.total(next(m for c, m in write.multipliers.items() if stage.variable in c.variables))
        words = (
            "{} is concave when no coefficient is negative. The {} must sum to one, so with a Lagrange multiplier {},"
        )
        reason = say(words, opening, name, multiplier)
        count = multiplied_out(score * stage.variable)
        total = write.plain(over(count, stage.variable.indices[-1]))
        lines = (
            line(*grad, "=", multiplier),
            line(name, "=", write.plain(count) / multiplier),
            line(multiplier, "=", total, note=say("sum over {}", name.indices[-1])),
        )
        return Step(MAP, "lagrange", reason, lines)
    reason = say("{} can peak inside the range of {} only where the derivative is zero:", opening, name)
    if stage.is_square and stage.inner == stage.variable:
        reason = say("{} is a concave quadratic in {}, so it peaks where the derivative is zero:", opening, name)
    if isinstance(stage.variable, Mat) and stage.variable.definite:
        reason = say(
            "{} is a multiple of {} plus a term that is linear in {}. Where that multiple is positive it is concave in "
            "that matrix, as the log-determinant is, so it peaks where the derivative is zero:",
            opening, sp.log(sp.Determinant(write.plain(stage.inner))), write.plain(stage.inner),
        )  # fmt: skip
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
