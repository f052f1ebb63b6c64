"""Writing one batch to disk while the next is worked on."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any


@contextmanager
def writing_behind() -> Iterator[Callable[..., None]]:
    """Gives `later(function, *arguments)`. Each call waits for the one before, and raises its error."""
    pending: list[Future[None]] = []

    def later(function: Callable[..., None], *arguments: Any) -> None:
        if pending:
            pending.pop().result()
        pending.append(writer.submit(function, *arguments))

    with ThreadPoolExecutor(1, "hornbeam-write-behind") as writer:
        yield later
        if pending:
            pending.pop().result()
