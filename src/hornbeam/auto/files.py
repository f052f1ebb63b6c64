"""A blend in Hornbeam's envelope. Its boosters are model files inside it."""

import base64
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam import formats
from hornbeam.auto.encoding import Encoder, Statistic
from hornbeam.auto.ensemble import Blend
from hornbeam.auto.intervals import Intervals
from hornbeam.auto.terms import Curve, DenseTerms, SparseTerms, Terms
from hornbeam.core import Booster
from hornbeam.errors import XGBoostError
from hornbeam.formats import array_from_text, array_to_text
from hornbeam.formats.fields import field
from hornbeam.model.model import Model


def to_bytes(ensemble: Blend, header: Model) -> bytes:
    """`header` is a model with no trees. It holds the input's schema, and the estimator's facts as extras."""
    encoder, intervals, linear = ensemble.encoder, ensemble.intervals, ensemble.linear
    document = {
        "members": ensemble.members,
        "scores": {str(name): repr(score) for name, score in ensemble.scores.items()},  # JSON has no infinity
        "n_held": ensemble.n_held,
        "shift": ensemble.shift,
        "scale": ensemble.scale,
        "intercept": array_to_text(ensemble.intercept),
        "importances": array_to_text(ensemble.importances),
        "header": _model_text(header),
        "sparse": encoder.sparse,
        "statistics": [
            {
                "columns": each.columns,
                "keys": array_to_text(each.keys, "<i8"),
                "table": array_to_text(each.table, "<f4"),
            }
            for each in encoder.statistics
        ],
        "forest": None if ensemble.forest is None else _model_text(ensemble.forest.model),
        "linear": linear and {**_terms_record(linear[0]), "model": _model_text(linear[1].model)},
        "intervals": intervals
        and {
            "spread": _model_text(intervals.spread.model),
            "scores": array_to_text(intervals.scores),
            "chances": array_to_text(intervals.chances),
        },
    }
    return formats.envelope(formats.AUTO, document)


def load(source: formats.Source) -> tuple[Blend, Model]:
    """What `to_bytes` was given."""
    with formats.read(source).reading(formats.AUTO) as content:
        try:
            return _read(content)
        except XGBoostError:
            raise
        except (AttributeError, IndexError, KeyError, OverflowError, TypeError, ValueError) as error:
            raise XGBoostError(f"it is damaged ({error})") from None


def _read(document: dict[str, Any]) -> tuple[Blend, Model]:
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
    known = len(columns) in (1, 2) and set(columns) <= header.schema.categories.keys()
    _require(known and table.size and (np.diff(keys) > 0).all(), "statistics")
    return Statistic(columns, keys, table)


def _terms_record(terms: Terms) -> dict[str, Any]:
    if isinstance(terms, SparseTerms):
        return {"typical": array_to_text(terms.typical), "means": array_to_text(terms.means)}
    return {"curves": [[column, array_to_text(xs), array_to_text(ys)] for column, xs, ys in terms.curves]}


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


def _bytes(text: str) -> bytes:
    return base64.b64decode(text, validate=True)


def _array(text: str, dtype: str = "<f8") -> NDArray[Any]:
    values = array_from_text(text, dtype)
    _require(np.isfinite(values).all(), "numbers")
    return values
