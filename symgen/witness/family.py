"""Is the family a family of densities?"""

import numpy as np

from symgen.model.model import Variable
from symgen.runtime.errors import SymgenError
from symgen.witness.bench import Bench
from symgen.witness.claims import fault
from symgen.witness.evaluate import Values, mp
from symgen.witness.identifiability import check_identifiability

TOLERANCE = 2e-4
"""On the total mass. It lets a constant be typed to four digits."""


def check_family(bench: Bench) -> None:
    members = bench.members if bench.points.all_scalar else bench.members[:4]
    for member in members:
        _check_values(bench, member)
    if bench.model.family.normalised:
        _check_totals(bench, members)
    check_identifiability(bench)


def _at(values: Values, variables: tuple[Variable, ...]) -> str:
    shown = (np.array2string(np.asarray(values[v.name], float), formatter={"all": "{:.3g}".format}) for v in variables)
    return ", ".join(
        f"{variable.name} = {' '.join(text.split())}" for variable, text in zip(variables, shown, strict=True)
    )


def _check_values(bench: Bench, member: Values) -> None:
    """The density has a logarithm across its support, and that is the log-density that the engine derived."""
    model = bench.model
    for place in (0.001, 0.23, 0.52, 0.77, 0.999):
        places = {
            variable.name: place if variable == model.data[-1] else bench.random.random() for variable in model.data
        }
        values = bench.points.place(places, member) or member
        if mp.isnan(written := bench.log_density(values)):
            raise SymgenError(
                f"This is not a density: it is negative, undefined or not real at {_at(values, model.variables)}. "
                f"Narrow the support of {model.data[-1].name} or the parameters' spaces."
            )
        derived = bench.points.table(model.log_density, values)
        # Far in a tail, the user's formula may be a difference that even 50 digits cannot hold.
        allowed = 1e-25 * (1 + abs(written)) + 1e-45 * mp.exp(min(-written, 1e9))
        if derived != written and not abs(derived - written) <= allowed:
            raise fault(
                f"the log-density is {mp.nstr(derived)} at {_at(values, model.variables)}, not {mp.nstr(written)}"
            )
        for name in (variable.name for variable in model.data if variable.space.circular):
            if (
                not abs(bench.log_density({**values, name: np.add(values[name], 2 * mp.pi, dtype=object)}) - written)
                < 1e-20
            ):
                raise SymgenError(
                    f"The density does not repeat when {name} goes round the circle. "
                    "Use sp.Interval(-sp.pi, sp.pi) as its space."
                )


def _check_totals(bench: Bench, members: list[dict]) -> None:
    model = bench.model
    sampled = len(model.data) > 1 or bool(model.data[0].shape)
    failures = []
    for member in members:
        total, doubt = bench.integrator.total(member) or (1.0, 0.0)
        # What a grid misses can only add to the total, unless the integral itself is unresolved.
        if total < 1 - TOLERANCE - 10 * doubt or total > 1 + TOLERANCE + (
            10 * doubt if sampled else min(10 * doubt, 0.05)
        ):
            failures.append((member, total, doubt))
    if len(failures) > sampled:
        member, total, doubt = failures[0]
        others = tuple(variable for variable in model.variables if variable not in model.data)
        amount = (
            f"{'about ' * sampled}{total:.{2 if sampled else 6}g}, not one,"
            if doubt < 0.1 * total < 1e6
            else f"{'more' if total > 1 else 'less'} than one"
        )
        raise SymgenError(
            f"This is not a density: it {'sums' if all(v.space.discrete for v in model.data) else 'integrates'} to "
            f"{amount} "
            "over "
            f"{' and '.join(f'{v.name} in {v.space}' for v in model.data)}"
            f"{' at ' * bool(others)}{_at(member, others)}. "
            "Check its constant, its support and the parameters' spaces, or pass normalised=False if it is a "
            "likelihood term."
        )


def unbounded_at(bench: Bench, variable: Variable, side: int) -> Values | None:
    """A member whose density grows without bound towards this end of the support, if there is one."""
    for member in () if variable.space.discrete else bench.members:
        end = bench.points.ends(variable, member)[side > 0] + np.zeros(np.shape(member[variable.name]), int)
        near, nearer, nearest = (
            bench.log_density({**member, variable.name: end - side * mp.mpf(10) ** -k}) for k in (20, 30, 40)
        )
        if near + 0.01 < nearer < nearest - 0.01:
            return member
    return None
