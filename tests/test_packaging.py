"""What pyproject.toml, the lock files and the README promise."""

import re
import runpy
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import grimp
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).resolve().parents[1]
PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
REQUIRED = PYPROJECT["project"]["dependencies"]
EXTRAS = [
    line
    for extra, lines in PYPROJECT["project"]["optional-dependencies"].items()
    if extra != "all"
    for line in lines
]
# Imported only to read or to return their own objects, so a user who needs them has them.
BROUGHT_BY_THE_USER = {"pandas", "polars", "pyarrow", "xgboost", "IPython"}


def names(lines):
    return {canonicalize_name(Requirement(line).name) for line in lines}


def applicable(lines, python):
    wanted = (Requirement(line) for line in lines if isinstance(line, str) and not line.startswith("#"))
    versions = {"python_version": python, "python_full_version": f"{python}.0"}
    return [each for each in wanted if not each.marker or each.marker.evaluate(versions)]


def test_every_imported_library_is_declared():
    graph = grimp.build_graph(
        "hornbeam", include_external_packages=True, exclude_type_checking_imports=True, cache_dir=None
    )
    imported = {module.partition(".")[0] for module in graph.modules}
    imported -= {"hornbeam", *sys.stdlib_module_names, *BROUGHT_BY_THE_USER}
    providers, declared = packages_distributions(), names(REQUIRED + EXTRAS)
    assert "numpy" in imported
    assert {module for module in imported if not names(providers.get(module, [])) & declared} == set()


@pytest.mark.parametrize("python", ["3.11", "3.12", "3.13"])
@pytest.mark.parametrize("group", ["dev", "benchmark"])
def test_lock_file_meets_pyproject(group, python):
    text = (ROOT / "requirements" / f"{group}.txt").read_text()
    assert "://" not in text
    pins = {pin.name: next(iter(pin.specifier)).version for pin in applicable(text.splitlines(), python)}
    groups = PYPROJECT["dependency-groups"]
    for wanted in applicable(REQUIRED + EXTRAS + groups["dev"] + groups[group], python):
        assert pins[canonicalize_name(wanted.name)] in wanted.specifier, wanted


def test_training_needs_no_optional_library():
    absent = ["dask", "duckdb", "graphviz", "matplotlib", "pandas", "polars", "pyarrow", "typer", "xgboost"]
    script = f"""
import sys

class Absent:
    def find_spec(self, name, *_):
        if name in {absent}:
            raise ModuleNotFoundError(name)

sys.meta_path.insert(0, Absent())
import hornbeam
rows = [[0.0], [1.0]] * 10
print(hornbeam.XGBClassifier(n_estimators=3).fit(rows, [0, 1] * 10).predict(rows[:2]))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.strip() == "[0 1]", done.stderr


def test_quickstart_predicts_prices(capsys):
    runpy.run_path(str(ROOT / "examples" / "quickstart.py"))
    assert float(re.search(r"R2: (\S+)", capsys.readouterr().out)[1]) > 0.8
