"""SymPy's numbers, relations, functions and matrix operations in 50 digits, by their names."""

import operator
from collections.abc import Callable
from functools import lru_cache, reduce
from typing import Any

import mpmath
import numpy as np
import sympy as sp

from symgen.record.written import Indicator

mp = mpmath.MPContext()
"""A context of our own, so that other users of mpmath, in any thread, neither change nor see the precision."""
mp.dps = 50


@lru_cache(maxsize=32)
def _inverse(rows: tuple[tuple[Any, ...], ...]) -> np.ndarray:
    return np.array(mp.inverse(mp.matrix(rows)).tolist(), object)


@lru_cache(maxsize=32)
def _determinant(rows: tuple[tuple[Any, ...], ...]) -> Any:
    return mp.convert(mp.det(mp.matrix(rows)))


def _times(left: Any, right: Any) -> Any:
    return left @ right if isinstance(left, np.ndarray) and isinstance(right, np.ndarray) else np.multiply(left, right)


def _tamed(power: Any) -> Any:
    """Infinite where it is itself a huge exponential: mpmath would take minutes over exp(-exp(1e8))."""
    return power * mp.inf if mp.mag(power) > 3000 else power


def _power(base: Any, power: Any) -> Any:
    """mpmath would reach a huge whole power by squaring, with ever more digits."""
    if mp.mag(power) > 64 and base != 1 and base != 0:
        return mp.exp(_tamed(power * mp.log(base)))
    return base**power if type(base) is type(power) is mp.mpf else mp.power(base, power)


NUMBERS = {sp.pi: mp.pi, sp.E: mp.e, sp.oo: mp.inf, -sp.oo: -mp.inf, sp.zoo: mp.nan, sp.nan: mp.nan}
RELATIONS = {
    "==": lambda left, right: float(left) == float(right),  # As data are, 19/20 is then 0.95.
    "!=": lambda left, right: float(left) != float(right),
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
TAILS: dict[str, Callable[[Any, Any], tuple[Any, Any]]] = {
    "erf": lambda z, sign: (sign, -sign * mp.erfc(abs(z))),
    "erfc": lambda z, sign: (1 - sign, sign * mp.erfc(abs(z))),
    "Phi": lambda z, sign: ((1 + sign) / 2, -sign * mp.ncdf(-abs(z))),
}
FUNCTIONS: dict[str, Callable[..., Any]] = {
    "Abs": abs,
    "Max": max,
    "Min": min,
    "Mod": operator.mod,
    "ceiling": mp.ceil,
    "Phi": mp.ncdf,
    "Arccot": lambda z: mp.atan2(1, z),
    "factorial": lambda z: mp.inf if mp.isnpint(z + 1) else mp.factorial(z),
    "gamma": lambda z: mp.inf if mp.isnpint(z) else mp.gamma(z),
    "LambertW": lambda z, branch=0: mp.lambertw(z, int(branch)),
    "RisingFactorial": mp.rf,
    "FallingFactorial": mp.ff,
    "lowergamma": lambda a, z: mp.gammainc(a, 0, z),
    "uppergamma": mp.gammainc,
    "polygamma": lambda order, z: mp.psi(int(order), z) if z > -1000 else mp.nan,
    "erfcinv": lambda y: mp.erfinv(1 - y),
    "Heaviside": lambda z, _: mp.mpf(z >= 0),
    "KroneckerDelta": lambda a, b: mp.mpf(a == b),
    "And": lambda *truths: all(truths),
    "Or": lambda *truths: any(truths),
    "Not": operator.not_,
    "ITE": lambda test, yes, no: yes if test else no,
    "Pow": _power,
    "exp": lambda power: mp.exp(_tamed(power)),
    Indicator.__name__: mp.mpf,
    "MatAdd": lambda *terms: reduce(operator.add, terms),
    "MatMul": lambda *factors: reduce(_times, factors),
    "HadamardProduct": lambda *factors: reduce(operator.mul, factors),
    "KroneckerProduct": lambda *factors: reduce(np.kron, factors),
    "Vec": lambda matrix: matrix.T.reshape(-1, 1),
    "Transpose": np.transpose,
    "Adjoint": np.transpose,
    "Trace": np.trace,
    "Determinant": lambda matrix: _determinant(tuple(map(tuple, matrix))),
    "Inverse": lambda matrix, _: _inverse(tuple(map(tuple, matrix))),
    "MatPow": lambda matrix, power: np.linalg.matrix_power(
        matrix if power > 0 else _inverse(tuple(map(tuple, matrix))), abs(int(power))
    ),
    "Identity": lambda size: np.eye(int(size), dtype=int).astype(object) * mp.one,
    "ZeroMatrix": lambda *shape: np.full(tuple(map(int, shape)), mp.zero),
    "OneMatrix": lambda *shape: np.full(tuple(map(int, shape)), mp.one),
    "DiagMatrix": lambda vector: np.diag(vector.ravel()),
    "MatrixElement": lambda matrix, row, column: matrix[int(row), int(column)],
}
