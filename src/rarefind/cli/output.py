"""Table and JSON output. User text is never interpreted as markup or control characters."""

import json
from collections.abc import Iterable
from io import StringIO
from typing import Annotated, Any

import typer

from rarefind.utils.result_table import ResultTable

JsonOption = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]


def escape_controls(value: object) -> str:
    """Return `value` as one line, with non-printable characters as backslash escapes."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(value))


def print_json(result: object) -> None:
    print(json.dumps(result, default=str), flush=True)


def print_tables(tables: Iterable[ResultTable], as_json: bool = False) -> None:
    """Print each table as it arrives, in Markdown; or all of them as one JSON list."""
    if as_json:
        print_json([table._asdict() for table in tables])
        return
    for title, rows, note in tables:
        print(escape_controls(title), end="\n\n")
        if rows:
            _print_markdown(rows)
        print(f"\n{escape_controls(note)}\n" if note else "", flush=True)


def _print_markdown(rows: list[dict[str, Any]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.MARKDOWN)
    for heading in rows[0]:
        table.add_column(Text(escape_controls(heading)))
    for row in rows:
        table.add_row(*(Text(_format_cell(row.get(heading))) for heading in rows[0]))
    Console(file=(buffer := StringIO()), width=100_000, color_system=None).print(table)
    print(buffer.getvalue().strip())


def _format_cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.1f}" if abs(value) >= 10 else f"{value:.3g}"
    return "" if value is None else escape_controls(value)
