"""The source parsing options, shared by every command that takes a source."""

from collections.abc import Callable
from functools import wraps
from inspect import Parameter, signature
from typing import Annotated, Any

import typer

from rarefind.errors import RarefindError
from rarefind.sources.spec import ROLES


def _build_option(value_type: Any, flags: str, help_text: str, metavar: str | None = None) -> Any:
    panel = "Reading the source"
    return Annotated[
        value_type,
        typer.Option(*flags.split(), help=help_text, metavar=metavar, rich_help_panel=panel),
    ]


SOURCE_OPTIONS = {
    "id": _build_option(str | None, "--id", "Column that names each row.", "COLUMN"),
    "labels": _build_option(str | None, "--labels", "Column of labels to start from.", "COLUMN"),
    "ignore": _build_option(
        list[str] | None, "--ignore", "Columns to keep from the model; repeatable.", "A,B"
    ),
    "roles": _build_option(
        list[str] | None, "--role", f"Set a column's role: {', '.join(ROLES)}.", "COLUMN=ROLE"
    ),
    "encoder": _build_option(
        str | None, "--encoder", "What reads texts or images. Default: chosen for you.", "NAME"
    ),
    "embeddings": _build_option(
        str | None, "--embeddings", "Your own vectors, one an item.", "FILE"
    ),
    "as_embedding": _build_option(bool | None, "--as-embedding", "The numbers are one vector."),
    "signal": _build_option(str | None, "--signal", "The time column of a trace.", "COLUMN"),
    "series": _build_option(str | None, "--series", "Column that tells traces apart.", "COLUMN"),
    "window": _build_option(
        float | None, "--window", "The length of a signal's stretch.", "SECONDS"
    ),
    "log": _build_option(bool | None, "--log/--no-log", "Whether the source is a log."),
    "encoding": _build_option(str | None, "--encoding", "Text encoding, such as cp1250.", "NAME"),
    "separator": _build_option(str | None, "--separator", "One character, or 'tab'.", "CHARACTER"),
    "decimal": _build_option(str | None, "--decimal", "The decimal mark: '.' or ','.", "MARK"),
    "date_format": _build_option(
        str | None, "--date-format", "day-first, month-first or a strftime pattern.", "FORMAT"
    ),
    "header": _build_option(
        bool | None, "--header/--no-header", "Whether a row names the columns."
    ),
    "skip_rows": _build_option(int | None, "--skip-rows", "Lines above the table.", "N"),
    "sheet": _build_option(str | None, "--sheet --table", "Which sheet, table or array.", "NAME"),
    "query": _build_option(str | None, "--query", "A SELECT statement, for a database.", "SQL"),
}

SourceOptions = dict[str, Any]
Command = Callable[..., None]


def add_source_options(exclude: tuple[str, ...] = ()) -> Callable[[Command], Command]:
    """Return a decorator that adds `SOURCE_OPTIONS`, except those in `exclude`, to a command.

    The command's `reading` parameter receives the options that were set, as `SourceSpec` keywords.
    """
    names = [name for name in SOURCE_OPTIONS if name not in exclude]

    def decorate_command(command: Command) -> Command:
        @wraps(command)
        def run_command(**arguments: Any) -> None:
            source_options = {
                name: value for name in names if (value := arguments.pop(name)) is not None
            }
            if "ignore" in source_options:
                source_options["ignore"] = tuple(",".join(source_options["ignore"]).split(","))
            if "roles" in source_options:
                source_options["roles"] = dict(map(_parse_role, source_options["roles"]))
            command(**arguments, reading=source_options)

        command_parameters = [
            p for p in signature(command).parameters.values() if p.name != "reading"
        ]
        option_parameters = [
            Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=SOURCE_OPTIONS[name])
            for name in names
        ]
        full_signature = signature(command).replace(
            parameters=command_parameters + option_parameters
        )
        run_command.__signature__ = full_signature  # type: ignore[attr-defined]
        run_command.__annotations__ = {
            p.name: p.annotation for p in command_parameters + option_parameters
        }
        return run_command

    return decorate_command


def _parse_role(text: str) -> tuple[str, str]:
    column, separator, role = text.rpartition("=")
    if not separator:
        raise RarefindError(f"--role takes COLUMN=ROLE, such as zip=category, not {text!r}.")
    return column, role.strip().lower()
