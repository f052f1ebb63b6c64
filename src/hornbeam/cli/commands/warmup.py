"""`hornbeam warmup`."""

import gc
import pkgutil
import time
from importlib import import_module
from itertools import product
from tempfile import TemporaryFile
from types import ModuleType
from typing import Annotated, Any

import numpy as np
from typer import Option

import hornbeam
from hornbeam.cli.options import AsJson
from hornbeam.cli.terminal import Report, progress
from hornbeam.cuda.kernel import CudaKernel
from hornbeam.errors import XGBoostError
from hornbeam.jit import cache
from hornbeam.jit.kernel import Kernel
from hornbeam.objectives.rows import TileKernel
from hornbeam.tabular.messages import counted

# These hold no kernel, and importing them would load Numba or an optional library.
_SKIPPED = {"__main__", "cli", "dask", "plotting", "numba_backend"}


def warmup(
    *,
    cuda: Annotated[bool, Option("--cuda", help="Also those for a GPU, which need not be present.")] = False,
    as_json: AsJson = False,
) -> None:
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
        kernels: list[Kernel | CudaKernel] = [*all_kernels(), *(all_cuda_kernels() if cuda else ())]
    with progress("Compiling", len(kernels)) as update:
        for done, kernel in enumerate(kernels):
            update(done, f"{done} of {len(kernels)}")
            _ = kernel.address if isinstance(kernel, Kernel) else kernel.ptx()
    seconds, report = time.perf_counter() - started, Report(as_json)
    text = f"{counted(len(kernels), 'kernel')}, in {seconds:.1f} s"
    report.line("Ready", text, kernels=len(kernels), seconds=round(seconds, 3))
    report.line("Cache", str(folder), cache=str(folder))
    report.finish()


def all_kernels() -> list[Kernel]:
    """Every kernel for the CPU."""
    _import_all(hornbeam)
    _make_kernels_that_parameters_choose()
    return _instances(Kernel)


def all_cuda_kernels() -> list[CudaKernel]:
    """Every kernel for a GPU."""
    from hornbeam.binning.cuda_page import STRIP_WIDTHS
    from hornbeam.objectives.cuda_gradients import gradient_kernel_of
    from hornbeam.tree.cuda.accumulate import strip_kernel

    for kernel in all_kernels():
        if isinstance(kernel, TileKernel):
            gradient_kernel_of(kernel)
    for width in STRIP_WIDTHS:
        strip_kernel(width)
    return _instances(CudaKernel)


def _instances(kind: type) -> list[Any]:
    """The garbage collector finds our kernels of a kind, whether in a module, class, table or closure."""
    kernels = [each for each in gc.get_objects() if issubclass(type(each), kind)]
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
