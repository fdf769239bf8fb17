"""Functions in forms that keep their digits where the plain formula cancels or overflows."""

import math
from collections.abc import Callable, Sequence
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np
from scipy import special

from symgen.runtime.numerics.quick import any_holds, by_counts, by_floor, exp_in_place, extremes, row_sums
from symgen.runtime.numerics.rounding import EPSILON, Rounded, Tracked, tracks_rounding, value_part
from symgen.runtime.numerics.tolerances import NEAR_UNDERFLOW

_LARGE_GAMMA, _SAFE_EXPONENT = 1e3, 300
_EXPREL_SERIES = (1 / 479001600, 0, -1 / 9676800, 0, 1 / 181440, 0, -1 / 2880, 0, 1 / 24, 1 / 2, 0)
_STIRLING_SERIES = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360, 1 / 156, -3617 / 122400)


@tracks_rounding
def polygamma(order: int, a: Any) -> Any:
    if isinstance(a, float) and a > 0:
        return _plain_log_gamma(order + 1, a)
    if order and np.count_nonzero(is_far := np.less(a, -1e4)):  # SciPy would take a step for each unit.
        mirrored = polygamma(order, np.where(is_far, 1 - a, a)[()])
        reflected = (np.pi / np.sin(np.pi * (a - np.round(a)))) ** 2 - mirrored if order == 1 else np.nan
        return np.where(is_far, reflected, mirrored)[()]
    if not order and isinstance(a, np.ndarray) and a.size < 1000:  # It is quicker than a table.
        return special.digamma(a)
    return by_counts(partial(_polygamma_of_array, order), a)


def _polygamma_of_array(order: int, a: Any) -> Any:
    if order == 1 and isinstance(a, np.ndarray) and a.size > 200 and a.min() > 0:
        # Ten steps of the recurrence and then the series take a fifth of the time of SciPy's zeta.
        far, steps = a + 10.0, np.add.outer(np.arange(9.0, -1, -1), a)
        near = np.reciprocal(np.square(steps, out=steps), out=steps).sum(axis=0)
        return _stirling_series(2, far) + (1 + 0.5 / far) / far + near
    return _plain_log_gamma(order + 1, a) if order else by_floor(special.digamma, a)


def _plain_log_gamma(order: int, a: Any) -> Any:
    if order < 2:
        return special.digamma(a) if order else special.gammaln(a)
    return (
        (-1) ** order
        * math.factorial(order - 1)
        * (_zeta_of_number if isinstance(a, float) else special.zeta)(order, a)
    )


_zeta_of_number = lru_cache(4)(special.zeta)
"""The entries of one Hessian ask for the same few values."""


@tracks_rounding
def stirling(order: int, a: Any) -> Any:
    """A derivative of log Gamma(a) - (a - 1/2) log a + a - log(2 pi)/2."""
    if isinstance(a, float) or np.ndim(a) == 0:
        return _stirling_series(order, a) if a > 10 else _stirling_difference(order, a)
    if not (a > 10).any():
        return _stirling_difference(order, a)
    return np.where(a > 10, _stirling_series(order, a), _stirling_difference(order, a))


def _stirling_series(order: int, a: Any) -> Any:
    total, inverse_square = 0.0, 1 / (a * a)
    for coefficient in _stirling_coefficients(order):
        total = total * inverse_square + coefficient
    return (-1) ** order * total / a ** (order + 1)


@cache
def _stirling_coefficients(order: int) -> list[float]:
    return [coefficient * math.perm(2 * k + order, order) for k, coefficient in enumerate(_STIRLING_SERIES)][::-1]


def _stirling_difference(order: int, a: Any) -> Any:
    if order == 0:
        return special.gammaln(a) - (a - 0.5) * np.log(a) + a - 0.5 * math.log(2 * math.pi)
    if order == 1:
        return special.digamma(a) - np.log(a) + 0.5 / a
    leading = math.factorial(order - 2) / a ** (order - 1) + 0.5 * math.factorial(order - 1) / a**order
    return polygamma(order - 1, a) - (-1) ** order * leading


def gamma_step(order: int, a: Any, step: Any) -> Any:
    """A derivative of log Gamma at a + step, less that at a. For a large a, the two would cancel."""
    if isinstance(a, float) and 0 < a <= _LARGE_GAMMA:
        return _log_gamma(order, a + step) - _plain_log_gamma(order, a)
    if any_holds(a > _LARGE_GAMMA):
        return _far_gamma_step(order, a, step)
    return _log_gamma(order, a + step) - _log_gamma(order, a)


def log_beta(a: Any, b: Any) -> Any:
    are_numbers = isinstance(a, float) and isinstance(b, float)
    smaller, larger = ((a, b) if a < b else (b, a)) if are_numbers else (np.minimum(a, b), np.maximum(a, b))
    return special.gammaln(smaller) - gamma_step(0, larger, smaller)


def _log_gamma(order: int, a: Any) -> Any:
    if isinstance(a, float) and a > 0:
        return _plain_log_gamma(order, a)
    return polygamma(order - 1, a) if order else by_counts(special.gammaln, a)


@tracks_rounding
def _far_gamma_step(order: int, a: Any, step: Any) -> Any:
    """By Stirling's series, with the difference of each leading term taken in closed form."""
    growth = np.log1p(step / a)

    def inverse_power(k: int) -> Any:
        return np.expm1(-k * growth) * a ** -float(k)

    if order == 0:
        leading = (a - 0.5) * growth + step * (np.log(a + step) - 1)
    elif order == 1:
        leading = growth - inverse_power(1) / 2
    else:
        leading = inverse_power(order - 1) + (order - 1) * inverse_power(order) / 2
        leading = (-1) ** order * math.factorial(order - 2) * leading
    far = leading + (_stirling_series(order, a + step) - _stirling_series(order, a))
    return np.where(a > _LARGE_GAMMA, far, _log_gamma(order, a + step) - _log_gamma(order, a))[()]


@tracks_rounding
def scaled_bessel_i(order: Any, z: Any) -> Any:
    """I(order, z) exp(-z). SciPy's general routine is slow, and gives up for large z."""
    if (isinstance(order, int) or np.ndim(order) == 0) and abs(order) in (0, 1):
        return special.i1e(z) if order else special.i0e(z)
    large = (1 - (4 * order**2 - 1) / (8 * z)) / np.sqrt(2 * np.pi * z)
    return np.where(z > 1e8 * (1 + order**2), large, special.ive(order, z))[()]


@tracks_rounding
def log_scaled_bessel_i(k: int, order: float, z: Any) -> Any:
    """The k-th derivative of log I(order, z) - z, for k up to two. For large z those cancel, and a series is used."""
    if k == 0:
        return np.log(scaled_bessel_i(order, z))
    ratio = scaled_bessel_i(order + 1, z) / scaled_bessel_i(order, z)
    per_z = np.where(z > 1e-100, ratio / z, 0.5 / (order + 1))[()] if k == 2 else 0.0
    pole = np.divide(order, z**k) if order else 0.0
    near = {1: ratio - 1 + pole, 2: 1 - ratio**2 - (2 * order + 1) * per_z - pole}[k]
    if not np.count_nonzero(is_far := z > 100 * (1 + order**2)):
        return near
    # The derivative u is the sum of c[j]/z^j, by u' + u^2 + 2u + (1 + u)/z = order^2/z^2.
    c = [0.0, -0.5]
    for j in range(2, 12):
        c.append(((j - 2) * c[j - 1] - sum(c[i] * c[j - i] for i in range(1, j)) + order**2 * (j == 2)) / 2)
    far = np.polynomial.polynomial.polyval(1 / z, c if k == 1 else [0, *(-j * own for j, own in enumerate(c))])
    return np.where(is_far, far, near)[()]


@tracks_rounding
def softplus(z: Any) -> Any:
    """log(1 + exp(z))."""
    return np.maximum(z, 0) + np.log1p(np.exp(-np.abs(z)))


def log_sum_exp(z: Any, *weights: Any) -> Any:
    """log sum(weights exp(z)), along the last axis."""
    low, high = extremes(value_part(z))
    if low > -_SAFE_EXPONENT and high < _SAFE_EXPONENT:
        return np.log(row_sums(math.prod(weights, start=np.exp(z))))
    return _shifted_log_sum(z + sum(map(np.log, weights)))


@tracks_rounding
def _shifted_log_sum(z: np.ndarray) -> Any:
    shift = np.nan_to_num(z.max(axis=-1), posinf=0, neginf=0)
    return np.log(row_sums(exp_in_place(z - shift[..., None]))) + shift


@tracks_rounding
def log1mexp(z: Any) -> Any:
    """log(1 - exp(z))."""
    return np.where(z < -1, np.log1p(-np.exp(z)), np.log(-np.expm1(z)))[()]


@tracks_rounding
def log_exprel(k: int, z: Any) -> Any:
    """The k-th derivative of log((exp(z) - 1)/z), for k up to two. Near zero, by its series."""
    size, rest = abs(z), -np.expm1(-abs(z))
    far = (np.maximum(z, 0) + np.log(rest / size), -1 / np.expm1(-z) - 1 / z, z**-2.0 - np.exp(-size) / rest**2)[k]
    return np.where(size < 0.3, np.polyval(np.polyder(_EXPREL_SERIES, k), z), far)[()]


@tracks_rounding
def log_phi_derivative(z: Any) -> Any:
    if type(z) is np.ndarray and z.size > 100 and z.min() > -6:  # It is twice as quick, and loses under 20 roundings.
        return np.exp(-0.5 * z * z) / (math.sqrt(2 * math.pi) * special.ndtr(z))
    return math.sqrt(2 / math.pi) / special.erfcx(-z / math.sqrt(2))


def log_phi_between(low: Any, high: Any) -> Any:
    """log(Phi(high) - Phi(low)), mirrored into the lower tail, where Phi keeps its digits."""
    outer, inner = special.log_ndtr(np.minimum(low, -high)), special.log_ndtr(np.minimum(high, -low))
    return inner + log1mexp(outer - inner)


@tracks_rounding
def log1pmx(t: Any, one_plus_t: Any) -> Any:
    """log(1 + t) - t. Near zero, by the series of 2 artanh(s) in s = t/(2 + t)."""
    s = t / (2 + t)
    tail = np.polyval(1 / np.arange(15, 1, -2), s * s)
    return np.where(abs(t) < 0.1, s * (2 * s * s * tail - t), np.log(one_plus_t) - (one_plus_t - 1))[()]


@tracks_rounding
def lambert_w(z: Any, branch: int = 0) -> Any:
    w = special.lambertw(z, branch, tol=1e-15)
    return np.where(w.imag == 0, w.real, np.nan)[()]


@tracks_rounding
def zeta(s: Any, offset: Any = 1.0) -> Any:
    """SciPy's function of two arguments has no value below s = 1."""
    return special.zeta(s) if np.all(offset == 1) and not np.ndim(offset) else special.zeta(s, offset)


@tracks_rounding
def ratio(above: Any, below: Any) -> Any:
    """above/below, and 0 where above is 0: a term that is absent has no derivative, even at a closed end."""
    return np.where(above == 0, 0.0, above / below)[()]


@tracks_rounding
def plus_root(term: Any, square: Any, excess: Any) -> Any:
    """term + sqrt(square), given excess = square - term**2. For a negative term that sum cancels."""
    root = np.sqrt(square)
    return np.where(term < 0, excess / (root - term), term + root)[()]


def numerical_derivative(function: Callable[..., Any], orders: tuple[int, ...], *args: Any) -> Any:
    """A partial derivative that has no formula. Its error is judged from a second step."""
    if not any(isinstance(arg, Tracked) for arg in args):
        return _differences(function, orders, 2.0**-13, *args)
    found = tracks_rounding(lambda *values: _differences(function, orders, 2.0**-13, *values))(*args)
    rough = _differences(function, orders, 2.0**-12, *map(value_part, args))
    spacing = math.prod(_spacing(k, [*map(value_part, args)]) ** order for k, order in enumerate(orders) if order)
    rounding = EPSILON * abs(function(*map(value_part, args))) * 2.0 ** (13 * sum(orders) + 1) / spacing
    return Rounded(found.value, found.error + abs(rough - found.value) + rounding)


def _spacing(k: int, args: Sequence[Any]) -> Any:
    """Over which the function changes in its k-th argument. The last one's domain may end at zero."""
    size = np.abs(args[k])
    least = np.minimum(1, 16 * size + (size == 0)) if k == len(args) - 1 else 1
    return np.where(size > 1, np.minimum(size, 16 * np.sqrt(size)), least)


def _differences(function: Callable[..., Any], orders: tuple[int, ...], unit: float, *args: Any) -> Any:
    """On five points."""
    if not any(orders):
        return function(*args)
    k = next(k for k, order in enumerate(orders) if order)
    lower, step = (*orders[:k], orders[k] - 1, *orders[k + 1 :]), unit * _spacing(k, args)
    a, b, c, d = (
        _differences(function, lower, unit, *args[:k], args[k] + j * step, *args[k + 1 :]) for j in (-2, -1, 1, 2)
    )
    return (8 * (c - b) - (d - a)) / (12 * step)


@tracks_rounding
def lower_gamma(a: Any, z: Any) -> Any:
    return np.exp(log_lower_gamma(a, z))


@tracks_rounding
def upper_gamma(a: Any, z: Any) -> Any:
    return np.exp(log_upper_gamma(a, z))


@tracks_rounding
def exp_integral(order: Any, z: Any) -> Any:
    """SciPy's `expn` cuts its order down to a whole number."""
    at_zero = np.where(order > 1, np.divide(1, order - 1), np.inf)
    return np.where(z == 0, at_zero, np.exp((order - 1) * np.log(z) + log_upper_gamma(1 - order, z)))[()]


@tracks_rounding
def log_lower_gamma(a: Any, z: Any) -> Any:
    """Far below a, SciPy's fraction underflows, or its series stops short. Kummer's function serves there."""
    fraction = special.gammainc(a, z)
    result = np.log(fraction) + special.gammaln(a)
    if np.any(is_far := ((fraction < NEAR_UNDERFLOW) | (a > 1e4) & (fraction < 1e-4)) & (z > 0)):
        series = special.hyp1f1(1, a + 1, np.where(is_far, z, 0.0))
        return np.where(is_far, a * np.log(z) - z + np.log(series / a), result)[()]
    return result


@tracks_rounding
def log_upper_gamma(a: Any, z: Any) -> Any:
    """SciPy's fraction underflows in the tail, and has no value unless a is positive."""
    fraction = special.gammaincc(a, z)
    result = np.log(fraction) + special.gammaln(a)
    if not np.any(is_lost := np.logical_not((fraction > NEAR_UNDERFLOW) & (a > 0))):
        return result
    far = _legendre_fraction(a, np.maximum(z, 1))
    result = np.where(is_lost, a * np.log(z) - z + np.log(far), result)
    if np.any(is_near := is_lost & (z < 1)):
        # The integral from z to 1, term by term, and the rest. Each is divided by z^a.
        span = -np.log(z)
        terms = (
            (-1) ** k / math.factorial(k) * np.exp(-span * np.minimum(k, -a)) * special.exprel(-abs(a + k) * span)
            for k in range(20)
        )
        near = np.log(span * sum(terms) + far * np.exp(a * span - 1)) - a * span
        result = np.where(is_near, np.where(z == 0, np.inf, near), result)
    return result[()]


@tracks_rounding
def log_gamma_between(a: Any, low: Any, high: Any) -> Any:
    """As a difference of the two tails on the interval's own side of the mean, which keep their digits."""
    a, low, high = np.broadcast_arrays(a, low, high)
    result, is_upper = np.empty(a.shape), low > a
    for rows, tail, ends in ((is_upper, log_upper_gamma, (low, high)), (~is_upper, log_lower_gamma, (high, low))):
        inner, outer = (tail(a[rows], end[rows]) for end in ends)
        result[rows] = inner + log1mexp(outer - inner)
    return result[()]


def _legendre_fraction(a: Any, z: Any) -> Any:
    """Gamma(a, z) exp(z) / z^a, for z of at least one, and well above a."""
    tail = 0.0
    for k in range(120 if np.any(z < 10) else 40, 0, -1):
        tail = k * (k - a) / (z - a + 2 * k + 1 - tail)
    return 1 / (z - a + 1 - tail)
