"""The maximum of a mean log-density: its Recipe, and the steps that explain it."""

from dataclasses import dataclass, replace
from functools import cache

import sympy as sp

from symgen.algebra.logs import is_log
from symgen.algebra.matrices import Solved
from symgen.algebra.nodes import at, holds, outermost
from symgen.algebra.spaces import SIDES, Space
from symgen.algebra.textbook import textbook
from symgen.model.model import Constraint, FamilyModel, Variable
from symgen.record.recipe import Assignment, Recipe, Regression, Search
from symgen.record.steps import Detail, Evidence, Line, Step, line, listing, result_step, say
from symgen.record.writer import Writer
from symgen.solve.maximise.existence import closing_words, requirements
from symgen.solve.maximise.feasibility import feasibility_in_support, gap_requirement, limit_steps, spikes
from symgen.solve.maximise.implicit import Sides, equation_line, exceptions
from symgen.solve.maximise.jumps import refuse_jumps, refuse_staircases
from symgen.solve.maximise.loop import Elimination, Strategies, eliminate
from symgen.solve.maximise.move import Move, is_bar
from symgen.solve.maximise.problem import MAXIMUM, RESULT, Problem
from symgen.solve.maximise.strategies.edge import PlateauMove
from symgen.solve.maximise.strategies.lagrange import LagrangeMove
from symgen.solve.maximise.strategies.regression import RegressionMove
from symgen.solve.maximise.support import support_limits
from symgen.verify.checker import Checker

IS_GLOBAL = " This is the global maximum."
_CONCLUSIVE = (
    "no proof",
    "exponential family",
    "location and scale",
    "concave terms",
    "boundary",
    "plateau",
    "lagrangian sufficiency",
)
"""Rules whose own words say what is known of the global maximum."""


@dataclass(frozen=True)
class Maximum:
    recipe: Recipe
    steps: tuple[Step, ...]
    estimates: dict[sp.Expr, sp.Expr]
    """The closed forms as a textbook would write them, in an order in which they can be evaluated."""
    scores: dict[sp.Expr, sp.Expr]
    """Of the profile, in the parameters that have no closed form."""
    equations: dict[sp.Expr, Sides]
    multipliers: dict[Constraint, sp.Expr]
    """Those that have a closed form."""
    exceptions: tuple[str, ...] = ()
    """Where the maximum may lie without solving the equations, in words."""

    @property
    def conditions(self) -> tuple[Line, ...]:
        return tuple(condition for step in self.steps for condition in step.conditions)


def maximum_of(objective: sp.Expr, write: Writer, checker: Checker, strategies: Strategies) -> Maximum:
    model = write.model
    refuse_staircases(model)
    refuse_jumps(objective, model)
    limits, gaps = support_limits(model)
    spaces = {variable.symbol: _open_at_poles(variable, model) for variable in model.params}
    signs = model.signs.assuming({variable.symbol: model.closed_support(variable) for variable in model.data})
    problem = Problem(write, objective, write.ell, spaces, signs, limits, model.constraints)
    required = spikes(problem, checker)
    for condition, step in (pair for pair in required if pair[0].margin.is_infinite):
        search = Search({parameter: problem.feasible(parameter) for parameter in spaces}, proved=False)
        recipe = Recipe(model, objective, (), search, (), objective, (condition,))
        return Maximum(recipe, (*limit_steps(problem), step), {}, {}, {}, {})
    done = eliminate(problem, strategies)
    left, remainder = done.left, done.remainder
    profiled = {
        parameter: value
        for move in reversed(done.moves)
        if move.is_profiled
        for parameter, value in move.values.items()
    }
    closed = {parameter: value for parameter, value in {**left.named, **profiled}.items() if value != parameter}
    newton = [move for move in done.moves if isinstance(move, RegressionMove) and not move.is_closed]
    scores = {u: move.problem.score(u) for move in newton for u in move.values}
    equations = {u: (score, sp.S.Zero) for move in newton for u, score in move.equations().items()}
    if remainder:
        scores |= remainder.scores
        equations |= remainder.equations
    needs = [need for move in done.moves for need in move.needs] + feasibility_in_support(model)
    needs += remainder.needs if remainder else ()
    required += [gap_requirement(write, parameter, gap) for parameter, gap in gaps]
    required += requirements(write, needs, closed, signs)
    estimates = {parameter: textbook(value, left.named, signs) for parameter, value in closed.items()}
    recipe = Recipe(
        model,
        objective,
        before=tuple(stage for move in done.moves if not move.is_profiled for stage in _stages(move)),
        search=Search({u: left.feasible(u) for u in left.unknowns}, remainder.proved) if remainder else None,
        after=tuple(Assignment(*pair) for pair in profiled.items()),
        profile=left.objective,
        conditions=tuple(condition for condition, _ in required),
    )
    steps = [*limit_steps(problem), *done.steps, _result(done, estimates, equations), *_proof(done)]
    stated = [move.existence() for move in done.moves if isinstance(move, RegressionMove)]
    stated += [step for _, step in required]
    steps += stated + closing_words(needs, bool(stated), bool(remainder))
    return Maximum(
        recipe,
        tuple(steps),
        estimates,
        scores,
        equations,
        {move.constraint: move.multiplier for move in done.moves if isinstance(move, LagrangeMove)},
        tuple(exceptions(left)),
    )


def _open_at_poles(parameter: Variable, model: FamilyModel) -> Space:
    """A closed end at which the log-density divides by zero, as a spread of zero, can hold no estimate."""
    space = parameter.space
    without_logs = model.log_density.xreplace({log: sp.Dummy() for log in outermost(model.log_density, is_log)})
    for side in SIDES if parameter.symbol.is_Symbol and not space.discrete else ():
        if not space.is_open(side) and at(without_logs, parameter.symbol, space.end(side)).has(sp.zoo, sp.nan):
            space = space.with_end(side, space.end(side), True)
    return space


def _stages(move: Move) -> list[Assignment | Regression]:
    return [move.stage()] if isinstance(move, RegressionMove) else [Assignment(*pair) for pair in move.values.items()]


def _result(done: Elimination, estimates: dict[sp.Expr, sp.Expr], equations: dict[sp.Expr, Sides]) -> Step:
    write, hats = done.left.write, done.left.write.model.parameters
    explicit = [p for p in hats if p in estimates and not isinstance(estimates[p], Solved)]
    lines = {parameter: _estimate_line(write, parameter, estimates[parameter]) for parameter in explicit}
    lines |= {parameter: equation_line(done.left, sides, hats) for parameter, sides in equations.items()}
    for move in (move for move in done.moves if isinstance(move, RegressionMove) and move.is_linear):
        equations = {parameter: sides for parameter, sides in equations.items() if parameter not in move.values}
        lines = {p: shown for p, shown in lines.items() if p not in move.values} | {move.parameter: move.result()}
    reason = say("The maximum-likelihood {}", "estimates are" if len(hats) > 1 else "estimate is")
    for plateau in (move for move in done.moves if isinstance(move, PlateauMove)):
        reason = say(
            "Every value in {} is a maximum-likelihood estimate. The usual choice is its midpoint,", plateau.interval
        )
    if equations:
        names = listing([write.whole(parameter, hats) for parameter in equations])
        places = " or ".join(exceptions(done.left))
        if estimates:
            unless = f", and unless the maximum lies {places}" if places else ""
            reason = say("With {} found numerically{}, the maximum-likelihood estimates are given by", names, unless)
        else:
            opening = f"Unless the maximum lies {places}, the" if places else "The"
            reason = say("{} estimates {} solve" if len(equations) > 1 else "{} estimate {} solves", opening, names)
    ordered = tuple(lines[parameter] for parameter in _in_working_order(done, estimates) if parameter in lines)
    return result_step(RESULT, "result", reason, ordered)


def _in_working_order(done: Elimination, estimates: dict[sp.Expr, sp.Expr]) -> list[sp.Expr]:
    """The parameters as they were declared, except that each follows those that its estimate needs."""
    declared, found = done.left.write.model.parameters, [*done.left.named, *done.left.unknowns, *estimates]

    @cache
    def needed(parameter: sp.Expr) -> dict[sp.Expr, None]:
        formula, earlier = estimates.get(parameter, done.left.objective), found[: found.index(parameter)]
        inputs = [other for other in declared if other in earlier and holds(formula, [other])]
        return dict.fromkeys([*(p for other in inputs for p in needed(other)), parameter])

    return list(dict.fromkeys(p for parameter in declared for p in needed(parameter)))


def _estimate_line(write: Writer, parameter: sp.Expr, value: sp.Expr) -> Line:
    hats = write.model.parameters
    short = write.mean(value, hats, bars=True)
    if is_bar(value, short):
        return line(write.hat(parameter), "=", short, "=", write.mean(value, hats))
    return line(write.hat(parameter), "=", short)


def _proof(done: Elimination) -> list[Step]:
    proofs = [move.proof() for move in done.moves] + ([done.remainder.proof] if done.remainder else [])
    proofs = [proof for proof in proofs if proof]
    steps = [step for proof in proofs for step in proof]
    last = [step for step in steps if step.detail < Detail.FULL][-1]
    if last.rule in _CONCLUSIVE and (len(proofs) == 1 or done.remainder):
        return steps
    if len(proofs) == 1 and not last.lines:
        return [replace(s, reason=(*s.reason, IS_GLOBAL)) if s is last else s for s in steps]
    words = (
        "Each step found the best value of a parameter over its whole range, whatever the values of those still "
        "unknown. So together they give the global maximum."
    )
    closing = words if proofs[1:] else "So the estimate is the global maximum."
    return [*steps, Step(MAXIMUM, "chain", (closing,), evidence=Evidence.PROVED)]
