"""Expectations with no integration: differentiate "the density integrates to one"."""

from itertools import combinations
from typing import NamedTuple

import sympy as sp

from symgen.algebra.averages import Terms, linear_parts
from symgen.algebra.calculus import derivative
from symgen.algebra.indexed import Entry, Holds, Index, Over, free_indices, fresh_index, over
from symgen.algebra.kinks import breaks
from symgen.algebra.matrices import Mat
from symgen.algebra.nodes import holds, size, varies
from symgen.algebra.simplifying import simplified
from symgen.solve.integrate.expectation.distribution import Distribution, grad_in

MAX_STATISTICS = 8
MAX_DEGREE = 8


class Identity(NamedTuple):
    """statistic - mean is the combination of scores with these weights."""

    mean: sp.Expr
    weights: dict[sp.Expr, sp.Expr]


class ScoreIdentities:
    """A score s has E[s] = 0, and E[g s] is the derivative of E[g]. Solve these for the statistics inside s."""

    name = "scores"

    def __init__(self, distribution: Distribution) -> None:
        self._distribution = distribution
        self.identities, self._relations = _solved(distribution)
        self._means: dict[sp.Expr, sp.Expr | None] = {sp.S.One: sp.S.One}

    def mean(self, expr: sp.Expr) -> sp.Expr | None:
        if not (self.identities or self._relations):
            return None
        total, parts = sp.S.Zero, linear_parts(expr)
        for statistic, relation in self._relations.items():
            parts = _less(parts, relation, statistic, self._distribution)
        for statistic, coefficient in parts.items():
            if (mean := self._moment(statistic)) is None:
                return None
            total += coefficient * mean
        return total

    def _moment(self, product: sp.Expr) -> sp.Expr | None:
        if product not in self._means:
            self._means[product] = (
                self.identities[product].mean if product in self.identities else self._peeled(product)
            )
        return self._means[product]

    def _peeled(self, product: sp.Expr) -> sp.Expr | None:
        """E[g T] = E[g] E[T] + Cov(g, T), where g holds no parameter."""
        if not all(map(varies, product.free_symbols & self._moving)) or _degree(product) > MAX_DEGREE:
            return None
        for statistic, identity in self.identities.items():
            rest = product / statistic
            if _degree(rest) + _degree(statistic) == _degree(product) and (mean := self._moment(rest)) is not None:
                covariance = sp.Add(*(weight * grad_in(mean, h) for h, weight in identity.weights.items()))
                return simplified(mean * identity.mean + covariance, self._distribution.signs)
        return None

    @property
    def _moving(self) -> set[sp.Basic]:
        return sp.Tuple(*self._distribution.handles).free_symbols


def _degree(product: sp.Expr) -> sp.Expr:
    powers = (factor.as_base_exp()[1].as_coeff_Mul()[0] for factor in sp.Mul.make_args(product) if factor != 1)
    return sp.Add(*map(abs, powers))


def _is_number(handle: sp.Expr, distribution: Distribution) -> bool:
    """Whether the density sees the handle's variables only through it."""
    rest = distribution.log_density.xreplace({handle: sp.Dummy()})
    return not isinstance(handle, Mat) and not (isinstance(handle, Entry) and holds(rest, [handle]))


def _solved(distribution: Distribution) -> tuple[dict[sp.Expr, Identity], dict[sp.Expr, Terms]]:
    """The statistics that are settled, and for others a combination with mean zero that they lead.

    Under a constraint E[s] is a multiple of its normal, and that multiple is one more unknown.
    """
    handles = [
        h for h in distribution.handles if _is_number(h, distribution) and not breaks(distribution.log_density, [h])
    ]
    marks = {handle: sp.Dummy() for handle in handles}
    multiples = {sp.Dummy(): excess for excess in distribution.constraints}
    rows = [linear_parts(excess) for excess in distribution.data_constraints]
    cases = sorted(distribution.log_density.atoms(Holds), key=str)
    rows += [linear_parts(a + b - 1) for a, b in combinations(cases, 2) if a.args[0] == ~b.args[0]]
    for handle in handles:
        normals = {multiple: grad_in(excess, handle) for multiple, excess in multiples.items()}
        rows.append(linear_parts(grad_in(distribution.log_density, handle)) | normals | {marks[handle]: sp.S.One})
    statistics = sorted({key for row in rows for key in row if varies(key)}, key=lambda key: (-size(key), str(key)))
    if len(statistics) > MAX_STATISTICS:
        return {}, {}
    pivots: dict[sp.Expr, int] = {}
    for unknown in [*multiples, *statistics]:
        free = [k for k, row in enumerate(rows) if k not in pivots.values() and row.get(unknown, 0) != 0]
        for k in free:
            rows[k] = {key: value for key, v in rows[k].items() if (value := simplified(v, distribution.signs)) != 0}
        if free := [k for k in free if unknown in rows[k]]:
            k = pivots[unknown] = min(free, key=lambda k: (len(rows[k]), size(rows[k][unknown])))
            pivot = {key: value / rows[k][unknown] for key, value in rows[k].items()}
            rows = [pivot if j == k else _less(row, pivot, unknown, distribution) for j, row in enumerate(rows)]
    identities = {
        statistic: Identity(
            simplified(-rows[k].get(sp.S.One, sp.S.Zero), distribution.signs),
            {handle: rows[k][mark] for handle, mark in marks.items() if mark in rows[k]},
        )
        for statistic, k in pivots.items()
        if varies(statistic) and rows[k].keys() <= {statistic, sp.S.One, *marks.values()}
    }
    relations = {
        statistic: {key: value for key, value in rows[k].items() if key not in marks.values()}
        for statistic, k in pivots.items()
        if varies(statistic) and statistic not in identities and not rows[k].keys() & multiples.keys()
    }
    return identities, relations


def _less(row: Terms, pivot: Terms, unknown: sp.Expr, distribution: Distribution) -> Terms:
    if unknown not in row:
        return row
    values = {key: row.get(key, 0) - row[unknown] * pivot.get(key, sp.S.Zero) for key in {**row, **pivot}}
    return {key: value for key, v in values.items() if (value := simplified(v, distribution.signs)) != 0}


class EntryScores:
    """The same for an array whose j-th score is a_j T_j + b_j, whether or not the entries are independent."""

    name = "scores"

    def __init__(self, distribution: Distribution) -> None:
        self._distribution = distribution
        self._found: dict[sp.Expr, tuple[Entry, sp.Expr, sp.Expr]] = {}
        for handle in (h for h in distribution.handles if isinstance(h, Entry) and len(free_indices(h)) == 1):
            parts = linear_parts(derivative(distribution.log_density, handle))
            offset = parts.pop(sp.S.One, sp.S.Zero)
            for statistic, scale in parts.items() if len(parts) == 1 else ():
                if free_indices(statistic) == handle.indices and not holds(statistic, distribution.handles):
                    self._found[statistic] = (handle, scale, offset)

    def mean(self, expr: sp.Expr) -> sp.Expr | None:
        total = sp.S.Zero
        for product, coefficient in linear_parts(expr).items() if self._found else [(expr, sp.S.One)]:
            if (mean := self._moment(product)) is None:
                return None
            total += coefficient * mean
        return total

    def _moment(self, product: sp.Expr) -> sp.Expr | None:
        if not varies(product):
            return product
        for statistic, (handle, scale, offset) in self._found.items():
            for index in (index for index in free_indices(product) if index.size == handle.indices[0].size):
                rest = product / statistic.xreplace({handle.indices[0]: index})
                if _degree(rest) < _degree(product) <= MAX_DEGREE and (mean := self._moment(rest)) is not None:
                    j = fresh_index(index.size)
                    own, a, b, t = (e.xreplace({handle.indices[0]: j}) for e in (handle, scale, offset, statistic))
                    found = self._on_constraints((derivative(mean, own) - b * mean) / a, mean, own, a, t, j)
                    return None if found is None else found.xreplace({j: index})
        return None

    def _on_constraints(
        self, moment: sp.Expr, mean: sp.Expr, handle: Entry, scale: sp.Expr, statistic: sp.Expr, j: Index
    ) -> sp.Expr | None:
        """A constraint leaves a multiple of its normal open, which the known total of the statistics settles."""
        constraints = [excess for excess in self._distribution.constraints if holds(excess, [handle])]
        if not constraints:
            return moment
        summed = over(statistic, j)
        totals = [t for excess in self._distribution.data_constraints if not varies(t := summed - excess)]
        if len(constraints) > 1 or not totals or not isinstance(summed, Over):
            return None
        direction = derivative(constraints[0], handle) / scale
        terms = sp.Add.make_args(sp.expand_mul(moment))
        return moment + direction * (totals[0] * mean - sp.Add(*(over(t, j) for t in terms))) / over(direction, j)
