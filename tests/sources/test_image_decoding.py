import io
import struct
import sys

import imagecodecs
import numpy as np
import pillow_heif
import polars as pl
import pytest
import tifffile
from PIL import Image, ImageOps

from rarefind import Project, RarefindError
from rarefind.sources.binary.array_files import estimate_stack_range
from rarefind.sources.media.images import open_image
from rarefind.sources.open import open_source
from rarefind.sources.spec import SourceSpec

RAMP = np.linspace(0, 1, 32 * 48 * 3).reshape(32, 48, 3) ** [1, 2, 3]
REFERENCE_PIXELS = (255 * RAMP).round().astype(np.uint8)


def decode_pixels(file):
    return np.asarray(open_image(file, 100)).astype(int)


def encode_image(pixels, format="PNG", **options):
    Image.fromarray(pixels).save(content := io.BytesIO(), format, **options)
    return content.getvalue()


@pytest.mark.parametrize("bits", [10, 12, 16])
def test_high_bit_depth_colour_matches_8_bit_image(tmp_path, bits):
    pixels = (RAMP * (2**bits - 1)).round().astype(np.uint16)
    tifffile.imwrite(tmp_path / "a.tif", pixels, photometric="rgb", compression="lzw")
    planes = np.moveaxis(pixels, -1, 0)
    tifffile.imwrite(tmp_path / "b.tif", planes, photometric="rgb", planarconfig="separate")
    for file in tmp_path / "a.tif", tmp_path / "b.tif", imagecodecs.png_encode(pixels):
        assert np.abs(decode_pixels(file) - REFERENCE_PIXELS).max() <= 1


@pytest.mark.parametrize(("dtype", "n_channels"), [("f4", 3), ("f4", 1), ("f8", 1), ("i2", 1)])
@pytest.mark.parametrize("outlier", [-9999, 32767, np.nan])
def test_intensity_range_ignores_hot_pixels_and_no_data_values(
    tmp_path, dtype, n_channels, outlier
):
    values = np.squeeze(900 * RAMP[..., :n_channels])
    values[0, 0] = values[:12, :40] = np.nan_to_num(outlier) if dtype == "i2" else outlier
    tifffile.imwrite(
        tmp_path / "a.tif", values.astype(dtype), photometric="rgb" if n_channels > 1 else None
    )
    assert np.abs(decode_pixels(tmp_path / "a.tif") - REFERENCE_PIXELS)[12:, :, 0].max() <= 1
    assert estimate_stack_range(values[None]) == pytest.approx((0, 900), abs=1)


@pytest.mark.parametrize("foreground", [0, 255])
def test_transparent_image_gets_contrasting_background(foreground):
    pixels = np.full((20, 20, 4), foreground, np.uint8)
    pixels[..., 3] = 255 * np.eye(20)
    assert np.ptp(decode_pixels(encode_image(pixels))) == 255


@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied_despite_corrupt_tag(orientation):
    entries = struct.pack("<HHII", 0x112, 3, 1, orientation) + struct.pack(
        "<HHI4s", 0x11A, 2, 3, b"72"
    )
    corrupt_exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + entries + bytes(4)
    (valid_exif := Image.Exif())[0x112] = orientation
    expected = ImageOps.exif_transpose(
        Image.open(io.BytesIO(encode_image(REFERENCE_PIXELS, "JPEG", exif=valid_exif)))
    )
    np.testing.assert_array_equal(
        decode_pixels(encode_image(REFERENCE_PIXELS, "JPEG", exif=corrupt_exif)), expected
    )
    assert (
        np.abs(
            decode_pixels(encode_image(REFERENCE_PIXELS, "TIFF", exif=valid_exif)) - expected
        ).mean()
        < 3
    )


def test_multipage_image_adds_note_and_heic_is_decoded(tmp_path):
    page = Image.fromarray(REFERENCE_PIXELS)
    page.save(tmp_path / "scan.tif", save_all=True, append_images=[page])
    pillow_heif.from_pillow(page).save(tmp_path / "phone.HEIC", quality=95)
    source = open_source(SourceSpec(tmp_path))
    assert len(source) == 2 and "first page" in source.notes[0] and "scan.tif" in source.notes[0]
    assert np.abs(decode_pixels(tmp_path / "phone.HEIC") - REFERENCE_PIXELS).mean() < 4


def test_parquet_image_bytes_are_labelled_and_exported(tmp_path):
    images = [encode_image(np.roll(REFERENCE_PIXELS, index, axis=0)) for index in range(12)]
    images[5] = images[5][:60]
    cells = [{"bytes": content, "path": f"{index}.png"} for index, content in enumerate(images)]
    pl.DataFrame({"image": cells}).write_parquet(file := tmp_path / "hub.parquet")
    with Project.create(tmp_path / "a.rarefind", SourceSpec(file, encoder="pixels")) as project:
        assert project.get_roles() == {"image.bytes": "image", "image.path": "identifier"}
        assert len(project.source.skipped_items) == 1
        project.teach(id := project.ask().id, "ramp")
        assert (
            project.render_picture(id, 48).startswith(b"\x89PNG") and project.item(id).has_picture
        )
        assert project.search("3.png")[0].id == "3"
        project.export(tmp_path / "out.parquet")
        project.export(tmp_path / "out.csv")
        project.predict(file, tmp_path / "again.csv")
    assert pl.read_parquet(tmp_path / "out.parquet")["image.bytes"][0] == images[0]
    assert len(pl.read_csv(tmp_path / "again.csv")) == 11


@pytest.mark.parametrize("source", [".", "paths.csv", "bytes.parquet"])
def test_heic_without_extra_raises_instead_of_skipping_image(source, tmp_path, monkeypatch):
    page = Image.fromarray(REFERENCE_PIXELS)
    page.save(tmp_path / "scan.png")
    pillow_heif.from_pillow(page).save(tmp_path / "phone.heic")
    names = ["scan.png", "phone.heic"]
    pl.DataFrame({"photo": names}).write_csv(tmp_path / "paths.csv")
    contents = [(tmp_path / name).read_bytes() for name in names]
    pl.DataFrame({"photo": contents}).write_parquet(tmp_path / "bytes.parquet")
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    assert (decode_pixels(tmp_path / "scan.png") == REFERENCE_PIXELS).all()
    with pytest.raises(RarefindError, match=r'HEIC.*pip install "\.\[heif\]"'):
        open_source(SourceSpec(tmp_path / source))
