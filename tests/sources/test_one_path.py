"""A row is parsed identically from a file, a frame and a stream."""

import csv
import io
import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rarefind.features.online_encoding import OnlineEncoding
from rarefind.features.prepare import prepare
from rarefind.features.vectorizer import Vectorizer
from rarefind.features.vectors import Vectors
from rarefind.sources.cells import concat_frames
from rarefind.sources.columns.roles import infer_schema, infer_stream_column
from rarefind.sources.open import open_source
from rarefind.sources.spec import SourceSpec
from rarefind.sources.text.stream_parser import StreamParser

UNREADABLE = [">900", "TIMEOUT", "inf"]
AMOUNTS = st.one_of(
    st.floats(-1e6, 1e6).map("{:.2f}".format),
    st.floats(0, 1e6).map("${:,.2f}".format),
    st.sampled_from(["", "n/a", "NULL", "?", "#N/A", "-"]),
    st.sampled_from(UNREADABLE),
)
TOWNS = st.sampled_from(["Åre", "Ely", "NA", "", "St. Ives", "a,b;c", 'the "Rock"', "two\nlines"])
INITIAL_ROWS = [(f"{n}.25", "Ely" if n % 2 else "Åre") for n in range(36)]
ROWS = st.lists(st.tuples(AMOUNTS, TOWNS).filter(any), max_size=30).map(INITIAL_ROWS.__add__)


def mask_nonfinite(values):
    return np.where(np.isfinite(values), values, np.nan).astype(np.float32)


def serialise_rows(rows, file_format):
    if file_format == "jsonl":
        return "".join(
            json.dumps({"amount": amount or None, "town": town or None}) + "\n"
            for amount, town in rows
        )
    text = io.StringIO()
    csv.writer(text, delimiter=file_format, lineterminator="\n").writerows(
        [("amount", "town"), *rows]
    )
    return text.getvalue()


def parse_as_stream(text, spec, lines_per_chunk):
    """Parse 12 lines, then `lines_per_chunk` at a time, restoring from JSON after each chunk."""
    lines, parser, parts = io.StringIO(text).readlines(), StreamParser(), []
    chunk_starts = [0, *range(12, len(lines), lines_per_chunk)]
    for start, stop in zip(chunk_starts, [*chunk_starts[1:], None], strict=True):
        rows, malformed = parser.parse_chunk("".join(lines[start:stop]), spec, is_last=stop is None)
        assert malformed == []
        parts.append(rows)
        parser = StreamParser.from_json(
            json.loads(json.dumps(parser.to_json())), parser.buffered_text
        )
    return concat_frames(parts)


@given(ROWS, st.sampled_from([",", ";", "\t", "jsonl"]), st.integers(1, 7))
@pytest.mark.filterwarnings("ignore:Unreadable values")
def test_file_frame_and_stream_give_same_cells_roles_and_features(
    tmp_path_factory, rows, file_format, step
):
    file = tmp_path_factory.mktemp("rows") / ("t.jsonl" if file_format == "jsonl" else "t.csv")
    file.write_text(text := serialise_rows(rows, file_format), "utf-8")
    frame = pl.DataFrame(rows, ["amount", "town"], orient="row").select(pl.all().replace("", None))
    source, stream = open_source(spec := SourceSpec(file)), parse_as_stream(text, spec, step)
    assert source.take(range(len(source))).equals(frame) and stream.equals(frame)

    stream_schema = {cells.name: infer_stream_column(cells) for cells in stream.head(12)}
    assert source.columns == infer_schema(frame, {}) == stream_schema
    values = pl.DataFrame([stream_schema[cells.name].parse_stream_cells(cells) for cells in stream])
    assert source.read_values(range(len(source))).equals(values)

    vectors = prepare(source).vectors
    unreadable = [
        (row_index, "amount", amount)
        for row_index, (amount, _) in enumerate(rows)
        if amount in UNREADABLE
    ]
    assert vectors.unreadable.table.rows() == unreadable
    assert (
        Vectorizer().fit(frame).vectorize(stream.to_dicts()).unreadable.table.rows() == unreadable
    )

    features = vectors.values
    np.testing.assert_array_equal(features, Vectorizer().fit_transform(frame))
    np.testing.assert_array_equal(features, Vectorizer().fit(frame).transform(stream.to_dicts()))
    encoding, expected = (
        OnlineEncoding(),
        source.read_values(range(len(source)))["amount"].to_numpy(),
    )
    items = (encoding.vectorize_one(row) for row in frame.to_dicts())
    single_vectors = Vectors.concat([replace(item, values=item.values.copy()) for item in items])
    batch_vectors = Vectors.concat([*OnlineEncoding().vectorize_many(frame)])
    for streamed_vectors in single_vectors, batch_vectors:
        amounts = streamed_vectors.values[:, 0]
        np.testing.assert_array_equal(mask_nonfinite(amounts), mask_nonfinite(expected))
        assert streamed_vectors.unreadable.table.rows() == unreadable
    np.testing.assert_array_equal(single_vectors.values[:, 1:], batch_vectors.values[:, 1:])


@pytest.mark.parametrize("later_cell", ['pipe of 12"', "pipe"])
def test_unmatched_quote_does_not_merge_rows(tmp_path, later_cell):
    rows = [(str(n), {20: '"urgent bolt', 40: later_cell}.get(n, "bolt")) for n in range(60)]
    text = "".join(f"{kg};{description}\n" for kg, description in [("kg", "what"), *rows])
    (file := tmp_path / "t.csv").write_text(text)
    source = open_source(SourceSpec(file))
    assert source.take(range(len(source))).rows() == rows
    assert parse_as_stream(text, SourceSpec(file), 1).rows() == rows
