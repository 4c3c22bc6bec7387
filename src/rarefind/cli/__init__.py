"""The command line. Commands delegate to the library, and import slow dependencies lazily."""

from typing import Any

import typer
from typer.core import TyperGroup

from rarefind.cli import events, files, label, loop, review, simulate, team, watch
from rarefind.utils.redaction import redact_secrets


class RedactingGroup(TyperGroup):
    """Masks URL credentials in usage errors, which quote the offending argument."""

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except typer.TyperException as error:
            error.message = redact_secrets(error.message)
            raise


app = typer.Typer(
    cls=RedactingGroup,
    help="Find the rare classes in unlabelled data, and learn to classify them from few labels.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for commands in (label, simulate, loop, review, team, files, watch):
    app.add_typer(commands.app)
app.add_typer(events.app, name="events")
