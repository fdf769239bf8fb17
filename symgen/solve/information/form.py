"""The Fisher information of one observation, as a bilinear form in two changes of the parameters."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement, product

import sympy as sp

from symgen.algebra.averages import average, reaverage
from symgen.algebra.calculus import derivative, differential
from symgen.algebra.indexed import Entry, Index, free_indices, looked_up, over_all
from symgen.algebra.kinks import breaks
from symgen.algebra.matrices import Mat, normal
from symgen.algebra.nodes import holds, size
from symgen.algebra.simplifying import simplified
from symgen.algebra.spaces import SIDES
from symgen.algebra.tidy import multiplied_out, shortest
from symgen.model.model import Variable
from symgen.solve.integrate.expectation.expectations import Expectations, ExpectedValue
from symgen.verify.means import has_mean_zero

SECOND = 20
"""What is added to the slots of the second parameter's indices."""
SHORT = 30

Pair = tuple[Variable, Variable]


@dataclass(frozen=True)
class InformationBlock:
    """For two parameters: a number, with the free indices of each array and the change of each matrix in it."""

    integrand: sp.Expr
    mean: ExpectedValue


def axes_of(variable: Variable, side: int) -> tuple[Index, ...]:
    return tuple(Index(index.size, sp.Integer(index.slot + SECOND * side)) for index in variable.indices)


def entry_of(variable: Variable, side: int) -> sp.Expr:
    """The parameter as the first or the second of a pair."""
    return variable.symbol.xreplace(dict(zip(variable.indices, axes_of(variable, side), strict=True)))


def change_in(variable: Variable, side: int) -> sp.Expr:
    symbol = sp.Symbol(f"d{'d' if 1 - side else ''} {variable.name}", real=True)
    if isinstance(variable.symbol, Mat):
        return Mat(symbol, *variable.symbol.args[1:])
    return Entry(symbol, *axes_of(variable, side))


def changed(expr: sp.Expr, variable: Variable, side: int) -> sp.Expr:
    """The derivative in a number or an entry, or the differential in a matrix."""
    if isinstance(variable.symbol, Mat):
        return normal(differential(expr, variable.symbol, change_in(variable, side)))
    return derivative(expr, entry_of(variable, side))


def along(expr: sp.Expr, variable: Variable, side: int) -> sp.Expr:
    """What `changed` gives, times the change itself."""
    if isinstance(variable.symbol, Mat):
        return expr
    terms = multiplied_out(expr) if variable.indices else expr
    return over_all(sp.Add(*(t * change_in(variable, side) for t in sp.Add.make_args(terms))), axes_of(variable, side))


class Information:
    """E[s s^T], for the score s. Where the density is smooth that is minus the expected Hessian, often the easier."""

    def __init__(self, expectations: Expectations) -> None:
        self.expectations, self.model = expectations, expectations.model
        model = self.model
        self.log_density = looked_up(model.log_density)
        self.scores = {variable: self._neat(changed(self.log_density, variable, 0)) for variable in model.params}
        self.kinks = breaks(self.log_density, model.parameters)
        grads = [changed(c.excess, variable, 0) for c in model.constraints for variable in model.params]
        curved = holds(sp.Tuple(*grads), model.parameters)
        self.by_curvature = not (self.kinks or curved or any(model.moving_ends()))
        blocks = self._blocks(self.by_curvature)
        if self.by_curvature and not model.constraints and _bulk(blocks) > (0, SHORT):
            outer = self._blocks(False)
            if _bulk(outer) < _bulk(blocks):
                blocks, self.by_curvature = outer, False
        self.jumps = bool(self.kinks) and not all(map(self._is_centred, self.scores.values()))
        self.regular = not (self.jumps or any(model.moving_ends()))
        """Whether the derivative may pass under the integral, as the bound needs."""
        self.upper = blocks
        """Each pair once."""
        self.is_closed = all(block.mean.open == 0 for block in blocks.values())

    @cached_property
    def means(self) -> dict[Pair, ExpectedValue]:
        """For every ordered pair."""
        swap: dict[sp.Expr, sp.Expr] = {}
        for variable, side in product(self.model.params, (0, 1)):
            swap |= dict(zip(axes_of(variable, side), axes_of(variable, 1 - side), strict=True))
            if isinstance(variable.symbol, Mat):
                swap[change_in(variable, side)] = change_in(variable, 1 - side)
        means = {pair: block.mean for pair, block in self.upper.items()}
        for (a, b), mean in list(means.items()):
            closed, rest = (normal(part.xreplace(swap)) for part in (mean.closed, mean.open))
            closed = self.expectations.tidied(closed) if free_indices(closed) else closed
            means.setdefault((b, a), ExpectedValue(closed, rest, mean.rules))
        return means

    def over_rows(self, first: Variable, second: Variable) -> sp.Expr:
        """The closed part, as a mean over the rows of covariates."""
        closed = self.means[first, second].closed
        return reaverage(average(closed)) if self.model.given else closed

    def _blocks(self, by_curvature: bool) -> dict[Pair, InformationBlock]:
        blocks = {}
        for first, second in combinations_with_replacement(self.model.params, 2):
            if by_curvature:
                integrand = self._neat(-changed(self.scores[first], second, 1))
            else:
                integrand = self.scores[first] * self._neat(changed(self.log_density, second, 1))
            blocks[first, second] = InformationBlock(integrand, self.expectations.split(integrand))
        return blocks

    def _is_centred(self, score: sp.Expr) -> bool:
        """Where a parameter moves a jump of the density, its score does not have mean zero."""
        if not self.log_density.has(sp.Piecewise, sp.sign, sp.Heaviside):
            return True
        mean = self.expectations.of(score)
        return has_mean_zero(self.expectations.checker, score) if mean is None else mean == 0

    def _neat(self, expr: sp.Expr) -> sp.Expr:
        if self.model.groups:
            return shortest(expr, self.model.by_group(expr))
        if free_indices(expr):
            expr = shortest(self.expectations.tidied(expr), expr)
        short = simplified(expr, self.model.signs) if size(expr) < 80 else expr
        return self._in_deviation(short, expr) if size(short) < 0.8 * size(expr) else expr

    def _in_deviation(self, short: sp.Expr, expr: sp.Expr) -> sp.Expr:
        """With (x - theta)^2 whole again, where factoring has multiplied it out."""
        x, u = self.model.data[0].symbol, sp.Dummy(real=True)
        squares = {power.base for power in expr.atoms(sp.Pow) if power.exp == 2 and power.base.is_Add}
        shifts = [base - side * x for base in squares for side in SIDES if side * x in base.args] if x.is_Symbol else []
        if len(shifts) != 1 or shifts[0].has(x):
            return short
        centre = -shifts[0] if x + shifts[0] in squares else shifts[0]
        return shortest(short, simplified(expr.xreplace({x: u + centre}), self.model.signs).xreplace({u: x - centre}))


def _bulk(blocks: dict[Pair, InformationBlock]) -> tuple[int, int]:
    """How many have no closed form, and the size of the longest."""
    means = [block.mean for block in blocks.values()]
    return sum(mean.open != 0 for mean in means), max(size(mean.closed) + size(mean.open) for mean in means)
