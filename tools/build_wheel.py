"""Builds the release wheel, with its kernels compiled for every common machine: `python tools/build_wheel.py`.

It needs the development environment, with this checkout installed in it.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from hornbeam.jit import shipped
from hornbeam.jit.numba_backend import compile_kernel
from hornbeam.jit.sources import fingerprint
from hornbeam.jit.target import level_target
from hornbeam.precompile import all_kernels

ROOT = Path(__file__).resolve().parents[1]
SYSTEMS = {
    "x86-64-v3": ["linux", "windows"],
    "x86-64-v4": ["linux", "windows"],
    "armv8-a": ["linux", "macos"],
}


def compile_level(folder: Path, level: str) -> None:
    """A level's systems go in one process, where they share the work that Numba does."""
    for target in (level_target(system, level) for system in SYSTEMS[level]):
        objects, bytecodes = {}, {}
        for kernel in all_kernels():
            function, job_type = kernel.function, kernel.job_type
            symbol = shipped.symbol_of(function, job_type, target)
            bytecode = fingerprint(function, job_type, "")
            if bytecodes.setdefault(symbol, bytecode) != bytecode:
                sys.exit(f"Two kernels share the name {symbol}. Put their lambdas on separate lines.")
            objects[symbol] = compile_kernel(function, job_type, symbol, target, checked=False)
        shipped.write(folder, target, objects)
        print(f"{target.name}: {len(objects)} kernels", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=ROOT / "dist", help="the folder for the wheel")
    out = parser.parse_args().out
    if not shipped.FOLDER.is_relative_to(ROOT):
        sys.exit(f"The installed Hornbeam is not this checkout. Run `pip install -e {ROOT}`.")
    with tempfile.TemporaryDirectory() as staging:
        for name in ("pyproject.toml", "README.md", "LICENSE"):
            shutil.copy(ROOT / name, staging)
        shutil.copytree(ROOT / "src", Path(staging, "src"), ignore=shutil.ignore_patterns("__pycache__"))
        with ProcessPoolExecutor(len(SYSTEMS)) as processes:
            list(processes.map(partial(compile_level, staging / shipped.FOLDER.relative_to(ROOT)), SYSTEMS))
        subprocess.run(
            [sys.executable, "-m", "uv", "build", "--quiet", "--wheel", "--out-dir", out, staging], check=True
        )
    print("Wrote", *out.glob("*.whl"))


if __name__ == "__main__":
    main()
