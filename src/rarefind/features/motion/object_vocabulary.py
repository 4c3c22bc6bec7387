"""The default video vocabulary: words for tracked objects, or motion words as a fallback."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise
from typing import Self

import numpy as np

from rarefind.features.motion.flow import iter_grey_frames, iter_pairwise_flow
from rarefind.features.motion.object_tracking import (
    OBSERVATION_DTYPE,
    ObjectObservations,
    create_object_tracker,
)
from rarefind.features.motion.settings import SETTINGS
from rarefind.features.motion.stabilisation import stabilise_frames
from rarefind.features.motion.traffic import ANOMALY_NAMES, TrafficModel, aggregate_by_object
from rarefind.features.motion.vocabularies import (
    MOTION_DTYPE,
    MotionVocabulary,
    VideoExcerpt,
    iter_motion_windows,
)
from rarefind.features.vocabularies import NO_WORD, TokenArray, TokenWindow
from rarefind.sources.media.video import Pixels, VideoFrame
from rarefind.utils.arrays import Floats, Ints

TOKEN_DTYPE = np.dtype([*MOTION_DTYPE.descr, ("kind", "u1"), ("observation", OBSERVATION_DTYPE)])
CELL_TOKEN, OBSERVATION_TOKEN, CONTEXT_TOKEN = range(3)
"""Token kinds. A context token has no word, but affects the scores of later observations."""
_LATTICE = np.array([(x, y) for x in (0, -0.35, 0.35) for y in (0, -0.35, 0.35)])
"""Offsets of the tokens of one observation, as fractions of its box."""
_ANOMALY_PRIORITIES = np.where(np.array(ANOMALY_NAMES) == "conflict", SETTINGS.conflict_priority, 1)
"""Any anomalous object obstructs others, so "conflict" has the lowest priority as its word."""
_CELL_SIZE = SETTINGS.flow_cell_size // 2  # Pixels of a half-size picture.


@dataclass
class ObjectVocabulary(MotionVocabulary):
    """An anomalous object's word is its highest-scoring anomaly, independent of its position.

    Objects cannot be separated in a crowd. If too few rare examples contain an object that
    scores above typical footage, `uses_cell_words` is set, and the words are those of the moving
    cells.
    """

    traffic_history: Floats
    uses_cell_words: bool = False

    @property
    def size(self) -> int:
        return super().size + len(ANOMALY_NAMES) + 1

    @staticmethod
    def read_windows(recording: VideoExcerpt, length: float) -> Iterator[TokenWindow]:
        tracker, frames = create_object_tracker(
            stabilise_frames(iter_grey_frames(recording.iter_frames()))
        )
        pending = [context := np.zeros(0, OBSERVATION_DTYPE)]

        def track_frames() -> Iterator[tuple[VideoFrame, Pixels]]:
            if tracker:
                for frame, grey, planes in frames:
                    pending.append(tracker.process_frame(planes, frame.seconds))
                    yield frame, grey
                pending.append(tracker.flush_observations())

        # Observations are delayed, so a window is yielded only after the next has been read.
        windows = iter_motion_windows(iter_pairwise_flow(track_frames()), recording.start, length)
        for window, _ in pairwise(chain(windows, [None])):
            assert window
            observations = np.concatenate(pending)
            is_due = observations["seconds"] <= window.end
            tokens = _append_object_tokens(window.tokens, observations[is_due], context, window.end)
            pending[:], context = (
                [observations[~is_due]],
                np.concatenate([context, observations[is_due]]),
            )
            context = context[context["seconds"] > window.end - SETTINGS.context_clips]
            yield window._replace(tokens=tokens)

    @classmethod
    def fit(
        cls, typical: Sequence[TokenArray], rare: Sequence[TokenArray], ngrams: int = 1
    ) -> Self:
        traffic = TrafficModel()
        # Route co-occurrence needs much data, so the mostly typical rare examples count too.
        for documents, add in (typical, traffic.add_observations), (rare, traffic.add_routes):
            for observations in map(_extract_observations, documents):
                for second in np.unique(seconds := observations["seconds"].astype(int)):
                    add(observations[seconds == second])
        mean_log_speed = MotionVocabulary.fit(
            [tokens[tokens["kind"] == CELL_TOKEN] for tokens in typical], []
        ).mean_log_speed
        vocabulary = cls(mean_log_speed, traffic.history.astype(np.float32))
        typical_scores, rare_scores = (
            np.array(
                [vocabulary._score_objects(document)[1].max(initial=0) for document in documents]
            )
            for documents in (typical, rare)
        )
        typical_score = np.quantile(typical_scores, SETTINGS.typical_score_quantile)
        n_anomalous = np.sum(rare_scores > max(typical_score, SETTINGS.saturation_score))
        vocabulary.uses_cell_words = bool(n_anomalous < SETTINGS.min_object_examples)
        return vocabulary

    def encode(self, tokens: TokenArray) -> Ints:
        if self.uses_cell_words:
            return np.where(tokens["kind"] == CELL_TOKEN, super().encode(tokens), NO_WORD)
        (ids, scores), observations = self._score_objects(tokens), _extract_observations(tokens)
        max_scores, top_anomalies = (
            dict(zip(ids, values, strict=True))
            for values in (scores.max(1), (scores * _ANOMALY_PRIORITIES).argmax(1))
        )
        fractions = np.array(
            [max_scores.get(id, 0) / SETTINGS.saturation_score for id in observations["id"]]
        )
        anomaly_words = super().size + np.array(
            [top_anomalies.get(id, 0) for id in observations["id"]], int
        )
        is_anomalous = fractions[:, None] > (np.arange(len(_LATTICE)) + 0.5) / len(_LATTICE)
        words = np.full((1, len(tokens)), NO_WORD)
        words[0, tokens["kind"] == OBSERVATION_TOKEN] = np.where(
            is_anomalous, anomaly_words[:, None], self.size - 1
        ).ravel()
        return words

    def attribute_scores(self, tokens: TokenArray, word_scores: Floats) -> Floats:
        token_scores, is_cell = np.nan_to_num(word_scores[0]), tokens["kind"] == CELL_TOKEN
        token_scores[is_cell] = super().attribute_scores(tokens[is_cell], word_scores[:, is_cell])
        return np.asarray(token_scores)

    def _score_objects(self, tokens: TokenArray) -> tuple[Ints, Floats]:
        current, context = (
            _extract_observations(tokens),
            tokens["observation"][tokens["kind"] == CONTEXT_TOKEN],
        )
        start_seconds = current["seconds"].min(initial=np.inf)
        observations = np.concatenate([context[context["seconds"] < start_seconds], current])
        return aggregate_by_object(
            observations, self._traffic_model.score_observations(observations), start_seconds
        )

    @cached_property
    def _traffic_model(self) -> TrafficModel:
        return TrafficModel(self.traffic_history)


def _extract_observations(tokens: TokenArray) -> ObjectObservations:
    return np.asarray(tokens["observation"][tokens["kind"] == OBSERVATION_TOKEN][:: len(_LATTICE)])


def _append_object_tokens(
    cell_tokens: TokenArray,
    observations: ObjectObservations,
    context: ObjectObservations,
    end: float,
) -> TokenArray:
    records = np.concatenate([np.repeat(observations, len(_LATTICE)), context])
    offsets = np.vstack([np.tile(_LATTICE, (len(observations), 1)), np.zeros((len(context), 2))])
    tokens = np.zeros(len(cell_tokens) + len(records), TOKEN_DTYPE)
    tokens[list(MOTION_DTYPE.names or ())][: len(cell_tokens)] = cell_tokens
    object_tokens, is_context = (
        tokens[len(cell_tokens) :],
        np.arange(len(records)) >= len(records) - len(context),
    )
    object_tokens["kind"], object_tokens["observation"] = (
        np.where(is_context, CONTEXT_TOKEN, OBSERVATION_TOKEN),
        records,
    )
    object_tokens["seconds"] = np.where(is_context, end, records["seconds"])
    object_tokens["x"] = (records["x"] + offsets[:, 0] * records["width"]).clip(0, 0.999)
    object_tokens["y"] = (records["y"] + offsets[:, 1] * records["height"]).clip(0, 0.999)
    object_tokens["speed"], object_tokens["direction"] = (
        records["speed"] + 1,
        np.rint(4 * records["heading"]) % 4,
    )
    object_tokens["rows"], object_tokens["columns"] = (
        np.rint(records["down"] / _CELL_SIZE),
        np.rint(records["across"] / _CELL_SIZE),
    )
    return tokens
