"""Building the cards and full views of a pool's items."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from rarefind.project.item_keys import format_title
from rarefind.project.local.items import ItemIndex
from rarefind.project.local.model import ProjectModel
from rarefind.project.results import Card, Cell, ClassSummary, Item, Matches, Neighbour
from rarefind.project.review.map import PoolMap
from rarefind.project.review.profile import ColumnProfile
from rarefind.project.review.search import SearchQuery
from rarefind.sources.source import Source
from rarefind.sources.spec import NON_FEATURE_ROLES, TEXT_ROLES

SAMPLE_CELLS = 1_000_000
MAX_CACHED_CELLS = 200_000
MAX_SUMMARY_LENGTH = 200
NEIGHBOUR_COUNT = 3
HIGHLIGHT_COUNT = 4
MAX_CLASS_EXAMPLES = 20


class PoolPresenter:
    def __init__(self, model: ProjectModel, key_column: str) -> None:
        self.model, self.key_column = model, key_column
        size = int(np.clip(SAMPLE_CELLS // len(self.source.names), 1000, 20_000))
        self.profile = ColumnProfile(self.source.sample_values(size), self.source.roles)
        self.has_pictures = self.items.kind.has_pictures(self.source)
        self.map = PoolMap(model)
        self._cell_cache: dict[int, list[Cell]] = {}

    @property
    def items(self) -> ItemIndex:
        return self.model.items

    @property
    def source(self) -> Source:
        return self.items.source

    def build_cards(self, rows: Sequence[int]) -> list[Card]:
        return [card for card, _ in self._build_views(rows)]

    def build_item(self, row: int) -> Item:
        neighbour_rows = (
            self.model.finder.nearest_labelled(row, NEIGHBOUR_COUNT) if self.model.labels else []
        )
        neighbour_rows = [
            other for other in neighbour_rows if other != row and other in self.model.labels
        ]
        (card, cells), *others = self._build_views([row, *neighbour_rows])
        neighbours = [
            Neighbour(**vars(other), values={cell.column: cell.value for cell in other_cells})
            for other, other_cells in others
        ]
        return Item(**vars(card), cells=cells, neighbours=neighbours)

    def list_by_status(self, status: str, n: int, label: str | None) -> list[Card]:
        model = self.model
        rows = {"labelled": model.labels, "skipped": model.skipped, "junk": model.junk}[status]
        return self.build_cards(
            [row for row in rows if label in (None, model.labels.get(row))][::-1][:n]
        )

    def find_similar(self, label: str, n: int) -> list[Card]:
        """Return `n` similar items. All cards highlight the class's most unusual columns."""
        members = [row for row, name in self.model.labels.items() if name == label][
            -MAX_CLASS_EXAMPLES:
        ]
        rarity: dict[str, float] = defaultdict(float)
        for cells in self._profile_rows(members).values():
            for cell in cells:
                rarity[cell.column] += cell.rarity
        rows = self.model.finder.more_like(label, n)
        return [card for card, _ in self._build_views(rows, rarity)]

    def list_suspected_errors(self) -> list[Card]:
        suspects = self.model.finder.doubts() if self.model.labels else []
        suspects = [suspect for suspect in suspects if suspect.row in self.model.labels]
        return [
            replace(card, predicted=str(suspect.suggested), confidence=suspect.confidence)
            for card, suspect in zip(
                self.build_cards([entry.row for entry in suspects]), suspects, strict=True
            )
        ]

    def build_matches(self, query: SearchQuery, rows: list[int], total: int) -> Matches:
        if not total:
            query.check_column_names()
        return Matches(
            list(
                map(
                    query.highlight_matches,
                    self.build_cards(rows),
                    self.items.get_cells(rows),
                    strict=True,
                )
            ),
            total,
        )

    def summarise_classes(self, example_count: int) -> list[ClassSummary]:
        """People's classes come first, and then those that only a trusted model has proposed."""
        members, model_labels = defaultdict(list), self.model.model_labels.used_rows
        label_counts, model_counts = (
            Counter(self.model.labels.values()),
            Counter(model_labels.values()),
        )
        proposed = {row: name for row, name in model_labels.items() if name not in label_counts}
        for row, name in (self.model.labels | proposed).items():
            members[name].append(row)
        sizes, is_estimated = self.model.compute_class_sizes()
        example_rows = [row for rows in members.values() for row in rows[:example_count]]
        cards = dict(zip(example_rows, self.build_cards(example_rows), strict=True))
        return [
            ClassSummary(
                name,
                label_counts[name],
                sizes[name],
                [cards[row] for row in rows[:example_count]],
                is_estimated,
                model_counts[name],
            )
            for name, rows in members.items()
        ]

    def _build_views(
        self, rows: Sequence[int], weights: Mapping[str, float] | None = None
    ) -> list[tuple[Card, list[Cell]]]:
        model, views = self.model, []
        predictions, cells = model.predict_rows(list(rows)), self._profile_rows(rows)
        for index, (row, item) in enumerate(zip(rows, self.items.get_ids(rows), strict=True)):
            answer = model.get_label_status(row), model.labels.get(row)
            summary = summarise_cells(cells[row], weights)
            title = format_title(
                item, self.key_column, {cell.column: cell.value for cell in cells[row]}
            )
            card = Card(
                item,
                *answer,
                *predictions.get_prediction(index),
                *summary,
                self.has_pictures,
                title=title,
            )
            views.append((card, cells[row]))
        return views

    def _profile_rows(self, rows: Sequence[int]) -> dict[int, list[Cell]]:
        """Profile `rows`, with an LRU cache, since labelled rows recur as neighbours."""
        cells_by_row = {
            row: self._cell_cache.pop(row) for row in set(rows) & self._cell_cache.keys()
        }
        if uncached_rows := [row for row in rows if row not in cells_by_row]:
            values = self.source.read_values(uncached_rows).rows(named=True) or [{}] * len(
                uncached_rows
            )
            display_cells = (
                self.items.kind.shown(self.source, row_cells)
                for row_cells in self.items.get_cells(uncached_rows)
            )
            profiled = map(self.profile.profile_cells, display_cells, values, strict=True)
            cells_by_row.update(zip(uncached_rows, profiled, strict=True))
        self._cell_cache |= cells_by_row
        while len(self._cell_cache) * len(self.source.names) > MAX_CACHED_CELLS:
            del self._cell_cache[next(iter(self._cell_cache))]
        return cells_by_row


def summarise_cells(
    cells: list[Cell], weights: Mapping[str, float] | None
) -> tuple[str, list[tuple[str, str | None]]]:
    """Return a one-line summary and highlights: the text, or else the top cells.

    The cells are ranked by `weights` if given, and otherwise keep their order.
    """
    if text := next((cell.value for cell in cells if cell.role in TEXT_ROLES and cell.value), None):
        return " ".join(text[:MAX_SUMMARY_LENGTH].split()), []
    informative = [
        cell for cell in cells if cell.role not in (*NON_FEATURE_ROLES, "image", "embedding")
    ]
    informative = informative or [cell for cell in cells if cell.role == "identifier"]
    if weights:
        informative.sort(key=lambda cell: (-weights[cell.column], cell.position))
    highlights = [
        (c.column, c.value and c.value[:MAX_SUMMARY_LENGTH]) for c in informative[:HIGHLIGHT_COUNT]
    ]
    line = ", ".join(f"{column}={'?' if value is None else value}" for column, value in highlights)
    return line[:MAX_SUMMARY_LENGTH], highlights
