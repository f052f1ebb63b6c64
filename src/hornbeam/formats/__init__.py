"""Model files, in both directions. docs/model-files.md describes them."""

from hornbeam.formats.storage import (
    ADABOOST,
    AUTO,
    XGBOOST,
    Document,
    Source,
    array_from_text,
    array_to_text,
    envelope,
    load,
    read,
    save,
    to_bytes,
    write,
)

__all__ = [
    "ADABOOST",
    "AUTO",
    "XGBOOST",
    "Document",
    "Source",
    "array_from_text",
    "array_to_text",
    "envelope",
    "load",
    "read",
    "save",
    "to_bytes",
    "write",
]
