"""One bound on the rounding error of a whole array, by interval arithmetic. It costs little beside the values."""

import math
from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from symgen.runtime.numerics.quick import QUICKER, by_counts, extremes
from symgen.runtime.numerics.rounding import EPSILON, ITERATIVE, Tracked, is_truth, value_part
from symgen.runtime.numerics.tolerances import UNDERFLOW

_STEEPEST_AT_ENDS = {
    *("log", "log1p", "exp", "expm1", "sqrt", "power", "sinh", "cosh", "tanh", "arcsinh", "arctan", "logaddexp"),
    *("erf", "ndtr", "log_ndtr", "expit", "xlogy", "xlog1py", "softplus", "log1mexp", "log_phi_derivative", "ratio"),
    *("log_scaled_bessel_i", "log_scaled_i", "log_scaled_k", "log1pmx", "log_exprel"),
}
"""Over a range of each argument, these are most sensitive at one of its ends, or at zero."""
_STEEPEST_AT_POSITIVE_ENDS = {"gammaln", "polygamma", "stirling", "_far_gamma_step"}
_NEVER_STEEP = {"sin", "cos", "absolute", "maximum", "minimum", "transpose"}
"""No result of these moves further than an argument does."""
_LEAST_GAMMA_AT = 1.4616321449683623


class Inconclusive(ArithmeticError):
    """No one bound holds for the whole array."""


class Blank(np.ndarray):
    """NaN in the shape of a value that is known only by its bounds. A bound that would need its entries fails."""

    def __array_ufunc__(self, ufunc: np.ufunc, method: Any, *inputs: Any, **options: Any) -> Any:
        if is_truth(found := getattr(ufunc, method)(*map(np.asarray, inputs), **options)):
            raise Inconclusive
        return blank(np.shape(found))

    def __getitem__(self, key: Any) -> Any:
        return blank(np.shape(np.asarray(self)[key]))

    def __bool__(self) -> Any:
        raise Inconclusive

    __int__ = __float__ = __bool__


def blank(shape: tuple[int, ...]) -> Blank:
    return np.full(shape, np.nan).view(Blank)


class Enclosed(Tracked):
    """Each entry lies between `low` and `high`, and is off by at most `error`, and by at most `relative` of itself."""

    __slots__ = ("value", "low", "high", "size", "least", "error", "relative")

    def __init__(self, value: Any, low: float, high: float, error: float, relative: float) -> None:
        size = high if high > -low else -low
        least = low if low > 0.0 else -high if high < 0.0 else 0.0
        if not (-1e290 < low <= high < 1e290 > error) or error and 0.0 < (least or size) < UNDERFLOW:
            raise Inconclusive
        self.value, self.low, self.high = value, low, high
        self.size, self.least = size, least
        self.error = relative * size if relative * size < error else error
        self.relative = error / least if error < relative * least else relative

    @staticmethod
    def of(value: Any, error: float = 0.0, relative: float = 0.0) -> "Enclosed":
        if type(value) is Enclosed:
            return value
        low, high = extremes(value) if getattr(value, "ndim", 0) else (number := float(value), number)
        return Enclosed(value, low, high, error, relative)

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
        if type(other) is int:
            return self._plus(self.value + other, other, other, 0.0, 0.0)
        other = Enclosed.of(other)
        return self._plus(self.value + other.value, other.low, other.high, other.error, other.relative)

    def __sub__(self, other: Any) -> "Enclosed":
        other = Enclosed.of(other)
        return self._plus(self.value - other.value, -other.high, -other.low, other.error, other.relative)

    def __rsub__(self, other: Any) -> "Enclosed":
        return Enclosed.of(other) - self

    def __gt__(self, other: Any) -> Any:
        is_below = type(self.value) is Blank and type(other) is float and self.high + self.error < other
        return np.False_ if is_below else self.value > value_part(other)

    def _plus(self, value: Any, low: float, high: float, error: float, relative: float) -> "Enclosed":
        error += self.error
        cannot_cancel = (low >= 0.0 <= self.low) or (high <= 0.0 >= self.high) or not error
        relative = self.relative + relative + EPSILON if cannot_cancel else math.inf
        low, high = self.low + low, self.high + high
        return Enclosed(value, low, high, error + EPSILON * (high if high > -low else -low), relative)

    def __mul__(self, other: Any) -> "Enclosed":
        if type(other) is int and other:  # To double is exact, and SymPy spreads it over differences.
            return self._scaled(other * self.value, other, EPSILON if abs(other) > 2 else 0.0)
        other = Enclosed.of(other)
        return self._times(self.value * other.value, other)

    def _scaled(self, value: Any, factor: float, rounding: float) -> "Enclosed":
        low, high = (self.low, self.high) if factor > 0 else (self.high, self.low)
        error = abs(factor) * (self.error + rounding * self.size)
        return Enclosed(value, factor * low, factor * high, error, self.relative + rounding)

    def __matmul__(self, other: Any) -> "Enclosed":
        return _inner(np.matmul, self, other)

    def _times(self, value: Any, other: "Enclosed") -> "Enclosed":
        if self.least and other.least and self.least * other.least < UNDERFLOW:
            raise Inconclusive
        error = self.error * (other.size + other.error) + (other.error + EPSILON * other.size) * self.size
        relative = self.relative + other.relative + EPSILON
        # The factors may not be large in the same rows.
        if error > 1e-11 > relative and type(value) is not Blank and np.ndim(value):
            return Enclosed.of(value, error, relative)
        low, _, _, high = sorted(
            (self.low * other.low, self.low * other.high, self.high * other.low, self.high * other.high)
        )
        return Enclosed(value, self.least**2 if other is self else low, high, error, relative)

    def __truediv__(self, other: Any) -> "Enclosed":
        if type(other) is int and other and (self.least or self.size) > UNDERFLOW:
            return self._scaled(self.value / other, 1 / other, EPSILON)
        other = Enclosed.of(other)
        if not (other.least and other.relative < 1e-3):
            raise Inconclusive
        inverse = Enclosed(0.0, 1 / other.high, 1 / other.low, other.relative / other.least, other.relative)
        return self._times(self.value / other.value, inverse)

    def __rtruediv__(self, other: Any) -> "Enclosed":
        return Enclosed.of(other) / self

    def __pow__(self, other: Any) -> "Enclosed":
        if isinstance(other, int) and other == 2:
            return self._times(self.value**2, self)
        if self.low > 0.0 and self.relative < 1e-6 and (power := Enclosed.of(other)).error < 1e-6:
            # The relative error of x**p is p times that of x, and log x times the error of p.
            reach = max(-math.log(self.low), math.log(self.high))
            if (relative := 1.01 * (power.size * self.relative + reach * power.error) + 2 * EPSILON) < 1e-3:
                value = np.power(self.value, power.value)
                is_blank = type(value) is Blank
                low, high = extremes(
                    np.power([[self.low], [self.high]], [power.low, power.high]) if is_blank else value
                )
                if low > UNDERFLOW:
                    return Enclosed(value, low, high, relative * high, relative)
        return _probed(np.power, self, Enclosed.of(other))

    __radd__, __rmul__ = __add__, __mul__

    @classmethod
    def applied(cls, function: Callable[..., Any], *inputs: Any, **options: Any) -> Any:
        if (rule := _RULES.get(function.__name__)) and (found := rule(function, *inputs)) is not None:
            return found
        return cls._by_kind(function, *inputs, **options)

    @classmethod
    def _by_kind(cls, function: Callable[..., Any], *inputs: Any, **options: Any) -> Any:
        if (name := function.__name__) != "sum" and Blank in map(type, map(value_part, inputs)):
            raise Inconclusive
        if name in _STEEPEST_AT_ENDS or (name in _STEEPEST_AT_POSITIVE_ENDS and _are_positive(inputs)):
            return _probed(function, *inputs)
        value = QUICKER.get(function, function)(*map(value_part, inputs), **options)
        if is_truth(value):
            return value
        if name == "where":
            test = np.asarray(inputs[0])
            taken = [cls.of(part) for part, used in zip(inputs[1:], (test.any(), not test.all()), strict=True) if used]
            return cls.of(value, max(part.error for part in taken), max(part.relative for part in taken))
        if name == "sum":
            return _summed(value, inputs[0], inputs[0])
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


def _log(_: Any, own: Enclosed) -> Enclosed | None:
    if not (own.low > 0.0 and own.relative < 1e-3):
        return None
    low, high = math.log(own.low), math.log(own.high)
    return Enclosed(np.log(own.value), low, high, own.relative + EPSILON * (high if high > -low else -low), math.inf)


def _exponential(function: Any, own: Enclosed) -> Enclosed | None:
    """Of a function that is positive, and whose logarithm has a derivative of at most one."""
    is_blank = type(own.value) is Blank
    if not (own.error < 1e-3 and own.size < (300 if is_blank else 30)):
        return None
    value, relative = QUICKER.get(function, function)(own.value), 1.001 * own.error + 2 * EPSILON
    low, high = extremes(function(np.array([own.low, own.high])) if is_blank else value)
    return Enclosed(
        value, low, high, relative * high if function is np.exp else own.error + 2 * EPSILON * high, relative
    )


def _log1p(_: Any, own: Enclosed) -> Enclosed | None:
    """Its derivative is greatest at the lower end. Above zero it enlarges no relative error."""
    if not own.error < 1e-3 * (1 + own.low):
        return None
    low, high = math.log1p(own.low), math.log1p(own.high)
    relative = 1.002 * own.relative / min(1 + own.low, 1)
    error = min(1.002 * own.error / (1 + own.low), relative * min(own.size, 1))
    return Enclosed(np.log1p(own.value), low, high, error + EPSILON * max(high, -low), relative + EPSILON)


def _times_log(logarithm: Callable[..., Enclosed | None], _: Any, factor: Any, argument: Any) -> Enclosed | None:
    return None if (found := logarithm(None, Enclosed.of(argument))) is None else found * factor


def _gammaln(function: Any, own: Enclosed) -> Enclosed | None:
    if not (own.low > 0.0 and own.relative < 1e-3):
        return None
    value = by_counts(function, own.value)
    turning = min(max(own.low, _LEAST_GAMMA_AT), own.high)
    low, high = extremes(function(np.array([own.low, turning, own.high])) if type(value) is Blank else value)
    change = own.relative * (2 + own.high * math.log1p(own.high))  # A bound on |x digamma(x)|.
    return Enclosed(value, low, high, change + 2 * EPSILON * max(high, -low), math.inf)


def _inner(function: Any, left: Any, right: Any) -> Enclosed:
    left, right = Enclosed.of(left), Enclosed.of(right)
    return _summed(function(left.value, right.value), left._times(0.0, right.bounds if right is left else right), left)


def _summed(value: Any, term: Enclosed, first: Enclosed) -> Enclosed:
    """Over the last axis of `first`."""
    count = getattr(first.value, "terms_in_a_row", None) or first.value.shape[-1]
    relative = term.relative + 4 * EPSILON if term.low >= 0.0 else math.inf
    error = count * (term.error + EPSILON * term.size)
    if type(first.value) is Blank:
        return Enclosed(blank(np.shape(value)), count * term.low, count * term.high, error, relative)
    return Enclosed.of(value, error, relative)


_RULES: dict[str, Callable[..., Enclosed | None]] = {
    "add": lambda _, a, b: Enclosed.of(a) + b,
    "subtract": lambda _, a, b: Enclosed.of(a) - b,
    "multiply": lambda _, a, b: Enclosed.of(a) * b,
    "divide": lambda _, a, b: Enclosed.of(a) / b,
    "log": _log,
    "log1p": _log1p,
    "xlogy": partial(_times_log, _log),
    "xlog1py": partial(_times_log, _log1p),
    "gammaln": _gammaln,
    **dict.fromkeys(("exp", "expit", "softplus"), _exponential),
    **dict.fromkeys(("dot", "matmul"), _inner),
}
"""By a function's name. Each returns None outside the range in which its bound holds."""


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
