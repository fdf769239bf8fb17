"""Means under an exponential tilt, such as Avg(x**k) and Avg(x * exp(-x/b))."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import permutations

import sympy as sp

from symgen.algebra.nodes import Avg, holds, varies
from symgen.algebra.signs import Signs


@dataclass(frozen=True)
class Tilt:
    """A row's term as exp(rate * level) * rest, with the parameters in the rate and the data in the level."""

    rate: sp.Expr
    level: sp.Expr
    rest: sp.Expr


def tilt_of(body: sp.Expr, parameters: Collection[sp.Expr]) -> Tilt | None:
    tilted, rest = sp.sift(sp.Mul.make_args(body), lambda factor: holds(factor, parameters), binary=True)
    if len(tilted) != 1 or not (tilted[0].is_Pow or isinstance(tilted[0], sp.exp)):
        return None
    base, power = tilted[0].args if tilted[0].is_Pow else (sp.E, tilted[0].args[0])
    levels, rates = sp.sift([*sp.Mul.make_args(power), sp.log(base)], varies, binary=True)
    if holds(sp.Mul(*levels), parameters):
        return None
    return Tilt(sp.Mul(*rates), sp.Mul(*levels), sp.Mul(*rest))


def with_spread(expr: sp.Expr, signs: Signs) -> sp.Expr:
    """Cauchy-Schwarz: Avg(w u**2) is Avg(w u)**2/Avg(w) plus something that is not negative."""
    for plain, first, second in weighted_moments(expr, signs):
        return expr.xreplace({second: first**2 / plain + sp.Dummy(nonnegative=True)})
    return expr


def weighted_moments(expr: sp.Expr, signs: Signs) -> Iterator[tuple[Avg, Avg, Avg]]:
    """Avg(w), Avg(w u) and Avg(w u**2), where the expression holds all three and w is not negative."""
    for plain, first, second in permutations(sorted(expr.atoms(Avg), key=sp.default_sort_key), 3):
        if sp.powsimp(plain.body * second.body / first.body**2) == 1 and signs.of(plain.body) == 1:
            yield plain, first, second
