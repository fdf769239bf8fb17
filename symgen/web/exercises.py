"""A derivation's exercises, as its worksheet asks them, with their hints."""

import re
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any

import sympy as sp

from symgen.derive.derivation import Derivation
from symgen.record.sheet import Sheet
from symgen.record.steps import Detail, Prose, Step
from symgen.sheets.alphabet import LETTER_NAMES
from symgen.sheets.document import DocumentPart, written
from symgen.sheets.names import DisplayNames
from symgen.sheets.options import Options
from symgen.sheets.tree import Node
from symgen.sheets.writers.html_page import HtmlPage
from symgen.teach.reading import tree as reading
from symgen.web.hints import hints_of
from symgen.web.reading import ReadingSetter


@dataclass(frozen=True)
class Practice:
    """What the exercises of one derivation share."""

    derivation: Derivation
    setting: Sheet
    """The model, and the names that the answers use."""
    options: Options
    arrays: frozenset[str]
    """The names that are shown in bold."""


@dataclass(frozen=True)
class Exercise:
    practice: Practice
    question: str
    prompt: str
    hints: Sequence[str]
    """As HTML, like the prompt."""

    @property
    def derivation(self) -> Derivation:
        return self.practice.derivation

    @property
    def names(self) -> Mapping[str, str]:
        return self.practice.options.display_names(self.practice.setting.vocabulary.size)

    def laid_out(self, answer: reading.Node) -> Node:
        own = self.practice
        return ReadingSetter(DisplayNames(own.setting.vocabulary, own.options), own.arrays, own.options.log).layout(
            answer
        )


def exercises_of(derivation: Derivation, part: DocumentPart) -> list[Exercise]:
    if not (questions := derivation.exercises):
        return []
    options = replace(part.options, title=part.title, numbered=False, template=None, fragment=False)
    asked, solved = derivation.exercise_sheets({"names": options.names, "sample_size": options.sample_size})
    prompts = [block for block in asked.blocks if isinstance(block, Step) and block.rule == "exercise"]
    answers = [block for block in solved.blocks if isinstance(block, Step) and block.rule == "answer"]
    results = {answer.lines[0].terms[0] for answer in answers if answer.lines}
    opening = takewhile(lambda block: block is not prompts[0], asked.blocks)
    setting = replace(asked, blocks=tuple(filter(None, (_without(results, block) for block in opening))))
    after = solved.blocks[solved.blocks.index(answers[-1]) + 1 :]
    detail = max(Detail[options.detail.upper()], Detail.NORMAL)
    steps = [block for block in after if isinstance(block, Step) and block.detail <= detail]
    terms = [term for step in (*steps, *answers) for own in step.lines for term in own.terms if term is not None]
    arrays = frozenset(matrix.name for term in terms for matrix in term.atoms(sp.MatrixSymbol))
    practice = Practice(derivation, setting, options, arrays)
    hints = hints_of(steps, {name: answer.lines for name, answer in zip(questions, answers, strict=True)})

    def html(step: Step) -> str:
        return written(step, solved.vocabulary, HtmlPage(), options)

    return [
        Exercise(
            practice,
            name,
            html(Step("", "exercise", _unnumbered(prompt.reason), prompt.lines)),
            [*map(html, hints[name])],
        )
        for name, prompt in zip(questions, prompts, strict=True)
    ]


def keys_for(exercises: Sequence[Exercise]) -> list[str]:
    """What a phone's keyboard makes hard to type."""
    shown = "".join(hint for exercise in exercises for hint in exercise.hints)
    letters = dict.fromkeys(letter for letter in re.findall("<mi>(.)</mi>", shown) if letter in LETTER_NAMES)
    return [*"^_()/−+=", "∑", *list(letters)[:7]]


def _without(results: Container[Any], block: Any) -> Any:
    """A name that an exercise asks for is not defined beforehand."""
    if not isinstance(block, Step) or block.rule != "names":
        return block
    lines = tuple(own for own in block.lines if own.terms[0] not in results)
    return replace(block, lines=lines) if lines else None


def _unnumbered(prompt: Prose) -> Prose:
    words = [part for part in takewhile(lambda part: isinstance(part, str), prompt) if isinstance(part, str)]
    return (re.sub(r"^\(\d+\) ", "", "".join(words)), *prompt[len(words) :])
