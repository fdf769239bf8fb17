"""EM and variational Bayes for a model of several variables."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from symgen.runtime.base import EstimatorBase
from symgen.runtime.data.labels import Axes
from symgen.runtime.data.passes import backend
from symgen.runtime.data.reading import Sample, read
from symgen.runtime.errors import Breakdown, SymgenError, require
from symgen.runtime.estimates import read_start
from symgen.runtime.joint.boundaries import Collapse
from symgen.runtime.joint.fit import AscentFit
from symgen.runtime.joint.inputs import Observations, constants_of, latent_value, observations_of, require_margins
from symgen.runtime.joint.kernels import JointKernels, State
from symgen.runtime.joint.marginals import Marginals, marginals_of
from symgen.runtime.joint.search import AscentSearch
from symgen.runtime.names import ByName, by_declared_name


class JointEstimator(EstimatorBase[JointKernels]):
    def _common(self, sample: Sample, state: State) -> dict[str, Any]:
        kernels, count = self.kernels, state[self.kernels.size_keys[self.kernels.rows]]
        return {
            "estimator": self,
            "n": float(count) if count % 1 else int(count),
            "known": _copies(kernels, kernels.known, state),
            "sizes": {name: state[kernels.size_keys[name]] for name in kernels.sizes},
            "axes": sample.axes,
        }

    def _by_name(self, state: State) -> ByName[Any]:
        return _copies(self.kernels, self.kernels.params, state)

    def _observed(
        self, data: Any, values: Any, named: Mapping[str, Any], start: Any, *reading: Any, roles: Sequence[str] = ()
    ) -> tuple[Observations, State]:
        """The data, and the first values of the parameters and of the variables in `roles`."""
        kernels, named = self.kernels, by_declared_name(self.kernels.variables, values, named)
        for name in kernels.having("params", "latent"):
            require(
                name not in named,
                f"{name} is what the fit finds. Pass a first value in start=, or declare it in known.",
            )
        stated = {} if start is None else read_start(start, kernels.having("params", *roles))
        params = {name: stated[name] for name in kernels.params if name in stated}
        seen, first = observations_of(kernels, data, named | params, tuple(params), *reading), {}
        for name, value in stated.items():
            key = kernels.variables[name].key
            first[key] = (
                seen.state[key] if name in params else latent_value(kernels, name, value, seen.state, "In start, ")
            )
        return seen, first

    def _at(self, data: Any, arguments: dict[str, Any]) -> State:
        """The data, with parameters that are passed by name."""
        reading = {key: arguments.pop(key, None) for key in ("weights", "lengths", "categories")}
        named = by_declared_name(self.kernels.variables, arguments.pop("values", None), arguments)
        return observations_of(self.kernels, data, named, self.kernels.params, **reading).state

    @np.errstate(all="ignore")
    def _stated(self, categories: Any, values: Any, named: dict[str, Any]) -> dict[str, Any]:
        """The fields of a fit at stated parameters. Other sizes may wait for `infer` or `sample`."""
        kernels = self.kernels
        require(kernels.params, "This model has no params. Fit it to data, and use that fit.")
        named = by_declared_name(kernels.variables, values, named)
        arrays = [name for name in named if name in kernels.layouts and np.ndim(named[name])]
        shown = {length for name in arrays for length in kernels.layouts[name].lengths}
        open_sizes = [size for size in kernels.sizes if size not in shown and size not in named]
        constants = replace(
            kernels, variables={name: kernels.variables[name] for name in kernels.params + kernels.known}
        )
        sample = read(constants, None, None, named | dict.fromkeys(open_sizes, 1), kernels.params)  # type: ignore[arg-type]
        state = constants_of(kernels, sample, kernels.params, 0)
        common = self._common(sample, state)
        common["sizes"] = {name: size for name, size in common["sizes"].items() if name not in open_sizes}
        # A number that stands for an array stays a number, since the array's size may be open.
        common["known"] = ByName(
            {k: named[k] if k in named and k not in arrays else v for k, v in common["known"].items()}
        )
        common["axes"] = Axes(self._stated_labels(categories), sample.axes.columns)
        return common | {"params": self._by_name(state), "latent": Marginals((), None)}

    def _stated_labels(self, categories: Any) -> dict[str, np.ndarray]:
        """By the name of their length."""
        require(
            categories is None or isinstance(categories, Mapping),
            'categories maps a variable to its labels, as in {"word": range(3000)}.',
        )
        variables = self.kernels.variables
        stated = by_declared_name(variables, categories)
        return {variables[name].categories or name: np.array(list(labels)) for name, labels in stated.items()}


class AscentEstimator(JointEstimator):
    METHODS = ("fit", "with_params")

    @np.errstate(all="ignore")
    def fit(
        self,
        data: Any,
        /,
        *,
        seed: Any = 0,
        starts: int | None = None,
        start: Any = None,
        steps: int | None = None,
        weights: Any = None,
        lengths: Any = None,
        categories: Any = None,
        missing: str = "refuse",
        values: Any = None,
        **named: Any,
    ) -> AscentFit:
        """The highest local maximum that the ascent reaches from seeded starts.

        Args:
            starts: How many to try. By default up to ten, until a few agree on the best; on large data, one.
            start: First values of parameters or latent variables, by name.
            steps: Take exactly this many plain steps from the first start.
            lengths: For a chain, the number of rows in each sequence.
            missing: "latent" integrates out a NaN in the data.
        """
        kernels = self.kernels
        require_counts(steps=steps, starts=starts)
        seen, first = self._observed(
            data, values, named, start, weights, lengths, categories, missing, roles=["latent"]
        )
        with self._progress() as report, backend().in_charge(seen.sample.rows.size):
            search = AscentSearch(seen, first, report, np.random.default_rng(seed))
            try:
                found = search.best(starts) if steps is None else search.stepped(steps)
                state = search.whole.led(found.state)
            except Breakdown as cause:
                if steps is None:
                    raise _refusal(cause, kernels, seen.sample.axes) from None
                raise SymgenError(f"The steps cannot be taken: {cause}. Check the data and the values.") from None
        require_margins(seen.kernels.parameter_margins, state)
        return AscentFit(
            **self._common(seen.sample, seen.state),
            params=self._by_name(state),
            latent=marginals_of(seen, state, search.whole.is_compressed),
            history=np.array(found.history),
            converged=found.converged,
            boundaries=tuple(edge.words(kernels, seen.sample.axes) for edge in found.edges),
            shared=self._shared(seen.kernels, state),
        )

    def _shared(self, kernels: JointKernels, state: State) -> State:
        """Whatever the updates of the factors that are not local set."""
        found: State = {}
        for own in (*kernels.leading, *kernels.others):
            variables = [kernels.variables[name] for name in own.variables]
            if any(variable.role == "latent" and not variable.is_local for variable in variables):
                found |= {key: state[key] for key in own.sets if key in state}
        return found

    def with_params(self, *, categories: Any = None, values: Any = None, **named: Any) -> AscentFit:
        """The model at stated parameters, with no data."""
        return AscentFit(**self._stated(categories, values, named))


def require_counts(**counts: Any) -> None:
    for name, count in counts.items():
        least = int(name != "steps")
        is_whole = count is None or (isinstance(count, Integral) and int(count) >= least)
        require(is_whole, f"{name} must be a whole number from {least} up.")


def _copies(kernels: JointKernels, names: Sequence[str], state: State) -> ByName[Any]:
    """The caller may change the arrays that were passed in."""
    return ByName({name: np.array(state[kernels.variables[name].key])[()] for name in names})


def _refusal(cause: Breakdown, kernels: JointKernels, axes: Axes) -> SymgenError:
    if not isinstance(cause, Collapse):
        return SymgenError(
            f"No estimate was found: from every start, {cause}. The data may be too few for this model, or fit it "
            "exactly. Use smaller sizes, give the parameters priors, or pass start=."
        )
    return SymgenError(
        f"No estimate was found: from every start the fit collapses, and the likelihood rises without bound as "
        f"{cause.edge.words(kernels, axes)}. The model fits some of the data exactly, as with a constant or repeated "
        f"column, tied values or too few rows. Drop those, use smaller sizes, or draw {cause.edge.name} from a prior."
    )
