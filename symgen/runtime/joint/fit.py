"""What a fit of a model of several variables holds: estimates, and what is known of the latent variables."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from symgen.runtime.data.labels import Axes
from symgen.runtime.errors import SymgenError, listed
from symgen.runtime.joint.kernels import JointKernels, State
from symgen.runtime.names import ByName, declared_name
from symgen.runtime.stored import stored

_MOST_LISTED = 12


@stored
class Marginal:
    """One latent variable: `mean` and `variance`, a vector's `covariance`, a label's `probabilities`, and `draws`."""

    def __init__(self, **moments: Any) -> None:
        vars(self).update(moments)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"This latent variable has no {name}. It has {listed(list(vars(self)))}.")

    def __repr__(self) -> str:
        return f"Marginal({', '.join(f'{name} of shape {np.shape(value)}' for name, value in vars(self).items())})"


@stored
class Marginals(Mapping[str, Marginal]):
    """By name. Each is computed when it is first asked for, and a pickle holds them all."""

    def __init__(self, names: tuple[str, ...], find: Any) -> None:
        self._names, self._find, self._found = names, find, dict[str, Marginal]()

    def __getitem__(self, key: Any) -> Marginal:
        if (name := declared_name(key, self._names)) not in self._names:
            raise KeyError(f"{name} is not among the latent variables here: {listed(self._names) or 'there are none'}.")
        if name not in self._found:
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
        return {"_names": self._names, "_find": None, "_found": dict(self)}

    def __repr__(self) -> str:
        return f"Marginals({', '.join(self._names)})"


@stored
@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class JointFit:
    estimator: Any
    latent: Mapping[str, Marginal]
    n: float
    """The number of rows, or their total weight."""
    known: ByName[Any]
    sizes: Mapping[str, int]
    axes: Axes

    @property
    def categories(self) -> ByName[list[Any]]:
        """By variable, the labels in the order of the plate that they index."""
        variables = self.estimator.kernels.variables.items()
        return ByName(
            {
                name: self.axes.categories[own.categories].tolist()
                for name, own in variables
                if own.categories in self.axes.categories
            }
        )

    def entries(self, name: str, value: Any) -> list[tuple[str, tuple[int, ...]]]:
        """The name and the place of each entry of an array that has a variable's shape."""
        lengths = self.estimator.kernels.variables[name].lengths
        labels = [self.axes.labels(length, count) for length, count in zip(lengths, np.shape(value), strict=False)]
        return [
            (
                f"{name}[{', '.join(str(axis[k]) for axis, k in zip(labels, place, strict=False))}]" if place else name,
                place,
            )
            for place, _ in zip(np.ndindex(np.shape(value)), range(_MOST_LISTED), strict=False)
        ]

    def _table(
        self, header: tuple[str, ...], columns: Mapping[str, tuple[Any, ...]], digits: tuple[str, ...]
    ) -> list[str]:
        rows = [header]
        for name, arrays in columns.items():
            for words, place in self.entries(name, arrays[0]):
                rows.append(
                    (words, *(format(np.asarray(a)[place], form) for a, form in zip(arrays, digits, strict=True)))
                )
            if (more := np.size(arrays[0]) - _MOST_LISTED) > 0:
                rows.append((name, f"({more} more)", *[""] * (len(header) - 2)))
        widths = [max(map(len, column)) + 2 for column in zip(*rows, strict=True)]
        return ["", *("".join(map(str.ljust, row, widths)).rstrip() for row in rows)] if columns else []

    def _heading(self) -> str:
        return f"{self.estimator.kernels.title}, n = {self.n:.10g}"


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class AscentFit(JointFit):
    params: ByName[Any]
    history: np.ndarray = field(default_factory=lambda: np.empty(0))
    """The objective at each point on the way. The last is at the fit."""
    converged: bool = False
    shared: State = field(default_factory=dict)
    """The arrays of the factors that new rows do not move."""

    @property
    def objective(self) -> float:
        return float(self.history[-1]) if len(self.history) else np.nan

    @property
    def log_likelihood(self) -> float:
        """Of the data, with the latent variables integrated out."""
        if self.estimator.kernels.kind != "em":
            raise AttributeError("A variational fit has no log_likelihood. Its `bound` is a lower bound on that.")
        return self.objective

    @property
    def bound(self) -> float:
        """The evidence lower bound, with all its constants. After an exact E-step it is the log-likelihood."""
        return self.objective

    def infer(self, data: Any, /, **arguments: Any) -> Mapping[str, Marginal]:
        """The latent variables of new rows. On a chain it smooths, unless `filtered=True`."""
        return self.estimator.inferred(self, data, **arguments)[0]

    def score(self, data: Any, /, **arguments: Any) -> float:
        """The log-likelihood of new rows. It takes what `infer` takes."""
        if self.estimator.kernels.kind != "em" or self.shared:
            raise SymgenError(
                "score needs exact local latent variables. Use infer, or fit these rows and read `bound`."
            )
        return self.estimator.inferred(self, data, **arguments)[1]

    def sample(self, n: int, /, *, seed: Any = 0, **given: Any) -> ByName[np.ndarray]:
        """`n` new rows and their latent variables, by name. Shared latent variables come from their factors."""
        return self.estimator.sampled(self, n, seed, given)

    def __repr__(self) -> str:
        kernels: JointKernels = self.estimator.kernels
        lines = [
            self._heading(),
            *self._table(("parameter", "estimate"), {k: (v,) for k, v in self.params.items()}, (".10g",)),
        ]
        shown = [
            name
            for name in self.latent
            if not kernels.variables[name].is_local and not kernels.variables[name].categories
        ]
        moments = {name: (self.latent[name].mean, np.sqrt(self.latent[name].variance)) for name in shown}
        lines += self._table(("latent", "mean", "std. dev."), moments, (".6g", ".4g"))
        if len(self.history):
            lines += [
                "",
                f"{'log-likelihood' if kernels.kind == 'em' else 'evidence lower bound'}  {self.objective:.10g}",
            ]
            lines += [] if self.converged else [f"It has not converged after {len(self.history) - 1} steps."]
        return "\n".join(lines)
