"""Every GPU kernel compiles, to code that rounds as a CPU does."""

import re

from hornbeam.cli.commands.warmup import all_cuda_kernels

# The driver may fuse a multiplication with an addition unless each states its rounding.
INEXACT = re.compile(r"\b(?:fma|mad)\.\S*f(?:32|64)|\b(?:add|sub|mul|div)\.f(?:32|64)|\.approx|\.ftz")


def test_every_kernel_compiles_with_exact_rounding():
    compiled = {symbol: ptx.decode() for symbol, ptx in (kernel.ptx() for kernel in all_cuda_kernels())}
    names = {symbol.rpartition("_")[0] for symbol in compiled}
    assert {"add_strips", "gradients", "search", "_survey_chunk", "_traverse"} <= names
    for symbol, ptx in compiled.items():
        assert f".entry {symbol}(" in ptx
        assert ".extern .func" not in ptx, symbol
        assert not INEXACT.findall(ptx), symbol
