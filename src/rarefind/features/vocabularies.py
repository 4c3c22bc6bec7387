"""Vocabularies, which convert recordings to the bags of words that a topic model reads."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import chain, islice, pairwise
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.sparse import csr_array

from rarefind.features import log_tokens
from rarefind.features.log_tokens import tokenize_messages, truncate_messages
from rarefind.sources.text.passages import TOKEN_PATTERN, WORD_PATTERN, Passage
from rarefind.utils.arrays import Floats, Ints

TokenArray = NDArray[Any]
"""Text tokens, or structured records of motion."""

NO_WORD = -2
MAX_TERMS = 50_000
_DIGITS = re.compile(r"\d+")


class TokenWindow(NamedTuple):
    """The tokens of a recording from `start` up to `end`, in seconds or tokens.

    `line` is the number of the window's first line.
    """

    start: float
    end: float
    tokens: TokenArray
    line: int = 1


class Vocabulary(Protocol):
    """Maps tokens to word indices. Its dataclass fields are its whole state."""

    __dataclass_fields__: ClassVar[dict[str, Any]]
    n_topics: ClassVar[int]

    @property
    def size(self) -> int: ...

    @staticmethod
    def read_windows(recording: Any, length: float) -> Iterator[TokenWindow]:
        """Yield `recording` in consecutive windows of `length` seconds or tokens."""

    @classmethod
    def fit(
        cls, typical: Sequence[TokenArray], rare: Sequence[TokenArray], ngrams: int = 1
    ) -> Self: ...

    def encode(self, tokens: TokenArray) -> Ints:
        """Return the indices of the words that start at each token, shape (n_kinds, n_tokens).

        An out-of-vocabulary word is -1. A token that has no word by design is `NO_WORD`.
        """

    def attribute_scores(self, tokens: TokenArray, word_scores: Floats) -> Floats:
        """Convert `word_scores` (shaped as `encode` returns; NaN for no word) to token scores."""


def concatenate_windows(windows: Sequence[TokenWindow]) -> TokenWindow:
    tokens = np.concatenate([window.tokens for window in windows])
    return windows[0]._replace(end=windows[-1].end, tokens=tokens)


def iter_overlapping_windows(half_windows: Iterable[TokenWindow]) -> Iterator[TokenWindow]:
    """Yield each of `half_windows` concatenated with the next, so that windows overlap by half."""
    iterator = iter(half_windows)
    if first_pair := list(islice(iterator, 2)):
        yield concatenate_windows(first_pair)
        yield from map(concatenate_windows, pairwise(chain(first_pair[-1:], iterator)))


def count_words(encoded: Sequence[Ints], vocabulary_size: int) -> Any:
    """Return sparse counts, shape (n_documents, vocabulary_size), of the words in `encoded`."""
    known_words = [words[words >= 0] for words in encoded]
    starts = np.cumsum([0, *map(len, known_words)])
    counts = csr_array(
        (np.ones(starts[-1]), np.concatenate(known_words), starts),
        (len(known_words), vocabulary_size),
    )
    counts.sum_duplicates()
    return counts


@dataclass
class TokenVocabulary:
    """A vocabulary of distinct tokens and of their n-grams up to length `ngrams`.

    >>> tokens = np.array(["open", "read", "read"], object)
    >>> vocabulary = TokenVocabulary.fit([tokens], [], ngrams=2)
    >>> vocabulary.terms, vocabulary.encode(tokens[::-1]).tolist()
    (['read', 'open', 'open read', 'read read'], [[0, 0, 1], [3, -1, -1]])
    """

    terms: list[str]
    ngrams: int = 1

    n_topics: ClassVar[int] = 8
    pattern: ClassVar[re.Pattern[str]] = TOKEN_PATTERN

    @staticmethod
    def normalise_token(token: str) -> str:
        return token.strip()

    @classmethod
    def normalise_tokens(cls, tokens: TokenArray) -> list[str]:
        return list(map(cls.normalise_token, tokens))

    @property
    def size(self) -> int:
        return len(self.terms)

    @classmethod
    def read_windows(cls, recording: Passage, length: float) -> Iterator[TokenWindow]:
        tokens, start, line = recording.iter_token_spans(cls.pattern), 0, 1
        while chunk := list(islice(tokens, max(1, round(length)))):
            yield TokenWindow(start, start + len(chunk), np.array(chunk, object), line)
            start, line = start + len(chunk), line + "".join(chunk).count("\n")

    @classmethod
    def fit(
        cls, typical: Sequence[TokenArray], rare: Sequence[TokenArray], ngrams: int = 1
    ) -> Self:
        """Keep the `MAX_TERMS` most frequent terms of `typical`, and separately of `rare`."""
        terms: dict[str, int] = {}
        for documents in (typical, rare):
            ngram_lists = (
                ngram_list
                for tokens in documents
                for ngram_list in cls._iter_ngrams(tokens, ngrams)
            )
            terms |= Counter(term for ngram_list in ngram_lists for term in ngram_list).most_common(
                MAX_TERMS
            )
        return cls(list(terms), ngrams)

    def encode(self, tokens: TokenArray) -> Ints:
        words, get_index = np.full((self.ngrams, len(tokens)), -1), self._term_indices.get
        for row, ngram_list in zip(words, self._iter_ngrams(tokens, self.ngrams), strict=True):
            row[: len(ngram_list)] = [get_index(term, -1) for term in ngram_list]
        return words

    def attribute_scores(self, tokens: TokenArray, word_scores: Floats) -> Floats:
        """Average the scores of the known words that cover each token."""
        covering_scores = np.array(
            [np.roll(row, shift) for n, row in enumerate(word_scores, 1) for shift in range(n)]
        )
        return np.asarray(
            np.nansum(covering_scores, 0) / np.maximum(1, np.isfinite(covering_scores).sum(0))
        )

    @cached_property
    def _term_indices(self) -> dict[str, int]:
        return {term: index for index, term in enumerate(self.terms)}

    @classmethod
    def _iter_ngrams(cls, tokens: TokenArray, ngrams: int) -> Iterator[list[str]]:
        ngram_list = unigrams = cls.normalise_tokens(tokens)
        yield ngram_list
        for n in range(1, ngrams):
            yield (ngram_list := list(map(" ".join, zip(ngram_list, unigrams[n:], strict=False))))


class LogTemplateVocabulary(TokenVocabulary):
    """A vocabulary whose tokens are log entries, each normalised to its template."""

    @classmethod
    def read_windows(cls, recording: Passage, length: float) -> Iterator[TokenWindow]:
        entries, start = recording.iter_log_entries(), 0
        while chunk := list(islice(entries, max(1, round(length)))):
            texts = np.array([f"{text}\n" for _, text in chunk], object)
            yield TokenWindow(start, start := start + len(chunk), texts, chunk[0][0] + 1)

    @classmethod
    def normalise_tokens(cls, tokens: TokenArray) -> list[str]:
        texts = truncate_messages(pl.Series(tokens.tolist(), dtype=pl.String))
        words, data = tokenize_messages(texts), [text.encode() for text in texts]
        words = words.filter_tokens((words.kind == log_tokens.WORD) & (words.weight >= 0.5))
        templates: list[list[bytes]] = [[] for _ in data]
        for entry, start, stop in zip(*(array.tolist() for array in words[:3]), strict=True):
            templates[entry].append(data[entry][start:stop])
        return [b" ".join(template[:40]).decode() for template in templates]


class TextVocabulary(TokenVocabulary):
    """A case-insensitive vocabulary. In a token with over 3 digits, each number becomes "#".

    >>> list(map(TextVocabulary.normalise_token, ["Timeout, ", "404 ", "09:15:07 "]))
    ['timeout', '404', '#:#:#']
    """

    n_topics = 20
    pattern = WORD_PATTERN

    @staticmethod
    @lru_cache(1 << 16)
    def normalise_token(token: str) -> str:
        match = WORD_PATTERN.search(token)
        word = unicodedata.normalize("NFKC", match[0] if match else "").casefold()
        word = word.replace("\u2019", "'")
        return _DIGITS.sub("#", word) if sum(map(str.isdigit, word)) > 3 else word
