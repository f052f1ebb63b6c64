"""The array types that a `Struct` field can have.

In Python they are C-contiguous NumPy arrays. In a kernel they are a pointer and a shape: `a[i]`, `a[i:j]`
and `len(a)` work, an index is never negative (a constant one is refused), and `a[i]` on several dimensions
gives the next one down. Loads widen to int64 or float64 and stores narrow, so all of a kernel's arithmetic
is in those two types.
"""

import contextlib
import math
import mmap
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

# Fixed-point sums of gradients and hessians. In a kernel, adding two pairs is one vector instruction.
PAIR = np.dtype([("grad", np.int64), ("hess", np.int64)])
Pair = Any
Record = Any  # an item of a structured array


class Of(NamedTuple):
    """An array annotation's element type and rank. A structured type's fields are attributes in a kernel."""

    dtype: DTypeLike
    ndim: int = 1


Array = NDArray[Any]

U8 = Annotated[Array, Of(np.uint8)]
U16 = Annotated[Array, Of(np.uint16)]
U32 = Annotated[Array, Of(np.uint32)]
I8 = Annotated[Array, Of(np.int8)]
I32 = Annotated[Array, Of(np.int32)]
I64 = Annotated[Array, Of(np.int64)]
F32 = Annotated[Array, Of(np.float32)]
F64 = Annotated[Array, Of(np.float64)]
Pairs = Annotated[Array, Of(PAIR)]

U8x2 = Annotated[Array, Of(np.uint8, 2)]
U16x2 = Annotated[Array, Of(np.uint16, 2)]
I32x2 = Annotated[Array, Of(np.int32, 2)]
I64x2 = Annotated[Array, Of(np.int64, 2)]
F32x2 = Annotated[Array, Of(np.float32, 2)]
F64x2 = Annotated[Array, Of(np.float64, 2)]
Pairsx2 = Annotated[Array, Of(PAIR, 2)]

U16x3 = Annotated[Array, Of(np.uint16, 3)]
I64x3 = Annotated[Array, Of(np.int64, 3)]
F64x3 = Annotated[Array, Of(np.float64, 3)]
Pairsx3 = Annotated[Array, Of(PAIR, 3)]

CACHE_LINE, HUGE_PAGE = 64, 1 << 21


def aligned_empty(shape: int | tuple[int, ...], dtype: DTypeLike) -> Array:
    """Like `np.empty`, but starting on a cache line and followed by one, which wide loads may run into."""
    shape, dtype = (shape,) if isinstance(shape, int) else shape, np.dtype(dtype)
    size = dtype.itemsize
    for length in shape:
        size *= int(length)
    raw = np.empty(size + 2 * CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % CACHE_LINE
    return raw[start : start + size].view(dtype).reshape(shape)


def mapped_empty(shape: tuple[int, ...], dtype: DTypeLike, sparingly: bool = False) -> Array:
    """Like `np.empty`, but the memory returns to the system once freed. `malloc` would keep it, for each thread.

    Huge pages are faster, but become resident 2 MB at a time, so an array that is used `sparingly` gets none.
    """
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = mmap.mmap(-1, size + CACHE_LINE, access=mmap.ACCESS_COPY)
    if not sparingly and size >= HUGE_PAGE and hasattr(mmap, "MADV_HUGEPAGE"):
        with contextlib.suppress(OSError):  # the system may lack them
            memory.madvise(mmap.MADV_HUGEPAGE)
    return np.ndarray(shape, dtype, memory)


def enlarged(array: Array, length: int) -> Array:
    """A copy with room for `length` items along the first axis; the new ones are zero."""
    larger = np.zeros((length, *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger
