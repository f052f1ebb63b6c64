"""Compiles every kernel ahead of its first use."""

import gc
import pkgutil
import sys
from collections.abc import Callable, Iterable
from importlib import import_module
from itertools import product
from types import ModuleType

from hornbeam.jit.kernel import Kernel

# These hold no kernel, and importing them would load Numba or an optional library.
WITHOUT_KERNELS = {"__main__", "cli", "dask", "numba_backend", "plotting", "reporting", "tabular"}


def warmup(levels: str | Iterable[str] = (), progress: Callable[[int, int], object] | None = None) -> int:
    """Fills the cache with every kernel that the installation lacks, so that no later run waits for one.

    Parameters
    ----------
    levels
        The instruction-set levels to compile for, such as "x86-64-v3" and "x86-64-v4". This processor need not have
        them. By default, the one that this machine uses.
    progress
        `progress(done, total)` is called after each kernel.

    Returns
    -------
    The number of kernels that are ready, over all the levels.
    """
    from hornbeam.jit import cache, loader, shipped, target

    names = [levels] if isinstance(levels, str) else dict.fromkeys(levels)
    targets = [target.level_target(target.host_system(), name) for name in names] or [target.host_target()]
    wanted = list(product(targets, all_kernels()))
    if not all(shipped.find(kernel.function, kernel.job_type, each) for each, kernel in wanted):
        cache.require_writable()
    for done, (each, kernel) in enumerate(wanted, 1):
        loader.object_file(kernel.function, kernel.job_type, each)
        if progress:
            progress(done, len(wanted))
    return len(wanted)


def all_kernels() -> list[Kernel]:
    """Every kernel. The garbage collector finds them, whether in a module, class, table or closure."""
    _import_all(sys.modules["hornbeam"])
    _make_kernels_that_parameters_choose()
    kernels = [each for each in gc.get_objects() if type(each) is Kernel]
    return [each for each in kernels if each.function.__module__.startswith("hornbeam.")]


def _make_kernels_that_parameters_choose() -> None:
    from hornbeam.metrics.survival import aft_loss_of
    from hornbeam.objectives.ranking import kernel_for
    from hornbeam.objectives.survival import aft_gradients_of

    for distribution in ("normal", "logistic", "extreme"):
        aft_loss_of(distribution)
        aft_gradients_of(distribution)
    for drawn, unbiased in product((False, True), repeat=2):
        kernel_for(drawn, unbiased)


def _import_all(package: ModuleType) -> None:
    for found in pkgutil.iter_modules(package.__path__):
        if found.name in WITHOUT_KERNELS:
            continue
        try:
            module = import_module(f"{package.__name__}.{found.name}")
        except ModuleNotFoundError as error:
            if (error.name or "").startswith("hornbeam"):
                raise
            continue  # it serves an optional library that is not installed
        if found.ispkg:
            _import_all(module)
