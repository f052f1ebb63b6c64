"""The decorators that mark compiled code. Nothing is compiled, or even loaded, before its first call."""

import ctypes
from collections.abc import Callable
from functools import cached_property
from typing import Any

from hornbeam.jit.struct import FAILED, Struct

_PROTOTYPE = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64)


class Kernel:
    """A compiled `function(job: SomeStruct, task: int, thread: int) -> int | None`, run without the GIL.

    The function may leave out `thread`, or both `task` and `thread`.
    Call it to run one task on this thread, or give it to `ThreadPool.run` to spread many tasks over threads.
    """

    def __init__(self, function: Callable[..., Any], job_type: type[Struct] | None = None) -> None:
        self.function = function
        self.job_type: type[Struct] = job_type or next(iter(function.__annotations__.values()))
        self.__doc__ = function.__doc__

    @cached_property
    def address(self) -> int:
        from hornbeam.jit.loader import load

        return load(self.function, self.job_type)

    @cached_property
    def native(self) -> Callable[[int, int, int], int]:
        return _PROTOTYPE(self.address)

    def __call__(self, job: Struct, task: int = 0, thread: int = 0) -> int:
        result = self.native(job.address, task, thread)
        if result == FAILED:
            raise self.failure()
        return result

    def failure(self) -> Exception:
        return IndexError(f"an index is out of bounds in kernel {self.function.__qualname__}")


def kernel(function: Callable[..., Any]) -> Kernel:
    """An entry point from Python into compiled code."""
    return Kernel(function)


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    """A function that kernels may call. It is compiled into each of them.

    Python can call it too, unless it uses an intrinsic on pairs, arrays or threads: only those on single
    numbers have Python bodies. The values are the kernel's, given float64 and int64 arguments, except that
    Python's integers never wrap and dividing by zero warns or raises.
    """
    function.__dict__["inline"] = True
    return function


def subroutine[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `inline`, but a kernel holds one copy however often it calls it: for long functions."""
    function.__dict__["inline"] = False
    return function


def unrolled(most: int) -> Callable[[Callable[[int, Any], None]], Callable[[int, Any], None]]:
    """Turns `step(i, state)` into `steps(count, state)`, which takes from 1 to `most` steps without a loop."""

    def from_step(first: int, step: Callable[[int, Any], None]) -> Callable[[int, Any], None]:
        if first == most - 1:
            return inline(lambda count, state: step(first, state))
        rest = from_step(first + 1, step)

        @inline
        def steps(count: int, state: Any) -> None:
            step(first, state)
            if count > first + 1:
                rest(count, state)

        return steps

    return lambda step: from_step(0, inline(step))


def for_each_count(most: int) -> Callable[[Callable[[int, Any], None]], Callable[[int, Any], None]]:
    """Compiles `work(count, state)` for each `count` from 1 to `most`, so that each copy takes it as a constant."""

    def from_count(first: int, work: Callable[[int, Any], None]) -> Callable[[int, Any], None]:
        rest = from_count(first + 1, work) if first < most else inline(lambda count, state: None)
        return inline(lambda count, state: work(first, state) if count == first else rest(count, state))

    return lambda work: from_count(1, inline(work))
