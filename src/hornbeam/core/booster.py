"""`Booster`: a model with its parameters, as XGBoost's native interface has it."""

import copy
import operator
import os
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import IO, Any, Self

import numpy as np
from numpy.typing import NDArray

from hornbeam import formats
from hornbeam.boosting.dart import Dropout
from hornbeam.boosting.session import CustomLoss, Session
from hornbeam.boosting.starting import adapt_model, fit_intercept, new_model, outputs_for
from hornbeam.core.snapshot import Floats, Snapshot
from hornbeam.core.subject import booster_subject
from hornbeam.data.align import check_columns
from hornbeam.data.features import Categories, Features, read_features
from hornbeam.data.records import by_name, is_records
from hornbeam.errors import XGBoostError
from hornbeam.explain import Explainable
from hornbeam.explain.subject import Subject
from hornbeam.formats import Source
from hornbeam.formats.atomic import atomic_writer
from hornbeam.formats.xgboost import settings
from hornbeam.interop import convert_booster
from hornbeam.matrix.dmatrix import DMatrix
from hornbeam.model import dumps, importance, tree_table
from hornbeam.model.model import Forest, Linear, Model
from hornbeam.objective import Objective, TreeObjective, pack_gradients
from hornbeam.objectives import make_objective
from hornbeam.parallel.communicator import LOCAL
from hornbeam.parallel.thread_pool import ThreadPool, resolve_threads
from hornbeam.params import Params, explicit
from hornbeam.params.kinds import checked_count
from hornbeam.params.resolved import ABOUT_THE_MACHINE
from hornbeam.pickles import PickledByName
from hornbeam.predict.scoring import ALL_ROUNDS, Rounds
from hornbeam.tree.engine import Gradients

Path = str | os.PathLike[str]
Evals = Sequence[tuple[DMatrix, str]]
PICKLE_VERSION = 1
SECONDS_PER_CALL = 0.03
BEST_ROUND = ("best_iteration", "best_score")  # the attributes that a new round makes stale


class BestRound:
    """Adds `best_iteration` and `best_score`, which early stopping stores among a model's attributes."""

    attr: Any
    set_attr: Any

    def _early_stopping_result(self, key: str) -> str:
        if (result := self.attr(key)) is None:
            raise AttributeError(f"`{key}` is only defined when early stopping is used.")
        return result

    @property
    def best_iteration(self) -> int:
        """The best round that early stopping saw, counted from 0."""
        return int(self._early_stopping_result("best_iteration"))

    @best_iteration.setter
    def best_iteration(self, iteration: int) -> None:
        self.set_attr(best_iteration=iteration)

    @property
    def best_score(self) -> float:
        """The score of `best_iteration`."""
        return float(self._early_stopping_result("best_score"))

    @best_score.setter
    def best_score(self, score: float) -> None:
        self.set_attr(best_score=score)


class Booster(BestRound, Explainable, PickledByName):
    """A trained model, or one in training.

    Parameters
    ----------
    params
        Booster parameters, as docs/parameters.md lists them. They override those of `model_file`.
    cache
        The training matrix, then any that will be evaluated.
    model_file
        A path, a model file's bytes, or a Booster to copy.
    custom_objective
        Whether the rounds will come from a custom objective. If not, the intercept is fitted at once;
        left unsaid, that waits for the first round.

    Examples
    --------
    >>> import hornbeam as hb
    >>> data = hb.DMatrix([[0], [1], [2], [3]], label=[0, 0, 8, 8])
    >>> booster = hb.Booster({"eta": 1, "lambda": 0}, [data])
    >>> booster.update(data, 0)
    >>> booster.predict(data).tolist()
    [0.0, 0.0, 8.0, 8.0]
    """

    def __init__(
        self,
        params: Mapping[str, Any] | Sequence[tuple[str, Any]] | None = None,
        cache: Sequence[DMatrix] | None = None,
        model_file: Source | Booster | None = None,
        *,
        custom_objective: bool | None = None,
    ) -> None:
        # Readers take `snapshot` once and use no lock. Writers take turns, and end by replacing it.
        self.snapshot = Snapshot.of(None, {}, {})
        self._lock = threading.RLock()
        self._session: Session | None = None
        self._pool, self._comm = ThreadPool(1), LOCAL
        self._lent_pool: ThreadPool | None = None
        if isinstance(model_file, Booster):
            self._become(model_file.snapshot)
        elif hasattr(model_file, "save_raw"):  # XGBoost's own
            self.load_model(model_file.save_raw())  # type: ignore[union-attr]
        elif model_file is not None:
            self.load_model(model_file)
        self.set_param(explicit(params))
        for matrix in cache or ():
            require_matrix(matrix)
        if cache and (custom_objective is not None or self.snapshot.source is None):
            self._prepare(cache[0], custom_objective)
        for matrix in cache or ():
            check_columns(matrix.features, self.model.schema)

    @classmethod
    def from_model(cls, model: Model | None, params: Mapping[str, Any]) -> Self:
        """A booster that holds this very `model`, with `params` under their canonical names."""
        booster = cls()
        booster._adopt(model, params)
        return booster

    @property
    def model(self) -> Model:
        """The model of this moment, which later training does not change."""
        return self.snapshot.model

    @property
    def params(self) -> Params:
        """Every parameter's value, with defaults filled in."""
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

    # Training

    def working(self) -> AbstractContextManager[ThreadPool]:
        """Keeps the booster's threads alive from call to call, inside `with booster.working():`."""
        return self._threads().held()

    def _threads(self) -> ThreadPool:
        with self._lock:
            if self._lent_pool is None and self._pool.size != (size := resolve_threads(self.params.nthread)):
                self._pool, self._session = ThreadPool(size), None
            return self._lent_pool or self._pool

    def share_threads(self, pool: ThreadPool | None) -> None:
        """Trains on the threads of `pool`, for boosters that divide the cores among them. None undoes that."""
        with self._lock:
            self._lent_pool, self._session = pool, None

    def _prepare(self, dtrain: DMatrix, custom_objective: bool | None) -> None:
        """Readies the model to learn from this matrix. With None, whether to fit the intercept is left open."""
        require_matrix(dtrain)
        self._comm = dtrain.comm
        if custom_objective is not None and self._comm.size == 1:
            dtrain.info.check_trainable(dtrain.num_row(), needs_labels=not custom_objective)
        now = self.snapshot
        params, objective = now.params, now.objective
        if now.is_trained:
            model = adapt_model(now.model, dtrain)
            if custom_objective is False and outputs_for(dtrain, params, objective) != model.n_outputs:
                raise XGBoostError(
                    f"The model has {model.n_outputs} output(s), which these labels do not fit."
                )
        else:
            model = new_model(dtrain, params, objective)
            model.attributes, model.extras = now.attributes, now.source.extras if now.source else {}
            if custom_objective is False:
                with self.working() as pool:
                    fit_intercept(model, dtrain, params, objective, pool, self._comm)
        self._adopt(model, params.given, unfitted=custom_objective is None and not now.is_trained)

    def _open_session(self) -> Session:
        if self._session is None:
            pool, now = self._threads(), self.snapshot
            self._session = Session(now.model, now.params, now.objective, pool, self._comm)
        return self._session

    def _add_rounds(self, dtrain: DMatrix, custom: CustomLoss | None, most: int = 1) -> None:
        with self._lock:
            before = self.snapshot
            try:
                if not (self._session and self._session.trains_on(dtrain, custom is not None)):
                    self._prepare(dtrain, custom is not None)
                session = self._open_session()
                assert self.snapshot.source is not None
                with session.pool.held():
                    model = session.add_rounds(dtrain, custom, self.snapshot.source.extras, most)
                now = self.snapshot
                attributes = {key: text for key, text in now.attributes.items() if key not in BEST_ROUND}
                self.snapshot = Snapshot(now.params, now.objective, model, attributes)
            except BaseException:
                self._restart_from(before)
                raise

    def update(self, dtrain: DMatrix, iteration: int, fobj: Callable[..., Any] | None = None) -> None:
        """Adds a round that is fitted to `dtrain`.

        `fobj(margins, dtrain) -> (gradient, hessian)` replaces the objective's own derivatives. `iteration` is
        only passed on, if `fobj` is an `Objective`.
        """

        def custom(margins: NDArray[np.float64], out: Gradients) -> Gradients | None:
            assert fobj is not None
            shown = self.snapshot.shaped(margins.T, strict=False)
            arguments = (iteration, shown, dtrain) if isinstance(fobj, Objective) else (shown, dtrain)
            grad, hess = fobj(*arguments)
            pack_gradients(grad, hess, out)
            narrow = fobj.split_grad(iteration, grad, hess) if isinstance(fobj, TreeObjective) else None
            if narrow is None:
                return None
            width = np.size(narrow[0]) // max(dtrain.num_row(), 1)
            split_gradients = np.empty((width, out.shape[1]), np.float32)
            pack_gradients(*narrow, split_gradients)
            return split_gradients

        self._add_rounds(dtrain, None if fobj is None else custom)

    def update_many(
        self, dtrain: DMatrix, n_rounds: int, progress: Callable[[int], object] = lambda _: None
    ) -> None:
        """Does what `n_rounds` calls of `update(dtrain, iteration)` would, and on small data takes less time.

        It adds as many rounds at a time as take about 30 ms, and then calls `progress(rounds done)`. Ctrl-C loses only
        the rounds that were being added.
        """
        n_rounds, n_done, most = checked_count("n_rounds", n_rounds, 0), 0, 1
        with self._lock, self.working():
            while n_done < n_rounds:
                before, start = self.snapshot.n_rounds, time.perf_counter()
                self._add_rounds(dtrain, None, min(most, n_rounds - n_done))
                n_added = max(self.snapshot.n_rounds - before, 1)  # revising a model adds none
                most = max(1, int(n_added * min(4, SECONDS_PER_CALL / (time.perf_counter() - start + 1e-9))))
                n_done += n_added
                progress(n_done)

    def boost(
        self,
        dtrain: DMatrix,
        iteration: int,
        grad: Any = None,
        hess: Any = None,
        fobj: Callable[..., Any] | None = None,
    ) -> None:
        """As `update(dtrain, iteration, fobj)`, or with the given `grad` and `hess` in place of `fobj`."""
        if (fobj is None) == (grad is None or hess is None):
            raise XGBoostError("`boost` takes either `grad` and `hess`, or `fobj`.")
        if fobj is None:
            self._add_rounds(dtrain, lambda _, out: pack_gradients(grad, hess, out))
        else:
            self.update(dtrain, iteration, fobj)

    def evaluate(
        self, evals: Evals, custom_metric: Callable[..., Any] | None = None, output_margin: bool = False
    ) -> list[tuple[str, str, float]]:
        """Scores each `(matrix, name)` pair of `evals`, and returns a `(name, metric, score)` for each metric.

        `custom_metric(predictions, matrix) -> (metric, score)` adds one more. It gets margins if `output_margin`.
        """
        scores = []
        with self._lock, (session := self._open_session()).pool.held():
            for matrix, name in evals:
                require_matrix(matrix)
                built_in, custom = session.evaluate(matrix), []
                if custom_metric is not None:
                    margins = session.margins(matrix).copy()
                    outputs = self.snapshot.outputs(margins, output_margin, strict=False)
                    result = custom_metric(outputs, matrix)
                    custom = result if isinstance(result, list) else [result]
                    if not self.params.eval_metric:  # a custom metric replaces a default one of the same name
                        built_in = [pair for pair in built_in if pair[0] not in dict(custom)]
                scores += [(name, metric, float(score)) for metric, score in (*built_in, *custom)]
        return scores

    def eval_set(
        self,
        evals: Evals,
        iteration: int = 0,
        feval: Callable[..., Any] | None = None,
        output_margin: bool = True,
    ) -> str:
        """As `evaluate(evals, feval, output_margin)`, but as one line that starts with `[iteration]`."""
        scores = self.evaluate(evals, feval, output_margin)
        return f"[{iteration}]" + "".join(f"\t{name}-{metric}:{score!r}" for name, metric, score in scores)

    def eval(self, data: DMatrix, name: str = "eval", iteration: int = 0) -> str:
        """The line that `eval_set([(data, name)], iteration)` gives."""
        return self.eval_set([(data, name)], iteration)

    # Prediction
    def predict(
        self,
        data: Any,
        output_margin: bool = False,
        pred_leaf: bool = False,
        pred_contribs: bool = False,
        approx_contribs: bool = False,
        pred_interactions: bool = False,
        validate_features: bool = True,
        training: bool = False,
        iteration_range: Rounds = ALL_ROUNDS,
        strict_shape: bool = False,
    ) -> Floats:
        """Predicts with all rounds, whatever `best_iteration` is, unless `iteration_range` names some.

        Parameters
        ----------
        data
            A `DMatrix`, or else rows by name: a dict, a list of dicts or a dict of lists.
        output_margin
            Give margins, before the objective turns them into probabilities or the like.
        pred_leaf, pred_contribs, pred_interactions
            Give each tree's leaf, SHAP values with the bias last, or their interaction matrix.
        approx_contribs
            Credit each split on a row's path, which is quicker than SHAP values.
        validate_features
            Refuse columns whose names differ from the model's.
        training
            Leave out the trees that dropout would drop in the next round.
        iteration_range
            The first round and the round to stop before, where 0 means the end.
        strict_shape
            Keep the axis of outputs even if there is only one.

        Returns
        -------
        An array whose first axis is the rows.
        """
        snapshot = self.snapshot
        if is_records(data):
            if not (pred_leaf or pred_contribs or pred_interactions or training):
                return snapshot.predict_rows(data, iteration_range, output_margin, strict=strict_shape)
            data = DMatrix.borrowing(by_name(data, snapshot.model.schema.names))
        require_matrix(data)
        if sum(map(bool, (pred_leaf, pred_contribs, pred_interactions))) > 1:
            raise XGBoostError("Ask for only one of `pred_leaf`, `pred_contribs` and `pred_interactions`.")
        if pred_leaf:
            return snapshot.leaves(data, iteration_range, validate_features, strict_shape)
        if pred_contribs or pred_interactions:
            return snapshot.contributions(
                data, iteration_range, validate_features, strict_shape, pred_interactions, approx_contribs
            )
        if tuple(iteration_range) == ALL_ROUNDS:
            if training and snapshot.source and Dropout.applies(snapshot.params, snapshot.source.learner):
                margins = snapshot.margins_after_dropout(data, validate_features)
                return snapshot.outputs(margins, output_margin, strict_shape)
            if (known := self._known_margins(snapshot, data)) is not None:
                return snapshot.outputs(known, output_margin, strict_shape)
        return snapshot.predict(data, iteration_range, output_margin, validate_features, strict_shape)

    def _subject(self) -> Subject:
        return booster_subject(self.snapshot)

    def _known_margins(self, snapshot: Snapshot, matrix: DMatrix) -> NDArray[np.float64] | None:
        """A copy of the margins that training keeps for the matrix, unless another thread is working on them."""
        if self._session is None or not self._lock.acquire(blocking=False):
            return None
        try:
            if self._session is None or self.snapshot is not snapshot:
                return None
            known = self._session.known_margins(matrix)
            return None if known is None else known.copy()
        finally:
            self._lock.release()

    def inplace_predict(
        self,
        data: Any,
        iteration_range: Rounds = ALL_ROUNDS,
        predict_type: str = "value",
        missing: float | None = np.nan,
        validate_features: bool = True,
        base_margin: Any = None,
        strict_shape: bool = False,
        feature_types: Any = None,
    ) -> Floats:
        """Predicts straight from an array, sparse matrix, frame or dicts, and returns what `predict` would.

        `predict_type` is "value" or "margin". `data`, `missing`, `base_margin` and `feature_types` are as for
        `DMatrix`, and the other arguments as for `predict`.
        """
        if predict_type != "value" and predict_type != "margin":
            raise XGBoostError(f"`predict_type` must be 'value' or 'margin', not {predict_type!r}.")
        output_margin = predict_type == "margin"
        reading = missing, validate_features, base_margin, strict_shape, feature_types
        return self.snapshot.predict_rows(data, iteration_range, output_margin, *reading)

    # Parameters

    def set_param(
        self, params: Mapping[str, Any] | Iterable[tuple[str, Any]] | str, value: Any = None
    ) -> None:
        """Sets the parameter named `params` to `value`, or several from a dict or from pairs."""
        changes = explicit({params: value} if isinstance(params, str) else params)
        with self._lock:
            now = self.snapshot
            old = now.params.given
            changes = {name: new for name, new in changes.items() if name not in old or old[name] != new}
            if changes.get("device", "cpu") != "cpu" and changes.get("verbosity", now.params.verbosity):
                message = "Device is changed from GPU to CPU, as Hornbeam has no GPU engine."
                warnings.warn(message, stacklevel=2)
            if changes.keys() == {"eta"} and self._session:  # what a learning-rate schedule does each round
                self.snapshot = now.with_settings(Params(old | changes), now.attributes)
                self._session.set_eta(self.params)
            elif changes:
                model = now.source and self._model_under(Params(old | changes), changes)
                self._adopt(model, old | changes, now.unfitted)

    def _model_under(self, params: Params, changes: dict[str, Any]) -> Model:
        """The model adjusted to new parameters, which must fit it. Its margins change only if `base_score` does."""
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
            return replace(model, base_score=objective.link.storable(base_score))
        if "base_score" in changes:
            raise XGBoostError(f"`base_score` needs one value, or one for each of {model.n_outputs} outputs.")
        if objective.link is not earlier.link and objective.name != earlier.name:
            return replace(model, base_score=objective.link.to_score(earlier.to_margin(model.base_score)))
        return model

    def save_config(self) -> str:
        """The parameters as JSON text, in XGBoost's layout."""
        now = self.snapshot
        return settings.save_config(now.source and now.model, now.params, now.objective.default_metric)

    def load_config(self, config: str) -> None:
        """Sets the parameters from the text that `save_config` gave."""
        stated = settings.load_config(config)
        # A configuration lists the default metric too, which must go on following the objective.
        implied = [make_objective(Params(stated)).default_metric]
        if stated.get("eval_metric") == implied and not stated.get("disable_default_eval_metric"):
            stated["eval_metric"] = implied if "eval_metric" in settings.set_exactly(config) else []
        self.set_param(stated)

    # Attributes

    def attr(self, key: str) -> str | None:
        """The text that is stored with the model under `key`, or None."""
        return self.snapshot.attributes.get(key)

    def attributes(self) -> dict[str, str]:
        """All the text that is stored with the model, by key."""
        return dict(self.snapshot.attributes)

    def set_attr(self, **attributes: Any) -> None:
        """Stores each of the `attributes` with the model, as text. A value of None deletes the key."""
        with self._lock:
            now = self.snapshot
            merged = now.attributes | attributes
            kept = {key: str(value) for key, value in merged.items() if value is not None}
            if kept != now.attributes:
                self.snapshot = now.with_settings(now.params, kept)

    # Columns

    @property
    def feature_names(self) -> list[str] | None:
        """The columns' names, or None if they have none."""
        model = self.snapshot.source
        return list(model.schema.names) if model and model.schema.names else None

    @feature_names.setter
    def feature_names(self, names: Sequence[str] | None) -> None:
        with self._lock:
            self._describe_columns(names=self._no_rows().with_names(names).names)

    @property
    def feature_types(self) -> list[str] | None:
        """The columns' types, such as "float" or "c" for categories, or None."""
        model = self.snapshot.source
        return list(model.schema.types) if model and model.schema.types else None

    @feature_types.setter
    def feature_types(self, types: Sequence[str] | None) -> None:
        with self._lock:
            checked = self._no_rows().with_types(types).types
            categorical = {i for i, kind in enumerate(checked or ()) if kind == "c"}
            if checked and categorical != self.model.schema.categories.keys():
                raise XGBoostError(
                    "`feature_types` cannot change which of a model's features are categorical."
                )
            self._describe_columns(types=checked)

    def _no_rows(self) -> Features:
        """Empty data of the model's width, so that names and types are checked by the same rules as for data."""
        return read_features(np.empty((0, self.num_features())))

    def _describe_columns(self, **changes: Any) -> None:
        model = replace(self.model, schema=replace(self.model.schema, **changes))
        self._adopt(model, self.params.given, self.snapshot.unfitted)

    def num_features(self) -> int:
        """The number of columns that the model reads."""
        return self.model.schema.n_features

    def num_boosted_rounds(self) -> int:
        """The number of rounds that the model holds."""
        return self.snapshot.n_rounds

    # Files and copies

    def save_model(self, fname: Path) -> None:
        """Writes XGBoost's JSON if `fname` ends in `.json`, and its UBJSON otherwise."""
        formats.save(self.model, fname)

    def save_raw(self, raw_format: str = "ubj") -> bytearray:
        """The bytes of a model file, whose `raw_format` is "ubj" or "json"."""
        return bytearray(formats.to_bytes(self.model, raw_format))

    def load_model(self, fname: Source) -> None:
        """Reads a model and its parameters from the path or bytes `fname`. Those set on an empty booster stay."""
        model = formats.load(fname)
        with self._lock:
            given = self.params.given
            if self.snapshot.is_trained:
                given = {name: given[name] for name in ABOUT_THE_MACHINE if name in given}
            loaded = Booster.from_model(model, model.params)
            loaded.set_param(given)
            self._restart_from(loaded.snapshot)

    def _become(self, other: Snapshot) -> None:
        """Takes a copy of the snapshot's model. Trees are never written to, so they are shared."""
        model = other.source and replace(other.model, extras=copy.deepcopy(other.model.extras))
        if model is not None and isinstance(model.learner, Forest):
            model.learner = replace(model.learner, revising=None)
        self._restart_from(Snapshot.of(model, other.params.given, other.attributes, other.unfitted))

    def copy(self) -> Self:
        """A booster with the same model and parameters, which trains on by itself."""
        twin: Self = type(self)()
        twin._become(self.snapshot)
        return twin

    def __copy__(self) -> Self:
        return self.copy()

    def __deepcopy__(self, _: Any) -> Self:
        return self.copy()

    def __getstate__(self) -> dict[str, Any]:
        """Pickles the model as a model file's bytes, so that a pickle outlives changes to these classes."""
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

    def __getitem__(self, rounds: int | slice | Any) -> Self:
        """A booster of some rounds. It keeps the intercept, and forgets `best_iteration`."""
        part: Self = self.copy()
        forest = part.model.forest("Slicing")
        sliced = forest.of_rounds(_chosen_rounds(rounds, forest.n_rounds))
        part._adopt(replace(part.model, learner=sliced), part.params.given)
        part.set_attr(best_iteration=None, best_score=None)
        return part

    def __iter__(self) -> Iterator[Self]:
        whole = self.copy()
        return (whole[index] for index in range(whole.num_boosted_rounds()))

    # Reports

    def get_score(self, fmap: Path = "", importance_type: str = "weight") -> dict[str, Any]:
        """Each used feature's importance, by name. `fmap` is the path of a file that names the features.

        `importance_type` is "weight" (the number of splits), "gain", "cover", "total_gain" or "total_cover".
        """
        return importance.importance(self.model, importance_type, fmap)

    def get_fscore(self, fmap: Path = "") -> dict[str, Any]:
        """Each used feature's number of splits, as from `get_score(fmap)`."""
        return self.get_score(fmap)

    def get_dump(self, fmap: Path = "", with_stats: bool = False, dump_format: str = "text") -> list[str]:
        """A string for each tree, whose `dump_format` is "text", "json" or "dot".

        `with_stats` adds gains and covers, and `fmap` is as for `get_score`.
        """
        return dumps.dump(self.model, fmap, with_stats, dump_format)

    def dump_model(
        self, fout: Path | IO[str], fmap: Path = "", with_stats: bool = False, dump_format: str = "text"
    ) -> None:
        """Writes `get_dump(fmap, with_stats, dump_format)` to the path or file `fout`. It cannot be loaded again."""
        trees = self.get_dump(fmap, with_stats, dump_format)
        if dump_format == "json":
            text = "[\n" + ",\n".join(trees) + "\n]"
        else:
            text = "".join(f"booster[{index}]:\n{tree}" for index, tree in enumerate(trees))
        if isinstance(fout, str | os.PathLike):
            with atomic_writer(fout) as file:
                file.write(text.encode())
        else:
            fout.write(text)

    def trees_to_dataframe(self, fmap: Path = "") -> Any:
        """A pandas frame with a row for each node. `fmap` is as for `get_score`."""
        return tree_table.trees_to_dataframe(self.model, fmap)

    def get_split_value_histogram(
        self, feature: str, fmap: Path = "", bins: int | None = None, as_pandas: bool = True
    ) -> Any:
        """How many splits on `feature` have thresholds in each of `bins` ranges.

        The result is a frame if `as_pandas`, and otherwise an array. `fmap` is as for `get_score`.
        """
        return tree_table.split_value_histogram(self.model, feature, fmap, bins, as_pandas)

    def get_categories(self, export_to_arrow: bool = False) -> Categories:
        """The categories that the model knows. `to_arrow()` works whatever `export_to_arrow` says."""
        return Categories.of(self.model.schema)

    def to_xgboost(self) -> Any:
        """A copy as an `xgboost.Booster`, for tools that accept no other. See docs/ecosystem.md."""
        return convert_booster(self.copy())


def require_matrix(data: Any) -> None:
    if not isinstance(data, DMatrix):
        raise TypeError(f"Expecting data to be a DMatrix object, got: {type(data)}")


def _chosen_rounds(rounds: Any, n_rounds: int) -> range:
    if rounds is Ellipsis:
        return range(n_rounds)
    if isinstance(rounds, slice):
        first, last = (0 if end is Ellipsis else end for end in (rounds.start, rounds.stop))
        start, stop, step = first or 0, last or n_rounds, 1 if rounds.step is None else rounds.step
    elif isinstance(rounds, tuple):
        raise XGBoostError("Only supports slicing through 1 dimension, the rounds.")
    else:
        start, stop, step = operator.index(rounds), operator.index(rounds) + 1, 1
    if start < 0 or stop < 0 or step < 1:
        raise XGBoostError("Rounds are chosen by non-negative numbers, with a positive step.")
    if stop > n_rounds or (start >= n_rounds and stop == n_rounds):
        raise IndexError(f"Layer index out of range: the model has {n_rounds} rounds.")
    if start >= stop:
        raise XGBoostError(f"The slice {start}:{stop} holds no rounds.")
    return range(start, stop, step)
