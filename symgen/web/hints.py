"""The steps of a sheet that lead to one exercise's result, a little at a time."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

import sympy as sp

from symgen.record.steps import Line, Prose, Step

Chain = tuple[Line, ...]
"""A line, with those that continue it."""
LEAD_IN, RESULT_LEAD_IN = 15, 45
"""The characters of a reason that says too little to be a hint, before a line of working and before a box."""


def hints_of(steps: Sequence[Step], results: Mapping[str, Chain]) -> dict[str, list[Step]]:
    """By question. Each starts after an earlier result, says what to do before it shows that, and ends in a box."""
    ends = {question: _end(steps, question, lines) for question, lines in results.items()}
    hints: dict[str, list[Step]] = {}
    for question, result in results.items():
        if (end := ends[question]) is None:
            hints[question] = [_boxed(result)]
            continue
        earlier = [place for other in hints if (place := ends[other]) is not None and place < end]
        *leading, last = _leading(steps, max(earlier, default=-1), end)
        beside = {own.terms[0] for other in results if ends[other] == end for own in results[other]}
        others = beside - {own.terms[0] for own in result}
        lines = tuple(own for chain in _chains(last.lines) if chain[0].terms[0] not in others for own in chain)
        hints[question] = [*_unfolded(leading, replace(last, lines=lines), result)]
    return hints


def _end(steps: Sequence[Step], question: str, result: Chain) -> int | None:
    """The place of the step that reaches the result, by the surest sign of it."""

    def where(test: Callable[[Step], object]) -> list[int]:
        return [place for place, step in enumerate(steps) if test(step)]

    def states(step: Step, *terms: sp.Basic | None) -> bool:
        return any({*terms} <= {term for own in chain for term in own.terms} for chain in _chains(step.lines))

    def holds(step: Step) -> bool:
        return any(term.has(name) for own in step.lines for term in own.terms if term is not None)

    ruled = where(lambda step: step.rule in (question, question.partition(":")[0]))
    if not result:
        return max(ruled, default=None)
    name, value = _chains(result)[-1][0].terms[0], result[-1].terms[-1]
    if exact := where(lambda step: result[-1] in step.lines or states(step, name, value)):
        return exact[0]
    if boxed := where(lambda step: step.boxed and states(step, name)):
        return boxed[0]
    if named := where(lambda step: states(step, name)):
        section = steps[named[0]].section
        return where(lambda step: step.section == section and (step.boxed or states(step, name)))[-1]
    return next(iter(ruled or where(lambda step: step.boxed and (states(step, value) or holds(step)))), None)


def _leading(steps: Sequence[Step], previous: int, end: int) -> Sequence[Step]:
    """Without the remarks that close the section of the previous result, unless they are all the working there is."""
    between = steps[previous + 1 : end + 1]
    if previous < 0 or steps[previous].section == steps[end].section:
        return between
    own = [step for step in between if step.section != steps[previous].section]
    return own if own[1:] or steps[previous].boxed or not steps[end].boxed else between


def _unfolded(leading: Sequence[Step], last: Step, result: Chain) -> Iterator[Step]:
    """The last moves come a line at a time."""
    working = [step for step in leading if not (step.boxed and {*step.lines} <= {*result})]
    for step in working:
        yield from _moves(step, step.lines, is_split=step is working[-1] and last.boxed)
    if last.boxed or not result:
        if len(working) == len(leading) and _length(last.reason) > RESULT_LEAD_IN:
            yield from _moves(last, (), False)
    else:
        yield from _moves(last, [*_short_of(result[-1], last.lines)], is_split=True)
    shown = {own for step in working for own in step.lines}
    yield _boxed(tuple(own for own in result if own not in shown) or result or last.lines)


def _short_of(result: Line, lines: Sequence[Line]) -> Iterator[Line]:
    """Up to the term that gives the result."""
    formula = result.terms[0] if result.terms[-1] == 0 else result.terms[-1]
    for own in lines:
        if formula in own.terms:
            if (place := own.terms.index(formula)) > 1:
                yield Line(own.terms[:place], own.relations[: place - 1])
            return
        yield own


def _moves(step: Step, lines: Sequence[Line], is_split: bool) -> Iterator[Step]:
    """A reason comes alone, unless it is no more than "Therefore"."""
    groups = [(own,) for own in lines] if is_split or not lines else [tuple(lines)]
    is_alone = _length(step.reason) > LEAD_IN or bool(step.reason and not step.lines)
    if is_alone:
        yield Step("", "hint", _finished(step))
    for place, group in enumerate(groups):
        yield Step("", "hint", () if place or is_alone else step.reason, group)


def _boxed(lines: Chain) -> Step:
    return Step("", "hint", ("The result is",) if lines else ("See the worked sheet.",), lines, boxed=True)


def _length(reason: Prose) -> int:
    return sum(len(part) for part in reason if isinstance(part, str))


def _finished(step: Step) -> Prose:
    """Words that lead into a formula end in dots, since it comes with the next hint."""
    *first, last = step.reason
    if not step.lines or (isinstance(last, str) and last.endswith(".")):
        return step.reason
    if isinstance(last, str) and last.endswith(":"):
        return (*first, last[:-1] + ".")
    return (*step.reason, " …")


def _chains(lines: Sequence[Line]) -> list[Chain]:
    chains: list[Chain] = []
    for own in lines:
        chains.append((*chains.pop(), own) if chains and own.terms[0] is None else (own,))
    return chains
