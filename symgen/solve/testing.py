"""The likelihood-ratio, Wald and score statistics, in terms of the two estimates."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import sympy as sp

from symgen.algebra.averages import is_inside, open_averages, reaverage
from symgen.algebra.indexed import Entry, Over, over_all, substituted
from symgen.algebra.matrices import Mat, Solved, is_column, normal
from symgen.algebra.nodes import Avg, Statistic, holds, outermost, size
from symgen.algebra.signs import MAX_SIZE
from symgen.algebra.simplifying import simplified
from symgen.algebra.tidy import collected, factored, multiplied_out, shortest, tidy
from symgen.solve.information.bound import Bound, delta_method
from symgen.solve.information.form import Information, axes_of, change_in
from symgen.solve.maximise.maximum import Maximum
from symgen.solve.maximise.mean_equations import solved_for_means
from symgen.solve.maximise.problem import mean_score

MAX_PLAIN = 5
"""The size of the largest estimate that is written out in place of its hat."""


def _upright_log(argument: sp.Expr) -> sp.Expr:
    above, below = sp.fraction(sp.together(argument))
    return -sp.log(below) if above == 1 else sp.log(above / below)


class TestStatistics:
    """Each is divided by n. A parameter stands for its estimate, and `point` has its value under the null hypothesis.

    `null` has the tested parameters. `vanishes` tells whether an expression is zero at the estimates of trial samples.
    """

    def __init__(
        self,
        maximum: Maximum,
        null: Mapping[sp.Expr, sp.Expr],
        point: Mapping[sp.Expr, sp.Expr],
        restricted: Sequence[sp.Expr],
        vanishes: Callable[[sp.Expr], bool],
    ) -> None:
        self._maximum, self._model, self._vanishes = maximum, maximum.recipe.model, vanishes
        self.null, self.point, self._restricted = null, point, restricted
        spaces = {point[v.symbol]: v.space for v in self._model.params if v.symbol not in null}
        self._signs = self._model.signs.assuming(spaces)
        self.is_scalar = all(parameter.is_Symbol for parameter in self._model.parameters)
        self.errors = [p - (value if p.is_Symbol else point[p]) for p, value in null.items()]
        """What the hypothesis holds at zero."""

    def at_null(self, expr: sp.Expr) -> sp.Expr:
        masks = {mean: sp.Dummy() for mean in outermost(expr, Statistic) if not holds(mean, self._model.parameters)}
        moved = substituted(expr.xreplace(masks) if self.is_scalar else expr, self.point)
        return normal(moved.xreplace({mask: mean for mean, mask in masks.items()}))

    def plain(self, expr: sp.Expr) -> sp.Expr:
        """With each short estimate, such as a mean, written out."""
        estimates, hats = self._maximum.estimates, self._model.parameters
        short = {p: v for p, v in estimates.items() if size(v) <= MAX_PLAIN and not (holds(v, hats) or v.has(Solved))}
        means = {p: value for p, value in short.items() if isinstance(value, Statistic)}
        forms = (substituted(expr, own).replace(sp.log, _upright_log) for own in (short, means))
        return min(
            forms, key=lambda form: size(form.xreplace({mean: sp.Dummy() for mean in outermost(form, Statistic)}))
        )

    def maxima(self) -> tuple[sp.Expr, sp.Expr]:
        """The mean log-likelihood at the estimate, and at the null's."""
        logs, rest = self._parts
        whole, null = self._maximum.recipe.objective, self._in_estimates(self.at_null(rest))
        top = [self._settled(self._in_estimates(rest)), rest]
        low = [self._settled(null), self._settled(self.at_null(rest))]
        fixed = sp.Add(*(term for term in sp.Add.make_args(whole) if not holds(term, self._model.parameters)))
        found = (
            fixed + self._shorter(logs) + shortest(*top),
            fixed + self._shorter(self.at_null(logs)) + shortest(*low),
        )
        return self.plain(found[0]), self.plain(found[1])

    def log_ratio(self) -> sp.Expr:
        """Their difference, with like logarithms joined."""
        logs, rest = self._parts
        difference = self._in_estimates(rest) - self._in_estimates(self.at_null(rest))
        difference = shortest(self._settled(difference), self._settled(rest) - self._settled(self.at_null(rest)))
        return self.plain(self._shorter(self._joined(logs)) + difference)

    def variance(self, information: Information, bound: Bound) -> sp.Matrix | None:
        """n times the large-sample covariance matrix of the errors, where the tested parameters are numbers."""
        if not all(error.is_commutative and not error.has(Entry) for error in self.errors):
            return None
        sums: Any = [[delta_method(information, bound, a + b) for b in self.errors] for a in self.errors]
        if any(None in row for row in sums):
            return None
        count = len(sums)
        matrix = sp.Matrix(count, count, lambda j, k: (sums[j][k] - (sums[j][j] + sums[k][k]) / 4) / 2)
        return matrix.applyfunc(self.neat)

    def quadratic(self, vector: list[sp.Expr], variance: sp.Matrix, inverted: bool = True) -> sp.Expr:
        """v' V^-1 v, or v' V v."""
        if variance.is_diagonal():
            pairs = zip(vector, variance.diagonal(), strict=True)
            return sp.Add(*(self.neat(entry) ** 2 * spread ** (-1 if inverted else 1) for entry, spread in pairs))
        middle = variance.adjugate() / variance.det(method="berkowitz") if inverted else variance
        return self.neat((sp.Matrix(vector).T * middle * sp.Matrix(vector))[0])

    def scores(self) -> list[sp.Expr]:
        """In the tested parameters, at the null's estimate."""
        objective, hats = self._maximum.recipe.objective, self._model.parameters
        found = [self.at_null(mean_score(objective, parameter, hats)) for parameter in self.null]
        return [shortest(self.neat(self.plain(self._in_estimates(score))), self.neat(score)) for score in found]

    def in_information(self, information: Information, at_null: bool) -> Iterator[sp.Expr]:
        """For one tested array, the squared length of its error, as the information measures it."""
        (variable, *others), error = [v for v in self._model.params if v.symbol in self.null], self.errors[0]
        if others or information.means[variable, variable].open != 0:
            return
        block = information.over_rows(variable, variable)
        if isinstance(variable.symbol, Mat) and is_column(variable.symbol):
            block = self.at_null(block) if at_null else block
            yield self.plain(normal(block.xreplace({change_in(variable, side): error for side in (0, 1)})))
        elif len(variable.indices) == 1:
            diagonal = self.neat(block.xreplace(dict(zip(axes_of(variable, 1), variable.indices, strict=True))))
            yield self.plain(over_all((self.at_null(diagonal) if at_null else diagonal) * error**2, variable.indices))

    def neat(self, expr: sp.Expr) -> sp.Expr:
        return simplified(expr, self._signs)

    @cached_property
    def _parts(self) -> tuple[sp.Expr, sp.Expr]:
        """The terms of the objective that are multiples of a logarithm of the parameters, and the others in them."""
        hats = self._model.parameters
        terms = [term for term in sp.Add.make_args(self._maximum.recipe.objective) if holds(term, hats)]
        logs, rest = sp.sift(terms, self._is_logarithm, binary=True)
        by_log = collected(sp.Add(*logs), lambda factor: isinstance(factor, sp.log))
        return by_log, sp.Add(*rest)

    def _shorter(self, expr: sp.Expr) -> sp.Expr:
        """With the weight of each logarithm in terms of the estimates, where that leaves no mean of the data."""
        data, terms = [variable.symbol for variable in self._model.data], []
        for term in sp.Add.make_args(collected(expr, lambda factor: isinstance(factor, sp.log))):
            logs, rest = sp.sift(sp.Mul.make_args(term), lambda factor: isinstance(factor, sp.log), binary=True)
            weight = self.neat(self._in_estimates(sp.Mul(*rest)))
            terms.append(term if holds(weight, data) else sp.Mul(weight, *logs))
        return sp.Add(*terms)

    def _is_logarithm(self, term: sp.Expr) -> bool:
        (factor, *others) = [f for f in sp.Mul.make_args(term) if holds(f, self._model.parameters)]
        if isinstance(factor, Over) and not others:
            return all(
                map(self._is_logarithm, (t for t in sp.Add.make_args(factor.body) if holds(t, self._model.parameters)))
            )
        return isinstance(factor, sp.log) and not others

    def _joined(self, logs: sp.Expr) -> sp.Expr:
        total = sp.S.Zero
        for term in sp.Add.make_args(logs):
            inside, weight = sp.sift(
                sp.Mul.make_args(term), lambda f: f.has(sp.log) and not isinstance(f, Avg), binary=True
            )
            if len(inside) != 1 or not isinstance(inside[0], sp.log | Over):
                total += term - self.at_null(term) if inside else 0
            elif isinstance(inside[0], Over):
                total += sp.Mul(*weight, Over(self._joined(inside[0].body), inside[0].index))
            else:
                ratio, scale = inside[0].args[0] / self.at_null(inside[0].args[0]), sp.Mul(*weight)
                total += -scale * sp.log(1 / ratio) if self._signs.of(scale) == -1 else scale * sp.log(ratio)
        return total

    def _settled(self, expr: sp.Expr) -> sp.Expr:
        """Simplified. At the estimates it is often a plain number, such as the -1/2 of a normal exponent."""
        lengths = [variable.symbol for variable in self._model.sizes]
        for constant in (0, *(-scale * unit for unit in (1, *lengths) for scale in (sp.S.Half, sp.S.One, 2))):
            if self._vanishes(expr - constant):
                return sp.S(constant)
        if expr.has(Over, Mat) or size(expr) > MAX_SIZE:
            return expr
        expr = sp.Add(*(next((sp.S(k) for k in (1, -1) if self._vanishes(t - k)), t) for t in sp.Add.make_args(expr)))
        above, below = sp.fraction(factored(expr))
        # A square that is left over, such as (m - m0)^2, shows once the other terms are set apart.
        terms = sp.Add.make_args(multiplied_out(expr))
        forms = [expr, self.neat(expr), *(term + tidy(sp.Add(*terms) - term, self._signs) for term in terms)]
        for pair in ((a, b) for k, a in enumerate(terms[:8]) for b in terms[:k]):
            forms.append(sp.Add(*pair) + tidy(sp.Add(*terms) - sp.Add(*pair), self._signs))
        return shortest(*forms, above / below)

    def _in_estimates(self, expr: sp.Expr) -> sp.Expr:
        if not self._means:
            return expr
        fixed = [*self._model.parameters, *self._restricted, *(variable.symbol for variable in self._model.known)]
        return (
            open_averages(reaverage(expr, fixed), fixed)
            .replace(lambda node: type(node) is Avg, lambda mean: reaverage(Avg(multiplied_out(mean.body))))
            .xreplace(self._means)
        )

    @cached_property
    def _means(self) -> dict[sp.Expr, sp.Expr]:
        """The stationarity conditions are often linear in a few means, and so give those in terms of the estimates."""
        model, maximum = self._model, self._maximum
        if not self.is_scalar or model.constraints or len(model.params) > 4:
            return {}
        free = [
            p for p in model.parameters if self._vanishes(mean_score(maximum.recipe.objective, p, model.parameters))
        ]
        constants = [*model.parameters, *(variable.symbol for variable in model.known)]
        scores = [open_averages(mean_score(maximum.recipe.objective, p, model.parameters), constants) for p in free]
        scores = [
            score.replace(lambda node: type(node) is Avg, lambda m: reaverage(Avg(multiplied_out(m.body))))
            for score in scores
        ]
        whole, data = sp.Tuple(*scores), [variable.symbol for variable in model.data]
        means = sorted(
            (mean for mean in outermost(whole, Avg) if holds(mean.body, data)), key=lambda m: (size(m), str(m))
        )
        if not means or is_inside(whole, model.parameters) or size(whole) > MAX_SIZE:
            return {}
        return solved_for_means(whole, means)
