"""Waiting on the cluster without ever hanging, from blocking and asynchronous clients alike."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable, Sequence
from typing import Any

import dask
import distributed
from dask.utils import parse_timedelta
from distributed import Client, Future

from hornbeam.errors import XGBoostError

POLL_SECONDS = 0.25  # the time between checks that what is awaited can still happen

logger = logging.getLogger("hornbeam.dask")


def client_or_default(client: Client | None) -> Client:
    if client is not None and not isinstance(client, Client):
        raise TypeError(f"`client` must be a distributed.Client or None, not {type(client).__name__}.")
    return client or distributed.get_client()


def call(client: Client, function: Callable[[], Any]) -> Any:
    """Calls `function`. An asynchronous client gets an awaitable that runs it on a thread, where it may block."""
    return asyncio.to_thread(function) if client.asynchronous else function()


def finish(
    client: Client,
    futures: Sequence[Future],
    check: Callable[[], object] = lambda: None,
    had_workers: bool = True,
) -> None:
    """Waits for all the futures, but raises as soon as one fails. `check` may raise to end the wait.

    A cluster that has not `had_workers` may be in a queue for them, so it gets as long as it needs.
    """
    patience = parse_timedelta(dask.config.get("distributed.comm.timeouts.connect"))
    last_staffed, has_warned = time.monotonic(), False
    while pending := [future for future in futures if future.status != "finished"]:
        check()
        for future in pending:
            if future.status == "error":
                future.result()
            if future.cancelled():
                raise XGBoostError(
                    "Some of the data was lost or cancelled, and Dask cannot compute it again. Data from "
                    "`client.scatter` dies with its worker: load it by tasks instead, or replicate it."
                )
        if _settle(pending):
            continue
        if client.nthreads():
            last_staffed, had_workers = time.monotonic(), True
        elif time.monotonic() - last_staffed > patience:
            if had_workers:
                raise XGBoostError(f"The Dask cluster has had no workers for {patience:g} seconds.")
            if not has_warned:
                logger.warning("The Dask cluster has no workers yet. Waiting for one to join.")
            has_warned = True


def _settle(futures: Sequence[Future]) -> bool:
    """Waits briefly, and says whether all the futures ended. `distributed.wait` works only with the default client."""
    deadline = time.monotonic() + POLL_SECONDS
    with contextlib.suppress(TimeoutError, distributed.CancelledError):
        for future in futures:
            if not future.done():
                future.exception(timeout=max(deadline - time.monotonic(), POLL_SECONDS / 100))
        return True
    return False


def results(client: Client, futures: Sequence[Future]) -> list[Any]:
    finish(client, futures, had_workers=False)
    return client.gather(futures)
