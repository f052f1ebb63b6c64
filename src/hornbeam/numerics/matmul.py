"""A float32 matrix product for kernels, with the same bits on any processor, which no BLAS promises.

Each entry is one chain of fused multiply-adds, in the order of the inner index.
"""

from typing import Any

from llvmlite import ir

from hornbeam.jit.arrays import F32
from hornbeam.jit.intrinsics import INT, Builder, Span, call_llvm, intrinsic, repeated
from hornbeam.jit.kernel import subroutine

ROWS, COLUMNS = 4, 32  # of the block that is summed in registers; a product's shape must be a multiple of it


@intrinsic(None)
def _multiply_block(b: Builder, out: Span, left: Span, right: Span, *sizes: Any) -> None:
    from hornbeam.jit.target import has_feature

    row_step, inner_step, n_inner, width = sizes
    single = ir.FloatType()
    lanes = COLUMNS if has_feature("avx512f") else COLUMNS // 2  # narrower registers hold half the block
    vector = ir.VectorType(single, lanes)
    for column in map(INT, range(0, COLUMNS, lanes)):
        before, loop, after = b.block, b.append_basic_block(), b.append_basic_block()
        b.branch(loop)
        b.position_at_end(loop)
        inner, totals = b.phi(INT), [b.phi(vector) for _ in range(ROWS)]
        factors, sums = b.load(right.at(b, b.add(b.mul(inner, width), column), vector), align=4), []
        for row, total in enumerate(totals):
            value = b.load(left.at(b, b.add(b.mul(INT(row), row_step), b.mul(inner, inner_step)), single))
            sums.append(
                call_llvm(b, f"llvm.fma.v{lanes}f32", vector, repeated(b, value, lanes), factors, total)
            )
            total.add_incoming(vector(None), before)
            total.add_incoming(sums[-1], loop)
        following = b.add(inner, INT(1))
        inner.add_incoming(INT(0), before)
        inner.add_incoming(following, loop)
        b.cbranch(b.icmp_signed("<", following, n_inner), loop, after)
        b.position_at_end(after)
        for row, total in enumerate(sums):
            b.store(total, out.at(b, b.add(b.mul(INT(row), width), column), vector), align=4)


@subroutine
def matmul(out: F32, left: F32, right: F32, shape: tuple[int, int, int], transposed: bool) -> None:
    """Fills `out` (rows, width) with `left` (rows, inner) times `right` (inner, width), all flat and by row.

    `shape` is (rows, inner, width). If `transposed`, `left` is given as (inner, rows).
    """
    n_rows, n_inner, width = shape
    row_step, inner_step = (1, n_rows) if transposed else (n_inner, 1)
    for column in range(0, width, COLUMNS):
        for row in range(0, n_rows, ROWS):
            target, source = out[row * width + column :], left[row * row_step :]
            _multiply_block(target, source, right[column:], row_step, inner_step, n_inner, width)
