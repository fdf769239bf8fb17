"""A risk as a smooth programme: its slacks, its constraints with their multipliers, and its Lagrangian."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from typing import Any

import sympy as sp

from symgen.algebra.calculus import derivative
from symgen.algebra.indexed import Entry, Holds, Index, Over, fresh_index, generic_indices, substituted
from symgen.algebra.nodes import bottom_up, holds, symbol_of
from symgen.algebra.spaces import NonNegative
from symgen.algebra.tensors import Term, at_indices, indices_of, occurrences, terms_of, total
from symgen.model.risk import Restriction, Risk
from symgen.record.arrays import ArrayNames
from symgen.record.tidying import last_values
from symgen.solve.risk.convexity import Convexity
from symgen.solve.risk.slacks import Slack, Slacks, with_maxima

_LETTERS = {"alpha": ("a", "lambda"), "beta": ("b", "mu"), "gamma": ("mu", "eta"), "nu": ("eta", "kappa")}
"""Multipliers by row, of a slack's floor, of other inequalities and of equalities; with letters to fall back on."""


@dataclass(frozen=True)
class RiskConstraint:
    """`lower` is at most `upper`, or equals it."""

    key: str
    multiplier: sp.Expr
    lower: sp.Expr
    upper: sp.Expr
    source: Slack | Restriction

    @property
    def excess(self) -> sp.Expr:
        return self.lower - self.upper

    @property
    def axes(self) -> tuple[Index, ...]:
        return indices_of(self.multiplier)

    @property
    def relation(self) -> str:
        return ">=" if isinstance(self.source, Slack) else self.source.relation


class Programme:
    def __init__(self, risk: Risk) -> None:
        self.risk, self.joint, self.arrays = risk, risk.joint, ArrayNames(risk.joint)
        self.params = [node.entry for node in self.joint.having("params")]
        self.row = self.joint.having("data")[0].indices[0]
        self._slacks = Slacks(self.params, self.joint.signs, self.joint.rows, self._new_slack)
        self.loss, self.penalty = (self._smooth(own) for own in (risk.row_loss, risk.whole_penalty))
        self.objective = self.total(self.loss, self.penalty)
        stated = [own for restriction in risk.restrictions for own in self._split(restriction)]
        self.slacks = list(self._slacks.found.values())
        self.unknowns = [*self.params, *(slack.entry for slack in self.slacks)]
        unsigned = {s.entry: NonNegative for s in self.slacks if self.joint.signs.of(s.original) == 1}
        self.signs = self.joint.signs.assuming(unsigned)
        pieces = [own for slack in self.slacks for own in self._pieces(slack)]
        self.conditions = self._with_multipliers([*pieces, *stated])
        self.signs = self.signs.assuming({c.multiplier: NonNegative for c in self.conditions if c.relation != "="})
        terms = (Term(c.multiplier * c.excess, c.axes) for c in self.conditions)
        self.priced = total(terms)
        """The constraints, each times its multiplier."""
        self.lagrangian = self.objective + self.priced
        self.convexity = Convexity(self.unknowns, self.signs)

    def total(self, loss: sp.Expr, penalty: sp.Expr) -> sp.Expr:
        return total([*(term.times(sp.S.One, self.row) for term in terms_of(loss)), *terms_of(penalty)])

    def letter(self, *wishes: str) -> str:
        forms = (*wishes, *(f"{wishes[0]}{k}" for k in range(2, len(self.arrays.taken) + 3)))
        return next(form for form in forms if all(name.partition("_")[0] != form for name in self.arrays.taken))

    def _new_slack(self, axes: Sequence[sp.Expr]) -> sp.Expr:
        is_by_row = self.row in axes
        return self.arrays.new(self.letter(*(("xi", "zeta", "rho") if is_by_row else ("t", "s", "u"))), axes)

    def _smooth(self, expr: sp.Expr) -> sp.Expr:
        return self._slacks.without_kinks(with_maxima(expr, self.params))

    def _split(self, own: Restriction) -> Iterator[tuple[sp.Expr, sp.Expr, Restriction]]:
        """A maximum is below a bound where each of its pieces is."""
        if own.relation == "=":
            yield own.lower, own.upper, own
            return
        lowers, uppers = (self._slacks.pieces(with_maxima(side, self.params)) for side in (own.lower, -own.upper))
        for lower, upper in ((lower, upper) for lower in lowers for upper in uppers):
            yield self._slacks.without_kinks(lower, 1, False), -self._slacks.without_kinks(upper, 1, False), own

    def _pieces(self, slack: Slack) -> Iterator[tuple[sp.Expr, sp.Expr, Slack]]:
        """They are absent where the objective has no such entry of the slack."""
        slope = self.slope(self.objective, slack.entry)
        exists = sp.Mul(*(factor for factor in sp.Mul.make_args(slope) if factor in last_values(slope)))
        yield from ((exists * p, exists * slack.entry, slack) for p in slack.pieces if not self._is_idle(slack, p))

    def _is_idle(self, slack: Slack, piece: sp.Expr) -> bool:
        """A slack that only its square holds is never better negative, so it needs no floor of zero."""
        slope = self.slope(self.objective, slack.entry)
        is_square = slope != 0 and not holds(slope / slack.entry, self.unknowns)
        return bool(piece == 0 and is_square and self.is_separable(slack) and self.signs.of(slope / slack.entry) == 1)

    def _with_multipliers(self, sides: Sequence[tuple[sp.Expr, sp.Expr, Any]]) -> list[RiskConstraint]:
        kinds = [self._kind(*own) for own in sides]
        letters = {kind: "" for kind in _LETTERS if kind in kinds}
        for kind in letters:
            letters[kind] = self.letter(kind, *(own for own in _LETTERS[kind] if own not in letters.values()))
        found, numbers = [], {kind: count(1) for kind in kinds}
        for kind, (lower, upper, source) in zip(kinds, sides, strict=True):
            suffix, axes = (
                (f"_{next(numbers[kind])}" if kinds.count(kind) > 1 else ""),
                self._slacks.axes_of(lower - upper),
            )
            typical = generic_indices(index.size for index in axes)
            lower, upper = (at_indices(side, axes, typical) for side in (lower, upper))
            found.append(
                RiskConstraint(kind + suffix, self.arrays.new(letters[kind] + suffix, typical), lower, upper, source)
            )
        return found

    def _kind(self, lower: sp.Expr, upper: sp.Expr, source: Slack | Restriction) -> str:
        if isinstance(source, Slack) and not holds(lower, self.unknowns):
            return "beta"
        if self.row in self._slacks.axes_of(lower - upper):
            return "alpha"
        return "nu" if isinstance(source, Restriction) and source.relation == "=" else "gamma"

    def slope(self, expr: sp.Expr, entry: sp.Expr) -> sp.Expr:
        return total(Term(derivative(term.body, entry), term.summed) for term in terms_of(expr))

    def is_separable(self, slack: Slack) -> bool:
        """Whether only the objective holds it, entry by entry, so that a numerical step can eliminate it."""
        others = [piece for own in self.slacks for piece in own.pieces]
        others += [self._slacks.without_kinks(own.lower - own.upper, 1, False) for own in self.risk.restrictions]
        if holds(sp.Tuple(*others), [slack.entry]):
            return False
        slope = self.slope(self.objective, slack.entry)
        partners = {entry for unknown in self.unknowns for entry in occurrences(slope, unknown)} - {slack.entry}
        return self.row in indices_of(slack.entry) or not partners

    @cached_property
    def is_quadratic(self) -> bool:
        """With linear constraints, so that one quadratic programme is the whole problem."""
        forms = [*(self.slope(self.objective, v) for v in self.unknowns), *(c.excess for c in self.conditions)]
        steps = (sp.Piecewise, sp.Max, sp.Min, sp.Abs, Holds)
        has_cases = any(holds(part, self.unknowns) for part in self.objective.atoms(*steps))
        return not has_cases and all(map(self.convexity.is_affine, forms))

    @cached_property
    def is_convex(self) -> bool:
        rises = all(self.signs.of(self.slope(self.objective, s.entry)) in (0, 1) for s in self.slacks)
        allowed = (self.convexity.of(c.excess) in (0, int(c.relation != "=")) for c in self.conditions)
        return rises and self.convexity.of(self.objective) in (0, 1) and all(allowed)

    @cached_property
    def has_norms(self) -> bool:
        return self.softened(self.lagrangian, sp.S.One) != self.lagrangian

    def softened(self, expr: sp.Expr, softness: sp.Expr) -> sp.Expr:
        """With the square of the softness under the root of each norm, which has a kink where its vector is zero."""

        def rule(node: sp.Expr) -> sp.Expr:
            is_root = node.is_Pow and node.exp == sp.S.Half and holds(node, self.params)
            is_norm = is_root and self.convexity.of(node) == 1 and not self.signs.strictly(node.base)
            return sp.sqrt(node.base + softness**2) if is_norm else node

        return bottom_up(expr, rule)

    @cached_property
    def residuals(self) -> list[sp.Expr]:
        """The affine parts of the loss that compare data with parameters. A search starts where they are small."""
        plain = Convexity(self.params, self.joint.signs)

        def found(expr: sp.Expr) -> Iterator[sp.Expr]:
            if expr.is_Add and plain.is_affine(expr):
                is_offset = not all(holds(term, self.params) for term in expr.args)
                yield from [expr] if holds(expr, self.params) and is_offset and expr.has(self.row) else []
            else:
                for part in [expr.opened()[0]] if isinstance(expr, Over) else expr.args:
                    yield from found(part) if isinstance(part, sp.Expr | sp.Tuple) else ()

        return list(dict.fromkeys(found(self.risk.row_loss)))

    @cached_property
    def row_steps(self) -> list[sp.Expr]:
        """The gradient of one row's share of the objective in each parameter. A tie goes to the sloped piece."""
        share = self.loss + self.penalty / self.joint.rows
        for slack in reversed(self.slacks):
            pieces = slack.pieces
            chosen = [
                sp.Mul(*(Holds(p > q) for q in pieces[:k]), *(Holds(p >= q) for q in pieces[k + 1 :]))
                for k, p in enumerate(pieces)
            ]
            share = substituted(share, {slack.entry: sp.Add(*map(sp.Mul, pieces, chosen))})
        return [self.slope(share, entry) for entry in self.params]

    @cached_property
    def feature_size(self) -> sp.Expr | None:
        """The length of an observed vector that enters only through inner products, so that a kernel may stand in."""
        exprs = sp.Tuple(self.risk.row_loss, self.risk.whole_penalty, *(c.excess for c in self.conditions))
        exprs += sp.Tuple(*(slack.original for slack in self.slacks), self.risk.prediction or 0)
        for size in (node.sizes[-1] for node in self.joint.having("data", "given") if node.is_vector):
            owners = [node for node in self.joint.nodes.values() if size in (*node.sizes, node.space.high)]
            seen = [node for node in owners if node.role != "params"]
            is_free = all(node.sizes.count(size) == 1 and not node.space.categorical for node in owners)
            entries = [e for node in owners for e in occurrences(exprs, node.entry)]
            is_whole = all(any(getattr(j, "size", 0) == size and j.slot < 0 for j in e.indices) for e in entries)
            sums = [own.opened() for own in exprs.atoms(Over) if own.index.size == size]
            is_named = size in exprs.xreplace({j: fresh_index(sp.S.One) for j in exprs.atoms(Index)}).free_symbols
            is_open = size.is_Symbol and is_free and is_whole and len(seen) == 1 < len(owners) and not is_named
            if is_open and all(_degree(*own) == 2 for own in sums):
                return size
        return None

    def name_of(self, entry: sp.Expr) -> str:
        return str(symbol_of(entry).name)


def _degree(expr: sp.Expr, index: Index) -> int | None:
    """Of a homogeneous polynomial in the entries along an index."""
    if not expr.has(index) or isinstance(expr, Entry):
        return int(expr.has(index))
    if expr.is_Pow and expr.exp.is_Integer and expr.exp > 0:
        return _degree(sp.Mul(*[expr.base] * int(expr.exp), evaluate=False), index)
    parts: Any = [_degree(part, index) for part in ([expr.body] if isinstance(expr, Over) else expr.args)]
    if None in parts or not (expr.is_Add or expr.is_Mul or isinstance(expr, Over)):
        return None
    return sum(parts) if expr.is_Mul else parts[0] if len(set(parts)) == 1 else None
