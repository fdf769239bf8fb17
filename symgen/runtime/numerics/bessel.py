"""Logarithms of the scaled modified Bessel functions, for any order and argument."""

from functools import cache
from typing import Any

import numpy as np
from scipy import special

from symgen.runtime.numerics.rounding import tracks_rounding
from symgen.runtime.numerics.tolerances import UNDERFLOW

DEBYE_FROM = 200
"""From this length of (order, z), ten terms of Debye's expansion are right to 1e-20."""


@cache
def _debye_coefficients() -> list[list[float]]:
    """Of u_k(p) / p^k, a polynomial in p^2, by the recurrence of DLMF 10.41.9."""
    p = np.polynomial.Polynomial([0, 1])
    terms = [p**0]
    for _ in range(10):
        terms.append(p**2 * (1 - p**2) * terms[-1].deriv() / 2 + ((1 - 5 * p**2) * terms[-1]).integ() / 8)
    return [term.coef[k::2].tolist() for k, term in enumerate(terms)]


def log_debye(order: Any, z: Any, sign: int) -> Any:
    """log I - z for a sign of 1, and log K + z for -1, by the uniform expansion (DLMF 10.41)."""
    length = np.sqrt(order * order + z * z)
    square, series = (order / length) ** 2, 0.0
    for coefficients in reversed(_debye_coefficients()):
        term = 0.0
        for coefficient in reversed(coefficients):
            term = term * square + coefficient
        series = series * sign / length + term
    excess = order * order / (length + z)
    growth = np.log1p((order + excess) / z)
    return sign * (excess - order * growth) + np.log(series * series / length / 2 * np.pi**-sign) / 2


def _mended(scaled: Any, order: Any, z: Any, sign: int) -> Any:
    """SciPy's value overflows or underflows for a small z, and is NaN for a large one."""
    is_far = (np.hypot(order, z) > DEBYE_FROM) & (z > 0) & ((order >= 0) | (z > 20 * order * order))
    if not np.any(is_far):
        return np.log(scaled)
    return np.where(is_far, log_debye(abs(order), z, sign), np.log(scaled))[()]


def _log_series(order: Any, z: Any) -> Any:
    """The power series, which is short wherever z is so small that the function leaves the floats."""
    term: Any = 1.0
    series = term
    for k in range(1, 12):
        series = series + (term := np.where(abs(order) > 2 * k, term * z * z / (4 * k * (k + order)), 0.0))
    return order * np.log(z / 2) + np.log(series)


@tracks_rounding
def log_scaled_i(order: Any, z: Any) -> Any:
    """log I(order, z) - z."""
    result = _mended(scaled := special.ive(order, z), order, z, 1)
    if np.any(is_lost := (scaled < UNDERFLOW) & (order < DEBYE_FROM) & (z < DEBYE_FROM)):
        return np.where(is_lost, _log_series(order, z) - special.gammaln(order + 1) - z, result)[()]
    return result


@tracks_rounding
def log_scaled_k(order: Any, z: Any) -> Any:
    """log K(order, z) + z."""
    order = abs(order)
    is_quick = np.ndim(order) == 0 and order in (0, 1)
    scaled = (special.k1e(z) if order else special.k0e(z)) if is_quick else special.kve(order, z)
    result = np.log(scaled) if is_quick else _mended(scaled, order, z, -1)
    if np.any(is_lost := (result == np.inf) & (z > 0)):
        return np.where(is_lost, _log_series(-order, z) + special.gammaln(order) - np.log(2) + z, result)[()]
    return result


def log_scaled_derivative(sign: int, order: Any, z: Any) -> Any:
    """In z: of `log_scaled_i` for a sign of 1, and of `log_scaled_k` for -1."""
    function, order = (log_scaled_i, order) if sign > 0 else (log_scaled_k, abs(order))
    return order / z + sign * np.expm1(function(order + 1, z) - function(order, z))
