"""Models to and from paths and bytes. A file's format is told from its content, never its name.

The readers and writers are imported on first use, to keep `import hornbeam` quick.
"""

import codecs
import os
import re
from pathlib import Path

from hornbeam.errors import XGBoostError
from hornbeam.formats.atomic import atomic_writer
from hornbeam.model.model import Model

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


def load(source: str | os.PathLike[str] | bytes | bytearray | memoryview) -> Model:
    """Read a model and check all of it, so that kernels can trust it."""
    from hornbeam.formats import json_text, ubjson
    from hornbeam.formats.xgboost.reading import read_model

    in_memory = isinstance(source, bytes | bytearray | memoryview)
    if not in_memory and not isinstance(source, str | os.PathLike):
        raise TypeError(f"A model is loaded from a path or from bytes, not from {type(source).__name__}.")
    what = "these bytes" if in_memory else str(source)
    try:
        raw = _read(source) if isinstance(source, str | os.PathLike) else bytes(source)
        raw = raw.removeprefix(codecs.BOM_UTF8)
        _refuse_other_files(raw[:_HEAD_BYTES])
        return read_model(ubjson.decode(raw) if raw[1:2] in b"LlIiU#" else json_text.decode(raw))
    except OSError as error:
        raise XGBoostError(f"Cannot load a model from {what}: {error.strerror}.") from error
    except XGBoostError as error:
        raise XGBoostError(f"Cannot load a model from {what}: {str(error).rstrip('.')}.") from None


def to_bytes(model: Model, raw_format: str = "ubj", marked: bool = True) -> bytes:
    from hornbeam.formats import json_text, ubjson
    from hornbeam.formats.xgboost.writing import write_model

    if raw_format not in ("json", "ubj"):
        raise XGBoostError(f"The model format must be 'json' or 'ubj'; got {raw_format!r}.")
    return (json_text if raw_format == "json" else ubjson).encode(write_model(model, marked))


def save(model: Model, path: str | os.PathLike[str]) -> None:
    """Write JSON if the name ends in .json, else UBJSON. A failure leaves any existing file as it was."""
    raw = to_bytes(model, "json" if Path(path).suffix.lower() == ".json" else "ubj")
    try:
        with atomic_writer(path) as file:
            file.write(raw)
    except OSError as error:
        raise XGBoostError(f"Cannot save the model to {path}: {error.strerror}.") from error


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
