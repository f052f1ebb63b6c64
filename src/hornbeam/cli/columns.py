"""What a model remembers of its training files, in its `extras`."""

from dataclasses import asdict, dataclass, field, fields
from typing import get_args

from hornbeam.errors import XGBoostError
from hornbeam.model.model import Model
from hornbeam.tabular.cells import Kind
from hornbeam.tabular.dates import POSIX_YEARS, SURE_YEARS

_KEY = "columns"
_WAYS = {"dmy", "mdy", "ymd", "point", "comma"}


@dataclass(frozen=True)
class Columns:
    features: tuple[str, ...] = ()
    kinds: tuple[Kind, ...] = ()  # of the features
    target: str | None = None
    weight: str | None = None
    group: str | None = None
    ids: tuple[str, ...] = ()
    dropped: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()  # what --na named
    # For each column of dates, the first and last year that two digits stand for. None in format version 1.
    years: dict[str, list[int]] | None = None
    # The order of dates or the decimal mark, for each column where training was told it or worked it out.
    ways: dict[str, str] = field(default_factory=dict)

    @property
    def is_version_1(self) -> bool:
        """Whether the model is of format version 1. Such a model goes on reading files as it did in training."""
        return bool(self.features) and self.years is None

    def span_of(self, name: str) -> range:
        if self.years and name in self.years:
            return range(self.years[name][0], self.years[name][1] + 1)
        return POSIX_YEARS if self.is_version_1 else SURE_YEARS

    def save_in(self, model: Model) -> None:
        model.extras[_KEY] = {
            name: list(value) if isinstance(value, tuple) else value for name, value in asdict(self).items()
        }

    @classmethod
    def of(cls, model: Model) -> Columns:
        """Reads and checks a model's record. It is empty for a model that was not trained from the command line."""
        saved = model.extras.get(_KEY, {})
        try:
            known = {each.name: saved[each.name] for each in fields(cls) if saved.get(each.name) is not None}
            years, ways = known.pop("years", None), known.pop("ways", {})
            if set(ways.values()) - _WAYS:
                raise TypeError("ways")
            if any(list(map(type, span)) != [int, int] for span in (years or {}).values()):
                raise TypeError("years")
            for name, value in known.items():
                is_list = isinstance(getattr(cls, name), tuple)
                if isinstance(value, list) != is_list or not all(isinstance(item, str) for item in value):
                    raise TypeError(name)
                known[name] = tuple(value) if is_list else value
            columns = cls(**known, years=years, ways=ways)
            if len(columns.kinds) != len(columns.features) or set(columns.kinds) - set(get_args(Kind)):
                raise TypeError("kinds")
        except TypeError, AttributeError:
            raise XGBoostError("The model's record of its training columns is damaged.") from None
        return columns
