"""Encoding of text as a sentence embedding combined with TF-IDF features."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl

from rarefind.features.embedding_cache import embed_items
from rarefind.features.encoders.digests import DigestIndex, hash_terms
from rarefind.features.encoders.encoder import BlockSpec
from rarefind.features.encoders.projection import compute_svd_components
from rarefind.features.encoders.tfidf import TfidfEncoder
from rarefind.features.networks.transformer import HIDDEN_SIZE
from rarefind.sources.value_reader import ColumnValues
from rarefind.utils.arrays import Floats, Hashes

_TFIDF_WIDTH = 128
_BATCH_SIZE = 16_384
_MIN_TFIDF_WEIGHT = 0.35
_FULL_WEIGHT_SAMPLE_SIZE = 2_000
_CODE_PATTERN = r"\b(?:[a-z_]+-?\d[\w-]*|\d{3,}\w*)"
_CODE_WEIGHT = 0.6


@dataclass
class SentenceEncoder(TfidfEncoder):
    """Concatenates a sentence embedding with `tfidf_weight` times the TF-IDF vector, then runs PCA.

    Sentence models confuse similar codes, such as E4012 and E4021, so each frequent code in
    `code_digests` gets an indicator column.
    """

    model: str
    code_digests: Hashes
    tfidf_weight: float
    mean: Floats
    joint_components: Floats
    cache_path: Path | None = field(default=None, metadata={"saved": False})

    @classmethod
    def fit_with_model(
        cls, sample: pl.Series, model: str, width: int, cache_path: Path | None
    ) -> Self:
        texts = sample.filter(sample.str.len_chars() > 0).unique(maintain_order=True)
        tfidf, codes = (
            TfidfEncoder.fit(sample, _TFIDF_WIDTH),
            _find_frequent_codes(texts, width // 2),
        )
        placeholders = np.zeros(0), np.zeros((0, 1))
        encoder = cls(
            sample.name,
            tfidf.term_digests,
            tfidf.components,
            tfidf.oov_threshold,
            model,
            hash_terms(codes),
            1.0,
            *placeholders,
            cache_path,
        )
        if len(texts):
            joint_vectors = encoder._compute_joint_vectors(texts)[0]
            encoder.tfidf_weight = _estimate_tfidf_weight(joint_vectors[:, :HIDDEN_SIZE])
            joint_vectors[:, HIDDEN_SIZE:] *= encoder.tfidf_weight
            encoder.mean = joint_vectors.mean(axis=0)
            encoder.joint_components = compute_svd_components(joint_vectors - encoder.mean, width)
        return encoder

    @property
    def block_specs(self) -> list[BlockSpec]:
        return [
            BlockSpec(
                self.name, "embedding", self.joint_components.shape[1] + len(self.code_digests)
            ),
            super().block_specs[1],
        ]

    def encode(self, batch: ColumnValues) -> Floats:
        texts = pl.Series(batch[self.name], dtype=pl.String)
        encoded = np.zeros((len(texts), self.block_specs[0].width + 1), np.float32)
        rows, width = (
            (texts.str.len_chars() > 0).arg_true().to_numpy(),
            self.joint_components.shape[1],
        )
        for start in range(0, len(rows) if self.mean.size else 0, _BATCH_SIZE):
            batch_rows = rows[start : start + _BATCH_SIZE]
            joint_vectors, encoded[batch_rows, -1] = self._compute_joint_vectors(
                texts.gather(batch_rows)
            )
            encoded[batch_rows, :width] = (joint_vectors - self.mean).astype(
                np.float64
            ) @ self.joint_components
        codes = _extract_codes(texts).to_frame("code").with_row_index().explode("code").drop_nulls()
        code_indices = DigestIndex(self.code_digests).find_terms(codes["code"])
        is_known = code_indices >= 0
        encoded[codes["index"].to_numpy()[is_known], width + code_indices[is_known]] = _CODE_WEIGHT
        return encoded

    def _compute_joint_vectors(self, texts: pl.Series) -> tuple[Floats, Floats]:
        """Return the concatenated vectors, and the out-of-vocabulary flag of each text."""
        tfidf = super().encode({self.name: texts})
        embeddings = embed_items(self.model, 0, texts.to_list(), self.cache_path)
        return np.hstack([embeddings, self.tfidf_weight * tfidf[:, :-1]], dtype=np.float32), tfidf[
            :, -1
        ]


def _extract_codes(texts: pl.Series) -> pl.Series:
    return texts.str.to_lowercase().str.extract_all(_CODE_PATTERN).list.unique()


def _find_frequent_codes(texts: pl.Series, max_codes: int) -> pl.Series:
    counts = _extract_codes(texts).explode().drop_nulls().alias("code").value_counts(name="n")
    frequent = counts.filter(pl.col("n") >= max(3, len(texts) / 1000))
    return frequent.sort("n", "code", descending=[True, False])["code"].head(max_codes)


def _estimate_tfidf_weight(embeddings: Floats) -> float:
    """Return a higher weight if a large sample has few near neighbours in `embeddings`.

    The classes of such texts must depend on their exact words.
    """
    sample = embeddings[:: -(-len(embeddings) // (2 * _FULL_WEIGHT_SAMPLE_SIZE))]
    similarities = sample @ sample.T
    np.fill_diagonal(similarities, -1)
    dispersion = np.interp(np.median(similarities.max(axis=1)), [0.55, 0.75], [1, 0])
    return round(
        float(
            _MIN_TFIDF_WEIGHT
            + (1 - _MIN_TFIDF_WEIGHT) * dispersion * min(len(sample) / _FULL_WEIGHT_SAMPLE_SIZE, 1)
        ),
        2,
    )
