"""A most powerful test on one continuous observation, whose region and power need only the two densities."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import sympy as sp

from symgen.algebra.calculus import derivative
from symgen.algebra.integrals.cumulative import cumulative_of
from symgen.algebra.masses import ScalarDensity
from symgen.algebra.roots import invert
from symgen.algebra.spaces import SIDES
from symgen.derive.testing.design import Planner, TestDesign
from symgen.derive.testing.regions import DISTRIBUTION, NormalRegion, SumRegion
from symgen.derive.testing.simple import SimpleTest
from symgen.derive.testing.simple_steps import POWER, RATIO, TEST
from symgen.record.steps import Detail, Line, Step, as_number, equal, line, listing, result_step, say
from symgen.record.written import Probability
from symgen.runtime.errors import require
from symgen.solve.integrate.expectation.distribution import density_of
from symgen.verify.compiled import agree
from symgen.verify.evaluate import value_of

_RULE = "one observation"
_LEVEL = sp.Dummy(real=True)


def _monotone(test: SimpleTest, values: Mapping[str, Any]) -> tuple[sp.Expr, int, sp.Expr] | None:
    """The statistic of one observation, its direction and its inverse. A normal one is standardised, as at any size."""
    model, region, (variable, *others) = test.model, test.region, test.model.data
    if others or model.given or variable.space.discrete or Planner(test).unstated(values):
        return None
    if not isinstance(region, SumRegion) or isinstance(region, NormalRegion):
        return None
    term = region.summand.term
    way = model.signs.of(derivative(term, variable.symbol))
    return (term, way, end) if way and (end := invert(term, _LEVEL, variable.symbol, model.signs)) is not None else None


def on_the_statistic(test: SimpleTest, n: Any, values: Mapping[str, Any], threshold: Any) -> Any:
    """A sheet for one observation states its region in that observation, and so takes its threshold."""
    if n != 1 or not isinstance(threshold, Real) or not (found := _monotone(test, values)):
        return threshold
    variable, evaluate = test.model.data[0], Planner(test).evaluator(n, values)
    low, high = (evaluate(0, variable.space.end(side)) for side in SIDES)
    require(low < float(threshold) < high, f"The threshold {threshold} is not inside the support, {variable.space}.")
    return evaluate(0, found[0].xreplace({variable.symbol: sp.Float(threshold)}))


def single_steps(
    test: SimpleTest, facts: Sequence[Line], values: Mapping[str, Any], design: TestDesign, is_at_level: bool
) -> list[Step]:
    """None unless the ratio is monotone in the observation."""
    if not (monotone_statistic := _monotone(test, values)):
        return []
    write, model, variable, (_, way, end) = test.write, test.model, test.model.data[0], monotone_statistic
    constants = {own.terms[0]: sp.nsimplify(own.terms[1], rational=True) for own in facts}

    def under(which: int, expr: sp.Expr) -> sp.Expr:
        return write.plain(expr.xreplace(test.points[which])).xreplace(constants)

    x, space, is_upper = write.plain(variable.symbol), variable.space.map(write.plain), way == test.side
    cut, densities = (
        float(under(0, end.xreplace({_LEVEL: sp.Float(design.threshold)}))),
        [under(k, density_of(model)) for k in (0, 1)],
    )
    scalars = tuple(v.symbol for v in model.params + model.known)
    spaces = tuple(model.signs.spaces[own] for own in scalars)
    found = cumulative_of(ScalarDensity(model.log_density, variable.symbol, variable.space, scalars, spaces))

    def chance(which: int, bound: sp.Expr, value: float) -> Any:
        event = (sp.Ge if is_upper else sp.Le)(x, bound, evaluate=False)
        area = sp.Integral(densities[which], (x, *((bound, space.high) if is_upper else (space.low, bound))))
        closed = [under(which, found.above if is_upper else found.below)] if found else []
        for tail in closed:
            agree(float(value_of(tail, {x.name: cut})), value, "tail", 1000)
        terms = [tail.xreplace({x: test.c}) for tail in closed]
        return equal(Probability(event, (test.h0, test.h1)[which]), area, *terms, as_number(value))

    side = ">=" if is_upper else "<="
    monotone = say(
        "This {} as {} grows. So a ratio of at least {} is the same as {}, for some constant {}.",
        "rises" if is_upper else "falls", x, test.k, line(x, side, test.c), test.c,
    )  # fmt: skip
    ratio = line(test.ratio, "=", sp.powsimp(densities[1] / densities[0]))
    power = say(
        "The power is the probability of rejecting when {} is true. With {},",
        test.h1,
        line(test.c, "=", as_number(cut)),
    )
    size, region = chance(0, test.c, design.size), line(x, side, as_number(cut))
    opening = say("The size is the probability of that under {}.", test.h0)
    at_level = [
        Step(TEST, _RULE, (*opening, " Set it to the level:"), (size,), detail=Detail.BRIEF),
        result_step(TEST, _RULE, say("Solve for {}. The test rejects {} when", test.c, test.h0), [region]),
    ]
    given = say("We are given {}, so the test rejects when {}. ", line(test.c, "=", as_number(cut)), region)
    as_given = [result_step(TEST, _RULE, given + opening, [size])]
    return [
        Step(
            RATIO,
            _RULE,
            say("Here {}. With one observation, the ratio is that of the two densities:", listing(facts)),
            (ratio,),
            detail=Detail.BRIEF,
        ),
        Step(RATIO, _RULE, monotone, detail=Detail.BRIEF),
        *(at_level if is_at_level else as_given),
        result_step(POWER, _RULE, power, [chance(1, test.c, design.power)]),
    ]


def in_place_of_sums(blocks: Sequence[Any]) -> list[Any]:
    """Where the sheet has the steps for one observation, they replace those for a sum."""
    if not (single := [block for block in blocks if getattr(block, "rule", "") == _RULE]):
        return [*blocks]
    lemma = next(k for k, block in enumerate(blocks) if block.rule == "lemma")
    rest = (block for block in blocks[lemma:] if block.section not in (RATIO, DISTRIBUTION, TEST, POWER))
    uniformly = [block for block in blocks if getattr(block, "rule", "") == "uniformly"]
    return [*blocks[: lemma + 1], *single[:-1], *uniformly, single[-1], *rest]
