"""A blend in Hornbeam's envelope. Its boosters are model files inside it, and all else is checked as it is read."""

import base64
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam import formats
from hornbeam.auto.derived import Arithmetic, CalendarParts, GroupOffsets
from hornbeam.auto.design import Design
from hornbeam.auto.ensemble import Blend, Findings
from hornbeam.auto.inputs import InputReader, Offset
from hornbeam.auto.intervals import Intervals
from hornbeam.auto.network import Network
from hornbeam.auto.parts import ForestPart, LinearPart, NetworkPart, Part
from hornbeam.auto.statistics import Statistic, TextModel
from hornbeam.auto.target import Units
from hornbeam.auto.terms import Curves, SparseTerms
from hornbeam.core.booster import Booster
from hornbeam.data.features import Features
from hornbeam.errors import XGBoostError
from hornbeam.formats import array_from_text, array_to_text
from hornbeam.formats.fields import field
from hornbeam.model.model import Model
from hornbeam.numerics.matmul import COLUMNS, ROWS

# A record is tagged with its key here, so a class may be renamed but its key and its fields' names must stay.
_RECORDS: dict[str, Any] = {
    "calendar": CalendarParts,
    "arithmetic": Arithmetic,
    "group offsets": GroupOffsets,
    "statistic": Statistic,
    "text": TextModel,
    "curves": Curves,
    "sparse terms": SparseTerms,
    "network": Network,
    "forest part": ForestPart,
    "linear part": LinearPart,
    "network part": NetworkPart,
    "offset": Offset,
    "intervals": Intervals,
}
_TAGS = {kind: tag for tag, kind in _RECORDS.items()}
_DTYPES = "<i8", "<f4", "<f8"


def to_bytes(blend: Blend, header: Model) -> bytes:
    """`header` is a model with no trees. It holds the input's schema, the objective, and the estimator's extras."""
    design, findings, units = blend.design, blend.findings, blend.units
    document = {
        "members": findings.members,
        "scores": {str(name): repr(score) for name, score in findings.scores.items()},  # JSON has no infinity
        "n_held": findings.n_held,
        "validation": findings.validation,
        "importances": array_to_text(findings.importances),
        "shift": units.shift,
        "scale": units.scale,
        "is_non_negative": units.least == 0,
        "intercept": array_to_text(blend.intercept),
        "header": _model_text(header),
        "sparse": design.reader.sparse,
        "marked": design.reader.marked,
    }
    content = design.passed, design.derived, blend.offset, blend.parts, blend.intervals
    document |= zip(
        ("passed", "derived", "offset", "parts", "intervals"), map(_encoded, content), strict=True
    )
    return formats.envelope(formats.AUTO, document)


def _encoded(value: Any) -> Any:
    if isinstance(value, Booster):
        return {"is": "booster", "model": _model_text(value.model)}
    if isinstance(value, np.ndarray):
        dtype = value.dtype.newbyteorder("<").str
        return {"is": "array", "type": dtype, "shape": value.shape, "data": array_to_text(value, dtype)}
    if is_dataclass(value):
        return {"is": _TAGS[type(value)]} | {
            each.name: _encoded(getattr(value, each.name)) for each in fields(value)
        }
    return list(map(_encoded, value)) if isinstance(value, list) else value


def _decoded(value: Any, depth: int = 0) -> Any:
    _require(depth < 8, "records")
    if isinstance(value, list):
        return [_decoded(each, depth + 1) for each in value]
    if not isinstance(value, dict):
        return value
    if value["is"] == "booster":
        return _booster(value["model"])
    if value["is"] == "array":
        _require(value["type"] in _DTYPES, "arrays")
        return _array(value["data"], value["type"]).reshape(value["shape"])
    kind = _RECORDS[value["is"]]
    return kind(*(_decoded(value[each.name], depth + 1) for each in fields(kind)))


def load(source: formats.Source) -> tuple[Blend, Model]:
    """What `to_bytes` was given."""
    with formats.read(source).reading(formats.AUTO) as content:
        try:
            return _read(content)
        except XGBoostError:
            raise
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            raise XGBoostError(f"it is damaged ({error})") from None


def _read(document: dict[str, Any]) -> tuple[Blend, Model]:
    header = formats.load(base64.b64decode(document["header"], validate=True))
    schema, marked = header.schema, tuple(map(int, field(document, "marked", list, [])))
    if "parts" in document:
        keys = "passed", "derived", "offset", "parts", "intervals"
        passed, derived, offset, parts, intervals = (_decoded(document[key]) for key in keys)
    else:
        offset, (passed, derived, parts, intervals) = None, _version_1_content(document, schema.n_features)
    shift, scale = float(document["shift"]), float(document["scale"])
    _require(np.isfinite([shift, scale]).all() and scale > 0, "shift and scale")
    findings = Findings(
        _array(document["importances"]).reshape(schema.n_features),
        [
            {
                "name": field(each, "name", str),
                "weight": float(each["weight"]),
                "rounds": field(each, "rounds", int),
            }
            for each in field(document, "members", list)
        ],
        {name: float(score) for name, score in document["scores"].items()},
        field(document, "n_held", int),
        field(document, "validation", str, "folds that format version 1 did not record"),
    )
    design = Design(InputReader(schema, field(document, "sparse", bool), marked), passed, derived)
    units = Units(
        header.params, shift, scale, 0.0 if field(document, "is_non_negative", bool, False) else -np.inf
    )
    blend = Blend(design, units, _array(document["intercept"]), offset, parts, intervals, findings)
    _check(blend)
    return blend, header


def _version_1_content(
    document: dict[str, Any], n_features: int
) -> tuple[Any, list[Any], list[Part], Intervals | None]:
    """Its design had statistics in place of the columns with many categories, and it had one part of each kind."""
    statistics = []
    for record in field(document, "statistics", list):
        keys = _array(record["keys"], "<i8")
        table = _array(record["table"], "<f4").reshape(-1, len(keys))
        statistics.append(Statistic(np.array(record["columns"], np.int64), keys, table))
    passed = np.setdiff1d(
        np.arange(n_features), [each.columns[0] for each in statistics if len(each.columns) == 1]
    )
    parts: list[Part] = [ForestPart(_booster(document["forest"]))] if document["forest"] else []
    if record := document["linear"]:
        terms: Curves | SparseTerms
        if document["sparse"]:
            terms = SparseTerms(_array(record["typical"]), _array(record["means"]))
        else:
            terms = Curves.joined(
                [(column, (_array(xs), _array(ys), 0.0)) for column, xs, ys in record["curves"]]
            )
        parts.append(LinearPart(terms, _booster(record["model"])))
    intervals = None
    if record := document["intervals"]:
        intervals = Intervals(
            ForestPart(_booster(record["spread"])), _array(record["scores"]), _array(record["chances"])
        )
    return passed, statistics, parts, intervals


def _check(blend: Blend) -> None:
    """Checks all that kernels rely on. NumPy checks the rest, as a row of missing values is derived."""
    design, n_outputs = blend.design, len(blend.intercept)
    schema, width = design.reader.schema, len(design.sources)
    columns = [
        *design.sources.ravel().tolist(),
        *design.reader.marked,
        *([blend.offset.column] if blend.offset else []),
    ]
    _require(all(type(column) is int and 0 <= column < schema.n_features for column in columns), "columns")
    _require(design.passed.tolist() == sorted(set(design.passed.tolist())), "columns")
    for each in design.derived:
        if isinstance(each, Statistic):
            _require(set(each.columns.tolist()) <= schema.categories.keys(), "statistics")
            _require((np.diff(each.keys) > 0).all() and each.table.shape[1:] == each.keys.shape, "statistics")
        elif isinstance(each, GroupOffsets):
            _require(each.means.shape[1] == len(schema.categories[each.column].values) + 1, "group means")
        elif isinstance(each, TextModel):
            _require(len(each.grams) == each.rarities.shape[1] == len(each.coefficients) > 0, "texts")
    if design.derived:
        _require(not design.reader.sparse, "derived columns")
        row = design.reader.read(Features(np.full((1, schema.n_features), np.nan), 1, schema.n_features))
        _require(design.of(row).n_features == width, "derived columns")
    categories = {
        place: len(schema.categories[column].values)
        for place, column in enumerate(design.passed.tolist())
        if column in schema.categories
    }
    for part in blend.parts:
        if isinstance(part, ForestPart):
            _check_booster(part.booster, [width], n_outputs, categories)
        elif isinstance(part, LinearPart):
            _check_booster(part.booster, [_n_terms(part.terms, width)], n_outputs, {})
        elif isinstance(part, NetworkPart):
            _require(part.weights.shape == (len(part.networks),), "networks")
            for network in part.networks:
                _check_network(network, _n_terms(part.curves, width), n_outputs)
        else:
            _require(False, "parts")
    if intervals := blend.intervals:
        _check_booster(intervals.spread.booster, [width, width + 1], 1, categories)
        _require(
            len(intervals.scores) > 0 and (np.diff([intervals.scores, intervals.chances]) >= 0).all(),
            "intervals",
        )


def _check_booster(booster: Booster, widths: list[int], n_outputs: int, categories: dict[int, int]) -> None:
    """A column that it takes for categories must be one that the design gives as positions."""
    model = booster.model
    _require(model.schema.n_features in widths and model.n_outputs == n_outputs, "boosters")
    _require(model.schema.categories.keys() <= categories.keys(), "boosters")


def _n_terms(terms: Curves | SparseTerms, width: int) -> int:
    if isinstance(terms, SparseTerms):
        _require(
            terms.typical.shape == terms.means.shape == (width,) and (terms.typical > 0).all(), "linear terms"
        )
        return width
    sources, starts = terms.sources, terms.starts
    _require(sources.dtype == np.int64 and ((sources >= 0) & (sources < width)).all(), "curves")
    _require(starts.shape == (len(sources) + 1,) and starts[0] == 0 and (np.diff(starts) > 1).all(), "curves")
    _require(
        terms.xs.shape == terms.ys.shape == (starts[-1],) and terms.missing.shape == sources.shape, "curves"
    )
    return len(sources)


def _check_network(network: Network, n_terms: int, n_outputs: int) -> None:
    sizes = network.sizes
    _require(sizes.ndim == 1 and len(sizes) > 2 and ((sizes > 0) & (sizes < 2**21)).all(), "networks")
    _require(sizes[0] > n_terms and not sizes[0] % ROWS and not (sizes[1:] % COLUMNS).any(), "networks")
    _require(
        network.weights.shape == (network.starts[-1],) and n_outputs == network.n_outputs <= sizes[-1],
        "networks",
    )


def _require(holds: Any, part: str) -> None:
    if not holds:
        raise XGBoostError(f"its {part} are damaged")


def _model_text(model: Model) -> str:
    return base64.b64encode(formats.to_bytes(model)).decode()


def _booster(text: str) -> Booster:
    return Booster(model_file=base64.b64decode(text, validate=True))


def _array(text: str, dtype: str = "<f8") -> NDArray[Any]:
    values = array_from_text(text, dtype)
    _require(np.isfinite(values).all(), "numbers")
    return values
