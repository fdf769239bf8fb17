"""Exercises on a model of several variables, and their solutions."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile

from symgen.record.sheet import Sheet
from symgen.record.steps import Detail, Step, in_short, say
from symgen.runtime.errors import require
from symgen.teach.joint.question import JointQuestion
from symgen.teach.worksheet import Pages, as_working


def pages_of(sheet: Sheet, questions: Sequence[JointQuestion], variants: int, room: float) -> Pages:
    """The solutions are the sheet's own boxes and working."""
    require(variants in (0, 1), "These exercises have no numbers, so there is one variant. Leave out variants.")
    require(0 <= room <= 20, "Ask for 0 to 20 cm of room.")
    model = list(takewhile(lambda block: block.section == sheet.blocks[0].section, sheet.blocks))
    exercises, answers = [], []
    for number, question in enumerate(questions, 1):
        words = say("({}) Find {}.", str(number), question.prompt)
        exercises.append(in_short(Step("Exercises", "exercise", words, detail=Detail.BRIEF, room=room)))
        steps = [block for block in sheet.blocks if isinstance(block, Step) and block.rule == question.rule]
        if question.node is None:  # Its box only names the parts that its section works out.
            sections, rules = {own.section for own in steps}, ["expected"] if question.kind == "bound" else []
            steps = [b for b in sheet.blocks if isinstance(b, Step) and (b.section in sections or b.rule in rules)]
        lines = tuple(line for step in steps for line in step.lines)
        words = say("({}) For {}{}", str(number), question.prompt, ":" if lines else ", see the working.")
        answers.append(in_short(Step("Answers", "answer", words, lines, boxed=bool(lines), detail=Detail.BRIEF)))
    working = map(as_working, sheet.blocks[len(model) :])
    asked = replace(sheet, title=f"{sheet.title}, exercises", blocks=(*model, *exercises))
    return Pages([asked], replace(sheet, title=f"{sheet.title}, solutions", blocks=(*model, *answers, *working)))
