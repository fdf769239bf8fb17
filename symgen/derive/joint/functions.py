"""The log-joint and the full conditionals as NumPy functions."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import sympy as sp

from symgen.algebra.nodes import holds, symbol_of
from symgen.algebra.tensors import Term, indices_of, total
from symgen.codegen.statements import compiled_value, names_of
from symgen.derive.joint.checks import check_conditionals
from symgen.derive.joint.families import parameters_of
from symgen.infer.refusals import no_closed_form
from symgen.model.joint import Joint
from symgen.record.arrays import ArrayNames
from symgen.record.iteration import Statement
from symgen.runtime.errors import SymgenError, listed, require
from symgen.runtime.joint.elementary import IMPOSSIBLE
from symgen.runtime.joint.inputs import latent_value, observations_of
from symgen.runtime.joint.kernels import JointKernels, State
from symgen.runtime.names import ByName, by_declared_name
from symgen.solve.conditionals.base import Conditional, Setting
from symgen.solve.conditionals.conditional import conditional
from symgen.solve.conditionals.split import with_sums_split


class FullConditionals:
    """Each latent variable given all the others, and given the parts of any counts that a sampler splits."""

    def __init__(self, joint: Joint, kernels: JointKernels) -> None:
        self.setting, self.kernels = Setting(joint, ArrayNames(joint), sampled=True), replace(kernels, sparse=None)
        self.terms, self.splits = with_sums_split(joint.terms, self.setting)
        self._parts = {symbol_of(name).name: name for split in self.splits for name in split.normalise.names}
        self._found: dict[str, Conditional] = {}

    def __getitem__(self, name: str) -> Conditional:
        if name not in self._found:
            node = self.setting.joint.nodes[name]
            if (own := conditional(self.terms, node, self.setting)) is None:
                raise no_closed_form(node, self.terms, self.setting)
            if not self._is_given_parts(own):  # The check has no values for those.
                check_conditionals(self.setting.joint, {name: own}, self.kernels)
            self._found[name] = own
        return self._found[name]

    def _is_given_parts(self, own: Conditional) -> bool:
        return holds(own.kernel.expr, list(self._parts.values()))

    def function(self, kind: str, name: str = "") -> Callable[..., Any]:
        needs_parts = bool(name) and self._is_given_parts(self[name])
        of_state = getattr(self, f"_{kind}")(*filter(None, [name]))

        @np.errstate(all="ignore")
        def result(
            data: Any, /, *, lengths: Any = None, categories: Any = None, values: Any = None, **named: Any
        ) -> Any:
            named = by_declared_name(self.kernels.variables, values, named)
            parts = {key: named.pop(key) for key in self._parts if key in named}
            if (needs_parts or parts) and len(parts) < len(self._parts):
                raise SymgenError(
                    f"The conditionals are closed only given the parts into which each count is split. Pass "
                    f"{listed(list(self._parts))}, with the axes of the counts and then one for their parts."
                )
            state = self._state(data, named, lengths, categories)
            return of_state(state | self._split(parts, state))

        return result

    def _compiled(self, expr: sp.Expr, steps: Sequence[Statement] = (), axes: Sequence[Any] = ()) -> Any:
        function = compiled_value(self.setting.joint, self.setting.arrays, steps, expr, axes)
        return lambda state: np.where((value := function(state)) < IMPOSSIBLE, -np.inf, value)[()]

    def _log_joint(self) -> Callable[[State], Any]:
        """With the parts of the counts, it is their joint density too."""
        plain, ways = self._compiled(self.setting.joint.log_density), sp.S.Zero
        for own in (split.normalise for split in self.splits):
            ways += total([Term(sp.loggamma(own.count + 1), indices_of(own.log_total))])
            ways -= total(Term(sp.loggamma(part + 1), part.indices) for part in own.names)
        split = self._compiled(total(self.terms) + ways) if self.splits else plain
        return lambda state: (split if state["has_parts"] else plain)(state)

    def _conditional(self, name: str) -> Callable[[State], Any]:
        own = self[name]
        if (found := own.log_density()) is None:
            raise SymgenError(
                f"The conditional of {name} couples its entries and fits no standard integral, so its normalising "
                'constant is not known. It is "log_joint" up to a constant.'
            )
        steps, plates = [*own.natural, *own.derived, *found[0]], own.node.indices[: own.node.plates]
        entries = [j for j in own.node.indices if j not in plates and j in own.kernel.copies and found[1].has(j)]
        axes = [j for j in plates if j in own.kernel.copies]
        return self._compiled(total([Term(found[1], tuple(entries))]), steps, axes)

    def _parameters(self, name: str) -> Callable[[State], Any]:
        own = self[name]
        require(
            parameters_of(own), f"The conditional of {name} has no closed form for one copy, so it has no parameters."
        )
        steps, copies, found = [*own.natural, *own.derived], own.kernel.copies, {}
        for key, entry in parameters_of(own).items():
            found[key] = self._compiled(entry, steps, [*copies, *(j for j in indices_of(entry) if j not in copies)])
        return lambda state: ByName({key: function(state) for key, function in found.items()})

    def _state(self, data: Any, named: dict[str, Any], lengths: Any, categories: Any) -> State:
        kernels, latent = self.kernels, self.kernels.having("latent")
        if missing := [name for name in latent if name not in named]:
            raise SymgenError(f"No value was given for {listed(missing)}. Pass every variable by name.")
        stated, sizes = {name: named.pop(name) for name in latent}, dict[str, int]()
        for name, value in stated.items():
            if np.ndim(value) == len(own := kernels.variables[name].lengths):
                sizes |= {
                    size: count for size, count in zip(own, np.shape(value), strict=True) if size in kernels.sizes
                }
        state = observations_of(kernels, data, sizes | named, kernels.params, None, lengths, categories).state
        return state | {
            kernels.variables[name].key: latent_value(self.kernels, name, value, state)
            for name, value in stated.items()
        }

    def _split(self, parts: Mapping[str, Any], state: State) -> State:
        keys, found = names_of(self.setting.joint, self.setting.arrays), {}
        for name, value in parts.items():
            shape = tuple(self.kernels.length_of(str(j.size), state) for j in self._parts[name].indices)
            found[keys[symbol_of(self._parts[name])]] = _shaped(name, value, shape)
        for own in (split.normalise for split in self.splits if parts):
            axes = indices_of(own.log_total)
            rest = own.count - total(Term(part, part.indices[len(axes) :]) for part in own.names)
            fits = not np.any(self._compiled(rest, (), axes)(state | found))
            require(fits and all(np.all(v >= 0) for v in found.values()), "The parts of each count must add up to it.")
        return found | {"has_parts": bool(parts)}


def _shaped(name: str, value: Any, shape: tuple[int, ...]) -> np.ndarray:
    try:
        return np.broadcast_to(np.asarray(value, float), shape)
    except ValueError:
        raise SymgenError(f"{name} must be numbers of the shape {shape}.") from None
