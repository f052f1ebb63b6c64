"""Kernels for a GPU, and the copies of their jobs that it reads.

A job is a `Struct`, as on the CPU. An array that changes, on either side, must be a `DeviceArray`. A NumPy array is
copied when a job first holds it, and the kernels then see that copy. Numbers may change between launches.
"""

import threading
from collections.abc import Callable
from functools import cache
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from hornbeam.cuda.arrays import copy_in, empty, uploaded
from hornbeam.cuda.driver import Gpu
from hornbeam.jit.arrays import Array, Of
from hornbeam.jit.struct import Counter, Struct
from hornbeam.numerics.integers import ceil_div

BLOCK_THREADS = 256


class CudaKernel:
    """A compiled `function(job: SomeStruct) -> None`, which every thread of every block runs.

    It must give the same result with any number of threads in a block, so its loops take their steps from `intrinsics`.
    """

    def __init__(
        self,
        function: Callable[..., None],
        n_threads: int = BLOCK_THREADS,
        job_type: type[Struct] | None = None,
    ) -> None:
        self.function, self.n_threads = function, n_threads
        self.job_type: type[Struct] = job_type or next(iter(function.__annotations__.values()))
        self._loaded: dict[Gpu, Any] = {}

    def ptx(self) -> tuple[str, bytes]:
        """Its name and its code."""
        from hornbeam.jit.loader import load_ptx

        return load_ptx(self.function, self.job_type, self.n_threads)

    def run(self, gpu: Gpu, job: Struct, n_blocks: int, shared_bytes: int = 0) -> None:
        """Starts the kernel, and returns without waiting for it."""
        if gpu not in self._loaded:
            self._loaded[gpu] = gpu.load(self)
        if n_blocks:
            with _lock:
                gpu.launch(self._loaded[gpu], _send(gpu, job), n_blocks, self.n_threads, shared_bytes)

    def run_over(self, gpu: Gpu, job: Struct, n_items: int) -> None:
        """Runs it with a thread for each item, or with as many as the GPU holds at once."""
        self.run(gpu, job, ceil_div(min(n_items, gpu.n_threads), self.n_threads))


def cuda_kernel(function: Callable[..., None]) -> CudaKernel:
    """An entry point from Python into code that runs on a GPU."""
    return CudaKernel(function)


def in_blocks_of(n_threads: int) -> Callable[[Callable[..., None]], CudaKernel]:
    """Like `cuda_kernel`, for blocks of another size."""
    return lambda function: CudaKernel(function, n_threads)


class _Copy:
    """A struct's words on the device, with device addresses in place of the host's."""

    def __init__(self, gpu: Gpu, n_words: int) -> None:
        self.memory = empty(gpu, max(n_words, 1), np.int64)
        self.words: bytes | None = None  # the host's, when they were last sent
        self.arrays: dict[str, tuple[Array, Any]] = {}  # each NumPy array, with its copy
        self.members: list[Struct] = []


_lock = threading.RLock()  # threads may share a struct, such as a page


@cache
def _copies(gpu: Gpu) -> WeakKeyDictionary[Struct, _Copy]:
    return WeakKeyDictionary()


@cache
def _blank(kind: Any) -> Struct:
    return kind()


def _send(gpu: Gpu, struct: Struct) -> int:
    """Brings the device's copy of a struct and of its members up to date, and returns its address."""
    words, copies = bytes(struct), _copies(gpu)
    copy = copies.get(struct) or copies.setdefault(struct, _Copy(gpu, len(words) // 8))
    if words == copy.words:
        for member in copy.members:
            _send(gpu, member)
        return copy.memory.address

    relocated, copy.members = np.frombuffer(bytearray(words), np.int64), []
    for name, (word, kind) in struct.fields.items():
        value = vars(struct).get(name)
        if type(kind) is Of and isinstance(value, np.ndarray):
            if name not in copy.arrays or copy.arrays[name][0] is not value:
                copy.arrays[name] = value, uploaded(gpu, value)
            relocated[word] = copy.arrays[name][1].address
        elif kind not in (int, float, bool, Counter) and type(kind) is not Of:
            copy.members.append(value or _blank(kind))
            relocated[word] = _send(gpu, copy.members[-1])
    copy_in(copy.memory, relocated)
    copy.words = words
    return copy.memory.address
