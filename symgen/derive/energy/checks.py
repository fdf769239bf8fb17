"""An energy's results on trial samples: against the user's formula, Bayes' rule, and finite differences."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import numpy as np
import sympy as sp

from symgen.algebra.nodes import symbol_of
from symgen.derive.energy.steps import EnergySteps
from symgen.derive.joint.checker import ModelChecker, require_close
from symgen.derive.joint.formula import central_differences, first_row, without_row
from symgen.derive.joint.label_steps import with_messages
from symgen.infer.energy import EnergySolution, Summation
from symgen.model.nodes import Node
from symgen.record.tensor_writer import TensorWriter
from symgen.runtime.energy.kernels import EnergyKernels, Summed
from symgen.runtime.energy.likelihood import first_parameters
from symgen.runtime.energy.sums import ExactSum, cheapest_sum
from symgen.runtime.errors import Breakdown, SymgenError
from symgen.runtime.joint.kernels import State
from symgen.solve.conditionals.chains import LabelChain
from symgen.verify.boxes import Reference
from symgen.verify.declared import declared_log_joint, declared_rows
from symgen.verify.trial_states import redrawn, trial_states

_BY_DIFFERENCES = 1e-6
_MOST_TRIAL_TERMS = 2**12


class EnergyChecker(ModelChecker):
    kernels: EnergyKernels

    def __init__(self, solution: EnergySolution, kernels: EnergyKernels) -> None:
        super().__init__(solution.joint, solution.setting.arrays, kernels)
        self._own = solution

    def normalisable(self, states: Iterator[State]) -> Iterator[State]:
        """With parameters at which the normaliser exists, where any are found."""
        for state in states:
            with suppress(SymgenError):
                yield state | first_parameters(self.kernels, state, {}, 0.8)

    @np.errstate(all="ignore")
    def references(self, write: TensorWriter, steps: EnergySteps) -> dict[str, list[Reference]]:
        """By rule. It raises an error if a result is wrong."""
        state = next(self.normalisable(trial_states(self.kernels, self.violations)), None)
        if state is None:  # The refusal names the cause.
            first_parameters(self.kernels, state := next(trial_states(self.kernels, self.violations)), {}, 0.8)
        named = {name: state[own.key] for name, own in self.kernels.variables.items()}
        named |= {name: state[key] for name, key in self.kernels.size_keys.items()}
        energies, start = self._energies(state), int(self.joint.is_chain)
        require_close(energies[start:], declared_rows(self.joint, self._own.energy.energy, named, start), "the energy")
        if self.kernels.log_prior:
            prior = self.kernels.log_prior(**state)["log_prior"]
            require_close(prior, float(declared_log_joint(self.joint, named)), "the log-prior")
        conditionals = [own for own in self._own.conditionals.values() if own]
        for own in conditionals:
            state = self.check_conditional(own, self.log_joint, state)
        for ways, kernels in ((self._own.clamped, self.kernels.clamped), (self._own.free, self.kernels.free)):
            for way, compiled in zip(ways, kernels, strict=True):
                self._check_sum(way, compiled, state)
        arrays = {symbol_of(array).name: self._found(*key, state) for key, array in steps.references.items()}
        values = self.values(state) | {
            name: np.asarray(own).tolist() for name, own in arrays.items() if own is not None
        }
        one = values if self.joint.is_chain else first_row(write, values)
        total = np.sum if self.joint.is_chain else lambda own: own[0]
        one = one | {_one(write, steps.energy): total(energies)}
        if held := self._sum(state, False):
            one[_one(write, steps.free_energy)] = -total(held.log_masses({}))
        found = {rule: [one] for rule in ("energy", "free_energy", "statistics")}
        found |= {f"conditional:{node.name}": [one] for node in self._own.random}
        for own in (own for own in conditionals if isinstance(own, LabelChain)):
            found[f"messages:{own.node.name}"] = [with_messages(write, own, values)]
        return found | {rule: [values] for rule in ("prior_gradients", "gradient")}

    def _energies(self, state: State) -> np.ndarray:
        return -self.kernels.objective(**state)["log_mass"]

    def _sum(self, state: State, is_free: bool) -> ExactSum | None:
        way = cheapest_sum(
            self.kernels, self.kernels.free if is_free else self.kernels.clamped, state, _MOST_TRIAL_TERMS
        )
        return ExactSum(self.kernels, way, state, is_free) if way else None

    def _check_sum(self, own: Summation, way: Summed, state: State) -> None:
        """By Bayes' rule, the sum is exp(-energy) over the conditional density, at any values."""
        densities = [self.log_density(member) for member in own.members]
        arrays = self.run(own.statements)
        for name in (None, *(member.node.name for member in own.members)):
            moved = arrays(state if name is None else redrawn(self.kernels, state, name))
            by_bayes = self.log_joint(moved) - sum(density(moved) for density in densities)
            require_close(way.log_mass(**moved)["log_mass"].sum(), by_bayes, "the sum over some variables")

        def log_mass(state: State) -> float:
            return way.log_mass(**state | way.prepare(**state))["log_mass"].sum()

        tolerance = 1e-3 if way.is_numerical else 10 * _BY_DIFFERENCES
        for key, slope in way.gradients(**state | way.prepare(**state)).items():
            is_symmetric = any(v.key == key and v.allowed.definite for v in self.kernels.variables.values())
            reference = central_differences(log_mass, state, key, is_symmetric)
            require_close(slope, reference, "an expected statistic", tolerance=tolerance)

    def _found(self, kind: str, name: str, state: State) -> np.ndarray | None:
        """The value of one of the sheet's reference arrays."""
        node, key = self.joint.nodes[name], self.kernels.variables[name].key
        slope = partial(central_differences, state=state, key=key, is_symmetric=node.space.definite)
        if kind == "odds":
            return self._log_odds(node, state)
        if kind == "prior":
            return slope(lambda own: self.kernels.log_prior(**own)["log_prior"])  # type: ignore[misc]
        if kind == "statistic":
            rows = -slope(self._energies)
            return rows.sum(axis=0) if self.joint.is_chain else rows
        held, free = self._sum(state, False), self._sum(state, True)
        if not (held and free):
            return None
        with suppress(Breakdown):
            if kind == "score":
                return slope(lambda own: (held.log_masses({key: own[key]}) - free.log_masses({key: own[key]})).sum())
            is_shared = kind == "model" and not (self.kernels.given or self.joint.is_chain)
            return (held if kind == "data" else free).with_gradient({})[1][key] / (
                state["row_count"] if is_shared else 1
            )
        return None

    def _log_odds(self, node: Node, state: State) -> np.ndarray:
        key = self.kernels.variables[node.name].key
        odds = np.zeros(state[key].shape)
        for place in np.ndindex(odds.shape[1:]):
            for sign, end in ((1, node.space.low), (-1, node.space.high)):
                (moved := state[key].copy())[:, *place] = float(end)
                odds[:, *place] += sign * self._energies(state | {key: moved})
        return odds


def _one(write: TensorWriter, term: sp.Basic) -> sp.Basic:
    return term if write.joint.is_chain else without_row(write, term)
