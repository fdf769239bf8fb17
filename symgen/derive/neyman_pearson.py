"""The most powerful test of one simple hypothesis against another."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import sympy as sp

from symgen.derive.result import DerivationOfResults
from symgen.derive.testing.design import Decision, Planner, TestDesign
from symgen.derive.testing.design_steps import DesignSteps
from symgen.derive.testing.hypothesis import Hypothesis
from symgen.derive.testing.regions import (
    ExtremeRegion,
    NormalRegion,
)
from symgen.derive.testing.simple import SimpleTest
from symgen.derive.testing.simple_checks import trials
from symgen.derive.testing.simple_steps import SimpleSteps
from symgen.derive.testing.single import in_place_of_sums, on_the_statistic
from symgen.model.family import Family
from symgen.record.question import Question
from symgen.record.sheet import Plot, Table
from symgen.record.steps import Step
from symgen.record.written import Named
from symgen.runtime.errors import require
from symgen.runtime.names import by_declared_name


class NeymanPearson(DerivationOfResults):
    """The test rejects when `statistic` is at least the threshold, or with `side` -1 at most."""

    _FIT_OPTIONS = ("threshold",)

    def __init__(self, family: Family, null: Hypothesis, alternative: Any, significance: float, n: int | None) -> None:
        self._test = test = SimpleTest(family, null, alternative, significance)
        self.results, self.side, self._planner, self._size = test.results, test.side, Planner(test), n
        self.optional = self._planner.optional
        steps = self.results.checked(SimpleSteps(test, self._planned).all(family), trials(test))
        super().__init__(test.write, "the most powerful test", steps)
        if n is not None and {v.name for v in test.model.known + test.model.given} <= self.family.values.keys():
            self.design()  # A bad n is refused at once.

    @property
    def statistic(self) -> sp.Expr:
        return self._formula("statistic")

    def design(self, n: int | None = None, *, values: Any = None, **named: Any) -> TestDesign:
        """The threshold, the size and the power, at the values of any constants and covariates.

        With `threshold=`, they are those of the critical region that begins there, whatever its size.
        """
        threshold, n = self._threshold(named), self._size if n is None else n
        return self._planner.design(n, by_declared_name(self._declared, values, named), threshold)

    def sample_size(self, power: float, *, values: Any = None, **named: Any) -> int:
        """The least n at which the test has this power."""
        return self._planner.sample_size(power, by_declared_name(self._declared, values, named))

    def compile(self) -> "NeymanPearson":
        """The derivation computes its own numbers, with `fit`."""
        return self

    def fit(self, data: Any, /, *, values: Any = None, **named: Any) -> Decision:
        """The test on these data."""
        threshold = self._threshold(named)
        return self._planner.decision(data, by_declared_name(self._declared, values, named), threshold)

    def _threshold(self, keywords: dict[str, Any]) -> Any:
        return None if "threshold" in self._declared else keywords.pop("threshold", None)

    @property
    def _declared(self) -> Mapping[str, Any]:
        return self.results.estimator.kernels.layouts

    def _planned(self, key: str, data: Any = None, /, *, values: Any = None, **named: Any) -> float:
        if data is not None:
            return float(getattr(self.fit(data, values=values, **named), key))
        return float(getattr(self.design(named.pop(self._write.n.name, None), values=values, **named), key))

    def _answer_key(self) -> Mapping[str, Question]:
        """Of the quantiles, the marker can only read the normal one."""
        asked, region = dict(super()._answer_key()), self._test.region
        if not isinstance(region, NormalRegion | ExtremeRegion):
            return {"statistic": asked["statistic"]}
        level = sp.nsimplify(self._test.significance)
        numbers = {self._test.alpha: level}
        if isinstance(region, NormalRegion):
            numbers[region.z] = Named(region.z.base.label, sp.sqrt(2) * sp.erfinv(1 - 2 * level))
        return {key: replace(question, answer=question.answer.xreplace(numbers)) for key, question in asked.items()}

    def _blocks(self, options: dict[str, Any]) -> list[Step | Table | Plot]:
        if options.get("data") is not None:
            return in_place_of_sums(super()._blocks(options))
        threshold, power = self._threshold(options), None if "power" in self._declared else options.pop("power", None)
        if self._size is None and power is None:
            require(threshold is None, "The size at a threshold depends on the sample. Pass n to likelihood_ratio.")
            return super()._blocks(options)
        names = [variable.name for variable in self._test.model.known + self._test.model.given]
        keywords = {key: options.pop(key) for key in list(options) if key.rstrip("_") in names}
        values, steps = by_declared_name(names, options.pop("values", None), keywords), DesignSteps(self._test)
        if power is None:
            threshold = on_the_statistic(self._test, self._size, values, threshold)
            return in_place_of_sums(super()._blocks(options) + steps.blocks(self._size, values, None, threshold))
        require(self._size is None and threshold is None, "power chooses the sample size. Leave out n and threshold.")
        n = self._planner.sample_size(power, values)
        return in_place_of_sums(
            [*super()._blocks(options), *steps.size_steps(power, n, values), *steps.blocks(n, values, None)]
        )

    def _with_data(
        self, data: Any, values: Mapping[str, Any], arguments: Mapping[str, Any]
    ) -> list[Step | Table | Plot]:
        threshold = on_the_statistic(self._test, np.size(data), values, arguments.get("threshold"))
        decision = self._planner.decision(data, values, threshold)
        return DesignSteps(self._test).blocks(decision.n, values, decision, threshold)
