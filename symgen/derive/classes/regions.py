"""The decision regions of two stated classes on the line, and the probability of each."""

from collections.abc import Iterator, Sequence
from itertools import pairwise, product
from typing import NamedTuple

import sympy as sp
from sympy.integrals.rationaltools import ratint

from symgen.algebra.integrals.antiderivatives import definite_integral
from symgen.algebra.integrals.matching import square_in
from symgen.algebra.logs import expand_logs
from symgen.algebra.roots import by_function, invert
from symgen.algebra.signs import Signs
from symgen.algebra.spaces import SIDES, Real, Space
from symgen.algebra.tails import Phi
from symgen.algebra.tidy import multiplied_out, shortest

_MOST_KINKS = 4


class DecisionRegion(NamedTuple):
    """An interval on which one class is chosen. On a lattice, its ends are its first and last points."""

    low: sp.Expr
    high: sp.Expr
    chosen: int
    """From 0."""


def regions_of(margin: sp.Expr, x: sp.Symbol, supports: Sequence[Space], signs: Signs) -> list[DecisionRegion] | None:
    """The first class is chosen where the margin is not negative. None where its zeros have no closed form."""
    if margin.has(sp.zoo, sp.nan, sp.oo, -sp.oo) or (zeros := _zeros(margin, x, signs)) is None:
        return None
    ends = [support.end(side) for support in supports for side in SIDES]
    cuts = {float(cut): cut for cut in (*zeros, *ends) if cut.evalf().is_extended_real}
    points = [cut for at, cut in sorted(cuts.items()) if min(ends) <= at <= max(ends) or cut in ends]
    pieces = list(pairwise(points))
    if supports[0].discrete:
        whole = [(point, point) for point in points if point.is_Integer]
        pieces = sorted([*whole, *((sp.floor(a) + 1, sp.ceiling(b) - 1) for a, b in pieces)])
    found: list[DecisionRegion] = []
    for low, high in (piece for piece in pieces if piece[0] <= piece[1]):
        at = between(low, high)
        allowed = [k for k, support in enumerate(supports) if support.low <= at <= support.high]
        if not allowed:
            continue
        chosen = allowed[0] if len(allowed) == 1 else int(bool(margin.xreplace({x: at}).evalf(30, chop=True) < 0))
        if found and found[-1].chosen == chosen:
            low = found.pop().low
        found.append(DecisionRegion(low, high, chosen))
    return found


def mass_between(density: sp.Expr, x: sp.Symbol, low: sp.Expr, high: sp.Expr, signs: Signs) -> sp.Expr | None:
    """The integral of a density, where it has a closed form."""
    if found := definite_integral(density, x, Space(low, high), signs):
        return found.value
    if square := square_in(expand_logs(sp.log(density), signs), x, signs.assuming({x: Real})):
        start, stop = ((end - square.centre) * sp.sqrt(square.precision) for end in (low, high))
        if low.is_infinite or high.is_infinite:
            return sp.S.One if low == -high else Phi(stop) if low.is_infinite else Phi(-start)
        return Phi(stop) - Phi(start)
    if density.is_rational_function(x) and sp.degree(sp.denom(sp.together(density)), x) <= 2:
        primitive = ratint(density / (scale := density.as_independent(x, as_Add=False)[0]), x)
        return multiplied_out(scale * (primitive.subs(x, high) - primitive.subs(x, low)))
    return None


def between(low: sp.Expr, high: sp.Expr) -> sp.Expr:
    if low.is_infinite:
        return sp.S.Zero if high.is_infinite else high - 1
    return low + 1 if high.is_infinite else (low + high) / 2


def _zeros(margin: sp.Expr, x: sp.Symbol, signs: Signs) -> list[sp.Expr] | None:
    """Points that include every change of sign. Some may be complex, or no zero at all."""
    kinks = sorted((kink for kink in margin.atoms(sp.Abs) if kink.has(x)), key=sp.default_sort_key)
    if len(kinks) > _MOST_KINKS:
        return None
    each = [_smooth_zeros(piece, x, signs) for piece in _pieces(margin, kinks)]
    return None if None in each else [zero for zeros in each for zero in zeros or ()]


def _pieces(margin: sp.Expr, kinks: Sequence[sp.Abs]) -> Iterator[sp.Expr]:
    yield from (kink.args[0] for kink in kinks)
    for sides in product(SIDES, repeat=len(kinks)):
        yield margin.xreplace({kink: side * kink.args[0] for kink, side in zip(kinks, sides, strict=True)})


def _smooth_zeros(margin: sp.Expr, x: sp.Symbol, signs: Signs) -> list[sp.Expr] | None:
    terms = by_function(multiplied_out(margin), x)
    moving = [function for function in terms if function != 1]
    if margin.is_polynomial(x):
        return _roots(margin, x)
    if len(moving) == 1 and (zero := invert(moving[0], -terms.get(sp.S.One, 0) / terms[moving[0]], x, signs)):
        return [zero]
    odds = sp.exp(multiplied_out(margin / terms[moving[0]]))
    return _roots(sp.numer(sp.together(odds - 1)), x) if odds.is_rational_function(x) else None


def _roots(polynomial: sp.Expr, x: sp.Symbol) -> list[sp.Expr] | None:
    terms = by_function(multiplied_out(polynomial), x)
    c, b, a = (terms.pop(x**k, sp.S.Zero) for k in range(3))
    if any(coefficient != 0 for coefficient in terms.values()):
        return None
    if a == 0:
        return [] if b == 0 else [multiplied_out(-c / b)]
    centre = -b / (2 * a)
    square = centre**2 - c / a
    return [centre + side * sp.sqrt(shortest(square, multiplied_out(square))) for side in SIDES]
