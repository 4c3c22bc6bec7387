import sqlite3
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rarefind import RarefindError
from rarefind.project.store.annotation_store import AnnotationStore
from rarefind.project.store.database import ProjectDatabase, StoredItem


@pytest.fixture
def annotation_store(tmp_path):
    with AnnotationStore(ProjectDatabase.create(tmp_path / "p.rarefind", [])) as annotation_store:
        annotation_store.record_answers("label", {"1": "Wren", "2": "robin", "3": "wren "})
        yield annotation_store


def test_class_names_ignore_case_and_whitespace(annotation_store):
    assert not annotation_store.record_answers("label", {"4": " WREN"}).new_class
    assert annotation_store.build_status().classes == {"Wren": 3, "robin": 1}


def test_repeated_key_is_idempotent_across_connections(annotation_store):
    first = annotation_store.undo(key="press")
    with AnnotationStore.open(annotation_store.path) as other:
        assert other.undo(key="press").number == first.number
    assert [action.kind for action in annotation_store.history()] == ["undo", "label"]


def test_merge_counts_labels_and_supports_undo_and_redo(annotation_store):
    assert annotation_store.merge("WREN", "Robin").count == 2
    assert annotation_store.build_status().classes == {"robin": 3}
    undone = annotation_store.undo()
    assert annotation_store.build_status().classes == {"Wren": 2, "robin": 1}
    with AnnotationStore.open(annotation_store.path) as reopened:
        assert reopened.history()[0].text == "Undid: Merged Wren into robin (2 labels)"
    assert annotation_store.undo(undone.number).text.startswith("Redid")
    assert annotation_store.build_status().classes == {"robin": 3}


def test_rename_allows_case_change_and_rejects_existing_name(annotation_store):
    annotation_store.rename("robin", "Robin")
    with pytest.raises(RarefindError, match="Merge them"):
        annotation_store.rename("Robin", "wren")
    with pytest.raises(RarefindError, match="Did you mean 'Robin'"):
        annotation_store.rename("Robbin", "thrush")
    assert annotation_store.labels["2"] == "Robin"


def test_relabel_preserves_order_and_removes_empty_class(annotation_store):
    annotation_store.record_answers("label", {"2": "thrush"})
    assert list(annotation_store.labels.items()) == [("1", "Wren"), ("2", "thrush"), ("3", "Wren")]
    assert [(step.labels, step.name) for step in annotation_store.discovery()] == [
        (1, "Wren"),
        (2, "thrush"),
    ]


def test_revisit_clears_skips_and_junk_creates_no_class(annotation_store):
    annotation_store.record_answers("skip", {"8": None})
    annotation_store.record_answers("junk", {"2": None})
    assert annotation_store.revisit().ids == ["8"]
    status = annotation_store.build_status()
    assert (status.skipped, status.junk, status.classes) == (0, 1, {"Wren": 2})


def test_undo_ignores_labels_imported_from_source(tmp_path):
    with AnnotationStore(ProjectDatabase.create(tmp_path / "p", [])) as annotation_store:
        annotation_store.record_answers("label", {"1": "a"}, origin="import")
        with pytest.raises(RarefindError, match="nothing to undo"):
            annotation_store.undo()


@pytest.mark.parametrize("name", ["", "  ", None, "x" * 201])
def test_invalid_class_name_saves_nothing(annotation_store, name):
    with pytest.raises(RarefindError):
        annotation_store.record_answers("label", {"9": name}, {"9": StoredItem(None, {"size": 1})})
    assert (annotation_store.build_status().version, annotation_store.get_stored_cells(["9"])) == (
        1,
        {},
    )


def test_class_limit_error_states_limit(annotation_store):
    with pytest.raises(RarefindError, match="limit is 1,000"):
        annotation_store.record_answers("label", {str(n): f"class {n}" for n in range(999)})


def test_sql_in_name_is_stored_literally(annotation_store):
    name = "'); DROP TABLE log; --"
    annotation_store.record_answers("label", {name: name}, {name: StoredItem(None, {name: name})})
    assert (annotation_store.labels[name], annotation_store.get_stored_cells([name])) == (
        name,
        {name: {name: name}},
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("PRAGMA user_version = 4", "Upgrade rarefind"),
        ("PRAGMA application_id = 7", "not a rarefind project"),
        ("CREATE TRIGGER t AFTER INSERT ON log BEGIN DELETE FROM log; END", "triggers"),
    ],
)
def test_open_rejects_unsupported_file_without_modifying_it(annotation_store, change, message):
    with closing(sqlite3.connect(annotation_store.path)) as database:
        database.execute(change)
    before = annotation_store.path.read_bytes()
    with pytest.raises(RarefindError, match=message):
        AnnotationStore.open(annotation_store.path)
    assert annotation_store.path.read_bytes() == before
    assert list(annotation_store.path.parent.iterdir()) == [annotation_store.path]


def test_open_truncated_file_raises_rarefind_error(annotation_store, tmp_path):
    (tmp_path / "cut").write_bytes(annotation_store.path.read_bytes()[:5000])
    with pytest.raises(RarefindError, match="Could not read"):
        AnnotationStore.open(tmp_path / "cut").build_status()


def test_create_rejects_existing_file(annotation_store):
    with pytest.raises(RarefindError, match="already exists"):
        AnnotationStore(ProjectDatabase.create(annotation_store.path, []))
    assert len(annotation_store.labels) == 3


class_names, item_ids = st.sampled_from("aAbc"), st.sampled_from("1234")
steps = st.one_of(
    st.tuples(
        st.just("record_answers"),
        st.sampled_from(["label", "label", "skip", "junk"]),
        st.dictionaries(item_ids, class_names, min_size=1),
    ),
    st.tuples(st.sampled_from(["rename", "merge"]), class_names, class_names),
    st.tuples(st.sampled_from(["undo", "revisit"])),
)


@given(st.lists(steps, min_size=5, max_size=15))
def test_undo_restores_previous_state_and_reopen_preserves_it(steps):
    def take_snapshot(annotation_store):
        state = annotation_store.state
        return (
            list(state.labels.items()),
            list(state.skipped),
            list(state.junk),
            {**state.label_counts},
        )

    with (
        TemporaryDirectory() as directory,
        AnnotationStore(ProjectDatabase.create(Path(f"{directory}/p"), [])) as annotation_store,
    ):
        snapshots = [take_snapshot(annotation_store)]
        for method, *arguments in steps:
            try:
                getattr(annotation_store, method)(*arguments)
            except RarefindError:
                pass
            else:
                snapshots.pop() if method == "undo" else snapshots.append(
                    take_snapshot(annotation_store)
                )
            assert take_snapshot(annotation_store) == snapshots[-1]
        with AnnotationStore.open(annotation_store.path) as reopened:
            assert take_snapshot(reopened) == snapshots[-1]
            assert [a.text for a in reopened.history()] == [
                a.text for a in annotation_store.history()
            ]
