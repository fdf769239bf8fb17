"""The draws of a model and the roles of its variables, checked against each other."""

from collections.abc import Iterable, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Any

import sympy as sp

from symgen.algebra.spaces import Space, as_space
from symgen.model.draws import PREVIOUS, VARIABLES, Draw, Reference, axes_of, renamed, used_in
from symgen.runtime.errors import SymgenError, listed, require
from symgen.runtime.names import ByName, by_declared_name, name_of

MOST_DRAWS = 40


class Graph:
    joint: Any
    """Set by each kind of declaration."""

    def __init__(
        self,
        *draws: Draw,
        data: Iterable[Any],
        params: Mapping[Any, Any] | None = None,
        given: Mapping[Any, Any] | None = None,
        known: Mapping[Any, Any] | None = None,
        name: str | None = None,
        names: Mapping[Any, str] | None = None,
    ) -> None:
        if strangers := [own for own in draws if not isinstance(own, Draw)]:
            raise SymgenError(f"A Model takes draws, as in draw(x, family, per=n, ...), not {strangers[0]!r}.")
        require(len(draws) <= MOST_DRAWS, f"A Model takes up to {MOST_DRAWS} draws. Put like ones on a plate.")
        self.name = None if name is None else str(name)
        used = used_in(*(v for own in draws for v in (*own.arguments.values(), *(own.first or {}).values())))
        shaped = {Reference.of(key).variable: renamed(v, "", Reference.of(key).variable) for key, v in used.items()}
        self.params, self.given, self.known = (
            spaces_in(role, declared, shaped)
            for role, declared in (("params", params), ("given", given), ("known", known))
        )
        self.data = tuple(map(name_of, [data] if isinstance(data, (str, *VARIABLES)) else data))
        self._check_roles(draws)
        self.draws = _parents_first(draws)
        self.rows = self._rows()
        """The plate of the data."""
        self._check_references()
        self.names = by_declared_name([*self.params, *self.given, *self.known, *(d.name for d in draws)], names)

    @property
    def latent(self) -> tuple[str, ...]:
        return tuple(own.name for own in self.draws if own.name not in self.data)

    @property
    def references(self) -> list[Reference]:
        return [whole for own in self.draws for whole in own.references]

    @property
    def undrawn(self) -> Mapping[str, Any]:
        """By role, the spaces of the variables that are by row and have no draw."""
        return {"given": self.given}

    def __repr__(self) -> str:
        return "Model(" + "".join(f"\n    {own!r}," for own in self.draws) + f"\n    data=[{', '.join(self.data)}])"

    def _check_roles(self, draws: tuple[Draw, ...]) -> None:
        roles: dict[str, str] = {}
        declared = {"draws": [own.name for own in draws], "params": self.params, "given": self.given}
        for role, keys in (declared | {"known": self.known}).items():
            for name in map(name_of, keys):
                require(roles.get(name) != role or role != "draws", f"{name} is drawn twice. Keep one draw.")
                require(name not in roles, f"{name} is in both {roles.get(name)} and {role}. Keep one of them.")
                roles[name] = role
        require(self.data, "A Model needs an observed variable, as in data=[x].")
        for name in self.data:
            require(roles.get(name) == "draws", f"{name} is in data and has no draw. Draw it, or put it in given.")
        for own in draws:
            require(
                own.family.normalised or own.name in self.data,
                f"The family of {own.name} has normalised=False, so it is a likelihood term, and serves only for data. "
                "Give a latent variable a density.",
            )
        parts = [part for own in draws for whole in own.references for part, _ in whole.parts() if not part.inner]
        used = {part.name for part in parts}
        variables = [*(own.variable for own in draws), *self.params, *self.given, *self.known]
        sizes = used_in(*(length for v in variables for length in axes_of(v)), *(d.per for d in draws if d.per))
        if both := sorted(sizes.keys() & roles.keys()):
            raise SymgenError(f"{both[0]} is both a size and a variable. Rename one of them.")
        if missing := sorted(used - roles.keys() - sizes.keys()):
            raise SymgenError(
                f"The model uses {listed(missing)}, which {'are' if missing[1:] else 'is'} not declared. Draw each, "
                "or add it to params (to estimate it), known (a constant) or given (a covariate)."
            )
        if idle := [name for name, role in roles.items() if role == "params" and name not in used]:
            raise SymgenError(f"No draw holds the parameter {listed(idle)}. Remove it from params.")

    def _rows(self) -> sp.Symbol:
        plates = {own.name: own.per for own in self.draws if own.name in self.data}
        for name, plate in plates.items():
            require(plate is not None, f"{name} is data, which has a value in each row. Draw it with per=n.")
        require(
            len(set(map(name_of, plates.values()))) == 1,
            f"{listed(list(plates))} are on different plates, and all data share one, the rows. Give them one per, "
            "and pass the smaller table in known.",
        )
        return plates[self.data[0]]

    def _check_references(self) -> None:
        for own in self.draws:
            lagged = [p.name for whole in own.references for p, _ in whole.parts() if p.inner and not p.label]
            on_rows = own.per is not None and own.per.name == self.rows.name
            require(
                on_rows or not (lagged or own.first is not None),
                f"{own.name} is not drawn per {self.rows}, and only the rows have an order. Leave out previous and "
                f"first, or draw it per {self.rows}.",
            )
            if lagged and (own.first is None or any(PREVIOUS in name for name in used_in(*own.first.values()))):
                key = next(key for key, value in (own.first or own.arguments).items() if PREVIOUS in str(value))
                raise SymgenError(
                    f"{own.name} uses {lagged[0]}, which a first row lacks. Say what holds there, with "
                    f"first={{{key!r}: ...}}."
                )


def spaces_in(role: str, declared: Any, shaped: Mapping[str, Any]) -> ByName[Space]:
    declared = {} if declared is None else declared
    require(isinstance(declared, Mapping), f"{role} maps each symbol to its space, as in {{mu: sg.Real}}.")
    keys = (shaped.get(key, sp.Symbol(key)) if isinstance(key, str) else key for key in declared)
    return ByName({key: as_space(space, name_of(key)) for key, space in zip(keys, declared.values(), strict=True)})


def _parents_first(draws: tuple[Draw, ...]) -> tuple[Draw, ...]:
    """In the order given, as far as that allows."""
    parents = {
        own.name: {part.name for whole in own.references for part, lagged in whole.parts() if not lagged}
        for own in draws
    }
    try:
        TopologicalSorter(parents).prepare()
    except CycleError as cycle:
        raise SymgenError(
            f"The draws form a cycle: {' -> '.join(cycle.args[1])}. Break it, or use previous for a lag."
        ) from None
    ordered, waiting = [], {own.name: own for own in draws}
    while waiting:
        ordered.append(waiting.pop(next(name for name in waiting if parents[name].isdisjoint(waiting))))
    return tuple(ordered)
