"""Where the table is in a text file, and a clean copy of a file that DuckDB's strict reader refuses.

DuckDB's own detection takes ragged first rows for a title and skips them, so it is not used for this.
"""

import csv
import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import IO, NamedTuple

from hornbeam.errors import XGBoostError
from hornbeam.tabular.cells import tidied
from hornbeam.tabular.messages import counted
from hornbeam.tabular.names import folded
from hornbeam.tabular.numbers import read_number
from hornbeam.tabular.options import Reading
from hornbeam.tabular.paths import COMPRESSORS, open_data

LONGEST_LINE = 2**21
_SEPARATORS = "\t;|,"  # a comma loses ties, since it may be a decimal mark
_HEAD_LINES = 200
_HEADER_WITHIN = 50
_TAIL_BYTES = 2**16
_TOTALS = ("total", "totals", "grand total", "sum")


class Layout(NamedTuple):
    separator: str
    names: list[str]
    skipped: list[list[str]]  # the rows above the header
    has_header: bool
    sample: list[list[str]]  # some of the first data rows


@contextmanager
def _text(path: str, options: Reading) -> Iterator[Iterator[str]]:
    def lines(file: IO[str]) -> Iterator[str]:
        line = file.readline(LONGEST_LINE).removeprefix("\ufeff")
        while line:
            if len(line) >= LONGEST_LINE - 1:
                raise XGBoostError(f"{path} has a line of more than {LONGEST_LINE:,} characters.")
            yield line
            line = file.readline(LONGEST_LINE)

    csv.field_size_limit(LONGEST_LINE)
    try:
        with open_data(path, "rt", encoding=options.encoding, newline="") as file:
            yield lines(file)
    except UnicodeError:
        raise XGBoostError(
            f"{path} is not {options.encoding} text. Pass --encoding, such as cp1252 or utf-16."
        ) from None
    except LookupError:
        raise XGBoostError(f"--encoding {options.encoding} is not known.") from None
    except EOFError:
        raise XGBoostError(f"{path} is cut off.") from None


def find_layout(path: str, expected: Collection[str], options: Reading) -> Layout:
    """Finds a text file's separator and header. The header is the row that holds most of the `expected` names."""
    with _text(path, options) as lines:
        head = list(islice(lines, _HEAD_LINES))
    if not "".join(head).strip():
        raise XGBoostError(f"{path} is empty.")
    given = {"tab": "\t", "\\t": "\t"}.get(options.sep or "", options.sep)
    if given is not None and (len(given.encode()) != 1 or given in '"\r\n'):
        raise XGBoostError(f"--sep must be one character or 'tab', not {given!r}.")
    wanted = set(map(folded, expected))
    separators = given or [each for each in _SEPARATORS if any(each in line for line in head)] or ","
    _, layout = max((_try(head, each, wanted, options) for each in separators), key=lambda pair: pair[0])
    in_doubt = options.header is None and not wanted.intersection(map(folded, layout.names))
    if in_doubt and any(read_number(name) for name in layout.names):
        raise XGBoostError(
            f"The first row of {path} holds numbers, and not the expected names. Pass --no-header if it "
            "is data (the columns are then column0, column1, ...), or --header if it names the columns."
        )
    _refuse_totals(path, layout, options)
    return layout


def _refuse_totals(path: str, layout: Layout, options: Reading) -> None:
    """Raises if the last row begins with a word such as "Total", unless other rows near the end do too."""
    if Path(path).suffix.lower() in COMPRESSORS:  # it has no end to seek to
        return
    with open(path, "rb") as file:
        file.seek(max(os.path.getsize(path) - _TAIL_BYTES, 0))
        lines = file.read().decode(options.encoding, "replace").splitlines()
    starts = [
        line.lstrip(layout.separator + ' "').split(layout.separator)[0].strip(' ":').lower() for line in lines
    ]
    *earlier, last = ["", *filter(None, starts)]
    if last in _TOTALS and last not in earlier:
        raise XGBoostError(
            f"The last row of {path} seems to hold totals. Remove it, or if it is data move it up."
        )


def _try(
    head: list[str], separator: str, wanted: set[str], options: Reading
) -> tuple[tuple[int, ...], Layout]:
    """Lays out the first lines with this separator, and scores the result by expected names and regular rows."""
    rows = list(csv.reader(head, delimiter=separator, skipinitialspace=True))
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows[:_HEADER_WITHIN]]
    hits = [0] * len(filled)
    for place, row in enumerate(rows[:_HEADER_WITHIN]):
        hits[place] = len(wanted.intersection(map(folded, row)))
        if hits[place] == len(wanted) and 2 * filled[place] > max(filled):
            break  # no later row can do better
    if options.header is False:
        at = next((place for place, count in enumerate(filled) if count), 0)
        names = [f"column{place}" for place in range(len(rows[at]))]
    else:
        # A title that mentions a column is narrower than the table, or mostly empty.
        full = [place for place, count in enumerate(filled) if 2 * count > max(filled)]
        at = max(full, key=hits.__getitem__, default=0)
        names = list(map(tidied, rows[at]))
    has_header = options.header is not False
    sample = [row for row in rows[at + has_header :] if len(row) == len(names)]
    score = hits[at], (len(sample) + has_header) * (len(names) > 1)
    return score, Layout(separator, names, rows[:at], has_header, sample)


def write_clean_copy(path: str, layout: Layout, options: Reading, copy: str) -> int:
    """Write just the data rows, as standard CSV, and return the number of empty rows left out."""
    width, n_empty = len(layout.names), 0
    n_named = max((place + 1 for place, name in enumerate(layout.names) if name), default=0)
    with _text(path, options) as lines, open(copy, "w", encoding="utf-8", newline="") as file:
        ended: list[bool] = []
        watched = chain(lines, iter(lambda: ended.append(True), None))
        reader = csv.reader(watched, delimiter=layout.separator, skipinitialspace=True)
        writer = csv.writer(file, quoting=csv.QUOTE_ALL if width == 1 else csv.QUOTE_MINIMAL)
        line = len(layout.skipped) + layout.has_header
        try:
            for row in islice(reader, line, None):
                if any(ended):  # the reader looks past the last line only from inside a quotation
                    raise csv.Error("a quotation mark is never closed")
                line = reader.line_num
                if not "".join(row).strip() and (width > 1 or not row):
                    n_empty += 1
                elif len(row) < n_named or "".join(row[width:]).strip():
                    raise XGBoostError(
                        f"Line {line} of {path} has {counted(len(row), 'cell')}, but the table has "
                        f"{width} columns: {layout.separator.join(row)[:60]!r}. Correct it, or pass --sep."
                    )
                else:
                    writer.writerow(row if len(row) == width else (row + [""] * width)[:width])
        except csv.Error as error:
            raise XGBoostError(f"Cannot read line {line + 1} of {path}: {error}.") from None
    return n_empty
