"""What a Booster holds: parameters, a model and attributes, and how they are set, copied and saved."""

import copy
import os
import threading
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from hornbeam import formats
from hornbeam.boosting.session import Session
from hornbeam.core.snapshot import Snapshot
from hornbeam.data.features import Features, read_features
from hornbeam.errors import XGBoostError
from hornbeam.formats.xgboost import config_json
from hornbeam.model.intercept import as_xgboost_reads
from hornbeam.model.model import Forest, Linear, Model
from hornbeam.objectives import make_objective
from hornbeam.params import Params, explicit

Path = str | os.PathLike[str]
ModelSource = Path | bytes | bytearray
PICKLE_VERSION = 1
ABOUT_THE_MACHINE = ("nthread", "verbosity", "device")  # they outlast loading another model


class BoosterState:
    """Readers take `snapshot` once and use no lock. Writers take turns, and end by replacing it."""

    def __init__(self) -> None:
        self.snapshot = Snapshot.of(None, {}, {})
        self._session: Session | None = None
        self._lock = threading.RLock()

    @property
    def model(self) -> Model:
        return self.snapshot.model

    @property
    def params(self) -> Params:
        return self.snapshot.params

    def _adopt(self, model: Model | None, given: Mapping[str, Any], unfitted: bool = False) -> None:
        """Replaces the model and the parameters together, or raises and replaces neither."""
        with self._lock:
            attributes = self.snapshot.attributes if model is None else model.attributes
            self._restart_from(Snapshot.of(model, given, attributes, unfitted))

    def _restart_from(self, snapshot: Snapshot) -> None:
        with self._lock:
            self._session = None
            self.snapshot = snapshot

    def reset(self) -> Self:
        """Frees the memory that training keeps between rounds."""
        with self._lock:
            self._session = None
        return self

    # Parameters

    def set_param(
        self, params: Mapping[str, Any] | Iterable[tuple[str, Any]] | str, value: Any = None
    ) -> None:
        """Sets one parameter by name, or several from a dict or from pairs."""
        changes = explicit({params: value} if isinstance(params, str) else params)
        with self._lock:
            now = self.snapshot
            old = now.params.given
            changes = {
                name: value for name, value in changes.items() if name not in old or old[name] != value
            }
            if changes.get("device", "cpu") != "cpu" and changes.get("verbosity", now.params.verbosity):
                warnings.warn(
                    "Device is changed from GPU to CPU, as Hornbeam has no GPU engine.", stacklevel=2
                )
            if changes.keys() == {"eta"} and self._session:  # what a learning-rate schedule does each round
                self.snapshot = now.with_settings(Params(old | changes), now.attributes)
                self._session.set_eta(self.params)
            elif changes:
                model = now.source and self._model_under(Params(old | changes), changes)
                self._adopt(model, old | changes, now.unfitted)

    def _model_under(self, params: Params, changes: dict[str, Any]) -> Model:
        """The model as these parameters would have it. Its margins change only if `base_score` does."""
        model, earlier, objective = self.model, self.snapshot.objective, make_objective(params)
        if self.snapshot.unfitted:
            return model
        if isinstance(model.learner, Linear) != (params.booster == "gblinear"):
            raise XGBoostError(f"`booster` cannot become {params.booster}: the model is of the other kind.")
        if objective.n_outputs(model.n_outputs if objective.multi_target else 1) != model.n_outputs:
            raise XGBoostError(
                f"The model has {model.n_outputs} output(s), which does not fit `objective`={objective.name} "
                f"with `num_class`={params.num_class}."
            )
        if "base_score" in changes and len(changes["base_score"]) in (1, model.n_outputs):
            base_score = np.resize(changes["base_score"], model.n_outputs)
            return replace(model, base_score=as_xgboost_reads(base_score, objective.name))
        if "base_score" in changes:
            raise XGBoostError(f"`base_score` needs one value, or one for each of {model.n_outputs} outputs.")
        if objective.link is not earlier.link and objective.name != earlier.name:
            return replace(model, base_score=objective.link.to_score(earlier.to_margin(model.base_score)))
        return model

    def save_config(self) -> str:
        now = self.snapshot
        return config_json.save_config(now.source and now.model, now.params, now.objective.default_metric)

    def load_config(self, config: str) -> None:
        stated = config_json.load_config(config)
        # A configuration lists the default metric too, which must go on following the objective.
        implied = [make_objective(Params(stated)).default_metric]
        if stated.get("eval_metric") == implied and not stated.get("disable_default_eval_metric"):
            stated["eval_metric"] = implied if "eval_metric" in config_json.set_exactly(config) else []
        self.set_param(stated)

    # Attributes

    def attr(self, key: str) -> str | None:
        return self.snapshot.attributes.get(key)

    def attributes(self) -> dict[str, str]:
        return dict(self.snapshot.attributes)

    def set_attr(self, **attributes: Any) -> None:
        """Stores text with the model. None deletes."""
        with self._lock:
            now = self.snapshot
            kept = {
                key: str(value) for key, value in (now.attributes | attributes).items() if value is not None
            }
            if kept != now.attributes:
                self.snapshot = now.with_settings(now.params, kept)

    def _early_stopping_result(self, key: str) -> str:
        if (result := self.attr(key)) is None:
            raise AttributeError(f"`{key}` is only defined when early stopping is used.")
        return result

    @property
    def best_iteration(self) -> int:
        return int(self._early_stopping_result("best_iteration"))

    @best_iteration.setter
    def best_iteration(self, iteration: int) -> None:
        self.set_attr(best_iteration=iteration)

    @property
    def best_score(self) -> float:
        return float(self._early_stopping_result("best_score"))

    @best_score.setter
    def best_score(self, score: float) -> None:
        self.set_attr(best_score=score)

    # Columns

    @property
    def feature_names(self) -> list[str] | None:
        model = self.snapshot.source
        return list(model.schema.names) if model and model.schema.names else None

    @feature_names.setter
    def feature_names(self, names: Sequence[str] | None) -> None:
        with self._lock:
            self._describe_columns(names=self._no_rows().with_names(names).names)

    @property
    def feature_types(self) -> list[str] | None:
        model = self.snapshot.source
        return list(model.schema.types) if model and model.schema.types else None

    @feature_types.setter
    def feature_types(self, types: Sequence[str] | None) -> None:
        with self._lock:
            checked = self._no_rows().with_types(types).types
            categorical = {i for i, kind in enumerate(checked or ()) if kind == "c"}
            if checked and categorical != self.model.schema.levels.keys():
                raise XGBoostError(
                    "`feature_types` cannot change which of a model's features are categorical."
                )
            self._describe_columns(types=checked)

    def _no_rows(self) -> Features:
        """Something to check names and types against, by the rules for data."""
        return read_features(np.empty((0, self.num_features())))

    def _describe_columns(self, **changes: Any) -> None:
        model = replace(self.model, schema=replace(self.model.schema, **changes))
        self._adopt(model, self.params.given, self.snapshot.unfitted)

    def num_features(self) -> int:
        return self.model.schema.n_features

    def num_boosted_rounds(self) -> int:
        return self.snapshot.n_rounds

    # Files and copies

    def save_model(self, fname: Path) -> None:
        """Writes XGBoost's JSON if the name ends in `.json`, and its UBJSON otherwise."""
        formats.save(self.model, fname)

    def save_raw(self, raw_format: str = "ubj") -> bytearray:
        return bytearray(formats.to_bytes(self.model, raw_format))

    def load_model(self, fname: ModelSource) -> None:
        """Reads a model and its parameters. Those that were set on this booster win, unless it had a model."""
        model = formats.load(fname)
        with self._lock:
            given = self.params.given
            if self.snapshot.is_trained:
                given = {name: given[name] for name in ABOUT_THE_MACHINE if name in given}
            loaded = BoosterState()
            loaded._adopt(model, model.params)
            loaded.set_param(given)
            self._restart_from(loaded.snapshot)

    def _become(self, other: Snapshot) -> None:
        """Takes a copy of the snapshot's model. Trees are never written to, so they are shared."""
        model = other.source and replace(other.model, extras=copy.deepcopy(other.model.extras))
        if model is not None and isinstance(model.learner, Forest):
            model.learner = replace(model.learner, revising=None)
        self._restart_from(Snapshot.of(model, other.params.given, other.attributes, other.unfitted))

    def copy(self) -> Self:
        twin = type(self)()
        twin._become(self.snapshot)
        return twin

    def __copy__(self) -> Self:
        return self.copy()

    def __deepcopy__(self, _: Any) -> Self:
        return self.copy()

    def __getstate__(self) -> dict[str, Any]:
        """The model file's bytes, so that a pickle outlives changes to these classes."""
        now = self.snapshot
        return {
            "version": PICKLE_VERSION,
            "model": now.source and formats.to_bytes(now.model),
            "params": now.params.given,
            "attributes": now.attributes,
            "unfitted": now.unfitted,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state.get("version") != PICKLE_VERSION:
            raise XGBoostError(
                "This pickle is not of a Booster that this Hornbeam knows. Use `save_model` files."
            )
        type(self).__init__(self)
        model = state["model"] and formats.load(state["model"])
        self.snapshot = Snapshot.of(model, state["params"], dict(state["attributes"]), state["unfitted"])
