"""Single operations for kernels, in target-independent LLVM IR: right on any processor, fast on most.

Those on single numbers also have a Python body, so that the formulas built on them run at the prompt.
"""

import math
from collections.abc import Callable
from functools import wraps
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from llvmlite.ir import IRBuilder as Builder

from hornbeam.jit.arrays import PAIR, Of

BYTE, INT32, INT, REAL = ir.IntType(8), ir.IntType(32), ir.IntType(64), ir.DoubleType()
PAIR_VECTOR, BYTES = ir.VectorType(INT, 2), ir.VectorType(BYTE, 16)
NO_BYTE = 0x80  # in a shuffle's pattern
UNBOUNDED = 2**62


def intrinsic(
    returns: Any, python: Callable[..., Any] | None = None
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """An operation for kernels, written as `emit(builder, *llvm_values)`, which emits its LLVM IR.

    `returns` is None, `int`, `float`, `bool`, `PAIR` or an `Of`. A call from Python goes to `python`. Its
    floats come back as NumPy's, which divide by zero as a kernel's do.
    """

    def define(emit: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(emit)
        def operation(*arguments: Any) -> Any:
            if python is None:
                raise TypeError(f"The intrinsic `{emit.__name__}` works only inside a kernel.")
            value = python(*arguments)
            return None if returns is None else (np.float64 if returns is float else returns)(value)

        vars(operation).update(emit=emit, returns=returns)
        return operation

    return define


class Span(NamedTuple):
    """How an intrinsic receives a one-dimensional array."""

    address: Any
    length: Any
    item_bytes: int

    def at(self, b: Builder, index: Any, pointee: Any = BYTE) -> Any:
        return b.bitcast(b.gep(self.address, [b.mul(index, INT(self.item_bytes))]), pointee.as_pointer())


def span_value(b: Builder, address: Any, *shape: Any) -> Any:
    value = ir.LiteralStructType([BYTE.as_pointer()] + [INT] * len(shape))(ir.Undefined)
    for position, part in enumerate((address, *shape)):
        value = b.insert_value(value, part, position)
    return value


def call_llvm(b: Builder, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return b.call(b.module.globals.get(name) or ir.Function(b.module, kind, name), arguments)


def repeated(b: Builder, value: Any, count: int) -> Any:
    vector = ir.VectorType(value.type, count)(ir.Undefined)
    first = b.insert_element(vector, value, INT32(0))
    return b.shuffle_vector(first, vector, ir.VectorType(INT32, count)(None))


# Numbers


@intrinsic(PAIR)
def pair(b: Builder, grad: Any, hess: Any) -> Any:
    return b.insert_element(b.insert_element(PAIR_VECTOR(None), grad, INT32(0)), hess, INT32(1))


@intrinsic(int, python=lambda value: np.float64(value).view(np.int64))
def bits_of(b: Builder, value: Any) -> Any:
    """A float's bits as an integer. Non-negative floats order as these do, so a maximum needs no `fastmath`."""
    return b.bitcast(value, INT)


@intrinsic(float, python=lambda bits: np.uint64(int(bits) % 2**64).view(np.float64))
def from_bits(b: Builder, bits: Any) -> Any:
    return b.bitcast(bits, REAL)


@intrinsic(float, python=np.errstate(over="ignore")(lambda value: np.float32(value)))
def to_float32(b: Builder, value: Any) -> Any:
    """Rounds to the nearest float32."""
    return b.fpext(b.fptrunc(value, ir.FloatType()), REAL)


@intrinsic(float, python=lambda value: np.nan if value < 0 else math.sqrt(value))
def sqrt(b: Builder, value: Any) -> Any:
    return call_llvm(b, "llvm.sqrt.f64", REAL, value)


@intrinsic(int, python=min)
def imin(b: Builder, x: Any, y: Any) -> Any:
    return call_llvm(b, "llvm.smin.i64", INT, x, y)


@intrinsic(int, python=max)
def imax(b: Builder, x: Any, y: Any) -> Any:
    return call_llvm(b, "llvm.smax.i64", INT, x, y)


@intrinsic(float, python=lambda x, y: y if y < x else x)
def fmin(b: Builder, x: Any, y: Any) -> Any:
    """The lesser, or `x` if either is NaN."""
    return b.select(b.fcmp_ordered("<", y, x), y, x)


@intrinsic(float, python=lambda x, y: y if y > x else x)
def fmax(b: Builder, x: Any, y: Any) -> Any:
    """The greater, or `x` if either is NaN."""
    return b.select(b.fcmp_ordered(">", y, x), y, x)


@intrinsic(int, python=lambda condition, x, y: x if condition else y)
def choose(b: Builder, condition: Any, x: Any, y: Any) -> Any:
    """`x if condition else y` for integers, never as a branch."""
    value = b.select(condition, x, y)
    value.set_metadata("unpredictable", b.module.add_metadata([]))
    return value


@intrinsic(bool, python=lambda x, limit: int(x) % 2**64 < int(limit) % 2**64)
def unsigned_below(b: Builder, x: Any, limit: Any) -> Any:
    """`0 <= x < limit` in one comparison."""
    return b.icmp_unsigned("<", x, limit)


_MIX_STEP = 0x9E3779B97F4A7C15
_MIX_ROUNDS = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB))


def _mix(key: int, counter: int) -> np.int64:
    state = (int(key) + (int(counter) + 1) * _MIX_STEP) % 2**64
    for shift, factor in _MIX_ROUNDS:
        state = (state ^ state >> shift) * factor % 2**64
    return np.uint64(state ^ state >> 31).view(np.int64)


@intrinsic(int, python=_mix)
def mix(b: Builder, key: Any, counter: Any) -> Any:
    """64 well-mixed bits: the SplitMix64 generator's output number `counter`, from state `key`."""
    state = b.add(key, b.mul(b.add(counter, INT(1)), INT(_MIX_STEP)))
    for shift, factor in _MIX_ROUNDS:
        state = b.mul(b.xor(state, b.lshr(state, INT(shift))), INT(factor))
    return b.xor(state, b.lshr(state, INT(31)))


@intrinsic(
    int, python=lambda key, count: np.uint64((int(key) + int(count) * _MIX_STEP) % 2**64).view(np.int64)
)
def skip(b: Builder, key: Any, count: Any) -> Any:
    """Skips `count` draws: `mix(skip(key, count), i)` is `mix(key, count + i)`."""
    return b.add(key, b.mul(count, INT(_MIX_STEP)))


@intrinsic(int)
def leading_not_above(b: Builder, values: Span, start: Any, count: Any, limit: Any) -> Any:
    """Of a constant `count` of float64 `values` from `start`, how many come before the first above `limit`."""
    block = b.load(values.at(b, start, ir.VectorType(REAL, count.constant)), align=8)
    above = b.fcmp_ordered(">", block, repeated(b, limit, count.constant))
    bits = b.or_(b.zext(b.bitcast(above, ir.IntType(count.constant)), INT), INT(1 << count.constant))
    return b.cttz(bits, ir.IntType(1)(1))


@intrinsic(int)
def count_not_above(b: Builder, values: Span, start: Any, limit: Any) -> Any:
    """How many of the 16 `values` from `start` are at most `limit`. All are int64, or all float64."""
    block = b.load(values.at(b, start, ir.VectorType(limit.type, 16)), align=8)
    compare = b.icmp_signed if limit.type == INT else b.fcmp_ordered
    return b.zext(b.ctpop(b.bitcast(compare("<=", block, repeated(b, limit, 16)), ir.IntType(16))), INT)


@intrinsic(int, python=lambda value: (int(value) % 2**64).bit_length())
def bit_length(b: Builder, value: Any) -> Any:
    return b.sub(INT(64), b.ctlz(value, ir.IntType(1)(0)))


def _converts_by_halves() -> bool:
    from hornbeam.jit.target import has_feature

    return has_feature("avx2") and not has_feature("avx512dq")


def _whole_to_int(b: Builder, whole: Any) -> Any:
    """Adding 1.5 * 2**52 leaves a small whole number in the low bits."""
    return b.sub(b.bitcast(b.fadd(whole, REAL(1.5 * 2.0**52)), INT), INT(0x4338 << 48))


@intrinsic(int, python=int)
def to_int(b: Builder, value: Any) -> Any:
    """`int(value)`, which must fit. Before AVX-512, x86 has no vector instruction for it either."""
    if not _converts_by_halves():
        return b.fptosi(value, INT)
    high = call_llvm(b, "llvm.trunc.f64", REAL, b.fmul(value, REAL(2.0**-32)))
    low = call_llvm(b, "llvm.trunc.f64", REAL, b.fsub(value, b.fmul(high, REAL(2.0**32))))
    return b.add(b.shl(_whole_to_int(b, high), INT(32)), _whole_to_int(b, low))


SMALL = 2.0**51


@intrinsic(int, python=int)
def small_to_int(b: Builder, value: Any) -> Any:
    """`int(value)`, for a value smaller than SMALL. That needs only one of the halves."""
    if not _converts_by_halves():
        return b.fptosi(value, INT)
    return _whole_to_int(b, call_llvm(b, "llvm.trunc.f64", REAL, value))


@intrinsic(float, python=lambda value: value - int(value))
def fraction(b: Builder, value: Any) -> Any:
    """`value - int(value)`, for a value smaller than SMALL."""
    if not _converts_by_halves():
        return b.fsub(value, b.sitofp(b.fptosi(value, INT), REAL))
    return b.fsub(value, call_llvm(b, "llvm.trunc.f64", REAL, value))


@intrinsic(float, python=float)
def to_float(b: Builder, value: Any) -> Any:
    """`float(value)`. Before AVX-512, x86 has no vector instruction for it, so there each half is converted alone."""
    if not _converts_by_halves():
        return b.sitofp(value, REAL)
    low = b.bitcast(b.or_(b.and_(value, INT(2**32 - 1)), INT(0x433 << 52)), REAL)
    high = b.bitcast(b.xor(b.lshr(value, INT(32)), INT(0x453 << 52 | 1 << 31)), REAL)
    return b.fadd(b.fsub(high, REAL(2.0**84 + 2.0**63 + 2.0**52)), low)


@intrinsic(None)
def step_bytes(b: Builder, marks: Span, codes: Span, start: Any, *constants: Any) -> None:
    """Of the 64 rows from `start`, gives the mark `right` to those that have `mark` and go right.

    `constants` are `mark, right, mask, low`. A row goes right unless `(code & mask) < low` in signed bytes, which is
    the comparison that every processor has.
    """
    mark, right, mask, low = (repeated(b, b.trunc(value, BYTE), 64) for value in constants)
    target = marks.at(b, start, mark.type)
    before, code = b.load(target, align=1), b.load(codes.at(b, start, mark.type), align=1)
    goes_right = b.icmp_signed(">=", b.and_(code, mask), low)
    b.store(b.select(b.and_(b.icmp_unsigned("==", before, mark), goes_right), right, before), target, align=1)


def _shuffled(b: Builder, block: Any, pattern: Any) -> Any:
    """Byte k is the one of `block`'s 16 that byte k of `pattern` numbers, or 0 if that is NO_BYTE."""
    from hornbeam.jit.target import has_feature

    if has_feature("ssse3"):
        return call_llvm(b, "llvm.x86.ssse3.pshuf.b.128", BYTES, block, pattern)
    if has_feature("neon"):
        return call_llvm(b, "llvm.aarch64.neon.tbl1.v16i8", BYTES, block, pattern)
    shuffled, places = block, b.and_(pattern, BYTES([15] * 16))
    for k in map(INT32, range(16)):
        shuffled = b.insert_element(shuffled, b.extract_element(block, b.extract_element(places, k)), k)
    return b.select(b.icmp_unsigned("==", places, pattern), shuffled, BYTES(None))


@intrinsic(None)
def shuffle_twice(b: Builder, source: Span, patterns: Span, first: Span, second: Span) -> None:
    """Rearranges the first 16 bytes of `source` into `first` and into `second`, either of which may overlap it.

    Byte k of `first` is the one that byte k of `patterns` numbers, and the next 16 of `patterns` do so for `second`.
    """
    block = b.load(source.at(b, INT(0), BYTES), align=1)
    for start, target in ((0, first), (16, second)):
        pattern = b.load(patterns.at(b, INT(start), BYTES), align=1)
        b.store(_shuffled(b, block, pattern), target.at(b, INT(0), BYTES), align=1)


@intrinsic(None)
def pick_offsets(b: Builder, target: Span, source: Span, recipe: Span) -> None:
    """Picks eight 16-bit numbers from the first 16 bytes of `source`, and writes `2 * (number + base)` for each.

    The first eight items of `recipe` give the places of each number's two bytes, and the next eight the bases.
    """
    shorts = ir.VectorType(ir.IntType(16), 8)
    block, pattern = (b.load(each.at(b, INT(0), BYTES), align=1) for each in (source, recipe))
    numbers = b.bitcast(_shuffled(b, block, pattern), shorts)
    numbers = b.add(numbers, b.load(recipe.at(b, INT(8), shorts), align=1))
    b.store(b.add(numbers, numbers), target.at(b, INT(0), shorts), align=1)


@intrinsic(None)
def add_at_offset(b: Builder, pairs: Span, offset: Any, added: Any) -> None:
    """`pairs[offset // 2] += added`, for an even offset. On x86 an address can scale an index by 8, but not by 16."""
    address = pairs._replace(item_bytes=8).at(b, offset, PAIR_VECTOR)
    b.store(b.add(b.load(address, align=8), added), address, align=8)


@intrinsic(int)
def eight_in_range(b: Builder, codes: Span, places: Span, low: Any, span: Any) -> Any:
    """A bit for each of the first eight `places`, set if its byte of `codes` is one of the `span` from `low` on."""
    short, picked = ir.IntType(16), ir.VectorType(BYTE, 8)(None)
    for k in range(8):
        place = b.zext(b.load(places.at(b, INT(k), short), align=2), INT)
        picked = b.insert_element(picked, b.load(codes.at(b, place)), INT32(k))
    low, span = (repeated(b, b.trunc(value, short), 8) for value in (low, span))
    within = b.icmp_unsigned("<", b.sub(b.zext(picked, low.type), low), span)
    return b.zext(b.bitcast(within, BYTE), INT)


@intrinsic(int, python=lambda value: (int(value) % 2**64).bit_count())
def bit_count(b: Builder, value: Any) -> Any:
    return b.ctpop(value)


# Memory


@intrinsic(None)
def prefetch(b: Builder, array: Span, index: Any) -> None:
    call_llvm(b, "llvm.prefetch.p0", ir.VoidType(), array.at(b, index), INT32(0), INT32(2), INT32(1))


@intrinsic(None)
def clear(b: Builder, array: Span) -> None:
    size = b.mul(array.length, INT(array.item_bytes))
    call_llvm(b, "llvm.memset.p0.i64", ir.VoidType(), array.address, BYTE(0), size, ir.IntType(1)(0))


@intrinsic(None)
def copy(b: Builder, target: Span, source: Span) -> None:
    """Copies all of `source` to the front of `target`. They may overlap."""
    size = b.mul(source.length, INT(source.item_bytes))
    call_llvm(
        b, "llvm.memmove.p0.p0.i64", ir.VoidType(), target.address, source.address, size, ir.IntType(1)(0)
    )


@intrinsic(None)
def copy_bytes(b: Builder, target: Span, to: Any, source: Span, start: Any, count: Any) -> None:
    """Moves a constant number of bytes at once, between the given items."""
    block = ir.VectorType(BYTE, count.constant)
    b.store(b.load(source.at(b, start, block), align=1), target.at(b, to, block), align=1)


@intrinsic(int)
def load_32(b: Builder, array: Span, index: Any) -> Any:
    """The four bytes from an item on, as an unsigned little-endian number."""
    return b.zext(b.load(array.at(b, index, INT32), align=1), INT)


@intrinsic(int)
def lowest_bits(b: Builder, array: Span, index: Any) -> Any:
    """The lowest bits of the eight bytes from an item on, as one byte. The first gives bit 0."""
    eight = b.load(array.at(b, index, ir.VectorType(BYTE, 8)), align=1)
    return b.zext(b.bitcast(b.trunc(eight, ir.VectorType(ir.IntType(1), 8)), BYTE), INT)


@intrinsic(Of(np.dtype(np.int64)))
def as_i64(b: Builder, array: Span) -> Any:
    """The array's memory, eight bytes to an item."""
    return span_value(b, array.address, b.lshr(b.mul(array.length, INT(array.item_bytes)), INT(3)))


def _local(dtype: Any) -> Any:
    """Makes an intrinsic that gives a fixed-length array on the stack. Nothing aliases it, so its loops vectorise."""
    item_bytes = np.dtype(dtype).itemsize

    @intrinsic(Of(np.dtype(dtype)))
    def local(b: Builder, length: Any) -> Any:
        with b.goto_entry_block():
            memory = b.alloca(ir.ArrayType(BYTE, length.constant * item_bytes))
        memory.align = 64
        return span_value(b, b.bitcast(memory, BYTE.as_pointer()), length)

    return local


def _foreign(dtype: Any) -> Any:
    """Makes an intrinsic that views memory held by Python as an array with no bounds. An index may be negative."""

    @intrinsic(Of(np.dtype(dtype)))
    def foreign(b: Builder, address: Any) -> Any:
        return span_value(b, b.inttoptr(address, BYTE.as_pointer()), INT(UNBOUNDED))

    return foreign


local_u8, local_u16, local_i32, local_i64 = map(_local, (np.uint8, np.uint16, np.int32, np.int64))
local_f32, local_f64, local_pairs = map(_local, (np.float32, np.float64, PAIR))
u8_at, i32_at, i64_at, f32_at, f64_at = map(_foreign, (np.uint8, np.int32, np.int64, np.float32, np.float64))


# Loops. Each of these must end a loop's body, and the backend puts its `loop_hint` on the jump back.


@intrinsic(None, python=lambda count: None)
def interleave(b: Builder, count: Any) -> None:
    """Works on this many vectors side by side. A long chain of arithmetic would otherwise stall the processor."""
    b.block.loop_hint = "llvm.loop.interleave.count", INT32(count.constant)


@intrinsic(None, python=lambda count: None)
def unroll(b: Builder, count: Any) -> None:
    """Takes this many turns of a short loop between two tests for its end."""
    b.block.loop_hint = "llvm.loop.unroll.count", INT32(count.constant)


# Threads


@intrinsic(int)
def atomic_load(b: Builder, array: Span, index: Any) -> Any:
    return b.load_atomic(array.at(b, index, INT), "acquire", 8)


@intrinsic(None)
def atomic_store(b: Builder, array: Span, index: Any, value: Any) -> None:
    b.store_atomic(value, array.at(b, index, INT), "release", 8)


@intrinsic(int)
def atomic_add(b: Builder, array: Span, index: Any, amount: Any) -> Any:
    """Adds to an item atomically, and returns its value before the addition."""
    return b.atomic_rmw("add", array.at(b, index, INT), amount, "acq_rel")


@intrinsic(bool)
def compare_and_swap(b: Builder, array: Span, index: Any, expected: Any, value: Any) -> Any:
    return b.extract_value(b.cmpxchg(array.at(b, index, INT), expected, value, "acq_rel", "acquire"), 1)


@intrinsic(None)
def relax(b: Builder) -> None:
    """Tells the processor that this loop is spinning, if it has an instruction for that."""
    from hornbeam.jit.target import has_feature

    if has_feature("x86"):
        call_llvm(b, "llvm.x86.sse2.pause", ir.VoidType())
    elif has_feature("neon"):
        call_llvm(b, "llvm.aarch64.isb", ir.VoidType(), INT32(15))


@intrinsic(int)
def call_kernel(b: Builder, address: Any, job: Any, task: Any, thread: Any) -> Any:
    kind = ir.FunctionType(INT, [BYTE.as_pointer(), INT, INT])
    job = b.inttoptr(job, BYTE.as_pointer()) if job.type == INT else job
    return b.call(b.inttoptr(address, kind.as_pointer()), [job, task, thread])


@intrinsic(None)
def fail(b: Builder) -> None:
    """Stops the kernel, as a failed bounds check does: Numba's functions return a positive status then."""
    with b.if_then(ir.IntType(1)(1)):
        b.ret(INT32(1))


@intrinsic(None)
def call_procedure(b: Builder, address: Any) -> None:
    b.call(b.inttoptr(address, ir.FunctionType(INT32, []).as_pointer()), [])
