"""Sorted runs on disk, from which the whole data's cuts are merged."""

from collections.abc import Iterator
from dataclasses import fields

from hornbeam.binning.cuts import Cuts
from hornbeam.binning.merged_cuts import merged_cuts
from hornbeam.binning.runs import Run
from hornbeam.external.cache_file import CacheFile, Stored
from hornbeam.model.schema import Schema

_SEARCHED = ("values", "passed")  # they are mapped, as a search touches little of them; the others are read


class StoredRuns:
    def __init__(self, directory: str | None) -> None:
        self.file = CacheFile(directory)
        self._runs: list[dict[str, Stored]] = []

    def add(self, run: Run) -> None:
        self._runs.append({field.name: self.file.append(getattr(run, field.name)) for field in fields(run)})

    def __iter__(self) -> Iterator[Run]:
        file = self.file
        for places in self._runs:
            file.check_all(only_if_changed=True)
            yield Run(
                **{name: (file.view if name in _SEARCHED else file.read)(at) for name, at in places.items()}
            )
            file.release()

    def cuts(self, schema: Schema, max_bin: int) -> Cuts:
        """It uses the runs up. The file must be sealed."""
        try:
            cuts = merged_cuts(self, schema, max_bin)  # type: ignore[arg-type]
            self.file.check_all()
            return cuts
        finally:
            self.file.close()
