"""One column of a file: what kind of values it holds, and those values."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NoReturn

import numpy as np
from numpy.typing import NDArray

from hornbeam.cli.cells import dates, numbers
from hornbeam.cli.options import Reading
from hornbeam.data.columns import CategoryColumn
from hornbeam.errors import XGBoostError

Kind = Literal["number", "boolean", "date", "time", "category", "empty"]

# Not "None", which is as often a real category.
MISSING = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NaT", "NULL", "null", "\\N")
_BOOLEANS = {"false": 0.0, "true": 1.0}
_WHOLE = re.compile(r"(-?(0|[1-9][0-9]{0,14}))([.,]00?)?")
_WITH_UNIT = re.compile(r"(?:[A-Z]{3} )?[+-]?\d[\d.,]*(\s?[^\d\s.,]{1,8}|)")


def tidied(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip())


@dataclass
class Habits:
    """What a column of a file has shown of its spellings so far. It lasts from batch to batch."""

    file_mark: str | None = None  # the decimal mark of the file as a whole, if that is plain
    marks: set[str] = field(default_factory=set)
    orders: set[str] = field(default_factory=set)


@dataclass(eq=False)
class Cells:
    """Consecutive cells of one column of one file. All work on text is done once for each distinct text."""

    name: str
    path: str
    first_row: int
    raw: NDArray[Any] | Sequence[str]
    known: Kind | None  # set when `raw` already holds numbers, of this kind
    options: Reading
    habits: Habits

    def __len__(self) -> int:
        return len(self.raw)

    @cached_property
    def _written(self) -> tuple[NDArray[np.int32], list[str]]:
        places: defaultdict[Any, int] = defaultdict()
        places.default_factory = places.__len__
        codes = np.fromiter(map(places.__getitem__, self.raw), np.int32, len(self.raw))
        return codes, list(places)

    @cached_property
    def _distinct(self) -> tuple[NDArray[np.int32], list[str]]:
        return self._written[0], list(map(tidied, self._written[1]))

    @cached_property
    def _present(self) -> list[str]:
        """The distinct texts that are not missing values."""
        missing = {*MISSING, *(self.options.na or ())}
        return [text for text in self._distinct[1] if text not in missing]

    @cached_property
    def _numbers(self) -> list[numbers.Readings | None]:
        return list(map(numbers.read_number, self._present))

    @cached_property
    def _dates(self) -> list[dates.Readings | None]:
        return list(map(dates.read_date, self._present))

    @property
    def has_leading_zeros(self) -> bool:
        return not self.known and any(text[0] == "0" and text[1:].isdigit() for text in self._present)

    def kind(self) -> Kind:
        """What the column holds. Numbers or dates mixed with other text are refused, not made categories."""
        if self.known:
            values = np.asarray(self.raw)
            return "empty" if np.isnan(values[:1]).all() and np.isnan(values).all() else self.known
        if not self._present:
            return "empty"
        if all(text.lower() in _BOOLEANS for text in self._present):
            return "boolean"
        way_out = f" If the column holds categories, pass --categorical {self.name!r}."
        if self._mostly(self._numbers, "a number", way_out):
            return "number"
        if self._mostly(self._dates, "a date", way_out):
            return "date"
        if all(dates.read_time(text) is not None for text in self._present):
            return "time"
        if len(self._present) > 2 and all(map(_WITH_UNIT.fullmatch, self._present)):
            units = {re.sub(r"[-+\d.,\s]", "", text) for text in self._present}
            if len(units) == 1 and not any(self._numbers):
                self.refuse(self._present[0], "a number with a unit. Remove the unit." + way_out)
        return "category"

    def _mostly(self, readings: Sequence[Any], what: str, way_out: str) -> bool:
        """Whether all texts have a reading. It is an error if only half of the rows or of the texts do."""
        if not any(readings):
            return False
        strays = [text for text, each in zip(self._present, readings, strict=True) if each is None]
        if not strays:
            return True
        is_read = self._by_row([each is not None for each in readings])
        if 2 * len(strays) <= len(readings) or np.nanmean(is_read) >= 0.5:
            self._refuse_stray(strays[0], what, way_out)
        return False

    def values(self, kind: Kind | None) -> NDArray[np.float64]:
        """Numbers of the given kind, with NaN for missing ones. None takes any kind that gives numbers."""
        if self.known:
            values = np.asarray(self.raw)
            if kind and (kind == "date") != (self.known == "date") and self.kind() != "empty":
                raise XGBoostError(
                    f"Column {self.name!r} of {self.path} holds {self.known}s, but should hold {kind}s."
                )
            return self._without_markers(values)
        if kind is None:
            first = self._present[0] if self._present else ""
            kind = (
                "date" if dates.read_date(first) else "number" if dates.read_time(first) is None else "time"
            )
        found: list[float | None]
        if kind == "date":
            self.habits.orders |= dates.orders_shown(self._dates)
            order = self.options.dates or _only(self.habits.orders)
            found = self._settled(self._dates, order, self.options.dates, "--dates dmy or --dates mdy")
        elif kind == "time":
            found = list(map(dates.read_time, self._present))
        else:
            found = self._numbers_or_booleans()
        if None in found:
            self._refuse_stray(self._present[found.index(None)], f"a {kind}", "")
        return self._without_markers(self._by_row(found))

    def _numbers_or_booleans(self) -> list[float | None]:
        self.habits.marks |= numbers.marks_shown(self._numbers)
        shown = _only(self.habits.marks) if self.habits.marks else None
        mark = self.options.decimal or shown
        if mark is None and not self.habits.marks:
            # A point is the standard, but a comma needs evidence: 1,234 may be either.
            has_commas = any("," in text for text in self._present)
            mark = {"usual": None if has_commas else "point"}.get(
                self.habits.file_mark or "", self.habits.file_mark
            )
        found = self._settled(self._numbers, mark, self.options.decimal, "--decimal point or --decimal comma")
        return [_BOOLEANS.get(text.lower(), value) for text, value in zip(self._present, found, strict=True)]

    def _settled(self, readings: Sequence[Any], way: str | None, told: str | None, option: str) -> list[Any]:
        """One value for each pair of readings. Without a `way`, the two must not disagree."""
        if way is not None:
            values = [each and getattr(each, way) for each in readings]
            for text, each, value in zip(self._present, readings, values, strict=True):
                if told and each and value is None:
                    self.refuse(text, f"which does not fit {option.split()[0]} {told}.")
            return values
        for text, each in zip(self._present, readings, strict=True):
            if each and None not in each and each[0] != each[1]:
                self.refuse(text, f"which can be read in two ways. Pass {option}.")
        return [each and (each[1] if each[0] is None else each[0]) for each in readings]

    def _without_markers(self, values: NDArray[Any]) -> NDArray[np.float64]:
        """`--na -999` also covers -999.0."""
        markers = [float(text) for text in self.options.na or () if numbers.PLAIN.fullmatch(text)]
        return np.where(np.isin(values, markers), np.nan, values) if markers else values

    def categories(self, spared: Collection[str] = ()) -> CategoryColumn:
        """The texts. Those in `spared` are real values even if they spell a missing one."""
        codes, texts = self._distinct
        missing = {text for text in (*MISSING, *(self.options.na or ())) if text not in spared}
        renumbered = np.array([-1 if text in missing else code for code, text in enumerate(texts)], np.int32)
        return CategoryColumn(renumbered[codes], np.array(texts, object))

    def spellings(self) -> list[str]:
        """How the file writes each value of `categories`."""
        return self._written[1]

    def numeric_categories(self) -> NDArray[np.float64]:
        """Other text is a category that training never saw, which infinity stands for."""
        found = map(_WHOLE.fullmatch, self._present)
        return self._by_row([float(whole[1]) if whole else np.inf for whole in found])

    def texts(self) -> list[str]:
        """Each row's text, with nothing counted as missing."""
        codes, texts = self._distinct
        return np.array(texts, object)[codes].tolist()

    def are_whole_numbers(self) -> bool:
        return all(map(_WHOLE.fullmatch, self._present))

    def _by_row(self, values: Sequence[Any]) -> NDArray[np.float64]:
        codes, texts = self._distinct
        value_of = dict(zip(self._present, values, strict=True))
        return np.array([value_of.get(text, np.nan) for text in texts], np.float64)[codes]

    def _refuse_stray(self, text: str, what: str, way_out: str) -> NoReturn:
        self.refuse(
            text, f"which is not {what}. Correct it, or pass --na {text[:60]!r} if it means missing.{way_out}"
        )

    def refuse(self, text: str, reason: str) -> NoReturn:
        row = self.first_row + self.texts().index(text) + 1
        raise XGBoostError(
            f"Column {self.name!r} has {text[:60]!r} in data row {row} of {self.path}, {reason}"
        )


def _only(items: set[str]) -> str | None:
    return next(iter(items)) if len(items) == 1 else None
