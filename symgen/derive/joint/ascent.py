"""The sheet of coordinate ascent on the evidence lower bound, which `em` and `variational` share."""

from collections.abc import Sequence
from typing import Any

import sympy as sp

from symgen.algebra.tensors import terms_of, total
from symgen.codegen.compiled import CompiledAscent
from symgen.derive.joint.checks import check_ascent
from symgen.derive.joint.conditional_steps import ConditionalSteps
from symgen.derive.joint.derivation import JointDerivation
from symgen.derive.joint.estimate_steps import M_STEP, estimate_line, estimate_steps
from symgen.derive.joint.kalman_steps import chain_entropy
from symgen.derive.joint.label_steps import forward_backward_steps, with_messages
from symgen.derive.joint.statement import log_density_of
from symgen.derive.joint.symbols import density, joint_density, names_of, wholes, with_rows_explained
from symgen.infer.ascent import Ascent
from symgen.infer.factorised import Group
from symgen.record.iteration import Define, Normalise, Statement
from symgen.record.steps import Step, say
from symgen.record.writer import in_full
from symgen.record.written import Expected, Named
from symgen.solve.conditionals.chains import GaussianChain, LabelChain
from symgen.verify.boxes import Reference

Part = tuple[sp.Expr, sp.Expr]
"""A term of the objective: its name and its value."""
LOCAL_MAXIMUM = "It may stop at a local maximum or another stationary point, so try several starts."


class AscentDerivation(JointDerivation):
    ESTIMATOR = CompiledAscent
    _FIT_OPTIONS = ("weights", "categories", "start", "starts", "steps")
    _solution: Ascent

    def _references(self, objective: sp.Basic) -> dict[str, list[Reference]]:
        write, kernels = self._write, self.ESTIMATOR(self._source(self._solution)).kernels
        found = check_ascent(self._solution, kernels, sp.log(joint_density(write)), objective)
        for name in self.model.params:
            for values in found.get(f"estimate:{name.name}", ()):
                values[write.names.marked(name.name, "hat")] = values.pop(f"{name.name}_hat")
        for group in self._solution.groups:
            if isinstance(chain := group.members[-1], LabelChain):
                trials = found.get(f"update:{group.name}", ())
                found[f"messages:{group.name}"] = [with_messages(write, chain, values) for values in trials]
        return found

    def _conclude(self, steps: Sequence[Step], references: dict[str, list[Reference]]) -> None:
        self._finish(steps, references)
        self.steps = with_rows_explained(self._write, self.steps)

    def _factor_steps(self, group: Group, section: str, **setting: Any) -> list[Step]:
        write, ascent, steps = self._write, self._solution, []
        values = (value for own in ascent.natural.values() for step in own for value in _values(step))
        needed = frozenset(sp.Tuple(ascent.expected_log_joint, ascent.entropy, *values).free_symbols)
        writer = ConditionalSteps(write, section, f"update:{group.name}", needed=needed, **setting)
        for k, member in enumerate(group.members):
            if k:
                words = "Now integrate {} out. That leaves the expectation of its terms, plus its entropy."
                steps.append(Step(section, "integrate out", say(words, names_of(write, group.nodes[k - 1 : k]))))
            steps += writer.of(member, ascent.natural[member])
        return steps

    def _label_recursions(self, group: Group) -> list[Step]:
        chain = group.members[-1]
        return (
            forward_backward_steps(self._write, chain, f"messages:{group.name}")
            if isinstance(chain, LabelChain)
            else []
        )

    def _expected_terms(self) -> list[Part]:
        """Of each draw. Where a count is split, it is the lower bound that the split gives."""
        write, ascent, parts = self._write, self._solution, []
        for factor in write.joint.factors:
            splits = [split for split in ascent.splits if split.original in factor.terms]
            terms = [term for term in factor.terms if not any(term == split.original for split in splits)]
            value = ascent.expect(total([*terms, *(term for split in splits for term in split.terms)]))
            name = Expected(log_density_of(write, factor.draw))
            if splits:
                name = sp.Symbol(write.names.fresh(f"B_{factor.node.name}"))
                write.names.belongs(name.name, "B", factor.node.name)
            entropy = total(term for split in splits for term in terms_of(split.entropy, opens=lambda bracket: True))
            parts.append((name, write.plain(value + entropy)))
        return parts

    def _entropies(self, given: Sequence[sp.Basic] = ()) -> list[Part]:
        """Each member of a group has its own, given the later ones."""
        write, parts = self._write, []
        for group in self._solution.groups:
            for k, member in enumerate(group.members):
                outer = Group(group.members[k + 1 :])
                own, conditions = wholes(write, [member.node]), [*wholes(write, outer.nodes), *given]
                value = chain_entropy(write, member) if isinstance(member, GaussianChain) else None
                if value is None:
                    value = write.plain(entropy := outer.expect(member.entropy))
                    moments = map(write.arrays.moments.get, entropy.free_symbols)
                    if any(moment and moment.kind == "entropy" for moment in moments):  # It is found numerically.
                        value = Named(-Expected(sp.log(density(write, own, conditions, "p" if given else "q"))), value)
                parts.append((density(write, own, conditions, "H"), value))
        return parts

    def _m_steps(self, objective: sp.Expr) -> list[Step]:
        ascent, in_turn = (
            self._solution,
            "Maximise over one parameter at a time, with the others at their latest values.",
        )
        steps = [Step(M_STEP, "in turn", (in_turn,))] if ascent.estimates[1:] else []
        for own in ascent.estimates:
            estimate = estimate_line(self._write, ascent, own)
            found, equation = estimate_steps(self._write, ascent, own, estimate, objective)
            if estimate is None:
                self.equations[own.node.public] = sp.Eq(*map(in_full, equation.terms[1:]), evaluate=False)
            else:
                self.estimates[own.node.public] = in_full(estimate.terms[1])
            steps += found
        return steps


def _values(step: Statement) -> list[sp.Expr]:
    if isinstance(step, Define | Normalise):
        return [step.value] if isinstance(step, Define) else list(step.logits)
    return [part.value for part in step.inputs if hasattr(part, "value")]
