"""The sheet of EM for merged cells, and its check by a numerical search."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import sympy as sp
from scipy import optimize

from symgen.derive.incomplete.cells import CellTable
from symgen.derive.incomplete.iterations import (
    COMPLETE,
    CONSTANT,
    E_STEP,
    M_STEP,
    Point,
    at_current,
    closing_step,
    iterates_table,
    numbered,
)
from symgen.derive.joint.figures import SECTION
from symgen.record.sheet import Table
from symgen.record.steps import Detail, Step, as_number, equal, line, listing, result_step, say, working_step
from symgen.record.written import Factors, InOrder, Named, Partial, Ratio
from symgen.runtime.errors import require
from symgen.verify.boxes import Reference, checked, with_working_checked
from symgen.verify.evaluate import value_of

_MOST_COLUMNS = 7


class CellSheet(CellTable):
    def steps(self, log_chance: Any) -> list[Step]:
        """`log_chance(value, point)` is the logarithm of an observed cell's probability, by the user's formula."""
        write, names, params = self._write, self._write.names, [own.name for own in self.params]
        hidden = [cell.count.name for cell in self._hidden]
        e_step, m_step = self._e_step(), self._m_step()
        before, at_root = self._references(log_chance)
        first = with_working_checked(checked([*self._likelihoods(), *e_step], write, [before]), write, [before])
        m_step = [*with_working_checked(checked(m_step, write, [before]), write, [at_root])]
        *opening, current, posterior, q = first
        return [
            *opening,
            current,
            numbered(names, posterior, [*params, *hidden]),
            *(numbered(names, step, hidden) for step in (q, *m_step)),
            closing_step(self._ell),
        ]

    def _terms(self) -> sp.Expr:
        fixed = (c.count * sp.log(c.probability / _moving(self._product(c.probability))) for c in self.cells)
        return InOrder(*(count * sp.log(base) for base, count in self._powers.items()), Named(CONSTANT, sp.Add(*fixed)))

    def _likelihoods(self) -> list[Step]:
        value = sp.Symbol(self._write.names.fresh("j", "k", "c"))
        count = sp.IndexedBase(self._write.n.name)[value]
        opening = say(
            "Let {} be the number of observations with {}. The log-likelihood is", count, line(self._x, "=", value)
        )
        splits = []
        for observed in dict.fromkeys(cell.observed for cell in self._hidden):
            own = [cell for cell in self._hidden if cell.observed == observed]
            note = say("with probabilities {}", listing([cell.probability for cell in own]))
            splits.append(line(observed, "=", InOrder(*(cell.count for cell in own)), note=note))
        reason = (
            "A sum inside a logarithm makes that hard to maximise. So split each such cell into parts, whose counts "
            "are not observed:"
        )
        each = InOrder(*(cell.count * sp.log(cell.probability, evaluate=False) for cell in self.cells))
        complete = [line(self._complete, "=", each), line(None, "=", self._terms())]
        return [
            result_step("The likelihood", "bound", opening, [line(self._ell, "=", self._log_likelihood)]),
            Step(COMPLETE, "split", (reason,), tuple(splits), detail=Detail.BRIEF),
            working_step(
                COMPLETE,
                "log_joint",
                "With those counts, the complete-data log-likelihood would be",
                complete,
                Detail.BRIEF,
            ),
        ]

    def _e_step(self) -> list[Step]:
        lines = [
            equal(
                cell.count,
                Factors(cell.observed, Ratio(cell.probability, self._chance(cell.observed))),
                self.expected[cell.count],
            )
            for cell in self._hidden
        ]
        reason = (
            "Given an observed count, the count of one of its parts is binomial, with that part's share of the "
            "probability. So its expectation is"
        )
        linear = say(
            "As {} is linear in the counts, its expectation given the data has those in their places:", self._complete
        )
        return [
            Step(E_STEP, "current", at_current(self._write.names, self.params), detail=Detail.BRIEF),
            result_step(E_STEP, "expected counts", reason, lines),
            working_step(E_STEP, "expected", linear, [line(self._q, "=", self._terms())], Detail.BRIEF),
        ]

    def _m_step(self) -> list[Step]:
        names = self._write.names
        slopes = {
            own: InOrder(*(base.diff(own) * Ratio(count, base) for base, count in self._powers.items()))
            for own in self.params
        }
        if len(self._constraints) == 1 and len(self.groups or ()) == 1 and all(base.is_Symbol for base in self._powers):
            (group,), multiplier = self.groups or [], sp.Symbol(names.fresh("lambda", "nu", "eta"))
            total, constraint = self._total([*group]), line(InOrder(*(c * b for b, c in group.items())), "=", 1)
            lines = [
                line(Partial(self._q, own), "=", slopes[own], "=", group[own] * Named(multiplier, total))
                for own in self.params
            ]
            reason = say("Maximise {} subject to {}, with a Lagrange multiplier {}:", self._q, constraint, multiplier)
            closing = say("Multiply each by its parameter and add, to find {}. ", line(multiplier, "=", total))
        else:
            free = [own for own in self.params if own not in self._eliminated]
            terms = {base.xreplace(self._eliminated): count for base, count in self._powers.items()}
            slopes = {own: InOrder(*(b.diff(own) * Ratio(count, b) for b, count in terms.items())) for own in free}
            lines = [line(Partial(self._q, own), "=", slopes[own], "=", 0) for own in free]
            given = [say("Put {}. ", line(own, "=", value)) for own, value in self._eliminated.items()]
            reason = (
                *(part for words in given for part in words),
                f"Set the derivative{'s' if free[1:] else ''} to zero:",
            )
            closing = (
                say("So {} are in proportion to their counts. ", listing([c * b for b, c in self.groups[0].items()]))
                if self.groups and len(free) > 1 and not self.groups[1:]
                else ()
            )
        results = [line(sp.Symbol(names.marked(own.name, "hat")), "=", value) for own, value in self.updates.items()]
        return [
            working_step(M_STEP, "stationary", reason, lines),
            result_step(M_STEP, "estimate", closing + say("As {} is concave, its maximum is at", self._q), results),
        ]

    def _centre(self, tilt: float = 0.0) -> dict[str, float]:
        """Where the factors of each group are equally likely, or with a tilt not quite."""
        equations = list(self._constraints)
        for group in self.groups or ():
            weights = 1 + tilt * np.arange(len(group))
            equations += [
                c * b - sp.nsimplify(w / weights.sum())
                for (b, c), w in zip([*group.items()][:-1], weights, strict=False)
            ]
        (solution,) = sp.linsolve(equations, self.params)
        return {own.name: float(value) for own, value in zip(self.params, solution, strict=True)}

    def _references(self, log_chance: Any) -> tuple[Reference, Reference]:
        """Before an M-step and after it, on made-up counts. The new values come from a numerical search."""
        point, counts = (
            self._centre(0.25),
            {count.name: 11.0 + 7 * k * (k + 1) for k, count in enumerate(self.counts.values())},
        )
        chances = {count: np.exp(float(log_chance(value, point))) for value, count in self.counts.items()}
        filled = {
            c.count.name: counts[c.observed.name] * float(value_of(c.probability, point)) / chances[c.observed]
            for c in self.cells
        }
        free = [own.name for own in self.params if own not in self._eliminated]
        cells = sp.lambdify(self.params, [cell.probability for cell in self.cells], dummify=True)

        def whole(at: Sequence[float]) -> dict[str, float]:
            own = dict(zip(free, at, strict=True))
            return own | {name.name: float(value_of(value, own)) for name, value in self._eliminated.items()}

        def loss(at: Sequence[float]) -> float:
            found = np.array(cells(*map(whole(at).get, point)), float)
            return -float(np.dot([*filled.values()], np.log(found))) if (found > 0).all() else np.inf

        best = optimize.minimize(
            loss,
            [point[name] for name in free],
            method="Nelder-Mead",
            options={"xatol": 1e-11, "fatol": 1e-13, "maxiter": 5000, "maxfev": 5000},
        )
        values: Reference = counts | filled | {self._write.n.name: sum(counts.values())}
        hats = {self._write.names.marked(name, "hat"): value for name, value in whole(best.x).items()}
        logliks = {
            self._ell: sum(counts[count.name] * np.log(own) for count, own in chances.items()),
            **dict.fromkeys((self._complete, self._q), -loss([point[name] for name in free])),
        }
        return values | point | hats | logliks, values | {
            own.name: value_of(new, values) for own, new in self.updates.items()
        }

    def with_data(self, observed: Mapping[sp.Expr, float], start: Mapping[str, Any] | None) -> list[Step | Table]:
        """The counts, and a table of iterates from `start`."""
        counts = {self.counts[value].name: float(count) for value, count in observed.items()}
        values, point = counts | {self._write.n.name: sum(counts.values())}, self._centre()
        require(set(start or ()) <= set(point), f"start takes values for {', '.join(point)}.")
        point |= {name: float(value) for name, value in (start or {}).items()}
        point |= {
            own.name: float(value_of(value, point))
            for own, value in self._eliminated.items()
            if own.name not in (start or ())
        }
        is_inside = all(value_of(cell.probability, point) > 0 for cell in self.cells)
        require(
            is_inside and all(abs(value_of(own, point)) < 1e-3 for own in self._constraints),
            "At start, the cells' probabilities must be positive and add up to one. Pass values inside the space.",
        )

        def expected(at: Point) -> dict[str, float]:
            return {name.name: value_of(own, {**values, **at}) for name, own in self.expected.items()}

        def step(at: Point) -> Point:
            return {own.name: float(value_of(new, values | expected(at))) for own, new in self.updates.items()}

        shown = listing([line(sp.Symbol(name), "=", as_number(count)) for name, count in counts.items()])
        table = iterates_table(
            self._write.names,
            self._ell,
            point,
            step,
            lambda at: value_of(self._log_likelihood, {**values, **at}),
            expected if len(point) + len(self.expected) <= _MOST_COLUMNS else lambda _: {},
        )
        return [Step(SECTION, "fit", say("With {}, the iterations are:", shown), detail=Detail.BRIEF), table]


def _moving(product: sp.Expr) -> sp.Expr:
    return sp.Mul(*(factor for factor in sp.Mul.make_args(product) if not factor.is_number))
