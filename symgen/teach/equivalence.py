"""Results that have many right forms: a sufficient statistic, a natural parameter and a log-partition function."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from symgen.teach.environments import Environment, is_finite
from symgen.teach.key import Answer, Key
from symgen.teach.operations import Misfit
from symgen.teach.verdict import Verdict
from symgen.verify.evaluate import mp

FORM_QUESTIONS = ("sufficient_statistic", "natural_parameter", "log_partition")
"""So many formulas answer these that a line of working is taken for one only if that is what was asked."""
_STEP = mp.mpf(10) ** -20
_MISFIT = 1e-9


def judge_equivalent(key: Key, answer: Answer) -> Verdict | None:
    """None unless the answer is the right one in another form, as the question's `equivalence` allows."""
    kind = key.question.equivalence
    try:
        is_right = _is_one_to_one(key, answer) if kind == "one-to-one" else _is_affine(key, answer, kind == "shifted")
    except (Misfit, ArithmeticError, np.linalg.LinAlgError):
        return None
    return Verdict("correct", "Correct, in an equivalent form.") if is_right else None


def _flat(value: Any) -> np.ndarray:
    if value is None or not is_finite(value):
        raise ArithmeticError
    return np.ravel(np.asarray(value, object))


def _slopes(answer: Answer, env: Environment, moved: Sequence[Environment]) -> np.ndarray:
    """A row for each entry of the answer, and a column for each small move."""
    return np.array([(_flat(answer(other)) - _flat(answer(env))) / _STEP for other in moved], float).T


def _in_parameters(key: Key, env: Environment) -> list[Environment]:
    return [env.having({v.name: env.values[v.name] + _STEP}) for v in key.glossary.model.params]


def _in_data(key: Key, env: Environment) -> list[Environment]:
    columns = {variable.name: env.values[variable.name] for variable in key.glossary.model.data}
    return [env.having({name: x + _STEP * unit}) for name, x in columns.items() for unit in np.eye(len(x), dtype=int)]


def _multiple(found: np.ndarray, right: np.ndarray) -> np.ndarray | None:
    """The matrix that takes the right slopes to those found, if there is one."""
    matrix = np.linalg.lstsq(right.T, found.T, rcond=None)[0].T
    scales = abs(found).max(axis=1, keepdims=True)
    return matrix if np.all(abs(matrix @ right - found) <= _MISFIT * scales) else None


def _is_invertible(matrix: np.ndarray | None) -> bool:
    if matrix is None or matrix.shape[0] != matrix.shape[1] or not matrix.any(axis=1).all():
        return False
    return bool(np.linalg.cond(matrix / abs(matrix).max(axis=1, keepdims=True)) < 1e9)


def _is_affine(key: Key, answer: Answer, is_shifted: bool) -> bool:
    """Rescaling the statistic rescales the natural parameter, and shifting it adds a multiple of that to A."""
    natural = Answer(lambda env: [env.table(meaning) for meaning in key.question.meanings.values()])
    if is_shifted:
        given = answer
        answer = Answer(lambda env: _flat(given(env)) - _flat(key.right(env)))
    for env in key.envs:
        if _slopes(answer, env, _in_data(key, env)).any():
            return False
        # The known constants stay as they are, and the parameters move.
        points = [
            env,
            env.twin,
            env.having(
                {v.name: (2 * env.values[v.name] + env.twin.values[v.name]) / 3 for v in key.glossary.model.params}
            ),
        ]
        found, right = (
            np.hstack([_slopes(f, at, _in_parameters(key, at)) for at in points])
            for f in (answer, natural if is_shifted else key.right)
        )
        matrix = _multiple(np.where(abs(found) < 1e-15, 0, found), right)
        if matrix is None or (len(matrix) != 1 if is_shifted else not _is_invertible(matrix)):
            return False
    return True


def _is_one_to_one(key: Key, answer: Answer) -> bool:
    """It changes with the data exactly when the right statistic does, and never turns back."""
    orientations, given = set(), answer

    def total(env: Environment) -> Any:
        """T(x), with a bare x, stands for its sum."""
        value, count = np.asarray(given(env), object), len(_flat(key.right(env)))
        return (
            value.sum(axis=-1)
            if value.shape == ((env.count,) if count == 1 else ()) or value.shape == (count, env.count)
            else value[()]
        )

    answer = Answer(total)
    for env in _spread(key):
        if _slopes(answer, env, _in_parameters(key, env)).any():
            return False
        moved = _in_data(key, env)
        right = _slopes(key.right, env, moved)
        if np.linalg.matrix_rank(right) < len(right) or not right.size or right.shape[1] <= len(right):
            continue
        matrix = _multiple(_slopes(answer, env, moved), right)
        if matrix is None or not _is_invertible(matrix):
            return False
        orientations.add(np.linalg.det(matrix) > 0)
    return len(orientations) == 1


def _spread(key: Key) -> list[Environment]:
    """The samples with ties broken, and where the data may be negative, their mirror images too."""
    data, found = key.glossary.model.data, []
    for env in key.envs:
        apart = {
            v.name: env.values[v.name] + np.arange(1, env.count + 1) * mp.mpf(10) ** -3 * v.space.discrete for v in data
        }
        found.append(env.having(apart))
        if all(v.space.low.is_infinite and v.space.high.is_infinite for v in data):
            found.append(env.having({name: -x for name, x in apart.items()}))
    return found
