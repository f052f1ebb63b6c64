"""When the progress bar shows."""

import io
import sys
import threading
from types import SimpleNamespace

import numpy as np
import pytest

from hornbeam.callback import progress
from hornbeam.core import DMatrix
from hornbeam.training import train

X = np.arange(40.0).reshape(20, 2)


class Terminal(io.StringIO):
    def isatty(self):
        return True


def shown(monkeypatch, stream, params=None, delay=0, watch=False, **arguments):
    monkeypatch.setattr(progress, "DELAY", delay)
    monkeypatch.setattr(sys, "stderr", stream)
    data = DMatrix(X, X[:, 0])
    train(params, data, 5, [(data, "train")] if watch else None, **arguments)
    return "Boosting" in stream.getvalue()


def test_a_terminal_gets_a_bar_and_no_lasting_thread(monkeypatch):
    threads = threading.active_count()
    assert shown(monkeypatch, Terminal())
    assert shown(monkeypatch, Terminal(), watch=True, verbose_eval=None)
    assert threading.active_count() == threads


@pytest.mark.parametrize(
    "case", [{"delay": 1e6}, {"verbose_eval": False}, {"params": {"verbosity": 0}}, {"watch": True}]
)
def test_quick_silenced_and_printing_fits_get_none(monkeypatch, case):
    assert not shown(monkeypatch, Terminal(), **case)


def test_a_pipe_gets_none(monkeypatch):
    assert not shown(monkeypatch, io.StringIO())


def test_a_notebook_gets_a_bar(monkeypatch, capsys):
    shell = SimpleNamespace(kernel=object())
    monkeypatch.setitem(sys.modules, "IPython", SimpleNamespace(get_ipython=lambda: shell))
    monkeypatch.setattr(progress, "DELAY", 0)
    train({}, DMatrix(X, X[:, 0]), 5)
    assert "Boosting" in capsys.readouterr().out
