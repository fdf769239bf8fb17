"""Whether a working reaches its result, and which of its lines earn credit on the way."""

import re
from collections.abc import Hashable, Iterable
from contextlib import suppress
from functools import cached_property

from symgen.runtime.errors import listed
from symgen.teach.chains import UNSOLVED, judge
from symgen.teach.examiner import Examiner
from symgen.teach.glossary import name_in
from symgen.teach.key import wrong
from symgen.teach.operations import Misfit
from symgen.teach.reading.statements import Statement
from symgen.teach.reading.tree import Node, Unreadable, bare
from symgen.teach.verdict import Verdict

_STAGES = ("likelihood", "log_likelihood", "lagrangian", "gradient", "stationarity")
"""The results on the way to an estimate, in their order."""
_ON_THE_WAY = (*_STAGES, "hessian", "multiplier", "prior", "log_posterior", "marginal", "conditional")
_ENDS = (
    ("information", "sample_information"),
    ("divergence",),
    ("discriminant", "posterior"),
    ("posterior", "update"),
    ("conditional_mean",),
    ("estimate",),
)
"""What a whole derivation may end in. The first group that it has counts."""


class PartialCredit:
    def __init__(self, examiner: Examiner, question: str | None) -> None:
        self._examiner, self._question = examiner, question
        self._reached: dict[str, set[str]] = {}
        """Each result, and the unknowns that it was given in terms of."""
        self._seen: set[Hashable] = set()
        self._unsolved: set[str] = set()

    def earns(self, statement: Statement, form: Hashable, about: str, needs: set[str] | None, is_true: bool) -> bool:
        """Whether a statement is new, and bears on the result. `needs` is None unless it gives `about` as a formula."""
        is_new, was_done, before = form not in self._seen, self._is_done, len(self._complete)
        is_final = needs == set() and about not in self._seen
        self._seen |= {form, about} if is_final else {form}
        if is_true and needs is not None and about:
            self._reached[about] = min(self._reached.get(about, needs), needs, key=len)
        for goal in self._judged_whole - self._complete if is_true else ():
            with suppress(Unreadable, Misfit):
                marker = self._examiner.marker(goal)
                if verdict := judge(marker, statement.under(marker.glossary.lexicon)):
                    self._reached[goal] = set()
                elif verdict.feedback == UNSOLVED.feedback and not marker.is_elementary:
                    self._unsolved.add(goal)
        if self._is_done and not was_done:
            return True
        is_further = is_final or len(self._complete) > before
        if was_done and not (is_further and any(about in goals for goals in self._goals)):
            # What may still come is the check that it is a maximum, and a simpler form of a function.
            is_goal = any(about in goals for goals in self._goals) and not about.startswith("estimate")
            return is_new and (is_goal or about.startswith("hessian")) and self._bears_on(about)
        return (is_new or is_further) and form is not None and self._bears_on(about)

    @property
    def shortfall(self) -> Verdict | None:
        """None if the working has reached its result."""
        if self._is_done:
            return None
        if self._complete | self._unsolved >= {*self._goals[0]}:
            return UNSOLVED
        missing = listed([goal for goal in self._goals[0] if goal not in self._complete])
        found = sorted(name for name in self._complete if name.partition(":")[0] not in _ON_THE_WAY)
        if found and self._question is None:
            return Verdict("undecided", f"It reaches {listed(found)}, but not {missing}. Is that all that was asked?")
        return wrong("unfinished", more=f"It does not give {missing}.")

    @cached_property
    def _goals(self) -> list[list[str]]:
        """Any one of these lists will do."""
        if self._question:
            # A parameter and a power of it are found together.
            plain = re.sub(r"^(estimate:\w+)\^2$", r"\1", self._question)
            return [[self._question], [plain]]
        results = self._examiner.results
        kinds = next((group for group in _ENDS if any(name.partition(":")[0] == group[0] for name in results)), ())
        parts = [[name for name in results if name.startswith(f"{kind}:") and "," not in name] for kind in kinds]
        return [[kind] for kind in kinds if kind in results] + [*filter(None, parts)] or [[list(results)[-1]]]

    @cached_property
    def _judged_whole(self) -> set[str]:
        """The goals that only their own marker can recognise."""
        markers = {goal: self._examiner.marker(goal) for goal in self._goals[0] if goal.startswith("estimate")}
        implicit = {goal for goal, marker in markers.items() if marker.is_equation or not marker.is_elementary}
        return {self._question} if self._question else implicit

    @property
    def _complete(self) -> set[str]:
        """The results that need no unknown, or only those that have been found."""
        found: set[str] = set()
        for _ in self._reached:
            found = {name for name, needs in self._reached.items() if all(f"estimate:{n}" in found for n in needs)}
        return found

    @property
    def _is_done(self) -> bool:
        complete = self._complete
        return any(complete.issuperset(goals) for goals in self._goals)

    def _bears_on(self, about: str) -> bool:
        """What comes later than the asked result does not, nor does a parameter that it has no need of."""
        if self._question is None or not about:
            return True
        glossary, (kind, _, subject) = self._examiner.marker(self._question).glossary, about.partition(":")
        if glossary.kind in _STAGES and kind not in _STAGES[: _STAGES.index(glossary.kind) + 1]:
            return False
        own = self._question.partition(":")[2].partition("^")[0].strip()
        if subject not in glossary.hats or own not in glossary.hats or subject == own:
            return True
        solved = [*map(name_in, glossary.question.meanings), *glossary.hats.values()]
        return glossary.kind not in _STAGES and solved.index(glossary.hats[subject]) < solved.index(glossary.hats[own])


def form_of(trees: Iterable[Node]) -> Hashable:
    """The same for lines that differ only in order, brackets, hats, signs, or numbers that are added or multiplied."""
    return frozenset(map(_outline, trees)) - {()}


def _outline(node: Node) -> Hashable:
    node = bare(node)
    if node.kind == "number":
        return ()
    if node.kind in ("hat", "neg") or node.kind == "div" and not _outline(node.args[1]):
        return _outline(node.args[0])
    if node.kind not in ("add", "mul"):
        parts = tuple(_outline(arg) or arg.text for arg in node.args if arg.kind not in ("range", "letter"))
        return parts[0] if node.kind == "sub" and len(parts) == 1 else (node.kind, node.text, parts)
    terms: list[Hashable] = []
    for part in filter(None, map(_outline, node.args)):
        terms += part[1] if isinstance(part, tuple) and part[0] == node.kind else [part]
    return (node.kind, tuple(sorted(terms, key=str))) if terms[1:] else next(iter(terms), ())
