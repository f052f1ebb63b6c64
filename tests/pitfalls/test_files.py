"""Files that earlier releases wrote still open, and damaged ones that open are safe to use."""

import json
import pickle
import zipfile
from pathlib import Path

import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pitfalls.old_releases.make import inputs, outputs
from support.processes import run

import hornbeam as hb

HERE = Path(__file__).parent


def saved_models():
    for path in sorted((HERE / "old_releases").glob("*.zip")):
        with zipfile.ZipFile(path) as archive:
            for name, expected in json.loads(archive.read("expected")).items():
                for suffix in ("pickle", "json", "ubj"):
                    file = f"{name}.{suffix}"
                    yield pytest.param(archive.read(file), suffix, expected, id=f"{path.stem}-{file}")


@pytest.mark.parametrize(("raw", "suffix", "expected"), list(saved_models()))
def test_a_model_from_an_earlier_release_opens_whole(raw, suffix, expected):
    if suffix == "pickle":
        model = pickle.loads(raw)
    else:
        model = getattr(hb, expected["class"])()
        model.load_model(bytearray(raw))
    found = outputs(model, inputs()[expected["input"]])
    assert_allclose(found["margins"], expected["margins"], rtol=1e-12)
    assert_array_equal(found["labels"], expected["labels"])
    assert found["attributes"] == expected["attributes"]
    assert found["params"].items() >= expected["params"].items()


def test_mutated_files_that_load_stay_within_bounds_when_used():
    script = f"import runpy; runpy.run_path({str(HERE / 'use_mutated_files.py')!r})['main'](0, 1000)"
    assert int(run(script, NUMBA_BOUNDSCHECK=1)) > 100
