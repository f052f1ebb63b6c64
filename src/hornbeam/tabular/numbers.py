"""Numbers as people and spreadsheets write them."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from decimal import Decimal
from typing import NamedTuple

# What DuckDB may convert unaided. Leading zeros are left out, as they may belong to a label.
PLAIN = re.compile(r"\s*[+-]?((0|[1-9]\d*)(\.\d*)?|\.\d+)([eE][+-]?\d+)?\s*", re.ASCII)
_SIGNS = str.maketrans({"\N{MINUS SIGN}": "-", "\N{EN DASH}": "-", "\N{RIGHT SINGLE QUOTATION MARK}": "'"})
_CURRENCY = re.compile(r"\s*[$€£¥₹]\s*")
_SCALED = re.compile(r"(?P<number>.*\d) ?(?P<suffix>[kKMBT]|bn)(?P<rest>\)| ?[$€£¥₹])?")
_POWERS = {"k": 3, "m": 6, "b": 9, "t": 12}


def _spelling(mark: str, grouping: str) -> re.Pattern[str]:
    whole = rf"\d+|[1-9]\d{{0,2}}([{grouping}]\d{{3}})+|[1-9]\d?([{grouping}]\d\d)+[{grouping}]\d{{3}}"
    return re.compile(rf"[+-]?(({whole})([{mark}]\d*)?|[{mark}]\d+)(e[+-]?\d+)?|[+-]?inf(inity)?", re.ASCII)


_WITH_POINT, _WITH_COMMA = _spelling(".", ", '"), _spelling(",", ". '")
_FROM_POINT, _FROM_COMMA = str.maketrans("", "", ", '"), str.maketrans(",", ".", ". '")


class Readings(NamedTuple):
    """A text's value under each decimal mark, or None where it is not a number under that mark."""

    point: float | None
    comma: float | None


def read_number(text: str) -> Readings | None:
    if ":" in text:  # a quick way out for a column of timestamps
        return None
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_SIGNS)
    text = _CURRENCY.sub("", text.lower(), 1)
    if text[:1] == "(" and text[-1:] == ")":
        text = "-" + text[1:-1]
    elif text[-1:] == "-":
        text = "-" + text[:-1]
    exponent = "e-2" if text[-1:] == "%" and not text.strip("+-0123456789., %") else ""
    text = text[:-1].rstrip() if exponent else text
    point = float(text.translate(_FROM_POINT) + exponent) if _WITH_POINT.fullmatch(text) else None
    comma = float(text.translate(_FROM_COMMA) + exponent) if _WITH_COMMA.fullmatch(text) else None
    return None if point is None and comma is None else Readings(point, comma)


def read_scaled(text: str) -> Readings | None:
    """Parses a number with a suffix for thousands, millions, billions or trillions, such as 1.5K."""
    found = None if text[-1:].isdigit() else _SCALED.fullmatch(text)
    if found is None or (plain := read_number(found["number"] + (found["rest"] or ""))) is None:
        return None
    power = _POWERS[found["suffix"][0].lower()]
    return Readings(*(each and float(Decimal(repr(each)).scaleb(power)) for each in plain))


def are_amounts(scaled: Collection[str], beside_plain: bool) -> bool:
    """Whether texts that `read_scaled` reads are amounts, and not codes such as seat 2B or a term of 6M."""
    suffixes = {text.rstrip(") $€£¥₹n")[-1].lower() for text in scaled}
    if any("." in text or "," in text or _CURRENCY.search(text) for text in scaled):
        return True
    # Amounts skip no suffix, and pass through the hundreds on their way from one to the next.
    run = "".join(suffix for suffix in _POWERS if suffix in suffixes)
    has_hundreds = len(run) > 1 and any(re.search(r"\d{3}", text) for text in scaled)
    return run in "".join(_POWERS) and (has_hundreds or (beside_plain and "k" in run))


def marks_shown(readings: Iterable[Readings | None]) -> set[str]:
    """The decimal marks of those numbers that can be read in only one way."""
    return {"comma" if each.point is None else "point" for each in readings if each and None in each}
