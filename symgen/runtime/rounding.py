"""Numbers that carry a bound on their rounding error, to tell a real maximum from noise."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np

EPSILON = float(np.finfo(float).eps)
_ENLARGEMENT = 16.0
"""Errors are enlarged by this before they are pushed through a function, or its rounding would hide them."""
_UNSURE = 1e100
"""The error of an infinity that may come from rounding. One such as log 0 at a closed end is exact."""


class Rounded(np.lib.mixins.NDArrayOperatorsMixin):
    def __init__(self, value: Any, error: Any = 0.0) -> None:
        self.value, self.error = value, error

    def __getitem__(self, key: Any) -> "Rounded":
        return Rounded(self.value[key], np.broadcast_to(self.error, np.shape(self.value))[key])

    @property
    def mT(self) -> "Rounded":
        return Rounded(self.value.mT, np.broadcast_to(self.error, self.value.shape).mT)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if ufunc is np.add or ufunc is np.subtract:
            value = ufunc(*map(value_part, inputs))
            own = np.where(np.isinf(value), 0.0, EPSILON * abs(value))
            return Rounded(value, (error_part(inputs[0]) + error_part(inputs[1]) + own)[()])
        return Rounded(-self.value, self.error) if ufunc is np.negative else propagate(ufunc, *inputs)

    def __array_function__(self, function: Callable[..., Any], types: Any, args: Any, options: Any) -> Any:
        return propagate(lambda *values: function(*values, **options), *args)


def value_part(quantity: Any) -> Any:
    return quantity.value if isinstance(quantity, Rounded) else quantity


def error_part(quantity: Any) -> Any:
    return quantity.error if isinstance(quantity, Rounded) else 0.0


def propagate(function: Callable[..., Any], *inputs: Any) -> Any:
    values = [value_part(quantity) for quantity in inputs]
    value = function(*values)
    if np.result_type(value).kind == "b":
        return value
    error, is_infinite = EPSILON * abs(value), np.isinf(value)
    is_exact = is_infinite
    for k, quantity in enumerate(inputs):
        if isinstance(quantity, Rounded) and not (isinstance(quantity.error, float) and quantity.error == 0):
            moved = function(*values[:k], values[k] + _ENLARGEMENT * quantity.error, *values[k + 1 :])
            error = error + abs(moved - value) / _ENLARGEMENT
            if function is np.log:  # Its slope says nothing once the argument may be zero.
                error = np.where(quantity.error > abs(values[k]) / 2, _UNSURE, error)
            is_exact = is_exact & (moved == value) & np.all(quantity.error < _UNSURE)
    return Rounded(value, np.where(is_infinite, np.where(is_exact, 0.0, _UNSURE), error)[()])


def tracks_rounding(function: Callable[..., Any]) -> Callable[..., Any]:
    """Let a function that is not a NumPy ufunc take Rounded numbers."""

    @wraps(function)
    def tracked(*inputs: Any) -> Any:
        return propagate(function, *inputs) if Rounded in map(type, inputs) else function(*inputs)

    return tracked


def clearly_positive(*terms: Any) -> Any:
    """Whether a sum is positive by more than its rounding."""
    return sum(terms) > 8 * EPSILON * sum(map(abs, terms))
