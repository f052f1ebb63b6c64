"""`hornbeam warmup`."""

import gc
import pkgutil
import time
from importlib import import_module
from itertools import product
from tempfile import TemporaryFile
from types import ModuleType

import numpy as np

import hornbeam
from hornbeam.cli.options import AsJson
from hornbeam.cli.terminal import Report, progress
from hornbeam.errors import XGBoostError
from hornbeam.jit import cache
from hornbeam.jit.kernel import Kernel
from hornbeam.tabular.messages import counted

# These hold no kernel for the CPU, and importing them would load Numba or an optional library.
_SKIPPED = {"__main__", "cli", "dask", "plotting", "numba_backend"}


def warmup(*, as_json: AsJson = False) -> None:
    """Compile every kernel now, so that no later run waits. For container images."""
    started, folder = time.perf_counter(), cache.directory()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=folder).close()
    except OSError as error:
        raise XGBoostError(
            f"Cannot keep kernels in {folder}: {error.strerror}. Set HORNBEAM_CACHE_DIR to a writable folder."
        ) from None
    with progress("Compiling"):
        kernels = all_kernels()
    with progress("Compiling", len(kernels)) as update:
        for done, kernel in enumerate(kernels):
            update(done, f"{done} of {len(kernels)}")
            _ = kernel.address
    seconds, report = time.perf_counter() - started, Report(as_json)
    text = f"{counted(len(kernels), 'kernel')}, in {seconds:.1f} s"
    report.line("Ready", text, kernels=len(kernels), seconds=round(seconds, 3))
    report.line("Cache", str(folder), cache=str(folder))
    report.finish()


def all_kernels() -> list[Kernel]:
    """Every kernel in the package. The garbage collector finds them, whether in a module, class, table or closure."""
    _import_all(hornbeam)
    _make_kernels_that_parameters_choose()
    kernels = [each for each in gc.get_objects() if type(each) is Kernel]
    return [each for each in kernels if each.function.__module__.startswith("hornbeam.")]


def _make_kernels_that_parameters_choose() -> None:
    """Runs tiny AFT and ranking fits, since their kernels exist only once a fit has asked for them."""
    X, y = np.arange(4.0).reshape(4, 1), np.array([1.0, 2.0, 1.0, 2.0])
    for distribution in ("normal", "logistic", "extreme"):
        matrix = hornbeam.DMatrix(X, label_lower_bound=y, label_upper_bound=y)
        params = {"objective": "survival:aft", "aft_loss_distribution": distribution}
        hornbeam.train(params, matrix, 1, evals=[(matrix, "rows")], verbose_eval=False)
    for method, unbiased in product(("topk", "mean"), (False, True)):
        pairs = {"lambdarank_pair_method": method, "lambdarank_unbiased": unbiased}
        ranking = {"objective": "rank:ndcg", **pairs}
        hornbeam.train(ranking, hornbeam.DMatrix(X, y, group=[4]), 1, verbose_eval=False)


def _import_all(package: ModuleType) -> None:
    for found in pkgutil.iter_modules(package.__path__):
        if found.name in _SKIPPED:
            continue
        try:
            module = import_module(f"{package.__name__}.{found.name}")
        except ModuleNotFoundError as error:
            if (error.name or "").startswith("hornbeam"):
                raise
            continue  # it serves an optional library that is not installed
        if found.ispkg:
            _import_all(module)
