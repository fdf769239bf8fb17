"""Whether a family is one of densities where its inequalities hold. Elsewhere it need not be."""

from contextlib import suppress
from copy import copy
from itertools import product

import sympy as sp

from symgen.model.family import Family
from symgen.model.model import model_of
from symgen.model.shifts import loose_names
from symgen.verify.checker import Checker
from symgen.verify.evaluate import Values, value_of
from symgen.verify.family import check_density

_ROUNDS, _ENOUGH = 30, 3


def check_constrained_family(family: Family) -> None:
    (free := copy(family)).constraints = tuple(own for own in family.constraints if own not in family.inequalities)
    checker, inside = Checker(model_of(free)), list[dict]()
    for _ in range(_ROUNDS):
        inside += [
            param_values
            for param_values in checker.trial_params
            if all(_holds(own, param_values) for own in family.inequalities)
        ]
        del checker.trial_params
        if len(inside) >= _ENOUGH:
            break
    checker.trial_params = inside or checker.trial_params
    check_density(checker)


def _holds(inequality: sp.Rel, param_values: Values) -> bool:
    loose = sorted(loose_names(inequality, param_values))
    for place in product((1, 2, 3), repeat=len(loose)):
        with suppress(IndexError, KeyError):  # A trial's arrays are short.
            if (
                not value_of(inequality.gts - inequality.lts, {**param_values, **dict(zip(loose, place, strict=True))})
                > 0
            ):
                return False
    return True
