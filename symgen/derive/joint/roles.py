"""Whether a family's parameter is a scale, a rate or a variance, from how it follows a change of the data's unit."""

from contextlib import suppress
from itertools import product

import sympy as sp

from symgen.model.family import Family
from symgen.runtime.errors import SymgenError
from symgen.runtime.names import name_of
from symgen.verify.evaluate import mp, value_of

_BY_POWER = {1: "scale", -1: "rate", 2: "squared scale", -2: "squared rate"}
_OF_A_NORMAL = {1: "sd", -1: "inverse sd", 2: "variance", -2: "precision"}
_POINTS = (0.75, 5.25)
_TOLERANCE = 1e-20


def roles_of(family: Family) -> dict[str, str]:
    """By name. Locations and shapes have none."""
    ((data, space),) = family.data.items()
    if space.discrete or space.simplex or space.circular:
        return {}
    names = [name_of(key) for key in (*family.params, *family.given, *family.known)]
    arrays = {name_of(key) for key in (data, *family.params, *family.given, *family.known) if not key.is_Symbol}
    values = {name: mp.mpf(1.25 + 0.75 * k) for k, name in enumerate(names)}
    formula = family.log_density if family.density is None else sp.log(family.density, evaluate=False)

    def log_density(point: float, **changed: float) -> float:
        """With every axis of length one."""
        at = values | changed | {name_of(data): point}
        at = {name: [value] if name in arrays else value for name, value in at.items()}
        with suppress(KeyError, IndexError, SymgenError):
            return value_of(formula, at | {name_of(size): 1 for size in family.sizes})
        return mp.nan

    def keeps_density(name: str, value: float, unit: int = 1, shift: int = 0) -> bool:
        changes = (log_density(unit * x + shift, **{name: value}) + mp.log(unit) - log_density(x) for x in _POINTS)
        return all(abs(change) < _TOLERANCE for change in changes)

    values |= {name: mp.zero for name in names if keeps_density(name, values[name] + 1, shift=1)}
    curvatures = [log_density(x - 1) - 2 * log_density(x) + log_density(x + 1) for x in (-1.5, 0.25, 3)]
    roles = {}
    for name, power in product((name for name in names if values[name]), _BY_POWER):
        if keeps_density(name, values[name] * 2**power, unit=2):
            variance = values[name] ** (2 // power)
            is_normal = space.low.is_infinite and all(abs(own * variance + 1) < _TOLERANCE for own in curvatures)
            role = _OF_A_NORMAL[power] if is_normal else _BY_POWER[power]
            roles[name] = "covariance" if role == "variance" and _is_definite(family, name) else role
    return roles


def powers_of(family: Family) -> dict[str, int]:
    """For each scale or rate, the power of the data's unit that it has."""
    powers = {role: power for own in (_BY_POWER, _OF_A_NORMAL) for power, role in own.items()} | {"covariance": 2}
    return {name: powers[role] for name, role in roles_of(family).items()}


def _is_definite(family: Family, name: str) -> bool:
    return name in family.params and family.params[name].definite
