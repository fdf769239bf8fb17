"""How the classes' estimates are found: the solver's own steps for one sample, with each observation weighted."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import sympy as sp

from symgen.algebra.indexed import looked_up
from symgen.algebra.textbook import is_negated
from symgen.derive.bayes.display import moving_part
from symgen.derive.classes.notation import ClassNotation, Weight, renamed
from symgen.record.steps import Detail, Evidence, Line, Prose, Step, line, listing, rewritten, say
from symgen.record.writer import in_full
from symgen.record.written import Partial, Words
from symgen.solve.maximise.maximum import IS_GLOBAL


def proportion_steps(
    notation: ClassNotation, section: str, objective: sp.Symbol, size: sp.Expr, multiplier: sp.Symbol
) -> list[Step]:
    """`size` is the weight of class k in the objective."""
    write, pi = notation.write, notation.pi[notation.k]
    total = sp.Sum(pi, notation.each)
    lines = (
        line(write.lagrangian, "=", sp.Sum(size * sp.log(pi), notation.each) - multiplier * (total - 1)),
        line(Partial(write.lagrangian, pi), "=", size / pi - multiplier, "=", 0),
    )
    reason = say(
        "The proportions must meet {}, so their part of {} takes a Lagrange multiplier:", line(total, "=", 1), objective
    )
    closing = say(
        "So {}, and summing over {} gives {}. The Lagrangian is concave in the proportions, so it is greatest "
        "there. Under the constraint its last term is zero, so no allowed proportions do better.",
        line(multiplier * pi, "=", size),
        notation.k,
        line(multiplier, "=", write.n),
    )
    return [
        Step(section, "lagrangian", reason, lines, evidence=Evidence.PROVED),
        Step(section, "multiplier", closing, evidence=Evidence.PROVED),
    ]


def own_steps(
    notation: ClassNotation, section: str, objective: sp.Symbol, weight: Weight, proved: bool = False
) -> list[Step]:
    """For the parameters of class k. If `proved`, with why each stationary point is a maximum."""
    stage, write = notation.classes.own, notation.write
    steps, means = notation.working(stage), _means_in(notation.working(stage), stage.write.bars.values())
    parameters = notation.classes.own_parameters
    moving = moving_part(looked_up(notation.classes.model.log_density), parameters)[0]
    sign = -1 if is_negated(moving) else 1
    terms = line(stage.write.ell, "=", sign * sp.Sum(write.row(sign * moving), write.rows))
    opening = say(
        "The terms of {} that depend on {} are", Words("#objective"), listing([*map(write.whole, parameters)])
    )
    steps = [
        Step(section, "own terms", opening, (terms,)),
        *means,
        *steps,
        *(_proofs(notation, stage) if proved else ()),
    ]
    own = {stage.write.ell.name: objective.name, stage.write.profile.name: f"{objective.name}_p"}
    label = {sp.Symbol(objective.name): sp.IndexedBase(objective.name)[notation.k], Words("#objective"): objective}
    return _changed(steps, section, lambda e: renamed(notation.weighted(e, weight, stage), own).xreplace(label))


def shared_steps(
    notation: ClassNotation, section: str, objective: sp.Symbol, noun: str, pooled: Callable[[sp.Basic], sp.Basic]
) -> list[Step]:
    """`pooled` puts each observation's class into a formula of the shared parameters."""
    if (stage := notation.classes.pooled) is None:
        return []
    names = listing([notation.write.whole(variable.symbol) for variable in stage.write.model.params])
    reason = say("Every {} has the same {}, so all the terms of {} count here", noun, names, objective)
    label = (
        ", each observation with the estimates of its own class"
        if noun == "class"
        else ", with each one's new estimates"
    )
    terms = sp.Sum(stage.write.row(looked_up(stage.write.model.log_density)), stage.write.rows)
    opening = Step(
        section, "shared", say("{}{}:", reason, label), (line(stage.write.ell, "=", terms + Words("const")),)
    )
    steps = notation.working(stage)
    steps = [
        opening,
        *_means_in(steps, stage.write.bars.values()),
        *steps,
        *(_proofs(notation, stage) if noun == "class" else ()),
    ]
    own = {stage.write.ell.name: objective.name, stage.write.profile.name: f"{objective.name}_p"}
    return _changed(steps, section, lambda e: renamed(pooled(e), own))


def _proofs(notation: ClassNotation, stage: Any) -> list[Step]:
    """None where the two stages take turns, as the best of each is then not proved the best of both."""
    rules = ("concave quadratic", "concave in the precision", "single crossing", "lagrangian sufficiency")
    proofs = [step for step in stage.steps if step.rule in rules]
    if any(step.rule == "lagrangian sufficiency" for step in proofs):
        proofs += [step for step in stage.steps if step.rule == "boundary"]
    if notation.classes.pooled and stage is notation.classes.own:
        words = " That holds whatever the values of the shared parameters, which we find next."
        proofs = [replace(s, reason=(*s.reason[:-1], words)) if s.reason[-1] == IS_GLOBAL else s for s in proofs]
    return [] if notation.classes.coupled else proofs


def _means_in(steps: list[Step], definitions: Iterable[Line]) -> list[Step]:
    """What the bars in these steps stand for."""
    terms = sp.Tuple(*(term for step in steps for shown in step.lines for term in shown.terms if term is not None))
    used: list[Line | Prose] = [bar for bar in definitions if terms.has(getattr(bar.terms[0], "base", bar.terms[0]))]
    return [Step("", "means", say("Write {}.", listing(used)))] if used else []


def _changed(steps: list[Step], section: str, change: Callable[[sp.Basic], sp.Basic]) -> list[Step]:
    """A family's own counts are written out, as n_k now counts a class."""

    def shown(part: Any) -> Any:
        return rewritten(part, lambda expr: change(in_full(expr)))

    return [
        Step(section, step.rule, shown(step.reason), shown(step.lines), detail=max(step.detail, Detail.NORMAL))
        for step in steps
    ]
