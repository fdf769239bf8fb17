"""A target and estimators of the user's own: the delta method, and bias, variance and mean squared error."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import sympy as sp

from symgen.algebra.calculus import derivative
from symgen.algebra.nodes import holds, size, varies
from symgen.algebra.roots import by_function
from symgen.algebra.simplifying import simplified
from symgen.algebra.spaces import Positive
from symgen.algebra.tidy import multiplied_out
from symgen.derive.information.bound_steps import normal_distribution
from symgen.derive.information.efficiency_steps import applied, attains, bound_for
from symgen.derive.information.estimator_steps import MAX_SHOWN, MomentSteps
from symgen.derive.information.forms import Forms
from symgen.record.steps import Detail, Line, Prose, Step, equal, line, listing, result_step, say, working_step
from symgen.record.written import Expected, InOrder, Named, Partial, Variance, times
from symgen.runtime.errors import SymgenError, require
from symgen.solve.information.estimator_moments import EstimatorMoments, SamplingMoments
from symgen.teach.subject import subject_of

TARGET, COMPARISON = "The delta method", "Which estimator is better"
CONSTANT = sp.Symbol("c", positive=True)
"""A multiplier that an estimator may leave to be chosen."""
TRIAL_CONSTANT = {CONSTANT.name: sp.Rational(13, 10)}


def target_steps(forms: Forms, target: sp.Expr, estimate: sp.Expr | None) -> list[Step]:
    write, params, bound = forms.write, forms.write.model.parameters, bound_for(forms, target)
    if target in params or bound is None:
        return []
    g, hat = sp.Symbol(write.names.kept("function", "g", "h", "q")), forms.mean(target, params)
    slopes = {p: simplified(derivative(target, p), write.model.signs) for p in params if holds(target, [p])}
    invariance = say(
        "The quantity of interest is {}. By invariance, its maximum-likelihood estimate is the same function of the "
        f"estimate{'s' if params[1:] else ''} above:",
        line(write.call(g, params), "=", forms.mean(target)),
    )
    in_data = [] if estimate is None or size(estimate) > MAX_SHOWN else [forms.mean(estimate)]
    stated = equal(Named(sp.Symbol(write.names.marked(g.name, "hat")), hat), hat, *in_data)
    opening = ("What follows holds where the derivative is not zero. Differentiating,",)
    lines = tuple(line(Partial(g, write.plain(p)), "=", forms.mean(slope)) for p, slope in slopes.items())
    own = {variable.symbol: variable for variable in forms.params}
    ways = [
        times(forms.mean(simplified(slopes[a] * slopes[b], write.model.signs)), forms.mean(entry / forms.n))
        for a, b in product(slopes, repeat=2)
        if (entry := forms.bound.entries.get((own[a], own[b]), 0)) != 0
    ]
    ways = [InOrder(*ways)] if ways and not any(own[p].shape for p in slopes) else []
    words = (
        "Multiply the large-sample variance of each estimate by the square of that derivative, and any covariance by "
        "the product of the two. That gives the large-sample variance, which is also the Cramér–Rao bound for {}:"
        if forms.params[1:]
        else "The large-sample variance of the parameter's estimate, times the square of that derivative, is the "
        "large-sample variance of this one. It is also the Cramér–Rao bound for {}:"
    )
    shown = line(Variance(hat), "approx", *((ways[0], "=") if len(slopes) > 1 and ways else ()), forms.mean(bound))
    limit = line(hat, "approx distributed", normal_distribution(forms.mean(target), forms.mean(bound)))
    error = say("Its standard error is estimated by {}, and", forms.root(forms.mean(bound, params)))
    return [
        result_step(TARGET, "invariance", invariance, [stated]),
        Step(TARGET, "target", opening, lines, detail=Detail.BRIEF),
        working_step(TARGET, "bound", say(words, forms.mean(target)), [shown], Detail.BRIEF),
        Step(TARGET, "limit", error, (limit,), detail=Detail.BRIEF),
    ]


class ChosenEstimators:
    """`found` has the moments of each."""

    def __init__(self, forms: Forms, moments: EstimatorMoments, texts: Sequence[str], target: sp.Expr) -> None:
        self._forms, self._moments, self._target, self._signs = forms, moments, target, forms.write.model.signs
        names = ["T"] if len(texts) == 1 else [f"T_{k}" for k in range(1, len(texts) + 1)]
        self.found = [
            replace(self._moments_of(text), name=sp.Symbol(forms.write.names.fresh(name, name.replace("T", "W"))))
            for text, name in zip(texts, names, strict=True)
        ]

    def steps(self, worked: MomentSteps) -> list[Step]:
        steps = []
        for own in self.found:
            section = f"Estimator {self.found.index(own) + 1}" if self.found[1:] else "Another estimator"
            stated = line(own.name, "=", self._in_sums(own.estimate))
            opening = Step(
                "", "estimator", say("Estimate {} by", self._forms.mean(self._target)), (stated,), detail=Detail.BRIEF
            )
            parts = [opening, *worked.of(own), *self._error(own), *self._constant(own)]
            steps += [replace(step, section=section) for step in parts]
        return steps + self._comparison()

    def _in_sums(self, estimate: sp.Expr) -> sp.Expr:
        write = self._forms.write
        sums = write.mean(estimate).xreplace({sp.Symbol(write.n.name): write.n, self._forms.n: write.n})
        return min(self._forms.mean(estimate), sums, key=lambda form: form.count(write.n) - len(form.atoms(sp.Sum)))

    def _moments_of(self, text: str) -> SamplingMoments:
        model = self._forms.write.model
        require(
            not model.given and len(model.data) == 1 and not any(v.shape for v in model.variables),
            "An estimator of your own is for a family of one observed number, without covariates or arrays.",
        )
        symbols = {CONSTANT.name: CONSTANT} if all(v.name != CONSTANT.name for v in model.variables) else {}
        symbols |= {v.name: v.symbol for v in model.data + model.known} | {self._forms.n.name: self._forms.n}
        estimate = subject_of(text, symbols, model.family.names, self._forms.n)
        require(
            not varies(estimate) and estimate.has(model.data[0].symbol),
            f"{text!r} is not a statistic of the whole sample. Put {model.data[0].name} inside sum, mean, min or max.",
        )
        if (found := self._moments.of_estimator(estimate, self._target)) is None or found.variance is None:
            raise SymgenError(
                f"No closed form was found for the mean and variance of {text!r}. Simulate it with compile().sample."
            )
        return found

    def _bias(self, own: SamplingMoments) -> sp.Expr:
        above, below = sp.fraction(bias := simplified(own.mean - own.target, self._signs))
        return sp.expand(above) / below if above.could_extract_minus_sign() and (-above).is_Add else bias

    def _mse(self, own: SamplingMoments) -> sp.Expr:
        return simplified(own.variance + self._bias(own) ** 2, self._signs)

    def _shown_mse(self, own: SamplingMoments) -> sp.Expr:
        return own.variance + self._bias(own) ** 2 if self._mse(own).could_extract_minus_sign() else self._mse(own)

    def _error(self, own: SamplingMoments) -> list[Step]:
        forms, bias, name = self._forms, self._bias(own), own.name
        variance, error = Named(Variance(name), forms.mean(own.variance)), forms.mean(self._shown_mse(own))
        if bias == 0:
            efficient = " It attains the Cramér–Rao bound." if attains(forms, replace(own, mean=own.target)) else ""
            words = say("So {} is unbiased.{} Its mean squared error is its variance:", name, efficient)
            lines = [line(applied("MSE", name), "=", variance, "=", error)]
        else:
            words = (
                "The bias is the mean less the target, and the mean squared error adds its square to the variance:",
            )
            gap = InOrder(Named(Expected(name), forms.mean(own.mean)), -forms.mean(own.target))
            squared = Named(applied("Bias", name), forms.mean(bias)) ** 2
            lines = [
                line(applied("Bias", name), "=", gap, "=", forms.mean(bias)),
                line(applied("MSE", name), "=", InOrder(variance, squared), "=", error),
            ]
        above, below = sp.fraction(sp.together(self._mse(own)))
        is_rational = all(part.is_polynomial(forms.n) for part in (above, below)) and not own.mean.has(CONSTANT)
        shrinks = is_rational and sp.degree(above, forms.n) < sp.degree(below, forms.n)
        consistent = Step(
            "", "consistent", say("That tends to zero as {} grows, so {} is consistent.", forms.write.n, name)
        )
        return [working_step("", "error", words, lines, Detail.BRIEF), *([consistent] if shrinks else [])]

    def _constant(self, own: SamplingMoments) -> list[Step]:
        """The values that remove the bias, and that make the mean squared error least."""
        forms, steps, c = self._forms, [], self._forms.mean(CONSTANT)
        if (root := self._root(self._bias(own))) is not None:
            steps.append(Step("", "unbiased", say("The bias is zero when {}.", line(c, "=", forms.mean(root)))))
        slope = simplified(derivative(error := self._mse(own), CONSTANT), self._signs)
        if (root := self._root(slope)) is not None:
            least = simplified(error.xreplace({CONSTANT: root}), self._signs)
            lines = [
                line(Partial(applied("MSE", own.name), c), "=", forms.mean(slope), "=", 0),
                line(c, "=", forms.mean(root)),
                line(applied("MSE", own.name), "=", forms.mean(least)),
            ]
            words = say(
                "The mean squared error is a convex quadratic in {}, so it is least where its derivative is zero:", c
            )
            steps.append(Step("", "least error", words, tuple(lines), detail=Detail.BRIEF))
        return steps

    def _root(self, expr: sp.Expr) -> sp.Expr | None:
        """In the constant, where that is linear in it and the root is free of the parameters."""
        terms = by_function(multiplied_out(expr), CONSTANT)
        if terms.keys() != {sp.S.One, CONSTANT}:
            return None
        root = simplified(-terms[sp.S.One] / terms[CONSTANT], self._signs)
        return None if holds(root, self._forms.write.model.parameters) else root

    def _comparison(self) -> list[Step]:
        """Each against the first, or a lone one against the maximum-likelihood estimate."""
        forms, fixed = self._forms, [own for own in self.found if not own.mean.has(CONSTANT)]
        if len(fixed) == 1 and (usual := self._moments.of(self._target)) and usual.variance is not None:
            fixed.insert(0, replace(usual, name=forms.mean(self._target, forms.write.model.parameters)))
        steps = []
        for own in fixed[1:]:
            first, second = (Named(applied("MSE", m.name), forms.mean(self._mse(m))) for m in (fixed[0], own))
            ratio = simplified(self._mse(fixed[0]) / self._mse(own), self._signs)
            words = say(
                "The efficiency of {} relative to {} is the ratio of their mean squared errors:",
                own.name,
                fixed[0].name,
            )
            lines = [line(first / second, "=", forms.mean(ratio))]
            if any(self._shown_mse(m) != self._mse(m) for m in (fixed[0], own)):
                words = ("Compare the mean squared errors:",)
                pairs = zip((first, second), (fixed[0], own), strict=True)
                lines = [line(name, "=", forms.mean(self._shown_mse(m))) for name, m in pairs]
            steps += [working_step(COMPARISON, "ratio", words, lines, Detail.BRIEF)]
            steps += [Step(COMPARISON, "better", self._verdict(fixed[0], own, ratio), detail=Detail.BRIEF)]
        return steps

    def _verdict(self, first: SamplingMoments, second: SamplingMoments, ratio: sp.Expr) -> Prose:
        n, more = self._forms.n, sp.Dummy(positive=True)
        if ratio == 1:
            return ("They are equally good.",)
        signs, needs = self._signs.assuming({more: Positive}), first.variance_needs + second.variance_needs
        for least in (k for k in range(1, 8) if all(signs.strictly(need.xreplace({n: k})) for need in needs)):
            excesses = [sp.factor((ratio - 1).xreplace({n: at})) for at in (least, least + more)]
            for better, sign in ((first, -1), (second, 1)):
                if all(signs.of(sign * excess) == 1 for excess in excesses) and not excesses[0].has(sp.zoo, sp.nan):
                    sizes = say(" when {}", line(self._forms.write.n, ">=", least)) if least > 1 else ()
                    return say("So {} has the smaller error{}.", better.name, sizes)
        if (region := self._where_positive(self._mse(first) - self._mse(second))) is not None:
            words = "Their difference is a quadratic, so {} has the smaller error exactly when {}."
            return say(words, second.name, region)
        varying = [self._forms.mean(own) for own in (n, *self._forms.write.model.parameters) if ratio.has(own)]
        return say("So {} is the better where this exceeds 1, which depends on {}.", second.name, listing(varying))

    def _where_positive(self, difference: sp.Expr) -> Line | None:
        """For a quadratic in the one parameter, with two roots."""
        (theta, *others), forms, signs = self._forms.write.model.parameters, self._forms, self._signs
        terms = {} if others else by_function(multiplied_out(difference), theta)
        if theta**2 not in terms or not terms.keys() <= {sp.S.One, theta, theta**2}:
            return None
        a, b, c = (sp.factor(terms.get(theta**k, sp.S.Zero)) for k in (2, 1, 0))
        centre, square = sp.factor(-b / (2 * a)), sp.factor((b**2 - 4 * a * c) / (4 * a**2))
        if not (signs.strictly(square) and (signs.strictly(a) or signs.strictly(-a))):
            return None
        distance = sp.Abs(InOrder(forms.mean(theta), -forms.mean(centre)), evaluate=False)
        return line(distance, ">" if signs.strictly(a) else "<", forms.root(forms.mean(square)))
