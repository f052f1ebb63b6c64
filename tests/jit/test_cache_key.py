"""The kernel cache's key changes with everything that the machine code is made from."""

import enum
import importlib.util
import math
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from hornbeam.jit import loader, sources
from hornbeam.jit.arrays import F32, F64
from hornbeam.jit.kernel import Kernel, inline
from hornbeam.jit.sources import fingerprint
from hornbeam.jit.struct import Struct


class Job(Struct):
    start: int


def key_with(constant):
    @inline
    def helper(x):
        return x + constant

    return fingerprint(lambda job, task, _: helper(task), Job, "")


def test_every_kind_of_constant_counts():
    numbers = [1, 2, 1.0, True, 0.0, -0.0, math.nan, -math.nan, np.int64(1), np.int64(2), np.uint64(1)]
    constants = [*numbers, np.float32(1), np.True_, np.False_, None, (1, 2), (1, (np.int8(2),)), ((1,), 2)]
    assert len(set(map(key_with, constants))) == len(constants)
    assert key_with((1, np.float32(2))) == key_with((1, np.float32(2)))


@pytest.mark.parametrize(
    "value",
    [np.ones(2), (1, np.ones(2)), [1], {1: 2}, math, SimpleNamespace(a=1), enum.IntEnum("E", "A"), key_with],
)
def test_what_cannot_be_hashed_is_refused(value, monkeypatch):
    with pytest.raises(TypeError, match=r"helper reads `constant`.*cannot hash"):
        key_with(value)
    monkeypatch.setitem(globals(), "STEP", value)
    with pytest.raises(TypeError, match="stepped reads `STEP`"):
        fingerprint(stepped, Job, "")


def test_a_field_may_share_its_name_with_any_global(monkeypatch):
    monkeypatch.setitem(globals(), "start", [])
    assert Kernel(lambda job, _, __: job.start, Job)(Job(start=5)) == 5


def test_nested_layouts_count():
    def key(array):
        inner = type("Inner", (Struct,), {"__annotations__": {"values": array}})
        return fingerprint(stepped, type("Outer", (Struct,), {"__annotations__": {"inner": inner}}), "")

    assert key(F32) == key(F32) != key(F64)


STEP = 1


@inline
def stepped(x):
    return x + STEP


def test_a_callee_is_compiled_again_when_its_global_is_rebound(monkeypatch, tmp_path):
    monkeypatch.setenv("HORNBEAM_CACHE_DIR", str(tmp_path))
    for step in (1, 2):
        monkeypatch.setitem(globals(), "STEP", step)
        assert Kernel(lambda job, task, _: stepped(task), Job)(Job(), 10) == 10 + step


WIDTHS = """
from llvmlite import ir

WORD = ir.IntType(64)

class Base:
    factor = 3

    def times(self, b, value):
        return b.mul(value, WORD(self.factor))
"""
OPERATIONS = """
from hornbeam.jit.intrinsics import intrinsic
from widths import WORD, Base

class Scaler(Base):
    def apply(self, b, value, offset=5):
        return b.add(self.times(b, value), WORD(offset))

@intrinsic(int)
def scaled(b, value):
    return Scaler().apply(b, value)

def entry(job, task, _):
    return scaled(task)
"""


@pytest.mark.parametrize(
    "old, new, answer", [("b.add", "b.sub", 25), ("=5", "=6", 36), ("= 3", "= 4", 45), ("b.mul", "b.add", 18)]
)
@pytest.mark.parametrize("has_file", [True, False])
def test_an_edit_to_anything_behind_an_intrinsic_counts(old, new, answer, has_file, tmp_path, monkeypatch):
    monkeypatch.setenv("HORNBEAM_CACHE_DIR", str(tmp_path))

    def result(*edit):
        sources._module_digest.cache_clear()
        for name, text in (("widths", WIDTHS), ("operations", OPERATIONS)):
            module = importlib.util.module_from_spec(importlib.util.spec_from_loader(name, None))
            monkeypatch.setitem(sys.modules, name, module)
            if has_file:
                module.__file__ = str(tmp_path / f"{name}.py")
                (tmp_path / f"{name}.py").write_text(text.replace(*edit))
            exec(text.replace(*edit), vars(module))
        return Kernel(module.entry, Job)(Job(), 10)

    assert [result("", ""), result(old, new)] == [35, answer]


def test_the_module_of_an_intrinsic_is_hashed_whole(monkeypatch, tmp_path):
    from hornbeam.predict.shap import credit

    def key():
        sources._module_digest.cache_clear()
        return fingerprint(lambda job, _, __: add_products(0, job, job, job), Job, "")

    add_products = credit.add_products
    before = key()
    (tmp_path / "edited.py").write_text("# another source")
    with monkeypatch.context() as patch:
        patch.setattr(credit, "__file__", str(tmp_path / "edited.py"))
        assert key() != before
    assert key() == before


def test_numbas_release_counts(monkeypatch, tmp_path):
    before = loader._tools.__wrapped__()
    (tmp_path / "_version.py").write_text("version = 'another'")
    monkeypatch.setattr(loader, "find_spec", lambda _: SimpleNamespace(origin=tmp_path / "__init__.py"))
    assert loader._tools.__wrapped__() != before
