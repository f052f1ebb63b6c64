"""What each tool must do with our models. `handed` turns a model into what the tool is given.

Tools are imported inside the functions, so that a caller can set the alias first.
"""

import os
from unittest import mock

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose, assert_array_equal

import hornbeam

OFFLINE = dict.fromkeys(("MLFLOW_DISABLE_TELEMETRY", "DO_NOT_TRACK"), "true") | {
    "ORT_DISABLE_TELEMETRY": "1",
    "MPLBACKEND": "Agg",
}

rng = np.random.default_rng(0)
X = rng.normal(size=(300, 4)).astype(np.float32)
y = 2 * X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(size=300) + 5
X[rng.random(X.shape) < 0.1] = np.nan
FRAME = pd.DataFrame(X, columns=list("abcd"))
SMALL = {"n_estimators": 5, "max_depth": 3, "n_jobs": 1}


def fitted(data=X):
    """A regressor, a classifier of two classes and one of three."""
    return (
        hornbeam.XGBRegressor(**SMALL).fit(data, y),
        hornbeam.XGBClassifier(**SMALL).fit(data, (y > 6) * 1),
        hornbeam.XGBClassifier(**SMALL).fit(data, np.digitize(y, [4, 7])),
    )


def check_shap(handed):
    import shap

    with_categories = FRAME.assign(e=pd.Categorical(np.where(y > 5, "high", "low")))
    for data in (FRAME, with_categories):
        for model in fitted(data):
            ours = np.moveaxis(model.shap_values(data), -1, 1)
            for given in (model, model.get_booster()):
                explanation = shap.TreeExplainer(handed(given))(data)
                assert_allclose(explanation.values, ours[:, :-1], atol=1e-5)
                assert_allclose(explanation.base_values, ours[:, -1], atol=1e-5)
    # With a background, shap parses the trees and walks them itself.
    booster = fitted()[0].get_booster()
    explanation = shap.TreeExplainer(handed(booster), X[:50])(X[:20])
    total = explanation.values.sum(1) + explanation.base_values
    assert_allclose(total, booster.inplace_predict(X[:20]), atol=1e-4)


def check_treelite(handed):
    import treelite

    for model in fitted():
        booster = model.get_booster()
        imported = treelite.frontend.from_xgboost(handed(booster))
        predicted = treelite.gtil.predict(imported, X, nthread=1).squeeze()
        assert_allclose(predicted, booster.inplace_predict(X), atol=1e-5)


def check_onnx(handed):
    import onnxruntime
    from onnxmltools import convert_xgboost
    from onnxmltools.convert.common.data_types import FloatTensorType

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1

    def run(model):
        graph = convert_xgboost(handed(model), initial_types=[("X", FloatTensorType([None, 4]))])
        session = onnxruntime.InferenceSession(graph.SerializeToString(), options, ["CPUExecutionProvider"])
        results = session.run(None, {"X": X})
        assert session.get_outputs()[-1].shape[-1] == results[-1].shape[-1]
        return results

    regressor, *classifiers = fitted()
    stopped = hornbeam.XGBRegressor(learning_rate=0.9, early_stopping_rounds=3, validation_fraction=0.3)
    for model in (regressor, stopped.fit(X, y)):
        assert_allclose(run(model)[0][:, 0], model.predict(X), atol=1e-4)
    assert_allclose(run(regressor.get_booster())[0][:, 0], regressor.predict(X), atol=1e-4)
    for model in classifiers:
        labels, chances = run(model)
        assert_array_equal(labels, model.predict(X))
        assert_allclose(chances, model.predict_proba(X), atol=1e-5)


def local_mlflow(folder):
    assert os.environ["MLFLOW_DISABLE_TELEMETRY"] == "true"
    import mlflow

    mlflow.set_tracking_uri(f"sqlite:///{folder}/runs.db")
    if mlflow.get_experiment_by_name("test") is None:
        mlflow.create_experiment("test", artifact_location=f"{folder}/artifacts")
    mlflow.set_experiment("test")
    return mlflow


def check_mlflow(handed, folder):
    mlflow = local_mlflow(folder)
    regressor, _, classifier = fitted(FRAME)
    for model, expected in (
        (regressor.get_booster(), regressor.predict(FRAME)),
        (classifier, classifier.predict(FRAME)),
    ):
        with mlflow.start_run():
            logged = mlflow.xgboost.log_model(handed(model), name="model", pip_requirements=[])
        assert type(mlflow.xgboost.load_model(logged.model_uri)) is type(handed(model))
        assert_allclose(mlflow.pyfunc.load_model(logged.model_uri).predict(FRAME), expected, atol=1e-5)


def check_autolog(folder):
    mlflow = local_mlflow(folder)
    mlflow.xgboost.autolog()

    def last_run():
        run = mlflow.get_run(mlflow.last_active_run().info.run_id)
        return run.data, mlflow.pyfunc.load_model(f"models:/{run.outputs.model_outputs[0].model_id}")

    # MLflow would start a further process for each model, to list its imports.
    with mock.patch("mlflow.models.infer_pip_requirements", return_value=[]):
        train, valid = hornbeam.DMatrix(FRAME[:200], y[:200]), hornbeam.DMatrix(FRAME[200:], y[200:])
        booster = hornbeam.train(
            {"eta": 0.9}, train, 50, evals=[(valid, "valid")], early_stopping_rounds=2, verbose_eval=False
        )
        data, served = last_run()
        assert (data.params["eta"], data.params["num_boost_round"]) == ("0.9", "50")
        assert data.metrics["best_iteration"] == booster.best_iteration
        assert data.metrics["valid-rmse"] == booster.best_score
        assert_array_equal(served.predict(FRAME), booster.inplace_predict(FRAME))

        labels = np.where(y > 5, "high", "low")
        model = hornbeam.XGBClassifier(**SMALL).fit(FRAME, labels, eval_set=[(FRAME, labels)], verbose=False)
        data, served = last_run()
        assert data.params["max_depth"] == "3"
        assert data.metrics["validation_0-logloss"] == model.evals_result()["validation_0"]["logloss"][-1]
        assert_array_equal(served.predict(FRAME), model.predict(FRAME))
    mlflow.xgboost.autolog(disable=True)


def check_pruning(make_callback):
    """`make_callback(trial, key)` gives a callback that reports that score. Tried in all three loops."""
    import optuna

    matrix = hornbeam.DMatrix(X, y)
    loops = {
        "train-rmse": lambda eta, callbacks: hornbeam.train(
            {"eta": eta}, matrix, 6, evals=[(matrix, "train")], verbose_eval=False, callbacks=callbacks
        ),
        "test-rmse": lambda eta, callbacks: hornbeam.cv({"eta": eta}, matrix, 6, callbacks=callbacks),
        "validation_0-rmse": lambda eta, callbacks: hornbeam.XGBRegressor(
            n_estimators=6, learning_rate=eta, callbacks=callbacks, validation_fraction=0.2
        ).fit(X, y),
    }
    for key, loop in loops.items():

        def objective(trial, key=key, loop=loop):
            loop(trial.suggest_float("eta", 0, 1), [make_callback(trial, key)])
            return 0.0

        study = optuna.create_study(pruner=optuna.pruners.MedianPruner(n_startup_trials=1, n_warmup_steps=2))
        for eta in (0.3, 0.001):
            study.enqueue_trial({"eta": eta})
        study.optimize(objective, n_trials=2)
        outcomes = [(trial.state.name, len(trial.intermediate_values)) for trial in study.trials]
        assert outcomes == [("COMPLETE", 6), ("PRUNED", 3)], (key, outcomes)
