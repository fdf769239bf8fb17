"""The discriminant between two classes: its weights, its bias, and the supports that stay in the rule."""

from dataclasses import dataclass
from functools import cached_property

import sympy as sp

from symgen.algebra.differences import gathered
from symgen.algebra.expansion import degree, expand, paired
from symgen.algebra.indexed import Entry, Over, bind, free_indices
from symgen.algebra.matrices import Mat, Tp, inverse, is_matrix, normal, product, shape_of, trace
from symgen.algebra.nodes import holds, symbol_of
from symgen.algebra.spaces import SIDES
from symgen.codegen.classes import is_quadratic
from symgen.derive.classes.notation import ClassNotation, renamed
from symgen.derive.classes.stages import redeclared
from symgen.model.family import Family
from symgen.record.written import Indicator

LABELS = (1, 2)


@dataclass(frozen=True)
class Weight:
    name: sp.Expr
    statistic: sp.Expr
    value: sp.Expr


class Boundary:
    """In the engine's form. It is positive for the first class, whose parameters end in _1."""

    def __init__(self, notation: ClassNotation) -> None:
        self.classes, self.write = notation.classes, notation.write
        expansion, names = self.classes.expansion, self.write.names
        self.proportions = [sp.Symbol(names.fresh(f"{notation.pi.name}_{label}")) for label in LABELS]
        self._members = [
            {
                symbol_of(v.symbol): sp.Symbol(self.name(v.name, label), **symbol_of(v.symbol).assumptions0)
                for v in self.classes.own_variables
            }
            for label in LABELS
        ]
        self.weights = [
            Weight(self._weight_name(statistic), statistic, gathered(self._difference(coefficient)))
            for statistic, coefficient in expansion.coefficients.items()
        ]
        self.bias_name = sp.Symbol(names.fresh("b", "w_0", "c"))
        self.log_odds = sp.log(self.proportions[0] / self.proportions[1])
        self.bias = gathered(self._difference(expansion.constant)) + self.log_odds
        self.tangled = gathered(self._difference(expansion.tangled))

    def name(self, parameter: str, label: int) -> str:
        return self.write.names.kept((parameter, label), f"{parameter}_{label}")

    def of_member(self, expr: sp.Expr, label: int) -> sp.Expr:
        return expr.xreplace(self._members[label - 1])

    @property
    def total(self) -> sp.Expr:
        """Where both classes allow the data."""
        return sp.Add(*(self.term(weight.value, weight.statistic) for weight in self.weights), self.tangled, self.bias)

    @property
    def parts(self) -> dict[str, sp.Expr]:
        """The weights, and last the bias, by the names of their questions."""
        data, keys = [variable.symbol for variable in self.classes.model.data], ["weight"]
        for place, weight in enumerate(self.weights[1:], 2):
            keys.append("quadratic_weight" if place == 2 and degree(weight.statistic, data) == 2 else f"weight_{place}")
        return {key: weight.value for key, weight in zip(keys, self.weights, strict=False)} | {"bias": self.bias}

    @staticmethod
    def term(weight: sp.Expr, statistic: sp.Expr) -> sp.Expr:
        """With the weight kept whole under the sum."""
        if is_matrix(statistic):
            return paired(weight, statistic)
        term = weight * statistic
        for index in reversed(free_indices(statistic)):
            term = bind(Over, term, index)
        return term

    def inside(self, label: int) -> list[tuple[sp.Basic, tuple]]:
        """For each variable whose support differs by class: the written condition, and its indices' ranges."""
        found = []
        for variable in self.classes.model.data:
            sides = [side for side in SIDES if holds(variable.space.end(side), self.classes.own_parameters)]
            x, ends = (
                self.write.plain(variable.symbol),
                [self.write.plain(self.of_member(variable.space.end(side), label)) for side in sides],
            )
            tests = [(sp.Le if side > 0 else sp.Ge)(x, end) for side, end in zip(sides, ends, strict=True)]
            limits = tuple((self.write.plain(index), 1, self.write.plain(index.size)) for index in variable.indices)
            found += [(sp.And(*tests), limits)] if tests else []
        return found

    def log_inside(self, label: int) -> sp.Expr:
        terms = [(sp.log(Indicator(test)), limits) for test, limits in self.inside(label)]
        return sp.Add(*(sp.Sum(term, *limits) if limits else term for term, limits in terms))

    @cached_property
    def _quadratic(self) -> tuple[sp.Expr, sp.Expr, sp.Expr] | None:
        """Where the discriminant is linear in normal data: their square, and the log-density's two coefficients."""
        model = self.classes.model
        if self.classes.kind != "linear" or not is_quadratic(model) or len(self.weights) != 1:
            return None
        whole = expand(model.log_density, model.parameters, model.signs)
        curves = [(s, c) for s, c in whole.coefficients.items() if degree(s, [model.data[0].symbol]) == 2]
        if len(curves) != 1 or whole.tangled != 0:
            return None
        return *curves[0], whole.coefficients.get(self.weights[0].statistic, sp.S.Zero)

    @cached_property
    def moments(self) -> tuple[sp.Expr, sp.Expr, sp.Expr] | None:
        """The data's mean in each class and their variance, where the mean is a parameter."""
        if self._quadratic is None or self._quadratic[2] == 0 or free_indices(self._quadratic[0]):
            return None
        statistic, curve, slope = self._quadratic
        variance = inverse(-2 * curve) if is_matrix(statistic) else -1 / (2 * curve)
        mean = product(variance, slope) if is_matrix(statistic) else variance * slope
        if mean not in self.classes.own_parameters:
            return None
        return self.of_member(mean, LABELS[0]), self.of_member(mean, LABELS[1]), variance

    @cached_property
    def distance(self) -> sp.Expr | None:
        """The discriminant's variance in either class, where it is normal: w^T (-2A)^-1 w, for the curvature A."""
        if self._quadratic is None:
            return None
        (weight,), (statistic, curve, _) = self.weights, self._quadratic
        if is_matrix(statistic):
            return trace(product(normal(Tp(weight.value)), inverse(-2 * curve), weight.value))
        if statistic != weight.statistic**2:
            return None
        ratio = weight.value**2 / (-2 * curve)
        for index in free_indices(statistic):
            ratio = bind(Over, ratio, index)
        return ratio

    @cached_property
    def family(self) -> Family:
        """It declares both classes' parameters, for checking answers."""
        family, own = self.classes.family, [variable.name for variable in self.classes.own_variables]
        names = [{name: self.name(name, label) for name in own} for label in LABELS]
        params = {
            renamed(key, each): space.map(lambda end, each=each: renamed(end, each))
            for each in names
            for key, space in family.params.items()
        }
        first, second = (renamed(family.expression, each) for each in names)
        probabilities = sp.Mul(*self.proportions)
        return redeclared(
            family,
            **(
                {"density": first * second * probabilities}
                if family.density is not None
                else {"log_density": first + second + sp.log(probabilities)}
            ),
            data={key: space.map(lambda end: renamed(end, names[0])) for key, space in family.data.items()},
            params=params | dict.fromkeys(self.proportions, sp.Interval.open(0, 1)),
            constraints=[
                *dict.fromkeys(renamed(c, each) for each in names for c in family.constraints),
                sp.Eq(sp.Add(*self.proportions), 1),
            ],
            normalised=False,
        )

    def _difference(self, expr: sp.Expr) -> sp.Expr:
        first, second = (sp.Add.make_args(self.of_member(expr, label)) for label in LABELS)
        return sp.Add(*first, *(-term for term in second))

    def _weight_name(self, statistic: sp.Expr) -> sp.Expr:
        if not is_matrix(statistic):
            return Entry(sp.Symbol(self.write.names.fresh("w", "v", "u", "a")), *free_indices(statistic))
        rows, columns = shape_of(statistic)
        wishes = ("w", "v", "u", "a") if columns == 1 else ("W", "V", "U", "A")
        return Mat(sp.Symbol(self.write.names.fresh(*wishes)), rows, columns, sp.S(columns != 1))
