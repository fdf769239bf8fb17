"""Parameters that act through one linear predictor, in which each row's log-density is concave."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import sympy as sp

from symgen.algebra.averages import average
from symgen.algebra.calculus import derivative
from symgen.algebra.indexed import Over, looked_up
from symgen.algebra.matrices import Mat, Solved
from symgen.algebra.matrix_calculus import NotLinear, gradient, jacobian, merged_means
from symgen.algebra.nodes import at, holds, varies
from symgen.algebra.predictor import ETA, Predictor, concavity, predictor_of, weight_and_target
from symgen.algebra.roots import kernel
from symgen.algebra.spaces import Real
from symgen.algebra.tidy import tidy
from symgen.model.recipe import Regression
from symgen.model.stacked import NotStackable, Stacker
from symgen.model.steps import Evidence, Line, Step, line, listing, say
from symgen.model.written import Partial
from symgen.solve.move import Move, Need
from symgen.solve.problem import MAXIMUM, SOLUTION, Problem


@dataclass(frozen=True)
class RegressionMove(Move):
    """Their best values are the same whatever the other parameters are, so they are settled first.

    Where the log-density is quadratic the normal equations give them. Otherwise they stand for themselves, and
    Newton's method finds them.
    """

    predictor: Predictor
    note: str
    solved: Mapping[sp.Expr, sp.Expr]

    @property
    def values(self) -> Mapping[sp.Expr, sp.Expr]:
        return self.solved

    @property
    def waits(self) -> bool:
        return False

    @property
    def is_closed(self) -> bool:
        return self.value != self.parameter

    @classmethod
    def find(cls, problem: Problem, parameter: sp.Expr) -> "RegressionMove | None":
        model, signs = problem.write.model, problem.signs
        if not model.given or problem.label != problem.write.ell or any(model.moving_ends()):
            return None
        predictor = predictor_of(looked_up(model.log_density), problem.unknowns)
        if not predictor or parameter != predictor.parameters[0] or not varies(predictor.combination):
            return None
        free = all(
            problem.unknowns[u] == Real and not problem.constraints_on(u) and problem.is_smooth(u)
            for u in predictor.parameters
        )
        everywhere = not any(
            at(predictor.log_density, ETA, sp.S(k)).has(sp.zoo, sp.nan, sp.I) for k in (-7, -1, 0, 1, 7)
        )
        if not (free and everywhere) or (note := concavity(predictor.log_density, signs)) is None:
            return None
        slope = derivative(predictor.log_density, ETA)
        if problem.is_open(kernel(slope, signs)) and any(holds(slope, [u]) for u in problem.unknowns):
            return None
        if (
            not holds(derivative(slope, ETA), [ETA])
            and len(predictor.parameters) <= 2
            and not predictor.combination.has(Over)
        ):
            return None  # One at a time, they come out in the shape that textbooks have.
        solved = _least_squares(predictor, slope, problem) or {u: u for u in predictor.parameters}
        return cls(problem, parameter, solved[parameter], (Need(sp.nan, parameter),), None, predictor, note, solved)

    def remaining(self) -> Problem:
        unknowns = {u: space for u, space in self.problem.unknowns.items() if u not in self.solved}
        return replace(self.problem, unknowns=unknowns, named={**self.problem.named, **self.solved})

    def stage(self) -> Regression:
        """The other unknowns only scale the problem, so any value of theirs will do."""
        middles = {
            u: _inside(space.low, space.high) for u, space in self.problem.unknowns.items() if u not in self.solved
        }
        terms = [term for term in sp.Add.make_args(self.predictor.log_density) if term.has(ETA)]
        columns = {u: gradient(self.predictor.combination, u) for u in self.solved}
        return Regression(columns, sp.Add(*terms).xreplace(middles))

    def equations(self) -> dict[sp.Expr, sp.Expr]:
        """The scores, without the positive factors that hold other parameters."""
        slope = derivative(self.predictor.log_density, ETA)
        outside = [
            f for f in sp.Mul.make_args(tidy(slope, self.problem.signs)) if self.problem.is_open(f) and not f.has(ETA)
        ]
        scores = {u: self.problem.score(u) for u in self.solved}
        return {
            u: sp.Add(*(term / sp.Mul(*outside) for term in sp.Add.make_args(score))) for u, score in scores.items()
        }

    def solution(self) -> list[Step]:
        problem, write = self.problem, self.problem.write
        names = listing([write.plain(u) for u in self.solved])
        lines = tuple(line(problem.total(score), "=", write.zero(score)) for score in self.equations().values())
        if self.is_closed:
            return [
                Step(
                    SOLUTION,
                    "normal equations",
                    say("Set the derivatives in {} to zero. These are the normal equations:", names),
                    lines,
                    evidence=Evidence.PROVED,
                ),
                self._stacked_solution(),
            ]
        reason = say("Setting the gradient in {} to zero gives equations with no closed-form solution:", names)
        return [Step(SOLUTION, "implicit", reason, lines, evidence=Evidence.PROVED), self._newton()]

    def result(self) -> Line:
        """The closed form, as one equation between columns."""
        write = self.problem.write
        design, target, weights = self._stacked()
        return line(
            sp.ImmutableMatrix([write.hat(u) for u in self.solved]),
            "=",
            sp.MatMul(sp.Inverse(sp.MatMul(design.T, *weights, design)), design.T, *weights, target),
        )

    def _stacked(self) -> tuple[sp.Expr, sp.Expr, list[sp.Expr]]:
        names, n = self.problem.write.names, self.problem.write.n
        weighted = varies(derivative(derivative(self.predictor.log_density, ETA), ETA))
        design, target = (
            sp.MatrixSymbol(names.kept("design", "X", "Z"), n, len(self.solved)),
            sp.MatrixSymbol(names.kept("target", "u", "v"), n, 1),
        )
        return design, target, [sp.MatrixSymbol(names.kept("weights", "D", "V"), n, n)] if weighted else []

    def _stacked_solution(self) -> Step:
        write, (design, target, weights) = self.problem.write, self._stacked()
        weight, response = weight_and_target(self.predictor.log_density, self.problem.signs)
        row = sp.Tuple(*(write.row(derivative(self.predictor.combination, u)) for u in self.solved))
        parts = [say("{} has the rows {}", design, row), say("{} has the entries {}", target, write.row(response))]
        parts += [say("{} is diagonal with the entries {}", matrix, write.row(weight)) for matrix in weights]
        return Step(
            SOLUTION,
            "least squares",
            say("They are linear. In matrix form, where {}:", listing(parts)),
            (self.result(),),
            evidence=Evidence.PROVED,
        )

    def _newton(self) -> Step:
        problem, write, parameter = self.problem, self.problem.write, self.parameter
        words = say("A safeguarded Newton iteration solves them.")
        if isinstance(parameter, Mat):
            stacker, name, score = Stacker(write, problem.named), write.plain(parameter), problem.score(parameter)
            try:
                lines = (
                    line(problem.slope(parameter), "=", stacker.total(score)),
                    line(
                        Partial(problem.label, name, sp.Transpose(name)),
                        "=",
                        stacker.total(merged_means(jacobian(score, parameter))),
                    ),
                )
            except (NotLinear, NotStackable):
                return Step(SOLUTION, "newton", words)
            words += say(" It uses the gradient and the Hessian. In matrix form, where {}:", stacker.words)
            return Step(SOLUTION, "hessian", words, (*lines, *stacker.definitions.values()), evidence=Evidence.PROVED)
        return Step(SOLUTION, "newton", words)

    def proof(self) -> list[Step]:
        problem, write = self.problem, self.problem.write
        eta = sp.IndexedBase(write.names.kept("predictor", "eta", "zeta", "xi"))[write.i]
        names = listing([write.whole(u) for u in self.solved])
        curvature = tidy(derivative(derivative(self.predictor.log_density, ETA), ETA), problem.signs)
        written = write.row(curvature, problem.named).xreplace({sp.Symbol(ETA.name): eta})
        shown = Partial(sp.log(sp.IndexedBase(write.f.name)[write.i]), eta, eta)
        reason = say(
            "Each row's log-density depends on {} only through {}, and is concave in it:",
            names,
            line(eta, "=", write.row(self.predictor.combination)),
        )
        closing = say(
            "A sum of concave functions of linear functions is concave, so a stationary point is the highest point "
            "in {}.",
            names,
        )
        bound = line(shown, "<=", 0, note=self.note) if self.note else line(shown, "=", written, "<=", 0)
        return [
            Step(MAXIMUM, "concave", reason, (bound,), evidence=Evidence.PROVED),
            Step(MAXIMUM, "concave", closing, evidence=Evidence.PROVED),
        ]


def _least_squares(predictor: Predictor, slope: sp.Expr, problem: Problem) -> dict[sp.Expr, sp.Expr] | None:
    if holds(derivative(slope, ETA), [ETA]) or not all(u.is_Symbol for u in predictor.parameters):
        return None
    weight, target = weight_and_target(predictor.log_density, problem.signs)
    columns = [derivative(predictor.combination, u) for u in predictor.parameters]
    system = sp.Tuple(*(sp.Tuple(*(average(weight * a * b) for b in (*columns, target))) for a in columns))
    return {u: Solved(sp.S(k), system) for k, u in enumerate(predictor.parameters)}


def _inside(low: sp.Expr, high: sp.Expr) -> sp.Expr:
    return (
        (sp.S.One if high.is_infinite else high - 1)
        if low.is_infinite
        else low + 1
        if high.is_infinite
        else (low + high) / 2
    )
