"""The default text models: MiniLM (Wang et al. 2020) as in Reimers and Gurevych (2019)."""

from collections.abc import Sequence
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from rarefind.features.encoders.projection import normalise_rows
from rarefind.features.networks.hub import get_model_directory
from rarefind.features.networks.transformer import (
    HIDDEN_SIZE,
    TransformerGraphBuilder,
    read_weights,
)
from rarefind.utils.arrays import Floats
from rarefind.utils.parallel import map_in_threads

_PASSAGE_TOKENS = 126
_MAX_PASSAGES = 32
_BATCH_TOKENS = 256  # tokens


class SentenceModel:
    def __init__(self, name: str) -> None:
        directory = get_model_directory(name)
        self.tokenizer = _load_tokenizer(directory / "tokenizer.json")
        self._start_token, self._end_token = self.tokenizer.encode("").ids
        weights = read_weights(directory)
        self._token_embeddings = weights["embeddings.word_embeddings.weight"]
        self._position_embeddings = weights["embeddings.position_embeddings.weight"]
        self._position_embeddings = (
            self._position_embeddings + weights["embeddings.token_type_embeddings.weight"][0]
        )
        graph = TransformerGraphBuilder(weights, n_heads=12, epsilon=1e-12)
        x = graph.add_layer_norm("x", "embeddings.LayerNorm")
        for index in range(sum(key.endswith("query.weight") for key in weights)):
            prefix = f"encoder.layer.{index}"
            attended = graph.add_attention(
                x, f"{prefix}.attention.self", f"{prefix}.attention.output.dense"
            )
            x = graph.add_layer_norm(
                graph.add_node("Add", x, attended), f"{prefix}.attention.output.LayerNorm"
            )
            feed_forward = graph.add_feed_forward(
                x, f"{prefix}.intermediate.dense", f"{prefix}.output.dense"
            )
            x = graph.add_layer_norm(
                graph.add_node("Add", x, feed_forward), f"{prefix}.output.LayerNorm"
            )
        self._session = graph.build_session(["x"], [x])

    def embed_texts(self, texts: Sequence[str]) -> Floats:
        """Return a unit vector for each of `texts`. A long text is the mean of its passages."""
        encodings = self.tokenizer.encode_batch(list(texts), add_special_tokens=False)
        passages = [
            (row, ids)
            for row, encoding in enumerate(encodings)
            for ids in self._split_passages(encoding.ids)
        ]
        passages.sort(key=lambda passage: len(passage[1]))
        batches = []  # Each holds passages of one length, so nothing is padded.
        for length, group in groupby(passages, lambda passage: len(passage[1])):
            same_length, batch_size = list(group), _BATCH_TOKENS // length
            batches += [
                same_length[start : start + batch_size]
                for start in range(0, len(same_length), batch_size)
            ]

        def embed_batch(batch: list[tuple[int, list[int]]]) -> Floats:
            tokens = np.array([ids for _, ids in batch])
            inputs = self._token_embeddings[tokens] + self._position_embeddings[: tokens.shape[1]]
            return normalise_rows(self._session.run(None, {"x": inputs})[0].mean(axis=1))

        sums = np.zeros((len(texts), HIDDEN_SIZE), np.float32)
        vectors = np.concatenate(map_in_threads(embed_batch, batches))
        np.add.at(sums, [row for row, _ in passages], vectors)
        return normalise_rows(sums)

    def _split_passages(self, ids: list[int]) -> list[list[int]]:
        """Split `ids` into equal passages, and keep at most `_MAX_PASSAGES`, evenly spaced."""
        n_passages = max(-(-len(ids) // _PASSAGE_TOKENS), 1)
        selected = (
            range(n_passages)
            if n_passages <= _MAX_PASSAGES
            else np.linspace(0, n_passages - 1, _MAX_PASSAGES).astype(int)
        )
        bounds = (
            (len(ids) * index // n_passages, len(ids) * (index + 1) // n_passages)
            for index in selected
        )
        return [[self._start_token, *ids[start:stop], self._end_token] for start, stop in bounds]


def _load_tokenizer(path: Path) -> Any:
    """Load without padding or truncation. The `pretrained` extra pins tokenizers below 1.0."""
    from tokenizers import Tokenizer

    tokenizer: Any = Tokenizer.from_file(str(path))
    if hasattr(tokenizer, "compile"):
        tokenizer.padding = tokenizer.truncation = None
        return tokenizer.compile()
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


load_sentence_model = cache(SentenceModel)
