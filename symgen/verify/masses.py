"""The distribution of the data at given values of everything else, in numbers."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from itertools import combinations
from typing import Any

import numpy as np
import sympy as sp
from scipy import special

from symgen.algebra.indexed import free_indices
from symgen.algebra.integrals.basis import per_entry
from symgen.algebra.logs import as_gammas, expand_logs
from symgen.algebra.nodes import Observed
from symgen.algebra.spaces import Space
from symgen.verify.evaluate import Values, converged_value, mp, value_of
from symgen.verify.explicit import explicit, vectorised
from symgen.verify.importance import importance_sample
from symgen.verify.points import Points
from symgen.verify.quadrature import Masses, Quadrature
from symgen.verify.tolerances import QUADRATURE, ROUGH_QUADRATURE, TAIL_MASS

MAX_DIMENSION = 40
"""Beyond this many numbers in an observation, importance sampling says too little."""
_RESOLVED = 1e-7

ToData = Callable[[np.ndarray], tuple[list[np.ndarray], np.ndarray]]
"""To the observed numbers, and the log-Jacobian."""


class Integrator:
    """It integrates the derived log-density, which seldom overflows. Another check compares that with the user's."""

    def __init__(self, points: Points) -> None:
        self._points, self._model = points, points.model
        self._log_density = points.write.plain(expand_logs(as_gammas(self._model.log_density), self._model.signs))
        self.is_univariate = len(self._model.data) == 1 and not self._model.data[0].shape

    @np.errstate(all="ignore")
    def total(self, values: Values) -> tuple[float, float] | None:
        """The mass and a bound on its error. None where the numbers do not tell."""
        if not self.is_univariate and self._of_entries:
            return self._product_of_entries(values)
        if not self.is_univariate:
            weights = drawn[1] if (drawn := self._sampled(values)) else None
            return None if weights is None else (weights.mean(), 0.6 * weights.std() / np.sqrt(len(weights)) + 0.002)
        found = self.masses(values)
        is_sure = abs(found.total - 1) < ROUGH_QUADRATURE or self._model.data[0].space.members
        error = found.error + (0 if is_sure else self._rounding(values, found))
        return (found.total, error) if np.isfinite(error) else None

    @np.errstate(all="ignore")
    def total_in_full(self, values: Values) -> tuple[float, float]:
        """For one number whose mass lies beyond floats: in 50 digits, over the log of its distance from the low end."""
        (variable,) = self._model.data
        low, high = self._points.ends(variable, values)

        def log_density(u: float) -> Any:
            x, log_jacobian = (low + mp.exp(u), u) if mp.isfinite(low) else (mp.mpf(u), 0)
            return value_of(self._log_density, {**values, variable.name: x}) + log_jacobian if x > low else mp.nan

        top = float(mp.log(high - low) if mp.isfinite(low) else high)
        quadrature = Quadrature(np.vectorize(log_density, otypes=[float]), -np.inf, top, 0, 1e-13, 1e12)
        found = quadrature.masses(quadrature.breaks(lambda _: ()))
        return found.total, found.error if found.total else np.inf

    @np.errstate(all="ignore")
    def masses(self, values: Values, breaks: Sequence[float] = ()) -> Masses:
        """Of the one observed number. The break points are sought only if a plain rule does not find a total of one."""
        variable = self._model.data[0]
        if points := [value_of(point, values) for point in variable.space.members]:  # A lattice would round them.
            masses = [mp.exp(value_of(self._log_density, {**values, variable.name: point})) for point in points]
            return Masses(np.array(points, float), np.nan_to_num(np.array(masses, float)), 0.0)
        quadrature, margins = self._quadrature(values)
        found = quadrature.masses(breaks)
        return found if abs(found.total - 1) < _RESOLVED else quadrature.masses([*breaks, *quadrature.breaks(margins)])

    @np.errstate(all="ignore")
    def mean(self, values: Values) -> tuple[np.ndarray, np.ndarray] | None:
        """Of each observed number, with a bound on its error. None where it is infinite, or the numbers do not tell."""
        if not self.is_univariate:
            if not (drawn := self._sampled(values)):
                return None
            points, weights = drawn[0][:, drawn[1] > 0], drawn[1][drawn[1] > 0] / drawn[1].sum()
            mean = points @ weights
            return mean, 8 * np.sqrt((points - mean[:, None]) ** 2 @ weights**2)
        found = self.masses(values)
        size = abs(moments := found.points * found.masses).sum()
        if (
            not abs(found.total - 1) + found.error < QUADRATURE
            or abs(moments)[found.masses < TAIL_MASS].sum() > 1e-7 * size
        ):
            return None
        return np.array([moments.sum()]), np.array([ROUGH_QUADRATURE * size])

    @cached_property
    def _of_entries(self) -> "tuple[Integrator, sp.Expr] | None":
        """Where the observation is one array of independent entries: the typical entry, and the other terms."""
        model, (variable, *others) = self._model, self._model.data
        if others or model.data_constraints or len(variable.indices) != 1 or variable.space.categorical:
            return None
        parts = per_entry(model.log_density, variable.symbol)
        if parts is None or free_indices(sp.Tuple(variable.space.low, variable.space.high)):
            return None
        number = Observed("#entry", **variable.symbol.symbol.assumptions0)
        entry = replace(variable, public=sp.Symbol(number.name), symbol=number)
        scalar = replace(model, data=(entry,), log_density=parts[0].xreplace({variable.symbol: number}))
        return Integrator(Points(scalar, np.random.default_rng(0))), parts[1]

    def _product_of_entries(self, values: Values) -> tuple[float, float] | None:
        assert self._of_entries
        (entry, rest), (variable,) = self._of_entries, self._model.data
        letter, count = entry._points.write.plain(variable.indices[0]).name, len(values[variable.name])
        differ = bool(free_indices(entry._model.log_density))
        found = [entry.total({**values, letter: k + 1}) for k in range(count if differ else 1)]
        if not all(pair and pair[0] for pair in found):
            return None
        totals, errors = np.array(found * (1 if differ else count), float).T
        total = float(mp.exp(self._points.table(rest, values) + np.log(totals).sum()))
        return total, total * (errors / totals).sum()

    def _quadrature(self, values: Values) -> tuple[Quadrature, Callable[[np.ndarray], Any]]:
        (variable,) = self._model.data
        low, high = map(float, self._points.ends(variable, values))
        if self._compiled:
            constants, log_density, margins = self._compiled
            # In 50 digits, as the constant of a density that is cut off far from its centre cancels in floats.
            numbers = [np.float64(value_of(constant, values)) for constant in constants]
        else:
            x, numbers = sp.Dummy(real=True), []
            log_density, margins = _with_margins([x], explicit(self._log_density, {**values, variable.name: x}))
        sizes = np.array([1, *self._points.magnitudes, *filter(None, np.abs(numbers))])
        sizes = sizes[(sizes > 1e-30) & (sizes < 1e30)]
        # Closer to an end, or further out, a formula such as exp(x) - 1 has no digits left.
        reach = max(sizes.max(), 1 / sizes.min())

        def function(points: np.ndarray) -> np.ndarray:
            return np.real(log_density(points, *numbers)) + np.zeros(points.shape)

        quadrature = Quadrature(function, low, high, float(variable.space.step or 0), 1e-13 / reach, 1e12 * reach)
        return quadrature, lambda points: margins(points, *numbers)

    @cached_property
    def _compiled(self) -> tuple[list[sp.Expr], Any, Any] | None:
        """The parts that lack the observed number, and functions of it and them. None where it sits in an array."""
        (variable,), x = self._model.data, sp.Dummy(real=True)
        constants: dict[sp.Expr, sp.Expr] = {}

        def holds_data(expr: sp.Basic) -> bool:
            return any(symbol.name == variable.name for symbol in expr.atoms(sp.Symbol))

        def masked(expr: Any) -> Any:
            if not holds_data(expr):
                is_number = isinstance(expr, sp.Expr) and not (expr.is_Rational and max(abs(expr.p), expr.q) < 100)
                if is_number:
                    return constants.setdefault(expr, sp.Dummy(real=True))
                return expr.func(*map(masked, expr.args)) if expr.args else expr
            if expr.is_Add or expr.is_Mul:
                own, others = sp.sift(expr.args, holds_data, binary=True)
                return expr.func(*map(masked, own), masked(expr.func(*others)))
            return expr.func(*map(masked, expr.args)) if expr.args else x

        arrays = self._log_density.atoms(sp.Sum, sp.Product, sp.Indexed, sp.MatrixExpr)
        if any(map(holds_data, arrays)):
            return None
        expr = masked(self._log_density)
        expr = explicit(expr, {symbol.name: symbol for symbol in (x, *constants.values())})
        return [*constants], *_with_margins([x, *constants.values()], expr)

    def _rounding(self, values: Values, found: Masses) -> float:
        """The share of the total that is down to floats. Infinite where they overflow near some of the mass."""
        name, (quadrature, _) = self._model.data[0].name, self._quadrature(values)
        typical = found.points[np.searchsorted(np.cumsum(found.masses), found.total * np.linspace(0.02, 0.98, 5))[:5]]
        grid = quadrature.grid(1 / 4)
        points = np.unique([*grid, *typical])
        floats = quadrature.log_density(points)
        try:
            exact = np.array([converged_value(self._log_density, {**values, name: mp.mpf(x)}) for x in points], float)
        except mp.NoConvergence:
            return np.inf
        errors = np.where(floats == exact, 0, abs(floats - exact))
        is_mode = np.r_[True, exact[1:] > exact[:-1]] & np.r_[exact[:-1] >= exact[1:], True]
        is_wrong = ~(errors < 0.1) & (is_mode | (exact + np.log(np.gradient(points)) > -14))
        is_undefined = np.isnan(exact) & (abs(points) < 1e6) & np.isnan(floats)
        if is_wrong.any() or is_undefined[1:-1].any() or not abs(np.nanmax(exact, initial=-np.inf)) < 1e9:
            return np.inf
        return 2 * found.total * errors[np.isin(points, typical)].max(initial=0)

    def _sampled(self, param_values: Values) -> tuple[np.ndarray, np.ndarray] | None:
        """Draws of the observed numbers, one in each column, and weights whose mean is the total mass."""
        if sum(np.size(param_values[variable.name]) for variable in self._model.data) > MAX_DIMENSION:
            return None
        if not (found := self._unconstrained(param_values)):
            return None
        (to_data, terms, start), parts = found, []
        for term in terms:
            if not (draws := importance_sample(partial(_log_density_of, to_data, term), start)):
                return None
            parts.append((np.array(to_data(draws.points)[0]), draws.weights * len(terms)))
        points, weights = map(np.hstack, zip(*parts, strict=True))
        return points, weights

    def _unconstrained(self, param_values: Values) -> tuple[ToData, list[Any], np.ndarray] | None:
        """The transform from coordinates that run over the line, the log of each term of the density, and a start.

        Each constraint settles one number.
        """
        model, write = self._model, self._points.write
        values, spaces, matrices = dict(param_values), {}, []
        for variable in model.data:
            entries = np.empty(self._points.shape(variable, param_values), object)
            sign = {"positive" if variable.space.low == 0 and not variable.space.discrete else "real": True}
            for k in np.ndindex(entries.shape):
                entries[k] = entries[k[::-1]] if variable.space.definite and k[0] > k[1] else sp.Dummy(**sign)
                letters = {str(write.plain(j)): place + 1 for j, place in zip(variable.indices, k, strict=False)}
                spaces[entries[k]] = variable.space.map(write.plain).map(partial(explicit, values=values | letters))
            values[variable.name] = entries[()]
            matrices += [entries] if variable.space.definite else []
        if any(len(matrix) > 3 for matrix in matrices):
            return None  # Their explicit inverses are too long.
        settled: dict[sp.Expr, sp.Expr] = {}
        for excess in (whole.xreplace(settled) for whole in self._excesses(values)):
            last = [symbol for symbol in spaces if excess.has(symbol)][-1]
            if not (grad := excess.diff(last)).is_number:
                return None
            settled[last] = sp.expand(last - excess / grad)
        symbols, diagonal = list(spaces), [entry for matrix in matrices for entry in matrix.diagonal()]
        ends = [
            vectorised(symbols[:k], sp.Tuple(0 if symbol in diagonal else s.low, s.high, settled.get(symbol, 0)))
            for k, (symbol, s) in enumerate(spaces.items())
        ]
        terms = [vectorised(symbols, term) for term in _mixture_terms(explicit(self._log_density, values))]

        def to_data(coordinates: np.ndarray) -> tuple[Any, Any]:
            drawn: dict[sp.Expr, np.ndarray] = {}
            free, total = iter(coordinates), np.zeros(coordinates.shape[1])
            for symbol, of_earlier in zip(symbols, ends, strict=True):
                low, high, value = of_earlier(*drawn.values())
                drawn[symbol], log_jacobian = (
                    (value + 0 * total, 0) if symbol in settled else _constrained(next(free), spaces[symbol], low, high)
                )
                total = np.where((drawn[symbol] >= low) & (drawn[symbol] <= high), total + log_jacobian, -np.inf)
            for matrix in matrices:
                stack = np.stack([drawn[entry] for entry in matrix.flat], axis=-1).reshape(-1, *matrix.shape)
                total[np.linalg.eigvalsh(np.nan_to_num(stack, posinf=0))[:, 0] <= 0] = -np.inf
            return [*drawn.values()], total

        return to_data, terms, np.array([-2.0 * s.simplex for symbol, s in spaces.items() if symbol not in settled])

    def _excesses(self, values: Values) -> Iterator[sp.Expr]:
        """Each constraint on the data, at every value of its free indices."""
        write = self._points.write
        for constraint in self._model.data_constraints:
            indices = free_indices(constraint.excess)
            for place in np.ndindex(*(int(explicit(write.plain(index.size), values)) for index in indices)):
                letters = {write.plain(index).name: k + 1 for index, k in zip(indices, place, strict=True)}
                yield explicit(write.plain(constraint.excess), {**values, **letters})


def _log_density_of(to_data: ToData, log_density: Callable[..., Any], coordinates: np.ndarray) -> np.ndarray:
    data, log_jacobian = to_data(coordinates)
    return np.real(log_density(*data)) + log_jacobian


def _mixture_terms(log_density: sp.Expr) -> list[sp.Expr]:
    """The logarithms of positive terms that add up to the density. One proposal would find only one of their modes."""
    for log in (term for term in sp.Add.make_args(log_density) if isinstance(term, sp.log)):
        terms = sp.Add.make_args(sp.expand_mul(log.args[0], deep=False))
        if 1 < len(terms) <= 8 and all(term.is_nonnegative for term in terms):
            return [log_density - log + sp.expand_log(sp.log(term)) for term in terms]
    return [log_density]


def _with_margins(symbols: list[sp.Expr], expr: sp.Expr) -> tuple[Any, Any]:
    """It as a function, and the brackets in it that hold the first symbol. The second is made on first use."""

    @cache
    def margins() -> Any:
        brackets = [*expr.atoms(sp.Add), *(test.lhs - test.rhs for test in expr.atoms(sp.Rel))]
        brackets += [a - b for node in expr.atoms(sp.Max, sp.Min) for a, b in combinations(node.args, 2)]
        own = sorted((b for b in brackets if b.has(symbols[0]) and b != expr), key=sp.default_sort_key)
        return vectorised(symbols, sp.Tuple(*own[:8]))

    return vectorised(symbols, expr), lambda *arguments: [np.real(margin) for margin in margins()(*arguments)]


def _constrained(t: np.ndarray, space: Space, low: Any, high: Any) -> tuple[np.ndarray, Any]:
    """The point of a range at each coordinate, and the log-Jacobian. A lattice point owns the cell around it."""
    step = float(space.step or 0)
    has_low, has_high, low, high = np.isfinite(low).all(), np.isfinite(high).all(), low - step / 2, high + step / 2
    if has_low and has_high:
        points = low + (high - low) * special.expit(t)
        log_jacobian = np.log(high - low) + special.log_expit(t) + special.log_expit(-t)
    else:
        points = low + np.exp(t) if has_low else high - np.exp(t) if has_high else t
        log_jacobian = t if has_low or has_high else 0
    if not step:
        return points, log_jacobian
    origin = low + step / 2 if has_low else high - step / 2 if has_high else 0
    return origin + step * np.round((points - origin) / step), log_jacobian - np.log(step)
