"""Training straight from Parquet files and Arrow datasets, under a memory limit."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pytest
from support.batches import mixed_frame

import hornbeam as hb
from hornbeam.core import XGBoostError
from hornbeam.external.batches import Budget

FRAME, Y = mixed_frame(20_000)
WEIGHT = np.arange(20_000) % 3 + 0.5
TABLE = FRAME.assign(many=FRAME.many.astype(str), y=Y, w=WEIGHT)
PARAMS = {"subsample": 0.8, "nthread": 1}


def model(matrix):
    return hb.train(PARAMS, matrix, 2).save_raw()


def in_memory(table):
    return hb.DMatrix(table.drop(columns=["y", "w"]), table.y, weight=table.w)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parts")
    for number, rows in enumerate([slice(7000), slice(0), slice(7000, None)]):
        TABLE[rows].set_axis(TABLE[rows].index[::-1].to_numpy()).to_parquet(
            folder / f"part{number}.parquet", row_group_size=5000
        )
    return folder


@pytest.mark.parametrize(
    "source",
    [
        lambda folder: folder,
        lambda folder: f"{folder}/part*.parquet",
        lambda folder: sorted(folder.iterdir()),
        lambda folder: ds.dataset(folder),
        lambda folder: ds.dataset(pa.table(TABLE)),
    ],
    ids=["folder", "pattern", "list", "dataset", "dataset in memory"],
)
def test_the_model_is_the_in_memory_one(source, folder):
    matrix = hb.ExtMemQuantileDMatrix(source(folder), label="y", weight="w", memory_limit="3MB")
    assert model(matrix) == model(in_memory(TABLE))


def test_a_filter_and_chosen_columns(folder):
    dataset, kept = ds.dataset(folder).filter(ds.field("few") > 1), TABLE[TABLE.few > 1]
    matrix = hb.ExtMemQuantileDMatrix(dataset, label=["y", "w"], columns=["shop", "single"])
    assert model(matrix) == model(hb.DMatrix(kept[["shop", "single"]], kept[["y", "w"]]))


def test_partition_keys_are_columns(tmp_path):
    TABLE.to_parquet(tmp_path, partition_cols=["few"])
    matrix = hb.ExtMemQuantileDMatrix(tmp_path, label="y", weight="w")
    assert matrix.feature_names[-1] == "few"
    assert model(matrix) == model(in_memory(ds.dataset(tmp_path, partitioning="hive").to_table().to_pandas()))


def test_files_whose_types_or_column_order_differ(tmp_path):
    first = pd.DataFrame({"a": [1, 2, 3], "b": [None] * 3, "y": [1.0, 2, 3]})
    second = pd.DataFrame({"y": [4.0, 5, 9], "b": ["u", "v", "u"], "a": [0.5, 1.5, 2.5]})
    first.to_parquet(tmp_path / "1.parquet")
    second.to_parquet(tmp_path / "2.parquet")
    whole = pd.concat([first, second])
    assert model(hb.ExtMemQuantileDMatrix(tmp_path, label="y")) == model(
        hb.DMatrix(whole[["a", "b"]], whole.y)
    )
    second.drop(columns="b").to_parquet(tmp_path / "3.parquet")
    with pytest.raises(XGBoostError, match=r"3.parquet and .* differ in these columns: \['b'\]"):
        hb.ExtMemQuantileDMatrix(tmp_path, label="y")


def test_bad_sources_are_named(folder, tmp_path):
    with pytest.raises(XGBoostError, match="`label` names the column 'z', which the data does not have"):
        hb.ExtMemQuantileDMatrix(folder, label="z")
    with pytest.raises(XGBoostError, match="`label` must name columns"):
        hb.ExtMemQuantileDMatrix(folder, label=Y)
    with pytest.raises(XGBoostError, match="no Parquet files"):
        hb.ExtMemQuantileDMatrix(tmp_path)
    with pytest.raises(FileNotFoundError, match="No file matches"):
        hb.ExtMemQuantileDMatrix(tmp_path / "*.parquet")
    (tmp_path / "cut.parquet").write_bytes((folder / "part0.parquet").read_bytes()[:999])
    with pytest.raises(XGBoostError, match=r"Cannot read .*cut.parquet"):
        hb.ExtMemQuantileDMatrix(tmp_path)


def test_a_limit_that_cannot_be_kept_is_refused(folder):
    with pytest.raises(XGBoostError, match=r"memory_limit is 0.1 MB, but reading .* rows takes"):
        hb.ExtMemQuantileDMatrix(folder, label="y", memory_limit="100kB")
    matrix = hb.ExtMemQuantileDMatrix(folder, label="few", memory_limit="1.2MB")
    with pytest.raises(XGBoostError, match="20,000 rows, with 86 bytes of each in memory"):
        hb.train({"objective": "multi:softprob", "num_class": 5}, matrix)


def test_sizes():
    sizes = {
        "1.5GB": 1_500_000_000,
        "800 MiB": 800 << 20,
        "2g": 2 * 10**9,
        "4096": 4096,
        1e6: 10**6,
        None: None,
    }
    assert {text: Budget.of(text).limit for text in sizes} == sizes
    for bad in ("lots", "-1GB", 0, float("nan"), True):
        with pytest.raises(XGBoostError, match="memory_limit must be"):
            Budget.of(bad)
