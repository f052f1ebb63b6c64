"""A full disk, a damaged cache, an iterator that misbehaves, and a killed run."""

import errno
import gc
import os
import pickle
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from support.batches import Slices, mixed_frame, open_files_in

import hornbeam as hb
from hornbeam.core import XGBoostError
from hornbeam.external import cache_file
from hornbeam.external.cache_file import CacheFile

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="they look at open files through /proc")

X = np.random.default_rng(0).normal(size=(3000, 4))
Y = X[:, 0] * X[:, 1]
SPARSE = sp.csr_array(X * (X > 0))


def batches(folder=None, data=X, **fields):
    return Slices(data, [1000, 2000], folder, **{"label": Y} | fields)


@pytest.mark.parametrize("data", [X, SPARSE], ids=["dense", "sparse"])
def test_cache_files_have_no_name_and_go_with_the_matrix(data, tmp_path):
    matrix = hb.ExtMemQuantileDMatrix(batches(tmp_path / "cache", data))
    booster = hb.train({}, matrix, 2)
    assert open_files_in(tmp_path) and not os.listdir(tmp_path)
    del matrix
    assert not open_files_in(tmp_path) and booster.num_boosted_rounds() == 2


def test_a_partition_reads_only_the_columns_that_are_split(monkeypatch):
    sweep, widths = CacheFile.sweep, []
    matrix = hb.ExtMemQuantileDMatrix(batches())

    def watched(file, windows):
        widths.extend(sum(each.extent[1] - each.extent[0] for each in window) / len(X) for window in windows)
        return sweep(file, windows)

    monkeypatch.setattr(CacheFile, "sweep", watched)
    hb.train({"max_depth": 1}, matrix, 1)
    assert widths == [4, 1]  # bytes a row, for the root's histogram and for its split


@pytest.mark.parametrize("failing_pass", [0, 1])
def test_an_iterators_own_error_arrives_whole_and_frees_the_disk(failing_pass, tmp_path):
    class Failing(Slices):
        def next(self, input_data):
            if (self.n_passes, self.position) == (failing_pass, 2):
                raise KeyError("mine")
            return super().next(input_data)

    with pytest.raises(KeyError, match="mine") as caught:
        hb.ExtMemQuantileDMatrix(Failing(X, [1000, 2000], tmp_path, label=Y))
    assert caught.traceback and not open_files_in(tmp_path)


@pytest.mark.parametrize("call", ["posix_fallocate", "pwrite"])
@pytest.mark.parametrize("data", [X, SPARSE], ids=["dense", "sparse"])
def test_a_full_disk_at_any_moment(call, data, tmp_path, monkeypatch):
    real, allowed = getattr(os, call), [0]

    def scarce(*arguments):
        allowed[0] -= 1
        if allowed[0] < 0:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return real(*arguments)

    monkeypatch.setattr(os, call, scarce)
    hb.train({}, hb.DMatrix(data, Y), 1)
    allowed[0] = 1000
    hb.train({}, hb.ExtMemQuantileDMatrix(batches(tmp_path, data)), 1)
    for n_calls in range(1000 - allowed[0]):
        allowed[0] = n_calls
        with pytest.raises(
            OSError, match=f"no room for a cache file .* in {tmp_path}.*cache_prefix"
        ) as caught:
            hb.train({}, hb.ExtMemQuantileDMatrix(batches(tmp_path, data)), 1)
        assert caught.value.errno == errno.ENOSPC
    del caught
    gc.collect()
    assert not open_files_in(tmp_path)


def test_a_cache_directory_that_does_not_exist(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"No cache file can be kept in .*absent"):
        hb.ExtMemQuantileDMatrix(batches(tmp_path / "absent" / "cache"))


def overwrite(file):
    os.pwrite(file.fileno(), b"\xff" * (file.size // 2), file.size // 4)
    os.utime(file.fileno(), ns=(1, 1))  # the clock may be too coarse to have moved


def truncate(file):
    os.ftruncate(file.fileno(), 100)


@pytest.mark.parametrize("damage", [overwrite, truncate])
@pytest.mark.parametrize("target", ["dense", "sparse", "labels"])
def test_damage_between_rounds(damage, target, monkeypatch):
    monkeypatch.setattr("hornbeam.external.batches.LARGEST_BUFFER", 10_000)
    monkeypatch.setattr("hornbeam.external.batches.SMALLEST_BUFFER", 10_000)
    matrix = hb.ExtMemQuantileDMatrix(batches(data=SPARSE if target == "sparse" else X))
    booster = hb.Booster({}, [matrix])
    booster.update(matrix, 0)
    holder = cache_file.file_of(matrix.info.label) if target == "labels" else matrix.cache.binned.page
    if target == "sparse":
        (holder,) = holder.source._arranged.values()
    damage(holder.file)
    for _ in range(2):  # again from a new session
        with pytest.raises(XGBoostError, match=r"cache file in .* is damaged"):
            booster.update(matrix, 1)
    assert booster.num_boosted_rounds() == 1


def test_bits_that_rot_on_the_disk_are_caught_when_they_are_read_back(tmp_path):
    file = CacheFile(tmp_path)
    places = [file.append(np.arange(100_000)) for _ in range(3)]
    file.seal()
    windows = [file.window([place.extent]) for place in places]
    assert list(file.sweep(windows)) == [0, 1, 2]
    before = os.fstat(file.fileno())
    os.pwrite(file.fileno(), b"\x01", places[2].offset + 4003)
    os.utime(file.fileno(), ns=(before.st_atime_ns, before.st_mtime_ns))
    os.fsync(file.fileno())
    file.release()
    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    stamp = file._stamp()
    os.pread(file.fileno(), 1, 0)
    if file._stamp() == stamp:
        pytest.skip("the temporary folder is in memory")
    seen = []
    with pytest.raises(XGBoostError, match="not those that were written"):
        seen.extend(file.sweep(windows))
    assert seen == [0, 1]


def other_value(parts):
    parts[1]["data"] = parts[1]["data"] + np.eye(1000, 4, 3)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (other_value, "batch 1 now holds other values"),
        (lambda parts: parts[2].update(label=Y[:1000]), "batch 2 now holds other values"),
        (lambda parts: parts.reverse(), "batch 0 now holds other values"),
        (lambda parts: parts[0].update(data=X[:1000, :3]), "batch 0 now holds other values"),
        (lambda parts: parts[0].update(data=X[:9], label=Y[:9]), "had 1000 rows and now has 9"),
        (lambda parts: parts.pop(), "had 3 batches and now has 2"),
        (lambda parts: parts.append(parts[0]), "more than its 3 batches"),
    ],
)
def test_an_iterator_that_changes_between_passes(change, words):
    class Changing(Slices):
        def next(self, input_data):
            more = super().next(input_data)
            if not more and self.n_passes == 1:
                change(self.batches)
            return more

    with pytest.raises(XGBoostError, match=f"changed between passes: .*{words}"):
        hb.ExtMemQuantileDMatrix(Changing(X, [1000, 2000], label=Y))
    steady = batches()
    matrix = hb.ExtMemQuantileDMatrix(steady)
    booster = hb.train({}, matrix, 1)
    change(steady.batches)
    with pytest.raises(XGBoostError, match=words):
        booster.predict(matrix)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"data": X[:1000, :3]}, "batch 1: it has 3 columns"),
        ({"data": pd.DataFrame(X[:1000], columns=list("abcd"))}, "batch 1: feature_names mismatch"),
        ({"label": None}, "batch 1: it comes with features only, but earlier ones came with label"),
        ({"label": np.full(1000, np.nan)}, "batch 1: label holds NaN at row 0"),
        ({"weight": np.ones(1000)}, "same fields"),
    ],
)
def test_batches_that_do_not_fit_together(fields, words):
    iterator = batches()
    iterator.batches[1] |= fields
    with pytest.raises(XGBoostError, match=words):
        hb.ExtMemQuantileDMatrix(iterator)


def test_misuse_is_named():
    class Forgetful(Slices):
        def next(self, input_data):
            super().next(input_data)

    with pytest.raises(XGBoostError, match=r"1 time.* returned None"):
        hb.DMatrix(Forgetful(X, []))
    with pytest.raises(XGBoostError, match="sorted in non-decreasing order across"):
        hb.DMatrix(batches(qid=np.arange(3000) % 1000))
    with pytest.raises(XGBoostError, match="`label` goes to `input_data`"):
        hb.QuantileDMatrix(batches(), Y)
    with pytest.raises(TypeError, match="use DMatrix"):
        hb.ExtMemQuantileDMatrix(X)
    with pytest.raises(XGBoostError, match="no rows"):
        hb.train({}, hb.ExtMemQuantileDMatrix(Slices(X[:0], [], label=Y[:0])))
    matrix = hb.ExtMemQuantileDMatrix(batches())
    for params, words in [
        ({"booster": "gblinear"}, "all the rows in memory"),
        ({"tree_method": "exact"}, "exact"),
    ]:
        with pytest.raises(XGBoostError, match=words):
            hb.train(params, matrix)
    with pytest.raises(TypeError, match="cannot be pickled"):
        pickle.dumps(matrix)


KILLED_RUN = """
import os, signal, sys
import hornbeam as hb

class Kill(hb.callback.TrainingCallback):
    def before_iteration(self, model, epoch, log):
        if epoch == 4:
            os.kill(os.getpid(), signal.SIGKILL)

matrix = hb.ExtMemQuantileDMatrix("data.parquet", label="y", cache_prefix="cache")
hb.train({params}, matrix, 6, callbacks=[hb.callback.TrainingCheckPoint("saved", interval=2), Kill()])
"""


def test_a_killed_run_resumes_to_the_same_model(tmp_path):
    params, (frame, y) = {"subsample": 0.6, "colsample_bytree": 0.8, "nthread": 1}, mixed_frame(5000)
    frame["many"] = frame.many.astype(str)  # Parquet does not remember that integers were categories
    frame.assign(y=y).to_parquet(tmp_path / "data.parquet")
    (tmp_path / "cache").mkdir()
    run = subprocess.run([sys.executable, "-c", KILLED_RUN.format(params=params)], cwd=tmp_path)
    assert run.returncode == -signal.SIGKILL and not os.listdir(tmp_path / "cache")
    saved = hb.Booster(model_file=tmp_path / "saved" / "model_2.ubj")
    matrix = hb.ExtMemQuantileDMatrix(tmp_path / "data.parquet", label="y")
    resumed = hb.train(params, matrix, 6 - saved.num_boosted_rounds(), xgb_model=saved)
    assert resumed.save_raw() == hb.train(params, hb.DMatrix(frame, y), 6).save_raw()
