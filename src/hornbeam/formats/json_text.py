"""Reads and writes JSON in XGBoost's dialect."""

import json
import re
from typing import Any

from hornbeam.errors import XGBoostError
from hornbeam.formats.fields import Ragged, Records


def decode(raw: bytes) -> Any:
    import orjson

    try:
        return orjson.loads(raw)
    except orjson.JSONDecodeError:
        pass
    # XGBoost strays from the standard: it writes NaN and Infinity, and leaves a backslash before "u" bare.
    mended = re.sub(rb"\\\\|\\(?=u(?![0-9a-fA-F]{4}))", rb"\\\\", raw)
    try:
        return json.loads(mended.decode())
    except RecursionError:
        raise XGBoostError("its JSON is nested too deeply") from None
    except ValueError as error:
        fault = "damaged" if raw.rstrip().endswith(b"}") else "cut short"
        raise XGBoostError(f"its JSON seems to be {fault} ({error})") from None


def encode(document: dict[str, Any]) -> bytes:
    """The document as JSON. Every number must be finite. A float32 array is written in its shortest exact digits."""
    import orjson

    raw = orjson.dumps(document, _objects, orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_PASSTHROUGH_DATACLASS)
    # XGBoost's reader stops at these two escapes. The third keeps a match from starting inside another.
    respelled = {b"\\b": b"\\u0008", b"\\f": b"\\u000c", b"\\\\": b"\\\\"}
    end = raw.rfind(b"\\") + 2
    return re.sub(rb"\\[bf\\]", lambda escape: respelled[escape[0]], raw[:end]) + memoryview(raw)[end:]


def _objects(records: Records) -> list[dict[str, Any]]:
    columns = [each.split() if isinstance(each, Ragged) else each for each in records.columns.values()]
    return [dict(zip(records.columns, row, strict=True)) for row in zip(*columns, strict=True)]
