"""The sheet for a risk: its slacks, its Lagrangian and the Karush-Kuhn-Tucker conditions; or its online steps."""

from functools import cached_property

import sympy as sp

from symgen.algebra.nodes import holds
from symgen.algebra.tensors import indices_of
from symgen.derive.joint.formula import variables_in_words
from symgen.derive.joint.symbols import algorithm_steps
from symgen.derive.risk.dual_steps import DualSteps
from symgen.derive.risk.notation import RiskNotation, plain_step
from symgen.record.steps import Step, line, listing, result_step, say
from symgen.record.written import InOrder, Iterate, Named, Partial
from symgen.solve.risk.programme import Programme
from symgen.solve.risk.slacks import Slack

PROBLEM, SLACKS, LAGRANGIAN, GRADIENT = "The problem", "Slack variables", "The Lagrangian", "The gradient"
CONDITIONS, ONLINE = "The Karush-Kuhn-Tucker conditions", "One observation at a time"


class RiskSteps:
    def __init__(self, notation: RiskNotation, programme: Programme, dual: DualSteps | None) -> None:
        """Without a dual, the steps are online ones."""
        self._say, self._write, self._own, self._dual = notation, notation.write, programme, dual

    def all(self) -> list[Step]:
        if (dual := self._dual) is None:
            return [*self._problem(), *self._online()]
        gradients = [*map(self._say.gradient_line, self._own.unknowns)]
        if not self._own.conditions:
            gradient = result_step(GRADIENT, "gradient", "At a minimum, each of these derivatives is zero:", gradients)
            return [
                *self._problem(),
                gradient,
                *self._norms(GRADIENT),
                *dual.estimates(GRADIENT),
                self._smooth_ending(),
                *dual.kernel(),
            ]
        words = "Stationarity: at a minimum, each of these derivatives is zero."
        conditions = [
            result_step(CONDITIONS, "gradient", words, gradients),
            *self._norms(CONDITIONS),
            *self._slackness(),
        ]
        steps = [*self._problem(), *self._slacks(), self._lagrangian(), *conditions]
        return [*steps, *dual.dual(), *dual.kernel(), *self._algorithm()]

    @cached_property
    def objective(self) -> sp.Expr:
        return self._say.in_order(self._own.total(self._own.risk.row_loss, sp.S.Zero), self._own.risk.whole_penalty)

    @cached_property
    def lagrangian(self) -> sp.Expr:
        own = self._own
        return self._say.in_order(own.total(own.loss, sp.S.Zero), own.penalty, priced=own.conditions)

    def _problem(self) -> list[Step]:
        risk = self._own.risk
        aim = " the total loss plus the penalty:" if risk.whole_penalty != 0 else " the total loss:"
        aim = "" if risk.row_loss == 0 else " minus the log-likelihood:" if risk.is_likelihood else aim
        words = (*variables_in_words(self._write), f" Minimise{aim}")
        steps = [result_step(PROBLEM, "objective", words, [line(self._say.objective, "=", self.objective)])]
        stated = risk.restrictions[: len(risk.constraints)]
        lines = [self._say.relation(own.lower, own.upper, own.relation) for own in stated]
        axes = {axis for own in self._own.conditions if own.source in stated for axis in own.axes}
        every = "observation" if axes == {self._own.row} else "value of the subscripts"
        words = (f"subject to, for every {every}," if axes else "subject to",)
        return steps + ([plain_step(PROBLEM, words, *lines)] if lines else [])

    def _norms(self, section: str) -> list[Step]:
        words = (
            "A norm has no derivative where its vector is zero, and a minimum may lie there. The vector over its norm "
            "then stands for any vector of length at most one, a subgradient. A search rounds off the kink, and "
            "follows the minimum as the rounding shrinks."
        )
        return [plain_step(section, words)] if self._own.has_norms else []

    def _slacks(self) -> list[Step]:
        own, notation = self._own, self._say
        if not own.slacks:
            return []
        meanings = [line(name, "=", value) for name, value in (notation.each(s.entry, s.original) for s in own.slacks)]
        words = say(
            "{}A maximum is the least number that is at least each of its arguments, and nothing is gained by a larger "
            "one. So let {} be unknown too, and minimise",
            (
                "An absolute value is the greater of a number and minus that number. "
                if any(s.original.has(sp.Abs) for s in own.slacks)
                else ""
            ),
            listing([meaning.terms[0] for meaning in meanings]),
        )
        smooth = notation.in_order(own.total(own.loss, sp.S.Zero), own.penalty)
        bounds = [c for c in own.conditions if holds(c.excess, [slack.entry for slack in own.slacks])]
        is_idle = sum(isinstance(c.source, Slack) for c in bounds) < sum(len(slack.pieces) for slack in own.slacks)
        idle = "A slack that enters only by its square gains nothing by being negative, so it needs no floor at zero."
        return [
            plain_step(SLACKS, "The problem has kinks, where there is no derivative. Give them names:", *meanings),
            result_step(SLACKS, "slacks", words, [line(Named(notation.J, notation.objective), "=", smooth)]),
            plain_step(SLACKS, "subject to", *(notation.relation(c.lower, c.upper, c.relation) for c in bounds)),
            *([plain_step(SLACKS, idle)] if is_idle else []),
        ]

    def _lagrangian(self) -> Step:
        equalities, others = sp.sift(self._own.conditions, lambda own: own.relation == "=", binary=True)
        signed = "Write each inequality as something that is at most zero, and give it a multiplier: {}. "
        free = "Write each equality as something that is zero, and give it a multiplier of either sign: {}. "
        words = say(signed, listing([*map(self._say.not_negative, others)])) if others else ()
        words += say(free, listing([self._say.each(own.multiplier)[0] for own in equalities])) if equalities else ()
        result = line(self._say.L, "=", self.lagrangian)
        return result_step(LAGRANGIAN, "lagrangian", (*words, "Add the products to the objective:"), [result])

    def _slackness(self) -> list[Step]:
        pairs = (self._say.each(c.multiplier, c.excess) for c in self._own.conditions if c.relation != "=")
        lines = [line(multiplier * _unsigned(excess), "=", 0) for multiplier, excess in pairs]
        words = "Feasibility: the constraints hold" + (
            ", and no inequality's multiplier is negative. Complementary slackness: each inequality holds with "
            "equality, or else its multiplier is zero."
            if lines
            else "."
        )
        if self._own.is_convex:
            shape = "The problem is convex, so any point that meets all these conditions is a global minimum."
        else:
            shape = "The problem is not shown to be convex, so these conditions are only necessary for a minimum."
        return [plain_step(CONDITIONS, words, *lines), plain_step(CONDITIONS, shape)]

    def _smooth_ending(self) -> Step:
        how = "Newton's method finds such a point, if there is one. " if self._dual and self._dual.is_implicit else ""
        if self._own.is_convex:
            return plain_step(GRADIENT, f"{how}The objective is convex, so this is a global minimum.")
        return plain_step(GRADIENT, f"{how}The objective is not shown to be convex, so try several starts.")

    def _algorithm(self) -> list[Step]:
        model = "Near the present point, take the objective as quadratic and the constraints as linear."
        interior = (
            "Relax complementary slackness, so that each product is a small number in place of zero, and take a Newton "
            "step for all the conditions. Shrink that number, and repeat. This is an interior-point method."
        )
        stop = "Stop when the conditions hold. Try several starts, and keep the lowest."
        if self._own.is_convex:
            stop = (
                "Stop when the duality gap, the objective less the dual, is negligible. The minimum lies between them."
            )
        has_inequality = any(own.relation != "=" for own in self._own.conditions)
        step = interior if has_inequality else "Solve the conditions, which are then linear."
        return algorithm_steps([(item,) for item in (*([model] if not self._own.is_quadratic else []), step, stop)])

    def _online(self) -> list[Step]:
        own, write, lines, updates = self._own, self._write, [], []
        share, time = sp.IndexedBase(self._say.J.name)[write.i], sp.Symbol(write.names.fresh("t", "s", "tau"))
        for unknown, slope in zip(own.params, own.row_steps, strict=True):
            exprs = unknown, self._say.reference("step", unknown, own.row), slope, -slope
            letters = write.letters_for([own.row])
            name, stands, value, step = write.together(*exprs, axes=indices_of(unknown), letters=letters)
            lines.append(line(Named(Partial(share, name), stands), "=", value))
            updates.append(line(InOrder(Iterate(name, time + 1), -Iterate(name, time)), "=", step))
        words = say(
            "Let {} be the loss of observation {}{}. {}Its derivatives are",
            share,
            write.i,
            (", with its share of the penalty" if own.penalty != 0 else ""),
            ("At a kink take the sloped side, or else nothing might ever leave zero. " if own.slacks else ""),
        )
        step = "Start at zero. Take the observations in turn, and for each subtract its derivative:"
        return [
            result_step(ONLINE, "steps", words, lines),
            plain_step(ONLINE, step, *updates),
            plain_step(ONLINE, "Stop after a pass through the data that changes nothing, which may never come."),
        ]


def _unsigned(expr: sp.Expr) -> sp.Expr:
    return -expr if all(term.could_extract_minus_sign() for term in sp.Add.make_args(expr)) else expr
