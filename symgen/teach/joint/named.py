"""The log-density of a distribution that is typed by name, such as Gamma(a, b)."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import sympy as sp

from symgen.model.family import Family
from symgen.model.nodes import family_axes
from symgen.runtime.errors import listed
from symgen.runtime.names import name_of
from symgen.teach.distributions import NORMAL, families_by_name
from symgen.teach.joint import symbolic
from symgen.teach.joint.question import Unjudged
from symgen.teach.operations import WHOLE, Misfit, describe, is_square
from symgen.teach.reading.tree import Node, Unreadable, made, number
from symgen.verify.evaluate import mp, value_of

SAID = "="
_POWERS = {
    "normal": {"variance": 1, "var": 1, "covariance": 1, "cov": 1, "sd": 2, "std": 2, "precision": -1},
    "gamma": {"rate": 1, "scale": -1},
    "exponential": {"rate": 1, "scale": -1, "mean": -1},
    **{name: {"scale": 1} for name in ("inverse gamma", "wishart", "inverse wishart")},
}
"""The words for a last argument, with the power of it that the catalogue's family takes."""


def parameter_count(call: Node) -> int:
    return len(families_by_name()[call.text[1:]].params)


def positional(call: Node) -> Node:
    """With `sd = s` as s^2, and the like. A keyword leaves no doubt, so it is kept as a mark on the last argument."""
    if call.kind != "call" or not call.text.startswith("~") or all(arg.kind != "option" for arg in call.args):
        return call
    family, (*firsts, last) = families_by_name()[call.text[1:]], call.args
    kind = "normal" if call.text[1:] in (*NORMAL, "multivariatenormal") else (family.name or "").lower()
    names = [*map(name_of, family.params)]
    for arg, name in zip(reversed(firsts), names[-2::-1], strict=False):
        if arg.kind == "option" and arg.text not in (name.lower(), "mean", "shape", "df"):
            raise Unreadable(f"{arg.text} was not expected here", arg.at)
    if last.kind == "option":
        powers = {names[-1].lower(): 1} | _POWERS.get(kind.replace("-", " "), {})
        if last.text not in powers:
            raise Unreadable(f"this distribution takes {listed(list(powers), 'or')} here", last.at)
        last = made("group", made("pow", last.args[0], number(powers[last.text])), text=SAID)
    return call.having(*(arg.args[0] if arg.kind == "option" else arg for arg in firsts), last)


def log_density_of(call: Node, point: Any, arguments: Sequence[Any], habit: Callable[[Any], Any]) -> Any:
    """A family of one number draws each entry of an array."""
    family = families_by_name()[call.text[1:]]
    if len(arguments) != len(family.params):
        raise Unreadable(f"this distribution takes {', '.join(map(name_of, family.params))}", call.at)
    arguments = [*arguments[:-1], arguments[-1] if call.args[-1].text == SAID else habit(arguments[-1])]
    if call.text[1:] in (*NORMAL, "multivariatenormal") and is_square(arguments[1]) and np.ndim(point) == 1:
        miss, covariance = point - _spread(arguments[0], np.shape(point)), _spread(arguments[1], np.shape(point) * 2)
        log = sp.log if symbolic.is_symbolic(covariance) else mp.log
        square = miss @ symbolic.inverse(covariance) @ miss
        return -(square + log(symbolic.determinant(covariance)) + len(miss) * mp.log(2 * mp.pi)) / 2
    (variable,) = family.data
    if family_axes(family, variable) or any(family_axes(family, key) for key in family.params):
        return _whole(family, point, arguments)
    columns = (np.ravel(_spread(argument, np.shape(point))) for argument in (point, *arguments))
    return sum(_whole(family, entry, own) for entry, *own in zip(*columns, strict=True))


def _spread(value: Any, shape: tuple[int, ...]) -> Any:
    """Along the axes that it lacks, which their lengths tell apart."""
    own, kept = list(np.shape(value)), []
    for length in reversed(shape):
        kept.append(own.pop() if own[-1:] == [length] else 1)
    if own:
        raise Misfit(f"it gives {describe(value)} where {describe(np.empty(shape))} is needed")
    return np.broadcast_to(np.asarray(value, object).reshape(kept[::-1]), shape)


def _whole(family: Family, point: Any, arguments: Sequence[Any]) -> Any:
    ((variable, space),), values = family.data.items(), dict[str, Any]()
    if np.ndim(point) != len(family_axes(family, variable)):
        raise Misfit(f"its distribution is not one of {describe(point)}")
    for key, value in zip((variable, *family.params), (point, *arguments), strict=True):
        sizes = [*map(str, family_axes(family, key))]
        if key is not variable and family.params[key].definite and not np.ndim(value):
            value = WHOLE["eye"](len(point)) * value
        values |= {size: length for size, length in zip(sizes, np.shape(value), strict=False) if size not in values}
        if not values.keys() >= set(sizes):
            raise Misfit("its distribution needs a vector")
        values[name_of(key)] = _spread(value, tuple(values[size] for size in sizes))[()]
    if symbolic.is_symbolic(point, *arguments):
        return _in_symbols(family, values)
    if not np.ndim(point) and not value_of(space.low, values) <= point <= value_of(space.high, values):
        return -mp.inf
    value = value_of(family.expression, {name: np.asarray(own, object).tolist() for name, own in values.items()})
    return value if family.density is None else mp.log(value) if value >= 0 else mp.nan


def _in_symbols(family: Family, values: dict[str, Any]) -> sp.Expr:
    if family.expression.has(sp.MatrixSymbol) or any(space.categorical for space in family.data.values()):
        raise Unjudged("It takes the expectation of a named density. Write that density out.")
    written = family.expression.xreplace({size: sp.Integer(values[size.name]) for size in family.sizes}).doit()
    parts = {own: values[own.base.name][tuple(int(j) - 1 for j in own.indices)] for own in written.atoms(sp.Indexed)}
    parts |= {own: values[own.name] for own in written.atoms(sp.Symbol) if not np.ndim(values[own.name])}
    written = written.xreplace({own: sp.sympify(value) for own, value in parts.items()})
    return written if family.density is None else sp.log(written)
