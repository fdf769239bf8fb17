"""Functions of NumPy and SciPy, with a way that is several times quicker for a long array of floats."""

from typing import Any

import numpy as np
from scipy import special

_LEAST_QUICK = 500


def _is_long(values: Any) -> bool:
    return type(values) is np.ndarray and values.size > _LEAST_QUICK and values.dtype == float


def expit(z: Any) -> Any:
    return 1 / (1 + np.exp(-z)) if _is_long(z) else special.expit(z)


def logaddexp(a: Any, b: Any) -> Any:
    if (_is_long(a) or _is_long(b)) and _is_long(gap := a - b) and np.isfinite(gap.sum()):
        return np.maximum(a, b) + np.log1p(np.exp(-abs(gap)))
    return np.logaddexp(a, b)


def xlogy(x: Any, y: Any) -> Any:
    is_plain = (
        (_is_long(x) or _is_long(y)) and isinstance(y, np.ndarray | float) and 0 < np.min(y) <= np.max(y) < np.inf
    )
    return x * np.log(y) if is_plain else special.xlogy(x, y)


def gammaln(values: Any) -> Any:
    """Counts are looked up."""
    is_narrow = _is_long(values) and values.flat[0] % 1 == 0 < values.min() <= (top := values.max()) < values.size / 8
    if is_narrow and ((whole := values.astype(np.intp)) == values).all():
        return special.gammaln(np.arange(top + 1)).take(whole)
    return special.gammaln(values)


def row_sums(values: Any, axis: int = -1) -> Any:
    is_narrow = _is_long(values) and axis == -1 and values.ndim == 2 and values.shape[1] < 64
    return values @ np.ones(values.shape[1]) if is_narrow else np.sum(values, axis=axis)


QUICKER: dict[Any, Any] = {
    special.expit: expit,
    np.logaddexp: logaddexp,
    special.xlogy: xlogy,
    special.gammaln: gammaln,
    np.sum: row_sums,
}
