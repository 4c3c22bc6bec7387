"""The backend for a stream: its queued questions and alarms, and a model of the answers."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rarefind.errors import PoolExhausted, RarefindError
from rarefind.project.backend import Backend
from rarefind.project.item_keys import format_title, group_by_key, normalise_keys
from rarefind.project.live.item_buffer import (
    VECTOR_CELL,
    BufferedItem,
    StreamCache,
    drop_hidden_cells,
)
from rarefind.project.paths import restrict_project
from rarefind.project.results import (
    Card,
    Cell,
    Item,
    Matches,
    Question,
    Status,
    StreamActivity,
    StreamCounts,
    Written,
)
from rarefind.project.store.annotation_store import AnnotationStore
from rarefind.project.store.database import StoredItem
from rarefind.project.store.entries import Actor
from rarefind.project.store.settings import (
    ProjectSettings,
    SettingsSection,
    SourceMetadata,
    StreamMetadata,
    StreamProgress,
)
from rarefind.reasons import NEW_KIND, REASONS
from rarefind.sources.spec import NON_FEATURE_ROLES, TEXT_ROLES, Role, Roles, SourceSpec

if TYPE_CHECKING:
    from rarefind.kinds.stream_reader import StreamReader
    from rarefind.pool.classifier import Classifier
    from rarefind.project.live.model import LabelPrediction, LiveModel

NO_NEW_CLASS_ADVICE = (
    "No new class has come up lately. A stream can bring one at any time, so keep answering."
)


class LiveBackend(Backend):
    """`StreamRunner` supplies its items. Other processes may answer concurrently."""

    def __init__(self, annotation_store: AnnotationStore) -> None:
        super().__init__(annotation_store)
        self.queue, self.unparsed_text = self.stream_cache.load_queue()
        self.progress, self.status_message = (
            self.database.load_section(StreamProgress),
            "Not watching.",
        )
        self._model: LiveModel | None = None

    @staticmethod
    def build_initial_settings(
        spec: SourceSpec, method: str, rate: float, seed: int, initial_classifier: Classifier | None
    ) -> list[SettingsSection]:
        from rarefind.stream.finder import StreamFinder

        StreamFinder(method, rate, seed)
        if initial_classifier and method != "auto":
            raise RarefindError("--from goes on with the default method. Leave out --method.")
        facts = _identify_source(spec, initial_classifier)
        spec = replace(spec, path=facts.path)
        return [
            ProjectSettings(
                "live", spec, {}, method, seed, float(rate), inherited=bool(initial_classifier)
            ),
            facts,
        ]

    @property
    def stream_cache(self) -> StreamCache:
        return StreamCache(self.cache_directory)

    @property
    def has_row_numbers(self) -> bool:
        return not self.reader.id_column

    @cached_property
    def initial_classifier(self) -> Classifier | None:
        """The classifier that the stream was warm-started from, if any."""
        from rarefind.project.saved import read_classifier

        saved = self.database.read_initial_classifier()
        return read_classifier(BytesIO(saved), f"The classifier in {self.path}") if saved else None

    @cached_property
    def reader(self) -> StreamReader:
        settings, reader_state = (
            self.database.settings,
            self.database.load_section(StreamMetadata).learned,
        )
        if self.initial_classifier:
            return _create_reader(self.initial_classifier, settings.spec, reader_state)
        return self.kind.feed(settings.spec, settings.method, reader_state)

    @property
    def model(self) -> LiveModel:
        """The model for the current roles. Hold `model_lock` while using it."""
        from rarefind.project.live.model import LiveModel, WarmStartLiveModel

        roles = self.annotation_store.changed_roles
        if self._model is None or self._model.changed_roles != roles:
            model_factory = (
                partial(WarmStartLiveModel, self.initial_classifier)
                if self.initial_classifier
                else LiveModel
            )
            self._model = model_factory(
                self.annotation_store, roles, *self.stream_cache.load_snapshot(roles)
            )
        return self._model

    def build_classifier(self) -> Classifier:
        with self.model_lock:
            classifier = self.model.build_classifier(self.reader)
            classifier.metadata_ = {
                "reading": self.reader.get_read_options()
            } | classifier.metadata_
            with self.database.lock:
                classifier.metadata_ |= {
                    "kind": self.kind.name,
                    "unusual": self.annotation_store.state.compute_unusual_flags(),
                }
        return classifier

    def switch_source(self, address: str, allow_change: bool) -> None:
        """Read from `address` from now on. A different path requires `allow_change`."""
        new_facts, old_facts = (
            _identify_source(
                replace(self.database.settings.spec, path=address), self.initial_classifier
            ),
            self.database.source_metadata,
        )
        if new_facts.kind != old_facts.kind or not (
            allow_change or new_facts.path == old_facts.path
        ):
            raise RarefindError(f"{self.path} is for {old_facts.path}. Say which --project to use.")
        with self.database.transaction():
            self.database.update_section(SourceMetadata, path=new_facts.path)
            self.database.update_section(
                ProjectSettings, spec=replace(self.database.settings.spec, path=new_facts.path)
            )
        restrict_project(self.path, self.database.settings.spec)
        vars(self).pop("reader", None)

    def set_regions(self, regions: str) -> None:
        """Set a published method's `regions`: a grid such as "2x4", or a mask file's path."""
        reader_state = self.reader.get_region_state(regions)
        if self.database.load_section(StreamMetadata).learned not in ({}, reader_state):
            raise RarefindError(f"{self.path} has other regions. Start another --project.")
        self.database.update_section(StreamMetadata, learned=reader_state)
        del self.reader

    def rewind(self) -> None:
        """Reset the reader to the start of the source. Its items keep their numbers."""
        first_number = self.progress.first
        self.progress, self.unparsed_text = (
            StreamProgress(seen=first_number, first=first_number),
            "",
        )
        self.queue.alarms = []

    def list_open_questions(self) -> list[BufferedItem]:
        """Return unanswered questions, with displayed ones, so that undo restores a question."""
        with self.model_lock, self.database.lock:
            displayed = [item for item in self.queue.held if item.why not in ("", "alarm")]
            items, state = (
                {item.id: item for item in self.queue.asked + displayed},
                self.annotation_store.state,
            )
            return [
                item for id, item in items.items() if state.get_label_status(id) == "unlabelled"
            ]

    def select_questions(self, n: int, collect: str | None, persist: bool) -> list[Question]:
        """Return up to `n` queued questions, ranked by novelty and uncertainty.

        Every third is an uncertain alarm, if there is one. The ranking favours anomalies, so a
        common class could otherwise stay unlabelled and raise thousands of false alarms.
        """
        if collect is not None:
            raise RarefindError("A stream has no pool to collect from. Its alarms do that job.")
        with self.model_lock:
            ranked = self.model.rank_items(self.list_open_questions())
            with self.database.lock:
                state = self.annotation_store.state
                is_alarm_due = (len(state.labels) + len(state.skipped)) % 3 == 2
                alarms = [
                    alarm
                    for alarm in self.queue.alarms
                    if state.get_label_status(alarm.id) == "unlabelled"
                ]
            if is_alarm_due and (
                uncertain := self.model.rank_items(self.model.filter_uncertain_alarms(alarms)[-1:])
            ):
                ranked = uncertain + [pair for pair in ranked if pair[0].id != uncertain[0][0].id]
            if not (ranked := ranked[:n]):
                raise PoolExhausted("No question is waiting. They come as the stream is watched.")
            self.queue.retain_displayed(items := [item for item, _ in ranked])
            if persist:
                self.stream_cache.save_issued_items(items)
            return [
                Question(item.id, item.why, REASONS.get(item.why, item.why), *prediction)
                for item, prediction in ranked
            ]

    def build_stored_items(self, ids: Sequence[str]) -> dict[str, StoredItem]:
        stored_items = {}
        for id, item in zip(ids, map(self.get_buffered_item, ids), strict=True):
            number = None if item.number is None else str(item.number)
            stored_items[id] = StoredItem(
                number, item.cells, self.stream_cache.load_media(id) or self.database.read_media(id)
            )
        return stored_items

    def find_items(self, column: str | None, keys: Sequence[str]) -> dict[str, list[str]]:
        """Look up `keys` among the answered items, queued questions and recent alarms."""
        from rarefind.sources.frames import to_frame

        cells = self._get_buffered_cells()
        if column is None:
            return {item: [item] for item in keys if item in cells}
        values = to_frame([{column: row.get(column)} for row in cells.values()]) if cells else None
        return (
            {}
            if values is None
            else group_by_key(zip(normalise_keys(values[column]), cells, strict=True))
        )

    def infer_is_unusual(self, ids: Sequence[str], was_queried: bool) -> bool | None:
        """Infer True for novel items if no class is normal, and False for corrected alarms."""
        unusual_flags = self.annotation_store.state.compute_unusual_flags().values()
        if all(unusual_flags) and all(self.get_buffered_item(id).why == NEW_KIND for id in ids):
            return True
        alarms = (*self.queue.alarms, *self.queue.listed)
        classified_ids = {alarm.id for alarm in alarms if alarm.why == "alarm" and alarm.label}
        return False if classified_ids >= set(ids) and not was_queried else None

    def get_query_reason(self, id: str) -> str | None:
        return REASONS.get(self.get_buffered_item(id).why)

    def get_buffered_item(self, id: str) -> BufferedItem:
        with self.model_lock:
            if item := self.queue.find_item(id) or self.stream_cache.load_issued_item(id):
                return item
        if (stored := self.database.read_items([id]).get(id)) is None:
            raise RarefindError(f"Item {id} has passed: only questions and recent alarms are kept.")
        return BufferedItem(id, stored.cells, "", 0.0, "", None, int(stored.fingerprint or 0))

    def get_status(self, wait: bool) -> Status:
        summary = self.annotation_store.build_status()
        if summary.advice_code == "unchecked":
            return replace(summary, advice=NO_NEW_CLASS_ADVICE, advice_code="continue")
        return summary

    def get_activity(self) -> StreamActivity:
        progress, waiting_count = self.progress, len(self.list_open_questions())
        counts = StreamCounts(
            progress.seen, progress.asked, progress.alarms, progress.malformed, waiting_count
        )
        return StreamActivity(counts, self.status_message)

    def get_item(self, id: str) -> Item:
        with self.model_lock:
            self.queue.retain_displayed([item := self.get_buffered_item(id)])
            ((card, cells),) = self._build_views([item])
        return Item(**vars(card), cells=cells, neighbours=[])

    def get_cards(self, ids: Sequence[str]) -> list[Card]:
        with self.model_lock:
            return [card for card, _ in self._build_views(list(map(self.get_buffered_item, ids)))]

    def search_items(self, text: str, n: int) -> Matches:
        """Search the answered items, queued questions and recent alarms."""
        from rarefind.project.review.search import SearchQuery
        from rarefind.sources.frames import to_frame

        with self.model_lock:
            cells = self._get_buffered_cells()
            query, ids = SearchQuery(text, self.model.columns), list(cells)
            null_cells = dict.fromkeys(self.model.columns)
            rows, total = query.find_rows(
                [to_frame([null_cells | item_cells for item_cells in cells.values()])]
                if cells
                else [],
                n,
            )
            if not total:
                query.check_column_names()
            cards = self.get_cards([ids[row] for row in rows])
        return Matches([query.highlight_matches(card, cells[card.id]) for card in cards], total)

    def list_recent_alarms(self) -> list[dict[str, Any]]:
        """Return the latest alarms, newest first, as card fields plus alarm fields."""
        with self.model_lock, self.database.lock:
            alarms = self.queue.listed = self.queue.alarms[::-1]
            resolve_name = self.annotation_store.state.get_current_name
            views = self._build_views(
                alarms, [(alarm.label and resolve_name(alarm.label), None) for alarm in alarms]
            )
        return [
            vars(card)
            | {
                "time": alarm.time,
                "where": self.reader.format_location(alarm.cells),
                "count": alarm.size,
            }
            | {"fields": alarm.fields, "p_unusual": alarm.score, "new": alarm.why == NEW_KIND}
            for (card, _), alarm in zip(views, alarms, strict=True)
        ]

    def render_picture(self, id: str, size: int) -> bytes | None:
        return (media := self.get_media(id)) and self.reader.extract_picture(media)

    def get_details(self, id: str) -> dict[str, Any]:
        return (
            self.reader.get_details(cells)
            if (cells := drop_hidden_cells(self.get_buffered_item(id).cells))
            else {}
        )

    def get_media(self, id: str) -> bytes | None:
        return (
            self.database.read_media(id)
            or self.stream_cache.load_media(id)
            or self.reader.read_media(self.get_buffered_item(id).cells)
        )

    def get_roles(self) -> Roles:
        columns = self.database.load_section(StreamMetadata).columns
        return {
            name: column["role"] for name, column in columns.items()
        } | self.annotation_store.changed_roles

    def check_role(self, column: str, role: Role) -> None:
        if self.initial_classifier:
            raise RarefindError(
                "The roles are those of the classifier that this stream began with."
            )
        if self.reader.has_fixed_roles:
            raise RarefindError(f"The role of {column!r} says what the items are, so it stays.")
        if role not in (
            *(feature_roles := ("number", "category", *TEXT_ROLES)),
            *NON_FEATURE_ROLES,
        ):
            raise RarefindError(
                f"A stream's column is a {', '.join(feature_roles)} or ignored, not {role}."
            )
        if set(feature_roles).isdisjoint({**self.get_roles(), column: role}.values()):
            raise RarefindError(f"Without {column!r}, no column would be left to learn from.")

    def export_rows(self, path: str) -> Written:
        from rarefind.project import export

        return export.export_answered_items(self.annotation_store, Path(path))

    def _is_content_column(self, column: str, spec: SourceSpec) -> bool:
        return bool(drop_hidden_cells({column: None}))

    def _get_buffered_cells(self) -> dict[str, dict[str, Any]]:
        with self.model_lock:
            with self.database.lock:
                ids = [
                    *self.annotation_store.state.list_answered_ids(),
                    *(item.id for item in self.queue.iter_items()),
                ]
            return {
                id: cells
                for id in dict.fromkeys(ids)
                if (cells := drop_hidden_cells(self.get_buffered_item(id).cells))
            }

    def _build_views(
        self, items: list[BufferedItem], predictions: list[LabelPrediction] | None = None
    ) -> list[tuple[Card, list[Cell]]]:
        from rarefind.project.review.display import summarise_cells

        rows, views = [item.cells for item in items], []
        profiled, predictions = (
            self.model.profile_items(rows),
            predictions or self.model.predict_labels(rows),
        )
        for item, cells, prediction in zip(items, profiled, predictions, strict=True):
            with self.database.lock:
                answer = (
                    self.annotation_store.state.get_label_status(item.id),
                    self.annotation_store.state.labels.get(item.id),
                )
            summary = summarise_cells(
                cells,
                {cell.column: cell.column in item.fields for cell in cells}
                if item.fields
                else None,
            )
            has_picture = self.reader.has_pictures and bool(cells)
            title = format_title(item.id, "", {})
            card = Card(item.id, *answer, *prediction, *summary, has_picture, title=title)
            views.append((card, cells))
        return views


def import_initial_classifier(
    annotation_store: AnnotationStore, initial_classifier: Classifier
) -> None:
    """Store `initial_classifier` in a new project, and import its labels and unusual flags.

    Model labels remain attributed to their model, so that they can be withdrawn.
    """
    from rarefind.storage import archive

    examples, models = initial_classifier.list_confirmed_examples(), initial_classifier.model_labels
    stored_items = {
        f"from:{index}": StoredItem("-1", {VECTOR_CELL: row.tolist()}) for index, row, _ in examples
    }
    answers: dict[str | None, dict[str, str]] = defaultdict(dict)
    for index, _, name in examples:
        answers[models.get(index)][f"from:{index}"] = str(name)
    labels, proposed = answers.pop(None), initial_classifier.proposed_classes
    unusual_flags = {
        str(name): is_unusual
        for name, is_unusual in initial_classifier.is_unusual_by_class.items()
        if name not in proposed
    }
    with annotation_store.database.transaction():
        annotation_store.database.save_initial_classifier(
            archive.to_bytes(initial_classifier.to_saved())
        )
        annotation_store.database.save_items(stored_items)
        annotation_store.append_entry(
            "label", {"items": labels, "classes": unusual_flags}, "import"
        )
        for model, model_labels in answers.items():
            data = {"items": model_labels, "trusted": True}
            annotation_store.append_entry("guess", data, "model", actor=Actor(str(model), "model"))


def _create_reader(
    initial_classifier: Classifier, spec: SourceSpec, reader_state: dict[str, Any]
) -> StreamReader:
    from rarefind.kinds import create_classifier_reader
    from rarefind.project.prediction import apply_source_options

    return create_classifier_reader(
        initial_classifier, apply_source_options(initial_classifier, spec), reader_state
    )


def _identify_source(spec: SourceSpec, initial_classifier: Classifier | None) -> SourceMetadata:
    """Return the source's path and kind. A live address is returned without its password."""
    from rarefind.kinds import detect_stream_kind
    from rarefind.sources.media.video import is_live, redact_address
    from rarefind.sources.transports.standard_input import STDIN

    address = spec.path
    if initial_classifier:
        _create_reader(initial_classifier, spec, {})  # Raises if the source is of another kind.
    kind = (
        initial_classifier.metadata_.get("kind", "table")
        if initial_classifier
        else detect_stream_kind(spec).name
    )
    is_transient = address == STDIN or is_live(address)
    return SourceMetadata(
        redact_address(address) if is_transient else str(Path(address).absolute()), kind
    )
