"""A linear predictor in matrix form, for the sheet: the design, the normal equations, and Newton's step."""

import sympy as sp

from symgen.algebra.calculus import derivative
from symgen.algebra.indexed import Entry
from symgen.algebra.matrices import Mat
from symgen.algebra.matrix_calculus import by_response, gradient
from symgen.algebra.nodes import size, varies
from symgen.algebra.predictor import ETA, Predictor, weight_and_target
from symgen.algebra.roots import invert
from symgen.algebra.spaces import Space
from symgen.algebra.tails import Phi
from symgen.algebra.tidy import tidy, upright
from symgen.record.steps import Evidence, Line, Prose, Step, equal, line, listing, say
from symgen.record.written import AsMatrix, InOrder, Iterate, Partial, Words
from symgen.solve.maximise.problem import EXISTENCE, SOLUTION, Problem


class Design:
    """The predictor of all the rows at once is X times a column of coefficients."""

    def __init__(self, problem: Problem, predictor: Predictor) -> None:
        self._problem, self._predictor, write = problem, predictor, problem.write
        self._parameters, names = predictor.parameters, write.names
        self._count = sp.Add(*(self._length(parameter) for parameter in self._parameters))
        self.matrix = sp.MatrixSymbol(names.kept("design", "X", "Z"), write.n, self._count)
        self._grad = derivative(predictor.log_density, ETA)
        self._curvature = tidy(derivative(self._grad, ETA), problem.signs)

    @property
    def eta(self) -> sp.Expr:
        write = self._problem.write
        return sp.IndexedBase(write.names.kept("predictor", "eta", "zeta", "xi"))[write.i]

    @property
    def predictor(self) -> Line:
        return line(self.eta, "=", self._problem.write.row(self._predictor.combination))

    def partial(self, order: int) -> sp.Expr:
        """Of a row's log-density, in the predictor."""
        return Partial(sp.log(self._density), *[self.eta] * order)

    @property
    def _density(self) -> sp.Expr:
        return sp.IndexedBase(self._problem.write.f.name)[self._problem.write.i]

    def curvature(self, sign: int = 1) -> sp.Expr:
        """Through Phi the factored form is the longer to read, whatever its size."""
        curvature = derivative(self._grad, ETA) if self._grad.has(Phi) else self._curvature
        return self._in_eta(sp.Add(*(sign * term for term in sp.Add.make_args(curvature))))

    def least_squares(self) -> Step:
        write, (target, weights) = self._problem.write, self._target_and_weights()
        weight, response = weight_and_target(self._predictor.log_density, self._problem.signs)
        parts = [self._rows(), say("{} has the entries {}", target, write.row(response))]
        parts += [say("{} is diagonal with the entries {}", matrix, write.row(weight)) for matrix in weights]
        x = self.matrix
        normal = line(sp.MatMul(x.T, *weights, x, self._coefficients(False)), "=", sp.MatMul(x.T, *weights, target))
        reason = say("They are linear. In matrix form, where {}:", listing(parts))
        return Step(SOLUTION, "least squares", reason, (normal, self.closed_form()), evidence=Evidence.PROVED)

    def closed_form(self) -> Line:
        x, (target, weights) = self.matrix, self._target_and_weights()
        solved = sp.MatMul(sp.Inverse(sp.MatMul(x.T, *weights, x)), x.T, *weights, target)
        return line(self._coefficients(True), "=", solved)

    def newton(self) -> list[Step]:
        write, x, coefficients = self._problem.write, self.matrix, self._coefficients(False)
        r = sp.MatrixSymbol(write.names.kept("slopes", "r", "u"), write.n, 1)
        d = sp.MatrixSymbol(write.names.kept("weights", "D", "V"), write.n, write.n)
        grad = self._grad if self._grad.has(Phi) else by_response(self._grad)
        entries: tuple[Line, ...] = (
            line(sp.IndexedBase(r.name)[write.i], "=", self.partial(1), "=", self._in_eta(grad)),
            line(sp.IndexedBase(d.name)[write.i, write.i], "=", -self.partial(2), "=", self.curvature(-1)),
        )
        words = say(
            "For the matrix form, write {}, and {} for that observation's density. Here {}, and the column {} and the "
            "diagonal matrix {} have the entries",
            self.predictor, self._density, self._rows(), r, d,
        )  # fmt: skip
        residual: sp.Expr = r
        if (mean := self._mean(grad)) is not None:
            words, entries, residual = self._by_mean(mean, d)
        name = coefficients
        joined: Prose = ()
        if len(self._parameters) > 1:
            name = sp.MatrixSymbol(write.names.kept("coefficients", "beta", "theta"), self._count, 1)
            joined = say(" in {}", line(name, "=", coefficients))
        t = sp.Symbol(write.names.kept("iteration", "t", "s"))
        before, after = (AsMatrix(Iterate(name, k), self._count, 1) for k in (t, t + 1))
        grads = (
            line(Partial(write.ell, name), "=", sp.MatMul(x.T, residual)),
            line(Partial(write.ell, name, sp.Transpose(name)), "=", sp.MatMul(-1, x.T, d, x)),
        )
        step = line(after, "=", sp.MatAdd(before, sp.MatMul(sp.Inverse(sp.MatMul(x.T, d, x)), x.T, residual)))
        repeat = ("Newton's method repeats this step, shortened whenever it would lower the likelihood:",)
        working = sp.MatAdd(sp.MatMul(x, before), sp.MatMul(sp.Inverse(d), residual))
        reweighted = say(
            "Where the weights {} are positive, the new value is the fit of {} on {} by least squares, with each "
            "square "
            "given its weight. Hence the method's name: iteratively reweighted least squares.",
            sp.IndexedBase(d.name)[write.i, write.i], working, x,
        )  # fmt: skip
        return [
            Step(SOLUTION, "row derivatives", words, entries, evidence=Evidence.PROVED),
            Step(
                SOLUTION, "hessian", say("The gradient and the Hessian{} are", joined), grads, evidence=Evidence.PROVED
            ),
            Step(SOLUTION, "newton", repeat, (step,)),
            Step(SOLUTION, "reweighted", reweighted),
        ]

    def _mean(self, grad: sp.Expr) -> sp.Expr | None:
        """The response's, where the score is the response less that: a score has mean zero."""
        model = self._problem.write.model
        mean = model.data[0].symbol - grad if len(model.data) == 1 and model.data[0].symbol.is_Symbol else None
        return mean if mean is not None and model.family.normalised and mean.free_symbols == {ETA} else None

    def _by_mean(self, mean: sp.Expr, d: sp.MatrixSymbol) -> tuple[Prose, tuple[Line, ...], sp.Expr]:
        write, (y,) = self._problem.write, self._problem.write.model.data
        letter = write.names.kept("fitted mean", *(["p"] if y.space.high == 1 else []), "mu", "m")
        own, mark = sp.IndexedBase(letter)[write.i], sp.Dummy(positive=True)
        signs = self._problem.signs.assuming({mark: Space(y.space.low, y.space.high)})
        inverse = invert(mean, mark, ETA, self._problem.signs)
        short = (
            [] if inverse is None else [tidy(sp.cancel(-self._curvature.xreplace({ETA: inverse})), self._problem.signs)]
        )
        weights = [
            upright(sp.factor(form), signs).xreplace({mark: own})
            for form in short
            if size(form) < size(self._curvature)
        ]
        lines = (
            line(own, "=", self._in_eta(mean)),
            line(self.partial(1), "=", InOrder(write.row(y.symbol), -own)),
            equal(sp.IndexedBase(d.name)[write.i, write.i], -self.partial(2), self.curvature(-1), *weights),
        )
        words = say(
            "For the matrix form, write {}, {} for the mean of {}, and {} for its density. Here {}, and {} is "
            "diagonal:",
            self.predictor, own, write.row(y.symbol), self._density, self._rows(), d,
        )  # fmt: skip
        columns = [sp.MatrixSymbol(name, write.n, 1) for name in (y.name, letter)]
        return words, lines, sp.MatAdd(columns[0], -columns[1])

    def existence(self, is_quadratic: bool) -> Step:
        gram = sp.MatMul(self.matrix.T, self.matrix)
        reason = say("The columns of {} must be linearly independent, or many values fit equally well.", self.matrix)
        if not is_quadratic:
            is_discrete = all(variable.space.discrete for variable in self._problem.write.model.data)
            example = ", as when a combination of the covariates separates the outcomes" if is_discrete else ""
            reason += (f" And no estimate exists if the likelihood keeps rising as the coefficients grow{example}.",)
        condition = line(sp.Determinant(gram), ">", 0)
        return Step(EXISTENCE, "full rank", reason, conditions=(condition,), evidence=Evidence.PROVED)

    def _length(self, parameter: sp.Expr) -> sp.Expr:
        shape = next(v.shape for v in self._problem.write.model.params if v.symbol == parameter)
        return self._problem.write.plain(sp.Mul(*shape))

    def _in_eta(self, row: sp.Expr) -> sp.Expr:
        problem = self._problem
        return problem.write.row(row, problem.named).xreplace({sp.Symbol(ETA.name): self.eta})

    def _coefficients(self, hats: bool) -> sp.Expr:
        write, blocks = self._problem.write, []
        for parameter in self._parameters:
            shown = write.whole(parameter, self._parameters if hats else ())
            is_array = isinstance(parameter, Entry | Mat)
            blocks.append(sp.MatrixSymbol(shown.name, self._length(parameter), 1) if is_array else shown)
        if len(blocks) == 1 and isinstance(blocks[0], sp.MatrixSymbol):
            return blocks[0]
        return AsMatrix(sp.ImmutableMatrix([[block] for block in blocks]), self._count, 1)

    def _rows(self) -> Prose:
        write, parts = self._problem.write, []
        for parameter in self._parameters:
            column = write.row(gradient(self._predictor.combination, parameter))
            if isinstance(parameter, Entry):
                letter = write.plain(parameter.indices[0])
                ends = (column.xreplace({letter: end}) for end in (sp.S.One, self._length(parameter)))
                parts += [next(ends), Words("…"), next(ends)]
            else:
                parts.append(sp.Transpose(column) if isinstance(parameter, Mat) else column)
        return say("{} has the rows {}", self.matrix, sp.Tuple(*parts) if parts[1:] else parts[0])

    def _target_and_weights(self) -> tuple[sp.Expr, list[sp.Expr]]:
        write = self._problem.write
        _, response = weight_and_target(self._predictor.log_density, self._problem.signs)
        name = response.name if response.is_Symbol else write.names.kept("target", "u", "v")
        weights = (
            [sp.MatrixSymbol(write.names.kept("weights", "D", "V"), write.n, write.n)]
            if varies(self._curvature)
            else []
        )
        return sp.MatrixSymbol(name, write.n, 1), weights
