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
def test_the_normal_fit_is_within_a_digit_of_what_float64_allows(reference_data, compiled, name, chunks):
    data, mean, deviation = read(reference_data / "nist_univariate" / f"{name}.dat")
    normal, n = compiled("normal"), len(data)
    first, *others = map(normal.statistics, np.array_split(data, chunks))
    params = normal.fit(sum(others, first) if others else data).params
    assert params["mu"] == pytest.approx(mean, rel=1e-14, abs=0)
    assert params["sigma"] * np.sqrt(n / (n - 1)) == pytest.approx(deviation, rel=10 ** (1 - DIGITS[name]), abs=0)
