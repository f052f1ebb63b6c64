"""Waiting on the cluster without ever hanging, from blocking and asynchronous clients alike."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Sequence
from typing import Any

import dask
import distributed
from dask.utils import parse_timedelta
from distributed import Client, Future

from hornbeam.errors import XGBoostError

GLANCE = 0.25  # seconds between looks at whether what is awaited can still happen


def client_or_default(client: Client | None) -> Client:
    if client is not None and not isinstance(client, Client):
        raise TypeError(f"`client` must be a distributed.Client or None, not {type(client).__name__}.")
    return client or distributed.get_client()


def call(client: Client, function: Callable[[], Any]) -> Any:
    """The result or, for an asynchronous client, an awaitable. Any client blocks when off its loop's thread."""
    return asyncio.to_thread(function) if client.asynchronous else function()


def finish(client: Client, futures: Sequence[Future], check: Callable[[], object] = lambda: None) -> None:
    """Waits for all the futures, but raises as soon as one fails. `check` may raise to end the wait."""
    patience = parse_timedelta(dask.config.get("distributed.comm.timeouts.connect"))
    last_staffed = time.monotonic()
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
        with contextlib.suppress(TimeoutError, distributed.CancelledError):
            distributed.wait(pending, timeout=GLANCE)
            continue
        if client.nthreads():
            last_staffed = time.monotonic()
        elif time.monotonic() - last_staffed > patience:
            raise XGBoostError(f"The Dask cluster has had no workers for {patience:g} seconds.")


def results(client: Client, futures: Sequence[Future]) -> list[Any]:
    finish(client, futures)
    return client.gather(futures)
