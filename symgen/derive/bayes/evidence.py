"""The evidence on a Bayesian sheet."""

from dataclasses import replace

import sympy as sp

from symgen.algebra.logs import expand_logs
from symgen.algebra.matrices import Mat
from symgen.algebra.nodes import Statistic, holds, size
from symgen.derive.bayes.display import condition_steps, integral_over, integrated, product_form
from symgen.derive.bayes.results import PosteriorResults, in_order
from symgen.derive.bayes.squares import square_identities
from symgen.record.steps import Detail, Prose, Step, line, listing, result_step, say, working_step
from symgen.record.written import (
    Ratio,
)
from symgen.runtime.distributions.cubature import MOST_INTEGRATED

EVIDENCE = "The evidence"
MAX_PRODUCT = 90
"""A larger evidence is shown by its logarithm."""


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
    reason = f"{opening}. It keeps the constant factors that the posterior dropped"
    working = [working_step(EVIDENCE, "definition", f"{reason}:", lines, Detail.BRIEF)]
    if lines[1:] and (identities := square_identities(results, EVIDENCE)):
        first = Step(EVIDENCE, "opening", (f"{reason}.",), detail=Detail.BRIEF)
        working = [first, *identities, replace(working[0], reason=("Then",))]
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
        how += (
            "The ratio cannot depend on the other parameters, so every factor that holds them cancels. "
            "That leaves the likelihood's and the prior's "
            "constants over the posterior's:"
            if inference.stages[1:]
            else "That gives",
        )
    words = "The prior has been scaled to integrate to one, which needs {}."
    return [
        *working,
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
        return (
            "The prior's own integral is infinite, so its constant factor is arbitrary, and the evidence is not "
            "defined.",
        )
    words = "" if joint.proper else "It exists only if the prior can be scaled to integrate to one. "
    if words and results.inference.stages:
        return (words,)
    what = "it" if results.inference.stages else "it, the posterior mean or the predictive density"
    if joint.model.constraints or len(params) > MOST_INTEGRATED or any(v.space.definite for v in params):
        return (f"{words}We give no closed form for {what}.",)
    few = f", for at most {MOST_INTEGRATED} parameters" if any(v.shape for v in params) else ""
    return (f"{words}We give no closed form for {what}. Numerical integration serves instead{few}.",)
