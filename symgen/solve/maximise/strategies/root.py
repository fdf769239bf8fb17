"""A derivative that crosses zero once, from above, at a point with a closed form."""

from dataclasses import dataclass, replace
from functools import partial

import sympy as sp

from symgen.algebra.averages import is_inside, open_averages, reaverage
from symgen.algebra.indexed import Holds, substituted
from symgen.algebra.matrices import Mat
from symgen.algebra.matrix_calculus import gradient
from symgen.algebra.nodes import Avg, Statistic, holds, outermost, size
from symgen.algebra.roots import Root, falling_root, kernel
from symgen.algebra.signs import Signs
from symgen.algebra.textbook import by_cells
from symgen.algebra.tidy import collected, factored, multiplied_out, shortest, tidy, upright
from symgen.record.steps import Detail, Evidence, Line, Prose, Step, equal, line, say, working_step
from symgen.solve.maximise.move import Move, Need
from symgen.solve.maximise.problem import MAXIMUM, SOLUTION, Problem

_HOW = {
    "monotone": "",
    "quadratic": "the one admissible root",
    "circular": "the root at which it falls through zero",
    "lambert": "Lambert's W(z) is a root w of w exp(w) = z",
}
_WHY = {
    "monotone": "That falls as {} grows",
    "through": "That changes sign once as {} grows, from positive to negative",
    "quadratic": "That is a quadratic, positive at the lower end of the range of {} and negative at the upper",
    "circular": "That is a sinusoid in {}, with one downward crossing on the circle",
    "lambert": "That is curved one way only, and is zero at one end of the range of {}. It changes sign once, "
    "from positive to negative",
}
MAX_DIFFERENTIATED = 40
MAX_NAMED_FACTOR = 14
"""The size of the largest factor that a note spells out."""


@dataclass(frozen=True)
class RootMove(Move):
    score: sp.Expr
    kernel: sp.Expr
    root: Root

    @classmethod
    def find(cls, problem: Problem, parameter: sp.Expr) -> Move | None:
        space, signs = problem.feasible(parameter), problem.signs
        if space.discrete or not (problem.is_lone_number(parameter) and problem.is_smooth(parameter)):
            return None
        score = problem.score(parameter)
        opened = _opened(score, parameter, signs)
        if is_inside(opened, [parameter]):
            return None
        reduced = _without_logged_factors(kernel(opened, signs), problem.objective)
        if (root := falling_root(reduced, parameter, space, signs)) is None:
            return None
        if reduced.has(Holds) and size(merged := multiplied_out(by_cells(reduced))) < size(reduced):
            reduced, root = merged, replace(root, value=shortest(root.value, tidy(by_cells(root.value), signs)))
        if root.value.has(sp.Max, sp.Min) and problem.is_open(root.value):
            return None  # The clipped value would put a kink in the other parameters' problem.
        inside = [unknown for unknown in problem.unknowns if is_inside(root.value, [unknown])]
        if inside and not any(holds(gradient(root.value, unknown), inside) for unknown in inside):
            # Linear in the other unknowns, so they can come outside, and the profile is centred.
            root = replace(root, value=multiplied_out(open_averages(root.value, inside)))
        needs = tuple(Need(margin, parameter, 0 if space.circular else side) for side, margin in root.needs.items())
        grouped = collected(multiplied_out(reduced), lambda factor: factor.has(parameter))
        if signs.identities:
            grouped = sp.Add(*(tidy(term, signs) for term in sp.Add.make_args(grouped)))
        shown = grouped if root.kind == "quadratic" else shortest(grouped, reduced)
        return cls(problem, parameter, root.value, needs, root.through, score, shown, root)

    def solution(self) -> list[Step]:
        problem, write = self.problem, self.problem.write
        reason = say("Set the derivative in {} to zero{}:", write.plain(self.parameter), problem.setting(self.score))
        lines: list[Line] = [line(problem.total(self.score), "=", 0)]
        if self._written_kernel() != lines[0].terms[0]:
            lines.append(line(self._written_kernel(), "=", 0, note=self._scaling()))
        note = "held inside its range" if self.value.has(sp.Max, sp.Min) else _HOW[self.root.kind]
        if self.through:
            lines.append(line(write.plain(self.through[0]), "=", problem.mean(self.through[1]), note=note))
        lines.append(self.conclusion(() if self.through else note))
        at_root = None if self.value.has(sp.Max, sp.Min) else substituted(self.score, self.values)
        before = None if at_root is None else problem.in_sums(at_root)
        solved = Step(SOLUTION, "root", reason, tuple(lines), before, sp.S.Zero, evidence=Evidence.PROVED)
        return [*self._split_sums(), solved]

    def _split_sums(self) -> list[Step]:
        problem, parameter = self.problem, self.parameter
        means = [mean for mean in outermost(self.score, Avg) if is_inside(mean, [parameter])]
        lines = [equal(problem.total(mean), problem.total(open_averages(mean, [parameter]))) for mean in means]
        reason = say("To solve for {}, take it outside the sums:", problem.write.plain(parameter))
        lines = [shown for shown in lines if shown.relations]
        return [working_step(SOLUTION, "split", reason, lines, Detail.FULL)] if lines else []

    def _second_derivative(self) -> list[Step]:
        """The usual test, which the change of sign makes needless."""
        problem, parameter, write = self.problem, self.parameter, self.problem.write
        if not parameter.is_Symbol or self.value.has(sp.Max, sp.Min) or size(self.score) > MAX_DIFFERENTIATED:
            return []
        curvature = reaverage(gradient(self.score, parameter), write.model.parameters)
        shown = [write.partial(problem.label, parameter, parameter), "=", problem.total(curvature)]
        step = partial(Step, MAXIMUM, "curvature", ("The second derivative agrees:",), evidence=Evidence.PROVED)
        if problem.signs.of(curvature) == -1:
            return [step((line(*shown, "<=", 0),), detail=Detail.FULL)]
        # The derivative is the kernel times a positive factor, whose own derivative drops out at the root.
        factor = factored(open_averages(self.score, [parameter]) / self.kernel)
        at_root = factored(factor * gradient(self.kernel, parameter))
        if factor.has(Statistic) or problem.signs.of(at_root) != -1:
            return []
        last = line(
            None,
            "=",
            write.total(at_root, [*problem.named, parameter], bars=True),
            "<=",
            0,
            note=say("at {}", write.hat(parameter)),
        )
        return [step((line(*shown), last), detail=Detail.FULL)]

    def proof(self) -> list[Step]:
        problem, name = self.problem, self.problem.write.plain(self.parameter)
        kind = "through" if self.through and self.root.kind == "monotone" else self.root.kind
        reason = say(
            "The derivative in {} has the sign of {}. {}, so the likelihood rises up to {} and falls after it.",
            name,
            self._written_kernel(),
            say(_WHY[kind], name),
            problem.write.hat(self.parameter),
        )
        return [Step(MAXIMUM, "single crossing", reason, evidence=Evidence.PROVED), *self._second_derivative()]

    def _scaling(self) -> Prose:
        """What turns the derivative into its kernel."""
        problem, opened = self.problem, open_averages(self.score, [self.parameter])
        first = "split the sum, and " if is_inside(self.score, [self.parameter]) else ""
        ratio = factored(self.kernel / opened)
        ratio = factored(ratio.xreplace(problem.signs.identities)) if ratio.has(Statistic) else ratio
        if ratio.has(Statistic) or size(ratio) > MAX_NAMED_FACTOR:
            return (f"{first}multiply by a positive factor",)
        factor = problem.mean(upright(ratio, problem.signs))
        if not problem.mean(self.kernel).has(sp.Sum):
            factor /= problem.write.n
        if factor == 1:
            return ("split the sum" if first else "collect terms",)
        if sp.numer(factor) == 1:
            return say("{}divide by {}", first, 1 / factor)
        return say("{}multiply by {}", first, factor)

    def _written_kernel(self) -> sp.Expr:
        """In bars where every mean has one, else in sums."""
        short = self.problem.mean(self.kernel)
        return self.problem.total(self.kernel) if short.has(sp.Sum) else short


def _opened(score: sp.Expr, parameter: sp.Expr, signs: Signs) -> sp.Expr:
    """With the same sign, and the parameter outside the means where algebra can bring it there."""
    if not is_inside(score, [parameter]):
        return score
    if parameter.is_Symbol and score.has(Mat) and not (grad := gradient(score, parameter)).has(parameter):
        return reaverage(score.xreplace({parameter: sp.S.Zero})) + parameter * reaverage(grad)
    return open_averages(kernel(score, signs), [parameter])


def _without_logged_factors(product: sp.Expr, objective: sp.Expr) -> sp.Expr:
    """What the objective takes the logarithm of is positive, whether or not that can be proved."""
    for factor in sp.Mul.make_args(product):
        base, power = factor.as_base_exp()
        for log in objective.atoms(sp.log) if power == -1 else ():
            if (ratio := factored(log.args[0] / base)).is_Rational:
                product = product * base * sp.sign(ratio)
                break
    return product
