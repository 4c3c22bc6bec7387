"""Reading a label table, matching it to recordings, and choosing the typical class."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from math import inf
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from rarefind.classes import NORMAL_CLASS_NAMES, find_normal_classes
from rarefind.errors import RarefindError
from rarefind.kinds.recording_adapter import Recording, RecordingAdapter
from rarefind.sources.columns.column import parse_labels
from rarefind.sources.label_table import LabelTable
from rarefind.sources.spec import SourceSpec
from rarefind.utils.column_names import normalise_name

ID_COLUMNS = ("id", "rarefind_id", "file", "filename", "file name", "path", "clip", "video", "name")
LABEL_COLUMNS = ("label", "rarefind_label", "class", "kind", "category", "event", "type")
_PARSING_OPTIONS = ("encoding", "separator", "header", "skip_rows", "sheet", "query")


class LabelRow(NamedTuple):
    """A row of a label table. For video, `start` and `end` give its span in seconds."""

    name: str
    label: str
    start: float = 0.0
    end: float = inf
    may_be_header: bool = False


def read_label_rows(spec: SourceSpec, notes: list[str]) -> list[LabelRow]:
    """Read a table with an id column, a label column, and optional `start` and `end`."""
    # `spec` is that of the recordings, so only its parsing options apply to the table.
    options = {name: getattr(spec, name) for name in _PARSING_OPTIONS}
    table = LabelTable(SourceSpec(spec.path, log=False, **options), ID_COLUMNS, LABEL_COLUMNS)
    notes += table.source.tables[0].notes
    file, columns, entries = Path(spec.path), table.columns, list[LabelRow]()
    if len(columns) == 2:
        if not (table.id_column or table.label_column):  # The header may be the first data row.
            entries.append(LabelRow(columns[0], columns[1], may_be_header=True))
        id_column = table.id_column or next(name for name in columns if name != table.label_column)
        label_column = table.label_column or next(name for name in columns if name != id_column)
    else:
        id_column, label_column = table.require_columns()
    time_columns = table.find_column("start"), table.find_column("end")
    for column in columns:
        if column not in time_columns and normalise_name(column).startswith(("start", "end")):
            raise RarefindError(
                f"{file.name} has a column {column!r}. To label part of a video, give "
                "columns called start and end, in seconds; otherwise remove it."
            )
    cells = (
        parse_labels(table.read_text(name)) for name in (id_column, label_column, *time_columns)
    )
    return entries + [
        LabelRow(name, label, _parse_seconds(start, 0.0, file), _parse_seconds(end, inf, file))
        for name, label, start, end in zip(*cells, strict=True)
        if name and label
    ]


def _parse_seconds(cell: str | None, default: float, file: Path) -> float:
    try:
        parts = [] if cell is None else [float(text) for text in cell.replace(",", ".").split(":")]
    except ValueError:
        raise RarefindError(f"{file.name}: {cell!r} is not a time, such as 95 or 1:35.") from None
    return (
        sum(part * 60.0**exponent for exponent, part in enumerate(parts[::-1]))
        if parts
        else default
    )


def _list_path_variants(id: str) -> list[str]:
    """Return each trailing subpath of `id`, longest first, with and without its extension."""
    path = PurePosixPath(normalise_name(id).replace("\\", "/"))
    subpaths = ["/".join(path.parts[index:]) for index in range(len(path.parts))]
    return [
        variant for subpath in subpaths for variant in (subpath, subpath.removesuffix(path.suffix))
    ]


def match_label_rows(
    entries: list[LabelRow], ids: Iterable[str], notes: list[str]
) -> dict[str, list[LabelRow]]:
    """Group `entries` by recording id. Leading directories and the extension may differ."""
    recording_ids, ids_by_full_path, ids_by_variant = (
        set(ids),
        defaultdict[str, set[str]](set),
        defaultdict[str, set[str]](set),
    )
    for id in recording_ids:
        variants = _list_path_variants(id)
        for position, variant in enumerate(variants):
            (ids_by_full_path if position == 0 else ids_by_variant)[variant].add(id)
    entries_by_id: dict[str, list[LabelRow]] = defaultdict(list)
    missing = []
    for entry in dict.fromkeys(entries):
        names = _list_path_variants(entry.name)[::2] or [entry.name]
        candidates = [
            recording_ids & {entry.name},
            ids_by_full_path.get(names[0]),
            ids_by_variant.get(names[0]),
            *map(ids_by_full_path.get, names[1:]),
        ]
        matches = sorted(next(filter(None, candidates), ()))
        if len(matches) > 1:
            raise RarefindError(
                f"{entry.name!r} could be {matches[0]} or {matches[1]}. Give its path."
            )
        if matches:
            entries_by_id[matches[0]].append(entry)
        elif not entry.may_be_header:
            missing.append(entry)
    _check_missing(missing, entries_by_id, min(recording_ids, default=""), notes)
    return entries_by_id


def _check_missing(
    missing: list[LabelRow],
    entries_by_id: Mapping[str, list[LabelRow]],
    example_id: str,
    notes: list[str],
) -> None:
    matched_labels = {
        normalise_name(entry.label) for entries in entries_by_id.values() for entry in entries
    }
    for entry in missing:
        if normalise_name(entry.label) not in matched_labels:
            raise RarefindError(
                f"The class {entry.label!r} has no example: the source has no {entry.name!r}. "
                f"Its ids look like {example_id!r}."
            )
    if missing:
        notes.append(
            f"Labels for things not in the source: {len(missing):,}, such as {missing[0].name!r}."
        )


def apply_labels(
    adapter: RecordingAdapter,
    recordings: Iterable[Recording],
    entries_by_id: Mapping[str, list[LabelRow]],
) -> Iterator[Recording]:
    """Yield each recording with its label, or one clip per labelled span of a video."""
    for recording in recordings:
        entries = entries_by_id.get(recording.id, [])
        label_by_span = {(entry.start, entry.end): normalise_name(entry.label) for entry in entries}
        if any(
            label_by_span[entry.start, entry.end] != normalise_name(entry.label)
            for entry in entries
        ):
            raise RarefindError(f"{recording.id} has two labels. Keep one.")
        if not entries:
            yield recording._replace(label=None)
        for _, label, start, end, _ in entries:
            yield adapter.slice_recording(recording._replace(label=label), start, end)


def choose_typical_class(class_counts: Counter[str], requested_class: str | None) -> str:
    """Return `requested_class`, else a class with a normal name, else a clear majority class."""
    class_list = ", ".join(f"{name} ({n:,})" for name, n in class_counts.most_common(12))
    if len(class_counts) < 2:
        raise RarefindError(
            f"Found {f'only the label {class_list}' if class_counts else 'no labels'}. Give "
            f"typical "
            "examples and a rare one: in directories named after their classes, or with --labels."
        )
    canonical_names = {normalise_name(name): name for name in class_counts}
    if requested_class is not None:
        if normalise_name(requested_class) not in canonical_names:
            raise RarefindError(
                f"No example has the label {requested_class!r}. The labels are {class_list}."
            )
        return canonical_names[normalise_name(requested_class)]
    normal_class, ((_, largest_count), (_, second_count)) = (
        find_normal_classes(class_counts)[0],
        class_counts.most_common(2),
    )
    if normalise_name(normal_class) not in NORMAL_CLASS_NAMES and largest_count < max(
        5, 2 * second_count
    ):
        raise RarefindError(f"Which of {class_list} is the typical class? Name it with --typical.")
    return normal_class
