import json

import pytest
from click.testing import CliRunner

from symgen.cli import main


class Command:
    """The command line, run in this process."""

    def __call__(self, *arguments):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == 0, result.stderr
        return result

    def fit(self, *arguments):
        return json.loads(self("fit", *arguments, "--json").stdout)

    def refusal(self, *arguments):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code != 0 and result.stdout == ""
        assert "unexpectedly" not in result.stderr
        return result.stderr


@pytest.fixture
def symgen(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("SYMGEN_DEBUG", raising=False)
    return Command()


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write
