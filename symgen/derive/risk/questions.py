"""The questions about a risk."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from operator import itemgetter
from typing import Any

import sympy as sp

from symgen.algebra.nodes import symbol_of
from symgen.algebra.tensors import indices_of
from symgen.derive.joint.cases import without_rows
from symgen.derive.joint.questions import variant_of
from symgen.derive.risk.checks import RiskTrials
from symgen.derive.risk.notation import RiskNotation
from symgen.record.steps import Prose, say
from symgen.runtime.joint.kernels import State
from symgen.solve.risk.duality import Dual
from symgen.solve.risk.programme import Programme
from symgen.teach.joint.question import JointQuestion, TrialCase

Result = Callable[[State], Any]


class RiskQuestions:
    def __init__(self, notation: RiskNotation, programme: Programme, dual: Dual | None, trials: RiskTrials) -> None:
        self._say, self._own, self._dual, self._trials = notation, programme, dual, trials

    def __iter__(self) -> Iterator[JointQuestion]:
        own, dual, trials, kernels = self._own, self._dual, self._trials, self._trials.kernels
        if own.risk.is_likelihood:
            yield self._question(
                "log_likelihood",
                ("the log-likelihood",),
                lambda s: -trials.objective(kernels.with_slacks(s)),
                rule="objective",
            )
        else:
            yield self._question("objective", ("the objective",), lambda s: trials.objective(kernels.with_slacks(s)))
        if dual is None:
            yield from map(self._update, own.params)
            return
        if own.conditions:
            yield self._question("lagrangian", ("the Lagrangian",), trials.lagrangian)
        for unknown in own.params:
            prompt = say(
                f"the derivative of the {'Lagrangian' if own.conditions else 'objective'} in {{}}",
                self._say.whole(unknown),
            )
            yield self._question("gradient", prompt, self._of(own.slope(own.lagrangian, unknown), unknown), unknown)
        for unknown in (unknown for unknown in own.params if unknown in dual.estimates):
            prompt = say(
                "{} at the minimum" + (", in terms of the multipliers" if own.conditions else ""),
                self._say.whole(unknown),
            )
            yield self._question("estimate", prompt, itemgetter(trials.key(unknown)), unknown, self._solved)
        if own.conditions and not dual.left:
            yield self._question("dual", ("the dual function",), lambda state: trials.lagrangian(trials.at_dual(state)))

    def _of(self, expr: sp.Expr, unknown: sp.Expr) -> Result:
        return lambda state: self._trials.array(expr, indices_of(unknown))(state)

    def _solved(self, state: State) -> State:
        assert self._dual
        found = self._trials.at_dual(state)
        return found | {key: state[key] for key in map(self._trials.key, self._dual.balances)}

    def _update(self, unknown: sp.Expr) -> JointQuestion:
        """For one observation at which the step is not zero, so an answer may leave out the indicator of that."""
        trials, key, name = self._trials, self._trials.key(unknown), symbol_of(unknown).name
        kernels, joint = trials.kernels, without_rows(self._own.joint)

        def case(state: State, others: list[State]) -> TrialCase:
            assert kernels.row_gradients
            steps, values = kernels.row_gradients(**state)[key], trials.values(state)
            row = abs(steps).reshape(len(steps), -1).sum(axis=1).argmax()
            values = {k: v for k, v in values.items() if k in joint.nodes or not getattr(v, "ndim", 0)}
            values |= {own: values[own][row] for own in kernels.data + kernels.given}
            return TrialCase(values, lambda _: state[key] - steps[row])

        prompt = say("the new {} after an observation that moves it", self._say.whole(unknown))
        kind: dict[str, Any] = {"is_value": True, "shown_by": "steps", "is_for_one_row": True}
        return JointQuestion(
            f"update:{name}", joint, prompt, [variant_of(trials.each, case)], joint.nodes[name], **kind
        )

    def _question(
        self, kind: str, prompt: Prose, result: Result, unknown: Any = None, settle: Any = None, rule: str = ""
    ) -> JointQuestion:
        """An equality's multiplier may have either sign."""
        node = None if unknown is None else self._own.joint.nodes[symbol_of(unknown).name]
        free = [self._trials.key(c.multiplier) for c in self._own.conditions if c.relation == "="]
        variants = [variant_of(self._cases, result, settle, flipped) for flipped in ([], free)[: 1 + bool(free)]]
        name = f"{kind}:{node.name}" if node else kind
        return JointQuestion(name, self._own.joint, prompt, variants, node, is_value=True, shown_by=rule or kind)

    def _cases(
        self, result: Result, settle: Callable[[State], State] | None, flipped: Sequence[str]
    ) -> list[TrialCase]:
        trials = self._trials

        def case(state: State, others: list[State]) -> TrialCase:
            state = trials.completed(state)
            state = settle(state) if settle else state
            value, values = result(state), trials.values(state | {key: -state[key] for key in flipped})
            return TrialCase(values, lambda _: value, others=[*map(partial(case, others=[]), others[:2])])

        return trials.each(case)
