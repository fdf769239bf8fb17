"""The information and the bound in written form: a matrix of numbers, of typical entries, or of blocks."""

from functools import cached_property

import sympy as sp
from sympy.matrices.expressions.matexpr import MatrixElement

from symgen.algebra.indexed import generic_indices
from symgen.algebra.matrices import Mat, is_column, product, shape_of, transpose, word
from symgen.algebra.matrix_calculus import gradient
from symgen.algebra.nodes import bottom_up
from symgen.derive.information.expectation_steps import written_mean
from symgen.model.model import Variable
from symgen.record.writer import Hats, Writer, in_full, matrix_product
from symgen.record.written import AsMatrix, Expected, MatrixSum, Named, Variance, Vec
from symgen.solve.information.bound import Bound, matrix_terms
from symgen.solve.information.form import Information, change_in, entry_of


class Forms:
    def __init__(self, write: Writer, information: Information, bound: Bound) -> None:
        self.write, self.information, self.bound, self.params = write, information, bound, write.model.params
        self.n = sp.Symbol(write.n.name, positive=True)
        """The sample size in the engine's expressions."""
        self.has_matrices = any(isinstance(variable.symbol, Mat) for variable in self.params)
        self.is_one_number = len(self.params) == 1 and not self.params[0].shape
        self.letter = sp.Symbol(write.names.kept("information", "cal_I", "cal_J", "cal_F"))
        self.sample_letter = sp.IndexedBase(self.letter.name)[write.n]
        taken = {variable.name for variable in write.model.variables}
        self.quantile = "z" if "z" not in taken else write.names.kept("quantile", "q", "c")
        self.name = write.call(self.letter, write.model.parameters)
        self.sample_name = write.call(self.sample_letter, write.model.parameters)
        self.claimed_means: dict[sp.Expr, sp.Expr] = {}
        """The expectations of one observation that the sheet's working uses, for the checker."""

    def expected(self, expr: sp.Expr, row: bool = False) -> sp.Expr:
        """E[expr] by name, for one observation or the i-th. Its meaning is its closed form."""
        write = self.write.row if row else self.write.plain
        self.claimed_means[expr] = value = self.information.expectations.of(expr)
        return Named(Expected(write(expr)), write(value))

    def variance(self, expr: sp.Expr, row: bool = False) -> sp.Expr:
        write, expectations = self.write.row if row else self.write.plain, self.information.expectations
        self.claimed_means[(expr - expectations.of(expr)) ** 2] = value = expectations.variance(expr)
        return Named(Variance(write(expr)), write(value))

    def over_sample(self, written: sp.Expr) -> sp.Expr:
        """The mean of a written number or matrix."""
        write = self.write
        if written.is_Matrix:
            return sp.MatMul(1 / write.n, MatrixSum(written, write.i, sp.S.One, write.n))
        return sp.Sum(written, write.rows) / write.n

    def mean(self, expr: sp.Expr, hats: Hats = ()) -> sp.Expr:
        """For an expression that may hold the sample size."""
        expr = bottom_up(expr, self._size_first) if expr.has(self.n) else expr
        return self.write.mean(expr, hats, bars=True).xreplace({sp.Symbol(self.n.name): self.write.n})

    def label(self, variable: Variable, side: int = 0) -> sp.Expr:
        """As a subscript."""
        return (
            sp.Symbol(variable.name) if isinstance(variable.symbol, Mat) else self.write.plain(entry_of(variable, side))
        )

    def block_name(self, first: Variable, second: Variable) -> sp.Expr:
        if len(self.params) == 1 and not first.indices:
            return self.name
        return sp.IndexedBase(self.letter.name)[self.label(first), self.label(second, 1)]

    def block(self, first: Variable, second: Variable, density: sp.Expr | None = None) -> sp.Expr:
        """Of one observation. What has no closed form is an integral against `density`, or against the formula."""
        mean = self.information.means[first, second]
        if not (isinstance(first.symbol, Mat) or isinstance(second.symbol, Mat)):
            return written_mean(self.write, mean, density)
        if mean.open == 0 and (found := self.of_form(mean.closed, first, second)) is not None:
            return found
        left, right = (self._column(gradient(self.information.log_density, v.symbol)) for v in (first, second))
        return AsMatrix(
            Expected(matrix_product(left, sp.Transpose(right))), _length(first, self), _length(second, self)
        )

    def sample_block(self, first: Variable, second: Variable) -> sp.Expr:
        write, block = self.write, self.block(first, second)
        if not write.model.given:
            return _times(write.n, block)
        if self.information.means[first, second].open == 0:
            summed = self.of_form(self.n * self.information.over_rows(first, second), first, second)
            if summed is not None:
                return summed
        rows = {write.plain(variable.symbol): write.row(variable.symbol) for variable in write.model.given}
        total = sp.Sum(Expected(block.args[0].args[0]) if isinstance(block, AsMatrix) else block, write.rows)
        return (
            AsMatrix(total.xreplace(rows), *block.shape) if isinstance(block, sp.MatrixExpr) else total.xreplace(rows)
        )

    def of_form(self, form: sp.Expr, first: Variable, second: Variable) -> sp.Expr | None:
        """The matrix of a bilinear form in the two changes. None where it is no sum of Kronecker products."""
        written = self.mean if form.has(self.n) else self.write.plain
        matrices = [side for side, v in enumerate((first, second)) if isinstance(v.symbol, Mat)]
        if not matrices:
            return written(form)
        if form == 0:
            return sp.ZeroMatrix(_length(first, self), _length(second, self))
        if len(matrices) == 1:
            column = self._column(gradient(form, change_in((first, second)[matrices[0]], matrices[0])))
            return sp.Transpose(column) if matrices[0] else column
        terms, blocks = matrix_terms(form, first, second), []
        for left, right, _ in terms or ():
            (a, lefts), (b, rights) = word(left), word(transpose(right))
            if shape_of(right) == (1, 1):
                blocks.append(written(left))
            else:
                pair = sp.KroneckerProduct(
                    *(outside(written(sp.Mul(*factors)))[1] for factors in (lefts, rights)), check=False
                )
                scales = (outside(written(sp.Mul(*factors)))[0] for factors in (lefts, rights))
                blocks.append(matrix_product(written(a * b), *scales, pair))
        return None if not terms else blocks[0] if len(blocks) == 1 else sp.MatAdd(*blocks)

    def joined(self, blocks: list[list[sp.Expr]]) -> sp.Basic:
        if not self.has_matrices:
            return sp.ImmutableMatrix(blocks)
        if len(blocks) == 1:
            return blocks[0][0]
        return sp.BlockMatrix([[b if b.is_Matrix else AsMatrix(b, sp.S.One, sp.S.One) for b in row] for row in blocks])

    def matrix(self, density: sp.Expr | None = None) -> sp.Basic:
        return self.joined([[self.block(a, b, density) for b in self.params] for a in self.params])

    @cached_property
    def sample_matrix(self) -> sp.Basic:
        return self.joined([[self.sample_block(a, b) for b in self.params] for a in self.params])

    @cached_property
    def bound_matrix(self) -> sp.Basic | None:
        """Where every parameter is a number or a vector, or has a typical entry."""
        bound, blocks = self.bound, {}
        for variable in self.params:
            if (variance := bound.variance(variable)) is None:
                return None
            blocks[variable, variable] = product(1 / self.n, variance)
        blocks |= {pair: entry / self.n for pair, entry in bound.entries.items()}
        return self.joined(
            [
                [self.mean(blocks[a, b]) if (a, b) in blocks else self.of_form(sp.S.Zero, a, b) for b in self.params]
                for a in self.params
            ]
        )

    def entry(self, variable: Variable, hats: Hats = ()) -> sp.Expr:
        """A typical number of the parameter."""
        whole = self.write.mean(variable.symbol, hats)
        return MatrixElement(whole, *self.places(variable)) if isinstance(variable.symbol, Mat) else whole

    def entry_bound(self, variable: Variable, hats: Hats = (), factor: sp.Expr = sp.S.One) -> sp.Expr | None:
        """The bound for that number from n observations, times the factor."""
        if variable not in self.bound.factors:
            variance = self.bound.variance(variable)
            return None if variance is None else self.mean(factor * variance / self.n, hats)
        (j, k), (left, right, _) = self.places(variable), self.bound.factors[variable]

        def element(matrix: sp.Expr, row: sp.Expr, column: sp.Expr) -> sp.Expr:
            scale, whole = outside(self.mean(matrix, hats))
            return (
                scale if isinstance(whole, sp.Identity) and row == column else scale * MatrixElement(whole, row, column)
            )

        value = element(left, j, j) * element(right, k, k)
        if variable.space.definite:
            value = sp.factor_terms(value + element(left, j, k) * element(right, j, k)) / 2
        return self.mean(factor / self.n, hats) * value

    def root(self, variance: sp.Expr) -> sp.Expr:
        """Of a written variance, with the squares of what is not negative taken out."""
        model = self.write.model
        scales = [v.symbol for v in model.params + model.known if v.symbol.is_nonnegative]
        positive = {self.write.mean(scale, hats) for scale in scales for hats in ((), model.parameters)} | {sp.pi}

        def is_square(f: sp.Expr) -> bool:
            base, power = f.as_base_exp()
            return base == sp.E or bool(power.is_even and (base in positive or (base.is_number and base.is_positive)))

        squares, rest = sp.sift(sp.Mul.make_args(variance), is_square, binary=True)
        above, below = sp.fraction(sp.Mul(*rest))
        root = (
            sp.sqrt(above) / sp.sqrt(below)
            if sp.sqrt(above).is_Integer
            else sp.Pow(above / below, sp.S.Half, evaluate=False)
        )
        return sp.Mul(*(square.base ** (square.exp / 2) for square in squares), root)

    def _size_first(self, node: sp.Expr) -> sp.Expr:
        """n - d, not -(d - n)."""
        for base, power in (factor.as_base_exp() for factor in node.args if node.is_Mul):
            if base.is_Add and power.is_odd and -self.n in base.args:
                return sp.Mul(-node / base**power, (-base) ** power)
        return node

    def places(self, variable: Variable) -> tuple[sp.Expr, sp.Expr]:
        """SymPy counts from 0."""
        j, *k = (self.write.plain(index) - 1 for index in generic_indices(variable.shape))
        return j, k[0] if k else sp.S.Zero

    def _column(self, grad: sp.Expr) -> sp.Expr:
        """With the entries of a matrix row by row."""
        written = self.mean if grad.has(self.n) else self.write.plain
        if grad.is_commutative:
            return AsMatrix(written(grad), sp.S.One, sp.S.One)
        if is_column(grad):
            return written(grad)
        scale, whole = outside(written(transpose(grad)))
        return matrix_product(scale, Vec(whole))


def as_result(written: sp.Basic) -> sp.Basic:
    """In SymPy's own nodes, as far as it has them."""
    numbers = [node for node in written.atoms(AsMatrix) if node.shape == (1, 1)]
    return in_full(written.xreplace({node: sp.ImmutableMatrix([[node.args[0]]]) for node in numbers}))


def _length(variable: Variable, forms: Forms) -> sp.Expr:
    return sp.Mul(*map(forms.write.plain, variable.shape)) if isinstance(variable.symbol, Mat) else sp.S.One


def outside(written: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
    """A matrix's scalar factor, and the rest."""
    scale, matrices = written.as_coeff_matrices() if isinstance(written, sp.MatMul) else (sp.S.One, [written])
    return scale, matrix_product(*matrices)


def _times(scale: sp.Expr, written: sp.Expr) -> sp.Expr:
    if isinstance(written, sp.ZeroMatrix):
        return written
    return matrix_product(scale, written) if isinstance(written, sp.MatrixExpr) else scale * written
