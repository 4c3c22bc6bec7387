"""The location of the data and its reading options. Projects store them as JSON."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Self, get_args

from rarefind.errors import RarefindError
from rarefind.utils import limits
from rarefind.utils.column_names import normalise_name

Role = Literal[
    "number", "category", "date", "text", "message", "image", "embedding", "identifier", "ignored"
]
Roles = Mapping[str, Role]
ROLES: tuple[Role, ...] = get_args(Role)
NON_FEATURE_ROLES: tuple[Role, ...] = ("identifier", "ignored")
TEXT_ROLES: tuple[Role, ...] = ("text", "message")
IMAGE_SUFFIXES = (
    ".png",
    ".jpg",
    ".jpeg",
    ".tif",
    ".tiff",
    ".bmp",
    ".gif",
    ".webp",
    ".pgm",
    ".ppm",
    ".heic",
    ".heif",
)
ENCODERS: dict[Role, tuple[str, ...]] = {
    "text": ("minilm", "multilingual", "tfidf"),
    "image": ("dinov2", "gradients", "pixels"),
}
SEGMENTATION_OPTIONS = ("signal", "series", "window", "beats")
"""The `SourceSpec` fields that control how a signal is segmented into windows."""
OFFLINE_ENCODERS: dict[Role, str] = {"text": "tfidf", "image": "gradients"}
"""The encoder for each role that needs no download."""


@dataclass(frozen=True)
class SourceSpec:
    """A path and its reading options. An option that is None is inferred from the data.

    Parameters
    ----------
    path : str
        A file, directory, glob pattern or PostgreSQL URL.
    id : str, optional
        The column of unique item ids.
    labels : str, optional
        The column of existing labels. It is not used as a feature.
    ignore : tuple of str
        The columns to exclude from the features.
    roles : mapping of str to Role
        Roles by column name, which override the inferred roles.
    encoder : str, optional
        The text or image encoder, or both as "TEXT,IMAGE".
    embeddings : str, optional
        A .npy or .npz file of precomputed embeddings, shape (n_items, n_dimensions).
    as_embedding : bool
        Whether the array at `path` holds embeddings instead of table columns.
    signal : str, optional
        The time column. If it is set, the table is read as a signal.
    series : str, optional
        The column that identifies each time series of a signal.
    window : float, optional
        The duration of a signal window, in the units of the time column (seconds for dates and
        audio).
    beats : bool, optional
        Whether signal windows are centred on periodic peaks.
    encoding : str, optional
        The text encoding, such as "cp1252".
    separator : str, optional
        The field separator: one ASCII character or "tab".
    decimal : {".", ","}, optional
        The decimal mark.
    date_format : str, optional
        "day-first", "month-first" or a strptime pattern.
    header : bool, optional
        Whether the first row holds the column names.
    skip_rows : int, optional
        The number of rows to skip before the table.
    sheet : str, optional
        The worksheet, database table, .npz array or JSON list to read.
    appended : tuple of str
        Further paths, whose rows follow those of `path`.
    log : bool, optional
        Whether to parse the files as logs.
    query : str, optional
        The SQL query to read from a database.
    user_ignored : tuple of str
        Internal state, not an option. It records which columns the user ignored, once a project has
        written the inferred roles into `roles`.

    Examples
    --------
    >>> spec = SourceSpec("orders.csv", ignore=("comment",), roles={"zip": "category"})
    >>> SourceSpec.from_json(spec.to_json()) == spec
    True
    """

    path: str
    id: str | None = None
    labels: str | None = None
    ignore: tuple[str, ...] = ()
    roles: Roles = field(default_factory=dict)
    encoder: str | None = None
    embeddings: str | None = None
    as_embedding: bool = False
    signal: str | None = None
    series: str | None = None
    window: float | None = None
    beats: bool | None = None
    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    date_format: str | None = None
    header: bool | None = None
    skip_rows: int | None = None
    sheet: str | None = None
    appended: tuple[str, ...] = ()
    log: bool | None = None
    query: str | None = None
    user_ignored: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "path", str(self.path))
        object.__setattr__(self, "embeddings", self.embeddings and str(self.embeddings))
        ignore = [self.ignore] if isinstance(self.ignore, str) else self.ignore
        object.__setattr__(self, "ignore", tuple(ignore))
        object.__setattr__(self, "appended", tuple(map(str, self.appended)))
        object.__setattr__(self, "user_ignored", tuple(self.user_ignored))
        check_roles(self.roles)
        if self.decimal not in (None, ".", ","):
            raise RarefindError(f"--decimal is '.' or ',', not {self.decimal!r}.")
        if self.window is not None and not 0 < self.window < float("inf"):
            raise RarefindError(f"--window is a length of time above 0, not {self.window}.")
        if self.separator in ("tab", r"\t"):
            object.__setattr__(self, "separator", "\t")
        if self.separator is not None and (
            len(self.separator.encode()) != 1 or self.separator in '"\r\n'
        ):
            raise RarefindError(f"--separator is one character or 'tab', not {self.separator!r}.")

    @property
    def display_name(self) -> str:
        """The name of the source in messages."""
        return "The database" if self.is_database_url else Path(self.path).name or self.path

    @property
    def row_limit(self) -> limits.Limit:
        return limits.SAMPLES if self.signal else limits.ROWS

    @property
    def is_database_url(self) -> bool:
        """Whether `path` is a database URL, which may contain a password."""
        return re.match(r"postgres(ql)?(\+\w+)?://", self.path) is not None

    @property
    def explicit_roles(self) -> Roles:
        """The roles that `roles` and `ignore` set."""
        return {**self.roles, **dict.fromkeys(self.ignore, "ignored")}

    def with_roles(self, role_overrides: Roles) -> Self:
        """Return a spec with `role_overrides` applied, without encoders that have no column.

        The first text column gets the offline encoder, which is identical on every machine.
        """
        roles, previous_encoders = (
            {**self.roles, **role_overrides},
            resolve_encoder_names(self.encoder, self.roles),
        )
        default_encoders = resolve_encoder_names(None, roles)
        encoder = ",".join(
            previous_encoders.get(role, name) for role, name in default_encoders.items()
        )
        ignore = tuple(name for name in self.ignore if name not in role_overrides)
        user_ignored = update_ignored_columns(self.user_ignored, role_overrides)
        return replace(
            self, roles=roles, ignore=ignore, encoder=encoder or None, user_ignored=user_ignored
        )

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        return cls(**data)


def update_ignored_columns(ignored: Iterable[str], roles: Roles) -> tuple[str, ...]:
    """Return the names of the ignored columns after the user has set `roles`.

    >>> update_ignored_columns(["email", "age"], {"Age": "number", "phone": "ignored"})
    ('email', 'phone')
    """
    assigned = set(map(normalise_name, roles))
    unchanged = (name for name in ignored if normalise_name(name) not in assigned)
    return *unchanged, *(name for name, role in roles.items() if role == "ignored")


def check_roles(roles: Roles) -> None:
    for name, role in roles.items():
        if role not in ROLES:
            raise RarefindError(
                f"{role!r} is not a role (column {name!r}). Choose from: {', '.join(ROLES)}."
            )


def resolve_encoder_names(
    encoder: str | None,
    roles: Roles,
    get_default: Callable[[Role], str] = OFFLINE_ENCODERS.__getitem__,
) -> dict[Role, str]:
    """Return the encoder name for each of the roles "text" and "image" that `roles` has.

    `encoder` is one name, or two as "TEXT,IMAGE". `get_default` supplies any that is omitted.

    >>> resolve_encoder_names("pixels", {"caption": "text", "photo": "image"})
    {'text': 'tfidf', 'image': 'pixels'}
    """
    present_roles = [role for role in ENCODERS if role in roles.values()]
    encoder_by_role = {}
    names = [name.strip() for name in encoder.split(",")] if encoder else []
    for position, name in enumerate(names):
        matching_roles = [role for role in ENCODERS if name in ENCODERS[role]] or present_roles
        if len(names) == len(matching_roles) == 2:
            matching_roles = [matching_roles[position]]
        if len(matching_roles) == 2:
            raise RarefindError("There are both texts and images: pass --encoder TEXT,IMAGE.")
        if not matching_roles or matching_roles[0] not in present_roles:
            raise RarefindError(
                f"--encoder {name} has no column of "
                f"{' or '.join(matching_roles or ENCODERS)} to read. "
                "Name one, as in --role NAME=text."
            )
        encoder_by_role[matching_roles[0]] = name
    return {role: encoder_by_role.get(role) or get_default(role) for role in present_roles}


def to_source_spec(source: str | PathLike[str] | SourceSpec) -> SourceSpec:
    return source if isinstance(source, SourceSpec) else SourceSpec(str(source))
