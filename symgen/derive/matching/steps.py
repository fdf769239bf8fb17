"""The sheet of the method of moments."""

from dataclasses import replace
from functools import partial
from operator import methodcaller
from typing import Any

import sympy as sp

from symgen.algebra.calculus import derivative
from symgen.algebra.integrals.matching import integrand_of
from symgen.algebra.nodes import holds
from symgen.algebra.roots import by_function
from symgen.algebra.simplifying import simplified
from symgen.algebra.tidy import factored, shortest, upright
from symgen.derive.bayes.display import product_form
from symgen.derive.bayes.results import in_order
from symgen.derive.information.expectation_steps import expectation_steps, letters_explained
from symgen.derive.likelihood.statement import model_steps
from symgen.derive.matching.equations import ORDINALS, MomentEquations
from symgen.derive.result import Result
from symgen.record.steps import Detail, Line, Prose, Step, equal, line, listing, result_step, say, working_step
from symgen.record.written import Evaluated, Expected, InOrder, Variance, times
from symgen.solve.integrate.expectation.distribution import density_of
from symgen.solve.matching import SolvedEquation
from symgen.verify.boxes import Reference
from symgen.verify.means import mean_by_quadrature, variance_by_quadrature

POPULATION, EQUATIONS, RESULT = "Moments of the distribution", "Matching the moments", "Result"
SAMPLING, EXISTENCE = "Bias and variance", "Cautions"
_PLAIN = ("expectation by sum", "expectation by antiderivative")
"""Steps that would only repeat the moments."""
_COUNTS = ("no", "one", "two", "three", "four")


class MatchingSteps:
    def __init__(self, matched: MomentEquations) -> None:
        self._matched, self._write = matched, matched.write

    def all(self) -> list[Step]:
        steps = [*model_steps(self._write), *self._population(), *self._matching(), self._result()]
        return [*steps, *self._sampling(), *self._existence()]

    def _population(self) -> list[Step]:
        write, x, (variable,), results = self._write, self._matched.x, self._matched.model.data, self._matched.results
        space, density, lines = variable.space.map(write.plain), write.plain(density_of(self._matched.model)), []
        unworked: list[sp.Expr] = []
        for order in range(1, max(self._matched.raw) + 1):
            if (moment := self._matched.raw.get(order) or self._matched.expectations.of(x**order)) is None:
                continue
            power, limits = write.plain(x) ** order, (write.plain(x), space.low, space.high)
            body = sp.powsimp(power * density, combine="exp")
            total = [(sp.Sum if space.discrete else sp.Integral)(body, limits)] if space.step in (None, 1) else []
            worked, note = self._integrated(order)
            prompt = say("the expectation of {}", power)
            reference = partial(self._mean_of, lambda points, order=order: points**order)
            result = Result(f"moment_{order}", prompt, Expected(power), moment, reference, working=(*total, *worked))
            own = results.line(result, note)
            how = [] if worked else expectation_steps(write, self._matched.expectations, [x**order])
            if any(step.rule not in _PLAIN for step in how):
                unworked.append(x**order)
            else:
                lines.append(own)
        count, narrowed = (
            len(self._matched.raw),
            zip(self._matched.checker.model.params, self._matched.model.params, strict=True),
        )
        needs = [line(write.plain(v.symbol), ">", v.space.low) for v, declared in narrowed if v.space != declared.space]
        needed = (
            "is one parameter, so one moment is"
            if count == 1
            else f"are {_COUNTS[count]} parameters, so {_COUNTS[count]} moments are"
        )
        reason = say(f"There {needed} needed.")
        reason += (
            (" A moment that tells nothing new about the parameters is passed over.",)
            if count < max(self._matched.raw)
            else ()
        )
        reason += say(" For the moments to be finite, suppose that {}.", listing(needs)) if needs else ()
        steps = [working_step(POPULATION, "moments", reason, lines, Detail.BRIEF)]
        steps += [
            replace(step, section=POPULATION, detail=Detail.BRIEF)
            for step in expectation_steps(write, self._matched.expectations, unworked)
        ]
        if 1 in self._matched.raw and 2 in self._matched.raw:
            name, working = Variance(write.plain(x)), Expected(write.plain(x) ** 2) - Expected(write.plain(x)) ** 2
            value = self._matched.equations[1][0]
            variance = Result(
                "variance",
                say("the variance of {}", write.plain(x)),
                name,
                value,
                partial(variance_by_quadrature, self._matched.checker),
            )
            steps.append(
                Step(
                    POPULATION,
                    "variance",
                    ("The variance is therefore",),
                    (results.line(replace(variance, working=(working,))),),
                )
            )
        return steps + letters_explained(POPULATION, self._matched.raw.values())

    def _integrated(self, order: int) -> tuple[list[sp.Expr], Prose]:
        """A moment's integral by its antiderivative, if it is one of powers, or else by an integral identity."""
        write, x, space, signs = (
            self._write,
            self._matched.x,
            self._matched.model.data[0].space,
            self._matched.expectations.signs,
        )
        if space.discrete:
            return [], ()
        parts = sp.Add.make_args(sp.expand(x**order * density_of(self._matched.model)))
        terms = [
            (sp.powsimp(part.xreplace({x: 1})), simplified(x * derivative(part, x) / part, signs)) for part in parts
        ]
        if all(not holds(k, [x]) and k != -1 for _, k in terms):
            weights = {k + 1: sp.Add(*(c for c, own in terms if own == k)) for _, k in terms}
            weights = {k: shortest(c, sp.factor(c)) for k, c in weights.items()}
            primitive = sp.Add(*(write.plain(c * x**k / k) for k, c in weights.items()))
            return [Evaluated(primitive, write.plain(x), write.plain(space.low), write.plain(space.high))], ()
        found = (
            integrand_of(self._matched.model.log_density + order * sp.log(x), x, space, signs)
            if signs.of(x) == 1
            else None
        )
        if found is None:
            return [], ()
        note = say(f"{found.NAME} integral") + (say(" in {}", write.plain(found.inner)) if found.inner != x else ())
        return [in_order(*(product_form(write, part) for part in (found.outside, found.log_normaliser)))], note

    def _mean_of(self, function: Any, values: Reference) -> float | None:
        return mean_by_quadrature(self._matched.checker, values, function)

    def _matching(self) -> list[Step]:
        write, lines = self._write, []
        for left, right in self._matched.equations:
            statistic = right.xreplace(self._matched.statistics)
            spelt = write.mean(statistic, bars=right.is_Pow)
            write.mean(statistic, bars=True)  # The mean's bar is brought in.
            lines.append(line(write.plain(left), "=", write.plain(right), "=", spelt))
        words = "Set each equal to the same moment of the sample" if lines[1:] else "Set it equal to the sample's"
        if any(right.is_Pow for _, right in self._matched.equations):
            words += ". Once the means agree, matching the second moments is the same as matching the variances"
        steps = [Step(EQUATIONS, "equations", (f"{words}:",), tuple(lines), detail=Detail.BRIEF)]
        for k, stage in enumerate(self._matched.stages):
            name, sides = write.plain(stage.unknown), (write.plain(stage.left), "=", write.plain(stage.right))
            shown = [line(*sides)] if stage.left != self._matched.equations[k][0] else []
            which = f"the {ORDINALS[k]}" if lines[1:] else "this"
            if stage.value is None:
                reason = say(f"Put that into {which} equation:") if shown else ()
            else:
                reason = say(
                    f"Put that into {which}, and solve for {{}}:" if shown else f"Solve {which} for {{}}:", name
                )
                shown += self._cleared(stage)
                note = say("the root in the range of {}", name) if stage.is_chosen else ()
                shown.append(line(name, "=", write.plain(stage.value), note=note))
            is_idle = stage.left == stage.unknown or (not lines[1:] and len(shown) == 1)
            steps += [Step(EQUATIONS, "solve", reason, tuple(shown))] if reason and not is_idle else []
        return steps

    def _cleared(self, stage: SolvedEquation) -> list[Line]:
        """The equation without its denominator, where that holds the unknown."""
        above, below = sp.fraction(factored(stage.left))
        if not (holds(below, [stage.unknown]) and (holds(above, [stage.unknown]) or below.has(sp.Add))):
            return []
        plain = self._write.plain
        return [
            line(
                plain(upright(above, self._matched.signs)),
                "=",
                times(plain(stage.right), plain(below)),
                note=say("multiply by {}", plain(below)),
            )
        ]

    def _result(self) -> Step:
        write, hats, results = self._write, self._matched.model.parameters, self._matched.results
        lines = [line(write.mean(stage.left, hats), "=", write.plain(stage.right)) for stage in self._matched.open]
        for parameter in hats:
            value, name = self._matched.closed.get(parameter), parameter.name
            result = Result(
                f"estimate:{name}",
                say("the method-of-moments estimate of {}", write.plain(parameter)),
                write.hat(parameter),
                value,
                methodcaller("get", write.hat(parameter).name),
                hats,
                function=lambda data, /, _name=name, **values: self._matched.estimator.fit(data, **values).params[
                    _name
                ],
                marking={"fit": self._matched.searched} if self._matched.open else {},
            )
            shown = results.line(result)
            lines += [] if value is None else [shown]
        if self._matched.open:
            names = listing([write.hat(stage.unknown) for stage in self._matched.open])
            reason = say("No closed form is found for {}, which is computed numerically. The estimates satisfy", names)
        else:
            opening = (
                "Putting each back, the"
                if self._matched.stages[0].value != self._matched.closed[self._matched.stages[0].unknown]
                else "The"
            )
            opening = opening if hats[1:] else "The"
            reason = (f"{opening} method-of-moments {'estimates are' if hats[1:] else 'estimate is'}",)
        return result_step(RESULT, "result", reason, lines)

    def _sampling(self) -> list[Step]:
        """For one parameter. The estimate is a function of one mean, so the delta method gives its variance."""
        (theta, *others), write, n = self._matched.model.parameters, self._write, self._matched.results.n
        (order, moment), *_ = self._matched.raw.items()
        spread = None if others else self._matched.expectations.variance(self._matched.x**order)
        hat, mark = write.hat(theta), write.plain(self._matched.equations[0][1])
        if spread is None:
            return []
        slope, power = simplified(derivative(moment, theta), self._matched.signs), write.plain(self._matched.x) ** order
        variance = simplified(spread / slope**2, self._matched.signs) / n

        def reference(values: Reference) -> float | None:
            step = 1e-4 * (abs(values[theta.name]) or 1)
            low, mean, high = (
                self._mean_of(lambda points: points**order, {**values, theta.name: values[theta.name] + k * step})
                for k in (-1, 0, 1)
            )
            own = None if None in (low, mean, high) else self._mean_of(lambda t: (t**order - mean) ** 2, values)
            return own and own * (2 * step / (high - low)) ** 2 / values[write.n.name]  # type: ignore[operator]

        is_linear = not holds(slope, [theta])
        prompt = say(f"the {'' if is_linear else 'large-sample '}variance of the moment estimate {{}}", hat)
        result = Result(f"estimator_variance:{theta.name}", prompt, Variance(hat), variance, reference)
        of_mean = line(Variance(mark), "=", Variance(power) / write.n, "=", self._matched.results.written(spread / n))
        square = self._matched.expectations.of(self._matched.x ** (2 * order))
        of_one = line(
            Variance(power), "=", InOrder(Expected(power**2), -(Expected(power) ** 2)), "=", write.plain(spread)
        )
        opening = say(
            "In the same way as above, {}. The observations are independent, so {} and",
            line(Expected(power**2), "=", write.plain(square)),
            line(Expected(mark), "=", write.plain(moment)),
        )
        if is_linear:
            linear = write.plain(self._matched.closed[theta]).xreplace({mark: Expected(mark)})
            reason = say(
                "The estimate is linear in {}, so it is unbiased, {}. Its mean squared error is therefore its "
                "variance:",
                mark,
                equal(Expected(hat), linear, write.plain(theta)),
            )
            last = self._matched.results.box(SAMPLING, reason, result)
        else:
            reason = say(
                "By the law of large numbers the estimate is consistent. The expectation of {} has the derivative {} "
                "in {}. By the delta method, the estimate is approximately normal for large {}, and its variance is "
                "that of {} over the square of this derivative:",
                mark, write.plain(slope), write.plain(theta), write.n, mark,
            )  # fmt: skip
            last = self._matched.results.box(SAMPLING, reason, result)
            last = replace(last, lines=(replace(last.lines[0], relations=("approx",)),))
        return [Step(SAMPLING, "mean", opening, (of_one, of_mean)), last]

    def _positive(self, margin: sp.Expr) -> Line:
        """As a bound on a sample moment, where it is linear in one."""
        write, marks = self._write, [mark for mark in self._matched.statistics if margin.has(mark)]
        terms = by_function(margin, marks[0]) if len(marks) == 1 else {}
        if terms and terms.keys() <= {sp.S.One, marks[0]} and (sign := self._matched.signs.of(terms[marks[0]])):
            bound = -terms.get(sp.S.One, sp.S.Zero) / terms[marks[0]]
            return line(write.plain(marks[0]), ">" if sign > 0 else "<", write.plain(bound))
        less, more = sp.sift(sp.Add.make_args(margin), lambda term: term.could_extract_minus_sign(), binary=True)
        return line(write.plain(sp.Add(*more)), ">", write.plain(-sp.Add(*less)))

    def _existence(self) -> list[Step]:
        write, steps = self._write, []
        if margins := [margin for margin in self._matched.margins if not margin.is_Pow]:
            lines = [self._positive(margin) for margin in margins]
            steps.append(
                Step(
                    EXISTENCE,
                    "condition",
                    say("The result lies strictly inside the parameter space only if {}.", listing(lines)),
                )
            )
        if any(self._matched.model.moving_ends()):
            words = "The support depends on the parameters, and the fitted support may leave out some observations."
            steps.append(Step(EXISTENCE, "support", (words,)))
        if whole := [write.hat(v.symbol) for v in self._matched.model.params if v.space.discrete]:
            steps.append(
                Step(
                    EXISTENCE,
                    "whole",
                    say("The estimate {} need not be a whole number, and in practice is rounded.", listing(whole)),
                )
            )
        return steps
