"""What a sample must satisfy for the estimate to exist: for the sheet, and for the estimator to check."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import sympy as sp

from symgen.algebra.logs import expand_logs
from symgen.algebra.nodes import Greatest, Least, Statistic, on_equal_rows
from symgen.algebra.plain import plain
from symgen.algebra.signs import Signs
from symgen.algebra.tidy import multiplied_out, tidy
from symgen.model.recipe import Condition
from symgen.model.steps import Evidence, Line, Prose, Step, line, say
from symgen.model.writer import Writer
from symgen.solve.problem import EXISTENCE, Need


@dataclass(frozen=True)
class Existence:
    conditions: tuple[Condition, ...]
    lines: tuple[Line, ...]
    steps: tuple[Step, ...]


def existence(
    write: Writer, needs: Iterable[Need], estimates: Mapping[sp.Symbol, sp.Expr], signs: Signs, complete: bool
) -> Existence:
    """`complete` says that nothing but these needs can stand in the estimate's way."""
    needs = list(needs)
    complete = complete and not any(need.margin is sp.nan for need in needs)
    extremes = {
        parameter: value for parameter, value in estimates.items() if isinstance(value, Least | Greatest)
    }
    margins = {
        _doubtful_part(need.margin.xreplace(extremes), signs): need
        for need in reversed(needs)
        if need.margin is not sp.nan
    }
    margins.pop(sp.S.One, None)
    conditions, lines, steps = [], [], []
    for margin, need in reversed(margins.items()):
        tied = _vanishes_on_equal_rows(margin, estimates, signs)
        conditions.append(Condition(margin, _refusal(write, margin, need, tied)))
        lines.append(inequality(write, margin))
        steps.append(
            Step(
                EXISTENCE,
                "condition",
                _reason(write, need, tied),
                (lines[-1],),
                conditions=(lines[-1],),
                evidence=Evidence.PROVED,
            )
        )
    if not complete:
        words = "On some samples the likelihood may keep rising towards an open end of the parameter space. The estimator then refuses, and names the parameter."
        steps.append(Step(EXISTENCE, "open question", (words,), evidence=Evidence.CHECKED))
    elif not steps:
        steps.append(
            Step(
                EXISTENCE,
                "always",
                ("The estimate exists for every sample from the support.",),
                evidence=Evidence.PROVED,
            )
        )
    return Existence(tuple(conditions), tuple(lines), tuple(steps))


def _doubtful_part(margin: sp.Expr, signs: Signs) -> sp.Expr:
    if margin is sp.oo or signs.strictly(margin):
        return sp.S.One
    return sp.Mul(*(factor for factor in sp.Mul.make_args(tidy(margin, signs)) if not signs.strictly(factor)))


def _vanishes_on_equal_rows(margin: sp.Expr, estimates: Mapping[sp.Symbol, sp.Expr], signs: Signs) -> bool:
    for _ in estimates:
        margin = margin.xreplace(dict(estimates))
    return bool(margin.has(Statistic) and multiplied_out(expand_logs(on_equal_rows(margin), signs)) == 0)


def _sides(margin: sp.Expr) -> tuple[sp.Expr, str, sp.Expr]:
    """margin > 0 with no minus signs, and the data on the left."""
    smaller, larger = sp.sift(
        sp.Add.make_args(margin), lambda term: term.could_extract_minus_sign(), binary=True
    )
    left, right = sp.Add(*larger), -sp.Add(*smaller)
    return (right, "<", left) if right.has(Statistic) and not left.has(Statistic) else (left, ">", right)


def inequality(write: Writer, margin: sp.Expr, strict: bool = True) -> Line:
    left, relation, right = _sides(margin)
    hats = write.model.parameters
    shown = write.total if right == 0 and write.mean(left, hats, bars=True).has(sp.Sum) else write.mean
    return line(
        shown(left, hats, bars=True), relation + "=" * (not strict), write.mean(right, hats, bars=True)
    )


def _end(write: Writer, need: Need) -> sp.Expr:
    return next(v.space for v in write.model.params if v.symbol == need.parameter).end(need.side)


def _reason(write: Writer, need: Need, tied: bool) -> Prose:
    name = write.plain(need.parameter)
    outcome = say("there is no single best {}", name)
    if need.side:
        outcome = say("the likelihood keeps rising as {}", line(name, "to", write.plain(_end(write, need))))
    when = say("If the observations are all equal, {}.", outcome) if tied else ()
    return (
        say("{} The sample must satisfy", when)
        if tied
        else say("{} unless the sample satisfies", _capitalised(outcome))
    )


def _capitalised(words: Prose) -> Prose:
    return (str(words[0]).capitalize(), *words[1:])


def _refusal(write: Writer, margin: sp.Expr, need: Need, tied: bool) -> str:
    left, relation, right = _sides(margin)
    name, end = need.parameter.name, _end(write, need)
    outcome = "no single value is best"
    if need.side:
        outcome = f"the likelihood keeps rising as {name} " + (
            f"approaches {end}"
            if not end.is_infinite
            else f"{'grows' if need.side > 0 else 'falls'} without bound"
        )
    return (
        f"No estimate of {name} exists: {outcome}. The sample must have {plain(left)} {relation} {plain(right)}"
        + (
            ", which fails when the observations are all equal. Add rows that differ"
            if tied
            else ". Check the data"
        )
        + f", or fix {name}."
    )
