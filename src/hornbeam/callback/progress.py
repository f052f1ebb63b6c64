"""Showing how training goes: lines of scores, or a bar for long fits that someone is watching."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, TextIO

from hornbeam.callback.base import EvalsLog, TrainingCallback
from hornbeam.params.kinds import checked_count

_print = None  # pickles of format version 1 give this as the default logger


class EvaluationMonitor(TrainingCallback):
    """Log a line of scores every `period` rounds, and for the last round.

    `rank` names the process that logs. Callbacks run in one process, whose rank is 0.
    Each line is printed, or goes to `logger`, and under `cv` has the folds' standard deviation if `show_stdv`.
    """

    def __init__(
        self,
        rank: int = 0,
        period: int = 1,
        show_stdv: bool = False,
        logger: Callable[[str], Any] | None = None,
    ) -> None:
        self.printer_rank = rank
        self.period = checked_count("period", period, 1)
        self.show_stdv = show_stdv
        self._logger = logger
        self._unlogged: tuple[int, EvalsLog] | None = None

    def before_training(self, model: Any) -> Any:
        self._unlogged = None
        return model

    def after_iteration(self, model: Any, epoch: int, evals_log: EvalsLog) -> bool:
        if evals_log and self.printer_rank == 0:
            self._unlogged = (epoch, evals_log)
            if epoch % self.period == 0:
                self._log()
        return False

    def after_training(self, model: Any) -> Any:
        self._log()
        return model

    def _log(self) -> None:
        if self._unlogged is None:
            return
        (epoch, evals_log), self._unlogged = self._unlogged, None
        cells = [
            f"\t{data}-{metric}:{self._format(scores[min(epoch, len(scores) - 1)])}"
            for data, metrics in evals_log.items()
            for metric, scores in metrics.items()
        ]
        log = partial(print, end="", flush=True) if self._logger is None else self._logger
        log(f"[{epoch}]{''.join(cells)}\n")

    def _format(self, score: float | tuple[float, float]) -> str:
        if not isinstance(score, tuple):
            return f"{score:.5f}"
        return f"{score[0]:.5f}+{score[1]:.5f}" if self.show_stdv else f"{score[0]:.5f}"


DELAY = 2.0  # seconds of training before the bar appears
Show = Callable[[int, str], None]  # takes the steps done, and a remark


def _watched_stream() -> TextIO | None:
    """The notebook or terminal on which a person would see a bar. It is None in a worker thread or process."""
    from multiprocessing import parent_process

    if parent_process() is not None or threading.current_thread() is not threading.main_thread():
        return None
    ipython = sys.modules.get("IPython")
    if ipython is not None and hasattr(ipython.get_ipython(), "kernel"):
        return sys.stdout
    return sys.stderr if sys.stderr is not None and sys.stderr.isatty() else None


class Progress(TrainingCallback):
    """Counts the `rounds`. After `delay` seconds, it passes each round's number and last score to `show`."""

    def __init__(self, show: Show, delay: float = 0.0) -> None:
        self.rounds, self._show, self._due = 0, show, time.monotonic() + delay

    def after_iteration(self, model: Any, epoch: int, evals_log: EvalsLog) -> bool:
        self.rounds = epoch + 1
        if time.monotonic() >= self._due:
            self._show(self.rounds, _last_score(evals_log))
        return False


@contextmanager
def progress_bar(n_steps: int, title: str = "Boosting", unit: str = "round") -> Iterator[Show]:
    """A bar that appears when it is first shown a step, if someone is watching. Only then is tqdm imported."""
    bars: list[Any] = []

    def show(done: int, remark: str) -> None:
        if bars:
            bars[0].set_postfix_str(remark, refresh=False)
            bars[0].update(done - bars[0].n)
        elif done < n_steps and (stream := _watched_stream()):
            from tqdm import tqdm

            class Bar(tqdm):
                monitor_interval = 0  # tqdm's monitor thread would outlive the fit

            Bar.set_lock(threading.RLock())  # its default lock would fix multiprocessing's start method
            bars.append(
                Bar(desc=title, total=n_steps, initial=done, unit=unit, file=stream, leave=False, miniters=1)
            )

    try:
        yield show
    finally:
        for bar in bars:
            bar.close()


def _last_score(history: EvalsLog) -> str:
    if not history:
        return ""
    data, metrics = next(reversed(history.items()))
    metric, scores = next(reversed(metrics.items()))
    score = scores[-1][0] if isinstance(scores[-1], tuple) else scores[-1]
    return f"{data}-{metric}: {score:.5g}" if isinstance(score, float) else ""


def delayed(show: Show, seconds: float) -> Show:
    """Passes steps on to `show`, but only once so many seconds have gone by."""
    due = time.monotonic() + seconds
    return lambda done, remark: show(done, remark) if time.monotonic() >= due else None
