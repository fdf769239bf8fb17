"""The support that an answer states for a density, tried on either side of each end of the true one."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from symgen.model.model import Variable
from symgen.teach.environments import Environment, is_finite
from symgen.teach.key import Key, wrong
from symgen.teach.reading.reader import TypedFormula
from symgen.teach.reading.tree import Unreadable
from symgen.teach.rounding import precision_of, rounding_error
from symgen.teach.verdict import Verdict, undecided
from symgen.verify.evaluate import mp

UNBOUNDED = undecided("The formula is right, but its condition does not say where it is zero.")
_NEAR, _FAR = 1e-6, 1e3


class _End(NamedTuple):
    """Points beside one end of a variable's range."""

    inside: Environment
    outside: Environment
    far_outside: Environment
    is_fixed: bool


def objection_to_support(
    key: Key, is_claimed: Callable[[Environment], bool], formulas: Sequence[TypedFormula]
) -> Verdict | None:
    """`is_claimed` says where the answer gives a density other than zero. The `formulas` hold its ends."""

    def claims(env: Environment) -> bool:
        with suppress(Unreadable):  # A function's argument may be past the limits there.
            return is_claimed(env)
        return False

    verdict = None
    for variable in (v for v in key.question.density_of if not (v.shape or v.space.circular or v.space.categorical)):
        ends = [end for env in key.envs for end in _ends(key, variable, env, formulas)]
        if all(claims(end.outside) and claims(end.far_outside) for end in ends):
            continue  # It says nothing of this variable's support.
        for end in ends:
            if claims(end.outside) and end.is_fixed and claims(end.far_outside):
                verdict = UNBOUNDED
            elif claims(end.outside):
                found = key.right(end.outside)
                return wrong("wrong_support", key.counterexample(end.outside, found, 0, [variable.name]))
            elif not claims(end.inside) and _is_possible(key, end.inside):
                return wrong("wrong_support", key.counterexample(end.inside, 0, key.right(end.inside), [variable.name]))
    return verdict


def _ends(key: Key, variable: Variable, env: Environment, formulas: Sequence[TypedFormula]) -> Iterator[_End]:
    space, precision = variable.space, max(precision_of(*formulas), _NEAR)
    low, high = map(mp.mpf, key.points.ends(variable, env.values))

    def at(point: Any) -> Environment:
        is_column = variable in key.glossary.model.columns
        return env.having({variable.name: np.full(env.count, point, object) if is_column else point})

    for end, formula, outwards in ((low, space.low, -1), (high, space.high, 1)):
        if is_finite(end):
            margin = precision * (abs(end) or min(1, high - low)) + rounding_error(end, *formulas)
            gap = mp.mpf(space.step) if space.discrete else margin
            distances = (0 if space.discrete else -gap, gap, mp.ceil(_FAR * (1 + abs(end))))
            inside, outside, far = (at(end + outwards * distance) for distance in distances)
            yield _End(inside, outside, far, bool(formula.is_number))


def _is_possible(key: Key, env: Environment) -> bool:
    """The data may shut out some of a parameter's range, and one variable some of another's."""
    if key.glossary.kind == "posterior" and any(key.glossary.model.moving_ends()):
        return False
    is_inside = key.points.allows(key.question.density_of, env.values)
    return is_inside and is_finite(density := key.right(env)) and bool(density > 0)
