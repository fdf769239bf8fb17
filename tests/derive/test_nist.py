"""The normal fit on NIST's univariate reference sets."""

import re

import numpy as np
import pytest

# Correct digits of the standard deviation that float64 inputs allow.
DIGITS = {
    "PiDigits": 15, "Lottery": 15, "Lew": 15, "NumAcc1": 15, "NumAcc2": 15,
    "Michelso": 13.8, "Mavro": 13.1, "NumAcc3": 9.5, "NumAcc4": 8.3,
}  # fmt: skip


def read(path):
    header, _, rows = path.read_text().rpartition("\nData:")
    mean, deviation = (float(re.search(rf"\b{name}:\s+(\S+)", header)[1]) for name in ("ybar", "s"))
    return (
        np.array([line for line in rows.splitlines()[1:] if re.search(r"\d", line)], float),
        mean,
        deviation,
    )


@pytest.mark.parametrize("chunks", [1, 3], ids=["whole", "from statistics"])
@pytest.mark.parametrize("name", DIGITS)
@pytest.mark.usefixtures("each_backend")
def test_the_normal_fit_is_within_a_digit_of_what_float64_allows(reference_data, compiled, name, chunks):
    data, mean, deviation = read(reference_data / "nist_univariate" / f"{name}.dat")
    normal, n = compiled("normal"), len(data)
    first, *others = map(normal.statistics, np.array_split(data, chunks))
    params = normal.fit(sum(others, first) if others else data).params
    assert params["mu"] == pytest.approx(mean, rel=1e-14, abs=0)
    assert params["sigma"] * np.sqrt(n / (n - 1)) == pytest.approx(deviation, rel=10 ** (1 - DIGITS[name]), abs=0)


# Wampler1 and Wampler2 fit exactly, so their likelihood has no maximum.
ERROR_DIGITS = {
    "Norris": 9, "Pontius": 8, "NoInt1": 9, "NoInt2": 9, "Longley": 8,
    "Wampler3": 8, "Wampler4": 8, "Wampler5": 8, "Filip": 4,
}  # fmt: skip


@pytest.mark.parametrize(("name", "digits"), ERROR_DIGITS.items())
def test_regression_errors_are_the_certified_ones(reference_data, compiled, name, digits):
    header, _, rows = (reference_data / "nist_linear" / f"{name}.dat").read_text().rpartition("\nData:")
    table = np.loadtxt(rows.splitlines()[1:])
    powers, certified = np.array(re.findall(r"\bB(\d+) +[-\d.E+]+ +([-\d.E+]+)", header), float).T
    design = table[:, 1:] ** powers if table.shape[1] == 2 else np.column_stack([np.ones(len(table)), table[:, 1:]])
    fit, (n, p) = compiled("linear_regression").fit(table[:, 0], x=design), design.shape
    assert fit.stderr["w"] * np.sqrt(n / (n - p)) == pytest.approx(certified, rel=10.0**-digits, abs=0)
    half = fit.stderr["w"] * np.sqrt(n * np.expm1(3.841458820694124 / n))
    assert fit.interval(params="w")["w"][1] - fit.params["w"] == pytest.approx(half, rel=1e-3, abs=0)
