"""Texts from a directory of files, or from a table whose used columns are all text."""

from rarefind.kinds.kind import Kind
from rarefind.sources.openers import TEXT_FORMAT
from rarefind.sources.source import Source


class TextKind(Kind):
    name = "text"
    formats = (TEXT_FORMAT,)

    def claims(self, source: Source) -> bool:
        return set(source.feature_roles.values()) == {"text"}
