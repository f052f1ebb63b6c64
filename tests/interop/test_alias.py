"""`alias_as_xgboost` changes the whole process, so each test runs in its own."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from support import oracle
from support.ecosystem import OFFLINE

import hornbeam


def run_aliased(script, folder):
    done = subprocess.run(
        [sys.executable, "-c", f"import hornbeam; hornbeam.alias_as_xgboost()\n{script}"],
        env=os.environ | OFFLINE | {"PYTHONPATH": str(Path(__file__).parents[1])},
        cwd=folder,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr[-4000:]


def test_imports_of_xgboost_give_hornbeam(tmp_path):
    script = """
import importlib.util, pickle, pytest
hornbeam.alias_as_xgboost()
import xgboost.callback
from xgboost import *
from xgboost.core import XGBoostError
from xgboost.sklearn import XGBRanker

assert (Booster, XGBRanker, train) == (hornbeam.Booster, hornbeam.XGBRanker, hornbeam.train)
assert xgboost.callback.EarlyStopping is hornbeam.callback.EarlyStopping
assert xgboost.__version__.startswith("3.5.") and hornbeam.__version__ != xgboost.__version__
assert importlib.util.find_spec("xgboost").name == "xgboost"
with pytest.raises(ImportError, match="does not support XGBoost's `spark`"):
    import xgboost.spark
with pytest.raises(AttributeError, match="does not support XGBoost's `RabitTracker`"):
    xgboost.RabitTracker
with pytest.raises(ImportError):
    import xgboost.libpath
model = XGBClassifier(n_estimators=2).fit([[0], [1]] * 9, ["a", "b"] * 9)
assert model.to_xgboost() is not model
assert pickle.loads(pickle.dumps(model.to_xgboost())).predict([[1]]).tolist() == ["b"]
assert type(model.get_booster().to_xgboost()) is Booster
if importlib.util.find_spec("hornbeam.dask"):
    import hornbeam.dask, xgboost.dask
    assert xgboost.dask.train is hornbeam.dask.train
"""
    run_aliased(script, tmp_path)


def test_tools_take_our_models_as_they_are(tmp_path):
    script = """
import os
from optuna_integration import XGBoostPruningCallback
from support import ecosystem

same = lambda model: model
ecosystem.check_pruning(XGBoostPruningCallback)
ecosystem.check_shap(same)
ecosystem.check_treelite(same)
ecosystem.check_onnx(same)
ecosystem.check_mlflow(same, os.getcwd())
ecosystem.check_autolog(os.getcwd())
"""
    run_aliased(script, tmp_path)


def test_the_alias_is_refused_once_xgboost_is_imported():
    xgboost = oracle()
    with pytest.raises(ValueError, match="already imported"):
        hornbeam.alias_as_xgboost()
    assert sys.modules["xgboost"] is xgboost
