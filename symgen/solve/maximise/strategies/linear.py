"""Gradients in a matrix that give a linear equation, for the matrix or for its inverse."""

from dataclasses import dataclass, replace

import sympy as sp

from symgen.algebra.averages import reaverage
from symgen.algebra.matrices import (
    Eye,
    Inv,
    Mat,
    inverse,
    is_definite,
    is_matrix,
    is_symmetric,
    product,
    shape_of,
    spread_out,
    word,
)
from symgen.algebra.matrix_calculus import NotLinear, at_zero, linear_terms
from symgen.algebra.nodes import holds
from symgen.algebra.spaces import Real
from symgen.algebra.tidy import collected
from symgen.record.stacked import NotStackable, Stacker
from symgen.record.steps import Evidence, Step, line, listing, say
from symgen.solve.maximise.move import Move, Need
from symgen.solve.maximise.problem import MAXIMUM, SOLUTION, Problem


def _times(left: sp.Expr, total: sp.Expr, right: sp.Expr) -> sp.Expr:
    """Spread over the terms, so that each can cancel an inverse."""
    return collected(spread_out(sp.Add(*(product(left, term, right) for term in sp.Add.make_args(total)))), is_matrix)


@dataclass(frozen=True)
class LinearMove(Move):
    """The gradient is a positive multiple of C - A X B."""

    score: sp.Expr
    left: sp.Expr
    right: sp.Expr
    target: sp.Expr
    """With `left` and `right`, the equation after its invertible constant factors are cancelled."""
    curvature: tuple[sp.Expr, sp.Expr]

    @classmethod
    def find(cls, problem: Problem, parameter: sp.Expr) -> Move | None:
        if not isinstance(parameter, Mat) or problem.unknowns[parameter] != Real or problem.constraints_on(parameter):
            return None
        score = problem.score(parameter)
        try:
            terms = linear_terms(score, parameter) if problem.is_smooth(parameter) else []
        except NotLinear:
            return None
        if len(terms) != 1 or terms[0].transposed or holds(sp.Tuple(*terms[0][:2]), [parameter]):
            return None
        (a_scale, a), (b_scale, b) = (_upright(side, problem) for side in terms[0][:2])
        scale = -a_scale * b_scale
        if problem.signs.of(scale) != 1 or not (is_symmetric(a) and is_symmetric(b)):
            return None
        plain = [Eye(shape_of(side)[0]) if is_definite(side) else side for side in (a, b)]
        undo = [inverse(side) if is_definite(side) else Eye(shape_of(side)[0]) for side in (a, b)]
        target = _times(undo[0] / scale, reaverage(at_zero(score, parameter)), undo[1])
        if target == 0:
            return None
        value = product(inverse(plain[0]), target, inverse(plain[1]))
        needs = tuple(Need(side, parameter) for side in plain if not is_definite(side))
        needs += (Need(scale, parameter),)
        return cls(problem, parameter, value, needs, None, score, plain[0], plain[1], target, (scale * a, b))

    def by_terms(self) -> "LinearMove":
        return replace(self, value=_times(inverse(self.left), self.target, inverse(self.right)))

    def solution(self) -> list[Step]:
        problem, write = self.problem, self.problem.write
        reason = say("Set the gradient in {} to zero{}:", write.plain(self.parameter), problem.setting(self.score))
        moved = product(self.left, self.parameter, self.right)
        lines = (
            line(problem.total(self.score), "=", write.zero(self.score)),
            line(
                problem.total(moved),
                "=",
                problem.total(self.target),
                note="split the sum, and undo any invertible factor",
            ),
            self.conclusion(),
        )
        at_root = problem.in_sums(self.score.xreplace({self.parameter: self.value}))
        steps = [
            Step(SOLUTION, "linear equation", reason, lines, at_root, write.zero(self.score), evidence=Evidence.PROVED)
        ]
        if moved != self.parameter:
            stacker = Stacker(write, problem.named)
            try:
                stacked = (
                    line(stacker.total(moved), "=", stacker.total(self.target)),
                    line(lines[2].terms[0], "=", stacker.mean(self.value)),
                )
            except NotStackable:
                return steps
            words = say("These are the normal equations. In matrix form, where {}:", stacker.words)
            steps.append(
                Step(
                    SOLUTION,
                    "normal equations",
                    words,
                    (*stacked, *stacker.definitions.values()),
                    evidence=Evidence.PROVED,
                )
            )
        return steps

    def proof(self) -> list[Step]:
        problem, (a, b) = self.problem, self.curvature
        name = problem.write.plain(self.parameter)
        if isinstance(b, Eye) and b.args[0] == 1:
            curved = say("Its Hessian {} is negative definite", problem.total(-a))
        else:
            factors = listing([problem.total(a), problem.write.mean(b, problem.named)])
            curved = say("Its Hessian, minus the Kronecker product of {}, is negative definite", factors)
        if any(is_matrix(need.margin) for need in self.needs):
            curved += (" under the condition below",)
        reason = say(
            "The log-likelihood is quadratic in {}. {}, so the stationary point is the one maximum in {}.",
            name,
            curved,
            name,
        )
        return [Step(MAXIMUM, "concave quadratic", reason, evidence=Evidence.PROVED)]


def _upright(side: sp.Expr, problem: Problem) -> tuple[sp.Expr, sp.Expr]:
    """A side as a scalar times a matrix whose terms are not negative."""
    scalar, factors = word(side)
    matrix = sp.Mul(*factors)
    if matrix.is_Add and all(problem.signs.of(word(term)[0]) == -1 for term in matrix.args):
        return -scalar, -matrix
    return scalar, matrix


@dataclass(frozen=True)
class DefiniteMove(Move):
    """The objective is b log det P - tr(P S), for P the parameter or its inverse."""

    score: sp.Expr
    precision: sp.Expr
    spread: sp.Expr
    """S/b, which is the inverse of the best P."""

    @classmethod
    def find(cls, problem: Problem, parameter: sp.Expr) -> Move | None:
        if not (isinstance(parameter, Mat) and parameter.definite) or problem.constraints_on(parameter):
            return None
        score, identity = problem.score(parameter), Eye(shape_of(parameter)[0])
        lone, others = sp.sift(sp.Add.make_args(score), lambda term: word(term)[1] == [Inv(parameter)], binary=True)
        b = sp.Add(*(word(term)[0] for term in lone))
        if not others or not (sign := problem.signs.of(b)):
            return None
        around = identity if sign > 0 else parameter
        spread = _times(-around / b, sp.Add(*others), around)
        if holds(spread, [parameter]):
            return None
        value, precision = (inverse(spread), parameter) if sign > 0 else (spread, Inv(parameter))
        return cls(
            problem,
            parameter,
            value,
            (Need(spread, parameter, 1), Need(sign * b, parameter)),
            None,
            score,
            precision,
            spread,
        )

    def solution(self) -> list[Step]:
        problem, write = self.problem, self.problem.write
        name = write.plain(self.parameter)
        reason = say("Set the gradient in {} to zero{}:", name, problem.setting(self.score))
        lines = [line(problem.total(self.score), "=", write.zero(self.score))]
        if self.precision == self.parameter:
            lines += [line(sp.Inverse(name), "=", problem.mean(self.spread)), self.conclusion()]
        else:
            lines.append(self.conclusion(say("multiply by {} on the left and on the right", name)))
        at_root = problem.in_sums(self.score.xreplace({self.parameter: self.value}))
        return [
            Step(
                SOLUTION,
                "definite equation",
                reason,
                tuple(lines),
                at_root,
                write.zero(self.score),
                evidence=Evidence.PROVED,
            )
        ]

    def proof(self) -> list[Step]:
        write = self.problem.write
        precision = write.plain(self.precision)
        letters = ("APQ", "HEF", "RCS")
        a, h, root = (sp.MatrixSymbol(write.names.kept(("on a line", own), *own), 2, 2) for own in letters)
        s, e = (sp.Symbol(write.names.kept(("on a line", own), *own)) for own in ("sru", "cqb"))
        along = sp.log(sp.Determinant(sp.MatAdd(a, sp.MatMul(s, h))))
        reason = say(
            "As a function of {}, the log-likelihood is a positive multiple of {} plus a linear term. From any "
            "positive definite {}, in a symmetric direction {}, the function {} is {} plus a term {} for each "
            "eigenvalue {} of {}. Those are real, because they "
            "are also the eigenvalues of the symmetric matrix {}, where {}. Each term is concave in {}, so the "
            "stationary point is the one maximum.",
            precision, sp.log(sp.Determinant(precision)), a, h, along, sp.log(sp.Determinant(a)), sp.log(1 + s * e), e,
            sp.MatMul(sp.Inverse(a), h), sp.MatMul(root.T, h, root), line(sp.Inverse(a), "=", sp.MatMul(root, root.T)),
            s,
        )  # fmt: skip
        return [Step(MAXIMUM, "concave in the precision", reason, evidence=Evidence.PROVED)]
