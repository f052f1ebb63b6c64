"""Arrays in a GPU's memory."""

import math
import weakref
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from hornbeam.cuda.driver import Gpu
from hornbeam.jit.arrays import Array
from hornbeam.jit.struct import Struct, address_of

SLACK = 128  # bytes after each array, which a wide load may run into

# A `DeviceArray` stands wherever a `Struct` declares a NumPy array, which no annotation can say.
OnDevice = Any


class DeviceArray:
    """A contiguous array on the device. `np.asarray` copies it to the host."""

    flags = SimpleNamespace(c_contiguous=True)

    def __init__(self, gpu: Gpu, address: int, shape: tuple[int, ...], dtype: DTypeLike, base: Any) -> None:
        self.gpu, self.address, self.shape, self.dtype, self.base = gpu, address, shape, np.dtype(dtype), base
        self.nbytes = math.prod(shape) * self.dtype.itemsize

    @property
    def ctypes(self) -> SimpleNamespace:
        """Its address, where a `Struct` looks for that of a NumPy array."""
        return SimpleNamespace(data=self.address)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, part: slice) -> OnDevice:
        """A range along the first axis, which shares this array's memory."""
        start, stop, _ = part.indices(len(self))
        offset = start * math.prod(self.shape[1:]) * self.dtype.itemsize
        return DeviceArray(self.gpu, self.address + offset, (stop - start, *self.shape[1:]), self.dtype, self)

    def view(self, dtype: DTypeLike) -> OnDevice:
        """The same memory as one row of another type."""
        return DeviceArray(self.gpu, self.address, (self.nbytes // np.dtype(dtype).itemsize,), dtype, self)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return copy_out(self, np.empty(self.shape, self.dtype))


def copy_in(target: OnDevice, values: Array, start: int = 0) -> None:
    """Copies values from the host, to item `start` of the target's first axis and on."""
    values = np.ascontiguousarray(values, target.dtype)
    if values.shape[1:] != target.shape[1:] or start + len(values) > len(target):
        raise ValueError(f"values of shape {values.shape} do not fit {target.shape} from {start} on")
    if values.size:
        offset = start * (values.nbytes // len(values))
        target.gpu.upload(target.address + offset, address_of(values), values.nbytes)


def copy_out(source: OnDevice, out: Array) -> Array:
    """Fills the host's contiguous `out` from the source's first items, and returns it."""
    if out.dtype != source.dtype or out.nbytes > source.nbytes or not out.flags.c_contiguous:
        raise ValueError(f"an array of shape {source.shape} cannot fill one of {out.shape}")
    if out.size:
        source.gpu.download(address_of(out), source.address, out.nbytes)
    return out


def fill_zero(array: OnDevice) -> None:
    if array.nbytes:
        array.gpu.clear(array.address, array.nbytes)


def empty(gpu: Gpu, shape: int | tuple[int, ...], dtype: DTypeLike) -> OnDevice:
    """A new array, whose memory is freed once nothing refers to it."""
    array = DeviceArray(gpu, 0, tuple(map(int, np.atleast_1d(shape))), dtype, None)
    array.address = gpu.allocate(array.nbytes + SLACK)
    weakref.finalize(array, gpu.free, array.address).atexit = False
    return array


def zeros(gpu: Gpu, shape: int | tuple[int, ...], dtype: DTypeLike) -> OnDevice:
    array = empty(gpu, shape, dtype)
    fill_zero(array)
    return array


def uploaded(gpu: Gpu, values: Array) -> OnDevice:
    array = empty(gpu, values.shape, values.dtype)
    copy_in(array, values)
    return array


def twin[Kind: Struct](struct: Struct, kind: type[Kind], **changes: Any) -> Kind:
    """A new struct of this kind, with the values that `struct` has for its fields, except for the `changes`."""
    result = kind.__new__(kind)
    shared = {name: getattr(struct, name) for name in kind.fields if hasattr(struct, name)}
    Struct.__init__(result, **shared | changes)
    return result


def zeros_like(gpu: Gpu, struct: Struct, *names: str) -> dict[str, OnDevice]:
    """Zeros on the device in the shape of each of the struct's arrays that is named."""
    return {name: zeros(gpu, getattr(struct, name).shape, getattr(struct, name).dtype) for name in names}
