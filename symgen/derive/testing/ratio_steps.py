"""A test's sheet, from the hypotheses to the likelihood ratio."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import sympy as sp

from symgen.algebra.indexed import free_indices
from symgen.algebra.nodes import Greatest, Least, holds, size
from symgen.derive.likelihood.gradient import lagrangian_steps
from symgen.derive.likelihood.statement import model_steps
from symgen.derive.likelihood.steps import likelihood_steps
from symgen.derive.mle import MaximumLikelihood
from symgen.derive.result import Result
from symgen.derive.testing.hypothesis import EQUAL, without_constants
from symgen.derive.testing.maxima import MAX_SHOWN, RELATIONS, Maxima
from symgen.model.family import Family
from symgen.record.sheet import HYPOTHESES
from symgen.record.steps import Detail, Line, Prose, Step, as_number, in_brief, line, listing, rewritten, say
from symgen.record.written import MatrixSum, MaxOver, Named
from symgen.solve.maximise.problem import RESULT, SOLUTION
from symgen.verify.compiled import agree
from symgen.verify.evaluate import value_of

FULL, NULL = "The unrestricted maximum", "The maximum under the null hypothesis"
RATIO = "The likelihood ratio"


def statement_steps(test: Maxima, family: Family) -> list[Step]:
    write, model, lines = test.write, test.model, []
    new = [v for v in model.known if v.name not in family.known and v.name not in test.family.values]
    for parameter, value in test.statistics.null.items():
        name, is_common = write.plain(parameter), test.hypothesis.values[parameter.name] == EQUAL
        words = say("the {} are all equal", name) if is_common else line(name, "=", write.plain(value))
        if free_indices(parameter) and not is_common:
            words = say("{} for every {}", words, listing([*map(write.plain, free_indices(parameter))]))
        lines.append(words)
    is_single = len(lines) == 1 and isinstance(lines[0], Line) and not free_indices(next(iter(test.statistics.null)))
    other = replace(lines[0], relations=(RELATIONS[test.side],)) if is_single else "this is not so"  # type: ignore[type-var]
    words = say(
        "We test the null hypothesis {}, that {}, against the alternative {}, that {}.",
        test.h0,
        listing(lines),
        test.h1,
        other,
    )
    if new:
        words += say(f" Here {{}} {'are' if new[1:] else 'is'} given.", listing([write.whole(v.symbol) for v in new]))
    if numbers := [v for v in model.known if v.name not in family.known and v not in new and not v.shape]:
        values = (
            line(write.plain(v.symbol), "=", as_number(np.asarray(test.family.values[v.name]).item())) for v in numbers
        )
        words += say(" Here {}.", listing([*values]))
    stated = sp.Tuple(*test.statistics.null, *test.statistics.null.values())
    if free := [write.whole(v.symbol) for v in model.params if not holds(stated, [v.symbol])]:
        words += say(f" Under both, {{}} {'are' if free[1:] else 'is'} unknown.", listing(free))
    steps = likelihood_steps(write, test.full.maximum.recipe.objective)
    return [
        *model_steps(without_constants(write, family)),
        Step(HYPOTHESES, "hypotheses", words, detail=Detail.BRIEF),
        *steps,
    ]


def estimate_steps(test: Maxima) -> list[Step]:
    def solution(derivation: MaximumLikelihood, section: str) -> Iterator[Step]:
        steps = lagrangian_steps(derivation.write, derivation.maximum.recipe.objective)
        steps += [step for step in derivation.maximum.steps if step.section in (SOLUTION, RESULT)]
        return (replace(step, section=section) for step in steps)

    steps = [replace(step, boxed=False) for step in solution(test.full, FULL)]
    if not test.null:
        return steps
    write, null = test.write, test.null
    is_marked = (
        "A subscript 0 marks an estimate under {}, where" if test.restricted or null.maximum.equations else "Under {},"
    )
    opening = say(is_marked + " the log-likelihood is", test.h0)
    for letter in test.common.values():
        opening = say("Write {} for the common value. {}", sp.Symbol(letter), opening)
    ell = line(
        null.write.call(write.ell, null.write.model.parameters),
        "=",
        null.write.total(null.maximum.recipe.objective),
    )
    own = [rewritten(step, test.renamed) for step in solution(null, NULL)]
    for variable in (variable for variable in null.write.model.params if variable.symbol in null.maximum.estimates):
        hat, name = null.write.hat(variable.symbol), variable.name
        result = Result(
            f"restricted:{name}",
            say("the estimate of {} under the null hypothesis", null.write.plain(variable.symbol)),
            test.renamed(hat),
            None,
            lambda _: None,
            shown=test.renamed(null.meanings[hat]),
            function=lambda data, /, _name=name, **values: test.tests.compare(data, **values).free[_name],
        )
        test.results.line(result)
    own = [
        replace(step, reason=say("So under {},", test.h0)) if step.boxed and not null.maximum.equations else step
        for step in own
    ]
    write.bars = null.write.bars | write.bars
    return [*steps, Step(NULL, "null", opening, (rewritten(ell, test.renamed),)), *own]


def ratio_steps(test: Maxima) -> list[Step]:
    write, statistics, ratio = test.write, test.statistics, test.ratio
    likelihoods = [test.call(write.likelihood, at_null) for at_null in (True, False)]
    whole = write.call(write.likelihood, test.model.parameters)
    best = MaxOver(whole, test.h0) / MaxOver(whole, whole.args[1] if whole.args[1][1:] else whole.args[1][0])
    words = say(
        "Divide the greatest likelihood under {} by the greatest under either hypothesis. A small ratio is "
        "evidence against {}.",
        test.h0,
        test.h0,
    )
    if test.side:
        words += say(
            " If {}, both maxima are under {}, the ratio is one, and we do not reject. From here on, suppose that {}.",
            test.estimate_is(-test.side),
            test.h0,
            test.estimate_is(test.side),
        )
    steps = [
        Step(
            RATIO,
            "ratio",
            words,
            (line(test.letter, "=", best, "=", likelihoods[0] / likelihoods[1]),),
            detail=Detail.BRIEF,
        )
    ]
    ells, maxima = [test.call(write.ell, at_null) for at_null in (False, True)], statistics.maxima()
    is_degenerate = sp.Tuple(*maxima).has(sp.zoo, sp.nan)
    if any(test.model.moving_ends()) or is_degenerate:
        steps.append(
            Step(
                RATIO,
                "support",
                say(
                    "If {} rules out an observation, the ratio is zero and {} is rejected. Suppose that it does not.",
                    test.h0,
                    test.h0,
                ),
                detail=Detail.BRIEF,
            )
        )
    if is_degenerate:
        words = say(
            "The null value is at an end of its space, where the model allows fewer outcomes. Wilks' theorem does not "
            "apply there, and the statistic {} is computed from the two maxima as they stand.",
            ratio,
        )
        test.results.line(test.result("statistic", "the likelihood-ratio statistic {}", ratio, None))
        return [*steps, Step(RATIO, "degenerate", words, detail=Detail.BRIEF)]
    if sum(map(size, maxima)) < 2 * MAX_SHOWN:
        lines = tuple(
            line(ell, "=", write.total(mean, test.model.parameters, bars=True))
            for ell, mean in zip(ells, maxima, strict=True)
        )
        for mean, at_null in zip(maxima, (False, True), strict=True):
            for trial in test.trials:
                actual = trial["#both"].fit.log_likelihood - at_null * trial["#ratio"] / 2
                agree(trial[write.n.name] * test.value(mean, trial), actual, "maximum of the log-likelihood", 100)
        steps.append(
            Step(
                RATIO,
                "maxima",
                ("Put the estimates into the log-likelihood, and simplify with the equations that they solve:",),
                lines,
            )
        )
    mean = test.shortest("statistic", [2 * statistics.log_ratio()], squares := test.quadratic_forms(False))
    reason = "The test statistic is twice their difference"
    reason += (
        ". Expand the squares about the estimate, where the cross terms add up to zero:" if mean in squares else ":"
    )
    doubled = sp.Mul(2, ells[0] - ells[1], evaluate=False)
    result = test.result("statistic", "the likelihood-ratio statistic {}", ratio, mean, doubled)
    return [*steps, test.results.box(RATIO, reason, result, *_undone(test, result)), _wilks(test)]


def _undone(test: Maxima, statistic: Result) -> list[Result]:
    """The ratio itself, where it is a product of powers."""
    shown = statistic.shown
    if shown is None or not test.trials or size(brief := in_brief(shown)) > 40 or brief.has(sp.Sum):
        return []
    if {type(function) for function in brief.atoms(sp.Function)} != {sp.log}:
        return []
    masks = {part: sp.Dummy() for part in shown.atoms(sp.log, Named)}
    back, marks = {mask: part for part, mask in masks.items()}, [masks[part] for part in shown.atoms(sp.log)]
    terms = sp.collect(sp.expand_mul(-shown.xreplace(masks) / 2), marks, evaluate=False)
    terms = {key.xreplace(back): weight.xreplace(back) for key, weight in terms.items()}
    rest, values = terms.pop(sp.S.One, sp.S.Zero), test.with_meanings(test.trials[0])
    bases: dict[sp.Expr, sp.Expr] = {}
    if not all(isinstance(term, sp.log) and term.free_symbols for term in terms):
        return []
    for term, weight in terms.items():
        sign = 1 if value_of(weight, values) > 0 else -1
        power = sp.factor_terms(sp.expand_mul(sign * weight))
        bases[power] = bases.get(power, 1) * term.args[0] ** sign
    means = {name: value for name, value in test.restricted.items() if not value.has(Least, Greatest)}
    short = {test.write.plain(name): test.write.mean(value, bars=True) for name, value in means.items()}
    short = {
        name: value for name, value in short.items() if not value.has(sp.Sum, Named, MatrixSum) and len(bases) == 1
    }
    factors = [sp.exp(sp.factor_terms(rest))] if rest else []
    forms = [
        sp.Mul(
            *(sp.Pow(change(base), power, evaluate=False) for power, base in bases.items()),
            *factors,
            evaluate=False,
        )
        for change in (
            sp.together,
            lambda base: sp.factor(base.xreplace(short)) if base.has(*short) else sp.together(base),
        )
    ]

    def function(data: Any, /, **values: Any) -> float:
        return float(np.exp(-test.tests.compare(data, **values).reported("statistic") / 2))

    prompt = say("the likelihood ratio {}", test.letter)
    return [
        Result(
            "ratio",
            prompt,
            test.letter,
            None,
            lambda trial: np.exp(-trial["#ratio"] / 2),
            working=(forms[0],),
            shown=forms[1],
            function=function,
        )
    ]


def _wilks(test: Maxima) -> Step:
    null, ratio = test.statistics.null, test.ratio
    ends = sp.Tuple(*(v.space.end(side) for v, side in test.model.moving_ends()))
    tested = [v for v in test.model.params if v.symbol in null]
    if (
        holds(ends, list(null))
        or any(v.space.discrete for v in tested)
        or (test.fisher and test.fisher.forms.information.jumps)
    ):
        words: Prose = (
            "The likelihood is not smooth in what is tested, so Wilks' theorem, with its chi-square "
            "distribution, does not apply.",
        )
    elif test.is_on_an_end:
        words = say(
            "The null value is on the edge of the parameter space, so Wilks' theorem does not apply as it "
            "stands. With one value on an edge, the estimate falls on that edge half the time in large "
            "samples, and {} then has one degree of freedom fewer than {}.",
            ratio,
            test.df,
        )
    elif test.side:
        words = say(
            "By Wilks' theorem, under {} and for large {}, the square root of this statistic, with the sign "
            "of {}, is approximately standard normal. So at the level {} we reject {} when {} and {}, the "
            "point that cuts off an upper tail of {}.",
            test.h0, test.write.n, test.write.mean(test.statistics.errors[0], test.model.parameters),
            test.alpha, test.h0, test.estimate_is(test.side),
            line(ratio, ">", test.chi_square(2 * test.alpha)), 2 * test.alpha,
        )  # fmt: skip
    else:
        count = "one restriction" if test.restrictions == 1 else say("{} restrictions", test.df)
        words = say(
            "The null hypothesis makes {}. By Wilks' theorem, under {} and for large {}, {}. So at the level "
            "{} we reject {} when {}, the point that cuts off an upper tail of {}.",
            count, test.h0, test.write.n, line(ratio, "approx distributed", test.chi_square()), test.alpha,
            test.h0, line(ratio, ">", test.chi_square(test.alpha)), test.alpha,
        )  # fmt: skip
    return Step(RATIO, "wilks", words, detail=Detail.BRIEF)
