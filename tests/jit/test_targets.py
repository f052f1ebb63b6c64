"""Which code a machine gets: its level, the kernels of a wheel, and the list of all kernels."""

import ast
from pathlib import Path

import pytest

import hornbeam
from hornbeam import precompile
from hornbeam.errors import XGBoostError
from hornbeam.jit import loader, shipped, sources, target
from hornbeam.jit.kernel import inline
from hornbeam.jit.struct import NoJob
from hornbeam.tree.hist import partition

V3, V4 = (target.LEVELS["x86_64"][f"x86-64-v{number}"] for number in (3, 4))


@pytest.fixture
def target_on(monkeypatch):
    def chosen(features, triple="x86_64-unknown-linux-gnu", **variables):
        monkeypatch.setattr(target.llvm, "get_process_triple", lambda: triple)
        monkeypatch.setattr(target, "_host_features", lambda: ",".join(f"+{each}" for each in features))
        for name in ("HORNBEAM_CPU_LEVEL", "NUMBA_CPU_NAME", "NUMBA_CPU_FEATURES"):
            monkeypatch.setenv(name, variables.get(name, ""))
        return target.host_target.__wrapped__()

    return chosen


def test_the_level_is_the_highest_whose_every_feature_is_there(target_on):
    assert target_on([*V4, "amx-int8"]) == target_on(V4) == target.level_target("linux", "x86-64-v4")
    for lacking in V4:
        name = target_on(set(V4) - {lacking}).name
        assert lacking not in target.LEVELS["x86_64"][name.removeprefix("linux-")]
    assert target_on(V3, "x86_64-pc-windows-msvc").name == "windows-x86-64-v3"
    assert target_on([], "arm64-apple-darwin24.1.0").name == "macos-armv8-a"
    assert target_on([], "powerpc64le-unknown-linux-gnu").name == "native"


def test_a_level_can_be_forced_but_not_beyond_the_processor(target_on):
    assert (
        target_on(V4, HORNBEAM_CPU_LEVEL="x86-64-v3")
        == target_on(V4, NUMBA_CPU_NAME="x86-64-v3")
        == target_on(V3)
    )
    assert target_on(V4, NUMBA_CPU_NAME="skylake").processor == "skylake"
    assert target_on(V4, HORNBEAM_CPU_LEVEL="native").features.startswith("+cx16")
    for level in ("x86-64-v4", "armv8-a", "avx2"):
        with pytest.raises(
            XGBoostError, match=f"HORNBEAM_CPU_LEVEL is '{level}', but this processor can run only"
        ):
            target_on(V3, HORNBEAM_CPU_LEVEL=level)


@pytest.mark.parametrize(
    "system, level, start",
    [
        ("linux", "armv8-a", b"\x7fELF"),
        ("windows", "x86-64-v4", b"\x7fELF"),
        ("macos", "armv8-a", b"\xcf\xfa\xed\xfe"),
    ],
)
def test_any_target_compiles_here(system, level, start):
    kernel = partition.start_unsampled
    assert loader.object_file(kernel.function, kernel.job_type, target.level_target(system, level))[
        1
    ].startswith(start)


def adder(step):
    added = inline(lambda value: value + step)
    return lambda _, task: added(task)


def test_shipped_code_serves_only_its_own_source_and_target(tmp_path, monkeypatch):
    v3, v4 = (target.level_target("linux", f"x86-64-v{number}") for number in (3, 4))
    shipped.write(tmp_path, v3, {shipped.symbol_of(adder(1), NoJob, v3): b"code"})
    monkeypatch.setattr(shipped, "FOLDER", tmp_path)
    monkeypatch.setattr(shipped, "_archive", shipped._archive.__wrapped__)
    monkeypatch.setattr(sources, "_instructions", lambda code: "another Python's bytecode")
    assert shipped.find(adder(1), NoJob, v3)[1] == b"code"
    assert shipped.find(adder(2), NoJob, v3) is shipped.find(adder(1), NoJob, v4) is None
    monkeypatch.setattr(sources, "_module_digest", lambda name: "edited")
    assert shipped.find(adder(1), NoJob, v3) is None


def test_warmup_finds_a_kernel_for_every_definition():
    """A kernel inside a function exists only once that is called, so each such function must have been."""
    found = {(each.function.__module__, each.function.__name__) for each in precompile.all_kernels()}
    root, defined = Path(hornbeam.__file__).parent, set()
    for path in root.rglob("*.py"):
        module = ".".join(("hornbeam", *path.relative_to(root).with_suffix("").parts))
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.FunctionDef) and "kernel" in map(ast.unparse, node.decorator_list):
                defined.add((module, node.name))
    assert len(defined) > 100
    assert defined <= found
