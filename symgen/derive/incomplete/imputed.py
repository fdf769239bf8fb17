"""EM where the complete data have a closed estimate: their sufficient statistics give way to their expectations."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import sympy as sp
from scipy import integrate

from symgen.algebra.averages import average, open_averages
from symgen.algebra.calculus import derivative
from symgen.algebra.nodes import Avg, Statistic, holds, size
from symgen.algebra.spaces import Space
from symgen.algebra.tidy import multiplied_out, shortest
from symgen.derive.incomplete.iterations import (
    COMPLETE,
    CONSTANT,
    E_STEP,
    M_STEP,
    at_current,
    closing_step,
    iterates_table,
    numbered,
)
from symgen.derive.joint.figures import SECTION
from symgen.derive.mle import mle
from symgen.derive.result import DerivationOfResults, Result, Results
from symgen.model.family import Family
from symgen.record.sheet import Plot, Table
from symgen.record.steps import Detail, Prose, Step, in_brief, line, listing, say, working_step
from symgen.record.tidying import with_logs_joined
from symgen.record.writer import Writer
from symgen.record.written import Bracketed, InOrder, Named, Partial
from symgen.runtime.errors import require
from symgen.runtime.names import name_of
from symgen.verify.boxes import Reference, with_working_checked
from symgen.verify.evaluate import value_of

REMEDY = "Use sg.mle, which maximises the likelihood directly."
_MOST_TERMS = 2000
_LONGEST_SHOWN = 70


class ImputedEm(DerivationOfResults):
    """A subclass says what is unseen, and calls `_finish` with its E-step."""

    def __init__(self, base: Family, write: Writer) -> None:
        self._write, self.results, self._complete = write, Results(write), mle(base)
        _ = write.names.iteration  # It has the first choice of letter.
        model, whole = write.model, self._complete.write.model
        self._params, known = model.parameters, {v.name: v.symbol for v in model.variables}
        self._symbols = {own.name: known.get(own.name, own.symbol) for own in whole.variables}
        same = {own.symbol: self._symbols[own.name] for own in whole.variables}
        self._estimates: dict[sp.Expr, sp.Expr] = {}
        for stage in self._complete.maximum.recipe.assignments if self._complete.status == "closed" else ():
            value = open_averages(stage.value, whole.parameters).xreplace(same).xreplace(self._estimates)
            self._estimates[same[stage.parameter]] = shortest(value := _in_plain_means(value), multiplied_out(value))
        self._log_density = whole.log_density.xreplace(same)
        self._mean = _in_plain_means(open_averages(average(whole.log_density), whole.parameters).xreplace(same))
        moving = (mean for mean in self._mean.atoms(Avg) if holds(_coefficient(self._mean, mean), self._params))
        self._means = sorted(moving, key=lambda mean: (size(mean), str(mean)))
        require(
            len(self._estimates) == len(self._params) == len(self._means)
            and sp.Tuple(*self._estimates.values()).atoms(Statistic) <= set(self._means)
            and not holds(sp.Tuple(*(mean.body for mean in self._means)), self._params),
            f"The complete data have no closed estimate in as many sufficient statistics as parameters. {REMEDY}",
        )
        fresh = write.names.fresh
        self._totals = [
            sp.Symbol(fresh(f"T_{k}" if self._means[1:] else "T", f"s_{k}")) for k, _ in enumerate(self._means, 1)
        ]
        self._q, self._ell_c = sp.Symbol(fresh("Q", "cal_Q")), sp.Symbol(fresh(f"{write.ell.name}_c"))
        self._current = [*(own.name for own in self._params), *(total.name for total in self._totals)]
        """The names that carry the iteration's number in the E-step."""

    @cached_property
    def _all_seen(self) -> Reference:
        """A complete sample, with its log-likelihood by the user's formula, which is then also Q."""
        checker = self._complete.checker
        trial = checker.trials[0]
        loglik = checker.formula(trial.constants, trial.rows)
        values = {**trial.values, self._write.n.name: len(trial.rows), self._ell_c: loglik, self._q: loglik}
        for total, mean in zip(self._totals, self._means, strict=True):
            values[total.name] = sum(value_of(mean.body, trial.constants | row) for row in trial.rows)
        return values

    def _given(self, log_chance: sp.Expr) -> list[sp.Expr]:
        """The statistics' means given an event. The score is linear in them, and its mean is the event's own score."""
        unknowns, targets = ([sp.Dummy(real=True) for _ in self._means] for _ in range(2))
        scores = [
            derivative(self._mean, p).xreplace(dict(zip(self._means, unknowns, strict=True))) for p in self._params
        ]
        matrix, rest = sp.linear_eq_to_matrix(
            [sp.expand(a - b) for a, b in zip(scores, targets, strict=True)], unknowns
        )
        gradients = {target: derivative(log_chance, p) for target, p in zip(targets, self._params, strict=True)}
        return [multiplied_out(sp.expand(sp.cancel(own)).xreplace(gradients)) for own in matrix.LUsolve(rest)]

    def _complete_steps(self, opening: Prose, shown: Callable[[sp.Expr], sp.Expr], count: sp.Expr) -> list[Step]:
        """`shown` writes a function of one complete observation, of which there are `count`."""
        limits = (self._write.i, 1, count)
        sums = [sp.Sum(shown(mean.body), limits) for mean in self._means]
        complete = line(self._ell_c, "=", sp.Sum(with_logs_joined(shown(self._log_density)), limits))
        linear = say(
            "Multiplied out, it is linear in {}, apart from terms without parameters. So the E-step needs only {}.",
            listing(sums),
            "their expectations" if sums[1:] else "its expectation",
        )
        step = working_step(
            COMPLETE, "complete", (*opening, " The complete-data log-likelihood is"), [complete], Detail.BRIEF
        )
        values = dict.fromkeys(map(str, count.free_symbols), 0) | self._all_seen
        for own in self._complete.write.model.data:
            values[shown(self._symbols[own.name]).base.name] = values[own.name]
        return [
            *with_working_checked([step], self._write, [values]),
            Step(COMPLETE, "linear", linear),
            Step(
                E_STEP,
                "current",
                at_current(self._write.names, [*map(self._write.plain, self._params)]),
                detail=Detail.BRIEF,
            ),
        ]

    def _finish(
        self,
        steps: Sequence[Step],
        totals: Step,
        trials: Sequence[Reference],
        count: tuple[sp.Expr, sp.Expr] | None = None,
        closing: Sequence[Step] = (),
    ) -> None:
        """`totals` boxes the expected totals, which are results. `count` is the complete sample's size and its "
        "value."""
        write, results = self._write, self.results
        own = [results.by_key[f"statistic:{k}"] for k, _ in enumerate(self._means, 1)]
        shown_count, count_value = count or (write.n, results.n)
        stand_ins = {mean: sp.Symbol(f"#{k}") for k, mean in enumerate(self._means)}
        in_totals = {sp.Symbol(f"#{k}"): total / shown_count for k, total in enumerate(self._totals)}

        def written(expr: sp.Expr) -> sp.Expr:
            return by_plain_name(expr.xreplace(stand_ins)).xreplace(in_totals)

        filled = {mean: result.value / count_value for mean, result in zip(self._means, own, strict=True)}
        updates, hats = [], dict[sp.Expr, sp.Expr]()
        for parameter, estimate in sorted(
            self._estimates.items(), key=lambda pair: (size(pair[1]), self._params.index(pair[0]))
        ):
            brief = estimate
            for value, hat in reversed(hats.items()):
                brief = brief.subs(value, hat)
            hats[estimate] = write.hat(parameter)
            prompt, reference = (
                say("the update of {}", write.plain(parameter)),
                partial(_at_totals, written(estimate), results),
            )
            forms = [written(brief)]
            if (
                not own[1:]
                and size(in_brief(whole_form := forms[0].xreplace({own[0].name: own[0].shown}))) < _LONGEST_SHOWN / 2
            ):
                forms.append(whole_form)
            updates.append(
                Result(
                    f"update:{parameter.name}",
                    prompt,
                    write.hat(parameter),
                    estimate.xreplace(filled),
                    reference,
                    working=tuple(forms[:-1]),
                    shown=forms[-1],
                )
            )
            results.meanings[write.hat(parameter)] = written(estimate)
        moving = sp.Add(*(term for term in sp.Add.make_args(multiplied_out(self._mean)) if holds(term, self._params)))
        whole = sp.Dummy(positive=True)
        q = multiplied_out(
            whole
            * by_plain_name(moving.xreplace(stand_ins)).xreplace(
                {sp.Symbol(f"#{k}"): total / whole for k, total in enumerate(self._totals)}
            )
        )
        q = q.xreplace({whole: Bracketed(shown_count) if shown_count.is_Add else shown_count})
        m_step: list[Step] = []
        opening = say(
            "The expectation {} of {} has those totals in place of the sums. So its maximum is the estimate for "
            "complete data:",
            self._q,
            self._ell_c,
        )
        if size(q) < _LONGEST_SHOWN:
            constant = Named(CONSTANT, self._complete.write.total(multiplied_out(self._mean) - moving))
            reason = say(
                "Put {} into {}, to get its expectation given the data:", "those" if own[1:] else "that", self._ell_c
            )
            expected = working_step(
                E_STEP, "expected", reason, [line(self._q, "=", InOrder(q, constant))], Detail.BRIEF
            )
            m_step += with_working_checked(
                [expected], write, [dict.fromkeys(map(str, shown_count.free_symbols), 0) | self._all_seen]
            )
            kept = {Bracketed(shown_count): whole}
            slopes = [
                line(Partial(self._q, p), "=", q.xreplace(kept).diff(p).xreplace({whole: shown_count}), "=", 0)
                for p in map(sp.Symbol, self._current[: len(own)])
            ]
            stationary = working_step(
                M_STEP, "stationary", f"Set the derivative{'s' if own[1:] else ''} to zero:", slopes
            )
            at_root = [results.with_references(trial) for trial in trials]
            at_root = [v | {p.name: value_of(written(e), v) for p, e in self._estimates.items()} for v in at_root]
            m_step += with_working_checked([stationary], write, at_root)
            opening = ("The solution is the estimate for complete data, with the expected totals in it:",)
        *first, box = results.checked([*steps, totals, results.box(M_STEP, opening, *updates)], trials)
        first = [
            numbered(write.names, step, self._current) if step.section == E_STEP and step.rule != "current" else step
            for step in first
        ]
        held = self._current[len(self._params) :]
        last = [*(numbered(write.names, step, held) for step in m_step), numbered(write.names, box, self._current)]
        super().__init__(
            write, "expectation-maximisation", (*first, *last, closing_step(write.ell, bool(closing)), *closing)
        )

    def _total(self, k: int, value: sp.Expr, reference: Callable[[Reference], Any], **shown: Any) -> Result:
        """The expected total of the k-th statistic, counting from 0."""
        self.results.meanings[self._totals[k]] = shown.get("shown", self.results.written(value))
        prompt = say("the expected total of {}", by_plain_name(self._means[k].body))
        found: list[Any] = []

        def once(values: Reference) -> Any:
            """There is one trial, and quadrature is slow."""
            found[:] = found or [reference(values)]
            return found[0]

        return Result(f"statistic:{k + 1}", prompt, self._totals[k], value, once, **shown)

    def _iterates(
        self, data: Any, values: Mapping[str, Any], start: Mapping[str, Any], loglik: Any, **options: Any
    ) -> list[Step | Table | Plot]:
        updates = {own.name: self.lambdify(f"update:{own.name}") for own in self._params}
        start = {name_of(name): float(value) for name, value in start.items()}

        def step(at: Mapping[str, float]) -> dict[str, float]:
            return {name: float(update(data, values={**values, **at}, **options)) for name, update in updates.items()}

        table = iterates_table(
            self._write.names, self._write.ell, {name: start[name] for name in updates}, step, loglik
        )
        return [
            Step(SECTION, "iterates", ("The first iterations from one starting value are:",), detail=Detail.BRIEF),
            table,
        ]


def by_plain_name(expr: sp.Expr) -> sp.Expr:
    return expr.xreplace({own: sp.Symbol(own.name) for own in expr.free_symbols})


def mean_between(
    term: sp.Expr, density: sp.Expr, name: str, space: Space, ends: Sequence[tuple[float, float]], values: Reference
) -> tuple[float, float]:
    """The probability of the intervals, each open below, and a term's mean in them, by quadrature."""

    def integral(of: sp.Expr) -> float:
        def integrand(point: float) -> float:
            return float(value_of(of * density, {**values, name: point}))

        total, least, most = 0.0, float(value_of(space.low, values)), float(value_of(space.high, values))
        for low, high in ends:
            if space.step is not None:
                points = max(least, low + float(space.step)) + float(space.step) * np.arange(_MOST_TERMS)
                total += sum(map(integrand, points[points <= min(high, most)]))
            else:
                total += integrate.quad(integrand, max(low, least), min(high, most), epsabs=0)[0]
        return total

    return (mass := integral(sp.S.One)), integral(term) / mass


def _in_plain_means(expr: sp.Expr) -> sp.Expr:
    """Each mean is of one product of the data."""
    inner = {own: _in_plain_means(own.body) for own in expr.atoms(Avg)}
    return expr.xreplace({own: average(multiplied_out(body)) for own, body in inner.items()})


def _at_totals(formula: sp.Expr, results: Results, values: Reference) -> Any:
    """The estimate for complete data is checked by `mle`."""
    known = (own for key, own in results.by_key.items() if not key.startswith("update"))
    return value_of(formula, {**values, **{own.name.name: own.reference(values) for own in known}})


def _coefficient(expr: sp.Expr, mean: sp.Expr) -> sp.Expr:
    return derivative(expr.xreplace({mean: (symbol := sp.Dummy(real=True))}), symbol)
