"""The labelling loop that the Python API, the command line and the web page share."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from copy import copy
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, overload

from rarefind.errors import RarefindError
from rarefind.project import creation, operations, paths
from rarefind.project.backend import NOT_CLUSTER_MESSAGE, Backend
from rarefind.project.frames import SourceData, copy_next_to_project, materialise_source
from rarefind.project.lazy_backend import LazyBackend
from rarefind.project.preconditions import Preconditions
from rarefind.project.questions import ItemId, QuestionTracker
from rarefind.project.results import (
    Action,
    AgreementReport,
    AnnotationSummary,
    AuditReport,
    Card,
    ClassSummary,
    Discovery,
    Item,
    Matches,
    Point,
    Question,
    Status,
    StreamActivity,
    Written,
)
from rarefind.project.store.annotation_store import AnnotationStore, PathArgument
from rarefind.project.store.database import ProjectDatabase
from rarefind.project.store.entries import Actor
from rarefind.project.store.settings import ProjectSettings, SourceMetadata
from rarefind.project.team.collaboration import Collaboration
from rarefind.project.upgrade.migration import open_database
from rarefind.sources.spec import Role, Roles, SourceSpec
from rarefind.utils.progress import track_progress

if TYPE_CHECKING:
    import polars as pl

    from rarefind.kinds.kind import Kind
    from rarefind.pool.classifier import Classifier
    from rarefind.project.team.model_labelling import Labeller, LabelRequest
    from rarefind.sources.source import Source

DEFAULT_AUDIT_SIZE = 200


class Project:
    """A data source, its annotations and a model trained on them.

    Threads and processes may use one project concurrently. Use `create` or `open` to get one.

    Parameters
    ----------
    database
        The open project file.
    scheduler
        The address of a Dask scheduler. Only a cluster project accepts one.
    author
        The name that is logged with each action.

    Examples
    --------
    >>> from tempfile import mkdtemp
    >>> directory = Path(mkdtemp())
    >>> _ = (directory / "eggs.csv").write_text("grams\\n58.5\\n61.0\\n60.5\\n59.0\\n1400.5\\n")
    >>> project = Project.create(directory / "eggs.rarefind", directory / "eggs.csv")
    >>> project.teach(0, "hen").text
    'Labelled item 0 as hen'
    >>> project.item(4).cells[0].value, project.status().classes
    ('1400.5', {'hen': 1})
    """

    def __init__(
        self, database: ProjectDatabase, scheduler: str | None = None, author: str = ""
    ) -> None:
        self.annotation_store = AnnotationStore(database, author)
        self.collaboration = Collaboration(self.annotation_store)
        self._lazy_backend = LazyBackend(self.annotation_store, scheduler)
        self._questions = QuestionTracker(self.annotation_store, self._lazy_backend)
        self.path = database.path
        if scheduler:
            self.require_cluster()

    @classmethod
    def create(
        cls,
        path: PathArgument,
        source: SourceData,
        method: str = "auto",
        seed: int = 0,
        cluster: bool = False,
        scheduler: str | None = None,
        author: str = "",
    ) -> Self:
        """Create a project file. If the source cannot be read, no file remains.

        Parameters
        ----------
        path
            The project file to create, which must not exist.
        source
            A path, a `SourceSpec`, or a frame. A frame is saved as Parquet next to the project.
        method
            The name of the query strategy.
        seed
            The random seed of the query strategy.
        cluster
            Whether the workers of a local Dask cluster read the source's Parquet files.
        scheduler
            The address of a Dask scheduler, whose workers read the Parquet files.
        author
            The name that is logged with each action.

        Returns
        -------
        Self
            The open project.
        """
        is_cluster = bool(cluster or scheduler)
        with (
            creation.create_pool_database(Path(path), source, method, seed, is_cluster) as database,
            ExitStack() as cleanup,
        ):
            project = cls(database, scheduler, author)
            cleanup.callback(project.close)
            project.check_source()
            cleanup.pop_all()
            return project

    @classmethod
    def create_live(
        cls,
        path: PathArgument,
        spec: SourceSpec,
        method: str = "auto",
        rate: float = 0.02,
        seed: int = 0,
        start: Classifier | None = None,
        start_files: Iterable[Path] = (),
    ) -> Self:
        """Create a project on a stream, which queries a fraction `rate` of the items.

        If `start` is given, the project is warm-started with its labels and unusual flags.
        """
        options = method, rate, seed, start, start_files
        with creation.create_stream_database(Path(path), spec, *options) as database:
            project = cls(database)
            project.check_source()
            return project

    @classmethod
    def open(cls, path: PathArgument, scheduler: str | None = None, author: str = "") -> Self:
        """Open a project, and migrate it first if it has an earlier format.

        Parameters
        ----------
        path
            The project file.
        scheduler
            The address of a Dask scheduler. Without it, a cluster project starts local workers when
            it needs them.
        author
            The name that is logged with each action.

        Returns
        -------
        Self
            The open project.
        """
        return cls(open_database(Path(path)), scheduler, author)

    def close(self) -> None:
        self._lazy_backend.close()
        self.annotation_store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def backend(self) -> Backend:
        return self._lazy_backend.get_backend()

    def as_guest(self, name: str) -> Self:
        """Return a view whose actions are those of the guest `name`, with a guest's permissions.

        A view shares this project's file, model and caches, and does not need to be closed.
        """
        return self._with_store(self.annotation_store.with_actor(Actor(name, "guest")))

    @contextmanager
    def require_preconditions(
        self, preconditions: Preconditions, key: str | None, allow_overlap: bool = False
    ) -> Iterator[Self]:
        """Yield a view for one action, and raise `StaleActionError` if `preconditions` fail.

        An action that was already saved under `key` is not checked again. With `allow_overlap`, an
        item that only other annotators have labelled counts as unlabelled.
        """
        annotator = self.annotation_store.actor if allow_overlap else None
        check_state = partial(preconditions.check_state, str(self.path), annotator)
        with self._questions.require_content(preconditions.digests, key):
            yield self._with_store(self.annotation_store.with_precondition(check_state))

    def ask(self, collect: str | None = None) -> Question:
        """Select the next item to label.

        Parameters
        ----------
        collect
            A class name. If given, active search maximises the number of its items that are found.

        Returns
        -------
        Question
            The item's id, the reason for the query, and the predicted class.
        """
        return self.questions(1, collect=collect)[0]

    def questions(self, n: int, record: bool = False, collect: str | None = None) -> list[Question]:
        """Select distinct items to label. Repeated calls agree until an item is answered.

        Parameters
        ----------
        n
            The maximum number of questions.
        record
            Whether to log the questions, so that another process can answer them.
        collect
            A class name. If given, active search maximises the number of its items that are found.

        Returns
        -------
        list[Question]
            Up to `n` questions.
        """
        return self._questions.select_questions(n, record, collect)

    def teach(self, id: ItemId, label: str, key: str | None = None) -> Action:
        """Label an item, whether or not it was queried, or change its label.

        Parameters
        ----------
        id
            The item's id.
        label
            The class name. An unknown name creates a class.
        key
            An idempotency key. A repeated call with the same key returns the original action.

        Returns
        -------
        Action
            The logged action.
        """
        return self._questions.submit_answers("label", [id], label, key)

    def teach_many(self, ids: Iterable[ItemId], label: str, key: str | None = None) -> Action:
        """Give several items the same label in one action.

        Parameters
        ----------
        ids
            The items' ids.
        label
            The class name. An unknown name creates a class.
        key
            An idempotency key. A repeated call with the same key returns the original action.

        Returns
        -------
        Action
            The logged action.
        """
        return self._questions.submit_answers("label", ids, label, key)

    def decide(self, id: ItemId, label: str, key: str | None = None) -> Action:
        """Set the final label of item `id`, overriding the votes of other annotators."""
        return self._questions.submit_answers("label", [id], label, key, is_decision=True)

    def consult(self, labeller: Labeller, calls: int = 300, name: str = "") -> Counter[str | None]:
        """Label queried items with a model.

        Model labels are stored separately from human labels. They are used for training only after
        annotators have confirmed a sample of them.

        Parameters
        ----------
        labeller
            A function from a request to a class name, or to None if it is unsure.
        calls
            The maximum number of calls to `labeller`.
        name
            The author to log. The default is `labeller.name`, or "model".

        Returns
        -------
        Counter[str | None]
            The number of answers for each class, with None for unsure.
        """
        from rarefind.project.team.model_labelling import request_model_labels

        name = name or getattr(labeller, "name", "model")
        return Counter(
            track_progress(
                request_model_labels(self.backend, labeller, name, calls), "Asking the model", calls
            )
        )

    def skip(self, id: ItemId, key: str | None = None) -> Action:
        """Exclude an unlabelled item from queries until `revisit` is called.

        If only other annotators have labelled the item, this declines a second opinion on it.

        Parameters
        ----------
        id
            The item's id.
        key
            An idempotency key. A repeated call with the same key returns the original action.

        Returns
        -------
        Action
            The logged action.
        """
        return self._questions.skip_item(str(id), key)

    def junk(self, id: ItemId, key: str | None = None) -> Action:
        """Mark an item as invalid data, which belongs to no class.

        Parameters
        ----------
        id
            The item's id.
        key
            An idempotency key. A repeated call with the same key returns the original action.

        Returns
        -------
        Action
            The logged action.
        """
        return self._questions.submit_answers("junk", [id], None, key)

    def start_audit(self, size: int = DEFAULT_AUDIT_SIZE, key: str | None = None) -> Action:
        """Freeze the predictions and draw a stratified random sample, which `ask` then serves.

        Parameters
        ----------
        size
            The number of items in the sample.
        key
            An idempotency key. A repeated call with the same key returns the original action.

        Returns
        -------
        Action
            The logged action.
        """
        with self.backend.model_lock:
            sample = self.backend.draw_audit_sample(size)
            return self.annotation_store.commit_action("audit", lambda _: sample, key)

    def status(self, wait: bool = True) -> Status:
        """Return the project's counts, and stopping advice based on the log and the pool.

        The model is loaded only if the log alone does not advise continuing.

        Parameters
        ----------
        wait
            If False, the model is used only if it is already loaded and not locked.

        Returns
        -------
        Status
            The counts, the advice and the latest audit.
        """
        # The backend is shared between views, so its `can_undo` is that of the owner.
        return replace(self.backend.get_status(wait), can_undo=self.annotation_store.can_undo())

    def item(self, id: ItemId) -> Item:
        """Return the full view of an item.

        Parameters
        ----------
        id
            The item's id.

        Returns
        -------
        Item
            Its cells, label, prediction and nearest labelled neighbours.
        """
        with self.backend.model_lock:
            return self._questions.add_digests([self.backend.get_item(str(id))])[0]

    def get_cards(self, ids: Iterable[ItemId]) -> list[Card]:
        with self.backend.model_lock:
            return self._questions.add_digests(self.backend.get_cards(list(map(str, ids))))

    def render_picture(self, id: ItemId, size: int) -> bytes | None:
        """Return an item's image with sides of at most `size` pixels, or None if it has none."""
        return self.backend.render_picture(str(id), size)

    def marked(
        self,
        standing: Literal["labelled", "skipped", "junk"],
        n: int = 200,
        label: str | None = None,
    ) -> list[Card]:
        """List the most recently answered items that have a given label status.

        Parameters
        ----------
        standing
            The label status.
        n
            The maximum number of items.
        label
            If given, only items of this class are listed.

        Returns
        -------
        list[Card]
            The items, newest first.
        """
        with self.backend.acquire_display() as display:
            return self._questions.add_digests(
                display.list_by_status(
                    standing, n, label and self.annotation_store.resolve_class(label)
                )
            )

    def doubts(self) -> list[Card]:
        """List suspected label errors.

        Returns
        -------
        list[Card]
            The labelled items that the model would assign to another class.
        """
        with self.backend.acquire_display() as display:
            return self._questions.add_digests(display.list_suspected_errors())

    def more_like(self, label: str, n: int = 24) -> list[Card]:
        """List unlabelled items that are likely to be in a class, without near-duplicates.

        Parameters
        ----------
        label
            The class name.
        n
            The maximum number of items.

        Returns
        -------
        list[Card]
            The items.
        """
        with self.backend.acquire_display() as display:
            return self._questions.add_digests(
                display.find_similar(self.annotation_store.resolve_class(label), n)
            )

    def search(self, text: str, n: int = 50) -> list[Card]:
        """Find items by id, or by terms that must all match.

        Parameters
        ----------
        text
            An id, or a query such as `refund "card lost" amount>100`.
        n
            The maximum number of items.

        Returns
        -------
        list[Card]
            The matching items, with an id match first.
        """
        return self.find_matches(text, n).cards

    def find_matches(self, text: str, n: int) -> Matches:
        """Return the first `n` results of `search`, and the total number of matches."""
        with self.backend.model_lock:
            matches = self.backend.search_items(text, n)
            return replace(matches, cards=self._questions.add_digests(matches.cards))

    def map(self, n: int = 3000) -> list[Point]:
        """Project a sample of the pool to two dimensions. It includes every predicted class.

        Parameters
        ----------
        n
            The maximum number of items.

        Returns
        -------
        list[Point]
            The items' coordinates, predictions and labels.
        """
        with self.backend.acquire_display() as display:
            return display.map.get_points(n)

    def classes(self, examples: int = 4) -> list[ClassSummary]:
        """Summarise the classes.

        Parameters
        ----------
        examples
            The maximum number of labelled examples for each class.

        Returns
        -------
        list[ClassSummary]
            One summary for each class, in order of discovery.
        """
        with self.backend.acquire_display() as display:
            return display.summarise_classes(examples)

    def scan(self) -> int:
        """Score every row on a cluster's workers.

        Returns
        -------
        int
            The number of rows that were added to the candidate cache.
        """
        return self.backend.scan_pool()

    def scanning(self) -> AbstractContextManager[None]:
        """Search for candidates on a cluster's workers in the background.

        Returns
        -------
        AbstractContextManager[None]
            A context manager that runs the search until it exits.
        """
        return self.backend.scan_in_background()

    @property
    def source(self) -> Source:
        return self.backend.source

    def get_roles(self) -> Roles:
        return self.backend.get_roles()

    def set_role(self, column: str, role: Role, key: str | None = None) -> Action:
        """Change a column's role. Ids, answers and history are preserved, and it can be undone.

        Parameters
        ----------
        column
            The column's name.
        role
            The new role, such as "number", "category" or "ignored".
        key
            An idempotency key. A repeated call with the same key returns the original action.

        Returns
        -------
        Action
            The logged action.
        """
        return operations.set_role(self.annotation_store, self.backend, column, role, key)

    def undo(self, number: int | None = None, key: str | None = None) -> Action:
        """Undo an action. Undoing an undo redoes the action.

        Parameters
        ----------
        number
            The action's number. The default is the current author's latest action.
        key
            An idempotency key. A repeated call with the same key returns the original action.

        Returns
        -------
        Action
            The logged action.
        """
        return operations.undo_action(self.annotation_store, self._lazy_backend, number, key)

    def append(self, source: SourceData, key: str | None = None) -> Action:
        """Add items to the pool. Existing items keep their ids and labels.

        Parameters
        ----------
        source
            A file, a directory or a frame.
        key
            An idempotency key. A repeated call with the same key returns the original action.

        Returns
        -------
        Action
            The logged action.
        """
        return operations.append_source(self.annotation_store, self.backend, source, key)

    def import_labels(self, source: SourceData, key: str | None = None) -> Action:
        """Import labels from a table. Items that already have an answer are not changed.

        Parameters
        ----------
        source
            A file or frame with an id column and a label column, such as an export.
        key
            An idempotency key. A repeated call with the same key returns the original action.

        Returns
        -------
        Action
            The logged action.
        """
        return operations.import_labels(self.annotation_store, self.backend, source, key)

    def relink(self, source: SourceData) -> Action:
        """Replace the project's source with `source`. Labels are matched by id or by content.

        Reading options that still apply, such as a query, are kept unless `source` sets them.
        """
        return operations.relink_source(self.annotation_store, self.backend, source)

    def export(self, path: PathArgument, labelled_only: bool = False) -> Written:
        """Write each row with its id, label and prediction.

        Parameters
        ----------
        path
            The output file. Its suffix selects the format.
        labelled_only
            Whether to write only the answered items, from the project file. This is also done if
            the source is missing.

        Returns
        -------
        Written
            The path, the row count, and a note on any omissions.
        """
        from rarefind.project import export

        paths.check_output_path(path, [self.locate_source()])
        return (
            export.export_answered_items(self.annotation_store, Path(path))
            if labelled_only
            else self.backend.export_rows(str(path))
        )

    @overload
    def predict(self, new: SourceData) -> pl.DataFrame: ...
    @overload
    def predict(self, new: SourceData, path: PathArgument) -> Written: ...
    def predict(self, new: SourceData, path: PathArgument | None = None) -> pl.DataFrame | Written:
        """Predict the classes of rows that are not in the pool.

        Parameters
        ----------
        new
            A path, a `SourceSpec` or a frame.
        path
            The output file. Its suffix selects the format.

        Returns
        -------
        pl.DataFrame | Written
            The rows with their predictions; or if `path` is given, a summary of the written file.
        """
        with materialise_source(new, None) as spec:
            if path is None:
                from rarefind.project.prediction import predict_to_frame

                return predict_to_frame(self.backend.build_classifier(), spec)
            paths.check_output_path(path, [self.locate_source(), spec])
            return self.backend.export_predictions(spec, str(path))

    def save(self, path: PathArgument) -> list[str]:
        """Write the classifier to one file, which `rarefind.load` reads.

        Parameters
        ----------
        path
            The output file.

        Returns
        -------
        list[str]
            A description of the source data that the file contains.
        """
        (classifier := self.backend.build_classifier()).save(path, [self.path])
        return classifier.contents()

    @property
    def author(self) -> str:
        return self.annotation_store.author

    @property
    def is_guest(self) -> bool:
        return self.annotation_store.is_guest

    @property
    def labels(self) -> dict[str, str]:
        """The class of each labelled id, oldest first."""
        return self.annotation_store.labels

    @property
    def changed_roles(self) -> dict[str, Role]:
        return self.annotation_store.changed_roles

    def clear(self, ids: Iterable[str | int], key: str | None = None) -> Action:
        """Remove the label, skip or junk mark of items, so that they can be queried again.

        Parameters
        ----------
        ids
            The items' ids. Each item must have an answer.
        key
            An idempotency key. A repeated call with the same key returns the original action.

        Returns
        -------
        Action
            The logged action.
        """
        return self.annotation_store.clear(ids, key)

    def revisit(self, key: str | None = None) -> Action:
        """Return every skipped item to the pool.

        Parameters
        ----------
        key
            An idempotency key. A repeated call with the same key returns the original action.

        Returns
        -------
        Action
            The logged action.
        """
        return self.annotation_store.revisit(key)

    def rename(self, old: str, new: str, key: str | None = None) -> Action:
        """Rename a class.

        Parameters
        ----------
        old
            The current class name.
        new
            The new name, which no other class may have.
        key
            An idempotency key. A repeated call with the same key returns the original action.

        Returns
        -------
        Action
            The logged action.
        """
        return self.annotation_store.rename(old, new, key)

    def merge(self, old: str, into: str, key: str | None = None) -> Action:
        """Move all labels of one class to another class.

        Parameters
        ----------
        old
            The class that is removed.
        into
            The class that receives the labels.
        key
            An idempotency key. A repeated call with the same key returns the original action.

        Returns
        -------
        Action
            The logged action.
        """
        return self.annotation_store.merge(old, into, key)

    def mark(self, label: str, unusual: bool, key: str | None = None) -> Action:
        """Set whether the class `label` is unusual, and so raises alarms in a stream."""
        return self.annotation_store.mark(label, unusual, key)

    def assign_shortcut(self, label: str, digit: str | int, key: str | None = None) -> Action:
        """Make `digit` the keyboard shortcut of `label`. If another class has it, they swap."""
        return self.annotation_store.assign_shortcut(label, digit, key)

    def history(self, n: int | None = 50, before: int | None = None) -> list[Action]:
        """List the logged actions.

        Parameters
        ----------
        n
            The maximum number of actions, or None for all.
        before
            If given, only actions with lower numbers are listed.

        Returns
        -------
        list[Action]
            The actions, newest first.
        """
        return self.annotation_store.history(n, before)

    def find_action(self, key: str) -> Action | None:
        """Return the action that was saved under the idempotency `key`, if there is one."""
        return self.annotation_store.find_action(key)

    def find_latest_by_key_prefix(self, prefix: str) -> tuple[Action | None, Action | None]:
        """Return the actor's latest action, and latest undo target, with the key `prefix`."""
        return self.annotation_store.find_latest_by_key_prefix(prefix)

    def discovery(self) -> list[Discovery]:
        """Return the class discovery curve.

        Returns
        -------
        list[Discovery]
            The first label of each class, in labelling order.
        """
        return self.annotation_store.discovery()

    def audit(self) -> AuditReport | None:
        """Report on the latest audit.

        Returns
        -------
        AuditReport | None
            Its current results, or None if no audit was started.
        """
        return self.annotation_store.audit()

    def audits(self) -> list[AuditReport]:
        """Report on every audit that has answers.

        Returns
        -------
        list[AuditReport]
            The results, newest first.
        """
        return self.annotation_store.audits()

    def end_audit(self, key: str | None = None) -> Action:
        """End the running audit early. Its results so far remain valid."""
        return self.annotation_store.end_audit(key)

    def build_status(self) -> Status:
        """Return the status from the log alone, without the source or the model."""
        return self.annotation_store.build_status()

    def invite(self, name: str) -> str:
        """Return a new access token for the guest `name`, revoking any earlier one.

        Only the token's digest is stored, so it cannot be retrieved later.
        """
        return self.collaboration.invite(name)

    def uninvite(self, name: str) -> Action:
        """Revoke the access token of the guest `name`. Their answers are retained."""
        return self.collaboration.uninvite(name)

    def find_guest_by_token(self, token: str) -> str | None:
        return self.collaboration.find_guest_by_token(token)

    def describe(self, label: str, text: str, key: str | None = None) -> Action:
        """Set the one-line description of the class `label`, which annotators and models see."""
        return self.collaboration.describe(label, text, key)

    def set_overlap(self, share: float, key: str | None = None) -> Action:
        """Set the fraction (0 to 1) of each annotator's questions that another has answered."""
        return self.collaboration.set_overlap(share, key)

    def disagreements(self) -> dict[str, dict[str, str]]:
        """Return the votes by annotator for each item with conflicting votes and no decision."""
        return self.collaboration.disagreements()

    def agreement(self) -> AgreementReport:
        return self.collaboration.agreement()

    def guesses(self) -> dict[str, str]:
        """Return the model labels.

        Returns
        -------
        dict[str, str]
            The class name for each item id.
        """
        return self.collaboration.guesses()

    def withdraw_guesses(self, key: str | None = None) -> Action:
        """Remove all model labels in one action. Human labels are retained."""
        return self.collaboration.withdraw_guesses(key)

    def can_remove_answers(self, id: str) -> bool:
        """Return whether the actor may mark an item as junk, or return it to the pool."""
        return self.collaboration.can_remove_answers(id)

    def summarise_annotations(self) -> AnnotationSummary:
        """Return the classes of the annotators and of a trusted model, from the log alone."""
        return self.collaboration.summarise_annotations()

    def count_imported_labels(self) -> int:
        """Return how many of the labels were imported, and not given in this project."""
        return self.collaboration.count_imported_labels()

    def save_shown_digests(self) -> None:
        """Log the digests of the items shown, so that another process can validate answers."""
        self._questions.save_shown_digests()

    @property
    def settings(self) -> ProjectSettings:
        """The options that the project was created with."""
        return self.annotation_store.database.settings

    @property
    def source_metadata(self) -> SourceMetadata:
        """The metadata from the last read of the source."""
        return self.annotation_store.database.source_metadata

    @property
    def is_stream(self) -> bool:
        return self.settings.backend == "live"

    @property
    def is_cluster(self) -> bool:
        return self.settings.backend == "cluster"

    @property
    def kind(self) -> Kind:
        return self.backend.kind

    @property
    def cache_directory(self) -> Path:
        return self.backend.cache_directory

    def require_cluster(self) -> None:
        """Raise `RarefindError` unless this is a cluster project."""
        if not self.is_cluster:
            raise RarefindError(NOT_CLUSTER_MESSAGE.format(self.path))

    def locate_source(self) -> SourceSpec:
        """Return the source's spec, with its current absolute paths."""
        return paths.locate_source(self.annotation_store.database)

    def check_source(self) -> None:
        """Check the source's files for changes, and update the project to match."""
        self.backend.check_source()

    def load_model(self) -> None:
        """Load the model eagerly, to reduce the latency of the first question."""
        self.backend.load_model()

    def build_classifier(self) -> Classifier:
        return self.backend.build_classifier()

    def was_warm_started_from(self, classifier: Classifier) -> bool:
        """Return whether the first log entry imported the human labels of `classifier`."""
        examples, model_labels = classifier.list_confirmed_examples(), classifier.model_labels
        names = [str(name) for index, _, name in examples if index not in model_labels]
        return (
            list(self.annotation_store.database.read_entries()[0].data["items"].values()) == names
        )

    def get_details(self, id: ItemId) -> dict[str, Any]:
        """Return the data that the view of the project's kind displays for an item."""
        return self.backend.get_details(str(id))

    def get_media(self, id: ItemId) -> bytes | None:
        """Return an item's audio or animation, or None if it has none."""
        return self.backend.get_media(str(id))

    def render_sparklines(self, id: ItemId) -> Mapping[str, str]:
        return self.backend.render_sparklines(str(id))

    def build_timeline(self) -> dict[str, Any]:
        with self.backend.acquire_display() as display:
            return display.items.kind.build_timeline(display.model)

    def get_activity(self) -> StreamActivity | None:
        """Return a stream's counters and status message, or None for a pool."""
        return self.backend.get_activity()

    def list_recent_alarms(self) -> list[dict[str, Any]]:
        return self.backend.list_recent_alarms()

    def build_first_request(self) -> LabelRequest | None:
        """Return the first request that `consult` would send, or None if no item is left."""
        from rarefind.project.team.model_labelling import build_first_request

        return build_first_request(self.backend)

    def append_copy(self, path: Path, key: str | None = None) -> Action:
        """Copy `path` to the project's directory, where it can be reread, and append the copy."""
        with copy_next_to_project(self.path, path, f"-{path.name}") as copy_path:
            return self.append(copy_path, key)

    def export_answered_items(self, path: Path) -> Written:
        """Write the answered items, with their predictions if the source can be read."""
        from rarefind.project.export import export_answered_items

        try:
            return export_answered_items(
                self.annotation_store, path, predict_items=self.backend.predict_items
            )
        except RarefindError:
            note = "The source cannot be read, so it has no predictions."
            return export_answered_items(self.annotation_store, path, note)

    def _with_store(self, annotation_store: AnnotationStore) -> Self:
        view = copy(self)
        view.annotation_store = annotation_store
        view.collaboration = Collaboration(annotation_store)
        view._questions = self._questions.with_store(annotation_store)
        return view
