"""Choose the statistics that one pass gathers, and write every mean in terms of them.

For terms u with means m, Avg G(u) is G(m) plus a multiple of each covariance and Jensen gap. G(m) is kept as
it was written, so Avg((x - mu)**2) becomes (m - mu)**2 + variance, and nothing large cancels.
"""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass

import sympy as sp

from symgen.algebra.averages import is_inside, linear_parts, open_averages
from symgen.algebra.calculus import derivative
from symgen.algebra.logs import expand_logs
from symgen.algebra.nodes import (
    Avg,
    Greatest,
    Least,
    Observed,
    Statistic,
    bottom_up,
    extreme,
    outermost,
    size,
    varies,
)
from symgen.algebra.roots import invert
from symgen.algebra.signs import Signs
from symgen.algebra.spaces import NonNegative, Positive, Real

U = sp.Symbol("u", real=True)
"""The argument of a gap's function."""


@dataclass(frozen=True)
class Moment:
    """The covariance of two terms, or the Jensen gap of a function of one."""

    bases: tuple[sp.Expr, ...]
    function: sp.Expr | None = None


def is_core(node: sp.Basic) -> bool:
    """Whether a term is a function of the row alone, or of that and known constants."""
    return isinstance(node, sp.Expr) and varies(node) and not node.has(Statistic)


def _is_smooth(function: sp.Expr) -> bool:
    """Whether a function is sure to be smooth between any two values of its argument."""
    roots = [
        node.args[0]
        for node in function.atoms(sp.log, sp.Pow)
        if not (node.is_Pow and node.exp.is_Integer and node.exp > 0)
    ]
    return function.atoms(sp.Function) <= function.atoms(sp.log, sp.exp) and all(
        root.is_positive for root in roots
    )


class Centring:
    def __init__(self, parameters: Collection[sp.Symbol], signs: Signs) -> None:
        self._parameters, self._signs = parameters, signs
        self._bases: dict[sp.Expr, Observed] = {}
        self.moments: dict[Moment, sp.Symbol] = {}

    def plan(self, exprs: Iterable[sp.Expr]) -> None:
        """Pick the terms to centre on. A logarithm comes last, as it makes a better gap than base."""
        means = {mean for expr in exprs for mean in expr.atoms(Avg)}
        separable = [mean for mean in means if not is_inside(open_averages(mean, self._parameters), self._parameters)]
        cores = {core for mean in separable for core in self._cores(mean.body)}
        for core in sorted(cores, key=lambda core: (core.has(sp.log), size(core), sp.default_sort_key(core))):
            self._as_function(core)

    def centred(self, expr: sp.Expr) -> sp.Expr:
        """Means that cannot be had from one pass stay as they are."""
        return bottom_up(expr, self._rule)

    def is_gathered(self, statistic: Statistic) -> bool:
        return (
            not statistic.has(*self._parameters)
            and not statistic.body.has(Statistic)
            and len(statistic.args) == 1
        )

    def _rule(self, node: sp.Expr) -> sp.Expr:
        if isinstance(node, Least | Greatest) and len(columns := outermost(node.body, Observed)) == 1:
            slope = (
                self._signs.of(derivative(node.body, columns[0]))
                if not node.body.has(sp.Abs, sp.Piecewise)
                else None
            )
            if slope and (self._signs.of(columns[0]) or node.body.is_polynomial()):
                return node.body.xreplace(
                    {columns[0]: extreme(slope if isinstance(node, Greatest) else -slope, columns[0])}
                )
        if not isinstance(node, Avg):
            return node
        if node.body.has(sp.sin, sp.cos) and node.has(*self._parameters):
            opened = open_averages(node, self._parameters)
            if not any(mean.has(*self._parameters) for mean in opened.atoms(Avg)):
                return opened
        expanded = self._expanded(node)
        return node if expanded is None else expanded

    def _cores(self, body: sp.Expr) -> list[sp.Expr]:
        found: list[sp.Expr] = []

        def note(core: sp.Expr) -> sp.Expr:
            found.append(core)
            return core

        self._with_cores(body, note)
        return found

    def _with_cores(self, body: sp.Expr, replace: Callable[[sp.Expr], sp.Expr]) -> sp.Expr:
        """Apply `replace` to each largest part that holds only data."""
        if not varies(body):
            return body
        if self._is_plain(body):
            return replace(body)
        args = list(body.args)
        if body.is_Add or body.is_Mul:
            plain, args = sp.sift(args, self._is_plain, binary=True)
            if plain:
                return body.func(
                    replace(body.func(*plain)), *(self._with_cores(arg, replace) for arg in args)
                )
        return body.func(
            *(self._with_cores(arg, replace) if isinstance(arg, sp.Expr) else arg for arg in args)
        )

    def _is_plain(self, part: sp.Basic) -> bool:
        """A function of the data in which no constant stands beside it, as mu does in x - mu."""
        if not is_core(part) or part.has(*self._parameters):
            return False
        if part.is_Mul and not all(map(varies, part.args)):
            return False
        if part.is_Pow and part.exp.is_Integer and part.exp > 0 and part.base.is_Add:
            return self._is_plain(part.base)
        return not (part.is_Add and not all(map(varies, part.args)))

    def _as_function(self, core: sp.Expr) -> sp.Expr:
        """The core as a smooth function of a base, or else as a base of its own."""
        for base, symbol in self._bases.items():
            if base == core:
                return symbol
            if (function := self._smooth_function(core, base, symbol)) is not None:
                return function
        sign = {"positive": True} if self._signs.strictly(core) else {"real": True}
        self._bases[core] = symbol = Observed(f"#{len(self._bases)}", **sign)
        self._signs = self._signs.assuming(
            {symbol: Positive if "positive" in sign else NonNegative if self._signs.of(core) == 1 else Real}
        )
        return symbol

    def _smooth_function(self, core: sp.Expr, base: sp.Expr, symbol: Observed) -> sp.Expr | None:
        columns = outermost(base, Observed)
        if len(columns) != 1 or outermost(core, Observed) != columns:
            return None
        inverse = (
            invert(base, symbol, columns[0], self._signs)
            if self._signs.of(derivative(base, columns[0]))
            else None
        )
        function = core.xreplace({base: symbol})
        if function.has(columns[0]) and inverse is not None:
            function = expand_logs(function.xreplace({columns[0]: inverse}), self._signs)
        if function.has(columns[0]) or (function.has(sp.exp) and not core.has(sp.exp)):
            return None
        return function if _is_smooth(function) else None

    def _expanded(self, mean: Avg) -> sp.Expr | None:
        if mean.body.has(sp.Piecewise) and mean.has(*self._parameters):
            return None
        masks = {statistic: sp.Dummy(real=True) for statistic in outermost(mean.body, Statistic)}
        body = self._with_cores(mean.body.xreplace(masks), self._as_function)
        bases = {symbol: base for base, symbol in self._bases.items()}
        result = body.xreplace({symbol: Avg(base) for symbol, base in bases.items()})
        for term, coefficient in linear_parts(body).items():
            symbols = outermost(term, Observed)
            if term == 1 or term in bases:
                continue
            if term.has(*self._parameters, *masks.values()) or not all(symbol in bases for symbol in symbols):
                return None
            if term == symbols[0] * symbols[-1]:
                moment = Moment(
                    tuple(sorted((bases[symbols[0]], bases[symbols[-1]]), key=sp.default_sort_key))
                )
            elif len(symbols) == 1 and _is_smooth(term):
                moment = Moment((bases[symbols[0]],), term.xreplace({symbols[0]: U}))
            else:
                return None
            result += coefficient * self.moments.setdefault(moment, sp.Dummy(real=True))
        return result.xreplace({mask: statistic for statistic, mask in masks.items()})
