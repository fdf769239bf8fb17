"""The statements of a generated function."""

import textwrap
from collections.abc import Iterator, Sequence
from itertools import count

import sympy as sp

from symgen.algebra.nodes import Avg, Greatest, Quantile, Statistic, outermost, varies
from symgen.algebra.signs import Signs
from symgen.codegen.printer import Names, Printer
from symgen.codegen.stable import guarded

WIDTH = 100


class Body:
    """Collects lines. Statistics that are not named yet are computed from `rows`, innermost first."""

    def __init__(self, names: Names, signs: Signs, columns: Sequence[sp.Symbol], rows: str = "rows") -> None:
        self.names, self.signs, self.columns, self._rows = names, signs, columns, rows
        self.lines: list[str] = []
        self.uses_rows = False
        self._print = Printer(names).doprint
        self._values: dict[sp.Expr, sp.Symbol] = {}
        self._counters = {"t": count(), "a": count()}

    def provide(self, statistic: sp.Expr) -> None:
        """Note that a statistic has a value already, under its name."""
        self._values[statistic] = self._symbol(self.names[statistic])

    def nested(self, columns: Sequence[sp.Symbol] | None = None, rows: str = "rows") -> "Body":
        """For a function inside this one. With columns of its own, it takes its means afresh."""
        inner = Body(self.names, self.signs, self.columns if columns is None else columns, rows)
        inner._values = {
            node: symbol
            for node, symbol in self._values.items()
            if columns is None or not isinstance(node, Avg)
        }
        inner._counters = self._counters
        return inner

    def sources(self, *exprs: sp.Expr) -> list[str]:
        """Source for each expression, after the lines that it needs."""
        ready = [guarded(sp.S(expr), self.signs) for expr in exprs]
        while pending := [s for expr in ready for s in self._innermost(expr)]:
            self._compute(list(dict.fromkeys(pending)))
        shared, reduced = sp.cse(
            [expr.xreplace(self._values) for expr in ready], self._fresh("t"), order="none"
        )
        for symbol, value in shared:
            self.say(f"{self.names[symbol]} = ", self._print(value))
        return [self._print(expr) for expr in reduced]

    def say(self, opening: str, source: str = "") -> None:
        """One statement, bracketed and wrapped if it is long."""
        if len(opening) + len(source) <= WIDTH or not source or "'" in source or '"' in source:
            self.lines.append(opening + source)
        else:
            wrapped = textwrap.wrap(source, WIDTH - 4, break_long_words=False, break_on_hyphens=False)
            self.lines += [f"{opening}(", *(f"    {part}" for part in wrapped), ")"]

    def require(self, test: str, refusal: str) -> None:
        pieces = textwrap.wrap(refusal, WIDTH - 12, drop_whitespace=False, break_on_hyphens=False)
        self.lines += ["require(", f"    {test},", *(f"    {piece!r}" for piece in pieces), ")"]
        self.lines[-2] += ","

    def define(self, header: str, inner: "Body") -> None:
        self.lines += [""] * bool(self.lines and self.lines[-1])
        self.lines += [f"def {header}:", *(f"    {line}".rstrip() for line in inner.lines), ""]

    def function_of_row(self, *exprs: sp.Expr, as_tuple: bool = False) -> str:
        """A lambda of the columns."""
        parts = [self._print(guarded(expr, self.signs).xreplace(self._values)) for expr in exprs]
        return f"lambda {self.names.joined(self.columns)}: " + (
            f"({tuple_of(parts)})" if as_tuple else parts[0]
        )

    def _innermost(self, expr: sp.Basic) -> list[Statistic]:
        found = []
        for statistic in outermost(expr, Statistic):
            if statistic not in self._values:
                found += [inner for arg in statistic.args for inner in self._innermost(arg)] or [statistic]
        return found

    def _compute(self, statistics: list[Statistic]) -> None:
        self.uses_rows = True
        means, others = sp.sift(statistics, lambda statistic: isinstance(statistic, Avg), binary=True)
        symbols = dict(zip(statistics, self._fresh("a"), strict=False))
        if means:
            inner = self.nested()
            terms = inner.sources(*(mean.body for mean in means))
            inner.say("return ", tuple_of(terms))
            self.define(f"terms({self.names.joined(self.columns)})", inner)
            self.say(f"{tuple_of([self.names[symbols[mean]] for mean in means])} = {self._rows}.means(terms)")
        for statistic in others:
            term = self.function_of_row(statistic.body)
            if isinstance(statistic, Quantile):
                _, level, weight = statistic.args
                weighting = f", {self.function_of_row(weight)}" if varies(weight) else ""
                source = f"quantile({self._rows}, {term}, {self.sources(level)[0]}{weighting})"
            else:
                source = f"{self._rows}.extreme(np.{'maximum' if isinstance(statistic, Greatest) else 'minimum'}, {term})"
            self.say(f"{self.names[symbols[statistic]]} = ", source)
        self._values |= symbols

    def _fresh(self, stem: str) -> Iterator[sp.Symbol]:
        for k in self._counters[stem]:
            if not self.names.is_taken(f"{stem}{k}"):
                yield self._symbol(f"{stem}{k}")

    def _symbol(self, name: str) -> sp.Symbol:
        symbol = sp.Dummy(name, real=True)
        self.names.bind(symbol, name)
        return symbol


def tuple_of(parts: Sequence[str]) -> str:
    return ", ".join(parts) + "," * (len(parts) == 1)
