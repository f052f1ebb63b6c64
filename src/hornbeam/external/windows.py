"""How a page's blocks of rows are divided into windows."""

from itertools import pairwise

_EVEN_BLOCKS = 4  # so that two or four threads get equal shares


def block_ranges(n_blocks: int, block_rows: int, window_rows: int) -> list[tuple[int, int]]:
    """Each window's first and stop block. A window holds at least one block."""
    step = max(window_rows // block_rows, 1)
    step -= step % _EVEN_BLOCKS if step > _EVEN_BLOCKS else 0
    return list(pairwise([*range(0, n_blocks, step), n_blocks]))
