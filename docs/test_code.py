"""The code of the README and of the manual runs: `pytest docs`.

Pages that teach run as they stand. Pages for looking things up use names such as `frame`, which are given here.
"""

import re
from pathlib import Path

import pytest
from support.processes import run

ROOT = Path(__file__).resolve().parents[1]
STAND_ALONE = "README tutorial how-boosting-works recipes explaining deployment porting".split()
NAMES = """
import numpy as np, pandas as pd, hornbeam as xgb, hornbeam

rng = np.random.default_rng(0)
X = X_train = X_valid = rng.normal(size=(200, 4))
y = y_train = y_valid = labels = label = (X[:, 0] > 1) * 1
frame = new = new_frame = pd.DataFrame(X).add_prefix("x")
prices, status, codes = X[:, 1], np.where(y, "default", "repaid"), np.c_[y, y]
houses = frame.assign(price=prices, street=np.arange(200) // 5)
model, params = xgb.XGBRegressor(n_estimators=3).fit(X, y), {}
"""
SET_UP = {
    "architecture": """
from hornbeam.jit.arrays import F64
from hornbeam.jit.kernel import kernel
from hornbeam.jit.struct import Struct
from hornbeam.parallel.thread_pool import ThreadPool

pool, array, n_tasks = ThreadPool(2), np.ones(8192), 2
""",
    "ecosystem": "import optuna, shap",
    "external-memory": """
os.mkdir("train")
for path in ("train/one.parquet", "valid.parquet"):
    frame.assign(y=y).to_parquet(path)
""",
    "scaling": """
import dask.dataframe, distributed, hornbeam.dask

client = distributed.Client(processes=False, n_workers=1, dashboard_address=None)
distributed.Client = lambda address: client
dask.dataframe.read_parquet = lambda address, rows=frame.assign(y=y): dask.dataframe.from_pandas(rows, 2)
""",
}
# The first is stopped by hand. The alias must come before XGBoost's import, so interop/test_alias.py runs that.
REPLACED = {"100_000": "10", "xgb.alias_as_xgboost()": "pass", "shap.TreeExplainer(model) ": "None "}
PAGES = {
    path.stem: blocks
    for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    if (blocks := re.findall(r"^```python\n(.*?)^```", path.read_text("utf-8"), re.DOTALL | re.MULTILINE))
}


@pytest.mark.parametrize("page", PAGES)
def test_a_pages_code_runs(page, tmp_path):
    code = "\n".join(PAGES[page])
    if page not in STAND_ALONE:
        for text, replacement in REPLACED.items():
            code = code.replace(text, replacement)
        code = f"{NAMES}\n{SET_UP.get(page, '')}\n{code}"
    start = f"import os; os.chdir({str(tmp_path)!r})"
    assert run(start, code, "print('ran')", MPLBACKEND="agg").endswith("ran")
