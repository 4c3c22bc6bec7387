"""The Dask workers. Tasks are stateless, so those of a failed worker are run again."""

import logging
import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack
from importlib.metadata import version
from itertools import islice
from threading import Lock
from typing import Any

from rarefind.errors import RarefindError, import_optional
from rarefind.utils.progress import track_progress
from rarefind.utils.redaction import redact_secrets

CONNECT_TIMEOUT_SECONDS = 30
MAX_RETRIES = 2
"""The retries per task, since remote storage has transient failures."""
TASKS_PER_THREAD = 4
"""The number of concurrently submitted tasks per worker thread."""


class WorkerPool:
    """The workers of the scheduler at `address` or $RAREFIND_SCHEDULER, or local processes.

    The connection is opened lazily, for the first task.
    """

    def __init__(self, address: str | None = None) -> None:
        self.address = address or os.environ.get("RAREFIND_SCHEDULER")
        self._client: Any = None
        self._lock, self._exit_stack, self._is_closed = Lock(), ExitStack(), False

    @property
    def client(self) -> Any:
        with self._lock:
            if self._is_closed:
                raise RarefindError("The project has been closed.")
            if self._client is None or self._client.status != "running":
                self._exit_stack.close()
                self._client = self._exit_stack.enter_context(self._connect())
            return self._client

    @property
    def thread_count(self) -> int:
        return max(sum(self.client.nthreads().values()), 1)

    def map[Task, Result](
        self, function: Callable[[Task], Result], tasks: Sequence[Task], description: str
    ) -> Iterator[Result]:
        """Yield the results in order. Those not yet started are dropped if the caller stops."""
        client = self.client
        function_future = client.submit(
            _identity, function, pure=False
        )  # sent once, and not with every task
        pending = (
            client.submit(_run_task, function_future, task, pure=False, retries=MAX_RETRIES)
            for task in tasks
        )
        running = deque(islice(pending, TASKS_PER_THREAD * self.thread_count))
        try:
            for _ in track_progress(tasks, description):
                running.extend(islice(pending, 1))
                yield running.popleft().result()
        except CancelledError:
            raise RarefindError("The connection to the scheduler was lost. Try again.") from None
        except import_optional("distributed", "cluster").KilledWorker:
            raise RarefindError(
                "One task has ended several workers in turn. Give the workers more memory, "
                "or save the data in smaller files."
            ) from None

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self._exit_stack.close()

    def _connect(self) -> Any:
        if self.address and redact_secrets(self.address) != self.address:
            # Dask would take the credentials for a part of the host name, and resolve and log it.
            raise RarefindError(
                f"The scheduler address {self.address} cannot contain credentials. "
                "Remove them, and authenticate with Dask's TLS configuration."
            )
        client_class = import_optional("distributed", "cluster").Client
        target = self.address or self._exit_stack.enter_context(start_local_cluster())
        try:
            client = client_class(target, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
        except OSError, ValueError:
            raise RarefindError(
                f"No Dask scheduler answers at {self.address}. Start one with: dask scheduler"
            ) from None
        if not client.nthreads():
            logging.getLogger("rarefind").warning("Waiting for a worker to join %s.", self.address)
        worker_versions = client.run(version, "rarefind", on_error="return").values()
        if any(worker_version != version("rarefind") for worker_version in worker_versions):
            client.close()
            raise RarefindError(f"Install rarefind {version('rarefind')} on every worker.")
        return client


def start_local_cluster(n_workers: int | None = None, use_tls: bool = True) -> Any:
    """Start one process per core, on loopback and without a dashboard.

    Workers execute any code sent to them. With `use_tls`, only this process has the credentials.
    """
    import_optional("cryptography", "cluster")
    return import_optional("distributed", "cluster").LocalCluster(
        n_workers=n_workers,
        threads_per_worker=1,
        host="127.0.0.1",
        security=use_tls or None,
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
        silence_logs=logging.CRITICAL,
        env={"NUMBA_NUM_THREADS": "1", "POLARS_MAX_THREADS": "1"},
        # Ctrl+C reaches the workers too. They ignore it, and exit when closed.
        preload=["import signal\nsignal.signal(signal.SIGINT, signal.SIG_IGN)"],
    )


def _identity[Task, Result](function: Callable[[Task], Result]) -> Callable[[Task], Result]:
    return function


def _run_task[Task, Result](function: Callable[[Task], Result], task: Task) -> Result:
    return function(task)
