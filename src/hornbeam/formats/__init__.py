"""XGBoost's model files, JSON and UBJSON, in both directions. docs/model-files.md describes them."""

from hornbeam.formats.storage import load, save, to_bytes

__all__ = ["load", "save", "to_bytes"]
