"""The maximum of a mean log-density: its Recipe, and the steps that explain it."""

from dataclasses import dataclass, replace

import sympy as sp

from symgen.algebra.nodes import Statistic, holds, varies
from symgen.algebra.plain import plain
from symgen.algebra.spaces import SIDES
from symgen.algebra.textbook import textbook
from symgen.model.model import Model
from symgen.model.recipe import Assignment, Condition, Recipe, Search
from symgen.model.steps import Detail, Evidence, Line, Step, line, listing, say
from symgen.model.writer import Writer
from symgen.runtime.errors import SymgenError
from symgen.solve.existence import existence, inequality
from symgen.solve.loop import Elimination, eliminate
from symgen.solve.problem import EXISTENCE, MAXIMUM, SOLUTION, Need, Problem
from symgen.solve.support import support_limits
from symgen.witness.family import unbounded_at
from symgen.witness.trials import Bench

RESULT = "Result"


@dataclass(frozen=True)
class Maximum:
    recipe: Recipe
    estimates: dict[sp.Symbol, sp.Expr]
    """The closed forms as a textbook would write them, in an order in which they can be evaluated."""
    scores: dict[sp.Symbol, sp.Expr]
    equations: dict[sp.Symbol, tuple[sp.Expr, sp.Expr]]
    conditions: tuple[Line, ...]
    steps: tuple[Step, ...]


def maximum_of(objective: sp.Expr, write: Writer, bench: Bench) -> Maximum:
    model = write.model
    _refuse_staircases(model)
    limits, gaps = support_limits(model)
    # An observation may lie on an end that the estimate itself puts there.
    closed = {v.symbol: v.space for v, _ in model.moving_ends()}
    for variable, side in model.moving_ends():
        closed[variable.symbol] = closed[variable.symbol].with_end(side, variable.space.end(side), False)
    spaces = {variable.symbol: variable.space for variable in model.params}
    problem = Problem(write, objective, write.ell, spaces, model.signs.assuming(closed), limits)
    spikes = _spikes(problem, bench)
    if certain := next((pair for pair in spikes if pair[0].margin.is_infinite), None):
        search = Search({parameter: problem.feasible(parameter) for parameter in spaces}, proved=False)
        recipe = Recipe(model, objective, (), search, (), objective, (certain[0],))
        return Maximum(recipe, {}, {}, {}, (), (*_limit_steps(problem), certain[1]))
    done = eliminate(problem)
    before = [Assignment(*pair) for pair in done.left.named.items()]
    after = [
        Assignment(m.parameter, m.value) for m in reversed(done.moves) if m.parameter not in done.left.named
    ]
    estimates = {a.parameter: textbook(a.value, done.left.named, problem.signs) for a in before + after}
    needs = [need for move in done.moves for need in move.needs] + _room_in_support(model)
    remainder, search, complete = done.remainder, None, True
    if remainder:
        needs += remainder.needs
        search = Search(
            {p: done.left.feasible(p) for p in done.left.unknowns},
            remainder.proof.evidence == Evidence.PROVED,
        )
        complete = search.proved and len(search.spaces) == 1
    exists = existence(write, needs, {a.parameter: a.value for a in before + after}, problem.signs, complete)
    extra = [*spikes, *(_gap_condition(write, parameter, gap) for parameter, gap in gaps)]
    conditions = (*(condition for condition, _ in extra), *exists.conditions)
    steps = (
        *_limit_steps(problem),
        *done.steps,
        _result(done, estimates),
        *_proof(done),
        *(step for _, step in extra),
        *(step for step in exists.steps if not (extra and step.rule == "always")),
    )
    return Maximum(
        Recipe(model, objective, tuple(before), search, tuple(after), done.left.objective, conditions),
        estimates,
        remainder.scores if remainder else {},
        remainder.equations if remainder else {},
        (*(condition for _, step in extra for condition in step.conditions), *exists.lines),
        steps,
    )


def _refuse_staircases(model: Model) -> None:
    for node in model.log_density.atoms(sp.floor, sp.ceiling, sp.Mod, sp.frac):
        if holds(node, model.parameters):
            raise SymgenError(
                f"The density holds {node}, which jumps without end as the parameters move, so no derivative "
                "leads to the maximum. Fix the parameters inside it."
            )


def _limit_steps(problem: Problem) -> tuple[Step, ...]:
    if not problem.limits:
        return ()
    lines = [
        line(problem.write.plain(parameter), "<=" if side > 0 else ">=", problem.mean(limit))
        for (parameter, side), limit in problem.limits.items()
    ]
    words = "The support moves with the parameters. The likelihood is zero unless it holds every observation:"
    return (Step(SOLUTION, "support", (words,), tuple(lines), evidence=Evidence.PROVED),)


def _room_in_support(model: Model) -> list[Need]:
    """A support that shrinks to a point has an infinite density."""
    needs = []
    for variable in model.data:
        width = variable.space.high - variable.space.low
        movers = [parameter for parameter in model.parameters if width.has(parameter)]
        if len(movers) > 1 and not varies(width) and not variable.space.discrete:
            needs.append(Need(width, movers[-1]))
    return needs


def _gap_condition(write: Writer, parameter: sp.Symbol, gap: sp.Expr) -> tuple[Condition, Step]:
    shown = inequality(write, gap, strict=False)
    refusal = (
        f"No value of {parameter} puts every observation inside the support: the sample must have "
        f"{plain(gap)} >= 0. Check the data, or choose another family."
    )
    reason = say("Some {} puts every observation inside the support only if", write.plain(parameter))
    step = Step(EXISTENCE, "feasible", reason, (shown,), conditions=(shown,), evidence=Evidence.PROVED)
    return Condition(gap, refusal, strict=False), step


def _spikes(problem: Problem, bench: Bench) -> list[tuple[Condition, Step]]:
    """Where the density is infinite at an end that can be moved onto an observation, so is the likelihood."""
    write, found = problem.write, []
    for variable, side in write.model.moving_ends():
        end = variable.space.end(side)
        if (member := unbounded_at(bench, variable, side)) is None:
            continue
        (parameter, limit_side), limit = next(pair for pair in problem.limits.items() if end.has(pair[0][0]))
        declared = problem.unknowns[parameter].end(limit_side)
        margin = -sp.oo if declared.is_infinite or problem.is_open(limit) else limit_side * (limit - declared)
        if problem.signs.of(margin) == -1:
            margin = -sp.oo
        others = [
            other for other in problem.unknowns if not any(variable.space.end(s).has(other) for s in SIDES)
        ]
        example = ", ".join(f"{other} = {member[other.name]:.2g}" for other in others)
        which = "smallest" if side < 0 else "largest"
        refusal = (
            f"No estimate exists: the likelihood is unbounded. It grows without limit as the end {end} of the "
            f"support approaches the {which} observation{', for instance at ' + example if others else ''}. "
            f"Fix {parameter}{', or narrow the other spaces so that the density stays finite there' if others else ''}."
        )
        reason = say(
            "The density is infinite at the end {} of its support{}. As that end approaches the {} observation, "
            "the likelihood grows without bound. ",
            write.plain(end),
            say(" for some values of {}", listing([write.plain(other) for other in others]))
            if others
            else "",
            which,
        )
        if margin.is_infinite:
            reason += say(
                "So no maximum-likelihood estimate exists, unless {} is fixed.", write.plain(parameter)
            )
            step = Step(RESULT, "unbounded", reason, evidence=Evidence.CHECKED, detail=Detail.BRIEF)
        else:
            lines = (inequality(write, margin),)
            step = Step(
                EXISTENCE,
                "unbounded",
                (*reason, "So the sample must satisfy"),
                lines,
                conditions=lines,
                evidence=Evidence.CHECKED,
            )
        found.append((Condition(margin, refusal), step))
    return found


def _result(done: Elimination, estimates: dict[sp.Symbol, sp.Expr]) -> Step:
    write = done.left.write
    hats = write.model.parameters
    lines = {}
    for parameter, value in estimates.items():
        long, short = write.mean(value, hats), write.mean(value, hats, bars=True)
        forms = (short, "=", long) if short.is_Symbol and value.has(Statistic) else (short,)
        lines[parameter] = line(write.hat(parameter), "=", *forms)
    reason = say("The maximum-likelihood {}", "estimates are" if len(hats) > 1 else "estimate is")
    equations = []
    if done.remainder:
        solved = listing([write.hat(parameter) for parameter in done.remainder.equations])
        several = len(done.remainder.equations) > 1
        words = "The {} {} the {}" + (", and the rest follows:" if estimates else "")
        reason = say(
            words,
            say("estimates {}" if several else "estimate {}", solved),
            "solve" if several else "solves",
            "first" * bool(estimates) + " " * bool(estimates) + ("equations" if several else "equation"),
        )
        for left, right in done.remainder.equations.values():
            equations.append(line(write.mean(left, hats, bars=True), "=", write.mean(right, hats, bars=True)))
    ordered = (*equations, *(lines[parameter] for parameter in hats if parameter in lines))
    return Step(RESULT, "result", reason, ordered, evidence=Evidence.CHECKED, boxed=True, detail=Detail.BRIEF)


def _proof(done: Elimination) -> list[Step]:
    steps = [move.proof() for move in done.moves] + ([done.remainder.proof] if done.remainder else [])
    if len(steps) > 1 and steps[-1].rule not in ("no proof", "exponential family"):
        words = (
            "Each step found the best value of one parameter over its whole range, whatever the values of "
            "those still unknown. So together they give the global maximum."
        )
        steps.append(Step(MAXIMUM, "chain", (words,), evidence=Evidence.PROVED))
    elif steps[-1].rule not in ("no proof", "exponential family"):
        steps[-1] = replace(steps[-1], reason=(*steps[-1].reason, " This is the global maximum."))
    return steps
