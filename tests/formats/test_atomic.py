"""Replacing a file that Windows holds open."""

import errno
import os
from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from hornbeam.formats import atomic


@pytest.mark.parametrize("n_refusals", [3, 10**9])
def test_a_refused_replacement_is_tried_again_and_never_loses_the_new_file(n_refusals, tmp_path, monkeypatch):
    target, refusals, replace = tmp_path / "model.json", iter(range(n_refusals)), os.replace
    target.write_bytes(b"old")

    def refuse_at_first(*paths):
        if next(refusals, None) is not None:
            raise PermissionError(errno.EACCES, "Access is denied")
        replace(*paths)

    monkeypatch.setattr(atomic, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(atomic, "PATIENCE", 5 if n_refusals == 3 else 0.05)
    monkeypatch.setattr(os, "replace", refuse_at_first)
    outcome = (
        nullcontext() if n_refusals == 3 else pytest.raises(PermissionError, match="The new file is kept as")
    )
    with outcome, atomic.atomic_writer(target) as file:
        file.write(b"new")
    assert {path.read_bytes() for path in tmp_path.iterdir()} == (
        {b"new"} if n_refusals == 3 else {b"old", b"new"}
    )
