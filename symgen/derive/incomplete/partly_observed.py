"""What EM for a censored family and for a truncated one share."""

from collections.abc import Mapping
from typing import Any

import sympy as sp

from symgen.codegen.compiled import CompiledEstimator
from symgen.derive.incomplete.cases import by_name
from symgen.derive.incomplete.imputed import ImputedEm, by_plain_name, mean_between
from symgen.derive.incomplete.iterations import ALGORITHM
from symgen.derive.joint.figures import SECTION
from symgen.derive.mle import mle
from symgen.model.censoring import PartlyObserved
from symgen.record.sheet import Plot, Table
from symgen.record.steps import Detail, Step, as_number, line, listing, say
from symgen.runtime.names import by_declared_name, name_of
from symgen.verify.boxes import Reference


class PartlyObservedEm(ImputedEm):
    def __init__(self, family: PartlyObserved) -> None:
        self._family, self._observed = family, mle(family)
        super().__init__(family.base, self._observed.write)
        self._x = self._symbols[family.tails.variable.name]
        self._y = sp.Symbol(self._write.names.fresh("y", "w", "v"))
        self._trials = [{**own.values, self._write.n.name: len(own.rows)} for own in self._observed.checker.trials[:1]]

    def compile(self) -> CompiledEstimator:
        """It goes straight to EM's fixed point. `lambdify("update:mu")` takes one step."""
        return self._observed.compile()

    def _chance(self, above: sp.Expr | None, upto: sp.Expr | None) -> sp.Expr:
        return by_name(self._family.tails.between(above, upto), self._symbols)

    def _of(self, expr: sp.Expr, value: sp.Expr) -> sp.Expr:
        """A function of one complete observation, written at a value."""
        return by_plain_name(expr).xreplace({sp.Symbol(self._x.name): value})

    def _mean_between(self, term: sp.Expr, ends: list[tuple[float, float]], values: Reference) -> tuple[float, float]:
        tails = self._family.tails
        return mean_between(term, tails.density, self._x.name, tails.space, ends, values)

    def _limit(self, names: Mapping[sp.Expr, sp.Expr]) -> list[Step]:
        """The estimate itself, where it has a closed form."""
        boxes = [step for step in self._observed.steps if step.boxed][:1] if self._observed.status == "closed" else []
        reason = say(
            "At a fixed point the old and the new values agree. Solving for that gives the maximum of {} itself:",
            line(self._write.ell, "=", self._write.total(self._observed.maximum.recipe.objective)),
        )
        estimates = self._observed.estimates.items() if boxes else ()
        lines = tuple(
            line(self._write.hat(self._symbols[name_of(key)]), "=", value.xreplace(names)) for key, value in estimates
        )
        return [Step(ALGORITHM, "limit", reason, lines, evidence=box.evidence, boxed=True) for box in boxes]

    def _with_data(
        self, data: Any, values: Mapping[str, Any], arguments: Mapping[str, Any]
    ) -> list[Step | Table | Plot]:
        estimator, options = self.compile(), {name: own for name, own in arguments.items() if name != "start"}
        fit = estimator.fit(data, values=values, **options)
        start = {name_of(name): float(f"{0.8 * float(value):.2g}") for name, value in fit.params.items()}
        start |= by_declared_name(start, arguments.get("start"))
        estimates = [line(self._write.hat(own), "=", as_number(fit.params[own.name])) for own in self._params]

        def loglik(at: Mapping[str, float]) -> float:
            return float(estimator.log_likelihood(data, values={**values, **at}, **options))

        end = Step(SECTION, "fit", say("They converge to {}.", listing(estimates)), detail=Detail.BRIEF)
        return [*self._iterates(data, values, start, loglik, **options), end]
