"""Running a project on its stream: emitting alarms and queueing questions."""

import json
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from copy import copy
from datetime import UTC, datetime
from itertools import count, starmap, takewhile
from math import inf
from shutil import rmtree
from threading import Event, Lock, Thread
from typing import Any

import polars as pl
from filelock import FileLock, Timeout

from rarefind.errors import RarefindError, SaveError
from rarefind.kinds.stream_reader import ReaderBatch, ReaderPosition
from rarefind.project.live.backend import LiveBackend
from rarefind.project.live.ignored_columns import drop_columns, list_ignored_columns
from rarefind.project.live.incidents import AlarmRecord, IncidentTracker
from rarefind.project.live.item_buffer import QUEUE_CAPACITY, BufferedItem, select_retained_indices
from rarefind.project.live.item_ids import StreamIdAllocator
from rarefind.project.project import Project
from rarefind.project.results import StreamCounts
from rarefind.project.store.settings import StreamMetadata, StreamProgress
from rarefind.reasons import NEW_KIND
from rarefind.sources.columns.unreadable import UnreadableCounts
from rarefind.sources.transports import StatusCallback
from rarefind.stream.learner import StreamQuestion
from rarefind.stream.loop import ALARM_THRESHOLD, ExplainedAlarm

CHECKPOINT_INTERVAL_SECONDS = 0.5
CHECKPOINTS_PER_SNAPSHOT = 60
"""The unsupervised state is larger and less important, so it is saved less often."""
SAVED_RECENT_ROWS = 500


class StreamRunner:
    """One run of `watch`. After a crash, up to one second of alarms may be emitted again."""

    def __init__(
        self,
        project: Project,
        emit_alarms: Callable[[list[AlarmRecord]], None],
        report_status: StatusCallback,
        threshold: float = ALARM_THRESHOLD,
        grouped: bool = True,
    ) -> None:
        if not isinstance(backend := project.backend, LiveBackend):
            raise RarefindError(f"{project.path} is not a stream's project. Use: rarefind label")
        self.project, self.backend = project, backend
        self.emit_alarms, self.threshold, self._status_callback = (
            emit_alarms,
            threshold,
            report_status,
        )
        self.stop_event = Event()
        self.is_busy = False
        """Whether a batch is in progress. Exiting then would repeat its alarms next time."""
        self.unreadable = UnreadableCounts()
        """The unreadable cells counted in this run."""
        self._incidents = IncidentTracker(backend.reader.incident_interval) if grouped else None
        self._incident_records: deque[AlarmRecord] = deque(maxlen=QUEUE_CAPACITY)
        self._id_allocator, self._batch_lock, self._malformed_count = (
            StreamIdAllocator(backend),
            Lock(),
            0,
        )

    def report_status(self, message: str) -> None:
        self.backend.status_message = message
        self._status_callback(message)

    @contextmanager
    def lock_exclusively(self) -> Iterator[None]:
        """Raise if another process is watching, since both would allocate the same ids."""
        try:
            lock = FileLock(self.backend.cache_directory / "watching.lock").acquire(timeout=0)
        except Timeout:
            raise RarefindError(f"{self.project.path} is being watched already.") from None
        with lock:
            yield

    @contextmanager
    def discard_on_startup_error(self) -> Iterator[None]:
        """Delete the project on an error before its first item, so that a retry starts clean."""
        project = self.project
        try:
            yield
        except RarefindError, OSError:
            if (
                not project.history(1)
                and not self.backend.database.load_section(StreamProgress).seen
            ):
                project.close()
                project.path.unlink()
                rmtree(self.backend.cache_directory, ignore_errors=True)
            raise

    def switch_source(self, address: str, allow_change: bool) -> None:
        """Read from `address` from now on. A different path requires `allow_change`."""
        self.backend.switch_source(address, allow_change)

    def configure_reader(self, regions: str | None, rewind: bool) -> None:
        """Set the reader's `regions` if given, and with `rewind` reset it to the source's start."""
        if regions:
            self.backend.set_regions(regions)
        if rewind:
            self.backend.rewind()

    def get_counts(self) -> StreamCounts:
        return self.backend.get_activity().counts

    def watch_to_end(self, address: str | None = None, follow: bool = False) -> None:
        """Read until the stream ends or, with `follow`, until `stop_event` is set.

        `address` is the source with its password, if it has one.
        """
        backend, reader = self.backend, self.backend.reader
        start_position, backend.status_message = (
            ReaderPosition(backend.progress.place, backend.unparsed_text),
            "Watching.",
        )
        with self._checkpoint_in_background():
            for batch in reader.read_batches(
                address or reader.spec.path,
                start_position,
                follow,
                self.stop_event,
                self.report_status,
            ):
                with self._batch_lock:
                    self.is_busy = True
                    self._process_batch(batch)
                    self.is_busy = False
                if self.stop_event.is_set():
                    break
        backend.status_message = "The stream has ended."

    def _process_batch(self, batch: ReaderBatch) -> None:
        backend, cells, previous = self.backend, batch.cells, self.backend.progress
        for line in batch.malformed:
            self._malformed_count += 1
            if self._malformed_count <= 10 or f"{self._malformed_count}".rstrip("0") == "1":
                self.report_status(
                    f"Skipped a malformed line ({self._malformed_count:,} so far): {line[:80]}"
                )
        with backend.model_lock:
            model = backend.model
            values, questions, detections = self._classify_batch(batch)
            retained = [
                questions[index]
                for index in select_retained_indices([question.urgency for question in questions])
            ]
            ids = self._id_allocator.allocate_ids(
                cells,
                previous.seen,
                sorted(
                    {retained_question.position for retained_question in retained}
                    | {detection.position for detection in detections}
                ),
            )
        timestamp = datetime.now(UTC).isoformat(timespec="milliseconds")
        records, leading = self._build_records(cells, ids, detections, timestamp)
        if records:  # The consumer may block, so no lock is held.
            self.emit_alarms(records)

        def build_item(
            index: int, reason: str, score: float, label: str | None = None, *extra_fields: Any
        ) -> BufferedItem:
            row = model.build_buffered_cells(cells.row(index, named=True), values, index)
            self._save_media(batch, index, ids[index])
            return BufferedItem(
                ids[index],
                row,
                reason,
                score,
                timestamp,
                label,
                previous.seen + index,
                *extra_fields,
            )

        with backend.model_lock:
            alarms = [
                build_item(
                    index,
                    NEW_KIND if is_new else "alarm",
                    probability,
                    _format_label(label),
                    1,
                    fields,
                )
                for index, label, probability, is_new, fields, _ in leading[-QUEUE_CAPACITY:]
            ]
            if retained or alarms:
                open_items = {
                    item.id: item
                    for item in [*backend.list_open_questions(), *starmap(build_item, retained)]
                }
                backend.queue.update_items(list(open_items.values()), alarms)
            if detections:
                self._update_incident_sizes()
            checkpoint, backend.unparsed_text = batch.position
            backend.progress = StreamProgress(
                checkpoint,
                seen=previous.seen + len(cells),
                asked=previous.asked + len(questions),
                alarms=previous.alarms + len(detections),
                malformed=previous.malformed + len(batch.malformed),
                first=previous.seen if batch.starts_file else previous.first,
            )
        if len(cells) and not batch.malformed:
            backend.status_message = "Watching."

    def _classify_batch(
        self, batch: ReaderBatch
    ) -> tuple[Any, list[StreamQuestion], list[ExplainedAlarm]]:
        backend = self.backend
        if batch.cells.is_empty():
            return None, [], []
        if (values := backend.model.ingest_batch(batch, backend.reader)) is None:
            if not backend.progress.seen:
                raise RarefindError(
                    "The stream has no column to learn from: all are times or ignored."
                )
            return None, [], []
        (finder := backend.model.finder).drift_tracker.set_clock(backend.progress.seen)
        counts = finder.unreadable.counts = UnreadableCounts()
        questions, detections = finder.watch(values, self.threshold)
        has_new_column = not counts.columns.keys() <= self.unreadable.columns.keys()
        self.unreadable.add_counts(counts)
        if has_new_column:
            self.report_status(self.unreadable.format_note())
        return values, questions if batch.is_viewable else [], detections

    def _build_records(
        self,
        cells: pl.DataFrame,
        ids: dict[int, str],
        detections: list[ExplainedAlarm],
        timestamp: str,
    ) -> tuple[list[AlarmRecord], list[ExplainedAlarm]]:
        """Return the records to emit, and the detections that are ungrouped or start one."""
        seen_count, monotonic_time = self.backend.progress.seen, time.monotonic()
        items = (
            self._format_items(cells[[detected.position for detected in detections]])
            if detections
            else []
        )
        records, leading = [], []
        for detection, item in zip(detections, items, strict=True):
            index, label, probability, is_new, fields, starts_incident = detection
            name = NEW_KIND if is_new else _format_label(label)
            record: AlarmRecord = {
                "id": ids[index],
                "time": timestamp,
                "class": name,
                "p_unusual": round(probability, 4),
            }
            record |= {"fields": fields} | (
                {"like": str(label)} if is_new and label is not None else {}
            )
            if self._incidents is None:
                records.append(record | item)
                leading.append(detection)
                continue
            record |= {"count": 1, "start": ids[index], "end": ids[index]} | item
            incident = self._incidents.add_alarm(
                (name, item.get("file")),
                seen_count + index,
                monotonic_time,
                record,
                starts_incident,
            )
            if incident["count"] == 1:
                leading.append(detection)
                self._incident_records.append(incident)
        if self._incidents:
            records = self._incidents.collect_ended(seen_count + len(cells) - 1, monotonic_time)
        return records, leading

    def _format_items(self, cells: pl.DataFrame) -> list[AlarmRecord]:
        """Return the JSON that an alarm holds of each row, without the user's ignored columns."""
        backend = self.backend
        if (
            not backend.reader.has_fixed_roles
        ):  # A clip's or a signal window's cells are not the user's.
            cells = drop_columns(
                cells, list_ignored_columns(backend.annotation_store, backend.initial_classifier)
            )
        return list(json.loads(backend.reader.select_alarm_fields(cells).write_json()))

    def _update_incident_sizes(self) -> None:
        sizes, queue = (
            {record["id"]: record["count"] for record in self._incident_records},
            self.backend.queue,
        )
        queue.alarms = [
            alarm._replace(size=sizes.get(alarm.id, alarm.size)) for alarm in queue.alarms
        ]

    def _save_media(self, batch: ReaderBatch, index: int, id: str) -> None:
        """Cache a live clip. Errors are suppressed, so that a full disk stops no alarm."""
        with suppress(RarefindError, OSError):
            if batch.render_media and (media := batch.render_media(index)):
                self.backend.stream_cache.save_media(id, media)

    @contextmanager
    def _checkpoint_in_background(self) -> Iterator[None]:
        """Report and checkpoint from a thread, since a read may block for hours.

        A reader position is saved one interval late, after every incident that began before it has
        been emitted.
        """
        done_event, backend = Event(), self.backend
        initial = saved = backend.progress

        def run_checkpoint_loop() -> None:
            nonlocal saved
            previous_time, pending = time.monotonic(), (backend.progress, backend.unparsed_text)
            for iteration in takewhile(
                lambda _: not done_event.wait(CHECKPOINT_INTERVAL_SECONDS), count()
            ):
                try:
                    with self._batch_lock:
                        now, latest = time.monotonic(), (backend.progress, backend.unparsed_text)
                        self._emit_due_incidents(previous_time, backend.progress.seen - 1)
                    if pending[0] is not saved:
                        self._save_checkpoint(
                            *pending,
                            include_snapshot=saved is initial
                            or iteration % CHECKPOINTS_PER_SNAPSHOT == 0,
                        )
                    saved, previous_time, pending = pending[0], now, latest
                except (SaveError, OSError) as error:
                    backend.status_message = str(error)

        thread = Thread(target=run_checkpoint_loop, daemon=True)
        thread.start()
        try:
            yield
        finally:
            done_event.set()
            thread.join()
            self._emit_due_incidents(inf, inf)
            if backend.progress is not initial:
                self._save_checkpoint(
                    backend.progress, backend.unparsed_text, include_snapshot=True
                )

    def _emit_due_incidents(self, started_before: float, item_number: float) -> None:
        if incidents := self._incidents:
            now = time.monotonic()
            if records := incidents.collect_ended(item_number, now) + incidents.collect_overdue(
                started_before, now
            ):
                self.emit_alarms(records)

    def _save_checkpoint(
        self, progress: StreamProgress, unparsed_text: str, include_snapshot: bool
    ) -> None:
        """Save the queue before the position, so that a crash can repeat but not lose items."""
        backend, store = self.backend, self.backend.database
        with backend.model_lock:
            queue, model = copy(backend.queue), backend.model
            schema_fields = {
                "levels": model.finder.drift_tracker.to_json(),
                "roles": dict(model.changed_roles),
            }
            if include_snapshot or schema_fields["levels"]["moves"] != store.load_section(
                StreamMetadata
            ).levels.get("moves", []):
                recent_rows = model.recent_rows.tail(SAVED_RECENT_ROWS).to_dict(as_series=False)
                backend.stream_cache.save_snapshot(
                    model.changed_roles, model.finder.snapshot(), recent_rows
                )
                backend.stream_cache.evict_media(queue)
                store.update_section(
                    StreamMetadata, learned=backend.reader.get_state(), **schema_fields
                )
        backend.stream_cache.save_queue(queue, unparsed_text)
        store.save_section(progress)


def _format_label(label: object) -> str | None:
    return None if label is None else str(label)
