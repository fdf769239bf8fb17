"""Censoring and truncation, as transformations of a density of one number."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import sympy as sp
from sympy.matrices.expressions.matexpr import MatrixElement

from symgen.algebra.integrals.cumulative import Cumulative, cumulative_of
from symgen.algebra.logs import as_gammas, expand_logs, log_of
from symgen.algebra.masses import Mass, ScalarDensity, restricted
from symgen.algebra.nodes import Observed, outermost, size
from symgen.algebra.signs import Signs
from symgen.algebra.spaces import SIDES, Binary, Real, Space, lattice
from symgen.algebra.tails import with_phi
from symgen.model.family import ROLES, Family
from symgen.model.model import assumptions_of
from symgen.model.reading import read_expression, variables_in
from symgen.model.support import fold_support
from symgen.runtime.data.censoring import EXACT_ROW, INTERVAL_CENSORED, LEFT_CENSORED, RIGHT_CENSORED, UNSEEN_ROW
from symgen.runtime.errors import SymgenError, listed, require
from symgen.runtime.names import name_of

EVENT, KIND, LOWER, UPPER, LOW, HIGH, CUT = sp.symbols("event kind lower upper low high cut")
_LETTERS = {EVENT: "delta d", KIND: "delta d", LOWER: "l L", UPPER: "u U", LOW: "a L A", HIGH: "b H B", CUT: "c C"}
_ARRAYS = (sp.Trace, sp.Indexed, MatrixElement, sp.Determinant, sp.Sum, sp.Product)
_MOST_TERMS = 3
"""Of a sum that is written out."""

Ends = tuple[sp.Expr | None, sp.Expr | None]
"""None is open."""


def censored(family: Family, kind: str = "right") -> "PartlyObserved":
    """Some rows are only known to lie in an interval. The sheet is that of censoring on the right, or with
    `kind="interval"` that of any kind. The estimator of `mle` takes any kind either way."""
    require(kind in ("right", "interval"), f"There is no kind of censoring {kind!r}. Use 'right' or 'interval'.")
    if not isinstance(family, PartlyObserved):
        return PartlyObserved(family, kind, None)
    require(not family.censoring, "The family is censored already. Leave out one sg.censored.")
    return PartlyObserved(family.base, kind, family.truncation)


def truncated(family: Family, low: Any = None, high: Any = None) -> "PartlyObserved":
    """A row is seen only between two limits, both included. They come with the data, or are stated here: as numbers,
    or as symbols that become covariates."""
    limits: Any = tuple(None if end is None else read_expression(end, "limit") for end in (low, high))
    limits = (
        "by row" if limits == (None, None) else tuple(None if end is None or end.is_infinite else end for end in limits)
    )
    if not isinstance(family, PartlyObserved):
        return PartlyObserved(family, None, limits)
    require(not family.truncation, "The family is truncated already. Give one sg.truncated both limits.")
    return PartlyObserved(family.base, family.censoring, limits)


class Tails:
    """The probabilities of intervals under a family, in the user's symbols."""

    def __init__(self, family: Family) -> None:
        ((x, space),) = family.data.items()
        space = replace(space, circular=False)
        declared = {name_of(key): own for role in ROLES for key, own in getattr(family, role).items()}
        whole = sp.Tuple(family.expression, space.low, space.high)
        parts = outermost(whole, lambda node: node.is_Symbol or isinstance(node, _ARRAYS))
        require(
            not any(x.name in variables_in(part) for part in parts if not part.is_Symbol),
            f"{x} stands inside a sum or an array in this density, so symgen cannot integrate over it. Write it out.",
        )
        spaces = {part: _space_of(part, declared) for part in {*parts, x}}
        self._masks = masks = {
            part: sp.Dummy(_stem(part), **assumptions_of(hull_of(own))) for part, own in spaces.items()
        }
        masks |= {part: masks[x] for part in parts if part.is_Symbol and part.name == x.name}
        own = {masks[p]: s.map(lambda end: end.xreplace(masks)) for p, s in (spaces | {x: space}).items()}
        t, signs = masks[x], Signs(own)
        vanishing = -sp.oo if family.density is None else sp.S.Zero
        formula, folded = fold_support(with_phi(family.expression.xreplace(masks)), vanishing, {t: own[t]}, signs)
        signs = signs.assuming(folded)
        arguments = tuple(dict.fromkeys(masks[part] for part in parts if masks[part] != t))
        spaces = {mask: own[mask] for mask in arguments}

        def kernel(variable: sp.Symbol) -> ScalarDensity:
            whole, known = formula.xreplace({t: variable}), signs.assuming({variable: folded[t]})
            log = expand_logs(whole, known) if family.density is None else log_of(whole, known)
            return ScalarDensity(
                expand_logs(as_gammas(log), known), variable, folded[t], arguments, tuple(spaces.values())
            )

        self.kernel = kernel(t)
        self._in_rows = kernel(Observed(f"#{x.name}", **t.assumptions0))
        """For quadrature. A row's variable keeps the brackets round it, and so its digits."""
        self.arguments = tuple(next(part for part in parts if masks[part] == mask) for mask in arguments)
        self.variable = x
        self.space = folded[t].map(self.public)
        self.density = self.public(formula if family.density is not None else sp.exp(formula))

    @cached_property
    def closed(self) -> Cumulative | None:
        return cumulative_of(self.kernel)

    def public(self, expr: sp.Expr, point: sp.Expr | None = None) -> sp.Expr:
        return self.kernel.at(expr, self.variable if point is None else point, self.arguments)

    def between(self, above: sp.Expr | None, upto: sp.Expr | None) -> sp.Expr:
        """Of a value greater than the first and at most the second. Both are in the support."""
        space, closed = self.space, self.closed
        if above is None and upto is None:
            return sp.S.One
        if closed is None:
            low, high = space.low if above is None else above + (space.step or 0), space.high if upto is None else upto
            if (short := self._short_sum(low, high)) is not None:
                return short
            return restricted(Mass, self._in_rows)(low, high, *self.arguments)
        if above is None or upto is None:
            return self.public(closed.above, above) if upto is None else self.public(closed.below, upto)
        if size(closed.below) <= size(closed.above):
            return self.public(closed.below, upto) - self.public(closed.below, above)
        return self.public(closed.above, above) - self.public(closed.above, upto)

    def _short_sum(self, low: sp.Expr, high: sp.Expr) -> sp.Expr | None:
        """On a lattice, the few terms between the two points, or else one less the one outside them.

        One less several terms cancels where the rest is small, so that stays a sum, which keeps its digits.
        """
        space, step = self.space, self.space.step
        if not step or any(end.has(sp.Min, sp.Max) for end in (low, high)):
            return None
        outside = ([(space.low, low - step)] if low != space.low else []) + (
            [(high + step, space.high)] if high != space.high else []
        )
        for spans, is_rest in (([(low, high)], False), (outside, True)):
            counts = [(last - first) / step + 1 for first, last in spans]
            if all(count.is_Integer for count in counts) and sum(counts) <= (1 if is_rest else _MOST_TERMS):
                points = (
                    first + k * step for (first, _), count in zip(spans, counts, strict=True) for k in range(count)
                )
                terms = (sp.gammasimp(self.density.xreplace({self.variable: point})) for point in points)
                total = sp.factor_terms(sp.Add(*terms))
                return 1 - total if is_rest else total
        return None

    def vanishes(self, ends: Ends, values: dict[sp.Symbol, sp.Expr]) -> bool:
        """Whether these values leave no mass on a lattice between the two limits."""
        k, density = sp.Dummy(integer=True, nonnegative=True), self.density.xreplace(values)
        sides = zip(SIDES, ends, strict=True)
        points = (end - side * k * self.space.step for side, end in sides if end is not None and self.space.step)
        return any(density.xreplace({self.variable: point}) == 0 for point in points)

    def clamped(self, point: sp.Expr | None, *sides: int) -> sp.Expr | None:
        """Within those ends of the support that are not numbers."""
        for side in sides if point is not None else ():
            if (end := self.space.end(side)).free_symbols:
                point = sp.Min(point, end) if side > 0 else sp.Max(point, end - (self.space.step or 0))
        return point


class PartlyObserved(Family):
    """`censoring` is right, interval or None. `truncation` is the words "by row", the two limits, or None."""

    def __init__(self, base: Family, censoring: str | None, truncation: Any) -> None:
        _require_one_number(base)
        self.base, self.censoring, self.truncation, self.tails = base, censoring, truncation, Tails(base)
        self.hull = hull_of(self.tails.space, base)
        """The support, over all values of everything else."""
        if censoring == "right" and isinstance(truncation, tuple) and truncation[1] is not None:
            self.censoring = "interval"
        given, cases = self._truncation()
        data, terms = self._censoring(cases)
        taken = {name_of(key) for role in ROLES for key in getattr(base, role)} | set(base.names.values())
        stated = truncation if isinstance(truncation, tuple) else ()
        added = [key for key in (*data, *given) if key in _LETTERS and key not in stated]
        if clashes := sorted(taken & {key.name for key in added} - {name_of(self.tails.variable)}):
            raise SymgenError(f"The family has a variable {listed(clashes)}, and censoring needs that name. Rename it.")
        names = dict(base.names)
        for key in added:
            names[key.name] = next((n for n in _LETTERS[key].split() if n not in {*taken, *names.values()}), key.name)
        chance = sp.Piecewise(*((self._chance(ends), when) for ends, when in cases))
        words = " and ".join((["censored"] if censoring else []) + (["truncated"] if truncation else []))
        super().__init__(
            terms / chance,
            data=data,
            params={key: self._with_mass_left(key, space, cases) for key, space in base.params.items()},
            given=base.given | given,
            known=base.known,
            constraints=base.constraints,
            normalised=not censoring,
            name=f"{base.name}, {words}" if base.name else words.capitalize(),
            names=names,
            values=base.values,
        )

    def fix(self, *parameters: Any, **values: Any) -> Family:
        return self.changed(lambda family: family.fix(*parameters, **values))

    def link(self, *mappings: Any, **functions: Any) -> Family:
        return self.changed(lambda family: family.link(*mappings, **functions))

    @property
    def limits_and_flags(self) -> list[str]:
        """The names that go with the data, a value for each row."""
        return (["event"] if self.censoring else []) + (["low", "high"] if self.truncation == "by row" else [])

    def with_intervals(self) -> "PartlyObserved":
        return PartlyObserved(self.base, "interval", self.truncation)

    def changed(self, change: Callable[[Family], Family]) -> Family:
        """Another family, whose rows are seen in the same way."""
        return PartlyObserved(change(self.base), self.censoring, self.truncation)

    def _with_mass_left(self, parameter: Any, space: Space, cases: list[tuple[Ends, Any]]) -> Space:
        """Without a closed end at which no row could be seen, as a rate of zero for counts from one."""
        for side in SIDES if parameter.is_Symbol and not space.discrete and len(cases) == 1 else ():
            if not space.is_open(side) and self.tails.vanishes(cases[0][0], {parameter: space.end(side)}):
                space = space.with_end(side, space.end(side), True)
        return space

    def _chance(self, ends: Ends) -> sp.Expr:
        tails, (low, high) = self.tails, ends
        above = None if low is None else low - (tails.space.step or 0)
        return tails.between(tails.clamped(above, -1), tails.clamped(high, 1))

    def _truncation(self) -> tuple[dict[sp.Symbol, Space], list[tuple[Ends, Any]]]:
        """The new covariates, and the limits in each case."""
        hull = self.hull
        if self.truncation == "by row" and self.censoring == "right":
            return {LOW: hull, CUT: Binary}, [((LOW, None), sp.Eq(CUT, 1)), ((None, None), True)]
        if self.truncation == "by row":
            given = {LOW: hull, HIGH: hull.with_end(-1, LOW, False), CUT: lattice(sp.S.Zero, sp.S(3))}
            limits = [(LOW, None), (None, HIGH), (LOW, HIGH)]
            return given, [*((ends, sp.Eq(CUT, k)) for k, ends in enumerate(limits, 1)), ((None, None), True)]
        low, high = (self._binding(end, side) for end, side in zip(self.truncation or (None, None), SIDES, strict=True))
        new = [
            end
            for end in (low, high)
            if end is not None and end.is_Symbol and end not in self.base.given | self.base.known
        ]
        given = {end: hull if end is low or low is None else hull.with_end(-1, low, not hull.discrete) for end in new}
        if low is not None and high is not None and (high - low).is_number:
            require(high > low, f"The limits are {low} and {high}. Put the lesser first.")
        return given, [((low, high), True)]

    def _binding(self, end: sp.Expr | None, side: int) -> sp.Expr | None:
        hull = self.hull
        if end is None or not end.is_number:
            return end
        if side * (end - hull.end(side)) >= 0:
            return None
        require(
            side * (end - hull.end(-side)) > 0, f"The limit {end} leaves nothing of the support, {hull}. Correct it."
        )
        origin, step = 0 if hull.low.is_infinite else hull.low, hull.step or 1
        return origin - side * step * sp.ceiling(side * (origin - end) / step) if hull.discrete else end

    def _censoring(self, cases: list[tuple[Ends, Any]]) -> tuple[dict[sp.Symbol, Space], sp.Expr]:
        """The data, and the likelihood of a row before any truncation."""
        tails, x, space = self.tails, self.tails.variable, self.tails.space
        if not self.censoring:
            return {x: self._narrowed(space, cases)}, tails.density
        if self.censoring == "right":
            seen = sp.Eq(EVENT, EXACT_ROW)
            survival = tails.between(tails.clamped(x, -1), None)
            data = {x: self._below_the_top(self._binding_only(space, -1, seen), ~seen), EVENT: Binary}
            hazard = sp.powsimp(tails.density / survival)
            is_fixed = not (space.discrete or space.low.free_symbols or space.high.free_symbols)
            if is_fixed and size(hazard) < size(tails.density) and (space.low_open or not hazard.has(x)):
                return data, hazard**EVENT * survival
            return data, sp.Piecewise((tails.density, seen), (survival, True))
        above, upto = tails.clamped(LOWER, -1), tails.clamped(UPPER, 1)
        exact, right, left, inner = (
            sp.Eq(KIND, k) for k in (EXACT_ROW, RIGHT_CENSORED, LEFT_CENSORED, INTERVAL_CENSORED)
        )
        terms = sp.Piecewise(
            (tails.density.xreplace({x: LOWER}), exact),
            (tails.between(above, None), right),
            (tails.between(None, upto), left),
            (tails.between(above, upto), inner),
            (1, True),
        )
        lowers = self._binding_only(self._binding_only(space, -1, exact), 1, exact | right | inner)
        lowers, uppers = self._below_the_top(lowers, right | inner), self.hull.with_end(-1, LOWER, False)
        if space.discrete:
            uppers = uppers.with_end(-1, sp.Piecewise((LOWER + space.step, inner), (LOWER, True)), False)
        if space.low.free_symbols:
            uppers = uppers.with_end(-1, sp.Max(LOWER, self._binding_only(space, -1, left | inner).low), False)
        return {KIND: lattice(sp.S.Zero, sp.S(UNSEEN_ROW)), LOWER: lowers, UPPER: uppers}, terms

    def _binding_only(self, space: Space, side: int, rows: Any) -> Space:
        """A limit may lie beyond an end that moves, where that only says that the value is in the support."""
        if not variables_in(end := space.end(side)).keys() & set(map(name_of, self.base.params)):
            return space
        return space.with_end(side, sp.Piecewise((end, rows), (self.hull.end(side), True)), space.is_open(side))

    def _below_the_top(self, space: Space, rows: Any) -> Space:
        """No value is greater than the last point of a lattice."""
        if not space.discrete or (top := self.tails.space.high).is_infinite:
            return space
        return space.with_end(1, sp.Piecewise((top - space.step, rows), (top, True)), False)

    def _narrowed(self, space: Space, cases: list[tuple[Ends, Any]]) -> Space:
        for place, side in enumerate(SIDES):
            if all(ends[place] is None for ends, _ in cases):
                continue
            pieces = ((self.hull.end(side) if ends[place] is None else ends[place], when) for ends, when in cases)
            end = sp.Piecewise(*pieces)
            own = space.end(side)
            space = space.with_end(side, (sp.Min if side > 0 else sp.Max)(own, end) if own.free_symbols else end, False)
        return space


def _require_one_number(family: Any) -> None:
    if not isinstance(family, Family):
        raise SymgenError(f"Censoring and truncation take a Family, not {type(family).__name__}.")
    (key, space), *others = family.data.items()
    require(
        not (others or family.shape_of(key) or space.categorical),
        "Censoring and truncation are for a family that observes one number; labels and vectors have no order.",
    )
    require(
        family.normalised,
        "The family is declared with normalised=False, so it has no distribution function. Declare the density itself.",
    )


def _stem(part: sp.Basic) -> str:
    return part.name if part.is_Symbol else "eta"


def _space_of(part: sp.Basic, declared: dict[str, Space]) -> Space:
    space = declared.get(part.base.name if isinstance(part, sp.Indexed) else str(part), Real)
    return replace(space, circular=False, simplex=False, categorical=False) if not space.circular else Real


def hull_of(space: Space, family: Family | None = None) -> Space:
    """With numbers for its ends: an end that is one variable takes that variable's own end."""
    declared = {name_of(key): own for role in ROLES for key, own in getattr(family, role, {}).items()}
    for side in SIDES:
        for _ in declared:
            if (end := space.end(side)).is_Symbol:
                outer = declared[end.name]
                space = space.with_end(side, outer.end(side), outer.is_open(side) or space.is_open(side))
        if space.end(side).free_symbols:
            space = space.with_end(side, side * sp.oo, True)
    return space
