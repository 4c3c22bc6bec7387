"""`rarefind bench`: the published tables and the speed benchmarks."""

from rarefind.bench.commands import cluster, inputs, logs, page, paper, project, stream, topics
from rarefind.bench.commands.pool import app

for commands in (paper, inputs, logs, page, project, cluster, stream, topics):
    app.add_typer(commands.app)

__all__ = ["app"]
