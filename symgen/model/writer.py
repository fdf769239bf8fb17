"""From the engine's means over anonymous rows to what a reader sees: the user's symbols, in sums over n."""

from collections.abc import Collection, Iterable
from itertools import chain, count

import sympy as sp

from symgen.algebra.nodes import Avg, Greatest, Least, Observed, Quantile, Slope, Statistic
from symgen.algebra.spaces import Space
from symgen.model.model import Model
from symgen.model.sheet import Decoration, Vocabulary
from symgen.model.steps import Line, line
from symgen.model.written import Call, Ordered, Partial, SampleMax, SampleMin, SampleQuantile, WholeNumbers


class Writer:
    """Writes one derivation's expressions, and owns every name that the engine brings in."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self._taken = {variable.name for variable in model.variables}
        self._public = {variable.symbol: variable.public for variable in model.variables}
        self._decorations: dict[str, Decoration] = {}
        self._marked: dict[tuple[str, str], sp.Symbol] = {}
        self.n = sp.Symbol(self.fresh("n", "N", "m"), integer=True)
        self._row_indices = [sp.Symbol(self.fresh("i", "t", "s"), integer=True)]
        self.f, self.likelihood, self.ell = (
            sp.Symbol(self.fresh(*names)) for names in (("f", "g", "h"), ("L", "Lambda"), ("ell", "l"))
        )
        self.profile = sp.Symbol(self.fresh(f"{self.ell.name}_p"))

    def fresh(self, *wishes: str) -> str:
        """The first of these names that nothing else has."""
        numbered = (f"{wishes[0]}_{k}" for k in count(1))
        name = next(name for name in chain(wishes, numbered) if name not in self._taken)
        self._taken.add(name)
        return name

    @property
    def i(self) -> sp.Symbol:
        return self._row_indices[0]

    @property
    def rows(self) -> tuple[sp.Symbol, int, sp.Symbol]:
        return self.i, 1, self.n

    @property
    def vocabulary(self) -> Vocabulary:
        observed = frozenset(variable.name for variable in self.model.columns)
        return Vocabulary(self.n.name, observed, dict(self._decorations))

    def row_range(self) -> Line:
        return line(self.i, "in", WholeNumbers(sp.S.One, self.n))

    def hat(self, parameter: sp.Symbol) -> sp.Symbol:
        return self._mark(parameter, "hat")

    def bar(self, column: sp.Symbol) -> sp.Symbol:
        return self._mark(column, "bar")

    def _mark(self, symbol: sp.Symbol, mark: str) -> sp.Symbol:
        if (symbol.name, mark) not in self._marked:
            name = self.fresh(f"{symbol.name}_{mark}")
            self._marked[symbol.name, mark] = sp.Symbol(name)
            self._decorations[name] = Decoration(symbol.name, "hat" if mark == "hat" else "bar")
        return self._marked[symbol.name, mark]

    def plain(self, expr: sp.Basic) -> sp.Basic:
        """For one unnumbered observation."""
        return self._write(expr, (), False, None)

    def row(self, expr: sp.Basic, hats: Collection[sp.Symbol] = ()) -> sp.Basic:
        """For the i-th observation."""
        return self._write(expr, hats, False, 0)

    def mean(self, expr: sp.Expr, hats: Collection[sp.Symbol] = (), bars: bool = False) -> sp.Expr:
        """With each mean as a sum over n, or as a bar where `bars` allows."""
        return self._write(expr, hats, bars, -1)

    def total(self, expr: sp.Expr, hats: Collection[sp.Symbol] = (), bars: bool = False) -> sp.Expr:
        """n times the expression, so that its means become sums."""
        return sp.Add(*(self._times_n(self.mean(term, hats, bars)) for term in sp.Add.make_args(expr)))

    def _times_n(self, term: sp.Expr) -> sp.Expr:
        factors = list(sp.Mul.make_args(term))
        for k, factor in enumerate(factors):
            if factor.is_Add and any(1 / self.n in sp.Mul.make_args(part) for part in factor.args):
                factors[k] = sp.Add(*(self.n * part for part in factor.args))
                return sp.Mul(*factors)
        return self.n * term

    def call(
        self, function: sp.Symbol, parameters: Iterable[sp.Symbol], hats: Collection[sp.Symbol] = ()
    ) -> sp.Expr:
        return Call(function, sp.Tuple(*(self.mean(symbol, hats) for symbol in parameters)), sp.Tuple())

    def partial(self, function: sp.Expr, *parameters: sp.Expr) -> sp.Expr:
        return Partial(function, *map(self.plain, parameters))

    def membership(self, element: sp.Basic, space: Space) -> Line:
        """`sigma > 0`, `0 <= p <= 1`, `x in {0, 1}`."""
        low, high = self.plain(space.low), self.plain(space.high)
        below, above = ("<" if is_open else "<=" for is_open in (space.low_open, space.high_open))
        if space.discrete:
            if space.step == 1 and high - low != 1:
                return line(element, "in", WholeNumbers(low, high))
            finite = (high - low).is_Integer and high - low < 8 * space.step
            return line(
                element,
                "in",
                sp.FiniteSet(*sp.Range(low, high + 1, space.step))
                if finite
                else sp.Range(low, high + space.step, space.step),
            )
        if low.is_infinite:
            return line(element, "in", sp.S.Reals) if high.is_infinite else line(element, above, high)
        if high.is_infinite:
            return line(element, below.replace("<", ">"), low)
        return line(low, below, element, above, high)

    def _row_index(self, depth: int) -> sp.Symbol:
        while len(self._row_indices) <= depth:
            self._row_indices.append(sp.Symbol(self.fresh("j", "l", "s", "t"), integer=True))
        return self._row_indices[depth]

    def _write(self, expr: sp.Basic, hats: Collection[sp.Symbol], bars: bool, depth: int | None) -> sp.Basic:
        """`depth` counts the sums around the expression, from 0."""
        if isinstance(expr, Observed) and depth is not None:
            return sp.IndexedBase(expr.name)[self._row_index(max(depth, 0))]
        if isinstance(expr, sp.Symbol):
            return self.hat(expr) if expr in hats else self._public.get(expr, sp.Symbol(expr.name))
        if isinstance(expr, Statistic):
            return self._statistic(expr, hats, bars, 0 if depth is None else depth + 1)
        if not expr.args:
            return expr
        args = [self._write(arg, hats, bars, depth) for arg in expr.args]
        if isinstance(expr, Slope):
            return _as_derivative(expr.function, args[1], args[2:])
        return expr.func(*args, evaluate=False) if isinstance(expr, sp.Max | sp.Min) else expr.func(*args)

    def _statistic(
        self, statistic: Statistic, hats: Collection[sp.Symbol], bars: bool, depth: int
    ) -> sp.Expr:
        body = statistic.body
        if isinstance(body, Observed):
            if isinstance(statistic, Avg) and bars:
                return self.bar(body)
            if isinstance(statistic, Least | Greatest):
                return Ordered(self._public[body], sp.S.One if isinstance(statistic, Least) else self.n)
        index = self._row_index(depth)
        args = [self._write(arg, hats, bars, depth) for arg in statistic.args]
        if isinstance(statistic, Avg):
            return sp.Sum(args[0], (index, 1, self.n)) / self.n
        return {Least: SampleMin, Greatest: SampleMax, Quantile: SampleQuantile}[type(statistic)](
            *args, index
        )


def _as_derivative(function: sp.FunctionClass, orders: sp.Tuple, args: list[sp.Basic]) -> sp.Expr:
    names = [
        arg if not order or (arg.is_Symbol and sum(other.has(arg) for other in args) == 1) else sp.Dummy("u")
        for arg, order in zip(args, orders, strict=True)
    ]
    slope = sp.Derivative(
        function(*names), *((name, order) for name, order in zip(names, orders, strict=True) if order)
    )
    moved = {name: arg for name, arg in zip(names, args, strict=True) if name != arg}
    return sp.Subs(slope, tuple(moved), tuple(moved.values())) if moved else slope
