"""EM for a truncated family, whose complete data include the values that were lost."""

from dataclasses import replace
from functools import partial

import numpy as np
import sympy as sp

from symgen.algebra.tidy import shortest
from symgen.derive.incomplete.cases import by_name
from symgen.derive.incomplete.imputed import REMEDY, by_plain_name
from symgen.derive.incomplete.iterations import E_STEP
from symgen.derive.incomplete.partly_observed import PartlyObservedEm
from symgen.derive.likelihood.statement import model_steps
from symgen.derive.result import Result
from symgen.model.censoring import PartlyObserved
from symgen.record.steps import line, say
from symgen.record.written import InOrder, Ratio
from symgen.runtime.errors import require
from symgen.verify.boxes import Reference
from symgen.verify.evaluate import value_of


class TruncatedEm(PartlyObservedEm):
    def __init__(self, family: PartlyObserved) -> None:
        tails, space = family.tails, family.tails.space
        low, high = family.truncation if isinstance(family.truncation, tuple) else (None, None)
        is_listed = space.discrete and high is None and low is not None and low.is_number and low - space.low < 10
        require(
            not (family.given or space.free_symbols) and (is_listed or tails.closed),
            "EM is derived for truncation at stated numbers, without covariates, where the chance of being left out "
            f"has a closed form. {REMEDY}",
        )
        super().__init__(family)
        write, results, step = self._write, self.results, space.step or 0
        if is_listed:
            lost = sp.Add(
                *(by_name(tails.density, self._symbols | {self._x.name: sp.S(k)}) for k in range(space.low, low, step))
            )
        else:
            lost = sp.Add(
                *([] if low is None else [self._chance(None, low - step)]),
                *([] if high is None else [self._chance(high, None)]),
            )
        ends = [
            *([] if low is None else [(-np.inf, float(low - step))]),
            *([] if high is None else [(float(high), np.inf)]),
        ]
        m, y = sp.Symbol(write.names.fresh("m", "k", "M")), sp.IndexedBase(self._y.name)[write.i]
        self._current.append(m.name)
        opening = say(
            "Suppose that the sample had another {} values, which fell outside the limits and were lost. Let {} run "
            "over all {} values.",
            m,
            y,
            InOrder(write.n, m),
        )
        density = Ratio(by_plain_name(by_name(tails.density, self._symbols)), InOrder(sp.S.One, -write.plain(lost)))
        model = [
            replace(own, lines=(line(own.lines[0].terms[0], "=", density),))
            if own.rule == "density" and is_listed
            else own
            for own in model_steps(write)
        ]
        steps = [*model, *self._complete_steps(opening, lambda expr: self._of(expr, y), InOrder(write.n, m))]

        def outside(term: sp.Expr, values: Reference) -> tuple[float, float]:
            return self._mean_between(term, ends, values)

        def count(values: Reference) -> float:
            return values[write.n.name] * (chance := outside(sp.S.One, values)[0]) / (1 - chance)

        def total(term: sp.Expr, values: Reference) -> float:
            seen = sum(value_of(term, {**values, self._x.name: point}) for point in values[self._x.name])
            return float(seen + count(values) * outside(term, values)[1])

        odds, shown = lost / (1 - lost), write.plain(lost)
        unseen = Result(
            "unseen",
            ("the expected number of lost values",),
            m,
            results.n * odds,
            count,
            shown=Ratio(write.n * shown, InOrder(sp.S.One, -shown)),
        )
        results.meanings[m] = write.n * write.plain(odds)
        reason = say(
            "Each value is lost with probability {}. Values are drawn until {} are kept, so the number lost is "
            "negative binomial, with the mean",
            shown,
            write.n,
        )
        steps.append(results.box(E_STEP, reason, unseen))
        totals = []
        for k, (mean, value) in enumerate(zip(self._means, self._given(sp.log(lost)), strict=True)):
            value = shortest(value, sp.cancel(value))
            written = InOrder(write.total(mean), m * write.plain(value))
            totals.append(self._total(k, results.n * (mean + odds * value), partial(total, mean.body), shown=written))
        box = results.box(
            E_STEP,
            "Each lost value adds the mean of the statistic over the values outside the limits. So in all we expect",
            *totals,
        )
        self._finish(steps, box, self._trials, (InOrder(write.n, m), results.n / (1 - lost)), self._limit({}))
