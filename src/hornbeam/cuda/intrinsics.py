"""Operations for GPU kernels: which thread this is, the memory that a block shares, and atomic updates."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from llvmlite import ir

from hornbeam.jit.arrays import U32, Of
from hornbeam.jit.intrinsics import BYTE, INT, INT32, Builder, Span, call_llvm, imin, intrinsic, span_value
from hornbeam.jit.kernel import inline

SHARED_SPACE = 3  # LLVM's number for a block's shared memory


def _register(name: str) -> Callable[[], int]:
    @intrinsic(int)
    def read(b: Builder) -> Any:
        return b.zext(call_llvm(b, f"llvm.nvvm.read.ptx.sreg.{name}.x", INT32), INT)

    return read


thread_index, block_size, block_index, n_blocks = map(_register, ("tid", "ntid", "ctaid", "nctaid"))


@inline
def grid_thread() -> int:
    """This thread's number among those of all the blocks."""
    return block_index() * block_size() + thread_index()


@inline
def across_grid(count: int) -> Iterable[int]:
    """This thread's part of `range(count)`, which all the blocks' threads divide among them."""
    return range(grid_thread(), count, n_blocks() * block_size())


@inline
def across_block(start: int, stop: int) -> Iterable[int]:
    """This thread's part of `range(start, stop)`, which its block's threads divide among them."""
    return range(start + thread_index(), stop, block_size())


@inline
def share_of(count: int, share: int, n_shares: int) -> tuple[int, int]:
    """The start and stop of one of the equal shares of `range(count)`. Each starts where a warp's loads line up."""
    length = ((count + n_shares - 1) // n_shares + 31) & -32
    return imin(share * length, count), imin((share + 1) * length, count)


@intrinsic(None)
def barrier(b: Builder) -> None:
    """Waits for all the block's threads, whose writes to shared memory can then be read."""
    call_llvm(b, "llvm.nvvm.barrier.cta.sync.aligned.all", ir.VoidType(), INT32(0))


def _shared(dtype: Any) -> Any:
    """Makes an intrinsic that views `length` items of the block's shared memory, from a byte's `offset` on."""

    @intrinsic(Of(np.dtype(dtype)))
    def shared(b: Builder, offset: Any, length: Any) -> Any:
        memory = b.module.globals.get("block_memory")
        if memory is None:
            memory = ir.GlobalVariable(b.module, ir.ArrayType(BYTE, 0), "block_memory", SHARED_SPACE)
            memory.align = 16
        return span_value(b, b.gep(b.addrspacecast(memory, BYTE.as_pointer()), [offset]), length)

    return shared


shared_u32, shared_i64, shared_f64 = map(_shared, (np.uint32, np.int64, np.float64))


def _atomic(operation: str) -> Any:
    """Makes an intrinsic that updates an item of 4 or 8 bytes, and returns what it held. It orders nothing else."""

    @intrinsic(int)
    def update(b: Builder, array: Span, index: Any, value: Any) -> Any:
        item = ir.IntType(8 * array.item_bytes)
        return b.zext(
            b.atomic_rmw(operation, array.at(b, index, item), b.trunc(value, item), "monotonic"), INT
        )

    return update


add_to, raise_to, lower_to = map(_atomic, ("add", "max", "min"))


@inline
def add_in_halves(words: U32, low: int, high: int, value: int) -> None:
    """Adds atomically to the int64 whose halves are at `low` and `high`. Shared memory has no quick 64-bit add."""
    before = add_to(words, low, value)
    add_to(words, high, (value + before) >> 32)
