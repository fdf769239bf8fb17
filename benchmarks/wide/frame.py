"""How a row of the wide benchmark is declared, checked and timed."""

import os
import pkgutil
import time
import timeit
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

import symgen as sg

Call = Callable[[], Any]
Contest = Callable[[np.random.Generator, int], tuple[Call, Call]]
"""From a seeded generator and a size to symgen's call and the peer's. Each returns an array, or a tuple of them."""
Agreement = Callable[[np.ndarray, np.ndarray], bool]

ROUNDS, TURN_SECONDS, LONG_SECONDS = 3, 0.03, 0.5
REST_SECONDS = 0.12
"""BLAS's threads spin for about 0.1 s after a large product, which would slow the next contender."""
WITHOUT_LOOPS = ("interfaces", "latent")
"""The modules whose calls never use Numba."""


def within(tolerance: float) -> Agreement:
    """Relative to the peer's largest entry."""
    return lambda ours, peer: bool(np.max(abs(ours - peer)) <= tolerance * np.max(abs(peer)))


def as_high(ours: np.ndarray, peer: np.ndarray) -> bool:
    """For the objective that a search reaches."""
    return bool(np.all(ours >= peer - 1e-7 * abs(peer)))


def alike_draws(ours: np.ndarray, peer: np.ndarray) -> bool:
    """The means agree to five standard errors, and so do the mean deviations."""
    pairs = [(ours, peer), tuple(abs(draws - peer.mean(axis=0)) for draws in (ours, peer))]
    return all(np.all(abs(a.mean(0) - b.mean(0)) <= 5 * np.sqrt((a.var(0) + b.var(0)) / len(a))) for a, b in pairs)


@dataclass(frozen=True)
class WideRow:
    contest: Contest
    size: int
    peer: str
    agree: Agreement

    @property
    def group(self) -> str:
        return self.contest.__module__.rpartition(".")[2]


_rows: dict[str, WideRow] = {}


def row(peer: str, *sizes: int, agree: Agreement | float = 1e-9) -> Callable[[Contest], Contest]:
    """Adds a row for each size, named as `function/size`. A number for `agree` is a relative tolerance."""

    def add(contest: Contest) -> Contest:
        for size in sizes:
            assert (name := f"{contest.__name__}/{size}") not in _rows, f"Two rows are named {name}."
            _rows[name] = WideRow(contest, size, peer, agree if callable(agree) else within(agree))
        return contest

    return add


@cache
def compiled(name: str, verb: str = "mle", *options: Any) -> Any:
    """A catalogue family's estimator, which rows share."""
    return getattr(sg, verb)(getattr(sg.catalog, name), *options).compile()


def chosen_rows(names: Sequence[str]) -> dict[str, WideRow]:
    """A name picks a module's rows, or those that start with it. No name picks all."""
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        import_module(f"{__package__}.{module.name}")
    rows = sorted(_rows.items(), key=lambda item: item[1].group)
    picks = [{key for key, own in rows if name == own.group or key.startswith(name)} for name in names]
    picks = [{name} if name in _rows else found for name, found in zip(names, picks, strict=True)]
    if unknown := [name for name, found in zip(names, picks, strict=True) if not found]:
        raise SystemExit(f"No row is named {unknown[0]}. The rows are {', '.join(_rows)}.")
    return {key: own for key, own in rows if not names or any(key in found for found in picks)}


def cpu_seconds() -> float:
    """Of this process and of the commands that it has run."""
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def timed(own: WideRow, backends: Sequence[str], clock: Callable[[], float]) -> dict[str, float]:
    """The seconds of a call, by back end and for "peer", once their results agree. They take turns."""

    def turn(name: str, call: Call, count: int = 1) -> float:
        with sg.using(backend=name if name in backends else "numpy"):
            wall, cpu = time.perf_counter(), time.process_time()
            seconds = timeit.timeit(call, timer=clock, number=count) / count
        if time.process_time() - cpu > 1.2 * (time.perf_counter() - wall):
            time.sleep(REST_SECONDS)
        return seconds

    with warnings.catch_warnings(action="ignore"):
        ours, peer = own.contest(np.random.default_rng(0), own.size)
        calls, results = {"peer": peer} | dict.fromkeys(backends, ours), {}
        first = {name: turn(name, lambda name=name: results.update({name: calls[name]()})) for name in calls}
        for name in backends:
            _check(own, results[name], results["peer"])
        times = {name: [turn(name, call)] for name, call in calls.items()}
        for name, seconds in times.items():
            if seconds[0] > LONG_SECONDS:
                seconds[0] = min(seconds[0], first[name])
                del calls[name]
        counts = {name: int(TURN_SECONDS / times.pop(name)[0]) + 1 for name in calls}
        for _ in range(ROUNDS):
            for name, call in calls.items():
                times.setdefault(name, []).append(turn(name, call, counts[name]))
    return {name: min(seconds) for name, seconds in times.items()}


def _check(own: WideRow, ours: Any, peer: Any) -> None:
    for found, right in zip(*(part if isinstance(part, tuple) else (part,) for part in (ours, peer)), strict=True):
        if not own.agree(np.asarray(found, float), np.asarray(right, float)):
            raise ValueError(f"symgen finds {found}, and {own.peer} finds {right}.")
