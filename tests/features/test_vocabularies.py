import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rarefind.features.motion.vocabularies import (
    MotionVocabulary,
    PositionVocabulary,
    make_motion_tokens,
)
from rarefind.features.vocabularies import (
    TextVocabulary,
    TokenVocabulary,
    count_words,
    iter_overlapping_windows,
)
from rarefind.sources.text.passages import TOKEN_PATTERN, WORD_PATTERN, Passage, parse_content


@given(st.text("ab1:' \n.猫", max_size=60), st.sampled_from([TOKEN_PATTERN, WORD_PATTERN]))
def test_tokens_concatenate_to_original_text(text, pattern):
    tokens = list(Passage("", None, text).iter_token_spans(pattern))
    assert len(tokens) == len(pattern.findall(text))
    assert "".join(tokens) == (text if tokens else "")


def test_chunked_file_read_gives_same_tokens(tmp_path, monkeypatch):
    monkeypatch.setattr("rarefind.sources.text.passages._CHUNK_SIZE", 16)
    (file := tmp_path / "a.log").write_text(text := "12:30:01 disk isn't full.\n" * 9)
    assert list(Passage("", None, file).iter_token_spans(WORD_PATTERN)) == list(
        Passage("", None, text).iter_token_spans(WORD_PATTERN)
    )


@pytest.mark.parametrize("cell", [["4", "x"], [4, None, "x"], "4  x", '[4, "x"]'])
def test_token_cell_accepts_list_or_string(cell):
    assert parse_content(cell, "Tokens") == ["4", "x"]


def test_normalise_token_ignores_case_and_punctuation_in_any_script():
    tokens = Passage("", None, "«Don\u2019t» CAFE\u0301, हिन्दी 火事 10.0.0.12").iter_token_spans(
        WORD_PATTERN
    )
    assert list(map(TextVocabulary.normalise_token, tokens)) == [
        "don't",
        "café",
        "हिन्दी",
        "火",
        "事",
        "#.#.#.#",
    ]


@given(st.integers(0, 40), st.integers(1, 9))
def test_windows_cover_sequence_and_overlap_by_half(length, half):
    actual = list(
        iter_overlapping_windows(
            TokenVocabulary.read_windows(Passage("", None, list(map(str, range(length)))), half)
        )
    )
    assert [w.start for w in actual] == list(range(0, max(length - half, min(length, 1)), half))
    for window in actual:
        assert list(map(int, window.tokens)) == list(
            range(window.start, min(window.start + 2 * half, length))
        )


def test_ngram_is_counted_and_attributed_to_each_token():
    vocabulary = TokenVocabulary(["a", "b", "a b"], ngrams=2)
    encoded = vocabulary.encode(tokens := np.array(list("abza"), object))
    assert count_words([encoded, encoded[:, :0]], 3).toarray().tolist() == [[2, 1, 1], [0, 0, 0]]
    word_scores = np.array([0.0, 0.5, 1.0, np.nan])[encoded]
    assert vocabulary.attribute_scores(tokens, word_scores).tolist() == [0.5, 0.75, 0, 0]


def make_blob_tokens(row, column, velocity, height=1):
    cells = np.zeros((1, 30, 12, 2))
    cells[0, row : row + height, column] = velocity
    return make_motion_tokens(np.zeros(1), cells)


def test_position_word_is_four_times_cell_plus_direction():
    vocabulary = PositionVocabulary.fit([make_blob_tokens(0, 0, (1, 0))], [])
    assert vocabulary.encode(make_blob_tokens(2, 3, (-1, 0.5))).tolist() == [[4 * (2 * 12 + 3) + 2]]
    assert not len(make_blob_tokens(2, 3, (0.1, 0.1)))


def test_motion_word_corrects_perspective_and_encodes_speed_and_shape():
    far, near = make_blob_tokens(3, 5, (1, 0)), make_blob_tokens(26, 5, (4, 0))
    vocabulary = MotionVocabulary.fit([far, near] * 5000, [])
    fast = vocabulary.encode(make_blob_tokens(3, 5, (2.5, 0)))
    assert fast == vocabulary.encode(make_blob_tokens(26, 5, (0, -10)))
    assert fast != vocabulary.encode(make_blob_tokens(26, 5, (2.5, 0)))
    assert fast not in vocabulary.encode(make_blob_tokens(2, 5, (2.5, 0), height=3))
