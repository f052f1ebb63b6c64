"""Named arrays and numbers that Python and kernels share, so that a kernel call passes one pointer."""

import ctypes
from difflib import get_close_matches
from types import FunctionType
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, NamedTuple, get_args, get_origin

import numpy as np
from numpy import bool_  # looking it up in `np` would slow every assignment

from hornbeam.jit.arrays import Array, Of

FAILED = -(2**63)  # what a kernel returns when Numba's bounds checking stops it

# An integer field that kernels may assign to. They take every other field to be constant during a call.
Counter = Annotated[int, "counter"]


class Field(NamedTuple):
    word: int  # where it starts, in 8-byte words
    kind: Any  # int, float, bool, Counter, an `Of` or a Struct class


def address_of(array: Array) -> int:
    try:
        return ctypes.addressof(ctypes.c_char.from_buffer(array))  # three times as fast as `array.ctypes`
    except TypeError, ValueError:  # read-only, strided or empty
        return array.ctypes.data


class _Number:
    """Reads a number from the struct's memory, where a kernel may have changed it."""

    def __init__(self, word: int, view: str) -> None:
        self.word, self.view = word, view

    def __get__(self, struct: "Struct", owner: type) -> Any:
        return self if struct is None else struct.__dict__[self.view][self.word]


class Struct:
    """A kernel's argument. Annotate fields as `int`, `float`, `bool`, `Counter`, a Struct, or a type from `arrays`.

    An unset number is zero and an unset array is empty. A subclass appends fields, so it can stand wherever
    its base is expected. Its own methods may keep further attributes, for Python alone. Setting any other
    name raises AttributeError.
    """

    address: int  # of the memory that kernels read
    fields: ClassVar[dict[str, Field]] = {}
    _size: ClassVar[int] = 0  # in words
    _blank: ClassVar[Any] = (ctypes.c_int64 * 0)()
    # By attribute: the view of memory that holds a number, else None; its word; its kind, if it is a field.
    _places: ClassVar[dict[str, tuple[str | None, int, Any]]] = {}

    def __init_subclass__(cls) -> None:
        cls.fields, cls._places = dict(cls.fields), dict(cls._places)
        for name, kind in cls.__annotations__.items():
            if get_origin(kind) is Annotated and kind != Counter:
                of = get_args(kind)[1]
                kind = Of(np.dtype(of.dtype), of.ndim)
            word, view = cls._size, None
            cls._size += 1
            if type(kind) is Of:
                cls._size += kind.ndim
                setattr(cls, name, np.empty((0,) * kind.ndim, kind.dtype))  # until an instance has its own
            elif kind in (int, bool, float, Counter):
                view = "_floats" if kind is float else "_ints"
                setattr(cls, name, _Number(word, view))
            cls.fields[name], cls._places[name] = Field(word, kind), (view, word, kind)
        # A Struct field that is unset points at a blank one, so LLVM may always load through it early.
        words = [0] * cls._size
        for word, kind in cls.fields.values():
            if isinstance(kind, type) and issubclass(kind, Struct):
                words[word] = ctypes.addressof(kind._blank)  # noqa: SLF001 (it is a Struct too)
        cls._blank = (ctypes.c_int64 * cls._size)(*words)

    def __init__(self, **values: Any) -> None:
        memory, own = memoryview(bytearray(self._blank)), self.__dict__
        own["_ints"], own["_floats"] = memory.cast("q"), memory.cast("d")
        own["address"] = ctypes.addressof(ctypes.c_char.from_buffer(memory))
        self.set_fields(**values)

    def set_fields(self, **values: Any) -> None:
        for name, value in values.items():
            if name not in self.fields:
                raise TypeError(f"{type(self).__name__} has no field {name!r}")
            self._set(name, value)

    def _set(self, name: str, value: Any) -> None:
        """Writes a field into the shared memory. The instance's dictionary keeps arrays and structs alive."""
        view, word, kind = self._places.get(name) or self._admit(name)
        own = self.__dict__
        if view:
            own[view][word] = bool(value) if type(value) is bool_ else value
            return
        if type(kind) is Of:
            shape = value.shape
            if value.dtype != kind.dtype or len(shape) != kind.ndim or not value.flags.c_contiguous:
                raise TypeError(f"{type(self).__name__}.{name} takes a contiguous array {kind}")
            words = own["_ints"]
            words[word] = address_of(value)
            for length in shape:
                word += 1
                words[word] = length
        elif kind is not None:
            if not isinstance(value, kind):
                raise TypeError(f"{type(self).__name__}.{name} takes a {kind.__name__}")
            own["_ints"][word] = value.address
        own[name] = value

    if not TYPE_CHECKING:  # mypy would stop checking attribute names
        __setattr__ = _set

    @classmethod
    def _admit(cls, name: str) -> tuple[None, int, None]:
        """Allows an attribute that is not a field, if the class's methods use it and it is not a misspelt field."""
        methods = (each for base in cls.__mro__[:-2] for each in vars(base).values())
        used = any(isinstance(each, FunctionType) and name in each.__code__.co_names for each in methods)
        alike = [] if name.startswith("_") else get_close_matches(name, cls.fields, 1, cutoff=0.8)
        if alike or not used:
            hint = f"; did you mean {alike[0]!r}?" if alike else ""
            raise AttributeError(f"{cls.__name__} has no field {name!r}{hint}")
        cls._places[name] = None, 0, None
        return None, 0, None


class NoJob(Struct):
    """For a kernel that needs nothing but the two numbers that it is called with."""

    unused: int


NO_JOB = NoJob()
