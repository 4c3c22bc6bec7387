"""The in-memory replay of a project's log."""

from rarefind.project.store.database import ProjectDatabase
from rarefind.project.store.entries import ActionEntry
from rarefind.project.store.state import AnnotationState


class LogReplay:
    """The `entries` read so far by number, and their `state`. Hold `database.lock` to use it."""

    def __init__(self, database: ProjectDatabase) -> None:
        self._database, self._rollback_count = database, 0
        self.entries: dict[int, ActionEntry] = {}
        self.state = AnnotationState()

    def read_new_entries(self) -> None:
        """Apply the entries that any process has appended since the last call."""
        if self._rollback_count != self._database.rollback_count:  # Discard rolled-back entries.
            self.entries, self.state = {}, AnnotationState()
            self._rollback_count = self._database.rollback_count
        new_entries = self._database.read_entries(after=self.state.version)
        self.entries.update((entry.number, entry) for entry in new_entries)
        if any(entry.kind == "undo" for entry in new_entries):
            previous_state, self.state = self.state, AnnotationState(self.entries.values())
            self.state.effects = previous_state.effects | self.state.effects
        else:
            for entry in new_entries:
                self.state.apply_entry(entry)
