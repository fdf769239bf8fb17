"""Generated code for one member of a family, run for many members at once."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from symgen.runtime.numerics.rounding import Tracked

_ENTRYWISE = {"where", "softplus", "log1mexp", "polygamma", "stirling", "_far_gamma_step", "scaled_bessel_i"}


class Diverges(ArithmeticError):
    """The members take different branches, or the code needs one plain value."""


class Stacked(Tracked):
    """`value` has an axis more than the code sees: the first, along the members."""

    error = 0.0

    def __init__(self, value: np.ndarray) -> None:
        self.value, self.shape, self.ndim = value, value.shape[1:], value.ndim - 1

    def __len__(self) -> int:
        return self.shape[0]

    def __bool__(self) -> bool:
        if self.ndim or 0 < (count := np.count_nonzero(self.value)) < len(self.value):
            raise Diverges
        return bool(count)

    def __array__(self, *_: Any, **__: Any) -> np.ndarray:
        raise Diverges

    def __getitem__(self, key: Any) -> "Stacked":
        key = key if isinstance(key, tuple) else (key,)
        is_lookup = all(isinstance(own, int | np.ndarray) for own in key)  # Its axes then stay after the first.
        if not (is_lookup or all(own is None or own is ... or isinstance(own, int | slice) for own in key)):
            raise Diverges
        return Stacked(self.value[:, *key])

    def all(self) -> "Stacked":
        return Stacked(self.value.reshape(len(self.value), -1).all(axis=1))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or options:
            raise Diverges
        return self.applied(ufunc, *inputs) if ufunc.signature else Stacked(ufunc(*_aligned(inputs)))

    @classmethod
    def applied(cls, function: Callable[..., Any], *inputs: Any, **options: Any) -> Any:
        name, first = function.__name__, inputs[0]
        if name in _ENTRYWISE:
            return cls(function(*_aligned(inputs)))
        if name in ("ndim", "shape"):
            return getattr(first, name)
        if name == "any" and not options:
            return cls(first.value.reshape(len(first.value), -1).any(axis=1))
        if name == "sum" and options == {"axis": -1} and first.ndim:
            return cls(first.value.sum(axis=-1))
        if name in ("_log_determinant", "is_clearly_definite"):
            return cls(found) if np.ndim(found := function(first.value)) else found
        if name == "dot" and function is not np.dot:
            return cls(np.vecdot(*_aligned(inputs)))
        if name in ("solve_matrix", "solve_vectors") and first.ndim == 2 and inputs[1].ndim < 3:
            matrix, right = (own.value if isinstance(own, cls) else own[None] for own in inputs)
            if right.ndim == 2:
                return cls(np.linalg.solve(matrix, right[..., None])[..., 0])
            return cls(
                np.linalg.solve(matrix, right) if name == "solve_matrix" else np.linalg.solve(matrix, right.mT).mT
            )
        if not (counts := [len(own.value) for own in inputs if isinstance(own, cls)]):
            raise Diverges
        each = ([own.value[k] if isinstance(own, cls) else own for own in inputs] for k in range(counts[0]))
        return cls(np.array([function(*own, **options) for own in each]))


def _aligned(inputs: Sequence[Any]) -> list[Any]:
    """As arrays that broadcast as each member's values would."""
    if len(inputs) == 1:
        return [inputs[0].value]
    rank = max([getattr(own, "ndim", 0) for own in inputs])
    return [
        (own.value if own.ndim == rank else own.value[:, *[None] * (rank - own.ndim)]) if type(own) is Stacked else own
        for own in inputs
    ]


def for_all(function: Callable[..., Any], count: int, *arguments: Any, **named: Any) -> Any:
    """Its arrays, with the members first. None if a member is refused, or the code cannot take them together."""
    try:
        return _unstacked(function(*arguments, **named), count)
    except (Diverges, AttributeError, IndexError, TypeError, ValueError):  # A refusal is a ValueError.
        return None


def _unstacked(result: Any, count: int) -> Any:
    if isinstance(result, tuple | list):
        return [_unstacked(part, count) for part in result]
    if isinstance(result, Tracked) and not isinstance(result, Stacked):
        raise Diverges
    return result.value if isinstance(result, Stacked) else np.full((count, *np.shape(result)), result)
