"""The ways in which users hand over a prior, as one Family whose data are the parameters."""

from collections.abc import Mapping, Sequence
from typing import Any

import sympy as sp

from symgen.model.family import ROLES, Family
from symgen.runtime.errors import SymgenError, listed
from symgen.runtime.names import ByName, declared_name, name_of


def as_prior(family: Family, prior: Any) -> Family:
    """A Family over some parameters; a list of such, which multiply; or a mapping from parameters to any Families."""
    if isinstance(prior, Mapping):
        parts = [
            _for_parameter(family, declared_name(key, family.params), _checked(part), len(prior))
            for key, part in prior.items()
        ]
    elif isinstance(prior, Family) and prior.params and len(family.params) == 1:
        parts = [_for_parameter(family, name_of(next(iter(family.params))), prior, 1)]
    else:
        parts = [_checked(part) for part in (prior if isinstance(prior, list | tuple) else [prior])]
    if not parts:
        raise SymgenError("The prior is empty. Pass a Family, or leave it out for the conjugate prior.")
    for part in parts:
        _check_roles(family, part)
    return parts[0] if len(parts) == 1 else _product(parts)


def hyperparameters_of(family: Family, prior: Family) -> ByName[Any]:
    """With their spaces. The family's own parameters and constants, on which a prior may depend, are not."""
    own = names_in(family)
    return ByName({key: s for key, s in (prior.given | prior.known).items() if name_of(key) not in own})


def names_in(family: Family) -> set[str]:
    return {name_of(key) for role in (*ROLES, "sizes") for key in getattr(family, role)}


def _checked(prior: Any) -> Family:
    if not isinstance(prior, Family):
        raise SymgenError(
            f"{prior!r} is not a prior. Pass 'conjugate', 'jeffreys', or a Family whose data is the parameter, with "
            "params={} and its hyperparameters in known."
        )
    return prior


def _check_roles(family: Family, prior: Family) -> None:
    parameters = [name_of(key) for key in family.params]
    if strangers := [name_of(key) for key in prior.data if key not in family.params]:
        raise SymgenError(
            f"The prior is a density of {listed(strangers)}, and the family's parameters are {listed(parameters)}. "
            f"Use the parameter as the prior's data, or pass prior={{{parameters[0]!r}: ...}}."
        )
    if prior.params:
        raise SymgenError(
            f"The prior has the params {listed([name_of(key) for key in prior.params])}. Hyperparameters are not "
            "estimated: declare them in known, with params={}."
        )
    if rows := [name_of(key) for key in prior.given | prior.known if key in family.data or key in family.given]:
        raise SymgenError(
            f"The prior holds {listed(rows)}, which the family observes in each row. Give the hyperparameter "
            "another name."
        )
    for key in prior.data:
        own = next(parameter for parameter in family.params if name_of(parameter) == name_of(key))
        shapes = [[str(n) for n in f.shape_of(v) if n != 1] for f, v in ((family, own), (prior, key))]
        if shapes[0] != shapes[1]:
            raise SymgenError(
                f"{key} has the shape ({', '.join(shapes[0])}) in the family, and ({', '.join(shapes[1])}) in the "
                "prior. Use the family's own symbol in the prior."
            )


def _for_parameter(family: Family, name: str, distribution: Family, count: int) -> Family:
    """A family of one number, moved onto a parameter, or onto each of its entries. Its params become known."""
    if name not in family.params or len(distribution.data) != 1:
        raise SymgenError(
            f"Cannot put this prior on {name}. Map each of {listed([name_of(key) for key in family.params])} to a "
            "Family of one variable."
        )
    ((variable, space),) = distribution.data.items()
    target = next(key for key in family.params if name_of(key) == name)
    constants = distribution.params | distribution.known
    if name_of(variable) == name and not distribution.params or distribution.shape_of(variable):
        return distribution.fix(*distribution.params)
    taken, suffix = names_in(family), f"_{name}" if count > 1 else "0"
    renamed = {
        name_of(key): sp.Symbol(name_of(key) + suffix * (count > 1 or name_of(key) in taken)) for key in constants
    }
    limits = [(sp.Symbol(f"j{'_' * k}"), 1, n) for k, n in enumerate(n for n in family.shape_of(target) if n != 1)]
    if isinstance(target, sp.MatrixSymbol):
        positions = iter(limit[0] - 1 for limit in limits)
        renamed[name_of(variable)] = target[*(0 if n == 1 else next(positions) for n in target.shape)]
    else:
        renamed[name_of(variable)] = target[*(limit[0] for limit in limits)] if limits else target

    def put(expr: Any) -> Any:
        return expr.xreplace({s: renamed[s.name] for s in expr.atoms(sp.Symbol) if s.name in renamed})

    repeated = sp.Sum if distribution.density is None else sp.Product
    formula = repeated(put(distribution.expression), *limits) if limits else put(distribution.expression)
    return Family(
        None if distribution.density is None else formula,
        log_density=formula if distribution.density is None else None,
        data={target: space.map(put)},
        params={},
        known={renamed[name_of(key)]: own.map(put) for key, own in constants.items()},
        normalised=distribution.normalised,
        name=distribution.name,
    )


def _product(parts: Sequence[Family]) -> Family:
    data: ByName[Any] = ByName()
    for key, space in (pair for part in parts for pair in part.data.items()):
        if key in data:
            raise SymgenError(f"Two of the priors are for {key}. Keep one of them.")
        data[key] = space
    known = {name_of(k): (k, s) for part in parts for k, s in (part.given | part.known).items() if k not in data}
    return Family(
        sp.Mul(*(sp.exp(part.log_density) if part.density is None else part.density for part in parts)),
        data=data,
        params={},
        known=dict(known.values()),
        constraints=[constraint for part in parts for constraint in part.constraints],
        normalised=all(part.normalised for part in parts),
        names={name: shown for part in parts for name, shown in part.names.items()},
        values={name: value for part in parts for name, value in part.values.items() if name not in data},
    )
