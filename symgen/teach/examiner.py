"""A derivation's questions by name, each with a marker that is made once."""

from collections.abc import Callable, Iterable, Mapping

import sympy as sp

from symgen.model.spelling import suggestion
from symgen.record.question import Question
from symgen.record.writer import Writer
from symgen.runtime.errors import SymgenError, listed
from symgen.teach.marker import Marker
from symgen.teach.samples import Samples
from symgen.teach.subject import subject_of


class Examiner:
    def __init__(
        self,
        results: Mapping[str, Question],
        result_for: Callable[[str, sp.Expr], Question | None],
        parameters: Mapping[str, sp.Expr],
        shown: Mapping[str, str],
    ) -> None:
        self.results, self.shown = results, shown
        self._result_for, self._parameters = result_for, parameters
        self._choices = listed(list(results), "or")
        self._markers: dict[str, Marker] = {}
        self._samples: dict[Writer, Samples] = {}

    def marker(self, name: str) -> Marker:
        if not isinstance(name, str):
            raise SymgenError(f"A question is named by a string, not {name!r}. Ask for {self._choices}.")
        if name not in self._markers:
            kind, _, subject = (part.strip() for part in name.partition(":"))
            kind = kind.lower().replace("-", "_").replace(" ", "_")
            question = self._question(kind, subject)
            if question.write not in self._samples:
                self._samples[question.write] = Samples(question.write.model)
            self._markers[name] = Marker(kind, question, self._samples[question.write], self.shown)
        return self._markers[name]

    def find(self, name: str) -> Marker | None:
        try:
            return self.marker(name)
        except SymgenError:
            return None

    def formula_markers(self, names: Iterable[str]) -> dict[str, Marker]:
        """Those of the names that have a formula to compare with."""
        return {n: m for n in names if (m := self.find(n)) and not m.is_equation and m.undecided is None}

    def _question(self, kind: str, subject: str) -> Question:
        name = f"{kind}:{subject}" if subject else kind
        alike = [listed for listed in self.results if listed.startswith(f"{kind}:")]
        if name in self.results or len(alike) == 1 and not subject:
            return self.results[name if name in self.results else alike[0]]
        if subject and (alike or kind in self.results):
            function = subject_of(subject, self._parameters, self.shown)
            if function.is_Symbol and f"{kind}:{function}" in self.results:
                return self.results[f"{kind}:{function}"]
            if function.free_symbols and (question := self._result_for(kind, function)):
                return question
        hint = suggestion(name, self.results, likeness=0.8)
        raise SymgenError(f"There is no question {name!r}.{hint} Ask for {self._choices}.")
