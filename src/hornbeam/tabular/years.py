"""Which years a column's two-digit years stand for."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from hornbeam.tabular.dates import USUAL_FIRST_YEAR

POSIX_YEARS = range(USUAL_FIRST_YEAR, USUAL_FIRST_YEAR + 100)
SURE_YEARS = range(USUAL_FIRST_YEAR, 2040)  # the rest of them are as likely to lie a century earlier
_CLEAR_GAP = 20  # unused years, which show where a column's years begin and end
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
        """The supposed years of 24-01-31 or Jan-31 run from 1 to 31, or are the one day of monthly data."""
        if len(self.short) >= 10 and 1 <= min(self.short) <= 7 and 28 <= max(self.short) <= 31:
            return True
        firsts, months = {first for first, _ in self.fronts}, {month for _, month in self.fronts}
        if not firsts or max(months) > 12 or max(firsts) - min(firsts) >= 27 or max(firsts) == 1:
            return False
        is_usual_day = self.short == {15} or self.short <= {28, 29, 30, 31}
        return self.short == {1} or (is_usual_day and len(months) >= 4 and min(firsts) < 28)

    def span(self) -> range:
        """At most a hundred years, with the column's own in their middle. Two digits stand for no others."""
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
