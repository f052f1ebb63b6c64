"""Reading one column: inferring its kind, and converting its cells. Its cells come in *parts*, per file and batch."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NoReturn

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.columns import CategoryColumn
from hornbeam.errors import XGBoostError
from hornbeam.tabular import dates, numbers
from hornbeam.tabular.dates import SURE_YEARS
from hornbeam.tabular.messages import counted
from hornbeam.tabular.options import Reading

Kind = Literal["number", "boolean", "date", "time", "category", "empty"]

# The spellings of a missing value. "None" is not one, as it is just as often a real category.
MISSING = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NaT", "NULL", "null", "\\N")
NULL = "\uffff"  # stands for a Parquet null among texts; Unicode never assigns it to a character
_BOOLEANS = {"false": 0.0, "true": 1.0}
_WHOLE = re.compile(r"(-?(0|[1-9][0-9]{0,99}))([.,]00?)?")
_DIGITS = re.compile(r"([+-]?[0-9]{1,100})([.,]00?)?")  # a whole number, or a code padded with zeros
_SHORT_CODE = re.compile(r"\d\d?[A-Z]")  # such as 4G or 32B
_RATIO = re.compile(r"\d+:\d+")
_FEW = 20  # distinct texts, which may well be a list of codes
_WITH_UNIT = re.compile(r"(?:[A-Z]{3} )?[+-]?\d[\d.,]*(\s?[^\d\s.,]{1,8}|)")


def tidied(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip())


@dataclass
class Habits:
    """The decimal marks and date orders that a file's column has shown so far. It lasts from batch to batch."""

    file_mark: str | None = None  # the decimal mark of the file as a whole, if that is plain
    marks: set[str] = field(default_factory=set)
    orders: set[str] = field(default_factory=set)
    learnt: str | None = None  # the order or the mark that the column had in training
    doubted: str | None = None  # a text that was ambiguous, and was read as `learnt` says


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
    places: NDArray[np.intp] | None = None  # each cell's row after `first_row`, if some rows are left out

    def __len__(self) -> int:
        return len(self.raw)

    def take(self, rows: NDArray[np.intp]) -> Cells:
        return replace(self, raw=np.asarray(self.raw, None if self.known else object)[rows], places=rows)

    def row_number(self, place: int) -> int:
        return self.first_row + (place if self.places is None else int(self.places[place])) + 1

    @cached_property
    def _written(self) -> tuple[NDArray[np.int32], list[str]]:
        """Each cell's code, and the distinct texts just as the file writes them."""
        places: defaultdict[Any, int] = defaultdict()
        places.default_factory = places.__len__
        codes = np.fromiter(map(places.__getitem__, self.raw), np.int32, len(self.raw))
        return codes, list(places)

    @cached_property
    def _distinct(self) -> tuple[NDArray[np.int32], list[str]]:
        return self._written[0], ["" if text == NULL else tidied(text) for text in self._written[1]]

    @cached_property
    def present(self) -> list[str]:
        """The distinct texts that are not missing values."""
        missing = {*MISSING, *(self.options.na or ())}
        return [] if self.known else [text for text in self._distinct[1] if text not in missing]

    def markers(self) -> set[str]:
        """The spellings of a missing value that occur."""
        return set() if self.known else {*MISSING, *(self.options.na or ())}.intersection(self._distinct[1])

    def absent(self, spared: Collection[str]) -> NDArray[np.bool_]:
        if self.known:
            return np.isnan(self._without_markers(np.asarray(self.raw)))
        absent = self.categories(spared).codes < 0
        if self.options.na:
            plain = self._by_row(
                [float(text) if numbers.PLAIN.fullmatch(text) else None for text in self.present]
            )
            absent |= np.isnan(self._without_markers(plain)) & ~np.isnan(plain)
        return absent

    @cached_property
    def _plain_numbers(self) -> list[numbers.Readings | None]:
        return list(map(numbers.read_number, self.present))

    @cached_property
    def _numbers(self) -> list[numbers.Readings | None]:
        pairs = zip(self.present, self._plain_numbers, strict=True)
        found = [plain or numbers.read_scaled(text) for text, plain in pairs]
        self.habits.marks |= numbers.marks_shown(found)
        return found

    @cached_property
    def scaled(self) -> list[str]:
        """The texts that are numbers only if a suffix such as K multiplies them."""
        readings = zip(self.present, self._plain_numbers, self._numbers, strict=True)
        return [text for text, plain, number in readings if number and not plain]

    @property
    def _are_amounts(self) -> bool:
        return numbers.are_amounts(self.scaled, any(self._plain_numbers))

    @property
    def may_be_amounts(self) -> bool:
        """Whether only the rest of the column can tell if 3M is a number."""
        return bool(self.scaled) and all(self._numbers) and not self._are_amounts

    @cached_property
    def _is_year_first(self) -> bool:
        if self.options.dates or self.habits.learnt != "ymd" or self.habits.orders:
            return self.options.dates == "ymd"
        found = [dates.read_date(text, year_first=True) for text in self.present]
        short = {each.short_year: text for text, each in zip(self.present, found, strict=True) if each}
        short.pop(-1, None)
        if not (short and all(found)):
            return False
        self.habits.doubted = short[max(short)]
        if dates.Years(set(short)).may_be_days:
            self.refuse(self.habits.doubted, "whose first number may be the year or the day. Pass --dates.")
        return True

    @cached_property
    def _dates(self) -> list[dates.Readings | None]:
        found = [dates.read_date(text, year_first=self._is_year_first) for text in self.present]
        self.habits.orders |= dates.orders_shown(found)
        return found

    @cached_property
    def _times(self) -> list[float | None]:
        return list(map(dates.read_time, self.present))

    @property
    def has_words(self) -> bool:
        return any(
            numbers.read_number(text) is None and text.lower() not in _BOOLEANS for text in self.present
        )

    @property
    def has_long_numbers(self) -> bool:
        """Whether any number may be so large that float64 no longer tells whole numbers apart."""
        if not self.known:
            return any(len(text) > 15 and _DIGITS.fullmatch(text) for text in self.present)
        return self.known == "number" and bool(np.fmax.reduce(np.abs(self.raw), initial=0) >= 2**53)

    @property
    def has_leading_zeros(self) -> bool:
        return not self.known and any(text[0] == "0" and text[1:].isdigit() for text in self.present)

    def kind(self, are_amounts: bool = False) -> Kind:
        """What the column holds. Numbers or dates mixed with other text are refused, not made categories."""
        if self.known:
            values = np.asarray(self.raw)
            return "empty" if np.isnan(values[:1]).all() and np.isnan(values).all() else self.known
        if not self.present:
            return "empty"
        if all(text.lower() in _BOOLEANS for text in self.present):
            return "boolean"
        way_out = f" If the column holds categories, pass --categorical {self.name!r}."
        are_amounts = are_amounts or self._are_amounts
        if self._mostly(self._numbers if are_amounts else self._plain_numbers, "a number", way_out):
            return "number"
        if self._are_times():
            return "time"
        if self._mostly(self._dates, "a date", way_out):
            return "date"
        are_ratios = len(self.present) <= _FEW and all(map(_RATIO.fullmatch, self.present))
        has_colons = not are_ratios and any(":" in text for text in self.present)
        if has_colons and self._mostly(self._times, "a time", way_out):
            return "time"
        if len(self.present) > 2 and all(map(dates.resembles_date, self.present)):
            fault = "a date or time that cannot be read. Write it as in 2024-01-31 14:30:00+01:00."
            self.refuse(self.present[0], fault + way_out)
        if len(self.present) > 2 and self._have_units():
            self.refuse((self.scaled or self.present)[0], "a number with a unit. Remove the unit." + way_out)
        return "category"

    def _are_times(self) -> bool:
        """Whether the column holds times. 10.05.30 is also a date, so dates win if nearly all the texts are both."""
        if not self.present or dates.read_time(self.present[0]) is None or None in self._times:
            return False
        return sum(map(bool, self._dates)) < 0.9 * len(self.present)

    def _have_units(self) -> bool:
        """Whether the texts are numbers with units: all with the same one, or many with a few, as in 1.5 kg, 300 g."""
        if not all(map(_WITH_UNIT.fullmatch, self.present)):
            return False
        if len(self.present) <= _FEW and all(map(_SHORT_CODE.fullmatch, self.present)):
            return False
        if len(self.present) > _FEW and self.may_be_amounts:
            return True
        units = {re.sub(r"[-+\d.,\s]", "", text) for text in self.present}
        if len(units) == 1:
            return units != {""}
        return len(units) <= 5 and sum(bool(re.search(r"\d[., ]", text)) for text in self.present) > 10

    def _mostly(self, readings: Sequence[Any], what: str, way_out: str) -> bool:
        """Whether all the texts have a reading.

        It raises if only some do, and they make up at least half of the rows or of the distinct texts.
        """
        strays = [text for text, each in zip(self.present, readings, strict=True) if each is None]
        if len(strays) in (0, len(readings)):
            return not strays
        is_read = self._by_row([each is not None for each in readings])
        if 2 * len(strays) <= len(readings) or np.nanmean(is_read) >= 0.5:
            self._refuse_stray(strays[0], what, way_out)
        return False

    def values(self, kind: Kind | None, span: range = dates.SURE_YEARS) -> NDArray[np.float64]:
        """The cells as numbers of this kind, with NaN for missing ones. With None, the kind is inferred."""
        if self.known:
            expected = kind if kind in ("date", "time") else "number"
            if kind and self.known != expected and self.kind() != "empty":
                raise XGBoostError(
                    f"Column {self.name!r} of {self.path} holds {self.known}s, but should hold {kind}s."
                )
            return self._without_markers(np.asarray(self.raw))
        if kind is None:
            year_first = self.options.dates == "ymd"
            is_date = self.present and dates.read_date(self.present[0], year_first=year_first)
            kind = "time" if self._are_times() else "date" if is_date else "number"
        found: list[float | None]
        if kind == "date":
            readings, option = self._in_century(span), "--dates dmy or --dates mdy"
            told = self.options.dates if self.options.dates != "ymd" else None
            order = told or self._recalled(readings, self.habits.orders, option) or _only(self.habits.orders)
            found = self._settled(readings, order, told, option)
        elif kind == "time":
            found = self._durations()
        else:
            found = self._numbers_or_booleans()
        if None in found:
            self._refuse_stray(self.present[found.index(None)], f"a {kind}", "")
        return self._without_markers(self._by_row(found))

    def ways(self, kind: Kind) -> set[str]:
        """The orders of dates or the decimal marks that the file is known to use in this column."""
        if kind == "date":
            return {self.options.dates} if self.options.dates else self.habits.orders
        if self.options.decimal:
            return {self.options.decimal}
        return self.habits.marks or {"point", "comma"} & {self.habits.file_mark or ""}

    def add_years_to(self, seen: dates.Years) -> None:
        moments = np.asarray(self.raw)
        if not self.known:
            seen.short.update(each.short_year for each in self._dates if each and each.short_year >= 0)
            seen.add_fronts(self.present)
            moments = np.array([each[:2] for each in self._dates if each and each.short_year < 0], np.float64)
        if moments.size:
            seen.add_moments(np.fmin.reduce(moments, None), np.fmax.reduce(moments, None))

    def _in_century(self, span: range) -> list[dates.Readings | None]:
        """The dates, with two-digit years standing for those of `span`."""
        span, found = self.options.years or span, list(self._dates)
        for place, (text, each) in enumerate(zip(self.present, self._dates, strict=True)):
            if each and each.short_year >= 0:
                if (each.short_year - span.start) % 100 >= len(span):
                    self.refuse(
                        text, "whose century is in doubt. Pass --first-year with the earliest possible year."
                    )
                found[place] = dates.read_date(text, span.start, self._is_year_first)
        return found

    def _durations(self) -> list[float | None]:
        if any(text.count(":") == 2 for text in self.present):
            for text, value in zip(self.present, self._times, strict=True):
                if text.count(":") == 1 and value and value > 86400:
                    self.refuse(text, "which may be hours or minutes. Write all its values as h:mm:ss.")
        return self._times

    def _numbers_or_booleans(self) -> list[float | None]:
        readings = self._numbers  # reading them records their decimal marks in `habits`
        option, shown = "--decimal point or --decimal comma", self.habits.marks
        mark = self.options.decimal or self._recalled(readings, shown, option) or _only(shown)
        if mark is None and not self.habits.marks:
            # A point is the standard, but a comma needs evidence: 1,234 may be either.
            has_commas = any("," in text for text in self.present)
            mark = {"usual": None if has_commas else "point"}.get(
                self.habits.file_mark or "", self.habits.file_mark
            )
        found = self._settled(readings, mark, self.options.decimal, option)
        return [_BOOLEANS.get(text.lower(), value) for text, value in zip(self.present, found, strict=True)]

    def _recalled(self, readings: Sequence[Any], shown: set[str], option: str) -> str | None:
        """The order or mark used in training, until the column shows its own. It raises if later rows contradict it."""
        habits = self.habits
        if habits.doubted and shown - {habits.learnt}:
            raise XGBoostError(
                f"Column {self.name!r} of {self.path} has {habits.doubted!r}, which was read as in training, "
                f"but later rows are written in another way. Pass {option}."
            )
        if shown or habits.learnt in (None, "ymd"):
            return None
        habits.doubted = habits.doubted or self._first_in_doubt(readings)
        return habits.learnt

    def _first_in_doubt(self, readings: Sequence[Any]) -> str | None:
        pairs = zip(self.present, readings, strict=True)
        return next((text for text, each in pairs if each and None not in each and each[0] != each[1]), None)

    def _settled(self, readings: Sequence[Any], way: str | None, told: str | None, option: str) -> list[Any]:
        """Picks the reading that `way` names from each pair. Without a `way`, it raises if the two disagree."""
        if way is not None:
            values = [each and getattr(each, way) for each in readings]
            for text, each, value in zip(self.present, readings, values, strict=True):
                if told and each and value is None:
                    self.refuse(text, f"which does not fit {option.split()[0]} {told}.")
            return values
        if doubted := self._first_in_doubt(readings):
            self.refuse(doubted, f"which can be read in two ways. Pass {option}.")
        return [each and (each[1] if each[0] is None else each[0]) for each in readings]

    def _without_markers(self, values: NDArray[Any]) -> NDArray[np.float64]:
        """Turns the numbers that `--na` names into NaN. They match by value, so `--na -999` also covers -999.0."""
        markers = [float(text) for text in self.options.na or () if numbers.PLAIN.fullmatch(text)]
        return np.where(np.isin(values, markers), np.nan, values) if markers else values

    def categories(self, spared: Collection[str] = ()) -> CategoryColumn:
        """The cells as categories of text. Those in `spared` are real values even if they spell a missing one."""
        codes, texts = self._distinct
        missing = {text for text in (*MISSING, *(self.options.na or ())) if text not in spared}
        pairs = enumerate(zip(texts, self.spellings(), strict=True))
        renumbered = np.array(
            [-1 if text in missing or raw == NULL else code for code, (text, raw) in pairs], np.int32
        )
        return CategoryColumn(renumbered[codes], np.array(texts, object))

    def spellings(self) -> list[str]:
        """How the file writes each value of `categories`."""
        return self._written[1]

    def numeric_categories(self) -> CategoryColumn:
        """The cells as exact integer categories. Other text is a category that training never saw, so is missing."""
        found = list(map(_int64, self.present))
        codes = self._by_row([None if number is None else code for code, number in enumerate(found)])
        values = np.array([number or 0 for number in found], np.int64)
        return CategoryColumn(np.nan_to_num(codes, nan=-1).astype(np.int32), values)

    def count_whole_numbers(self) -> Counter[int] | None:
        """The number of rows that hold each whole number, or None if there is other text."""
        counts: Counter[int] = Counter()
        present = set(self.present)
        for text, count in Counter(self.texts()).items():
            if text in present:
                if (whole := _DIGITS.fullmatch(text)) is None:
                    return None
                counts[int(whole[1])] += count
        return counts

    def texts(self) -> list[str]:
        """Each row's text, with nothing counted as missing."""
        codes, texts = self._distinct
        return np.array(texts, object)[codes].tolist()

    def are_whole_numbers(self) -> bool:
        return all(_int64(text) is not None for text in self.present)

    def _by_row(self, values: Sequence[Any]) -> NDArray[np.float64]:
        codes, texts = self._distinct
        value_of = dict(zip(self.present, values, strict=True))
        return np.array([value_of.get(text, np.nan) for text in texts], np.float64)[codes]

    def _refuse_stray(self, text: str, what: str, way_out: str) -> NoReturn:
        self.refuse(
            text, f"which is not {what}. Correct it, or pass --na {text[:60]!r} if it means missing.{way_out}"
        )

    def refuse(self, text: str, reason: str) -> NoReturn:
        row = self.row_number(self.texts().index(text))
        raise XGBoostError(
            f"Column {self.name!r} has {text[:60]!r} in data row {row} of {self.path}, {reason}"
        )


def _int64(text: str) -> int | None:
    whole = _WHOLE.fullmatch(text)
    return int(whole[1]) if whole and abs(int(whole[1])) < 2**63 else None


def _only(items: set[str]) -> str | None:
    return next(iter(items)) if len(items) == 1 else None


def joined_kind(parts: Sequence[Cells], are_amounts: bool = False) -> Kind:
    found = {kind: part for part in parts if (kind := part.kind(are_amounts)) != "empty"}
    if len(found) > 1:
        places = " and ".join(f"{kind} in {part.path}" for kind, part in found.items())
        name = parts[0].name
        raise XGBoostError(
            f"Column {name!r} has the type {places}. Correct it, or pass --categorical {name!r}."
        )
    return next(iter(found), "empty")


def as_numbers(parts: Sequence[Cells], kind: Kind, span: range = SURE_YEARS) -> NDArray[np.float64]:
    arrays = [part.values(None if kind == "empty" else kind, span) for part in parts]
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def as_categories(
    parts: Sequence[Cells], spared: Collection[str] = (), may_be_numbers: bool = True
) -> CategoryColumn:
    """Joins the parts as categories. Whole numbers stay numbers, so that 20 matches 20.0 and a frame's integers."""
    whole = (
        may_be_numbers and any(part.present for part in parts) and all(p.are_whole_numbers() for p in parts)
    )
    columns = [
        CategoryColumn(np.full(len(part), -1), np.empty(0, np.int64 if whole else object))
        if part.known
        else part.numeric_categories()
        if whole
        else part.categories(spared)
        for part in parts
    ]
    if len(columns) == 1:
        return columns[0]
    starts = np.cumsum([0, *(len(column.values) for column in columns)])
    shifted = [np.where(c.codes < 0, -1, c.codes + start) for c, start in zip(columns, starts, strict=False)]
    return CategoryColumn(np.concatenate(shifted), np.concatenate([column.values for column in columns]))


def as_labels(
    parts: Sequence[Cells],
    numeric: bool,
    categorical: bool,
    spared: Collection[str],
    spellings: dict[str, str],
) -> NDArray[Any]:
    """Reads the target as numbers, or else as each row's text. `spellings` keeps each boolean's first spelling."""
    kind = "number" if numeric else "category" if categorical else joined_kind(parts)
    if kind in ("date", "time"):
        raise XGBoostError(f"The target {parts[0].name!r} holds {kind}s. Turn them into numbers or classes.")
    are_codes = kind == "number" and not numeric and any(part.has_leading_zeros for part in parts)
    if kind in ("number", "empty") and not (are_codes and not any(part.known for part in parts)):
        numbers = as_numbers(parts, "number").astype(np.float64)
        refuse_missing(parts, ~np.isfinite(numbers), "a finite target")
        return numbers
    column = as_categories(parts, spared, may_be_numbers=not spared)
    texts = column.values.astype(str).tolist()
    if kind == "boolean":  # TRUE and true are one class
        texts = [spellings.setdefault(text.lower(), text) for text in texts]
    return np.array(texts, object)[column.codes]


def refuse_missing(parts: Sequence[Cells], bad: NDArray[np.bool_], what: str) -> None:
    if not bad.any():
        return
    row = int(bad.argmax())
    for part in parts:
        if row < len(part):
            text = "" if part.known else part.texts()[row]
            hint = f", or pass --not-na {text!r} if that is a name" if text and what == "a group" else ""
            raise XGBoostError(
                f"Column {part.name!r} lacks {what} in {counted(int(bad.sum()), 'row')}, first in data row "
                f"{part.row_number(row)} of {part.path}. Fill in or remove such rows{hint}."
            )
        row -= len(part)
