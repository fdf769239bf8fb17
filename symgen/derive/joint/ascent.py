"""The sheet of coordinate ascent on the evidence lower bound, which `em` and `variational` share."""

from typing import Any

import sympy as sp

from symgen.algebra.nodes import holds
from symgen.algebra.tensors import terms_of, total
from symgen.codegen.compiled import CompiledAscent
from symgen.derive.joint.checks import check_ascent
from symgen.derive.joint.conditional_steps import ConditionalSteps
from symgen.derive.joint.derivation import JointDerivation
from symgen.derive.joint.estimate_steps import M_STEP, estimate_line, estimate_steps
from symgen.derive.joint.statement import joint_density, whole
from symgen.infer.ascent import Ascent
from symgen.infer.factorised import Group
from symgen.record.iteration import Define, Normalise
from symgen.record.steps import Detail, Prose, Step, listing, say
from symgen.record.writer import in_full

ALGORITHM = "The algorithm"


class AscentDerivation(JointDerivation):
    ESTIMATOR = CompiledAscent
    _FIT_OPTIONS = ("weights", "categories", "start", "starts", "steps")
    _solution: Ascent

    def _references(self, objective: sp.Basic) -> dict[str, list[dict[Any, Any]]]:
        kernels = self.ESTIMATOR(self._source(self._solution)).kernels
        found = check_ascent(self._solution, kernels, sp.log(joint_density(self._write)), objective)
        for name in self.model.params:
            for values in found.get(f"estimate:{name.name}", ()):
                values[self._write.names.marked(name.name, "hat")] = values.pop(f"{name.name}_hat")
        return found

    def _factor_steps(self, group: Group, section: str, **setting: Any) -> list[Step]:
        ascent, steps = self._solution, []
        used = [ascent.objective, *(part for own in ascent.natural.values() for step in own for part in _values(step))]
        needed = frozenset(sp.Tuple(*used).free_symbols)
        for k, member in enumerate(group.members):
            if k:
                earlier = listing([whole(self._write, node) for node in group.nodes[:k]])
                reason = say(
                    "Now integrate {} out. What is left is the expectation of its terms, plus its entropy.", earlier
                )
                steps.append(Step(section, "integrate out", reason))
            writer = ConditionalSteps(self._write, section, f"update:{group.name}", needed=needed, **setting)
            steps += writer.of(member, ascent.natural[member])
        return steps

    def _m_steps(self, objective: sp.Expr) -> list[Step]:
        ascent, steps = self._solution, []
        for own in ascent.estimates:
            terms = total(term for term in terms_of(ascent.energy) if holds(term.body, [own.node.entry]))
            estimate = estimate_line(self._write, ascent, own)
            found, equation = estimate_steps(self._write, own, terms, estimate, objective)
            if estimate is None:
                self.equations[own.node.public] = sp.Eq(*(in_full(term) for term in equation.terms[1:]), evaluate=False)
            else:
                self.estimates[own.node.public] = in_full(estimate.terms[1])
            steps += found
        if ascent.estimates[1:]:
            steps.insert(
                0,
                Step(
                    M_STEP,
                    "in turn",
                    ("Maximise over one parameter at a time, with the others at their latest values.",),
                ),
            )
        return steps

    def _numbered(self, items: list[Prose]) -> list[Step]:
        return [Step(ALGORITHM, "algorithm", (f"{k}. ", *item), detail=Detail.BRIEF) for k, item in enumerate(items, 1)]


def _values(step: Any) -> list[sp.Expr]:
    if isinstance(step, Define | Normalise):
        return [step.value] if isinstance(step, Define) else list(step.logits)
    return [part.value for part in step.inputs if hasattr(part, "value")]
