"""The fit that `train` and `cv` share: checking the options, inferring the task, and choosing and fitting a model."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam.auto.estimators import AutoClassifier, AutoModel, AutoRegressor
from hornbeam.auto.folds import N_FOLDS
from hornbeam.callback import EarlyStopping
from hornbeam.callback.progress import Progress
from hornbeam.cli.dataset import TOO_FEW_ROWS, Dataset, Outline, TrainingData
from hornbeam.cli.options import Learning
from hornbeam.cli.scoring import ESTIMATORS, classes_by_output
from hornbeam.cli.terminal import progress
from hornbeam.errors import XGBoostError
from hornbeam.estimators.labels import ClassLabels
from hornbeam.objectives import objective_type
from hornbeam.objectives.base import Task
from hornbeam.params import ALIASES, explicit
from hornbeam.params.table import General, TaskParameters
from hornbeam.sklearn import XGBModel
from hornbeam.sklearn.model import BOOSTER_NAMES, OWN_NAMES
from hornbeam.sklearn.samples import Sample
from hornbeam.tabular.cells import tidied
from hornbeam.tabular.messages import counted, listed
from hornbeam.tabular.names import Header

_MOST_NUMERIC_CLASSES = 10
_HIGHEST_GRADE = 31
_HIGHEST_USUAL_GRADE = 10
_QUERY = re.compile(r"qid|query|search|srch", re.IGNORECASE)
_ESTIMATOR_NAMES = {*OWN_NAMES, "class_weight"} - {*BOOSTER_NAMES, "callbacks"}
# The Auto estimators' parameters, by canonical name. Any other asks for a single booster.
_AUTO_PARAMETERS = {"seed": "random_state", "nthread": "n_jobs"}
_AUTO_PARAMETERS |= {name: name for name in ("eval_metric", "time_budget")}
_LOSS_PARAMETERS = "quantile_alpha", "tweedie_variance_power"  # these are theirs too, beside --objective
# The options that only a blend takes, with their parameters. All but the first name a column.
_BLEND_OPTIONS = {"effort": "effort", "time": "time_column", "exposure": "exposure", "offset": "offset"}
# Parameters that leave the choice of trees to us.
_NOT_TREE_PARAMETERS = {*vars(General), *vars(TaskParameters)} - {"booster"}
_NOT_TREE_PARAMETERS |= {"time_budget", "class_weight", "n_estimators"}


@dataclass(frozen=True)
class Recipe:
    """The options of a fit, checked before any data is read."""

    task: Task | None  # None until it is inferred
    params: dict[str, Any]  # the estimator's, as the user set them
    validation: float
    patience: int
    seed: int
    automatic: dict[str, Any] | None = None  # an Auto estimator's parameters, if it can meet all the options
    positive: Any = None  # the text of --positive, and after `with_positive` the label that it names
    blend_options: tuple[str, ...] = ()  # those given that one booster cannot meet

    @classmethod
    def of(cls, learning: Learning, threads: int | None, out_of_fold: bool = False) -> Recipe:
        params = _read_params(learning.param or ())
        if "pos_label" in params:
            raise XGBoostError("Name the positive class with --positive, not with --param pos_label.")
        options = {
            "n_estimators": ("--rounds", learning.rounds),
            "validation_fraction": ("--validation", learning.validation),
            "early_stopping_rounds": ("--early-stopping", learning.early_stopping),
            "random_state": ("--seed", learning.seed),
            "n_jobs": ("--threads", threads),
            "objective": ("--objective", learning.objective),
            "monotone_constraints": ("--monotone", _read_signs(learning.monotone or ()) or None),
        }
        for name, (option, value) in options.items():
            spellings = {name, ALIASES.get(name, name)} & params.keys()
            if value is not None and spellings:
                raise XGBoostError(
                    f"{option} and --param {min(spellings)} set the same thing. Give only one."
                )
            params |= {} if value is None else {name: value}
        checked = explicit({name: value for name, value in params.items() if name not in _ESTIMATOR_NAMES})
        blend_options = [name for name in _BLEND_OPTIONS if getattr(learning, name) is not None]
        automatic = _auto_parameters(params, learning)
        if automatic is not None:
            automatic |= {_BLEND_OPTIONS[name]: getattr(learning, name) for name in blend_options}
            automatic |= {"cv": N_FOLDS} if out_of_fold else {}  # which gives every fold its models
        validation = params.pop("validation_fraction", 0.2)
        if not isinstance(validation, int | float) or not 0 <= validation < 1:
            raise XGBoostError(f"--validation must be at least 0 and under 1, not {validation}.")
        patience = params.pop("early_stopping_rounds", 50 if validation else 0)
        if patience and not validation:
            raise XGBoostError("--early-stopping needs rows to hold out, but --validation is 0.")
        task = learning.task
        if objective := checked.get("objective"):
            if task and task != objective_type(objective).task:
                raise XGBoostError(f"--task {task} does not fit the objective {objective}.")
            task = objective_type(objective).task
        if learning.exposure is not None:
            task = task or "regression"
        if learning.positive is not None:
            if task not in (None, "classification"):
                raise XGBoostError(f"--positive applies to classification, not to {task}.")
            task = "classification"
        seed, for_blends = checked.get("seed", 0), (*blend_options, *["oof"] * out_of_fold)
        return cls(task, params, validation, patience, seed, automatic, learning.positive, for_blends)

    def with_columns(self, features: Sequence[str]) -> Recipe:
        """A copy whose options spell the features as the files do."""
        header, params, automatic = Header(features, "The set of features"), dict(self.params), self.automatic
        if isinstance(signs := params.get("monotone_constraints"), dict) and features:
            params["monotone_constraints"] = {
                features[header.require([name])[0]]: signs[name] for name in signs
            }
        if automatic is not None:
            automatic = automatic | {name: params[name] for name in {"monotone_constraints"} & params.keys()}
            for role in {"time_column", "exposure", "offset"} & automatic.keys():
                automatic[role] = features[header.require([automatic[role]])[0]]
        return replace(self, params=params, automatic=automatic)

    def with_positive(self, label: NDArray[Any], task: Task) -> Recipe:
        """A copy with the class that --positive names. Without that option, "true" is positive however it is spelt."""
        if task != "classification":
            return self
        classes = sorted(set(label.tolist()))
        by_spelling = {str(each).lower(): each for each in classes}
        if self.positive is None:
            is_boolean = by_spelling.keys() == {"false", "true"}
            return replace(self, positive=by_spelling["true"]) if is_boolean else self
        text = tidied(self.positive)
        found = text if text in classes else by_spelling.get(re.sub(r"^\+|\.0+$", "", text.lower()))
        if found is None or len(classes) != 2:
            raise XGBoostError(
                f"--positive must name one of two classes, but it is {text!r} and they are {listed(classes)}."
            )
        return replace(self, positive=found)

    def is_automatic(self, task: Task) -> bool:
        return self.automatic is not None and task != "ranking"

    @property
    def numeric_target(self) -> bool:
        return self.task in ("regression", "ranking")

    @property
    def sets_trees(self) -> bool:
        return any(ALIASES.get(name, name) not in _NOT_TREE_PARAMETERS for name in self.params)


def _auto_parameters(params: dict[str, Any], learning: Learning) -> dict[str, Any] | None:
    """The parameters under an Auto estimator's names, or None if one of them asks for a single booster.

    So does an objective or a constraint that is given as a --param, and not by its own option.
    """
    own = [*(("objective", *_LOSS_PARAMETERS) if learning.objective else ())]
    own += ["monotone_constraints"] if learning.monotone else []
    names = [name if name in own else _AUTO_PARAMETERS.get(ALIASES.get(name, name), "") for name in params]
    return dict(zip(names, params.values(), strict=True)) if all(names) else None


def _read_signs(pairs: Sequence[str]) -> dict[str, int]:
    signs = {}
    for pair in pairs:
        name, _, sign = map(str.strip, pair.rpartition("="))
        if not name or sign not in ("1", "+1", "-1"):
            raise XGBoostError(f"--monotone takes COLUMN=1 or COLUMN=-1, not {pair!r}.")
        signs[name] = int(sign)
    return signs


def _read_params(pairs: Any) -> dict[str, Any]:
    params: dict[str, Any] = {}
    for pair in pairs:
        name, equals, text = map(str.strip, pair.partition("="))
        if not (name and equals):
            raise XGBoostError(f"--param takes NAME=VALUE, such as max_depth=8, not {pair!r}.")
        name = name.replace("-", "_")
        try:
            value = json.loads(text)
        except ValueError:
            value = text
        if name == "eval_metric":
            metrics = text.split(",") if isinstance(value, str) else np.ravel(value).tolist()
            value = [*params.get(name, ()), *metrics]
        params[name] = value
    return params


def infer_task(data: Outline, recipe: Recipe) -> tuple[Task, str]:
    """The task, and a sentence that says why."""
    values, n_rows = data.targets.tolist(), data.n_rows
    is_text = data.targets.dtype == object
    whole = not is_text and bool((data.targets == np.floor(data.targets)).all())
    task: Task
    if recipe.task:
        task = recipe.task
    elif data.n_groups and whole and values[0] >= 0 and values[-1] <= _HIGHEST_GRADE:
        task = "ranking"
    else:
        few = len(values) == 2 or 2 < len(values) <= min(_MOST_NUMERIC_CLASSES, n_rows / 5)
        task = "classification" if is_text or (whole and few) else "regression"
    target = "the label" if data.columns.target is None else repr(data.columns.target)
    if not recipe.task and task != "regression" and not is_text:
        counts = dict(zip(values, data.target_rows.tolist(), strict=True))
        _refuse_doubt(task, target, data.columns.group, counts)
    if task == "ranking":
        if not data.n_groups:
            raise XGBoostError("Ranking needs each row's query: pass --group, or give a LIBSVM file qids.")
        groups = counted(data.n_groups, "group")
        reason = f"{target} has grades from {values[0]:g} to {values[-1]:g} in {groups}"
    elif task == "classification":
        if not data.lists_all_targets:
            raise XGBoostError(f"The target {target} has {len(values):,} classes or more.")
        if not recipe.task and len(values) > max(20, n_rows / 2):
            raise XGBoostError(
                f"The target {target} has {len(values):,} different texts in {n_rows:,} rows, such as "
                f"{values[0]!r}. If they really are classes, pass --task classification."
            )
        shown = [int(value) for value in values] if whole else values
        reason = f"{target} has {len(values):,} class{'es' * (len(values) > 1)}: {listed(shown, 5)}"
    else:
        least = "" if data.lists_all_targets else "at least "
        reason = f"{target} has {least}{counted(len(values), 'distinct number')}"
    return task, f"{task}, as {reason} (--task overrides)" if not recipe.task else f"{task}; {reason}"


def _refuse_doubt(task: Task, target: str, group: str | None, counts: Mapping[Any, int]) -> None:
    """Raises if whole numbers could as well be classes, grades or counts. A LIBSVM file's qids leave no doubt."""
    if task == "ranking" and group is None:
        return
    if task == "ranking" and len(counts) <= 2:
        raise XGBoostError(
            f"{target} has two values, and --group is given. Pass --task classification to predict it, with "
            "each group held out whole, or --task ranking to order the rows of each group."
        )
    are_odd_grades = task == "ranking" and (min(counts) > 1 or max(counts) > _HIGHEST_USUAL_GRADE)
    names_queries = task == "ranking" and _QUERY.search(group or "")
    if (are_odd_grades or _resemble_counts(counts)) and not names_queries:
        other = "grades that order the rows of each group" if task == "ranking" else "classes"
        raise XGBoostError(
            f"{target} holds whole numbers from {min(counts):g} to {max(counts):g}, which may be counts. Pass "
            f"--task regression if they are, or --task {task} if they are {other}."
        )


def _resemble_counts(counts: Mapping[Any, int]) -> bool:
    """Whether the values look like counts, judging by how many rows have each.

    Counts start at 0 or 1, and either the lowest prevails or they grow steadily rarer after the commonest. The last
    may stand for "or more".
    """
    values = sorted(counts)
    if len(values) < 3 or values[0] not in (0, 1):
        return False
    rows = np.array([counts[value] for value in values])
    if rows.argmax() == 0 and (2 * rows[0] > rows.sum() or rows[0] > 3 * rows.min()):
        return True
    tail = rows[rows.argmax() :]
    rises = np.diff(tail[:-1]) > 3 * np.sqrt(tail[:-2] + tail[1:-1])  # by more than chance would
    return not rises.any() and 3 * tail[-2:].min() < tail[0]


def choose_estimator(task: Task, recipe: Recipe) -> XGBModel:
    """Makes the task's estimator. The learning rate defaults to 0.1, or to XGBoost's if a tree parameter is set."""
    ours = {} if recipe.sets_trees else {"learning_rate": 0.1}
    params: dict[str, Any] = {"n_estimators": 1000 if recipe.patience else 100} | ours | recipe.params
    if "class_weight" in params and task != "classification":
        raise XGBoostError(f"class_weight applies to classification, not to {task}.")
    return ESTIMATORS[task](**params, **({} if recipe.positive is None else {"pos_label": recipe.positive}))


class Fit(NamedTuple):
    estimator: XGBModel
    held: Sample | None
    rounds_run: int


def fit(data: TrainingData, task: Task, recipe: Recipe, title: str = "Training") -> Fit:
    """Fits one booster. Early stopping cuts it at its best round, so every reader of its file predicts alike."""
    if recipe.blend_options:
        raise XGBoostError(
            f"--{recipe.blend_options[0]} needs a blend, but ranking, --rounds, --validation, --early-stopping, "
            "--memory-limit and a booster's --param each ask for one booster."
        )
    training, held = data.split(task, recipe.validation, recipe.seed)
    patience = recipe.patience if held else 0
    estimator = choose_estimator(task, replace(recipe, patience=patience))
    with progress(title, estimator.get_num_boosting_rounds()) as show:
        shown = Progress(lambda rounds, score: show(rounds, f"round {rounds:,}  {score}"))
        estimator.callbacks = [shown, *([EarlyStopping(patience, save_best=True)] if patience else [])]
        estimator.fit(training, None, eval_set=[(held, None)] if held else None, verbose=False)
    estimator.callbacks = None
    data.columns.save_in(estimator.get_booster().model)
    return Fit(estimator, held, shown.rounds)


def score(estimator: XGBModel, rows: Sample, task: Task) -> tuple[dict[str, float], int]:
    """The scores and the number of rows. If the user named no metric, the objective's `readable_metrics` are used."""
    if task == "classification":
        rows = rows.encoded(ClassLabels(classes_by_output(estimator)), "y")
    booster, matrix = estimator.get_booster().copy(), rows.matrix()
    if not estimator.eval_metric and (readable := booster.snapshot.objective.readable_metrics):
        booster.set_param("eval_metric", list(readable))
    scores = booster.evaluate([(matrix, "held")])
    return {metric: float(value) for _, metric, value in scores}, matrix.num_row()


def fit_auto(data: Dataset, task: Task, recipe: Recipe, title: str = "Training") -> AutoModel:
    settings: dict[str, Any] = dict(recipe.automatic or {})
    if recipe.positive is not None:
        settings["pos_label"] = recipe.positive
    kind = AutoClassifier if task == "classification" else AutoRegressor
    if kind is AutoClassifier and settings.get("objective") in ("binary:logistic", "multi:softprob"):
        del settings["objective"]  # it is what the classifier would choose
    if unknown := sorted(settings.keys() - kind().get_params().keys()):
        raise XGBoostError(f"A blend for {task} has no such `{unknown[0]}`. For one booster, pass --rounds.")
    estimator = kind(**settings)
    if len(data.label) < 2 or (data.groups is not None and data.groups.min() == data.groups.max()):
        raise XGBoostError(TOO_FEW_ROWS)
    with progress(title) as show:
        estimator.fit(data.features, data.label, data.weight, groups=data.groups, progress=show)
    data.columns.save_in(estimator.header_)
    return estimator


def rounds_of(estimator: AutoModel) -> int:
    return sum(member["rounds"] for member in estimator.members_ if member["weight"])
