"""Compiled kernels on disk. The cache is optional: any fault in it just means compiling again."""

import contextlib
import hashlib
import os
import tempfile
from pathlib import Path

import platformdirs

_DIGEST_BYTES = hashlib.sha256().digest_size


def directory() -> Path:
    if chosen := os.environ.get("HORNBEAM_CACHE_DIR"):
        return Path(chosen)
    if shared := os.environ.get("NUMBA_CACHE_DIR"):
        return Path(shared, "hornbeam")
    return platformdirs.user_cache_path("hornbeam")


def read(name: str) -> bytes | None:
    try:
        stored = (directory() / name).read_bytes()
    except OSError:
        return None
    code = stored[_DIGEST_BYTES:]
    return code if stored[:_DIGEST_BYTES] == _digest(name, code) else None


def write(name: str, code: bytes) -> None:
    """A file appears whole, by renaming, so racing processes need no lock."""
    with contextlib.suppress(OSError):
        folder = directory()
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as private:
            Path(private, name).write_bytes(_digest(name, code) + code)
            os.replace(Path(private, name), folder / name)


def _digest(name: str, code: bytes) -> bytes:
    return hashlib.sha256(name.encode() + code).digest()
