"""A hypothesis about a family's parameters, as the user states it."""

import re
from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import sympy as sp

from symgen.algebra.spaces import Real, Space
from symgen.model.censoring import PartlyObserved
from symgen.model.family import Family
from symgen.model.model import FamilyModel
from symgen.model.priors import names_in
from symgen.model.reading import exact, read_expression
from symgen.record.writer import Writer
from symgen.runtime.errors import listed, require
from symgen.runtime.names import ByName, by_declared_name, name_of
from symgen.teach.subject import subject_of

DIRECTIONS = {"greater": 1, "less": -1}
EQUAL = "equal"
"""In place of an array's value: its entries are all the same."""
_NAME = re.compile(r"(?<![\w.])[^\W\d]\w*(?![\w(])")


@dataclass(frozen=True)
class Hypothesis:
    family: Family
    """With the constants that the hypothesis brings in among its known ones."""
    values: dict[str, Any]
    """By parameter: an expression in the family's symbols, a known array, or EQUAL."""

    @property
    def restricted(self) -> Family:
        """The members that meet it."""
        if isinstance(family := self.family, PartlyObserved):
            return family.changed(lambda base: Hypothesis(base, self.values).restricted)
        common = {name: sp.Symbol(name) for name, value in self.values.items() if value == EQUAL}

        def put(expr: Any) -> Any:
            expr = expr.xreplace({e: common[e.base.name] for e in expr.atoms(sp.Indexed) if e.base.name in common})
            named = expr.atoms(sp.Symbol, sp.IndexedBase, sp.MatrixSymbol)
            stated = {s: self.values[s.name] for s in named if s.name in self.values.keys() - common.keys()}
            expr = expr.xreplace({s: value for s, value in stated.items() if s.is_Symbol or not value.is_Symbol})
            # A mean such as mu1 (1 - g) + mu2 g loses its covariate.
            return expr.replace(lambda node: type(node) is sp.Add and node.is_commutative, _without_idle_symbols)

        def kept(role: Mapping[Any, Space]) -> dict[Any, Space]:
            free = (key for key in role if name_of(key) in common or name_of(key) not in self.values)
            return {common.get(name_of(key), key): role[key].map(put) for key in free}

        constraints = [put(constraint) for constraint in family.constraints]
        require(sp.false not in constraints, "The hypothesis breaks the family's constraints. Choose other values.")
        params = kept(family.params)
        watched = {*map(name_of, params), *map(name_of, family.data)}
        return Family(
            None if family.density is None else put(family.density),
            log_density=None if family.log_density is None else put(family.log_density),
            data=kept(family.data),
            params=params,
            given=kept(family.given),
            known=kept(family.known),
            constraints=[c for c in constraints if watched & {name_of(s) for s in c.atoms(sp.Symbol, sp.MatrixSymbol)}],
            normalised=family.normalised,
            name=family.name,
            names=family.names,
            values=family.values,
        )

    def in_engine(self, model: FamilyModel) -> dict[sp.Expr, sp.Expr]:
        """In the symbols of the family's model. Equal entries take a number with the array's name."""
        own, found = {variable.name: variable.symbol for variable in model.variables}, {}
        for variable in (variable for variable in model.params if variable.name in self.values):
            if (value := self.values[variable.name]) == EQUAL:
                found[variable.symbol] = variable.symbol.symbol
            elif variable.shape:
                found[variable.symbol] = own[value.name]
            else:
                found[variable.symbol] = value.xreplace({symbol: own[symbol.name] for symbol in value.free_symbols})
        return found


def hypothesis_of(family: Family, stated: Any, role: str, suffix: str) -> Hypothesis:
    """An array of numbers becomes a known constant, named by its parameter and the suffix."""
    if isinstance(family, PartlyObserved):
        own = hypothesis_of(family.base, stated, role, suffix)
        return Hypothesis(family.changed(lambda _: own.family), own.values)
    names = [name_of(key) for key in family.params]
    require(
        isinstance(stated, Mapping) and stated,
        f"{role} must map parameters to their values, as in {role}={{{names[0]!r}: 0}}.",
    )
    values, known, shown, arrays = {}, ByName(family.known), dict(family.names), dict(family.values)
    stated = by_declared_name(family.params, stated)
    for name, value in stated.items():
        require(name in names, f"{role} names {name}, which is not a parameter. They are {listed(names)}.")
        key, space = next(key for key in family.params if name_of(key) == name), family.params[name]
        if family.shape_of(key) and isinstance(value, str) and value == EQUAL:
            require(
                isinstance(key, sp.IndexedBase) and not space.simplex,
                f"Only the entries of an IndexedBase that is not on a Simplex can be equal. Give {name} its values.",
            )
            values[name] = EQUAL
        elif family.shape_of(key):
            is_named = isinstance(value, str | sp.Symbol | sp.IndexedBase | sp.MatrixSymbol)
            new = name_of(value) if is_named else f"{name}_{suffix}"
            require(
                _NAME.fullmatch(new) and new not in names_in(family),
                f"{name} is an array. In {role}, give it numbers, the word {EQUAL!r}, or a name that is not in use.",
            )
            shape = family.shape_of(key)
            values[name] = sp.MatrixSymbol(new, *shape) if key.is_Matrix else sp.IndexedBase(new, shape=shape)
            known[values[name]] = space
            arrays |= {} if is_named else {new: family.fix({name: value}).values[name]}
        else:
            values[name] = value = _expression(family, value, f"value of {name}")
            inside = {symbol.name for symbol in value.free_symbols}
            require(
                inside.isdisjoint([*stated, *map(name_of, family.data | family.given)]),
                f"In {role}, the value of {name} holds the data, or a parameter that is given a value too. Write it in "
                "numbers, constants and the parameters that stay free.",
            )
            require(
                not (value.is_number and space.excludes(value)),
                f"In {role}, {name} = {value} is outside its space, {space}. Choose a value inside.",
            )
            for symbol in sorted((s for s in value.free_symbols if s.name not in names_in(family)), key=str):
                known[symbol] = space.interior if symbol == value and not space.free_symbols else Real
                if name in shown and symbol.name.startswith(name) and (tail := symbol.name[len(name) :].strip("_")):
                    stem, hat, power = shown[name].partition("^")
                    shown[symbol.name] = f"{stem}_{tail}{hat}{power}"
    extended = Family(
        family.density,
        log_density=family.log_density,
        data=family.data,
        params=family.params,
        given=family.given,
        known=known,
        constraints=family.constraints,
        normalised=family.normalised,
        name=family.name,
        names=shown,
        values=arrays,
    )
    extended.links = family.links
    return Hypothesis(extended, values)


def with_named_decimals(family: Family, null: Hypothesis) -> Hypothesis:
    """mu_0, known to be 10.2, for the 51/5 that would scatter fives over a sheet."""
    numbers = {
        f"{name}_0": (name, value)
        for name, value in null.values.items()
        if isinstance(value, sp.Rational) and value.q > 4 and 10**12 % value.q == 0
        if f"{name}_0" not in names_in(null.family)
        and not (null.family.params[name].discrete or null.family.params[name].interior.excludes(value))
    }
    if (
        not numbers
        or isinstance(family, PartlyObserved)
        or any(isinstance(value, sp.IndexedBase | sp.MatrixSymbol) for value in null.values.values())
    ):
        return null
    named = hypothesis_of(family, null.values | {name: new for new, (name, _) in numbers.items()}, "null", "0")
    named.family.values |= {new: np.array(float(value)) for new, (_, value) in numbers.items()}
    return named


def with_plain_words(null: Hypothesis, alternative: Any) -> Any:
    """As in SciPy, a word alone is about what is tested, and "two-sided" is the default."""
    stated = dict.fromkeys(null.values, alternative) if isinstance(alternative, str) else alternative
    if not isinstance(stated, Mapping):
        return stated
    words = {key: value.strip().lower() for key, value in stated.items() if isinstance(value, str)}
    if stated and all(words.get(key) == "two-sided" for key in stated):
        return None
    return {**stated, **{key: word for key, word in words.items() if word in DIRECTIONS}}


def side_of(null: Hypothesis, alternative: Any) -> int:
    """+1 or -1 for an alternative such as {"mu": "greater"} about the one tested number, and otherwise 0."""
    stated = by_declared_name(null.family.params, alternative) if isinstance(alternative, Mapping) else {}
    (name, value), *others = null.values.items()
    is_one = (
        not others
        and stated.keys() == {name}
        and isinstance(value, sp.Expr)
        and not isinstance(value, sp.IndexedBase | sp.MatrixSymbol)
    )
    return DIRECTIONS.get(stated[name], 0) if is_one and isinstance(stated[name], str) else 0


def without_constants(write: Writer, family: Family) -> Writer:
    """For stating the model before the hypotheses bring in constants of their own."""
    own, model = copy(write), write.model
    own.model = replace(model, known=tuple(v for v in model.known if v.name in family.known))
    return own


def _without_idle_symbols(total: sp.Expr) -> sp.Expr:
    opened = sp.expand_mul(total)
    return opened if opened.free_symbols < total.free_symbols else total


def _expression(family: Family, value: Any, what: str) -> sp.Expr:
    """With the family's own symbols, where the names are the same."""
    own = {name_of(key): key for key in family.params | family.known if isinstance(key, sp.Symbol)}
    if isinstance(value, str):
        require(
            not re.search("[<>=≤≥≠]", value),
            f"The {what} is {value!r}. Give the value alone, and for one side the alternative 'greater' or 'less'.",
        )
        names = [name for name in _NAME.findall(value) if name != "pi"]
        symbols = {name: sp.Symbol(name) for name in names} | own
        value = symbols.get(value.strip()) or subject_of(value, symbols, family.names)
    value = exact(read_expression(value, what))
    return value.xreplace({s: own.get(s.name, sp.Symbol(s.name)) for s in value.free_symbols})
