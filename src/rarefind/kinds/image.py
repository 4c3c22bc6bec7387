"""Images from a directory, an array, or a table of paths."""

from typing import Any

from rarefind.kinds.kind import Kind, LabelledPool
from rarefind.sources.openers import IMAGE_FORMAT
from rarefind.sources.source import Source


class ImageKind(Kind):
    name = "images"
    formats = (IMAGE_FORMAT,)

    def claims(self, source: Source) -> bool:
        return self.has_pictures(source)

    def details(self, pool: LabelledPool, row: int) -> dict[str, Any]:
        """Return the anomalous region of the displayed image, if it has one."""
        from rarefind.features.encoders.photographs import PhotographEncoder

        encoding = pool.prepared.encoding.encoding_
        for name, picture in list(pool.source.get_images(row).items())[:1]:
            for encoder in encoding.encoders if encoding else ():
                if isinstance(encoder, PhotographEncoder) and encoder.name == name:
                    return {"region": encoder.find_anomalous_region(picture)}
        return {}
