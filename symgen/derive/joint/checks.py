"""Check the results for a model of several variables, on a small sample.

The log-joint is compared with the user's own formulas. Everything else is then compared with the log-joint: a
conditional differs from it by a constant, an expectation is the mean over draws, and an update is a maximum.
"""

import warnings
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import sympy as sp
from scipy import sparse

from symgen.algebra.indexed import free_indices
from symgen.algebra.nodes import symbol_of
from symgen.algebra.tensors import terms_of, total
from symgen.codegen.statements import compiled_value
from symgen.derive.joint.checker import TOLERANCE, ModelChecker, Value, require_close
from symgen.infer.ascent import Ascent
from symgen.infer.gibbs import Sampler
from symgen.model.joint import Joint
from symgen.record.arrays import ABSCISSAS
from symgen.runtime.errors import SymgenError, require
from symgen.runtime.joint.elementary import IMPOSSIBLE
from symgen.runtime.joint.inputs import cells_of
from symgen.runtime.joint.kernels import JointKernels, State, Updater
from symgen.runtime.ranges import Range
from symgen.solve.conditionals.base import Conditional
from symgen.solve.conditionals.chains import GaussianChain
from symgen.solve.conditionals.numerical import Numerical
from symgen.solve.conditionals.split import Split
from symgen.solve.conditionals.statistics import ScalarConditional
from symgen.verify.boxes import Reference
from symgen.verify.claims import Fault, fault

_QUADRATURE_TOLERANCE = 1e-4
_DRAWS, _STANDARD_ERRORS = 2000, 6
_NUDGES = (-3e-2, -1e-3, 1e-3, 3e-2)
"""Relative to the value."""
_LARGEST = 1e5
"""An estimate beyond this, or a scale below its inverse, on values near one, shows that the rows are too few."""
_NO_TRIAL = "no values were found at which the model's density is positive"

References = dict[str, list[Reference]]
"""Reference values for the boxes, by rule."""


@np.errstate(all="ignore")
def check_conditionals(joint: Joint, conditionals: Mapping[str, Conditional], kernels: JointKernels) -> None:
    for own in conditionals.values():
        checker = ModelChecker(joint, own.setting.arrays, kernels)
        if trial := next(checker.trials(), None):  # The derivation has warned if there is none.
            checker.check_conditional(own, checker.log_joint, trial[0])


@np.errstate(all="ignore")
def check_sampler(sampler: Sampler, kernels: JointKernels, log_joint: sp.Basic) -> References:
    checker = ModelChecker(sampler.setting.joint, sampler.setting.arrays, kernels)
    if (trial := next(checker.trials(), None)) is None:
        _warn_unchecked(_NO_TRIAL)
        return {}
    state, declared = trial
    found = {"log_joint": [checker.values(state) | {log_joint: declared}]}
    for k, split in enumerate(sampler.splits):
        expected = checker.run([split.normalise])(state)
        found[f"split:{k}"] = [checker.values(expected)]
        state = checker.run(split.draw())(expected)
    augmented = checker.value(total(sampler.terms)) if sampler.splits else checker.log_joint
    _check_splits(checker, sampler.splits, augmented, state)
    for name, own in sampler.conditionals.items():
        found[f"conditional:{name}"] = [checker.values(checker.check_conditional(own, augmented, state))]
    if sampler.marginals:
        # The joint is the collapsed joint times the conditionals of what was integrated out.
        collapsed, rest = checker.value(total(sampler.collapsed_terms)), 0.0
        for own in (sampler.conditionals[name] for name in sampler.marginals):
            rest += checker.log_density(own)(checker.run([*own.natural, *own.derived])(state))
        require_close(collapsed(state) + rest, declared, "the joint with variables integrated out")
        for name, own in sampler.collapsed.items():
            found[f"collapsed:{name}"] = [checker.values(checker.check_conditional(own, collapsed, state))]
    return found


@np.errstate(all="ignore")
def check_ascent(ascent: Ascent, kernels: JointKernels, log_joint: sp.Basic, bound: sp.Basic) -> References:
    """A trial on which an update has no value is passed over."""
    check, found, misses, reason = _AscentCheck(ascent, kernels), {}, [], _NO_TRIAL
    for state, declared in check.checker.trials():
        found = {"log_joint": [check.checker.values(state) | {log_joint: declared}]}
        try:
            swept = check.sweep(state, declared, bound)
        except Fault:
            raise
        except SymgenError as refusal:
            reason = f"on every trial sample, {refusal}"
            continue
        if not (miss := check.by_draws()):
            return found if _is_costly(ascent) else found | swept
        misses.append(reason := miss)
    if len(misses) > 2:  # Heavy tails can spoil one mean of draws, but hardly every one.
        raise fault(misses[0])
    _warn_unchecked(reason)
    return found


def _check_splits(checker: ModelChecker, splits: Sequence[Split], augmented: Value, state: State) -> None:
    """With the parts at their means, Jensen's inequality is an equality."""
    if splits:
        state = checker.run([split.normalise for split in splits])(state)
        entropy = checker.value(sp.Add(*(split.entropy for split in splits)))
        require_close(augmented(state) + entropy(state), checker.log_joint(state), "the joint with its counts split")


def _is_costly(ascent: Ascent) -> bool:
    """Whether it sums over many products of quadrature rules, which 50-digit arithmetic would spend minutes on."""
    factors = (factor for term in terms_of(ascent.expected_log_joint) for factor in sp.Mul.make_args(term.body))
    sizes = ([index.size for index in free_indices(factor)] for factor in factors)
    return any(len(own) > own.count(ABSCISSAS) > 1 for own in sizes)


def _warn_unchecked(reason: str) -> None:
    warnings.warn(
        f"symgen could not check this derivation: {reason}. Its results are not marked as checked.", stacklevel=2
    )


class _AscentCheck:
    """The estimator's own steps, beside plain ones that keep every array."""

    def __init__(self, ascent: Ascent, kernels: JointKernels) -> None:
        self._ascent, self._kernels, iteration = ascent, kernels, ascent.iteration
        self.checker = checker = ModelChecker(ascent.setting.joint, ascent.setting.arrays, kernels)
        self._updates = [*iteration.leading, *iteration.others]
        factors = [own for own in self._updates if own.nodes and own.nodes[0].role == "latent"]
        splits = [own for own in self._updates if not own.nodes]
        self._start = checker.run([step for own in (*splits, *factors) for step in own.at_points])
        self._steps = [checker.run(own.statements) for own in self._updates]
        self._refresh = [checker.run(own.refresh) for own in self._updates]
        self._energy, self._entropy = checker.value(ascent.expected_log_joint), checker.value(ascent.entropy)
        self._draw = checker.run([step for own in factors for step in own.draw], batched=True)
        self._terms = compiled_value(checker.joint, checker.arrays, (), total(ascent.terms), batched=True)
        members = [member for group in ascent.groups for member in group.members]
        self._posterior = [checker.log_density(own) for own in members] if ascent.kind == "em" else []
        self._tolerance = _QUADRATURE_TOLERANCE if any(isinstance(own, Numerical) for own in members) else TOLERANCE
        self._at_objective: State = {}

    def _bound(self, state: State) -> float:
        value = float(self._energy(state) + self._entropy(state))
        require(value > IMPOSSIBLE and np.isfinite(value), "the bound has no value")
        return value

    def sweep(self, state: State, declared: float, bound: sp.Basic) -> References:
        checker, kernels, found = self.checker, self._kernels, {}
        state = self._start(state)
        _check_splits(checker, self._ascent.splits, self._terms, state)
        for member in (group.members[0] for group in self._ascent.groups if not group.members[1:]):
            if not member.coordinates:  # Nudges cannot show that it is the best factor.
                checker.check_conditional(member, self._terms, state)
            if isinstance(member, ScalarConditional):
                checker.check_expectations(member, state)
        compiled, level = dict(state), self._bound(state)
        if kernels.sparse:
            compiled |= cells_of(kernels, sparse.coo_array(state[kernels.variables[kernels.sparse].key]), state)
        for k, (own, updater) in enumerate(zip(self._updates, (*kernels.leading, *kernels.others), strict=True)):
            if k == len(kernels.leading):
                found["bound"] = [self._check_objective(state, compiled, declared, level) | {bound: level}]
            before, state = state, self._steps[k](state)
            compiled |= (changed := updater.update(**compiled))
            is_estimate = bool(own.nodes) and own.nodes[0].role == "params"
            for key, allowed, *_ in updater.coordinates:
                require(np.all(np.isfinite(state[key])), f"the update of {own.name} has no value")
                require(not is_estimate or _is_moderate(state[key], allowed), f"{own.name} has no estimate")
                require_close(changed[key], state[key], f"the compiled update of {own.name}", tolerance=self._tolerance)
            if (reached := self._bound(state)) < level - self._tolerance * (1 + abs(level)):
                raise fault(f"the update of {own.name} lowers the objective on a trial sample")
            self._require_maximum(own.name, updater, state, level := reached, self._refresh[k])
            values = checker.values(state)
            if is_estimate:
                found[f"estimate:{own.name}"] = [checker.values(before) | {f"{own.name}_hat": values[own.name]}]
            else:
                found[f"update:{own.name}" if own.nodes else f"split:{k - len(self._ascent.leading)}"] = [values]
        if not kernels.others:
            found["bound"] = [self._check_objective(state, compiled, declared, level) | {bound: level}]
        return found

    def _check_objective(self, state: State, compiled: State, declared: float, level: float) -> Reference:
        require_close(self._kernels.objective(**compiled)["objective"], level, "the objective", 1, self._tolerance)
        # Bayes' rule: the joint over the posterior is the likelihood, at any latent values.
        log_posterior = sum(float(own(state)) for own in self._posterior)
        if self._ascent.kind == "em" and log_posterior > IMPOSSIBLE:
            require_close(level, declared - log_posterior, "the log-likelihood", abs(declared), self._tolerance)
        self._at_objective = state
        return self.checker.values(state)

    def _require_maximum(
        self, name: str, updater: Updater, state: State, level: float, refresh: Callable[[State], State]
    ) -> None:
        random = np.random.default_rng(0)
        for key, allowed, *_ in updater.coordinates:
            value = np.asarray(state[key])
            change = random.uniform(0.5, 1, value.shape) * random.choice([-1, 1], value.shape)
            change = (change + change.mT) * abs(value).min() if allowed.definite else change * abs(value)
            for nudge in _NUDGES:
                moved = allowed.stepped(value, nudge * change)
                try:
                    gain = self._bound(refresh(state | {key: moved})) - level
                except SymgenError:
                    continue
                if gain > self._tolerance / 10 * (1 + abs(level)):
                    raise fault(f"the update of {name} is not a maximum of the objective on a trial sample")

    def by_draws(self) -> str | None:
        """What is wrong, if the expected log-joint is not the mean of the log-joint over draws from the factors."""
        state = self._at_objective
        if not self._ascent.groups:
            return None
        logs = self._terms(self._draw(state | {"batch": (_DRAWS,)}))
        expected, error = float(self._energy(state)), np.std(logs) / _DRAWS**0.5
        if abs(np.mean(logs) - expected) <= _STANDARD_ERRORS * error + 1e-3 * (1 + abs(expected)):
            return None
        return f"the expected log-joint is {expected} on a trial sample, and the mean over draws is {np.mean(logs)}"


def _is_moderate(estimate: np.ndarray, allowed: Range) -> bool:
    sizes = np.linalg.eigvalsh(estimate) if allowed.definite else abs(estimate)
    is_scale = allowed.definite or allowed[:3] == (0, np.inf, "()")
    return bool(np.max(sizes) < _LARGEST and (not is_scale or np.min(sizes) > 1 / _LARGEST))


def filter_reference(values: Reference, chain: GaussianChain, names: Mapping[str, str], row: str) -> Reference:
    """With the filtered moments and the gains, each by inverting the precision of the rows so far."""
    count, length = values[chain.setting.joint.rows.name], chain.axis[0].size if chain.axis else sp.S.One
    size = values[length.name] if length.is_Symbol else int(length)
    own, before, cross, linear, earlier = (
        np.broadcast_to(np.reshape(values[symbol_of(block).name], (-1, *shape)), (count, *shape))
        for block, shape in zip(chain.blocks, [(size, size)] * 3 + [(size,)] * 2, strict=True)
    )
    precision, pull = np.zeros((count, size, count, size)), np.zeros((count, size))
    found: dict[str, list[np.ndarray]] = {"mean": [], "covariance": [], "gain": []}
    for i in range(count):
        precision[i, :, i] += own[i]
        pull[i] += linear[i]
        if i:
            precision[i - 1, :, i - 1] += before[i]
            precision[i, :, i - 1], precision[i - 1, :, i] = -cross[i], -cross[i].T
            pull[i - 1] += earlier[i]
        covariance = np.linalg.inv(precision[: i + 1, :, : i + 1].reshape((i + 1) * size, -1))
        found["mean"].append((covariance @ pull[: i + 1].ravel())[-size:])
        found["covariance"].append(covariance[-size:, -size:])
        if i:
            # Given this state, the row's own data say nothing of the one before. So the regression on it is the gain.
            gain = covariance[-2 * size : -size, -size:] @ np.linalg.inv(covariance[-size:, -size:])
            found["gain"].append(gain)
    arrays = {names[role]: (np.array(own) if chain.axis else np.ravel(own)).tolist() for role, own in found.items()}
    return values | arrays | {row: count // 2 + 1}
