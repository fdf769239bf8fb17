"""A most powerful test in numbers: its threshold, size and power, and its decision on data."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, partial
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import sympy as sp

from symgen.algebra.nodes import Statistic, holds
from symgen.algebra.spaces import SIDES
from symgen.derive.testing.regions import (
    SimulatedRegion,
)
from symgen.derive.testing.simple import SimpleTest
from symgen.runtime.base import in_columns
from symgen.runtime.data.reading import read
from symgen.runtime.errors import require
from symgen.verify.evaluate import value_of


class TestDesign(NamedTuple):
    threshold: float
    size: float
    """Below the significance level where the statistic is discrete."""
    power: float
    """NaN where the alternative is only a side."""


@dataclass(frozen=True)
class Decision:
    n: float
    statistic: float
    threshold: float
    size: float
    power: float
    p_value: float
    reject: bool

    def __repr__(self) -> str:
        return "\n".join(
            in_columns(
                [(name.replace("_", "-"), f"{v:.7g}" if name != "reject" else str(v)) for name, v in vars(self).items()]
            )
        )


class Planner:
    def __init__(self, test: SimpleTest) -> None:
        self._test = test

    def decision(self, data: Any, values: Mapping[str, Any], threshold: Any = None) -> Decision:
        statistic = float(self._test.results.function("statistic")(data, values={**values, **self.unstated(values)}))
        n = len(read(self._test.results.estimator.kernels, data, None, {**values, **self.unstated(values)}).rows)
        design, null = (
            self.design(n, values, threshold),
            self._test.region.distribution(partial(self.evaluator(n, values), 0)),
        )
        is_beyond = self._test.side * (statistic - design.threshold) >= -1e-9 * abs(statistic)
        return Decision(n, statistic, *design, self.tail(null, statistic), bool(is_beyond))

    def sample_size(self, power: float, values: Mapping[str, Any]) -> int:
        require(0 < power < 1, f"The power is {power!r}. Pass a probability, such as 0.9.")
        require(
            not isinstance(self._test.region, SimulatedRegion),
            "The power is only simulated. Try several n in design(n).",
        )
        unstated = self.unstated(values)
        require(not unstated, f"The power depends on the value under the alternative. Pass {''.join(unstated)}=.")
        reaches = cache(lambda n: self.design(n, values).power >= power)
        high = next((2**k for k in range(40) if reaches(2**k)), 0)
        require(high, "No sample is large enough. Choose hypotheses that differ.")
        low = high // 2
        while high - low > 1:
            low, high = (low, middle) if reaches(middle := (low + high) // 2) else (middle, high)
        # With a discrete statistic the power does not rise steadily.
        earlier = range(max(1, high - int(10 + 8 * high**0.5)), high) if self._test.region.is_discrete else ()
        return next(filter(reaches, earlier), high)

    def design(self, n: Any, values: Mapping[str, Any], threshold: Any = None) -> TestDesign:
        """The threshold is the one that has the test's level, unless it is given."""
        evaluate = self.evaluator(n, values)
        null, other = (self._test.region.distribution(partial(evaluate, which)) for which in (0, 1))
        is_discrete, side, level = self._test.region.is_discrete, self._test.side, self._test.significance
        if threshold is None:
            threshold = float((null.isf if side > 0 else null.ppf)(level))
            threshold += side if is_discrete and self.tail(null, threshold) > level * (1 + 1e-12) else 0
        else:
            is_number = isinstance(threshold, Real) and np.isfinite(float(threshold))
            require(is_number, f"The threshold is {threshold!r}. Pass the number at which the critical region begins.")
            threshold = float(side * np.ceil(side * float(threshold)) if is_discrete else threshold)
        power = np.nan if self.unstated(values) else self.tail(other, threshold)
        return TestDesign(threshold, self.tail(null, threshold), power)

    def tail(self, distribution: Any, value: float) -> float:
        """The probability of the value, or of one further into the critical region."""
        value = round(value) if self._test.region.is_discrete else value
        return float(
            distribution.sf(value - self._test.region.is_discrete) if self._test.side > 0 else distribution.cdf(value)
        )

    def evaluator(self, n: Any, values: Mapping[str, Any]) -> Any:
        """A function of a hypothesis's number, or of the parameters' values, and of an expression."""
        model, kernels = self._test.model, self._test.results.estimator.kernels
        values = {**values, **self.unstated(values)}
        sample = read(kernels, None, None, values)
        n = len(sample.rows) if model.given else n
        require(
            isinstance(n, int | np.integer) and n > 0, f"The sample size is {n!r}. Pass a positive whole number as n."
        )
        at = dict(zip(kernels.known, sample.constants, strict=False)) | {self._test.write.n.name: n}

        def evaluate(which: int | Mapping[sp.Expr, sp.Expr], expr: sp.Expr) -> float:
            expr = expr.xreplace(self._test.points[which] if isinstance(which, int) else which)
            if expr.has(Statistic):
                return float(self._test.results.compiled(expr)(values=values))
            return float(value_of(self._test.write.plain(expr), at))

        for parameter in model.parameters:
            order, change = self._test.sign(parameter), evaluate(0, self._test.change(parameter))
            require(
                not order or order * change > 0,
                f"The test was derived for an alternative {parameter.name} that is "
                f"{'greater' if order == 1 else 'less'}. Derive it again with numbers, or the other word.",
            )
        return evaluate

    def unstated(self, values: Mapping[str, Any]) -> dict[str, float]:
        """Any value on the alternative's side, where that alone is not given."""
        stated = {**self._test.write.family.values, **values}
        missing = [variable for variable in self._test.model.known if variable.name not in stated]
        if not missing or [variable.name for variable in missing] != self.optional:
            return {}
        low, high = (float(value_of(self._test.write.plain(missing[0].space.end(side)), stated)) for side in SIDES)
        if np.isfinite(high - low):
            return {missing[0].name: (low + high) / 2}
        return {missing[0].name: low + 1 + abs(low) if high == np.inf else high - 1 - abs(high)}

    @property
    def optional(self) -> list[str]:
        """The alternative's value, where it changes only the power."""
        other, *others = self._test.points[1].values()
        is_idle = not others and not holds(self._test.region.statistic, [other])
        return [variable.name for variable in self._test.model.known if is_idle and variable.symbol == other]
