"""What the tests share: real data sets and the XGBoost oracle."""

import importlib
import json
import os
from pathlib import Path

import pytest

DATA = Path(__file__).resolve().parents[3] / "shared" / "data"


def unavailable(reason):
    """Skip for want of something outside the project, except in CI, which must have it all."""
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason, allow_module_level=True)


def oracle():
    """XGBoost 3.5."""
    try:
        xgboost = importlib.import_module("xgboost")
    except ImportError:
        unavailable("XGBoost 3.5 is not installed")
    if not xgboost.__version__.startswith("3.5"):
        unavailable(f"the oracle is XGBoost 3.5, not {xgboost.__version__}")
    return xgboost


def dataset(name, rows=None):
    """A shuffled real data set as (raw frame, target)."""
    import pandas as pd

    if not DATA.is_dir():
        unavailable("../shared/data is absent")
    about = json.loads((DATA / "datasets.json").read_text())[name]
    frame = pd.read_parquet(DATA / about["file"]).drop(columns=about.get("drop", []))
    frame = frame.sample(n=min(rows or len(frame), len(frame)), random_state=0).reset_index(drop=True)
    return frame.drop(columns=about["target"]), frame[about["target"]]
