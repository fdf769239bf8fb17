"""What is known of each latent variable, worked out when it is asked for."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from symgen.runtime.data.held import HeldRows
from symgen.runtime.data.streamed import is_distant, not_here
from symgen.runtime.errors import listed
from symgen.runtime.joint.inputs import Observations
from symgen.runtime.joint.kernels import JointKernels, State
from symgen.runtime.joint.sweeps import Sweeps
from symgen.runtime.names import declared_name
from symgen.runtime.stored import stored


@stored
class Marginal:
    """One latent variable: `mean` and `variance`, a vector's `covariance`, a label's `probabilities`, and `draws`."""

    def __init__(self, **moments: Any) -> None:
        vars(self).update(moments)

    @classmethod
    def copying(cls, moments: State) -> "Marginal":
        """Each is copied when it is first read, as a covariance that all the rows share is written out for each."""
        return cls(_uncopied=moments)

    def __getattr__(self, name: str) -> Any:
        if name not in (moments := self._moments()):
            raise AttributeError(f"This latent variable has no {name}. It has {listed(list(moments))}.")
        return vars(self).setdefault(name, np.array(moments[name])[()])

    def _moments(self) -> State:
        return vars(self).get("_uncopied", vars(self))

    def __dir__(self) -> list[str]:
        return list(self._moments())

    def __getstate__(self) -> State:
        return {name: getattr(self, name) for name in self._moments()}

    def __repr__(self) -> str:
        shapes = (f"{name} of shape {np.shape(value)}" for name, value in self._moments().items())
        return f"Marginal({', '.join(shapes)})"


@stored
class Marginals(Mapping[str, Marginal]):
    """By name. Each is computed when it is first asked for, and a pickle holds them all."""

    def __init__(
        self, names: tuple[str, ...], find: Callable[[str], Marginal] | None, distant: tuple[str, ...] = ()
    ) -> None:
        """`distant` names those of rows that are on other machines."""
        self._names, self._find, self._distant, self._found = names, find, distant, dict[str, Marginal]()

    def __getitem__(self, key: Any) -> Marginal:
        if (name := declared_name(key, self._names + self._distant)) in self._distant:
            raise not_here(f"{name} has a value for each row, which fit.infer gives for some of them at a time")
        if name not in self._names:
            raise KeyError(f"{name} is not among the latent variables here: {listed(self._names) or 'there are none'}.")
        if self._find and name not in self._found:
            with np.errstate(all="ignore"):
                self._found[name] = self._find(name)
        return self._found[name]

    def __contains__(self, key: object) -> bool:
        return declared_name(key, self._names) in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_find": None, "_found": dict(self)}

    def __repr__(self) -> str:
        return f"Marginals({', '.join(self._names)})"


def marginals_of(seen: Observations, state: State, is_compressed: bool) -> Marginals:
    """From a state just after the leading updates. If `is_compressed`, a few rows stand in it for those seen."""
    kernels, rows = seen.kernels, seen.sample.rows
    names = tuple(name for name in kernels.having("latent") if name not in dict(kernels.imputed.values()).values())
    if is_distant(rows):
        by_row = tuple(filter(kernels.is_by_row, names))
        return Marginals(tuple(name for name in names if name not in by_row), _Summaries(kernels, state, None), by_row)
    return Marginals(names, _Summaries(kernels, state, HeldRows(rows) if is_compressed else None))


class _Summaries:
    """With `rows`, their own latent variables are still to be found."""

    def __init__(self, kernels: JointKernels, state: State, rows: HeldRows | None) -> None:
        # The caller may change the arrays that were passed in.
        read = {key for summary in kernels.summaries.values() for key in summary.__code__.co_varnames}
        keys = [kernels.variables[name].key for name in kernels.known + kernels.params]
        keys += read & {kernels.variables[name].key for name in kernels.data + kernels.given}
        copies = {key: state[key].copy() for key in (*keys, "weights") if isinstance(state[key], np.ndarray)}
        self._kernels, self._state, self._rows = kernels, state | copies, rows

    def __call__(self, name: str) -> Marginal:
        kernels, state = self._kernels, self._state
        if self._rows and kernels.is_by_row(name):
            rows = self._rows.checked()
            for own, column in zip(kernels.data + kernels.given, rows.columns, strict=True):
                state = state | {kernels.variables[own].key: np.asarray(column, float)}
            state = Sweeps(kernels, state).led(state | {"row_count": len(rows), "weights": None})
        return Marginal.copying(kernels.summaries[name](**state))
