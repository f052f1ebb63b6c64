"""A progress bar for long fits that someone is watching."""

import math
import sys
import threading
import time
from typing import Any, TextIO

from hornbeam.callback import EvalsLog

DELAY = 2.0  # seconds of training before the bar appears


def _watched_stream() -> TextIO | None:
    """Where a person would see a bar: a notebook or a terminal, and not from a search's workers."""
    from multiprocessing import parent_process

    if parent_process() is not None or threading.current_thread() is not threading.main_thread():
        return None
    ipython = sys.modules.get("IPython")
    if ipython is not None and hasattr(ipython.get_ipython(), "kernel"):
        return sys.stdout
    return sys.stderr if sys.stderr is not None and sys.stderr.isatty() else None


class Progress:
    """Costs one clock reading a round until the bar is due, and imports tqdm only then."""

    def __init__(self, n_rounds: int, enabled: bool) -> None:
        self._n_rounds = n_rounds
        self._due = time.monotonic() + DELAY if enabled else math.inf
        self._bar: Any = None

    def advance(self, done: int, history: EvalsLog) -> None:
        if self._bar is not None:
            self._bar.set_postfix_str(_last_score(history), refresh=False)
            self._bar.update()
        elif time.monotonic() >= self._due and done < self._n_rounds:
            self._due = math.inf
            if stream := _watched_stream():
                self._open(stream, done)

    def _open(self, stream: TextIO, done: int) -> None:
        from tqdm import tqdm

        class Bar(tqdm):
            monitor_interval = 0  # tqdm's monitor thread would outlive the fit

        Bar.set_lock(threading.RLock())  # its default lock would fix multiprocessing's start method
        self._bar = Bar(
            desc="Boosting",
            total=self._n_rounds,
            initial=done,
            unit="round",
            file=stream,
            leave=False,
            miniters=1,
        )

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


def _last_score(history: EvalsLog) -> str:
    if not history:
        return ""
    data, metrics = next(reversed(history.items()))
    metric, scores = next(reversed(metrics.items()))
    score = scores[-1]
    return f"{data}-{metric}: {score[0] if isinstance(score, tuple) else score:.5g}"
