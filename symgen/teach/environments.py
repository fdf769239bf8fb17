"""A sample with everything that a question's names stand for in it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import sympy as sp

from symgen.record.written import Indicator
from symgen.runtime.errors import SymgenError
from symgen.teach.glossary import Glossary, indices_of, name_in
from symgen.teach.samples import ATTEMPTS, Samples, TrialSample, exact
from symgen.verify.evaluate import ROW_COUNT, Values, mp, value_of

ENVS = 9
MOST_THRESHOLDS = 6


def is_finite(value: Any, bits: float = np.inf) -> bool:
    if isinstance(value, mp.mpf):
        return bool(mp.mag(value) < bits)
    if isinstance(value, np.ndarray | list | tuple):
        return all(is_finite(entry, bits) for entry in np.asarray(value, object).flat)
    return isinstance(value, int)


def is_moderate(value: Any) -> bool:
    """The inverse of a singular matrix, or of a rounded zero, comes out huge and not infinite."""
    return is_finite(value, 130)


@dataclass(frozen=True, eq=False)
class Environment:
    glossary: Glossary
    sample: TrialSample
    fitted: Values = field(default_factory=dict)
    """The estimates that have no closed form."""
    changes: Values = field(default_factory=dict)

    def having(self, changes: Values) -> "Environment":
        return Environment(self.glossary, self.sample, self.fitted, {**self.changes, **changes})

    @property
    def count(self) -> int:
        return int(self.sample.values[ROW_COUNT])

    @cached_property
    def values(self) -> dict[str, Any]:
        glossary, write = self.glossary, self.glossary.write
        values = {**self.sample.values, glossary.size: mp.mpf(self.count), **self._multipliers(), **self.changes}
        values |= {capital: values[name] for capital, name in glossary.stacked.items()}
        for column in glossary.model.columns:
            values.setdefault(write.names.marked(column.name, "bar"), values[column.name].sum(axis=0) / self.count)
        values |= {hat: self.fitted.get(name, values[name]) for name, hat in glossary.hats.items()}
        values |= self.changes
        for name, meaning in glossary.question.meanings.items():
            if name_in(name) not in self.changes:
                letters = [*map(str, indices_of(name))]
                values[name_in(name)] = _flat(self._table(meaning, letters, sp.Tuple(meaning, name), values))
        return values | {name: values[name][0] for name in glossary.single}

    @cached_property
    def twin(self) -> "Environment":
        """The same data, under other parameters and multipliers."""
        return self.having(self.sample.others | {name: self.values[name] + 2 for name in self.glossary.multipliers})

    @cached_property
    def at_estimates(self) -> "Environment":
        """With each parameter at its estimate."""
        hats = {hat: self.values[hat] for hat in self.glossary.hats.values()}
        return self.having(hats | {name: hats[hat] for name, hat in self.glossary.hats.items()})

    @cached_property
    def unhatted(self) -> "Environment":
        """With each estimate at its parameter's value, so that a hat says nothing of the data."""
        return self.having({hat: self.values[name] for name, hat in self.glossary.hats.items()})

    @cached_property
    def scrambled(self) -> "Environment":
        """With each parameter and its estimate at one value that the data do not give."""
        hats = {hat: self.values[hat] * mp.mpf("0.87") + mp.mpf("0.043") for hat in self.glossary.hats.values()}
        return self.having(hats | {name: hats[hat] for name, hat in self.glossary.hats.items()})

    @cached_property
    def perturbed(self) -> "Environment":
        """With each continuous value changed in its 30th digit. That tells a tiny result from a rounded zero."""
        values = {**self.sample.values, **self.changes}
        smooth = [v.name for v in self.glossary.model.variables if not v.space.discrete and v.name in values]
        return self.having({name: values[name] * (1 + k * mp.mpf(10) ** -30) for k, name in enumerate(smooth, 1)})

    @cached_property
    def mirrored(self) -> "Environment":
        """For a Lagrangian in which the constraint is added, and not taken away."""
        return self.having({name: -self.values[name] for name in self.glossary.multipliers})

    @cached_property
    def spans(self) -> list[range]:
        """Of the question's free indices."""
        question = self.glossary.question
        within = sp.Tuple(question.name, question.answer, *question.meanings)
        return [self._span(letter, within, self.values) for letter in self.glossary.letters]

    def table(self, written: sp.Basic) -> Any:
        """The value of a written expression, for each value of the question's free indices."""
        return _flat(_tabulated(written, self.glossary.letters, self.spans, self.values))

    def defined(self, name: str, indices: Sequence[int]) -> Any:
        """The value of a count, or of another name that the sheet brings in."""
        if (name, *indices) not in self._defined:
            letters, meaning = self.glossary.definitions[name, len(indices)]
            self._defined[name, *indices] = _flat(
                value_of(meaning, self.values | dict(zip(letters, indices, strict=True)))
            )
        return self._defined[name, *indices]

    @cached_property
    def _defined(self) -> dict[tuple[Any, ...], Any]:
        return {}

    def _table(self, written: sp.Basic, letters: Sequence[str], within: sp.Basic, values: Values) -> Any:
        return _tabulated(written, letters, [self._span(letter, within, values) for letter in letters], values)

    def _span(self, letter: str, within: sp.Basic, values: Values) -> range:
        span = self.glossary.span(letter, within, values)
        if span is None and (sizes := self.glossary.model.sizes):
            return range(1, int(values[sizes[0].name]) + 1)
        return span or range(1, 3)

    def _multipliers(self) -> dict[str, Any]:
        """Near n, as they mostly are, and never equal to it."""
        found = {}
        for k, (name, multiplier) in enumerate(self.glossary.multipliers.items()):
            shape = [int(value_of(index.size, self.sample.values)) for index in getattr(multiplier, "indices", ())]
            found[name] = exact(self.count + 1 + 2 * k + np.arange(np.prod(shape, dtype=int)).reshape(shape))
        return found


def _tabulated(written: sp.Basic, letters: Sequence[str], spans: Sequence[range], values: Values) -> Any:
    if not letters:
        return value_of(written, values)
    cells = [_flat(value_of(written, {**values, **dict(zip(letters, k, strict=True))})) for k in product(*spans)]
    shape = max(map(np.shape, cells))
    return np.array([np.broadcast_to(cell, shape)[()] for cell in cells], object).reshape(*map(len, spans), *shape)


def _flat(value: Any) -> Any:
    """A column as a vector with one axis."""
    return value[:, 0] if np.ndim(value) == 2 and value.shape[1] == 1 else value


def environments_of(glossary: Glossary, samples: Samples) -> list[Environment]:
    """Those in which the question has an answer."""
    found = []
    for k in range(ATTEMPTS):
        if (sample := samples[k]) and (env := environment_of(glossary, samples, sample)):
            found.append(env)
        if len(found) == ENVS:
            break
    far = [sample for threshold in _thresholds(glossary) for sample in samples.around(threshold)]
    return found + list(
        filter(None, (environment_of(glossary, samples, sample) for sample in far + samples.from_model))
    )


def _thresholds(glossary: Glossary) -> list[float]:
    """The numbers at which the answer may change its form, if the usual samples do not reach them."""
    question = glossary.question
    formulas = sp.Tuple(
        question.answer, *question.meanings.values(), *(d.meaning for d in glossary.definitions.values())
    )
    tests = formulas.atoms(sp.Abs, sp.Max, sp.Min, sp.sign, sp.Le, sp.Lt, sp.Ge, sp.Gt, Indicator)
    sizes = {abs(float(number)) for test in tests for number in test.atoms(sp.Number) if number.is_finite}
    return [sign * size for size in sorted(sizes)[-MOST_THRESHOLDS:] if size > 2 for sign in (1, -1)]


def environment_of(glossary: Glossary, samples: Samples, sample: TrialSample) -> Environment | None:
    question, model = glossary.question, glossary.model
    try:
        fitted = {name: exact(value) for name, value in (question.fit(sample.values) if question.fit else {}).items()}
    except (SymgenError, np.linalg.LinAlgError):
        return None
    is_equation = isinstance(question.answer, sp.Eq)
    # Where there is no formula for an estimate, the others are given in terms of it, with or without its hat.
    env = Environment(glossary, sample, fitted, {} if is_equation else fitted)
    if glossary.used & glossary.multipliers.keys():
        constrained = {variable.name for constraint in model.constraints for variable in constraint.variables}
        env = env.having({name: env.values[name] * mp.mpf("0.9") for name in constrained})
    is_estimated = is_equation or glossary.estimated or glossary.used & {*glossary.hats.values()}
    if is_estimated and not _has_estimates(env, samples):
        return None
    if question.hats_optional:
        others = {name: hat for name, hat in glossary.hats.items() if hat not in glossary.estimated}
        env = env.having({name: env.values[hat] for name, hat in others.items()})
    sides = question.answer.args if is_equation else [question.answer]
    return env if all(_has_value(env, side) for side in sides) else None


def _has_value(env: Environment, written: sp.Basic) -> bool:
    """A huge number is a true one if its first digits do not move with the data's last."""
    if is_moderate(value := env.table(written)):
        return True
    is_scalar = not np.ndim(value) and not any(variable.shape for variable in env.glossary.model.variables)
    return is_scalar and is_finite(value) and bool(abs(env.perturbed.table(written) / value - 1) < 1e-3)


def _has_estimates(env: Environment, samples: Samples) -> bool:
    estimates, params = env.at_estimates.values, env.glossary.model.params
    if not all(is_moderate(estimates[variable.name]) for variable in params):
        return False
    alike = [v for v in params if np.shape(estimates[v.name]) == np.shape(env.sample.values[v.name])]
    return bool(env.fitted) or samples.points.allows(alike, estimates)
