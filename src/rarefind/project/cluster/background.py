"""Repeating a scan step on a background thread during labelling."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Event, Thread

INTERVAL_SECONDS, RETRY_SECONDS = 2.0, 30.0


@contextmanager
def repeat_in_background(step: Callable[[], None]) -> Iterator[None]:
    """Call `step` periodically on a thread. An exception is logged, and `step` is retried."""
    stop_event = Event()

    def run_loop() -> None:
        while not stop_event.wait(INTERVAL_SECONDS):
            try:
                step()
            except Exception as error:  # whatever a worker, a network or a file system raises
                if not stop_event.is_set():
                    message = "The scan failed, and will be tried again. Labels are safe. %r"
                    logging.getLogger("rarefind").warning(message, str(error))
                stop_event.wait(RETRY_SECONDS)

    thread = Thread(target=run_loop, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop_event.set()
        thread.join(INTERVAL_SECONDS)
