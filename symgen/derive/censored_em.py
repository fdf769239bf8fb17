"""EM for a family that is censored on the right: a censored value's statistics give way to their expectations."""

from functools import partial
from typing import Any

import numpy as np
import sympy as sp
from scipy import integrate

from symgen.algebra.averages import average, open_averages
from symgen.algebra.calculus import derivative
from symgen.algebra.nodes import Avg, Statistic, holds
from symgen.algebra.tidy import multiplied_out
from symgen.codegen.compiled import CompiledEstimator
from symgen.derive.likelihood.statement import model_steps
from symgen.derive.mle import mle
from symgen.derive.result import DerivationOfResults, Result, Results
from symgen.model.censoring import PartlyObserved
from symgen.record.steps import Step, line, result_step, say
from symgen.record.written import Expected, Given
from symgen.runtime.errors import require
from symgen.verify.boxes import Reference
from symgen.verify.evaluate import value_of

E_STEP, M_STEP = "The E-step", "The M-step"
_MOST_TERMS = 2000
_REMEDY = "Use sg.mle, which maximises the censored likelihood directly."


class CensoredEm(DerivationOfResults):
    def __init__(self, family: PartlyObserved) -> None:
        is_simple = family.censoring == "right" and not (family.truncation or family.given) and family.tails.closed
        require(
            is_simple,
            "EM is derived for censoring on the right, without covariates or truncation, where the survival function "
            f"has a closed form. {_REMEDY}",
        )
        self._observed, self._complete = mle(family), mle(family.base)
        write, model = self._observed.write, self._observed.write.model
        (x, event), params = (variable.symbol for variable in model.data), model.parameters
        self.results = results = Results(write)
        estimates, complete = self._complete_data(model)
        means = sorted((mean for mean in complete.atoms(Avg) if holds(_coefficient(complete, mean), params)), key=str)
        used = sp.Tuple(*estimates.values()).atoms(Statistic)
        require(
            len(estimates) == len(params) == len(means)
            and used <= set(means)
            and not holds(sp.Tuple(*(m.body for m in means)), params),
            f"The complete data have no closed estimate in as many sufficient statistics as parameters. {_REMEDY}",
        )
        expected = _conditional_means(complete, means, model.log_density.xreplace({event: sp.S.Zero}), params)
        unseen = sp.Symbol(write.names.fresh("y", "t", "v"))
        self._references: dict[Any, Any] = {}
        tails, filled, totals = [], {}, []
        for k, (mean, value) in enumerate(zip(means, expected, strict=True), 1):
            term = write.plain(mean.body)
            name = Expected(Given(term.xreplace({write.plain(x): unseen}), sp.Gt(unseen, write.row(x), evaluate=False)))
            tails.append(line(name, "=", write.row(value)))
            beyond = partial(self._beyond, term)
            self._references[name] = lambda _, values, own=beyond: own(values, values[write.i.name] - 1)
            total = sp.Symbol(write.names.fresh(f"s_{k}" if means[1:] else "s", f"m_{k}"))
            filled[mean] = total, Avg(event * mean.body + (1 - event) * value)
            results.meanings[total] = results.written(filled[mean][1])
            prompt = say("the expected mean of {}", term)
            totals.append(Result(f"statistic:{k}", prompt, total, filled[mean][1], partial(self._completed, term)))
        updates = []
        for parameter, estimate in estimates.items():
            shown = write.plain(estimate.xreplace({mean: total for mean, (total, _) in filled.items()}))
            value = estimate.xreplace({mean: own for mean, (_, own) in filled.items()})
            prompt, reference = say("the update of {}", write.plain(parameter)), partial(_at_totals, shown, totals)
            updates.append(
                Result(f"update:{parameter.name}", prompt, write.hat(parameter), value, reference, shown=shown)
            )
        why = say(
            "Let {} be a row's value, which is {} if it was seen and is otherwise greater. Had every value been seen, "
            "the log-likelihood would be linear in the means of the sufficient statistics, so EM needs only their "
            "expectations. By Fisher's identity, the gradient of the log of the survival function is the expected "
            "score of a censored value. Solving that for the statistics gives, at the current parameters,",
            unseen,
            write.row(x),
        )
        repeat = "Repeat the two steps. The censored likelihood never falls, and a fixed point solves its equations."
        steps = [
            *model_steps(write),
            result_step(E_STEP, "expected", why, tails),
            results.box(E_STEP, "A row that was seen keeps its own statistics, so the expected means are", *totals),
            results.box(M_STEP, "Put those into the estimate for complete data. The new values are", *updates),
            Step(M_STEP, "repeat", (repeat,)),
        ]
        trials = self._observed.checker.trials[:1]
        values = ({**own.values, write.n.name: len(own.rows), **self._references} for own in trials)
        super().__init__(write, "expectation-maximisation", results.checked(steps, values))

    def compile(self) -> CompiledEstimator:
        """It goes straight to EM's fixed point. `lambdify("update:mu")` takes one step."""
        return self._observed.compile()

    def _complete_data(self, model: Any) -> tuple[dict[sp.Expr, sp.Expr], sp.Expr]:
        """The estimates and the mean log-density, in plain means and in this model's symbols."""
        base = self._complete.write.model
        same = {own.symbol: next(v.symbol for v in model.variables if v.name == own.name) for own in base.variables}
        estimates: dict[sp.Expr, sp.Expr] = {}
        for stage in self._complete.maximum.recipe.assignments if self._complete.status == "closed" else ():
            opened = open_averages(stage.value, base.parameters).xreplace(same)
            estimates[same[stage.parameter]] = opened.xreplace(estimates)
        return estimates, open_averages(average(base.log_density), base.parameters).xreplace(same)

    def _beyond(self, term: sp.Expr, values: Reference, row: int) -> float:
        """The mean of a term past a row's value, by quadrature of the user's own density."""
        family, name = self._observed.family, self._observed.write.model.data[0].name
        space, start = family.tails.space, float(values[name][row])

        def integral(of: sp.Expr) -> float:
            def integrand(point: float) -> float:
                return float(value_of(of * family.tails.density, {**values, name: point}))

            if space.discrete:
                return sum(map(integrand, start + float(space.step) * np.arange(1, _MOST_TERMS)))
            return float(integrate.quad(integrand, start, float(value_of(space.high, values)), epsabs=0)[0])

        return integral(term) / integral(sp.S.One)

    def _completed(self, term: sp.Expr, values: Reference) -> float:
        x, event = (variable.name for variable in self._observed.write.model.data)
        rows = enumerate(zip(values[x], values[event], strict=True))
        return float(
            np.mean(
                [
                    value_of(term, {**values, x: point}) if flag else self._beyond(term, values, k)
                    for k, (point, flag) in rows
                ]
            )
        )


def _at_totals(formula: sp.Expr, totals: list[Result], values: Reference) -> Any:
    """The estimate for complete data is checked by `mle`."""
    return value_of(formula, {**values, **{own.name.name: own.reference(values) for own in totals}})


def _coefficient(expr: sp.Expr, mean: sp.Expr) -> sp.Expr:
    return derivative(expr.xreplace({mean: (symbol := sp.Dummy(real=True))}), symbol)


def _conditional_means(complete: sp.Expr, means: list[Avg], log_survival: sp.Expr, params: Any) -> list[sp.Expr]:
    """The score is linear in the statistics, and its mean beyond a point is the gradient of the log-survival."""
    unknowns, targets = ([sp.Dummy(real=True) for _ in means] for _ in range(2))
    scores = [derivative(complete, p).xreplace(dict(zip(means, unknowns, strict=True))) for p in params]
    matrix, rest = sp.linear_eq_to_matrix([sp.expand(a - b) for a, b in zip(scores, targets, strict=True)], unknowns)
    gradients = {target: derivative(log_survival, p) for target, p in zip(targets, params, strict=True)}
    return [multiplied_out(sp.expand(sp.cancel(own)).xreplace(gradients)) for own in matrix.LUsolve(rest)]
