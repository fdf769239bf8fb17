"""The record of a derivation: what was done, why, and how it is known to be right."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum, StrEnum
from typing import Any

import sympy as sp

from symgen.record.written import Named

RELATIONS: tuple[str, ...] = ("=", "<", "<=", ">", ">=", "!=", "in", "to", "approx", "implies", "iff")
RELATIONS += ("distributed", "approx distributed", "proportional", "to in distribution", "to in probability")


@dataclass(frozen=True)
class Line:
    """A chain of relations, such as `a = b < c`, or a lone term.

    A first term of `None` continues the line above. `note` is a few words set beside a displayed line.
    """

    terms: tuple[sp.Basic | None, ...]
    relations: tuple[str, ...] = ()
    note: "Prose" = ()


Prose = tuple[str | sp.Basic | Line, ...]
"""Words with mathematics among them. Strings are always plain text."""


def line(*chain: object, note: Prose | str = ()) -> Line:
    """`line(a, "=", b, "<", c)`."""
    terms = tuple(None if term is None else sp.sympify(term, strict=True) for term in chain[::2])
    relations = tuple(str(relation) for relation in chain[1::2])
    assert set(relations) <= set(RELATIONS), relations
    return Line(terms, relations, (note,) if isinstance(note, str) else note)


def say(text: str, *inserts: str | sp.Basic | Line | Prose) -> Prose:
    """Fill each `{}` of the text with mathematics, words or other prose."""
    first, *rest = text.split("{}")
    parts: list[str | sp.Basic | Line] = [first]
    for insert, words in zip(inserts, rest, strict=True):
        parts += [*insert, words] if isinstance(insert, tuple) else [insert, words]
    return tuple(part for part in parts if not (isinstance(part, str) and not part))


class Evidence(StrEnum):
    STATED = "stated"
    PROVED = "proved"
    CHECKED = "checked numerically"


class Detail(IntEnum):
    """The least detailed sheet on which a step still appears."""

    BRIEF = 0
    NORMAL = 1
    FULL = 2


@dataclass(frozen=True)
class Step:
    """One move: a reason in words, then the lines that it displays (possibly none).

    Where the move rewrites an expression, `before` and `after` are equal on every sample that meets
    `conditions`, which is what the checker checks.
    """

    section: str
    rule: str
    reason: Prose
    lines: tuple[Line, ...] = ()
    before: sp.Basic | None = None
    after: sp.Basic | None = None
    conditions: tuple[Line, ...] = ()
    evidence: Evidence = Evidence.STATED
    boxed: bool = False
    detail: Detail = Detail.NORMAL
    is_working: bool = False
    """Whether its lines lead to a result, and are to be checked as they are printed."""
    room: float = 0
    """Centimetres left blank after the step, for a student to work in."""


def result_step(section: str, rule: str, reason: Prose | str, lines: Iterable[Line]) -> Step:
    """A boxed result, which even the briefest sheet shows."""
    words = (reason,) if isinstance(reason, str) else reason
    return Step(section, rule, words, tuple(lines), boxed=True, detail=Detail.BRIEF)


def working_step(
    section: str, rule: str, reason: Prose | str, lines: Iterable[Line], detail: Detail = Detail.NORMAL
) -> Step:
    """Lines of algebra on the way to a result."""
    words = (reason,) if isinstance(reason, str) else reason
    return Step(section, rule, words, tuple(lines), detail=detail, is_working=True)


def equal(*terms: sp.Basic | None, note: Prose | str = ()) -> Line:
    """a = b = c, without a term that repeats an earlier one."""
    kept = {in_brief(term): term for term in reversed(terms)}
    first, *rest = (kept[shown] for shown in dict.fromkeys(map(in_brief, terms)))
    return line(first, *(part for term in rest for part in ("=", term)), note=note)


def as_number(value: float) -> sp.Expr:
    """A computed number for a sheet, where a whole one has no decimal point."""
    return sp.Integer(int(value)) if value % 1 == 0 and abs(value) < 1e9 else sp.Float(value)


def listing(items: Sequence[str | sp.Basic | Line | Prose], last: str = "and") -> Prose:
    """a, b and c."""
    return say(f" {last} ".join(filter(None, [", ".join(["{}"] * (len(items) - 1)), "{}" if items else ""])), *items)


def in_brief(part: Any) -> Any:
    """A term as it is shown."""
    if not isinstance(part, sp.Basic):
        return part
    return part.xreplace({name: in_brief(name.args[0]) for name in part.atoms(Named)})


def rewritten(part: Any, change: Callable[[sp.Basic], sp.Basic]) -> Any:
    """A step, or a part of one, with every formula changed."""
    if isinstance(part, Step):
        return replace(part, reason=rewritten(part.reason, change), lines=rewritten(part.lines, change))
    if isinstance(part, Line):
        return Line(rewritten(part.terms, change), part.relations, rewritten(part.note, change))
    if isinstance(part, tuple):
        return tuple(rewritten(each, change) for each in part)
    return change(part) if isinstance(part, sp.Basic) else part


def in_short(step: Step) -> Step:
    """With the names, such as n_j, in place of what they stand for."""
    return rewritten(step, in_brief)
