"""The names and types under which dumps, tables and plots show features."""

import os
import re
from pathlib import Path

from hornbeam.errors import XGBoostError
from hornbeam.model.schema import Schema

FilePath = str | os.PathLike[str]


class FeatureMap:
    """The model's own names and types, except where a feature map file gives others."""

    def __init__(self, schema: Schema, fmap: FilePath | None = "") -> None:
        self.schema = schema
        self.mapped = _read(fmap) if fmap else {}

    def name(self, feature: int) -> str:
        if feature in self.mapped:
            return self.mapped[feature][0]
        return self.schema.names[feature] if self.schema.names else f"f{feature}"

    def kind(self, feature: int) -> str:
        if feature in self.mapped:
            return self.mapped[feature][1]
        return self.schema.types[feature] if self.schema.types else "q"


def _read(path: FilePath) -> dict[int, tuple[str, str]]:
    try:
        lines = Path(path).expanduser().read_text("utf-8-sig").split("\n")
    except (OSError, UnicodeDecodeError) as error:
        raise XGBoostError(f"Cannot read the feature map {path}: {error}") from error
    mapped: dict[int, tuple[str, str]] = {}
    names = set()
    for number, line in enumerate(lines, start=1):
        if not line.strip():
            continue
        match = re.fullmatch(r"([0-9]{1,18})\s+(.*\S)\s+(i|q|int|float|c)", line.strip())
        if not match or int(match[1]) in mapped or match[2] in names:
            raise XGBoostError(
                f"Line {number} of the feature map {path} should hold a new index, a new name and a type "
                f"(i, q, int, float or c), separated by tabs; got {line[:80]!r}."
            )
        mapped[int(match[1])] = match[2], match[3]
        names.add(match[2])
    return mapped
