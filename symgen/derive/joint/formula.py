"""What the derivations from one formula share: its variables on the sheet, and one observation's notation."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import sympy as sp

from symgen.algebra.spaces import Space
from symgen.derive.joint.symbols import copy_of, whole
from symgen.derive.likelihood.statement import membership
from symgen.model.nodes import Node
from symgen.record.steps import Line, Prose, line, listing, say
from symgen.record.tensor_writer import TensorWriter
from symgen.record.written import Arrays, Named, Partial, Subscripted, WholeNumbers
from symgen.runtime.joint.kernels import State

_ROLES = {
    "data": "We observe {}",
    "given": "With each observation comes {}",
    "latent": "Each observation has a latent {}",
    "params": "We estimate {}",
    "known": "We know {}",
}
_STEP = 1e-5


def variables_in_words(write: TensorWriter) -> Prose:
    roles = ((words, write.joint.having(role)) for role, words in _ROLES.items())
    sentences = [say(words + ". ", listing([_range(write, node) for node in nodes])) for words, nodes in roles if nodes]
    *parts, last = (part for sentence in sentences for part in sentence)
    return (*parts, str(last).rstrip())


def _range(write: TensorWriter, node: Node) -> Line | Prose:
    is_by_row = node.plate == write.joint.rows
    name, space = copy_of(write, node) if is_by_row else whole(write, node), node.space
    entries = WholeNumbers(1, write.size(space.high)) if space.categorical else None
    if not (sizes := [write.size(size) for size in node.sizes[is_by_row:]]):
        return line(name, "in", entries) if entries else membership(name, space)
    if space.discrete:
        return line(name, "in", Arrays(entries or membership(name, space).terms[-1], *sizes))
    array = line(name, "in", Arrays(sp.S.Reals, *sizes))
    if space == Space() or space.definite:
        return say("a positive definite {}", array) if space.definite else array
    each = membership(write.together(node.entry, axes=(), letters=write.letters_for(node.indices))[0], space)
    return say("{} with {}{}", array, each, " that sum to one" if space.simplex else "")


def without_row(write: TensorWriter, written: sp.Basic) -> Any:
    """For one observation, and so without the subscript that says which."""

    def rule(node: sp.Basic) -> sp.Basic:
        kept = [index for index in node.args[1:] if index != write.i]
        return node.func(node.args[0], *kept) if kept else getattr(node.args[0], "label", node.args[0])

    return written.replace(lambda own: isinstance(own, sp.Indexed | Subscripted) and write.i in own.args, rule)


def first_row(write: TensorWriter, values: Mapping[str, Any]) -> dict[str, Any]:
    """The values for such steps."""
    rows = write.joint.rows
    by_row = [s.name for s, own in write.arrays.typical.items() if own.args[1:] and own.indices[0].size == rows]
    return dict(values) | {name: values[name][0] for name in by_row if name in values}


def derivative_line(
    write: TensorWriter, of: sp.Basic, node: Node, reference: sp.Expr, *values: sp.Expr, sign: int = 1
) -> Line:
    """d of / d node = values. The left side has the value of the array `reference`."""
    own, array, *written = write.together(node.entry, reference, *values, axes=free_axes(node, reference))
    return line(Named(sign * Partial(of, own), array), *(part for value in written for part in ("=", value)))


def free_axes(node: Node, array: sp.Expr) -> Sequence[Any]:
    return list(dict.fromkeys((*getattr(array, "indices", ()), *node.indices)))


def central_differences(function: Callable[[State], Any], state: State, key: str, is_symmetric: bool = False) -> Any:
    """With the array's axes last."""
    here, slopes = np.asarray(state[key], float), []
    for place in np.ndindex(here.shape):
        (step := np.zeros(here.shape))[place] = _STEP
        step = (step + step.mT) / 2 if is_symmetric else step
        slopes.append((function(state | {key: here + step}) - function(state | {key: here - step})) / (2 * _STEP))
    return np.moveaxis(np.array(slopes), 0, -1).reshape((*np.shape(slopes[0]), *here.shape))
