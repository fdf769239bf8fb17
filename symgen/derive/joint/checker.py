"""Evaluate a derivation's expressions and statements on trial samples of a model of several variables."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import sympy as sp

from symgen.algebra.indexed import free_indices
from symgen.algebra.nodes import symbol_of
from symgen.algebra.plain import plain
from symgen.algebra.spaces import SIDES
from symgen.algebra.tensors import LogStep, Term, total
from symgen.codegen.statements import Routine, compiled_steps, compiled_value, names_of
from symgen.model.joint import Joint
from symgen.record.arrays import ArrayNames
from symgen.record.iteration import Statement
from symgen.runtime.errors import Breakdown
from symgen.runtime.joint.elementary import IMPOSSIBLE, LOG_ZERO
from symgen.runtime.joint.kernels import JointKernels, State
from symgen.runtime.joint.no_closed_form import quadrature_rule
from symgen.solve.conditionals.base import Conditional
from symgen.solve.conditionals.numerical import Numerical
from symgen.solve.conditionals.statistics import ScalarConditional
from symgen.verify.boxes import Reference
from symgen.verify.claims import fault
from symgen.verify.declared import declared_log_joint
from symgen.verify.trial_states import redrawn, trial_states

TOLERANCE = 1e-7
_MOST_MOVES, _MOVES_COMPARED = 100, 2
_UNDEFINED = 1000
"""How many violations a log-joint with no value counts as."""

Value = Callable[[State], float]


class ModelChecker:
    def __init__(self, joint: Joint, arrays: ArrayNames, kernels: JointKernels) -> None:
        self.joint, self.arrays, self.kernels = joint, arrays, kernels
        self.log_joint = self.value(joint.log_density)
        # A condition on shared values comes first, or the rows would settle around values that fail it.
        margins = [(margin, free_indices(margin)) for margin in _margins(joint)]
        log_steps = [Term(LogStep(margin) * (1 if axes else _UNDEFINED**2), axes) for margin, axes in margins]
        self._log_steps = self.value(total([*log_steps, *(term for term in joint.terms if term.body.has(LogStep))]))

    def values(self, state: State) -> Reference:
        """By the names on the sheet, on which labels count from 1."""
        names, found = names_of(self.joint, self.arrays), {}
        labels = [node.symbol for node in self.joint.nodes.values() if node.space.categorical]
        for symbol in (*self.arrays.typical, *self.joint.sizes):
            if isinstance(value := state.get(names[symbol]), np.ndarray | np.number | int | float):
                found[symbol.name] = (np.asarray(value) + (symbol in labels)).tolist()
        rules = [symbol.name for symbol, own in self.arrays.moments.items() if own.kind == "weights"]
        return found | {f"#{name}": len(found[name]) for name in rules if name in found}

    def violations(self, state: State) -> float:
        """Zero where the model has positive density, and otherwise about the number of conditions that fail."""
        logs = np.array([self._log_steps(state), self.log_joint(state)], float)
        return float(np.where(np.isfinite(logs), np.round(np.maximum(logs / LOG_ZERO, 0), 6), _UNDEFINED).sum())

    def trials(self) -> Iterator[tuple[State, float]]:
        """Each with its log-joint by the user's formulas, which the derived one has been found to equal."""
        for state in trial_states(self.kernels, self.violations):
            named = {name: state[own.key] for name, own in self.kernels.variables.items()}
            named |= {name: state[key] for name, key in self.kernels.size_keys.items()}
            declared = float(declared_log_joint(self.joint, named))
            require_close(float(self.log_joint(state)), declared, "the log-joint")
            yield state, declared

    def run(self, statements: Sequence[Statement], batched: bool = False) -> Callable[[State], State]:
        (function,) = compiled_steps(self.joint, self.arrays, [Routine("step", "", tuple(statements), batched=batched)])
        return lambda state: state | function(**state)

    def value(self, expr: sp.Expr, statements: Sequence[Statement] = ()) -> Value:
        return compiled_value(self.joint, self.arrays, statements, expr)

    def log_density(self, own: Conditional) -> Value:
        """Of all the copies, from the arrays in the state. Where it cannot be normalised, up to a constant."""
        if (found := own.log_density()) is None:
            assert isinstance(own, Numerical)
            found = [], own.log_kernel.value.xreplace({symbol_of(own.log_kernel.unknown): own.node.symbol})
        statements, value = found
        copies = own.kernel.copies if own.kernel.lag is None else ()
        summed = tuple(index for index in own.node.indices if value.has(index) or index in copies)
        return self.value(total([Term(value, summed)]), statements)

    def check_conditional(self, own: Conditional, log_joint: Value, state: State) -> State:
        """The log-joint less the log-conditional must not depend on the variable. Returns a state with its arrays."""
        name, state = own.node.name, self.run([*own.natural, *own.derived])(state)
        key, log_density, compared = self.kernels.variables[name].key, self.log_density(own), 0
        whole, part = log_joint(state), log_density(state)
        for _ in range(_MOST_MOVES):
            moved = redrawn(self.kernels, state, name)
            if np.any(moved[key] != state[key]) and not self.violations(moved) and log_joint(moved) > IMPOSSIBLE:
                change = log_density(moved) - part
                require_close(
                    change, log_joint(moved) - whole, f"a change in the conditional of {name}", 1 + abs(whole)
                )
                if (compared := compared + 1) == _MOVES_COMPARED:
                    break
        return state

    def check_expectations(self, own: ScalarConditional, state: State) -> None:
        """By quadrature, as a small error hides in a mean of draws, and cancels in a bound that is tight."""
        node, variable = own.node, self.kernels.variables[own.node.name]

        def at_points(expr: sp.Expr) -> Callable[[np.ndarray], np.ndarray]:
            function = compiled_value(self.joint, self.arrays, (), expr, node.indices, batched=True)
            return lambda points: function(state | {variable.key: points})

        kernel, shape = at_points(own.log_density()[1]), self.kernels.shape_of(node.name, state)
        with suppress(Breakdown):
            points, weights, log_total, *_ = quadrature_rule(kernel, shape, variable.allowed, node.name, None)
            for statistic, array in own.expectations.items():
                parts, derived = weights * at_points(statistic)(points), at_points(array)(points)
                # The rule may miss a heavy tail, or mass that is within rounding of an end.
                if np.all(abs(log_total) < 1e-7) and np.all(abs(parts[[0, -1]]) < 1e-9) and np.isfinite(derived).all():
                    require_close(derived, parts.sum(axis=0), f"the expectation of {plain(statistic)}", tolerance=1e-3)


def require_close(derived: Any, reference: Any, what: str, scale: float = 1.0, tolerance: float = TOLERANCE) -> None:
    if not np.all(abs(derived - reference) <= tolerance * (scale + np.max(abs(np.asarray(reference))))):
        raise fault(f"{what} is {derived} on a trial sample, and not {reference}")


def _margins(joint: Joint) -> set[sp.Expr]:
    """All that must not be negative, beyond each variable's range of numbers."""
    found = {margin for factor in joint.factors for margin in factor.margins.values()}
    for node in (node for node in joint.nodes.values() if not node.space.categorical):
        found |= {side * (node.space.end(side) - node.entry) for side in SIDES if node.space.end(side).free_symbols}
    return found
