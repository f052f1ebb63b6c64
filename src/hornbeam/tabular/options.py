"""The options that say how files are read. Each field is also an option of the command line."""

from dataclasses import dataclass
from typing import Annotated, Literal

from typer import Option

Threads = Annotated[int | None, Option(min=1, metavar="N", help="Threads to use. [default: all]")]


@dataclass(frozen=True)
class Reading:
    """The options for what a file cannot always say for itself, such as its separator or decimal mark."""

    sep: Annotated[str | None, Option(metavar="CHAR", help="The separator, or 'tab'.")] = None
    header: Annotated[bool | None, Option(help="Whether a row names the columns.")] = None
    decimal: Annotated[Literal["point", "comma"] | None, Option(help="The decimal mark.")] = None
    dates: Annotated[
        Literal["dmy", "mdy", "ymd"] | None, Option(help="The order of day, month and year.")
    ] = None
    first_year: Annotated[
        int | None,
        Option(min=1000, max=9000, metavar="YEAR", help="The earliest that a two-digit year may stand for."),
    ] = None
    na: Annotated[
        list[str] | None, Option(metavar="TEXT", help="One more spelling of a missing value. Repeatable.")
    ] = None
    not_na: Annotated[
        list[str] | None,
        Option(metavar="TEXT", help="A category such as NA, that is not missing. Repeatable."),
    ] = None
    encoding: Annotated[str, Option(metavar="NAME", help="Such as cp1252 or utf-16.")] = "utf-8"
    threads: Threads = None

    @property
    def years(self) -> range | None:
        return None if self.first_year is None else range(self.first_year, self.first_year + 100)
