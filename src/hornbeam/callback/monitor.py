"""Printing the scores as they arrive."""

from collections.abc import Callable
from typing import Any

from hornbeam.callback.base import EvalsLog, TrainingCallback
from hornbeam.params.kinds import checked_count


def _print(line: str) -> None:
    print(line, end="", flush=True)


class EvaluationMonitor(TrainingCallback):
    """Log a line of scores every `period` rounds, and for the last round.

    `rank` names the process that logs. Callbacks run in one process, whose rank is 0.
    Each line goes to `logger`, and under `cv` has the folds' standard deviation if `show_stdv`.
    """

    def __init__(
        self, rank: int = 0, period: int = 1, show_stdv: bool = False, logger: Callable[[str], Any] = _print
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
        self._logger(f"[{epoch}]{''.join(cells)}\n")

    def _format(self, score: float | tuple[float, float]) -> str:
        if not isinstance(score, tuple):
            return f"{score:.5f}"
        return f"{score[0]:.5f}+{score[1]:.5f}" if self.show_stdv else f"{score[0]:.5f}"
