"""Precomputed embeddings: an array of vectors with no other content to display."""

from rarefind.kinds.kind import Kind
from rarefind.sources.source import Source


class EmbeddingKind(Kind):
    name = "embeddings"

    def claims(self, source: Source) -> bool:
        table = source.tables[0]
        return table.format == "arrays" and source.spec.as_embedding and table.images is None
