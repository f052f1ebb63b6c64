"""A GPU, through NVIDIA's driver. All work goes to one stream, so it runs in the order that it was asked for."""

import ctypes
import gc
from functools import cache
from typing import Any

from hornbeam.errors import XGBoostError

STREAM = 0


class NoGpuError(Exception):
    """No GPU can be used. The message says why."""


@cache
def _driver() -> Any:
    try:
        from cuda.bindings import driver
    except ImportError:
        raise NoGpuError("the `cuda` extra is not installed") from None
    try:
        (status,) = driver.cuInit(0)
    except RuntimeError:
        raise NoGpuError("NVIDIA's driver is not installed") from None
    if status:
        raise NoGpuError(f"NVIDIA's driver finds no usable GPU ({status.name})")
    return driver


def _call(name: str, *arguments: Any) -> Any:
    """Calls the driver, and returns the first of its results."""
    status, *results = getattr(_driver(), name)(*arguments)
    _check(name, status)
    return results[0] if results else None


def _check(name: str, status: Any) -> None:
    if status:
        forked = status.name == "CUDA_ERROR_NOT_INITIALIZED"
        advice = " A forked process cannot use its parent's GPU: start it with `spawn`." if forked else ""
        raise XGBoostError(f"The GPU failed in {name} with {status.name}.{advice}")


class Gpu:
    """One card. Addresses are plain integers, on the host and on the device alike."""

    def __init__(self, ordinal: int) -> None:
        from hornbeam.jit.target import OLDEST_GPU

        device = _call("cuDeviceGet", ordinal)

        def attribute(name: str) -> int:
            key = getattr(_driver().CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
            return _call("cuDeviceGetAttribute", key, device)

        self.name = _call("cuDeviceGetName", 128, device).partition(b"\0")[0].decode()
        if 10 * attribute("COMPUTE_CAPABILITY_MAJOR") + attribute("COMPUTE_CAPABILITY_MINOR") < OLDEST_GPU:
            raise NoGpuError(f"the {self.name} is older than compute capability {OLDEST_GPU / 10}")
        self.n_processors = attribute("MULTIPROCESSOR_COUNT")
        self.n_threads = self.n_processors * attribute("MAX_THREADS_PER_MULTIPROCESSOR")  # that run at once
        self.shared_bytes = attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN")
        self._context = _call("cuDevicePrimaryCtxRetain", device)

    def _call(self, name: str, *arguments: Any) -> Any:
        _call("cuCtxSetCurrent", self._context)  # each thread has its own current card
        return _call(name, *arguments)

    def free_bytes(self) -> int:
        return self._call("cuMemGetInfo")

    def allocate(self, n_bytes: int) -> int:
        address = self._allocate(n_bytes)
        if address is None:
            gc.collect()  # earlier fits' arrays may be waiting in cycles of references
            address = self._allocate(n_bytes)
        if address is None:
            raise XGBoostError(
                f"The {self.name} is out of memory: {n_bytes / 2**20:,.0f} MiB more are needed, and "
                f"{self.free_bytes() / 2**20:,.0f} MiB are free. Use fewer rows or columns, or `device`=cpu."
            )
        return address

    def _allocate(self, n_bytes: int) -> int | None:
        _call("cuCtxSetCurrent", self._context)
        status, address = _driver().cuMemAlloc(n_bytes)
        if status.name == "CUDA_ERROR_OUT_OF_MEMORY":
            return None
        _check("cuMemAlloc", status)
        return int(address)

    def free(self, address: int) -> None:
        """Waits for the work that is under way, and frees the memory. It runs in finalisers, so it never raises."""
        _driver().cuMemFree(address)

    def upload(self, target: int, source: int, n_bytes: int) -> None:
        """Copies from the host. The driver has read ordinary memory by the time that this returns."""
        self._call("cuMemcpyHtoDAsync", target, source, n_bytes, STREAM)

    def download(self, target: int, source: int, n_bytes: int) -> None:
        """Waits for the work that is under way, and copies to the host."""
        self._call("cuMemcpyDtoH", target, source, n_bytes)

    def clear(self, address: int, n_bytes: int) -> None:
        self._call("cuMemsetD8Async", address, 0, n_bytes, STREAM)

    def load(self, kernel: Any) -> Any:
        """A `CudaKernel` as a function on this card, which may use all the shared memory that a block can have."""
        name, ptx = kernel.ptx()
        function = self._call(
            "cuModuleGetFunction", self._call("cuModuleLoadData", ptx + b"\0"), name.encode()
        )
        limit = _driver().CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        self._call("cuFuncSetAttribute", function, limit, self.shared_bytes)
        return function

    def launch(self, function: Any, job: int, n_blocks: int, n_threads: int, shared_bytes: int) -> None:
        shape, arguments = (n_blocks, 1, 1, n_threads, 1, 1), ((job,), (ctypes.c_void_p,))
        self._call("cuLaunchKernel", function, *shape, shared_bytes, STREAM, arguments, 0)


@cache
def _gpu(ordinal: int) -> Gpu:
    return Gpu(ordinal)


@cache
def _count() -> int:
    return _call("cuDeviceGetCount")


def open_gpu(device: str) -> Gpu:
    """The GPU that a `device` such as "cuda:1" names. Raises NoGpuError if there is none to be had."""
    ordinal = int(device.partition(":")[2] or 0)
    if ordinal >= _count():
        raise NoGpuError(f"there is no {device} among this machine's {_count()} GPU(s)")
    return _gpu(ordinal)


def gpu_for(device: str) -> Gpu | None:
    """The GPU that work for this `device` runs on, or None if it runs on the CPU."""
    try:
        return None if device == "cpu" else open_gpu(device)
    except NoGpuError:
        return None
