"""A risk's results on trial samples: against the user's formulas, and by finite differences."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import sympy as sp
from scipy import optimize

from symgen.algebra.indexed import Holds, Over, free_indices
from symgen.algebra.nodes import holds, symbol_of
from symgen.algebra.tensors import Term, indices_of, total
from symgen.codegen.statements import compiled_value, names_of
from symgen.derive.joint.cases import Trials
from symgen.derive.joint.checker import require_close
from symgen.derive.joint.formula import central_differences
from symgen.derive.risk.dual_steps import DualSteps
from symgen.derive.risk.notation import RiskNotation
from symgen.runtime.errors import SymgenError, require
from symgen.runtime.joint.elementary import IMPOSSIBLE
from symgen.runtime.joint.kernels import State
from symgen.runtime.risk.flattening import Flattening
from symgen.runtime.risk.kernels import RiskKernels
from symgen.solve.risk.duality import Dual
from symgen.solve.risk.programme import Programme
from symgen.verify.boxes import Reference
from symgen.verify.declared import declared_rows
from symgen.verify.trial_states import redrawn, trial_states

_BY_DIFFERENCES, _CROSSINGS, _GENTLE = 2e-5, 400, 30
_STEPS = (sp.Heaviside, sp.sign, sp.floor, sp.ceiling, sp.frac)


class RiskTrials(Trials):
    """A trial state also has any slacks and multipliers, at random."""

    kernels: RiskKernels

    def __init__(self, programme: Programme, dual: Dual | None, kernels: RiskKernels) -> None:
        super().__init__(programme.joint, programme.arrays, kernels)
        self._own, self._dual = programme, dual
        self._excesses = {self.key(c.multiplier): self.array(c.excess, c.axes) for c in programme.conditions}

    def key(self, entry: sp.Expr) -> str:
        return names_of(self.joint, self.arrays)[symbol_of(entry)]

    def array(self, expr: sp.Expr, axes: Sequence[Any]) -> Callable[[State], Any]:
        return compiled_value(self.joint, self.arrays, (), expr, axes)

    def violations(self, state: State) -> float:
        return float(not self._is_defined(self.kernels.with_slacks(self.weighted(state))))

    def _is_defined(self, state: State) -> bool:
        arrays = (*(own(state) for own in self._excesses.values()), *self.kernels.gradients(**state).values())
        return bool(abs(self.objective(state)) + sum(np.sum(abs(own)) for own in arrays) < -IMPOSSIBLE)

    def weighted(self, state: State) -> State:
        return self.kernels.softened(state) | {self.kernels.weight_key: np.ones(state["row_count"])}

    def completed(self, state: State) -> State:
        state, random = self.kernels.with_slacks(self.weighted(state)), state["random"]
        least = self.kernels.slacks(**state)
        room = {key: random.uniform(0.2, 1, np.shape(own)) for key, own in least.items()}
        raised = (state | {key: own + room[key] / 4**k for key, own in least.items()} for k in range(6))
        prices = {key: random.uniform(0.3, 1.5, np.shape(own(state))) for key, own in self._excesses.items()}
        return next(filter(self._is_defined, raised), state) | prices

    def objective(self, state: State) -> float:
        return float(self.kernels.objective(**state)["objective"])

    def lagrangian(self, state: State) -> float:
        return self.objective(state) + sum(
            float(np.sum(state[key] * own(state))) for key, own in self._excesses.items()
        )

    def slope(self, unknown: sp.Expr, state: State) -> np.ndarray:
        return central_differences(self.lagrangian, state, self.key(unknown))

    def at_dual(self, state: State) -> State:
        """With the linear unknowns at zero, and the quadratic ones where the Lagrangian is least."""
        assert (dual := self._dual)
        state = state | {self.key(v): 0 * state[self.key(v)] for v in dual.balances}
        if not dual.estimates:
            return state
        flat = Flattening([*map(self.key, dual.estimates)], state)

        def value(*steps: np.ndarray) -> float:
            return self.lagrangian(state | flat.arrays(sum(steps, np.zeros(flat.size))))

        units = np.eye(flat.size)  # Differences of a quadratic are exact at any length.
        hessian = [[value(a, b) - value(a) - value(b) + value() for b in units] for a in units]
        return state | flat.arrays(np.linalg.solve(hessian, [(value(-a) - value(a)) / 2 for a in units]))


class RiskChecker(RiskTrials):
    @np.errstate(all="ignore")
    def references(self, notation: RiskNotation, steps: DualSteps | None) -> dict[str, list[Reference]]:
        """By rule. It raises an error if a result is wrong."""
        state = self._gentle_trial()
        self._require_smooth(state)
        if self.kernels.row_gradients:  # A box is compared in the first rows, so those must move the parameters.
            steps_by_row = [own.reshape(len(own), -1) for own in self.kernels.row_gradients(**state).values()]
            order = np.argsort(-abs(np.hstack(steps_by_row)).sum(axis=1))
            state = self.kernels.with_rows(state, order, self.kernels.data + self.kernels.given)
        least, state = self.kernels.with_slacks(self.weighted(state)), self.completed(state)
        level = self._level = self._declared(least)
        found = {rule: [self._shown(least) | {notation.objective: level}] for rule in ("objective", "slacks")}
        arrays = {symbol_of(array).name: self._found(*key, least, state) for key, array in notation.references.items()}
        values = self._shown(state) | {name: np.asarray(own).tolist() for name, own in arrays.items()}
        found |= {
            rule: [values | {notation.L.name: self.lagrangian(state)}] for rule in ("lagrangian", "gradient", "steps")
        }
        if self._dual and steps:
            self._check_derivatives(state)
            values = self._shown(best := self.at_dual(state)) | {notation.D.name: self.lagrangian(best)}
            values |= {
                symbol_of(m.name).name: self.array(m.value, indices_of(m.name))(best).tolist()
                for m in self._dual.definitions
            }
            if self.kernels.feature_size:
                rows = state[self.kernels.feature_key]
                values[symbol_of(steps.gram).name] = (rows @ rows.T).tolist()
            found |= {rule: [values] for rule in ("estimate", "dual", "kernel")}
        return found

    def _gentle_trial(self) -> State:
        """Near a pole, differences say nothing."""
        tried = []
        for state in trial_states(self.kernels, self.violations, (5, 4, 3) * 8, (3, 4)):
            whole = self.kernels.with_slacks(self.weighted(state))
            steepest = max((np.max(abs(own)) for own in self.kernels.gradients(**whole).values()), default=0)
            tried.append((steepest / (1 + abs(self.objective(whole))), state))
            if tried[-1][0] < _GENTLE:
                break
        require(tried, "The loss has no finite value on any trial sample. Check its logarithms and the spaces.")
        return min(tried, key=lambda pair: pair[0])[1]

    def _shown(self, state: State) -> Reference:
        return {name: np.asarray(value).tolist() for name, value in self.values(state).items()}

    def _declared(self, state: State) -> float:
        """The objective by the user's formulas. With each slack at its least, the derived ones must agree."""
        own, risk = self._own, self._own.risk
        named = {name: state[v.key] for name, v in self.kernels.variables.items()}
        named |= {name: state[key] for name, key in self.kernels.size_keys.items()}
        rows = partial(declared_rows, self.joint, values=named)
        require_close(self.objective(state), level := rows(risk.loss).sum() + rows(risk.penalty)[0], "the objective")
        for restriction in (r for r in risk.restrictions if r.declared is not None):
            parts = (self._excesses[self.key(c.multiplier)](state) for c in own.conditions if c.source is restriction)
            require_close(np.max(np.broadcast_arrays(*parts), axis=0), rows(restriction.declared), "a constraint")
        if self.kernels.predictor:
            require_close(self.kernels.predictor(**state)["value"], rows(risk.predictor), "the predictor")
        return float(level)

    def _found(self, kind: str, unknown: sp.Expr, least: State, state: State) -> np.ndarray:
        if kind == "slope":
            return self.slope(unknown, state)
        risk, row = self._own.risk, self._own.row
        shares = self.array(risk.row_loss + risk.whole_penalty / self.joint.rows, [row])
        assert self.kernels.row_gradients
        reference = central_differences(shares, least, self.key(unknown))
        self._require_near(self.kernels.row_gradients(**least)[self.key(unknown)], reference, "an online step")
        return reference

    def _check_derivatives(self, state: State) -> None:
        """Each generated one, against differences of the function before it."""
        kernels, keys = self.kernels, [*map(self.key, self._own.unknowns)]
        gradients, jacobians, hessians = (f(**state) for f in (kernels.gradients, kernels.jacobians, kernels.hessians))

        def pulled(key: str, state: State) -> Any:
            own = kernels.jacobians(**state)
            pulls = (
                np.tensordot(state[c], own[f"{c}:{key}"], np.ndim(state[c]))
                for c in self._excesses
                if f"{c}:{key}" in own
            )
            return sum(pulls, kernels.gradients(**state)[key])

        for key in keys:
            self._require_near(gradients[key], central_differences(self.objective, state, key), "a gradient")
        for k, key in enumerate(kernels.unknowns):
            for name in self._excesses:
                reference = central_differences(lambda own: kernels.excesses(**own)[name], state, key)  # noqa: B023
                self._require_near(jacobians.get(f"{name}:{key}", 0), reference, "a constraint's derivative")
            for other in kernels.unknowns[k:]:
                reference = central_differences(partial(pulled, key), state, other)
                self._require_near(hessians.get(f"{key}:{other}", 0), reference, "a second derivative")

    def _require_near(self, derived: Any, reference: Any, what: str) -> None:
        """A difference also has the rounding of the objective's own size."""
        require_close(derived, reference, what, 1 + 1e-4 * abs(self._level), _BY_DIFFERENCES)

    def _require_smooth(self, state: State) -> None:
        """Wherever a case changes, the value and the slope must not. Bisection finds such places."""
        own = self._own
        whole = own.objective + total(Term(c.excess, c.axes) for c in own.conditions)
        if not (switches := list(dict.fromkeys(_switches(whole, own.params)))):
            return
        value, random = self.value(whole), state["random"]
        flat = Flattening([*map(self.key, own.params)], state)
        for switch in (self.array(expr, free_indices(expr)) for expr in switches):
            crossings = 0
            for _ in range(_CROSSINGS):
                ends = [state]
                for name in self.kernels.params * 2:
                    ends.append(redrawn(self.kernels, ends[-1], name, 3 ** random.normal()))
                start, way = flat.vector(ends[-1]), flat.vector(ends[len(ends) // 2]) - flat.vector(ends[-1])

                def along(function: Callable[[State], Any], t: float) -> Any:
                    return function(self.kernels.with_slacks(state | flat.arrays(start + t * way)))  # noqa: B023

                if len(changing := np.flatnonzero(along(switch, 0) * along(switch, 1) < 0)):
                    t = optimize.brentq(lambda t: np.ravel(along(switch, t))[changing[0]], 0, 1, xtol=1e-14)  # noqa: B023
                    _require_joined([along(value, t + 1e-7 * step) for step in (-2, -1, 1, 2)])
                    if (crossings := crossings + 1) == 4:
                        break


def _require_joined(values: Sequence[float]) -> None:
    before, across, after = np.diff(values)
    size = abs(before) + abs(after) + 1e-9 * (1 + abs(values[0]))
    if abs(across) > 100 * size:
        raise SymgenError(
            "The risk jumps as the parameters move, as a count of errors does, so no derivative leads to its minimum. "
            "Use a continuous surrogate, such as the hinge sp.Max(0, 1 - margin)."
        )
    require(
        not abs(after - before) > 1e-3 * size,
        "The risk has a kink where its cases meet. Write it with sp.Max, sp.Min or sp.Abs, from which slacks follow.",
    )


def _switches(expr: sp.Basic, params: Sequence[sp.Expr], is_in_case: bool = False) -> Iterator[sp.Expr]:
    """Expressions at whose zeros the formula changes, apart from kinks that need no slack."""
    if not holds(expr, params):
        return
    if isinstance(expr, sp.Rel):
        yield expr.lhs - expr.rhs
    elif isinstance(expr, _STEPS) or (is_in_case and isinstance(expr, sp.Abs)):
        yield expr.args[0]
    elif is_in_case and isinstance(expr, sp.Max | sp.Min):
        yield from (part - expr.args[0] for part in expr.args[1:])
    for part in [expr.opened()[0]] if isinstance(expr, Over) else expr.args:
        yield from _switches(
            part, params, is_in_case or (isinstance(expr, sp.Piecewise) and not isinstance(part, Holds))
        )
