"""The middle of a Bayesian sheet: the prior, and the posterior that Bayes' rule makes of it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain, repeat

import sympy as sp

from symgen.algebra.averages import reaverage
from symgen.algebra.indexed import free_indices, substituted
from symgen.algebra.integrals.integrand import Integrand
from symgen.algebra.matrices import Mat, is_column, is_matrix
from symgen.algebra.matrix_calculus import at_zero
from symgen.algebra.nodes import Statistic, holds, mean_of, size
from symgen.derive.bayes.display import MAX_SPELT_OUT, condition_steps, in_sums, integrated, moving_part, product_form
from symgen.derive.bayes.finite import finite_steps, points_of, prior_lines
from symgen.derive.bayes.naming import name_of, stated_stage
from symgen.derive.bayes.results import PosteriorResults, in_order
from symgen.derive.bayes.squares import square_identities
from symgen.derive.likelihood.statement import ranges_of
from symgen.derive.likelihood.steps import likelihood_steps, support_limits
from symgen.model.model import model_of
from symgen.record.steps import Detail, Line, Prose, Step, line, listing, result_step, say, working_step
from symgen.record.writer import Writer
from symgen.record.written import Given, Indicator, InOrder, Named, times

PRIOR, POSTERIOR = "The prior", "The posterior"
MAX_PRODUCT = 90
"""The size of the largest product of likelihood and prior that is written out before its terms are collected."""


def sample_steps(results: PosteriorResults) -> list[Step]:
    """Call this last, when every count that the sheet uses has been written."""
    steps = likelihood_steps(results.write, results.inference.joint.objective)
    if not results.inference.update and points_of(results):
        return [step for step in steps if step.rule == "product"]
    return [replace(step, reason=("The log-likelihood is",)) if step.rule == "logarithm" else step for step in steps]


def prior_steps(results: PosteriorResults, found: bool, pseudo_observations: Mapping[str, sp.Expr]) -> list[Step]:
    """`found` says whether symgen chose the prior, and `pseudo_observations` are then those of the conjugate prior."""
    write, joint, update = results.write, results.inference.joint, results.inference.update
    if stages := update.priors if update and found else ():
        reason = tuple(part for k, stage in enumerate(stages) for part in _form(write, stage, stages[k + 1 :], k > 0))
        reason += ("Multiplying by a prior of that form gives the same form again, so such a prior is conjugate:",)
        lines = _factors(results, stages, posterior=False)
    else:
        reason, lines = (
            _by_pseudo_observations(results, pseudo_observations) if pseudo_observations else ("We take the prior",),
            (_as_declared(results),),
        )
        lines = prior_lines(results) if joint.proper and not update and points_of(results) else lines
    covered = tuple(variable for variable in joint.model.params if variable not in joint.flat)
    constraints = tuple(c for c in joint.model.constraints if holds(c.excess, [v.symbol for v in covered]))
    inner = {variable.name: variable.space for variable in model_of(joint.prior).data}
    covered = tuple(replace(v, space=v.space.interior) if inner.get(v.name) == v.space.interior else v for v in covered)
    where = say("for {}.", ranges_of(write, covered, constraints))
    if names := _named(results, results.prior_stages, posterior=False):
        where += say(" That is, {}.", listing(names))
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
            "As a function of {}, the likelihood is {} on one side of a point, and zero on the other. ",
            write.whole(stage.variable),
            "a power" if stage.log_kernel.has(sp.log) else "an exponential",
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
    if not inference.update and points_of(results):
        return finite_steps(results, POSTERIOR)
    parameters, likelihood = joint.model.parameters, joint.n * joint.objective
    opening = say(
        "Write {} for the sample. By Bayes' rule the posterior is proportional to the likelihood times the prior, so "
        "factors without {} can be dropped:",
        results.sample,
        listing([write.whole(parameter) for parameter in parameters], "or"),
    )

    def kernel(logarithm: sp.Expr) -> sp.Expr:
        return product_form(write, moving_part(logarithm, parameters)[0], parameters)

    both = Named(results.likelihood_times_prior, sp.exp(write.total(results.objective)))
    forms: dict[sp.Basic, Prose] = {both: ()}
    if size(product := moving_part(likelihood + joint.log_prior, parameters)[0]) <= MAX_PRODUCT:
        factors = [factor for factor in map(kernel, (likelihood, joint.log_prior)) if factor != 1]
        forms[in_order(*factors) if factors[1:] else kernel(product)] = ()
        if inference.update and not any(stage.is_square for stage in inference.stages):
            forms.setdefault(kernel(product), ("add the exponents",))
    identities = square_identities(results, POSTERIOR) if inference.stages[1:] else []
    if inference.update:
        forms |= identities[1:] and _by_identities(results) or _completing(results, product)
        notes = [_cut(write, stage) for stage in inference.stages if stage.end is not None]
        if len(inference.stages) == 1 and inference.stages[0].is_square:
            notes.append(("complete the square, with the constants below",))
        is_matrix_form = any(isinstance(stage.variable, Mat) and stage.variable.definite for stage in inference.stages)
        naming = ("write quadratic forms as traces, and collect" if is_matrix_form else "name the constants, as below",)
        forms.setdefault(
            kernel(results.log_posterior_density or results.later(joint.log_prior)),
            listing(notes) or naming,
        )
    elif limits := support_limits(write):
        forms[next(reversed(forms))] = say("if {}", listing(limits))
    lefts = chain([results.density(parameters, (), True)], repeat(None))
    lines = [
        line(left, "proportional", form, note=note) for left, (form, note) in zip(lefts, forms.items(), strict=False)
    ]
    steps = [*identities, working_step(POSTERIOR, "bayes", opening, lines, Detail.BRIEF), *_common_support(results)]
    if not inference.update:
        words = "This is not of a standard form, so its integral is left to numerical methods."
        return [*steps, Step(POSTERIOR, "open", (words,))]
    update = (line(write.plain(name), "=", in_sums(write, value)) for name, value in inference.definitions.items())
    words = (
        "The posterior has the form of the prior, with the hyperparameters updated to"
        if inference.update.replaces
        else "where we have written"
    )
    return [*steps, result_step(POSTERIOR, "update", words, update), *_normalising_steps(results)]


def _common_support(results: PosteriorResults) -> list[Step]:
    """Where both the sample and the prior bound a parameter."""
    write, steps = results.write, []
    for stage in (stage for stage in results.inference.stages if stage.end is not None):
        if not isinstance(end := results.inference.spelt_out(stage.end), sp.Max | sp.Min) or len(end.args) != 2:
            continue
        relation, name = sp.Ge if stage.space.low == stage.end else sp.Le, write.plain(stage.variable)
        ends = [*sorted(end.args, key=lambda own: not own.has(Statistic)), end]
        of_sample, of_prior, both = (relation(name, write.mean(own), evaluate=False) for own in ends)
        words = say(
            "The range comes from the supports. The likelihood is zero unless {}, and the prior is zero unless {}. "
            "So their product carries the factor",
            of_sample,
            of_prior,
        )
        shown = line(times(Indicator(of_sample), Indicator(of_prior)), "=", Indicator(both))
        steps.append(Step(POSTERIOR, "supports", words, (shown,)))
    return steps


def _completing(results: PosteriorResults, product: sp.Expr) -> dict[sp.Basic, Prose]:
    """The exponent in powers of the first parameter, and with others to follow, what its square leaves to them."""
    write, inference, parameters = results.write, results.inference, results.write.model.parameters
    if not inference.stages or not (stage := inference.stages[0]).is_square or free_indices(stage.variable):
        return {}
    u, (own, others) = stage.inner, moving_part(product - stage.log_jacobian, [stage.variable])
    found = replace(stage, log_jacobian=sp.S.Zero).like(own, stage.space)
    if found is None or (is_matrix(u) and not is_column(u)) or (u != stage.variable and inference.stages[1:]):
        return {}
    precision, linear = (in_sums(write, part) for part in (next(iter(found.constants.values())), found.linear_term))  # type: ignore[attr-defined]
    name = write.plain(u)
    if is_matrix(u):
        square, slope = sp.Trace(sp.MatMul(name.T, precision, name)), sp.Trace(sp.MatMul(name.T, linear))
        terms = [-square / 2, *([] if found.linear_term == 0 else [slope])]  # type: ignore[attr-defined]
    else:
        terms = [times(-(name**2) / 2, precision), times(name, linear)]
    left = sp.S.Zero
    if inference.stages[1:]:
        left = at_zero(own, u) if is_matrix(u) else substituted(own, {u: sp.S.Zero})
    before = product_form(write, moving_part(others + stage.log_jacobian + reaverage(left), parameters)[0], parameters)
    square = sp.exp(sp.UnevaluatedExpr(InOrder(*terms)))
    forms = {square if before == 1 else in_order(before, square): say("collect the powers of {}", name)}
    if inference.stages[1:]:
        forms[_side_by_side(results, stage.outside, stage.log_kernel)] = (
            "complete the square, with the constants below",
        )
    return forms


def _by_identities(results: PosteriorResults) -> dict[sp.Basic, Prose]:
    """The data's squares split about their mean, and then the two squares in the first parameter merged."""
    joint, stage = results.inference.joint, results.inference.stages[0]
    likelihood, (own, others) = joint.n * joint.objective, moving_part(joint.log_prior, [stage.variable])
    if (square := stage.like(likelihood, stage.space)) is None:
        return {}
    at_mean = substituted(likelihood, {stage.variable: mean_of(joint.model.data[0].symbol)})
    return {
        _side_by_side(results, at_mean + others, square.log_kernel + own): ("by the first identity",),
        _side_by_side(results, stage.outside, stage.log_kernel): ("by the second identity, with the constants below",),
    }


def _side_by_side(results: PosteriorResults, *logarithms: sp.Expr) -> sp.Expr:
    write, parameters = results.write, results.write.model.parameters
    return in_order(*(product_form(write, moving_part(own, parameters)[0], parameters) for own in logarithms))


def _named(results: PosteriorResults, stages: Sequence[Integrand], posterior: bool) -> list[Line]:
    """Each parameter's distribution given the later ones. Empty unless all have customary names."""
    write, lines = results.write, []
    for k, stage in enumerate(stages):
        if (found := stated_stage(write, stage, write.plain)) is None:
            return []
        subject, derived, stated = found
        given = [write.whole(other.variable) for other in stages[k + 1 :] if holds(stage.log_density, [other.variable])]
        given += [results.sample] if posterior else []
        lines.append(line(Named(Given(subject, *given) if given else subject, derived), "distributed", name_of(stated)))
        constants = sp.Tuple(*map(results.inference.spelt_out, stage.constants.values()))
        if posterior and not (stages[1:] or stage.is_square) and size(constants) <= MAX_SPELT_OUT:
            spelt = stated_stage(write, stage, lambda value: in_sums(write, results.inference.spelt_out(value)))
            lines += [line(None, "=", name_of(spelt[2]))] if spelt else []
    return lines


def _normalising_steps(results: PosteriorResults) -> list[Step]:
    write, stages = results.write, results.inference.stages
    if not stages:
        return []
    reason = "The constant comes from " + ("these integrals, in turn:" if stages[1:] else "this integral:")
    margins = [] if results.inference.joint.proper else [margin for stage in stages for margin in stage.margins]
    names = _named(results, stages, posterior=True)
    merged = (
        [Line((*names[0].terms, names[1].terms[1]), ("distributed", "="))] if names[1:] and not stages[1:] else names
    )
    return [
        Step(POSTERIOR, "normaliser", (reason,), tuple(_identity(write, s) for s in stages)),
        Step(POSTERIOR, "posterior", ("So the posterior density is",), _factors(results, stages, True)),
        *([result_step(POSTERIOR, "named", "That is,", merged)] if names else []),
        *condition_steps(results, POSTERIOR, "The integral is finite only if {}.", margins),
    ]


def _identity(write: Writer, stage: Integrand) -> Line:
    changed = stage.inner != stage.variable and stage.end is None
    note = say(f"{stage.NAME} integral") + (say(" in {}", write.plain(stage.inner)) if changed else ())
    note += (
        (", a standard result, over the free entries of a positive definite matrix",) if stage.space.definite else ()
    )
    note += (", over the simplex, with the last entry fixed by the others",) if stage.space.simplex else ()
    integral, value = integrated(write, stage)
    return line(integral, "=", value, note=note)
