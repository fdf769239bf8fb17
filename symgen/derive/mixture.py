"""EM for a finite mixture of any family."""

from collections.abc import Mapping
from functools import cached_property
from itertools import islice
from typing import Any

import sympy as sp

from symgen.algebra.nodes import size
from symgen.codegen.compiled import CompiledMixture
from symgen.derive.classes.derivation import ClassDerivation
from symgen.derive.classes.em_steps import E_STEP, M_STEP, EmSteps, refuse_moving_ends
from symgen.derive.classes.estimation_steps import proportion_steps
from symgen.derive.classes.fitted import mixture_blocks
from symgen.derive.classes.notation import ClassNotation
from symgen.derive.classes.questions import mixture_questions
from symgen.derive.classes.references import em_references
from symgen.derive.classes.stages import Classes
from symgen.model.family import Family
from symgen.record.question import Question
from symgen.record.sheet import Plot, Table
from symgen.record.steps import Detail, Evidence, Step, line, say, working_step
from symgen.record.written import Given, Indicator, Probability, Ratio, WholeNumbers
from symgen.verify.boxes import checked, with_working_checked

LIKELIHOODS = "Two likelihoods"
BOUND = "A lower bound"
MAX_SPELT_OUT = 130


def mixture(family: Family, shared: Any = (), prior: Any = None) -> "MixtureDerivation":
    """Derive EM for a mixture whose components are members of the family.

    Args:
        shared: The parameters that are the same in every component.
        prior: "conjugate", or a Family whose data is a parameter. EM then finds the MAP estimate.
    """
    classes = Classes("mixture", family, shared, prior)
    refuse_moving_ends(classes)
    return MixtureDerivation(classes)


class MixtureDerivation(ClassDerivation):
    """`estimates` is the M-step, and `responsibility` the E-step."""

    _FIT_OPTIONS = ("components", "weights", "seed", "starts", "start", "steps", "categories")

    def __init__(self, classes: Classes) -> None:
        notation = ClassNotation(classes)
        self._em = em = EmSteps(notation, "component", ("r", "gamma", "tau"))
        write, k, pi = notation.write, notation.k, notation.pi
        self.log_likelihood, self.responsibility = em.in_full()
        opening = say(
            "Each observation {} has a hidden label {}, with {}. The observations are independent, "
            "and given {} each has the {}",
            write.i,
            line(em.z[write.i], "in", WholeNumbers(1, notation.count)),
            line(Probability(sp.Eq(em.z[write.i], k)), "=", pi[k]),
            line(em.z[write.i], "=", k),
            em.distribution,
        )
        steps = [
            *notation.model_steps(opening, "component"),
            *_likelihoods(em),
            *_bound(em),
            *_e_step(em),
            *_m_step(em),
            *em.outcome(),
        ]
        super().__init__(notation, "EM for a mixture", steps, em.estimates)
        self.steps = checked(self.steps, write, em_references(em, self.compile))
        self.steps = with_working_checked(self.steps, write, islice(em_references(em, self.compile), 1))
        self.steps = em.with_iterations(self.steps)

    def compile(self) -> CompiledMixture:
        """The estimator, as generated NumPy."""
        return self._estimator

    @cached_property
    def _estimator(self) -> CompiledMixture:
        return self._classes.compile(
            CompiledMixture, f"{self.family.name} mixture" if self.family.name else "Mixture", self._em.labels.source
        )

    @property
    def _functions(self) -> list[str]:
        return ["log_likelihood", "responsibility", "proportions", *super()._functions]

    @cached_property
    def _questions(self) -> Mapping[str, Question]:
        return mixture_questions(self._em)

    def _with_data(
        self, data: Any, values: Mapping[str, Any], arguments: Mapping[str, Any]
    ) -> list[Step | Table | Plot]:
        return mixture_blocks(self._notation, self.compile(), data, values, arguments)


def _likelihoods(em: EmSteps) -> list[Step]:
    notation, write = em.notation, em.write
    k, pi, z = notation.k, notation.pi, em.z[write.i]
    complete, log_complete = (
        sp.Symbol(write.names.fresh(f"{name}_{notation.complete}")) for name in (write.likelihood, write.ell)
    )
    joint = pi[k] * notation.density(row=True)
    known = (
        line(complete, "=", sp.Product(pi[z] * notation.written_density(z, row=True), write.rows)),
        line(
            log_complete,
            "=",
            sp.Sum(
                Indicator(sp.Eq(z, k)) * (sp.log(pi[k]) + sp.log(notation.density(row=True))), notation.each, write.rows
            ),
        ),
    )
    hidden = (
        line(
            write.likelihood,
            "=",
            sp.Product(sp.Sum(pi[k] * notation.written_density(row=True), notation.each), write.rows),
        ),
        line(write.ell, "=", sp.Sum(sp.log(sp.Sum(joint, notation.each)), write.rows)),
    )
    stuck = (
        "Now the sum over the components is inside the logarithm, so it does not split. The derivative in any "
        "parameter holds all the others, so the equations are solved by iteration."
    )
    return [
        Step(
            LIKELIHOODS,
            "complete data",
            (
                "If the labels were seen, each observation would meet only its own component, in the "
                "complete-data likelihood:",
            ),
            known,
            detail=Detail.BRIEF,
        ),
        Step(
            LIKELIHOODS,
            "marginal",
            ("They are hidden, so sum each one out. That gives the marginal likelihood:",),
            hidden,
            detail=Detail.BRIEF,
        ),
        Step(LIKELIHOODS, "no closed form", (stuck,)),
    ]


def _bound(em: EmSteps) -> list[Step]:
    notation, write = em.notation, em.write
    r, joint = em.in_class(write.i), em.derived.joint(notation.k)
    reason = say(
        "Take any weights {} with {}. The logarithm is concave, so by Jensen's inequality",
        line(r, ">=", 0),
        line(sp.Sum(r, notation.each), "=", 1),
    )
    entropy = sp.Sum(r * sp.log(r), notation.each, write.rows)
    lines = (
        line(write.ell, ">=", sp.Sum(r * sp.log(joint / r), notation.each, write.rows), "=", em.bound - entropy),
        line(em.bound, "=", em.terms("proportions", "emission")),
    )
    closing = say(
        "EM raises this bound in turns: in the weights, and then in the parameters, which only {} holds. "
        "It is the expected complete-data log-likelihood.",
        em.bound,
    )
    return [Step(BOUND, "jensen", reason, lines, evidence=Evidence.PROVED), Step(BOUND, "turns", closing)]


def _e_step(em: EmSteps) -> list[Step]:
    notation, write = em.notation, em.write
    k = notation.k
    posterior = Probability(
        Given(
            sp.Eq(em.z[write.i], k),
            *(
                write.row(v.symbol) if not v.indices else sp.IndexedBase(v.name)[write.i]
                for v in em.classes.model.columns
            ),
        )
    )
    ratio = em.derived.joint(k) / sp.Sum(em.derived.joint(notation.other), notation.each_other)
    tight = say(
        "The inequality is an equality when the ratio under the logarithm is the same for every {}, that is, when {}.",
        k,
        line(em.in_class(write.i), "proportional", em.derived.joint(k)),
    )
    reason = ("The best weights are the posterior probabilities at the current parameters, the responsibilities:",)
    result = line(em.in_class(write.i), "=", posterior, "=", ratio)
    own = sp.Mul(*(f for f in sp.Mul.make_args(notation.written_density(row=True)) if f.has(k))) * notation.pi[k]
    whole = Ratio(own, sp.Sum(own.xreplace({k: notation.other}), notation.each_other))
    # Fractions within a fraction are too small to read.
    is_plain = size(whole) < MAX_SPELT_OUT and not any(power.exp.is_negative for power in own.atoms(sp.Pow))
    spelt = [line(em.in_class(write.i), "=", whole)] if is_plain else []
    return [
        Step(E_STEP, "tight bound", tight, evidence=Evidence.PROVED),
        Step(E_STEP, "responsibilities", reason, (result,), evidence=Evidence.PROVED, boxed=True, detail=Detail.BRIEF),
        *(
            [working_step(E_STEP, "in full", "Written out, without any factor that all the components have,", spelt)]
            if spelt
            else []
        ),
    ]


def _m_step(em: EmSteps) -> list[Step]:
    notation = em.notation
    return [
        *em.emission_steps(),
        *proportion_steps(notation, M_STEP, em.bound, em.count("proportions"), sp.Symbol(em.multiplier)),
        *em.result(line(notation.pi_hat[notation.k], "=", em.update("proportions"))),
    ]
