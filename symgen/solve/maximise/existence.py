"""What a sample must satisfy for the estimate to exist: for the sheet, and for the estimator to check."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import sympy as sp

from symgen.algebra.indexed import Delta, free_indices, substituted
from symgen.algebra.logs import expand_logs
from symgen.algebra.matrices import Tp, is_column, is_matrix, shape_of, word
from symgen.algebra.nodes import Avg, Greatest, Least, Statistic, holds, on_equal_rows, symbol_of, varies
from symgen.algebra.plain import plain
from symgen.algebra.signs import Signs
from symgen.algebra.tidy import factored, multiplied_out, tidy, upright
from symgen.record.recipe import Condition
from symgen.record.steps import Evidence, Line, Step, line, listing, say
from symgen.record.writer import Writer
from symgen.solve.maximise.move import Need
from symgen.solve.maximise.problem import EXISTENCE

Requirement = tuple[Condition, Step]


def requirements(
    write: Writer, needs: Iterable[Need], estimates: Mapping[sp.Expr, sp.Expr], signs: Signs
) -> list[Requirement]:
    extremes = {parameter: value for parameter, value in estimates.items() if isinstance(value, Least | Greatest)}
    found: dict[sp.Expr, Requirement] = {}
    needs = list(needs)
    both_ways = {(need.margin, need.parameter) for need in needs if replace(need, side=-need.side) in needs}
    needs = [replace(need, side=0) if (need.margin, need.parameter) in both_ways else need for need in needs]
    for need in (need for need in needs if need.margin is not sp.nan):
        if is_matrix(need.margin):
            found.setdefault(need.margin, _definite(write, need))
        elif (margin := _doubtful_part(substituted(need.margin, extremes), signs)) != 1 and margin not in found:
            found[margin] = _positive(write, margin, need, _vanishes_on_equal_rows(margin, estimates, signs))
    return list(found.values())


def closing_words(needs: Sequence[Need], stated: bool, is_numerical: bool) -> list[Step]:
    """`stated` says whether some condition stands on the sheet already."""
    if any(need.margin is sp.nan for need in needs):
        words = (
            f"On {'other samples too' if stated else 'some samples'} the likelihood may keep rising towards an open "
            "end of the parameter space, and then there is no estimate."
        )
        return [Step(EXISTENCE, "open question", (words,))]
    limits = (
        " Take limits in the derivative: it is positive near an open lower end of the space, and negative near an "
        "open upper end. So the likelihood cannot keep rising towards either."
    )
    if stated:
        return (
            [Step(EXISTENCE, "otherwise", (f"Suppose that this holds.{limits}",))]
            if any(n.is_limit for n in needs)
            else []
        )
    words = "The estimate exists for every sample from the support." + (limits if is_numerical else "")
    return [Step(EXISTENCE, "always", (words,), evidence=Evidence.PROVED)]


def inequality(write: Writer, margin: sp.Expr, strict: bool = True) -> Line:
    left, relation, right = _sides(margin)
    hats = write.model.parameters
    in_sums = right == 0 and write.mean(left, hats, bars=True).has(sp.Sum)
    shown = write.total if in_sums and not write.total(left, hats).has(1 / write.n) else write.mean
    return line(
        shown(left, hats, bars=True), relation + ("=" if not strict else ""), write.mean(right, hats, bars=True)
    )


def _doubtful_part(margin: sp.Expr, signs: Signs) -> sp.Expr:
    if margin is sp.oo or signs.strictly(margin) or signs.strictly(upright(factored(margin), signs)):
        return sp.S.One
    return sp.Mul(*(factor for factor in sp.Mul.make_args(tidy(margin, signs)) if not signs.strictly(factor)))


def _vanishes_on_equal_rows(margin: sp.Expr, estimates: Mapping[sp.Expr, sp.Expr], signs: Signs) -> bool:
    scalars = {parameter: value for parameter, value in estimates.items() if not (is_matrix(value) or value.has(Delta))}
    for _ in scalars:
        margin = substituted(margin, scalars)
    return bool(
        margin.has(Statistic)
        and not margin.has(Delta)
        and multiplied_out(expand_logs(on_equal_rows(margin), signs)) == 0
    )


def _sides(margin: sp.Expr) -> tuple[sp.Expr, str, sp.Expr]:
    """margin > 0 with no minus signs, and the data on the left."""
    smaller, larger = sp.sift(sp.Add.make_args(margin), lambda term: term.could_extract_minus_sign(), binary=True)
    left, right = sp.Add(*larger), -sp.Add(*smaller)
    return (right, "<", left) if right.has(Statistic) and not left.has(Statistic) else (left, ">", right)


def _positive(write: Writer, margin: sp.Expr, need: Need, tied: bool) -> Requirement:
    name, shown = need.parameter.name, write.plain(need.parameter)
    outcome, prose = "no single value is best", say("There is no single best {}", shown)
    is_count = isinstance(margin, Avg) and isinstance(margin.body, Delta)
    if need.side and not is_count:
        end = next(v.space for v in write.model.params if v.symbol == need.parameter).end(need.side)
        way = (
            f"{'grows' if need.side > 0 else 'falls'} without bound" if end.is_infinite else f"approaches {plain(end)}"
        )
        outcome = f"the likelihood keeps rising as {name} {way}"
        prose = say("The likelihood keeps rising as {}", line(shown, "to", write.plain(end)))
        if need.is_limit:
            words = "The derivative needs a {} limit as {}, or the likelihood keeps rising. So there is no estimate"
            prose = say(words, "negative" if need.side > 0 else "positive", line(shown, "to", write.plain(end)))
    left, relation, right = _sides(margin)
    covariate = _lone_covariate(write, margin)
    equal = "observations" if covariate is None else f"values of {covariate.name}"
    cause = f"{outcome}. The sample must have {plain(left)} {relation} {plain(right)}"
    if is_count:
        cause = (
            f"no row has that value of {margin.body.args[0].name}, so {outcome}. Add such rows, or drop the category"
        )
    elif holds(margin, write.model.parameters) and write.model.given:
        cause += f", which fails when the model fits every row exactly. Add rows, or fix {name}"
    elif tied:
        cause += f", which fails when the {equal} are all equal. Add rows that differ, or fix {name}"
    else:
        cause += f". Check the data, or fix {name}"
    condition = inequality(write, margin)
    letters = [write.plain(index) for index in free_indices(margin)]
    reason = say("{} unless, for every {},", prose, listing(letters)) if letters else say("{} unless", prose)
    rows = "observations" if covariate is None else write.row(covariate)
    note = say("which fails if the {} are all equal", rows) if tied else ()
    if write.model.given and covariate is None:
        note = ("which fails if the fit is exact",) if tied and holds(margin, write.model.parameters) else ()
    noted = replace(condition, note=note)
    step = Step(EXISTENCE, "condition", reason, (noted,), conditions=(condition,), evidence=Evidence.PROVED)
    return Condition(margin, f"No estimate of {name} exists{{place}}: {cause}."), step


def _lone_covariate(write: Writer, margin: sp.Expr) -> sp.Expr | None:
    """The covariate, where a condition is on it alone."""
    columns = [variable for variable in write.model.columns if margin.has(symbol_of(variable.symbol))]
    return columns[0].symbol if len(columns) == 1 and columns[0] in write.model.given else None


def _fitted_dimensions(residual: sp.Expr, parameters: Iterable[sp.Expr]) -> sp.Expr:
    """How many rows the estimates in a residual use up: one for a mean, and one for each covariate."""
    total = sp.S.Zero
    for term in sp.Add.make_args(residual):
        factors = word(term)[1]
        if varies(factors[-1]) and holds(term, parameters):
            total += shape_of(factors[-1])[0] if factors[1:] else 0
        elif holds(term, parameters) or term.has(Avg):
            total += int(len(factors) == 1)
    return total


def _definite(write: Writer, need: Need) -> Requirement:
    hats, name = write.model.parameters, need.parameter.name
    matrix, length = need.margin, write.plain(shape_of(need.margin)[0])
    shown = write.total(matrix, hats, bars=True)
    reason = say("The matrix {} must be positive definite", shown)
    mean = word(matrix)[1][0]
    factors = word(mean.body)[1] if isinstance(mean, Avg) else []
    if len(factors) == 2 and is_column(factors[0]) and factors[1] == Tp(factors[0]):
        fitted = write.plain(_fitted_dimensions(factors[0], hats))
        reason += say(
            ": the vectors {} must span all {} dimensions, which needs {}",
            write.row(factors[0], hats, bars=True),
            length,
            line(write.n, ">", length) if fitted == 1 else line(write.n, ">=", length + fitted),
        )
    outcome = "the likelihood is unbounded" if need.side else "many values fit equally well"
    reason += (
        f". Otherwise {outcome}{', as the spread in a missing direction shrinks to zero' if need.side else ''}.",
    )
    refusal = (
        f"No estimate of {name} exists: {outcome}, as {{place}}. "
        f"{'Drop a column' if need.side else 'Drop one of those columns'}, or add rows."
    )
    condition = line(sp.Determinant(shown), ">", 0)
    return Condition(matrix, refusal), Step(
        EXISTENCE, "definite", reason, conditions=(condition,), evidence=Evidence.PROVED
    )
