"""How a `memory_limit` is shared out between what stays in memory and what passes through it."""

import re
from dataclasses import dataclass
from numbers import Real

from hornbeam.data.info import RowInfo
from hornbeam.errors import XGBoostError
from hornbeam.external.labels import file_of

LARGEST_BUFFER, SMALLEST_BUFFER = 32 << 20, 64 << 10
BUFFERS_PER_LIMIT = 32
# A batch is decoded, sorted and binned in copies of about its own size, while the next one is being read.
BUFFERS_TO_BUILD, BUFFERS_TO_TRAIN = 12, 3
# Bytes a row in training: margin and gradients; gradients again if rows are sampled; position and leaf.
OUTPUT_BYTES, SAMPLED_BYTES, ROW_BYTES = 16, 8, 6
_SIZE = re.compile(r"\s*(\d+\.?\d*|\.\d+)\s*(?:([kmgt])(i?))?b?\s*", re.IGNORECASE)


@dataclass(frozen=True)
class Budget:
    limit: int | None = None

    @classmethod
    def of(cls, memory_limit: object) -> "Budget":
        """From a number of bytes, or text such as "1.5GB" or "800 MiB"."""
        size = memory_limit
        if isinstance(size, str) and (match := _SIZE.fullmatch(size)):
            size = float(match[1]) * (1024 if match[3] else 1000) ** " kmgt".index((match[2] or " ").lower())
        if size is None:
            return cls()
        if isinstance(size, bool) or not isinstance(size, Real) or not 1 <= float(size) < 2**63:
            raise XGBoostError(
                f"memory_limit must be a number of bytes or a size such as '1.5GB', not {memory_limit!r}."
            )
        return cls(int(float(size)))

    @property
    def buffer_bytes(self) -> int:
        """Of a batch as it is binned, and of a window on a page."""
        share = LARGEST_BUFFER if self.limit is None else self.limit // BUFFERS_PER_LIMIT
        return min(max(share, SMALLEST_BUFFER), LARGEST_BUFFER)

    def check_building(self, n_rows: int, info_bytes: int) -> None:
        self._require(info_bytes + BUFFERS_TO_BUILD * self.buffer_bytes, f"reading {n_rows:,} rows")

    def check_training(self, n_rows: int, info: RowInfo, n_outputs: int, sampled: bool) -> None:
        row_bytes = ROW_BYTES + n_outputs * (OUTPUT_BYTES + sampled * SAMPLED_BYTES)
        kept = n_rows * row_bytes + sum(a.nbytes for a in info.arrays().values() if not file_of(a))
        self._require(
            kept + BUFFERS_TO_TRAIN * self.buffer_bytes,
            f"training on {n_rows:,} rows, with {kept / max(n_rows, 1):.0f} bytes of each in memory,",
        )

    def _require(self, needed: int, work: str) -> None:
        if self.limit is not None and needed > self.limit:
            raise XGBoostError(
                f"memory_limit is {self.limit / 1e6:,.1f} MB, but {work} takes about {needed / 1e6:,.1f} MB. "
                "Raise the limit, or use fewer rows."
            )
