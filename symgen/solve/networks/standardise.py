"""A draw as a function of its parameters and of noise from one fixed member of its family."""

from collections.abc import Collection, Iterator, Mapping
from itertools import product
from operator import methodcaller
from typing import Any, NamedTuple

import sympy as sp

from symgen.algebra.roots import invert
from symgen.algebra.signs import Signs
from symgen.algebra.spaces import SIDES, Space
from symgen.model.family import Family
from symgen.model.nodes import in_numbers
from symgen.runtime.numerics.transform import Transform
from symgen.verify.evaluate import central_difference, mp, value_of

NOISE = sp.Dummy("noise", real=True)
_PLAIN = tuple(map(sp.S, (0, 1, 2, "1/2", -1)))
_TRIED = tuple(map(sp.S, ("7/10", "19/10", "-3/10", "23/7", "3/10", "31/3")))
_PLACES = (-2.3, -0.4, 0.3, 1.7)


class Reparameterisation(NamedTuple):
    standard: Mapping[sp.Symbol, sp.Expr]
    """The parameters of the noise."""
    value: sp.Expr
    """In NOISE and the family's parameters."""


def standardised(family: Family, moving: Collection[str], numbers: Mapping[str, sp.Expr]) -> Reparameterisation | None:
    """Look for a function of the variable whose density has lost the `moving` parameters."""
    ((x, support),) = family.data.items()
    spaces = dict(family.params | family.given | family.known)
    if support.discrete or support.circular or not all(key.is_Symbol for key in (x, *spaces)):
        return None
    fixed = {key: numbers[key.name] for key in spaces if key.name in numbers}
    held = _inside({key: s for key, s in spaces.items() if key.name not in {*moving, *numbers}}, _TRIED, fixed)
    free = {key: space for key, space in spaces.items() if key.name in moving}
    plain, tried = _inside(free, _PLAIN, held), _inside(free, _TRIED, held)
    if len(plain) < len(spaces) or len(tried) < len(spaces):
        return None
    standard = {key: plain[key] for key in free}
    signs = Signs({key: in_numbers(space) for key, space in (spaces | {x: support}).items()})
    for pivot in _pivots(family.expression.xreplace(fixed), x, support, list(free)):
        value = invert(pivot, pivot.xreplace({**standard, x: NOISE}), x, signs)
        if value is not None and _keeps_density(family, value, plain, tried):
            return Reparameterisation(standard, value)
    return None


def _inside(spaces: Mapping[sp.Symbol, Space], choices: tuple[sp.Expr, ...], earlier: Mapping[Any, Any]) -> dict:
    """A value for each, away from the ends. Trial values differ from each other, so that none can cancel."""
    found = dict(earlier)
    for k, (key, space) in enumerate(spaces.items()):
        space = in_numbers(space.map(methodcaller("xreplace", found)))
        turned = choices if choices is _PLAIN else choices[k:] + choices[:k]
        fitting = (v for v in (*turned, space.low + 1) if space.low < v < space.high and not space.excludes(v))
        found |= {key: value} if (value := next(fitting, None)) is not None else {}
    return found


def _pivots(density: sp.Expr, x: sp.Symbol, support: Space, free: list[sp.Symbol]) -> Iterator[sp.Expr]:
    """Shifts and scalings first, and then the parts of the formula in which the variable meets the parameters."""
    for power, shift, scale in product(map(sp.S, (-1, 1, "-1/2", "1/2")), [0, *free], [sp.S.One, *free]):
        yield (x - shift) * scale**power
    if support.free_symbols:
        yield (x - support.low) / (support.high - support.low)
        yield from ((x / support.low) ** power for power in free)
    for part in sp.postorder_traversal(density.replace(sp.Abs, lambda inside: inside)):
        if isinstance(part, sp.Expr) and part.has(x) and part.has(*free):
            rest, own = part.as_independent(x, as_Add=False)
            base, power = own.as_base_exp()
            if power.is_number:
                yield base * rest.as_coeff_Mul()[1] ** (1 / power)
            else:
                yield from (own, base ** (power + 1))


def _keeps_density(family: Family, value: sp.Expr, plain: Mapping[Any, Any], tried: Mapping[Any, Any]) -> bool:
    """By the change of variable, in 50 digits."""
    (support,) = family.data.values()
    before, after = ({key.name: value_of(number, {}) for key, number in own.items()} for own in (plain, tried))
    onto = Transform(*(float(value_of(support.end(side), before)) for side in SIDES))

    def moved(noise: Any) -> Any:
        return value_of(value, after | {str(NOISE): noise})

    for noise in (mp.mpf(float(onto.value(place))) for place in _PLACES):
        jacobian = mp.log(abs(central_difference(moved, noise)))
        if not abs(log_density(family, moved(noise), after) + jacobian - log_density(family, noise, before)) < 1e-15:
            return False
    return True


def log_density(family: Family, point: Any, values: Mapping[str, Any]) -> Any:
    """Of a family of one number, by the user's own formula."""
    ((x, support),) = family.data.items()
    if not value_of(support.low, values) <= point <= value_of(support.high, values):
        return mp.nan
    formula = family.expression if family.density is None else sp.log(family.expression, evaluate=False)
    return value_of(formula, {**values, x.name: point})
