"""An ensemble as one JSON object, which XGBoost refuses. Its boosters are model files inside it."""

import base64
import json
import os
import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam import formats
from hornbeam.auto.encoding import Encoder
from hornbeam.auto.ensemble import Blend
from hornbeam.auto.intervals import Intervals
from hornbeam.auto.statistics import Statistic
from hornbeam.auto.terms import Curve, DenseTerms, SparseTerms, Terms
from hornbeam.core import Booster
from hornbeam.errors import XGBoostError
from hornbeam.formats import json_text
from hornbeam.formats.atomic import atomic_writer
from hornbeam.formats.fields import field
from hornbeam.model.model import Model

VERSION = 1
_MARK = "hornbeam_auto"
_START = re.compile(rb'(\xef\xbb\xbf)?\s*\{\s*"%s"' % _MARK.encode())
Source = str | os.PathLike[str] | bytes | bytearray


def holds_ensemble(path: str | os.PathLike[str]) -> bool:
    """Judged by its first bytes. A pipe cannot be read twice, and so does not count."""
    path = Path(path).expanduser()
    if not path.is_file():
        return False
    with open(path, "rb") as file:
        return bool(_START.match(file.read(256)))


def to_bytes(ensemble: Blend, header: Model) -> bytes:
    """`header` is a model with no trees. It holds the input's schema, and the estimator's facts as extras."""
    encoder, intervals, linear = ensemble.encoder, ensemble.intervals, ensemble.linear
    document = {
        _MARK: VERSION,
        "members": ensemble.members,
        "scores": {name: repr(score) for name, score in ensemble.scores.items()},  # JSON has no infinity
        "n_held": ensemble.n_held,
        "shift": ensemble.shift,
        "scale": ensemble.scale,
        "intercept": _text(ensemble.intercept),
        "importances": _text(ensemble.importances),
        "header": _model_text(header),
        "sparse": encoder.sparse,
        "statistics": [
            {"columns": each.columns, "keys": _text(each.keys, "<i8"), "table": _text(each.table, "<f4")}
            for each in encoder.statistics
        ],
        "forest": None if ensemble.forest is None else _model_text(ensemble.forest.model),
        "linear": linear and {**_terms_record(linear[0]), "model": _model_text(linear[1].model)},
        "intervals": intervals
        and {
            "spread": _model_text(intervals.spread.model),
            "scores": _text(intervals.scores),
            "chances": _text(intervals.chances),
        },
    }
    return json.dumps(document, separators=(",", ":")).encode()


def save(ensemble: Blend, header: Model, path: str | os.PathLike[str]) -> None:
    raw = to_bytes(ensemble, header)
    try:
        with atomic_writer(path) as file:
            file.write(raw)
    except OSError as error:
        raise XGBoostError(f"Cannot save the model to {path}: {error.strerror}.") from error


def load(source: Source) -> tuple[Blend, Model]:
    in_memory = isinstance(source, bytes | bytearray)
    what = "these bytes" if in_memory else str(source)
    try:
        raw = (
            bytes(source) if isinstance(source, bytes | bytearray) else Path(source).expanduser().read_bytes()
        )
    except OSError as error:
        raise XGBoostError(f"Cannot load a model from {what}: {error.strerror}.") from error
    if not _START.match(raw):
        formats.load(source)  # which says what any other file seems to be
        raise XGBoostError(f"Cannot load a model from {what}: it was not saved by an Auto estimator.")
    try:
        return _read(json_text.decode(raw[raw.index(b"{") :]))
    except XGBoostError as error:
        raise XGBoostError(f"Cannot load a model from {what}: {str(error).rstrip('.')}.") from None
    except (AttributeError, IndexError, KeyError, OverflowError, TypeError, ValueError) as error:
        raise XGBoostError(f"Cannot load a model from {what}: it is damaged ({error}).") from None


def _read(document: dict[str, Any]) -> tuple[Blend, Model]:
    if field(document, _MARK, int) > VERSION:
        raise XGBoostError("a newer release of Hornbeam wrote it; upgrade to read it")
    header = formats.load(_bytes(document["header"]))
    schema, intercept = header.schema, _array(document["intercept"])
    importances = _array(document["importances"]).reshape(schema.n_features)
    statistics = [_statistic(record, header) for record in field(document, "statistics", list)]
    encoder = Encoder(schema, statistics, field(document, "sparse", bool))
    singles = {each.columns[0] for each in statistics if len(each.columns) == 1}
    _require(all(singles.issuperset(each.columns) for each in statistics), "pairs")
    width = encoder.sources.shape[1]

    def booster(text: str, n_features: int) -> Booster:
        found = Booster(model_file=_bytes(text))
        _require((found.num_features(), found.model.n_outputs) == (n_features, len(intercept)), "boosters")
        return found

    linear = intervals = None
    if record := document["linear"]:
        terms = _terms(record, width, encoder.sparse)
        linear = terms, booster(record["model"], len(terms.sources))
    if record := document["intervals"]:
        scores, chances = _array(record["scores"]), _array(record["chances"])
        _require(len(scores) == len(chances) > 0 and (np.diff([scores, chances]) >= 0).all(), "intervals")
        intervals = Intervals(booster(record["spread"], width + (not encoder.sparse)), scores, chances)
    shift, scale = float(document["shift"]), float(document["scale"])
    _require(np.isfinite([shift, scale]).all() and scale > 0, "shift and scale")
    _require(document["forest"] or linear, "members")
    ensemble = Blend(
        encoder=encoder,
        intercept=intercept,
        forest=booster(document["forest"], width) if document["forest"] else None,
        linear=linear,
        intervals=intervals,
        shift=shift,
        scale=scale,
        importances=importances,
        members=[
            {
                "name": field(each, "name", str),
                "weight": float(each["weight"]),
                "rounds": field(each, "rounds", int),
            }
            for each in field(document, "members", list)
        ],
        scores={name: float(score) for name, score in document["scores"].items()},
        n_held=field(document, "n_held", int),
    )
    return ensemble, header


def _statistic(record: dict[str, Any], header: Model) -> Statistic:
    columns, keys = tuple(map(int, record["columns"])), _array(record["keys"], "<i8")
    table = _array(record["table"], "<f4").reshape(-1, len(keys))
    known = len(columns) in (1, 2) and set(columns) <= header.schema.levels.keys()
    _require(known and table.size and (np.diff(keys) > 0).all(), "statistics")
    return Statistic(columns, keys, table)


def _terms_record(terms: Terms) -> dict[str, Any]:
    if isinstance(terms, SparseTerms):
        return {"typical": _text(terms.typical), "means": _text(terms.means)}
    return {"curves": [[column, _text(xs), _text(ys)] for column, xs, ys in terms.curves]}


def _terms(record: dict[str, Any], width: int, sparse: bool) -> Terms:
    if sparse:
        typical, means = (_array(record[name]).reshape(width) for name in ("typical", "means"))
        _require((typical > 0).all(), "linear terms")
        return SparseTerms(typical, means)
    curves = [Curve(int(column), _array(xs), _array(ys)) for column, xs, ys in record["curves"]]
    _require(all(0 <= column < width and len(xs) == len(ys) > 1 for column, xs, ys in curves), "linear terms")
    return DenseTerms(curves)


def _require(holds: Any, part: str) -> None:
    if not holds:
        raise XGBoostError(f"its {part} are damaged")


def _model_text(model: Model) -> str:
    return base64.b64encode(formats.to_bytes(model)).decode()


def _text(values: NDArray[Any], dtype: str = "<f8") -> str:
    return base64.b64encode(np.asarray(values, dtype).tobytes()).decode()


def _bytes(text: str) -> bytes:
    return base64.b64decode(text, validate=True)


def _array(text: str, dtype: str = "<f8") -> NDArray[Any]:
    values = np.frombuffer(_bytes(text), dtype).astype(dtype[1:])
    _require(np.isfinite(values).all(), "numbers")
    return values
