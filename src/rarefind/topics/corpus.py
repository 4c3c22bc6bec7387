"""Document representations for the Gibbs sampler."""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from rarefind.utils.arrays import Floats, Ints


class BagOfWords(NamedTuple):
    """A document's distinct word ids and their counts."""

    words: Ints
    counts: Ints


class Corpus(NamedTuple):
    """Document j is `words[starts[j]:starts[j + 1]]`, in which equal word ids are contiguous."""

    words: Ints
    starts: Ints
    n_words: int

    @classmethod
    def from_documents(cls, documents: list[BagOfWords], n_words: int) -> Corpus:
        tokens = [np.repeat(*bag).astype(np.uint32) for bag in documents]
        return cls(np.concatenate(tokens), np.cumsum([0, *map(len, tokens)]), n_words)


def subsample_counts(counts: Floats | Ints, max_tokens: int) -> Ints:
    """Return integer counts that sum to at most `max_tokens`, each within 1 of its proportion.

    This is systematic sampling, which is deterministic. Integer `counts` within the limit are
    unchanged.
    """
    cumulative = np.cumsum(counts, dtype=np.float64)
    if cumulative.size and cumulative[-1] > max_tokens:
        cumulative *= max_tokens / cumulative[-1]
    return np.diff(np.floor(cumulative + 0.5), prepend=0).astype(np.int64)


def to_bags_of_words(counts: Any, max_tokens: int) -> list[BagOfWords]:
    """Split dense or sparse `counts` (n_documents, n_words) into bags of at most `max_tokens`."""
    rows = csr_array(counts, copy=True)
    rows.sum_duplicates()
    rows.eliminate_zeros()
    spans = map(slice, rows.indptr[:-1], rows.indptr[1:], strict=True)
    return [
        BagOfWords(rows.indices[span], subsample_counts(rows.data[span], max_tokens))
        for span in spans
    ]
