"""What the derivations with networks share: the opening of the sheet, the estimator, and the figures of a fit."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import sympy as sp

from symgen.codegen.compiled import CompiledNetwork
from symgen.codegen.network import NetworkModule
from symgen.derive.joint.asked import AskedDerivation
from symgen.derive.joint.figures import SECTION
from symgen.derive.joint.fitted import rounded, said, setting_of
from symgen.derive.joint.roles import powers_of
from symgen.derive.joint.statement import MODEL, draw_lines, model_steps, written_argument
from symgen.derive.joint.symbols import copy_of, names_of, whole
from symgen.derive.networks.checks import NetworkChecker
from symgen.infer.networks import Reparameterised, Trained
from symgen.model.draws import Draw, used_in
from symgen.model.network import INPUT, Layer
from symgen.record.arrays import ArrayNames
from symgen.record.sheet import Plot, Series, Table
from symgen.record.steps import Detail, Line, Prose, Step, line, result_step, say
from symgen.record.tensor_writer import TensorWriter
from symgen.record.written import Call, Words
from symgen.runtime.joint.inputs import observations_of
from symgen.runtime.networks.estimator import AmortisedFit, NetworkFit
from symgen.verify.declared import check_drawn_family

_MOST_POINTS, _PICTURES, _LEAST_PIXELS, _BINS = 500, 24, 9, 30


class NetworkDerivation(AskedDerivation):
    status = "implicit"

    def __init__(self, trained: Trained, subject: str) -> None:
        self.model, self._trained = trained.network.model, trained
        for own in (*self.model.draws, *(own.factor.draw for own in trained.sampled)):
            check_drawn_family(own)
        super().__init__(TensorWriter(trained.joint, trained.arrays), subject, ())
        self.family = self.model
        self._FIT_OPTIONS = (*self._FIT_OPTIONS, "epochs", "batch", "rate", "seed", *map(str, trained.joint.sizes))
        powers = {(own.name, key): k for own in self.model.draws for key, k in powers_of(own.family).items()}
        self._estimator = CompiledNetwork(NetworkModule(trained, powers).source(self.title))
        self._checker = NetworkChecker(trained, self._estimator.kernels)
        with np.errstate(all="ignore"):
            self._trial = self._checker.trial()

    @cached_property
    def _checked_estimator(self) -> CompiledNetwork:
        self._checker.check_jax(self._trial)
        return self._estimator

    def compile(self) -> CompiledNetwork:
        """The estimator. It trains by JAX and Optax, which the extra `jax` installs."""
        return self._checked_estimator

    def _layer_lines(self, values: Sequence[sp.Basic]) -> tuple[Line, ...]:
        """Of the layers that lead to these arguments."""
        wanted, found = set(used_in(*values)), list[Layer]()
        for layer in reversed(self._trained.network.layers):
            if layer.node.name in wanted:
                found.insert(0, layer)
                wanted |= set(used_in(layer.written))
        return tuple(map(self._layer_line, found))

    def _layer_line(self, layer: Layer) -> Line:
        """An activation that is more than one function gets a name."""
        write, activation = self._write, layer.activation
        name, inner = copy_of(write, layer.node), written_argument(write, layer.written, layer.node)
        if activation == INPUT:
            return line(name, "=", inner)
        if activation.args == (INPUT,) and activation.func.__name__.islower():
            return line(name, "=", Call(Words(activation.func.__name__), sp.Tuple(inner), sp.Tuple()))
        head = sp.Symbol(write.names.kept(activation, "f", "phi", "psi"))
        variable = sp.Symbol(write.names.kept(INPUT, "t", "u"), real=True)
        meaning = line(Call(head, sp.Tuple(variable), sp.Tuple()), "=", activation.xreplace({INPUT: variable}))
        return line(name, "=", Call(head, sp.Tuple(inner), sp.Tuple()), note=say("where {}", meaning))

    def _network_steps(self, section: str, draws: Sequence[Draw]) -> list[Step]:
        lines = self._layer_lines([value for own in draws for value in own.arguments.values()])
        has_functions = any(isinstance(own.terms[1], Call) for own in lines)
        words = f"The arguments come from layers{', whose functions act on each entry' if has_functions else ''}:"
        return [Step(section, "layers", (words,), lines, detail=Detail.BRIEF)] if lines else []

    def _model_steps(self) -> list[Step]:
        """The roles and the graph are those of the model alone, in which layers have no names."""
        joint, draws = self.model.joint, self._trained.joint.graph.draws
        lines = [each for own in draws for each in draw_lines(self._write, own)]
        first, *rest = model_steps(TensorWriter(joint, ArrayNames(joint)), lines)
        return [first, *self._network_steps(MODEL, draws), *rest]

    def _own_params(self) -> Prose:
        return names_of(self._write, self._trained.network.own_params)

    def _reparameterised(self, section: str, own: Reparameterised) -> list[Step]:
        if own.noise is own.factor:
            return []
        write, drawn = self._write, whole(self._write, own.node)
        words = say(
            "The distribution of {} moves with the weights, so a gradient cannot pass through a draw of it. Draw noise "
            "whose distribution does not:",
            drawn,
        )
        change = say("By the change of variable, this function of the noise has the distribution of {}:", drawn)
        rule = f"reparameterisation:{own.node.name}"
        return [
            Step(section, "noise", words, tuple(draw_lines(write, own.noise.draw)), detail=Detail.BRIEF),
            result_step(section, rule, change, [write.equation(own.node.entry, own.value)]),
        ]

    def _with_data(
        self, data: Any, values: Mapping[str, Any], arguments: Mapping[str, Any]
    ) -> list[Step | Table | Plot]:
        fit: NetworkFit = self.compile().fit(data, **values, **arguments)
        words = say(f"Training takes {len(fit.history)} epochs of stochastic steps, and claims no convergence.")
        if isinstance(fit, AmortisedFit):
            words += say(" The bound is then {} for each observation.", rounded(fit.bound / fit.n, 3))
        history = Series("line", "", range(1, len(fit.history) + 1), fit.history.tolist())
        curve = Plot(SECTION, (f"The {fit.OBJECTIVE} after each epoch.",), "epoch", fit.OBJECTIVE, (history,))
        kernels = self._estimator.kernels
        reading = {name: arguments[name] for name in ("weights", "categories") if name in arguments}
        seen = observations_of(kernels, data, {**values, **fit.sizes}, **reading).state
        return [said((*setting_of(self._write, fit), *words)), *self._samples(fit, seen), curve]

    def _samples(self, fit: NetworkFit, seen: Mapping[str, Any]) -> Iterator[Plot]:
        """Beside some of the data, and at their covariates."""
        kernels = self._estimator.kernels
        rows = np.random.default_rng(0).permutation(seen["row_count"])[:_MOST_POINTS]
        given = {name: seen[kernels.variables[name].key][rows] for name in kernels.given}
        for name in given:
            labels = fit.categories.get(name)
            given[name] = given[name] if labels is None else np.array(labels)[given[name]]
        if any(isinstance(draw, str) for draw in kernels.draws.values()):
            return
        drawn = fit.sample(len(rows), values=given)
        for node in self._write.joint.having("data"):
            if not node.space.categorical:
                real = seen[kernels.variables[node.name].key][rows]
                pair = (own.reshape(len(rows), -1) for own in (real, drawn[node.name]))
                yield from _beside_data(whole(self._write, node), *pair)


def _beside_data(name: sp.Basic, real: np.ndarray, drawn: np.ndarray) -> Iterator[Plot]:
    if real.shape[1] >= _LEAST_PIXELS:
        drawn = np.clip(drawn, real.min(), real.max())
        for words, rows in (("Some of the data, {}.", real), ("Draws of {} from the fit, in the data's range.", drawn)):
            yield Plot(SECTION, say(words, name), "", "", (), images=rows[:_PICTURES].tolist())
        return
    pairs, caption = (("data", real, 0), ("draws", drawn, 1)), say("Draws of {} from the fit, beside the data.", name)
    if real.shape[1] > 1:
        series = [
            Series("points", label, rows[:, 0].tolist(), rows[:, 1].tolist(), colour) for label, rows, colour in pairs
        ]
        yield Plot(SECTION, caption, "first entry", "second entry", tuple(series))
        return
    edges = np.histogram_bin_edges([real, drawn], _BINS)
    centres = ((edges[1:] + edges[:-1]) / 2).tolist()
    series = [
        Series(kind, label, centres, np.histogram(rows, edges, density=True)[0].tolist(), colour)  # type: ignore[arg-type]
        for kind, (label, rows, colour) in zip(("bars", "line"), pairs, strict=True)
    ]
    yield Plot(SECTION, caption, "value", "density", tuple(series))
