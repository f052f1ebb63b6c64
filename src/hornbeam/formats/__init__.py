"""Model files to and from paths and bytes. A file's format is told from its content, never its name.

A file is either XGBoost's, or an *envelope* for a model that XGBoost cannot express: a JSON object that starts
with its version and its kind, which XGBoost refuses. The readers and writers are imported on first use, to keep
`import hornbeam` quick.
"""

import base64
import codecs
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam.errors import XGBoostError
from hornbeam.formats.atomic import atomic_writer
from hornbeam.model.model import Model

VERSION_KEY, VERSION = "hornbeam_format", 2
XGBOOST, AUTO, ADABOOST = "xgboost", "auto", "adaboost"
_WRITERS = {
    XGBOOST: "a Booster or an estimator of boosted trees",
    AUTO: "an Auto estimator",
    ADABOOST: "AdaBoost",
}

_HEAD_BYTES = 4096
_OTHER_FILES = {
    rb"\s*\Z": "it is empty",
    rb"\x80[\x02-\x05]|c(copy_?reg|xgboost|hornbeam)": "it seems to be a pickle, and loading a model never "
    "runs code. If you trust it, open it with `pickle.load` or `joblib.load` and call `save_model`",
    rb"\x1f\x8b|PK\x03\x04|BZh|\xfd7zXZ|\x28\xb5\x2f\xfd|\x78[\x01\x5e\x9c\xda]": "it seems to be "
    "compressed; unpack it first",
    rb"binf|.{136}.\x00{7}(reg|binary|multi|rank|count|survival):": "it seems to be in XGBoost's "
    "retired binary format. Load it in XGBoost 3.0 or earlier and save it as .json or .ubj",
    rb'booster\[|0:(\[|leaf)|\[\s*\{\s*"(nodeid|bias)"': "it seems to be a dump, which cannot be loaded; "
    "write the model with `save_model`",
    rb"version https://git-lfs": "it is a Git LFS pointer; run `git lfs pull`",
    rb"\xff\xfe|\xfe\xff": "it seems to be UTF-16 text; save it as UTF-8",
}


class Document(NamedTuple):
    """A decoded file, whose content is yet to be checked."""

    kind: str
    content: dict[str, Any]
    name: str  # for messages

    @contextmanager
    def reading(self, kind: str) -> Iterator[dict[str, Any]]:
        """Yields the content if it is of this kind. An XGBoostError in the block gains the file's name."""
        with _naming(self.name):
            if self.kind != kind:
                raise XGBoostError(
                    f"it was not saved by {_WRITERS[kind]}, but by {_WRITERS[self.kind]}. "
                    "`hornbeam.load` opens any model"
                )
            yield self.content


Source = str | os.PathLike[str] | bytes | bytearray | memoryview | Document


def read(source: Source) -> Document:
    """Decodes any model file, and brings an envelope of an earlier version up to date."""
    from hornbeam.formats import json_text, ubjson
    from hornbeam.formats.fields import field

    if isinstance(source, Document):
        return source
    if not isinstance(source, str | os.PathLike | bytes | bytearray | memoryview):
        raise TypeError(f"A model is loaded from a path or from bytes, not from {type(source).__name__}.")
    name = str(source) if isinstance(source, str | os.PathLike) else "these bytes"
    with _naming(name):
        raw = (_read(source) if isinstance(source, str | os.PathLike) else bytes(source)).removeprefix(
            codecs.BOM_UTF8
        )
        _refuse_other_files(raw[:_HEAD_BYTES])
        content = ubjson.decode(raw) if raw[1:2] in b"LlIiU#" else json_text.decode(raw)
        if "hornbeam_auto" in content:  # in version 1, each kind had a key of its own
            return Document(AUTO, content, name)
        if "hornbeam_adaboost" in content:
            return Document(ADABOOST, {"model": content["hornbeam_adaboost"]}, name)
        if VERSION_KEY not in content:
            return Document(XGBOOST, content, name)
        if field(content, VERSION_KEY, int) > VERSION or field(content, "kind", str) not in (AUTO, ADABOOST):
            raise XGBoostError("a newer release of Hornbeam wrote it; upgrade to read it")
        return Document(content["kind"], content, name)


def load(source: Source) -> Model:
    """Reads a file in XGBoost's format and checks all of it, so that kernels can trust it."""
    from hornbeam.formats.xgboost.reading import read_model

    with read(source).reading(XGBOOST) as content:
        return read_model(content)


def to_bytes(model: Model, raw_format: str = "ubj", marked: bool = True) -> bytes:
    """A file in XGBoost's format. Unless `marked`, it lacks the marks that stop old releases from misreading it."""
    from hornbeam.formats import json_text, ubjson
    from hornbeam.formats.xgboost.writing import write_model

    if raw_format not in ("json", "ubj"):
        raise XGBoostError(f"The model format must be 'json' or 'ubj'; got {raw_format!r}.")
    return (json_text if raw_format == "json" else ubjson).encode(write_model(model, marked))


def envelope(kind: str, content: dict[str, Any]) -> bytes:
    """Encodes a model that XGBoost cannot express, as JSON that starts with its version and `kind`."""
    from hornbeam.formats import json_text

    return json_text.encode({VERSION_KEY: VERSION, "kind": kind} | content)


def save(model: Model, path: str | os.PathLike[str]) -> None:
    """Writes XGBoost's JSON if the name ends in .json, and otherwise its UBJSON."""
    write(to_bytes(model, "json" if Path(path).suffix.lower() == ".json" else "ubj"), path)


def write(raw: bytes, path: str | os.PathLike[str]) -> None:
    """Writes a model's bytes. A failure leaves any existing file as it was."""
    try:
        with atomic_writer(path) as file:
            file.write(raw)
    except OSError as error:
        raise XGBoostError(f"Cannot save the model to {path}: {error.strerror}.") from error


def array_to_text(values: NDArray[Any], dtype: str = "<f8") -> str:
    """An array in a form that JSON holds exactly: its bytes in base 64."""
    return base64.b64encode(np.asarray(values, dtype).tobytes()).decode()


def array_from_text(text: str, dtype: str = "<f8") -> NDArray[Any]:
    """The flat array that `array_to_text` was given."""
    return np.frombuffer(base64.b64decode(text, validate=True), dtype).astype(dtype[1:])


@contextmanager
def _naming(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise XGBoostError(f"Cannot load a model from {name}: {error.strerror}.") from error
    except XGBoostError as error:
        raise XGBoostError(f"Cannot load a model from {name}: {str(error).rstrip('.')}.") from None


def _read(path: str | os.PathLike[str]) -> bytes:
    with open(Path(path).expanduser(), "rb") as file:
        # Look before reading on, in case this is a huge file of some other kind.
        _refuse_other_files(file.peek(_HEAD_BYTES)[:_HEAD_BYTES].removeprefix(codecs.BOM_UTF8))
        return file.read()


def _refuse_other_files(head: bytes) -> None:
    if head.lstrip().startswith(b"{"):
        return
    reasons = (reason for start, reason in _OTHER_FILES.items() if re.match(start, head, re.DOTALL))
    raise XGBoostError(next(reasons, f"it is neither JSON nor UBJSON; it begins with {head[:24]!r}"))
