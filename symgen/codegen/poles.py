"""Source that carries a search across the values at which a denominator changes sign."""

from collections.abc import Sequence

import sympy as sp

from symgen.algebra.nodes import Part, Statistic, holds, varies
from symgen.codegen.body import Body


def write_poles(body: Body, profile: sp.Expr, coordinates: Sequence[sp.Expr]) -> list[str]:
    """Lines that wrap `profile` and `derivatives`. Returns the names of the poles."""
    denominators = {power.base for power in profile.atoms(sp.Pow) if power.exp.is_Integer and power.exp < 0}
    gaps: dict[int, sp.Expr] = {}
    for base in sorted(denominators, key=sp.default_sort_key):
        if holds(base, coordinates) and not (varies(base) or base.has(Statistic, Part)) and not body.signs.of(base):
            k = next(k for k, coordinate in enumerate(coordinates) if base.has(coordinate))
            gaps.setdefault(k, base / sp.Add(*map(sp.Abs, base.args)) if base.is_Add else base)
    names = [body.names.fresh("pole") for _ in gaps]
    for name, (k, gap) in zip(names, gaps.items(), strict=True):
        body.say(f"{name} = ", f"Pole(lambda {body.names.joined(coordinates)}: {body.source(gap)}, {k}, derivatives)")
        body.say(f"profile, derivatives = {name}.bridged(profile), {name}.bridged(derivatives)")
    return names
