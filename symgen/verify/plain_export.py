"""A plain export against the estimator that it stands for, which is checked already."""

from typing import Any

import numpy as np

from symgen.runtime.errors import SymgenError
from symgen.runtime.estimator import Estimator
from symgen.verify.checker import Checker


def check_plain_export(checker: Checker, estimator: Estimator, source: str) -> None:
    """Either may refuse so small a sample. Where both give a number, it must be the same."""
    scope: dict[str, Any] = {"__name__": "plain"}
    exec(compile(source, "<plain>", "exec"), scope)
    kernels = estimator.kernels
    for trial in checker.trials[:2]:
        values = {
            name: np.array(trial.values[name], float) for name in kernels.columns + kernels.params + kernels.known
        }
        values = {name: own[..., 0] if kernels.layouts[name].lengths else own for name, own in values.items()}
        data = {name: values.pop(name) for name in kernels.data}
        constants = {name: own for name, own in values.items() if name not in kernels.params}
        (_, first), *others = data.items()
        for name, arguments in (("log_density", values), ("gradient", values), ("fit", constants)):
            try:
                right = getattr(estimator, name)(data, values=arguments)
                found = scope[name](first, **dict(others), **arguments)
            except ValueError:
                continue
            if not np.allclose(_numbers(found), _numbers(right), 1e-6, 1e-8):
                raise SymgenError(
                    f"The plain export's {name} gives {found} on a trial sample, and the estimator gives {right}. "
                    "Leave out plain, for the full module."
                )


def _numbers(result: Any) -> Any:
    result = getattr(result, "log_likelihood", result)
    return np.hstack(list(result.values())) if isinstance(result, dict) else result
