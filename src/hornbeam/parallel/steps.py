"""Steps: pieces of work that kernels and Python can both take.

A tree on small data is some thirty steps of a few microseconds each, and going back to Python between them would
cost as much again. So a loop over steps is written as a kernel. If one of its steps needs Python, to read a disk or
to reach other workers, Python runs that same loop instead.
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

from llvmlite import ir

from hornbeam.jit.intrinsics import BYTE, INT, Builder, intrinsic
from hornbeam.jit.kernel import Kernel, kernel
from hornbeam.jit.struct import FAILED, NO_JOB, NoJob, Struct


class Step(Struct):
    """Python takes it by `run(count)`. Kernels call the one at `entry` on `job`, unless `entry` is 0."""

    entry: int
    job: int

    def __init__(self, run: Callable[[int], Any], entry: int = 0, job: Struct | None = None) -> None:
        super().__init__(entry=entry, job=job.address if job else 0)
        self.run, self.held = run, job


@intrinsic(int, python=lambda step, count=0: step.run(count) or 0)
def take(b: Builder, step: Any, count: Any = None) -> Any:
    """Takes a step, and returns its result. `count` is its number of tasks, if that varies."""
    entry, job = (b.load(b.gep(b.bitcast(step, INT.as_pointer()), [INT(word)])) for word in range(2))
    kind = ir.FunctionType(INT, [BYTE.as_pointer(), INT, INT])
    arguments = b.inttoptr(job, BYTE.as_pointer()), count or INT(0), INT(0)
    result = b.call(b.inttoptr(entry, kind.as_pointer()), arguments)
    with b.if_then(b.icmp_signed("==", result, INT(FAILED)), likely=False):
        b.ret(ir.IntType(32)(1))  # as `fail` does
    return result


def step_of(work: Kernel, job: Struct) -> Step:
    """The kernel on this job, on one thread. The job's fields that are steps must be set already."""
    members = (getattr(job, name) for name, field in job.fields.items() if field.kind is Step)
    if all(member.entry for member in members):
        return Step(partial(work, job), work.address, job)
    return in_python(partial(work.function, job))


def in_python(work: Callable[[], Any]) -> Step:
    return Step(lambda _: work())


@kernel
def _rest(_: NoJob) -> None:
    pass


class _Pair(Struct):
    first: Step
    second: Step


@kernel
def _take_both(pair: _Pair) -> int:
    take(pair.first)
    return take(pair.second)


def in_turn(*steps: Step) -> Step:
    """One step that takes these, and has the last one's result. With none, it does nothing."""
    if not steps:
        return step_of(_rest, NO_JOB)
    return reduce(lambda first, second: step_of(_take_both, _Pair(first=first, second=second)), steps)
