"""Check generated code on a trial sample: its rewrites for stability are rules too, and could be wrong."""

from symgen.runtime.errors import SymgenError
from symgen.runtime.estimator import Estimator
from symgen.witness.bench import Bench
from symgen.witness.claims import check_maximum, fault
from symgen.witness.evaluate import mp


def check_estimator(bench: Bench, estimator: Estimator) -> None:
    model = bench.model
    for trial in bench.trials:
        values = trial.values
        data = {variable.name: values[variable.name] for variable in model.data}
        others = {variable.name: values[variable.name] for variable in model.given + model.known}
        labels = {
            v.name: range(1, int(bench.points.ends(v, values)[1]) + 1) for v in model.columns if v.space.categorical
        }
        options = {"categories": labels} if labels else {}
        params = {variable.name: values[variable.name] for variable in model.params}
        actual = bench.log_likelihood(trial.constants, trial.rows)
        if abs(actual) < 1e100:
            _agree(estimator.log_likelihood(data, values=others | params, **options), actual, "log-likelihood")
        try:
            fit = estimator.fit(data, values=others, **options)
        except SymgenError:
            continue  # So small a sample often has no estimate.
        best = bench.points.repaired(trial.constants | fit.params, model.params)
        if mp.isfinite(actual := bench.log_likelihood(best, trial.rows)):
            _agree(fit.log_likelihood, actual, "log-likelihood at the estimate")
            check_maximum(bench, trial, best, fit.params, slack=1e-11, far=False)
            return


def _agree(compiled: float, actual: float, what: str) -> None:
    if not abs(compiled - actual) <= 1e-7 * (1 + abs(actual)):
        raise fault(f"the compiled {what} is {compiled:.8g} on a trial sample, and should be {float(actual):.8g}")
