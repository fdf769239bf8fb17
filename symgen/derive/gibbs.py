"""Gibbs sampling: draw each latent variable from its conditional."""

import sympy as sp

from symgen.algebra.tensors import total
from symgen.codegen.compiled import CompiledSampler
from symgen.derive.joint.checks import check_sampler
from symgen.derive.joint.conditional_steps import ConditionalSteps
from symgen.derive.joint.derivation import JointDerivation, require_model
from symgen.derive.joint.label_steps import forward_backward_steps, split_steps, with_messages
from symgen.derive.joint.symbols import (
    algorithm_steps,
    density,
    joint_density,
    names_of,
    whole,
    wholes,
    with_rows_explained,
)
from symgen.infer.gibbs import Sampler, sampler_of
from symgen.model.directed import Model
from symgen.record.sheet import heading
from symgen.record.steps import Detail, Prose, Step, line, say
from symgen.runtime.errors import require
from symgen.solve.conditionals.chains import LabelChain

COLLAPSED = "Integrating out, to mix faster"


def gibbs(model: Model) -> "GibbsDerivation":
    """Derive a Gibbs sampler. A conditional with no closed form is drawn by slice sampling."""
    require_model(model, "gibbs")
    return GibbsDerivation(model)


class GibbsDerivation(JointDerivation):
    ESTIMATOR = CompiledSampler
    _FIT_OPTIONS = ("categories", "start", "draws", "warmup", "chains")
    _solution: Sampler

    def __init__(self, model: Model) -> None:
        super().__init__(model, "Gibbs sampling", sampler_of)
        require(
            model.latent, "Every variable is observed, so there is nothing to sample. Draw the unknowns from priors."
        )
        write, sampler, steps = self._write, self._solution, []
        references = check_sampler(sampler, self.ESTIMATOR(self._source(sampler)).kernels, sp.log(joint_density(write)))
        for k, split in enumerate(sampler.splits):
            steps += split_steps(write, split, [split.normalise], f"split:{k}", is_sampled=True)
        for name, own in sampler.conditionals.items():
            section, rule = heading("The conditional of {}", whole(write, own.node)), f"conditional:{name}"
            steps += ConditionalSteps(write, section, rule).of(own, own.natural)
            if isinstance(own, LabelChain):
                steps += forward_backward_steps(write, own, f"messages:{name}")
                references[f"messages:{name}"] = [with_messages(write, own, v) for v in references.get(rule, ())]
        self._finish([*steps, *self._collapsed(), *self._algorithm()], references)
        self.steps = with_rows_explained(write, self.steps)

    @property
    def _integrated(self) -> Prose:
        return names_of(self._write, (self.model.joint.nodes[name] for name in self._solution.marginals))

    def _algorithm(self) -> list[Step]:
        sampler = self._solution
        items: list[Prose] = [("Split the counts.",)] if sampler.splits else []
        for own in sampler.order:
            without = say(", with {} integrated out", self._integrated) if own.node.name in sampler.collapsed else ()
            items.append(say("Draw {} from its conditional{}.", whole(self._write, own.node), without))
        closing = (
            "Repeat. Each step leaves the posterior as it is, so after a warm-up the draws are from it, though not "
            "independent. Run several chains, and compare them by R-hat."
        )
        return algorithm_steps([*items, (closing,)])

    def _collapsed(self) -> list[Step]:
        write, sampler, joint = self._write, self._solution, self.model.joint
        if not sampler.marginals:
            return []
        kept = [node for node in (*joint.having("data"), *joint.having("latent")) if node.name not in sampler.marginals]
        reason = say(
            "Only data depend on {}. Drawn given that, the variables above it can move only a little at a time. So "
            "integrate it out while they are drawn, and then draw it afresh. The integral has a closed form:",
            self._integrated,
        )
        left = line(sp.log(density(write, wholes(write, kept))), "=", write.plain(total(sampler.collapsed_terms)))
        steps = [Step(COLLAPSED, "collapse", reason, (left,), detail=Detail.BRIEF)]
        for name, own in sampler.collapsed.items():
            others = wholes(write, (node for node in kept if node.name != name))
            steps += ConditionalSteps(write, COLLAPSED, f"collapsed:{name}", given=others).of(own, own.natural)
        return steps
