"""Prediction, a partition at a time. Results are lazy Dask collections."""

from collections.abc import Callable
from functools import partial
from typing import Any

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client, Future
from numpy.typing import NDArray

from hornbeam.core import Booster, DMatrix
from hornbeam.dask.matrix import DaskDMatrix
from hornbeam.dask.partitions import is_frame, matched_partitions
from hornbeam.dask.waiting import call, client_or_default
from hornbeam.distributed.shards import Shard
from hornbeam.predict.scoring import ALL_ROUNDS, Rounds

Predictor = Callable[[Any, Any], NDArray[Any]]  # from a partition and its base margin, or None


def predict(
    client: Client | None,
    model: Booster | dict[str, Any] | Future,
    data: Any,
    *,
    output_margin: bool = False,
    missing: float | None = np.nan,
    pred_leaf: bool = False,
    pred_contribs: bool = False,
    approx_contribs: bool = False,
    pred_interactions: bool = False,
    validate_features: bool = True,
    iteration_range: Rounds = ALL_ROUNDS,
    strict_shape: bool = False,
) -> Any:
    """As `Booster.predict`, for a `DaskDMatrix`, Dask array or Dask frame.

    `model` is a booster, what `train` returned, or a future of either. A frame gives a series or frame with
    its index, unless the result has more than two dimensions. Anything else gives an array.
    """
    keywords = {
        "output_margin": output_margin,
        "pred_leaf": pred_leaf,
        "pred_contribs": pred_contribs,
        "approx_contribs": approx_contribs,
        "pred_interactions": pred_interactions,
        "validate_features": validate_features,
        "iteration_range": iteration_range,
        "strict_shape": strict_shape,
    }
    return call(
        client_or_default(client),
        lambda: map_rows(partial(_predict, _booster(model), missing, keywords), data),
    )


def inplace_predict(
    client: Client | None,
    model: Booster | dict[str, Any] | Future,
    data: Any,
    *,
    iteration_range: Rounds = ALL_ROUNDS,
    predict_type: str = "value",
    missing: float | None = np.nan,
    validate_features: bool = True,
    base_margin: Any = None,
    strict_shape: bool = False,
) -> Any:
    """As `Booster.inplace_predict`, for a Dask array or frame. `predict` describes `model` and the result."""
    if isinstance(data, DaskDMatrix):
        raise TypeError("`inplace_predict` takes a Dask array or frame. Give a DaskDMatrix to `predict`.")
    keywords = {"iteration_range": iteration_range, "predict_type": predict_type, "missing": missing}
    keywords |= {"validate_features": validate_features, "strict_shape": strict_shape}
    return call(
        client_or_default(client),
        lambda: map_rows(partial(_predict_in_place, _booster(model), keywords), data, base_margin),
    )


def for_tasks(booster: Booster) -> Booster:
    """A copy of the booster for Dask's tasks. By default it uses one thread, since Dask runs a task on each."""
    return Booster({"nthread": max(booster.params.nthread, 1)}, model_file=booster)


def _booster(model: Any) -> Booster:
    model = model.result() if isinstance(model, Future) else model
    model = model.get("booster") if isinstance(model, dict) else model
    if not isinstance(model, Booster):
        raise TypeError(f"`model` must be a Booster, or what `train` returns, not {type(model).__name__}.")
    return for_tasks(model)


def _predict(booster: Booster, missing: Any, keywords: dict[str, Any], rows: Any, _: None) -> NDArray[Any]:
    matrix = rows.matrix() if isinstance(rows, Shard) else DMatrix.borrowing(rows, missing=missing)
    return booster.predict(matrix, **keywords)


def _predict_in_place(booster: Booster, keywords: dict[str, Any], rows: Any, margin: Any) -> NDArray[Any]:
    return booster.inplace_predict(rows, base_margin=margin, **keywords)


def map_rows(predictor: Predictor, data: Any, base_margin: Any = None) -> Any:
    """Applies `predictor` lazily to each partition. A first call on no rows gives the shape and finds errors early."""
    counts: Any
    no_rows: Any
    fields: dict[str, list[Any]]
    if isinstance(data, DaskDMatrix):
        counts, no_rows, fields = [each.n_rows for each in data.shard_infos], data.empty, {"data": data.parts}
    else:
        fields = dict(matched_partitions(data=data, base_margin=base_margin))
        counts = [np.nan] * data.npartitions if is_frame(data) else data.chunks[0]
        no_rows = data._meta if is_frame(data) else np.empty((0, *data.shape[1:]), np.float32)  # noqa: SLF001 (Dask documents this name)
    sample, margins = predictor(no_rows, None), fields.get("base_margin")
    shipped = dask.delayed(_Shipped(predictor), traverse=False)  # so that the model is in the graph once
    if is_frame(data) and sample.ndim <= 2:
        meta = _with_index(sample, no_rows)
        if margins is None:
            return data.map_partitions(_predict_frame, shipped, None, meta=meta, enforce_metadata=False)
        pairs = zip(fields["data"], margins, strict=True)
        frames = [dask.delayed(_predict_frame)(rows, shipped, margin) for rows, margin in pairs]
        return dd.from_delayed(frames, meta, data.divisions, verify_meta=False)
    blocks = [
        da.from_delayed(
            dask.delayed(_predict_array)(rows, shipped, margin), (count, *sample.shape[1:]), sample.dtype
        )
        for rows, margin, count in zip(fields["data"], margins or [None] * len(counts), counts, strict=True)
    ]
    return da.concatenate(blocks)


class _Shipped:
    """Wraps a predictor for the graph, since Dask would take a bare function for a task to run."""

    def __init__(self, predictor: Predictor) -> None:
        self.predictor = predictor


def _predict_array(rows: Any, shipped: _Shipped, margin: Any) -> NDArray[Any]:
    return shipped.predictor(rows, margin)


def _predict_frame(rows: Any, shipped: _Shipped, margin: Any) -> Any:
    return _with_index(shipped.predictor(rows, margin), rows)


def _with_index(values: NDArray[Any], rows: Any) -> Any:
    if values.ndim == 1:
        return pd.Series(values, rows.index, values.dtype, "prediction")
    return pd.DataFrame(values, rows.index)
