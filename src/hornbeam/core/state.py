"""What a Booster holds: parameters, a model and attributes, and how they are set, copied and saved."""

import copy
import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from hornbeam.boosters.session import Session
from hornbeam.data.features import Features, read_features
from hornbeam.errors import XGBoostError
from hornbeam.model import config_json, files
from hornbeam.model.model import Forest, Linear, Model
from hornbeam.objectives import make_objective
from hornbeam.params import Params, explicit
from hornbeam.predict.scoring import Scoring

Path = str | os.PathLike[str]
ModelSource = Path | bytes | bytearray
PICKLE_VERSION = 1
ABOUT_THE_MACHINE = ("nthread", "verbosity", "device")  # they outlast loading another model


class BoosterState:
    def __init__(self) -> None:
        self._model: Model | None = None
        self._attributes: dict[str, str] = {}
        self._unfitted = (
            False  # the model only reflects some data's columns; its intercept awaits the first round
        )
        self._session: Session | None = None
        self._scoring: Scoring | None = None
        self.params = Params()
        self._objective = make_objective(self.params)

    @property
    def model(self) -> Model:
        if self._model is None:
            raise XGBoostError("The booster has no model yet: train it, or call `load_model`.")
        return self._model

    def _adopt(self, model: Model | None, given: Mapping[str, Any]) -> None:
        """Replaces the model and the parameters together, or raises and replaces neither."""
        params = Params(given)
        objective = make_objective(params)
        if model is not None:
            objective.to_margin(model.base_score)
            model = replace(model, params={**params.given, "objective": objective.name})
        attributes = self._attributes if model is None else model.attributes
        vars(self).update(  # in one step, which Ctrl-C cannot split
            _model=model,
            params=params,
            _objective=objective,
            _attributes=attributes,
            _session=None,
            _scoring=None,
        )

    def reset(self) -> Self:
        """Frees the memory that training keeps between rounds."""
        self._session = None
        return self

    # Parameters

    def set_param(
        self, params: Mapping[str, Any] | Iterable[tuple[str, Any]] | str, value: Any = None
    ) -> None:
        """Sets one parameter by name, or several from a dict or from pairs."""
        changes = explicit({params: value} if isinstance(params, str) else params)
        old = self.params.given
        changes = {name: value for name, value in changes.items() if name not in old or old[name] != value}
        if changes.get("device", "cpu") != "cpu" and changes.get("verbosity", self.params.verbosity):
            warnings.warn("Device is changed from GPU to CPU, as Hornbeam has no GPU engine.", stacklevel=2)
        if changes.keys() == {"eta"} and self._session:  # what a learning-rate schedule does each round
            self.params = Params(old | changes)
            self.model.params["eta"] = changes["eta"]
            self._session.set_eta(self.params)
        elif changes:
            self._adopt(self._model and self._model_under(Params(old | changes), changes), old | changes)

    def _model_under(self, params: Params, changes: dict[str, Any]) -> Model:
        """The model as these parameters would have it. Its margins change only if `base_score` does."""
        model, objective = self.model, make_objective(params)
        if self._unfitted:
            return model
        if isinstance(model.learner, Linear) != (params.booster == "gblinear"):
            raise XGBoostError(f"`booster` cannot become {params.booster}: the model is of the other kind.")
        if objective.n_outputs(model.n_outputs if objective.multi_target else 1) != model.n_outputs:
            raise XGBoostError(
                f"The model has {model.n_outputs} output(s), which does not fit `objective`={objective.name} "
                f"with `num_class`={params.num_class}."
            )
        if "base_score" in changes and len(changes["base_score"]) in (1, model.n_outputs):
            return replace(model, base_score=np.resize(changes["base_score"], model.n_outputs))
        if "base_score" in changes:
            raise XGBoostError(f"`base_score` needs one value, or one for each of {model.n_outputs} outputs.")
        if objective.link is not self._objective.link and objective.name != self._objective.name:
            return replace(
                model, base_score=objective.link.to_score(self._objective.to_margin(model.base_score))
            )
        return model

    def save_config(self) -> str:
        return config_json.save_config(self._model, self.params, self._objective.default_metric)

    def load_config(self, config: str) -> None:
        stated = config_json.load_config(config)
        # A configuration lists the default metric too, which must go on following the objective.
        implied = [make_objective(Params(stated)).default_metric]
        if stated.get("eval_metric") == implied and not stated.get("disable_default_eval_metric"):
            stated["eval_metric"] = implied if "eval_metric" in config_json.set_exactly(config) else []
        self.set_param(stated)

    # Attributes

    def attr(self, key: str) -> str | None:
        return self._attributes.get(key)

    def attributes(self) -> dict[str, str]:
        return dict(self._attributes)

    def set_attr(self, **attributes: Any) -> None:
        """Stores text with the model. None deletes."""
        for key, value in attributes.items():
            if value is None:
                self._attributes.pop(key, None)
            else:
                self._attributes[key] = str(value)

    def _early_stopping_result(self, key: str) -> str:
        if key not in self._attributes:
            raise AttributeError(f"`{key}` is only defined when early stopping is used.")
        return self._attributes[key]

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
        return list(self._model.schema.names) if self._model and self._model.schema.names else None

    @feature_names.setter
    def feature_names(self, names: Sequence[str] | None) -> None:
        self._describe_columns(names=self._no_rows().with_names(names).names)

    @property
    def feature_types(self) -> list[str] | None:
        return list(self._model.schema.types) if self._model and self._model.schema.types else None

    @feature_types.setter
    def feature_types(self, types: Sequence[str] | None) -> None:
        checked = self._no_rows().with_types(types).types
        if (
            checked
            and {i for i, kind in enumerate(checked) if kind == "c"} != self.model.schema.levels.keys()
        ):
            raise XGBoostError("`feature_types` cannot change which of a model's features are categorical.")
        self._describe_columns(types=checked)

    def _no_rows(self) -> Features:
        """Something to check names and types against, by the rules for data."""
        return read_features(np.empty((0, self.num_features())))

    def _describe_columns(self, **changes: Any) -> None:
        self._adopt(replace(self.model, schema=replace(self.model.schema, **changes)), self.params.given)

    def num_features(self) -> int:
        return self.model.schema.n_features

    def num_boosted_rounds(self) -> int:
        return self._model.learner.n_rounds if self._model else 0

    # Files and copies

    def save_model(self, fname: Path) -> None:
        """Writes XGBoost's JSON if the name ends in `.json`, and its UBJSON otherwise."""
        files.save(self.model, fname)

    def save_raw(self, raw_format: str = "ubj") -> bytearray:
        return bytearray(files.to_bytes(self.model, raw_format))

    def load_model(self, fname: ModelSource) -> None:
        """Reads a model and its parameters. Those that were set on this booster win, unless it had a model."""
        model, given = files.load(fname), self.params.given
        if self._model is not None and not self._unfitted:
            given = {name: given[name] for name in ABOUT_THE_MACHINE if name in given}
        loaded = BoosterState()
        loaded._adopt(model, model.params)
        loaded.set_param(given)
        vars(self).update(vars(loaded))

    def _become(self, other: "BoosterState") -> None:
        model = other._model
        if model is not None:
            learner = copy.copy(model.learner)  # trees are never written to, so they can be shared
            for name, value in vars(learner).items():
                setattr(learner, name, None if name == "revising" else copy.copy(value))
            model = replace(
                model, learner=learner, attributes=dict(model.attributes), extras=copy.deepcopy(model.extras)
            )
        self._attributes, self._unfitted = dict(other._attributes), other._unfitted
        self._adopt(model, other.params.given)

    def copy(self) -> Self:
        twin = type(self)()
        twin._become(self)
        return twin

    def __copy__(self) -> Self:
        return self.copy()

    def __deepcopy__(self, _: Any) -> Self:
        return self.copy()

    def __getstate__(self) -> dict[str, Any]:
        """The model file's bytes, so that a pickle outlives changes to these classes."""
        return {
            "version": PICKLE_VERSION,
            "model": self._model and files.to_bytes(self._model),
            "params": self.params.given,
            "attributes": self._attributes,
            "unfitted": self._unfitted,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state.get("version") != PICKLE_VERSION:
            raise XGBoostError(
                "This pickle is not of a Booster that this Hornbeam knows. Use `save_model` files."
            )
        type(self).__init__(self)
        self._attributes, self._unfitted = dict(state["attributes"]), state["unfitted"]
        self._adopt(state["model"] and files.load(state["model"]), state["params"])

    def _forest(self, user: str) -> Forest:
        if not isinstance(self.model.learner, Forest):
            raise XGBoostError(f"{user} needs trees, and this model's booster is gblinear.")
        return self.model.learner
