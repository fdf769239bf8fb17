"""Sums of products of entries as NumPy source. Every sum is one `contract`, which runs as matrix products."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from string import ascii_letters
from typing import Any

import sympy as sp

from symgen.algebra.indexed import Across, Delta, Entry, Holds, Index, Over, free_indices, fresh_index
from symgen.algebra.logs import as_gammas
from symgen.algebra.nodes import holds, outermost, symbol_of
from symgen.algebra.signs import Signs
from symgen.algebra.tensors import Before, InverseEntry, LogDet, LogStep, Term, flattened, indices_of
from symgen.codegen.forms import LogMix
from symgen.codegen.printer import Names, Printer
from symgen.codegen.stable import stable

WEIGHTS, EARLIER, ROW_COUNT, BATCH = (sp.Symbol(f"#{name}") for name in ("weights", "earlier", "row_count", "batch"))


@dataclass
class Scope:
    """The function that is being written."""

    names: Names
    signs: Signs
    rows: sp.Expr
    """As a number it is the total weight, and a sum over it is weighted if `weighted`."""
    weighted: bool
    batched: set[sp.Symbol]
    """The arrays that may have a further axis in front, as for several chains."""
    temporary: Callable[[sp.Expr, str, str], str]
    """From an expression, its source and a wish, to a local variable that holds it."""
    rewrite: Callable[[Term], Term] = lambda term: term
    read: set[sp.Symbol] = field(default_factory=set)

    def name(self, symbol: sp.Symbol) -> str:
        self.read.add(symbol)
        return self.names[symbol]

    def length(self, size: sp.Expr) -> str:
        return str(size) if size.is_Integer else self.name(ROW_COUNT if size == self.rows else size)

    def shape(self, axes: Sequence[Index]) -> str:
        return f"({', '.join(self.length(index.size) for index in axes)}{',' if len(axes) == 1 else ''})"

    def array(self, expr: sp.Expr, axes: Sequence[Index], whole: bool = False) -> str:
        """It broadcasts against these axes, or with `whole` has every one."""
        source = str(TensorPrinter(self, axes).doprint(expr))
        return f"filled({source}, {self.shape(axes)})" if whole and set(axes) - set(free_indices(expr)) else source


class TensorPrinter(Printer):
    def __init__(self, scope: Scope, axes: Sequence[Index]) -> None:
        super().__init__(scope.names)
        self._scope, self._axes = scope, list(axes)

    def _print(self, expr: Any, **options: Any) -> str:
        scope = self._scope
        if isinstance(expr, Index) or self._is_label(expr):
            return f"({self._position(expr)} + 1)"
        if isinstance(expr, Entry | sp.Symbol):
            return self._entry(expr)
        if isinstance(expr, Delta):
            return self._delta(expr)
        if isinstance(expr, Holds):
            return f"(1.0*({self._print(expr.args[0])}))"
        if isinstance(expr, Across):
            body, index = expr.opened()
            return self._own(expr, lambda own: f"np.prod({scope.array(body, [*own, index], True)}, axis=-1)")
        if isinstance(expr, Over):
            return self._own(expr, lambda own: scope.temporary(expr, _summed(scope, expr, own), ""))
        if isinstance(expr, sp.log):
            return self._log(expr)
        if isinstance(expr, sp.loggamma) and len(free_indices(expr)) > 1:
            return f"by_floor(special.gammaln, {self._print(expr.args[0])})"
        if isinstance(expr, sp.polygamma) and expr.args[0] == 0 and len(free_indices(expr)) > 1:
            return f"by_floor(special.digamma, {self._print(expr.args[1])})"
        if isinstance(expr, _Log):
            return f"floored_log({self._print(expr.args[0])})"
        if isinstance(expr, LogStep | sp.Heaviside):
            return f"{'log_step' if isinstance(expr, LogStep) else 'np.heaviside'}({self.stringify(expr.args, ', ')})"
        if isinstance(expr, sp.factorial | sp.binomial | sp.beta):
            return f"({self._print(as_gammas(expr))})"
        return super()._print(expr, **options)

    def parenthesize(self, item: Any, level: int, strict: bool = False) -> str:
        is_leaf = isinstance(item, Entry | Over | Delta | Index | Across | Holds)
        return self._print(item) if is_leaf else super().parenthesize(item, level, strict)

    def _log(self, log: sp.Expr) -> str:
        (argument,) = log.args
        if isinstance(argument, sp.gamma):
            return self._print(sp.loggamma(argument.args[0], evaluate=False))
        if not isinstance(argument, Entry | sp.Symbol | Over) and (steady := stable(log, self._scope.signs)) != log:
            steady = steady.replace(LogMix, lambda *parts: LogMix(*parts).in_logarithms())
            return f"({self._print(steady.replace(sp.log, _Log))})"
        function = "np.log" if argument.is_positive else "floored_log"
        if type(argument) is Entry and any(map(self._is_label, argument.indices)) and not self._is_label(argument):
            return self._entry(argument, function)
        return f"{function}({self._print(argument)})"

    def _is_label(self, expr: sp.Basic) -> bool:
        return isinstance(expr, Entry | sp.Symbol) and self.names.is_label(expr)

    def _is_batched(self, expr: sp.Basic) -> bool:
        return holds(expr, self._scope.batched)

    def _own(self, expr: sp.Expr, source_over: Callable[[list[Index]], str]) -> str:
        own = [index for index in self._axes if index in free_indices(expr)]
        return self._aligned(source_over(own), own, self._is_batched(expr))

    def _aligned(self, source: str, own: Sequence[Index], is_batched: bool) -> str:
        """With axes of length one put in, so that it broadcasts against the result."""
        if (order := [own.index(axis) for axis in self._axes if axis in own]) != sorted(order):
            letters = ascii_letters[: len(own)]
            turned = f'contract("{letters}->{"".join(letters[k] for k in order)}", {source})'
            source = f"{source}.mT" if order == [*range(len(own) - 2), len(own) - 1, len(own) - 2] else turned
        wanted = self._axes if is_batched else self._axes[min(map(self._axes.index, own), default=len(self._axes)) :]
        if len(own) == len(wanted):
            return source
        return f"{source}[{'..., ' * is_batched}{', '.join(':' if axis in own else 'None' for axis in wanted)}]"

    def _position(self, index: sp.Expr) -> str:
        """Counting from 0."""
        scope = self._scope
        if index.is_Integer:
            return str(index - 1)
        if isinstance(index, Index):
            return self._aligned(f"np.arange({scope.length(index.size)})", [index], False)
        if isinstance(index, Before):
            return self._entry(Entry(EARLIER, *index.args))
        return self._entry(index) if self._is_label(index) else f"np.rint({self._print(index - 1)}).astype(int)"

    def _delta(self, delta: Delta) -> str:
        if all(isinstance(side, Index) for side in delta.args):
            return self._own(delta, lambda own: f"np.eye({self._scope.length(own[0].size)})")
        return f"(1.0*({' == '.join(map(self._position, delta.args))}))"

    def _entry(self, entry: sp.Expr, function: str = "") -> str:
        """A `function` of it is found for the table, which is shorter than the rows that pick from it."""
        scope, symbol, indices = self._scope, symbol_of(entry), indices_of(entry)
        table, is_batched = scope.name(symbol), self._is_batched(entry)
        if function:
            table = f"{function}({table})"
        elif isinstance(entry, InverseEntry):
            table = scope.temporary(symbol, f"inverse_of({table})", f"{table}_inverse")
        elif isinstance(entry, LogDet):
            table = scope.temporary(symbol, f"log_det_of({table})", f"log_det_{table}")
        picks = [index for index in indices if not isinstance(index, Index)]
        own = [j for index in indices for j in free_indices(index)]
        if len(set(own)) == len(own) and not any(map(self._is_batched, picks)):
            for back, index in reversed(list(enumerate(reversed(indices), 1))):
                if index in picks:
                    labels = TensorPrinter(scope, free_indices(index))._position(index)
                    table = f"np.take({table}, {labels}, axis={-back})"
            return self._aligned(table, own, is_batched)

        def gathered(axes: list[Index]) -> str:
            positions = map(TensorPrinter(scope, axes)._position, indices)
            return f"entries_at({table}, {len(axes)}, {', '.join(positions)})"

        return self._own(entry, gathered)


class _Log(sp.Function):
    """A logarithm that is already in its stable form."""


def _summed(scope: Scope, expr: sp.Expr, axes: Sequence[Index]) -> str:
    parts = [_contraction(scope, scope.rewrite(term), axes) for term in flattened([Term(expr)])]
    return parts[0] if len(parts) == 1 else f"({' + '.join(parts)})"


def _contraction(scope: Scope, term: Term, axes: Sequence[Index]) -> str:
    # A label that picks among the rows brings in a sum over them, which no weight belongs to.
    weighted, term = term.summed if scope.weighted else (), _with_picks_arranged(scope, term)
    factors = [
        part
        for factor in sp.Mul.make_args(term.body)
        for part in ([factor.base] * 2 if factor.is_Pow and factor.exp == 2 else [factor])
    ]
    inside, outside = sp.sift(factors, lambda factor: bool(free_indices(factor)), binary=True)
    present = {index for factor in inside for index in free_indices(factor)}
    order = list(dict.fromkeys([*axes, *term.summed]))
    order.sort(key=lambda index: index.size != scope.rows)
    letters = dict(zip(order, ascii_letters[8:], strict=False))
    outside += [index.size for index in term.summed if index not in present]
    kept = [index for index in axes if index in present]
    if (source := _paired_lookups(scope, inside, term, kept)) is None:
        operands = [_operand(scope, factor, term, order) for factor in inside]
        rows = [index for index in weighted if index.size == scope.rows and index in present]
        operands += [(scope.name(WEIGHTS), [index]) for index in rows]
        spec = ",".join("".join(letters[index] for index in own) for _, own in operands)
        arguments = ", ".join(source for source, _ in operands)
        source = f'contract("{spec}->{"".join(letters[index] for index in kept)}", {arguments})' if operands else "1"
    printer = TensorPrinter(scope, axes)
    source = printer._aligned(source, kept, holds(sp.Tuple(*inside), scope.batched))
    source = f"filled({source}, {scope.shape(axes)})" if len(kept) < len(axes) else source
    return source if not outside else f"(({printer.doprint(sp.Mul(*outside))})*{source})"


def _operand(scope: Scope, factor: sp.Expr, term: Term, order: Sequence[Index]) -> tuple[str, list[Index]]:
    if isinstance(factor, Delta) and (pair := _indicator(factor)) and free_indices(pair[0])[0] in term.summed:
        (label, index), rows = pair, free_indices(pair[0])
        return f"OneHot({TensorPrinter(scope, rows)._position(label)}, {scope.length(index.size)})", [*rows, index]
    own = list(free_indices(factor))
    own = own if isinstance(factor, Entry) else [index for index in order if index in own]
    source = scope.array(factor, own)
    return scope.temporary(factor, source, "residual" if factor.is_Add else ""), own


def _indicator(delta: Delta) -> tuple[sp.Expr, Index] | None:
    """The label and the index of [label of i = j]."""
    for label, index in (delta.args, delta.args[::-1]):
        if isinstance(index, Index) and isinstance(label, Entry) and len(free_indices(label)) == 1:
            return label, index
    return None


def _with_picks_arranged(scope: Scope, term: Term) -> Term:
    """So that no array has both the rows and the copies that they pick among.

    A factor that holds a row looks its copy up. One that holds only the copy is computed for each copy, and not for
    each row.
    """
    factors, summed = list(sp.Mul.make_args(term.body)), list(term.summed)
    pairs = dict(pair for f in factors if isinstance(f, Delta) and (pair := _indicator(f)))
    labels = outermost(sp.Tuple(*(j for entry in term.body.atoms(Entry) for j in entry.indices)), Entry)
    for label in sorted({*labels, *pairs}, key=sp.default_sort_key):
        rows = free_indices(label)
        if len(rows) != 1 or rows[0] not in summed or not scope.names.is_label(label):
            continue
        index = pairs.get(label) or fresh_index(scope.names.count_of(label))
        for k, factor in enumerate(factors):
            if isinstance(factor, Delta) and label in factor.args:
                continue
            by_copy = factor.xreplace({label: index})
            factors[k] = factor.xreplace({index: label}) if by_copy.has(rows[0]) else by_copy
        if label not in pairs and any(factor.has(index) for factor in factors):
            factors.append(Delta(label, index))
            summed.append(index)
    return Term(sp.Mul(*factors), tuple(summed))


def _paired_lookups(scope: Scope, factors: Sequence[sp.Expr], term: Term, axes: Sequence[Index]) -> str | None:
    """The sum over k of a[g_i, k] b[h_i, k], without an array over both i and k."""
    if len(factors) != 2 or len(term.summed) != 1 or len(axes) != 1 or holds(term.body, scope.batched):
        return None
    parts = []
    for factor in factors:
        labels = [index for index in indices_of(factor) if isinstance(index, Entry) and free_indices(index) == (*axes,)]
        if (
            type(factor) is not Entry
            or len(factor.indices) != 2
            or len(labels) != 1
            or term.summed[0] not in factor.indices
        ):
            return None
        table = scope.name(factor.symbol) + (".T" if factor.indices[1] == labels[0] else "")
        parts += [table, TensorPrinter(scope, axes)._position(labels[0])]
    return f"paired_dot({', '.join(parts)})"
