"""The log-joint and the full conditionals as NumPy functions, and as families."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import sympy as sp

from symgen.algebra.spaces import Categories, Positive, PositiveDefinite, Real
from symgen.algebra.tensors import Symmetric, indices_of
from symgen.codegen.statements import compiled_value
from symgen.model.family import Family
from symgen.model.joint import Joint
from symgen.model.reading import variables_in
from symgen.record.arrays import Arrays
from symgen.record.tensor_writer import TensorWriter
from symgen.record.writer import in_full
from symgen.record.written import AsMatrix, Indicator, Subscripted
from symgen.runtime.errors import SymgenError, listed
from symgen.runtime.joint.ascent import latent_start
from symgen.runtime.joint.elementary import IMPOSSIBLE
from symgen.runtime.joint.inputs import observations_of
from symgen.runtime.joint.kernels import JointKernels
from symgen.runtime.names import by_declared_name
from symgen.solve.conditionals.base import Conditional


def joint_function(joint: Joint, own: Conditional | None, kernels: JointKernels) -> Callable[..., Any]:
    """Of the whole log-joint, or of each copy's normalised conditional."""
    if own is None:
        function = compiled_value(joint, Arrays(joint), (), joint.log_density)
    elif (found := own.log_density()) is None:
        raise SymgenError(
            f"The conditional of {own.node.name} has no normalising constant that symgen can find, as its entries are "
            'coupled. It is "log_joint" up to a constant.'
        )
    else:
        steps, axes = [*own.natural, *own.derived, *found[0]], own.node.indices
        function = compiled_value(joint, own.setting.arrays, steps, found[1], [j for j in axes if found[1].has(j)])
    kernels, latent = replace(kernels, sparse=None), kernels.having("latent")

    @np.errstate(all="ignore")
    def result(data: Any, /, *, lengths: Any = None, categories: Any = None, values: Any = None, **named: Any) -> Any:
        named = by_declared_name(kernels.variables, values, named)
        if missing := [name for name in latent if name not in named]:
            raise SymgenError(f"No value was given for {listed(missing)}. Pass every variable by name.")
        stated = {name: named.pop(name) for name in latent}
        shapes = (
            zip(kernels.variables[name].lengths, np.shape(value), strict=False)
            for name, value in stated.items()
            if np.ndim(value) == len(kernels.variables[name].lengths)
        )
        sizes = {length: count for pairs in shapes for length, count in pairs if length in kernels.sizes}
        state = observations_of(kernels, data, sizes | named, kernels.params, None, lengths, categories).state
        state |= {
            kernels.variables[name].key: latent_start(kernels, name, value, state) for name, value in stated.items()
        }
        value = function(state)
        return np.where(value < IMPOSSIBLE, -np.inf, value)[()]

    return result


def as_family(own: Conditional) -> Family:
    """The arrays that the other variables set are its constants."""
    node, arrays = own.node, own.setting.arrays
    write, found = TensorWriter(own.setting.joint, arrays), own.log_density()
    is_normalised = found is not None and not found[0] and own.kernel.lag is None and own.name != "numerical"
    expr = found[1] if found and is_normalised else own.kernel.expr
    letters = write.letters_for(own.kernel.copies)
    copies = set(letters.values())

    def of_one_copy(part: sp.Basic) -> sp.Basic:
        if isinstance(part, AsMatrix | Indicator):
            inner = of_one_copy(part.args[0])
            return inner if isinstance(part, AsMatrix) else sp.Piecewise((1, inner), (0, True))
        if isinstance(part, sp.Indexed | Subscripted):
            name, kept = (
                part.args[0].name.lstrip("#"),
                [of_one_copy(j) for j in part.args[1:] if not j.free_symbols or not j.free_symbols <= copies],
            )
            if isinstance(part, Subscripted):
                return sp.MatrixSymbol(name, *part.shape)
            sizes = [write.size(j.size) for j in indices_of(arrays.typical.get(_symbol(arrays, name), sp.S.One))]
            return (
                sp.IndexedBase(name, shape=sizes[len(sizes) - len(kept) :] or [write.n])[*kept]
                if kept
                else sp.Symbol(name)
            )
        return part.func(*map(of_one_copy, part.args)) if part.args and not isinstance(part, sp.MatrixSymbol) else part

    written = of_one_copy(in_full(write.together(expr, axes=(), letters=letters)[0]))
    used = variables_in(written)
    sizes = {str(length) for variable in used.values() for length in getattr(variable, "shape", ())}
    space = Categories(write.size(node.space.high)) if node.space.categorical else node.space
    space = Real if space.free_symbols and not space.categorical else space

    def space_of(name: str) -> Any:
        typical = arrays.typical.get(_symbol(arrays, name), sp.S.Zero)
        return (
            PositiveDefinite
            if isinstance(typical, Symmetric) and used[name].is_Matrix
            else Positive
            if typical.is_positive
            else Real
        )

    known = {variable: space_of(name) for name, variable in used.items() if name != node.name and name not in sizes}
    data = {used.get(node.name, sp.Symbol(node.name)): space}
    return Family(
        log_density=written, data=data, params={}, known=known, normalised=is_normalised, name=own.name.capitalize()
    )


def _symbol(arrays: Arrays, name: str) -> sp.Symbol | None:
    return next((symbol for symbol in arrays.typical if symbol.name == name), None)
