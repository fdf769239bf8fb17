"""The bias and the variance of the estimates, worked out."""

from collections.abc import Sequence
from dataclasses import replace

import sympy as sp

from symgen.algebra.indexed import Holds
from symgen.algebra.matrices import is_matrix, product, trace, transpose
from symgen.algebra.nodes import Avg, Statistic, holds, outermost, size, varies
from symgen.algebra.simplifying import simplified
from symgen.algebra.tidy import multiplied_out
from symgen.derive.information.distribution_steps import ChiSquare, extreme_steps
from symgen.derive.information.efficiency_steps import MOMENTS, efficiency_steps
from symgen.derive.information.expectation_steps import letters_explained
from symgen.derive.information.forms import Forms
from symgen.derive.information.steps import score_name
from symgen.model.model import FamilyModel
from symgen.record.steps import Detail, Line, Prose, Step, equal, line, listing, say, working_step
from symgen.record.written import (
    AsMatrix,
    Bracketed,
    Covariance,
    Expected,
    Factors,
    InOrder,
    Named,
    Variance,
    times,
)
from symgen.solve.information.estimator_moments import EstimatorMoments, SamplingMoments
from symgen.solve.integrate.expectation.distribution import grad_in
from symgen.solve.maximise.problem import EXISTENCE, MAXIMUM, SOLUTION, mean_score

ESTIMATES = "The estimates"
MAX_SHOWN = 28


def estimate_steps(forms: Forms, solved: Sequence[Step]) -> list[Step]:
    """From the steps of `mle`: how the estimates are found, and what they are."""
    results = [step for step in solved if step.rule == "result"]
    if not results:
        return []
    write, section = forms.write, ESTIMATES if forms.params[1:] else ESTIMATES[:-1]
    words = "The log-likelihood adds up {} over the sample:"
    total = replace(next(step for step in solved if step.rule == "logarithm"), reason=say(words, sp.log(write.f)))
    why = [step for step in solved if step.section == MAXIMUM]
    counts = [step for step in solved if step.rule in ("extremes", "counts")]
    how = [s for s in solved if s.section == SOLUTION or s.rule in ("sufficiency", "lagrangian", "stationarity")]
    when = [step for step in solved if step.section == EXISTENCE and step.rule != "always"]
    when = [step for step in when if write.model.given or forms.params[1:] or step.rule == "definite"]
    return [replace(step, section=section) for step in (*counts, total, *how, results[0], *why, *when)]


class MomentSteps:
    """Each rule of `EstimatorMoments`, worked out on this model."""

    def __init__(self, forms: Forms, moments: EstimatorMoments, chi_square: ChiSquare) -> None:
        self._forms, self._moments, self._chi_square, self._write = forms, moments, chi_square, forms.write
        self._model, self._expectations = forms.write.model, forms.information.expectations
        self._data = [variable.symbol for variable in self._model.data]

    def steps(self, found: Sequence[SamplingMoments]) -> list[Step]:
        forms, steps = self._forms, []
        if found and self._model.given:
            words = "The covariates are taken as fixed in advance."
            steps.append(Step(MOMENTS, "fixed covariates", (words,), detail=Detail.BRIEF))
        for moments in found:
            steps += [*self._invariance(moments), *self.of(moments)]
            steps += letters_explained(MOMENTS, [moments.mean])
            steps += efficiency_steps(forms, moments, self._hat(moments))
        done = [moments.target for moments in found]
        if left := [forms.write.hat(p) for p in self._model.parameters if p not in done]:
            steps.append(
                Step(
                    MOMENTS,
                    "no moments",
                    say("For {} we give no exact mean or variance, and rely on large samples.", listing(left)),
                )
            )
        return steps

    def of(self, moments: SamplingMoments) -> list[Step]:
        if moments.line:
            return [self._of_another(moments, *moments.line)]
        if moments.rule == "extreme":
            return extreme_steps(MOMENTS, self._forms, self._moments.distributions, moments, self._results)
        if moments.rule == "gamma":
            return [*self._chi_square.steps(MOMENTS), self._of_chi_square(moments)]
        if moments.rule == "linear" and is_matrix(moments.target):
            return [self._of_vector(moments)]
        found = self._of_weights(moments) if moments.rule == "linear" else self._of_mean(moments)
        return found or self._of_squares(moments) or [self._step(moments, _UNWORKED[moments.rule])]

    def _of_another(self, moments: SamplingMoments, offset: sp.Expr, slope: sp.Expr, other: SamplingMoments) -> Step:
        forms, hat = self._forms, self._hat(other)
        a, b = forms.mean(offset), forms.mean(slope)

        def shifted(term: sp.Expr) -> sp.Expr:
            return InOrder(times(b, term), a) if offset != 0 else times(b, term)

        mean, variance = Named(Expected(hat), forms.mean(other.mean)), Named(Variance(hat), forms.mean(other.variance))
        reason = say("This is {}, and the moments of {} are found above. So", shifted(hat), hat)
        return self._step(moments, reason, self._results(moments, [shifted(mean)], [times(b**2, variance)]))

    def _hat(self, moments: SamplingMoments) -> sp.Expr:
        if moments.name is not None:
            return moments.name
        hat = self._forms.mean(moments.target, self._model.parameters)
        is_long = moments.target not in self._model.parameters and moments.estimate is not None and size(hat) > 5
        return self._forms.mean(moments.estimate) if is_long else hat

    def _results(
        self, moments: SamplingMoments, mean: Sequence[sp.Expr] = (), variance: Sequence[sp.Expr] = ()
    ) -> list[Line]:
        """The mean and the variance of the estimate, each by way of these terms."""
        forms, hat = self._forms, self._hat(moments)
        lines = [equal(Expected(hat), *mean, forms.mean(moments.mean), note=_provided(forms, moments.mean_needs))]
        is_wanted = moments.name is not None or moments.mean == moments.target
        if moments.variance is not None and (size(moments.variance) < MAX_SHOWN or is_wanted):
            spread = Covariance(hat) if is_matrix(moments.target) else Variance(hat)
            note = _provided(forms, moments.variance_needs)
            lines.append(equal(spread, *variance, forms.mean(moments.variance), note=note))
        return lines

    def _step(self, moments: SamplingMoments, reason: Prose | str, lines: Sequence[Line] = ()) -> Step:
        rule = f"moments by {moments.rule}"
        return working_step(MOMENTS, rule, reason, lines or self._results(moments), Detail.BRIEF)

    def _invariance(self, moments: SamplingMoments) -> list[Step]:
        forms, hat = self._forms, self._forms.mean(moments.target, self._model.parameters)
        if moments.target in self._model.parameters:
            return []
        shown = hat if moments.estimate is None else equal(hat, forms.mean(moments.estimate))
        reason = say(
            "To estimate a function, put the estimates into it (invariance). For {} that gives {}.",
            forms.mean(moments.target),
            shown,
        )
        return [Step(MOMENTS, "invariance", reason, detail=Detail.BRIEF)]

    def _of_mean(self, moments: SamplingMoments) -> list[Step]:
        """An estimate that is linear in the mean of one function u of an observation."""
        forms, write, estimate = self._forms, self._write, moments.estimate
        means = [mean for mean in outermost(estimate or sp.S.Zero, Statistic) if holds(mean.body, self._data)]
        if estimate is None or not means or any(mean.body.has(Statistic) for mean in means):
            return []
        slopes = [grad_in(estimate, mean) for mean in means]
        if sp.Tuple(*slopes).has(*means):
            return []
        u = sp.Add(*(slope / slopes[0] * mean.body for slope, mean in zip(slopes, means, strict=True)))
        x, points = self._data[0], self._model.signs.points(self._data[0]) if u.has(Holds) else []
        u = x if points and all(u.xreplace({x: point}) == point for point in points) else u
        scale, offset = write.mean(slopes[0]) / write.n, write.mean(estimate.xreplace(dict.fromkeys(means, sp.S.Zero)))
        mean, variance = forms.expected(u, row=True), forms.variance(u, row=True)
        if u.is_Add:
            name = sp.Symbol(write.names.kept(("summand", u), "u", "v", "w"))
            mean, variance = (
                Named(own.args[0].func(sp.IndexedBase(name)[write.i]), own.args[1]) for own in (mean, variance)
            )
        lines = self._results(
            moments,
            [offset + scale * sp.Sum(mean, write.rows)],
            [scale**2 * sp.Sum(variance, write.rows)],
        )
        reason: Prose = (_UNWORKED["mean"],)
        if u == x and points:  # The estimate was written with counts.
            total = offset + scale * sp.Sum(write.row(u), write.rows)
            reason = say("In terms of the observations, {}. {}", line(self._hat(moments), "=", total), reason)
        return [self._of_one(u), self._step(moments, reason, lines)]

    def _of_one(self, u: sp.Expr) -> Step:
        """The mean and variance of a function of one observation: from a score that is linear in it, if one is."""
        forms, write, information = self._forms, self._write, self._forms.information
        mean, variance = forms.expected(u), forms.variance(u)
        centred = u - self._expectations.of(u)
        is_direct = self._model.constraints or u.is_Add or self._model.signs.points(self._data[0])
        for variable in forms.params if information.regular and not is_direct else ():
            score = information.scores[variable]
            slope = simplified(score / centred, self._model.signs) if not variable.shape else u
            if not holds(slope, self._data):
                name, factor = Named(score_name(forms, variable), write.plain(score)), write.plain(slope)
                own = Named(forms.block_name(variable, variable), forms.block(variable, variable))
                lines = [
                    line(name, "=", times(factor, InOrder(write.plain(u), -mean.args[1]))),
                    line(mean, "=", mean.args[1]),
                    equal(variance, own / factor**2, variance.args[1]),
                ]
                reason = say(
                    "We need the moments of {}. The score {} is linear in it, has mean zero, and has the information "
                    "as its variance:",
                    write.plain(u),
                    name,
                )
                return working_step(MOMENTS, "one observation", reason, lines)
        square = self._expectations.of(u**2)
        by_square = [] if square is None else [write.plain(square) - mean.args[1] ** 2]
        shown = sp.Symbol(write.names.kept(("summand", u), "u", "v", "w")) if u.is_Add else write.plain(u)
        lines = [
            line(Expected(shown), "=", mean.args[1]),
            equal(Variance(shown), InOrder(Expected(shown**2), -(Expected(shown) ** 2)), *by_square, variance.args[1]),
        ]
        reason = say("We need the moments of {}:", equal(shown, write.plain(u)))
        return working_step(MOMENTS, "one observation", reason, lines)

    def _of_weights(self, moments: SamplingMoments) -> list[Step]:
        """A weighted sum of the observations, with the weights that the inverse information gives the scores."""
        forms, write, (y, *others) = self._forms, self._write, self._data
        linear, signs = self._moments.distributions.linear, self._model.signs
        own = next((variable for variable in linear if variable.symbol == moments.target), None)
        if own is None or others or not y.is_Symbol or any(v.shape for v in linear) or moments.variance is None:
            return []
        scores, entries = forms.information.scores, forms.bound.entries
        weight = simplified(sp.Add(*(entries.get((own, v), 0) * grad_in(scores[v], y) for v in linear)), signs)
        weight = weight if _about_means(weight) == weight else 1 + simplified(_about_means(weight - 1), signs)
        weight = _by_group(weight, self._model)
        if holds(weight, [y, *self._model.parameters]) or size(weight) > 2 * MAX_SHOWN:
            return []
        c = sp.IndexedBase(write.names.kept(("weights", own), "c", "d", "e", "h"))[write.i]
        named = Named(c, sp.Add(*(write.row(term, bars=True) / write.n for term in sp.Add.make_args(weight))))
        origin = dict.fromkeys([y, *(v.symbol for v in linear)], sp.S.Zero)
        if any(scores[v].xreplace(origin) != 0 for v in linear):
            return []
        lines = [
            line(write.hat(own.symbol), "=", sp.Sum(named * write.row(y), write.rows)),
            line(c, "=", named.args[1]),
        ]
        centre = self._expectations.of(y)
        lines += [
            line(sp.Sum(named * write.row(grad_in(centre, v.symbol)), write.rows), "=", int(v == own)) for v in linear
        ]
        mean, variance = forms.expected(y, row=True), forms.variance(y, row=True)
        results = self._results(
            moments,
            [sp.Sum(named * mean.args[1], write.rows)],
            [sp.Sum(named**2 * variance.args[1], write.rows)],
        )
        reason = say(
            "The {} are independent, with {} and {}. So",
            write.row(y),
            *(line(known, "=", known.args[1]) for known in (mean, variance)),
        )
        opening = say("The estimate of {} is a sum of the observations with fixed weights:", write.plain(own.symbol))
        return [working_step(MOMENTS, "weights", opening, lines), self._step(moments, reason, results)]

    def _of_vector(self, moments: SamplingMoments) -> Step:
        forms, write, target = self._forms, self._write, moments.target
        variable = next(v for v in forms.params if v.symbol == target)
        if moments.variance is None:
            return self._step(moments, _UNWORKED["linear"])
        if by_matrices := self._of_least_squares(moments):
            return by_matrices
        score = write.total(
            mean_score(self._moments.distributions.maximum.recipe.objective, target, self._model.parameters)
        )
        total = AsMatrix(
            Named(
                sp.MatrixSymbol(
                    write.names.kept("total" if len(forms.params) == 1 else ("total", target), "U", "R", "Z"),
                    *score.shape,
                ),
                score,
            ),
            *score.shape,
        )
        inverse, information = forms.mean(moments.variance), forms.sample_block(variable, variable)
        name = sp.MatrixSymbol(write.names.kept("inverse", "B", "C", "M"), *inverse.shape)
        named = AsMatrix(Named(name, inverse), *inverse.shape)
        mean, spread = (
            AsMatrix(Expected(total), *score.shape),
            AsMatrix(Named(Covariance(total), information), *name.shape),
        )
        lines = [
            line(total, "=", score),
            line(name, "=", inverse),
            line(write.hat(target), "=", sp.MatAdd(write.plain(target), sp.MatMul(named, total))),
            *self._results(
                moments,
                [sp.MatAdd(write.plain(target), sp.MatMul(named, mean))],
                [sp.MatMul(named, spread, named), named],
            ),
        ]
        reason = say(
            "Let {} be the sample's score in {}. It is linear in that parameter, and zero at the estimate. Its mean "
            "is zero, and its covariance matrix is that parameter's part of the sample's information, {}. So",
            total,
            write.plain(target),
            sp.Inverse(name),
        )
        return self._step(moments, reason, lines)

    def _of_least_squares(self, moments: SamplingMoments) -> Step | None:
        """In the data matrices that the normal equations were written in."""
        write, w, (y, *others), given = self._write, moments.target, self._data, self._model.given
        if others or len(given) != 1 or not y.is_Symbol or given[0].name not in write.stacked:
            return None
        noise = self._expectations.variance(y)
        if self._expectations.of(y) != trace(product(transpose(w), given[0].symbol)) or varies(noise):
            return None
        w, noise = write.plain(w), write.plain(noise)
        design = sp.MatrixSymbol(write.stacked[given[0].name], write.n, w.rows)
        response, inverse = sp.MatrixSymbol(y.name, write.n, 1), sp.Inverse(sp.MatMul(design.T, design))
        mean, spread = sp.MatMul(design, w), sp.MatMul(noise, sp.Identity(write.n))
        reason = say(
            "The estimate {} is a fixed matrix times {}, where {} and {}. So",
            line(self._hat(moments), "=", sp.MatMul(inverse, design.T, response)),
            response,
            line(Expected(response), "=", mean),
            line(Covariance(response), "=", spread),
        )
        sandwich = sp.MatMul(inverse, design.T, AsMatrix(Bracketed(spread), write.n, write.n), design, inverse)
        lines = self._results(moments, [sp.MatMul(inverse, design.T, design, w)], [sandwich, sp.MatMul(noise, inverse)])
        return self._step(moments, reason, lines)

    def _of_squares(self, moments: SamplingMoments) -> list[Step]:
        """A mean square about the sample's mean, as that about the true mean less the square of their distance."""
        forms, write = self._forms, self._write
        estimate = self._moments.distributions.maximum.estimates.get(moments.target, moments.estimate)
        if not isinstance(estimate, Avg) or self._model.given or moments.name is not None:
            return []
        inner = estimate.body.atoms(Avg) or {
            mean for p, mean in self._moments.distributions.maximum.estimates.items() if estimate.has(p)
        }
        if len(inner) != 1 or not isinstance(centre := inner.pop(), Avg):
            return []
        u, true = centre.body, self._expectations.of(centre.body)
        if true is None or (spread := self._expectations.variance(u)) is None:
            return []

        def square(first: sp.Expr, second: sp.Expr) -> sp.Expr:
            gap = sp.MatAdd(first, -second) if is_matrix(u) else InOrder(first, -second)
            return sp.MatMul(gap, sp.Transpose(gap)) if is_matrix(u) else gap**2

        def expected(body: sp.Expr, value: sp.Expr) -> sp.Expr:
            named = Named(Expected(body), forms.mean(value))
            return AsMatrix(named, *body.shape) if is_matrix(u) else named

        if not is_matrix(u) and multiplied_out(estimate.body - (u - centre) ** 2) != 0:
            return []
        hats = [p for p, value in self._moments.distributions.maximum.estimates.items() if value == centre]
        bar = write.hat(hats[0]) if hats else forms.mean(centre)
        own, off = square(write.row(u), write.plain(true)), square(bar, write.plain(true))
        add = sp.MatAdd if is_matrix(u) else InOrder
        parts = expected(own, spread), expected(off, product(1 / forms.n, spread))
        plugged = add(forms.mean(spread), -forms.mean(product(1 / forms.n, spread)))
        mean, *variance = self._results(moments, [add(forms.over_sample(parts[0]), -parts[1]), plugged])
        opening = say(
            "For {}, write {} as {} and expand the square. Averaged over the sample, the cross term is minus twice "
            "the square of the second part, which leaves",
            self._hat(moments),
            add(write.row(u), -bar),
            InOrder(
                *(sign * Bracketed(add(side, -write.plain(true))) for sign, side in ((1, write.row(u)), (-1, bar)))
            ),
        )
        split = line(self._hat(moments), "=", add(forms.over_sample(own), -off))
        reason = say("The two expectations are the variances of one observation and of the mean {}:", bar)
        steps = [working_step(MOMENTS, "sum of squares", opening, [split]), self._step(moments, reason, [mean])]
        if variance and self._moments.of_scale(moments.target):
            by_pivot = self._of_chi_square(moments, with_mean=False)
            return [*steps, *self._chi_square.steps(MOMENTS), by_pivot]
        return steps + ([self._step(moments, "Squaring first, the same expansion gives", variance)] if variance else [])

    def _of_chi_square(self, moments: SamplingMoments, with_mean: bool = True) -> Step:
        forms, chi_square, found = self._forms, self._chi_square, self._moments.of_scale(moments.target)
        if found is None or found.power == 0 or holds(found.offset, self._model.parameters):
            return self._step(moments, "The moments follow from the gamma integral:")
        offset, power, v = forms.mean(found.offset), forms.mean(found.power), chi_square.symbol
        factor = forms.mean(found.part) * forms.mean(chi_square.multiple) ** -power
        first, second = chi_square.moment(power), chi_square.moment(2 * power)
        if power == 1:
            spread = Named(Variance(v), 2 * first.args[1])
            known = listing([line(moment, "=", moment.args[1]) for moment in (first, spread)])
        else:
            spread = InOrder(second, -(first**2))
            shown = (line(moment, "=", moment.args[1]) for moment in (first, second))
            r, k = (sp.Symbol(self._write.names.kept(("gamma integral", own), *own)) for own in ("rqm", "klj"))
            rule = line(Expected(v**r), "=", 2**r * sp.gamma(k / 2 + r) / sp.gamma(k / 2))
            known = say(
                "with {} degrees of freedom the density of {} is proportional to {}. The gamma integral then gives {}. "
                "Here {}",
                k,
                v,
                Factors(v ** (k / 2 - 1), sp.exp(-v / 2)),
                rule,
                listing([*shown][: len(self._results(moments))]),
            )
        lines = self._results(moments, [offset + factor * first], [times(factor**2, spread)])
        reason = say("Now {}, and {}. So", line(self._hat(moments), "=", offset + factor * v**power), known)
        return self._step(moments, reason, lines if with_mean else lines[1:])


_UNWORKED = {
    "mean": "Expectations add up over a sum, and so do the variances of independent observations:",
    "means": "Multiply out the sums. By independence, the expectation of each term is a product of moments of one "
    "observation. Adding them up,",
    "linear": "The sample's score is its information times the error of the estimate. A score has mean zero, and its "
    "variance is the information, so",
    "residuals": "The residuals are the errors less their projection on the fitted coefficients, each of which "
    "takes one degree of freedom. So",
}


def _by_group(weight: sp.Expr, model: FamilyModel) -> sp.Expr:
    """Its means are over all the groups, so they stay as they are."""
    masks = {mean: sp.Dummy(positive=True) for mean in outermost(weight, Statistic)}
    return model.by_group(weight.xreplace(masks)).xreplace({mask: mean for mean, mask in masks.items()})


def _about_means(expr: sp.Expr) -> sp.Expr:
    """With a mean square as a variance plus a squared mean, where that variance is there too."""
    means = expr.atoms(Avg)
    pairs = ((mean, Avg((mean.body - mean) ** 2)) for mean in means)
    return expr.xreplace({Avg(mean.body**2): spread + mean**2 for mean, spread in pairs if spread in means})


def _provided(forms: Forms, needs: Sequence[sp.Expr]) -> Prose:
    """n > 5 for n/2 - 5/2."""
    parts = [need.primitive()[1].as_coeff_Add() for need in needs]
    return say("for {}", listing([line(forms.mean(rest), ">", -number) for number, rest in parts])) if needs else ()
