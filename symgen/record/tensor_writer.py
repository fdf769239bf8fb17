"""From sums of entries to what a reader sees: vectors and matrices where they serve, and subscripts where not."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import chain, combinations, count
from typing import Any

import sympy as sp
from sympy.matrices.expressions.matexpr import MatrixElement

from symgen.algebra.indexed import Across, Delta, Entry, Holds, Index, Over, free_indices, substituted
from symgen.algebra.nodes import symbol_of
from symgen.algebra.tensors import (
    Before,
    InverseEntry,
    LogDet,
    LogStep,
    Symmetric,
    Term,
    at_indices,
    indices_of,
    occurrences,
    terms_of,
    total,
)
from symgen.model.joint import FIRST, LATER, Joint
from symgen.record.arrays import ABSCISSAS, ArrayNames, Moment
from symgen.record.matrix_form import Link, NoMatrixForm, chained
from symgen.record.namer import Namer
from symgen.record.pieces import matrix_product
from symgen.record.steps import Line, line
from symgen.record.tidying import (
    last_values,
    ruling_out,
    with_data_leading,
    with_factorials,
    with_fractions_outside,
    with_logs_joined,
    written_out,
)
from symgen.record.written import (
    AsMatrix,
    Covariance,
    Expected,
    Given,
    Indicator,
    MatrixSum,
    Named,
    Subscripted,
    Variance,
)

Letters = Mapping[Index, sp.Expr]
"""The indices that are written as subscripts. Any other runs along a vector or a matrix."""
_ALPHABET = ("j", "l", "k", "s", "v", "w", "c", "e", "b", "a")


class TensorWriter:
    stacked: dict[str, str] = {}
    bars: dict[Any, Line] = {}

    def __init__(self, joint: Joint, arrays: ArrayNames) -> None:
        self.family, self.joint, self.arrays = joint.graph, joint, arrays
        observed = [node.name for node in joint.having("data", "given")]
        self.names = Namer([*arrays.taken, *joint.graph.names.values()], observed, joint.rows.name)
        self.n, self.i = self.names.n, self.names.i
        plates = {size for node in joint.nodes.values() for size in node.sizes[: node.plates]}
        plates |= {node.space.high for node in joint.nodes.values() if node.space.categorical}
        matrices = [node for node in joint.nodes.values() if isinstance(node.public, sp.MatrixSymbol)]
        self._vector_sizes = {size for node in matrices for size in node.sizes[node.plates :]} - plates
        self._letters: list[sp.Symbol] = []
        self._counts = {node.symbol for node in joint.nodes.values() if node.space.discrete}
        self._observed = [node.entry for node in joint.having("data")]
        self._usual = {joint.rows: self.i}
        for size in sorted(joint.sizes, key=lambda size: size not in plates):
            self._usual.setdefault(size, self._letter(size, self._usual.values()))
        self.spelt_out: dict[sp.Basic, sp.Basic] = {}
        """The normalising constants that a sheet has not named."""
        self.expansions: dict[sp.Symbol, sp.Expr] = {}
        """Matrices to write out where they are inverted, with the values of their typical entries."""

    @cached_property
    def binary(self) -> set[sp.Symbol]:
        """The arrays of the probabilities of 0 and 1, where there is no chain, and only a plain log 0 rules one out.

        They are written through the mean.
        """
        chances = {symbol: own.of for symbol, own in self.arrays.moments.items() if own.kind == "probability"}
        chained = {symbol_of(of[0]) for of in chances.values() if of[2:]}
        return {
            symbol
            for symbol, (entry, value, *_) in chances.items()
            if (last := self.arrays.typical[symbol].indices[-1]).size == 2
            and value == last - 1
            and symbol_of(entry) not in chained
            and self._is_finite_at_both(entry)
            and self.arrays.typical[symbol].indices[:-1] == indices_of(entry)
        }

    @contextmanager
    def along(self, indices: Sequence[Index]) -> Iterator[None]:
        """Write vectors along these axes too, as for the copies of a variable that are jointly normal."""
        usual = self._vector_sizes
        self._vector_sizes = usual | {index.size for index in indices}
        try:
            yield
        finally:
            self._vector_sizes = usual

    def size(self, size: sp.Expr) -> sp.Expr:
        return self.n if size == self.joint.rows else sp.Symbol(size.name) if size.is_Symbol else size

    def letters_for(self, indices: Sequence[Index], letters: Letters | None = None) -> dict[Index, sp.Expr]:
        found = dict(letters or {})
        for index in (index for index in indices if index not in found):
            found[index] = self._letter(index.size, found.values())
        return found

    def _letter(self, size: sp.Expr, in_use: Any) -> sp.Symbol:
        if size in self._usual and self._usual[size] not in in_use:
            return self._usual[size]
        for k in count():
            if k == len(self._letters):
                self._letters.append(sp.Symbol(self.names.fresh(*_ALPHABET), integer=True))
            if self._letters[k] not in in_use and self._letters[k] not in self._usual.values():
                break
        return self._letters[k]

    def _choices(self, indices: Sequence[Index], letters: Letters) -> Iterator[dict[Index, sp.Expr]]:
        """As few subscripts as may do, and then more."""
        sizes = sorted({index.size for index in indices} & self._vector_sizes, key=str)
        for spelt in chain.from_iterable(combinations(sizes, k) for k in range(len(sizes) + 1)):
            yield self.letters_for([j for j in indices if j.size in spelt or j.size not in sizes], letters)

    def together(
        self, *exprs: sp.Expr, axes: Sequence[Index] | None = None, letters: Letters | None = None
    ) -> list[Any]:
        """Expressions over the same free indices, as vectors or matrices if all of them can be."""
        axes = free_indices(sp.Tuple(*exprs)) if axes is None else axes
        for choice in self._choices(axes, letters or {}):
            if len(free := [index for index in axes if index not in choice]) <= 2:
                with suppress(NoMatrixForm):
                    return [self._sum(expr, free, choice) for expr in exprs]
        raise AssertionError("With every index a subscript, anything can be written.")

    def plain(self, expr: sp.Expr) -> Any:
        return self.together(expr)[0]

    def equation(self, name: sp.Expr, *values: sp.Expr) -> Line:
        first, *rest = self.together(name, *values, axes=free_indices(sp.Tuple(name, *values)))
        return line(first, *chain.from_iterable(("=", value) for value in rest))

    def hat(self, written: sp.Basic, name: str) -> Any:
        """The written form of a parameter or of one of its entries, with a hat."""
        marked = self.names.marked(name, "hat")
        if isinstance(written, sp.Indexed):
            return sp.IndexedBase(marked)[written.indices]
        if isinstance(written, Subscripted):
            return Subscripted(self.hat(written.args[0], name), *written.args[1:])
        return sp.MatrixSymbol(marked, *written.shape) if written.is_Matrix else sp.Symbol(marked)

    def _is_finite_at_both(self, entry: sp.Expr) -> bool:
        def is_rest(term: Term) -> bool:
            own = (log for each in occurrences(term.body, entry) for log in ruling_out(each))
            return not any(log in sp.Mul.make_args(term.body) for log in own)

        rest = total(filter(is_rest, terms_of(self.joint.log_density)))
        return not any(substituted(rest, {entry: end}).has(sp.zoo, sp.nan) for end in sp.S((0, 1)))

    def _sum(self, expr: sp.Expr, free: Sequence[Index], letters: Letters) -> Any:
        terms = [
            self._term(term, free, letters)
            for term in written_out(with_factorials(sp.S(expr), self._counts), self.binary)
        ]
        if not free:
            return with_logs_joined(sp.Add(*terms))
        if not terms:
            return sp.ZeroMatrix(*[*(self.size(index.size) for index in free), 1][:2])
        return sp.MatAdd(*terms) if terms[1:] else terms[0]

    def _term(self, term: Term, free: Sequence[Index], letters: Letters) -> Any:
        own = [index for index in term.summed if index.size != ABSCISSAS]
        own.sort(key=lambda index: index.size != self.joint.rows)
        for choice in self._choices(own, letters):
            with suppress(NoMatrixForm):
                return self._product(term, [index for index in own if index in choice], free, choice)
        raise NoMatrixForm

    def _product(self, term: Term, summed: list[Index], free: Sequence[Index], letters: dict[Index, sp.Expr]) -> Any:
        body, lows, highs = term.body, dict.fromkeys(summed, sp.S.One), {j: self.size(j.size) for j in summed}
        for factor, (index, last) in last_values(body).items():
            if index in summed and factor in sp.Mul.make_args(body):
                body, highs[index] = body / factor, highs[index] - index.size + last
        for index in list(summed):
            if Entry(LATER, index) in sp.Mul.make_args(body):
                body, lows[index] = body / Entry(LATER, index), sp.S(2)
            elif Entry(FIRST, index) in sp.Mul.make_args(body):
                body, letters[index] = body / Entry(FIRST, index), sp.S.One
                summed.remove(index)
        factors, numbers, links = with_fractions_outside(with_data_leading(body, self._observed)), [], []
        points = [index for index in term.summed if index.size == ABSCISSAS]
        is_nested = any(sum(map(factor.has, points)) > 1 for factor in factors)
        for own in [points] if is_nested else [[point] for point in points]:
            inside, factors = sp.sift(factors, lambda factor: factor.has(*own), binary=True)  # noqa: B023
            numbers.append(self._by_quadrature(inside, own, letters))
        for factor in factors:
            # A factor outside a sum may use that sum's letter for one of its own.
            around = {index: letter for index, letter in letters.items() if index not in summed or factor.has(index)}
            if all(index in letters for index in free_indices(factor)):
                numbers.append(self._number(factor, around))
            else:
                links += self._links(factor, around)
        closed, matrices = chained(links, free)
        numbers += closed
        for index in reversed(summed):
            letter, high = letters[index], highs[index]
            inside, numbers = sp.sift(numbers, lambda number: letter in number.free_symbols, binary=True)  # noqa: B023
            if span := [k for k, matrix in enumerate(matrices) if letter in matrix.free_symbols]:
                middle = matrix_product(*inside, *matrices[span[0] : span[-1] + 1])
                matrices[span[0] : span[-1] + 1] = [MatrixSum(middle, letter, lows[index], high)]
            else:
                numbers.append(
                    sp.Sum(sp.Mul(*inside), (letter, lows[index], high)) if inside else high - lows[index] + 1
                )
        return matrix_product(*numbers, *matrices) if free else sp.Mul(*numbers)

    def _links(self, factor: sp.Expr, letters: Letters) -> list[Link]:
        base, power = factor.as_base_exp()
        own = tuple(index for index in free_indices(factor) if index not in letters)
        if isinstance(factor, Delta) and set(factor.args) == set(own):
            return [Link(sp.Identity(self.size(own[0].size)), own, True)]
        if isinstance(factor, Delta) and own[0].size.is_Integer and own[0] in factor.args:
            (place,) = set(factor.args) - {own[0]}
            if place.is_Integer:
                return [Link(sp.ImmutableMatrix(sp.eye(own[0].size)[:, place - 1]), own)]
        if isinstance(base, Entry) and power in (1, 2, -1):
            own = tuple(index for index in base.indices if isinstance(index, Index) and index not in letters)
            if (
                len(own) > 2 - (power == -1)
                or base.indices[len(base.indices) - len(own) :] != own
                or isinstance(base, LogDet)
                or not set(free_indices(base)) <= {*own, *letters}
            ):
                raise NoMatrixForm
            link = Link(self._array(base, own, letters), own, isinstance(base, Symmetric), power == -1)
        elif (base.is_Add or isinstance(base, Over)) and power in (1, 2) and len(own) <= 2:
            link = Link(self._sum(base, own, letters), own)
        else:
            raise NoMatrixForm
        return [link] * abs(int(power))

    def _array(self, entry: sp.Expr, own: Sequence[Index], letters: Letters) -> Any:
        """The number, vector or matrix along the last indices of an entry, which are `own`."""
        symbol, indices = symbol_of(entry), indices_of(entry)
        if isinstance(entry, InverseEntry) and len(own) < 2:
            if own:
                raise NoMatrixForm
            axes = [Index(self.arrays.typical[symbol].indices[-1].size, sp.Integer(-k)) for k in (101, 102)]
            whole = self._array(InverseEntry(symbol, *indices[:-2], *axes), sorted(axes, key=lambda j: j.slot), letters)
            return MatrixElement(whole, *(self._number(index, letters) - 1 for index in indices[-2:]))
        if isinstance(entry, InverseEntry):
            if symbol in self.expansions:
                value = at_indices(self.expansions[symbol], self.arrays.typical[symbol].indices, indices)
                return sp.Inverse(self._sum(value, own, letters))
            return sp.Inverse(self._array(Symmetric(*entry.args), own, letters))
        if isinstance(entry, Symmetric) and len(own) == 1:
            raise NoMatrixForm
        moment = self.arrays.moments.get(symbol)
        if moment and moment.kind == "value":
            return self._array(self._statistics(moment, entry)[0], own, letters)
        subscripts = [self._number(index, letters) for index in indices[: len(indices) - len(own)]]
        shape = [*(self.size(index.size) for index in own), sp.S.One][:2]
        if own:
            plain = sp.MatrixSymbol(symbol.name, *shape)
            plain = Subscripted(plain, *subscripts) if subscripts else plain
        else:
            plain = sp.IndexedBase(symbol.name)[*subscripts] if subscripts else sp.Symbol(symbol.name)
        if moment and symbol in self.binary and indices[-1] == 2:
            return Named(Expected(self._number(self._statistics(moment, entry)[0], letters)), plain)
        if moment is None or moment.kind in ("probability", "points", "weights"):
            return plain
        named = Named(self._meaning(moment, entry, own, letters), plain)
        return AsMatrix(named, *shape) if own else named

    def _statistics(self, moment: Moment, entry: sp.Expr) -> list[sp.Expr]:
        typical = indices_of(self.arrays.typical[symbol_of(entry)])
        return [at_indices(statistic, typical, indices_of(entry)) for statistic in moment.of]

    def _meaning(self, moment: Moment, entry: sp.Expr, own: Sequence[Index], letters: Letters) -> sp.Expr:
        """E[z_i], for the array that holds it. Where that is the same for every copy, it has no subscript."""
        typical, indices = indices_of(self.arrays.typical[symbol_of(entry)]), indices_of(entry)
        subscripts = [self._number(index, letters) for index in indices[: len(indices) - len(own)]]
        if moment.kind in ("log_total", "entropy"):
            if own:
                raise NoMatrixForm
            letter, owner = "H" if moment.kind == "entropy" else "Z", symbol_of(moment.of[0]).name
            name = self.names.kept(symbol_of(entry), f"{letter}_{owner}")
            self.names.belongs(name, letter, owner)
            shown = sp.IndexedBase(name)[*subscripts] if subscripts else sp.Symbol(name)
            return shown if moment.kind == "entropy" else sp.log(shown)
        statistics = self._statistics(moment, entry)
        if moment.kind == "covariance":
            statistics = [statistics[0], statistics[-1]]
            if (
                len(indices) >= 2
                and typical[-1] not in indices_of(moment.of[0])
                and typical[-1].size == typical[-2].size
            ):
                statistics[1] = statistics[1].func(*statistics[1].args[:-1], indices[-1])
        absent = set(free_indices(sp.Tuple(*moment.of))) - set(typical)
        inner = {**letters, **{index: _NO_SUBSCRIPT for index in absent if index not in indices}}
        parts = []
        for statistic in statistics:
            free = [index for index in free_indices(statistic) if index not in inner]
            if free and not isinstance(statistic, Entry):
                raise NoMatrixForm
            free = [index for index in indices_of(statistic) if index in free]  # A trace has one twice.
            parts.append(
                _without_blanks(self._array(statistic, free, inner) if free else self._number(statistic, inner))
            )
        if moment.kind == "covariance":
            parts = [sp.Tuple(*parts)] if not own or moment.of[1:] else parts[:1]
        for index, label in moment.given:
            value = indices[typical.index(index)] if index in typical else None
            if value is not None:
                label = at_indices(label, typical, indices)
                inner |= {j: _NO_SUBSCRIPT for j in free_indices(label) if j not in inner}
                event = _without_blanks(self._number(label, inner))
                parts = [
                    Given(
                        parts[0], event if value == label else sp.Eq(event, self._number(value, inner), evaluate=False)
                    )
                ]
        return {"mean": Expected, "variance": Variance, "covariance": Covariance}[moment.kind](parts[0])

    def _by_quadrature(self, factors: Sequence[sp.Expr], points: Sequence[Index], letters: Letters) -> sp.Expr:
        entries = [entry for entry in sp.Tuple(*factors).atoms(Entry) if set(points) & set(entry.indices)]
        weights = [entry for entry in entries if self.arrays.moments[entry.symbol].kind == "weights"]
        values = {e: self._statistics(self.arrays.moments[e.symbol], e)[0] for e in entries if e not in weights}
        if not set(free_indices(sp.Tuple(*factors))) <= {*letters, *points}:
            raise NoMatrixForm
        inner = self.letters_for(points, letters)
        limits = [(inner[weight.indices[0]], 1, sp.Symbol(f"#{weight.name}")) for weight in weights]
        shown = self._number((sp.Mul(*factors) / sp.Mul(*weights)).xreplace(values), letters)
        return Named(Expected(shown), sp.Sum(self._number(sp.Mul(*factors), inner), *limits))

    def _number(self, expr: sp.Expr, letters: Letters) -> Any:
        if isinstance(expr, Index):
            return letters[expr]
        if isinstance(expr, Before):
            return self._number(expr.args[0], letters) - 1
        if isinstance(expr, Entry) and expr.symbol in (FIRST, LATER):
            row = self._number(expr.indices[0], letters)
            return Indicator(sp.Eq(row, 1, evaluate=False) if expr.symbol == FIRST else sp.Gt(row, 1, evaluate=False))
        if isinstance(expr, LogDet):
            axes = [Index(self.arrays.typical[expr.symbol].indices[-1].size, sp.Integer(-k)) for k in (102, 101)]
            return sp.log(sp.Determinant(self._array(Symmetric(*expr.args, *axes), axes, letters)))
        if isinstance(expr, Entry | sp.Symbol):
            return self.size(expr) if expr in self.joint.sizes else self._array(expr, (), letters)
        if isinstance(expr, Over) or (expr.is_Add and expr.has(Over)):
            return self._sum(expr, (), letters)
        if isinstance(expr, Across):
            body, index = expr.opened()
            inner = self.letters_for([index], letters)
            return sp.Product(self._number(body, inner), (inner[index], 1, self.size(index.size)))
        args = [self._number(arg, letters) for arg in expr.args]
        if isinstance(expr, Delta):
            sides = sorted(args, key=lambda side: (not isinstance(side, sp.Indexed), side.is_Integer))
            return Indicator(sp.Eq(*sides, evaluate=False))
        if isinstance(expr, LogStep | Holds):
            return (
                Indicator(args[0]) if isinstance(expr, Holds) else sp.log(Indicator(sp.Ge(args[0], 0, evaluate=False)))
            )
        return (
            expr.func(*args, evaluate=False)
            if isinstance(expr, sp.Max | sp.Min)
            else expr.func(*args)
            if args
            else expr
        )


_NO_SUBSCRIPT = sp.Symbol("#any", integer=True)


def _without_blanks(written: sp.Basic) -> Any:
    def rule(node: sp.Basic) -> sp.Basic:
        kept = [index for index in node.args[1:] if index != _NO_SUBSCRIPT]
        return node.func(node.args[0], *kept) if kept else getattr(node.args[0], "label", node.args[0])

    return written.replace(lambda node: isinstance(node, sp.Indexed | Subscripted) and _NO_SUBSCRIPT in node.args, rule)
