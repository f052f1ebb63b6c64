"""Parsing dates, times of day and durations into seconds. A date counts from 1970 in UTC.

dateutil reads the day. It would guess the order of 01/02/2024 and the century of 55, so those are settled here.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from functools import cache, lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo, available_timezones

from dateutil import parser

from hornbeam.data.iso_text import parse_time

CLOCK = (
    r"(?P<hours>\d+)(?P<mark>[:.])(?P<minutes>[0-5]\d)((?P=mark)(?P<seconds>[0-5]\d)([.,](?P<digits>\d+))?)?"
)
CLOCK += r"( ?(?P<half>[ap])\.?m\b\.?)?"
_TIME = re.compile(rf"(?P<sign>[-+]?){CLOCK}", re.ASCII | re.IGNORECASE)
_OFFSET = re.compile(r"(?:GMT|UTC)?([-+])(\d\d?):?([0-5]\d)?( .*)?", re.ASCII)
_LONGEST_TIME = 40


def read_time(text: str) -> float | None:
    """Parses a time of day or a duration into seconds.

    Hours may pass 24, except in the dotted form 13.30.00, which would then match most dates.
    """
    if len(text) > _LONGEST_TIME:
        return None
    if (found := _TIME.fullmatch(text)) is None:
        return parse_time(text, "duration")  # with days, or as in ISO 8601
    if found["mark"] == "." and not (found["seconds"] and int(found["hours"]) <= 24):
        return None
    return sum(clock_seconds(found)) * (-1 if found["sign"] == "-" else 1)


def clock_seconds(found: re.Match[str]) -> tuple[int, float]:
    """The whole seconds and the fraction of a match of `CLOCK`."""
    hours, digits = int(found["hours"]), found["digits"] or ""
    if found["half"]:
        hours = hours % 12 + 12 * (found["half"] in "pP")
    whole = hours * 3600 + int(found["minutes"]) * 60 + int(found["seconds"] or 0)
    return whole, int(digits or 0) / 10 ** len(digits)


@lru_cache(maxsize=1024)
def read_zone(text: str) -> tzinfo | None:
    """Parses an offset, an abbreviation, or a name such as Europe/Paris. dateutil would take GMT+1 to lie west."""
    if text.upper() in ("", "Z", "UTC", "GMT"):
        return UTC
    if found := _OFFSET.fullmatch(text):
        offset = timedelta(hours=int(found[2]), minutes=int(found[3] or 0))
        return None if offset.days else timezone(-offset if found[1] == "-" else offset)
    return _named_zones().get(text.strip("[]()"))


@cache
def _named_zones() -> dict[str, tzinfo]:
    """Time zones by name and abbreviation. Ambiguous abbreviations are left out, unless RFC 2822 defines them."""
    zones: dict[str, tzinfo] = {name: ZoneInfo(name) for name in available_timezones() if "/" in name}
    meanings = defaultdict(set)
    for zone in zones.values():
        for moment in (datetime(2020, month, 15, tzinfo=zone) for month in (1, 7)):
            meanings[moment.tzname() or ""].add(moment.utcoffset() or timedelta())
    for name, hours in {"CST": -6, "CDT": -5, "PST": -8}.items():
        meanings[name] = {timedelta(hours=hours)}
    return zones | {name: timezone(min(offsets)) for name, offsets in meanings.items() if len(offsets) == 1}


USUAL_FIRST_YEAR = 1969  # the first of the hundred years that two digits stand for, as in POSIX
POSIX_YEARS = range(USUAL_FIRST_YEAR, USUAL_FIRST_YEAR + 100)
SURE_YEARS = range(USUAL_FIRST_YEAR, 2040)  # two digits for a later year may as well mean a century earlier
_CLEAR_GAP = 20  # this many unused years show where a column's years begin and end
_YEAR_SECONDS = 31_556_952
_FRONT = re.compile(r"(\d\d)\W(\d\d?)\W\d\d(?!\d)")


@dataclass
class Years:
    """The years that a column has shown."""

    short: set[int] = field(default_factory=set)
    full: set[int] = field(default_factory=set)
    fronts: set[tuple[int, int]] = field(default_factory=set)  # the two numbers before a short year

    def add_fronts(self, texts: Iterable[str]) -> None:
        self.fronts.update((int(found[1]), int(found[2])) for found in map(_FRONT.match, texts) if found)

    def add_moments(self, *seconds: float) -> None:
        self.full.update(1970 + int(each // _YEAR_SECONDS) for each in seconds if abs(each) < 1e12)

    @property
    def may_be_days(self) -> bool:
        """Whether the two-digit years may be days, as in 24-01-31: they span 1 to 31, or are monthly data's one day."""
        if len(self.short) >= 10 and 1 <= min(self.short) <= 7 and 28 <= max(self.short) <= 31:
            return True
        firsts, months = {first for first, _ in self.fronts}, {month for _, month in self.fronts}
        if not firsts or max(months) > 12 or max(firsts) - min(firsts) >= 27 or max(firsts) == 1:
            return False
        is_usual_day = self.short == {15} or self.short <= {28, 29, 30, 31}
        return self.short == {1} or (is_usual_day and len(months) >= 4 and min(firsts) < 28)

    def span(self) -> range:
        """The years that two digits may stand for: at most a hundred, centred on the years that the column has."""
        years = self.full or _placed(self.short)
        if not years or max(years) - min(years) > 100 - _CLEAR_GAP:
            return SURE_YEARS
        first = (min(years) + max(years)) // 2 - 49
        return range(first, min(first + 100, max(SURE_YEARS.stop, max(years) + _CLEAR_GAP // 2)))


def _placed(short: Collection[int]) -> set[int]:
    start = USUAL_FIRST_YEAR % 100
    if any(SURE_YEARS.stop % 100 <= year < start for year in short):
        if max(short) < start:
            return set()
        ordered = sorted(short)
        start = max(ordered, key=lambda year: (year - ordered[ordered.index(year) - 1]) % 100)
    return {year + (1900 if year >= start else 2000) for year in short}


_LONGEST = 100
_FLAGS = re.ASCII | re.IGNORECASE
_CLOCK = re.compile(rf"(^(?=\d\d?:)|(?<=\d)[t:_]|,? +(at +)?)(?=\d\d?\D){CLOCK}(?![.\d])", _FLAGS)
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*,? *")
_NUMERIC = re.compile(r"(\d{4}|\d\d?)([-/. ]) ?(\d\d?)[-/., ] ?(\d{4}|\d\d?)\.?", re.ASCII)
_FOUR_DIGIT_YEAR = r"(?<!\d)(1[89]|2[01])\d\d(?!\d)"
_QUARTER = re.compile(r"q([1-4])")
# How the months begin in the languages of western Europe.
_MONTH = (
    r"(?i:j[aä]n|ene|gen|f[eé][bv]|m[aä]r|maa|mrt|a[pbv]r|ma[iyjg]|mei|ju[nil]|giu|lug|a[ug][go]|ao[uû]|se[pt]"
    r"|o[ckut]t|nov|d[eéi][cz])[^\W\d]{0,7}"
)
# What is surely a date or a time, though it could not be read: a foreign month, no year, an unknown zone.
_RESEMBLANCE = re.compile(
    rf"{_FOUR_DIGIT_YEAR}(\D ?[01]?\d\D ?[0-3]?\d(?!\d)|M[01]\d$|[年년] ?[01]?\d)"
    # Other capitals, as in 12-AB-2008, make a code.
    rf"|[0-3]?\d\W{{1,2}}(de )?({_MONTH}|(?![A-Z]+\W)\w{{1,10}})\W{{1,2}}(de )?{_FOUR_DIGIT_YEAR}"
    rf"|{_MONTH}\W{{1,2}}(de |[0-3]?\d\W{{1,2}})?{_FOUR_DIGIT_YEAR}"
    r"|\d\d/(0[1-9]|1[0-2])/[0-3]\d$|(\d\d?-[0-3]?\d-|[0-3]?\d\.[01]?\d\.)\d\d$|(\d\d?[-/.]){2}\d\d,? \d"
    r"|(19|20)\d\d[01]\d[0-3]\d[-_ T][0-2]\d([0-5]\d){1,2}$"
    r"|(Q[1-4][-/ ']|[1-4]Q(19|20)?)\d\d$"
    r"|(?!(\d\d?:\d\d:\d\d\W{0,3}){2}$)(\w+\W+){0,4}\d\d?:\d\d((:\d\d|\.\d+)[^:]{0,12}| ([AP]M )?[A-Z]{2,4})$"
    r"|(\d+ ?(d|days?|h|hrs?|hours?|m|mins?|minutes?|s|secs?|seconds?),? ?){2,4}$|\d\d?h[0-5]\d$"
)


class Readings(NamedTuple):
    """A text's value under each order of day and month, or None where it is not a date in that order."""

    dmy: float | None
    mdy: float | None
    short_year: int = -1  # the year if it has only two digits, and otherwise -1


class _Days(NamedTuple):
    dmy: datetime | None
    mdy: datetime | None
    is_short: bool = False


class _Calendar(parser.parserinfo):
    def convertyear(self, year: int, century_specified: bool = False) -> int:
        """Gives a two-digit year its POSIX century, since dateutil's own choice depends on today's date."""
        return year if year >= 100 or century_specified else _full_year(year, USUAL_FIRST_YEAR)


_CALENDAR = _Calendar()


def read_date(text: str, first_year: int = USUAL_FIRST_YEAR, year_first: bool = False) -> Readings | None:
    if not 5 <= len(text) <= _LONGEST:
        return None
    day, zone, whole, fraction = text, read_zone(""), 0, 0.0
    if text[8:9] == "T" and text[:8].isdigit():  # ISO 8601 without its separators
        with suppress(ValueError):
            day = text = datetime.fromisoformat(text).isoformat()
    if clock := _CLOCK.search(text):
        day, rest = text[: clock.start()], text[clock.end() :].strip()
        if not day:
            day, rest = rest.lstrip(", "), ""
        elif rest and (year := re.search(r"(^| )\d{4}$", rest)):  # as ctime writes it
            day, rest = f"{day} {year[0]}", rest[: year.start()]
        (whole, fraction), day = clock_seconds(clock), day.strip()
    if whole > 86400 or (days := _read_day(day.lower(), year_first, bool(clock))) is None:
        return None
    if clock and (zone := read_zone(rest)) is None:
        return None

    def seconds(midnight: datetime | None) -> float | None:
        if midnight is None:
            return None
        try:
            year = _full_year(midnight.year % 100, first_year) if days.is_short else midnight.year
            return (midnight.replace(year, tzinfo=zone) + timedelta(seconds=whole)).timestamp() + fraction
        except ValueError, OverflowError:
            return None

    dmy = seconds(days.dmy)
    mdy = dmy if days.mdy is days.dmy else seconds(days.mdy)
    if dmy is None and mdy is None:
        return None
    return Readings(dmy, mdy, (days.dmy or days.mdy or datetime.min).year % 100 if days.is_short else -1)


@lru_cache(maxsize=2**16)
def _read_day(text: str, year_first: bool, has_clock: bool) -> _Days | None:
    text = _WEEKDAY.sub("", text, 1)
    if found := _NUMERIC.fullmatch(text):
        a, mark, b, c = found.groups()
        if len(a) == 4 or (year_first and len(a) == 2 and len(c) < 4):
            day = _midnight(a, b, c)
            return _Days(day, day, len(a) == 2)
        if mark == " " or len(c) == 1 or (len(c) == 2 and mark != "/" and len(a + b) < 4):
            return None  # more likely a code or a version
        return _Days(_midnight(c, b, a), _midnight(c, a, b), len(c) == 2)
    try:
        return _read_worded_day(text, year_first, has_clock)
    except ValueError, OverflowError:
        return None


def _read_worded_day(text: str, year_first: bool, has_clock: bool) -> _Days | None:
    """Parses a day such as 3 Jan 2024 or 2024-Q1. dateutil accepts almost anything, so the shape is checked first."""
    words, numbers = re.findall(r"[^\W\d]+", text), re.findall(r"\d+", text)
    has_year = bool(re.search(_FOUR_DIGIT_YEAR, text))
    if has_year and words == ["w"]:
        day = datetime.combine(date.fromisoformat(text.upper()), datetime.min.time())
        return _Days(day, day)
    if has_year and words == ["q"] and len(numbers) == 2 and (quarter := _QUARTER.search(text)):
        day = datetime(int(max(numbers, key=len)), 3 * int(quarter[1]) - 2, 1)
        return _Days(day, day)
    words = [word for word in words if word not in ("st", "nd", "rd", "th", "of")]
    shape = "".join(str(len(number)) for number in numbers)  # the digits in each number
    if not words:
        is_month = has_year and shape in ("42", "24", "41", "14") and not set(text) - set("0123456789-/")
        if not (shape == "8" if has_clock else is_month):
            return None
    elif len(words) > 1 or not _CALENDAR.month(words[0]):
        return None
    elif shape == "2" and text[0].isalpha() and not (has_clock or text.isalnum()):
        # Spreadsheets write a month as Jan-23.
        text, year_first = f"1 {words[0]} {numbers[0]}", False
    elif shape in ("12", "22", "14", "24", "41", "42") or (shape == "4" and has_year):
        text = " ".join(re.findall(rf"\d+|{words[0]}", text))
    else:
        return None
    is_short = shape in ("2", "12", "22")
    day = parser.parse(text, _CALENDAR, default=datetime.min, yearfirst=year_first and is_short)
    return _Days(day, day, is_short) if day.year > 1 else None


def _midnight(year: str, month: str, day: str) -> datetime | None:
    try:
        full = _full_year(int(year), USUAL_FIRST_YEAR) if len(year) == 2 else int(year)
        return datetime(full, int(month), int(day))
    except ValueError:
        return None


def _full_year(short: int, first_year: int) -> int:
    return first_year + (short - first_year) % 100


def resembles_date(text: str) -> bool:
    if len(text) > _LONGEST or re.fullmatch(r"[A-Z]+\d", text):  # a code, such as the gene MAR1
        return False
    parts = re.findall(r"[^\W\d]+|\d+", text)
    is_day_of_month = len(parts) == 2 and any(map(_CALENDAR.month, parts)) and any(map(str.isdigit, parts))
    return is_day_of_month or bool(_RESEMBLANCE.match(text))


def orders_shown(readings: Iterable[Readings | None]) -> set[str]:
    """The orders of those dates that can be read in only one way."""
    return {"mdy" if each.dmy is None else "dmy" for each in readings if each and None in each}
