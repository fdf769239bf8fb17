"""One record for each result, from which come its boxed line, its question, its function and its check."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, islice
from typing import Any

import numpy as np
import sympy as sp

from symgen.algebra.nodes import Statistic, holds, varies
from symgen.codegen.bundle import kernel_source
from symgen.codegen.compiled import CompiledEstimator
from symgen.codegen.formula import compile_formula
from symgen.codegen.module import density_module
from symgen.derive.derivation import Derivation
from symgen.record.question import Question
from symgen.record.steps import Line, Prose, Step, line, result_step
from symgen.record.writer import Hats, Writer, in_full
from symgen.runtime.data.checks import check_block
from symgen.runtime.data.reading import read
from symgen.runtime.data.rows import Block
from symgen.runtime.errors import SymgenError, listed, require
from symgen.runtime.names import by_declared_name, with_declared_names
from symgen.verify.boxes import Reference, checked, with_working_checked


@dataclass(frozen=True)
class Result:
    key: str
    """Its name for `check` and `lambdify`."""
    prompt: Prose
    name: sp.Basic
    """The left-hand side on the sheet."""
    value: sp.Basic | None
    """In the engine's symbols, or a Tuple of such. None where there is no closed form."""
    reference: Callable[[Reference], Any]
    """Its value on a trial, found without that formula."""
    hats: Hats = ()
    working: tuple[sp.Basic, ...] = ()
    """Equal forms that the sheet shows on the way."""
    shown: sp.Basic | None = None
    """The value as the sheet writes it, if that is not the writer's own way."""
    function: Callable[..., Any] | None = None
    """By default, the compiled value."""
    marking: Mapping[str, Any] = field(default_factory=dict)
    """Further fields of its Question."""


class Results:
    """The results of one derivation. `n` is the sample size in the engine's expressions."""

    def __init__(self, write: Writer) -> None:
        self.write, self.n = write, sp.Symbol(write.n.name, positive=True)
        self.meanings: dict[sp.Basic, sp.Basic] = {}
        """What the names in the answers stand for."""
        self.by_key: dict[str, Result] = {}

    def written(self, expr: sp.Basic, hats: Hats = ()) -> sp.Basic:
        if isinstance(expr, sp.Tuple):
            return sp.Tuple(*(self.written(part, hats) for part in expr))
        return self.write.mean(expr, hats, bars=True).xreplace({sp.Symbol(self.n.name): self.write.n})

    def answer(self, key: str) -> sp.Basic | None:
        result = self.by_key.get(key)
        if result is None or result.shown is not None:
            return result and result.shown
        return None if result.value is None else self.written(result.value, result.hats)

    def line(self, result: Result, note: Prose = ()) -> Line:
        """It also records the result."""
        self.by_key[result.key] = result
        forms = dict.fromkeys(form for form in (*result.working, self.answer(result.key)) if form is not None)
        return line(result.name, *(part for form in forms for part in ("=", form)), note=note)

    def box(self, section: str, reason: Prose | str, *results: Result) -> Step:
        return result_step(section, results[0].key.partition(":")[0], reason, map(self.line, results))

    def checked(self, steps: Sequence[Step], trials: Iterable[Reference]) -> tuple[Step, ...]:
        references = map(self.with_references, trials)
        first = list(islice(references, 1))
        return with_working_checked(checked(steps, self.write, chain(first, references)), self.write, first)

    def question(self, key: str) -> Question:
        result = self.by_key[key]
        options = {"meanings": self.meanings, **result.marking}
        return Question(self.write, result.prompt, result.name, self.answer(key), **options)

    def function(self, question: str) -> Callable[..., Any]:
        key = with_declared_names(question, self.write.family.params).replace(" ", "")
        usable = {k: result for k, result in self.by_key.items() if result.function or result.value is not None}
        require(key in usable, f"There is no result {question!r}. Ask for {listed(list(usable), 'or')}.")
        return usable[key].function or self.compiled(usable[key].value)

    def compiled(self, value: sp.Basic) -> Callable[..., Any]:
        """A function of `(data, **values)`. Without data, pass the sample size by its name."""
        model, kernels = self.write.model, self.estimator.kernels
        parts = list(value) if isinstance(value, sp.Tuple) else [value]
        asked = [parameter for parameter in model.parameters if holds(value, [parameter])]
        inner = sp.Tuple(*(statistic.body for statistic in value.atoms(Statistic)))
        needs_data = holds(inner, [variable.symbol for variable in model.data])
        arguments = [self.n, *asked, *(variable.symbol for variable in model.known + model.sizes)]
        columns = model.columns if needs_data else model.given
        formula, names = compile_formula(model, parts, arguments, columns=columns), [p.name for p in asked]

        @np.errstate(all="ignore")
        def function(data: Any = None, /, *, weights: Any = None, values: Any = None, **named: Any) -> Any:
            named = by_declared_name(kernels.layouts, values, named)
            n, wanted = named.pop(self.n.name, None), {k: v for k, v in named.items() if k not in kernels.params}
            wanted |= {name: named[name] for name in names if name in named}
            require(data is not None or not needs_data, "This result is a function of the data. Pass them first.")
            sample = read(kernels, data, weights, wanted, names)

            def counted(block: Block) -> float:
                if data is not None:
                    ranges = kernels.widest_support(*block.columns, *sample.constants)
                    check_block(kernels, sample, block, ranges, kernels.columns)
                return block.total

            if data is not None or varies(inner):
                n = sample.rows.reduce(counted, np.add)
            require(n or not (value.has(self.n) or needs_data), f"Pass some data, or {self.n.name}=.")
            rows = sample.rows if needs_data or not model.given else read(kernels, None, weights, wanted, names).rows
            found = formula(rows, float(n or 1), *sample.params, *sample.constants)
            return np.array(found, float) if isinstance(value, sp.Tuple) else found[0]

        return function

    @cached_property
    def estimator(self) -> CompiledEstimator:
        """It has the density and the spaces, and fits nothing."""
        return CompiledEstimator(kernel_source(density_module(self.write.model, self.write.family.name or "Family")))

    def with_references(self, trial: Reference) -> Reference:
        values = dict(trial)
        for result in self.by_key.values():
            if (found := result.reference(trial)) is not None:
                values[result.name] = found
                values |= {result.name.name: found} if result.name.is_Symbol else {}
        return values


class DerivationOfResults(Derivation):
    """A verb that records each result once, in `results`."""

    results: Results

    def lambdify(self, question: str) -> Callable[..., Any]:
        """A result as a function of `(data, **values)`."""
        return self.results.function(question)

    def _answer_key(self) -> Mapping[str, Question]:
        results = self.results
        return {key: results.question(key) for key in results.by_key if results.answer(key) is not None}

    def _formula(self, key: str) -> sp.Basic:
        """In the user's symbols, with every name spelt out."""
        if (answer := self.results.answer(key)) is None:
            raise SymgenError(f"No closed form was found for {key!r}. lambdify({key!r}) computes it, where it exists.")
        bars = {definition.terms[0]: definition.terms[-1] for definition in self._write.bars.values()}
        for name, meaning in reversed([*bars.items(), *self.results.meanings.items()]):
            answer = answer.xreplace({name: meaning})
        return in_full(answer)
