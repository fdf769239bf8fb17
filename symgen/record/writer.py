"""From the engine's means over anonymous rows to what a reader sees: the user's symbols, in sums over n."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, cast

import sympy as sp
from sympy.matrices.expressions.matexpr import MatrixElement

from symgen.algebra.indexed import Binder, Delta, Entry, Holds, Index, Over, free_indices, generic_indices
from symgen.algebra.matrices import Det, Mat, Solved, Tr, shape_of
from symgen.algebra.nodes import (
    Avg,
    Greatest,
    Least,
    Observed,
    OpaqueDerivative,
    Part,
    Quantile,
    Statistic,
    mean_of,
    size,
    symbol_of,
    varies,
)
from symgen.algebra.predictor import ETA
from symgen.algebra.tails import Phi, without_phi
from symgen.algebra.textbook import in_deviations
from symgen.model.model import Constraint, FamilyModel
from symgen.record.namer import Mark, Namer
from symgen.record.pieces import (
    as_derivative,
    cancelling,
    matrix_node,
    matrix_product,
    one_column,
    selector,
    without_numbers,
)
from symgen.record.steps import Line, line
from symgen.record.written import (
    Call,
    Indicator,
    MatrixSum,
    Named,
    Ordered,
    Partial,
    SampleMax,
    SampleMin,
    SampleQuantile,
    Subscripted,
)

Hats = Collection[sp.Expr]
"""The parameters that stand for their estimates."""
Bars = bool | Literal["nested"]
"""Whether a plain mean is written with a bar: everywhere, nowhere, or only inside a sum over the rows."""


@dataclass(frozen=True)
class _Place:
    """Where in a formula an expression stands."""

    hats: frozenset[sp.Basic]
    bars: Bars
    row: sp.Symbol | None
    """The index of the row, inside a sum over rows."""
    letters: Mapping[sp.Basic, sp.Symbol] = field(default_factory=dict)
    """The indices in use."""


class Writer:
    """Writes one derivation's expressions."""

    def __init__(self, model: FamilyModel) -> None:
        self.model, self.family = model, model.family
        self.names = Namer(
            [*(v.name for v in model.variables), *model.family.names.values()], (v.name for v in model.columns)
        )
        for index in (index for v in model.params + model.columns + model.known for index in v.indices):
            self.names.free(index)
        self.n, self.i = self.names.n, self.names.i
        self._public = {symbol_of(variable.symbol): variable.public for variable in model.variables}
        self.f, self.likelihood, self.ell, self.lagrangian = (
            sp.Symbol(self.names.fresh(*names))
            for names in (("f", "g", "h"), ("L", "Lambda"), ("ell", "l"), ("cal_L",))
        )
        self.profile = sp.Symbol(self.names.fresh(f"{self.ell.name}_p"))
        self.multipliers: dict[Constraint, sp.Expr] = {
            constraint: Entry(
                sp.Symbol(self.names.fresh("lambda", "nu", "eta", "xi"), real=True), *free_indices(constraint.excess)
            )
            for constraint in model.constraints
        }
        """Each is the Lagrangian's multiplier over n, as the engine's objective is a mean."""
        self.counts: dict[tuple[str, ...], Line] = {}
        """What the counts written so far stand for, by the variables that they count."""
        self.bars: dict[tuple[str, ...], Line] = {}
        """Likewise for the means that have been written with a bar."""
        self.stacked: dict[str, str] = {}
        """By column, the name of the matrix that has a row for each of its values."""

    @cached_property
    def events(self) -> Line | None:
        """The name and the meaning of the number of rows that are not censored."""
        if getattr(self.family, "censoring", None) != "right":
            return None
        name = sp.Symbol(self.names.fresh("r", "D", "m"))
        return line(name, "=", sp.Sum(self.row(self.model.data[1].symbol), self.rows))

    @property
    def rows(self) -> tuple[sp.Symbol, int, sp.Symbol]:
        return self.i, 1, self.n

    def hat(self, parameter: sp.Expr) -> sp.Expr:
        return self.mean(parameter, [parameter])

    def marked(self, variable: sp.Expr, mark: Mark) -> sp.Expr:
        return self._variable(variable, self._place(variable, (), False, None), mark)

    def plain(self, expr: sp.Basic) -> sp.Basic:
        """For one unnumbered observation."""
        return self._write(expr, self._place(expr, (), False, None))

    def row(self, expr: sp.Basic, hats: Hats = (), bars: bool = False) -> sp.Basic:
        """For the i-th observation."""
        return self._write(expr, self._place(expr, hats, bars, self.i))

    def mean(self, expr: sp.Expr, hats: Hats = (), bars: bool = False) -> sp.Expr:
        """With each mean as a sum over n, or as a bar where `bars` allows."""
        return self._over_one_n(self._write(expr, self._place(expr, hats, bars, None)))

    def total(self, expr: sp.Expr, hats: Hats = (), bars: Bars = False) -> sp.Expr:
        """n times the expression, so that its means become sums."""
        return self._times_n(self._write(expr, self._place(expr, hats, bars, None)))

    def whole(self, variable: sp.Expr, hats: Hats = ()) -> sp.Basic:
        """An array without its indices."""
        written = self.mean(variable, hats)
        return written.base.label if isinstance(written, sp.Indexed) else written

    def call(self, function: sp.Expr, parameters: Iterable[sp.Expr], hats: Hats = ()) -> sp.Expr:
        return Call(function, sp.Tuple(*(self.whole(parameter, hats) for parameter in parameters)), sp.Tuple())

    def partial(self, function: sp.Expr, *parameters: sp.Expr) -> sp.Expr:
        return Partial(function, *map(self.plain, parameters))

    def zero(self, like: sp.Expr) -> sp.Expr:
        return sp.S.Zero if like.is_commutative else sp.ZeroMatrix(*map(self.plain, shape_of(like)))

    def _over_one_n(self, written: sp.Expr) -> sp.Expr:
        """(2 n_2 + n_1)/(2 n), for a sum of proportions."""
        if not written.is_Add or isinstance(written, sp.MatrixExpr):
            return written
        scaled = [self._in_counts(term) for term in written.args]
        if None in scaled:
            return written
        content, counts = sp.Add(*scaled).primitive()
        return sp.Mul(content, counts, 1 / self.n)

    def _in_counts(self, term: sp.Expr) -> sp.Expr | None:
        """n times a proportion, or times the root of a quadratic in proportions."""
        number, rest = term.as_coeff_Mul()
        if isinstance(self.n * rest, Named):
            return self.n * term
        if not (rest.is_Pow and rest.exp == sp.S.Half and rest.has(Named)):
            return None
        parts = [part.as_coeff_Mul() for part in sp.Add.make_args(rest.base)]
        squares = (c * (self._times_n(p.base) ** 2 if p.is_Pow and p.exp == 2 else self.n**2 * p) for c, p in parts)
        return number * sp.sqrt(sp.Add(*squares))

    def _times_n(self, written: sp.Expr) -> sp.Expr:
        if isinstance(written, sp.MatrixExpr):
            if isinstance(written, sp.MatAdd):
                return sp.MatAdd(*map(self._times_n, written.args))
            return matrix_product(self.n, written)
        if written.is_Add:
            return sp.Add(*map(self._times_n, written.args))
        factors = list(sp.Mul.make_args(written))
        for k, factor in enumerate(factors):
            if factor.is_Add and any(1 / self.n in sp.Mul.make_args(part) for part in factor.args):
                return sp.Mul(*factors[:k], self._times_n(factor), *factors[k + 1 :])
        return self.n * written

    def _place(self, expr: sp.Basic, hats: Hats, bars: Bars, row: sp.Symbol | None) -> _Place:
        letters = {index: self.names.free(index) for index in free_indices(expr)}
        return _Place(frozenset(map(symbol_of, hats)), bars, row, letters)

    def _write(self, expr: sp.Basic, place: _Place) -> sp.Basic:
        if isinstance(expr, sp.Symbol | Part):
            written = self._variable(expr, place, "hat" if symbol_of(expr) in place.hats else None)
            return written / self.n if symbol_of(expr) in map(symbol_of, self.multipliers.values()) else written
        if isinstance(expr, Index):
            return place.letters[expr]
        if isinstance(expr, Statistic):
            return self._statistic(expr, place)
        if isinstance(expr, Solved):
            return self._solved(expr, place)
        if isinstance(expr, Binder):
            return self._repeated(expr, place)
        if not expr.args:
            return expr
        if expr.is_Add and isinstance((rest := expr.xreplace(self.model.signs.identities)).as_coeff_Mul()[1], Avg):
            return self._write(rest, place)  # All the observations but one group's are the other group's.
        if expr.is_Add and place.bars and varies(expr) and len(expr.args) > 2:
            expr = in_deviations(expr)
        if (bell := self._bell(expr, place)) is not None:
            return bell
        args = [self._write(arg, place) for arg in self._upright(expr)]
        if isinstance(expr, OpaqueDerivative):
            return as_derivative(expr.function, args[1], args[2:])
        if isinstance(expr, Holds | Delta):
            if not varies(expr) and isinstance(expr, Delta):
                return sp.KroneckerDelta(*args)
            return Indicator(args[0] if isinstance(expr, Holds) else sp.Eq(*args, evaluate=False))
        if not expr.is_commutative and isinstance(expr, sp.Expr) or isinstance(expr, Tr | Det):
            return matrix_node(expr, args)
        if isinstance(expr, sp.Max | sp.Min):
            return expr.func(*map(self._over_one_n, args), evaluate=False)
        return cancelling(expr.func(*args), self.n) if expr.is_Mul or expr.is_Pow else expr.func(*args)

    def _upright(self, expr: sp.Basic) -> list[sp.Basic]:
        """The arguments, with a product's negative bracket of means turned round: -(m - Avg x) for Avg x - m."""
        args = list(expr.args)
        for k, factor in enumerate(expr.args if expr.is_Mul and expr.is_commutative else ()):
            if factor.is_Add and factor.has(Avg) and self.model.signs.of(factor, effort=0) == -1:
                args[k] = -factor
                args.append(sp.S.NegativeOne)
        return args

    def _bell(self, expr: sp.Basic, place: _Place) -> sp.Expr | None:
        """exp(-z^2/2) by the name of the derivative of Phi, in a model that has Phi(z)."""
        if not isinstance(expr, sp.exp):
            return None
        arguments = sorted((tail.args[0] for tail in self.model.log_density.atoms(Phi)), key=size)
        arguments += [ETA] if arguments else []
        for z in arguments:
            if (power := -2 * expr.args[0] / z**2) in (1, 2):
                shown, scale = self._write(z, place), sp.sqrt(2 * sp.pi)
                return (scale * Named(self.bell(shown), sp.exp(-(shown**2) / 2) / scale)) ** power
        return None

    def bell(self, z: sp.Expr) -> sp.Expr:
        return Call(sp.Symbol(self.names.kept("bell", "phi", "varphi")), sp.Tuple(z), sp.Tuple())

    def _variable(self, variable: sp.Expr, place: _Place, mark: Mark | None) -> sp.Expr:
        symbol = symbol_of(variable)
        name = self.names.marked(symbol.name, mark) if mark else symbol.name
        public = None if mark else self._public.get(symbol)
        rows = [place.row] if place.row is not None and isinstance(symbol, Observed) and not mark else []
        if isinstance(variable, Mat):
            own = sp.MatrixSymbol(name, *map(self.plain, shape_of(variable)))
            matrix = public if isinstance(public, sp.MatrixSymbol) else own
            return Subscripted(matrix, *rows) if rows else matrix
        indices = [*rows, *(self._write(index, place) for index in getattr(variable, "indices", ()))]
        if not indices:
            return public or sp.Symbol(name)
        return (public if isinstance(public, sp.IndexedBase) and not rows else sp.IndexedBase(name))[*indices]

    def _repeated(self, binder: Binder, place: _Place) -> sp.Expr:
        letter = self.names.bound(binder.index.size, [*place.letters.values(), place.row])
        body = self._write(binder.body, replace(place, letters={**place.letters, binder.index: letter}))
        limits = (letter, 1, self.plain(binder.index.size))
        if not isinstance(binder, Over):
            return sp.Product(body, limits)
        inside, outside = sp.sift(sp.Mul.make_args(body), lambda factor: factor.has(letter), binary=True)
        return sp.Mul(*outside, sp.Sum(sp.Mul(*inside), limits))

    def _solved(self, solved: Solved, place: _Place) -> sp.Expr:
        """An entry of the solution of the normal equations."""
        index = self._row_index(place)
        inner = replace(place, row=index, letters={**place.letters, solved: index})
        position, weight, target, *columns = (self._write(arg, inner) for arg in solved.args)
        row = one_column(columns)
        gram = MatrixSum(matrix_product(weight, row, sp.Transpose(row)), index, sp.S.One, self.n)
        moment = MatrixSum(matrix_product(weight * target, row), index, sp.S.One, self.n)
        if solved.is_commutative:
            return MatrixElement(sp.MatMul(sp.Inverse(gram), moment), position, 0)
        return sp.MatMul(selector(position[0], position[1], row.shape[0]), sp.Inverse(gram), moment)

    def _row_index(self, place: _Place) -> sp.Symbol:
        return self.i if place.row is None else self.names.bound(None, [*place.letters.values(), place.row])

    def _statistic(self, statistic: Statistic, place: _Place) -> sp.Expr:
        body = statistic.body
        is_column = isinstance(symbol_of(body), Observed) and all(
            isinstance(j, Index) for j in getattr(body, "indices", ())
        )
        if isinstance(statistic, Avg) and self.events and (count := self._in_events(body, self.events)) is not None:
            return count / self.n
        has_bar = isinstance(statistic, Avg) and (place.row is not None if place.bars == "nested" else place.bars)
        if has_bar and is_column:
            return self._bar(body, place)
        if has_bar and (grouped := _in_one_group(body, self.model)):
            return self._group_bar(*grouped, place) * self._statistic(Avg(grouped[1]), place)
        if isinstance(body, Observed) and isinstance(statistic, Least | Greatest):
            return Ordered(self._public[body], sp.S.One if isinstance(statistic, Least) else self.n)
        index = self._row_index(place)
        inner = replace(place, row=index, letters={**place.letters, statistic: index})
        args = [self._write(arg, inner) for arg in statistic.args]
        if not isinstance(statistic, Avg):
            return {Least: SampleMin, Greatest: SampleMax, Quantile: SampleQuantile}[type(statistic)](*args, index)
        # Outside the sum, the constant that naming the bell curve brought in cancels.
        scale, row = without_numbers(args[0]) if args[0].has(Call) else (sp.S.One, args[0])
        if not statistic.is_commutative:
            return matrix_product(scale / self.n, MatrixSum(row, index, sp.S.One, self.n))
        return scale * self._counted(body, sp.Sum(row, (index, 1, self.n)), place) / self.n

    def _in_events(self, body: sp.Expr, events: Line) -> sp.Expr | None:
        """The sum of the indicator of an event, or of its opposite."""
        flag, (name, total) = self.model.data[1].symbol, cast(tuple[sp.Symbol, sp.Sum], events.terms)
        if body in (flag, Holds(sp.Eq(flag, 1)), Holds(sp.Ne(flag, 0))):
            return Named(name, total)
        if body in (Holds(sp.Eq(flag, 0)), Holds(sp.Ne(flag, 1))):
            return Named(self.n - name, sp.Sum(1 - total.function, *total.limits))
        return None

    def _bar(self, column: sp.Expr, place: _Place) -> sp.Expr:
        typical = next((v.symbol for v in self.model.columns if v.name == column.name), column)
        self.bars[(column.name,)] = line(self.marked(typical, "bar"), "=", self.mean(mean_of(typical)))
        return self._variable(column, place, "bar")

    def _group_bar(self, column: sp.Expr, group: sp.Expr, place: _Place) -> sp.Expr:
        """The mean of a column within group j."""
        base, key = sp.IndexedBase(self.names.marked(column.name, "bar")), tuple[str, ...]()
        labels, index = group.args if isinstance(group, Delta) else group.args[0].args
        if isinstance(group, Delta):
            (typical,) = generic_indices([index.size])
            key, group = (column.name, labels.name), Delta(labels, typical)
        else:
            key, typical = (column.name, labels.name, str(index)), index
        self.bars[key] = line(base[self.plain(typical)], "=", self.mean(Avg(group * column) / Avg(group)))
        return base[self._write(index, place)]

    def _counted(self, body: sp.Expr, total: sp.Expr, place: _Place) -> sp.Expr:
        """n_j for the number of rows with x = j."""
        if isinstance(body, Holds) and isinstance(body.args[0], sp.Ne) and _cell(equal := Holds(~body.args[0])):
            return Named(self.n - self._counted(equal, total, place).args[0], total)
        cells = sorted(filter(None, map(_cell, sp.Mul.make_args(body))), key=lambda cell: self._column_order(cell[0]))
        if len(cells) != len(sp.Mul.make_args(body)):
            return total
        counted = tuple(variable.name for variable, _ in cells)
        if counted not in self.counts:
            self.counts[counted] = self._count_line(cells)
        base = sp.S(self.counts[counted].terms[0]).base
        labels = [*free_indices(cells[0][0]), *(label for _, label in cells)]
        return Named(base[*(self._write(label, place) for label in labels)], total)

    def _count_line(self, cells: list[tuple[sp.Expr, sp.Expr]]) -> Line:
        """n_j is the sum over the rows of [x_i = j]."""
        has_rival = any(len(other) == len(cells) for other in self.counts)
        name = self.names.fresh("m", "c") if has_rival else self.n.name
        axes = [self.plain(index) for index in free_indices(cells[0][0])]
        letters: list[sp.Symbol] = []
        tests = []
        for variable, label in cells:
            letters.append(self.names.bound(getattr(label, "size", None), [*letters, *axes]))
            tests.append(Indicator(sp.Eq(self.row(variable), letters[-1], evaluate=False)))
        return line(sp.IndexedBase(name)[*axes, *letters], "=", sp.Sum(sp.Mul(*tests), self.rows))

    def _column_order(self, variable: sp.Expr) -> int:
        return [other.name for other in self.model.given + self.model.data].index(variable.name)


def _in_one_group(body: sp.Expr, model: FamilyModel) -> tuple[sp.Expr, sp.Expr] | None:
    """The column and the indicator of y [g = j]."""
    factors = sorted(sp.Mul.make_args(body), key=lambda factor: isinstance(factor, Delta | Holds))
    match factors:
        case [Observed() as column, Delta(args=(Observed(), Index())) as group]:
            return column, group
        case [Observed() as column, Holds() as group] if cell := _cell(group):
            return (column, group) if cell[0] in [variable.symbol for variable in model.given] else None
    return None


def _cell(factor: sp.Expr) -> tuple[sp.Expr, sp.Expr] | None:
    """The variable and the label of an indicator such as [x = j]."""
    sides = factor.args[0].args if isinstance(factor, Holds) and isinstance(factor.args[0], sp.Eq) else factor.args
    if isinstance(factor, Delta) or (isinstance(factor, Holds) and len(sides) == 2 and sides[1].is_Integer):
        return (sides[0], sides[1]) if isinstance(symbol_of(sides[0]), Observed) else None
    return None


def in_full(written: sp.Basic) -> sp.Basic:
    """With what each name stands for."""
    return without_phi(written.xreplace({name: name.args[1] for name in written.atoms(Named)}))
