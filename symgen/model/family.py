"""A probability family, as the user declares it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType
from typing import Any

import numpy as np
import sympy as sp

from symgen.algebra.spaces import SIDES, Real, Space, as_space
from symgen.model.links import linked_value
from symgen.model.reading import bounded, exact, in_huge_numbers, read_array, read_expression, variables_in
from symgen.model.stats import declaration_of
from symgen.runtime.data.alignment import LabelledArray, has_labels, labelled
from symgen.runtime.data.inputs import unmasked
from symgen.runtime.errors import SymgenError, listed
from symgen.runtime.names import ByName, by_declared_name, declared_name, name_of

ROLES = ("data", "params", "given", "known")


class Family:
    """A density, with the space of each of its variables.

    Args:
        density: A SymPy expression. Give this or `log_density`.
        data: The observed variables and their spaces. A space's ends may hold parameters.
        params: The parameters to estimate. A space's ends may hold earlier parameters.
        given: Covariates, which take a value in each row.
        known: Constants whose values come at fit time.
        constraints: Equalities among the parameters, or on the data. For `mle`, also inequalities.
        normalised: False for a likelihood term that is not a density, as with censoring.
        name: The title on sheets.
        names: Display names for symbols, such as `{"sigma2": "sigma^2"}`.
        values: The values of known constants, which a fit then need not be given.
    """

    links: Mapping[str, sp.Expr] = MappingProxyType({})
    """The value of each parameter that `link` has replaced."""

    def __init__(
        self,
        density: Any = None,
        *,
        log_density: Any = None,
        data: Mapping[Any, Any],
        params: Mapping[Any, Any],
        given: Mapping[Any, Any] | None = None,
        known: Mapping[Any, Any] | None = None,
        constraints: Iterable[sp.Rel] = (),
        normalised: bool = True,
        name: str | None = None,
        names: Mapping[Any, str] | None = None,
        values: Mapping[Any, Any] | None = None,
    ) -> None:
        if (density is None) == (log_density is None):
            raise SymgenError("A Family needs either a density or a log_density, and not both.")
        self.density = None if density is None else read_expression(density, "density")
        self.log_density = None if log_density is None else read_expression(log_density, "log_density")
        self.constraints = constraints = relations(constraints)
        self.normalised = normalised
        self.name = None if name is None else str(name)
        declared = dict(zip(ROLES, (data, params, given or {}, known or {}), strict=True))
        spaces = {role: _spaces(role, mapping) for role, mapping in declared.items()}
        ends = [end for role in spaces.values() for space in role.values() for end in (space.low, space.high)]
        # In a constraint such as W[1, k] = 0, an index that is not declared stands for every entry.
        loose = variables_in(*(j for c in constraints for entry in c.atoms(sp.Indexed) for j in entry.indices))
        used = {name: variable for name, variable in variables_in(*constraints).items() if name not in loose}
        used |= variables_in(self.expression)
        # In an end such as a[j], the index only says that the entries go together.
        indices = {str(index) for end in ends for entry in end.atoms(sp.Indexed) for index in entry.indices}
        used |= {name: variable for name, variable in variables_in(*ends).items() if name not in indices}
        self.data, self.params, self.given, self.known = (
            ByName({used.get(key, sp.Symbol(key)) if isinstance(key, str) else key: s for key, s in role.items()})
            for role in spaces.values()
        )
        self._check_names(used)
        self.names = by_declared_name([key for role in spaces.values() for key in role], names)
        self.values = {
            name: self._known_array(name, value) for name, value in by_declared_name(self.known, values).items()
        }

    @property
    def expression(self) -> sp.Expr:
        """The density or the log-density, whichever was declared."""
        return self.log_density if self.density is None else self.density

    @property
    def inequalities(self) -> list[sp.Rel]:
        return [own for own in self.constraints if not isinstance(own, sp.Eq)]

    @property
    def sizes(self) -> ByName[sp.Symbol]:
        """The lengths of axes and the numbers of categories, which are read from the data at fit time."""
        lengths = [
            length
            for role in ROLES
            for key, space in getattr(self, role).items()
            for length in (*self.shape_of(key), *([space.high] if space.categorical else []))
        ]
        return ByName({symbol: symbol for symbol in variables_in(*lengths).values()})

    def shape_of(self, variable: Any) -> tuple[sp.Expr, ...]:
        """Of one observation or parameter. An IndexedBase with no shape takes it from its indices."""
        shape = getattr(variable, "shape", ())
        if shape is not None:
            return tuple(shape)
        ranges = {name_of(key): s.high for role in (self.data, self.given) for key, s in role.items() if s.categorical}
        ranges |= {str(j): high for node in self.expression.atoms(sp.Sum, sp.Product) for j, _, high in node.limits}
        for entry in self.expression.atoms(sp.Indexed):
            if entry.base.name == variable.name and all(str(index) in ranges for index in entry.indices):
                return tuple(ranges[str(index)] for index in entry.indices)
        raise SymgenError(
            f"The shape of {variable} is not known. Declare it as sp.IndexedBase('{variable}', shape=(K,))."
        )

    @classmethod
    def from_stats(
        cls,
        rv: Any,
        *,
        support: Any = None,
        params: Mapping[Any, Any] | None = None,
        known: Mapping[Any, Any] | None = None,
        name: str | None = None,
    ) -> "Family":
        """The family of a `sympy.stats` random variable.

        Each parameter's space comes from the assumptions on its symbol and the distribution's own checks,
        unless `params` gives it or `known` takes the symbol out. `support` replaces SymPy's support.
        """
        declared = declaration_of(rv, support, ByName(params or {}), ByName(known or {}))
        declared["name"] = name or declared["name"]
        return cls(**declared)

    def fix(self, *parameters: Any, **values: Any) -> "Family":
        """`fix(sigma)` makes a parameter a known constant. `fix(sigma=2)` or `fix({sigma: 2})` gives its value.

        An array with a value stays a symbol on the sheet, and its estimator carries the numbers. So does a number
        that would bring a huge factorial or power into the density, or whose space depends on a size.
        """
        declared = self.params | self.known
        values = by_declared_name(declared, values, *(item for item in parameters if isinstance(item, Mapping)))
        constants = [declared_name(item, declared) for item in parameters if not isinstance(item, Mapping)]
        for name in (*constants, *values):
            if name not in self.params and name not in self.known:
                raise SymgenError(
                    f"Cannot fix {name}: it is not a parameter. "
                    f"The parameters are {listed([name_of(key) for key in self.params])}."
                )
        shaped = [name_of(key) for key in (*self.params, *self.known) if self.shape_of(key)]
        arrays = {name: values.pop(name) for name in shaped if name in values}
        constants += arrays
        numbers = {name: exact(read_expression(value, f"value of {name}")) for name, value in values.items()}

        def put(expr: Any) -> Any:
            return expr.xreplace({s: numbers[s.name] for s in expr.atoms(sp.Symbol) if s.name in numbers})

        for name, number in numbers.items():
            space = (self.params.get(name) or self.known[name]).map(put)
            if not number.is_number or space.excludes(number):
                raise SymgenError(f"Cannot fix {name} at {values[name]}: its space is {space}.")
        # Only a fit knows the sizes, so only it can check a value whose space holds one.
        sized = [name_of(key) for key, space in declared.items() if space.free_symbols & set(self.sizes.values())]
        limiting = [name for name in numbers if name in sized]
        for name in dict.fromkeys([*in_huge_numbers(self.expression, numbers), *limiting]):
            arrays[name] = float(numbers.pop(name))
            constants.append(name)

        def kept(role: Mapping[Any, Space], *dropped: str) -> dict[Any, Space]:
            return {key: s.map(put) for key, s in role.items() if name_of(key) not in (*numbers, *dropped)}

        fixed = Family(
            None if self.density is None else put(self.density),
            log_density=None if self.log_density is None else put(self.log_density),
            data=kept(self.data),
            params=kept(self.params, *constants),
            given=kept(self.given),
            known=kept(self.known) | {k: s for k, s in kept(self.params).items() if name_of(k) in constants},
            constraints=[put(own) for own in self.constraints if put(own) != sp.true],
            normalised=self.normalised,
            name=self.name,
            names=self.names,
            values=self.values | arrays,
        )
        fixed.links = dict(self.links)
        return fixed

    @property
    def density_text(self) -> str:
        return str(self.expression) if self.density is not None else f"exp({self.expression})"

    def link(self, *mappings: Mapping[Any, Any], **functions: Any) -> "Family":
        """`link(mu=function)` makes mu that function of w_mu' x_mu, with coefficients w_mu and covariates x_mu.

        None is the identity, and a name such as "logit" is the inverse of that link.
        """
        functions = by_declared_name(self.params, *mappings, functions)
        numbers = [name_of(key) for key in self.params if not self.shape_of(key)]
        if not functions or not functions.keys() <= set(numbers):
            raise SymgenError(
                f"link takes parameters that are single numbers, each with its function. Here those are "
                f"{listed(numbers) or 'none'}."
            )
        linked = {name: linked_value(name, function) for name, function in functions.items()}
        if held := [name for name in linked if name in variables_in(*self.constraints)]:
            raise SymgenError(f"Cannot link {listed(held)}, which a constraint holds. Solve the constraint first.")

        def put(expr: Any) -> Any:
            return expr.xreplace({s: linked[s.name][2] for s in expr.atoms(sp.Symbol) if s.name in linked})

        def freed(space: Space) -> Space:
            """An end of another parameter's space cannot change from row to row."""
            for side in (side for side in SIDES if put(space.end(side)) != space.end(side)):
                space = space.with_end(side, side * sp.oo, True)
            return space

        params = (
            (linked[name][0], Real) if (name := name_of(key)) in linked else (key, freed(space))
            for key, space in self.params.items()
        )
        regression = Family(
            None if self.density is None else put(self.density),
            log_density=None if self.log_density is None else put(self.log_density),
            data={key: space.map(put) for key, space in self.data.items()},
            params=dict(params),
            given=self.given | {x: Real for _, x, _ in linked.values()},
            known=self.known,
            constraints=self.constraints,
            normalised=self.normalised,
            name=self.name and self.name.removesuffix(" regression") + " regression",
            names={name: shown for name, shown in self.names.items() if name not in linked},
            values=self.values,
        )
        regression.links = {**self.links, **{name: value for name, (_, _, value) in linked.items()}}
        return regression

    def __repr__(self) -> str:
        roles = [
            f"{role}={{{', '.join(f'{key}: {space}' for key, space in getattr(self, role).items())}}}"
            for role in ROLES
            if getattr(self, role)
        ]
        formula = f"log_density={self.log_density}" if self.density is None else str(self.density)
        return f"Family({', '.join([formula, *roles])})"

    def _known_array(self, name: str, value: Any) -> np.ndarray | LabelledArray:
        shape = next((self.shape_of(key) for key in self.known if name_of(key) == name), None)
        if shape is None:
            raise SymgenError(f"values is for the constants in known, and {name} is not one. Use fix({name}=...).")
        found = _with_labels(value, name, shape) if has_labels(value) else None
        array, space = read_array(found or unmasked(value), name, shape), self.known[name]
        outside = any(space.excludes(sp.Rational(entry)) for entry in np.unique(array).tolist())
        if space.definite:
            outside = not np.allclose(array, array.T, atol=0) or np.linalg.eigvalsh(np.atleast_2d(array))[0] <= 0
        if outside or (space.simplex and not np.allclose(array.sum(axis=-1), 1)):
            raise SymgenError(f"Cannot fix {name} at {array.tolist()}: its space is {space}.")
        return found or (array if shape else array.reshape(()))

    def _check_names(self, used: Mapping[str, Any]) -> None:
        roles: dict[str, str] = {}
        for role in ROLES:
            for name in map(name_of, getattr(self, role)):
                if roles.get(name) == role:
                    raise SymgenError(f"{role} has two symbols named {name}. They are one variable, so keep one.")
                if name in roles:
                    raise SymgenError(f"{name} is declared in both {roles[name]} and {role}. Keep one of them.")
                roles[name] = role
        if not self.data:
            raise SymgenError("A Family needs an observed variable, as in data={x: sg.Real}.")
        if missing := sorted(used.keys() - roles.keys() - set(map(name_of, self.sizes))):
            raise SymgenError(
                f"The family uses {listed(missing)}, which {'are' if missing[1:] else 'is'} not declared. "
                "Add each symbol to params (to estimate it), known (a constant) or given (a covariate)."
                + (" The numbers e and pi are sp.E and sp.pi." if {"e", "pi"} & set(missing) else "")
            )
        if idle := [name for name, role in roles.items() if role == "params" and name not in used]:
            raise SymgenError(
                f"The family is not identifiable: neither the density nor its support holds {listed(idle)}. "
                "Remove it from params."
            )


def _spaces(role: str, declared: Any) -> dict[Any, Space]:
    if not isinstance(declared, Mapping):
        raise SymgenError(f"{role} must map each variable to its space, as in {role}={{x: sg.Real}}.")
    for key in declared:
        if isinstance(key, sp.NumberSymbol | sp.FunctionClass) or key is sp.I:
            raise SymgenError(f"{key} in {role} is SymPy's own {key}. Make a variable with {key} = sp.Symbol('{key}').")
        if isinstance(key, sp.Pow):
            raise SymgenError(f"{key} in {role} is not a variable. Write the density in one symbol that stands for it.")
        if not isinstance(key, str | sp.Symbol | sp.IndexedBase | sp.MatrixSymbol):
            raise SymgenError(f"{key} in {role} is not a variable. Declare a Symbol, IndexedBase or MatrixSymbol.")
    return {key: as_space(space, name_of(key)).map(exact) for key, space in declared.items()}


def relations(constraints: Any) -> tuple[sp.Rel, ...]:
    """An And stands for its parts."""
    found = (constraints,) if isinstance(constraints, sp.Basic | bool) else tuple(constraints)
    found = tuple(
        part for own in found for part in (own.args if isinstance(own, sp.And) else [own]) if part is not sp.true
    )
    for constraint in found:
        if isinstance(constraint, bool):
            raise SymgenError(
                f"A constraint is {constraint}, as Python's == compares formulas. Write sp.Eq(left, right)."
            )
        if not isinstance(constraint, sp.Rel) or isinstance(constraint, sp.Ne):
            raise SymgenError(
                f"The constraint {constraint} is no relation. Write sp.Eq(left, right), or left <= right."
            )
    return tuple(exact(bounded(constraint, "constraint")) for constraint in found)


def _with_labels(value: Any, name: str, shape: Sequence[sp.Expr]) -> LabelledArray:
    """They are written into the generated code, and matched when it meets data."""
    lengths = [length for length in shape if length != 1] or [1]
    found = labelled(value, name).squeezed(len(lengths))
    if not all(type(label) in (str, int, float, bool) for labels in found.labels for label in labels or ()):
        raise SymgenError(f"Cannot fix {name}: its labels are not all text or numbers. Pass it to fit instead.")
    if len(lengths) == 2 and lengths[0] == lengths[1]:
        found = found.aligned(name, found.labels[-1:] * 2)
    return replace(found, array=found.array.astype(float))
