"""A student's own Python function, tried on the same samples as a typed answer."""

import inspect
import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from symgen.runtime.errors import SymgenError, listed
from symgen.teach.comparing import floats
from symgen.teach.environments import Environment
from symgen.teach.glossary import Glossary, names_in
from symgen.teach.key import Answer, Key, wrong
from symgen.teach.marker import Marker
from symgen.teach.samples import exact
from symgen.teach.verdict import Verdict

TOLERANCE = 1e-8
SEARCH_TOLERANCE = 1e-4
"""Where the student's function must search for the estimate."""


class _Raised(Exception):
    def __init__(self, env: Environment, error: BaseException) -> None:
        self.env, self.error = env, error


def check_function(marker: Marker, function: Callable[..., Any], all_constants: bool) -> Verdict:
    if not callable(function):
        raise SymgenError(f"check_function takes a function, not {type(function).__name__}. For text, use check.")
    question, glossary = marker.question, marker.glossary
    is_estimate = bool(glossary.estimated)
    if marker.is_equation and is_estimate:
        marker = Marker("estimate", replace(question, answer=question.name), marker.samples, glossary.shown)
    if marker.undecided is not None:
        return marker.undecided
    call, key = _Call(function, marker.glossary, is_estimate), marker.key
    tolerance = SEARCH_TOLERANCE if marker.question.fit else TOLERANCE
    try:
        if marker.is_equation:
            return marker.equation.judge(lambda env: (call(env), 0), set(), 1e-6)
        answer = Answer(call)
        verdict = key.judge(answer, all_constants, tolerance)
        return key.diagnose(answer, call.names, tolerance) if verdict is None else verdict
    except _Raised as raised:
        return _blamed(key, raised, call.names)


def _blamed(key: Key, raised: _Raised, names: list[str]) -> Verdict:
    expected = 0 if key.question.answer.is_Relational else key.right(raised.env)
    example = key.counterexample(raised.env, None, expected, names)
    return wrong("raised", example, f"{type(raised.error).__name__}: {str(raised.error).rstrip('.')}.")


class _Call:
    """Arguments go by name where the function's names are the question's, and the rest in order."""

    def __init__(self, function: Callable[..., Any], glossary: Glossary, is_estimate: bool) -> None:
        self._function, self._glossary, model = function, glossary, glossary.model
        self._signature = inspect.signature(function)
        is_needed = not is_estimate and not glossary.used.isdisjoint(glossary.hats)
        data = [v.name for v in model.data] if any(v.name in glossary.used or is_estimate for v in model.data) else []
        self._parameters = [v.name for v in model.params] if is_needed else []
        others = [name for name in (*(v.name for v in model.known), *glossary.multipliers) if name in glossary.used]
        if not data and glossary.size in glossary.used and len(self._signature.parameters) > len(self._parameters):
            data = [] if glossary.size in self._signature.parameters else [v.name for v in model.data]
        self.names = [*data, *(v.name for v in model.given), *self._parameters, *others]
        self._sources = self._matched(data)

    def _matched(self, data: list[str]) -> dict[str, list[str]]:
        """The variables for each argument. Several in one argument are packed in an array."""
        glossary, arguments = self._glossary, self._signature.parameters.values()
        plain = [a for a in arguments if a.kind not in (a.VAR_POSITIONAL, a.VAR_KEYWORD)]
        offered = {
            *self.names,
            glossary.size,
            *(v.name for v in glossary.model.variables if v.name not in glossary.hats),
        }
        spelled = {a.name: glossary.lexicon.names.get(a.name.rstrip("_"), "") for a in plain}
        sources = {a: [name] for a, typed in spelled.items() if (name := glossary.stacked.get(typed, typed)) in offered}
        for words, group in ((("data", "sample"), data), (("params", "parameters", "theta"), self._parameters)):
            is_free = group and not any([name] in sources.values() for name in group)
            sources |= {a.name: group for a in plain if is_free and a.name in words and a.name not in sources}
        left = [name for name in self.names if not any(name in group for group in sources.values())]
        unmatched = [a.name for a in plain if a.name not in sources and a.default is a.empty]
        groups = [[name] for name in left]
        has_keywords = any(a.kind == a.VAR_KEYWORD for a in arguments)
        for group in (data, [] if has_keywords else self._parameters):
            if len(groups) > len(unmatched) and group and all([name] in groups for name in group):
                start = groups.index(group[:1])
                groups[start : start + len(group)] = [group]
        if len(unmatched) > len(groups):
            raise SymgenError(
                f"The function's argument {unmatched[-1]} has no value. It may take {listed(self.names)}, by these "
                "names or in this order."
            )
        sources |= dict(zip(unmatched, groups, strict=False))
        return sources | ({group[0]: group for group in groups[len(unmatched) :]} if has_keywords else {})

    def __call__(self, env: Environment) -> Any:
        values = {argument: self._packed(names, env) for argument, names in self._sources.items()}
        arguments = self._signature.parameters.values()
        in_order = [values.pop(a.name) for a in arguments if a.kind == a.POSITIONAL_ONLY and a.name in values]
        try:
            with warnings.catch_warnings(), np.errstate(all="ignore"):
                warnings.simplefilter("ignore")
                result = self._function(*in_order, **values)
            return exact(np.asarray(self._chosen(result), float))
        except Exception as error:
            raise _Raised(env, error) from error

    def _chosen(self, result: Any) -> Any:
        """One function may give every parameter's result, by name."""
        if result is None:
            raise TypeError("it returned None")
        if not isinstance(result, Mapping):
            return np.concatenate([*map(np.ravel, result)]) if isinstance(result, tuple) else result
        glossary = self._glossary
        asked = names_in(glossary.question.name)
        names = [name for name, hat in glossary.hats.items() if asked & {name, hat}] or list(glossary.hats)
        return self._chosen(tuple(result[name] for name in names)) if names[1:] else result[names[0]]

    def _packed(self, names: list[str], env: Environment) -> Any:
        values = [self._value(name, env) for name in names]
        if len(values) == 1:
            return values[0]
        return np.concatenate([*map(np.ravel, values)]) if names == self._parameters else np.column_stack(values)

    def _value(self, name: str, env: Environment) -> Any:
        """Labels count from 0, as they index arrays."""
        space = next((v.space for v in self._glossary.model.variables if v.name == name), None)
        value = np.array(floats(env.values[name]))
        is_whole = space is None and name == self._glossary.size or space and space.step == 1
        value = value.astype(int) - bool(space and space.categorical) if is_whole else value
        return value if np.ndim(value) else value.item()
