"""EM for a model of several variables: the E-step is a conditional, and the M-step the mode of one."""

import sympy as sp

from symgen.derive.joint.ascent import AscentDerivation
from symgen.derive.joint.checks import filter_reference
from symgen.derive.joint.derivation import require_model
from symgen.derive.joint.kalman_steps import kalman_steps
from symgen.derive.joint.statement import density, joint_density, whole
from symgen.infer.ascent import ascent_of, coupled
from symgen.model.directed import Model
from symgen.record.steps import Step, line, listing, result_step, say
from symgen.record.written import Expected
from symgen.solve.conditionals.chains import GaussianChain

E_STEP, EXPECTED, LIKELIHOOD = "The E-step", "The expected log-joint", "The log-likelihood"


def em(model: Model) -> "EmDerivation":
    """Derive EM. The E-step is exact: where the posterior has no closed form, it is refused."""
    require_model(model, "em")
    return EmDerivation(model)


class EmDerivation(AscentDerivation):
    def __init__(self, model: Model) -> None:
        super().__init__(model, "expectation-maximisation", lambda joint: ascent_of("em", joint, coupled(joint)))
        write, ascent, joint = self._write, self._solution, model.joint
        data, latent, params = (
            [whole(write, node) for node in joint.having(role)] for role in ("data", "latent", "params")
        )
        q, ell = sp.Symbol(write.names.fresh("Q", "cal_Q")), sp.Symbol(write.names.fresh("ell", "l"))
        references, steps, recursions = self._references(ell), [], []
        for group in ascent.groups:
            steps += self._factor_steps(group, E_STEP, given=data)
            if isinstance(chain := group.members[0], GaussianChain) and (
                found := kalman_steps(write, chain, f"filter:{group.name}")
            ):
                recursions += found.steps
                references[f"filter:{group.name}"] = [
                    filter_reference(v, chain, found.names, write.i.name)
                    for v in references.get(f"update:{group.name}", ())
                ]
        if latent:
            opening = say(
                "The likelihood integrates {} out of the joint density, which leaves no closed form to maximise. EM "
                "instead takes their posterior at the current parameters.",
                listing(latent),
            )
            steps.insert(0, Step(E_STEP, "why", opening))
        averaging = (
            "Average the log-joint over that posterior. A square keeps its form at the mean, and gains the variance:"
        )
        expected = line(q, "=", Expected(sp.log(joint_density(write))), "=", write.plain(ascent.energy))
        likelihood = line(ell, "=", write.plain(ascent.objective))
        jensen = say(
            "By Jensen's inequality, {} is at least {} plus the entropy of any distribution of the latent variables. "
            "For their posterior the two are equal, so just after an E-step",
            line(ell, "=", sp.log(density(write, data))),
            q,
        )
        algorithm = (
            [say("E-step: find the expectations of {} at the current parameters.", listing(latent))] if latent else []
        )
        if params:
            order = listing([whole(write, own.node) for own in ascent.estimates])
            algorithm += [
                say("M-step: update {}{}.", order, ", in that order" if params[1:] else ""),
                say(
                    "Repeat until {} stops rising. The M-step raises the bound and the E-step makes it tight, so {} never "
                    "falls. It may stop at a local maximum, so try several starts.",
                    ell,
                    ell,
                ),
            ]
        closing = [
            *self._m_steps(q),
            result_step(LIKELIHOOD, "bound", jensen, [likelihood]),
            *self._numbered(algorithm),
        ]
        self._finish([*steps, *recursions, Step(EXPECTED, "expected", (averaging,), (expected,)), *closing], references)
