"""What a Bayesian sheet averages over the posterior: its mean and variance, the evidence and a new observation."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import sympy as sp

from symgen.algebra.calculus import derivative
from symgen.algebra.exponentials import exponentiated
from symgen.algebra.indexed import Entry, free_indices
from symgen.algebra.integrals.integrand import Integrand, Margin
from symgen.algebra.integrals.scalar import PowerIntegrand, ScalarIntegrand
from symgen.algebra.logs import expand_logs
from symgen.algebra.matrices import Mat, is_matrix
from symgen.algebra.nodes import Statistic, holds, size
from symgen.algebra.roots import invert
from symgen.algebra.simplifying import simplified
from symgen.algebra.tidy import factored, multiplied_out
from symgen.derive.bayes.display import closed_forms, condition_steps, in_sums, integral_over, integrated, product_form
from symgen.derive.bayes.naming import candidates, name_of
from symgen.derive.bayes.results import PosteriorResults, in_order
from symgen.derive.bayes.squares import square_identities
from symgen.record.steps import Detail, Line, Prose, Step, line, listing, result_step, say, working_step
from symgen.record.written import (
    Between,
    Bracketed,
    Expected,
    Given,
    InOrder,
    IntegralOver,
    Named,
    PlusMinus,
    Probability,
    Ratio,
)
from symgen.runtime.distributions.cubature import MOST_INTEGRATED
from symgen.verify.evaluate import Values, value_of

MEAN, EVIDENCE, PREDICTIVE = "The posterior mean", "The evidence", "The predictive distribution"
MAX_PRODUCT = 90
"""A larger evidence is shown by its logarithm."""


def mean_steps(results: PosteriorResults) -> list[Step]:
    write, inference, stages = results.write, results.inference, results.inference.stages
    if not (means := inference.means):
        return []
    section = MEAN if inference.variance is None else f"{MEAN} and variance"
    centred = [write.whole(s.variable) for s in stages if means[s.variable].value in s.constants.values()]
    reason = say("The posterior of {} is symmetric about its centre. ", listing(centred)) if centred else ()
    words = "A further factor of the parameter leaves an integral of the same kind"
    if isinstance(stages[-1].variable, Mat) and stages[-1].variable.definite:
        words = "Differentiating the logarithm of the normalising integral in its matrix constant gives the mean"
    steps, last = [], stages[-1]
    if len(centred) < len(means) and (worked := _moment(results, last, 1, means[last.variable].value)):
        steps, reason = [working_step(section, "first moment", (*reason, f"{words}:"), worked)], ()
    lines = closed_forms(results, means, [results.expected(parameter) for parameter in means])
    closing = "So" if steps or len(centred) == len(means) else f"{words}, so"
    margins = _beyond_properness(results, [margin for mean in means.values() for margin in mean.margins])
    return [
        *steps,
        result_step(section, "mean", (*reason, closing), lines),
        *condition_steps(results, section, "The mean is finite only if {}.", margins),
        Step(section, "loss", ("The posterior mean is the Bayes estimate under squared-error loss.",)),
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
    reason = say(
        "This is a weighted average of the maximum-likelihood estimate {} and the prior mean {}. The weight of the "
        "data grows with the sample:",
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
        interval = PlusMinus(write.plain(mean), sp.Float(1.96) * write.plain(sp.sqrt(inference.variance.value)))
        return [
            result_step(section, "variance", "The variance is read off the normal posterior:", box),
            Step(section, "credible", say("So {} lies in {} with posterior probability 95%.", theta, interval)),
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


def evidence_steps(results: PosteriorResults) -> list[Step]:
    write, inference = results.write, results.inference
    if any(variable.space.discrete for variable in write.model.params):
        return []
    opening = "The evidence, or marginal likelihood, is the likelihood averaged over the prior"
    lines = [line(results.evidence, "=", integral_over(write, results.likelihood_times_prior))]
    if (value := inference.log_evidence) is None or inference.log_prior_mass is None:
        return [
            Step(EVIDENCE, "definition", (f"{opening}:",), tuple(lines), detail=Detail.BRIEF),
            Step(EVIDENCE, "open", _without_closed_form(results), detail=Detail.BRIEF),
        ]
    is_product = not value.has(Statistic) or (size(value) <= MAX_PRODUCT and not value.has(Mat))
    closed = line(sp.log(results.evidence), "=", write.mean(value, bars=True))
    if is_product:
        closed = line(results.evidence, "=", product_form(write, value))
    if is_product and len(inference.stages) == 1:
        constant = expand_logs(inference.stages[0].outside - inference.log_prior_mass.value, inference.stages[0].signs)
        lines.append(line(None, "=", in_order(product_form(write, constant), integrated(write, *inference.stages)[0])))
    reason = f"{opening}. It keeps the constant factors that the posterior dropped:"
    how: Prose = ("The integral is the one that normalised the posterior, so",)
    if not lines[1:]:
        parameters = write.model.parameters
        ratio = Ratio(results.likelihood_times_prior, results.density(parameters, (), True))
        how = say("By Bayes' rule, {} at any one point. ", line(results.evidence, "=", ratio))
        centres = [
            line(write.plain(s.variable), "=", write.plain(m.value))
            for s in inference.stages[:1]
            if s.is_square and (m := s.mode())
        ]
        how += say("Take {}, where the posterior's square vanishes. ", *centres) if centres else ()
        how += ("The other parameters cancel, which leaves" if inference.stages[1:] else "That gives",)
    words = "The prior has been scaled to integrate to one, which needs {}."
    return [
        working_step(EVIDENCE, "definition", reason, lines, Detail.BRIEF),
        *(square_identities(results, EVIDENCE) if lines[1:] else ()),
        result_step(EVIDENCE, "evidence", how, [closed]),
        *condition_steps(results, EVIDENCE, words, inference.log_prior_mass.margins),
    ]


def _without_closed_form(results: PosteriorResults) -> Prose:
    joint, params = results.inference.joint, results.write.model.params
    if joint.unweighted:
        names = listing([results.write.whole(variable.symbol) for variable in joint.unweighted])
        return say("A prior that is flat in {} cannot be scaled to integrate to one, so there is no evidence.", names)
    is_flat = not holds(joint.log_prior, joint.model.parameters)
    if results.inference.is_improper or (is_flat and any(v.space.high.is_infinite for v in params)):
        return ("The prior's own integral is infinite, so it cannot be scaled, and there is no evidence.",)
    words = "" if joint.proper else "It exists only if the prior can be scaled to integrate to one. "
    if words and results.inference.stages:
        return (words,)
    what = "it" if results.inference.stages else "it, the posterior mean or the predictive density"
    if joint.model.constraints or len(params) > MOST_INTEGRATED or any(v.space.definite for v in params):
        return (f"{words}No closed form was found for {what}.",)
    few = f", for at most {MOST_INTEGRATED} parameters" if any(v.shape for v in params) else ""
    return (f"{words}No closed form was found for {what}. Numerical integration serves instead{few}.",)


def predictive_steps(results: PosteriorResults, trials: Sequence[Values]) -> list[Step]:
    """`trials` has values at which a customary name is compared with the density."""
    write, inference, model = results.write, results.inference, results.write.model
    if inference.log_predictive is None:
        return []
    averaged = in_order(results.new_density, results.density(model.parameters, (), True))
    lines = [line(results.predictive, "=", integral_over(write, averaged))]
    new, shown = [variable.symbol for variable in results.new_columns], results.on_new_row(inference.log_predictive)
    stage, *later = inference.stages
    words: Prose | str = "This is an integral of the same kind as the posterior's, so"
    if stage.is_square and not later:
        words = (
            "The model's mean is linear in the parameter, so under the posterior it is normal. A new observation adds "
            "the model's independent normal noise to it. The sum is normal, and the variances add:"
        )
    elif stage.is_square and len(later) == 1 and (inner := stage.log_expectation(model.log_density)):
        other = later[0].variable
        given = product_form(write, results.on_new_row(expand_logs(inner.value, stage.signs)), [other])
        left = IntegralOver(in_order(given, results.density([other], (), True)), write.whole(other))
        lines.append(line(None, "=", left, note=say("Gaussian integral in {}", write.whole(stage.variable))))
        words = _last_integral(results, later[0], results.on_new_row(expand_logs(inner.value, stage.signs)))
    elif not (later or stage.end is not None or free_indices(stage.variable) or isinstance(stage.variable, Mat)):
        tilted = stage.like(results.on_new_row(model.log_density) + stage.log_density, stage.space)
        if tilted:
            constant, (integral, closed) = product_form(write, tilted.outside), integrated(write, tilted)
            lines += [line(None, "=", in_order(constant, part)) for part in (integral, closed)]
            words = "That is,"
    elif stage.space.simplex and isinstance(model.density, Entry):
        mean = Expected(Given(write.plain(results.on_new_row(model.density)), results.sample))
        lines.append(line(None, "=", mean))
        words = "So the probability of each value is the posterior mean of its parameter:"
    elif stage.end is not None:
        words = "Only parameters that allow the new observation count, so the tighter limit applies. Integrating,"
        if len(limits := [own for own in shown.atoms(sp.Max, sp.Min) if own.has(stage.end)]) == 1 and not later:
            body = product_form(write, results.on_new_row(model.log_density) + stage.log_density, [stage.variable])
            ends = (write.plain(limits[0] if end == stage.end else end) for end in (stage.space.low, stage.space.high))
            lines.append(line(None, "=", sp.Integral(body, (write.plain(stage.variable), *ends))))
    closed = line(results.predictive, "=", product_form(write, shown, new if holds(shown, new) else ()))
    if model.groups:
        cases = [(results.on_new_row(group), at) for group, at in model.groups]
        pieces = (product_form(write, expand_logs(shown.xreplace({g: at}), stage.signs), new) for g, at in cases)
        tests = (sp.Eq(write.plain(group), at) for group, at in cases)
        closed = line(results.predictive, "=", sp.Piecewise(*zip(pieces, tests, strict=True)))
    reason = "The distribution of a new observation is the model's, averaged over the posterior:"
    return [
        working_step(PREDICTIVE, "definition", reason, lines, Detail.BRIEF),
        result_step(PREDICTIVE, "predictive", words, [closed]),
        *_predictive_name(results, shown, trials),
    ]


def _last_integral(results: PosteriorResults, stage: Integrand, log_factor: sp.Expr) -> Prose:
    """How the new value changes the constants of the integral that is left."""
    write, tilted = results.write, stage.like(log_factor + stage.log_density, stage.space)
    pairs = zip(stage.constants.values(), tilted.constants.values(), strict=True) if tilted else ()
    changes = [
        say("{} in place of {}", write.plain(new if is_matrix(new) else old + factored(new - old)), write.plain(old))
        for old, new in pairs
    ]
    words = say(
        f"What is left is the posterior's {stage.NAME} integral, with {{}}. ", listing(changes) or "new constants"
    )
    if not isinstance(stage.variable, Mat):
        return (*words, "Dividing the new integral by the old gives")
    return (
        *words,
        "In the ratio of the new integral to the old, all but two gamma functions cancel. The determinant of a "
        "matrix plus an outer product is its own, times one plus a quadratic form in its inverse. So",
    )


def _predictive_name(results: PosteriorResults, log_density: sp.Expr, trials: Sequence[Values]) -> list[Step]:
    write, model = results.write, results.write.model
    observed = [new for new, old in zip(results.new_columns, model.columns, strict=True) if old in model.data]
    if observed[1:] or model.groups or not trials:
        return []
    derived, signs = write.plain(log_density), results.inference.stages[0].signs
    for stated in candidates(write, log_density, observed[0], signs):
        if abs(value_of(stated.log_density, trials[0]) - value_of(derived, trials[0])) < 1e-9:
            left = Named(results.predictive.args[1][0], derived)
            words = f"This is the {stated.name} distribution{_CONVENTIONS.get(stated.name, '')}:"
            return [result_step(PREDICTIVE, "named", words, [line(left, "distributed", name_of(stated))])]
    return []


_CONVENTIONS = {
    "negative binomial": ", of the failures before a number of successes with a given probability",
    "Student t": ", by its degrees of freedom, centre and scale",
    "Lomax": ", a Pareto distribution shifted to start at zero",
}
