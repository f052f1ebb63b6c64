"""A page in a GPU's memory.

Features whose codes fit a byte lie side by side in *strips* of up to 32, so one load brings a row's codes. Any other
feature has a column of its own, as do all those of a page that is only scored.
"""

from collections.abc import Iterable
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from hornbeam.binning.bins import Bins, code_of
from hornbeam.binning.page import FEATURE, GROUP, NO_CELL, Page, name_cells
from hornbeam.cuda.arrays import zeros
from hornbeam.cuda.driver import Gpu
from hornbeam.cuda.intrinsics import across_grid
from hornbeam.cuda.kernel import cuda_kernel
from hornbeam.data.cuda_columns import Chunk, value_at
from hornbeam.jit.arrays import I32, I64, PAIR, U8, Array, Of
from hornbeam.jit.kernel import inline
from hornbeam.jit.struct import Struct
from hornbeam.numerics.integers import ceil_div, round_up

BYTE_CODES = 256
STRIP_WIDTHS = 8, 16, 32

# Where a feature's codes lie in the page, and where their sums lie in a histogram.
PLACE = np.dtype([(name, np.int64) for name in ("first_byte", "row_bytes", "width", "first_sum", "sum_step")])


class CudaPage(Page):
    places: Annotated[Array, Of(PLACE)]  # by feature; `width` is 0 if the page leaves it out
    codes: U8
    words: I64  # the same memory, which starts with the strips
    strip_width: int
    n_strips: int
    alone: I32  # the features that have columns of their own
    n_sums: int  # in one channel of a histogram


def cuda_page(
    gpu: Gpu, chunks: Iterable[Chunk], n_rows: int, bins: Bins, n_codes: NDArray[np.int32], trained: bool
) -> CudaPage:
    """Bins the chunks' rows into a new page."""
    page = _lay_out(gpu, n_rows, bins, np.where(n_codes > 1, n_codes, 0), trained)
    job = _Filling(page=page)
    for job.chunk in chunks:
        _fill.run_over(gpu, job, job.chunk.n_rows)
    return page


def _lay_out(gpu: Gpu, n_rows: int, bins: Bins, n_codes: NDArray[np.int32], trained: bool) -> CudaPage:
    in_strip = (n_codes > 0) & (n_codes <= BYTE_CODES) & trained
    together, alone = np.flatnonzero(in_strip), np.flatnonzero((n_codes > 0) & ~in_strip)
    # A strip's histogram must fit a block's shared memory.
    widths = [width for width in STRIP_WIDTHS if width * BYTE_CODES * PAIR.itemsize <= gpu.shared_bytes]
    width = next((width for width in widths if width >= len(together)), widths[-1])
    n_strips = ceil_div(len(together), width)

    places = np.zeros(len(n_codes), PLACE)
    strips, lanes = np.divmod(np.arange(len(together)), width)
    places["first_byte"][together] = strips * n_rows * width + lanes
    places["first_sum"][together] = strips * BYTE_CODES * width + lanes
    places["row_bytes"][together] = places["sum_step"][together] = width
    places["width"][together] = 1
    n_bytes, n_sums = n_strips * n_rows * width, n_strips * BYTE_CODES * width
    for feature, count in zip(alone.tolist(), n_codes[alone].tolist(), strict=True):
        code_bytes = ceil_div((count - 1).bit_length(), 8)
        places[feature] = n_bytes, code_bytes, code_bytes, n_sums, 1
        n_bytes, n_sums = n_bytes + n_rows * code_bytes, n_sums + count

    features, groups = np.zeros(len(n_codes), FEATURE), np.zeros(1, GROUP)
    features["n_codes"], features["first_cell"] = n_codes, NO_CELL + 1 + np.cumsum(n_codes) - n_codes
    groups["n_cells"] = NO_CELL + 1 + n_codes.sum()
    codes = zeros(gpu, round_up(n_bytes, 8), np.uint8)
    page = CudaPage(bins=bins, n_rows=n_rows, features=features, groups=groups, places=places, n_sums=n_sums)
    page.set_fields(codes=codes, words=codes.view(np.int64), strip_width=width, n_strips=n_strips)
    page.alone = alone.astype(np.int32)
    name_cells(page)
    return page


@inline
def code_at(page: CudaPage, feature: int, row: int) -> int:
    place = page.places[feature]
    start = place.first_byte + row * place.row_bytes
    code = page.codes[start]
    for byte in range(1, place.width):
        code |= page.codes[start + byte] << 8 * byte
    return code


class _Filling(Struct):
    page: CudaPage
    chunk: Chunk


@cuda_kernel
def _fill(job: _Filling) -> None:
    page, chunk = job.page, job.chunk
    for row in across_grid(chunk.n_rows):
        for feature in range(len(page.places)):
            place, code = page.places[feature], code_of(page.bins, feature, value_at(chunk, feature, row))
            start = place.first_byte + (chunk.first_row + row) * place.row_bytes
            for byte in range(place.width):
                page.codes[start + byte] = code >> 8 * byte
