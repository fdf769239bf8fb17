"""The total mass of a member of a family."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial, reduce
from operator import add, mul
from typing import Any

import numpy as np
import sympy as sp
from scipy import special, stats

from symgen.algebra.indexed import free_indices
from symgen.algebra.logs import as_gammas, expand_logs
from symgen.algebra.spaces import Space
from symgen.model.written import Indicator
from symgen.runtime.laws.quadrature import Masses, interval_masses, lattice_masses
from symgen.witness.evaluate import Values, value_of
from symgen.witness.points import Points

MAX_DIMENSION = 6
"""Beyond this many numbers in an observation, importance sampling says too little."""
_DRAWS = 100_000
_LEAST_SHARES = 10
"""The total must be this many times its largest term to count as resolved."""


class Integrator:
    """It integrates the derived log-density, which does not overflow, and is checked against the user's apart."""

    def __init__(self, points: Points) -> None:
        self._points, self._model = points, points.model
        self._log_density = points.write.plain(expand_logs(as_gammas(self._model.log_density), self._model.signs))
        self._scalar_function: Callable[..., np.ndarray] | None = None

    def total(self, values: Values) -> tuple[float, float] | None:
        """The mass and how far it may be off, or None where the observation is too large to tell."""
        data = self._model.data
        if len(data) == 1 and not data[0].shape:
            found = self.masses(values)
            return float(found.masses.sum()), found.doubt
        return (
            self._sampled(values) if sum(np.size(values[variable.name]) for variable in data) <= MAX_DIMENSION else None
        )

    def masses(self, values: Values) -> Masses:
        """The distribution of the one observed number, at these values of everything else."""
        (variable,) = self._model.data
        low, high = map(float, self._points.ends(variable, values))
        varying, fixed = self._parted
        # In 50 digits, as the constant of a law that is cut off far from its centre cancels in floats.
        constant = float(value_of(fixed, values))
        if self._points.all_scalar:
            names = [variable.name, *(other.name for other in self._model.variables if other != variable)]
            symbols = {name: sp.Dummy(real=True) for name in names}
            self._scalar_function = self._scalar_function or _function([*symbols.values()], explicit(varying, symbols))
            function, others = self._scalar_function, [np.float64(values[name]) for name in names[1:]]
        else:
            x = sp.Dummy(real=True)
            function, others = _function([x], explicit(varying, {**values, variable.name: x})), []

        def log_density(points: np.ndarray) -> np.ndarray:
            return np.real(function(points, *others)) + np.full(points.shape, constant)

        if variable.space.step is not None:
            return lattice_masses(log_density, low, high, float(variable.space.step))
        # Closer to an end, or further out, a formula such as exp(x) - 1 has no digits left.
        margin = 1e-10 * min(1.0, high - low)
        first, last = max(low + margin, min(high, 0) - 1e12), min(high - margin, max(low, 0) + 1e12)
        return interval_masses(lambda x: np.where((x > first) & (x < last), log_density(x), np.nan), low, high, 1e-9)

    @cached_property
    def _parted(self) -> tuple[sp.Expr, sp.Expr]:
        """The terms that hold the one observed number, and the others."""
        name, terms = self._model.data[0].name, sp.Add.make_args(self._log_density)
        varying, fixed = sp.sift(terms, lambda term: name in map(str, term.free_symbols), binary=True)
        return sp.Add(*varying), sp.Add(*fixed)

    def _sampled(self, member: Values) -> tuple[float, float]:
        """Importance sampling, from heavy tails on each coordinate's chart. Each constraint settles one coordinate."""
        model, write, random = self._model, self._points.write, np.random.default_rng(0)
        values, spaces = dict(member), {}
        for variable in model.data:
            entries = np.empty(self._points.shape(variable, member), object)
            for k in np.ndindex(entries.shape):
                entries[k] = entries[k[::-1]] if variable.space.definite and k[0] > k[1] else sp.Dummy(real=True)
                indices = {
                    str(write.plain(index)): place + 1 for index, place in zip(variable.indices, k, strict=False)
                }
                spaces[entries[k]] = variable.space.map(write.plain).map(partial(explicit, values=values | indices))
            values[variable.name] = entries[()]
        settled: dict[sp.Expr, sp.Expr] = {}
        for whole in self._excesses(values):
            excess = whole.xreplace(settled)
            last = [symbol for symbol in spaces if excess.has(symbol)][-1]
            if not (slope := excess.diff(last)).is_number:
                return 1.0, 1.0
            settled[last] = sp.expand(last - excess / slope)
        draws: dict[sp.Expr, np.ndarray] = {}
        with np.errstate(all="ignore"):
            log_weights = np.zeros(_DRAWS)
            for symbol, space in spaces.items():
                low, high, *value = (
                    _function([*draws], e)(*draws.values())
                    for e in (space.low, space.high, *filter(None, [settled.get(symbol)]))
                )
                draws[symbol], log_share = (value[0], 0.0) if value else _draw(random, space, low, high)
                log_weights = np.where(
                    (draws[symbol] >= low) & (draws[symbol] <= high), log_weights - log_share, -np.inf
                )
            for variable in (variable for variable in model.data if variable.space.definite):
                matrices = np.stack([draws[entry] for entry in values[variable.name].flat], axis=-1)
                least = np.linalg.eigvalsh(matrices.reshape(-1, *values[variable.name].shape))[:, 0]
                log_weights = np.where(least > 0, log_weights, -np.inf)
            heights = _function([*draws], explicit(self._log_density, values))(*draws.values())
            weights = np.nan_to_num(np.exp(np.real(heights) + log_weights), posinf=0)
        if not weights.sum() > _LEAST_SHARES * weights.max():
            return 1.0, 1.0  # A few draws carry the total, so the mass lies where the draws hardly reach.
        return float(weights.mean()), float(weights.std() / np.sqrt(_DRAWS) * 0.6 + 0.002)

    def _excesses(self, values: Values) -> Iterator[sp.Expr]:
        """Each constraint on the data, at every value of its free indices."""
        write = self._points.write
        for constraint in self._model.data_constraints:
            indices = free_indices(constraint.excess)
            for place in np.ndindex(*(int(explicit(write.plain(index.size), values)) for index in indices)):
                letters = {write.plain(index).name: k + 1 for index, k in zip(indices, place, strict=True)}
                yield explicit(write.plain(constraint.excess), {**values, **letters})


def _draw(random: np.random.Generator, space: Space, low: Any, high: Any) -> tuple[np.ndarray, Any]:
    """Points of a range, and the logarithm of the density that they come from."""
    has_low, has_high = np.isfinite(low).all(), np.isfinite(high).all()
    if space.step is not None:
        step = float(space.step)
        if has_low and has_high:
            count = (high - low) / step + 1
            return low + step * np.floor(random.random(_DRAWS) * count), -np.log(count)
        law = stats.geom(0.15, loc=-1) if has_low or has_high else stats.dlaplace(0.2)
        k = law.rvs(_DRAWS, random_state=random)
        return (high - step * k if has_high else (low if has_low else 0) + step * k), law.logpmf(k)
    law = stats.t(2, scale=1.5)
    t = law.rvs(_DRAWS, random_state=random)
    if has_low and has_high:
        return low + (high - low) * special.expit(t), law.logpdf(t) - np.log(
            (high - low) * special.expit(t) * special.expit(-t)
        )
    if has_low or has_high:
        return (low + np.exp(t) if has_low else high - np.exp(t)), law.logpdf(t) - t
    return t, law.logpdf(t)


def _function(symbols: Sequence[sp.Expr], expr: sp.Expr) -> Callable[..., Any]:
    # NumPy takes no logarithm of an integer that is too long for it.
    expr = expr.xreplace({log: log.evalf(17) for log in expr.atoms(sp.log) if log.is_number})
    return sp.lambdify(symbols, expr, [{"Phi": special.ndtr}, "scipy", "numpy"], docstring_limit=0)


def explicit(expr: sp.Basic, values: Values) -> Any:
    """At concrete sizes, with no sums or matrices left. Values may be numbers, symbols or arrays of either."""
    if isinstance(expr, sp.Indexed):
        return _entry(np.asarray(values[expr.base.name], object), [explicit(index, values) for index in expr.indices])
    if isinstance(expr, sp.MatrixSymbol):
        return sp.Matrix(*(int(explicit(length, values)) for length in expr.shape), list(np.ravel(values[expr.name])))
    if isinstance(expr, sp.Symbol):
        return _number(values[expr.name])
    if isinstance(expr, sp.Sum | sp.Product):
        *inner, (index, low, high) = expr.limits
        body = expr.func(expr.function, *inner) if inner else expr.function
        terms = [explicit(body, {**values, index.name: k}) for k in range(int(low), int(explicit(high, values)) + 1)]
        return (sp.Add if isinstance(expr, sp.Sum) else sp.Mul)(*terms)
    args = [explicit(arg, values) for arg in expr.args]
    forms: dict[type, Callable[..., Any]] = {
        sp.MatMul: lambda *factors: reduce(mul, factors),
        sp.MatAdd: lambda *terms: reduce(add, terms),
        sp.Inverse: lambda matrix, _: matrix.inv(method="ADJ" if matrix.free_symbols else "LU"),
        sp.Transpose: lambda matrix: matrix.T,
        sp.Trace: lambda matrix: matrix.trace(),
        sp.Determinant: lambda matrix: matrix.det(method="berkowitz"),
        sp.Identity: sp.eye,
        Indicator: lambda condition: sp.Piecewise((1, condition), (0, True)),
    }
    return forms.get(type(expr), expr.func)(*args) if args else expr


def _number(value: Any) -> sp.Expr:
    return (
        sp.Integer(int(value))
        if isinstance(value, float | int | np.number) and float(value).is_integer()
        else sp.S(value)
    )


def _entry(array: Any, indices: list[sp.Expr]) -> sp.Expr:
    if not indices:
        return _number(array)
    if indices[0].is_Integer:
        return _entry(array[int(indices[0]) - 1], indices[1:])
    return sp.Piecewise(
        *((_entry(part, indices[1:]), sp.Eq(indices[0], k + 1)) for k, part in enumerate(array)), (0, True)
    )
