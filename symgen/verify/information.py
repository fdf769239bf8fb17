"""Check expectations against the density itself: by quadrature, or by draws where an observation is an array."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import sympy as sp
from scipy import special, stats

from symgen.algebra.indexed import Holds
from symgen.algebra.nodes import Avg, Greatest, Statistic, bottom_up, symbol_of
from symgen.model.model import FamilyModel
from symgen.runtime.data.reading import read
from symgen.runtime.distributions.outcomes import Outcomes
from symgen.runtime.errors import SymgenError, require
from symgen.runtime.estimator import Estimator
from symgen.verify.checker import Checker
from symgen.verify.claims import fault
from symgen.verify.evaluate import Values
from symgen.verify.means import tabulated
from symgen.verify.tolerances import QUADRATURE, ROUGH_QUADRATURE

DRAWS = 20_000
STEP = 2.0**-19


@dataclass(frozen=True)
class Population:
    """Observations that stand for one member, at one value of the covariates."""

    estimator: Estimator
    data: dict[str, Any]
    masses: np.ndarray
    is_drawn: bool
    arguments: dict[str, Any]
    """The keywords for the estimator's functions at this member."""

    def log_density(self, params: Values) -> np.ndarray:
        given = {name: self.arguments["values"][name] for name in self.estimator.kernels.given}
        rows = {name: np.repeat(value, len(self.masses), axis=0) for name, value in given.items()}
        values = {**self.arguments["values"], **rows, **params}
        return self.estimator.log_density(self.data, **self.arguments | {"values": values})

    def check(self, claimed: Any, values: np.ndarray, what: str) -> None:
        check_mean(self.masses, values, claimed, what, self.is_drawn)


def check_mean(masses: np.ndarray, values: np.ndarray, claimed: Any, what: str, is_drawn: bool = False) -> None:
    """Values that are not finite are left out, if they have next to no mass."""
    kept = np.isfinite(values)
    masses, values = masses[kept], values[kept]
    far = (masses < 1e-9) | (abs(values) > 1e4 * (masses @ abs(values)))
    if masses.sum() < 1 - ROUGH_QUADRATURE or abs(values) @ (masses * far) > 1e-3 * (abs(values) @ masses):
        return  # The mean is infinite, or lies too far out to tell.
    mean = masses @ values
    noise = 6 * np.sqrt(masses**2 @ (values - mean) ** 2) if is_drawn else 0
    # The rule may miss some mass at the ends.
    noise += 4 * abs(1 - masses.sum()) * abs(values[masses > 1e-9]).max()
    if not abs(float(claimed) - mean) <= noise + 2e-3 * (masses @ abs(values)) + 1e-9:
        raise fault(f"{what} is {float(claimed):.6g} at some trial values, and should be {mean:.6g}")


def arguments_at(checker: Checker, param_values: Values) -> dict[str, Any]:
    model = checker.model
    values = {v.name: np.asarray(param_values[v.name], float) for v in model.params + model.known}
    values |= {
        v.name: np.asarray(param_values[v.name], int if v.space.categorical else float)[None] for v in model.given
    }
    values |= {v.name: param_values[v.name] for v in model.sizes}
    return {"values": values, "categories": checker.categories(param_values)}


@np.errstate(all="ignore")
def population_of(checker: Checker, estimator: Estimator, param_values: Values) -> Population | None:
    """None where the member can be neither integrated over nor drawn from."""
    estimator = Estimator(replace(estimator.kernels, cancels=False))  # Tails that are lost to rounding have no mass.
    (first, *others), arguments = checker.model.data, arguments_at(checker, param_values)
    if not others and not first.shape:
        found = checker.integrator.masses(param_values)
        kept = found.masses > 1e-30
        points = found.points[kept].astype(int if first.space.categorical else float)
        return Population(estimator, {first.name: points}, found.masses[kept], False, arguments)
    if first.space.definite:
        return None if others else _weighted_matrices(estimator, first.name, len(param_values[first.name]), arguments)
    kernels, values = estimator.kernels, arguments["values"]
    outcomes = Outcomes(kernels, read(kernels, None, None, values, kernels.params, arguments["categories"]))
    try:
        if outcomes.is_small and sum(np.size(param_values[name]) for name in kernels.data) < 3:
            _, columns, masses = outcomes.grid(0)
            data = {
                v.name: column + v.space.categorical for v, column in zip(checker.model.data, columns, strict=False)
            }
            return Population(estimator, data, masses, False, arguments)
        estimator.sample(10, seed=0, **arguments)  # A refusal comes sooner this way.
        drawn = estimator.sample(DRAWS, seed=0, **arguments)
    except SymgenError:
        return None
    return Population(estimator, drawn if others else {first.name: drawn}, np.full(DRAWS, 1 / DRAWS), True, arguments)


def _weighted_matrices(estimator: Estimator, name: str, size: int, arguments: dict[str, Any]) -> Population:
    """Importance sampling from sums of squares, whose scale is moved to that of the member."""
    scale = np.eye(size)
    for count in (1000, 1000, DRAWS):
        proposal = stats.wishart(size + 1, scale)
        drawn = proposal.rvs(count, random_state=0).reshape(count, size, size)
        even = Population(estimator, {name: drawn}, np.ones(count), True, arguments)
        masses = special.softmax(even.log_density({}) - proposal.logpdf(drawn.T))
        scale = np.tensordot(masses, drawn, 1) / size
    return replace(even, masses=masses)


def mean_value(checker: Checker, closed: sp.Expr, rest: sp.Expr, values: Values) -> float | None:
    """closed + E[rest]. None where that cannot be had."""
    table = (np.zeros(1), np.ones(1)) if rest == 0 else tabulated(checker, rest, values)
    return None if table is None else float(checker.points.table(closed, values)) + float(table[1] @ table[0])


@np.errstate(all="ignore")
def check_information(
    checker: Checker, estimator: Any, form: tuple[sp.Expr, sp.Expr], changes: Sequence[Mapping]
) -> None:
    """Along a random change v of the parameters, v^T I v is the mean square of the log-density's derivative.

    `form` is v^T I v as closed + E[rest], and each of `changes` gives a name by which it knows v, by parameter.
    """
    params = checker.model.params
    for number, param_values in enumerate(checker.trial_params[:2]):
        if (population := population_of(checker, estimator, param_values)) is None:
            continue
        moves = {v.name: checker.points.direction(v, param_values) * checker.random.uniform(0.5, 1.5) for v in params}
        ends = [
            {**param_values, **{k: param_values[k] + side * STEP * move for k, move in moves.items()}}
            for side in (1, -1)
        ]
        ahead, behind = ({k: checker.points.repaired(end, params)[k] for k in moves} for end in ends)
        change = {name: (ahead[name] - behind[name]) / (2 * STEP) for name in moves}
        here = population.log_density({})
        forward, backward = population.log_density(ahead) - here, here - population.log_density(behind)
        # Where the two disagree, a kink or a jump lies between.
        smooth = abs(forward - backward) < 1e-2 * (STEP + abs(forward))
        squares = np.where(smooth, ((forward + backward) / (2 * STEP)) ** 2, np.nan)
        named = {names[name]: value for names in changes for name, value in change.items()}
        if (
            not (number and form[1] != 0)
            and (value := mean_value(checker, *form, {**param_values, **named})) is not None
        ):
            population.check(value, squares, "the information")
        if form[1] == 0 or not checker.model.data[0].shape:
            flat = np.concatenate([*map(np.ravel, change.values())])
            try:
                matrix = estimator.information(**population.arguments)
            except SymgenError:
                continue
            population.check(flat @ matrix @ flat, squares, "the compiled information")


@np.errstate(all="ignore")
def check_means(
    checker: Checker, estimator: Estimator, means: Mapping[sp.Expr, sp.Expr], sizes: Mapping[sp.Symbol, int]
) -> None:
    """Expectations of functions of one observed number, by quadrature."""
    model, param_values = checker.model, checker.trial_params[0]
    if not (means and checker.points.all_scalar) or model.data[1:]:
        return
    population = population_of(checker, estimator, param_values)
    assert population is not None
    values = {v.name: [[param_values[v.name]]] for v in model.params + model.known + model.given}
    values |= {name: points[:, None] for name, points in population.data.items()}
    for expr, mean in means.items():
        pair = {sp.Dummy("function"): expr.xreplace(sizes), sp.Dummy("mean"): mean.xreplace(sizes)}
        functions = sp.Tuple(*pair.values()).atoms(sp.Function)
        if all(type(f).__module__.startswith("sympy") or isinstance(f, Holds) for f in functions):
            found = _by_formula(model, pair, values)
            population.check(found["mean"][0], found["function"], f"the mean of {expr}")


def agree(claimed: Any, actual: Any, what: str) -> None:
    claimed, actual = np.asarray(claimed, float), np.asarray(actual, float)
    if not np.allclose(
        claimed.reshape(actual.shape), actual, rtol=ROUGH_QUADRATURE, atol=QUADRATURE * abs(actual).max()
    ):
        raise fault(f"{what} is {claimed.ravel()[0]:.6g} at some trial values, and should be {actual.ravel()[0]:.6g}")


@np.errstate(all="ignore")
def simulated_estimates(
    checker: Checker, estimator: Estimator, estimates: Mapping[sp.Expr, sp.Expr], values: Values, n: int
) -> dict[str, np.ndarray] | None:
    """By parameter, over many samples of n rows. `values` holds a member, with n rows of any covariates."""
    model, first = checker.model, {v.name: values[v.name][0] for v in checker.model.given}
    arguments = arguments_at(checker, {**values, **first})
    given = {v.name: np.asarray(values[v.name], int if v.space.categorical else float) for v in model.given}
    by_formula = checker.points.all_scalar and not model.given
    repeats = DRAWS if by_formula else 150
    if any(variable.space.definite for variable in model.data):
        return None
    tiled = {name: np.concatenate([rows] * repeats) for name, rows in given.items()}
    try:
        if by_formula and not model.data[1:]:
            found = checker.integrator.masses(values)
            require(abs(found.masses.sum() - 1) < QUADRATURE, "The rule misses some of the mass.")
            drawn = np.random.default_rng(0).choice(found.points, repeats * n, p=found.masses / found.masses.sum())
        else:
            drawn = estimator.sample(repeats * n, seed=0, **arguments | {"values": arguments["values"] | tiled})
        columns: Any = drawn if model.data[1:] else {model.data[0].name: drawn}
        samples = {name: rows.reshape(repeats, n, *rows.shape[1:]) for name, rows in columns.items()}
        if by_formula:
            return _by_formula(model, estimates, arguments["values"] | samples)
        known = {name: value for name, value in arguments["values"].items() if name not in estimator.kernels.params}
        options = arguments | {"values": known | given}
        fits = [estimator.fit({name: rows[k] for name, rows in samples.items()}, **options) for k in range(repeats)]
    except SymgenError:
        return None
    return {variable.name: np.array([fit.params[variable.name] for fit in fits]) for variable in model.params}


def _by_formula(
    model: FamilyModel, estimates: Mapping[sp.Expr, sp.Expr], values: dict[str, Any]
) -> dict[str, np.ndarray]:
    """Each row of the data is a sample."""
    arrays = {symbol_of(v.symbol): np.asarray(values[v.name], float) for v in model.variables if v.name in values}

    def evaluated(expr: sp.Expr) -> np.ndarray:
        expr = expr.replace(Holds, lambda test: sp.Piecewise((1.0, test), (0.0, True)))
        symbols = {symbol: sp.Dummy() for symbol in expr.free_symbols}
        function = sp.lambdify(list(symbols.values()), expr.xreplace(symbols), ["scipy", "numpy"], docstring_limit=0)
        return np.real(function(*(arrays[symbol] for symbol in symbols)))

    def named(node: sp.Expr) -> sp.Expr:
        if not isinstance(node, Statistic):
            return node
        pick: Callable[..., Any] = (
            np.mean if isinstance(node, Avg) else np.max if isinstance(node, Greatest) else np.min
        )
        arrays[name := sp.Dummy(real=True)] = pick(evaluated(node.body), axis=1, keepdims=True)
        return name

    found = {}
    for key, estimate in estimates.items():
        arrays[key] = evaluated(bottom_up(estimate, named))
        found[key.name] = np.atleast_2d(arrays[key])[:, 0]
    return found


def check_moments(estimates: np.ndarray, mean: Any, variance: Any, what: str) -> None:
    """Of each entry. Skewed distributions make the standard errors too small, so the test leaves room."""
    estimates = estimates.reshape(len(estimates), -1)
    squares = (estimates - np.ravel(np.asarray(mean, float))) ** 2
    for values, claimed, name in ((estimates, mean, "mean"), (squares, variance, "variance")):
        if claimed is None or not np.isfinite(values).all():
            continue
        noise = values.std(axis=0) / np.sqrt(len(values))
        slack = 0.05 * values.mean(axis=0) * (1 + 5 * (len(values) < 1000)) if name == "variance" else 1e-9
        if (abs(values.mean(axis=0) - np.ravel(np.asarray(claimed, float))) > 6 * noise + slack).any() and noise.all():
            raise fault(f"the {name} of the estimate of {what} disagrees with a simulation")
