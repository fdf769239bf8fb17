"""EM for a censored family."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import sympy as sp

from symgen.algebra.indexed import Holds
from symgen.algebra.nodes import Avg
from symgen.algebra.tails import Phi
from symgen.algebra.tidy import multiplied_out, shortest
from symgen.derive.incomplete.cases import by_name
from symgen.derive.incomplete.imputed import REMEDY
from symgen.derive.incomplete.iterations import E_STEP
from symgen.derive.incomplete.partly_observed import PartlyObservedEm
from symgen.derive.likelihood.statement import model_steps
from symgen.model.censoring import PartlyObserved
from symgen.record.steps import Line, Prose, Step, line, listing, result_step, say, working_step
from symgen.record.written import Call, Evaluated, Expected, Factors, Given, InOrder, Named, Ratio
from symgen.runtime.data.censoring import EXACT_ROW, INTERVAL_CENSORED, LEFT_CENSORED, RIGHT_CENSORED, UNSEEN_ROW
from symgen.runtime.errors import require
from symgen.verify.boxes import Reference
from symgen.verify.evaluate import value_of


class Kind(NamedTuple):
    """Of censored observation: its code, and the limits that it has."""

    code: int
    low: sp.Expr | None
    high: sp.Expr | None


class CensoredEm(PartlyObservedEm):
    _FIT_OPTIONS = ("weights", "start", "event")

    def __init__(self, family: PartlyObserved) -> None:
        require(
            not (family.truncation or family.given) and family.tails.closed and not family.tails.space.free_symbols,
            "EM is derived for censoring without covariates or truncation, where the support is fixed and the "
            f"survival function has a closed form. {REMEDY}",
        )
        super().__init__(family)
        write, data = self._write, [variable.symbol for variable in self._write.model.data]
        if family.censoring == "right":
            (self._seen, self._flag), self._exact, self._kinds = data, 1, [Kind(0, data[0], None)]
            weights = [self._flag, 1 - self._flag]
        else:
            (self._flag, self._seen, upper), self._exact = data, EXACT_ROW
            low = self._seen
            self._kinds = [
                Kind(RIGHT_CENSORED, low, None),
                Kind(LEFT_CENSORED, None, upper),
                Kind(INTERVAL_CENSORED, low, upper),
                Kind(UNSEEN_ROW, None, None),
            ]
            weights = [Holds(sp.Eq(self._flag, code)) for code in (EXACT_ROW, *(kind.code for kind in self._kinds))]
        y, flag = sp.IndexedBase(self._y.name)[write.i], write.row(self._flag)
        events = [say("{} says that {}", line(flag, "=", self._exact), line(y, "=", write.row(self._seen)))]
        events += [
            say("{} that {}", line(flag, "=", kind.code), self._event(kind, y) or "nothing is known of it")
            for kind in self._kinds
        ]
        opening = say("Let {} be the true value of observation {}. Then {}.", y, write.i, listing(events))
        steps = [*model_steps(write), *self._complete_steps(opening, lambda expr: self._of(expr, y), write.n)]
        means = [self._given(sp.log(self._chance(kind.low, kind.high))) for kind in self._kinds]
        e_steps, names = self._conditional_steps(means, y)
        totals, counted = [], say("So ")
        events_seen = Named(write.events.terms[0] if write.events else sp.Dummy(), sp.Sum(flag, write.rows))
        for k, mean in enumerate(self._means):
            values = [mean.body.xreplace({self._x: self._seen}), *(own[k] for own in means)]
            row = sp.Add(*(weight * value for weight, value in zip(weights, values, strict=True)))
            if family.censoring == "interval":
                row = sp.Piecewise(
                    *((value, weight.args[0]) for weight, value in zip(weights[:-1], values, strict=False)),
                    (values[-1], True),
                )
            parts = [
                write.row(values[0]),
                *(Named(name[k], write.row(own[k])) for name, own in zip(names, means, strict=True)),
            ]
            shown = sp.Sum(
                InOrder(*(write.row(weight) * part for weight, part in zip(weights, parts, strict=True))), write.rows
            )
            forms: dict[str, Any] = {"shown": shown}
            if not self._kinds[1:] and not (excess := sp.expand(values[1] - values[0])).has(self._seen):
                short = InOrder(write.total(mean), InOrder(write.n, -events_seen) * write.plain(excess))
                forms, counted = (
                    {"working": (shown,), "shown": short},
                    say("With {} such values, ", line(events_seen, "=", events_seen.args[1])),
                )
                self.results.meanings[events_seen.args[0]] = events_seen.args[1]
            totals.append(self._total(k, self.results.n * Avg(row), partial(self._completed, mean.body), **forms))
        box = self.results.box(
            E_STEP,
            say(
                "A value that was seen counts as it is. {}the expected total{}",
                counted,
                "s are" if totals[1:] else " is",
            ),
            *totals,
        )
        references = {
            name[k]: partial(self._at_row, kind, mean.body)
            for kind, name in zip(self._kinds, names, strict=True)
            for k, mean in enumerate(self._means)
        }
        self._finish(
            [*steps, *e_steps],
            box,
            [own | references for own in self._trials],
            closing=self._limit({events_seen.args[1]: events_seen} if counted[1:] else {}),
        )

    def _event(self, kind: Kind, y: sp.Expr) -> Line | None:
        low, high = (None if end is None else self._write.row(end) for end in kind[1:])
        if low is None or high is None:
            return line(y, "<=", high) if high is not None else line(y, ">", low) if low is not None else None
        return line(low, "<", y, "<=", high)

    def _conditional_steps(self, means: list[list[sp.Expr]], y: sp.Expr) -> tuple[list[Step], list[list[sp.Expr]]]:
        """Also the name of each kind's mean of each statistic."""
        write, tails, u = self._write, self._family.tails, self._y
        g, survival = (
            sp.Symbol(write.names.kept(role, *letters)) for role, letters in (("values", "gpq"), ("survival", "SRG"))
        )
        density, beyond = by_name(tails.density, self._symbols), self._chance(self._x, None)
        tail_means = self._given(sp.log(beyond))
        primitives = [
            shortest(own := -sp.powsimp(multiplied_out(mean * beyond)), -mean * beyond, sp.factor_terms(own))
            for mean in tail_means
        ]
        hazard = sp.Symbol(write.names.fresh("h", "q"))
        names, working, results = [], [], []
        for kind, values in zip(self._kinds, means, strict=True):
            event, (low, high) = self._event(kind, y), (None if end is None else write.row(end) for end in kind[1:])
            given = sp.Eq(write.row(self._flag), kind.code) if self._kinds[1:] else sp.Gt(y, low, evaluate=False)
            names.append([Expected(Given(self._of(mean.body, y), given)) for mean in self._means])
            survivals = [
                sp.S(k) if end is None else Named(Call(survival, sp.Tuple(end), sp.Tuple()), self._of(beyond, end))
                for k, end in ((1, low), (0, high))
            ]
            chance = InOrder(survivals[0], -survivals[1])
            ends = (tails.space.low if low is None else low, tails.space.high if high is None else high)
            for name, mean, value, primitive in zip(names[-1], self._means, values, primitives, strict=True):
                shown = InOrder(
                    *sorted(sp.Add.make_args(write.row(value)), key=lambda term: not isinstance(term, sp.Indexed))
                )
                if beyond.has(Phi) and high is None and low is not None:
                    shown = self._by_hazard(
                        value,
                        density,
                        beyond,
                        kind.low,
                        Named(sp.IndexedBase(hazard.name)[write.i], self._of(density / beyond, low)),
                    )
                results.append(line(name, "=", shown))
                if tails.space.discrete or event is None:
                    continue
                integral = sp.Integral(self._of(mean.body, u) * Call(g, sp.Tuple(u), sp.Tuple()), (u, *ends))
                bracket = Evaluated(
                    write.plain(primitive.xreplace({self._x: self._seen})).xreplace({write.plain(self._seen): u}),
                    u,
                    *ends,
                )
                if ends[1] == sp.oo:  # It vanishes there.
                    bracket = Named(bracket, -self._of(primitive, ends[0]))
                working.append(line(name, "=", Factors(1 / chance, integral), "=", Factors(1 / chance, bracket)))
        how = say(
            "A censored value has the distribution {} cut down to the values that it might have, and divided by "
            "their probability.",
            g,
        )
        steps = [Step(E_STEP, "conditional", how)]
        if working:
            steps = [
                working_step(
                    E_STEP,
                    "conditional",
                    (
                        *how,
                        " Integrating,",
                    ),
                    working,
                )
            ]
        reason: Prose = ("At the current values, that gives",)
        shift = sp.Dummy(positive=True)
        if not self._kinds[1:] and sp.powsimp(
            sp.expand(beyond.xreplace({self._x: self._x + shift}) / beyond)
        ).free_symbols.isdisjoint([self._x]):
            reason = say(
                "The distribution has no memory: what remains beyond {} is distributed like a fresh value. At the "
                "current values,",
                write.row(self._seen),
            )
        if sp.Tuple(*(own.terms[1] for own in results)).has(sp.IndexedBase(hazard.name)):
            at = write.row(self._seen)
            ratio = Ratio(Call(g, sp.Tuple(at), sp.Tuple()), Call(survival, sp.Tuple(at), sp.Tuple()))
            reason = say(
                "With the hazard {} at the current values, that gives",
                line(sp.IndexedBase(hazard.name)[write.i], "=", ratio),
            )
            self._current.append(hazard.name)
        return [*steps, result_step(E_STEP, "expected values", reason, results)], names

    def _by_hazard(self, value: sp.Expr, density: sp.Expr, beyond: sp.Expr, at: sp.Expr, hazard: sp.Expr) -> sp.Expr:
        """With the density over the survival function as one name, if that takes away every tail."""
        h, here = sp.Dummy(positive=True), {self._x: at}
        found = sp.powsimp(multiplied_out(value.xreplace({beyond.xreplace(here): density.xreplace(here) / h})))
        found = found.replace(sp.exp, lambda power: sp.exp(sp.expand(power)))
        if found.has(Phi, sp.exp):
            return self._write.row(value)
        return InOrder(self._write.row(found.coeff(h, 0)), self._write.row(sp.factor(found.coeff(h))) * hazard)

    def _at_row(self, kind: Kind, term: sp.Expr, _: sp.Basic, values: Reference) -> float:
        return self._of_row(kind, term, values, values[self._write.i.name] - 1)

    def _of_row(self, kind: Kind, term: sp.Expr, values: Reference, row: int) -> float:
        low, high = (
            side * np.inf if end is None else float(values[end.name][row])
            for side, end in zip((-1, 1), kind[1:], strict=True)
        )
        return self._mean_between(term, [(low, high)], values)[1] if low < high else np.nan

    def _completed(self, term: sp.Expr, values: Reference) -> float:
        kinds, rows = (
            {kind.code: kind for kind in self._kinds},
            zip(values[self._seen.name], values[self._flag.name], strict=True),
        )
        return float(
            sum(
                value_of(term, {**values, self._x.name: point})
                if code == self._exact
                else self._of_row(kinds[int(code)], term, values, k)
                for k, (point, code) in enumerate(rows)
            )
        )
