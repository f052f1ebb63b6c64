"""Compiled kernels on disk. The cache is optional: any fault in it just means compiling again."""

import contextlib
import hashlib
import os
from collections.abc import Callable
from pathlib import Path

import platformdirs

from hornbeam.errors import XGBoostError

PATIENCE = 60  # seconds to wait for another process's compiler, which may have been stopped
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


def read_or_make(name: str, make: Callable[[], bytes]) -> bytes:
    """The stored code, which `make` gives if there is none. Of processes that start together, only one makes it."""
    if (code := read(name)) is not None:
        return code
    from filelock import FileLock

    with contextlib.ExitStack() as held:
        with contextlib.suppress(OSError, XGBoostError, NotImplementedError):
            held.enter_context(FileLock(directory() / "locks" / name, PATIENCE))
        if (code := read(name)) is None:
            _write(name, code := make())
        return code


def _write(name: str, code: bytes) -> None:
    """Stores compiled code with its checksum. The file appears whole, by renaming, so readers need no lock."""
    with contextlib.suppress(OSError, XGBoostError):
        directory().mkdir(parents=True, exist_ok=True)
        draft = directory() / f".{os.urandom(8).hex()}"
        try:
            draft.write_bytes(_digest(name, code) + code)
            draft.replace(draft.with_name(name))
        finally:
            draft.unlink(missing_ok=True)


def require_writable() -> Path:
    folder = directory()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        (trial := folder / f".{os.urandom(8).hex()}").touch()
        trial.unlink()
    except OSError as error:
        raise XGBoostError(
            f"Cannot keep kernels in {folder}: {error.strerror}. Set HORNBEAM_CACHE_DIR to a writable folder."
        ) from None
    return folder


def _digest(name: str, code: bytes) -> bytes:
    return hashlib.sha256(name.encode() + code).digest()
