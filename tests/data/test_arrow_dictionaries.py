"""An Arrow dictionary reads as its values do, however it is chunked and wherever its nulls are."""

import datetime as dt

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal
from support.tables import laid_out

import hornbeam as hb
from hornbeam.data.align import same_layout

WORDS = [f"w{number}" for number in range(300)]
VALUES = {
    pa.string(): WORDS,
    pa.large_string(): WORDS,
    pa.string_view(): WORDS,
    pa.binary_view(): [word.encode() for word in WORDS],
    pa.int16(): list(range(300)),
    pa.int64(): [2**60 + number for number in range(300)],
    pa.float64(): [number / 4 for number in range(300)],
    pa.bool_(): [True, False] * 150,
    pa.date32(): [dt.date(2024, 1, 1) + dt.timedelta(number) for number in range(300)],
}


def chunks_of(kind, index_type, nulls):
    rng, chunks = np.random.default_rng(0), []
    for start in (0, 90, 200):
        values = VALUES[kind][start : start + 100] + [None] * ("dictionary" in nulls)
        indices = rng.permutation(np.arange(150) % len(values))
        indices = pa.array(indices, index_type, mask=rng.random(150) < 0.1 * ("indices" in nulls))
        chunks.append(pa.DictionaryArray.from_arrays(indices, pa.array(values, kind)))
    return chunks


@pytest.mark.parametrize("nulls", ["", "indices", "dictionary", "indices and dictionary"])
@pytest.mark.parametrize("kind", VALUES, ids=str)
def test_a_dictionary_reads_as_its_values(kind, nulls):
    for index_type in (pa.int8(), pa.uint8(), pa.int64()):
        chunks = chunks_of(kind, index_type, nulls)
        for chosen in (chunks, chunks[:1], chunks[:1] * 2, [chunks[0][:0], chunks[1]]):
            table = pa.table({"c": pa.chunked_array(chosen)})
            values = [each for chunk in chosen for each in chunk.to_pylist()]
            schema, expected = laid_out(pd.DataFrame({"c": values}, dtype=object).astype("category"))
            own, cells = laid_out(table)
            assert (
                same_layout(own, schema)
                and own.categories[0].values.dtype == schema.categories[0].values.dtype
            )
            assert_array_equal(cells, expected)
            for rows in (slice(0), slice(1), slice(148, 152), slice(40)):
                assert_array_equal(laid_out(table[rows], schema)[1], expected[rows])


def test_pandas_columns_and_parquet_files_of_many_small_dictionaries(tmp_path):
    chunks, y = chunks_of(pa.string(), pa.int8(), "indices"), np.arange(450.0) % 7
    table = pa.table({"c": pa.chunked_array(chunks)})
    expected = hb.train({}, hb.DMatrix(table.cast(pa.schema({"c": pa.string()})), y), 3).inplace_predict(
        table
    )
    pq.write_table(table.append_column("y", [y]), tmp_path / "rows.parquet", row_group_size=150)
    for matrix in (
        hb.DMatrix(table.to_pandas(types_mapper=pd.ArrowDtype), y),
        hb.ExtMemQuantileDMatrix(tmp_path / "rows.parquet", label="y"),
    ):
        assert_array_equal(hb.train({}, matrix, 3).predict(matrix), expected)
