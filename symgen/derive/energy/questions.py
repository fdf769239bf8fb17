"""The questions about an energy. An answer may be for one observation, or have a subscript for the row."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from itertools import product
from typing import Any

import numpy as np
import sympy as sp

from symgen.algebra.tensors import Term, total
from symgen.codegen.statements import compiled_value
from symgen.derive.joint.cases import Trials, without_rows
from symgen.derive.joint.questions import variant_of
from symgen.derive.joint.symbols import whole
from symgen.infer.energy import EnergySolution
from symgen.model.nodes import Node
from symgen.record.steps import Prose, say
from symgen.record.tensor_writer import TensorWriter
from symgen.runtime.energy.kernels import EnergyKernels
from symgen.runtime.energy.likelihood import EnergyLikelihood, exact_sum, first_parameters
from symgen.runtime.joint.kernels import State
from symgen.solve.conditionals.two_valued import TwoValued, has_two_values
from symgen.teach.joint.question import JointQuestion, Measure, TrialCase

_SIZES = ((2, 3, 5), (3, 2, 5))
_MOST_OUTCOMES = 300
Result = Callable[[State], Any]


class EnergyQuestions:
    def __init__(self, write: TensorWriter, solution: EnergySolution, kernels: EnergyKernels) -> None:
        self._write, self._own, self._kernels, self._joint = write, solution, kernels, solution.joint
        self._notations = (False,) if self._joint.is_chain else (True, False)
        """Whether an answer is for one observation."""

    def __iter__(self) -> Iterator[JointQuestion]:
        if self._kernels.latent and any(not way.listed for way in self._kernels.clamped):
            yield self._question("free_energy", ("the free energy",), None, [{"result": self._free_energy}])
        for node in self._own.random:
            prompt = say("the conditional distribution of {} given the other variables", whole(self._write, node))
            yield self._question(f"conditional:{node.name}", prompt, node, self._conditional_forms(node))
        for node in self._own.params:
            prompt = say("the derivative of the log-likelihood in {}", whole(self._write, node))
            forms = [{"result": partial(self._gradient, node, is_mean)} for is_mean in (False, True)]
            yield self._question(f"gradient:{node.name}", prompt, node, forms)

    def _question(self, name: str, prompt: Prose, node: Node | None, forms: list[dict[str, Any]]) -> JointQuestion:
        """Each form is a way to answer, which is tried in each notation."""
        found, is_gradient = [], name.startswith("gradient")
        for form, is_one in product(forms, self._notations):
            joint, result = without_rows(self._joint) if is_one else self._joint, form.get("result")
            variants = [variant_of(self._cases, result, is_one, is_gradient)]
            own = node and joint.nodes[node.name]
            kind = {
                "is_value": bool(result),
                "event": form.get("event"),
                "shown_by": ("gradient" if is_gradient else ""),
            }
            found.append(JointQuestion(name, joint, prompt, variants, own, **kind))
        return found[0].or_else(found[1:])

    def _conditional_forms(self, node: Node) -> list[dict[str, Any]]:
        own = self._own.conditionals[node.name]
        odds, steps = (
            (own.log_odds, own.natural) if isinstance(own, TwoValued) else (self._own.log_odds.get(node.name), ())
        )
        if odds is None or not has_two_values(node.space):
            return [{}]

        def chance(sign: int) -> Result:
            value = total([Term(1 / (1 + sp.exp(-sign * odds)))])
            return lambda state: compiled_value(self._joint, self._write.arrays, steps, value, node.indices)(state)

        ends = ((1, node.space.high), (-1, node.space.low))
        return [*({"result": chance(sign), "event": int(end)} for sign, end in ends), {}]

    @cached_property
    def _trials(self) -> Trials:
        return Trials(self._joint, self._write.arrays, self._kernels)

    def _cases(self, result: Result | None, is_one: bool, is_averaged: bool) -> list[TrialCase]:
        trials = self._trials

        def case(state: State, others: list[State]) -> TrialCase:
            if is_averaged:
                state = state | first_parameters(self._kernels, state, {}, 1.5)
            values, rest = shown(state), [TrialCase(shown(other), float) for other in others]  # type: ignore[arg-type]
            if result is None:
                return TrialCase(values, lambda change: float(trials.log_joint(changed(state, change))), None, rest)
            value = np.asarray(result(state))
            measure = partial(self._measure, state, is_one) if is_averaged else None
            return TrialCase(values, lambda _: value[0] if is_one and not is_averaged else value, measure=measure)

        def shown(state: State) -> dict[str, Any]:
            own = {
                name: v
                for name, v in trials.values(state).items()
                if name in self._joint.nodes or np.ndim(v) == 0 or not is_one
            }
            return {name: v[0] if is_one and self._is_by_row(name) else v for name, v in own.items()}

        def changed(state: State, change: Any) -> State:
            return trials.changed(state, {name: np.asarray(v)[None] if is_one else v for name, v in change.items()})

        return trials.each(case, [((1 if is_one else 4,), sizes) for sizes in _SIZES], self._kernels.data)

    def _is_by_row(self, name: str) -> bool:
        return name in self._kernels.variables and self._kernels.is_by_row(name)

    def _free_energy(self, state: State) -> Any:
        energies = -exact_sum(self._kernels, state, False, "").log_masses({})
        return energies if state["row_count"] == 1 else energies.sum()

    def _gradient(self, node: Node, is_mean: bool, state: State) -> Any:
        slopes = EnergyLikelihood(self._kernels, state).with_gradient({})[1]
        return slopes[self._kernels.variables[node.name].key] / (state["row_count"] if is_mean else 1)

    def _measure(self, state: State, is_one: bool, is_data: bool, row: int) -> Measure | None:
        """Every outcome of one row, or of a whole chain, straight from the energy."""
        kernels, rows = self._kernels, slice(None) if self._joint.is_chain else slice(row, row + 1)
        names = kernels.latent if is_data else kernels.data + kernels.latent
        keys, ranges = [kernels.variables[name].key for name in names], [kernels.values_of(v, state) for v in names]
        sizes = [state[key][rows].size for key in keys]
        if (
            any(own is None for own in ranges)
            or np.prod([float(len(r)) ** k for r, k in zip(ranges, sizes, strict=True)]) > _MOST_OUTCOMES
        ):
            return None
        outcomes, logits = [], []
        for entries in product(*(product(own, repeat=size) for own, size in zip(ranges, sizes, strict=True))):
            moved = state | {key: state[key].copy() for key in keys}
            for key, own in zip(keys, entries, strict=True):
                moved[key][rows] = np.reshape(own, moved[key][rows].shape)
            shift = {name: bool(kernels.variables[name].categories) for name in names}
            outcomes.append({v: moved[k][0 if is_one else ...] + shift[v] for v, k in zip(names, keys, strict=True)})
            logits.append(self._trials.log_joint(moved))
        weights = np.exp(np.array(logits) - max(logits))
        return list(zip(weights / weights.sum(), outcomes, strict=True))
