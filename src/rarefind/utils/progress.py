"""Progress bars, written to standard error only when it is a terminal."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_is_suppressed = ContextVar("showing", default=False)


def track_progress[Step](
    steps: Iterable[Step], description: str, total: int | None = None
) -> Iterator[Step]:
    """Yield `steps` while displaying a transient progress bar. Nested loops display none."""
    if _is_suppressed.get() or not sys.stderr.isatty():
        yield from steps
        return
    from rich import console, markup, progress

    _is_suppressed.set(True)
    try:
        yield from progress.track(
            steps,
            markup.escape(description),
            total,
            console=console.Console(stderr=True),
            transient=True,
        )
    finally:
        _is_suppressed.set(False)


@contextmanager
def suppress_progress() -> Iterator[None]:
    """Suppress progress bars in the current thread."""
    token = _is_suppressed.set(True)
    try:
        yield
    finally:
        _is_suppressed.reset(token)
