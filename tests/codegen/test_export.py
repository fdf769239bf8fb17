"""A saved estimator runs alone, and what the user typed stays text in it."""

import json
import subprocess
import sys

import numpy as np
import pytest
import sympy as sp

import symgen as sg

DATA = [1, 2, 2, 4, 9, 17]
WEIGHTS = [1, 2, 0, 1, 3, 1]


@pytest.fixture
def run_alone(tmp_path):
    """Run a script beside the saved modules, where SymPy and symgen cannot be imported."""

    def run(script):
        prelude = "import json, sys\nsys.modules.update(sympy=None, symgen=None, mpmath=None)\n"
        done = subprocess.run([sys.executable, "-c", prelude + script], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return run


def test_saved_modules_give_the_same_results(compiled, tmp_path, run_alone):
    names = ["normal", "gamma", "weibull", "laplace", "pareto", "cauchy", "binomial", "von_mises", "zeta"]
    expected = {}
    for name in names:
        estimator, known = compiled(name), {"m": 20} if name == "binomial" else {}
        estimator.save(tmp_path / f"{name}_fit.py")
        fit = estimator.fit(DATA, weights=WEIGHTS, **known)
        density = estimator.log_density(DATA, **fit.params, **known)
        expected[name] = [*fit.params.values(), fit.log_likelihood, *density]
    found = run_alone(f"""
results = {{}}
for name in {names}:
    module, known = __import__(name + "_fit"), {{"m": 20}} if name == "binomial" else {{}}
    fit = module.fit({DATA}, weights={WEIGHTS}, **known)
    density = module.log_density({DATA}, **fit.params, **known)
    results[name] = [*fit.params.values(), fit.log_likelihood, *density]
print(json.dumps(results))
""")
    assert found == expected


def test_a_saved_module_has_statistics_gradient_and_refusals(compiled, tmp_path, run_alone):
    compiled("normal").save(str(tmp_path / "normal_fit.py"))
    params, gradient, value, refusal = run_alone("""
import pickle
import normal_fit as m
total = pickle.loads(pickle.dumps(m.statistics([1, 2]))) + m.statistics([6])
try:
    m.fit([1, float("nan")])
except ValueError as error:
    refusal = str(error)
point = dict(mu=1, sigma=2)
gradient, value = m.gradient([1, 2, 4], **point), m.log_likelihood([1], **point)
print(json.dumps([m.fit(total).params, gradient, value, refusal]))
""")
    assert params == pytest.approx({"mu": 3, "sigma": np.sqrt(14 / 3)})
    assert gradient == pytest.approx({"mu": 1, "sigma": -0.25})
    assert value == pytest.approx(-np.log(8 * np.pi) / 2)
    assert "row 1" in refusal


def test_titles_and_names_stay_text(tmp_path, run_alone):
    escape = "\nraise SystemExit(3)\n"
    cases = [
        (f'"""{escape}"""', "x", "lambda", "np"),
        (f"'''{escape}#", "data", 'a"b', "c'd"),
        ("C:\\new\\N{x}\\", "n", r"\mu_{0}", "{sigma}"),
        ("{{ 1/0 }} {% raw %} %s", "x y", f"m{escape}", 's"""'),
        ("Größe\r\0", "weights", "\N{GREEK SMALL LETTER MU}", "\N{MICRO SIGN}"),
    ]
    for number, (title, *names) in enumerate(cases):
        x, mu, sigma = map(sp.Symbol, names)
        family = sg.Family(
            sp.exp(-((x - mu) ** 2) / (2 * sigma**2)) / (sp.sqrt(2 * sp.pi) * sigma),
            data={x: sg.Real}, params={mu: sg.Real, sigma: sg.Positive}, name=title,
        )  # fmt: skip
        sg.mle(family).compile().save(tmp_path / f"odd{number}.py")
    found = run_alone(f"print(json.dumps([__import__(f'odd{{k}}').fit([1, 5]).params for k in range({len(cases)})]))")
    assert found == [{mu: 3, sigma: 2} for *_, mu, sigma in cases]
