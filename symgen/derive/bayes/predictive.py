"""The distribution of a new observation on a Bayesian sheet."""

from collections.abc import Sequence

import sympy as sp

from symgen.algebra.exponentials import exponentiated
from symgen.algebra.indexed import Entry, free_indices
from symgen.algebra.integrals.integrand import ClosedForm, Integrand
from symgen.algebra.logs import expand_logs
from symgen.algebra.matrices import Mat, is_matrix
from symgen.algebra.nodes import holds
from symgen.algebra.simplifying import simplified
from symgen.algebra.spaces import Binary
from symgen.algebra.tidy import factored
from symgen.derive.bayes.display import closed_forms, gamma_recurrence, integral_over, integrated, product_form
from symgen.derive.bayes.naming import candidates, name_of
from symgen.derive.bayes.results import PosteriorResults, in_order
from symgen.record.steps import Detail, Prose, Step, line, listing, result_step, say, working_step
from symgen.record.written import (
    Expected,
    Given,
    InOrder,
    IntegralOver,
    Named,
    Probability,
)
from symgen.verify.evaluate import Values, value_of

PREDICTIVE = "The predictive distribution"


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
    reason: Prose | str = "The distribution of a new observation is the model's, averaged over the posterior:"
    ratio: list[Step] = []
    if stage.is_square and not later:
        words = (
            "The model's mean is linear in the parameter, so under the posterior it is normal. A new observation adds "
            "the model's independent normal noise to it. The sum is normal, and the variances add:"
        )
    elif stage.is_square and len(later) == 1 and (inner := stage.log_expectation(model.log_density)):
        other = later[0].variable
        given = product_form(write, results.on_new_row(expand_logs(inner.value, stage.signs)), [other])
        left = IntegralOver(in_order(given, results.density([other], (), True)), write.whole(other))
        lines.append(line(None, "=", left))
        reason = say(
            "The distribution of a new observation is the model's, averaged over the posterior. For fixed {}, the "
            "posterior of {} is normal, and a new observation adds independent normal noise. So the integral in {} "
            "gives a normal density, in which the variances add:",
            write.whole(other), write.whole(stage.variable), write.whole(stage.variable),
        )  # fmt: skip
        ratio, words = _last_integral(results, later[0], results.on_new_row(expand_logs(inner.value, stage.signs)))
    elif not (later or stage.end is not None or free_indices(stage.variable) or isinstance(stage.variable, Mat)):
        tilted = stage.like(results.on_new_row(model.log_density) + stage.log_density, stage.space)
        if tilted:
            constant, (integral, closed) = product_form(write, tilted.outside), integrated(write, tilted)
            lines += [line(None, "=", in_order(constant, part)) for part in (integral, closed)]
            is_reduced = closed.has(sp.gamma) and not shown.has(sp.gamma, sp.loggamma)
            words = say("Since {}, that is", gamma_recurrence(write)) if is_reduced else "That is,"
    elif stage.space.simplex and isinstance(model.density, Entry):
        mean = Expected(Given(write.plain(results.on_new_row(model.density)), results.sample))
        lines.append(line(None, "=", mean))
        words = "So the probability of each value is the posterior mean of its parameter:"
    elif stage.end is not None:
        words = "Values that rule out the new observation add nothing, so the tighter limit applies. Integrating,"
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
    return [
        working_step(PREDICTIVE, "definition", reason, lines, Detail.BRIEF),
        *ratio,
        result_step(PREDICTIVE, "predictive", words, [closed]),
        *_predictive_name(results, shown, trials),
        *_chance_of_one(results, shown),
    ]


def _chance_of_one(results: PosteriorResults, log_density: sp.Expr) -> list[Step]:
    """For an observation that is 0 or 1, in the data."""
    (new, *others), signs = results.new_columns, results.inference.stages[0].signs
    if others or new.shape or new.space != Binary:
        return []
    chance = simplified(exponentiated(log_density.xreplace({new.symbol: sp.S.One})), signs)
    name = Probability(Given(sp.Eq(results.write.plain(new.symbol), 1, evaluate=False), results.sample))
    lines = closed_forms(results, {new.symbol: ClosedForm(chance, ())}, [name])
    return [working_step(PREDICTIVE, "chance of one", "So the chance that the next observation is 1 is", lines)]


def _last_integral(results: PosteriorResults, stage: Integrand, log_factor: sp.Expr) -> tuple[list[Step], Prose]:
    """The integral that is left, whose constants the new value changes, and the words that lead on from it."""
    write, tilted = results.write, stage.like(log_factor + stage.log_density, stage.space)
    if not tilted:
        return [], ("The integral that is left gives",)
    changes = {
        write.plain(old): write.plain(new if is_matrix(new) else old + factored(new - old))
        for old, new in zip(stage.constants.values(), tilted.constants.values(), strict=True)
    }
    listed = listing([say("{} in place of {}", new, old) for old, new in changes.items()])
    words = say(f"What is left is the posterior's {stage.NAME} integral, with {{}}. So", listed)
    is_array = isinstance(stage.variable, Mat)
    integral = integrated(write, tilted)[1] if is_array else integrated(write, stage)[1].xreplace(changes)
    value = in_order(product_form(write, tilted.outside), integral)
    steps = [working_step(PREDICTIVE, "last integral", words, [line(results.predictive, "=", value)])]
    if not is_array:
        return steps, ("Collecting the powers,",)
    a, v = (
        sp.MatrixSymbol(write.names.kept(("lemma", own), *own), 2, columns) for own, columns in (("MN", 2), ("vr", 1))
    )
    grown = sp.Determinant(a) * InOrder(sp.S.One, sp.Trace(sp.MatMul(v.T, sp.Inverse(a), v)))
    lemma = line(sp.Determinant(sp.MatAdd(a, sp.MatMul(v, v.T))), "=", grown)
    return steps, say(
        "The two products of gamma functions share all their factors but one each. By the matrix "
        "determinant lemma, {}, so",
        lemma,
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
            words = f"This is the {stated.name} distribution{stated.convention}:"
            return [result_step(PREDICTIVE, "named", words, [line(left, "distributed", name_of(stated))])]
    return []
