"""An estimate's bias and variance, set against the bound."""

from itertools import combinations_with_replacement

import sympy as sp

from symgen.algebra.calculus import derivative
from symgen.algebra.matrices import Mat, is_matrix, product
from symgen.algebra.nodes import holds, size
from symgen.algebra.simplifying import simplified
from symgen.derive.information.forms import Forms
from symgen.record.steps import Detail, Line, Prose, Step, line, listing, say, working_step
from symgen.record.writer import matrix_product
from symgen.record.written import (
    Bracketed,
    Call,
    Expected,
    Factors,
    InOrder,
    Named,
    Variance,
    Words,
)
from symgen.solve.information.bound import delta_method
from symgen.solve.information.estimator_moments import SamplingMoments

MOMENTS = "Bias and variance"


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


def efficiency_steps(forms: Forms, moments: SamplingMoments, hat: sp.Expr) -> list[Step]:
    signs, parameters = forms.write.model.signs, forms.write.model.parameters
    bound, variance = bound_for(forms, moments.target), moments.variance

    def said(words: Prose, *lines: Line) -> Step:
        return working_step(MOMENTS, "efficiency", words, lines, Detail.BRIEF)

    is_number = variance is not None and not is_matrix(moments.target)
    mse = (" Its mean squared error is its variance.",) if is_number else ()
    if attains(forms, moments):
        is_new = moments.target not in parameters and bound is not None
        which = say(" for {}, which is {},", forms.mean(moments.target), forms.mean(bound)) if is_new else ()
        words = say(
            "So {} is unbiased, and attains the bound{} at every {}: it is efficient.", hat, which, forms.write.n
        )
        return [*(_bound_of_function(forms, moments.target, bound) if is_new else ()), said(words + mse)]
    if moments.mean == moments.target:
        return [said(say("So {} is unbiased.{} {}", hat, mse, _against(forms, variance, bound)))]
    bias = simplified(moments.mean - moments.target, signs)
    if size(bias) >= 20 or bias.has(sp.gamma):
        words = say("The mean of {} is not {}, so it is biased.", hat, target := forms.mean(moments.target))
        ratio = None if is_matrix(bias) else forms.mean(simplified(moments.mean / moments.target, signs))
        sizes = {forms.write.n: 10} | {forms.write.plain(v.symbol): 2 for v in forms.write.model.sizes}
        if ratio is not None and (factor := ratio.subs(sizes).evalf()).is_Float:
            at = listing([line(name, "=", value) for name, value in sizes.items() if ratio.has(name)])
            words += say(" At {}, for example, that mean is {}.", at, factor * target)
        return [said(words)]
    name = applied("Bias", hat)
    lines = [line(name, "=", forms.mean(bias))]
    if variance is not None and not is_matrix(bias) and size(error := simplified(variance + bias**2, signs)) < 40:
        parts = InOrder(Named(Variance(hat), forms.mean(variance)), Named(name, forms.mean(bias)) ** 2)
        lines.append(line(applied("MSE", hat), "=", parts, "=", forms.mean(error)))
    words = say("So {} is biased{}:", hat, ", with this bias and mean squared error" if lines[1:] else "")
    target = moments.target
    factor = simplified(
        moments.mean.xreplace({target: sp.S.One}) if is_matrix(target) else moments.mean / target, signs
    )
    if holds(factor, parameters) or size(factor) > 15:
        return [said(words, *lines)]
    unbiased = (matrix_product if is_matrix(target) else sp.Mul)(forms.mean(1 / factor), hat)
    if variance is None:
        return [said(words, *lines), said(say("The multiple {} is unbiased.", unbiased))]
    spread = simplified(variance / factor**2, signs)
    parts = forms.mean(1 / factor) ** 2 * Named(Variance(hat), forms.mean(variance))
    steps = [
        said(words, *lines),
        said(
            say("Dividing by the factor {} removes the bias:", forms.mean(factor)),
            line(Expected(unbiased), "=", forms.mean(target)),
            line(Variance(unbiased), "=", parts, "=", forms.mean(spread)),
        ),
    ]
    return steps + ([said(against)] if (against := _against(forms, spread, bound)) else [])


def _bound_of_function(forms: Forms, target: sp.Expr, bound: sp.Expr) -> list[Step]:
    """From the function's derivatives and the entries of the inverse."""
    inside = [variable for variable in forms.params if holds(target, [variable.symbol])]
    if any(variable.shape for variable in inside) or size(target) > 20:
        return []
    slopes, terms = {variable: forms.mean(derivative(target, variable.symbol)) for variable in inside}, []
    for a, b in combinations_with_replacement(inside, 2):
        weight = Bracketed(slopes[a]) ** 2 if a == b else Factors(2, Bracketed(slopes[a]), Bracketed(slopes[b]))
        if entry := forms.bound.entries.get((a, b), sp.S.Zero):
            terms.append(Factors(weight, forms.mean(entry / forms.n)))
    words = say(
        "The function {} has the derivative{} {}. With the inverse of the information, its bound is",
        forms.mean(target),
        "s" if inside[1:] else "",
        listing([say("{} in {}", slope, forms.label(variable)) for variable, slope in slopes.items()]),
    )
    return [working_step(MOMENTS, "bound of a function", words, [line(InOrder(*terms), "=", forms.mean(bound))])]


def applied(name: str, estimate: sp.Expr) -> sp.Expr:
    return Call(Words(name), sp.Tuple(estimate), sp.Tuple())


def _against(forms: Forms, variance: sp.Expr | None, bound: sp.Expr | None) -> Prose:
    if variance is None or bound is None or is_matrix(bound):
        return ()
    ratio = simplified(bound / variance, forms.write.model.signs)
    return say(
        "The Cramér–Rao bound for it is {}, so its efficiency, the bound over its variance, is {}.",
        forms.mean(bound),
        forms.mean(ratio),
    )
