"""What pyproject.toml, the lock files and the README promise."""

import inspect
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
from support import unavailable

import hornbeam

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
BROUGHT_BY_THE_USER = {"pandas", "polars", "pyarrow", "xgboost", "shap", "IPython"}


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


@pytest.mark.parametrize("python", ["3.14", "3.15"])
@pytest.mark.parametrize("group", ["dev", "benchmark"])
def test_lock_file_meets_pyproject(group, python):
    text = (ROOT / "requirements" / f"{group}.txt").read_text()
    assert "://" not in text
    pins = {pin.name: next(iter(pin.specifier)).version for pin in applicable(text.splitlines(), python)}
    assert not [name for name in pins if name.startswith("nvidia")]
    groups = PYPROJECT["dependency-groups"]
    for wanted in applicable(REQUIRED + EXTRAS + groups["test"] + groups["dev"] + groups[group], python):
        assert pins[canonicalize_name(wanted.name)] in wanted.specifier, wanted


def test_whatever_the_oldest_gate_installs_has_a_lower_bound():
    for line in REQUIRED + EXTRAS + PYPROJECT["dependency-groups"]["test"]:
        assert ">=" in {each.operator for each in Requirement(line).specifier}, line


# An install command with the bare name, or the name with an extra, unless `@` gives its source.
FROM_AN_INDEX = re.compile(
    r"""(?:(?:pipx?3?|conda|mamba|tool) install|(?:uv|poetry|pdm) add|uvx)(?: +-\S+)* +['"]?hornbeam(?![\w/.-])"""
    r"""(?!(?:\[\S*\])? *@)|(?<![\w/])hornbeam\[[a-z, {}]+\](?! *@)"""
)


def test_no_text_says_to_install_our_name_from_an_index():
    """On PyPI, the name belongs to someone else."""
    assert all(
        map(FROM_AN_INDEX.search, ["pip install -U hornbeam", "uv add 'hornbeam[a]'", "need hornbeam[a]"])
    )
    assert not any(
        map(FROM_AN_INDEX.search, ['pip install ".[cli]"', 'pip install "hornbeam[cli] @ git+file:"'])
    )
    listed = subprocess.run(["git", "ls-files", "-z"], cwd=ROOT, capture_output=True, text=True)
    if listed.returncode:
        unavailable("needs git and a clone")
    # In pyproject.toml, the extra `all` names the project itself.
    tracked = set(listed.stdout.split("\0")) - {"pyproject.toml", "tests/test_packaging.py"}
    found = [
        f"{name}: {match[0]}"
        for name in sorted(tracked)
        if (ROOT / name).is_file()
        for match in FROM_AN_INDEX.finditer((ROOT / name).read_text("utf-8", "replace"))
    ]
    assert not found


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


def test_every_public_signature_can_be_inspected():
    public = [getattr(hornbeam, name) for name in hornbeam.__all__]
    methods = [each for cls in filter(inspect.isclass, public) for each in vars(cls).values()]
    functions = list(filter(inspect.isfunction, public + methods))
    assert len([inspect.signature(function) for function in functions]) > 100
