"""Running error analysis: arrays that carry a bound on each entry's rounding error."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import wraps
from typing import Any

import numpy as np

from symgen.runtime.numerics.quick import extremes
from symgen.runtime.numerics.tolerances import UNDERFLOW

EPSILON = float(np.finfo(float).eps)
OVERFLOWED = 1e100
"""The error of an infinity that stands for a number beyond the largest float. With k times this error, it stands for
one beyond a k-th of that float. An infinity such as log 0 at a closed end is exact."""
UNKNOWN = 1e250
"""The error of a value of which nothing is known."""

_LARGEST = float(np.finfo(float).max)
_ENLARGEMENT = 16.0
"""Errors are enlarged by this before they are pushed through a function, or its rounding would hide them."""
_MULTILINEAR = {"sum", "trace", "dot", "matmul", "einsum"}
_OF_MATRICES = {"solve_vectors", "solve_matrix", "_log_determinant", "det"}
_EXACT = {"absolute", "sign", "floor", "ceil", "maximum", "minimum", "transpose"}
ITERATIVE = {
    *("iv", "jv", "kv", "yv", "expi", "expn", "zeta", "lambert_w", "exp_integral", "scaled_bessel_i"),
    *("lower_gamma", "upper_gamma", "log_lower_gamma", "log_upper_gamma", "log_scaled_i", "log_scaled_k"),
    "log_gamma_between",
}
"""SciPy's routines for these are right only to some tens of roundings, of the result and of the arguments."""


class Tracked(np.lib.mixins.NDArrayOperatorsMixin):
    """A value with some bound on its error, which generated code handles as it would the value."""

    __slots__ = ()
    value: Any
    error: Any

    @classmethod
    def applied(cls, function: Callable[..., Any], *inputs: Any, **options: Any) -> Any:
        raise NotImplementedError

    def __len__(self) -> int:
        return len(self.value)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return self.applied(ufunc, *inputs)

    def __array_function__(self, function: Callable[..., Any], types: Any, args: Any, options: Any) -> Any:
        return self.applied(function, *args, **options)


class Rounded(Tracked):
    def __init__(self, value: Any, error: Any = 0.0) -> None:
        self.value, self.error = value, error

    def __getitem__(self, key: Any) -> "Rounded":
        return Rounded(self.value[key], 0.0 if _is_exact(self) else _errors(self)[key])

    @property
    def mT(self) -> "Rounded":
        return Rounded(self.value.mT, _errors(self).mT)

    @classmethod
    def applied(cls, function: Callable[..., Any], *inputs: Any, **options: Any) -> Any:
        values = [value_part(quantity) for quantity in inputs]
        if function is np.add or function is np.subtract:
            value = function(*values)
            own = EPSILON * abs(value)
            own = own if _is_between(own, -1, np.inf) else np.where(np.isinf(value), 0.0, own)[()]
            return Rounded(value, error_part(inputs[0]) + error_part(inputs[1]) + own)
        if function is np.negative:
            return Rounded(-values[0], inputs[0].error)
        if function is np.where:
            return Rounded(np.where(*values), np.where(values[0], *map(error_part, inputs[1:])))
        if function.__name__ in _OF_MATRICES:
            found = propagate(function, *inputs)
            is_logarithm = function.__name__ == "_log_determinant"
            loss = EPSILON * _condition(values[0]) * (1.0 if is_logarithm else abs(found.value))
            return Rounded(found.value, found.error + loss)
        if function.__name__ in _MULTILINEAR:
            return _multilinear(lambda *factors: function(*factors, **options), inputs)
        found = propagate(function, *inputs, **options)
        if function is np.multiply and not any(map(_is_exact, inputs)):
            both = inputs[0].error * inputs[1].error
            is_finite = _is_between(found.value, -np.inf, np.inf)
            found.error = found.error + (both if is_finite else np.where(np.isinf(found.value), 0.0, both)[()])
        return found


def value_part(quantity: Any) -> Any:
    return quantity.value if isinstance(quantity, Tracked) else quantity


def error_part(quantity: Any) -> Any:
    return quantity.error if isinstance(quantity, Tracked) else 0.0


def is_truth(value: Any) -> bool:
    return isinstance(value, bool) or getattr(value, "dtype", None) == np.bool_


def _is_between(values: Any, low: float, high: float) -> bool:
    if not getattr(values, "size", 1):
        return True
    least, greatest = extremes(values)
    return low < least and greatest < high


def _is_exact(quantity: Any) -> bool:
    return isinstance(error := error_part(quantity), float) and error == 0


def _errors(quantity: Rounded) -> np.ndarray:
    return np.broadcast_to(quantity.error, np.shape(quantity.value))


def _condition(matrices: np.ndarray) -> float:
    """A condition number that does not depend on the units of the rows and columns. Of several, the greatest."""
    try:
        return float(np.einsum("...ij,...ji->...i", abs(np.linalg.inv(matrices)), abs(matrices)).max())
    except np.linalg.LinAlgError:
        return UNKNOWN


def _multilinear(function: Callable[..., Any], inputs: Sequence[Any]) -> Rounded:
    """A sum of products, whose errors add up whatever their signs."""
    values = [value_part(quantity) for quantity in inputs]
    sizes = [value if isinstance(value, str) else abs(value) for value in values]
    value, error = function(*values), EPSILON * function(*sizes)
    error = np.where(np.isinf(value), 0.0, error)[()]
    for k in (k for k, quantity in enumerate(inputs) if not _is_exact(quantity)):
        error = error + function(*sizes[:k], _errors(inputs[k]), *sizes[k + 1 :])
        sizes[k] = sizes[k] + inputs[k].error  # Two factors may both have been rounded to zero.
    return Rounded(value, error)


def propagate(function: Callable[..., Any], *inputs: Any, **options: Any) -> Any:
    """Each input is moved by its error in turn."""
    values, name = [value_part(quantity) for quantity in inputs], function.__name__
    value = function(*values, **options)
    if is_truth(value):
        return value
    size, is_iterative = abs(value), name in ITERATIVE
    error = EPSILON * (0 if name in _EXACT else 64 if is_iterative else 1) * size
    is_ordinary = _is_between(size, UNDERFLOW, np.inf)
    if not is_ordinary:
        is_true = name in _EXACT or (not is_iterative and _at_zero_or_pole(inputs, np.shape(value)))
        error = np.where(size == np.inf, OVERFLOWED, np.maximum(error, UNDERFLOW))
        error = np.where(is_true & ((size == 0) | (size == np.inf)), 0.0, error)
    for k, quantity in enumerate(inputs):
        if is_iterative and isinstance(quantity, Rounded):
            quantity = Rounded(values[k], quantity.error + 4 * EPSILON * abs(values[k]))
        if _is_exact(quantity):
            continue
        for nearby in _neighbours(quantity):
            moved = function(*values[:k], nearby, *values[k + 1 :], **options)
            change = abs(moved - value) / _ENLARGEMENT
            if not is_ordinary:
                shortfall = np.where(moved * value > 0, OVERFLOWED * (_LARGEST / abs(moved)), UNKNOWN)
                change = np.where(size == np.inf, np.maximum(np.minimum(shortfall, UNKNOWN) - error, 0), change)
            error = error + change
        is_singular = function is np.log or (function is np.divide and k == 1)
        if is_singular or (not is_ordinary and function in (np.divide, np.multiply)):
            may_be_zero = quantity.error > abs(values[k]) / 2
            if np.count_nonzero(may_be_zero):
                error = np.where(may_be_zero & (is_singular | (size == np.inf)), UNKNOWN, error)
    return Rounded(value, error if isinstance(error, np.float64) else np.asarray(error)[()])


def _at_zero_or_pole(inputs: Sequence[Any], shape: tuple[int, ...]) -> Any:
    """Where an exact argument explains a zero or an infinity, which is then no underflow or overflow."""
    found: Any = False
    for quantity in inputs:
        value, error = value_part(quantity), error_part(quantity)
        if isinstance(value, np.ndarray | float) and np.ndim(value) <= len(shape):
            with suppress(ValueError):  # A matrix's entries do not line up with those of its result.
                is_special = (((value == 0) | (value == -1)) & (error == 0)) | (np.isinf(value) & (error < OVERFLOWED))
                found = found | np.broadcast_to(is_special, shape)
    return found


def _neighbours(quantity: Rounded) -> list[Any]:
    """One side will do for a small error. A large one may reach past where a function has levelled off."""
    value, step = quantity.value, _ENLARGEMENT * quantity.error
    if _is_between(step, -1, 1e-2):
        return [value + step]
    least = np.where(quantity.error < UNKNOWN, np.sign(value) * _LARGEST * (OVERFLOWED / quantity.error), np.nan)
    is_doubtful = np.isinf(value) & (quantity.error >= OVERFLOWED)
    return [np.where(is_doubtful, least, value + step)[()], value - step]


def tracks_rounding(function: Callable[..., Any]) -> Callable[..., Any]:
    """Let a function that is not a NumPy ufunc take Tracked numbers."""

    @wraps(function)
    def tracked(*inputs: Any) -> Any:
        for quantity in inputs:
            if isinstance(quantity, Tracked):
                return quantity.applied(function, *inputs)
        return function(*inputs)

    return tracked


def clearly_positive(*terms: Any) -> Any:
    """Whether a sum is positive by more than its rounding."""
    return sum(terms) > 8 * EPSILON * sum(map(abs, terms))
