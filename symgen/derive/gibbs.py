"""Gibbs sampling: draw each latent variable from its conditional."""

import sympy as sp

from symgen.algebra.tensors import total
from symgen.codegen.compiled import CompiledSampler
from symgen.derive.joint.checks import check_sampler
from symgen.derive.joint.conditional_steps import ConditionalSteps, split_steps
from symgen.derive.joint.derivation import JointDerivation, require_model
from symgen.derive.joint.statement import copy_of, joint_density, whole
from symgen.infer.gibbs import Sampler, sampler_of
from symgen.model.directed import Model
from symgen.record.steps import Detail, Step, line, listing, say
from symgen.record.written import Words
from symgen.runtime.errors import require

COLLAPSED, ALGORITHM = "Integrating out, to mix faster", "The algorithm"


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
        for k, split in enumerate(sampler.splits):
            steps += split_steps(write, split, [split.normalise], f"split:{k}", is_sampled=True)
        for name, own in sampler.conditionals.items():
            steps += ConditionalSteps(write, f"The conditional of {name}", f"conditional:{name}").of(own, own.natural)
        items = [("Split the counts.",)] * bool(sampler.splits) + [
            say(
                "Draw {}{}.",
                whole(write, own.node),
                self._without() if own.node.name in sampler.collapsed else " from its conditional",
            )
            for own in sampler.order
        ]
        closing = (
            "Repeat. Each step leaves the posterior as it is, so after a warm-up the draws are from it, though not "
            "independent. Run several chains, and compare them by R-hat."
        )
        algorithm = [
            Step(ALGORITHM, "algorithm", (f"{k}. ", *item), detail=Detail.BRIEF)
            for k, item in enumerate([*items, (closing,)], 1)
        ]
        kernels = self.ESTIMATOR(self._source(sampler)).kernels
        self._finish(
            [*steps, *self._collapsed(), *algorithm], check_sampler(sampler, kernels, sp.log(joint_density(write)))
        )

    def _without(self) -> tuple[str | sp.Basic, ...]:
        nodes = self.model.joint.nodes
        return say(
            ", with {} integrated out", listing([whole(self._write, nodes[name]) for name in self._solution.marginals])
        )  # type: ignore[return-value]

    def _collapsed(self) -> list[Step]:
        write, sampler, steps = self._write, self._solution, []
        for name in sampler.marginals:
            reason = say(
                "Only data depend on {}. While its parents are drawn given it, they can move only a little at a time. Its "
                "integral has a closed form, so draw them without it, and then draw it afresh.",
                copy_of(write, self.model.joint.nodes[name]),
            )
            steps.append(Step(COLLAPSED, "collapse", reason))
        if sampler.marginals:
            steps.append(
                Step(
                    COLLAPSED,
                    "collapsed joint",
                    ("The log-joint of the others is",),
                    (line(write.plain(total(sampler.collapsed_terms))),),
                )
            )
        for name, own in sampler.collapsed.items():
            steps += ConditionalSteps(write, COLLAPSED, f"collapsed:{name}", given=(Words("those others"),)).of(
                own, own.natural
            )
        return steps
