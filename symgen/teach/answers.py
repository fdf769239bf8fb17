"""The verdict on all that a student typed for one question, which may be several statements."""

from contextlib import suppress
from dataclasses import replace

from symgen.teach.chains import judge
from symgen.teach.examiner import Examiner
from symgen.teach.key import wrong
from symgen.teach.labels import labels_of, may_be_defined, may_redefine
from symgen.teach.lines import ASIDE, Lines
from symgen.teach.marker import Marker, unreadable
from symgen.teach.reading.clauses import bracketed, joined
from symgen.teach.reading.markup import unwrapped
from symgen.teach.reading.prose import disputes, without_prose
from symgen.teach.reading.reader import Definition
from symgen.teach.reading.statements import Statement, resolved, statements
from symgen.teach.reading.tree import Unreadable
from symgen.teach.verdict import Verdict, undecided

_UNJUDGED = undecided("The result is right, but not all that stands with it could be judged.")


def check_answer(examiner: Examiner, question: str, typed: str, all_constants: bool) -> Verdict:
    marker, typed = examiner.marker(question), unwrapped(typed)
    lexicon = marker.glossary.lexicon
    try:
        found = statements(without_prose(typed, lexicon).rstrip() or typed, lexicon)
        if not found[1:]:
            return judge(marker, found[0], all_constants)
        return _several(examiner, question, found, all_constants)
    except Unreadable as error:
        return unreadable(error, typed)


def _several(examiner: Examiner, question: str, found: list[Statement], all_constants: bool) -> Verdict:
    """One gives the result. Each of the others defines a name, or is marked as a line of working."""
    marker = examiner.marker(question)
    found = [s for s in found if not _says_nothing(s, marker)] or found[-1:]
    named = [s for s in found if s.sides[1:] and s.sides[0].is_name and s.sides[0].tokens]
    named = [s for s in named if may_be_defined(s.sides[0], marker.glossary, examiner.results)]
    used = [s for s in named if any(other.holds(s.sides[0], but_first=True) for other in found if other is not s)]
    new = [s for s in used if len(s.sides) == 2 and not (s.sides[0].readable() or s.conditions or s.comparison)]
    definitions, equations = _assigned(new, [d for s in found for d in s.definitions], marker)
    # In "mu = xbar, sigma^2 = mean((x - mu)^2)", mu has been given its value.
    values = [(s.sides[0], s.sides[-1].substituted(definitions)) for s in used if s not in new]
    rest = equations + ([s.substituted(definitions) for s in found if s not in new] or found[-1:])

    def judged(statement: Statement) -> Verdict:
        verdict = judge(marker, statement, all_constants)
        if verdict.status != "wrong" or not (others := [v for v in values if v[0].words != statement.sides[0].words]):
            return verdict
        return judge(marker, statement.substituted(resolved(others), but_first=True), all_constants) or verdict

    candidates = [s for s in rest if _names_result(s, marker, examiner)][-1:]
    if not candidates and len(rest) == marker.glossary.lexicon.items:
        return judged(_as_list(rest, marker, examiner))
    final, *earlier = candidates or rest[::-1]
    verdict = judged(final)
    for statement in earlier if not verdict and final.sides[1:] else ():
        with suppress(Unreadable):
            if other := judged(statement):
                final, verdict = statement, other
                break
    objection = _objection(Lines(examiner, question), [s for s in rest if s is not final]) if verdict else None
    return verdict if objection is None else replace(objection, read_as=verdict.read_as)


def _assigned(
    assignments: list[Statement], clauses: list[Definition], marker: Marker
) -> tuple[list[Definition], list[Statement]]:
    """Each name's last meaning, and those such as "S = n p" that are equations in a name which already has one."""
    defined: list[Definition] = []
    equations, glossary = [], marker.glossary
    for statement in assignments:
        known = resolved([*clauses, *defined])
        name, (left, right) = statement.sides[0], (side.substituted(known) for side in statement.sides)
        names = {each for side in (left, right) if (formula := side.readable()) for each in formula.names}
        if left.words != name.words and names & glossary.hats.keys() and not may_redefine(statement, known, glossary):
            equations.append(replace(statement, sides=[left, right], definitions=[]))
        else:
            defined = [*(each for each in defined if each[0].words != name.words), (name, right)]
    return resolved([*defined, *clauses]), equations


def _objection(lines: Lines, others: list[Statement]) -> Verdict | None:
    for statement in others:
        try:
            verdict = lines.statement(statement, [])
        except Unreadable:
            return _UNJUDGED
        if verdict.status == "wrong":
            return wrong("broken_chain", verdict.counterexample, verdict.feedback)
        if not verdict and verdict is not ASIDE:
            return _UNJUDGED
    return None


def _as_list(parts: list[Statement], marker: Marker, examiner: Examiner) -> Statement:
    """The entries of a gradient, or the ends of an interval, each under its own name."""
    order = list(examiner.results)

    def place(part: Statement) -> list[int]:
        labels = labels_of(part.sides[0], marker.glossary, order)
        return [order.index(label) for label in labels if label in order] or [part.sides[0].words.lower()[:2] == "up"]

    values = [[side for side in part.sides[1:] if side.words != "0"] or part.sides for part in sorted(parts, key=place)]
    if any(sides[1:] for sides in values) or any(part.comparison for part in parts):
        raise Unreadable("give each entry as one formula", parts[0].sides[-1].end)
    entries = values[0][0].having(bracketed(joined([[*sides[0].tokens] for sides in values], "_COMMA", ","), "[]"))
    return replace(parts[0], sides=[entries], conditions=[side for part in parts for side in part.conditions])


def _says_nothing(statement: Statement, marker: Marker) -> bool:
    """Whether it is only words, or the name of the result, as at the end of a script."""
    first, *rest = statement.sides
    if rest or statement.conditions or statement.comparison or not first.tokens:
        return False
    if formula := first.readable():
        return marker.is_name(formula)
    words = first.typed[first.tokens[0].at : first.end]
    return bool(first.tokens[1:]) and not (without_prose(words, first.lexicon).strip() or disputes(words))


def _names_result(statement: Statement, marker: Marker, examiner: Examiner) -> bool:
    name, *rest = statement.sides
    if not rest or marker.is_equation:
        return False
    labelled = (examiner.find(label) for label in labels_of(name, marker.glossary, examiner.results))
    if any(other and other.question.answer == marker.question.answer for other in labelled):
        return True
    return bool((formula := name.readable()) and marker.is_name(formula))
