"""A prior or posterior that is typed by name, such as Beta(a, b). It stands for the catalogue's density."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from symgen import catalog
from symgen.model.family import Family
from symgen.runtime.errors import listed
from symgen.runtime.names import name_of
from symgen.teach.environments import Environment
from symgen.teach.evaluation import evaluate
from symgen.teach.key import Answer, Key, wrong
from symgen.teach.operations import Misfit, inverse
from symgen.teach.reading.reader import Side, TypedFormula
from symgen.teach.reading.showing import shown
from symgen.teach.reading.spelling import respelled
from symgen.teach.reading.tree import Unreadable
from symgen.teach.verdict import Verdict
from symgen.verify.evaluate import value_of

NORMAL = ("n", "caln", "normal", "gaussian", "mvn")
_SHORT = {"be": "beta", "ga": "gamma", "γ": "gamma", "ig": "inversegamma", "invgamma": "inversegamma"}
_SHORT |= {"dir": "dirichlet", "gam": "gamma", "cat": "categorical", "bern": "bernoulli", "calw": "wishart"}
_SHORT |= {"iw": "inversewishart", "invwishart": "inversewishart"}
OTHER_HABITS = {"inverse": inverse, "square": lambda value: value * value}
"""Books differ on a last argument: rate or scale; variance, precision or standard deviation."""


def judge_named(side: Side, key: Key) -> Verdict | None:
    """None unless it is a distribution's name and its arguments."""
    if key.glossary.kind not in ("prior", "posterior") or not key.question.up_to_factor:
        return None
    variable, *others = key.glossary.model.params
    if (found := _named_family(side, is_vector=bool(variable.shape))) is None:
        return None
    family, inside = found
    if others or _rank(variable) != _rank(next(iter(family.data))):
        raise Unreadable(
            f"this name fits no distribution of {listed([*key.glossary.hats])}, so type the density",
            inside.tokens[0].at,
        )
    opening, subject, bar, *rest = inside.tokens
    if key.glossary.lexicon.names.get(subject.text) == variable.name and bar.text in "|;":
        inside = inside.having([opening, *rest])
    brackets = inside.formula()
    parameters = [*map(name_of, family.params)]
    parts = brackets.tree.args if parameters[1:] else [brackets.tree]
    if len(parts) != len(parameters) or any(token.type == "_ROW" for token in inside.tokens if token.depth == 1):
        return None
    arguments = {name: replace(brackets, tree=part) for name, part in zip(parameters, parts, strict=True)}
    read_as = f"{family.expression}, with {listed([f'{name} = {shown(f.tree)}' for name, f in arguments.items()])}"
    # Only the constant shows where a support that moves has its end.
    is_exact = any(space.free_symbols for space in family.data.values())
    answer = _density(family, arguments, variable.name, lambda value: value)
    if key.judge(answer, is_exact):
        return Verdict("correct", "Correct.", read_as)
    for habit, change in OTHER_HABITS.items():
        if key.judge(_density(family, arguments, variable.name, change), is_exact):
            return Verdict("undecided", f"This is right if {parameters[-1]} is the {habit} of what is given.", read_as)
    return replace(wrong(None, key.first_difference(answer)), read_as=read_as)


def _density(
    family: Family, arguments: Mapping[str, TypedFormula], variable: str, change: Callable[[Any], Any]
) -> Answer:
    """At the variable's value, with the change made to the last argument."""
    (own,), last = family.data, list(arguments)[-1]

    def value(env: Environment) -> Any:
        point = env.values[variable]
        sizes = dict(zip(map(str, getattr(own, "shape", ())), np.shape(point), strict=False))
        with suppress(Misfit):
            values = {name: evaluate(formula, env) for name, formula in arguments.items()}
            if all(np.shape(values[name_of(key)]) == np.shape(point) * _rank(key) for key in family.params):
                return value_of(family.expression, values | sizes | {last: change(values[last]), name_of(own): point})
        return None

    return Answer(value)


def _rank(variable: Any) -> int:
    """0 for a scalar, 1 for a vector and 2 for a matrix."""
    return sum(size != 1 for size in getattr(variable, "shape", ()))


def _named_family(side: Side, is_vector: bool) -> tuple[Family, Side] | None:
    """With the brackets of its arguments."""
    outer = [k for k, token in enumerate(side.tokens) if token.depth == 0]
    if (
        len(outer) < 3
        or outer[-1] - outer[-2] < 2
        or [side.tokens[k].text for k in outer[-2:]] not in (["(", ")"], ["[", "]"])
    ):
        return None
    typed = respelled(side.typed[side.tokens[0].at : side.tokens[outer[-2]].at]).text
    name = re.sub(r"^an? |distribution$|(?<![a-z])-|[^\w+*/^-]|(?<=[a-z]{3})-|_", "", typed.lower())
    family = catalog.multivariate_normal if is_vector and name in NORMAL else families_by_name().get(name)
    return (family, side.having(side.tokens[outer[-2] :])) if family else None


@cache
def families_by_name() -> dict[str, Family]:
    """Those that their parameters alone settle, in lower case and without underscores."""
    plain = {name: f for name, f in catalog.families().items() if not (f.given or f.known) and len(f.data) == 1}
    families = {name.replace("_", ""): family for name, family in plain.items()}
    families |= dict.fromkeys(NORMAL, catalog.normal_variance)
    return families | {short: families[name] for short, name in _SHORT.items()}
