"""Standard errors, intervals and tests for any likelihood, each worked out when it is first asked for."""

from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from symgen.runtime.data.held import HeldRows
from symgen.runtime.data.inputs import as_numbers
from symgen.runtime.data.rows import Rows
from symgen.runtime.errors import SymgenError, listed, require
from symgen.runtime.names import ByName, declared_name, name_of
from symgen.runtime.numerics.tolerances import LOGLIK_EQUAL, ROOT_TOLERANCE
from symgen.runtime.stored import stored
from symgen.runtime.uncertainty.ascent import ConstrainedAscent
from symgen.runtime.uncertainty.blocks import block_errors
from symgen.runtime.uncertainty.curvature import Curvature
from symgen.runtime.uncertainty.likelihood import Entries, Likelihood
from symgen.runtime.uncertainty.modes import Modes
from symgen.runtime.uncertainty.profiles import critical_drop, drop_at, drop_shape, edge_tail, profile_end

MOST_PROFILED_ENTRIES = 1000


class RatioTest(NamedTuple):
    statistic: float
    """Twice the fall in the log-likelihood."""
    df: int
    p_value: float


@stored
class Uncertainty:
    """`build` makes the Likelihood from the rows, or from None if none are given. It must pickle, without rows."""

    default_method, remark = "profile", ""

    def __init__(self, build: Callable[[Any], Likelihood], rows: Rows | None = None) -> None:
        self._build, self._held = build, None if rows is None else HeldRows(rows)
        self._kept: dict[Any, Any] = {}

    def __getstate__(self) -> dict[str, Any]:
        rebuilt = ("entries", "curvature", "modes", "pivots")
        return {name: value for name, value in vars(self).items() if name not in rebuilt}

    @property
    def held(self) -> HeldRows | None:
        return self._held

    @property
    def size(self) -> int:
        """How many numbers of the data each evaluation reads."""
        return 0 if self._held is None else self._held.size

    @cached_property
    def entries(self) -> Entries:
        return Entries(self._build(self._rows()))

    @cached_property
    def curvature(self) -> Curvature:
        return Curvature(self.entries)

    @cached_property
    def modes(self) -> Modes:
        require(
            len(self.entries.point) <= MOST_PROFILED_ENTRIES,
            f"This fit has {len(self.entries.point)} parameters, and profiles are limited to "
            f"{MOST_PROFILED_ENTRIES}. Use method='wald'.",
        )
        return Modes(ConstrainedAscent(self.curvature))

    def stderr(self) -> ByName[Any]:
        if "spread" in self._kept or (errors := self._remembered("blocks", self._by_blocks)) is None:
            return self._remembered("spread", self._spread)[0]
        return errors

    def _by_blocks(self) -> ByName[Any] | None:
        return None if self._block_errors is None else self.entries.by_name(self._block_errors)

    @cached_property
    def _block_errors(self) -> np.ndarray | None:
        return block_errors(self.entries)

    def covariance(self) -> np.ndarray:
        return self._remembered("spread", self._spread)[1]

    def interval(self, level: float = 0.95, method: str = "profile", params: Any = None) -> ByName[tuple[Any, Any]]:
        require(
            isinstance(level, Real) and 0 < level < 1,
            f"The level is {level!r}, and must lie between 0 and 1. For 95%, pass 0.95.",
        )
        methods = {"profile": self._profile_ends, "wald": self._wald_ends, "exact": self._exact_ends}
        if (ends := methods.get(str(method).lower())) is None:
            raise SymgenError(f"There is no method {method!r}. Use {listed([*map(repr, methods)], 'or')}.")
        many = isinstance(params, list | tuple | set | Mapping)
        names = None if params is None else tuple(map(name_of, params if many else [params]))
        return self._remembered((level, str(method).lower(), names), lambda: self._intervals(ends, level, names))

    def entry_interval(self, k: int, level: float) -> Sequence[float]:
        """By the profile of one entry, at its place in the vector."""
        return self._remembered(("entry", k, level), lambda: self._profile_ends(k, level))

    @np.errstate(all="ignore")
    def drops(self, name: Any, values: Any, entry: Any = ()) -> Any:
        """How far the profile log-likelihood of one entry is below the maximum, at each value."""
        self._rows()
        places, values = self._places(name), as_numbers(values, name_of(name)).astype(float)
        try:
            held = np.array([int(places[entry])])
        except (IndexError, TypeError):
            raise SymgenError(f"{name} has the shape {places.shape}. Name one entry of it with entry=.") from None
        return np.reshape([drop_at(self.modes, held, value[None]) for value in values.ravel()], values.shape)[()]

    @np.errstate(all="ignore")
    def test(self, fixed: Mapping[Any, Any]) -> RatioTest:
        """Against the same likelihood with these parameters fixed. In an array, NaN leaves an entry free."""
        self._rows()
        entries, curvature, point = self.entries, self.curvature, self._null_point(fixed)
        require(not entries.likelihood.prior, "A likelihood-ratio test takes no prior. Test a fit from sg.mle.")
        held = np.flatnonzero(~np.isnan(point))
        require(len(held), "The test has nothing to fix. Pass a value by name, as in test(mu=0).")
        df = len(held)
        if count := curvature.limits.equalities:
            equalities = curvature.limits.gradients(entries.point)[:count]
            together = np.vstack([equalities, np.eye(len(point))[held]])
            df = int(np.linalg.matrix_rank(together) - np.linalg.matrix_rank(equalities))
        drop = float(drop_at(self.modes, held, point[held]))
        on_end = np.count_nonzero((point == entries.low) | (point == entries.high))
        if drop == np.inf or not df:
            return RatioTest(2 * drop, df, float(drop < np.inf))
        require(
            df == 1 or not (on_end > 1 or curvature.on_edge[held].any()),
            "The ratio has no known distribution with several values fixed on ends of their spaces, or with an edge "
            "of the support among several. Test them one at a time.",
        )
        if curvature.on_edge[held[0]]:
            return RatioTest(2 * drop, df, self._edge_p_value(held[0], point[held[0]], drop))
        tail = special.gammaincc(drop_shape(entries, held, df), drop)
        if (
            on_end and drop > LOGLIK_EQUAL
        ):  # Half the time the estimate lands on that end, and one degree of freedom is lost.
            tail = (tail + (special.gammaincc((df - 1) / 2, drop) if df > 1 else 0)) / 2
        return RatioTest(2 * drop, df, float(tail))

    @np.errstate(all="ignore")
    def nested_test(self, statistic: float, df: int) -> RatioTest:
        """Against a smaller model of which only the log-likelihood is known. It must lie inside this one's space."""
        likelihood = self.entries.likelihood
        require(
            not (likelihood.prior or likelihood.feasibility),
            "With a prior, or a support that moves, the ratio is not chi-square. Pass the fixed values by name.",
        )
        return RatioTest(statistic, df, float(special.gammaincc(df / 2, statistic / 2)))

    def _rows(self) -> Any:
        return self._held and self._held.checked()

    def _remembered(self, key: Any, compute: Callable[[], Any]) -> Any:
        if key not in self._kept:
            if "entries" in vars(self):
                self._rows()
            with np.errstate(all="ignore"):
                self._kept[key] = compute()
        return deepcopy(self._kept[key])

    def _places(self, name: Any) -> np.ndarray:
        places = ByName(zip(self.entries.likelihood.estimates, self.entries.places, strict=True))
        require(name in places, f"There is no parameter {name_of(name)}. Choose from {listed(list(places))}.")
        return np.asarray(places[name])

    def _null_point(self, fixed: Mapping[Any, Any]) -> np.ndarray:
        entries = self.entries
        point = np.full(len(entries.point), np.nan)
        for name, value in fixed.items():
            places, value = self._places(name), as_numbers(value, name_of(name)).astype(float)
            require(
                value.shape in ((), places.shape),
                f"{name} has the shape {places.shape}, and its value {value.shape}. Pass one number, or that shape.",
            )
            value = np.broadcast_to(value, places.shape)
            stated = ~np.isnan(value)
            point[places[stated]] = value[stated]
            require((point[places] == value)[stated].all(), f"{name} is symmetric. Pass a symmetric value.")
        for k in entries.outside(point):
            raise SymgenError(f"{entries.name(k)} = {point[k]:g} is outside its space. Pass a value inside it.")
        for places in entries.fractions:
            total = np.nansum(point[places])
            whole = not np.isnan(point[places]).any()
            require(
                total < 1 + 1e-4 and (total > 1 - 1e-4 or not whole),
                f"The proportions add up to {total:g}. Make that 1.",
            )
            point[places] /= total if whole else 1
        return point

    def _covariance(self) -> np.ndarray:
        return self.curvature.covariance()

    def _spread(self) -> tuple[ByName[Any], np.ndarray]:
        covariance, every = self._covariance(), self.entries.every
        return self.entries.by_name(np.sqrt(covariance.diagonal())), covariance[np.ix_(every, every)]

    def _intervals(self, ends: Callable[..., Any], level: float, names: Sequence[str] | None) -> ByName[Any]:
        entries = self.entries
        declared = entries.likelihood.estimates
        names = [declared_name(name, declared) for name in (declared if names is None else names)]
        found = np.full((2, len(entries.point)), np.nan)
        for k in sorted({k for name in names for k in self._places(name).flat}):
            low, high = ends(k, level)
            if step := entries.step[k]:  # Inwards, to the values that the parameter can take.
                low, high = entries.point[k] + step * np.trunc(
                    (np.array([low, high]) - entries.point[k]) / step * (1 + ROOT_TOLERANCE)
                )
            found[:, k] = low, high
        lows, highs = map(entries.by_name, found)
        return ByName({name: (lows[name], highs[name]) for name in names})

    def _profile_ends(self, k: int, level: float) -> Sequence[float]:
        drop = critical_drop(self.curvature, k, level)
        return [profile_end(self.modes, k, side, drop) for side in (-1, 1)]

    def _wald_ends(self, k: int, level: float) -> Sequence[float]:
        if self._block_errors is not None and np.isfinite(
            reach := special.ndtri((1 + level) / 2) * self._block_errors[k]
        ):
            return self.entries.point[k] - reach, self.entries.point[k] + reach
        curvature = self.curvature
        if not curvature.regular[k]:
            where = "an edge of the support" if curvature.on_edge[k] else "an end of its space"
            raise SymgenError(
                f"{self.entries.name(k)} has no Wald interval: its estimate is at {where}, where it is not "
                "approximately normal. Use the default method, or choose other parameters with params=."
            )
        require(
            self.entries.powers[k] > 1,
            f"{self.entries.name(k)} has no standard error or Wald interval: it moves a place where the density falls "
            "to zero or peaks so sharply that the information is infinite. Use the default method, or choose other "
            "parameters with params=.",
        )
        reach = special.ndtri((1 + level) / 2) * np.linalg.norm(curvature.along[k])
        return self.entries.point[k] - reach, self.entries.point[k] + reach

    def _exact_ends(self, k: int, level: float) -> Sequence[float]:
        raise SymgenError(
            f"No exact interval is known for {self.entries.name(k)}: that takes a pivot, or a family of one "
            "number with one parameter, and no covariates or prior. Use the default method."
        )

    def _edge_p_value(self, k: int, value: float, drop: float) -> float:
        return min(edge_tail(self.curvature, k, drop), 1.0)
