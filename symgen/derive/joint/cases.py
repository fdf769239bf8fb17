"""Small samples on which the derived results have values, for answers to be compared with."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
import sympy as sp

from symgen.algebra.nodes import symbol_of
from symgen.codegen.statements import names_of
from symgen.derive.joint.checker import ModelChecker
from symgen.model.joint import Joint
from symgen.model.nodes import few_values
from symgen.runtime.errors import SymgenError
from symgen.runtime.joint.kernels import State
from symgen.teach.joint.question import Values
from symgen.verify.trial_states import redrawn, trial_states

_SHAPES = (((5, 9, 13), (3, 2, 4, 6)), ((7, 10, 14), (2, 4, 3, 5)), ((6, 11, 15), (4, 3, 2, 5)))
"""Numbers of rows to try, and the other sizes. They differ, so that an index shows by its length what it runs over."""
_REDRAWS = 8


def without_rows(joint: Joint) -> Joint:
    """For reading an answer that is about one observation, so that a first subscript picks an entry."""
    nodes = copy(joint.nodes)
    for name, node in joint.nodes.items():
        if node.plate == joint.rows:
            nodes[name] = replace(node, entry=node.at(*node.indices[1:]), plates=0)
    return replace(joint, nodes=nodes)


class Trials(ModelChecker):
    def each(
        self, change: Callable[[State, list[State]], Any], shapes: Sequence[Any] = _SHAPES, also: tuple[str, ...] = ()
    ) -> list[Any]:
        """What a function makes of one sample of each shape, and of that sample with other unknowns.

        The last of those need not be able to occur. The variables in `also` count as unknown.
        """
        found = []
        with np.errstate(all="ignore"):
            for counts, sizes in shapes:
                for state in trial_states(self.kernels, self.violations, counts, sizes):
                    with suppress(SymgenError):
                        found.append(change(state, [self._other(state, must, also) for must in (True, True, False)]))
                        break
        return found

    def _other(self, state: State, must_occur: bool, also: tuple[str, ...]) -> State:
        for name in (self.kernels.having("latent", "params") + also) * _REDRAWS:
            moved = redrawn(self.kernels, state, name)
            state = state if must_occur and self.violations(moved) else moved
        return state

    def moved(self, state: State, others: Sequence[State]) -> Iterator[State]:
        """One unknown at a time, and then all of them."""
        keys = (self.kernels.variables[name].key for name in self.kernels.having("latent", "params"))
        each = (*(state | {key: others[0][key]} for key in keys), others[-1])
        return (own for own in each if np.isfinite(self.log_joint(own)))

    def changed(self, state: State, change: Values) -> State:
        nodes = self.joint.nodes
        return state | {
            self.kernels.variables[n].key: v - 1 if nodes[n].space.categorical else v for n, v in change.items()
        }

    def values(self, state: State, hidden: Collection[sp.Expr] = ()) -> dict[str, Any]:
        """By the names that an answer may use. Moments are left out, as they are typed as such."""
        keys, nodes = names_of(self.joint, self.arrays), self.joint.nodes
        found = {size.name: state[keys[size]] for size in self.joint.sizes}
        for symbol in self.arrays.typical.keys() - set(map(symbol_of, hidden)):
            value, moment = state.get(keys[symbol]), self.arrays.moments.get(symbol)
            if not isinstance(value, np.ndarray | np.number | float | int):
                continue
            if moment is None or moment.kind == "probability":
                is_label = symbol.name in nodes and nodes[symbol.name].space.categorical
                found[symbol.name] = value + 1 if is_label else value
                if (
                    moment
                    and few_values(nodes[symbol_of(moment.of[0]).name].space) == [0, 1]
                    and not self.joint.is_chain
                ):
                    found[symbol.name] = np.asarray(value)[..., 1] if np.shape(value)[-1:] == (2,) else value
            elif moment.kind == "log_total":
                found.setdefault(f"Z_{symbol_of(moment.of[0]).name}", np.exp(value))
        return self._customary(found) | dict(sorted(found.items()))

    def _customary(self, values: Values) -> dict[str, Any]:
        """X for the matrix of the rows, Psi for diag(psi), and n_k for the only label's counts."""
        found = {}
        for node in (node for node in self.joint.nodes.values() if node.is_vector):
            if node.role in ("data", "given"):
                found[node.name.capitalize()] = values[node.name]
            elif not node.plates and node.space.low == 0 and node.name[1:]:
                found[node.name.capitalize()] = np.diag(values[node.name])
        labels = [
            node for node in self.joint.nodes.values() if node.space.categorical and node.plate == self.joint.rows
        ]
        if len(labels) == 1:
            count = int(values.get(str(labels[0].space.high), labels[0].space.high))
            responsibilities = values["r"] if labels[0].role == "latent" and np.ndim(values.get("r", 0)) == 2 else None
            responsibilities = (
                np.eye(count)[values[labels[0].name] - 1] if responsibilities is None else responsibilities
            )
            found[f"{self.joint.rows.name}#counts"] = responsibilities.sum(axis=0)
        return found
