"""Times of day and durations as seconds, and time zones."""

import re
from collections import defaultdict
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cache, lru_cache
from zoneinfo import ZoneInfo, available_timezones

from hornbeam.data.iso_text import parse_time

CLOCK = (
    r"(?P<hours>\d+)(?P<mark>[:.])(?P<minutes>[0-5]\d)((?P=mark)(?P<seconds>[0-5]\d)([.,](?P<digits>\d+))?)?"
)
CLOCK += r"( ?(?P<half>[ap])\.?m\b\.?)?"
_TIME = re.compile(rf"(?P<sign>[-+]?){CLOCK}", re.ASCII | re.IGNORECASE)
_OFFSET = re.compile(r"(?:GMT|UTC)?([-+])(\d\d?):?([0-5]\d)?( .*)?", re.ASCII)
_LONGEST = 40


def read_time(text: str) -> float | None:
    """Hours may pass 24, except in `13.30.00`, which would then fit most dates."""
    if len(text) > _LONGEST:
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
    """An offset, an abbreviation, or a name such as Europe/Paris. dateutil would take GMT+1 to lie west."""
    if text.upper() in ("", "Z", "UTC", "GMT"):
        return UTC
    if found := _OFFSET.fullmatch(text):
        offset = timedelta(hours=int(found[2]), minutes=int(found[3] or 0))
        return None if offset.days else timezone(-offset if found[1] == "-" else offset)
    return _named_zones().get(text.strip("[]()"))


@cache
def _named_zones() -> dict[str, tzinfo]:
    """An abbreviation with several meanings is left out, unless RFC 2822 gives it the North American one."""
    zones: dict[str, tzinfo] = {name: ZoneInfo(name) for name in available_timezones() if "/" in name}
    meanings = defaultdict(set)
    for zone in zones.values():
        for moment in (datetime(2020, month, 15, tzinfo=zone) for month in (1, 7)):
            meanings[moment.tzname() or ""].add(moment.utcoffset() or timedelta())
    for name, hours in {"CST": -6, "CDT": -5, "PST": -8}.items():
        meanings[name] = {timedelta(hours=hours)}
    return zones | {name: timezone(min(offsets)) for name, offsets in meanings.items() if len(offsets) == 1}
