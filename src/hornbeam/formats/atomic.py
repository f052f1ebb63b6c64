"""Writing a file so that readers, and a failure, see either all of the old one or all of the new."""

import errno
import os
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

PATIENCE = 10  # seconds


@contextmanager
def atomic_writer(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A binary file that takes `path`'s place when the block ends without an error.

    An existing file keeps its permissions, and a symbolic link keeps pointing at it.
    """
    target = Path(path).expanduser()
    if target.exists() and not target.is_file():
        with open(target, "wb") as stream:  # a pipe or a device must be written to, not replaced
            yield stream
        return
    target = target.resolve()
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(target))
    draft = target.with_name(f".hornbeam-{os.urandom(8).hex()}.tmp")
    try:
        with open(draft, "xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        refusal = _replace(draft, target)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise
    if refusal is not None:
        message = f"Cannot replace {target}: {refusal.strerror}. The new file is kept as {draft}."
        raise PermissionError(refusal.errno, message)


def _replace(draft: Path, target: Path) -> PermissionError | None:
    """Renames the draft, or returns the system's refusal.

    Windows refuses while another program has the target open, as a server that reloads it briefly does.
    """
    deadline = time.monotonic() + PATIENCE * (sys.platform == "win32")
    while True:
        try:
            os.replace(draft, target)
            return None
        except PermissionError as refusal:
            if time.monotonic() >= deadline:
                return refusal
        time.sleep(0.02)
