"""The compiled kernels that a release wheel carries: one archive for each target. A clone has none."""

import io
import zipfile
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from hornbeam.jit.sources import compiler_digest, fingerprint
from hornbeam.jit.target import Target

FOLDER = Path(__file__).with_name("compiled")


def symbol_of(function: Callable[..., Any], job_type: type, target: Target) -> str:
    """The kernel's name in an archive. It changes with any source that the kernel or the compiler is made from."""
    return f"{function.__name__}_{fingerprint(function, job_type, f'{target} {compiler_digest()}', by_source=True)}"


def find(function: Callable[..., Any], job_type: type, target: Target) -> tuple[str, bytes] | None:
    """The kernel's symbol and object file, if they were shipped."""
    if (archive := _archive(target.name)) is None:
        return None
    symbol = symbol_of(function, job_type, target)
    return (symbol, archive.read(symbol)) if symbol in archive.NameToInfo else None


@cache
def _archive(name: str) -> zipfile.ZipFile | None:
    """It is held in memory, since forked processes would share an open file's position."""
    path = FOLDER / f"{name}.zip"
    return zipfile.ZipFile(io.BytesIO(path.read_bytes())) if path.is_file() else None


def write(folder: Path, target: Target, objects: Mapping[str, bytes]) -> None:
    folder.mkdir(exist_ok=True)
    with zipfile.ZipFile(folder / f"{target.name}.zip", "w") as archive:
        for symbol in sorted(objects):
            archive.writestr(zipfile.ZipInfo(symbol), objects[symbol], zipfile.ZIP_DEFLATED)
