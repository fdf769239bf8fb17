"""EM and variational Bayes for a model of several variables."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from symgen.runtime.data.labels import Axes
from symgen.runtime.data.passes import backend
from symgen.runtime.data.reading import Sample, check_block, read
from symgen.runtime.data.rows import Block
from symgen.runtime.data.streamed import is_distant, not_here
from symgen.runtime.distributions.simulation import count_of_draws
from symgen.runtime.errors import SymgenError, require
from symgen.runtime.estimates import read_start
from symgen.runtime.joint.fit import AscentFit, Marginal, Marginals
from symgen.runtime.joint.inputs import Observations, constants_of, observations_of, require_margins, sequences_of
from symgen.runtime.joint.kernels import JointKernels, State
from symgen.runtime.joint.search import Search, Sweeps, neutral_factors
from symgen.runtime.joint.starts import latent_values
from symgen.runtime.names import ByName, by_declared_name

_MOST_LOCAL_SWEEPS = 2000


class JointEstimator:
    def __init__(self, kernels: JointKernels) -> None:
        self.kernels = kernels

    def _progress(self) -> AbstractContextManager[Callable[[float], None]]:
        """It is told the objective after each step."""
        return nullcontext(lambda objective: None)

    def _common(self, sample: Sample, state: State) -> dict[str, Any]:
        kernels, count = self.kernels, state[self.kernels.size_keys[self.kernels.rows]]
        return {
            "estimator": self,
            "n": float(count) if count % 1 else int(count),
            "known": ByName({name: state[kernels.variables[name].key] for name in kernels.known}),
            "sizes": {name: state[kernels.size_keys[name]] for name in kernels.sizes},
            "axes": sample.axes,
        }

    def __repr__(self) -> str:
        return f"<Estimator for {self.kernels.title}>"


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
            starts: How many to try. Small data get up to ten, and large data one.
            start: First values of parameters or latent variables, by name.
            steps: Take exactly this many plain steps from the first start.
            lengths: For a chain, the number of rows in each sequence.
            missing: "latent" integrates out a NaN in the data.
        """
        kernels = self.kernels
        require(
            steps is None or (isinstance(steps, Integral) and int(steps) >= 0),
            "steps must be a whole number from 0 up.",
        )
        require(
            starts is None or (isinstance(starts, Integral) and int(starts) > 0),
            "starts must be a whole number from 1 up.",
        )
        stated = {} if start is None else read_start(start, kernels.having("params", "latent"))
        params = tuple(name for name in kernels.params if name in stated)
        named = by_declared_name(kernels.variables, values, named)
        if strangers := [name for name in named if name in kernels.having("params", "latent")]:
            raise SymgenError(
                f"{strangers[0]} is what the fit finds. Pass a first value in start=, or declare it in known."
            )
        seen = observations_of(
            kernels,
            data,
            named | {name: stated[name] for name in params},
            params,
            weights,
            lengths,
            categories,
            missing,
        )
        first = {kernels.variables[name].key: seen.state[kernels.variables[name].key] for name in params}
        first |= {
            kernels.variables[n].key: latent_start(kernels, n, v, seen.state)
            for n, v in stated.items()
            if n not in params
        }
        with self._progress() as report, backend().in_charge(seen.sample.rows.size):
            search = Search(seen, report, np.random.default_rng(seed))
            try:
                found = search.best(first, starts) if steps is None else search.stepped(first, steps)
            except SymgenError as refusal:
                raise _as_sentence(refusal, "The steps cannot be taken") from None
            state = search.whole.led(found.params)
        require_margins(seen.kernels.parameter_margins, state)
        fitted = ByName({name: np.array(state[kernels.variables[name].key])[()] for name in kernels.params})
        is_summarised = search.whole.state is not seen.state or state["row_count"] != seen.state["row_count"]
        return AscentFit(
            **self._common(seen.sample, seen.state),
            params=fitted,
            latent=Marginals(kernels.having("latent"), _Summaries(seen, state, is_summarised)),
            history=np.array(found.history),
            converged=found.converged,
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

    @np.errstate(all="ignore")
    def with_params(self, *, categories: Any = None, values: Any = None, **named: Any) -> AscentFit:
        """The model at stated parameters, with no data. Sizes that they do not show may wait for `infer` or `sample`."""
        kernels = self.kernels
        require(kernels.params, "This model has no params. Fit it to data, and use that fit.")
        named = by_declared_name(kernels.variables, values, named)
        shown = {
            length
            for name in named
            if name in kernels.layouts and np.ndim(named[name])
            for length in kernels.layouts[name].lengths
        }
        open_sizes = [size for size in kernels.sizes if size not in shown and size not in named]
        constants = replace(
            kernels, variables={n: v for n, v in kernels.variables.items() if v.role in ("params", "known")}
        )
        sample = read(constants, None, None, named | dict.fromkeys(open_sizes, 1), kernels.params)  # type: ignore[arg-type]
        state = constants_of(kernels, sample, kernels.params, 0)
        common = self._common(sample, state)
        common["sizes"] = {name: size for name, size in common["sizes"].items() if name not in open_sizes}
        common["known"] = ByName({name: named.get(name, value) for name, value in common["known"].items()})
        stated = (
            {
                kernels.variables[name].categories or name: np.array(list(own))
                for name, own in by_declared_name(kernels.variables, categories).items()
            }
            if isinstance(categories, Mapping)
            else {}
        )
        require(categories is None or stated, 'categories maps a variable to its labels, as in {"word": range(3000)}.')
        common["axes"] = Axes(stated, sample.axes.columns)
        params = ByName({name: state[kernels.variables[name].key] for name in kernels.params})
        return AscentFit(**common, params=params, latent=Marginals((), None))

    def _kept(self, fit: AscentFit) -> tuple[State, Axes]:
        """The values and the labels that new rows share with a fit. A plate of local variables starts afresh."""
        kernels = self.kernels
        fixed = {
            length
            for own in kernels.variables.values()
            if not own.is_local and own.role not in ("data", "given")
            for length in own.lengths
        }
        fresh = {kernels.variables[name].categories for name in kernels.given} - fixed
        sizes = {name: size for name, size in fit.sizes.items() if name not in fresh}
        labels = {length: own for length, own in fit.axes.categories.items() if length not in fresh}
        return {**sizes, **fit.known, **fit.params}, Axes(labels, fit.axes.columns)

    def _require_shared(self, fit: AscentFit) -> None:
        kernels = self.kernels
        if not fit.shared and (
            names := [name for name in kernels.having("latent") if not kernels.variables[name].is_local]
        ):
            raise SymgenError(
                f"{names[0]} is shared by all rows, and only data tell of it. Use fit(data, start=..., steps=0)."
            )

    @np.errstate(all="ignore")
    def inferred(
        self,
        fit: AscentFit,
        data: Any,
        /,
        *,
        filtered: bool = False,
        weights: Any = None,
        lengths: Any = None,
        missing: str = "refuse",
        values: Any = None,
        **named: Any,
    ) -> tuple[Marginals, float]:
        kernels, (kept, axes) = self.kernels, self._kept(fit)
        self._require_shared(fit)
        require(kernels.is_chain or not filtered, "filtered=True is for a model with previous. Leave it out.")
        named = by_declared_name(kernels.variables, kept, values, named)
        seen = observations_of(kernels, data, named, kernels.params, weights, lengths, axes, missing)
        if is_distant(seen.sample.rows):
            raise not_here("infer gives a result for each row")
        kernels = seen.kernels
        local = [own for own in kernels.leading if all(kernels.variables[name].is_local for name in own.variables)]
        require(
            all(
                not kernels.variables[name].is_local
                for own in kernels.leading
                if own not in local
                for name in own.variables
            ),
            "The local latent variables are in one factor with shared ones, so they cannot be inferred alone. Fit all the rows.",
        )
        sweeps = Sweeps(kernels, seen.state, [own.update for own in local])
        require(not (filtered and sweeps.local), "filtered=True needs the chain to be the only local latent variable.")
        try:
            state = seen.state | fit.shared
            if sweeps.local:
                state = sweeps.settled(self._local_start(sweeps, fit, state), _MOST_LOCAL_SWEEPS, 1e-8)
            state = sweeps.led(state)
            objective = sweeps.objective(state)
            state = sweeps.led(state | {"filtered": True}) if filtered else state
        except SymgenError as refusal:
            raise _as_sentence(refusal, "These rows cannot be inferred") from None
        return Marginals(kernels.having("latent"), _Summaries(seen, state, False)), objective

    def _local_start(self, sweeps: Sweeps, fit: AscentFit, state: State) -> State:
        kernels, random = sweeps.kernels, np.random.default_rng(0)
        state = state | latent_values(kernels, state, random, 2, "standard") | {"random": random}
        for own in (own for own in kernels.others if own.draw and own not in sweeps.local):
            state |= own.draw(**state)  # type: ignore[misc]
        for own in (*(own for own in kernels.leading if own.start), *sweeps.local):
            state |= own.start(**state)  # type: ignore[misc]
        return state | neutral_factors(sweeps, state)

    @np.errstate(all="ignore")
    def sampled(self, fit: AscentFit, count: int, seed: Any, given: dict[str, Any]) -> ByName[np.ndarray]:
        kernels, (kept, axes), count = self.kernels, self._kept(fit), count_of_draws(count)
        lengths = np.ravel(given.pop("lengths", [count])).astype(np.intp)
        require(
            count > 0 and lengths.sum() == count and lengths.min() > 0,
            f"Ask for at least one row, with lengths that add up to {count}.",
        )
        named = by_declared_name(kernels.variables, kept, given.pop("values", None), given)
        named |= {
            name: np.full(count, named[name]) for name in kernels.given if name in named and np.ndim(named[name]) == 0
        }
        sample = read(kernels, None, None, named, kernels.params, axes)  # type: ignore[arg-type]
        state = constants_of(kernels, sample, kernels.params, count) | fit.shared | sequences_of(lengths)
        if kernels.given:
            require(
                len(sample.rows) == count, f"The covariates have {len(sample.rows)} rows, and {count} are asked for."
            )
            block = Block(
                [
                    c[:] if kernels.variables[n].categories else np.asarray(c, float)
                    for n, c in zip(kernels.given, sample.rows.columns, strict=True)
                ],
                None,
                count,
                0,
                None,
            )
            check_block(
                kernels, sample, block, [kernels.variables[name].allowed for name in kernels.given], kernels.given
            )  # type: ignore[arg-type]
            state |= {
                kernels.variables[name].key: column for name, column in zip(kernels.given, block.columns, strict=True)
            }
        state["random"], drawn = np.random.default_rng(seed), set()
        for own in (own for own in (*kernels.leading, *kernels.others) if own.draw and fit.shared):
            if not all(kernels.variables[name].is_local for name in own.variables):
                require(
                    not any(kernels.variables[name].is_local for name in own.variables),
                    "The shared latent variables are in one factor with the fitted rows' own, so new rows cannot be drawn.",
                )
                state |= own.draw(**state)  # type: ignore[misc]
                drawn |= set(own.variables)
        for name, draw in kernels.draws.items():
            if isinstance(draw, str) and name not in drawn:
                raise SymgenError(f"symgen cannot sample {name}: {draw}. Simulate it from the fit's values.")
            state |= {} if name in drawn else draw(**state)  # type: ignore[operator]
        found = {name: np.array(state[kernels.variables[name].key])[()] for name in kernels.draws}
        labels = {name: sample.axes.categories.get(kernels.variables[name].categories or "") for name in found}
        return ByName({name: value if labels[name] is None else labels[name][value] for name, value in found.items()})


def latent_start(kernels: JointKernels, name: str, value: Any, state: State) -> Any:
    own, shape = kernels.variables[name], kernels.shape_of(name, state)
    try:
        value = np.broadcast_to(np.asarray(value, float), shape)
    except ValueError:
        raise SymgenError(f"In start, {name} must be numbers of the shape {shape}.") from None
    allowed = (
        own.allowed._replace(low=0, high=kernels.length_of(own.categories, state) - 1, ends="[]")
        if own.categories
        else own.allowed
    )
    require(
        np.all(allowed.contains(value)), f"In start, {name} is outside its space, {allowed}. Pass a value inside it."
    )
    return value.astype(np.intp) if own.categories else value[()]


def _as_sentence(refusal: SymgenError, opening: str) -> SymgenError:
    """The numerical routines give only a clause."""
    return (
        SymgenError(f"{opening}: {refusal}. Check the data and the values.") if str(refusal)[0].islower() else refusal
    )


class _Summaries:
    """Where a few rows stood for the data, the rows' own latent variables are found only when they are asked for."""

    def __init__(self, seen: Observations, state: State, is_summarised: bool) -> None:
        self._seen, self._state, self._is_summarised = seen, state, is_summarised

    def __call__(self, name: str) -> Marginal:
        kernels, seen = self._seen.kernels, self._seen
        if self._is_summarised and kernels.is_by_row(name):
            if is_distant(seen.sample.rows):
                return Marginal()
            keys = [kernels.variables[own].key for own in kernels.data + kernels.given]
            rows = {key: seen.state[key] for key in (*keys, "row_count", "weights")}
            self._state, self._is_summarised = Sweeps(kernels, seen.state).led(self._state | rows), False
        return Marginal(**{kind: np.array(value)[()] for kind, value in kernels.summaries[name](**self._state).items()})
