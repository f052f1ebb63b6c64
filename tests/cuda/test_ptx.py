"""Every GPU kernel compiles, to code that rounds as a CPU does."""

import importlib
import re
from pathlib import Path

import pytest

import hornbeam
from hornbeam.binning.cuda_page import STRIP_WIDTHS
from hornbeam.cuda.kernel import CudaKernel
from hornbeam.objectives import OBJECTIVES, survival
from hornbeam.objectives.base import Objective
from hornbeam.objectives.cuda_gradients import gradient_kernel_of
from hornbeam.tree.cuda.accumulate import strip_kernel

SOURCE = Path(hornbeam.__file__).parent


def every_kernel():
    paths = (path.relative_to(SOURCE.parent).with_suffix("") for path in sorted(SOURCE.rglob("*.py")))
    modules = [importlib.import_module(".".join(path.parts)) for path in paths if "cuda" in str(path)]
    found = {
        name: each for module in modules for name, each in vars(module).items() if type(each) is CudaKernel
    }
    found |= {f"strips of {width}": strip_kernel(width) for width in STRIP_WIDTHS}
    losses = {name: kind.derivatives for name, kind in OBJECTIVES.items() if is_row_wise(kind)}
    losses |= {name: survival._gradients_of(name) for name in ("normal", "logistic", "extreme")}
    return found | {name: gradient_kernel_of(derivatives) for name, derivatives in losses.items()}


def is_row_wise(kind):
    return kind.compute is Objective.compute and hasattr(kind, "derivatives")


KERNELS = every_kernel()


@pytest.mark.parametrize("name", KERNELS)
def test_it_compiles_with_exact_rounding(name):
    symbol, ptx = KERNELS[name].ptx()
    assert f".entry {symbol}(" in ptx.decode()
    # The driver may fuse a multiplication with an addition unless each states its rounding.
    loose = r"\b(?:fma|mad)\.\S*f(?:32|64)|\b(?:add|sub|mul|div)\.f(?:32|64)|\.approx|\.ftz|\.extern \.func"
    assert not re.findall(loose, ptx.decode())
