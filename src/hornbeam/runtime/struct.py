"""Named arrays and numbers that Python and kernels share, so that a kernel call passes one pointer."""

import ctypes
from typing import Annotated, Any, ClassVar, NamedTuple, get_args, get_origin

import numpy as np

from hornbeam.runtime.arrays import Array, Of

# An integer field that kernels may assign to. They take every other field to be constant during a call.
Counter = Annotated[int, "counter"]


class Field(NamedTuple):
    word: int  # where it starts, in 8-byte words
    kind: Any  # int, float, bool, Counter, an `Of` or a Struct class


def address_of(array: Array) -> int:
    try:
        return ctypes.addressof(ctypes.c_char.from_buffer(array))  # three times as fast as `array.ctypes`
    except (TypeError, ValueError):  # read-only, strided or empty
        return array.ctypes.data


class _Number:
    def __init__(self, word: int, view: str) -> None:
        self.word, self.view = word, view

    def __get__(self, struct: "Struct", owner: type) -> Any:
        return self if struct is None else struct.__dict__[self.view][self.word]

    def __set__(self, struct: "Struct", value: Any) -> None:
        struct.__dict__[self.view][self.word] = bool(value) if isinstance(value, np.bool_) else value


class _Reference:
    """With no `__get__`, reading finds the object in the instance's dictionary, which keeps it alive."""

    def __init__(self, name: str, field: Field) -> None:
        self.name, self.word, self.kind = name, field.word, field.kind

    def __set__(self, struct: "Struct", value: Any) -> None:
        words, kind = struct._ints, self.kind
        if type(kind) is Of:
            if value.dtype != kind.dtype or value.ndim != kind.ndim or not value.flags.c_contiguous:
                raise TypeError(f"{type(struct).__name__}.{self.name} takes a contiguous array {kind}")
            words[self.word] = address_of(value)
            word = self.word
            for length in value.shape:
                word += 1
                words[word] = length
        elif isinstance(value, kind):
            words[self.word] = value.address
        else:
            raise TypeError(f"{type(struct).__name__}.{self.name} takes a {kind.__name__}")
        struct.__dict__[self.name] = value


class Struct:
    """Declare fields by annotation: `int`, `float`, `bool`, `Counter`, another Struct, or a type from `arrays`.

    An unset number is zero and an unset array has length zero. A subclass appends fields, so it can stand
    wherever its base is expected.
    """

    fields: ClassVar[dict[str, Field]] = {}
    _size: ClassVar[int] = 0  # in words
    _blank: ClassVar[Any] = (ctypes.c_int64 * 0)()

    def __init_subclass__(cls) -> None:
        cls.fields = dict(cls.fields)
        for name, kind in cls.__annotations__.items():
            if get_origin(kind) is Annotated and kind != Counter:
                of = get_args(kind)[1]
                kind = Of(np.dtype(of.dtype), of.ndim)
            field = cls.fields[name] = Field(cls._size, kind)
            cls._size += 1 + (kind.ndim if type(kind) is Of else 0)
            if type(kind) is not Of and kind in (int, bool, float, Counter):
                setattr(cls, name, _Number(field.word, "_floats" if kind is float else "_ints"))
            else:
                setattr(cls, name, _Reference(name, field))
        # A Struct field that is unset points at a blank one, so LLVM may always load through it early.
        words = [0] * cls._size
        for word, kind in cls.fields.values():
            if isinstance(kind, type) and issubclass(kind, Struct):
                words[word] = ctypes.addressof(kind._blank)
        cls._blank = (ctypes.c_int64 * cls._size)(*words)

    def __init__(self, **values: Any) -> None:
        memory = memoryview(bytearray(self._blank))
        self._ints, self._floats = memory.cast("q"), memory.cast("d")
        self.address = ctypes.addressof(ctypes.c_char.from_buffer(memory))
        self.set_fields(**values)

    def set_fields(self, **values: Any) -> None:
        for name, value in values.items():
            if name not in self.fields:
                raise TypeError(f"{type(self).__name__} has no field {name!r}")
            setattr(self, name, value)
