"""User-facing errors. Each message names the value, the problem and the remedy in one line."""

from importlib import import_module
from typing import Any

from rarefind.utils.redaction import redact_secrets


class RarefindError(ValueError):
    """An error that the user can correct. Front ends print its message without a traceback.

    Parameters
    ----------
    message : str, default=""
        The error message. The credentials of any URL in it are masked.
    """

    def __init__(self, message: str = "") -> None:
        super().__init__(redact_secrets(message))


class MissingExtraError(RarefindError):
    """An optional dependency is not installed. The input is valid, so it must not be skipped."""


class PoolExhausted(RarefindError):
    """The pool has no item left to query.

    Parameters
    ----------
    message : str, default=""
        The error message.
    """


class SaveError(RarefindError):
    """A write failed and was rolled back, so the file is unchanged."""


class StaleActionError(RarefindError):
    """The item or class that an action targets has changed since it was displayed."""


def import_optional(module: str, extra: str, subject: str = "This") -> Any:
    """Import `module`, or raise `MissingExtraError` with the command that installs `extra`."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"{subject} needs the [{extra}] extra ({error.name} is missing). "
            f'In the rarefind checkout, run: pip install ".[{extra}]"'
        ) from None
