"""The questions about a model of several variables. Their keys are the record's own expressions, compiled."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property, partial, reduce
from typing import Any

import numpy as np
import sympy as sp

from symgen.algebra.nodes import holds
from symgen.algebra.tensors import Term, terms_of, total
from symgen.derive.joint.cases import Trials
from symgen.derive.joint.functions import FullConditionals
from symgen.derive.joint.moments import FactorMoments
from symgen.derive.joint.statement import copy_of, whole
from symgen.infer.ascent import Ascent
from symgen.infer.factorised import Group, integrated
from symgen.model.joint import Joint
from symgen.model.nodes import Node
from symgen.record.iteration import Define, Update
from symgen.record.steps import Prose, say
from symgen.record.tensor_writer import TensorWriter
from symgen.runtime.errors import SymgenError, require
from symgen.runtime.joint.kernels import JointKernels, State
from symgen.solve.conditionals.base import Conditional
from symgen.teach.joint.question import JointQuestion, TrialCase, Variant

_MOST_SWEEPS = 400
Kernels = Callable[[], JointKernels]


def variant_of(cases: Callable[..., list[TrialCase]], *arguments: Any, caveat: str = "") -> Variant:
    return Variant(cache(partial(cases, *arguments)), caveat)


def _constants(trials: Trials, terms: Sequence[Term]) -> Callable[[State], list[float]]:
    joint = trials.joint
    fixed = {node.symbol for node in joint.having("data", "given", "known")} | set(joint.sizes)
    unknown = list(trials.arrays.typical.keys() - fixed)
    values = [trials.value(total([term])) for term in terms if not holds(term.body, unknown)]
    return lambda state: [float(value(state)) for value in values]


def _density_cases(trials: Trials, expr: sp.Expr, start: Callable[[State], State], **setting: Any) -> list[TrialCase]:
    """`expr` is the logarithm of a conditional, up to a constant."""
    value, hidden, moments = trials.value(expr), setting.get("hidden", ()), setting.get("moments")

    def case(state: State, others: list[State]) -> TrialCase:
        state = start(state)
        require(np.isfinite(value(state)), "the result has no value")
        return TrialCase(
            trials.values(state, hidden),
            lambda change: float(value(trials.changed(state, change))),
            moments and moments.at(state),
            [TrialCase(trials.values(other), float) for other in others],  # type: ignore[arg-type]
        )

    return trials.each(case)


class DensityQuestions:
    """The log-joint and the full conditionals."""

    def __init__(self, write: TensorWriter, full: Callable[[], FullConditionals]) -> None:
        self._write, self._joint, self._full = write, write.joint, full

    def __iter__(self) -> Iterator[JointQuestion]:
        prompt: Prose = ("the logarithm of the joint density",)
        yield JointQuestion("log_joint", self._joint, prompt, [variant_of(self._log_joint)])
        for node in self._joint.having("latent"):
            prompt = say("the conditional distribution of {} given all the other variables", copy_of(self._write, node))
            variants = [variant_of(self._conditional, True), variant_of(self._conditional, False)]
            yield JointQuestion(f"conditional:{node.name}", self._joint, prompt, variants, node)

    @cached_property
    def _trials(self) -> Trials:
        return Trials(self._joint, self._full().setting.arrays, self._full().kernels)

    def _log_joint(self) -> list[TrialCase]:
        trials = self._trials
        value, constants = trials.value(self._joint.log_density), _constants(trials, self._joint.terms)

        def case(state: State, others: Sequence[TrialCase] = ()) -> TrialCase:
            return TrialCase(trials.values(state), lambda _: float(value(state)), None, others, constants(state))

        return trials.each(lambda state, others: case(state, [*map(case, trials.moved(state, others))]))

    def _conditional(self, is_split: bool) -> list[TrialCase]:
        """Where counts are split, an answer may be given the parts, or not."""
        full, trials = self._full(), self._trials
        if not (is_split or full.splits):
            return []
        parts = [step for split in full.splits for step in (split.normalise, *split.draw())]
        start = trials.run(parts) if parts else dict
        return _density_cases(trials, total(full.terms) if is_split else self._joint.log_density, start)


class AscentQuestions:
    """The factors, the M-step and the bound."""

    def __init__(self, write: TensorWriter, ascent: Ascent, kernels: Kernels) -> None:
        self._write, self._ascent, self._kernels = write, ascent, kernels
        self._joint: Joint = write.joint
        self._latent = frozenset(node.name for node in self._joint.having("latent"))
        updates = (*ascent.iteration.leading, *ascent.iteration.others)
        self._factors = [own for own in updates if not own.nodes or own.nodes[0].role == "latent"]
        self._maximisers = {own.nodes[0].name: own for own in updates if own not in self._factors}

    def __iter__(self) -> Iterator[JointQuestion]:
        ascent, joint, write = self._ascent, self._joint, self._write
        for group in ascent.groups:
            for k, member in enumerate(group.members):
                averaged = self._latent - {node.name for node in group.nodes[k:]}
                words = "the posterior of {} in the E-step" if ascent.kind == "em" else "the best factor for {}"
                given = [part for node in group.nodes[k + 1 :] for part in (" given ", whole(write, node))]
                prompt = (*say(words, copy_of(write, member.node)), *given)
                variants = [variant_of(self._update, group, k, averaged)]
                name = f"update:{member.node.name}"
                yield JointQuestion(name, joint, prompt, variants, member.node, averaged, group=group.name)
        yield from map(self._estimate_question, ascent.estimates)
        prompt = ("the log-likelihood, just after an E-step" if ascent.kind == "em" else "the evidence lower bound",)
        yield JointQuestion("bound", joint, prompt, [variant_of(self._bound)], None, self._latent)

    def _estimate_question(self, own: Conditional) -> JointQuestion:
        is_implicit = not any(isinstance(step, Define) for step in own.mode())
        words = "the equation for {} in the M-step" if is_implicit else "the new {} in the M-step"
        variants = [variant_of(self._estimate, own.node, self._as_they_are)]
        if len(self._maximisers) > 1:
            first = self._ascent.estimates[0].node.name
            variants += [
                variant_of(self._estimate, own.node, partial(self._all_new, are_plain)) for are_plain in (True, False)
            ]
            variants += [
                variant_of(self._estimate, own.node, self._first_at_limit, caveat=f"once {first} has converged")
            ]
        prompt = say(words, copy_of(self._write, own.node))
        return JointQuestion(
            f"estimate:{own.node.name}", self._joint, prompt, variants, own.node, self._latent, is_implicit
        )

    @cached_property
    def _trials(self) -> Trials:
        return Trials(self._joint, self._ascent.setting.arrays, self._kernels())

    @cached_property
    def _moments(self) -> FactorMoments:
        return FactorMoments(self._ascent, self._latent)

    @cached_property
    def _steps(self) -> dict[str, Callable[[State], State]]:
        updates: list[Update] = [*self._factors, *self._maximisers.values()]
        return {own.name: self._trials.run(own.statements) for own in updates if own.nodes}

    @cached_property
    def _e_step(self) -> Callable[[State], State]:
        """From the latent variables' values to factors, at which the sheet's bound holds."""
        splits, factors = ([own for own in self._factors if bool(own.nodes) == has] for has in (False, True))
        first = [step for own in (*splits, *factors) for step in own.at_points] if self._ascent.kind != "em" else []
        sweep = (*self._factors, *self._ascent.iteration.leading) if first else self._factors
        steps = [self._trials.run(own) for own in (first, *(update.statements for update in sweep)) if own]
        return lambda state: reduce(lambda own, step: step(own), steps, state)

    def _update(self, group: Group, k: int, averaged: frozenset[str]) -> list[TrialCase]:
        ascent, member = self._ascent, group.members[k]
        terms = reduce(integrated, group.members[:k], ascent.terms)
        expr = ascent.expect(total(term for term in terms if holds(term.body, [member.node.entry])), but=group)
        hidden = [name for own in group.members[k:] for step in (*own.natural, *own.derived) for name in step.outputs]

        def start(state: State) -> State:
            return self._steps[group.name](self._e_step(state))

        return _density_cases(self._trials, expr, start, hidden=hidden, moments=FactorMoments(ascent, averaged))

    def _bound(self) -> list[TrialCase]:
        trials, objective = self._trials, self._ascent.objective
        value, constants = trials.value(objective), _constants(trials, terms_of(objective))

        entropies = {
            f"H_{own.node.name}": trials.value(Group(group.members[k + 1 :]).expect(own.entropy))
            for group in self._ascent.groups
            for k, own in enumerate(group.members)
        }

        def case(state: State, others: Sequence[TrialCase] = ()) -> TrialCase:
            state = self._e_step(state)
            values = trials.values(state) | {name: entropy(state) for name, entropy in entropies.items()}
            require(np.isfinite(level := float(value(state))), "the result has no value")
            return TrialCase(values, lambda _: level, self._moments.at(state), others, constants(state))

        return trials.each(lambda state, others: case(state, [case(other) for other in others[:-1]]))

    def _estimate(self, node: Node, setting: Callable[[State], tuple[State, State]]) -> list[TrialCase]:
        """`setting` gives the state that plain names refer to, and that which the M-step starts from."""
        trials, key = self._trials, self._kernels().variables[node.name].key

        def case(state: State, _: list[State]) -> TrialCase:
            plain, new = setting(state)
            estimate = self._settled(new, [node.name])[key]
            values, hats = trials.values(plain | {key: state[key]}), trials.values(new)
            values |= {f"{name}_hat": hats[name] for name in self._maximisers}
            return TrialCase(values, lambda _: estimate, self._moments.at(plain))

        return trials.each(case)

    def _as_they_are(self, state: State) -> tuple[State, State]:
        return (state := self._e_step(state)), state

    def _all_new(self, are_plain: bool, state: State) -> tuple[State, State]:
        """Books solve for the parameters together, and write the others' new values with or without hats."""
        new = self._settled(state := self._e_step(state), list(self._maximisers))
        return new if are_plain else state, new

    def _first_at_limit(self, state: State) -> tuple[State, State]:
        """Books put the sample mean for a location, which is where its own updates lead."""
        state = self._e_step(self._settled(state, [self._ascent.estimates[0].node.name], self._e_step))
        return state, state

    def _settled(self, state: State, names: Sequence[str], before: Callable[[State], State] = dict) -> State:
        """With those parameters updated until they stop moving."""
        keys = [self._kernels().variables[name].key for name in self._maximisers]
        for _ in range(_MOST_SWEEPS):
            new = reduce(lambda own, name: self._steps[name](own), names, before(state))
            old, state = state, state | {key: new[key] for key in keys}
            if all(np.allclose(state[key], old[key], rtol=1e-11, atol=1e-12) for key in keys):
                return state
        raise SymgenError("the updates do not settle")
