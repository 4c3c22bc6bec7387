"""The `rarefind` command."""

import atexit
import gc
import sys
import traceback
import warnings
from io import TextIOWrapper

from rarefind.bench import commands
from rarefind.cli import app
from rarefind.cli.output import escape_controls
from rarefind.errors import RarefindError
from rarefind.utils.redaction import redact_secrets

app.add_typer(commands.app, name="bench")


def main() -> None:
    """Run a command. Exit with a one-line message on `RarefindError` or `OSError`."""
    try:
        for stream in sys.stdout, sys.stderr:
            if isinstance(stream, TextIOWrapper):  # Windows defaults to a legacy code page.
                stream.reconfigure(encoding="utf-8", errors="backslashreplace")
        warnings.formatwarning = lambda message, *_: f"{_format_message(message)}\n"
        # Imports create a million long-lived objects. Scanning them took 20% of `ask`'s run time.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
        app(windows_expand_args=False)
    except (RarefindError, OSError) as error:
        sys.exit(f"rarefind: {_format_message(error)}")
    except Exception:
        sys.exit(redact_secrets(traceback.format_exc()))


def _format_message(message: object) -> str:
    return escape_controls(redact_secrets(str(message)))


if __name__ == "__main__":
    main()
