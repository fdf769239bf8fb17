"""The bias and the variance of the estimates, set against the bound."""

from collections.abc import Sequence

import sympy as sp

from symgen.algebra.integrals.euler import W
from symgen.algebra.matrices import Mat, is_matrix, product
from symgen.algebra.nodes import Least, holds, size
from symgen.algebra.simplifying import simplified
from symgen.derive.information.expectation_steps import letters_explained
from symgen.derive.information.forms import Forms
from symgen.record.steps import Detail, Line, Prose, Step, line, listing, say
from symgen.record.written import Covariance, Expected, Variance
from symgen.solve.information.bound import delta_method
from symgen.solve.information.estimator_moments import SamplingMoments
from symgen.solve.information.sampling_distribution import SamplingDistributions

ESTIMATE = "Bias and variance"
MAX_SHOWN = 28


def bound_for(forms: Forms, target: sp.Expr) -> sp.Expr | None:
    """From n observations. For a vector, a covariance matrix."""
    if isinstance(target, Mat):
        found = forms.bound.variance(next(variable for variable in forms.params if variable.symbol == target))
    else:
        found = delta_method(forms.information, forms.bound, target) if forms.information.regular else None
    return None if found is None else product(1 / forms.n, found)


def attains(forms: Forms, moments: SamplingMoments) -> bool:
    """Whether the estimate is unbiased with the least variance that the bound allows, at every n."""
    if moments.rule == "linear":
        return True
    bound = bound_for(forms, moments.target)
    if bound is None or moments.variance is None or moments.mean != moments.target:
        return False
    return bool(forms.information.expectations.tidied(moments.variance - bound) == 0)


def gamma_pivot(forms: Forms, distributions: SamplingDistributions) -> Line:
    distribution, hats = distributions.gamma, forms.write.model.parameters
    assert distribution is not None
    pivot = (
        forms.mean(2 * forms.n * distribution.each)
        * forms.mean(distribution.scale, hats)
        / forms.mean(distribution.scale)
    )
    return line(pivot, "distributed", chi_square(forms, 2 * distribution.shape))


def chi_square(forms: Forms, freedom: sp.Expr, *level: sp.Expr) -> sp.Expr:
    """The distribution, or with a level the point that cuts off that upper tail."""
    return sp.IndexedBase(forms.write.names.kept("chi", "chi^2"))[forms.mean(sp.factor(freedom)), *level]


def estimator_steps(
    forms: Forms, distributions: SamplingDistributions, result: Step, found: Sequence[SamplingMoments]
) -> list[Step]:
    steps = [Step(ESTIMATE, "estimates", result.reason, result.lines, detail=Detail.BRIEF)]
    if found and forms.write.model.given:
        words = (
            "The covariates are held fixed from here on. If they are earlier observations, as in an autoregression, "
            "only the large-sample results carry over."
        )
        steps.append(Step(ESTIMATE, "fixed covariates", (words,), detail=Detail.BRIEF))
    for k, moments in enumerate(found):
        is_new = moments.rule == "extreme" or all(earlier.rule != moments.rule for earlier in found[:k])
        reason = _reason(forms, distributions, moments) if is_new else ("In the same way,",)
        rule, lines = f"moments by {moments.rule}", _lines(forms, moments)
        steps += [
            Step(ESTIMATE, rule, reason, lines, detail=Detail.BRIEF),
            *letters_explained(ESTIMATE, [moments.mean]),
            Step(ESTIMATE, "efficiency", _verdict(forms, moments), detail=Detail.BRIEF),
        ]
    done = [moments.target for moments in found]
    if left := [forms.write.hat(p) for p in forms.write.model.parameters if p not in done]:
        steps.append(
            Step(ESTIMATE, "no moments", say("No rule gives the bias of {} in closed form.", listing(left, "or")))
        )
    return steps


def _lines(forms: Forms, moments: SamplingMoments) -> tuple[Line, ...]:
    hat = forms.mean(moments.target, forms.write.model.parameters)
    if moments.target not in forms.write.model.parameters and moments.estimate is not None and size(hat) > 5:
        hat = forms.mean(moments.estimate)
    lines = [line(Expected(hat), "=", forms.mean(moments.mean), note=_provided(forms, moments.mean_needs))]
    if moments.variance is not None and (size(moments.variance) < MAX_SHOWN or moments.mean == moments.target):
        spread, note = Covariance if is_matrix(moments.target) else Variance, _provided(forms, moments.variance_needs)
        lines.append(line(spread(hat), "=", forms.mean(moments.variance), note=note))
    return tuple(lines)


def _provided(forms: Forms, needs: Sequence[sp.Expr]) -> Prose:
    """n > 5 for n/2 - 5/2."""
    parts = [need.primitive()[1].as_coeff_Add() for need in needs]
    return say("for {}", listing([line(forms.mean(rest), ">", -number) for number, rest in parts])) if needs else ()


def _factor(forms: Forms, mean: sp.Expr, target: sp.Expr) -> sp.Expr | None:
    """The mean over the target, if that holds no parameter."""
    model = forms.write.model
    factor = simplified(mean.xreplace({target: sp.S.One}) if is_matrix(target) else mean / target, model.signs)
    return None if holds(factor, model.parameters) else factor


def _verdict(forms: Forms, moments: SamplingMoments) -> Prose:
    model, bound = forms.write.model, bound_for(forms, moments.target)
    target, hat = forms.mean(moments.target), forms.mean(moments.target, model.parameters)
    if attains(forms, moments):
        return say("So the estimate of {} is unbiased, and attains the bound at every {}.", target, forms.write.n)
    if moments.mean == moments.target:
        return say("So the estimate of {} is unbiased{}.", target, _against(forms, moments.variance, bound))
    bias = forms.mean(simplified(moments.mean - moments.target, model.signs))
    words = say("So the estimate of {} is biased", target) + (say(", by {}.", bias) if size(bias) < 20 else (".",))
    factor = _factor(forms, moments.mean, moments.target)
    if factor is None or size(factor) > 15 or moments.variance is None:
        return words
    variance = simplified(moments.variance / factor**2, model.signs)
    unbiased = forms.mean(1 / factor) * hat
    words += (" The bound is for unbiased estimators only.",) if bound is not None else ()
    return words + say(
        " The multiple {} is unbiased, with variance {}{}.",
        unbiased,
        forms.mean(variance),
        _against(forms, variance, bound),
    )


def _against(forms: Forms, variance: sp.Expr | None, bound: sp.Expr | None) -> Prose:
    if variance is None or bound is None or is_matrix(bound):
        return ()
    ratio = simplified(variance / bound, forms.write.model.signs)
    return say(", which is {} times the bound {}", forms.mean(ratio), forms.mean(bound))


def _reason(forms: Forms, distributions: SamplingDistributions, moments: SamplingMoments) -> Prose:
    write, model = forms.write, forms.write.model
    if moments.rule in ("mean", "means"):
        assert moments.estimate is not None
        opening: Prose = ()
        if moments.target not in model.parameters:
            opening = say(
                "By invariance, the estimate of {} is {}. ", forms.mean(moments.target), forms.mean(moments.estimate)
            )
        if moments.rule == "mean":
            return (*opening, "The rows are independent, so in a sum over them the means and the variances add up:")
        return opening + (
            "The rows are independent, so in a product of sums over them each expectation factors, except where "
            "the rows coincide. Counting those terms,",
        )
    if moments.rule == "linear":
        return say(
            "The score in {} is the information times the error of the estimate. A score has mean zero, and its "
            "variance is the information, so",
            write.plain(moments.target),
        )
    if moments.rule == "residuals":
        return say(
            "The errors split into the residuals and the part that the {} fitted numbers absorb, and each of those "
            "absorbs an equal share. So",
            forms.mean(distributions.coefficients),
        )
    if moments.rule == "gamma":
        return (*gamma_reason(forms, distributions), " The moments follow from the gamma integral:")
    distribution = distributions.extreme(next(v for v in model.params if holds(moments.target, [v.symbol])))
    assert distribution is not None
    t = sp.Symbol(write.names.kept("threshold", "t", "u", "c"))
    level = forms.mean(distribution.level).xreplace(
        {
            sp.Symbol(W.name): write.plain(distribution.form.variable).xreplace(
                {write.plain(distribution.statistic.body): t}
            )
        }
    )
    return say(
        "The {} observation is {} {} only if every one is, which has probability {}. Integrating against that "
        "distribution,",
        *(("least", "above") if isinstance(distribution.statistic, Least) else ("greatest", "below")),
        t,
        level,
    )


def gamma_reason(forms: Forms, distributions: SamplingDistributions) -> Prose:
    distribution = distributions.gamma
    assert distribution is not None
    lost = (
        say(" Estimating the other parameters takes {} from its degrees of freedom.", forms.mean(2 * distribution.lost))
        if distribution.lost
        else ()
    )
    return say(
        "The parameter {} meets the data through one statistic, whose standard deviation is linear in its mean. That "
        "settles its moment generating function as a multiple of a chi-square variable's.{} So {}.",
        forms.write.plain(distribution.variable.symbol),
        lost,
        gamma_pivot(forms, distributions),
    )
