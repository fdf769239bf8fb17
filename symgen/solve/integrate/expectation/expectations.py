"""The expectation and the variance of any function of one observation, in closed form where a rule gives one."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import sympy as sp

from symgen.algebra.averages import linear_parts
from symgen.algebra.cases import over_groups
from symgen.algebra.indexed import Delta, Entry, Index, Over, free_indices, looked_up, over, under_binders
from symgen.algebra.matrices import Mat, Tr, is_matrix, normal, product, shape_of, trace, transpose
from symgen.algebra.matrix_calculus import gradient
from symgen.algebra.nodes import Observed, holds, outermost, symbol_of, varies
from symgen.algebra.signs import Signs
from symgen.algebra.simplifying import simplified
from symgen.algebra.tidy import multiplied_out
from symgen.model.model import FamilyModel
from symgen.runtime.errors import SymgenError
from symgen.solve.integrate.expectation.antiderivative import Antiderivative
from symgen.solve.integrate.expectation.distribution import Distribution, Rule, held_covariates
from symgen.solve.integrate.expectation.matrix_scores import MatrixScores
from symgen.solve.integrate.expectation.scores import EntryScores, ScoreIdentities
from symgen.solve.integrate.expectation.squares import VectorSquare, conditional_square, gaussian_mean, without_square
from symgen.solve.integrate.expectation.substitution import Substitution
from symgen.solve.integrate.expectation.sums import FiniteSum
from symgen.verify.checker import Checker


@dataclass(frozen=True)
class ExpectedValue:
    """A closed form, plus the expectation of what is left open."""

    closed: sp.Expr
    open: sp.Expr
    rules: tuple[str, ...]
    """The names of those that were used."""


class Expectations:
    """Expressions are in the engine's symbols. With covariates, every expectation is given them.

    `signs` may tell of further symbols than the model's, such as another member's parameters.
    """

    def __init__(self, model: FamilyModel, checker: Checker | None = None, signs: Signs | None = None) -> None:
        if not model.family.normalised:
            raise SymgenError(
                "The family is declared with normalised=False, so it is no distribution, and has no expectations. "
                "Declare the density of the data themselves; a Fit's stderr needs only the likelihood."
            )
        self.model, self.checker, self.signs = model, checker or Checker(model), signs or model.signs
        self._held = held_covariates(model)
        self._rules: dict[Index | None, list[Rule]] = {}
        self._used: list[str] = []
        self.groups = {case: Expectations(group, self.checker, self.signs) for case, group in model.groups.items()}

    def of(self, expr: sp.Expr) -> sp.Expr | None:
        """Of a number or a matrix. None where no closed form is found."""
        if is_matrix(expr):
            probe = Mat(sp.Dummy("probe"), *shape_of(expr), sp.false)
            found = self.of(trace(normal(product(transpose(probe), expr))))
            return None if found is None else gradient(found, probe)
        mean = self.split(expr)
        return mean.closed if mean.open == 0 else None

    def variance(self, expr: sp.Expr) -> sp.Expr | None:
        """For a column, its covariance matrix."""
        if (mean := self.of(expr)) is None:
            return None
        error = expr - mean
        return self.of(product(error, normal(transpose(error))) if is_matrix(expr) else error**2)

    def split(self, expr: sp.Expr) -> ExpectedValue:
        """Of a number: as much as has a closed form, and the rest."""
        if self.groups:
            means = {case: group.split(expr.xreplace(dict([case]))) for case, group in self.groups.items()}
            return ExpectedValue(
                over_groups({case: mean.closed for case, mean in means.items()}),
                over_groups({case: mean.open for case, mean in means.items()}),
                tuple(dict.fromkeys(rule for mean in means.values() for rule in mean.rules)),
            )
        self._used = []
        closed, rest = (self._released(part) for part in self._split(looked_up(expr).xreplace(self._held)))
        return ExpectedValue(self.tidied(closed), rest, tuple(dict.fromkeys(self._used)))

    def tidied(self, expr: sp.Expr) -> sp.Expr:
        """Simplified, with the entries of a simplex adding up to one."""
        simplexes = [v.symbol.symbol for v in self.model.params if v.space.simplex]

        def rule(node: sp.Expr) -> sp.Expr:
            if isinstance(node, Over) and isinstance(node.body, Entry) and node.body.symbol in simplexes:
                return sp.S.One if node.body.indices[-1:] == (node.index,) != node.body.indices[-2:-1] else node
            return _picked(node) if node.is_Mul else node

        if expr.has(Over, Delta):
            expr = under_binders(under_binders(multiplied_out(expr), rule), rule)
        return simplified(expr, self.signs)

    @cached_property
    def distribution(self) -> Distribution:
        model, held = self.model, self._held
        log_density = looked_up(model.log_density).xreplace(held)
        spaces = {key.xreplace(held): s.map(lambda end: end.xreplace(held)) for key, s in self.signs.spaces.items()}
        ends = sp.Tuple(*(variable.space.end(side) for variable, side in model.moving_ends()))
        free = [v.symbol for v in model.params if not (v.space.discrete or holds(ends, [v.symbol]))]
        return Distribution(
            log_density,
            {variable.symbol: spaces[variable.symbol] for variable in model.data},
            _effective_parameters(log_density, free, [c.excess for c in model.constraints]),
            tuple(constraint.excess for constraint in model.constraints),
            tuple(constraint.excess.xreplace(held) for constraint in model.data_constraints),
            Signs(spaces),
            self._values,
        )

    def rules(self, index: Index | None = None) -> list[Rule]:
        """In the order in which they are tried. With an index, for that one of the independent copies."""
        if index not in self._rules:
            self._rules[index] = _rules_for(self.distribution if index is None else self._copy(index))
        return self._rules[index]

    @cached_property
    def copy_index(self) -> Index | None:
        """The index of the data's entries, where they are independent and each has its own term."""
        indices = {variable.indices for variable in self.model.data}
        if len(indices) != 1 or len(shared := indices.pop()) != 1 or self.model.data_constraints:
            return None
        rest = self._copy(shared[0]).log_density
        alone = not any(map(varies, rest.atoms(Over))) and not any(varies(e.symbol) for e in rest.atoms(Entry))
        return shared[0] if alone else None

    def copy_symbols(self, index: Index) -> dict[sp.Expr, sp.Expr]:
        """The plain symbol that stands for each entry of the data, in the distribution of one copy."""
        return {Entry(symbol_of(v.symbol), index): symbol_of(v.symbol) for v in self.model.data}

    def _copy(self, index: Index) -> Distribution:
        distribution, plain, terms = self.distribution, self.copy_symbols(index), []
        for term in sp.Add.make_args(multiplied_out(distribution.log_density)):
            sums = [f for f in sp.Mul.make_args(term) if isinstance(f, Over) and f.index.size == index.size]
            terms.append(term / sums[0] * sums[0].body.xreplace({sums[0].index: index}) if sums else term / index.size)
        log_density = looked_up(sp.Add(*terms)).xreplace(plain)
        data = {
            symbol: distribution.signs.space_of(entry) or distribution.data[entry] for entry, symbol in plain.items()
        }
        # Each entry of an array is a number of its own here, and the constants are shared out evenly.
        names = [
            h
            for h in distribution.handles
            if not holds(sp.Tuple(*log_density.atoms(Over), *distribution.constraints), [h])
        ]
        entries = [e for e in outermost(log_density, Entry) if holds(e, names) and not varies(e)]
        handles = (*(name for name in names if name.is_Symbol), *entries)
        return replace(
            distribution,
            log_density=log_density,
            data=data,
            handles=handles,
            constraints=(),
            signs=distribution.signs.assuming(data),
        )

    def _split(self, expr: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
        if (whole := self._whole(expr)) is not None:
            return whole, sp.S.Zero
        closed = rest = sp.S.Zero
        for term in sp.Add.make_args(expr):
            moving, constant = (sp.Mul(*part) for part in sp.sift(sp.Mul.make_args(term), varies, binary=True))
            if isinstance(moving, Over):
                body, index = moving.opened()
                parts = [constant * over(multiplied_out(self._tidy(part)), index) for part in self._split(body)]
            elif moving.is_Add or (term != expr and term.has(Over)):
                parts = [constant * part for part in self._split(moving)]
            elif (mean := self._whole(moving)) is not None:
                parts = [constant * mean, 0]
            else:
                parts = self._by_statistic(term)
            closed, rest = closed + parts[0], rest + parts[1]
        return closed, rest

    def _by_statistic(self, term: sp.Expr) -> list[sp.Expr]:
        """Different rules may serve the parts of a product."""
        parts = linear_parts(term)
        means = [self._whole(statistic) for statistic in parts] if len(parts) > 1 else [None]
        if None in means:
            return [sp.S.Zero, term]
        return [sp.Add(*(scale * mean for scale, mean in zip(parts.values(), means, strict=True))), sp.S.Zero]

    def _whole(self, expr: sp.Expr) -> sp.Expr | None:
        if not varies(expr):
            return expr
        if any(map(varies, expr.atoms(Over))):
            return None
        if self.copy_index is None:
            return self._by_rules(expr, self.rules())
        indices = list(dict.fromkeys(e.indices[0] for e in expr.atoms(Entry) if isinstance(e.symbol, Observed)))
        if len(indices) == 1 and isinstance(indices[0], Index):
            return self._by_rules(expr.xreplace(self.copy_symbols(indices[0])), self.rules(indices[0]))
        return self._of_two_copies(expr, *indices) if len(indices) == 2 else None

    def _of_two_copies(self, expr: sp.Expr, j: Index, k: Index) -> sp.Expr | None:
        """They are independent, unless they are the same one."""
        other = {entry: sp.Dummy(real=True) for entry in self.copy_symbols(k)}
        inner = self._split(expr.xreplace(other))
        apart = self._split(inner[0].xreplace({mask: entry for entry, mask in other.items()}))
        same = self._split(expr.xreplace({k: j}))
        if any(rest != 0 for _, rest in (inner, apart, same)):
            return None
        return self._tidy(apart[0]) + Delta(j, k) * self._tidy(same[0] - apart[0].xreplace({k: j}))

    def _by_rules(self, expr: sp.Expr, rules: list[Rule]) -> sp.Expr | None:
        for rule in rules:
            if (mean := rule.mean(expr)) is not None:
                self._used.append(rule.name)
                return mean
        return None

    def _tidy(self, expr: sp.Expr) -> sp.Expr:
        return simplified(expr, self.distribution.signs)

    def _released(self, expr: sp.Expr) -> sp.Expr:
        return normal(expr.xreplace({held: symbol for symbol, held in self._held.items()}))

    def _values(self, expr: sp.Expr) -> list[Any]:
        expr, checker = self._released(expr), self.checker
        return [
            np.asarray(checker.points.table(expr, param_values), float) for param_values in checker.trial_params[:4]
        ]


class _Iterated:
    """One of several numbers given the rest, and then the rest."""

    name = "square"

    def __init__(self, distribution: Distribution, y: sp.Expr, centre: sp.Expr, variance: sp.Expr) -> None:
        self._square, rest = (y, centre, variance), without_square(distribution, y, centre, variance)
        self._rules = _rules_for(rest) if rest.data else []

    def mean(self, expr: sp.Expr) -> sp.Expr | None:
        inner = gaussian_mean(expr, *self._square)
        if inner is None or not varies(inner):
            return inner
        return next((mean for rule in self._rules if (mean := rule.mean(inner)) is not None), None)


def _rules_for(distribution: Distribution) -> list[Rule]:
    if any(isinstance(y, Mat) for y in distribution.data):
        return [VectorSquare.of(distribution) or MatrixScores(distribution)]
    if any(isinstance(y, Entry) for y in distribution.data):
        return [EntryScores(distribution)]
    space, *others = distribution.data.values()
    if space.categorical:
        return [FiniteSum(distribution)]
    iterated: list[Rule] = []
    for y in reversed(distribution.data):
        if square := conditional_square(distribution, y):
            iterated = [_Iterated(distribution, y, *square)]
            break
    if others and iterated:
        return iterated
    changed: list[Rule] = [] if others or space.discrete or space.circular else [Substitution(distribution)]
    return [ScoreIdentities(distribution), FiniteSum(distribution), *iterated, *changed, Antiderivative(distribution)]


def _effective_parameters(
    log_density: sp.Expr, parameters: list[sp.Expr], constraints: list[sp.Expr]
) -> tuple[sp.Expr, ...]:
    """An array that acts only through one number, such as w^T x or mu[g], is handled by that number."""
    pieces = outermost(log_density, lambda node: isinstance(node, Tr | Over | Entry) and not varies(node))
    handles = []
    for parameter in parameters:
        own = [piece for piece in pieces if holds(piece, [parameter])]
        alone = len(own) == 1 and not holds(log_density.xreplace({own[0]: sp.Dummy()}), [parameter])
        handles.append(own[0] if alone and not holds(sp.Tuple(*constraints), [parameter]) else parameter)
    return tuple(dict.fromkeys(handles))


def _picked(term: sp.Expr) -> sp.Expr:
    """Beside the indicator [g = j], g is j; and beside [j = k], k is j."""
    for delta in (factor for factor in term.args if isinstance(factor, Delta)):
        old, new = delta.args if varies(delta) else delta.args[::-1]
        rest = sp.Mul(*(factor for factor in term.args if factor != delta))
        if free_indices(delta) and rest.has(old) and not any(binder.index == new for binder in rest.atoms(Over)):
            moved = delta * rest.xreplace({old: new})
            return _picked(moved) if moved.is_Mul and moved != term else moved
    return term
