from typing import NamedTuple

import pytest

from delegate.cli import main


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def rows(self):
        return [line.split() for line in self.out.splitlines()]


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Runs a command that must succeed, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        result = Result(main([str(argument) for argument in arguments]), *capsys.readouterr())
        assert result.status == status, result.err
        return result

    return run


@pytest.fixture
def failure(command):
    """Runs a command that must fail with one line, and returns that line."""

    def run(*arguments, status=1):
        (line,) = command(*arguments, status=status).err.splitlines()
        assert line.startswith("error: ")
        return line

    return run
