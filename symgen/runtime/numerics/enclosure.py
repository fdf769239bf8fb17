"""One bound on the rounding error of a whole array, by interval arithmetic. It costs little beside the values."""

import math
import operator
from collections.abc import Callable
from functools import reduce
from itertools import product
from typing import Any

import numpy as np

from symgen.runtime.numerics.quick import QUICKER, extremes
from symgen.runtime.numerics.rounding import EPSILON, ITERATIVE, Tracked, is_truth, value_part
from symgen.runtime.numerics.tolerances import UNDERFLOW

_STEEPEST_AT_ENDS = {
    *("log", "log1p", "exp", "expm1", "sqrt", "power", "sinh", "cosh", "tanh", "arcsinh", "arctan", "logaddexp"),
    *("erf", "ndtr", "log_ndtr", "expit", "xlogy", "xlog1py", "softplus", "log1mexp", "log_phi_derivative", "ratio"),
    *("log_scaled_bessel_i", "log_scaled_i", "log_scaled_k", "log1pmx", "log_exprel"),
}
"""Over a range of each argument, these are most sensitive at one of its ends, or at zero."""
_STEEPEST_AT_POSITIVE_ENDS = {"gammaln", "polygamma", "stirling", "_far_gamma_step"}
_GROW_AT_MOST_EXPONENTIALLY = {"exp", "expit", "softplus"}
"""These are positive, and the derivatives of their logarithms are at most one."""
_NEVER_STEEP = {"sin", "cos", "absolute", "maximum", "minimum", "transpose"}
"""No result of these moves further than an argument does."""


class Inconclusive(ArithmeticError):
    """No one bound holds for the whole array."""


class Enclosed(Tracked):
    """Each entry lies between `low` and `high`, and is off by at most `error`, and by at most `relative` of itself."""

    def __init__(self, value: Any, low: float, high: float, error: float, relative: float) -> None:
        self.value, self.low, self.high = value, low, high
        self.size = size = high if high > -low else -low
        self.least = least = low if low > 0 else -high if high < 0 else 0.0
        if not (-1e290 < low <= high < 1e290 > error) or error and 0 < (least or size) < UNDERFLOW:
            raise Inconclusive
        self.error = relative * size if relative * size < error else error
        self.relative = error / least if error < relative * least else relative

    @classmethod
    def of(cls, value: Any, error: float = 0.0, relative: float = 0.0) -> "Enclosed":
        if isinstance(value, Enclosed):
            return value
        if getattr(value, "ndim", 0):
            return cls(value, *extremes(value), error, relative)
        return cls(value, number := float(value), number, error, relative)

    @property
    def bounds(self) -> "Enclosed":
        """Without the values, for arithmetic on the bounds alone."""
        return Enclosed(0.0, self.low, self.high, self.error, self.relative)

    def __getitem__(self, key: Any) -> "Enclosed":
        return Enclosed(self.value[key], self.low, self.high, self.error, self.relative)

    @property
    def mT(self) -> "Enclosed":
        return Enclosed(self.value.mT, self.low, self.high, self.error, self.relative)

    def __neg__(self) -> "Enclosed":
        return Enclosed(-self.value, -self.high, -self.low, self.error, self.relative)

    def __add__(self, other: Any) -> "Enclosed":
        other = Enclosed.of(other)
        return self._plus(self.value + other.value, other, other.low, other.high)

    def __sub__(self, other: Any) -> "Enclosed":
        other = Enclosed.of(other)
        return self._plus(self.value - other.value, other, -other.high, -other.low)

    def _plus(self, value: Any, other: "Enclosed", low: float, high: float) -> "Enclosed":
        cannot_cancel = (low >= 0 <= self.low) or (high <= 0 >= self.high) or not (self.error or other.error)
        relative = self.relative + other.relative + EPSILON if cannot_cancel else math.inf
        low, high = self.low + low, self.high + high
        return Enclosed(value, low, high, self.error + other.error + EPSILON * max(high, -low), relative)

    def __mul__(self, other: Any) -> "Enclosed":
        if isinstance(other, int) and abs(other) == 2:  # It is exact, and SymPy spreads it over differences.
            low, high = sorted((other * self.low, other * self.high))
            return Enclosed(other * self.value, low, high, 2 * self.error, self.relative)
        other = Enclosed.of(other)
        return self._times(self.value * other.value, other)

    def _times(self, value: Any, other: "Enclosed") -> "Enclosed":
        if self.least and other.least and self.least * other.least < UNDERFLOW:
            raise Inconclusive
        ends = (self.low * other.low, self.low * other.high, self.high * other.low, self.high * other.high)
        error = self.error * (other.size + other.error) + (other.error + EPSILON * other.size) * self.size
        relative = self.relative + other.relative + EPSILON
        if error > 1e-11 > relative and np.ndim(value):  # The factors may not be large in the same rows.
            return Enclosed.of(value, error, relative)
        return Enclosed(value, self.least**2 if other is self else min(ends), max(ends), error, relative)

    def __truediv__(self, other: Any) -> "Enclosed":
        other = Enclosed.of(other)
        if not (other.least and other.relative < 1e-3):
            raise Inconclusive
        inverse = Enclosed(0.0, 1 / other.high, 1 / other.low, other.relative / other.least, other.relative)
        return self._times(self.value / other.value, inverse)

    def __pow__(self, other: Any) -> "Enclosed":
        if isinstance(other, int) and other == 2:
            return self._times(self.value**2, self)
        return _probed(np.power, self, Enclosed.of(other))

    __radd__, __rmul__ = __add__, __mul__

    @classmethod
    def applied(cls, function: Callable[..., Any], *inputs: Any, **options: Any) -> Any:
        name = function.__name__
        if name in _OPERATORS:
            return getattr(cls.of(inputs[0]), _OPERATORS[name])(*inputs[1:])
        if name == "log" and (own := inputs[0]).low > 0 and own.relative < 1e-3:
            low, high = math.log(own.low), math.log(own.high)
            return cls(np.log(own.value), low, high, own.relative + EPSILON * max(high, -low), math.inf)
        if name in _GROW_AT_MOST_EXPONENTIALLY and (own := inputs[0]).error < 1e-3 and own.size < 30:
            value, relative = QUICKER.get(function, function)(own.value), 1.001 * own.error + 2 * EPSILON
            low, high = extremes(value)
            return cls(value, low, high, relative * high if name == "exp" else own.error + 2 * EPSILON * high, relative)
        if name == "xlogy" and (own := cls.of(inputs[1])).low > 0 and own.relative < 1e-3:
            return cls.applied(np.log, own) * inputs[0]
        if name == "gammaln" and (own := inputs[0]).low > 0 and own.relative < 1e-3:
            value = QUICKER[function](own.value)
            low, high = extremes(value)
            change = own.relative * (2 + own.high * math.log1p(own.high))  # A bound on |x digamma(x)|.
            return cls(value, low, high, change + 2 * EPSILON * max(high, -low), math.inf)
        if name in _STEEPEST_AT_ENDS or (name in _STEEPEST_AT_POSITIVE_ENDS and _are_positive(inputs)):
            return _probed(function, *inputs)
        value = QUICKER.get(function, function)(*map(value_part, inputs), **options)
        if is_truth(value):
            return value
        if name == "where":
            test = np.asarray(inputs[0])
            taken = [cls.of(part) for part, used in zip(inputs[1:], (test.any(), not test.all()), strict=True) if used]
            return cls.of(value, max(part.error for part in taken), max(part.relative for part in taken))
        if name in ("sum", "dot", "matmul"):
            term, first = reduce(operator.mul, [cls.of(factor).bounds for factor in inputs]), value_part(inputs[0])
            error = (getattr(first, "terms_in_a_row", None) or np.shape(first)[-1]) * (term.error + EPSILON * term.size)
            return cls.of(value, error, term.relative + 4 * EPSILON if term.low >= 0 else math.inf)
        if name in ("solve_vectors", "solve_matrix") and np.ndim(value_part(inputs[0])) == 2:
            (matrix, right), found = map(cls.of, inputs), cls.of(value)
            residual = right.error + (matrix.error + EPSILON * matrix.size) * len(matrix) * found.size
            error = float(np.linalg.norm(np.linalg.inv(matrix.value), np.inf)) * residual
            return cls(value, found.low, found.high, error, math.inf)
        if name in _NEVER_STEEP:
            error = max(cls.of(part).error for part in inputs if not isinstance(part, tuple))
            relative = inputs[0].relative if name == "absolute" else math.inf
            return cls.of(value, error + EPSILON * (name in ("sin", "cos")), relative)
        if name == "sign" and inputs[0].relative < 1:
            return cls(value, -1.0, 1.0, 0.0, 0.0)
        raise Inconclusive


_OPERATORS = {"add": "__add__", "subtract": "__sub__", "multiply": "__mul__", "divide": "__truediv__"}


def _are_positive(inputs: tuple[Any, ...]) -> bool:
    """The first argument that is not an order is positive, and none is negative."""
    first, *others = (Enclosed.of(part) for part in inputs if not isinstance(part, int))
    return first.low > 0 and all(other.low >= 0 for other in others)


def _probed(function: Callable[..., Any], *inputs: Any) -> Enclosed:
    """The greatest change that the inputs' errors make at the corners of their ranges."""
    result = Enclosed.of(QUICKER.get(function, function)(*map(value_part, inputs)))
    parts = [Enclosed.of(part) for part in inputs]
    error = relative = 0.0
    probes = (
        [raw] if isinstance(raw, int) else [*map(np.float64, {part.low, part.high, min(max(part.low, 0), part.high)})]
        for raw, part in zip(inputs, parts, strict=True)
    )
    for corner in product(*probes) if any(part.error for part in parts) else ():
        there, change = function(*corner), 0.0
        for k, part in enumerate(parts):
            if part.error > 1e-3 and part.relative > 1e-3:
                raise Inconclusive
            if step := part.error and min(part.error, part.relative * abs(corner[k]) if part.relative < 1 else 1.0):
                change += abs(function(*corner[:k], corner[k] + 16 * step, *corner[k + 1 :]) - there) / 16
        if not change < math.inf:
            raise Inconclusive
        error, relative = max(error, change), max(relative, change and change / abs(there))
    if function.__name__ in ITERATIVE:
        return Enclosed(result.value, result.low, result.high, error + 64 * EPSILON * (1 + result.size), math.inf)
    relative = float(relative) + 2 * EPSILON if result.least else math.inf
    error = float(error) + 2 * EPSILON * result.size + UNDERFLOW
    return Enclosed(result.value, result.low, result.high, error, relative)
