"""Times one trial in a process of its own. Memory is read from /proc, so this needs Linux."""

import contextlib
import ctypes
import gc
import multiprocessing
import os
import re
import signal
import time
import traceback
import warnings
from dataclasses import replace
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from benchmarks.race import OURS, THREADS, Bench, Trial, Unsupported, Work
from benchmarks.results import Entry
from hornbeam import forget_pages

MOST_REPEATS = 5
PATIENCE_IN_SET_UP = 600

# Each trial is forked from a server that has imported the libraries but never run them, which saves
# a second or two a trial.
_processes = multiprocessing.get_context("forkserver")
preload = _processes.set_forkserver_preload


def measure(work: Work, bench: Bench, library: str, cap: float) -> Entry:
    entry, compiled = _attempt(work, bench, library, cap)
    return _attempt(work, bench, library, cap)[0] if compiled else entry


def _attempt(work: Work, bench: Bench, library: str, cap: float) -> tuple[Entry, bool]:
    """Also says whether the timed run compiled a kernel that the smaller warm-up did not need."""
    ours, theirs = _processes.Pipe(duplex=False)
    process = _processes.Process(target=_contest, args=(work, bench, library, theirs))
    process.start()
    assert process.pid
    theirs.close()
    try:
        patience = PATIENCE_IN_SET_UP
        while ours.poll(patience):
            stage, message = ours.recv()
            if stage == "done":
                return message
            patience = cap if stage == "timing" else PATIENCE_IN_SET_UP
        if patience == cap:
            return Entry(seconds=cap, capped=True), False
        return Entry(failed="stalled outside the timed run"), False
    except EOFError:
        process.join()
        return Entry(failed=f"the process died with code {process.exitcode}"), False
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)  # the trial's own group, with any command it started
        process.join()


def _contest(work: Work, bench: Bench, library: str, pipe: Connection) -> None:
    from threadpoolctl import threadpool_limits

    os.setsid()
    gc.freeze()  # collecting the preloaded libraries' objects would copy their pages, at the trial's cost
    warnings.simplefilter("ignore")
    try:
        with threadpool_limits(getattr(work, "threads", THREADS)):
            trial = work.trial(bench, library)
            outcome = _time(replace(trial, patience=0) if bench.quick else trial, library, pipe)
    except Unsupported as reason:
        outcome = Entry(unsupported=str(reason)), False
    except Exception as error:
        traceback.print_exc(limit=-3)
        outcome = Entry(failed=type(error).__name__), False
    pipe.send(("done", outcome))


def _time(trial: Trial, library: str, pipe: Connection) -> tuple[Entry, bool]:
    (trial.warm_up or trial.run)()
    forget_pages()
    kernels, baseline = _cached_kernels(), _reset_peak()
    pipe.send(("timing", None))
    first, result = _timed(trial)
    peak = _status_mb("VmHWM") - baseline
    pipe.send(("timed", None))
    compiled = library == OURS and _cached_kernels() != kernels
    times = [first]
    while len(times) < MOST_REPEATS and sum(times) < trial.patience:
        times.append(_timed(trial)[0])
    entry = Entry(
        seconds=min(times) / trial.calls,
        calls=trial.calls,
        peak_mb=max(peak, 0) if trial.in_process else None,
        figures={name: float(value) for name, value in trial.judge(result).items()},
    )
    return entry, compiled


def _timed(trial: Trial) -> tuple[float, Any]:
    forget_pages()  # or a repeat would skip its ingest
    start = time.perf_counter()
    result = trial.run()
    return trial.estimate(result) if trial.estimate else time.perf_counter() - start, result


def _cached_kernels() -> set[Path]:
    from hornbeam.jit import cache

    return set(cache.directory().glob("*"))


def _reset_peak() -> float:
    """Free memory goes back to the system first, or the trial could reuse it unseen."""
    import pyarrow

    gc.collect()
    pyarrow.default_memory_pool().release_unused()
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    return _status_mb("VmRSS")


def _status_mb(name: str) -> float:
    (kibibytes,) = re.findall(rf"{name}:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kibibytes) * 1024 / 1e6
