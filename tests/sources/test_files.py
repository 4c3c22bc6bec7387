"""Directories of images and texts, columns of paths, arrays and embeddings."""

import io

import numpy as np
import pytest
from PIL import Image

from rarefind.errors import RarefindError
from rarefind.features.prepare import prepare
from rarefind.kinds import detect_kind
from rarefind.sources.open import open_source
from rarefind.sources.spec import SourceSpec

rng = np.random.default_rng(0)
RAMP = np.tile(np.linspace(0, 255, 40).astype(np.uint8), (20, 1))


def render_grey_pixels(source, row=0):
    return np.asarray(Image.open(io.BytesIO(source.render_png(row, 100))).convert("L")).astype(int)


@pytest.fixture
def photo_directory(tmp_path):
    for n in range(6):
        file = tmp_path / "photos" / ("cats", "dogs")[n % 2] / f"{n}.png"
        file.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(256, size=(20 + n, 30, 3), dtype=np.uint8)).save(file)
    return tmp_path / "photos"


def test_image_formats_decode_to_same_pixels(tmp_path):
    rotated_exif = Image.Exif()
    rotated_exif[0x0112] = 6
    Image.fromarray(np.rot90(RAMP)).save(tmp_path / "turned.JPG", exif=rotated_exif, quality=100)
    Image.fromarray(RAMP).save(tmp_path / "grey.png")
    Image.fromarray(RAMP).convert("P").save(tmp_path / "palette.gif")
    Image.fromarray(RAMP).convert("CMYK").save(tmp_path / "print.tif")
    Image.fromarray(RAMP.astype(np.uint16) * 257).save(tmp_path / "16-bit.png")
    Image.fromarray(RAMP.astype(np.uint16) * 16).save(tmp_path / "12-bit.tiff")
    Image.fromarray(RAMP.astype(np.float32) / 255).save(tmp_path / "float.tif")
    Image.fromarray(np.dstack([0 * RAMP] * 3 + [255 - RAMP])).save(tmp_path / "alpha.png")
    source = open_source(SourceSpec(tmp_path))
    assert (detect_kind(source).name, len(source)) == ("images", 8)
    for row in range(8):
        assert np.abs(render_grey_pixels(source, row) - RAMP).max() <= 2


def test_unreadable_images_are_skipped_and_listed(photo_directory):
    (photo_directory / "cut.png").write_bytes((photo_directory / "cats/0.png").read_bytes()[:900])
    (photo_directory / "empty.jpg").touch()
    (photo_directory / "._0.png").write_text("left by macOS")
    (photo_directory / "README.txt").write_text("Six photos")
    source = open_source(SourceSpec(photo_directory, labels="folder"))
    assert [name for name, _ in source.skipped_items] == ["cut.png", "empty.jpg"]
    assert source.read_ids()[:2].to_list() == ["cats/0.png", "cats/2.png"]
    assert source.column("folder").to_list() == ["cats"] * 3 + ["dogs"] * 3
    assert len(prepare(source).vectors) == 6


def test_moved_file_keeps_fingerprint(photo_directory):
    before = open_source(SourceSpec(photo_directory)).compute_fingerprints()
    (photo_directory / "cats/0.png").rename(photo_directory / "dogs/9.png")
    assert (
        open_source(SourceSpec(photo_directory)).compute_fingerprints().tolist()
        == np.roll(before, -1).tolist()
    )


def test_path_column_gives_same_features_as_directory(photo_directory, tmp_path):
    directory_source = open_source(SourceSpec(photo_directory))
    paths = [f"photos/{name}" for name in directory_source.read_ids()]
    paths[0] = paths[0].replace("/", "\\")
    (tmp_path / "list.csv").write_text("\n".join(["photo", "photos/gone.png", *paths]))
    table_source = open_source(SourceSpec(tmp_path / "list.csv"), tmp_path / "cache")
    assert table_source.skipped_items == [("photos/gone.png", "The file is missing.")]
    np.testing.assert_array_equal(
        prepare(table_source).vectors.values, prepare(directory_source).vectors.values
    )
    Image.fromarray(RAMP).save(photo_directory / "gone.png")
    assert len(open_source(SourceSpec(tmp_path / "list.csv"), tmp_path / "cache")) == 7


@pytest.mark.parametrize(
    "stack",
    [RAMP[None], RAMP[None] / 255, RAMP[None, ..., None], np.stack([RAMP] * 3)[None]],
    ids=["bytes", "floats", "one channel", "channels first"],
)
def test_image_array_renders_expected_pixels(stack, tmp_path):
    np.save(tmp_path / "stack.npy", stack)
    np.testing.assert_array_equal(
        render_grey_pixels(open_source(SourceSpec(tmp_path / "stack.npy"))), RAMP
    )


def test_npz_side_array_is_a_column_but_not_a_feature(tmp_path):
    x, file = rng.random((5, 3)), tmp_path / "set.npz"
    np.savez_compressed(file, x=x, y=np.arange(5) % 2, test=x[:2])
    with pytest.raises(RarefindError, match=r"x, test\. Name one with --sheet"):
        open_source(SourceSpec(file))
    source = open_source(SourceSpec(file, sheet="x"))
    assert source.column("y").to_list() == [0, 1, 0, 1, 0]
    np.testing.assert_allclose(prepare(source).vectors.values, x, rtol=1e-6)


def test_pickled_array_raises_error(tmp_path):
    np.save(tmp_path / "objects.npy", np.array([[{}]]))
    with pytest.raises(RarefindError, match="not a plain NumPy array"):
        open_source(SourceSpec(tmp_path / "objects.npy"))


def test_text_directory_supports_mixed_encodings(tmp_path):
    text = "Le café était fermé à midi."
    for encoding in ("cp1252", "utf-16", "utf-8"):
        (tmp_path / f"{encoding}.txt").write_text(text, encoding=encoding)
    (tmp_path / "blank.txt").touch()
    source = open_source(SourceSpec(tmp_path))
    assert (detect_kind(source).name, source.skipped_items) == (
        "text",
        [("blank.txt", "It holds no text.")],
    )
    assert source.column("text").to_list() == [text] * 3
    assert len(set(source.compute_fingerprints())) == 1


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_embeddings_are_memory_mapped_and_images_are_display_only(dtype, photo_directory, tmp_path):
    np.save(tmp_path / "vectors.npy", vectors := rng.random((6, 9)).astype(dtype))
    source = open_source(SourceSpec(photo_directory, embeddings=tmp_path / "vectors.npy"))
    prepared = prepare(source)
    np.testing.assert_array_equal(prepared.vectors.values, vectors)
    assert isinstance(prepared.vectors.values.base, np.memmap)
    assert render_grey_pixels(source).shape == (20, 30)
    embedding_source = open_source(SourceSpec(tmp_path / "vectors.npy", as_embedding=True))
    np.testing.assert_array_equal(
        next(prepared.encoding.vectorize_source(embedding_source)).values, vectors
    )
    with pytest.raises(RarefindError, match="--embeddings"):
        next(prepared.encoding.vectorize_source(open_source(SourceSpec(photo_directory))))


def test_label_only_table_is_fingerprinted_by_embeddings(tmp_path):
    np.save(tmp_path / "vectors.npy", np.eye(2)[[0, 1, 0]])
    (tmp_path / "y.csv").write_text("y\na\na\nb\n")
    spec = SourceSpec(tmp_path / "y.csv", labels="y", embeddings=tmp_path / "vectors.npy")
    first, second, third = open_source(spec).compute_fingerprints()
    assert first == third != second


@pytest.mark.parametrize(
    ("vectors", "message"),
    [
        (np.ones((5, 2)), "5 rows, but photos has 6 items"),
        (np.ones(6), "one row an item"),
        (np.where(np.eye(6, 2, -4), np.nan, 1), "Row 4 of the embeddings"),
    ],
)
def test_invalid_embeddings_raise_error(vectors, message, photo_directory, tmp_path):
    np.save(tmp_path / "vectors.npy", vectors)
    with pytest.raises(RarefindError, match=message):
        prepare(open_source(SourceSpec(photo_directory, embeddings=tmp_path / "vectors.npy")))
