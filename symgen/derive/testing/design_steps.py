"""The end of a most powerful test's sheet: its numbers, its decision on any data, and its power curve."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import sympy as sp

from symgen.derive.substitution import Substitution, to_six_digits
from symgen.derive.tables import axis_name
from symgen.derive.testing.design import Decision, Planner, TestDesign
from symgen.derive.testing.regions import (
    CountRegion,
    GammaRegion,
    NormalRegion,
    SimulatedRegion,
)
from symgen.derive.testing.simple import MOST_DRAWS, SIMULATED, SimpleTest
from symgen.derive.testing.single import single_steps
from symgen.record.sheet import Plot, Series, Table
from symgen.record.steps import Detail, Line, Step, as_number, equal, in_brief, line, listing, say
from symgen.record.written import Call, InOrder, Probability, Ratio
from symgen.verify.boxes import Reference
from symgen.verify.evaluate import value_of

NUMBERS = "In numbers"


class DesignSteps:
    def __init__(self, test: SimpleTest) -> None:
        self._test, self._planner = test, Planner(test)

    def blocks(
        self, n: Any, values: Mapping[str, Any], decision: Decision | None, threshold: Any = None
    ) -> list[Step | Table | Plot]:
        write, region, evaluate = self._test.write, self._test.region, self._planner.evaluator(n, values)
        design, statistic, unstated = (
            self._planner.design(n, values, threshold),
            self._test.written_statistic,
            self._planner.unstated(values),
        )
        facts = [line(write.n, "=", as_number(n))]
        facts += [line(self._test.alpha, "=", sp.Float(self._test.significance))] if threshold is None else []
        facts += [
            line(write.plain(v.symbol), "=", as_number(evaluate(0, v.symbol)))
            for v in self._test.model.known
            if v.name not in unstated
        ]
        is_simulated = isinstance(region, SimulatedRegion)

        def rounded(value: float) -> sp.Expr:
            return as_number(float(f"{value:.{3 if is_simulated else 4}g}") if value % 1 else value)

        if design.size == 0 and threshold is None:
            words = say(
                "With {}, the outcomes with the most extreme ratio are together too likely under {}. The most powerful "
                "test rejects on only a part of them, chosen at random or in any other way to have the right size. "
                "The test that treats them all alike, which is used below, never rejects.",
                listing(facts),
                self._test.h0,
            )
        else:
            cut = rounded(design.threshold)
            if is_simulated:  # The threshold may be a value with mass, which rounding must not leave out.
                unit = self._test.side * 10.0 ** (np.floor(np.log10(abs(design.threshold) or 1)) - 3)
                cut = as_number(np.floor(design.threshold / unit + 1e-6) * unit)
            rule = line(statistic, ">=" if self._test.side > 0 else "<=", cut)
            words = say(
                "With {}, the test rejects when {}. Its size is {}{}",
                listing(facts),
                rule,
                rounded(round(design.size, 12)),
                () if unstated else say(", and its power is {}", rounded(design.power)),
            )
            words += (
                f", as estimated from {min(SIMULATED, MOST_DRAWS // n):,} simulated samples." if is_simulated else ".",
            )
        if region.is_discrete and threshold is None and design.size < self._test.significance * (1 - 1e-9):
            edge = design.threshold - self._test.side
            null, other = (region.distribution(partial(evaluate, which)).pmf(edge) for which in (0, 1))
            chance = (self._test.significance - design.size) / null
            words += say(
                " Rejecting also with probability {} when the sum is {} brings the size to {}{}.",
                rounded(chance),
                rounded(edge),
                sp.Float(self._test.significance),
                () if unstated else say(", and the power to {}", rounded(design.power + chance * other)),
            )
        blocks: list[Step | Table | Plot] = [Step(NUMBERS, "numbers", words, detail=Detail.BRIEF)]
        alone: Any = None
        if design.size and not self._test.model.given:
            alone = n == 1 and single_steps(self._test, facts, values, design, threshold is None)
            blocks = [*alone] if alone else blocks + self._worked(facts, design, threshold is None)
        if decision:
            blocks += [] if alone else self._p_value(decision, evaluate, rounded)
            words = say(
                f"{{}} we {'' if decision.reject else 'do not '}reject {{}}.",
                say("The data give the p-value {}. So", rounded(decision.p_value))
                if alone
                else f"The statistic is {'' if decision.reject else 'not '}in the critical region, so",
                self._test.h0,
            )
            blocks.append(Step(NUMBERS, "decision", words, detail=Detail.BRIEF))
        return blocks + (
            [] if is_simulated or self._test.model.given or not design.size else [self._power_curve(evaluate, design)]
        )

    def _p_value(self, decision: Decision, evaluate: Any, rounded: Callable[[float], sp.Expr]) -> list[Step]:
        test, seen = self._test, to_six_digits(decision.statistic)
        event = (sp.Ge if test.side > 0 else sp.Le)(test.written_statistic, seen, evaluate=False)
        words, lines, forms = say("The data give {}. ", line(test.written_statistic, "=", seen)), [], []
        if isinstance(test.region, NormalRegion):
            null, z = test.region.distribution(partial(evaluate, 0)), test.region.z.base.label
            centre, spread = map(to_six_digits, (null.mean(), null.std()))
            words += say("Under {} that has the mean {} and the standard deviation {}. ", test.h0, centre, spread)
            standard = to_six_digits((decision.statistic - null.mean()) / null.std())
            lines = [line(z, "=", Ratio(InOrder(seen, -centre) if centre else seen, spread), "=", standard)]
            below = Call(sp.Symbol("Phi"), sp.Tuple(standard), sp.Tuple())
            forms = [InOrder(sp.S.One, -below) if test.side > 0 else below]
        words += say("The p-value is the probability under {} of a value at least as extreme:", test.h0)
        lines.append(equal(Probability(event, test.h0), *forms, rounded(decision.p_value)))
        return [Step(NUMBERS, "decision", words, tuple(lines), detail=Detail.BRIEF)]

    def _worked(self, facts: list[Line], design: TestDesign, is_at_level: bool) -> list[Step]:
        test, region = self._test, self._test.region
        numbers: dict[Any, Any] = {own.terms[0]: own.terms[1] for own in facts} | {test.c: as_number(design.threshold)}
        event = (sp.Ge if test.side > 0 else sp.Le)(test.written_statistic, numbers[test.c], evaluate=False)
        size, power = (Probability(event, hypothesis) for hypothesis in (test.h0, test.h1))
        if isinstance(region, CountRegion):
            lines = [
                line(
                    name, "=", in_brief(region.tail(k)).xreplace(numbers), *(() if np.isnan(v) else ("=", as_number(v)))
                )
                for k, (name, v) in enumerate(((size, design.size), (power, design.power)))
            ]
            return [Step(NUMBERS, "tails", ("The size and the power are the sums",), tuple(lines))]
        values = {name.name: float(value) for name, value in numbers.items()} | region.quantiles | {power: design.power}
        lines = [line(name, "=", own) for name, own in ((test.c, region.threshold), (power, region.power)) if own]
        if not is_at_level:  # The formulas are in the level, which is now the size.
            lines, values = lines[1:], values | {test.alpha.name: design.size}
        return Substitution(test.write, values, [test.alpha]).steps(
            NUMBERS, "In the formulas above,", lines
        ) + self._in_chi_square(power, values, design)

    def _in_chi_square(self, name: sp.Expr, values: Reference, design: TestDesign) -> list[Step]:
        if not isinstance(region := self._test.region, GammaRegion) or np.isnan(design.power):
            return []
        event = sp.S(region.power).args[0]
        freedom, bound = (as_number(float(value_of(own, values))) for own in (event.lhs.indices[0], event.rhs))
        chance = Probability(event.func(event.lhs.base[freedom], bound, evaluate=False))
        return [Step(NUMBERS, "power", ("The power is",), (line(name, "=", chance, "=", as_number(design.power)),))]

    def size_steps(self, power: float, n: int, values: Mapping[str, Any]) -> list[Step]:
        """How the least sample with this power is found."""
        test, region, evaluate = self._test, self._test.region, self._planner.evaluator(n, values)
        if isinstance(region, NormalRegion):
            known = {v.name: evaluate(0, v.symbol) for v in test.model.known}
            levels = {test.alpha.name: test.significance, region.beta.name: round(1 - power, 12)}
            numbers = Substitution(test.write, known | levels | region.quantiles)
            lead = say("A power of {} needs {} to be at least", as_number(power), test.write.n)
            if steps := numbers.steps(
                NUMBERS, lead, [line(sp.Symbol(test.write.n.name + "_min"), "=", region.least_size)]
            ):
                return [
                    *steps,
                    Step(
                        NUMBERS, "size", say("Rounding up, take {}.", line(test.write.n, "=", n)), detail=Detail.BRIEF
                    ),
                ]
        words = say(
            "Trying each size in turn, the least with a power of {} is {}.",
            as_number(power),
            line(test.write.n, "=", n),
        )
        return [Step(NUMBERS, "size", words, detail=Detail.BRIEF)]

    def _power_curve(self, evaluate: Any, design: TestDesign) -> Plot:
        ((theta, variable),) = zip(self._test.model.parameters, self._test.model.params, strict=True)
        null, other = evaluate(0, theta), evaluate(1, theta)
        low, high = (evaluate(0, end) for end in (variable.space.low, variable.space.high))

        def power(at: float) -> float:
            return self._planner.tail(
                self._test.region.distribution(partial(evaluate, {theta: sp.Float(at)})), design.threshold
            )

        marks = Series("points", "the two hypotheses", [null, other], [design.size, design.power])
        if np.isnan(design.power):
            marks = Series("points", "the null hypothesis", [null], [design.size])
            further = (at for at in null + (other - null) * np.geomspace(1e-4, 1e4, 65) if low < at < high)
            other = next((at for at in further if power(at) > 0.7), other)
        points = [at for at in null + (other - null) * np.linspace(-0.4, 2, 49) if low < at < high]
        series = (Series("line", "power function", points, [*map(power, points)]), marks)
        caption = say(
            "The probability of rejecting {}, as a function of {}.", self._test.h0, self._test.write.plain(theta)
        )
        return Plot(NUMBERS, caption, axis_name(self._test.write, theta.name), "probability of rejecting", series)
