"""What a support that moves with the parameters asks of the sample."""

import numpy as np
import sympy as sp

from symgen.algebra.nodes import varies
from symgen.algebra.plain import plain
from symgen.algebra.spaces import SIDES
from symgen.model.model import FamilyModel
from symgen.record.recipe import Condition
from symgen.record.steps import Detail, Evidence, Step, line, listing, say
from symgen.record.writer import Writer
from symgen.solve.maximise.existence import Requirement, inequality
from symgen.solve.maximise.move import Need
from symgen.solve.maximise.problem import EXISTENCE, RESULT, SOLUTION, Problem
from symgen.verify.checker import Checker
from symgen.verify.family import unbounded_at


def limit_steps(problem: Problem) -> tuple[Step, ...]:
    if not problem.limits:
        return ()
    lines = [
        line(problem.write.plain(parameter), "<=" if side > 0 else ">=", problem.mean(limit))
        for (parameter, side), limit in problem.limits.items()
    ]
    words = "Every observation must lie in the support, so the likelihood is zero unless"
    return (Step(SOLUTION, "support", (words,), tuple(lines), evidence=Evidence.PROVED),)


def feasibility_in_support(model: FamilyModel) -> list[Need]:
    """A support that shrinks to a point has an infinite density."""
    needs = []
    for variable in model.data:
        width = variable.space.high - variable.space.low
        movers = [parameter for parameter in model.parameters if width.has(parameter)]
        if len(movers) > 1 and not varies(width) and not variable.space.discrete:
            needs.append(Need(width, movers[-1]))
    return needs


def gap_requirement(write: Writer, parameter: sp.Symbol, gap: sp.Expr) -> Requirement:
    shown = inequality(write, gap, strict=False)
    refusal = (
        f"No value of {parameter.name} puts every observation inside the support: the sample must have "
        f"{plain(gap)} >= 0. Check the data, or choose another family."
    )
    reason = say("Some {} puts every observation inside the support only if", write.plain(parameter))
    step = Step(EXISTENCE, "feasible", reason, (shown,), conditions=(shown,), evidence=Evidence.PROVED)
    return Condition(gap, refusal, strict=False), step


def spikes(problem: Problem, checker: Checker) -> list[Requirement]:
    """Where the density is infinite at an end that can be moved onto an observation, so is the likelihood."""
    write, found = problem.write, []
    for variable, side in write.model.moving_ends():
        end = variable.space.end(side)
        if (member := unbounded_at(checker, variable, side)) is None:
            continue
        (parameter, limit_side), limit = next(pair for pair in problem.limits.items() if end.has(pair[0][0]))
        declared = problem.unknowns[parameter].end(limit_side)
        margin = -sp.oo if declared.is_infinite or problem.is_open(limit) else limit_side * (limit - declared)
        if problem.signs.of(margin) == -1:
            margin = -sp.oo
        others = [other for other in problem.unknowns if not any(variable.space.end(s).has(other) for s in SIDES)]
        example = ", ".join(f"{other.name} = {np.ravel(member[other.name])[0]:.2g}" for other in others)
        which = "smallest" if side < 0 else "largest"
        refusal = (
            f"No estimate exists: the likelihood is unbounded. It grows without limit as the end {plain(end)} of the "
            f"support approaches the {which} observation{', for instance at ' + example if others else ''}. "
            "Fix "
            f"{parameter.name}{', or narrow the other spaces until the density is finite' * bool(others)}."
        )
        reason = say(
            "The density is infinite at the end {} of its support{}. As that end approaches the {} observation, "
            "the likelihood grows without bound. ",
            write.plain(end),
            say(" for some values of {}", listing([write.plain(other) for other in others])) if others else "",
            which,
        )
        if margin.is_infinite:
            reason += say("So no maximum-likelihood estimate exists, unless {} is fixed.", write.plain(parameter))
            step = Step(RESULT, "unbounded", reason, detail=Detail.BRIEF)
        else:
            lines = (inequality(write, margin),)
            step = Step(
                EXISTENCE,
                "unbounded",
                (*reason, "So the sample must satisfy"),
                lines,
                conditions=lines,
            )
        found.append((Condition(margin, refusal), step))
    return found
