"""A model's log-joint straight from the user's own formulas, in 50 digits."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any
from weakref import WeakSet

import numpy as np
import sympy as sp
from sympy.matrices.expressions.applyfunc import ElementwiseApplyFunction

from symgen.model.draws import Draw, Reference, axes_of, used_in
from symgen.model.family import Family
from symgen.model.joint import Joint
from symgen.model.model import model_of
from symgen.model.nodes import family_axes, is_entrywise
from symgen.runtime.errors import SymgenError
from symgen.runtime.names import name_of
from symgen.verify.checker import Checker
from symgen.verify.claims import Fault
from symgen.verify.evaluate import mp, value_of
from symgen.verify.family import check_density

_DENSITIES: WeakSet[Family] = WeakSet()
"""The families that have passed."""


def check_drawn_family(own: Draw) -> None:
    """A wrong constant would bias every estimate. A draw's family need not be identifiable by itself."""
    if own.family not in _DENSITIES:
        try:
            check_density(Checker(model_of(own.family)))
        except Fault:
            raise
        except SymgenError as refusal:
            raise SymgenError(f"In the draw of {own.name}: {refusal}") from None
        _DENSITIES.add(own.family)


def declared_log_joint(joint: Joint, values: Mapping[str, Any]) -> Any:
    """`values` has each variable and size by name, with labels counting from 0."""
    total = mp.zero
    for own in joint.graph.draws:
        for copy in np.ndindex(np.shape(values[own.name])[: own.per is not None]):
            total += _log_density(joint, own, copy, values)
    return total


def declared_rows(joint: Joint, formula: sp.Basic, values: Mapping[str, Any], first: int = 0) -> np.ndarray:
    """One formula's value in each row, from the `first` on."""
    return np.array([_argument(joint, formula, (row,), values) for row in range(first, values[joint.rows.name])], float)


def _log_density(joint: Joint, own: Draw, copy: tuple[int, ...], values: Mapping[str, Any]) -> Any:
    family, (observed,) = own.family, own.family.data
    sizes = {
        name: int(values[str(size)]) if size.is_Symbol else int(size)
        for name, size in joint.nodes.family_sizes[own.name].items()
    }
    written = own.first if own.first is not None and copy == (0,) else own.arguments
    found = {name_of(observed): np.asarray(values[own.name])[copy] + family.data[observed].categorical}
    for key, space in (family.params | family.given | family.known).items():
        value = _argument(joint, written[name_of(key)], copy, values)
        shape = [sizes.get(str(length)) or int(length) for length in family_axes(family, key)]
        is_multiple = space.definite and not value.ndim
        found[name_of(key)] = (
            value * np.eye(shape[0]) if is_multiple else np.broadcast_to(value, shape) if shape else value
        )
    total = mp.zero
    whole = [name_of(key) for key in (*family.params, *family.given, *family.known) if family_axes(family, key)]
    for place in np.ndindex(found[name_of(observed)].shape if is_entrywise(own) else ()):
        here = sizes | {
            name: np.asarray(v[place] if np.ndim(v) and name not in whole else v).tolist() for name, v in found.items()
        }
        space, x = family.data[observed], here[name_of(observed)]
        if not np.ndim(x) and not space.circular and not value_of(space.low, here) <= x <= value_of(space.high, here):
            return -mp.inf
        value = value_of(family.expression, here)
        total += value if family.density is None else mp.log(value) if value >= 0 else mp.nan
    return total


def _copy(
    joint: Joint, reference: Reference, copy: tuple[int, ...], values: Mapping[str, Any], is_picked: bool = False
) -> Any:
    if reference.inner is None:
        is_per_copy = reference.name in joint.nodes and joint.nodes[reference.name].plates and not is_picked
        return np.asarray(values[reference.name])[copy if is_per_copy else ()]
    if reference.label is None:
        return _copy(joint, reference.inner, (copy[0] - 1,), values)
    return _copy(joint, reference.inner, copy, values, True)[_copy(joint, reference.label, copy, values)]


def _argument(joint: Joint, expr: sp.Basic, copy: tuple[int, ...], values: Mapping[str, Any]) -> np.ndarray:
    here = dict(values)
    for name in used_in(expr):
        node = joint.nodes.get(Reference.of(name).variable)
        here[name] = (_copy(joint, Reference.of(name), copy, values) + bool(node and node.space.categorical)).tolist()

    return _entrywise(expr, here)


def _entrywise(expr: sp.Basic, values: dict[str, Any]) -> np.ndarray:
    if isinstance(expr, sp.IndexedBase):
        return np.asarray(values[expr.name], object)
    if isinstance(expr, ElementwiseApplyFunction):
        return _mapped(expr.function, [expr.expr], values)
    if isinstance(expr, sp.HadamardPower) or (axes_of(expr) and not expr.is_Matrix):
        return _mapped(sp.Pow if expr.is_Matrix else expr.func, expr.args, values)
    for inner in sp.Tuple(expr).atoms(ElementwiseApplyFunction, sp.HadamardPower):
        name = f"#{len(values)}"
        values = values | {name: _entrywise(inner, values)}
        expr = expr.xreplace({inner: sp.MatrixSymbol(name, *inner.shape)})
    value = np.asarray(value_of(expr, values), object)
    lengths = expr.shape if expr.is_Matrix else ()
    return value.reshape([count for count, length in zip(value.shape, lengths, strict=True) if length != 1])


def _mapped(function: Callable[..., sp.Expr], arguments: Sequence[sp.Basic], values: dict[str, Any]) -> np.ndarray:
    holes = sp.symbols(f"hole:{len(arguments)}")
    formula = function(*holes)
    names = list(map(str, holes))
    each = np.frompyfunc(lambda *own: value_of(formula, values | dict(zip(names, own, strict=True))), len(holes), 1)
    return np.asarray(each(*(_entrywise(argument, values) for argument in arguments)))
