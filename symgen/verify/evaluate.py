"""The value of a written expression on a concrete sample, in high precision, straight from the definitions."""

import operator
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial, reduce
from typing import Any, NamedTuple

import numpy as np
import sympy as sp

from symgen.algebra.masses import Restricted
from symgen.algebra.nodes import outermost
from symgen.record.writer import Writer
from symgen.record.written import (
    AsMatrix,
    Between,
    Bracketed,
    Call,
    Covariance,
    Divergence,
    Evaluated,
    Expected,
    Factors,
    Indicator,
    InOrder,
    MatrixSum,
    MaxOver,
    MinOver,
    Named,
    Ordered,
    PlusMinus,
    Probability,
    Ratio,
    SampleMax,
    SampleMin,
    SampleQuantile,
    Subscripted,
    Variance,
    Written,
)
from symgen.runtime.errors import SymgenError
from symgen.verify.precise import FUNCTIONS, NUMBERS, RELATIONS, TAILS, mp
from symgen.verify.restricted import restricted_value

Values = Mapping[Any, Any]
"""By name: a number, or for an observed variable the list of its rows.

Notation with no formula, such as E[y | x], is under the term itself. Or else a function of the term and the values
is under the name at its head, as for f(x_i; mu_k).
"""
Evaluator = Callable[[Values], Any]


class Array(NamedTuple):
    """A written expression, with the letters and lengths of the axes over which it is to be tabulated."""

    written: sp.Basic
    axes: tuple[tuple[str, sp.Basic], ...]

    @classmethod
    def of(cls, write: Writer, written: sp.Basic, indices: Sequence[Any]) -> "Array":
        return cls(written, tuple((write.plain(index).name, write.plain(index.size)) for index in indices))

    def value(self, values: Values) -> Any:
        if not self.axes:
            return value_of(self.written, values)
        table = np.empty([int(value_of(length, values)) for _, length in self.axes], object)
        for k in np.ndindex(table.shape):
            table[k] = value_of(
                self.written, {**values, **{name: j + 1 for (name, _), j in zip(self.axes, k, strict=True)}}
            )
        return table

    def is_positive(self, values: Values, least: float = 0.0) -> bool:
        """Every entry, or as a matrix."""
        value = np.nan_to_num(np.asarray(self.value(values), float))
        return bool(np.all((np.linalg.eigvalsh(value) if value.ndim == 2 and not self.axes else value) > least))


_RECENT: dict[tuple[Any, ...], Any] = {}
_SHARED = "#shared"
_NAMED = (sp.Symbol, sp.Idx)


def value_of(expr: sp.Basic, values: Values) -> Any:
    """A real number, or NaN where the expression has no real value or mpmath cannot find it."""
    try:
        return converged_value(expr, values)
    except mp.NoConvergence:
        return mp.nan


def converged_value(expr: sp.Basic, values: Values) -> Any:
    """As `value_of`, but a series that does not converge raises. It can take seconds to fail."""
    try:
        value = _evaluate(expr, values)
    except SymgenError:
        raise
    except (ZeroDivisionError, ValueError, TypeError, np.linalg.LinAlgError):
        return mp.nan
    return np.vectorize(_real, otypes=[object])(value) if isinstance(value, np.ndarray) else _real(value)


def _real(value: Any) -> Any:
    if isinstance(value, mp.mpc):
        return value.real if abs(value.imag) <= 1e-40 * abs(value.real) else mp.nan
    return value


def central_difference(function: Callable[[Any], Any], point: Any, order: int = 1, step: float = 1e-12) -> Any:
    """By central differences, which 50 digits make accurate to about 20."""
    if order == 0:
        return function(point)
    ahead, behind = (central_difference(function, point + side * mp.mpf(step), order - 1, step) for side in (1, -1))
    return (ahead - behind) / (2 * step)


def _evaluate(expr: sp.Basic, values: Values) -> Any:
    return _evaluator(expr)(values)


@lru_cache(maxsize=2**13, typed=True)
def _evaluator(expr: sp.Basic) -> Evaluator:
    """A formula is read once, as it is evaluated for many rows and points."""
    if isinstance(expr, _NAMED):
        return partial(_number, _key(expr))
    if not expr.args:
        value = mp.mpf(expr.p) / expr.q if expr.is_Rational else bool(expr) if expr.is_Boolean else NUMBERS.get(expr)
        return (lambda values: mp.mpf(str(expr.evalf(50)))) if value is None else lambda values: value
    if type(expr) in (sp.Add, InOrder):
        return _total(expr)
    if type(expr) in (sp.Mul, Factors):
        return _product(expr)
    if form := _FORMS.get(type(expr)):
        return partial(form, expr)
    parts, name = [*map(_evaluator, expr.args)], type(expr).__name__
    if expr.is_Relational or isinstance(expr, Restricted):
        function = RELATIONS[expr.rel_op] if expr.is_Relational else partial(restricted_value, expr.func)
    else:
        function = FUNCTIONS.get(name) or getattr(mp, name, None) or partial(_unknown, name)

    def applied(values: Values) -> Any:
        return function(*[part(values) for part in parts])

    return _with_last_kept(applied, [*map(_key, expr.free_symbols)]) if _is_of_numbers(expr) else applied


def _number(name: str, values: Values) -> Any:
    return value if type(value := values[name]) is mp.mpf else mp.convert(value)


def _unknown(name: str, *arguments: Any) -> None:
    raise SymgenError(f"symgen cannot evaluate the function {name}. Write the density without it.")


def _is_of_numbers(expr: sp.Basic) -> bool:
    """Whether its value depends on nothing but the numbers that its symbols stand for."""
    is_plain = type(expr) in (sp.Add, sp.Mul, sp.Pow) or (isinstance(expr, sp.Function) and type(expr) not in _FORMS)
    return all(map(_is_of_numbers, expr.args)) if is_plain else not expr.args


def _with_last_kept(evaluate: Evaluator, names: Sequence[str]) -> Evaluator:
    """A function of the parameters alone is the same for each row."""
    last: tuple[list[Any] | None, Any] = None, None

    def recalled(values: Values) -> Any:
        nonlocal last
        (before, value), inputs = last, [values[name] for name in names]
        if before is None or not all(map(operator.is_, before, inputs)):
            last = inputs, (value := evaluate(values))
        return value

    return recalled


@lru_cache(maxsize=1024)
def _key(symbol: sp.Symbol) -> str:
    """Cached, as SymPy runs its whole printer for a name."""
    return str(symbol)


def _whole(expr: sp.Basic, values: Values) -> int:
    """An index or a length, without the detour through 50 digits where it is a number or a symbol."""
    if expr.is_Integer:
        return int(expr.p)
    return int(values[_key(expr)] if isinstance(expr, sp.Symbol) else _evaluate(expr, values))


def _span(low: sp.Basic, high: sp.Basic, values: Values) -> range:
    return range(_whole(low, values), _whole(high, values) + 1)


def _indexed(expr: sp.Indexed, values: Values) -> Any:
    entry = values.get((expr.base.name, len(expr.indices))) or values[expr.base.name]
    if callable(entry):
        return entry(expr, values)
    for index in expr.indices:
        entry = entry[_whole(index, values) - 1]
    return entry if type(entry) is mp.mpf else mp.convert(entry)


def _looked_up(term: Written, values: Values) -> Any:
    if isinstance(term, Expected) and POINTS in values and term not in values:
        return _over_points(term, values)
    value = values[term] if term in values else values[getattr(term.args[0], "name", None)]
    return value(term, values) if callable(value) else values[term]


def _matrix(symbol: sp.MatrixSymbol, array: Any, values: Values) -> np.ndarray:
    entries = np.array([mp.convert(entry) for entry in np.ravel(array).tolist()], object)
    return entries.reshape([_whole(length, values) for length in symbol.shape])


def _row_of(expr: Subscripted, values: Values) -> np.ndarray:
    symbol, *indices = expr.args
    array = values.get((symbol.name, len(indices))) or values[symbol.name]
    for index in indices:
        array = array[_whole(index, values) - 1]
    return _matrix(symbol, array, values)


def _ordered(expr: Ordered, values: Values) -> Any:
    symbol, rank = expr.args
    return sorted(map(mp.convert, values[symbol.name]))[_whole(rank, values) - 1]


def _matrix_sum(expr: MatrixSum, values: Values) -> np.ndarray:
    body, index, low, high = expr.args
    return reduce(operator.add, (_evaluate(body, {**values, _key(index): k}) for k in _span(low, high, values)))


def _total(expr: sp.Add) -> Evaluator:
    """An error function counts as its limit and its tail, so that two far tails keep their difference."""
    pairs = [term.as_coeff_Mul() if term.is_Mul else (sp.S.One, term) for term in expr.args]
    errors = [(scale, function) for scale, function in pairs if type(function).__name__ in TAILS]
    others = [_evaluator(term) for term, own in zip(expr.args, pairs, strict=True) if own not in errors]

    def total(values: Values) -> Any:
        terms, tails = [term(values) for term in others], []
        for scale, function in errors:
            size, z = _evaluate(scale, values), _evaluate(function.args[0], values)
            z = z * mp.inf if abs(z) > 1e100 else z  # mpmath's tails overflow there.
            far = TAILS[type(function).__name__]
            limit, tail = far(z, mp.sign(z)) if abs(z) > 1 else (0, _evaluate(function, values))
            terms.append(size * limit)
            tails.append(size * tail)
        return mp.fsum(terms) + mp.fsum(tails) if tails else mp.fsum(terms)

    return total


def _product(expr: sp.Mul) -> Evaluator:
    """A term that an indicator switches off is absent, and so is 0 log 0."""
    parts, switches = [*map(_evaluator, expr.args)], [_evaluator(f) for f in expr.args if isinstance(f, Indicator)]
    is_times_log, has_log = any(isinstance(factor, sp.log) for factor in expr.args), expr.has(sp.log)

    def product(values: Values) -> Any:
        if switches and not all(switch(values) for switch in switches):
            return mp.zero
        factors = [part(values) for part in parts]
        if has_log and not all(factors) and (is_times_log or -mp.inf in factors):
            return mp.zero
        return reduce(operator.mul, factors)

    return product


def _remembered(form: Callable[[Any, Values], Any], expr: sp.Basic, values: Values) -> Any:
    """For a long sum that many results share, as rows share a normalising constant, and estimates a Gram matrix."""
    used = (name for name in _names_in(expr) if name in values)
    key = (expr, *((name, *np.ravel(np.asarray(values[name], object))) for name in used))
    if (value := _RECENT.get(key)) is None:
        if len(_RECENT) > 64:
            _RECENT.clear()
        value = _RECENT[key] = form(expr, values)
    return value


@lru_cache(maxsize=256)
def _names_in(expr: sp.Basic) -> list[str]:
    return sorted({symbol.name for symbol in expr.atoms(sp.Symbol, sp.MatrixSymbol)})


def _over_points(expr: sp.Basic, values: Values) -> Any:
    """An integral, a sum or an expectation, as the mean over the points that stand for its measure."""
    body, names = expr.args[0], [_key(limits[0]) for limits in getattr(expr, "limits", ())]
    points = [{name: point[name] for name in names or point} for point in values[POINTS]]
    return mp.fsum(_evaluate(body, {**values, **point}) for point in points) / len(points)


def _among_rows(expr: MinOver | MaxOver, values: Values) -> Any:
    """Over the rows that meet a condition on their label."""
    body, condition = expr.args
    (row,) = next(iter(condition.atoms(sp.Indexed))).indices
    pairs = zip(_each_row(body, row, values), _each_row(condition, row, values), strict=True)
    return (min if isinstance(expr, MinOver) else max)(value for value, counts in pairs if counts)


def _repeated(expr: sp.Sum | sp.Product, values: Values) -> Any:
    if POINTS in values and _key(expr.limits[0][0]) in values[POINTS][0]:
        return _over_points(expr, values)
    shared = values.get(_SHARED, {})
    if (value := shared.get(expr)) is None:
        _, low, high = expr.limits[-1]
        is_long = len(_span(low, high, values)) > 30
        value = _remembered(_term_by_term, expr, values) if is_long else _term_by_term(expr, values)
    if expr in shared:
        shared[expr] = value
    return value


@lru_cache(maxsize=1024)
def _invariant_sums(body: sp.Basic, index: sp.Basic) -> list[sp.Basic]:
    """The sums that are the same in each term of a sum over the index, as a mean inside a variance is."""
    if body.has(sp.Derivative, sp.Subs):
        return []
    inner = outermost(body, (sp.Sum, sp.Product, MatrixSum, SampleMax, SampleMin, SampleQuantile))
    return [part for part in inner if isinstance(part, sp.Sum) and index not in part.free_symbols]


def _term_by_term(expr: sp.Sum | sp.Product, values: Values) -> Any:
    *inner, (index, low, high) = expr.limits
    body = expr.func(expr.function, *inner) if inner else expr.function
    values = {**values, _SHARED: dict.fromkeys(_invariant_sums(body, index))}
    terms = [_evaluate(body, {**values, _key(index): k}) for k in _span(low, high, values)]
    return mp.fsum(terms) if isinstance(expr, sp.Sum) else mp.fprod(terms)


def _cases(expr: sp.Piecewise, values: Values) -> Any:
    return next((_evaluate(piece, values) for piece, when in expr.args if _evaluate(when, values)), mp.nan)


def _derivative(expr: sp.Derivative, values: Values) -> Any:
    *inner, (variable, order) = expr.variable_count
    body = sp.Derivative(expr.expr, *inner) if inner else expr.expr
    name = variable if isinstance(variable, sp.Symbol) else sp.Dummy()
    body = body.xreplace({variable: name})
    return central_difference(lambda t: _evaluate(body, {**values, _key(name): t}), _evaluate(variable, values), order)


def _substituted(expr: sp.Subs, values: Values) -> Any:
    points = {_key(name): _evaluate(point, values) for name, point in zip(expr.variables, expr.point, strict=True)}
    return _evaluate(expr.expr, {**values, **points})


def _each_row(body: sp.Basic, index: sp.Symbol, values: Values) -> list[Any]:
    return [_evaluate(body, {**values, _key(index): k + 1}) for k in range(values[ROW_COUNT])]


def _quantile(expr: SampleQuantile, values: Values) -> Any:
    """The midpoint of the points that minimise the tilted absolute deviation."""
    body, level, weight, index = expr.args
    points, weights, q = _each_row(body, index, values), _each_row(weight, index, values), _evaluate(level, values)
    losses = [sum(w * (p - t) * (q - (p < t)) for p, w in zip(points, weights, strict=True)) for t in points]
    best = [t for t, loss in zip(points, losses, strict=True) if loss <= min(losses) + mp.mpf(10) ** -40]
    return (min(best) + max(best)) / 2


ROW_COUNT = "#rows"
"""The key under which `Values` holds the number of rows."""
POINTS = "#points"
"""The key of a few values of the variables of integration, for a formula that has no closed form."""

_FORMS: dict[type, Callable[[Any, Values], Any]] = {
    sp.ImmutableMatrix: lambda expr, values: np.array([[_evaluate(e, values) for e in row] for row in expr.tolist()]),
    sp.BlockMatrix: lambda expr, values: np.block(
        [[_evaluate(b, values) for b in row] for row in expr.blocks.tolist()]
    ),
    sp.Tuple: lambda expr, values: np.concatenate([np.ravel(_evaluate(part, values)) for part in expr]),
    sp.Indexed: _indexed,
    sp.MatrixSymbol: lambda expr, values: _matrix(expr, values[expr.name], values),
    Subscripted: _row_of,
    MatrixSum: partial(_remembered, _matrix_sum),
    Named: lambda expr, values: _evaluate(expr.args[1], values),
    sp.Integral: _over_points,
    MinOver: _among_rows,
    MaxOver: _among_rows,
    sp.Sum: _repeated,
    sp.Product: _repeated,
    sp.Piecewise: _cases,
    sp.Derivative: _derivative,
    sp.Subs: _substituted,
    Ordered: _ordered,
    Ratio: lambda expr, values: _evaluate(expr.args[0], values) / _evaluate(expr.args[1], values),
    **dict.fromkeys((Bracketed, sp.UnevaluatedExpr), lambda expr, values: _evaluate(expr.args[0], values)),
    AsMatrix: lambda expr, values: np.reshape(
        np.array(_evaluate(expr.args[0], values), object), (_whole(expr.rows, values), -1)
    ),
    Between: lambda expr, values: np.array([_evaluate(end, values) for end in expr.args]),
    Evaluated: lambda expr, values: sum(
        sign * _evaluate(expr.args[0], {**values, expr.args[1].name: _evaluate(end, values)})
        for sign, end in zip((-1, 1), expr.args[2:], strict=True)
    ),
    PlusMinus: lambda expr, values: (
        _evaluate(expr.args[0], values) + np.array([-1, 1]) * _evaluate(expr.args[1], values)
    ),
    **dict.fromkeys((Call, Expected, Variance, Covariance, Probability, Divergence), _looked_up),
    SampleMin: lambda expr, values: min(_each_row(expr.args[0], expr.args[1], values)),
    SampleMax: lambda expr, values: max(_each_row(expr.args[0], expr.args[1], values)),
    SampleQuantile: _quantile,
}
