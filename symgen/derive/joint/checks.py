"""Check the results for a model of several variables, on a small sample.

The log-joint is compared with the user's own formulas. Everything else is then compared with the log-joint: a
conditional differs from it by a constant, an expectation is the mean over draws, and an update is a maximum.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np
import sympy as sp
from scipy import sparse

from symgen.algebra.nodes import symbol_of
from symgen.algebra.tensors import Term, total
from symgen.codegen.statements import Routine, compiled_steps, compiled_value, names_of
from symgen.model.joint import Joint
from symgen.record.arrays import Arrays
from symgen.record.iteration import Statement
from symgen.runtime.errors import SymgenError, require
from symgen.runtime.joint.elementary import IMPOSSIBLE
from symgen.runtime.joint.inputs import cells_of
from symgen.runtime.joint.kernels import JointKernels, State
from symgen.verify.claims import fault
from symgen.verify.declared import declared_log_joint, trial_states

_TOLERANCE = 1e-7
_QUADRATURE_TOLERANCE = 1e-4
_DRAWS, _STANDARD_ERRORS = 2000, 6
_NUDGE = 1e-3


class JointChecker:
    def __init__(self, joint: Joint, arrays: Arrays, kernels: JointKernels) -> None:
        self.joint, self.arrays, self.kernels = joint, arrays, kernels
        self.log_joint = compiled_value(joint, arrays, (), joint.log_density, batched=True)

    def values(self, state: State) -> dict[str, Any]:
        """By the names on the sheet, on which labels count from 1."""
        names = names_of(self.joint, self.arrays)
        found = {
            symbol.name: state[key]
            for symbol in (*self.arrays.typical, *self.joint.sizes)
            if (key := names[symbol]) in state
        }
        found |= {
            f"#{symbol.name}": len(found[symbol.name])
            for symbol, own in self.arrays.moments.items()
            if own.kind == "weights" and symbol.name in found
        }
        labels = [node.name for node in self.joint.nodes.values() if node.space.categorical]
        return {
            name: (np.asarray(value) + (name in labels)).tolist()
            for name, value in found.items()
            if isinstance(value, np.ndarray | np.number | int | float)
        }

    def trials(self) -> Iterator[tuple[State, float]]:
        """Each with its log-joint by the user's formulas, which the derived one has been found to equal."""
        for state in trial_states(self.kernels):
            if not (derived := float(self.log_joint(state))) > IMPOSSIBLE:
                continue
            named = {name: state[own.key] for name, own in self.kernels.variables.items()}
            declared = float(
                declared_log_joint(self.joint, named | {n: state[key] for n, key in self.kernels.size_keys.items()})
            )
            require_close(derived, declared, "the log-joint")
            yield state, declared

    def run(self, statements: Sequence[Statement], batched: bool = False) -> Callable[[State], State]:
        (function,) = compiled_steps(self.joint, self.arrays, [Routine("step", "", tuple(statements), batched=batched)])
        return lambda state: state | function(**state)

    def value(self, expr: sp.Expr, statements: Sequence[Statement] = ()) -> Callable[[State], float]:
        return compiled_value(self.joint, self.arrays, statements, expr)

    def log_density(self, own: Any) -> Callable[[State], float]:
        """Of all the copies, from the arrays in the state. Where it cannot be normalised, up to a constant."""
        if (found := own.log_density()) is None:
            value = own.log_kernel.value.xreplace({symbol_of(own.log_kernel.unknown): own.node.symbol})
            found = [], value
        return self.value(
            total(
                [
                    Term(
                        found[1],
                        tuple(
                            j
                            for j in own.node.indices
                            if found[1].has(j) or j in own.kernel.copies and own.kernel.lag is None
                        ),
                    )
                ]
            ),
            found[0],
        )

    def check_conditional(self, own: Any, log_joint: Callable[[State], float], states: Sequence[State]) -> State:
        """The log-joint less the log-conditional must not depend on the variable. Returns a state with its arrays."""
        key, state = self.kernels.variables[own.node.name].key, self.run([*own.natural, *own.derived])(states[0])
        log_density = self.log_density(own)
        gaps = [
            (float(log_joint(moved)), float(log_density(moved)))
            for other in states
            if (moved := state | {key: other[key]})
        ]
        if state.get("random") and len([pair for pair in gaps if pair[0] > IMPOSSIBLE]) < 2 and own.name != "numerical":
            moved = self.run(own.draw())(state)
            gaps.append((float(log_joint(moved)), float(log_density(moved))))
        for whole, part in gaps[1:]:
            if whole > IMPOSSIBLE:
                require_close(whole - gaps[0][0], part - gaps[0][1], f"the conditional of {own.node.name}", abs(whole))
        return state


def require_close(derived: Any, reference: Any, what: str, scale: float = 1.0, tolerance: float = _TOLERANCE) -> None:
    if not np.all(abs(derived - reference) <= tolerance * (scale + np.max(abs(np.asarray(reference))))):
        raise fault(f"{what} is {derived} on a trial sample, and not {reference}")


@np.errstate(all="ignore")
def check_conditionals(joint: Joint, conditionals: Mapping[str, Any], kernels: JointKernels) -> None:
    for own in conditionals.values():
        checker = JointChecker(joint, own.setting.arrays, kernels)
        if states := [state for state, _ in islice(checker.trials(), 2)]:
            checker.check_conditional(own, checker.log_joint, states)


@np.errstate(all="ignore")
def check_sampler(sampler: Any, kernels: JointKernels, log_joint: sp.Basic) -> dict[str, list[dict[Any, Any]]]:
    """Returns reference values for the boxes, by rule."""
    checker = JointChecker(sampler.setting.joint, sampler.setting.arrays, kernels)
    if not (trials := list(islice(checker.trials(), 2))):
        return {}
    states, found = (
        [state for state, _ in trials],
        {"log_joint": [checker.values(trials[0][0]) | {log_joint: trials[0][1]}]},
    )
    for k, split in enumerate(sampler.splits):
        expected = checker.run([split.normalise])(states[0])
        found[f"split:{k}"] = [checker.values(expected)]
        states[0] = checker.run(split.draw())(expected)
    augmented = checker.value(total(sampler.terms)) if sampler.splits else checker.log_joint
    for name, own in sampler.conditionals.items():
        found[f"conditional:{name}"] = [checker.values(checker.check_conditional(own, augmented, states))]
    if sampler.marginals:
        # The joint is the collapsed joint times the conditionals of what was integrated out.
        collapsed, rest = checker.value(total(sampler.collapsed_terms)), 0.0
        for own in map(sampler.conditionals.get, sampler.marginals):
            rest += checker.log_density(own)(checker.run([*own.natural, *own.derived])(states[0]))
        require_close(collapsed(states[0]) + rest, trials[0][1], "the joint with variables integrated out")
        for name, own in sampler.collapsed.items():
            found[f"collapsed:{name}"] = [checker.values(checker.check_conditional(own, collapsed, states))]
    return found


@np.errstate(all="ignore")
def check_ascent(
    ascent: Any, kernels: JointKernels, log_joint: sp.Basic, bound: sp.Basic
) -> dict[str, list[dict[Any, Any]]]:
    """Returns reference values for the boxes, by rule. A trial on which an update has no value is passed over."""
    check, found, misses = _AscentCheck(ascent, kernels), {}, []
    for state, declared in islice(check.checker.trials(), 6):
        found = {"log_joint": [check.checker.values(state) | {log_joint: declared}]}
        try:
            swept = check.sweep(state, declared, bound)
        except SymgenError as error:
            if str(error)[0].isupper():  # A fault, and not a routine's clause.
                raise
            continue
        if not (miss := check.by_draws()):
            return found | swept
        misses.append(miss)
    if len(misses) > 2:  # Heavy tails can spoil one mean of draws, but hardly every one.
        raise fault(misses[0])
    return found


class _AscentCheck:
    """The estimator's own steps, beside plain ones that keep every array."""

    def __init__(self, ascent: Any, kernels: JointKernels) -> None:
        self._ascent, self._kernels, iteration = ascent, kernels, ascent.iteration
        self.checker = checker = JointChecker(ascent.setting.joint, ascent.setting.arrays, kernels)
        self._updates = [*iteration.leading, *iteration.others]
        factors = [own for own in self._updates if own.nodes and own.nodes[0].role == "latent"]
        splits = [own for own in self._updates if not own.nodes]
        self._start = checker.run([step for own in (*splits, *factors) for step in own.at_points])
        self._steps = [checker.run(own.statements) for own in self._updates]
        self._refresh = [checker.run(own.refresh) for own in self._updates]
        self._energy, self._entropy = checker.value(ascent.energy), checker.value(ascent.entropy)
        self._draw = checker.run([step for own in factors for step in own.draw], batched=True)
        self._terms = compiled_value(checker.joint, checker.arrays, (), total(ascent.terms), batched=True)
        members = [member for group in ascent.groups for member in group.members]
        self._posterior = [checker.log_density(own) for own in members] if ascent.kind == "em" else []
        self._tolerance = _QUADRATURE_TOLERANCE if any(own.name == "numerical" for own in members) else _TOLERANCE

    def _bound(self, state: State) -> float:
        value = float(self._energy(state) + self._entropy(state))
        require(value > IMPOSSIBLE and np.isfinite(value), "the bound has no value")
        return value

    def sweep(self, state: State, declared: float, bound: sp.Basic) -> dict[str, list[dict[Any, Any]]]:
        checker, kernels, found = self.checker, self._kernels, {}
        state = self._start(state)
        compiled, level = dict(state), self._bound(state)
        if kernels.sparse:
            compiled |= cells_of(kernels, sparse.coo_array(state[kernels.variables[kernels.sparse].key]), state)
        for k, (own, updater) in enumerate(zip(self._updates, (*kernels.leading, *kernels.others), strict=True)):
            if k == len(kernels.leading):
                found["bound"] = [self._at_objective(state, compiled, declared, level) | {bound: level}]
            before, state = state, self._steps[k](state)
            compiled |= (changed := updater.update(**compiled))
            for key in (key for key, *_ in updater.coordinates):
                require(np.all(np.isfinite(state[key])), "the update has no value")
                require_close(changed[key], state[key], f"the compiled update of {own.name}", tolerance=self._tolerance)
            if (reached := self._bound(state)) < level - self._tolerance * (1 + abs(level)):
                raise fault(f"the update of {own.name} lowers the objective on a trial sample")
            self._require_maximum(own.name, updater, state, level := reached, self._refresh[k])
            values = checker.values(state)
            if own.nodes and own.nodes[0].role == "params":
                name = own.nodes[0].name
                found[f"estimate:{name}"] = [checker.values(before) | {f"{name}_hat": values[name]}]
            else:
                found[f"update:{own.name}" if own.nodes else f"split:{k - len(self._ascent.leading)}"] = [values]
        if not kernels.others:
            found["bound"] = [self._at_objective(state, compiled, declared, level) | {bound: level}]
        self._state = state
        return found

    def _at_objective(self, state: State, compiled: State, declared: float, level: float) -> dict[Any, Any]:
        require_close(self._kernels.objective(**compiled)["objective"], level, "the objective", 1, self._tolerance)
        if (
            self._ascent.kind == "em"
        ):  # Bayes' rule: the joint over the posterior is the likelihood, at any latent values.
            log_posterior = sum(float(own(state)) for own in self._posterior)
            if log_posterior > IMPOSSIBLE:
                require_close(level, declared - log_posterior, "the log-likelihood", abs(declared), self._tolerance)
        self.at_objective = state
        return self.checker.values(state)

    def _require_maximum(self, name: str, updater: Any, state: State, level: float, refresh: Any) -> None:
        random = np.random.default_rng(0)
        for key, allowed, *_ in updater.coordinates:
            value = np.asarray(state[key])
            change = _NUDGE * random.standard_normal(value.shape)
            change = (change + change.mT) * abs(value).min() if allowed.definite else change * abs(value)
            for sign in (-1, 1):
                moved = allowed.stepped(value, sign * change)
                try:
                    gain = self._bound(refresh(state | {key: moved})) - level
                except SymgenError:
                    continue
                if gain > self._tolerance / 10 * (1 + abs(level)):
                    raise fault(f"the update of {name} is not a maximum of the objective on a trial sample")

    def by_draws(self) -> str | None:
        """What is wrong, if the expected log-joint is not the mean of the log-joint over draws from the factors."""
        state = self.at_objective
        if not self._ascent.groups:
            return None
        logs = self._terms(self._draw(state | {"batch": (_DRAWS,)}))
        expected, error = float(self._energy(state)), np.std(logs) / _DRAWS**0.5
        if abs(np.mean(logs) - expected) <= _STANDARD_ERRORS * error + 1e-3 * (1 + abs(expected)):
            return None
        return f"the expected log-joint is {expected} on a trial sample, and the mean over draws is {np.mean(logs)}"


def filter_reference(values: dict[Any, Any], chain: Any, names: Mapping[str, str], row: str) -> dict[Any, Any]:
    """With the filtered moments and the gains, each by inverting the precision of the rows so far."""
    count = values[chain.setting.joint.rows.name]
    size = (
        values[chain.axis[0].size.name]
        if chain.axis and chain.axis[0].size.is_Symbol
        else int(chain.axis[0].size)
        if chain.axis
        else 1
    )
    own, before, cross, linear, earlier = (
        np.broadcast_to(np.reshape(values[symbol_of(block).name], (-1, *shape)), (count, *shape))
        for block, shape in zip(chain.blocks, [(size, size)] * 3 + [(size,)] * 2, strict=True)
    )
    precision, pull = np.zeros((count, size, count, size)), np.zeros((count, size))
    found: dict[str, list[Any]] = {"mean": [], "covariance": [], "gain": []}
    for i in range(count):
        precision[i, :, i] += own[i]
        pull[i] += linear[i]
        if i:
            precision[i - 1, :, i - 1] += before[i]
            precision[i, :, i - 1], precision[i - 1, :, i], pull[i - 1] = (
                -cross[i],
                -cross[i].T,
                pull[i - 1] + earlier[i],
            )
        covariance = np.linalg.inv(precision[: i + 1, :, : i + 1].reshape((i + 1) * size, -1))
        found["mean"].append((covariance @ pull[: i + 1].ravel())[-size:])
        found["covariance"].append(covariance[-size:, -size:])
        if i:
            # Given this state, the row's own data say nothing of the one before. So the regression on it is the gain.
            gain = covariance[-2 * size : -size, -size:] @ np.linalg.inv(covariance[-size:, -size:])
            found["gain"].append(gain)
    arrays = {names[role]: (np.array(own) if chain.axis else np.ravel(own)).tolist() for role, own in found.items()}
    return values | arrays | {row: count // 2 + 1}
