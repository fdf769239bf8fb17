"""What the name of a distribution claims: its log-density as textbooks define it, in a sheet's written arguments.

No derivation uses these. They check a line such as z | x ~ Normal(m, V) against the density that was derived.
"""

from collections.abc import Callable

import sympy as sp

from symgen.algebra.tails import Phi


def _normal(x: sp.Expr, mean: sp.Expr, spread: sp.Expr) -> sp.Expr:
    if not x.is_Matrix:
        return -sp.log(2 * sp.pi * spread) / 2 - (x - mean) ** 2 / (2 * spread)
    miss = sp.MatAdd(x, sp.MatMul(-1, mean))
    square = sp.Trace(sp.MatMul(sp.Transpose(miss), sp.Inverse(spread), miss))
    return -(x.rows * sp.log(2 * sp.pi) + sp.log(sp.Determinant(spread)) + square) / 2


def _truncated_normal(x: sp.Expr, mean: sp.Expr, variance: sp.Expr, low: sp.Expr, high: sp.Expr) -> sp.Expr:
    def below(end: sp.Expr) -> sp.Expr:
        return sp.S(int(end == sp.oo)) if end.is_infinite else Phi((end - mean) / sp.sqrt(variance))

    return _normal(x, mean, variance) - sp.log(below(high) - below(low))


def _gamma(x: sp.Expr, shape: sp.Expr, rate: sp.Expr) -> sp.Expr:
    return shape * sp.log(rate) - sp.loggamma(shape) + (shape - 1) * sp.log(x) - rate * x


def _beta(x: sp.Expr, a: sp.Expr, b: sp.Expr) -> sp.Expr:
    return sp.loggamma(a + b) - sp.loggamma(a) - sp.loggamma(b) + (a - 1) * sp.log(x) + (b - 1) * sp.log(1 - x)


def _dirichlet(x: sp.Expr, alpha: sp.Expr, limits: sp.Tuple) -> sp.Expr:
    return sp.loggamma(sp.Sum(alpha, limits)) + sp.Sum((alpha - 1) * sp.log(x) - sp.loggamma(alpha), limits)


def _wishart(x: sp.Expr, degrees: sp.Expr, scale: sp.Expr) -> sp.Expr:
    d, j = x.rows, sp.Dummy(integer=True)
    log_gamma = d * (d - 1) * sp.log(sp.pi) / 4 + sp.Sum(sp.loggamma((degrees + 1 - j) / 2), (j, 1, d))
    kernel = (degrees - d - 1) * sp.log(sp.Determinant(x)) - sp.Trace(sp.MatMul(sp.Inverse(scale), x))
    return (kernel - degrees * (d * sp.log(2) + sp.log(sp.Determinant(scale)))) / 2 - log_gamma


def _inverse_wishart(x: sp.Expr, degrees: sp.Expr, scale: sp.Expr) -> sp.Expr:
    return _wishart(sp.Inverse(x), degrees, sp.Inverse(scale)) - (x.rows + 1) * sp.log(sp.Determinant(x))


LOG_DENSITIES: dict[str, Callable[..., sp.Expr]] = {
    "normal": _normal,
    "truncated normal": _truncated_normal,
    "gamma": _gamma,
    "beta": _beta,
    "Dirichlet": _dirichlet,
    "Wishart": _wishart,
    "inverse Wishart": _inverse_wishart,
}
