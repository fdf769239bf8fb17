"""Parameters that act through one linear predictor, in which each row's log-density is concave."""

from dataclasses import dataclass

import sympy as sp

from symgen.algebra.calculus import derivative
from symgen.algebra.indexed import Entry, Over, looked_up
from symgen.algebra.matrices import Mat, Solved, SolvedBlock, is_column, shape_of
from symgen.algebra.matrix_calculus import gradient
from symgen.algebra.nodes import at, holds, varies
from symgen.algebra.predictor import ETA, Predictor, concavity, predictor_of, weight_and_target
from symgen.algebra.spaces import Real
from symgen.algebra.textbook import without_common_factor
from symgen.algebra.tidy import factored
from symgen.record.recipe import Regression
from symgen.record.steps import Evidence, Line, Prose, Step, line, listing, say
from symgen.solve.maximise.implicit import equation_line
from symgen.solve.maximise.move import FinalMove
from symgen.solve.maximise.problem import MAXIMUM, SOLUTION, Problem
from symgen.solve.maximise.strategies.design import Design


@dataclass(frozen=True)
class RegressionMove(FinalMove):
    """Their best values are the same whatever the other parameters are, so they are settled first.

    Where the log-density is quadratic the normal equations give them. Otherwise they stand for themselves, and
    Newton's method finds them.
    """

    predictor: Predictor
    note: str

    @property
    def is_closed(self) -> bool:
        return self.value != self.parameter

    @property
    def is_linear(self) -> bool:
        """Whether the equations are. Then Newton's method solves them in one step."""
        return not holds(derivative(derivative(self.predictor.log_density, ETA), ETA), [ETA])

    @classmethod
    def find(cls, problem: Problem, parameter: sp.Expr) -> "RegressionMove | None":
        model, signs = problem.write.model, problem.signs
        if not model.given or problem.label != problem.write.ell or any(model.moving_ends()):
            return None
        predictor = predictor_of(looked_up(model.log_density), problem.unknowns)
        if not predictor or parameter != predictor.parameters[0] or not varies(predictor.combination):
            return None
        unknowns = predictor.parameters
        if any(problem.unknowns[u] != Real or problem.constraints_on(u) or not problem.is_smooth(u) for u in unknowns):
            return None
        if any(len(variable.shape) > 1 for variable in model.params if variable.symbol in unknowns):
            return None
        if not _is_defined_everywhere(predictor) or (note := concavity(predictor.log_density, signs)) is None:
            return None
        slope = derivative(predictor.log_density, ETA)
        if any(problem.is_open(f) and (varies(f) or f.has(ETA)) for f in sp.Mul.make_args(factored(slope))):
            return None  # Another unknown weights the rows unequally, so it moves the best coefficients.
        is_quadratic = not holds(derivative(slope, ETA), [ETA])
        if is_quadratic and _is_simple(predictor):
            return None  # One at a time, they come out in the shape that textbooks have.
        solved = (_least_squares(predictor, problem) if is_quadratic else None) or {u: u for u in unknowns}
        return cls(problem, parameter, solved[parameter], (), None, solved, predictor, note)

    def stage(self) -> Regression:
        """The other unknowns only scale the problem, so any value of theirs will do."""
        middles = {
            u: _inside(space.low, space.high) for u, space in self.problem.unknowns.items() if u not in self.solved
        }
        terms = [term for term in sp.Add.make_args(self.predictor.log_density) if term.has(ETA)]
        columns = {u: gradient(self.predictor.combination, u) for u in self.solved}
        return Regression(columns, sp.Add(*terms).xreplace(middles))

    def equations(self) -> dict[sp.Expr, sp.Expr]:
        """The scores, without their positive factors."""
        return {u: without_common_factor(self.problem.score(u), self.problem.signs) for u in self.solved}

    def solution(self) -> list[Step]:
        lines = tuple(equation_line(self.problem, (score, sp.S.Zero)) for score in self.equations().values())
        opening = say("Set the gradient in {} to zero.", self._names)
        if self.is_linear:
            reason = (*opening, " These are the normal equations:")
            score = self.equations()[self.parameter]
            at_hats, zero = self.problem.write.total(score, self.solved), self.problem.write.zero(score)
            at_hats = at_hats if self.is_closed else None
            normal = Step(SOLUTION, "normal equations", reason, lines, at_hats, zero, evidence=Evidence.PROVED)
            return [normal, self._design.least_squares()]
        reason = (*opening, " These equations are solved numerically:")
        return [Step(SOLUTION, "implicit", reason, lines, evidence=Evidence.PROVED), *self._design.newton()]

    def result(self) -> Line:
        """The closed form, as one equation between columns."""
        return self._design.closed_form()

    def existence(self) -> Step:
        return self._design.existence(self.is_linear)

    def proof(self) -> list[Step]:
        design = self._design
        reason = say(
            "Each observation's log-density depends on {} only through {}, and is concave in it:",
            self._names,
            design.predictor,
        )
        closing = say(
            "A sum of concave functions of linear functions is concave, so a stationary point is the highest point "
            "in {}.",
            self._names,
        )
        value = () if self.note else ("=", design.curvature())
        bound = line(design.partial(2), *value, "<=", 0, note=self.note)
        return [
            Step(MAXIMUM, "concave", reason, (bound,), evidence=Evidence.PROVED),
            Step(MAXIMUM, "concave", closing, evidence=Evidence.PROVED),
        ]

    @property
    def _design(self) -> Design:
        return Design(self.problem, self.predictor)

    @property
    def _names(self) -> Prose:
        return listing([self.problem.write.whole(u) for u in self.solved])


def _is_simple(predictor: Predictor) -> bool:
    """A slope, or a vector of them, with at most a plain intercept; or a line for each group."""
    arrays = [u for u in predictor.parameters if not u.is_Symbol]
    has_two_blocks = len(arrays) > 1 and predictor.combination.has(Mat)
    return len(predictor.parameters) <= 2 and not has_two_blocks and not predictor.combination.has(Over)


def _is_defined_everywhere(predictor: Predictor) -> bool:
    values = (at(predictor.log_density, ETA, sp.S(point)) for point in (-7, -1, 0, 1, 7))
    return not any(value.has(sp.zoo, sp.nan, sp.I) for value in values)


def _least_squares(predictor: Predictor, problem: Problem) -> dict[sp.Expr, sp.Expr] | None:
    """None where an array multiplies anything but a vector of covariates as it stands."""
    weight, target = weight_and_target(predictor.log_density, problem.signs)
    columns = [_as_block(u, gradient(predictor.combination, u)) for u in predictor.parameters]
    if None in columns:
        return None
    solved, start = {}, sp.S.Zero
    for parameter, column in zip(predictor.parameters, columns, strict=True):
        place = start + parameter.indices[0] - 1 if isinstance(parameter, Entry) else start
        solved[parameter] = Solved(place, weight, target, *columns)
        if isinstance(parameter, Mat):
            solved[parameter] = SolvedBlock(sp.Tuple(start, shape_of(parameter)[0]), weight, target, *columns)
        start += 1 if parameter.is_Symbol else shape_of(column)[0]
    return solved


def _as_block(parameter: sp.Expr, column: sp.Expr) -> sp.Expr | None:
    """What a parameter multiplies, as a number or a vector."""
    if isinstance(parameter, Entry):
        is_plain = isinstance(column, Entry) and column.indices == parameter.indices[:1]
        return Mat(column.symbol, parameter.indices[0].size, sp.S.One, sp.false) if is_plain else None
    return column if parameter.is_Symbol or is_column(parameter) else None


def _inside(low: sp.Expr, high: sp.Expr) -> sp.Expr:
    if low.is_infinite:
        return sp.S.One if high.is_infinite else high - 1
    return low + 1 if high.is_infinite else (low + high) / 2
