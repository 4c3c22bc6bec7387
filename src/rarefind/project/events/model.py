"""Learning rare events from recordings that have one label each and no event locations."""

from dataclasses import dataclass, field
from functools import partial
from math import inf
from pathlib import Path
from typing import Any, Self

import numpy as np

from rarefind import kinds
from rarefind.errors import RarefindError
from rarefind.features.vocabularies import TokenVocabulary, Vocabulary, count_words
from rarefind.kinds.recording_adapter import RecordingAdapter
from rarefind.migrations.event_model import migrate_event_model
from rarefind.project.events.examples import (
    TrainingDocument,
    count_classes,
    open_labelled_recordings,
    read_segments,
    sample_training_data,
    trim_examples,
)
from rarefind.project.events.labels import choose_typical_class
from rarefind.project.events.schemas import EVENT_MODEL_FORMAT, iterate_event_schemas
from rarefind.project.paths import list_source_files
from rarefind.sources.spec import SourceSpec, to_source_spec
from rarefind.storage import archive
from rarefind.storage.objects import check_format, deserialize, report_damage, serialize
from rarefind.topics.model import RareTopicModel
from rarefind.utils.column_names import normalise_name
from rarefind.utils.progress import track_progress

_WINDOWS_PER_GROUP = 10
_MIN_FALSE_ALARMS = 5  # Typical windows above the threshold that calibration needs.


@dataclass
class EventModel:
    """A topic model, with the vocabulary and window length that produce its documents.

    Create one with `fit` or `load`.

    Parameters
    ----------
    topic_model : RareTopicModel
        The fitted topic model.
    vocabulary : object
        The fitted vocabulary, which maps tokens to word ids.
    window : float
        The window length, in seconds or tokens.
    examples : dict
        The number of training examples of each class.
    topic_maps : dict
        The arrays that visualise the topics of a video model.
    notes : list of str
        Warnings from training.
    source_files : list of Path, default=[]
        The training files. A saved model is no more readable than they are.

    Examples
    --------
    >>> from tempfile import mkdtemp
    >>> table = Path(mkdtemp(), "runs.csv")
    >>> _ = table.write_text("tokens,label\\n" + "a b a c,normal\\n" * 9 + "a x x c,crash\\n")
    >>> model = EventModel.fit(table)
    >>> model.typical, model.examples, model.window
    ('normal', {'normal': 9, 'crash': 1}, 50)
    """

    topic_model: RareTopicModel
    vocabulary: Vocabulary
    window: float
    examples: dict[str, int]
    topic_maps: archive.ArchivePart
    notes: list[str]
    source_files: list[Path] = field(default_factory=list)

    @classmethod
    def fit(
        cls,
        source: str | Path | SourceSpec,
        *,
        typical: str | None = None,
        words: str | None = None,
        column: str | None = None,
        ngrams: int = 1,
        window: float | None = None,
        n_topics: int | None = None,
        false_alarm_rate: float = 0.02,
        seed: int = 0,
    ) -> Self:
        """Fit a model to labelled recordings.

        Typical recordings are split into windows. An event may be anywhere in a rare recording.

        Parameters
        ----------
        source : str, Path or SourceSpec
            A file, directory or project. A spec's `labels` is a column name or a table's path.
        typical : str, optional
            The typical class. By default it is inferred from the class names and counts.
        words : str, optional
            The vocabulary: "things", "motion" or "place" for video, and otherwise "tokens",
            "text" or "log". By default it is inferred from the recordings.
        column : str, optional
            The table column that holds the tokens or text.
        ngrams : int, default=1
            The maximum n-gram length. Video supports only 1.
        window : float, optional
            The window length, in seconds or tokens. By default it depends on the recordings.
        n_topics : int, optional
            The number of typical topics. The default depends on the vocabulary.
        false_alarm_rate : float, default=0.02
            The target fraction of typical windows that score above the threshold.
        seed : int, default=0
            The random seed.

        Returns
        -------
        EventModel
            The fitted model.
        """
        recordings, iter_labelled = open_labelled_recordings(to_source_spec(source), column)
        notes = recordings.notes
        canonical_names, examples, sample = count_classes(iter_labelled(), notes)
        typical = choose_typical_class(examples, typical)
        adapter = recordings.adapter
        vocabulary_names = adapter.list_vocabularies(sample[0], ngrams)
        if words not in (None, *vocabulary_names):
            choices = " or ".join(vocabulary_names)
            raise RarefindError(f"For this source --words is {choices}, not {words!r}.")
        vocabulary_type = adapter.vocabularies[words or vocabulary_names[0]]
        window = window or adapter.choose_window_length(sample, vocabulary_type)
        topic_model = RareTopicModel(
            n_topics or vocabulary_type.n_topics, typical, seed, false_alarm_rate=false_alarm_rate
        )
        topic_model.validate_parameters()
        if not 0 < window < inf:
            raise RarefindError(f"window must be a positive number of seconds or tokens: {window}.")

        relabelled_recordings = (
            recording._replace(label=canonical_names[normalise_name(recording.label)])
            for recording in iter_labelled()
            if recording.label
        )
        recording_iterator = track_progress(relabelled_recordings, "Reading", examples.total())
        typical_documents, rare_examples = sample_training_data(
            recording_iterator, partial(read_segments, vocabulary_type, notes), window, topic_model
        )
        labels = [str(recording.label) for recording, _ in (*typical_documents, *rare_examples)]
        for name in sorted(examples.keys() - set(labels)):
            reason = f" {notes[-1]}" if notes else ""
            raise RarefindError(f"Every example of {name!r} is empty, still or unreadable.{reason}")
        tokens = [span.tokens for _, span in typical_documents]
        vocabulary = vocabulary_type.fit(
            tokens,
            [segment.tokens for _, segments in rare_examples for segment in segments],
            ngrams,
        )
        encoded_documents = list(map(vocabulary.encode, tokens))
        event_documents = trim_examples(
            rare_examples, vocabulary, count_words(encoded_documents, vocabulary.size), topic_model
        )
        encoded_documents += [vocabulary.encode(span.tokens) for _, span in event_documents]
        topic_model.fit(
            count_words(encoded_documents, vocabulary.size),
            labels,
            _assign_groups(typical_documents + event_documents, window),
        )
        if len(typical_documents) < (min_windows := round(_MIN_FALSE_ALARMS / false_alarm_rate)):
            notes.append(
                f"The alarm is set from only {len(typical_documents):,} typical windows, so "
                f"its rate is a "
                f"guess. Give {min_windows:,} or more, which is {min_windows * window:,.0f} "
                f"{adapter.unit}, "
                "from several recordings."
            )
        topic_maps = adapter.build_topic_maps(
            topic_model, vocabulary, typical_documents + event_documents, encoded_documents
        )
        return cls(
            topic_model,
            vocabulary,
            window,
            dict(examples),
            topic_maps,
            list(dict.fromkeys(notes)),
            list_source_files(to_source_spec(source)),
        )

    @property
    def typical(self) -> str:
        return str(self.topic_model.typical)

    @property
    def vocabulary_name(self) -> str:
        """The name of the vocabulary: things, motion, place, tokens, text or log."""
        return next(
            name
            for name, vocabulary_type in _get_vocabulary_types().items()
            if type(self.vocabulary) is vocabulary_type
        )

    @property
    def adapter(self) -> RecordingAdapter:
        return next(
            adapter
            for adapter in kinds.list_recording_adapters()
            if self.vocabulary_name in adapter.vocabularies
        )

    @property
    def event_classes(self) -> list[str]:
        """The rare classes, in the order of their topics."""
        return [name for name in self.topic_model.classes_.tolist() if name != self.typical]

    def get_top_terms(self, topic: int, n: int) -> list[tuple[str, float]]:
        """Return up to `n` frequent, distinctive terms of `topic`, with their probabilities."""
        if not isinstance(self.vocabulary, TokenVocabulary):
            return []
        phi, sizes = self.topic_model.components_, self.topic_model.topic_sizes_
        is_observed = (
            phi[topic] * (sizes[topic] + self.vocabulary.size * self.topic_model.beta_) > 0.5
        )
        weight = is_observed * phi[topic] * np.log1p(phi[topic] / (sizes @ phi / sizes.sum()))
        top_indices = np.argsort(-weight, kind="stable")[: min(n, is_observed.sum())]
        return [
            (self.vocabulary.terms[v], float(phi[topic, v]))
            for v in top_indices[np.argsort(-phi[topic, top_indices])]
        ]

    def build_summary(self) -> dict[str, Any]:
        """Return the classes, settings, threshold and notes as JSON-serialisable values."""
        classes = [
            {"class": self.typical, "role": "typical", "examples": self.examples[self.typical]}
        ]
        for topic, name in enumerate(self.event_classes, self.topic_model.n_topics):
            classes.append({"class": name, "role": "event", "examples": self.examples[name]})
            if terms := self.get_top_terms(topic, 5):
                classes[0]["words"] = None
                classes[-1]["words"] = ", ".join(term for term, _ in terms)
        settings = {
            "words": self.vocabulary_name,
            "window": self.window,
            "topics": self.topic_model.n_topics,
        }
        return {
            "classes": classes,
            **settings,
            "threshold": self.topic_model.threshold_,
            "notes": self.notes,
        }

    def save(self, path: str | Path) -> None:
        """Write one .npz file, which `RareTopicModel.load` can read too."""
        parts = {
            "topic_model": self.topic_model.to_saved(),
            "event_model": serialize(self, iterate_event_schemas(type(self)), EVENT_MODEL_FORMAT),
        }
        archive.write(path, parts, sources=self.source_files)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        parts, file_name = archive.read(path), str(path)
        with report_damage(file_name):
            if "event_model" not in (parts := migrate_event_model(parts)):
                raise RarefindError(f"{path} has no vocabulary. Make it with: rarefind events fit")
            check_format(parts["event_model"], EVENT_MODEL_FORMAT, file_name)
            model = deserialize(parts["event_model"], iterate_event_schemas(cls), cls)
            model.topic_model = RareTopicModel.from_saved(parts["topic_model"], file_name)
        model.source_files = []
        return model


def _assign_groups(documents: list[TrainingDocument], window: float) -> list[int]:
    """Return a group id per document. Adjacent windows share one, as they are correlated."""
    keys = [
        (recording.id, span.start // (_WINDOWS_PER_GROUP * window)) for recording, span in documents
    ]
    group_ids = {key: index for index, key in enumerate(dict.fromkeys(keys))}
    return [group_ids[key] for key in keys]


def _get_vocabulary_types() -> dict[str, type[Vocabulary]]:
    return {
        name: vocabulary_type
        for adapter in kinds.list_recording_adapters()
        for name, vocabulary_type in adapter.vocabularies.items()
    }
