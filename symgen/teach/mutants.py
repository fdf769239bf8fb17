"""The derived answer with one slip made in it. A student whose answer equals one of these has made that slip."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, combinations, islice
from typing import Any

import numpy as np
import sympy as sp
from sympy.tensor.indexed import IndexException

from symgen.record.written import MatrixSum, Named, Ordered, SampleMax, SampleMin, SampleQuantile, Subscripted
from symgen.teach.environments import Environment
from symgen.teach.glossary import Glossary, name_in
from symgen.teach.operations import Misfit, entrywise, inverse, is_square
from symgen.verify.evaluate import mp

MAX_OF_A_KIND = 40
_NO_FORMULA = (TypeError, ValueError, AttributeError, IndexException)
"""What SymPy raises when a slip makes no formula at all."""

Mutant = Callable[[Environment], Any]
Rule = Callable[[Any], list[sp.Basic]]


def mutants(glossary: Glossary) -> Iterator[tuple[str, Mutant]]:
    """The likelier explanation first."""
    answer, n = glossary.question.answer, glossary.write.n
    rules = _Rules(glossary)
    is_derivative = glossary.kind in ("gradient", "hessian") or "information" in glossary.kind

    def written(code: str, *sources: Any) -> Iterator[tuple[str, Mutant]]:
        for expr in islice(dict.fromkeys(chain(*sources)), MAX_OF_A_KIND):
            if expr != answer:
                yield code, partial(Environment.table, written=expr)

    def whole(code: str, *changes: Callable[[Any, Environment], Any]) -> Iterator[tuple[str, Mutant]]:
        for change in changes:
            yield code, partial(_changed, answer, change)

    for code, slip in glossary.question.slips.items():
        yield from written(code, [slip])
    for shifted in (n - 1, n + 1):
        shift = partial(_in_place_of, n, shifted)
        yield from written("n_minus_one", [_everywhere(answer, shift)], _once(answer, shift))
    yield from whole("sign", lambda value, _: -value)
    yield from whole("lost_n", lambda value, env: value * env.count, lambda value, env: value / env.count)
    yield from whole("inner_for_outer", lambda value, _: np.trace(value))
    yield from whole("transposed", lambda value, _: np.transpose(value))
    yield from whole("reciprocal", lambda value, _: inverse(value) if is_square(value) else 1 / value)
    if is_derivative:
        yield from whole("wrong_parameterisation", *_reparameterised(glossary))
    yield from whole("wrong_power", lambda value, _: entrywise(mp.sqrt, value), lambda value, _: value * value)
    yield from written("sign", _once(answer, _negated), _once(_opened(answer), _negated))
    yield from written("lost_n", _once(answer, rules.without_n))
    yield from written("wrong_divisor", _once(answer, rules.other_size))
    yield from written("function_through_sum", _once(answer, rules.through_sum))
    yield from written("wrong_statistic", _once(answer, rules.other_statistic))
    yield from written("wrong_parameterisation", rules.throughout(-1))
    yield from written("swapped_parameters", rules.swaps())
    yield from written("constraint_forgotten", [_everywhere(answer, rules.without_multiplier)])
    yield from written("wrong_power", _once(answer, rules.other_power), rules.throughout(2, sp.S.Half))
    yield from whole("lost_log", lambda value, _: entrywise(_exp, value), lambda value, _: entrywise(mp.log, value))
    yield from written("lost_log", [_everywhere(answer, _without_log)], _once(answer, _without_log))
    yield from written("lost_term", _once(answer, _without_terms), _without_terms(_opened(answer)))
    yield from written("chain_rule" if is_derivative else "lost_factor", _once(answer, _without_factor))
    yield from written("constant_factor", _once(answer, _rescaled))


def _exp(power: Any) -> Any:
    """mpmath would take minutes over the exponential of a huge exponential."""
    return mp.exp(power) if mp.mag(power) < 64 else mp.nan


def _changed(answer: sp.Basic, change: Callable[[Any, Environment], Any], env: Environment) -> Any:
    try:
        return change(env.table(answer), env)
    except (ValueError, ZeroDivisionError, OverflowError, Misfit):
        return mp.nan


def _reparameterised(glossary: Glossary) -> Iterator[Callable[[Any, Environment], Any]]:
    """The chain rule's factor, once for each derivative, for the square, the root or the logarithm of a parameter."""

    def change(place: int, name: str, slope: Callable[[Any], Any], times: int, value: Any, env: Environment) -> Any:
        factor = slope(env.values[name])
        if not np.ndim(value):
            return value * factor**times
        scale = np.array([factor if k == place else 1 for k in range(len(value))], object)
        return value * (np.outer(scale, scale) if value.ndim == 2 else scale)

    for place, variable in enumerate(glossary.model.params):
        for slope in (lambda t: 1 / (2 * t), lambda t: 2 * mp.sqrt(t), lambda t: t) if not variable.shape else ():
            yield from (partial(change, place, variable.name, slope, times) for times in (1, 2))


def _parts(expr: sp.Basic) -> range:
    """The places of the arguments in which a slip can be made: not limits, indices or what a name stands for."""
    if isinstance(expr, sp.Indexed | sp.MatrixSymbol | Named | Ordered | Subscripted | sp.Identity):
        return range(0)
    binders = (sp.Sum, sp.Product, MatrixSum, SampleMin, SampleMax, SampleQuantile, sp.Inverse, sp.MatPow)
    if isinstance(expr, sp.ImmutableMatrix):
        return range(2, 3)
    return range(1 if isinstance(expr, binders) else len(expr.args))


def _rebuilt(expr: sp.Basic, place: int, part: sp.Basic) -> sp.Basic:
    with suppress(*_NO_FORMULA):
        return expr.func(*expr.args[:place], part, *expr.args[place + 1 :])
    return expr


def _once(expr: sp.Basic, rule: Rule) -> Iterator[sp.Basic]:
    """The rule's results, in one place at a time."""
    yield from rule(expr)
    for place in _parts(expr):
        yield from (_rebuilt(expr, place, part) for part in _once(expr.args[place], rule))


def _everywhere(expr: sp.Basic, rule: Rule) -> sp.Basic:
    if found := rule(expr):
        return found[0]
    args = [_everywhere(arg, rule) if place in _parts(expr) else arg for place, arg in enumerate(expr.args)]
    with suppress(*_NO_FORMULA):
        return expr.func(*args) if args != list(expr.args) else expr
    return expr


def _opened(expr: sp.Basic) -> sp.Basic:
    """With the logarithm of a product as a sum."""

    def parted(product: sp.Expr) -> sp.Expr:
        powers = (factor.as_base_exp() for factor in sp.Mul.make_args(product))
        return sp.Add(*(power * sp.log(sp.Abs(base, evaluate=False)) for base, power in powers))

    return expr.replace(sp.log, parted) if isinstance(expr, sp.Add | sp.Mul | sp.log) else expr


def _in_place_of(old: sp.Basic, new: sp.Basic, node: sp.Basic) -> list[sp.Basic]:
    return [new] if node == old else []


def _swapped(first: sp.Basic, second: sp.Basic, node: sp.Basic) -> list[sp.Basic]:
    return _in_place_of(first, second, node) + _in_place_of(second, first, node)


def _negated(node: sp.Basic) -> list[sp.Basic]:
    if isinstance(node, sp.Add):
        return [_rebuilt(node, place, -term) for place, term in enumerate(node.args)]
    return [1 / node] if isinstance(node, sp.exp) else []


def _without_terms(node: sp.Basic) -> list[sp.Basic]:
    if not isinstance(node, sp.Add):
        return []
    counts = {len(node.args) - 1, max(len(node.args) - 2, 1)}
    return [node.func(*kept) for count in sorted(counts, reverse=True) for kept in combinations(node.args, count)]


def _without_factor(node: sp.Basic) -> list[sp.Basic]:
    factors = node.args if isinstance(node, sp.Mul) else ()
    return [_rebuilt(node, place, sp.S.One) for place, factor in enumerate(factors) if not factor.is_number]


def _without_log(node: sp.Basic) -> list[sp.Basic]:
    return [node.args[0]] if isinstance(node, sp.log) else []


def _rescaled(node: sp.Basic) -> list[sp.Basic]:
    terms = node.args if isinstance(node, sp.Add) else ()
    return [_rebuilt(node, place, scale * term) for place, term in enumerate(terms) for scale in (2, sp.S.Half)]


class _Rules:
    """Those that need the question's names."""

    def __init__(self, glossary: Glossary) -> None:
        self._glossary, self._answer, model = glossary, glossary.question.answer, glossary.model
        self._n, self._rows = glossary.write.n, glossary.write.rows
        self._sizes = [size.public for size in model.sizes] + [v.public for v in model.known if v.space.discrete]
        self._constants = {variable.name for variable in model.params + model.known} | {*glossary.hats.values()}

    def without_n(self, node: sp.Basic) -> list[sp.Basic]:
        if self._is_sum(node):
            return [node / self._n, node * self._n]
        terms = node.args if isinstance(node, sp.Add) else ()
        return [sp.S.One] if node == self._n else [_rebuilt(node, k, term * self._n) for k, term in enumerate(terms)]

    def other_size(self, node: sp.Basic) -> list[sp.Basic]:
        return self._sizes if node == self._n else [sp.S.One, self._n] if node in self._sizes else []

    def without_multiplier(self, node: sp.Basic) -> list[sp.Basic]:
        is_name = isinstance(node, sp.Symbol | sp.Indexed)
        return [sp.S.Zero] if is_name and name_in(node) in self._glossary.multipliers else []

    def through_sum(self, node: sp.Basic) -> list[sp.Basic]:
        n = self._n
        if self._is_sum(node) and _is_function(inner := node.function):
            total = sp.Sum(inner.args[0], *node.limits)
            return [_rebuilt(inner, 0, total), n * _rebuilt(inner, 0, total / n)]
        if _is_function(node) and len(sums := [*filter(self._is_sum, sp.Mul.make_args(node.args[0]))]) == 1:
            body, limits = node.args[0] / sums[0] * sums[0].function, sums[0].limits
            inside = sp.Sum(_rebuilt(node, 0, body * n), *limits) / n
            # The 1/n of a mean may have been taken out of a power.
            outside = [sp.Sum(body**node.exp, *limits) * n ** (node.exp - 1)] if node.is_Pow else []
            return [sp.Sum(_rebuilt(node, 0, body), *limits), inside, *outside]
        return []

    def other_statistic(self, node: sp.Basic) -> list[sp.Basic]:
        if isinstance(node, Ordered):
            body = sp.IndexedBase(node.args[0].name)[self._rows[0]]
        elif isinstance(node, SampleMin | SampleMax | SampleQuantile):
            body = node.args[0]
        else:
            is_sum = self._is_sum(node)
            return [self._n * SampleQuantile(node.function, sp.S.Half, 1, node.limits[-1][0])] if is_sum else []
        return [SampleMin(body, self._rows[0]), SampleMax(body, self._rows[0]), sp.Sum(body, self._rows) / self._n]

    def other_power(self, node: sp.Basic) -> list[sp.Basic]:
        if isinstance(node, sp.Pow) and node.exp.is_Rational:
            return [node.base**power for power in (node.exp + 1, node.exp - 1, node.exp * 2, node.exp / 2) if power]
        if isinstance(node, sp.Pow):
            return [node.base]
        return [node**2, sp.sqrt(node)] if self._is_constant(node) else []

    def throughout(self, *powers: Any) -> Iterator[sp.Basic]:
        for symbol in sorted(filter(self._is_constant, self._answer.atoms(sp.Symbol)), key=str):
            for power in powers:
                yield _everywhere(self._answer, partial(_in_place_of, symbol, symbol**power))

    def swaps(self) -> Iterator[sp.Basic]:
        symbols = sorted(filter(self._is_constant, self._answer.atoms(sp.Symbol)), key=str)
        for first, second in combinations(symbols, 2):
            yield _everywhere(self._answer, partial(_swapped, first, second))

    def _is_constant(self, node: sp.Basic) -> bool:
        return isinstance(node, sp.Symbol | sp.Indexed) and name_in(node) in self._constants

    def _is_sum(self, node: sp.Basic) -> bool:
        return isinstance(node, sp.Sum) and node.limits[-1][2] == self._n


def _is_function(node: sp.Basic) -> bool:
    return isinstance(node, sp.Pow) or isinstance(node, sp.Function) and len(node.args) == 1
