"""The steps that a mixture's sheet and a hidden Markov model's share."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

import sympy as sp

from symgen.algebra.plain import plain
from symgen.derive.classes.decision_steps import how_solved
from symgen.derive.classes.estimation_steps import own_steps, shared_steps
from symgen.derive.classes.labels import LabelWriter, label_model
from symgen.derive.classes.notation import ClassNotation
from symgen.derive.classes.stages import Classes
from symgen.derive.incomplete.iterations import numbered
from symgen.record.steps import Detail, Evidence, Line, Step, line, say
from symgen.record.writer import in_full
from symgen.runtime.errors import SymgenError

E_STEP = "The E-step"
M_STEP = "The M-step"
OUTCOME = "What EM finds"


def refuse_moving_ends(classes: Classes) -> None:
    for variable, side in classes.model.moving_ends():
        end = variable.space.end(side)
        name = next(parameter.name for parameter in classes.model.params if end.has(parameter.symbol))
        raise SymgenError(
            f"EM cannot move {name}, which is in the end {plain(end)} of the support: a row outside a component's "
            f"support has no weight in it, so the end stays where it starts. Fix it, with family.fix({name}=...)."
        )


class EmSteps:
    """`weight[i, k]` is the posterior probability that row i is from class k."""

    def __init__(
        self, notation: ClassNotation, noun: str, weight_names: tuple[str, ...], is_chain: bool = False
    ) -> None:
        self.notation, self.classes, self.write, self.noun = notation, notation.classes, notation.write, noun
        fresh = self.write.names.fresh
        self.z = sp.IndexedBase(fresh("z", "c", "s"))
        self.weight: sp.IndexedBase = sp.IndexedBase(fresh(*weight_names))
        self.bound, self.multiplier = sp.Symbol(fresh("Q", "B")), fresh("lambda", "nu", "eta", "xi")
        self.estimates = notation.own_results(self.in_class) + notation.shared_results(None, self.in_class)

        self.labels = label_model(is_chain)

    @property
    def derived(self) -> LabelWriter:
        notation = self.notation
        return LabelWriter(self.labels, self._arrays(), self.write.rows, (notation.each, notation.each_other))

    def _arrays(self) -> dict[str, Callable[..., sp.Expr]]:
        return {
            "r": lambda *indices: self.weight[indices],
            "proportions": self.notation.pi.__getitem__,
            "emission": self._log_emission,
        }

    def _log_emission(self, row: sp.Expr, label: sp.Expr) -> sp.Expr:
        return sp.log(self.emission(label, row))

    def emission(self, label: sp.Expr, row: sp.Expr) -> sp.Expr:
        density = self.notation.density(sp.Symbol("#label"), row=True)
        return density.xreplace({self.write.i: row}).xreplace({sp.Symbol("#label"): label})

    def update(self, name: str) -> sp.Expr:
        """The M-step for the proportions, the initial probabilities or the transitions."""
        return self.derived.of_parameter(self.labels.updates, name).xreplace(self._totals)

    def count(self, name: str) -> sp.Expr:
        """The expected count behind one of them."""
        return self.derived.of_parameter(self.labels.counts, name).xreplace(self._totals)

    def terms(self, *names: str) -> sp.Expr:
        """The parts of Q that hold them, or the family's log-density as "emission"."""
        return sp.Add(*(self.derived(self.labels.terms(name)) for name in names))

    def in_full(self) -> tuple[sp.Expr, sp.Expr]:
        """A mixture's log-likelihood and responsibility, with the family's density written out."""
        notation, rows = self.notation, self.write.rows
        joint, others = (
            self.derived.joint(k).xreplace({self.emission(k, rows[0]): in_full(notation.written_density(k, row=True))})
            for k in (notation.k, notation.other)
        )
        return sp.Sum(sp.log(sp.Sum(joint, notation.each)), rows), joint / sp.Sum(others, notation.each_other)

    @property
    def _totals(self) -> dict[sp.Basic | None, sp.Basic | None]:
        return {self._size.terms[1]: self._size.terms[0]}

    def in_class(self, row: sp.Expr) -> sp.Expr:
        return self.weight[row, self.notation.k]

    @property
    def distribution(self) -> str:
        discrete = all(variable.space.discrete for variable in self.classes.model.data)
        return (
            "likelihood term"
            if not self.classes.family.normalised
            else "probability mass function"
            if discrete
            else "density"
        )

    @property
    def _size(self) -> Line:
        return line(self.notation.size, "=", sp.Sum(self.in_class(self.write.i), self.write.rows))

    def emission_steps(self) -> list[Step]:
        notation = self.notation
        opening = say(
            "Maximise {}{} with the weights held fixed. Write {} for the total weight of {} {}.",
            self.bound,
            " plus the log-prior," if self.classes.with_prior else "",
            self._size,
            self.noun,
            notation.k,
        )
        return [
            Step(M_STEP, "weighted likelihood", opening),
            *own_steps(notation, M_STEP, self.bound, self.in_class),
            *shared_steps(notation, M_STEP, self.bound, self.noun, partial(notation.pooled, None, self.in_class)),
        ]

    def result(self, *mixing: Line) -> list[Step]:
        step = Step(
            M_STEP,
            "update",
            ("The new parameters, with which the E-step is repeated until they stop changing, are",),
            (self._size, *mixing, *self.estimates),
            boxed=True,
            detail=Detail.BRIEF,
        )
        return [step, *how_solved(self.notation, M_STEP, self.noun)]

    def with_iterations(self, steps: Iterable[Step]) -> tuple[Step, ...]:
        """The E-step at one iteration's values, and the M-step's results as the next. Matrices have scripts enough."""
        names, params = self.write.names, self.classes.model.params
        if any(variable.public.is_Matrix for variable in params):
            return tuple(steps)
        old, found = [self.notation.pi.name, *(variable.name for variable in params)], list[Step]()
        for step in steps:
            if step.section == E_STEP and step.boxed:
                words = say("A superscript counts the iterations, of which {} are done. ", names.iteration)
                step = replace(step, reason=words + step.reason)
            is_current = step.section == E_STEP and step.rule != "tight bound"
            found.append(numbered(names, step, old if is_current else ()) if step.section in (E_STEP, M_STEP) else step)
        return tuple(found)

    def outcome(self) -> list[Step]:
        classes, noun, ell = self.classes, self.noun, self.write.ell
        prior = " plus the log-prior" if classes.with_prior else ""
        rises = say(
            f"The E-step makes the bound equal to {{}}, and the M-step raises the bound{prior}. So {{}}{prior} never "
            "falls. If it is smooth, its derivatives vanish at the point to which the steps converge.",
            ell,
            ell,
        )
        modes = f"There may be several local maxima, and renumbering the {noun}s changes nothing."
        if all(variable.space.discrete for variable in classes.model.data) or classes.with_prior:
            best = " So in practice EM is run from several starting values, and the highest maximum is kept."
        elif classes.shared:
            best = (
                f" A shared parameter acts on every {noun} at once, so it cannot shrink just one of them onto a few "
                f"observations. If a {noun}'s own parameters can, or the sample has too few distinct values, the "
                "likelihood may be unbounded. In practice EM is run from several starting values, and the highest "
                "local maximum is kept."
            )
        else:
            best = (
                f" In practice EM is run from several starting values, and the highest maximum is kept. If a {noun}'s "
                "parameters let it close in on a few observations, with its density there growing without limit, "
                "the likelihood is unbounded. Runs that collapse in that way are discarded."
            )
        return [
            Step(OUTCOME, "ascent", rises, evidence=Evidence.PROVED),
            Step(OUTCOME, "local maximum", (modes + best,), detail=Detail.BRIEF),
        ]
