"""The kernel cache is optional, and starting costs no compilation. One tiny kernel stands for all."""

import os
import sys

import pytest
from support.processes import finish, run, start

# The package's own `__init__` is left out, as importing scikit-learn would take most of each test's time.
TINY = """
    import importlib.util, sys

    sys.modules["hornbeam"] = importlib.util.module_from_spec(importlib.util.find_spec("hornbeam"))
    from hornbeam.jit.kernel import inline, kernel
    from hornbeam.jit.struct import Struct

    class Job(Struct):
        start: int

    def answer(step=1):
        @inline
        def callee(value):
            return value + step

        @kernel
        def tiny(job: Job, task: int, _: int) -> int:
            return callee(job.start)

        return tiny(Job(start=41))
"""
ASK = "print(answer(), 'compiled' if 'numba' in sys.modules else 'loaded')"


def kernels_in(cache):
    return [each for each in cache.iterdir() if each.is_file()]


def test_processes_that_start_together_compile_once_and_an_edit_gets_its_own_file(tmp_path):
    cache = tmp_path / "not" / "there"
    racers = [start(TINY, ASK, HORNBEAM_CACHE_DIR=cache) for _ in range(3)]
    assert sorted(map(finish, racers)) == ["42 compiled", "42 loaded", "42 loaded"]
    assert len(kernels_in(cache)) == 1
    assert run(TINY, ASK, "print(answer(2))", HORNBEAM_CACHE_DIR=cache) == "42 loaded\n43"


def test_a_miss_is_logged(tmp_path):
    logged = "import logging; logging.basicConfig(stream=sys.stdout, level='INFO'); answer()"
    first, second = (run(TINY, logged, HORNBEAM_CACHE_DIR=tmp_path) for _ in range(2))
    assert ("Compiling the kernel tiny" in first, second) == (True, "")


def test_damaged_files_are_compiled_again_and_mended(tmp_path):
    ask = "print([answer(step) for step in range(4)], 'numba' in sys.modules)"
    run(TINY, ask, HORNBEAM_CACHE_DIR=tmp_path)
    emptied, cut, garbled, swapped = kernels_in(tmp_path)
    swapped.write_bytes(emptied.read_bytes())
    emptied.write_bytes(b"")
    cut.write_bytes(cut.read_bytes()[:200])
    garbled.write_bytes(garbled.read_bytes()[:100] + b"\xcc" * 20 + garbled.read_bytes()[120:])
    assert run(TINY, ask, HORNBEAM_CACHE_DIR=tmp_path) == "[41, 42, 43, 44] True"
    assert run(TINY, ask, HORNBEAM_CACHE_DIR=tmp_path) == "[41, 42, 43, 44] False"


def test_a_cache_that_cannot_be_written_is_done_without(tmp_path):
    (tmp_path / "file").touch()
    (tmp_path / "locked").mkdir(0o555)
    # Permissions do not stop root, but nobody can make a folder inside a file.
    again = f"import os; os.environ['HORNBEAM_CACHE_DIR'] = {str(tmp_path / 'file' / 'cache')!r}; print(answer(2))"
    assert run(TINY, ASK, again, HORNBEAM_CACHE_DIR=tmp_path / "locked") == "42 compiled\n43"


# As in a container that runs under an arbitrary uid.
HOMELESS = """
    import os, pwd

    def unknown(uid):
        raise KeyError(uid)

    pwd.getpwuid = unknown
    for name in ("HOME", "USER", "LOGNAME", "XDG_CACHE_HOME", "HORNBEAM_CACHE_DIR", "NUMBA_CACHE_DIR"):
        os.environ.pop(name, None)
    os.chdir(os.environ["FOLDER"])
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs the passwd database")
@pytest.mark.parametrize(
    "trouble",
    [
        "",
        "os.environ['HOME'] = 'relative'",
        "os.environ['HOME'] = os.devnull",
        "os.mkdir('gone'); os.chdir('gone'); os.rmdir('../gone'); os.environ['HORNBEAM_CACHE_DIR'] = 'cache'",
    ],
)
def test_a_user_with_no_usable_home_does_without_the_cache(trouble, tmp_path):
    assert run(HOMELESS, TINY, trouble, ASK, FOLDER=tmp_path) == "42 compiled"
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(sys.platform == "win32", reason="needs the passwd database")
def test_a_user_with_no_home_and_no_temporary_folder_fits_and_predicts(tmp_path):
    script = """
        import tempfile

        tempfile.tempdir = os.devnull
        import hornbeam as hb

        rows = [[0.0], [1.0]] * 10
        print(hb.XGBClassifier(n_estimators=3).fit(rows, [0, 1] * 10).predict(rows[:2]))
    """
    assert run(HOMELESS, script, FOLDER=tmp_path) == "[0 1]"


def test_a_numpy_constant_reaches_a_warm_cache(tmp_path):
    script = """
        import numpy as np

        ANSWER = np.int64({})

        @kernel
        def constant(job: Job, _: int, __: int) -> int:
            return ANSWER

        print(constant(Job()), "numba" in sys.modules)
    """
    printed = [run(TINY, script.format(value), HORNBEAM_CACHE_DIR=tmp_path) for value in (1, 2, 1)]
    assert printed == ["1 True", "2 True", "1 False"]


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_only_a_terminal_is_told_why_it_waits_and_only_once(tmp_path):
    def shown_on_a_terminal():
        reader, terminal = os.openpty()
        try:
            run(TINY, "answer(1), answer(2)", stderr=terminal, HORNBEAM_CACHE_DIR=tmp_path)
            os.write(terminal, b"end\n")
            text = b""
            while b"end" not in text:
                text += os.read(reader, 4096)
            return text.count(b"compiling")
        finally:
            os.close(reader)
            os.close(terminal)

    assert [shown_on_a_terminal(), shown_on_a_terminal()] == [1, 0]
    assert start(TINY, "answer(3)", HORNBEAM_CACHE_DIR=tmp_path).communicate() == ("", "")


def test_importing_compiles_nothing(tmp_path):
    script = "import sys, hornbeam; print({'numba', 'llvmlite.binding'} & sys.modules.keys())"
    assert run(script, HORNBEAM_CACHE_DIR=tmp_path) == "set()"
    assert not list(tmp_path.iterdir())


def test_another_dtype_or_layout_needs_no_other_kernel():
    script = """
        import numpy as np
        import hornbeam as hb
        from hornbeam.jit import loader

        x = np.random.default_rng(0).integers(0, 99, (300, 4)).astype(float)
        counts = set()
        for form in (x, x.astype("f4"), x.astype(">i2"), np.asfortranarray(x), x[::-1], np.broadcast_to(x, x.shape)):
            hb.XGBRegressor(n_estimators=2).fit(form, x[:, 0]).predict(form)
            counts.add(len(loader._addresses))
        print(len(counts))
    """
    assert run(script) == "1"
