"""What each function that generated code calls means, on balls of any precision."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from symgen.backends.balls import Ball, lifted
from symgen.runtime.numerics.bessel import DEBYE_FROM, log_debye


def _named(name: str) -> Callable[..., Ball]:
    return lifted(lambda mp, *numbers: getattr(mp, name)(*numbers))


def constant(name: str, bits: int) -> Ball:
    return lifted(lambda mp, _: +getattr(mp, name))(Ball.of(0, bits))


def _at_poles(function: Callable[..., Any]) -> Callable[..., Ball]:
    """Infinite there, so that its reciprocal vanishes."""
    return lifted(lambda mp, a: mp.inf if mp.isnpint(a) else function(mp, a))


def _erfc(mp: Any, z: Any) -> Any:
    return mp.erfc(z) if abs(z) < 1e100 else 2 if z < 0 else mp.gammainc(0.5, z * z) / mp.sqrt(mp.pi)


def _erfcinv(mp: Any, y: Any) -> Any:
    with mp.extraprec(min(max(0, -mp.mag(y)), 2000)):
        return mp.erfinv(1 - y)


def _polygamma(mp: Any, order: Any, a: Any) -> Any:
    if order > 1 and a < -1e4:
        return mp.nan  # mpmath would take a step for each unit.
    return (mp.pi / mp.sinpi(a)) ** 2 - mp.psi(1, 1 - a) if order == 1 and a < 0 else mp.psi(int(order), a)


def _lower_gamma(mp: Any, a: Any, z: Any) -> Any:
    if a <= 0 or z > a:
        return mp.gamma(a) - mp.gammainc(a, z)
    return z**a * mp.exp(-z) / a * mp.hyp1f1(1, a + 1, z, maxterms=10**5)


log1p, _small_expm1, erfc, upper_gamma = Ball.log1p, _named("expm1"), lifted(_erfc), _named("gammainc")
lower_gamma, gammaln = lifted(_lower_gamma), _at_poles(lambda mp, a: mp.re(mp.loggamma(a)))
polygamma = lifted(_polygamma)
bessel_i, bessel_k = _named("besseli"), _named("besselk")


def expm1(z: Ball) -> Ball:
    return _small_expm1(z) if z.size < 0 else z.exp() - 1


def log_gamma(order: Ball, a: Ball) -> Ball:
    return polygamma(order - 1, a) if order > 0 else gammaln(a)


def stirling(order: Ball, a: Ball) -> Ball:
    if (k := int(float(order))) == 0:
        return gammaln(a) - (a - 0.5) * a.log() + a - (2 * constant("pi", a.bits)).log() / 2
    leading = -a.log() if k == 1 else math.factorial(k - 2) / a ** (k - 1)
    return log_gamma(order, a) - (-1) ** k * (leading + math.factorial(k - 1) / a**k / 2)


def softplus(z: Ball) -> Ball:
    return z + log1p((-z).exp()) if z > 0 else log1p(z.exp())


def logaddexp(a: Ball, b: Ball) -> Ball:
    return a if b == -math.inf else a + softplus(b - a) if a >= b else b + softplus(a - b)


def log1mexp(z: Ball) -> Ball:
    return log1p(-z.exp()) if z < -1 else (-expm1(z)).log()


def log_exprel(k: Ball, z: Ball) -> Ball:
    if k == 0:
        return (expm1(z) / z).log()
    return -1 / expm1(-z) - 1 / z if k == 1 else 1 / z**2 + 1 / (expm1(z) * expm1(-z))


def ndtr(z: Ball) -> Ball:
    return erfc(-z / Ball.of(2, z.bits).sqrt()) / 2


def log_ndtr(z: Ball) -> Ball:
    return log1p(-ndtr(-z)) if z > 0 else ndtr(z).log()


def log_phi_between(low: Ball, high: Ball) -> Ball:
    return (ndtr(min(high, -low)) - ndtr(min(low, -high))).log()


def log_scaled_i(order: Ball, z: Ball) -> Ball:
    is_far = order >= 0 and order * order + z * z > DEBYE_FROM**2 and z > 0
    return log_debye(order, z, 1) if is_far else bessel_i(order, z).log() - z


def log_scaled_k(order: Ball, z: Ball) -> Ball:
    is_far = order * order + z * z > DEBYE_FROM**2 and z > 0
    return log_debye(abs(order), z, -1) if is_far else bessel_k(order, z).log() + z


def log_scaled_derivative(sign: Ball, order: Ball, z: Ball) -> Ball:
    function = log_scaled_i if sign > 0 else log_scaled_k
    return order / z + sign * expm1(function(order + 1, z) - function(order, z))


def scaled_bessel_i(order: Ball, z: Ball) -> Ball:
    return log_scaled_i(order, z).exp() if order > DEBYE_FROM else bessel_i(order, z) * (-z).exp()


def log_scaled_bessel_i(k: Ball, order: Ball, z: Ball) -> Ball:
    if k == 0:
        return log_scaled_i(order, z)
    quotient = bessel_i(order + 1, z) / bessel_i(order, z)
    return quotient - 1 + order / z if k == 1 else 1 - quotient**2 - (2 * order + 1) * quotient / z - order / z**2


def _unless_absent(function: Callable[[Ball, Ball], Ball]) -> Callable[[Ball, Ball], Ball]:
    return lambda a, b: a if a == 0 and not a.is_rough and b == b else function(a, b)


def _exactly(function: Callable[..., Ball]) -> Callable[..., Ball]:
    """For a function that picks or rounds, and so is as sure as its arguments are."""
    return lambda *balls: Ball(function(*balls).mid, max(ball.radius for ball in balls), balls[0].bits)


def numerical_derivative(function: Callable[..., Any], orders: tuple[int, ...], *args: Any) -> Any:
    if not any(orders):
        return function(*args)
    k = next(k for k, order in enumerate(orders) if order)
    lower, step = (*orders[:k], orders[k] - 1, *orders[k + 1 :]), 2.0**-72
    behind, ahead = (
        numerical_derivative(function, lower, *args[:k], args[k] + shift, *args[k + 1 :]) for shift in (-step, step)
    )
    return (ahead - behind) / (2 * step)


_SAME = "sin cos tan sinh cosh tanh erf erfi erfinv zeta"
_RENAMED = {"jv": "besselj", "yv": "bessely", "expi": "ei", "exp_integral": "expint", "expn": "expint", "mod": "fmod"}
OF_NUMBERS: dict[str, Callable[..., Ball]] = {
    **{name: _named(name) for name in _SAME.split()},
    **{f"arc{name}": _named(f"a{name}") for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
    **{name: _named(own) for name, own in _RENAMED.items()},
    **{name: _exactly(_named(name)) for name in ("sign", "floor", "ceil")},
    **{f.__name__: f for f in (stirling, softplus, logaddexp, log1mexp, log_exprel, ndtr, log_ndtr, log_phi_between)},
    **{
        f.__name__: f for f in (log_scaled_i, log_scaled_k, log_scaled_derivative, scaled_bessel_i, log_scaled_bessel_i)
    },
    "exp": Ball.exp,
    "log": Ball.log,
    "sqrt": Ball.sqrt,
    "abs": abs,
    "maximum": _exactly(max),
    "minimum": _exactly(min),
    "log1p": log1p,
    "expm1": expm1,
    "erfc": erfc,
    "erfcinv": lifted(_erfcinv),
    "gamma": _at_poles(lambda mp, a: mp.gamma(a)),
    "gammaln": gammaln,
    "polygamma": polygamma,
    "iv": bessel_i,
    "kv": bessel_k,
    "lambert_w": lifted(lambda mp, z, branch=0: mp.lambertw(z, int(branch))),
    "lower_gamma": lower_gamma,
    "upper_gamma": upper_gamma,
    "log_lower_gamma": lambda a, z: lower_gamma(a, z).log(),
    "log_gamma_between": lambda a, low, high: (upper_gamma(a, low) - upper_gamma(a, high)).log(),
    "log_upper_gamma": lambda a, z: upper_gamma(a, z).log(),
    "expit": lambda z: (-softplus(-z)).exp(),
    "xlogy": _unless_absent(lambda x, y: x * y.log()),
    "xlog1py": _unless_absent(lambda x, y: x * log1p(y)),
    "ratio": _unless_absent(lambda above, below: above / below),
    "log_phi_derivative": lambda z: (-z * z / 2 - log_ndtr(z)).exp() / (2 * constant("pi", z.bits)).sqrt(),
    "gamma_step": lambda order, a, step: log_gamma(order, a + step) - log_gamma(order, a),
    "log_beta": lambda a, b: gammaln(a) + gammaln(b) - gammaln(a + b),
    "log1pmx": lambda t, one_plus_t: one_plus_t.log() - t,
    "plus_root": lambda term, square, excess: term + square.sqrt(),
}


def _eliminated(matrix: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, Any]:
    """matrix^-1 right and the determinant, by Gauss-Jordan elimination with pivoting."""
    table, determinant, size = np.hstack([matrix, right]), 1, len(matrix)
    for k in range(size):
        pivot = k + int(np.argmax(abs(table[k:, k])))
        table[[k, pivot]] = table[[pivot, k]]
        determinant = table[k, k] * determinant * (1 if pivot == k else -1)
        table[k, k:] = table[k, k:] / table[k, k]
        others = np.arange(size) != k
        table[others, k:] -= np.outer(table[others, k], table[k, k:])
    return table[:, size:], determinant


def _solved(matrix: np.ndarray, right: np.ndarray) -> np.ndarray:
    return _eliminated(matrix, right)[0]


def _determinant(matrix: np.ndarray) -> Any:
    return _eliminated(matrix, matrix[:, :0])[1]


def _solve_vectors(matrix: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    if matrix.ndim > 2:
        return OF_ARRAYS["solve_matrix"](matrix, vectors[..., None])[..., 0]
    return _solved(matrix, np.atleast_2d(vectors).T).T.reshape(vectors.shape)


def _each_matrix(function: Callable[[np.ndarray], Any]) -> Callable[[np.ndarray], Any]:
    return lambda matrix: function(matrix) if matrix.ndim == 2 else np.array([*map(function, matrix)])


def _only_in_floats(*arguments: Any) -> Any:
    raise NotImplementedError


OF_ARRAYS: dict[str, Callable[..., Any]] = {
    "solve_matrix": np.vectorize(_solved, [object], signature="(n,n),(n,m)->(n,m)"),
    "solve_vectors": _solve_vectors,
    "quadratic_form": lambda matrix, vectors: np.sum(vectors * _solve_vectors(matrix, vectors), axis=-1),
    "det": _each_matrix(_determinant),
    "log_determinant": _each_matrix(lambda matrix: _determinant(matrix).log()),
    "log_sum_exp": lambda z, weights=1: np.log(np.sum(weights * np.exp(z), axis=-1)),
    "isfinite": lambda values: np.isfinite(np.asarray(values).astype(float)),
    "numerical_derivative": numerical_derivative,
    "log_mass": _only_in_floats,
    "mass_ratio": _only_in_floats,
}
