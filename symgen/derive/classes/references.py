"""Reference values for the boxes of `classifier`, `mixture` and `hmm`, with two classes.

Probabilities of hidden labels come from a sum over every labelling, with the density as the user wrote it. Estimates
come from the compiled estimator, which shares no formula with the sheet's weighted sums.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice, product
from typing import Any

import numpy as np
import sympy as sp

from symgen.derive.classes.boundary import LABELS
from symgen.derive.classes.chain_steps import ChainSteps
from symgen.derive.classes.decision_steps import DecisionSteps
from symgen.derive.classes.em_steps import EmSteps
from symgen.derive.classes.notation import ClassNotation
from symgen.record.written import Probability, Words
from symgen.runtime.errors import SymgenError
from symgen.verify.boxes import Reference
from symgen.verify.checker import Trial
from symgen.verify.classes import class_pairs
from symgen.verify.evaluate import Values, value_of

MOST_ROWS = 16
"""Of a chain, whose paths are summed one by one."""
PROPORTIONS = np.array([0.4, 0.6])
TRANSITIONS = np.array([[0.7, 0.3], [0.45, 0.55]])


class _Sample:
    """A trial sample, and two members that differ in the parameters that are not shared."""

    def __init__(self, notation: ClassNotation, trial: Trial, members: list[dict[str, Any]]) -> None:
        classes, model, self._notation = notation.classes, notation.classes.model, notation
        self.count, self.densities = (
            len(trial.rows),
            np.array(
                [
                    [classes.whole.checker.log_likelihood(param_values, [row]) for param_values in members]
                    for row in trial.rows
                ],
                float,
            ),
        )
        self.densities = np.exp(self.densities)
        self.params = {v.name: trial.constants[v.name] for v in model.params}
        self.params |= {
            v.name: np.array([param_values[v.name] for param_values in members]) for v in classes.own_variables
        }
        hyperparameters = {
            v.name: _hyperparameter(stage, v.name, trial)
            for stage in classes.with_prior
            for v in stage.inference.joint.hyperparameters
        }
        self.values: Reference = (
            trial.values | hyperparameters | {notation.write.n.name: self.count, notation.count.name: 2}
        )
        self.data = {variable.name: self.values[variable.name] for variable in model.data}
        self.options: dict[str, Any] = {
            "values": {v.name: self.values[v.name] for v in model.given + model.known} | hyperparameters,
            "categories": classes.whole.checker.categories(self.values),
        }

    def hats(self, estimates: Values) -> Reference:
        """A class's own estimates are written in terms of the shared parameters, which have no hats there."""
        shared = {name: estimates[name] for name in self._notation.classes.shared}
        return shared | {self._notation.write.names.marked(name, "hat"): value for name, value in estimates.items()}

    def is_stationary(self, estimates: Values) -> bool:
        """Whether the estimates must solve their equations, which those on a kink or at an end of a range need not."""
        classes = self._notation.classes
        for stage in (stage for stage in (classes.own, classes.pooled) if stage and stage.equations):
            unknowns = [v for v in stage.checker.model.params if v.name in {key.name for key in stage.equations}]
            for label, i in product(range(2), range(self.count)):
                own = {v.name: estimates[v.name][label] for v in classes.own_variables}
                row = {v.name: self.values[v.name][i] for v in classes.model.columns}
                values = {**self.values, **estimates, **own, stage.symbols["n"].name: self.count}
                if not stage.checker.is_smooth_at(values, row, unknowns):
                    return False
        return True


def _hyperparameter(stage: Any, name: str, trial: Trial) -> Any:
    """A hyperparameter's value at the trial's sizes."""
    sizes = [size.name for size in stage.checker.model.sizes if size.name in trial.constants]
    alike = (m for m in stage.checker.trial_params if all(m[size] == trial.constants[size] for size in sizes))
    return next(alike)[name]


def _samples(notation: ClassNotation) -> Iterator[_Sample]:
    for trial, members in class_pairs(notation.classes.whole.checker, notation.classes.own_variables):
        with suppress(StopIteration):
            yield _Sample(notation, trial, members)


def _pair(steps: DecisionSteps, sample: _Sample) -> Reference:
    """The first observation, and the parameters of both classes by their own names."""
    boundary, row = steps.boundary, {v.name: sample.values[v.name][0] for v in steps.classes.model.columns}
    pair = sample.values | row | dict(zip((p.name for p in boundary.proportions), PROPORTIONS, strict=True))
    for variable, label in product(steps.classes.own_variables, LABELS):
        pair[boundary.name(variable.name, label)] = sample.params[variable.name][label - 1]
    return pair


def working_references(steps: DecisionSteps) -> Iterator[Reference]:
    for sample in islice(_samples(steps.notation), 1):
        yield _pair(steps, sample) | sample.params | {steps.notation.pi.name: PROPORTIONS}


def decision_references(steps: DecisionSteps, compiled: Callable[[], Any]) -> Iterator[Reference]:
    notation, boundary, model = steps.notation, steps.boundary, steps.classes.model
    for sample in _samples(notation):
        row, pair = [variable.name for variable in model.columns], _pair(steps, sample)
        pair[steps.score()] = np.subtract(*np.log(PROPORTIONS * sample.densities[0]))
        with suppress(SymgenError):
            if boundary.distance is not None:
                known = {name: value for name, value in sample.options["values"].items() if name not in row}
                stated = compiled().with_params(proportions=PROPORTIONS, values=sample.params | known)
                # Near either end of its range, the error hardly depends on the boundary.
                if 0.01 < (error := float(stated.bayes_error())) < 0.38:
                    pair[Probability(Words("error"))] = error
        yield pair
        with suppress(SymgenError):  # So few rows of a class often have no estimate.
            labels = 1 + (np.arange(sample.count) % 5 > 1)
            fit = compiled().fit(sample.data, labels, **sample.options)
            hats = sample.hats({**fit.params, notation.pi.name: fit.proportions})
            if sample.is_stationary(fit.params):
                yield sample.values | hats | {steps.label.name: labels}


def em_references(steps: EmSteps, compiled: Callable[[], Any]) -> Iterator[Reference]:
    notation, write, own = steps.notation, steps.write, [variable.name for variable in steps.classes.own_variables]
    for sample in _samples(notation):

        def density(call: sp.Basic, values: Values, sample: _Sample = sample) -> float:
            """f(x_i; mu_k), whatever stands for i and k."""
            row, label = (
                _subscript(part, names, values) for part, names in zip(call.args[1:], (sample.data, own), strict=True)
            )
            return float(sample.densities[row - 1, label - 1])

        values = sample.values | sample.params | {notation.pi.name: PROPORTIONS, write.f.name: density}
        if isinstance(steps, ChainSteps):
            if sample.count > MOST_ROWS:
                continue
            values |= _by_every_path(steps, sample.densities)
            mixing = {"initial": (notation.pi.name, PROPORTIONS), "transitions": (steps.moves.name, TRANSITIONS)}
        else:
            joint = PROPORTIONS * sample.densities
            values[steps.weight.name] = joint / joint.sum(axis=1, keepdims=True)
            mixing = {"proportions": (notation.pi.name, PROPORTIONS)}
        yield values
        with suppress(SymgenError):
            start = sample.params | {name: value for name, (_, value) in mixing.items()}
            fit = compiled().fit(sample.data, start=start, steps=1, **sample.options)
            probabilities = {hat: getattr(fit, name) for name, (hat, _) in mixing.items()}
            if sample.is_stationary(fit.params):
                yield values | sample.hats({**fit.params, **probabilities})


def _subscript(terms: sp.Basic, names: Any, values: Values) -> int:
    """The first index of the first of these variables."""
    indexed = (
        node for node in sp.preorder_traversal(terms) if node.args[1:] and getattr(node.args[0], "name", "") in names
    )
    return int(value_of([*indexed][0].args[1], values))


def _by_every_path(steps: ChainSteps, densities: np.ndarray) -> Reference:
    count = len(densities)
    paths = np.array(list(product((0, 1), repeat=count)))
    moves = np.c_[PROPORTIONS[paths[:, 0]], TRANSITIONS[paths[:, :-1], paths[:, 1:]]]
    # The joint density of the first rows and states. Each such beginning stands in this many paths.
    beginnings = np.cumprod(moves * densities[np.arange(count), paths], axis=1)
    is_in, whole = paths[..., None] == np.arange(2), beginnings[:, -1]
    forward = np.einsum("pi,pik->ik", beginnings / 2.0 ** np.arange(count)[::-1], is_in)
    joint = np.einsum("p,pik->ik", whole, is_in)
    return {
        steps.moves.name: TRANSITIONS,
        steps.write.likelihood.name: whole.sum(),
        steps.forward.name: forward,
        steps.backward.name: joint / forward,
        steps.weight.name: joint / whole.sum(),
        steps.pairs.name: np.einsum("p,pik,pil->ikl", whole / whole.sum(), is_in[:, :-1], is_in[:, 1:]),
    }
