"""Parses dates and durations written as text, to exactly the seconds that the typed values would give."""

import datetime as dt
import math
import re
from fractions import Fraction

_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
_SECOND = dt.timedelta(seconds=1)
# `fromisoformat` takes any character between date and time, so it would read a long number as a date.
# It also drops nanoseconds, so the fraction of a second is taken out first.
_DATE = re.compile(r"(\d{4}-?[-W\d]{4,5})(?:([Tt ][\d:]+)(?:(?<=[\d:]{6})[.,](\d{1,18}))?( ?[-+Z][\d:]*)?)?")
_MONTH = re.compile(r"\d{4}-\d\d")
# The standard library reads no durations. The second form is how Python and pandas print one.
_PERIOD = re.compile(
    r"(-?)P(?=.*\d)(?:(\d+)W)?(?:(-?\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:(\d+(?:\.\d+)?)S)?)?"
)
_CLOCK = re.compile(r"(-??)()(?:(-?\d+) days?,? ?\+?)?(?:(\d+):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?)?(?<!^-)")
_SECONDS_IN = (7 * 86400, 86400, 3600, 60, 1)  # for each group of those two patterns, after the sign


def parse_time(text: str, kind: str) -> float | None:
    """The seconds of a "date" or "duration". NaN if the text stands for a null, and None if it does not parse."""
    text = text.strip()
    if text in ("", "NaT"):
        return math.nan
    try:
        return _date_seconds(text) if kind == "date" else _duration_seconds(text)
    except OverflowError, ValueError:
        return None


def _date_seconds(text: str) -> float | None:
    if not (match := _DATE.fullmatch(f"{text}-01" if _MONTH.fullmatch(text) else text)):
        return None
    day, clock, digits, zone = match.groups("")
    moment = dt.datetime.fromisoformat(day + clock + zone.strip())
    whole = (moment.replace(tzinfo=moment.tzinfo or dt.UTC) - _EPOCH) // _SECOND
    return whole + int(digits or 0) / 10 ** len(digits)


def _duration_seconds(text: str) -> float | None:
    if not (match := _PERIOD.fullmatch(text) or _CLOCK.fullmatch(text)):
        return None
    sign, *fields = match.groups()
    total = sum(Fraction(field) * unit for field, unit in zip(fields, _SECONDS_IN, strict=True) if field)
    whole, rest = divmod(-total if sign else total, 1)
    return whole + float(rest)
