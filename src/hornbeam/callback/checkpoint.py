"""Saving the model as it trains."""

import os
import pickle
from pathlib import Path
from typing import Any

from hornbeam.callback.base import EvalsLog, TrainingCallback
from hornbeam.formats.atomic import atomic_writer
from hornbeam.params.kinds import checked_count


class TrainingCheckPoint(TrainingCallback):
    """Write `{name}_{round}.ubj` to `directory` after every `interval` rounds, or a `.pkl` if `as_pickle`.

    Rounds are counted from 0, and the first to be saved is round `interval`.
    """

    default_format = "ubj"

    def __init__(
        self,
        directory: str | os.PathLike[str],
        name: str = "model",
        as_pickle: bool = False,
        interval: int = 100,
    ) -> None:
        self.directory = Path(directory)
        self.name = name
        self.as_pickle = as_pickle
        self.interval = checked_count("interval", interval, 1)
        self._earlier_rounds = 0

    def before_training(self, model: Any) -> Any:
        self.directory.mkdir(parents=True, exist_ok=True)
        self._earlier_rounds = model.num_boosted_rounds()
        return model

    def after_iteration(self, model: Any, epoch: int, evals_log: EvalsLog) -> bool:
        if epoch and epoch % self.interval == 0:
            stem = f"{self.name}_{self._earlier_rounds + epoch}"
            if self.as_pickle:
                with atomic_writer(self.directory / f"{stem}.pkl") as file:
                    pickle.dump(model, file)
            else:
                model.save_model(self.directory / f"{stem}.{self.default_format}")
        return False
