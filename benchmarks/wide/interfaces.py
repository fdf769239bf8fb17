"""An exported module, and the command line from start to exit."""

import json
import os
import runpy
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy import special, stats
from sklearn.naive_bayes import GaussianNB

from benchmarks.class_rows import classes
from benchmarks.wide.classes import naive_bayes
from benchmarks.wide.frame import compiled, row
from benchmarks.wide.regressions import design

FOLDER = tempfile.TemporaryDirectory()
SCRIPT = "import sys, pandas as pd; table = pd.read_csv(sys.argv[1])\n"


@cache
def exported(estimator):
    return runpy.run_path(str(estimator.save(Path(FOLDER.name, f"exported_{id(estimator)}.py"))))


def written(table):
    table.to_csv(path := Path(FOLDER.name, f"table_{len(table)}.csv"), index=False)
    return str(path)


def printed(*arguments):
    """The first run compiles the libraries' bytecode, as an installer would."""
    settings = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": sys.pycache_prefix or FOLDER.name}
    return json.loads(subprocess.check_output([sys.executable, *arguments], env=settings, stderr=subprocess.DEVNULL))


@row("`weibull_min.fit`", 100, 10**5, agree=1e-4)
def exported_weibull_fit(random, size):
    data, fit = 3 * random.weibull(1.7, size), exported(compiled("weibull"))["fit"]
    return lambda: fit(data).params["k"], lambda: stats.weibull_min.fit(data, floc=0)[0]


@row("statsmodels `Probit`", 200, 50_000, agree=1e-7)
def exported_probit_fit(random, size):
    (table, eta), fit = design(random, size, 8), exported(compiled("probit_regression"))["fit"]
    values = 1.0 * (random.random(size) < special.ndtr(eta))
    return lambda: fit(values, x=table).params["w"], lambda: sm.Probit(values, table).fit(disp=0).params


@row("`GaussianNB.predict`", 100, 10**5)
def exported_predict(random, size):
    data, labels = classes(random, size, 10)
    ours, theirs = exported(naive_bayes("normal"))["fit"](data, labels), GaussianNB(var_smoothing=0).fit(data, labels)
    return lambda: ours.predict(data), lambda: theirs.predict(data)


@row("a script on pandas and SciPy", 100, 300_000, agree=1e-4)
def command_fit(random, size):
    path = written(pd.DataFrame({"life": 3 * random.weibull(1.7, size)}))
    script = f"{SCRIPT}from scipy import stats; print(stats.weibull_min.fit(table.life, floc=0)[0])"
    return (
        lambda: printed("-m", "symgen", "fit", "weibull", path, "--json")["params"]["k"],
        lambda: printed("-c", script, path),
    )


@row("a script on pandas and statsmodels", 200, 100_000, agree=1e-7)
def command_regression(random, size):
    table, eta = design(random, size, 3)
    path = written(pd.DataFrame({"y": random.poisson(np.exp(eta)), "a": table[:, 1], "b": table[:, 2]}))
    options = ["--column", "y", "--given", "a", "--given", "b", "--json"]
    script = f"{SCRIPT}import statsmodels.api as sm; print(sm.Poisson(table.y, table[['a', 'b']]).fit(disp=0).llf)"
    return (
        lambda: printed("-m", "symgen", "fit", "poisson_regression", path, *options)["log_likelihood"],
        lambda: printed("-c", script, path),
    )
