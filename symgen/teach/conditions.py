"""The verdict on what stands after a formula: "for theta >= max x_i", or a closing "< 0"."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from symgen.teach.environments import Environment
from symgen.teach.evaluation import evaluate, related
from symgen.teach.key import Answer, Key, wrong
from symgen.teach.operations import Misfit
from symgen.teach.reading.reader import Side, TypedFormula
from symgen.teach.reading.showing import remarked, shown
from symgen.teach.reading.statements import Statement
from symgen.teach.reading.tree import Node, Unreadable, bare
from symgen.teach.support import UNBOUNDED, objection_to_support
from symgen.teach.verdict import Verdict, undecided


def qualified(verdict: Verdict, statement: Statement, key: Key, value: Answer | None, is_result: bool) -> Verdict:
    """`verdict` is on the sides, and `value` that of the last. `is_result` says that it is the key's own quantity."""
    if verdict.status not in ("correct", "wrong") or not (statement.conditions or statement.comparison):
        return verdict
    try:
        conditions = [relation_in(side) for side in statement.conditions]
        met = [env for env in key.envs if is_met(conditions, env)] if statement.comparison else []
        # Conditions after an inequality say where it holds.
        objection = _objection(conditions, key, value if is_result else None) if verdict and not met else None
        if verdict and objection is None and statement.comparison:
            objection = _compared(value, *statement.comparison, key, met or key.envs)
    except (Unreadable, Misfit):
        objection = undecided("What follows the formula could not be read.")
    else:
        if verdict.read_as and conditions:
            verdict = replace(verdict, read_as=remarked(verdict.read_as, "for", [own.tree for own in conditions]))
    return verdict if objection is None else replace(objection, read_as=verdict.read_as)


def relation_in(side: Side) -> TypedFormula:
    if bare((formula := side.formula()).tree).kind != "relation":
        raise Unreadable("this is no condition", side.tokens[0].at)
    return formula


def is_met(conditions: Sequence[TypedFormula], env: Environment, is_closed: bool = True) -> bool:
    """For every row and index."""
    values = (Answer(partial(evaluate, condition, is_closed=is_closed))(env) for condition in conditions)
    return all(value is None or np.all(value == 1) for value in values)


def _objection(conditions: Sequence[TypedFormula], key: Key, value: Answer | None) -> Verdict | None:
    """A likelihood or a density is zero where its conditions fail. Any other result is only not claimed there."""
    glossary, question = key.glossary, key.question
    data, parameters = glossary.lexicon.observed | glossary.single, glossary.hats.keys()
    is_support = value is not None and (question.up_to_factor or question.up_to_constants)
    variables = {variable.name for variable in question.density_of if value is not None}
    if bounds := [condition for condition in conditions if condition.names & variables]:
        is_closed = not any(variable.space.discrete for variable in question.density_of)
        is_inside = partial(is_met, bounds, is_closed=is_closed)
        if (objection := objection_to_support(key, is_inside, bounds)) is not None:
            return objection
    for condition in conditions:
        names = condition.names
        # A count that must be above 0 cannot be 0, but a continuous value or a parameter is never just at its end.
        is_closed = not (is_support and names & data) or glossary.lexicon.is_continuous
        envs = key.closer.envs if is_support and names & data else key.envs
        failures = [env for env in envs if not is_met([condition], env, is_closed)]
        if not failures or not is_support and all(is_met([condition], w.at_estimates) for w in key.envs):
            continue
        is_assumption = not names & {*data, *parameters}
        if is_assumption and (len(failures) < len(key.envs) or _is_lower_bound(condition.tree, glossary.size)):
            continue
        is_equation = any(node.kind == "relation" and node.text == "=" for node in condition.tree.walk())
        if is_assumption or is_equation or not is_support and len(failures) < len(key.envs):
            return undecided(f"The formula is right, but it does not need {shown(condition.tree)}.")
        if is_support:
            return wrong("wrong_support", key.counterexample(failures[0], 0, key.right(failures[0]), names))
        return wrong("wrong_condition", more=f"See {shown(condition.tree)}.")
    if is_support and value and conditions:
        inside = Answer(lambda env: value(env) if is_met(conditions, env) else None)
        if example := key.closer.outside_support(inside):
            if any(condition.names & data and condition.names & parameters for condition in conditions):
                return wrong("wrong_support", example)
            return UNBOUNDED
    return None


def _is_lower_bound(tree: Node, size: str) -> bool:
    """As n > 30 is, which no small sample meets."""
    tree = bare(tree)
    return tree.text in (">", "≥") and tree.args[0].text == size and tree.args[1].kind == "number"


def _compared(value: Answer | None, sign: str, side: Side, key: Key, within: Sequence[Environment]) -> Verdict | None:
    """It may hold everywhere, or at the estimate, as the sign of a second derivative need only."""
    if value is None:
        return undecided("The inequality is about nothing that has a value.")
    other = Answer(partial(evaluate, side.formula()))
    if key.glossary.kind == "discriminant" and sign in ">≥" and other(within[0]) == 0:
        return None  # This is the rule for the first class.

    def truths(envs: Sequence[Environment], is_closed: bool) -> list[bool]:
        found = []
        for left, right in ((value(env), other(env)) for env in envs):
            with suppress(TypeError):  # One of them has no real value.
                found.append(bool(np.all(related(sign, left, right, is_closed) == 1)))
        return found

    views = [within] + ([[env.at_estimates for env in within]] if key.glossary.kind != "gradient" else [])
    if any(all(truths(envs, True)) and any(truths(envs, False)) for envs in views):
        return None
    claim = f"{sign} {shown(side.formula().tree)}"
    if not truths(within, False) or key.glossary.kind in ("gradient", "discriminant") and any(truths(within, False)):
        return undecided(f"The formula is right, but it is {claim} only in part.")
    return wrong("wrong_inequality", more=f"It is not {claim}.")
