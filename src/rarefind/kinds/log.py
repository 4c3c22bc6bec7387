"""Log entries: raw lines with their continuation lines, or records with a message field."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from rarefind.kinds.kind import Kind, LabelledPool
from rarefind.sources.log_files import LOG_FORMAT
from rarefind.sources.source import Source

if TYPE_CHECKING:
    from rarefind.features.prepare import PreparedFeatures


class LogKind(Kind):
    name = "log"
    formats = (LOG_FORMAT,)

    def claims(self, source: Source) -> bool:
        return "message" in source.feature_roles.values()

    def encode(self, source: Source, cache: Path | None) -> PreparedFeatures:
        from rarefind.kinds.log_view import PreparedLog

        return PreparedLog(**vars(super().encode(source, cache)))

    def details(self, pool: LabelledPool, row: int) -> dict[str, Any]:
        from rarefind.kinds.log_view import PreparedLog, build_entry_details

        return (
            build_entry_details(pool.source, pool.prepared, row)
            if isinstance(pool.prepared, PreparedLog)
            else {}
        )
