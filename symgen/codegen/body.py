"""The statements of a generated function."""

import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, count

import sympy as sp

from symgen.algebra.indexed import Binder, Entry, Holds, Index, Switch, free_indices, looked_up
from symgen.algebra.matrices import Det, Mat, Tr, is_symmetric, shape_of, word
from symgen.algebra.nodes import Avg, Greatest, Least, Observed, Part, Quantile, Statistic, outermost, varies
from symgen.algebra.signs import Signs
from symgen.codegen.arrays import ROW, ArrayPrinter
from symgen.codegen.guarded import guarded
from symgen.codegen.moments import MeanSquare, canonical, groups_of
from symgen.codegen.printer import Names

WIDTH = 100
Axes = Sequence[sp.Expr] | None
"""The indices along which a result runs. None is for those that it holds, in order."""


class Body:
    """Collects lines. Statistics that have no value yet are computed from the rows, innermost first."""

    def __init__(self, names: Names, signs: Signs, columns: Sequence[sp.Expr], rows: str = "rows") -> None:
        self.names, self.signs, self.columns, self._rows = names, signs, columns, rows
        self.lines: list[str] = []
        self.uses_rows = False
        self._values: dict[sp.Expr, sp.Symbol] = {}
        self._counters = {"t": count(), "a": count()}

    def provide(self, statistic: sp.Expr, name: str) -> None:
        """Note that a statistic, in canonical form, has a value already."""
        self._values[statistic] = sp.Dummy(name, real=True)
        self.names.bind(self._values[statistic], name)

    def nested(self, columns: Sequence[sp.Expr] | None = None, rows: str = "rows") -> "Body":
        """For a function inside this one. With columns of its own, it takes its means afresh."""
        inner = Body(self.names, self.signs, self.columns if columns is None else columns, rows)
        inner._values = {
            node: name for node, name in self._values.items() if columns is None or not isinstance(node, Avg)
        }
        inner._counters = self._counters
        return inner

    def sources(
        self, *exprs: sp.Expr, axes: Sequence[Axes] = (), summed: bool = False, floored: bool = True
    ) -> list[str]:
        """Source for each expression, after the lines that it needs. `summed` is for terms of a mean."""
        shared = self._prepared(exprs, floored)
        return [
            self._printed(expr, own, summed) for expr, own in zip(shared, axes or [None] * len(shared), strict=True)
        ]

    def _prepared(self, exprs: Sequence[sp.Expr], floored: bool = True) -> list[sp.Expr]:
        ready = [guarded(sp.S(expr), self.signs, floored) for expr in exprs]
        while pending := [canonical(statistic)[0] for expr in ready for statistic in self._innermost(expr)]:
            self._compute(list(dict.fromkeys(pending)))
        return self._shared([self._with_values(expr) for expr in ready])

    def source(
        self, expr: sp.Expr, axes: Axes = None, summed: bool = False, fixed: Mapping[sp.Expr, str] | None = None
    ) -> str:
        """For an expression that needs no line of its own."""
        return self._printed(self._with_values(guarded(expr, self.signs)), axes, summed, fixed)

    def computed(self, statistic: sp.Expr) -> sp.Expr:
        """The symbol that has its value."""
        self._prepared([statistic])
        return self._with_values(statistic)

    def function_of_row(
        self,
        *exprs: sp.Expr,
        as_tuple: bool = False,
        axes: Axes = None,
        summed: bool = False,
        fixed: Mapping[sp.Expr, str] | None = None,
    ) -> str:
        """A lambda of the columns. A label that stands alone is passed on as its code."""
        parts = [
            self.names[e] if self.names.is_label(e) and as_tuple else self.source(e, axes, summed, fixed) for e in exprs
        ]
        return f"lambda {self.names.joined(self.columns)}: " + (f"({tuple_of(parts)})" if as_tuple else parts[0])

    def assign(self, variable: sp.Expr, value: sp.Expr) -> None:
        (source,) = self.sources(value, axes=[indices := free_indices(variable)])
        if set(indices) != set(free_indices(value)):
            source = f"{source} + np.zeros(({tuple_of([self.source(index.size) for index in indices])}))"
        self.say(f"{self.names[variable]} = ", source)

    def say(self, opening: str, source: str = "") -> None:
        """One statement, bracketed and wrapped if it is long."""
        if len(opening) + len(source) <= WIDTH or not source or "'" in source or '"' in source:
            self.lines.append(f"{opening}({source})" if source.endswith(",") else opening + source)
        else:
            self.lines += [f"{opening}(", *(f"    {part}" for part in _wrapped(source, WIDTH - 4)), ")"]

    def call(self, opening: str, *arguments: str, message: str | None = None) -> None:
        """A call with each argument on its own line, and a message last."""
        self.lines += [f"{opening}(", *(f"    {argument}," for argument in arguments)]
        if message:
            self.lines += [
                f"    {piece!r}"
                for piece in textwrap.wrap(message, WIDTH - 12, drop_whitespace=False, break_on_hyphens=False)
            ]
            self.lines[-1] += ","
        self.lines.append(")")

    def define(self, header: str, inner: "Body") -> None:
        self.lines += [""] if self.lines and self.lines[-1] else []
        self.lines += [f"def {header}:", *(f"    {line}".rstrip() for line in inner.lines), ""]

    def _printed(self, expr: sp.Expr, axes: Axes, summed: bool, fixed: Mapping[sp.Expr, str] | None = None) -> str:
        indices = [index for index in (free_indices(expr) if axes is None else axes) if index not in (fixed or {})]
        printer = ArrayPrinter(self.names, ([ROW] if varies(expr) else []) + indices, fixed)
        return printer.summed(expr) if summed else printer.value(expr)

    def _with_values(self, expr: sp.Expr) -> sp.Expr:
        changes = {}
        for statistic in outermost(expr, Statistic):
            key, indices = canonical(statistic)
            symbol = self._values[key]
            changes[statistic] = (
                Entry(symbol, *indices)
                if statistic.is_commutative
                else Mat(symbol, *shape_of(statistic), sp.S(is_symmetric(statistic)))
            )
        return expr.xreplace(changes)

    def _shared(self, exprs: list[sp.Expr]) -> list[sp.Expr]:
        """Name the numbers that are used more than once. SymPy's search for them sees no sum, entry or matrix."""
        opaque = [
            node
            for expr in exprs
            for node in outermost(expr, (Binder, Tr, Det, Part, Index, Switch, MeanSquare))
            if node.is_commutative
        ]
        masks = {node: sp.Dummy(real=True) for node in opaque}
        back = {mask: node for node, mask in masks.items()}
        words = [word(expr) if not expr.is_Add or expr.is_commutative else (sp.S.One, [expr]) for expr in exprs]
        scalars = [scalar.xreplace(masks) for scalar, _ in words]
        repeated = [
            (mask, mask)
            for node, mask in masks.items()
            if isinstance(node, Binder | Tr | MeanSquare) and sum(s.count(mask) for s in scalars) > 1
        ]
        found, reduced = _common_parts(scalars, {mask for node, mask in masks.items() if isinstance(node, Holds)})
        for symbol, value in repeated + found:
            value = value.xreplace(back)
            name = next(self._fresh("t"))
            temporary = (Observed if varies(value) else sp.Symbol)(f"#{name}", real=True)
            self.names.bind(temporary, name)
            is_test = not isinstance(value, sp.Expr)
            self.say(
                f"{name} = ",
                ArrayPrinter(self.names, ([ROW] if varies(value) else []) + [*free_indices(value)]).doprint(value),
            )
            back[symbol] = sp.Symbol(temporary.name) if is_test else Entry(temporary, *free_indices(value))
            self.names.bind(sp.Symbol(temporary.name), name)
        return [sp.Mul(scalar.xreplace(back), *factors) for scalar, (_, factors) in zip(reduced, words, strict=True)]

    def _innermost(self, expr: sp.Basic) -> list[Statistic]:
        found = []
        for statistic in outermost(expr, Statistic):
            if canonical(statistic)[0] not in self._values:
                found += [inner for arg in statistic.args for inner in self._innermost(arg)] or [statistic]
        return found

    def _compute(self, statistics: list[Statistic]) -> None:
        self.uses_rows = True
        means, others = sp.sift(statistics, lambda statistic: isinstance(statistic, Avg), binary=True)
        names = dict(zip(statistics, self._fresh("a"), strict=False))
        if means:
            inner = self.nested()
            inner.say("return ", tuple_of(inner._terms(means)))
            self.define(f"terms({self.names.joined(self.columns)})", inner)
            self.say(f"{tuple_of([names[mean] for mean in means])} = {self._rows}.means(terms)")
        for statistic in others:
            self.say(f"{names[statistic]} = ", self._order_statistic(statistic))
        for statistic, name in names.items():
            self.provide(statistic, name)

    def _terms(self, means: list[Avg]) -> list[str]:
        """An indicator of a category becomes a look-up, and a sum by groups."""
        groups = [groups_of(mean) for mean in means]
        rests = [
            self._with_values(mean.body)
            .xreplace(dict.fromkeys(own, sp.S.One))
            .xreplace({g.args[1]: g.args[0] for g in own})
            for mean, own in zip(means, groups, strict=True)
        ]
        axes = [canonical(mean)[1][len(own) :] for mean, own in zip(means, groups, strict=True)]
        sources = []
        for term, own, along in zip(self._prepared([*map(looked_up, rests)]), groups, axes, strict=True):
            is_plain = varies(term) and term.is_commutative and not own
            outer = ArrayPrinter(self.names, [ROW, *along]).outer(term) if is_plain else None
            sources.append(outer or self._printed(term, along, True))
        for k, own in ((k, own) for k, own in enumerate(groups) if own):
            codes = tuple_of([self.names[group.args[0]] for group in own])
            sizes = tuple_of([self.source(group.args[1].size) for group in own])
            sources[k] = f"Grouped({sources[k]}, ({codes}), ({sizes}))"
        return sources

    def _order_statistic(self, statistic: Statistic) -> str:
        if isinstance(statistic, Least | Greatest):
            pick = "maximum" if isinstance(statistic, Greatest) else "minimum"
            return f"{self._rows}.extreme(np.{pick}, {self.function_of_row(statistic.body)})"
        assert isinstance(statistic, Quantile), statistic
        term, level, weight = statistic.args
        fixed = {index: self.names.fresh("j") for index in canonical(statistic)[1]}
        weighting = f", {self.function_of_row(weight, fixed=fixed)}" if varies(weight) else ""
        source = (
            f"weighted_quantile({self._rows}, {self.function_of_row(term, fixed=fixed)}, "
            f"{self.source(level, fixed=fixed)}{weighting})"
        )
        for index, name in reversed(fixed.items()):
            source = f"[{source} for {name} in range({self.source(index.size)})]"
        return f"np.array({source})" if fixed else source

    def _fresh(self, stem: str) -> Iterator[str]:
        return (f"{stem}{k}" for k in self._counters[stem] if not self.names.is_taken(f"{stem}{k}"))


def _common_parts(
    exprs: list[sp.Expr], indicators: set[sp.Dummy]
) -> tuple[list[tuple[sp.Dummy, sp.Expr]], list[sp.Expr]]:
    """As `sp.cse`, but an indicator stays beside all its factors, which may be undefined where it is zero."""
    found, reduced = sp.cse(exprs, sp.numbered_symbols(cls=sp.Dummy), order="none")
    named, changes = [], dict[sp.Dummy, sp.Expr]()
    for symbol, value in found:
        value = value.xreplace(changes)
        if value.is_Mul and (tests := indicators.intersection(value.args)):
            value = sp.Mul(*(factor for factor in value.args if factor not in tests))
            changes[symbol] = sp.Mul(*tests, value if value.is_Atom else symbol)
        if not (symbol in changes and value.is_Atom):
            named.append((symbol, value))
    return named, [expr.xreplace(changes) for expr in reduced]


def _wrapped(source: str, width: int) -> Iterator[str]:
    """Lines that break inside the fewest brackets: after a comma, or else before an operator."""
    depths = list(accumulate((letter in "([{") - (letter in ")]}") for letter in source))
    breaks, start = [found.start() for found in re.finditer(r"(?<=,) | (?=[-+|&@] )", source)], 0
    while len(source) - start > width and (ahead := [k for k in breaks if k > start]):
        fitting = [k for k in ahead if k - start <= width] or ahead[:1]
        end = min(fitting, key=lambda k: (depths[k], source[k - 1] != ",", -k))
        yield source[start:end]
        start = end + 1
    yield source[start:]


def tuple_of(parts: Sequence[str]) -> str:
    return ", ".join(parts) + ("," if len(parts) == 1 else "")
