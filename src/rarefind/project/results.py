"""The values that a project returns. All support `dataclasses.asdict` and JSON serialisation."""

from dataclasses import dataclass, field
from typing import Literal

from rarefind.pool.audit import Interval

LabelStatus = Literal["unlabelled", "labelled", "skipped", "junk"]
AdviceCode = Literal["continue", "unchecked", "could_stop", "stop"]


@dataclass(frozen=True)
class Question:
    """An item to label, the reason for the query, and the prediction (None during an audit)."""

    id: str
    criterion: str
    reason: str
    suggested: str | None
    confidence: float | None


@dataclass(frozen=True)
class Card:
    """The summary of an item, for lists and grids.

    `standing` is its label status. `summary` is the start of its text, or else its `highlights`
    (column and value) in one line. `title` is its display name, such as "id 1170 (row 1169)".
    `digest` is a hash of its content, and is empty if an id always refers to the same content.
    """

    id: str
    standing: LabelStatus
    label: str | None
    predicted: str | None
    confidence: float | None
    summary: str
    highlights: list[tuple[str, str | None]]
    has_picture: bool
    title: str = field(default="", kw_only=True)
    digest: str = field(default="", kw_only=True)


@dataclass(frozen=True)
class Cell:
    """One raw value of an item, compared with the distribution of its column in the pool.

    `rarity` ranges from 0 (typical) to 1 (unlike any other value), and `note` describes it.
    `histogram` holds the fraction of the pool in each bin, `bars` the bins' names, and `bar` the
    index of this value's bin. Only number and category columns have bins. `position` is the
    column's index in the source.
    """

    column: str
    value: str | None
    role: str
    rarity: float = 0.0
    note: str = ""
    typical: str | None = None
    histogram: tuple[float, ...] = ()
    bars: tuple[str, ...] = ()
    bar: int | None = None
    position: int = 0


@dataclass(frozen=True)
class Neighbour(Card):
    """A labelled item near another item. `values` maps its column names to its cells."""

    values: dict[str, str | None]


@dataclass(frozen=True)
class Item(Card):
    """The full view of an item. `cells` has free text first, then the most anomalous cells."""

    cells: list[Cell]
    neighbours: list[Neighbour]


@dataclass(frozen=True)
class Action:
    """A log entry. `text` describes it, and `count` is the number of items that it affected.

    `author` is empty if no name was given, and `author_role` is "owner", "guest" or "model".
    `withdrawn` is True for a model label that a later withdrawal removed.
    """

    number: int
    time: str
    kind: str
    text: str
    ids: list[str]
    label: str | None
    count: int
    origin: str
    reason: str
    new_class: bool
    undone: bool
    author: str = ""
    author_role: str = "owner"
    withdrawn: bool = False
    reversible: bool = True


@dataclass(frozen=True)
class ClassSummary:
    """A class, its numbers of labelled and predicted items, and some labelled examples.

    `predicted` is `estimated` above 1,024 labels, and on a cluster until a full scan counts it.
    `model_labelled` counts a trusted model's unreviewed labels. A class that only the model has
    proposed has no human labels, and uses model-labelled items as its examples.
    """

    name: str
    labelled: int
    predicted: int
    examples: list[Card]
    estimated: bool = False
    model_labelled: int = 0


@dataclass(frozen=True)
class Discovery:
    """A step of the discovery curve: label number `labels` was the first of class `name`."""

    labels: int
    classes: int
    name: str
    id: str


@dataclass(frozen=True)
class Point:
    """An item in the two-dimensional projection. `x` and `y` range from 0 to 1."""

    id: str
    x: float
    y: float
    predicted: str | None
    label: str | None


@dataclass(frozen=True)
class ClassAudit:
    """Precision among the unlabelled items predicted to be in a class, and its size in the pool.

    If none of those items was checked, the size is not `estimated`, and only its limits hold.
    """

    name: str
    predicted: int
    checked: int
    precision: Interval | None
    count: Interval
    estimated: bool = True


@dataclass(frozen=True)
class AuditReport:
    """The current results of an audit, with 95% confidence intervals.

    At most `unfound_share` of the pool (0 to 1) is in classes unknown when the audit began. The
    audit evaluates the model as of `time`, when the number of labels was `labels`.
    """

    size: int
    answered: int
    running: bool
    classes: list[ClassAudit]
    new_classes: list[str]
    unfound_share: float
    left: int = 0
    labels: int = 0
    time: str = ""


@dataclass(frozen=True)
class Status:
    """A project's counts and stopping advice. `version` increases with every action.

    `classes` maps names to label counts, largest first. `unmatched` lists the labelled ids that
    were missing from the source when it was last read. `chance_of_new_class` is the probability for
    the next 25 questions, and `advice` says whether to continue. `advice_code` is "unchecked" if
    the labels alone would allow stopping, but the pool has not been examined.
    """

    project: str
    source: str
    kind: str
    method: str
    seed: int
    version: int
    items: int
    labelled: int
    skipped: int
    junk: int
    classes_found: int
    classes: dict[str, int]
    unmatched: list[str]
    can_undo: bool
    chance_of_new_class: float | None
    advice: str
    advice_code: AdviceCode
    audit: AuditReport | None


@dataclass(frozen=True)
class Matches:
    """The first results of a search, and the `total` number of matches."""

    cards: list[Card]
    total: int


@dataclass(frozen=True)
class Written:
    """An output file and its row count. `note` reports any data that was omitted."""

    path: str
    rows: int
    note: str = ""


@dataclass(frozen=True)
class AgreementReport:
    """Agreement statistics. `labels` is each annotator's vote count.

    `pairs` counts the pairs of votes on the same item, `agree` is the fraction that agree, and
    `kappa` is that fraction corrected for chance (Scott's pi). `guesses` counts the model labels,
    `checked` those that annotators reviewed, and `confirmed` those that they agreed with.
    """

    labels: dict[str, int]
    pairs: int
    agree: float | None
    kappa: float | None
    disagreements: int
    guesses: int
    checked: int
    confirmed: int
    trusted: bool


@dataclass(frozen=True)
class ClassDetails:
    """A class as the log records it. `id` survives a rename, and `ordinal` is its creation index.

    `count` is its number of labels, `found_at` the number of the label that discovered it, `key`
    its keyboard shortcut, and `unusual` whether it raises alarms in a stream.
    """

    name: str
    id: str
    ordinal: int
    count: int
    description: str
    found_at: int
    key: str | None
    unusual: bool


@dataclass(frozen=True)
class AnnotationSummary:
    """The `classes` in order of discovery. `former_names` maps old class names to current ones.

    `proposed_counts` counts a trusted model's labels in each class that has no human label.
    `is_shared` is whether the project has several annotators, or any model label.
    """

    classes: list[ClassDetails]
    proposed_counts: dict[str, int]
    former_names: dict[str, str]
    is_shared: bool


@dataclass(frozen=True)
class StreamCounts:
    """A stream's numbers of items, questions, alarms, malformed lines and queued questions."""

    seen: int
    asked: int
    alarms: int
    malformed: int
    waiting: int


@dataclass(frozen=True)
class StreamActivity:
    """The stream status that changes without a log entry. `news` is the latest status message."""

    counts: StreamCounts
    news: str
