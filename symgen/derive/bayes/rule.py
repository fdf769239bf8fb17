"""The middle of a Bayesian sheet: the prior, and the posterior that Bayes' rule makes of it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import sympy as sp

from symgen.algebra.indexed import substituted
from symgen.algebra.integrals.integrand import Integrand
from symgen.algebra.nodes import holds, size
from symgen.derive.bayes.display import condition_steps, in_sums, moving_part, product_form
from symgen.derive.bayes.results import PosteriorResults, in_order
from symgen.derive.likelihood.statement import ranges_of
from symgen.derive.likelihood.steps import likelihood_steps
from symgen.model.model import model_of
from symgen.record.steps import Detail, Line, Prose, Step, line, listing, result_step, say
from symgen.record.writer import Writer
from symgen.record.written import IntegralOver

PRIOR, POSTERIOR = "The prior", "The posterior"
MAX_PRODUCT = 90
"""The size of the largest product of likelihood and prior that is written out before its terms are collected."""


def sample_steps(results: PosteriorResults) -> list[Step]:
    """Call this last, when every count that the sheet uses has been written."""
    steps = likelihood_steps(results.write, results.inference.joint.objective)
    return [replace(step, reason=("Its logarithm is",)) if step.rule == "logarithm" else step for step in steps]


def prior_steps(results: PosteriorResults, found: bool, pseudo_observations: Mapping[str, sp.Expr]) -> list[Step]:
    """`found` says whether symgen chose the prior, and `pseudo_observations` are then those of the conjugate prior."""
    write, joint, update = results.write, results.inference.joint, results.inference.update
    if stages := update.priors if update and found else ():
        reason = tuple(part for k, stage in enumerate(stages) for part in _form(write, stage, stages[k + 1 :], k > 0))
        reason += ("A prior of that form keeps it when the two are multiplied, and so is conjugate:",)
        lines = _factors(results, stages, posterior=False)
    else:
        reason, lines = (
            _by_pseudo_observations(results, pseudo_observations) if pseudo_observations else ("We take the prior",),
            (_as_declared(results),),
        )
    covered = tuple(variable for variable in joint.model.params if variable not in joint.flat)
    constraints = tuple(c for c in joint.model.constraints if holds(c.excess, [v.symbol for v in covered]))
    where = say("for {}.", ranges_of(write, covered, constraints))
    if joint.hyperparameters:
        plural = "s are" if joint.hyperparameters[1:] or joint.hyperparameters[0].indices else " is"
        where += say(f" The hyperparameter{plural} {{}}.", ranges_of(write, joint.hyperparameters, ()))
    if joint.flat:
        where += say(" It is flat in {}.", listing([write.whole(variable.symbol) for variable in joint.flat]))
    return [
        Step(PRIOR, "prior", reason, lines, detail=Detail.BRIEF),
        Step(PRIOR, "hyperparameters", where, detail=Detail.BRIEF),
    ]


def _form(write: Writer, stage: Integrand, later: Sequence[Integrand], is_rest: bool) -> Prose:
    name = write.whole(stage.variable) if stage.inner == stage.variable else write.plain(stage.inner)
    if stage.end is not None:
        return say(
            "As a function of {}, the likelihood is a power or an exponential, cut off at one end. ",
            write.whole(stage.variable),
        )
    fixed = say(", for fixed {}", listing([write.whole(other.variable) for other in later])) if later else ()
    subject = "what is left" if is_rest else "the likelihood"
    return say(f"As a function of {{}}{{}}, {subject} has the form of a {stage.NAME} density. ", name, fixed)


def _by_pseudo_observations(results: PosteriorResults, pseudo_observations: Mapping[str, sp.Expr]) -> Prose:
    write, joint = results.write, results.inference.joint
    own = {variable.name: variable.symbol for variable in joint.hyperparameters}
    count, *others = pseudo_observations
    pairs = [
        say("{} in place of {}", write.plain(own[name]), write.mean(pseudo_observations[name], bars=True))
        for name in others
    ]
    has_jacobian = holds(substituted(joint.log_prior, {own[count]: sp.S.Zero}), joint.model.parameters)
    return say(
        "The likelihood of pseudo-observations keeps its form when it is multiplied by that of the real ones. Take "
        "{} of them{}{}. That gives the conjugate prior",
        write.plain(own[count]),
        say(", with {}", listing(pairs)) if pairs else (),
        ", and read their likelihood as a density of the natural parameters" if has_jacobian else "",
    )


def _as_declared(results: PosteriorResults) -> Line:
    joint = results.inference.joint
    own, covered = model_of(joint.prior), [v.symbol for v in joint.model.params if v not in joint.flat]
    density = product_form(results.write, joint.log_prior) if own.density is None else Writer(own).plain(own.density)
    exact = joint.proper or (joint.flat and joint.prior.normalised)
    return line(results.density(covered), "=" if exact else "proportional", density)


def _factors(results: PosteriorResults, stages: Sequence[Integrand], posterior: bool) -> tuple[Line, ...]:
    """The density of each parameter, given the later ones on which it depends."""
    calls, lines = [], []
    for k, stage in enumerate(stages):
        given = [other.variable for other in stages[k + 1 :] if holds(stage.log_density, [other.variable])]
        calls.append(results.density([stage.variable], given, posterior))
        cut = _cut(results.write, stage) if stage.end is not None and posterior else ()
        lines.append(line(calls[-1], "=", product_form(results.write, stage.log_density, [stage.variable]), note=cut))
    whole = results.density(results.write.model.parameters, (), posterior)
    return (line(whole, "=", in_order(*calls)), *lines) if stages[1:] else tuple(lines)


def _cut(write: Writer, stage: Integrand) -> Prose:
    relation = ">=" if stage.space.low == stage.end else "<="
    return say("for {}", line(write.plain(stage.variable), relation, write.plain(stage.end)))


def posterior_steps(results: PosteriorResults) -> list[Step]:
    write, inference, joint = results.write, results.inference, results.inference.joint
    parameters = joint.model.parameters
    opening = say(
        "Write {} for the sample. By Bayes' rule the posterior is the likelihood times the prior, up to a constant",
        results.sample,
    )
    lines = [line(results.density(parameters, (), True), "proportional", results.likelihood_times_prior)]
    if not inference.update:
        words = "This product fits none of the standard integrals, and no closed form was found for its constant."
        return [Step(POSTERIOR, "bayes", (*opening, ":"), tuple(lines)), Step(POSTERIOR, "open", (words,))]
    product = moving_part(joint.n * joint.objective + joint.log_prior, parameters)[0]
    if size(product) <= MAX_PRODUCT:
        lines.append(line(None, "proportional", product_form(write, product, parameters)))
    kernel = moving_part(results.log_posterior_density or results.later(joint.log_prior), parameters)[0]
    notes = [_cut(write, stage) for stage in inference.stages if stage.end is not None]
    notes += [say("complete the square")] if (any(stage.is_square for stage in inference.stages)) else []
    lines.append(line(None, "proportional", product_form(write, kernel, parameters), note=listing(notes)))
    update = (line(write.plain(name), "=", in_sums(write, value)) for name, value in inference.definitions.items())
    words = "This is the prior again, with the hyperparameters" if inference.update.replaces else "Here"
    return [
        Step(POSTERIOR, "bayes", (*opening, ":"), tuple(lines), detail=Detail.BRIEF),
        result_step(POSTERIOR, "update", words, update),
        *(_normalising_steps(results) if inference.stages else ()),
    ]


def _normalising_steps(results: PosteriorResults) -> list[Step]:
    write, stages = results.write, results.inference.stages
    reason = "The constant comes from " + ("these integrals, in turn:" if stages[1:] else "this integral:")
    margins = [] if results.inference.joint.proper else [margin for stage in stages for margin in stage.margins]
    return [
        Step(POSTERIOR, "normaliser", (reason,), tuple(_identity(write, s) for s in stages)),
        Step(POSTERIOR, "posterior", ("So the posterior is",), _factors(results, stages, True)),
        *condition_steps(write, POSTERIOR, "The integral is finite only if {}.", margins),
    ]


def _identity(write: Writer, stage: Integrand) -> Line:
    body, name = product_form(write, stage.log_kernel, [stage.variable]), write.whole(stage.variable)
    ends = write.plain(stage.space.low), write.plain(stage.space.high)
    integral = sp.Integral(body, (name, *ends)) if stage.variable.is_Symbol else IntegralOver(body, name)
    changed = stage.inner != stage.variable and stage.end is None
    note = say(f"{stage.NAME} integral") + (say(" in {}", write.plain(stage.inner)) if changed else ())
    return line(integral, "=", product_form(write, stage.log_normaliser), note=note)
