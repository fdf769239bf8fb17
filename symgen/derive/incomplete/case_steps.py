"""EM where each observation has one latent label with a few values, worked out value by value.

The lines are written from the user's own densities, and checked against the steps of the general algorithm.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import sympy as sp

from symgen.algebra.logs import log_of
from symgen.algebra.nodes import outermost, symbol_of
from symgen.algebra.signs import Signs
from symgen.algebra.textbook import is_negated
from symgen.algebra.tidy import multiplied_out, shortest
from symgen.derive.incomplete.cases import Case, by_name, symbol_for
from symgen.derive.incomplete.iterations import COMPLETE, E_STEP, M_STEP, at_current, closing_step, numbered
from symgen.derive.joint.statement import draw_lines, model_steps
from symgen.derive.joint.symbols import density, joint_density
from symgen.infer.ascent import Ascent
from symgen.model.nodes import Node
from symgen.record.iteration import Define
from symgen.record.steps import Detail, Line, Step, equal, line, listing, result_step, say, working_step
from symgen.record.tensor_writer import TensorWriter
from symgen.record.tidying import with_logs_joined
from symgen.record.written import Expected, Factors, Given, Indicator, InOrder, Named, Partial, Probability, Ratio
from symgen.solve.conditionals.labels import Enumerated
from symgen.verify.boxes import Reference, checked, with_working_checked
from symgen.verify.evaluate import value_of


class CaseSheet:
    def __init__(self, write: TensorWriter, ascent: Ascent, cases: Sequence[Case], q: sp.Symbol, ell: sp.Symbol):
        joint = write.joint
        self._write, self._ascent, self._q, self._ell = write, ascent, q, ell
        (self._label,) = joint.having("latent")
        self._is_binary = [case.value for case in cases] == [0, 1]
        self._cases = list(reversed(cases)) if self._is_binary else list(cases)
        self._params = [symbol_for(own.node) for own in ascent.estimates]
        self._signs = Signs({symbol_for(node): _without_ends(node) for node in joint.nodes.values()})
        self._rows = {
            symbol_for(node): sp.IndexedBase(node.name)[write.i] if node.plates else sp.Symbol(node.name)
            for node in joint.nodes.values()
        }
        self._z = self._rows[symbol_for(self._label)]
        self._data = [self._rows[symbol_for(node)] for node in joint.having("data")]
        (posterior,) = ascent.groups[0].members
        assert isinstance(posterior, Enumerated)
        r, self._r = sp.IndexedBase(symbol_of(posterior.probabilities).name), symbol_of(posterior.probabilities).name
        if self._is_binary:
            self._weights = [own := Named(r[write.i], r[write.i, 2]), 1 - own]
        else:
            self._weights = [Named(r[write.i, case.value], r[write.i, k]) for k, case in enumerate(cases, 1)]

    @property
    def solves_as_much(self) -> bool:
        """Whether it has a closed form wherever the general algorithm has."""
        closed = (any(isinstance(step, Define) for step in own.mode()) for own in self._ascent.estimates)
        return all(self._linear(own) or not is_closed for own, is_closed in zip(self._params, closed, strict=True))

    def steps(self, references: Mapping[str, Sequence[Reference]]) -> list[Step]:
        write, names = self._write, [own.name for own in self._params]
        expected = write.plain(self._ascent.expected_log_joint)
        references = {
            **references,
            "expected": [v | {self._q: value_of(expected, v)} for v in references.get("bound", ())],
        }

        def check(step: Step) -> Step:
            return checked([step], write, references.get(step.rule, ()))[0]

        steps = [*model_steps(write, [*self._draw_lines()]), *map(check, self._likelihoods())]
        opening, posterior, q = map(check, self._e_step())
        steps += [opening, numbered(write.names, posterior, [*names, self._r]), numbered(write.names, q, [self._r])]
        steps.append(self._m_opening())
        for k, parameter in enumerate(self._params):
            name = parameter.name
            trials = references.get(f"estimate:{name}", ())
            at_root = [values | {name: values[write.names.marked(name, "hat")]} for values in trials]
            for step in with_working_checked([*map(check, self._m_step(parameter))], write, at_root):
                old, new = (names[k + 1 :], names[:k]) if step.boxed else ((), ())
                steps.append(numbered(write.names, step, [self._r, *old], new))
        return [*steps, closing_step(self._ell)]

    def _draw_lines(self) -> Iterator[Line]:
        """A draw that depends on the label has a line for each value."""
        for own in self._write.joint.graph.draws:
            if all(reference.variable != self._label.name for reference in own.references):
                yield from draw_lines(self._write, own)
                continue
            x = symbol_for(self._write.joint.nodes[own.name])
            is_named = own.family.name and all(str(value) != self._label.name for value in own.arguments.values())
            for case in self._cases:
                event = sp.Eq(self._z, case.value, evaluate=False)
                if x in case.point:
                    yield line(
                        Probability(Given(sp.Eq(self._row(x), self._row(case.point[x]), evaluate=False), event)), "=", 1
                    )
                elif is_named:
                    at = {key: by_name(value, {self._label.name: case.value}) for key, value in own.arguments.items()}
                    (shown,) = draw_lines(self._write, replace(own, arguments=at))
                    yield line(Given(shown.terms[0], event), "distributed", shown.terms[1])
                else:
                    yield line(density(self._write, [self._row(x)], [event]), "=", self._row(case.factors[own.name]))

    def _row(self, expr: sp.Expr) -> sp.Expr:
        return expr.xreplace(self._rows)

    def _sum(self, body: sp.Expr, weight: sp.Expr = sp.S.One) -> sp.Expr:
        """Over the observations, with the constants outside."""
        constant, inside = body.as_independent(self._write.i, as_Add=False)
        inside *= weight
        return constant * (self._write.n if inside == 1 else sp.Sum(inside, (self._write.i, 1, self._write.n)))

    def _indicators(self, case: Case) -> sp.Expr:
        return sp.Mul(*(Indicator(sp.Eq(self._row(x), self._row(at), evaluate=False)) for x, at in case.point.items()))

    @cached_property
    def _logs(self) -> list[sp.Expr]:
        return [sp.Add(*(log_of(factor, self._signs) for factor in case.factors.values())) for case in self._cases]

    def _weighted_logs(self, weights: Sequence[sp.Expr]) -> sp.Expr:
        logs = (with_logs_joined(self._row(log)) for log in self._logs)
        limits = (self._write.i, 1, self._write.n)
        return InOrder(*(sp.Sum(weight * log, limits) for weight, log in zip(weights, logs, strict=True)))

    @cached_property
    def _joints(self) -> list[tuple[sp.Expr, sp.Expr]]:
        """For each value, the name of its term of the likelihood, and that term."""
        write, z, joints = self._write, self._z, []
        for case in self._cases:
            name = density(write, [*self._data, sp.Eq(z, case.value, evaluate=False)])
            prior, *rest = (self._row(factor) for factor in case.factors.values())
            joints.append((name, Factors(prior, sp.Mul(*rest, self._indicators(case)))))
        return joints

    def _likelihoods(self) -> list[Step]:
        write, z, joints = self._write, self._z, self._joints
        observed = self._sum(sp.log(InOrder(*(Named(*pair) for pair in joints))))
        indicators = [Indicator(sp.Eq(z, case.value, evaluate=False)) for case in self._cases]
        complete = line(
            self._complete,
            "=",
            sp.log(joint_density(write)),
            "=",
            self._weighted_logs([z, 1 - z] if self._is_binary else indicators),
        )
        reason = say("If each {} were seen as well, it would pick one of the terms.", z)
        for case in (case for case in self._cases if case.point):
            points = listing([line(self._row(x), "=", self._row(at)) for x, at in case.point.items()])
            reason += say(" Where {}, also {}, so that indicator is 1.", line(z, "=", case.value), points)
        opening = say(
            "For each value of {}, multiply its probability by the distribution of {} given it:", z, listing(self._data)
        )
        hard = say(
            "The log-likelihood adds over the unseen {}. With a sum inside the logarithm, it is hard to maximise:", z
        )
        return [
            Step("The likelihood", "cases", opening, tuple(line(a, "=", b) for a, b in joints), detail=Detail.BRIEF),
            result_step("The likelihood", "bound", hard, [line(self._ell, "=", observed)]),
            result_step(COMPLETE, "log_joint", reason + (" The complete-data log-likelihood is",), [complete]),
        ]

    @cached_property
    def _complete(self) -> sp.Symbol:
        return sp.Symbol(self._write.names.fresh(f"{self._ell.name}_c"))

    def _e_step(self) -> list[Step]:
        write, z, cases, lines = self._write, self._z, self._cases, []
        common = set.intersection(*(set(sp.Mul.make_args(case.density)) for case in cases))
        if any(
            own.is_number and not own.is_Rational
            for case in cases
            for own in {*sp.Mul.make_args(case.density)} - common
        ):
            common = {own for own in common if not own.is_number}  # It would spoil a constant such as 1/sqrt(2 pi).
        elif common:
            common = {own for own in common if not own.is_Rational} | {cases[0].density.as_coeff_Mul()[0]}
        shares = [case.density / sp.Mul(*common) for case in cases]
        points = [case for case in cases if case.point]
        for case, weight, share in zip(cases[: 1 if self._is_binary else None], self._weights, shares, strict=False):
            chance = Probability(Given(sp.Eq(z, case.value, evaluate=False), *self._data))
            if self._is_binary and len(points) == 1:
                where = [own.args[0] for own in sp.Mul.make_args(self._indicators(points[0]))]
                there, elsewhere = [self._row(own.xreplace(points[0].point)) for own in shares], int(not case.point)
                ratio = Ratio(there[0], InOrder(*there))
                both = sp.Piecewise((ratio, sp.And(*where)), (elsewhere, True))
                lines.append(line(weight, "=", chance, "=", Named(ratio, both), note=say("if {}", listing(where))))
                lines.append(line(weight, "=", Named(elsewhere, both), note="otherwise"))
            elif cases[2:]:
                terms = [Named(*pair) for pair in self._joints]
                lines.append(line(weight, "=", chance, "=", Ratio(terms[cases.index(case)], InOrder(*terms))))
            else:
                parts = [self._row(own) * self._indicators(other) for own, other in zip(shares, cases, strict=True)]
                ratio = Ratio(self._row(share) * self._indicators(case), InOrder(*parts))
                lines.append(line(weight, "=", chance, "=", ratio))
        bayes = (
            "By Bayes' rule, a value's posterior probability is its term of the likelihood over the sum of the terms."
        )
        bayes += " Common factors cancel, which leaves" if common - {1} and not cases[2:] else " At the current values,"
        picks = z if self._is_binary else say("each indicator of {}", z)
        linear = say(
            "As {} is linear in {}, its expectation given the data has {} in that place:",
            self._complete,
            picks,
            self._weights[0] if self._is_binary else "the posterior probability",
        )
        expected = Expected(Given(self._complete, *(sp.Symbol(x.base.name) for x in self._data)))
        q = line(self._q, "=", expected, "=", self._weighted_logs(self._weights))
        return [
            Step(E_STEP, "current", at_current(write.names, [*map(self._row, self._params)]), detail=Detail.BRIEF),
            result_step(E_STEP, f"update:{self._label.name}", bayes, lines),
            result_step(E_STEP, "expected", linear, [q]),
        ]

    def _m_opening(self) -> Step:
        words = say("Maximise {} with the posterior probabilities held fixed.", self._q)
        roots = [self._linear(own) for own in self._params]
        later = (
            root is None or sp.Tuple(*root[2:]).has(*map(self._row, self._params[k + 1 :]))
            for k, root in enumerate(roots[:-1])
        )
        if any(later):
            words += (" Take one parameter at a time, with the others at their latest values.",)
        return Step(M_STEP, "in turn", words, detail=Detail.BRIEF)

    def _mixed(self, values: Sequence[sp.Expr]) -> sp.Expr:
        """The sum over the observations of the values, each with its case's weight."""
        values = [self._row(shortest(value, multiplied_out(value))) for value in values]
        if len(set(values)) == 1:
            return self._sum(values[0])
        if self._is_binary and values[0] == -values[1]:
            return self._sum(values[0], 2 * self._weights[0] - 1)
        return InOrder(*(self._sum(value, w) for w, value in zip(self._weights, values, strict=True) if value != 0))

    def _linear(self, parameter: sp.Symbol) -> tuple[sp.Expr, int, sp.Expr, sp.Expr] | None:
        """(m, k, a, b), where m times the derivative of Q is a - b parameter^k."""
        slopes = sp.Tuple(*(log.diff(parameter) for log in self._logs))
        whole = outermost(slopes, lambda part: isinstance(part, sp.Pow | sp.Function) and not part.has(parameter))
        masks = {part: sp.Dummy() for part in whole if not (part.is_Pow and part.base.is_Symbol)}
        unmask, slopes = {mask: part for part, mask in masks.items()}, slopes.xreplace(masks)
        if not all(slope.is_rational_function(parameter) for slope in slopes):
            return None
        factor = sp.lcm_list([sp.denom(sp.cancel(slope)) for slope in slopes])
        polynomials = [sp.Poly(sp.cancel(slope * factor), parameter) for slope in slopes]
        powers = {k for own in polynomials for (k,), c in own.terms() if c != 0} - {0}
        if powers not in ({1}, {2}) or self._row(factor.xreplace(unmask)).has(self._write.i):
            return None
        (power,) = powers
        above, below = ([own.nth(k).xreplace(unmask) for own in polynomials] for k in (0, power))
        factor = sp.factor(factor).xreplace(unmask)
        sign = -1 if any(self._signs.of(own) == 1 for own in below) else 1
        if power == 2 and not parameter.is_nonnegative:
            return None
        a, b = self._mixed([sign * own for own in above]), self._mixed([-sign * own for own in below])
        return self._row(_upright(sign * factor, parameter)), power, a, b

    def _m_step(self, parameter: sp.Symbol) -> list[Step]:
        theta, rule = self._row(parameter), f"estimate:{parameter.name}"
        parts = []
        for weight, log in zip(self._weights, self._logs, strict=True):
            terms = (_upright(term.diff(parameter), parameter) for term in sp.Add.make_args(log))
            if (slope := sp.Add(*terms)) != 0:
                parts.append(self._sum(self._row(slope), weight))
        lines: list[Line] = [line(Partial(self._q, theta), "=", InOrder(*parts), "=", 0)]
        reason = say("Set the derivative in {} to zero:", theta)
        if (linear := self._linear(parameter)) is None:
            how = "This equation has no simple closed solution, so it is solved numerically, from the current value."
            return [
                replace(working_step(M_STEP, rule, reason, lines), detail=Detail.BRIEF),
                Step(M_STEP, "newton", (how,)),
            ]
        factor, power, a, b = linear
        if factor != 1:
            reason = say("Set the derivative in {} to zero, and multiply by {}:", theta, factor)
        lines.append(line(None, "implies", a, "=", theta**power * b))
        new = self._write.hat(theta, parameter.name) ** power
        closing = "The derivative falls through zero there, so this is the maximum:"
        return [
            working_step(M_STEP, "stationary", reason, lines),
            result_step(M_STEP, rule, closing, [equal(new, a / b)]),
        ]


def _without_ends(node: Node) -> Any:
    """A space whose ends are numbers."""
    space = node.space
    for side in (-1, 1):
        space = space.with_end(side, side * sp.oo, True) if space.end(side).free_symbols else space
    return space


def _upright(product: sp.Expr, parameter: sp.Symbol) -> sp.Expr:
    """p (1 - p) for -p (p - 1), and (x - m)/s for -(2 m - 2 x)/(2 s)."""
    factors = []
    for base, power in (factor.as_base_exp() for factor in sp.Mul.make_args(product)):
        content, rest = base.primitive() if base.is_Add and power.is_Integer else (sp.S.One, base)
        free = rest.as_independent(parameter, as_Add=True)[0]
        sign = -1 if rest.is_Add and power.is_Integer and free != 0 and is_negated(free) else 1
        factors += [(sign * content) ** power, (sign * rest) ** power]
    return sp.Mul(*factors)
