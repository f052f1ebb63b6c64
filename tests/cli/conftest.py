import csv
import io
import json
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

from hornbeam.cli import main


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


class Shell:
    """Runs commands in this process, in an empty folder."""

    def __init__(self, capsys):
        self.capsys = capsys

    def run(self, line, *more):
        status = main([*line.split(), *more])
        return Outcome(status, *self.capsys.readouterr())

    def __call__(self, line, *more):
        outcome = self.run(line, *more)
        assert outcome.status == 0, outcome.err
        return outcome.out

    def json(self, line, *more):
        return json.loads(self(line, *more, "--json"))

    def frame(self, line, *more):
        return pd.read_csv(io.StringIO(self(line, *more)))

    def rows(self, line, *more):
        return list(csv.reader(io.StringIO(self(line, *more))))

    def error(self, line, *more):
        outcome = self.run(line, *more)
        lines = [line for line in outcome.err.splitlines() if not line.startswith("note:")]
        assert outcome.status != 0
        assert len(lines) == 1
        assert lines[0].startswith("error: ")
        assert "TRACEBACK" not in lines[0]
        return lines[0]


@pytest.fixture
def shell(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("HORNBEAM_TRACEBACK", raising=False)
    return Shell(capsys)


@pytest.fixture(params=["", "--memory-limit 1MB"], ids=["in memory", "streamed"])
def train(shell, request):
    """The start of a command that fits `y` closely, with the files held whole or read in passes."""
    return f"train -t y --validation 0 --rounds 12 -p eta=0.9 {request.param}"


@pytest.fixture
def sales(shell):
    """A small table, also saved as sales.csv."""
    rng = np.random.default_rng(0)
    n = 300
    frame = pd.DataFrame(
        {
            "key": [f"{row:04}" for row in range(n)],
            "size": rng.normal(size=n).round(2),
            "rooms": rng.integers(1, 9, n),
            "town": rng.choice(["Köln", "New York", "Rome, Italy"], n),
            "sold": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 360, n), "D"),
            "new": rng.random(n) < 0.5,
        }
    )
    signal = frame["size"] * 3 + (frame.town == "Köln") * 2 + frame.sold.dt.month / 4 + frame.new
    frame["price"] = (signal + rng.normal(size=n) / 10).round(2)
    frame.to_csv("sales.csv", index=False)
    return frame
