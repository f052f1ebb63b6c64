"""Model files, pickles and matrix buffers of every released format version open whole."""

import copy
import io
import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_equal
from released.make import contents, inputs, outputs, run_command
from released.make_objects import description

import hornbeam as hb

ARCHIVES = [zipfile.ZipFile(io.BytesIO(path.read_bytes())) for path in Path(__file__).parent.glob("*.zip")]


def saved(section, prefix=""):
    """Each file of a section, with its archive and what it said when it was written."""
    return [
        pytest.param(archive, file, expected, id=file)
        for archive in ARCHIVES
        for name, expected in json.loads(archive.read("expected")).get(section, {}).items()
        for file in archive.namelist()
        if Path(file).stem == prefix + name
    ]


def opened(archive, file, expected):
    if file.endswith(".pickle"):
        return pickle.loads(archive.read(file))
    model = getattr(hb, expected["class"])()
    model.load_model(bytearray(archive.read(file)))
    return model


class PublicUnpickler(pickle.Unpickler):
    def find_class(self, module, name):
        public = [("hornbeam.pickles", "new"), ("hornbeam.training", "CVResult")]
        assert not module.startswith("hornbeam") or (module, name) in public
        return super().find_class(module, name)


def repickled(found):
    """Through a new pickle, which must name nothing that is private."""
    return PublicUnpickler(io.BytesIO(pickle.dumps(found))).load()


def assert_same_outputs(model, expected):
    found = outputs(model, inputs()[expected["input"]])
    for name, wanted in expected["outputs"].items():
        if name == "params":
            assert found[name].items() >= wanted.items()
        elif np.asarray(wanted).dtype.kind == "f":
            assert_allclose(found[name], wanted, rtol=1e-12, atol=1e-12, err_msg=name)
        else:
            assert found[name] == wanted, name


@pytest.mark.parametrize(("archive", "file", "expected"), saved("models"))
def test_a_model_opens_whole_and_can_be_saved_again(archive, file, expected, tmp_path):
    model = opened(archive, file, expected)
    assert_same_outputs(model, expected)
    assert_same_outputs(repickled(model), expected)
    model.save_model(tmp_path / "again.json")
    again = type(model)()
    again.load_model(tmp_path / "again.json")
    assert_same_outputs(again, expected)


@pytest.mark.parametrize(("archive", "file", "expected"), saved("matrices", "matrix-"))
def test_a_matrix_opens_whole(archive, file, expected, tmp_path):
    if file.endswith(".pickle"):
        matrix = pickle.loads(archive.read(file))
    else:
        matrix = hb.DMatrix(archive.extract(file, tmp_path))
    assert_equal(contents(matrix), expected)
    assert_equal(contents(repickled(matrix)), expected)
    assert hb.train({}, matrix, 2).predict(matrix).std() > 0


@pytest.mark.parametrize(("archive", "file", "expected"), saved("commands"))
def test_a_command_line_model_predicts_the_same_from_the_same_file(archive, file, expected, tmp_path):
    archive.extractall(tmp_path, [file, "table.csv"])
    found = run_command(f"predict {file} table.csv", tmp_path)
    pd.testing.assert_frame_equal(*(pd.read_csv(io.StringIO(text)) for text in (found, expected)), rtol=1e-12)


@pytest.mark.parametrize(("archive", "file", "expected"), saved("objects"))
def test_any_other_pickle_opens_whole(archive, file, expected):
    found = pickle.loads(archive.read(file))
    for each in found, repickled(found):
        said = description(each)
        if file == "init.pickle":  # scikit-learn's linear model rounds as the platform does
            assert_allclose(said.pop(0), expected[0], rtol=1e-12)
        else:
            assert_equal(said, expected)


def test_a_shallow_copy_shares_its_data():
    rows = inputs()["numbers"]
    matrix, model = (
        hb.DMatrix(rows),
        hb.AdaBoostRegressor(n_estimators=2).fit(rows, rows[:, 0] ** 2 + rows[:, 2]),
    )
    assert copy.copy(matrix).features is matrix.features and copy.copy(model).estimators_ is model.estimators_
    model.estimators_ = tuple(model.estimators_)
    assert_equal(repickled(model).predict(rows), model.predict(rows))
