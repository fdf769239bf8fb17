"""Functions of NumPy and SciPy, with a way that is several times quicker for arrays of some lengths."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

_LEAST_QUICK, _LEAST_TABULATED, _MOST_SHORT = 500, 200, 2**15
_LEAST_EXPONENT = -700.0
_UNIT_ENTRIES = np.ones(64)


def _is_long(values: Any, least: int = _LEAST_QUICK) -> bool:
    return type(values) is np.ndarray and values.size > least and values.dtype == float


def extremes(values: Any) -> tuple[float, float]:
    """The least entry and the greatest. Both are NaN if any entry is."""
    if isinstance(values, float):
        return (number := float(values)), number
    if type(values) is np.ndarray and 0 < values.size < _MOST_SHORT and (values.size < 2**13 or values.ndim == 1):
        return values.item(values.argmin()), values.item(values.argmax())
    return float(np.minimum.reduce(values, axis=None)), float(np.maximum.reduce(values, axis=None))


def lies_between(values: Any, low: Any, high: Any) -> bool:
    """Whether all are strictly between two ends, if those are single numbers."""
    if type(low) is np.ndarray and low.size != 1 or type(high) is np.ndarray and high.size != 1 or not values.size:
        return False
    least, most = extremes(values)
    return bool(low < least) and bool(most < high)


def greatest(values: np.ndarray) -> float:
    """Of a short array. NaN if any entry is."""
    return values.item(values.argmax())


def all_hold(tests: Any) -> bool:
    return bool(tests) if type(tests) is np.bool_ else np.count_nonzero(tests) == tests.size


def any_holds(tests: Any) -> Any:
    """As `np.any`."""
    if type(tests) is np.ndarray:
        return np.count_nonzero(tests) > 0
    return tests if isinstance(tests, bool | np.bool_) else np.any(tests)


def expit(z: Any) -> Any:
    if not _is_long(z):
        return special.expit(z)
    odds = np.negative(z)
    return np.divide(1.0, np.add(np.exp(odds, out=odds), 1, out=odds), out=odds)


def exp_in_place(values: np.ndarray) -> np.ndarray:
    """With zero for less than 1e-304, as NumPy takes ten times as long over a result that underflows."""
    if not (values.size > _LEAST_QUICK and values.min() < _LEAST_EXPONENT):
        return np.exp(values, out=values)
    is_kept = values > _LEAST_EXPONENT
    return np.multiply(np.exp(np.maximum(values, _LEAST_EXPONENT, out=values), out=values), is_kept, out=values)


def logaddexp(a: Any, b: Any) -> Any:
    if (_is_long(a) or _is_long(b)) and _is_long(gap := a - b) and np.isfinite(gap.sum()):
        return np.maximum(a, b) + np.log1p(np.exp(-abs(gap)))
    return np.logaddexp(a, b)


def xlogy(x: Any, y: Any) -> Any:
    is_plain = (
        (_is_long(x) or _is_long(y)) and isinstance(y, np.ndarray | float) and np.min(y) > 0 and np.max(y) < np.inf
    )
    return x * np.log(y) if is_plain else special.xlogy(x, y)


def by_counts(function: Callable[[Any], Any], values: Any) -> Any:
    """A slow function, from a table where the values are a few whole steps apart, as counts plus a number are."""
    if not (_is_long(values, _LEAST_TABULATED) and abs((values.item(0) - values.item(-1) + 0.5) % 1 - 0.5) < 1e-9):
        return function(values)
    least, most = extremes(values)
    if not most - least < values.size / 2:
        return function(values)
    if 0 < least < values.size / 8 and least % 1 == 0 and ((places := values.astype(np.intp)) == values).all():
        return function(np.maximum(np.arange(most + 1), least)).take(places)
    places, table = (values - (least - 0.5)).astype(np.intp), np.full(int(most - least + 1.5), least)
    table[places] = values
    return function(values) if np.count_nonzero(table.take(places) != values) else function(table).take(places)


def by_floor(function: Callable[[Any], Any], values: Any) -> Any:
    """A slow function, found once for all the least values, where those are most, as of a prior plus sparse counts."""
    if not _is_long(values, _MOST_SHORT):
        return function(values)
    if 2 * len(above := np.flatnonzero(values != (least := values.min()))) > values.size:
        return function(values)
    found = np.full(values.shape, function(least))
    found.put(above, function(values.take(above)))
    return found


def gammaln(values: Any) -> Any:
    return by_counts(special.gammaln, values)


def row_sums(values: Any, axis: int = -1) -> Any:
    if _is_long(values, _LEAST_TABULATED) and axis == -1 and values.ndim == 2 and values.shape[1] < 64:
        return values.dot(_UNIT_ENTRIES[: values.shape[1]])
    return np.add.reduce(values, axis) if type(values) is np.ndarray else np.sum(values, axis=axis)


QUICKER: dict[Any, Any] = {
    special.expit: expit,
    np.logaddexp: logaddexp,
    special.xlogy: xlogy,
    special.gammaln: gammaln,
    np.sum: row_sums,
}
