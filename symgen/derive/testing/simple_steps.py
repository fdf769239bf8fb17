"""The sheet of a most powerful test: the lemma, the ratio, the critical region and the power."""

from collections.abc import Callable
from functools import partial
from operator import itemgetter

import sympy as sp

from symgen.algebra.averages import average, reaverage
from symgen.algebra.nodes import holds
from symgen.algebra.simplifying import with_one_logarithm
from symgen.derive.likelihood.statement import model_steps
from symgen.derive.result import Result
from symgen.derive.testing.hypothesis import without_constants
from symgen.derive.testing.simple import SimpleTest
from symgen.model.family import Family
from symgen.record.sheet import HYPOTHESES
from symgen.record.steps import Detail, Prose, Step, line, listing, result_step, say
from symgen.record.written import Probability

RATIO, TEST, POWER = "The likelihood ratio", "The test", "Power"


class SimpleSteps:
    """`planned` computes the threshold or the power, by that name."""

    def __init__(self, test: SimpleTest, planned: Callable[..., float]) -> None:
        self._test, self._planned = test, planned

    def all(self, family: Family) -> list[Step]:
        ratio = self._by_extreme() if any(self._test.model.moving_ends()) else self._by_sum()
        opening = [*model_steps(without_constants(self._test.write, family)), self._statement(), self._lemma()]
        return [*opening, *ratio, *self._test.region.steps(), *self._conclusion()]

    def _statement(self) -> Step:
        write = self._test.write
        null, other = (
            listing([line(write.plain(p), "=", write.plain(v)) for p, v in point.items()])
            for point in self._test.points
        )
        words = say(
            "We test the null hypothesis {}, that {}, against the alternative {}, that {}",
            self._test.h0,
            null,
            self._test.h1,
            other,
        )
        orders = [
            line(write.plain(high), ">" if self._test.sign(p) == 1 else "<", write.plain(self._test.points[0][p]))
            for p, high in self._test.points[1].items()
            if not high.is_number and self._test.sign(p)
        ]
        return Step(
            HYPOTHESES,
            "hypotheses",
            words + (say(", where {}.", listing(orders)) if orders else (".",)),
            detail=Detail.BRIEF,
        )

    def _lemma(self) -> Step:
        words = say(
            "Both hypotheses are simple. Write {} and {} for the likelihood of the sample under each. By the "
            "Neyman–Pearson lemma, the most powerful test of size {} rejects {} when their ratio is at least "
            "some {}, chosen so that this has probability {} under {}:",
            self._test.likelihood(0), self._test.likelihood(1), self._test.alpha, self._test.h0,
            self._test.k, self._test.alpha, self._test.h0,
        )  # fmt: skip
        return Step(RATIO, "lemma", words, (line(self._test.ratio, ">=", self._test.k),), detail=Detail.BRIEF)

    def _by_sum(self) -> list[Step]:
        model, write, slope = self._test.model, self._test.write, self._test.written_slope
        total, shown = self._test.written_sum, self._test.written_ratio
        under = (average(model.log_density, model.parameters).xreplace(point) for point in self._test.points)
        each = tuple(
            line(sp.log(self._test.likelihood(k)), "=", write.total(reaverage(mean))) for k, mean in enumerate(under)
        )
        relation = ">=" if self._test.side > 0 else "<="
        words = (
            say(
                "The coefficient of {} is {}, which is {}, so the ratio {} as that sum grows. ",
                total,
                slope,
                *(("positive", "rises") if self._test.side * self._test.turn > 0 else ("negative", "falls")),
            )
            if slope != 1
            else ("The ratio rises as the sum grows. ",)
        )
        words += say(
            "A ratio of at least {} is then the same as {}, for some constant {}.",
            self._test.k,
            line(self._test.written_statistic, relation, self._test.c),
            self._test.c,
        )
        return [
            Step(RATIO, "each", ("By independence, each log-likelihood is a sum over the sample:",), each),
            Step(
                RATIO,
                "logarithm",
                ("Subtract, and collect the terms that hold the data:",),
                (line(sp.log(self._test.ratio), "=", shown),),
            ),
            Step(RATIO, "monotone", words, detail=Detail.BRIEF),
        ]

    def _by_extreme(self) -> list[Step]:
        model, write, statistic = self._test.model, self._test.write, self._test.written_statistic
        ((variable, end),) = model.moving_ends()
        value = self._test.results.written(sp.exp(with_one_logarithm(self._test.log_ratio, model.signs))) ** write.n
        is_wider, edge = (
            self._test.side == end,
            write.plain(variable.space.end(end).xreplace(self._test.points[self._test.side != end])),
        )
        inside = (sp.Le if end > 0 else sp.Ge)(statistic, edge, evaluate=False)
        cases = sp.Piecewise((value, inside), (sp.oo if is_wider else 0, True), evaluate=False)
        words = say(
            "So the ratio never {} as {} grows, and a most powerful test rejects when {}, for some constant {}. "
            "Where the ratio is constant, any choice of the right size does equally well.",
            "falls" if self._test.side > 0 else "rises", statistic,
            line(statistic, ">=" if self._test.side > 0 else "<=", self._test.c), self._test.c,
        )  # fmt: skip
        opening = ("A likelihood is zero if any observation is outside its support, so",)
        return [
            Step(RATIO, "cases", opening, (line(self._test.ratio, "=", cases),)),
            Step(RATIO, "monotone", words, detail=Detail.BRIEF),
        ]

    def _conclusion(self) -> list[Step]:
        region, results, statistic, relation = (
            self._test.region,
            self._test.results,
            self._test.written_statistic,
            ">=" if self._test.side > 0 else "<=",
        )
        prompt: Prose = ("the statistic on which the most powerful test is based",)
        results.line(
            Result(
                "statistic",
                prompt,
                sp.Symbol(self._test.write.names.fresh("T", "S")),
                region.statistic,
                lambda _: None,
                shown=statistic,
                marking={"equivalence": "one-to-one"},
            )
        )
        event = (sp.Ge if self._test.side > 0 else sp.Le)(statistic, self._test.c, evaluate=False)
        names = {"threshold": self._test.c, "power": Probability(event, self._test.h1)}
        for key, name in names.items():
            function = partial(self._planned, key)
            prompt = say(f"the {key} of the most powerful test of size {self._test.significance:g}")
            results.line(
                Result(key, prompt, name, None, itemgetter(f"#{key}"), shown=getattr(region, key), function=function)
            )
        rule = line(statistic, relation, self._test.c if region.threshold is None else region.threshold)
        words = say(
            "{} The test that is most powerful for its size rejects {} when", region.size_words(), self._test.h0
        )
        steps = [result_step(TEST, "test", words, [rule, *region.size_lines()])]
        if (
            len(self._test.model.params) == 1
            and not holds(region.statistic, [*self._test.points[1].values()])
            and (order := self._test.sign(self._test.model.parameters[0]))
            and self._test.is_monotone()
        ):
            theta, null = self._test.write.plain(self._test.model.parameters[0]), self._values_under(0)[0]
            words = say(
                "The test does not depend on the value under {}, only on its side of {}. So it is uniformly most "
                "powerful against {}. As the ratio is monotone in the statistic, the same holds with the null "
                "hypothesis {}.",
                self._test.h1, null, line(theta, ">" if order > 0 else "<", null),
                line(theta, "<=" if order > 0 else ">=", null),
            )  # fmt: skip
            steps.append(Step(TEST, "uniformly", words, detail=Detail.BRIEF))
        if region.power is not None:
            reason = say(
                "The power is the probability of rejecting when {} is true. {}", self._test.h1, region.power_words()
            )
            steps.append(results.box(POWER, reason, results.by_key["power"]))
        return steps + ([Step(POWER, "remarks", region.remarks())] if region.remarks() else [])

    def _values_under(self, which: int) -> sp.Tuple:
        return sp.Tuple(*(self._test.write.plain(self._test.points[which][p]) for p in self._test.model.parameters))
