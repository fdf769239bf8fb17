"""EM for a model of several variables: the E-step is a conditional, and the M-step the mode of one."""

import sympy as sp

from symgen.derive.censored_em import CensoredEm
from symgen.derive.joint.ascent import LOCAL_MAXIMUM, AscentDerivation
from symgen.derive.joint.checks import filter_reference
from symgen.derive.joint.derivation import require_model
from symgen.derive.joint.kalman_steps import kalman_steps
from symgen.derive.joint.statement import itemised
from symgen.derive.joint.symbols import algorithm_steps, density, names_of, wholes
from symgen.infer.ascent import ascent_of, coupled
from symgen.model.censoring import PartlyObserved
from symgen.model.directed import Model
from symgen.record.steps import Detail, Line, Step, line, result_step, say
from symgen.record.written import InOrder, Named
from symgen.solve.conditionals.chains import GaussianChain
from symgen.solve.conditionals.gaussian import Gaussian
from symgen.solve.conditionals.labels import Enumerated
from symgen.verify.boxes import Reference

E_STEP, EXPECTED, LIKELIHOOD = "The E-step", "The expected log-joint", "The log-likelihood"


def em(model: Model | PartlyObserved) -> "EmDerivation | CensoredEm":
    """Derive EM. The E-step is exact: where the posterior has no closed form, it is refused."""
    if isinstance(model, PartlyObserved):
        return CensoredEm(model)
    require_model(model, "em")
    return EmDerivation(model)


class EmDerivation(AscentDerivation):
    def __init__(self, model: Model) -> None:
        super().__init__(model, "expectation-maximisation", lambda joint: ascent_of("em", joint, coupled(joint)))
        write, ascent, joint = self._write, self._solution, model.joint
        q, ell = sp.Symbol(write.names.fresh("Q", "cal_Q")), sp.Symbol(write.names.fresh("ell", "l"))
        references, latent = self._references(ell), names_of(write, joint.having("latent"))
        params = names_of(write, [own.node for own in ascent.estimates])
        in_order = ", in that order" if ascent.estimates[1:] else ""
        if not latent:
            likelihood = line(ell, "=", write.plain(ascent.objective))
            steps = [
                result_step(LIKELIHOOD, "bound", "Nothing is latent, so there is no E-step. Maximise", [likelihood]),
                *self._m_steps(ell),
            ]
            items = [params and say("Update {}{}, until {} stops rising.", params, in_order, ell)]
        else:
            steps = [*self._e_steps(references), *self._objective_steps(q, ell)]
            repeat = (
                "Repeat until {} stops rising. The M-step raises the bound and the E-step makes it tight, so {} never "
                "falls. {}"
            )
            items = [
                say("E-step: find the expectations of {} at the current parameters.", latent),
                params and say("M-step: update {}{}.", params, in_order),
                params and say(repeat, ell, ell, LOCAL_MAXIMUM),
            ]
        self._conclude([*steps, *algorithm_steps(items)], references)

    def _e_steps(self, references: dict[str, list[Reference]]) -> list[Step]:
        """It adds the references for any filter that it writes."""
        write, joint = self._write, self.model.joint
        opening = say(
            "The likelihood is the joint density with {} summed or integrated out. EM raises it by working with the "
            "log-joint instead, averaged over the posterior at the current parameters. Every expectation below is "
            "under that posterior.",
            names_of(write, joint.having("latent")),
        )
        steps, recursions = [Step(E_STEP, "why", opening)], []
        for group in self._solution.groups:
            steps += self._factor_steps(group, E_STEP, given=wholes(write, joint.having("data")))
            recursions += self._label_recursions(group)
            chain, rule = group.members[0], f"filter:{group.name}"
            if isinstance(chain, GaussianChain) and (found := kalman_steps(write, chain, rule)):
                recursions += found.steps
                trials = references.get(f"update:{group.name}", ())
                references[rule] = [filter_reference(values, chain, found.names, write.i.name) for values in trials]
        return [*steps, *recursions]

    def _objective_steps(self, q: sp.Symbol, ell: sp.Symbol) -> list[Step]:
        write, ascent = self._write, self._solution
        data = wholes(write, write.joint.having("data"))
        (expected, terms), (entropy, entropies) = itemised(self._expected_terms()), itemised(self._entropies(data))
        members = [own for group in ascent.groups for own in group.members]
        averaging = "Average each draw's terms over that posterior."
        if any(isinstance(own, Gaussian | GaussianChain) for own in members):
            averaging += " A square becomes its value at the mean, plus a term in the covariance."
        jensen = say(
            "By Jensen's inequality, {} is at least {} plus the entropy of the distribution that {} averages over. For "
            "the posterior the two sides are equal. Its entropy is{}",
            line(ell, "=", sp.log(density(write, data))),
            q,
            q,
            " the sum of" if entropies[1:] else "",
        )
        sides = [InOrder(Named(q, expected), entropy)]
        if all(isinstance(own, Enumerated) for own in members) and not write.binary:
            sides.append(write.plain(ascent.objective))
        return [
            Step(EXPECTED, "expected", (averaging,), (line(q, "=", expected), *terms), detail=Detail.BRIEF),
            *self._m_steps(q),
            Step(LIKELIHOOD, "entropy", jensen, entropies, detail=Detail.BRIEF),
            result_step(LIKELIHOOD, "bound", "So just after an E-step,", [Line((ell, *sides), ("=",) * len(sides))]),
        ]
