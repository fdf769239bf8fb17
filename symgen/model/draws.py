"""One variable of a model: `draw`, and the `pick` and `previous` in its arguments."""

from collections.abc import Iterator, Mapping
from copy import copy
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import sympy as sp

from symgen.model.family import Family
from symgen.model.reading import bounded, exact
from symgen.runtime.errors import SymgenError, listed, require
from symgen.runtime.names import ByName, by_declared_name, name_of

VARIABLES = (sp.Symbol, sp.MatrixSymbol, sp.IndexedBase)
PREVIOUS = "previous("


class Reference(NamedTuple):
    """What a name in an argument means: a variable, or `pick` or `previous` of another reference."""

    name: str
    inner: "Reference | None" = None
    label: "Reference | None" = None

    @classmethod
    def of(cls, name: str) -> "Reference":
        if name.endswith("]"):
            depths = np.cumsum([(letter == "]") - (letter == "[") for letter in reversed(name)])
            if 0 < (cut := len(name) - 1 - int(np.argmin(depths != 0))) < len(name) - 1:
                return cls(name, cls.of(name[:cut]), cls.of(name[cut + 1 : -1]))
        is_previous = name.startswith(PREVIOUS) and name.endswith(")")
        return cls(name, cls.of(name[len(PREVIOUS) : -1]) if is_previous else None)

    @property
    def variable(self) -> str:
        return self.inner.variable if self.inner else self.name

    def parts(self, lagged: bool = False) -> Iterator[tuple["Reference", bool]]:
        """Itself and the references inside it, each with whether it is read a row earlier."""
        yield self, lagged
        for part in filter(None, (self.inner, self.label)):
            yield from part.parts(lagged or self.label is None)


def pick(variable: Any, label: Any) -> Any:
    """The copy of a variable that a label selects. A parameter or a constant gains a first axis."""
    require(
        isinstance(label, sp.Symbol), f"pick takes a label, a Symbol in sg.Categories(K), as its second part: {label}."
    )
    return renamed(variable, "pick", f"{name_of(variable)}[{label.name}]")


def previous(variable: Any) -> Any:
    """A variable's value one row earlier."""
    require(
        PREVIOUS not in name_of(variable),
        f"{variable} is already a row back. For a longer lag, make the state a vector, or pass the lag in given.",
    )
    return renamed(variable, "previous", f"{PREVIOUS}{name_of(variable)})")


def renamed(variable: Any, verb: str, name: str) -> Any:
    require(isinstance(variable, VARIABLES), f"{verb} takes one variable, not {variable}. Apply it to each in turn.")
    if isinstance(variable, sp.MatrixSymbol):
        return sp.MatrixSymbol(name, *variable.shape)
    return sp.IndexedBase(name, shape=variable.shape) if isinstance(variable, sp.IndexedBase) else sp.Symbol(name)


@dataclass(frozen=True, repr=False)
class Draw:
    variable: Any
    family: Family
    per: sp.Symbol | None
    arguments: Mapping[str, sp.Basic]
    first: Mapping[str, sp.Basic] | None
    """All the arguments in a sequence's first row."""

    @property
    def name(self) -> str:
        return name_of(self.variable)

    @property
    def references(self) -> list[Reference]:
        found = used_in(*self.arguments.values(), *(self.first or {}).values())
        return [Reference.of(name) for name in found]

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}={value}" for name, value in self.arguments.items())
        return f"{self.name} ~ {self.family.name or 'Family'}({arguments})" + (f" per {self.per}" if self.per else "")


def draw(variable: Any, family: Family, /, per: Any = None, first: Any = None, **arguments: Any) -> Draw:
    """variable ~ family(arguments).

    Args:
        per: The plate, a size symbol. Without it the draw happens once.
        first: The arguments that are different in each sequence's first row.
    """
    require(isinstance(variable, VARIABLES), f"draw takes a Symbol, MatrixSymbol or IndexedBase, not {variable!r}.")
    name = name_of(variable)
    require(Reference.of(name).inner is None, f"{name} cannot be drawn. Draw {Reference.of(name).variable} itself.")
    require(isinstance(family, Family), f"{name} is drawn from a Family, such as catalog.normal, not {family!r}.")
    require(per is None or isinstance(per, sp.Symbol), f"per is a size symbol, such as n. For {name} it is {per!r}.")
    require(first is None or isinstance(first, Mapping), f"first maps the family's parameters to values, for {name}.")
    family = _of_one_variable(family, name, arguments)
    taken = [name_of(key) for key in (*family.params, *family.given, *family.known)]
    stated, changed = (by_declared_name(taken, own) for own in (arguments, first))
    stated = dict(family.values) | stated
    if strangers := [key for key in (*stated, *changed) if key not in taken]:
        raise SymgenError(f"The family of {name} has no parameter {strangers[0]}. It takes {listed(taken)}.")
    if missing := [key for key in taken if key not in stated]:
        raise SymgenError(f"The draw of {name} has no value for {listed(missing)}. Pass each by name.")
    stated, changed = ({key: _argument(value, key, name) for key, value in own.items()} for own in (stated, changed))
    return Draw(variable, family, per, {key: stated[key] for key in taken}, None if first is None else stated | changed)


def _of_one_variable(family: Family, name: str, arguments: Mapping[str, Any]) -> Family:
    """In a likelihood term, the other observed variables are covariates, as an indicator of censoring is."""
    if len(family.data) == 1:
        return family
    require(
        not family.normalised,
        f"The family of {name} has several variables. Give each variable a draw of its own, given the earlier ones.",
    )
    passed = by_declared_name(family.data, arguments)
    others = {key: space for key, space in family.data.items() if name_of(key) in passed}
    require(
        len(others) == len(family.data) - 1,
        f"The family of {name} observes {listed(list(map(name_of, family.data)))}. Pass all but one of those as "
        "arguments, and declare their values in given.",
    )
    single = copy(family)
    single.data = ByName({key: space for key, space in family.data.items() if key not in others})
    single.given = ByName({**family.given, **others})
    return single


def _argument(value: Any, key: str, name: str) -> sp.Basic:
    what = f"argument {key} of {name}"
    try:
        value = value.tolist() if isinstance(value, np.ndarray) else value
        expr = sp.ImmutableMatrix(value) if isinstance(value, list | tuple) else sp.sympify(value, strict=True)
    except (ValueError, TypeError, NotImplementedError):
        expr = None
    if not isinstance(expr, sp.Expr):
        raise SymgenError(f"The {what} is {value!r}. Pass a SymPy expression, a number or an array.")
    return exact(bounded(expr, what))


def used_in(*exprs: sp.Basic) -> dict[str, Any]:
    """The variables by name, without the lengths of their axes or the indices of sums."""
    found: dict[str, Any] = {}
    for expr in exprs:
        if isinstance(expr, VARIABLES):
            found[expr.name] = expr
        elif isinstance(expr, sp.Sum | sp.Product | sp.Lambda):
            inside = used_in(expr.expr if isinstance(expr, sp.Lambda) else expr.function)
            found |= {name: part for name, part in inside.items() if name not in map(name_of, expr.variables)}
        elif not isinstance(expr, sp.Identity | sp.OneMatrix | sp.ZeroMatrix):
            found |= used_in(*expr.args)
    return found


def axes_of(value: Any) -> tuple[sp.Expr, ...]:
    """As NumPy has them: a vector has one, and a number none."""
    if isinstance(value, sp.IndexedBase):
        require(value.shape, f"The shape of {value} is not known. Declare it as sp.IndexedBase('{value}', shape=(K,)).")
        return tuple(value.shape)
    if isinstance(value, sp.MatrixExpr):
        return tuple(sp.S(length) for length in value.shape if length != 1)
    if isinstance(value, sp.Trace | sp.Determinant | sp.Indexed | sp.matrices.expressions.matexpr.MatrixElement):
        return ()
    return max(map(axes_of, value.args), key=len, default=())
