"""Finding a column by a name whose spaces or letter case may differ."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence

from hornbeam.errors import XGBoostError
from hornbeam.tabular.messages import listed


def folded(name: str) -> str:
    return "".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


class Header:
    """A file's column names. An exact match wins over a loose one."""

    def __init__(self, names: Sequence[str], path: str) -> None:
        self.names, self.path = list(names), path
        self._places: defaultdict[str, list[int]] = defaultdict(list)
        for place, name in enumerate(names):
            self._places[folded(name)].append(place)

    def find(self, name: str) -> int | None:
        loose = self._places.get(folded(name), [])
        places = [place for place in loose if self.names[place] == name.strip()] or loose
        if len(places) > 1:
            raise XGBoostError(
                f"Columns {places[0] + 1} and {places[1] + 1} of {self.path} are both named {name!r}. "
                "Rename one."
            )
        return places[0] if places else None

    def require(self, names: Sequence[str]) -> list[int]:
        places = [self.find(name) for name in names]
        if lacking := [name for name, place in zip(names, places, strict=True) if place is None]:
            raise XGBoostError(
                f"{self.path} has no column {listed(lacking)}. {self._advice(lacking[0], names)}"
            )
        owners: dict[int | None, str] = {}
        for name, place in zip(names, places, strict=True):
            if owners.setdefault(place, name) != name:
                raise XGBoostError(f"{self.path} has only one of the columns {owners[place]!r} and {name!r}.")
        return [place for place in places if place is not None]

    def spelled(self, given: Iterable[str | None] | None) -> list[str]:
        """The file's own spelling of names from the command line. "a,b" is two names, unless a column has that name."""
        wholes = [each for each in given or () if each is not None]
        names = [name for each in wholes for name in (each.split(",") if self.find(each) is None else [each])]
        return list(dict.fromkeys(self.names[self.require([name])[0]] for name in names))

    def _advice(self, lacking: str, wanted: Sequence[str]) -> str:
        import difflib

        others = {folded(name): name for name in self.names if name not in wanted}
        if nearest := difflib.get_close_matches(folded(lacking), others, 1, 0.75):
            return f"Did you mean {others[nearest[0]]!r}?"
        return f"Its columns are {listed(self.names)}."
