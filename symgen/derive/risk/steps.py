"""The sheet for a risk: slacks, the Lagrangian, the Karush-Kuhn-Tucker conditions, the dual, and the kernel."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import sympy as sp

from symgen.algebra.indexed import generic_indices, substituted
from symgen.algebra.nodes import holds, symbol_of
from symgen.algebra.tensors import Term, indices_of, terms_of, total
from symgen.derive.joint.formula import variables_in_words
from symgen.derive.joint.symbols import algorithm_steps
from symgen.derive.risk.notation import RiskNotation
from symgen.record.steps import Detail, Line, Prose, Step, line, listing, result_step, say
from symgen.record.written import Call, InOrder, Iterate, Named, Partial
from symgen.solve.risk.duality import Dual
from symgen.solve.risk.programme import Condition, Programme
from symgen.solve.risk.slacks import Slack

PROBLEM, SLACKS, LAGRANGIAN, DUAL, KERNEL = "The problem", "Slack variables", "The Lagrangian", "The dual", "Kernels"
CONDITIONS, GRADIENT, ONLINE = "The Karush-Kuhn-Tucker conditions", "The gradient", "One observation at a time"


def _brief(section: str, words: Prose | str, *lines: Line) -> Step:
    return Step(section, "working", (words,) if isinstance(words, str) else words, lines, detail=Detail.BRIEF)


class RiskSteps:
    def __init__(self, notation: RiskNotation, programme: Programme, dual: Dual | None) -> None:
        """Without a dual, the steps are online ones."""
        self._say, self._write, self._own, self._dual = notation, notation.write, programme, dual
        self._multipliers = [own.multiplier for own in programme.conditions]
        self._function = notation.L if programme.conditions else notation.J
        self.references: dict[tuple[str, sp.Expr], sp.Expr] = {}
        """Arrays that stand behind the notation in boxes, and that the checker finds by differences."""

    def all(self) -> list[Step]:
        if self._dual is None:
            return [*self._problem(), *self._online()]
        if not self._own.conditions:
            return [
                *self._problem(),
                *self._gradient(),
                *self._estimates(GRADIENT),
                *self._kernel(),
                *self._algorithm(),
            ]
        steps = [*self._problem(), *self._slacks(), *self._lagrangian(), *self._gradient(), *self._slackness()]
        return [*steps, *self._dual_steps(), *self._kernel(), *self._algorithm()]

    def _reference(self, kind: str, entry: sp.Expr, *axes: Any) -> sp.Expr:
        if (kind, entry) not in self.references:
            name = f"{kind}_{symbol_of(entry).name}"
            self.references[kind, entry] = self._write.arrays.new(name, (*axes, *indices_of(entry)))
        return self.references[kind, entry]

    @cached_property
    def objective(self) -> sp.Expr:
        risk = self._own.risk
        return self._say.in_order(self._own.total(risk.row_loss, sp.S.Zero), risk.whole_penalty)

    def _problem(self) -> list[Step]:
        risk = self._own.risk
        aim = "the total loss plus the penalty" if risk.whole_penalty != 0 else "the total loss"
        aim = "the penalty alone" if risk.row_loss == 0 else "minus the log-likelihood" if risk.is_likelihood else aim
        words = (*variables_in_words(self._write), f" Minimise {aim}:")
        steps = [result_step(PROBLEM, "objective", words, [line(self._say.objective, "=", self.objective)])]
        if stated := risk.restrictions[: len(risk.constraints)]:
            lines = [self._say.relation(own.lower, own.upper, own.relation) for own in stated]
            every = (
                ", for every value of the subscripts,"
                if any(c.axes for c in self._own.conditions if c.source in stated)
                else ""
            )
            steps.append(_brief(PROBLEM, f"The parameters must{every} satisfy", *lines))
        return steps

    def _bounds(self, conditions: Sequence[Condition]) -> list[Line]:
        return [self._say.relation(own.lower, own.upper, own.relation) for own in conditions]

    def _slacks(self) -> list[Step]:
        own, each = self._own, self._say.each
        if not own.slacks:
            return []
        names = listing([each(slack.entry)[0] for slack in own.slacks])
        meanings = [line(name, "=", value) for name, value in (each(s.entry, s.original) for s in own.slacks)]
        smooth = self._say.in_order(own.total(own.loss, sp.S.Zero), own.penalty)
        words = say(
            "A maximum is the least number that is at least each of its arguments. Nothing is gained by making {} any "
            "larger, so let {} an unknown too, and minimise",
            names,
            "each be" if own.slacks[1:] else "it be",
        )
        pieces = [c for c in own.conditions if isinstance(c.source, Slack)]
        is_idle = len(pieces) < sum(len(slack.pieces) for slack in own.slacks)
        steps = [
            _brief(SLACKS, "The problem has kinks, where there is no derivative. Give them names:", *meanings),
            result_step(SLACKS, "slacks", words, [line(Named(self._say.J, self._say.objective), "=", smooth)]),
            _brief(
                SLACKS,
                "subject to",
                *self._bounds([c for c in own.conditions if holds(c.excess, [s.entry for s in own.slacks])]),
            ),
        ]
        idle = "A slack that enters only by its square gains nothing by being negative, so it needs no floor at zero."
        return steps + [_brief(SLACKS, idle)] * is_idle

    @cached_property
    def lagrangian(self) -> sp.Expr:
        own = self._own
        priced = (total([Term(c.multiplier * c.excess, c.axes)]) for c in own.conditions)
        return self._say.in_order(own.total(own.loss, sp.S.Zero), own.penalty, *priced)

    def _signed(self) -> list[Line]:
        return [line(self._say.each(c.multiplier)[0], ">=", 0) for c in self._own.conditions if c.relation != "="]

    def _lagrangian(self) -> list[Step]:
        free = [self._say.each(c.multiplier)[0] for c in self._own.conditions if c.relation == "="]
        parts = [
            say(
                "each inequality as something that is at most zero, and give it a multiplier: {}",
                listing(self._signed()),
            )
        ]
        parts = parts * bool(self._signed()) + [
            say("each equality as something that is zero, and give it a multiplier of either sign: {}", listing(free))
        ] * bool(free)
        words = tuple(part for own in parts for part in say("Write {}. ", own))
        return [
            result_step(
                LAGRANGIAN,
                "lagrangian",
                (*words, "Add them to the objective:"),
                [line(self._say.L, "=", self.lagrangian)],
            )
        ]

    def gradient_line(self, unknown: sp.Expr) -> Line:
        assert self._dual
        slope = (
            self._dual.stationarity[unknown] if self._own.conditions else self._own.slope(self._own.objective, unknown)
        )
        exprs = (unknown, self._reference("slope", unknown), slope)
        is_param = unknown in self._own.params
        name, stands, value = (
            self._write.together(*exprs, axes=indices_of(unknown)) if is_param else self._say.each(*exprs)
        )
        return line(Named(Partial(self._function, name), stands), "=", value)

    def _gradient(self) -> list[Step]:
        lines = [*map(self.gradient_line, self._own.unknowns)]
        if not self._own.conditions:
            return [result_step(GRADIENT, "gradient", "At a minimum, each of these derivatives is zero:", lines)]
        return [
            result_step(CONDITIONS, "gradient", "Stationarity: at a minimum, each of these derivatives is zero.", lines)
        ]

    def _slackness(self) -> list[Step]:
        own = self._own
        pairs = (self._say.each(c.multiplier, c.excess) for c in own.conditions if c.relation != "=")
        lines = [line(sp.Mul(multiplier, excess), "=", 0) for multiplier, excess in pairs]
        words = (
            "Feasibility: the constraints hold, and no inequality's multiplier is negative. Complementary slackness: "
            "an inequality holds with equality, or else its multiplier is zero."
        )
        shape = (
            "The problem is convex, so any point that meets all these conditions is a global minimum."
            if own.is_convex
            else "The problem is not shown to be convex, so these conditions are only necessary for a minimum."
        )
        first = _brief(CONDITIONS, words, *lines) if lines else _brief(CONDITIONS, "Feasibility: the constraints hold.")
        return [first, _brief(CONDITIONS, shape)]

    def estimate_line(self, unknown: sp.Expr) -> Line:
        assert self._dual
        exprs = unknown, self._dual.estimates[unknown]
        is_param = unknown in self._own.params
        name, value = self._write.together(*exprs, axes=indices_of(unknown)) if is_param else self._say.each(*exprs)
        return line(name, "=", value)

    def _estimates(self, section: str) -> list[Step]:
        assert (dual := self._dual)
        if not dual.estimates:
            return []
        lines = [self._write.equation(own.name, own.value) for own in dual.matrices]
        lines += map(self.estimate_line, reversed(dual.estimates))
        words = say("The conditions for {} are linear. Solve them", self._say.names(list(dual.estimates)))
        words += (", where the matrix has an inverse:" if dual.matrices else ":",)
        return [result_step(section, "estimate", words, lines)]

    def dual_constraints(self) -> list[Line]:
        assert (dual := self._dual)
        found, dropped = [], []
        for unknown, balance in dual.balances.items():
            spare = dual.absorbed(unknown)
            rest = balance + spare.multiplier if spare else balance
            terms = terms_of(rest)
            taken = total(term.times(sp.S.NegativeOne) for term in terms if term.body.could_extract_minus_sign())
            lower, upper = (
                (taken, rest + taken) if spare or not holds(rest + taken, self._multipliers) else (rest, sp.S.Zero)
            )
            found.append(self._say.relation(lower, upper, "<=" if spare else "="))
            dropped += [spare] if spare else []
        found += [line(self.gradient_line(v).terms[1], "=", 0) for v in dual.left]
        return [
            *found,
            *(
                line(self._say.each(c.multiplier)[0], ">=", 0)
                for c in self._own.conditions
                if c.relation != "=" and c not in dropped
            ),
        ]

    @cached_property
    def dual_value(self) -> sp.Expr:
        assert self._dual
        return self._say.in_order(self._dual.value)

    def _dual_steps(self) -> list[Step]:
        assert (dual := self._dual)
        own, notation = self._own, self._say
        if not (dual.balances or dual.estimates) or not (own.is_convex or own.is_quadratic):
            return []
        opening = say(
            "The dual function {} is the least value of {} over {}. It is never above the minimum of {}.",
            notation.D,
            notation.L,
            notation.names(own.unknowns),
            notation.J,
        )
        if dual.balances:
            opening += say(
                " As {} is linear in {}, that least value is finite only where {} zero, and those terms then drop out.",
                notation.L,
                notation.names(list(dual.balances)),
                "their derivatives are" if len(dual.balances) > 1 else "its derivative is",
            )
        words: Prose = ("Put that back in, and maximise" if dual.estimates else "Maximise what is left,",)
        if dual.left:
            words = say(
                "There is no closed form for {}, so keep it with its stationarity condition, as in Wolfe's dual. Maximise",
                notation.names(dual.left),
            )
        spare = [notation.each(c.multiplier)[0] for v in dual.balances if (c := dual.absorbed(v))]
        steps = [
            _brief(DUAL, opening),
            *self._estimates(DUAL),
            result_step(DUAL, "dual", words, [line(notation.D, "=", self.dual_value)]),
        ]
        steps.append(_brief(DUAL, "subject to", *self.dual_constraints()))
        if spare:
            steps.append(
                _brief(
                    DUAL,
                    say("Here {} has dropped out: all that remains of it is that it is not negative.", listing(spare)),
                )
            )
        by_row = [c.multiplier for c in own.conditions if c.key.startswith("alpha")]
        if shaped := [v for v, value in dual.estimates.items() if v in own.params and holds(value, by_row)]:
            words = say(
                "By complementary slackness, an observation whose constraints all have room to spare has no multiplier. "
                "So {} depends only on the others, the support vectors.",
                notation.names(shaped),
            )
            steps.append(_brief(DUAL, words))
        return steps

    @cached_property
    def gram(self) -> sp.Expr:
        letter = self._write.names.fresh("K", "G", "Gamma")
        return self._write.arrays.new(letter, generic_indices([self._own.joint.rows] * 2))

    def _kernel(self) -> list[Step]:
        own, dual, write = self._own, self._dual, self._write
        if own.feature_size is None or dual is None or own.risk.is_likelihood:
            return []
        vector = next(v for v in own.joint.having("data", "given") if own.feature_size in v.sizes)
        is_solved = own.conditions and not (dual.left or dual.matrices)
        value = self._say.with_kernel(dual.value, self.gram) if is_solved else None
        if value is None:
            words = "The vectors {} enter only through inner products. So they may be features that are never computed, with a kernel for their inner product."
            return [_brief(KERNEL, say(words, self._say.whole(vector.entry)))]
        rows, column = self.gram.indices, vector.indices[1]
        product = total([Term(sp.Mul(*(vector.at(row, column) for row in rows)), (column,))])
        entry, inner = self._say.each(self.gram, product)
        kernel = Call(
            sp.Symbol(write.names.fresh("k", "kappa")),
            sp.Tuple(*(self._say.row_of(vector.entry, j) for j in entry.indices)),
            sp.Tuple(),
        )
        lines = [line(self._say.D, "=", self._say.in_order(value))]
        if own.risk.prediction is not None:
            opened = total(
                terms_of(substituted(own.risk.prediction, {v: e for v, e in dual.estimates.items() if indices_of(v)}))
            )
            if (predictor := self._say.with_kernel(opened, self.gram)) is not None:
                lines.append(line(self._say.each(own.risk.prediction)[0], "=", self._say.each(predictor)[0]))
        words = say(
            "The dual holds the vectors only in the inner products {}{}:",
            line(entry, "=", inner),
            ", and so does the predictor" * bool(lines[1:]),
        )
        closing = say(
            "So any positive semidefinite kernel may stand in, as {}. It is the inner product of features that are "
            "never computed.",
            line(entry, "=", kernel),
        )
        return [result_step(KERNEL, "kernel", words, lines), _brief(KERNEL, closing)]

    def _algorithm(self) -> list[Step]:
        own, dual = self._own, self._dual
        assert dual
        if not own.conditions:
            shape = (
                "The objective is convex, so that point is a global minimum."
                if own.is_convex
                else "The objective is not shown to be convex, so try several starts and keep the lowest."
            )
            how = "Newton's method finds where the gradient is zero." if dual.left else "The gradient is zero there."
            return [_brief("The minimum", f"{how} {shape}")]
        items = [
            "Near the present point, take the objective as quadratic and the constraints as linear."
            * (not own.is_quadratic),
            "Relax complementary slackness, so that each product is a small number in place of zero, and take a Newton step for all the conditions. Shrink that number, and repeat. This is an interior-point method.",
            "Stop when the duality gap, the objective less the dual, is negligible. It bounds the distance of the objective from its minimum."
            if own.is_convex
            else "Stop when the conditions hold. Try several starts, and keep the lowest.",
        ]
        return algorithm_steps([(item,) for item in items if item])

    def _online(self) -> list[Step]:
        own, write, lines, updates = self._own, self._write, [], []
        share, time = sp.IndexedBase(self._say.J.name)[write.i], sp.Symbol(write.names.fresh("t", "s", "tau"))
        for unknown, slope in zip(own.params, own.row_steps, strict=True):
            stands, letters = self._reference("step", unknown, own.row), write.letters_for([own.row])
            name, stands, value, step = write.together(
                unknown, stands, slope, -slope, axes=indices_of(unknown), letters=letters
            )
            lines.append(line(Named(Partial(share, name), stands), "=", value))
            updates.append(line(_difference(Iterate(name, time + 1), Iterate(name, time)), "=", step))
        words = say(
            "Let {} be the loss of observation {}{}. Its derivatives are",
            share,
            write.i,
            ", with its share of the penalty" * (own.penalty != 0),
        )
        words = (
            say("{} as follows. At a kink they take the sloped side, or else nothing would ever leave zero.", words)
            if own.slacks
            else words
        )
        closing = "Stop after a pass through the data that changes nothing, which may never come."
        return [
            result_step(ONLINE, "steps", words, lines),
            _brief(
                ONLINE, "Start at zero. Take the observations in turn, and for each subtract its derivative:", *updates
            ),
            _brief(ONLINE, closing),
        ]


def _difference(new: sp.Expr, old: sp.Expr) -> sp.Expr:
    return InOrder(new, -old)
