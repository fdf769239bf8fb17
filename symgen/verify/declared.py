"""A model's log-joint straight from the user's own formulas, in 50 digits, and small samples to try it on."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import sympy as sp
from sympy.matrices.expressions.applyfunc import ElementwiseApplyFunction

from symgen.model.draws import Draw, Reference, axes_of, used_in
from symgen.model.joint import Joint
from symgen.model.nodes import family_axes, is_entrywise
from symgen.runtime.joint.inputs import sequences_of
from symgen.runtime.joint.kernels import JointKernels, State
from symgen.runtime.joint.starts import neutral_value
from symgen.runtime.names import name_of
from symgen.verify.evaluate import mp, value_of

TRIAL_ROWS = 5


def trial_states(kernels: JointKernels) -> Iterator[State]:
    """Values for every variable, inside their spaces. Sizes differ, so that no two axes can be mistaken."""
    random = np.random.default_rng(0)
    sizes = {kernels.size_keys[name]: 3 - k % 2 for k, name in enumerate(kernels.sizes)}
    for attempt in range(400):
        state: State = sizes | {"row_count": TRIAL_ROWS, kernels.size_keys[kernels.rows]: TRIAL_ROWS}
        state |= {"weights": None, "filtered": False, "batch": (), "random": random, "warming": False}
        state |= sequences_of(np.array([TRIAL_ROWS]))
        for name, value in kernels.fixed.items():
            state |= {
                kernels.size_keys[n]: k
                for n, k in zip(kernels.variables[name].lengths, np.shape(value), strict=True)
                if n in kernels.size_keys
            }
        for name, own in kernels.variables.items():
            shape = kernels.shape_of(name, state)
            if own.categories:
                value = random.permutation(np.arange(np.prod(shape, dtype=int))).reshape(shape) % kernels.length_of(
                    own.categories, state
                )
            elif own.allowed.definite:
                root = random.standard_normal((*shape[:-1], 2 * shape[-1]))
                value = root @ root.mT / shape[-1]
            else:
                value = neutral_value(own, shape, random)
                is_scalable = own.allowed[:2] == (0, np.inf) or own.allowed[1] == np.inf and own.allowed.step == 1
                value = value * (1 + attempt % 4 * 2) if is_scalable and own.role in ("known", "given") else value
            state[own.key] = np.asarray(kernels.fixed.get(name, value))[()]
        margins = [
            margin
            for function in (kernels.margins, kernels.parameter_margins)
            if function
            for words, margin in function(**state).items()
            if not words.endswith("must hold")
        ]
        if all(np.all(margin >= 0) for margin in margins):
            yield state


def declared_log_joint(joint: Joint, values: Mapping[str, Any]) -> Any:
    """`values` has each variable and size by name, with labels counting from 0."""
    total = mp.zero
    for own in joint.graph.draws:
        for copy in np.ndindex(np.shape(values[own.name])[: own.per is not None]):
            total += _log_density(joint, own, copy, values)
    return total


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
    total, whole = (
        mp.zero,
        [name_of(key) for key in (*family.params, *family.given, *family.known) if family_axes(family, key)],
    )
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

    def entrywise(part: sp.Basic) -> np.ndarray:
        if isinstance(part, sp.IndexedBase):
            return np.asarray(here[part.name], object)
        if isinstance(part, ElementwiseApplyFunction | sp.HadamardPower) or (axes_of(part) and not part.is_Matrix):
            arguments = [part.expr] if isinstance(part, ElementwiseApplyFunction) else part.args
            holes = sp.symbols(f"hole:{len(arguments)}")
            formula = (
                part.function if isinstance(part, ElementwiseApplyFunction) else sp.Pow if part.is_Matrix else part.func
            )(*holes)
            each = np.frompyfunc(
                lambda *own: value_of(formula, dict(zip(map(str, holes), own, strict=True))), len(holes), 1
            )
            return np.asarray(each(*map(entrywise, arguments)))
        for k, inner in enumerate(part.atoms(ElementwiseApplyFunction, sp.HadamardPower)):
            if part.has(inner):
                here[f"#{len(here)}"] = entrywise(inner)
                part = part.xreplace({inner: sp.MatrixSymbol(f"#{len(here) - 1}", *inner.shape)})
        value = np.asarray(value_of(part, here), object)
        return value.reshape(
            [
                n
                for n, length in zip(value.shape, getattr(part, "shape", ()) if part.is_Matrix else (), strict=True)
                if length != 1
            ]
        )

    return entrywise(expr)
