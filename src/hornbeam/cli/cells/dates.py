"""Dates and times as seconds, as the library reads them: since 1970 in UTC, or since midnight."""

import re
from datetime import UTC, datetime
from typing import NamedTuple

_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {"sept": 9} | {
    spelling: month for month, name in enumerate(_MONTH_NAMES.split(), 1) for spelling in (name, name[:3])
}
_CLOCK = r"(?P<hour>\d\d?)(?P<rest>:\d\d(:\d\d([.,]\d+)?)?) ?(?P<half>[ap]m)?"
_TIME = re.compile(_CLOCK, re.ASCII)
_DATE = re.compile(
    r"((mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(?P<a>\d{1,4}|[a-z]{3,9})(st|nd|rd|th)?(?P<mark>[-/. ]) ?"
    r"(?P<b>\d\d?|[a-z]{3,9})(st|nd|rd|th)?[-/., ] ?(?P<c>\d{1,4})"
    rf"((t|,? +){_CLOCK} ?(?P<zone>z|utc|gmt|[+-]\d\d(:?\d\d)?)?)?",
    re.ASCII,
)


class Readings(NamedTuple):
    """A text's value under each order of day and month, or None where it is not a date in that order."""

    dmy: float | None
    mdy: float | None


def read_date(text: str) -> Readings | None:
    found = _DATE.fullmatch(text.lower())
    if found is None:
        return None
    a, b, c = found.group("a", "b", "c")
    if a.isalpha():
        dmy = mdy = _seconds(c, a, b, found)
    elif len(a) == 4:
        dmy = mdy = _seconds(a, b, c, found)
    elif b.isalpha():
        dmy = mdy = _seconds(c, b, a, found)
    elif found["mark"] == " " or (len(c) == 2 and found["mark"] != "/" and len(a + b) < 4):
        return None  # more likely a code or a version
    else:
        dmy, mdy = _seconds(c, b, a, found), _seconds(c, a, b, found)
    return None if dmy is None and mdy is None else Readings(dmy, mdy)


def read_time(text: str) -> float | None:
    found = _TIME.fullmatch(text.lower())
    return None if found is None else _seconds("1970", "1", "1", found)


def orders_shown(readings: list[Readings | None]) -> set[str]:
    """The orders of those dates that can be read in only one way."""
    return {"mdy" if each.dmy is None else "dmy" for each in readings if each and None in each}


def _seconds(year: str, month: str, day: str, found: re.Match[str]) -> float | None:
    if len(year) == 2:
        year = ("20" if year < "69" else "19") + year
    hour = int(found["hour"] or 0)
    if found["half"]:
        hour = hour % 12 + 12 * (found["half"] == "pm")
    zone = found.groupdict().get("zone") or ""
    clock = f"{hour:02}{found['rest'] or ':00'}{'' if zone.isalpha() else zone}"
    try:
        moment = datetime.fromisoformat(f"{year}-{_MONTHS.get(month, month):0>2}-{day:0>2}T{clock}")
    except ValueError:
        return None
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
