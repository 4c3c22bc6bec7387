"""Decoding of image files and arrays to 8-bit RGB, with EXIF orientation applied."""

import hashlib
import io
import struct
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageStat, UnidentifiedImageError

from rarefind.errors import RarefindError, import_optional
from rarefind.sources.media.intensity import convert_to_uint8
from rarefind.utils import limits

_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "GIF", "WEBP", "PPM")
_HEIF_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")
_DECODE_ERRORS = (OSError, ValueError, TypeError, SyntaxError, EOFError, RuntimeError, struct.error)
_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_IMAGE_SIGNATURES = (b"\x89PNG", b"\xff\xd8\xff", b"GIF8", *_TIFF_SIGNATURES)
_TRANSPOSE_BY_ORIENTATION = dict(
    zip(range(2, 9), map(Image.Transpose, (0, 3, 1, 5, 4, 6, 2)), strict=True)
)
"""The transpose for each EXIF orientation. Pillow's `exif_transpose` fails on any corrupt tag."""
_limit_lock = threading.RLock()


class LazyImage(NamedTuple):
    """An image that is decoded on demand. `content` is a path, encoded bytes or pixels."""

    digest: str
    content: Path | bytes | NDArray[Any]
    intensity_range: tuple[float, float] | None = None

    def decode_image(self, size: int) -> Image.Image:
        """Decode the image, with at most `size` pixels on its longer side."""
        if isinstance(self.content, Path | bytes):
            return open_image(self.content, size)
        image = Image.fromarray(convert_to_uint8(self.content, self.intensity_range))
        return _make_rgb_thumbnail(image, size)

    def render_png(self, size: int) -> bytes:
        buffer = io.BytesIO()
        self.decode_image(size).save(buffer, "PNG", compress_level=1)
        return buffer.getvalue()


def hash_content(content: bytes) -> str:
    return hashlib.blake2b(content, digest_size=12).hexdigest()


def hash_file(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()[:24]


def compute_median_side(images: Sequence[LazyImage]) -> float:
    """Return the median longer side of a sample of `images`, capped at 224 pixels."""
    sample = images[:: 1 + len(images) // 20]
    return float(np.median([max(image.decode_image(224).size) for image in sample]))


def is_image(content: bytes) -> bool:
    is_container_format = content[8:12] == b"WEBP" or _is_heif(content)
    return (
        is_container_format
        or content.startswith(_IMAGE_SIGNATURES)
        or content[:2] + content[6:10] == b"BM" + bytes(4)
    )


def check_image(file: Path | bytes, multipage_names: list[Any]) -> str:
    """Return the digest of `file`, or raise if it does not decode completely.

    Only the first page or frame is read. If there are more, the file name is appended to
    `multipage_names`.
    """
    if open_image(file, 16).info["paged"]:
        multipage_names.append(getattr(file, "name", "one in the table"))
    return hash_file(file) if isinstance(file, Path) else hash_content(file)


def format_multipage_notes(multipage_names: list[Any]) -> list[str]:
    note = "Only the first page or frame is read of {:,} of the images, such as {}."
    return [note.format(len(multipage_names), min(multipage_names))] if multipage_names else []


def open_image(file: Path | bytes, size: int) -> Image.Image:
    try:
        if isinstance(file, Path) and not file.is_file():
            raise RarefindError("The file is missing.")
        with file.open("rb") if isinstance(file, Path) else io.BytesIO(file) as content:
            image, is_multipage = _decode_first_page(content, size)
    except RarefindError:
        raise
    except UnidentifiedImageError:
        raise RarefindError("It is not an image in a known format.") from None
    except _DECODE_ERRORS as error:
        raise RarefindError(f"The image is damaged: {error}.") from None
    image.info["paged"] = is_multipage
    return image


def _decode_first_page(content: IO[bytes], size: int) -> tuple[Image.Image, bool]:
    """Return the first page, and whether there are more.

    Pillow truncates high-bit-depth colour to 8 bits, so other libraries decode it.
    """
    if (header := content.read(32)).startswith(_TIFF_SIGNATURES) and (
        tiff_result := _decode_high_depth_tiff(content)
    ):
        return _make_rgb_thumbnail(tiff_result[0], size), tiff_result[1]
    if is_heif := _is_heif(header):
        import_optional("pillow_heif", "heif", "Reading HEIC images").register_heif_opener()
    with _disable_pillow_limit():
        image_file = Image.open(content, formats=("HEIF",) if is_heif else _FORMATS)
    with image_file as image:
        pixel_count = image.width * image.height
        limits.PIXELS.check_size(pixel_count, "The image")
        is_multipage = image.format != "MPO" and getattr(image, "is_animated", False)
        if image.format == "PNG" and header[24] == 16 and header[25] != 0:
            from imagecodecs import png_decode

            content.seek(0)
            return _make_rgb_thumbnail(
                _convert_high_depth_pixels(png_decode(content.read())), size
            ), is_multipage
        image.draft(None, (size, size))
        with _disable_pillow_limit() if pixel_count > 30_000_000 else nullcontext():
            image.load()
            transpose = _TRANSPOSE_BY_ORIENTATION.get(
                image.getexif().get(ExifTags.Base.Orientation, 1)
            )
            return _make_rgb_thumbnail(
                image if transpose is None else image.transpose(transpose), size
            ), is_multipage


def _decode_high_depth_tiff(content: IO[bytes]) -> tuple[Image.Image, bool] | None:
    from tifffile import TiffFile

    content.seek(0)
    with TiffFile(content) as tiff:
        if not tiff.pages:
            return None
        page = tiff.pages.first
        if page.bitspersample <= 8 or (
            page.samplesperpixel == 1 and page.bitspersample in (16, 32)
        ):
            return None
        limits.PIXELS.check_size(page.imagewidth * page.imagelength, "The image")
        pixels = page.asarray()
        image = _convert_high_depth_pixels(
            np.moveaxis(pixels, 0, -1) if page.axes[0] == "S" else pixels
        )
        return image, len(tiff.pages) > 1


def _convert_high_depth_pixels(pixels: NDArray[Any]) -> Image.Image:
    channels = np.atleast_3d(pixels)
    n_colour_channels = 3 if channels.shape[2] > 2 else 1
    image = Image.fromarray(
        convert_to_uint8(channels[..., :3] if n_colour_channels == 3 else channels[..., 0], None)
    )
    if channels.shape[2] == n_colour_channels + 1:
        image.putalpha(Image.fromarray(convert_to_uint8(channels[..., -1], None)))
    return image


def _is_heif(header: bytes) -> bool:
    return header[4:8] == b"ftyp" and header[8:12] in _HEIF_BRANDS


@contextmanager
def _disable_pillow_limit() -> Iterator[None]:
    """Disable Pillow's pixel limit, which is below `limits.PIXELS`, while holding a lock."""
    with _limit_lock:
        pillow_limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            yield
        finally:
            Image.MAX_IMAGE_PIXELS = pillow_limit


def _make_rgb_thumbnail(image: Image.Image, size: int) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        image = Image.fromarray(convert_to_uint8(np.asarray(image), None))
    image = image.convert("RGBA") if image.has_transparency_data else image
    image = image if image.mode in ("L", "RGB", "RGBA") else image.convert("RGB")
    image.thumbnail((size, size), Image.Resampling.BILINEAR)
    if image.mode == "RGBA":
        visible_statistics = ImageStat.Stat(image.convert("L"), image.getchannel("A"))
        background = (
            "black" if visible_statistics.sum[0] > 200 * visible_statistics.count[0] else "white"
        )
        image = Image.alpha_composite(Image.new("RGBA", image.size, background), image)
    return image.convert("RGB")
