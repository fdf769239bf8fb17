"""Arithmetic on numbers, vectors and matrices, in high precision. A column has one axis, and a row is 1 by d."""

from collections.abc import Callable
from typing import Any

import numpy as np

from symgen.verify.evaluate import mp

MAX_POWER = 10**18
MAX_SPECIAL = 10**4
MAX_MATRIX_POWER = 8


class Misfit(Exception):
    """Shapes that cannot be combined."""


class TooLarge(Exception):
    pass


def is_array(value: Any) -> bool:
    return isinstance(value, np.ndarray)


def describe(value: Any) -> str:
    shape = np.shape(value)
    if len(shape) < 2:
        return f"a vector of {shape[0]} entries" if shape else "a number"
    return f"a {' by '.join(map(str, shape))} {'matrix' if len(shape) == 2 else 'array'}"


def settled(value: Any) -> Any:
    """A 1 by 1 product is a number, and a d by 1 matrix a column."""
    if is_array(value) and value.ndim == 2 and value.shape[1] == 1:
        value = value[:, 0]
    return value.flat[0] if is_array(value) and value.size == 1 else value


def entrywise(function: Callable[..., Any], *args: Any) -> Any:
    if np.ndarray not in map(type, args):
        return function(*args)
    try:
        np.broadcast_shapes(*map(np.shape, args))
    except ValueError:
        # In R and MATLAB, a column goes with each column of a matrix.
        if len({np.shape(arg)[:1] for arg in args} - {()}) > 1 or len({a.shape for a in args if np.ndim(a) > 1}) > 1:
            raise Misfit(f"it combines {' with '.join(map(describe, args))}") from None
        args = tuple(arg[:, None] if np.ndim(arg) == 1 else arg for arg in args)
    return np.frompyfunc(function, len(args), 1)(*args)


def times(left: Any, right: Any, sign: str, by_entry: bool, rows: int) -> Any:
    if not (is_array(left) and is_array(right)) or sign == "⊙" or sign == "*" and by_entry:
        return entrywise(lambda a, b: a * b, left, right)
    if sign == "⊗":
        return np.kron(left, right)
    if left.ndim == right.ndim == 1 and sign != "@" and (sign != "·" or len(left) == rows):
        return entrywise(lambda a, b: a * b, left, right)
    if left.ndim == 1 and right.ndim == 2 and len(right) == 1:
        return np.outer(left, right)
    if left.shape[-1] == len(right) and (left.ndim == 2 or sign in ("@", "·")):
        return settled(left @ right)
    if sign == "*":
        return entrywise(lambda a, b: a * b, left, right)
    raise Misfit(f"it multiplies {describe(left)} by {describe(right)}")


def transposed(value: Any) -> Any:
    return value if not is_array(value) else value[None, :] if value.ndim == 1 else settled(value.T)


def is_square(value: Any) -> bool:
    return np.ndim(value) == 2 and value.shape[0] == value.shape[1]


def _square(value: Any, what: str) -> Any:
    if not is_square(value):
        raise Misfit(f"it takes the {what} of {describe(value)}")
    return value


def inverse(value: Any) -> Any:
    if not is_array(value):
        return 1 / value
    matrix = mp.matrix(_square(value, "inverse").tolist())
    try:
        return np.array(mp.inverse(matrix).tolist(), object)
    except TypeError:  # So mpmath reports a column of zeros.
        raise ZeroDivisionError from None


def determinant(value: Any) -> Any:
    if not is_array(value):
        return value
    matrix = mp.matrix(_square(value, "determinant").tolist())
    try:
        return mp.convert(mp.det(matrix))
    except TypeError:
        return mp.zero


def _bounded(function: Callable[..., Any], limit: int) -> Callable[..., Any]:
    def bounded(*args: Any) -> Any:
        if any(abs(arg) > limit for arg in args):
            raise TooLarge(f"it takes a power or a function of a number above {limit:.0e}")
        if limit < MAX_POWER and any(isinstance(arg, mp.mpc) or mp.isnan(arg) for arg in args):
            return mp.nan
        return function(*args)

    return bounded


def _power(base: Any, exponent: Any) -> Any:
    if mp.mag(exponent) < 8:
        return mp.convert(base) ** exponent
    if abs(exponent * mp.mag(base or 1)) > MAX_POWER or abs(exponent) > MAX_POWER:
        raise TooLarge(f"it has a power above {MAX_POWER:.0e}")
    return mp.power(base, exponent)


def power(base: Any, exponent: Any, by_entry: bool) -> Any:
    if is_square(base) and not by_entry and not is_array(exponent) and mp.isint(exponent):
        if abs(exponent) > MAX_MATRIX_POWER:
            raise TooLarge(f"it has a power of a matrix above {MAX_MATRIX_POWER}")
        return np.linalg.matrix_power(inverse(base) if exponent < 0 else base, int(abs(exponent)))
    return entrywise(_power, base, exponent)


def median(values: Any) -> Any:
    ordered = sorted(values)
    return (ordered[(len(ordered) - 1) // 2] + ordered[len(ordered) // 2]) / 2


def variance(values: Any, lost: Any = 0) -> Any:
    mean = sum(values) / len(values)
    return sum((value - mean) ** 2 for value in values) / (len(values) - lost)


def is_definite(matrix: Any) -> bool:
    return all(determinant(matrix[:k, :k]) > 0 for k in range(1, len(matrix) + 1))


def _quantile(values: Any, level: Any) -> Any:
    """The midpoint, where a whole interval qualifies."""
    ordered, place = sorted(np.ravel(values)), level * np.size(values)
    return (ordered[int(mp.ceil(place)) - 1] + ordered[int(mp.floor(place))]) / 2


def _covariance(rows: Any, *, bias: Any = 0, rowvar: Any = 0, ddof: Any = None) -> Any:
    rows = rows.T if rowvar else rows
    centred = rows - rows.sum(axis=0) / len(rows)
    return centred.T @ centred / (len(rows) - ((0 if bias else 1) if ddof is None else ddof))


def _array(first: Any, *rest: Any, nrow: Any = None, ncol: Any = None, byrow: Any = 0) -> Any:
    """Maxima gives the rows, and R the entries and a shape."""
    if rest and np.shape(rest[0]) == np.shape(first):
        return np.array([first, *rest], object)
    nrow, ncol, *_ = *rest, *[nrow, ncol][len(rest) :]
    if nrow is ncol is None:
        return first
    return settled(np.reshape(first, (int(nrow or -1), int(ncol or -1)), order="C" if byrow else "F"))


def _norm(value: Any, order: Any = 2, *, axis: Any = None) -> Any:
    if order == 1 and np.ndim(value) == 1:
        return sum(map(abs, value))
    if order != 2:
        raise TypeError
    return entrywise(mp.sqrt, np.sum(value * value, axis=None if axis is None else int(axis)))


def _diagonal(*values: Any) -> Any:
    if not values[1:] and not is_array(values[0]):  # R's identity matrix.
        return _identity(values[0])
    return np.diag(np.array(values, object) if values[1:] else values[0]) * mp.one


def _identity(size: Any) -> Any:
    if size > 25:
        raise TooLarge("it has a matrix of more than 25 rows")
    return np.eye(int(size), dtype=int).astype(object) * mp.one


def _polygamma(order: Any, value: Any) -> Any:
    return mp.psi(int(order), value) if 0 <= order <= 10 else mp.nan


REDUCERS: dict[str, Callable[..., Any]] = {
    "sum": lambda values: sum(values, mp.zero),
    "prod": mp.fprod,
    "mean": lambda values: sum(values) / len(values),
    "max": max,
    "min": min,
    "median": median,
    "varp": variance,
    "vars": lambda values, lost=1: variance(values, lost),
    "stdp": lambda values, lost=0: mp.sqrt(variance(values, lost)),
    "sd": lambda values, lost=1: mp.sqrt(variance(values, lost)),
    **dict.fromkeys(("count", "count_nonzero"), lambda values: mp.mpf(sum(value != 0 for value in values))),
    "items": lambda values: np.array(values, object),
}
_ELEMENTARY = "exp expm1 sin cos tan cot sec csc sinh cosh tanh coth sech csch floor ceil"
_SPECIAL = "gamma loggamma factorial beta zeta erf erfc besseli besselk besselj bessely"
_INVERSES = {"arcsin": "asin", "arccos": "acos", "arctan": "atan", "arsinh": "asinh", "arcosh": "acosh"}
_INVERSES |= {"artanh": "atanh"} | {name: name for name in ("log", "log10", "log1p", "sqrt", "sign", "atan2", "erfinv")}
SPECIALS: dict[str, Callable[..., Any]] = {name: getattr(mp, name) for name in _SPECIAL.split()} | {
    "binom": mp.binomial,
    "polygamma": _polygamma,
    "trigamma": lambda value: mp.psi(1, value),
    "betaln": lambda a, b: mp.log(mp.beta(a, b)),
    "i0": lambda value: mp.besseli(0, value),
    "i1": lambda value: mp.besseli(1, value),
    "lambertw": lambda value, branch=0: mp.lambertw(value, int(branch)),
    "Phi": mp.ncdf,
    "phi": mp.npdf,
}
_GROWING: dict[str, Callable[..., Any]] = {name: getattr(mp, name) for name in _ELEMENTARY.split()} | {
    "sigmoid": mp.sigmoid,
    "logaddexp": lambda a, b: mp.log(mp.exp(a) + mp.exp(b)),
    "mod": lambda a, b: a % b if abs(b) > 1e-50 else mp.nan,
}
ENTRYWISE: dict[str, Callable[..., Any]] = {
    **{name: getattr(mp, own) for name, own in _INVERSES.items()},
    **{name: _bounded(function, MAX_SPECIAL) for name, function in SPECIALS.items()},
    **{name: _bounded(function, MAX_POWER) for name, function in _GROWING.items()},
    "abs": abs,
    "log2": lambda value: mp.log(value, 2),
    "square": lambda value: value * value,
    "power": _power,
    "logit": lambda p: mp.log(p / (1 - p)),
    "xlogy": lambda a, b: a * mp.log(b) if a else mp.zero,
    "qnorm": lambda p: mp.sqrt(2) * mp.erfinv(2 * p - 1),
    "delta": lambda a, b=0: mp.mpf(a == b),
    "indicator": lambda truth: truth,
}
WHOLE: dict[str, Callable[..., Any]] = {
    "bars": lambda value: determinant(value) if is_square(value) else entrywise(abs, value),
    "inv": inverse,
    "pinv": lambda value: inverse(value.T @ value) @ value.T,
    "det": determinant,
    "tr": lambda value: np.trace(_square(value, "trace")) if is_array(value) else value,
    "diag": _diagonal,
    "transpose": transposed,
    "outer": lambda a, b: np.outer(a, b),
    "kron": np.kron,
    "vec": lambda value: value.T.ravel(),
    "dot": lambda a, b: times(a, b, "@", False, 0),
    "solve": lambda a, b=None: inverse(a) if b is None else times(inverse(a), b, "@", False, 0),
    "norm": _norm,
    "eye": _identity,
    "cov": _covariance,
    "len": lambda value: mp.mpf(len(value)),
    "sort": lambda value: np.array(sorted(value), object),
    "array": _array,
    "column": lambda value: value[:, None],
    "quantile": _quantile,
}
