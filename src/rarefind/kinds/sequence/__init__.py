"""Token sequences, such as a program's system calls or the steps of a visit."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from rarefind.kinds.kind import Kind
from rarefind.kinds.recording_adapter import RecordingAdapter
from rarefind.sources.source import Source
from rarefind.sources.text.passages import SEQUENCE_COLUMNS, parse_content
from rarefind.utils.column_names import normalise_name


class SequenceKind(Kind):
    name = "sequences"

    def claims(self, source: Source) -> bool:
        """Accept a table whose only used column holds lists or is in `SEQUENCE_COLUMNS`."""
        if list(source.feature_roles.values()) != ["text"]:
            return False
        (name,), schema = source.feature_roles, source.tables[0].cells.schema
        return normalise_name(name) in SEQUENCE_COLUMNS or isinstance(schema[name], pl.List)

    def shown(self, source: Source, cells: dict[str, Any]) -> Mapping[str, Any]:
        (name,) = source.feature_roles
        return cells | {name: " → ".join(parse_content(cells[name], "tokens"))}

    def episodes(self) -> RecordingAdapter:
        from rarefind.kinds.sequence.events import SequenceAdapter

        return SequenceAdapter()
