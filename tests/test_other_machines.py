"""A broken Numba, a damaged cache and a pipe that is not Unicode."""

import io
import sys

import numpy as np
import pytest

import symgen as sg
from symgen.backends import compiling
from symgen.console import spell_out_what_stdout_lacks

LOOP = "def loop():\n    return 7\n"


@pytest.fixture
def cache(monkeypatch, tmp_path):
    """Empty, in a process that has not looked for Numba yet."""
    monkeypatch.setenv("SYMGEN_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(compiling, "numba_failure", compiling.numba_failure.__wrapped__)
    monkeypatch.setattr(compiling, "_compiled", compiling._compiled.__wrapped__)
    monkeypatch.setattr(compiling, "_forgone", compiling._forgone.copy())
    return tmp_path / "cache"


@pytest.mark.parametrize("source", ["raise ImportError", "raise OSError", "raise SystemExit", "njit = None"])
def test_a_broken_numba_does_not_stop_a_fit(cache, tmp_path, monkeypatch, compiled, source):
    (tmp_path / "numba.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(sys.modules, "numba", None)
    del sys.modules["numba"]
    monkeypatch.setattr("symgen.backends.local.SAVED_PER_NUMBER", 1)
    with sg.using(backend="auto"):
        assert compiled("normal").fit(np.arange(200_001.0)).params["mu"] == 100_000
    assert max(compiling._forgone.values()) > 1000 and not cache.exists()


@pytest.mark.parametrize("damaged", ["*.py", "*.nbi", "*.nbc"])
@pytest.mark.parametrize("content", [b"", b"\xff\x80junk"])
def test_a_damaged_cache_is_passed_over_and_mended(cache, damaged, content):
    compiling.when_worthwhile(LOOP, 9, "auto")()
    (path,) = cache.rglob(damaged)
    path.write_bytes(content)
    assert [compiling.when_worthwhile(LOOP, 9, "auto")() for _ in range(2)] == [7, 7]
    assert path.read_bytes() != content


def test_a_cache_that_cannot_be_written_is_passed_over(cache):
    cache.write_text("a file, where the folder should be")
    assert compiling.when_worthwhile(LOOP, 9, "auto")() == 7


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
def test_printing_survives_a_narrow_pipe(monkeypatch, derived, compiled, encoding):
    monkeypatch.setattr(sys, "stdout", pipe := io.TextIOWrapper(io.BytesIO(), encoding))
    spell_out_what_stdout_lacks()
    verdict = derived("normal").check("estimate:sigma", "μ")
    print(derived("exponential"), verdict, verdict.read_as, compiled("categorical").fit(["ł", "o"]), flush=True)
    text = pipe.buffer.getvalue().decode(encoding)
    assert all(part in text for part in ("lambda_hat = 1/x_bar", "n/lambda - sum_i x_i", "x >= 0", "wrong", r"\u0142"))
