"""Compiled kernels on disk. The cache is optional: any fault in it just means compiling again."""

import contextlib
import hashlib
import os
import tempfile
from pathlib import Path

import platformdirs

from hornbeam.errors import XGBoostError

_DIGEST_BYTES = hashlib.sha256().digest_size


def directory() -> Path:
    """The cache's folder. Raises XGBoostError if no variable names one and the user has no home."""
    if chosen := os.environ.get("HORNBEAM_CACHE_DIR"):
        return Path(chosen)
    if shared := os.environ.get("NUMBA_CACHE_DIR"):
        return Path(shared, "hornbeam")
    # With no home, some releases of platformdirs raise, and others leave "~" as a folder's name.
    with contextlib.suppress(RuntimeError):
        if (folder := platformdirs.user_cache_path("hornbeam")).is_absolute():
            return folder
    raise XGBoostError(
        "There is no home folder to keep kernels in. Set HORNBEAM_CACHE_DIR to a writable folder."
    )


def read(name: str) -> bytes | None:
    try:
        stored = (directory() / name).read_bytes()
    except OSError, XGBoostError:
        return None
    code = stored[_DIGEST_BYTES:]
    return code if stored[:_DIGEST_BYTES] == _digest(name, code) else None


def write(name: str, code: bytes) -> None:
    """Stores compiled code with its checksum. The file appears whole, by renaming, so racing processes need no lock."""
    with contextlib.suppress(OSError, XGBoostError):
        folder = directory()
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as private:
            Path(private, name).write_bytes(_digest(name, code) + code)
            os.replace(Path(private, name), folder / name)


def _digest(name: str, code: bytes) -> bytes:
    return hashlib.sha256(name.encode() + code).digest()
