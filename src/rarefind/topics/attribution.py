"""Attribution of a rare event to the tokens of a window."""

from typing import Any

import numpy as np

from rarefind.features.vocabularies import TokenArray, Vocabulary
from rarefind.topics.corpus import BagOfWords, subsample_counts
from rarefind.topics.model import RareTopicModel
from rarefind.utils.arrays import Floats, Ints


def compute_topic_posteriors(
    model: RareTopicModel, word_ids: Ints, label: Any
) -> tuple[Floats, Ints]:
    """Return p(topic | word) for a document's distinct words, and a row index per `word_ids` entry.

    The last row is all NaN, and stands for out-of-vocabulary words.
    """
    words, counts = np.unique(word_ids[word_ids >= 0], return_counts=True)
    responsibilities = model.infer_word_topics(
        BagOfWords(words, subsample_counts(counts, model.max_tokens)), label
    )
    rows = np.where(word_ids < 0, -1, np.searchsorted(words, word_ids))
    return np.vstack([responsibilities, np.full(responsibilities.shape[1], np.nan)]), rows


def compute_attribution(
    model: RareTopicModel, words: Vocabulary, tokens: TokenArray, label: Any
) -> Floats:
    """Return each token's attribution to the event of class `label`, in [0, 1].

    It is the mean of the word's posterior in this document and `model.compute_contrast`. With one
    training example the model is overconfident about the event's topic proportion, so the posterior
    alone is near 0 or near 1 for almost all tokens.
    """
    word_ids = words.encode(tokens)
    responsibilities, rows = compute_topic_posteriors(model, word_ids, label)
    posterior = responsibilities[:, model.n_topics :].sum(axis=1)[rows]
    return words.attribute_scores(tokens, (posterior + model.compute_contrast(word_ids, label)) / 2)


def compute_saliency(
    model: RareTopicModel, words: Vocabulary, tokens: TokenArray, label: str
) -> Floats:
    """Rescale attributions to [0, 1], with 0 up to a cutoff between their median and maximum."""
    scores = compute_attribution(model, words, tokens, label) + 1e-9
    max_score = scores.max()
    cutoff = np.clip((np.median(scores) + max_score) / 2, 0.5 * max_score, 0.85 * max_score)
    return np.asarray(np.clip((scores - cutoff) / (max_score - cutoff), 0, 1), np.float32)
