"""What needs a process of its own, and `warmup`."""

import subprocess
import sys

import hornbeam
from hornbeam import precompile
from hornbeam.jit import loader, target
from hornbeam.tabular.database import database


def without(modules, script):
    hide = f"import sys; sys.modules.update(dict.fromkeys({modules!r})); from hornbeam.cli import main; "
    return subprocess.run([sys.executable, "-c", hide + script], capture_output=True, text=True, check=False)


def test_the_extra_is_enough(shell, sales):
    sales.astype({"town": "category"}).to_parquet("sales.parquet")
    lines = [
        "train sales.parquet -t price --id key --rounds 2 --memory-limit 9MB",
        "train sales.parquet -t town --id key --rounds 2",
        "cv sales.csv -t price --id key --rounds 2",
        "predict model.json sales.csv -o out.parquet",
        "explain model.json sales.csv",
        "explain model.json --plot i.png",
    ]
    done = without(
        ["pandas", "pyarrow", "polars", "matplotlib", "xgboost"],
        f"print([main(line.split()) for line in {lines}])",
    )
    assert done.stdout.endswith("[0, 0, 0, 0, 0, 1]\n"), done.stderr
    assert "needs matplotlib" in done.stderr


def test_a_missing_extra_is_one_line():
    done = without(["duckdb"], "sys.exit(main(['train']))")
    assert done.returncode == 1
    assert done.stderr == "error: The command line needs duckdb. Run: pip install duckdb\n"


def test_python_m():
    printed = subprocess.check_output([sys.executable, "-m", "hornbeam", "--version"], text=True)
    assert printed == f"hornbeam {hornbeam.__version__}\n"


def test_duckdb_fetches_no_extensions():
    with database(1) as (connection, _):
        for setting in ("autoinstall_known_extensions", "autoload_known_extensions"):
            assert connection.execute(f"SELECT current_setting('{setting}')").fetchone() == (False,)


def test_warmup_touches_every_kernel_of_every_level(shell, monkeypatch, tmp_path):
    kernels, touched, levels = precompile.all_kernels(), [], target.host_levels()
    monkeypatch.setattr(precompile, "all_kernels", lambda: kernels)
    monkeypatch.setattr(
        loader, "object_file", lambda function, _, each: touched.append((function, each.name))
    )
    monkeypatch.setenv("HORNBEAM_CACHE_DIR", str(tmp_path / "cache"))
    report = shell.json("warmup", *(word for level in levels for word in ("--level", level)))
    assert touched == [
        (each.function, f"{target.host_system()}-{level}") for level in levels for each in kernels
    ]
    assert (report["kernels"], report["cache"]) == (len(touched), str(tmp_path / "cache"))
    assert "not an instruction-set level" in shell.error("warmup", "--level", "avx2")

    (tmp_path / "file").touch()
    monkeypatch.setenv("HORNBEAM_CACHE_DIR", str(tmp_path / "file" / "cache"))
    assert "HORNBEAM_CACHE_DIR" in shell.error("warmup")
