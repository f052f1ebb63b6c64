"""From what the user typed to local files and their formats."""

import errno
import glob
import os
import re
from collections.abc import Iterable, Sequence
from importlib import import_module
from pathlib import Path
from typing import IO, Any, Literal

from hornbeam.errors import XGBoostError

Format = Literal["text", "parquet", "libsvm"]

COMPRESSORS = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma"}
_LIBSVM_ROW = re.compile(rb"(#.*\n|\s*\n)*([-+.\deE]+\s*\n)*[-+.\deE]+[ \t]+(qid|\d+):[-+.\deE]+(\s|$)")


def expand(patterns: Sequence[str]) -> list[str]:
    """The files, with each glob's matches in the order of their names."""
    paths = []
    for pattern in map(os.path.expanduser, patterns):
        if "://" in pattern and not os.path.exists(pattern):
            raise XGBoostError(f"{pattern} is a URL, and only local files are read. Download it first.")
        if os.path.isdir(pattern):
            raise XGBoostError(
                f"{pattern} is a folder. Name its files, as in {os.path.join(pattern, '*.csv')!r}."
            )
        if os.path.exists(pattern) and not os.path.isfile(pattern):
            raise XGBoostError(f"{pattern} is a pipe or a device. Save the data to a file first.")
        matches = [pattern] if os.path.exists(pattern) else sorted(glob.glob(pattern, recursive=True))
        if not (files := [path for path in matches if os.path.isfile(path)]):
            raise XGBoostError(f"There is no file {pattern}.")
        paths += files
    return paths


def open_data(path: str, mode: str = "rb", **text_options: Any) -> IO[Any]:
    module = COMPRESSORS.get(Path(path).suffix.lower())
    return (import_module(module).open if module else open)(path, mode, **text_options)


def format_of(path: str) -> Format:
    try:
        with open_data(path) as file:
            head = file.read(4096)
    except (OSError, EOFError) as error:
        raise XGBoostError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from None
    if head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise XGBoostError(f"{path} is a workbook or an archive. Save its table as CSV.")
    if head.startswith(b"PAR1") and not head[4:5].decode("latin-1").isprintable():
        return "parquet"
    named = {".svm", ".libsvm", ".svmlight"}.intersection(map(str.lower, Path(path).suffixes[-2:]))
    return "libsvm" if named or _LIBSVM_ROW.match(head) else "text"


def are_libsvm(paths: Sequence[str]) -> bool:
    answers = {format_of(path) == "libsvm" for path in paths}
    if len(answers) > 1:
        raise XGBoostError("LIBSVM files cannot be read together with tables.")
    return answers.pop()


def check_output(path: str | None, inputs: Iterable[str]) -> None:
    """Checks that the output can be written and is not an input, so that a command fails before doing its work."""
    if path is None:
        return
    target = Path(path).expanduser()
    if target.is_dir():
        raise XGBoostError(f"Cannot write {path}, which is a folder.")
    if not target.parent.is_dir():
        raise XGBoostError(f"Cannot write {path}: there is no folder {target.parent}.")
    if not os.access(target if target.exists() else target.parent, os.W_OK):
        raise XGBoostError(f"Cannot write {path}: {os.strerror(errno.EACCES)}.")
    if target.exists() and any(target.samefile(os.path.expanduser(each)) for each in inputs):
        raise XGBoostError(f"Cannot write {path}, which this command reads. Choose another name.")
