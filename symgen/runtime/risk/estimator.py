"""The minimum of a risk, or why it has none."""

from itertools import islice
from typing import Any

import numpy as np

from symgen.runtime.data.labels import Axes
from symgen.runtime.errors import Best, Breakdown, SymgenError, listed, require
from symgen.runtime.joint.ascent import JointEstimator, require_counts
from symgen.runtime.joint.kernels import State
from symgen.runtime.joint.marginals import Marginals
from symgen.runtime.names import ByName
from symgen.runtime.risk.descent import Descent, RiskSearch
from symgen.runtime.risk.feasibility import Infeasible
from symgen.runtime.risk.features import Gram, kernel_features
from symgen.runtime.risk.fit import RiskFit
from symgen.runtime.risk.kernels import RiskKernels
from symgen.runtime.risk.norms import sharpened
from symgen.runtime.risk.online import online_descent

MOST_RISK_BYTES = 2**32
_RISK_STARTS, _MOST_FIRST_POINTS = 12, 100


class RiskEstimator(JointEstimator):
    METHODS = ("fit", "with_params", "objective", "log_likelihood")
    kernels: RiskKernels

    @np.errstate(all="ignore")
    def fit(
        self,
        data: Any,
        /,
        *,
        kernel: Gram | None = None,
        epochs: int | None = None,
        rate: float | None = None,
        seed: Any = 0,
        starts: int | None = None,
        start: Any = None,
        weights: Any = None,
        categories: Any = None,
        values: Any = None,
        **named: Any,
    ) -> RiskFit:
        """The minimum, or the end of the online steps.

        Args:
            kernel: From two arrays of rows to their Gram matrix. It takes the place of the inner product.
            epochs: For online steps, the most passes over the rows; 100 by default.
            rate: For online steps, the multiple of the gradient; 1 by default.
            starts: How many to try, where the problem is not known to be convex.
            start: First values of parameters, by name.
        """
        kernels, is_online = self.kernels, bool(self.kernels.row_gradients)
        require_counts(epochs=epochs, starts=starts)
        require(is_online or epochs is rate is None, 'epochs and rate are for sg.minimise(risk, method="online").')
        require(rate is None or 0 < rate < np.inf, "rate must be a positive number.")
        require(weights is None or not is_online, "Online steps take no weights. Repeat the rows instead.")
        seen, stated = self._observed(data, values, named, start, weights, None, categories)
        state, rows = self._counted(seen.state)
        common, found = self._common(seen.sample, seen.state), dict[str, Any]()
        if kernel is not None:
            require(not stated, "A fit with a kernel takes no start. Leave it out.")
            state, found["features"] = self._in_features(state, kernel)
        if is_online:
            zeros = {
                kernels.variables[name].key: np.zeros(kernels.shape_of(name, state))[()] for name in kernels.params
            }
            state, found["updates"], found["converged"] = online_descent(
                kernels, state | zeros | stated, epochs or 100, rate or 1
            )
            found["objective"] = self._objective(state)
        else:
            best = self._minimum(state, stated, starts, np.random.default_rng(seed), seen.sample.axes, rows)
            found |= {"objective": best.objective, "gap": best.gap if best.is_convex else None, "converged": True}
            found["multipliers"], state = self._multipliers(best.state, rows, seen.state["row_count"]), best.state
        params = self._by_name(state)
        hidden = [name for name in params if kernel and kernels.feature_size in kernels.variables[name].lengths]
        shown = ByName({name: value for name, value in params.items() if name not in hidden})
        in_features = {name: params[name] for name in hidden}
        return RiskFit(**common, **found, params=shown, in_features=in_features, latent=Marginals((), None))

    def with_params(self, *, categories: Any = None, values: Any = None, **named: Any) -> RiskFit:
        """The predictor at stated parameters, with no data."""
        return RiskFit(**self._stated(categories, values, named))

    @np.errstate(all="ignore")
    def objective(self, data: Any, /, **arguments: Any) -> float:
        """The total loss plus the penalty, at parameters that are passed by name. Constraints are not tested."""
        return self._objective(self._counted(self._at(data, arguments))[0])

    def log_likelihood(self, data: Any, /, **arguments: Any) -> float:
        require(self.kernels.kind == "likelihood", "A risk has no log_likelihood. Call objective.")
        return -self.objective(data, **arguments)

    def _objective(self, state: State) -> float:
        return float(self.kernels.objective(**self.kernels.with_slacks(state))["objective"])

    def _counted(self, state: State) -> tuple[State, np.ndarray]:
        """Without the rows that have no weight, and with the positions of the others."""
        kernels, weights, rows = self.kernels, state["weights"], np.arange(state["row_count"])
        if weights is not None:
            rows = np.flatnonzero(weights)
            state = kernels.weighted(kernels.with_rows(state, rows, kernels.data + kernels.given), weights[rows])
        return kernels.softened(state) | {
            kernels.weight_key: np.ones(len(rows)) if weights is None else weights[rows]
        }, rows

    def _multipliers(self, state: State, rows: np.ndarray, count: int) -> dict[str, Any]:
        found = {own.name: state[own.key] for own in self.kernels.constraints}
        for own in (own for own in self.kernels.constraints if own.is_by_row):
            found[own.name] = np.zeros((count, *state[own.key].shape[1:]))
            found[own.name][rows] = state[own.key]
        return found

    def _in_features(self, state: State, kernel: Gram) -> tuple[State, Any]:
        kernels, count = self.kernels, state["row_count"]
        require(
            kernels.feature_size,
            "A kernel stands for inner products, and this risk uses its vectors in other ways too, as through single "
            "entries, bounds or an absolute value. Leave out kernel, or pass features of your own.",
        )
        _require_room(4 * count**2, f"A kernel's Gram matrix on {count} rows")
        features, table = kernel_features(kernel, state[kernels.feature_key])
        return state | {
            kernels.feature_key: table,
            kernels.size_keys[kernels.feature_size or ""]: table.shape[1],
        }, features

    def _minimum(
        self, state: State, stated: State, starts: int | None, random: Any, axes: Axes, rows: np.ndarray
    ) -> Descent:
        search, found, failure = RiskSearch(self.kernels, state), list[Descent](), None
        _require_room(search.numbers_held, f"A step for these {search.flat.size} unknowns")
        for start in islice(search.starts(stated, random), max(_MOST_FIRST_POINTS, starts or 0)):
            try:
                found.append(
                    sharpened(self.kernels, state, start) if self.kernels.softness_key else search.descent(start)
                )
            except Infeasible as cause:
                failure = cause if failure is None else failure
                if self.kernels.is_convex or self.kernels.is_quadratic:
                    break
            except Breakdown:
                continue
            is_settled = found and found[-1].is_convex and (found[-1].ending != "stalled" or len(found) > 2)
            if is_settled or len(found) >= (starts or _RISK_STARTS):
                break
        if not found:
            raise SymgenError(_NO_START if failure is None else self._conflict(failure, rows))
        lowest = min(found, key=lambda own: own.objective + (np.inf if own.ending == "stalled" else 0))
        near = (own for own in found if own.objective <= lowest.objective + 1e-8 * abs(lowest.objective))
        best = next((own for own in near if own.ending == "converged"), lowest)
        for own in (own for own in self.kernels.constraints if own.relation in "<>" and best.ending == "converged"):
            require(
                not np.any(best.state[own.key]),
                f"No optimum meets {own.words}: the best values have equality there. Write it with {own.relation}=.",
            )
        if best.ending != "converged":
            refusal = SymgenError(self._cause(best, axes))
            refusal.best = Best(self._by_name(best.state), -best.objective)
            raise refusal
        return best

    def _conflict(self, cause: Infeasible, rows: np.ndarray) -> str:
        conflict = {own: entries for own, entries in cause.conflict.items() if own.words}
        places = {int(rows[k]) for own, entries in conflict.items() if own.is_by_row for k in entries.nonzero()[0]}
        words = listed(list(dict.fromkeys(own.words for own in conflict)))
        if not places:
            return f"The constraints are infeasible: no values of the parameters meet {words}. Remove or relax one."
        shown = listed([*map(str, sorted(places)[:8]), *(["others"] if len(places) > 8 else [])])
        return (
            f"The constraints are infeasible: no values of the parameters meet {words} in every row, as when no margin "
            f"separates the classes. The rows at positions {shown} conflict. Move that constraint into the loss, as "
            "C*sp.Max(0, violation)."
        )

    def _cause(self, best: Descent, axes: Axes) -> str:
        kernels = self.kernels
        if best.ending == "stalled":
            return (
                "No optimum was found: the search does not settle. The objective may have none, or have it where it "
                "has no derivative. Write kinks with Max or Abs, rescale the data, or pass start=."
            )
        if best.ending == "collinear":
            return (
                "The optimum cannot be found in double precision: some covariates are nearly collinear, as when one is "
                "far from zero beside an intercept. Centre them, or drop one."
            )
        name = max(kernels.params, key=lambda name: np.max(abs(best.step[kernels.variables[name].key])))
        own, step = kernels.variables[name], np.asarray(best.step[kernels.variables[name].key])
        place = tuple(map(int, np.unravel_index(np.argmax(abs(step)), step.shape)))
        end = f"{own.allowed.high if step[place] > 0 else own.allowed.low:g}".replace("inf", "infinity")
        trend = (
            "No estimate exists: the likelihood keeps rising"
            if kernels.kind == "likelihood"
            else "No minimum exists: the objective keeps falling"
        )
        if best.ending == "edge":
            remedy = "which its space leaves out. Close the space at that end, or add a penalty."
        else:
            remedy = "as when the loss is unbounded below or the classes are separable. Add a penalty or a constraint."
        return f"{trend} as {kernels.entry_name(name, place, axes)} goes to {end}, {remedy}"


_NO_START = (
    "The objective or its gradient has no finite value at any start that was tried. Check that logarithms and roots "
    "have positive arguments for these data, or pass start=."
)


def _require_room(numbers: float, what: str) -> None:
    require(
        8 * numbers <= MOST_RISK_BYTES,
        f"{what} needs about {8 * numbers / 2**30:.1f} GiB of memory, and the limit is {MOST_RISK_BYTES // 2**30} GiB. "
        "Fit fewer rows, or use fewer explicit features.",
    )
