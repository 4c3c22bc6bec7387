"""Offline text encoding: TF-IDF of words and character n-grams, reduced by SVD."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl
import scipy

from rarefind.features.encoders.digests import DigestIndex, hash_terms
from rarefind.features.encoders.encoder import BlockSpec
from rarefind.features.encoders.memoization import BatchMemoizer
from rarefind.features.encoders.projection import compute_svd_components, normalise_rows
from rarefind.sources.value_reader import ColumnValues
from rarefind.utils.arrays import Floats, Hashes, Mask

# Scripts written without spaces are tokenised by character.
_WORD_PATTERN = (
    r"[\p{Han}\p{Hiragana}\p{Katakana}\p{So}]|[\w--[\p{Han}\p{Hiragana}\p{Katakana}]]{1,40}"
)
_NGRAM_SIZES = (3, 4, 5)
_MAX_TERMS = 50_000
_MAX_CHARACTERS = 20_000
_MIN_OOV_THRESHOLD = 0.3


# scikit-learn's TfidfVectorizer, on the same terms of Banking77, took ten times as long to encode.
@dataclass
class TfidfEncoder:
    """Latent semantic analysis. Character n-grams make it robust to typos and inflections.

    A text's vector is a sum over its words, so each distinct word is split into n-grams only once.
    `components` holds a vector for each of `term_digests`, times its inverse document frequency.
    Out-of-vocabulary (OOV) words do not affect that sum, so the last column flags a text whose OOV
    fraction exceeds `oov_threshold`, which is at least the 99th percentile of the sample.
    """

    name: str
    term_digests: Hashes
    components: Floats
    oov_threshold: float

    @classmethod
    def fit(cls, sample: pl.Series, width: int) -> Self:
        sample = _normalise_texts(sample.drop_nulls()).unique().sort()
        sample = sample.gather_every(1 + int(sample.str.len_chars().sum()) // 5_000_000)
        word_counts, words = _count_words(sample)
        terms = _extract_terms(words)
        digests = hash_terms(terms["term"].unique().sort())
        term_counts = _count_terms(terms, DigestIndex(digests), (len(words), len(digests)))
        counts = word_counts @ term_counts
        document_frequency = np.bincount(counts.indices, minlength=len(digests))
        selected = np.sort(np.argsort(-document_frequency, kind="stable")[:_MAX_TERMS])
        if not selected.size:
            return cls(sample.name, digests, np.zeros((0, 1), np.float32), 1.0)
        idf = (1 + np.log((1 + len(sample)) / (1 + document_frequency[selected]))).astype(
            np.float32
        )
        squared_idf = np.zeros(len(digests), np.float32)
        squared_idf[selected], counts.data = idf**2, counts.data**2
        norms = np.maximum(np.sqrt(counts @ squared_idf), 1e-9)
        # The text-word and word-term matrices are far sparser than their product.
        factors = word_counts.multiply(1 / norms[:, None]), term_counts[:, selected].multiply(idf)
        text_word_matrix, word_term_matrix = (
            scipy.sparse.linalg.aslinearoperator(f.tocsr()) for f in factors
        )
        tfidf_matrix = text_word_matrix @ word_term_matrix
        components = compute_svd_components(tfidf_matrix, width) * idf[:, None]
        repeated_terms = DigestIndex(
            digests[selected[document_frequency[selected] > 1]]
        )  # Leave-one-out.
        oov_fractions = _compute_oov_fraction(word_counts @ _flag_oov_words(words, repeated_terms))
        oov_threshold = max(float(np.quantile(oov_fractions, 0.99)), _MIN_OOV_THRESHOLD)
        return cls(sample.name, digests[selected], np.ascontiguousarray(components), oov_threshold)

    @property
    def block_specs(self) -> list[BlockSpec]:
        flag = BlockSpec(self.name, "flag", 1, (f"{self.name} has many new words",))
        return [BlockSpec(self.name, "embedding", self.components.shape[1]), flag]

    def encode(self, batch: ColumnValues) -> Floats:
        word_counts, words = _count_words(batch[self.name])
        rows = self._memoized_embed_words(words) if len(words) > 1_000 else self._embed_words(words)
        sums = word_counts @ rows
        return np.column_stack(
            [normalise_rows(sums[:, :-2]), _compute_oov_fraction(sums[:, -2:]) > self.oov_threshold]
        )

    def _embed_words(self, words: pl.Series) -> Floats:
        term_counts = _count_terms(
            _extract_terms(words), self._term_index, (len(words), len(self.components))
        )
        return np.hstack([term_counts @ self.components, _flag_oov_words(words, self._term_index)])

    @cached_property
    def _memoized_embed_words(self) -> BatchMemoizer:
        return BatchMemoizer(self._embed_words)

    @cached_property
    def _term_index(self) -> DigestIndex:
        return DigestIndex(self.term_digests)


def _normalise_texts(texts: pl.Series) -> pl.Series:
    texts = texts.fill_null("").str.head(_MAX_CHARACTERS)
    is_ascii = texts.str.len_bytes().sum() == texts.str.len_chars().sum()
    return (texts if is_ascii else texts.str.normalize("NFKC")).str.to_lowercase()


def _count_words(texts: pl.Series) -> tuple[scipy.sparse.csr_array, pl.Series]:
    """Return 1 + log(count) of each word in each text, and the words in order."""
    word_lists = _normalise_texts(texts).str.extract_all(_WORD_PATTERN)
    all_words = word_lists.explode(empty_as_null=False)
    words = all_words.unique().sort()
    columns = all_words.cast(pl.Enum(words)).to_physical().to_numpy()
    starts = np.concatenate([[0], np.cumsum(word_lists.list.len().to_numpy(), dtype=np.int64)])
    ones = np.ones(len(all_words), np.float32)
    counts = scipy.sparse.csr_array(
        (ones, columns.astype(np.int64), starts), (len(texts), len(words))
    )
    counts.sum_duplicates()
    counts.data = 1 + np.log(counts.data)
    return counts, words


def _flag_oov_words(words: pl.Series, terms: DigestIndex) -> Mask:
    """Return two flags per word: it is counted and not in `terms`; it is counted (has no digit)."""
    has_no_digit = ~words.str.contains(r"\d").to_numpy()
    is_oov = terms.find_terms(" " + words + " ") < 0
    return np.column_stack([has_no_digit & is_oov, has_no_digit])


def _compute_oov_fraction(flag_sums: Floats) -> Floats:
    """Return each text's OOV fraction, given its sums of `_flag_oov_words`."""
    fraction: Floats = flag_sums[:, 0] / np.maximum(flag_sums[:, 1], 1)
    return fraction


def _extract_terms(words: pl.Series) -> pl.DataFrame:
    """Return the terms of each word: the word itself, and its character 3-grams to 5-grams."""
    word_terms = pl.DataFrame({"word": np.arange(len(words)), "term": " " + words + " "})
    term, length = pl.col("term"), pl.col("term").str.len_chars().cast(pl.Int32)
    ngrams = (
        word_terms.lazy()
        .filter(length > size)
        .with_columns(start=pl.int_ranges(0, length - size + 1))
        .explode("start")
        .select("word", term.str.slice(pl.col("start"), size))
        for size in _NGRAM_SIZES
    )
    return pl.concat([word_terms.lazy(), *ngrams]).collect()


def _count_terms(
    word_terms: pl.DataFrame, terms: DigestIndex, shape: tuple[int, int]
) -> scipy.sparse.csr_array:
    """Return the word-term matrix, normalised so that long and short words have equal weight."""
    term_indices = terms.find_terms(word_terms["term"])
    is_known, word = term_indices >= 0, word_terms["word"].to_numpy()
    weights = (np.bincount(word)[word] ** -0.5).astype(np.float32)
    coordinates = (word[is_known], term_indices[is_known])
    return scipy.sparse.csr_array((weights[is_known], coordinates), shape)
