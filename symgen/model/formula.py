"""A model that one formula for a row declares: an energy, or a risk."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import sympy as sp

from symgen.algebra.indexed import Entry
from symgen.algebra.spaces import Real
from symgen.algebra.tensors import Before, Term, terms_of, terms_over, total
from symgen.model.draws import Reference, axes_of, renamed, used_in
from symgen.model.graph import Graph, spaces_in
from symgen.model.joint import LATER, Joint, signs_of
from symgen.model.nodes import Nodes
from symgen.model.shifts import ShiftedArgument
from symgen.runtime.errors import SymgenError, listed, require
from symgen.runtime.names import ByName, by_declared_name, name_of


class Formula(Graph):
    """The roles of the variables in some expressions. Data, covariates and latent variables are by row."""

    VERBS: tuple[str, ...]
    """Those that take it, with the usual one first."""

    def __init__(
        self, what: str, exprs: Sequence[sp.Basic], roles: Mapping[str, Any], name: str | None, names: Any
    ) -> None:
        self.name, self.draws, self._what = None if name is None else str(name), (), what
        used = used_in(*exprs)
        self._references = [Reference.of(key) for key in used]
        shaped = {Reference.of(key).variable: renamed(v, "", Reference.of(key).variable) for key, v in used.items()}
        spaces = {role: spaces_in(role, declared, shaped) for role, declared in roles.items()}
        counts = {name_of(key): s.high for own in spaces.values() for key, s in own.items() if s.categorical}
        self.spaces = {
            role: ByName({_with_shape(shaped.get(name_of(key), key), key, exprs, counts): s for key, s in own.items()})
            for role, own in spaces.items()
        }
        self.params, self.given, self.known = (self.spaces[role] for role in ("params", "given", "known"))
        self.data = tuple(map(name_of, self.spaces["data"]))
        taken = self._checked_names(exprs)
        self.rows = sp.Symbol(next(own for own in ("n", "N", "m", "n_rows") if own not in taken))
        self.names = by_declared_name([key for own in self.spaces.values() for key in own], names)
        self.nodes = Nodes(self)

    @property
    def latent(self) -> tuple[str, ...]:
        return tuple(map(name_of, self.spaces.get("latent", ())))

    @property
    def references(self) -> list[Reference]:
        return self._references

    @property
    def undrawn(self) -> Mapping[str, Any]:
        return {role: self.spaces.get(role, {}) for role in ("data", "latent", "given")}

    def entries(self, expr: sp.Basic, loose: Mapping[str, sp.Expr] | None = None) -> sp.Expr:
        """For the typical row. `loose` gives the indices that no sum binds."""
        target = self.nodes[self.data[0]]
        return ShiftedArgument(self.nodes, target, self._what, expr, Real, (), f"The {self._what}").number(loose or {})

    def over_rows(self, expr: sp.Expr) -> list[Term]:
        """The total over the rows. A term with `previous` is absent from each sequence's first."""
        row = self.nodes[self.data[0]].indices[0]
        terms = (t.times(Entry(LATER, row) if t.body.has(Before) else sp.S.One, row) for t in terms_of(expr))
        return terms_over(total(terms), row.size)

    def joint_with(self, terms: Iterable[Term]) -> Joint:
        return Joint(self, self.nodes, (), signs_of(self.nodes), formula=tuple(terms))

    def _checked_names(self, exprs: Sequence[sp.Basic]) -> set[str]:
        roles: dict[str, str] = {}
        for role, own in self.spaces.items():
            for key, space in own.items():
                require(key.name not in roles, f"{key} is in both {roles.get(key.name)} and {role}. Keep one of them.")
                require(
                    space.categorical or not space.free_symbols,
                    f"The space of {key} holds other symbols. Give it numbers as ends.",
                )
                roles[key.name] = role
        require(self.data, f"The {self._what} needs an observed variable, as in data={{x: sg.Real}}.")
        require(self.params, f"The {self._what} has no parameter to estimate. Declare one in params.")
        pairs = [pair for own in self.spaces.values() for pair in own.items()]
        sizes = used_in(*(n for key, space in pairs for n in (*axes_of(key), space.high)))
        if both := sorted(sizes.keys() & roles.keys()):
            raise SymgenError(f"{both[0]} is both a size and a variable. Rename one of them.")
        used = {part.name for whole in self.references for part, _ in whole.parts() if not part.inner}
        if missing := sorted(used - roles.keys() - sizes.keys() - self._loose()):
            raise SymgenError(
                f"The {self._what} uses {listed(missing)}, which {'are' if missing[1:] else 'is'} not declared. Add "
                "each to params (to estimate it), known (a constant) or given (a covariate)."
            )
        if idle := [name for name, role in roles.items() if role in ("params", "latent") and name not in used]:
            raise SymgenError(f"The {self._what} does not hold {listed(idle)}. Remove it from {roles[idle[0]]}.")
        return {*roles, *sizes}

    def _roles(self) -> str:
        pairs = {role: ", ".join(f"{key}: {space}" for key, space in own.items()) for role, own in self.spaces.items()}
        return ", ".join(f"{role}={{{text}}}" for role, text in pairs.items() if text)

    def _loose(self) -> set[str]:
        """The names of indices that stand for every entry."""
        return set()


def _with_shape(variable: Any, key: Any, exprs: Sequence[sp.Basic], counts: Mapping[str, sp.Expr]) -> Any:
    """An IndexedBase with no shape takes it from its indices."""
    if getattr(key, "shape", ()) is not None:
        return key if getattr(key, "shape", ()) or not getattr(variable, "shape", ()) else variable
    whole = sp.Tuple(*exprs)
    ranges = {str(j): high for node in whole.atoms(sp.Sum, sp.Product) for j, _, high in node.limits} | dict(counts)
    for entry in sorted(whole.atoms(sp.Indexed), key=str):
        names = [Reference.of(name_of(getattr(j, "base", j))).variable for j in entry.indices]
        if Reference.of(entry.base.name).variable == key.name and all(name in ranges for name in names):
            return sp.IndexedBase(key.name, shape=tuple(ranges[name] for name in names))
    return key
