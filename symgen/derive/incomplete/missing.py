"""EM for a family of several numbers, one of which is sometimes missing at random."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import sympy as sp

from symgen.algebra.nodes import Avg, holds
from symgen.algebra.spaces import Binary, Real
from symgen.algebra.tidy import shortest, upright
from symgen.derive.incomplete.imputed import ImputedEm, mean_between
from symgen.derive.incomplete.iterations import E_STEP
from symgen.derive.likelihood.statement import model_steps
from symgen.model.family import Family
from symgen.model.model import model_of
from symgen.record.sheet import Plot, Table
from symgen.record.steps import Step, line, listing, result_step, say
from symgen.record.writer import Writer
from symgen.record.written import Expected, Factors, Given, InOrder, Named, Variance
from symgen.runtime.errors import listed, require
from symgen.runtime.names import by_declared_name, name_of
from symgen.verify.boxes import Reference
from symgen.verify.evaluate import value_of

SEEN = sp.Symbol("seen")
_REMEDY = 'Declare an sg.Model, and fit it with missing="latent".'


class MissingEm(ImputedEm):
    def __init__(self, family: Family, missing: Any) -> None:
        spaces, name = {name_of(key): space for key, space in family.data.items()}, name_of(missing)
        require(name in spaces, f"missing names one observed variable: {listed(list(spaces), 'or')}.")
        require(
            spaces[name] == Real and len(spaces) > 1 and not family.given and all(key.is_Symbol for key in family.data),
            f"missing= is for one real number among several, without covariates. {_REMEDY}",
        )
        formula = {"log_density" if family.density is None else "density": family.expression}
        flagged = Family(
            **formula,
            data=family.data,
            params=family.params,
            known=family.known,
            given={SEEN: Binary},
            name=family.name,
            names={SEEN.name: "delta", **family.names},
            values=family.values,
        )
        super().__init__(family, write := Writer(model_of(flagged)))
        self._y, (seen,) = (y := self._symbols[name]), (own.symbol for own in write.model.given)
        others = [own.symbol for own in write.model.data if own.symbol != y]
        slope = self._log_density.diff(y)
        variance = upright(sp.factor(-1 / slope.diff(y)), write.model.signs) if slope.diff(y) != 0 else y
        require(
            not variance.has(y), f"Given the others, {name} is not normal, so its E-step has no closed form. {_REMEDY}"
        )
        self._centre, self._variance = self._about_a_point(variance * slope.xreplace({y: sp.S.Zero}), others), variance
        row, rest = write.row(y), [*map(write.row, others)]
        e, v = sp.IndexedBase(write.names.fresh("m", "e"))[write.i], sp.Symbol(write.names.fresh("v", "w"))
        v = sp.IndexedBase(v.name)[write.i] if holds(variance, others) else v
        self._current += [e.base.name, str(getattr(v, "base", v))]
        opening = say("Let {} be 1 where {} was seen, and 0 where it is missing, at random.", write.row(seen), row)
        steps = [*model_steps(self._complete.write), *self._complete_steps(opening, write.row, write.n)]
        moments = Expected(Given(row, *rest)), Variance(Given(row, *rest))
        square = say(
            "As a function of {}, the log-density is quadratic. Completing the square shows that given {} it is "
            "normal, with",
            row,
            listing(rest),
        )
        lines = [
            line(e, "=", moments[0], "=", write.row(self._centre)),
            line(v, "=", moments[1], "=", write.row(variance)),
        ]
        steps.append(result_step(E_STEP, "conditional", square, lines))
        totals = []
        for k, mean in enumerate(self._means):
            if not mean.body.has(y):
                totals.append(
                    self._total(k, self.results.n * mean, partial(self._completed, mean.body), shown=write.total(mean))
                )
                continue
            curvature = mean.body.diff(y, 2) / 2
            value = mean.body.xreplace({y: self._centre}) + curvature * variance
            short = write.row(mean.body).xreplace({row: Named(e, write.row(self._centre))}) + write.row(
                curvature
            ) * Named(v, write.row(variance))
            shown = sp.Sum(InOrder(write.row(seen * mean.body), Factors(write.row(1 - seen), short)), write.rows)
            totals.append(
                self._total(
                    k,
                    self.results.n * Avg(seen * mean.body + (1 - seen) * value),
                    partial(self._completed, mean.body),
                    shown=shown,
                )
            )
        reason = say(
            "A missing {} counts as its mean, and its square as the squared mean plus the variance. So the expected "
            "totals are",
            row,
        )
        trial = self._complete.checker.trials[0]

        def moment(term: sp.Expr, _: sp.Basic, values: Reference) -> float:
            return self._of_row(term, values, values[write.i.name] - 1)

        references = {moments[0]: partial(moment, y), moments[1]: lambda *at: moment(y**2, *at) - moment(y, *at) ** 2}
        flags = {SEEN.name: [int(k > 1) for k in range(len(trial.rows))], write.n.name: len(trial.rows)}
        self._finish(steps, self.results.box(E_STEP, reason, *totals), [trial.values | flags | references])

    def _about_a_point(self, centre: sp.Expr, others: list[sp.Expr]) -> sp.Expr:
        """b + c (x - a), if some parameter a makes that short."""
        forms = [sp.factor(centre)]
        for x in others:
            if not (slope := sp.factor(centre.diff(x))).has(x):
                forms += [
                    InOrder(sp.factor(centre.xreplace({x: a})), slope * (x - a)) for a in (sp.S.Zero, *self._params)
                ]
        return shortest(*forms)

    def _of_row(self, term: sp.Expr, values: Reference, row: int) -> float:
        family = self._complete.family
        here = {**values, **{name_of(key): values[name_of(key)][row] for key in family.data}}
        if values[SEEN.name][row] and term in (mean.body for mean in self._means) and self._write.i.name not in values:
            return float(value_of(term, here))
        density = sp.exp(family.expression) if family.density is None else family.expression
        return mean_between(term, density, self._y.name, Real, [(-np.inf, np.inf)], here)[1]

    def _completed(self, term: sp.Expr, values: Reference) -> float:
        return sum(self._of_row(term, values, k) for k in range(len(values[SEEN.name])))

    def _with_data(
        self, data: Any, values: Mapping[str, Any], arguments: Mapping[str, Any]
    ) -> list[Step | Table | Plot]:
        names, y = [name_of(key) for key in self.family.data], self._y
        require(hasattr(data, "keys"), f"Pass the data by name, with NaN where {y} is missing.")
        columns = {name_of(key): np.asarray(data[key], float) for key in data.keys() if name_of(key) in names}  # noqa: SIM118
        require(len(columns) == len(names), f"The data need the columns {listed(names)}.")
        seen, weights = ~np.isnan(columns[y.name]), arguments.get("weights")
        fit = self._complete.compile().fit({name: own[seen] for name, own in columns.items()}, values=values)
        start = {name_of(name): value for name, value in fit.params.items()}
        columns[y.name], values = np.nan_to_num(columns[y.name]), {**values, SEEN.name: seen.astype(int)}
        (flag,) = (own.symbol for own in self._write.model.given)
        marginal = self._log_density.xreplace({y: self._centre}) + sp.log(2 * sp.pi * self._variance) / 2
        loglik = self.results.compiled(self.results.n * Avg(flag * self._log_density + (1 - flag) * marginal))
        start |= by_declared_name(start, arguments.get("start"))
        return self._iterates(
            columns,
            values,
            start,
            lambda at: loglik(columns, values={**values, **at}, weights=weights),
            weights=weights,
        )
