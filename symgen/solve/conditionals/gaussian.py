"""A kernel that is quadratic in its variable: complete the square."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Self

import sympy as sp
from sympy.core.relational import Relational

from symgen.algebra.calculus import derivative
from symgen.algebra.indexed import Delta, Entry, Holds, Index, free_indices, fresh_index, over_all, substituted
from symgen.algebra.integrals.gaussian import LOG_TWO_PI
from symgen.algebra.nodes import holds, symbol_of
from symgen.algebra.spaces import Positive, PositiveDefinite, Real
from symgen.algebra.tensors import (
    InverseEntry,
    LogDet,
    LogStep,
    Symmetric,
    Term,
    at_indices,
    common_factor,
    flattened,
    occurrences,
    terms_of,
    total,
)
from symgen.record.arrays import Moment
from symgen.record.iteration import Coordinate, Define, Extent, Run, Statement, Tabulated
from symgen.solve.conditionals.base import RANDOM, Conditional, NoExpectation, Setting
from symgen.solve.conditionals.kernel import Kernel

_NOT_SMOOTH = (LogStep, sp.Abs, sp.Max, sp.Min, sp.Heaviside, sp.sign, sp.floor, sp.ceiling, Delta, Holds, Relational)


def is_smooth(expr: sp.Expr, variables: Sequence[sp.Expr]) -> bool:
    return not any(holds(part, variables) for part in expr.atoms(*_NOT_SMOOTH))


def may_be_polynomial(expr: sp.Expr, variables: Sequence[sp.Expr]) -> bool:
    return not any(holds(part, variables) for part in expr.atoms(sp.Function, *_NOT_SMOOTH))


def gradient(terms: Iterable[Term], entry: sp.Expr) -> list[Term]:
    return terms_of(total(Term(derivative(term.body, entry), term.summed) for term in terms))


def at_zero(terms: Iterable[Term], variables: Sequence[sp.Expr]) -> list[Term]:
    zeros = dict.fromkeys(variables, sp.S.Zero)
    return terms_of(total(Term(substituted(term.body, zeros), term.summed) for term in terms))


def negated(terms: Iterable[Term]) -> list[Term]:
    return [term.times(sp.S.NegativeOne) for term in terms]


def fresh_entry(entry: sp.Expr) -> tuple[sp.Expr, tuple[Index, ...]]:
    indices = tuple(fresh_index(index.size) for index in free_indices(entry))
    return at_indices(entry, free_indices(entry), indices), indices


@dataclass(eq=False)
class Gaussian(Conditional):
    """exp(h'v - v'Pv/2), perhaps between two ends. A factor that P and h share is taken out of both."""

    primed: tuple[Index, ...] = ()
    """A second index for each of the block's."""
    shared: sp.Expr = sp.S.One
    shared_matrices: dict[Index, sp.Expr] = field(default_factory=dict)
    precision: sp.Expr = sp.S.One
    linear: sp.Expr = sp.S.Zero
    mean: sp.Expr = sp.S.Zero
    covariance: sp.Expr = sp.S.One
    centre: sp.Expr = sp.S.Zero
    """The mean before any truncation."""
    _log_mass: sp.Expr = sp.S.Zero
    name = "normal"

    @classmethod
    def find(cls, kernel: Kernel, setting: Setting) -> Self | None:
        space, entry = kernel.space, kernel.entry
        is_truncated = not (space.low.is_infinite and space.high.is_infinite)
        if space.discrete or space.definite or space.simplex or space.circular or kernel.lag is not None:
            return None
        if (is_truncated and (kernel.block or kernel.node.role == "params")) or not may_be_polynomial(
            kernel.expr, [entry]
        ):
            return None
        primed = tuple(fresh_index(index.size) for index in kernel.block)
        first = gradient(kernel.terms, entry)
        second = negated(gradient(first, at_indices(entry, kernel.block, primed)))
        if not second or any(holds(term.body, [entry]) for term in second):
            return None
        found = cls(kernel, setting, primed=primed)
        return found if found._solve(second, at_zero(first, [entry])) else None

    @property
    def is_truncated(self) -> bool:
        return not (self.kernel.space.low.is_infinite and self.kernel.space.high.is_infinite)

    @property
    def vector(self) -> list[tuple[Index, Index]]:
        """The axis that `precision` is a matrix over, if there is one, with its second index."""
        pairs = zip(self.kernel.block, self.primed, strict=True)
        return [pair for pair in pairs if pair[0] not in self.shared_matrices]

    def _solve(self, second: list[Term], first: list[Term]) -> bool:
        whole, is_parameter = total(second), self.node.role == "params"
        second, first = self._without_shared(second, first)
        fixed = [total(second), total(first), self.shared] if self.is_truncated else [total(second)]
        if len(self.vector) > 1 or self.holds_outer(*fixed):
            return False
        axis = [index for pair in self.vector for index in pair]
        self.precision = self.define(self.natural, "P", total(second), axis, positive=True, symmetric=bool(axis))
        inverse = InverseEntry(*self.precision.args) if axis else 1 / self.precision
        outer = [node.entry for node in self.setting.outer if holds(total(first), [node.entry])]
        self.linear = self.define(self.natural, "h", total(at_zero(first, outer)))
        if is_parameter:
            self.mean = self._times(inverse, self.linear)
            diagonal = total([Term(at_indices(whole, self.primed, self.kernel.block))])
            curvature = self.define(self.natural, "information", diagonal)
            self.coordinates.append(Coordinate(self.node.entry, Real, curvature))
            return True
        moment = Moment("covariance" if axis else "variance", (self.node.entry,))
        is_plain = self.shared == 1 and not self.shared_matrices and not self.is_truncated and not outer
        self.covariance = inverse / self.shared * sp.Mul(*map(_inverted, self.shared_matrices.values()))
        if is_plain:
            self.covariance = self.define(self.derived, moment.kind, inverse, axis, moment=moment, symmetric=bool(axis))
            inverse = self.covariance
        meaning = None if outer or self.is_truncated else Moment("mean", (self.node.entry,))
        centre = self._times(inverse, self.linear)
        axes = [index for index in self.kernel.axes if centre.has(index) or index in self.kernel.block]
        self.centre = self.mean = self.array("mean" if meaning else "m", axes, moment=meaning)
        self.derived.append(Define(self.mean, centre))
        self.coordinates += [
            Coordinate(self.precision, PositiveDefinite if axis else Positive),
            Coordinate(self.mean, Real, self.precision),
        ]
        if self.is_truncated:
            self._truncate()
        return all(self._follow(variable, first, inverse) for variable in outer)

    def _times(self, inverse: sp.Expr, vector: sp.Expr) -> sp.Expr:
        return total([Term(inverse * vector.xreplace(dict(self.vector)), tuple(second for _, second in self.vector))])

    def _without_shared(self, second: list[Term], first: list[Term]) -> tuple[list[Term], list[Term]]:
        """Cancel a factor common to the precision and the linear term: free of the latents, or else in `outer`."""

        def may_go(factor: sp.Expr) -> bool:
            if self.node.role == "params":
                return not holds(factor, self.setting.latent) and not isinstance(factor, Delta)
            return self.holds_outer(factor)

        indices = (*self.kernel.block, *self.primed)
        self.shared = common_factor(second + first, lambda factor: may_go(factor) and not factor.has(*indices))
        second, first = ([term.times(1 / self.shared) for term in own] for own in (second, first))
        for a, b in zip(self.kernel.block, self.primed, strict=True):
            matrix = common_factor(second, lambda f: may_go(f) and isinstance(f, Symmetric) and f.has(a) and f.has(b))  # noqa: B023
            if not isinstance(matrix, Symmetric) or any((term.body / matrix).has(a, b) for term in second):
                continue
            reduced = [_without(term, matrix, a, b) for term in flattened(first)]
            if all(reduced):
                second, first = [term.times(1 / matrix) for term in second], [term for term in reduced if term]
                self.shared_matrices[a] = matrix
        return second, first

    def _follow(self, variable: sp.Expr, first: list[Term], inverse: sp.Expr) -> bool:
        """Add the part of the mean that is linear in an outer variable."""
        node = self.setting.joint.nodes[symbol_of(variable).name]
        copies = {entry.args[1 : 1 + node.plates] for term in first for entry in occurrences(term.body, variable)}
        # Where effects are crossed, each copy here depends on all the copies there.
        is_one = len(copies) == 1 and set(free_indices(sp.Tuple(*next(iter(copies))))) <= set(self.kernel.copies)
        if not is_one and node.plate == self.setting.joint.rows:  # Its precision would be n by n.
            return False
        lead = copies.pop() if is_one else ()
        own = tuple(fresh_index(size) for size in node.sizes[len(lead) :])
        entry = node.at(*lead, *own)
        slope = total(gradient(first, entry))
        if node.space.definite or node.space.categorical or self.holds_outer(slope):
            return False
        coupling = self.define(self.natural, "G", slope, own)
        self.mean += over_all(self.define(self.derived, "B", self._times(inverse, coupling), own) * entry, own)
        self.centre = self.mean
        return True

    def _truncate(self) -> None:
        entry, axes = self.node.entry, self.kernel.axes
        self.mean = self.array("mean", axes, moment=Moment("mean", (entry,)))
        self.covariance = self.array("variance", axes, moment=Moment("variance", (entry,)))
        self._log_mass = self.array("log_mass", axes, moment=Moment("log_total", (entry,)))
        inputs = (Tabulated(self.centre, axes), Tabulated(self.precision, axes), Extent(axes, self.kernel.space))
        self.derived.append(Run((self.mean, self.covariance, self._log_mass), "truncated_moments", inputs))
        self.coordinates, self.name = [], "truncated normal"

    def _expected(self, term: Term) -> Iterable[Term]:
        """For a quadratic f, E f(v) = f(E v) + tr(Cov(v) f'')/2, which leaves each square whole."""
        if any(holds(log_step, [self.node.entry]) for log_step in term.body.atoms(LogStep)):
            return []
        one, indices = fresh_entry(self.node.entry)
        pairs = {index: fresh_index(index.size) for index in self.kernel.block}
        other = Entry(self.node.symbol, *(pairs.get(a, b) for a, b in zip(self.node.indices, indices, strict=True)))
        covariance = at_indices(self.at(self.covariance, one), self.primed, list(pairs.values()))
        curvature = derivative(derivative(term.body, one), other)
        if holds(curvature, [self.node.entry]):
            raise NoExpectation
        at_mean = substituted(term.body, {self.node.entry: self.given_labels(self.mean)})
        return [Term(at_mean, term.summed), Term(curvature * covariance / 2, (*term.summed, *indices, *pairs.values()))]

    def _log_det(self) -> sp.Expr:
        """Of the whole precision, over one copy's block."""
        count = sp.Mul(*(index.size for index in self.kernel.block))
        if self.vector:
            own = count / self.vector[0][0].size * LogDet(*self.precision.args[:-2])
        else:
            own = count * sp.log(self.precision)
        for index, matrix in self.shared_matrices.items():
            own += (-1 if isinstance(matrix, InverseEntry) else 1) * count / index.size * LogDet(*matrix.args[:-2])
        return own + count * sp.expand_log(sp.log(self.shared), force=True) - count * LOG_TWO_PI

    @property
    def log_mass(self) -> sp.Expr | None:
        if self.is_truncated or self.shared != 1 or self.shared_matrices:
            return None
        peak = Term(self.linear * self.mean / 2, self.kernel.block)
        return total([*at_zero(self.kernel.terms, [self.node.entry]), peak]) - self._log_det() / 2

    def _entropy(self) -> sp.Expr:
        if self.is_truncated:
            spread = self.precision * (self.covariance + (self.mean - self.centre) ** 2)
            return (spread - self._log_det()) / 2 + self._log_mass
        return (sp.Mul(*(index.size for index in self.kernel.block)) - self._log_det()) / 2

    @property
    def whole_precision(self) -> sp.Expr:
        return sp.Mul(self.shared, *self.shared_matrices.values(), self.precision)

    def log_density(self) -> tuple[list[Statement], sp.Expr]:
        miss = self.node.entry - self.centre
        square = Term(
            miss * self.whole_precision * at_indices(miss, self.kernel.block, self.primed),
            self.kernel.block + self.primed,
        )
        density, space = self._log_det() / 2 - total([square]) / 2, self.kernel.space
        if self.is_truncated:
            ends = (side * (space.end(side) - self.node.entry) for side in (-1, 1) if not space.end(side).is_infinite)
            density += sp.Add(*map(LogStep, ends)) - self._log_mass
        return [], self.given_labels(density)

    def draw(self) -> list[Statement]:
        kernel, axes = self.kernel, self.node.indices
        centre, precision = (self.given_labels(part) for part in (self.centre, self.whole_precision))
        if self.is_truncated:
            inputs = (Tabulated(centre, axes), Tabulated(precision, axes), Extent(axes, kernel.space))
            return [Run((self.node.entry,), "truncated_draws", (RANDOM, *inputs))]
        noise = self.array("noise", axes)
        steps: list[Statement] = [Run((noise,), "standard_draws", (RANDOM, "standard_normal", Extent(axes)))]
        if not kernel.block:
            return [*steps, Define(self.node.entry, centre + noise / sp.sqrt(precision))]
        (a,), (b,) = kernel.block, self.primed
        lead = tuple(index for index in axes if index != a and precision.has(index))
        root = self.array("root", (*lead, a, b))
        steps.append(Run((root,), "covariance_root", (Tabulated(precision, (*lead, a, b)),)))
        return [*steps, Define(self.node.entry, centre + over_all(root * noise.xreplace({a: b}), [b]))]

    def summaries(self) -> dict[str, sp.Expr]:
        variance = at_indices(self.covariance, self.primed, self.kernel.block)
        return {"mean": self.given_labels(self.mean), "variance": self.given_labels(variance)}

    def mode(self) -> list[Statement]:
        return [Define(self.node.entry, self.mean)]


def _inverted(matrix: sp.Expr) -> sp.Expr:
    return (Symmetric if isinstance(matrix, InverseEntry) else InverseEntry)(*matrix.args)


def _without(term: Term, matrix: sp.Expr, a: Index, b: Index) -> Term | None:
    """g[a], for a term that is the sum over b of matrix[a, b] g[b]."""
    for index in term.summed:
        if (factor := matrix.xreplace({b: index})) in sp.Mul.make_args(term.body) and not (term.body / factor).has(a):
            return Term((term.body / factor).xreplace({index: a}), tuple(j for j in term.summed if j != index))
    return None
