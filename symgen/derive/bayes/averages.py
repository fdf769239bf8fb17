"""The posterior mean, variance and credible interval on a Bayesian sheet."""

from collections.abc import Iterable
from dataclasses import replace

import sympy as sp

from symgen.algebra.calculus import derivative
from symgen.algebra.exponentials import exponentiated
from symgen.algebra.integrals.integrand import Integrand, Margin
from symgen.algebra.integrals.scalar import PowerIntegrand, ScalarIntegrand
from symgen.algebra.logs import expand_logs
from symgen.algebra.matrices import Mat, inverse, is_matrix
from symgen.algebra.nodes import Statistic, holds
from symgen.algebra.roots import invert
from symgen.algebra.simplifying import simplified
from symgen.algebra.tidy import multiplied_out
from symgen.derive.bayes.display import (
    closed_forms,
    condition_steps,
    gamma_recurrence,
    in_sums,
    integrated,
    product_form,
)
from symgen.derive.bayes.results import PosteriorResults, in_order
from symgen.record.steps import Line, Step, line, listing, result_step, say, working_step
from symgen.record.writer import Writer
from symgen.record.written import (
    AsMatrix,
    Between,
    Bracketed,
    Expected,
    Factors,
    Given,
    InOrder,
    Named,
    PlusMinus,
    Probability,
)

MEAN = "The posterior mean"


def mean_steps(results: PosteriorResults) -> list[Step]:
    write, inference, stages = results.write, results.inference, results.inference.stages
    if not (means := inference.means):
        return []
    section = MEAN if inference.variance is None else f"{MEAN} and variance"
    centred = [write.whole(s.variable) for s in stages if means[s.variable].value in s.constants.values()]
    reason = say("The posterior of {} is symmetric about its centre. ", listing(centred)) if centred else ()
    words = "A further factor of the parameter leaves an integral of the same kind"
    if isinstance(stages[-1].variable, Mat) and stages[-1].variable.definite:
        last = stages[-1]
        u, (nu, psi) = write.plain(last.inner), last.constants.values()
        mean = AsMatrix(Expected(Given(u, results.sample)), *u.shape)
        if last.inner == last.variable:
            slope = line(sp.MatMul(-sp.S.Half, mean), "=", sp.MatMul(-write.plain(nu) / 2, write.plain(inverse(psi))))
            reason += say(
                "Differentiate the logarithm of each side of the {} integral in {}. That gives {}. ",
                last.NAME,
                write.plain(psi),
                slope,
            )
            words = ""
        else:
            words = f"The mean of the inverse of a {last.NAME} matrix is a standard result"
    steps, last = [], stages[-1]
    if len(centred) < len(means) and (worked := _moment(results, last, 1, means[last.variable].value)):
        has_gammas = last.log_normaliser.has(sp.loggamma)
        reason += say("{}{}:", words, say(", and {}", gamma_recurrence(write)) if has_gammas else ())
        steps, reason = [working_step(section, "first moment", reason, worked)], ()
    lines = closed_forms(results, means, [results.expected(parameter) for parameter in means])
    closing = "So" if steps or len(centred) == len(means) or not words else f"{words}, so"
    margins = _beyond_properness(results, [margin for mean in means.values() for margin in mean.margins])
    return [
        *steps,
        result_step(section, "mean", (*reason, closing), lines),
        *condition_steps(results, section, "The mean is finite only if {}.", margins),
        Step(
            section,
            "loss",
            (
                "Under the posterior, a guess's expected squared error is the variance, plus the guess's squared "
                "distance from the mean. So where that variance is finite, the mean is the best guess: the Bayes "
                "estimate under squared-error loss.",
            ),
        ),
        *_as_average(results, section),
        *_variance(results, section),
    ]


def _beyond_properness(results: PosteriorResults, margins: Iterable[Margin]) -> list[Margin]:
    """Without those that hold whenever the posterior is a distribution."""
    held = [own.value for stage in results.inference.stages for own in stage.margins if own.strict]

    def is_implied(value: sp.Expr) -> bool:
        gaps = (multiplied_out(value - own) for own in held if not is_matrix(own))
        return not is_matrix(value) and any(gap.is_number and gap >= 0 for gap in gaps)

    return [margin for margin in margins if not is_implied(margin.value)]


def _moment(results: PosteriorResults, stage: Integrand, power: int, value: sp.Expr) -> list[Line]:
    """E[theta^power | D] by the stage's own identity. Empty where the factor takes the integrand out of its form."""
    write, theta = results.write, stage.variable
    if not theta.is_Symbol or stage.signs.of(theta) != 1 and stage.space.low != 0:
        return []
    tilted = stage.like(stage.log_kernel + power * sp.log(theta), stage.space)
    if tilted is None:
        return []
    constant = product_form(write, expand_logs(tilted.outside - stage.log_normaliser, stage.signs))
    integral, closed = integrated(write, tilted)
    return [
        line(Expected(Given(write.plain(theta**power), results.sample)), "=", in_order(constant, integral)),
        line(None, "=", in_order(constant, closed), "=", write.plain(value)),
    ]


def _as_average(results: PosteriorResults, section: str) -> list[Step]:
    """Of the prior's mean and the maximum-likelihood estimate, where the observations do not change the weights."""
    write, inference, joint = results.write, results.inference, results.inference.joint
    (stage, *others), prior = inference.stages, next(iter(results.prior_stages), None)
    if others or not prior or not stage.variable.is_Symbol or not inference.means:
        return []
    flat = replace(stage, log_jacobian=sp.S.Zero).like(joint.n * joint.objective, stage.space)
    if not (flat and (best := flat.mode()) and (before := prior.mean())):
        return []
    signs, data = joint.model.signs, [variable.symbol for variable in joint.model.data]
    estimate, mean = simplified(best.value, signs), inference.spelt_out(inference.means[stage.variable].value)
    weight = simplified((mean - before.value) / (estimate - before.value), signs)
    if any(holds(statistic.body, data) for statistic in weight.atoms(Statistic)) or weight.is_number:
        return []
    w = Named(sp.Symbol(write.names.kept("weight", "w", "c", "h")), in_sums(write, weight))
    parts = write.mean(estimate, bars=True), write.plain(before.value)
    needs = [own for step in condition_steps(results, section, "{}", before.margins) for own in step.conditions]
    reason = say(
        "{} is a weighted average of the maximum-likelihood estimate {} and the prior mean {}. The weight of the "
        "data grows with the sample:",
        say("If {}, the prior has a mean, and this", listing(needs)) if needs else "This",
        *parts,
    )
    average = InOrder(in_order(w, parts[0]), *([in_order(1 - w, parts[1])] if parts[1] != 0 else []))
    lines = [line(results.expected(stage.variable), "=", average), line(w, "=", w.args[1])]
    return [working_step(section, "weighted average", reason, lines)]


def _variance(results: PosteriorResults, section: str) -> list[Step]:
    write, inference = results.write, results.inference
    if inference.variance is None or not inference.means:
        return []
    (stage,), name = inference.stages, results.variance
    mean, theta = inference.means[stage.variable].value, write.plain(stage.variable)
    box = closed_forms(results, {stage.variable: inference.variance}, [name])
    if stage.is_square and stage.inner == stage.variable:
        point = sp.IndexedBase(normal_point(write))[sp.Float(0.025)]
        interval = PlusMinus(write.plain(mean), Factors(point, write.plain(sp.sqrt(inference.variance.value))))
        opening = say(
            "The point {} cuts off an upper tail of 2.5% of the standard normal. So with posterior probability 95%,",
            line(point, "approx", sp.Float(1.96)),
        )
        return [
            result_step(section, "variance", "The variance is read off the normal posterior:", box),
            Step(section, "credible ends", opening, (line(theta, "in", interval),)),
        ]
    square = simplified(inference.variance.value + mean**2, stage.signs)
    worked = _moment(results, stage, 2, square)
    words = "A 95% credible interval for {} runs from the 2.5% quantile of the posterior to its 97.5% quantile."
    doubts = _beyond_properness(results, inference.variance.margins)
    return [
        *(
            [working_step(section, "second moment", "The second moment comes in the same way:", worked)]
            if worked
            else []
        ),
        result_step(section, "variance", "The variance is the second moment less the square of the mean:", box),
        *condition_steps(results, section, "It is finite only if {}.", doubts),
        Step(section, "credible", say(words, theta)),
        *(_by_chi_square if stage.end is None else _by_tail)(results, section),
    ]


def normal_point(write: Writer) -> str:
    return write.names.kept("normal point", "z", "q", "u")


def _by_chi_square(results: PosteriorResults, section: str) -> list[Step]:
    """The credible interval, where a monotone function of the parameter is a standard gamma variable."""
    (stage,), write = results.inference.stages, results.write
    found = stage.standardised() if isinstance(stage, ScalarIntegrand) else None
    if found is None or found[0][0] != "standard_gamma":
        return []
    pivot, freedom, point = 2 * found[1], write.plain(2 * found[0][2][0]), sp.Dummy(positive=True)
    rises = stage.signs.of(derivative(pivot, stage.variable))
    if not rises or (end := invert(pivot, point, stage.variable, stage.signs)) is None:
        return []
    chi = sp.IndexedBase(write.names.kept("chi", "chi^2"))
    ends = [
        write.plain(end).xreplace({write.plain(point): chi[freedom, sp.Float(tail)]})
        for tail in (0.975, 0.025)[::rises]
    ]
    words = say(
        "By a change of variable, {}. So with {} for the point that cuts off an upper tail of {}, that interval is",
        line(Given(write.plain(pivot), results.sample), "distributed", chi[freedom]),
        chi[freedom, tail := sp.Symbol(write.names.kept("tail", "q", "r", "u"))],
        tail,
    )
    return [Step(section, "credible ends", words, (line(write.plain(stage.variable), "in", Between(*ends)),))]


def _by_tail(results: PosteriorResults, section: str) -> list[Step]:
    """The credible interval, where the density is cut off at one end, and its other tail is exp(-standard variable)."""
    (stage,), write = results.inference.stages, results.write
    t, tail = sp.Symbol(write.names.kept("tail point", "t", "s", "u")), sp.Dummy(positive=True)
    if not isinstance(stage, PowerIntegrand) or (drawn := stage.sampler(-sp.log(tail))) is None:
        return []
    name, falls, standard = write.plain(stage.variable), stage.space.low == stage.end, stage.standardised()
    assert standard
    chance = write.plain(exponentiated(expand_logs(-standard[1], stage.signs))).xreplace({name: t})
    point = write.plain(
        exponentiated(expand_logs(sp.log(drawn[1]), stage.signs)) if stage.inner.has(sp.log) else drawn[1]
    )
    ends = [
        point.xreplace({write.plain(tail): Bracketed(sp.Float(q))})
        for q in ((0.975, 0.025) if falls else (0.025, 0.975))
    ]
    event = Probability(Given((sp.Gt if falls else sp.Lt)(name, t, evaluate=False), results.sample))
    words = say(
        "Integrating the posterior gives {}. Setting that to 0.975 and to 0.025, the interval is",
        line(event, "=", chance),
    )
    return [Step(section, "credible ends", words, (line(name, "in", Between(*ends)),))]
