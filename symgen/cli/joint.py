"""`symgen fit` for a model of several variables: its flags, and its results as JSON and as tables."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
import sympy as sp

from symgen.model.graph import Graph
from symgen.runtime.errors import RowError, SymgenError
from symgen.runtime.joint.fit import JointFit
from symgen.runtime.joint.sampler import GibbsFit

_MOMENTS = ("mean", "variance", "covariance", "probabilities")
_OBJECTIVES = ("log_likelihood", "bound", "value", "objective_error", "converged")
_FLAGS = {
    r'missing="latent"': "--missing latent",
    r"\blengths=": "--sequence",
    r"\b(start|starts|seed|epochs|batch|rate)=": r"--\1",
    r"\bsg\.posterior\b": "sg.posterior in the model file",
    r"\bsg\.(em|variational|gibbs)\b(\(model\))?": r"--what \1",
}


def roles_of(model: Graph) -> Any:
    """Its variables by role, as a Family has them. A parameter or a constant that is picked is an array."""
    nodes = model.joint.nodes
    roles: dict[str, dict[Any, Any]] = {role: {} for role in ("data", "given", "params", "known")}
    for node in nodes.values():
        if node.role in roles and node.name not in nodes.fixed:
            is_picked = node.role in ("params", "known") and node.plates
            roles[node.role][sp.IndexedBase(node.name) if is_picked else node.public] = node.space
    return SimpleNamespace(**roles, values={})


def sizes_in(model: Graph, known: Mapping[str, str]) -> dict[str, int]:
    """Those values of --known that are sizes."""
    sizes = {name: known[name] for name in map(str, model.joint.sizes) if name in known}
    for name, text in sizes.items():
        if name == model.rows.name:
            raise SymgenError(f"{name} is the number of rows. Leave out --known {name}={text}.")
        if not text.isdecimal():
            raise SymgenError(f"{name} is a size, so --known {name}={text} must be a whole number from 1 up.")
    return {name: int(text) for name, text in sizes.items()}


@contextmanager
def remedies_as_flags(model: object) -> Iterator[None]:
    """A refusal names Python's keywords, and the user has flags."""
    try:
        yield
    except SymgenError as error:
        if not isinstance(model, Graph) or isinstance(error, RowError):
            raise
        sizes, message = "|".join(re.escape(str(size)) for size in model.joint.sizes), str(error)
        for keyword, flag in (_FLAGS | {rf"(?<!--known )(?<!per=)\b({sizes})=(?=[\d.])": r"--known \1="}).items():
            message = re.sub(keyword, flag, message)
        raise SymgenError(message) from error


def record_of(fit: JointFit, level: float | None) -> dict[str, Any]:
    """For JSON. The draws themselves are left out."""
    latent = {
        name: {key: getattr(own, key) for key in _MOMENTS if hasattr(own, key)} for name, own in fit.latent.items()
    }
    record = {"params": fit.params, "n": fit.n, "sizes": fit.sizes, "latent": latent}
    names = ("rhat", "ess", "unmixed") if isinstance(fit, GibbsFit) else _OBJECTIVES
    record |= {name: getattr(fit, name) for name in (*names, "history") if hasattr(fit, name)}
    if hasattr(fit, "gap"):
        record |= {name: getattr(fit, name) for name in ("objective", "gap", "multipliers")}
    columns = {variable: names for variable, names in fit.axes.columns.values() if names}
    record |= {name: own for name, own in (("categories", fit.categories), ("columns", columns)) if own}
    return record if level is None else record | {"level": level, "interval": intervals_of(fit, level)}


def intervals_of(fit: JointFit, level: float) -> dict[str, Any]:
    if not isinstance(fit, GibbsFit):
        raise SymgenError("Only draws from the posterior give intervals here. Leave out --interval, or use gibbs.")
    numbers = {name: own.draws for name, own in fit.latent.items() if hasattr(own, "mean")}
    return {
        name: np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=(0, 1)) for name, draws in numbers.items()
    }


def entries_of(fit: JointFit, name: str, shape: tuple[int, ...], skipped: int = 0) -> list[str]:
    """What each entry is called, without the first `skipped` axes."""
    own = fit.estimator.kernels.variables[name]
    lengths = (*own.lengths, own.categories)[skipped:]
    labels = [fit.axes.labels(length, count) for length, count in zip(lengths, shape, strict=False)]
    places = (", ".join(str(axis[k]) for axis, k in zip(labels, place, strict=True)) for place in np.ndindex(shape))
    return [f"{name}[{place}]" if place else name for place in places]


def table_of(fit: JointFit) -> pd.DataFrame:
    """A row for each entry of each parameter and latent variable."""
    columns = {name: {"estimate": value} for name, value in fit.params.items()}
    for name, own in fit.latent.items():
        columns[name] = _summaries(own)
        if isinstance(fit, GibbsFit) and "mean" in columns[name]:
            columns[name] |= {"rhat": fit.rhat[name], "ess": fit.ess[name]}
    frames = []
    for name, arrays in columns.items():
        entries = entries_of(fit, name, np.shape(next(iter(arrays.values()))))
        frames.append(pd.DataFrame({"variable": name, "entry": entries} | {k: np.ravel(a) for k, a in arrays.items()}))
    return pd.concat(frames)


def inferred(fit: JointFit, data: Any, arguments: Mapping[str, Any]) -> pd.DataFrame:
    """A row for each new row, with its own latent variables."""
    kernels = fit.estimator.kernels
    if isinstance(fit, GibbsFit):
        raise SymgenError("A Gibbs sampler's draws are for the rows that it saw. Leave out --predict.")
    if not (hasattr(fit, "infer") and (names := [name for name in fit.latent if kernels.is_by_row(name)])):
        raise SymgenError("--predict gives each new row's latent variables, and this fit has none. Leave it out.")
    latent, columns = fit.infer(data, **arguments), dict[str, Any]()
    for name in names:
        for kind, values in _summaries(latent[name]).items():
            headings = (f"{kind}({entry})" for entry in entries_of(fit, name, values.shape[1:], skipped=1))
            columns |= dict(zip(headings, values.reshape(len(values), -1).T, strict=True))
    return pd.DataFrame(columns)


def predicted(fit: Any, arguments: Mapping[str, Any]) -> pd.DataFrame:
    """A row for each new row, from its covariates."""
    found, name = np.asarray(fit.predict(**arguments)), fit.estimator.kernels.data[0]
    if found.ndim > 1:
        headings = [f"prediction({entry})" for entry in entries_of(fit, name, found.shape[1:], skipped=1)]
        return pd.DataFrame(found.reshape(len(found), -1), columns=headings)
    frame = pd.DataFrame({"prediction": found})
    if name in fit.categories and hasattr(fit, "predict_proba"):
        frame[[f"p({label})" for label in fit.categories[name]]] = fit.predict_proba(**arguments)
    return frame


def _summaries(marginal: Any) -> dict[str, Any]:
    if hasattr(marginal, "probabilities"):
        return {"probability": marginal.probabilities}
    return {"mean": marginal.mean, "sd": np.sqrt(marginal.variance)}
