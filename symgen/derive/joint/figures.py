"""Figures of a fit. Each kind is drawn for the variables whose shape and place in the graph suit it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from symgen.derive.joint.symbols import copy_of, entry_of, whole
from symgen.model.nodes import Node
from symgen.record.sheet import Plot, Series
from symgen.record.steps import say
from symgen.record.tensor_writer import TensorWriter
from symgen.runtime.joint.fit import AscentFit, JointFit
from symgen.runtime.joint.sampler import GibbsFit

SECTION = "With data"
_MOST_SERIES, _MOST_TICKS, _MOST_POINTS, _MOST_TRACES = 5, 30, 2000, 3
_BAND = 1.96


@dataclass(frozen=True)
class Figures:
    write: TensorWriter
    fit: JointFit
    columns: Mapping[str, Any]

    def all(self) -> Iterator[Plot]:
        joint = self.write.joint
        lengths = {node.sizes[-1] for node in joint.having("data") if node.is_vector}
        for node in joint.having("params", "latent"):
            if not node.plates and len(node.sizes) == 2 and node.sizes[0] in lengths and not node.space.definite:
                yield self._profiles(node, self.value(node).T, 0, "column")
        yield from (self._profiles(node, self.value(node), 1, "copy") for node in self.over_categories())
        for own in joint.graph.draws:
            if (node := joint.nodes[own.name]).role == "latent" and node.plate == joint.rows:
                yield from self._series(node) if own.first is not None else self._by_observation(node)
        if isinstance(self.fit, GibbsFit):
            yield from islice(self._traces(self.fit), _MOST_TRACES)
        elif isinstance(self.fit, AscentFit) and len(self.fit.history) > 2:
            yield self._history(self.fit)

    def value(self, node: Node) -> np.ndarray:
        """The estimate, or the posterior mean."""
        if isinstance(self.fit, AscentFit) and node.role == "params":
            return np.asarray(self.fit.params[node.name])
        return np.asarray(self.fit.latent[node.name].mean)

    def labels(self, node: Node, axis: int) -> list[str]:
        """The names of the categories or columns along an axis, or else their numbers from 1."""
        labels = self.fit.axes.labels(str(node.sizes[axis]), self.value(node).shape[axis])
        return [str(label + 1 if isinstance(labels, range) else label) for label in labels]

    def over_categories(self) -> list[Node]:
        joint = self.write.joint
        counts = {node.space.high for node in joint.having("data") if node.space.categorical}
        counts |= {node.sizes[-1] for node in joint.having("data") if node.is_vector and node.space.discrete}
        nodes = (node for node in joint.having("params", "latent") if node.space.simplex and node.plates == 1)
        return [node for node in nodes if node.sizes[-1] in counts and node.plate != joint.rows]

    def _profiles(self, node: Node, rows: np.ndarray, axis: int, kind: str) -> Plot:
        labels = self.labels(node, axis)
        places, has_ticks, shown = np.arange(len(labels)), len(labels) <= _MOST_TICKS, rows[:_MOST_SERIES].tolist()
        width = 0.8 / len(shown)
        series = [
            Series("bars", f"{kind} {k + 1}", (places - 0.4 + (k + 0.5) * width).tolist(), row, k, width=width)
            if has_ticks
            else Series("line", f"{kind} {k + 1}", (places + 1).tolist(), row, k, thickness=1)
            for k, row in enumerate(shown)
        ]
        caption = say(
            "{} {} of {}{}.",
            "The loadings: each" if kind == "column" else "Each",
            kind if len(rows) <= _MOST_SERIES else f"of the first {_MOST_SERIES}",
            whole(self.write, node),
            ", at its posterior mean" if node.role == "latent" else "",
        )
        names = ("entry of an observation", "loading") if kind == "column" else ("category", "probability")
        return Plot(SECTION, caption, *names, tuple(series), tuple(labels) if has_ticks else ())

    def _series(self, node: Node) -> Iterator[Plot]:
        own, state = self.fit.latent[node.name], copy_of(self.write, node)
        values = own.probabilities if node.space.categorical else own.mean
        values = values.reshape(len(values), -1)[:_MOST_POINTS, :_MOST_SERIES]
        steps, series = list(range(1, len(values) + 1)), []
        if node.space.categorical:
            series = [Series("line", f"value {k + 1}", steps, row, k) for k, row in enumerate(values.T.tolist())]
            caption = say("The probability of each value of {}, given all the data.", state)
            yield Plot(SECTION, caption, "step", "probability", tuple(series))
            return
        margins = _BAND * np.sqrt(own.variance).reshape(len(own.mean), -1)[:_MOST_POINTS]
        for k, (mean, margin) in enumerate(zip(values.T, margins.T, strict=False)):
            series.append(Series("area", "", steps, (mean + margin).tolist(), k, floor=(mean - margin).tolist()))
            series.append(
                Series("line", f"entry {k + 1}" if values.shape[1] > 1 else "smoothed", steps, mean.tolist(), k)
            )
        for column in self._measurements(node):
            series.insert(0, Series("points", "observed", steps, column[:_MOST_POINTS].tolist(), -1))
        caption = say(
            "The mean of {} given all the data, in a band of {} standard deviations on each side.", state, str(_BAND)
        )
        yield Plot(SECTION, caption, "step", "state", tuple(series))

    def _measurements(self, node: Node) -> Iterator[np.ndarray]:
        """The observed numbers that have this variable itself as an argument."""
        for own in self.write.joint.graph.draws:
            if np.ndim(column := self.columns.get(own.name, 0)) == 1 and node.public in own.arguments.values():
                yield np.asarray(column)

    def _by_observation(self, node: Node) -> Iterator[Plot]:
        """A label colours the observations, and a number is set against them."""
        data = [own for own in self.write.joint.having("data") if own.name in self.columns and not own.space.discrete]
        if not data:
            return
        seen, own = np.asarray(self.columns[data[0].name])[:_MOST_POINTS], self.fit.latent[node.name]
        observed, latent = copy_of(self.write, data[0]), copy_of(self.write, node)
        if node.space.categorical and seen.ndim <= 2:
            is_plane = seen.ndim == 2 and seen.shape[1] > 1
            x, y = seen.T[:2] if is_plane else (np.arange(1, len(seen) + 1), seen.ravel())
            likeliest = own.probabilities[:_MOST_POINTS].argmax(axis=1)
            groups = ((k, likeliest == k) for k in np.unique(likeliest))
            series = tuple(
                Series("points", f"value {k + 1}", x[at].tolist(), y[at].tolist(), place)
                for place, (k, at) in enumerate(groups)
            )
            names = ("first entry", "second entry") if is_plane else ("observation", "value")
            yield Plot(
                SECTION, say("Each {}, coloured by the likeliest value of {}.", observed, latent), *names, series
            )
        elif seen.ndim == 1 and np.ndim(own.mean) == 1:
            points = Series("points", "", seen.tolist(), own.mean[:_MOST_POINTS].tolist())
            caption = say("The posterior mean of {}, against {}.", latent, observed)
            yield Plot(SECTION, caption, "observed value", "posterior mean", (points,))

    def _traces(self, fit: GibbsFit) -> Iterator[Plot]:
        """Of each variable that is not repeated with the observations, the entry that mixes worst."""
        joint = self.write.joint
        nodes = [node for node in joint.having("latent") if not node.space.categorical]
        for node in [node for node in nodes if node.plate != joint.rows] or nodes:
            ess = np.asarray(fit.ess[node.name])
            worst, draws = int(np.argmin(ess)), fit.draws[node.name][:_MOST_SERIES, :_MOST_POINTS]
            place = tuple(map(int, np.unravel_index(worst, ess.shape)))
            chains = draws.reshape(*draws.shape[:2], -1)[..., worst].tolist()
            series = (Series("line", "", range(1, len(own) + 1), own, k, thickness=0.4) for k, own in enumerate(chains))
            caption = say(
                "The draws of {}{}, with a colour for each chain. {}",
                entry_of(self.write, node, place),
                ", the entry that mixes worst" if place else "",
                f"R-hat is {np.asarray(fit.rhat[node.name])[place]:.2f}, and the ESS is {ess[place].round(-1):.0f}.",
            )
            yield Plot(SECTION, caption, "draw", "value", tuple(series))

    def _history(self, fit: AscentFit) -> Plot:
        name = "log-likelihood" if fit.estimator.kernels.kind == "em" else "evidence lower bound"
        series = Series("line", "", range(len(fit.history)), fit.history.tolist())
        return Plot(SECTION, (f"The {name} at each step of the fit.",), "step", name, (series,))
