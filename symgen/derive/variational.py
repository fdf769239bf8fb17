"""Mean-field variational Bayes: each factor is a conditional, with its natural parameters averaged over the others."""

from collections.abc import Iterable, Sequence
from typing import Any

import sympy as sp

from symgen.derive.joint.ascent import AscentDerivation
from symgen.derive.joint.conditional_steps import split_steps
from symgen.derive.joint.derivation import require_model
from symgen.derive.joint.statement import density, joint_density, whole
from symgen.infer.ascent import ascent_of
from symgen.infer.factorised import interact
from symgen.model.directed import Model
from symgen.record.steps import Detail, Evidence, Step, line, listing, result_step, say
from symgen.record.written import Expected, InOrder
from symgen.runtime.errors import listed, require
from symgen.runtime.names import declared_name

FACTORS, BOUND = "The mean-field approximation", "The evidence lower bound"


def variational(model: Model, together: Iterable[Sequence[Any]] = ()) -> "VariationalDerivation":
    """Derive coordinate-ascent variational inference. Any `params` maximise the bound.

    Args:
        together: Groups of latent variables that share a factor. Any other has one of its own.
    """
    require_model(model, "variational")
    require(all(isinstance(group, list | tuple | set) for group in together), "together lists groups, as in [(m, L)].")
    groups = [[declared_name(key, model.latent) for key in group] for group in together]
    listed_ones = [name for group in groups for name in group]
    for name in listed_ones:
        require(name in model.latent, f"{name} is in together, and the latent variables are {listed(model.latent)}.")
        require(listed_ones.count(name) == 1, f"{name} is in together twice. Join those groups.")
    each = (next((group for group in groups if name in group), [name]) for name in model.latent)
    return VariationalDerivation(model, list(dict.fromkeys(map(tuple, each))))


class VariationalDerivation(AscentDerivation):
    def __init__(self, model: Model, groups: Sequence[Sequence[str]]) -> None:
        super().__init__(
            model,
            "variational Bayes",
            lambda joint: ascent_of("variational", joint, [[joint.nodes[name] for name in group] for group in groups]),
        )
        write, ascent = self._write, self._solution
        bound = sp.Symbol(write.names.fresh("cal_L"))
        names = {group: [whole(write, node) for node in group.nodes] for group in ascent.groups}
        steps = self._approximation(bound, list(names.values()))
        for k, split in enumerate(ascent.splits):
            steps += split_steps(write, split, ascent.natural[split], f"split:{k}", is_sampled=False)
        for group in (*ascent.leading, *ascent.following):
            others = [
                g for g in ascent.groups if g is not group and interact(ascent.terms, g.variables, group.variables)
            ]
            averaged = [name for other in others for name in names[other]]
            steps += self._factor_steps(group, f"The factor of {group.name}", averaged=averaged, is_factor=True)
        closing = "Add the expected log-joint and the factors' entropies."
        if any(
            own.kind == "log_total" and ascent.objective.has(symbol) for symbol, own in write.arrays.moments.items()
        ):
            closing += " Just after its update, a discrete factor's terms and entropy come to its log-normaliser."
        result = result_step(BOUND, "bound", closing, [line(bound, "=", write.plain(ascent.objective))])
        order = [density(write, names[group], head="q") for group in (*ascent.leading, *ascent.following)]
        algorithm = [("Split the counts.",)] * bool(ascent.splits) + [
            say("Update {}, in turn.", listing(order))
        ] * bool(order)
        algorithm += (
            [say("Update {}.", listing([whole(write, own.node) for own in ascent.estimates]))]
            if ascent.estimates
            else []
        )
        algorithm.append(
            say(
                "Repeat until {} stops rising. No update lowers it. It may stop at a local maximum, so try several starts.",
                bound,
            )
        )
        self._finish([*steps, *self._m_steps(bound), result, *self._numbered(algorithm)], self._references(bound))

    def _approximation(self, bound: sp.Symbol, groups: list[list[sp.Basic]]) -> list[Step]:
        write = self._write
        whole_q = density(write, [name for group in groups for name in group], head="q")
        log_joint, data = sp.log(joint_density(write)), [whole(write, node) for node in write.joint.having("data")]
        factors = sp.Mul(*(density(write, group, head="q") for group in groups))
        lines = (
            line(whole_q, "=", factors),
            line(
                sp.log(density(write, data)), ">=", bound, "=", InOrder(Expected(log_joint), -Expected(sp.log(whole_q)))
            ),
        )
        reason = "Approximate the posterior by a product of factors. By Jensen's inequality, any such product bounds the evidence from below:"
        rule = (
            "The gap is the Kullback-Leibler divergence from the posterior. With the other factors held, the best one has "
            "the logarithm that is the expectation of the log-joint over them, up to a constant."
        )
        return [
            Step(FACTORS, "jensen", (reason,), lines, evidence=Evidence.PROVED, detail=Detail.BRIEF),
            Step(FACTORS, "rule", (rule,)),
        ]
