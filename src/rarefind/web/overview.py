"""A project's status as a view model, shared by the labelling page and the report."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rarefind.project.project import Project
from rarefind.project.results import Action, ClassDetails, Discovery, Status, StreamActivity
from rarefind.web.colours import get_class_colour

PAGE_KEY_PREFIX = "page-"
_PROPOSED_ORDINAL = 999
"""Proposed classes' colour indices count down from here, to avoid those of future classes."""


@dataclass(frozen=True)
class ColouredClass(ClassDetails):
    colour: str


@dataclass(frozen=True)
class ProposedClass:
    """A class that has `count` labels of a trusted model, and no human label."""

    name: str
    count: int
    colour: str


@dataclass(frozen=True)
class DiscoveryCurve:
    """An SVG `path` and its `dots`. `across` and `up` pair each axis tick with its coordinate."""

    path: str
    dots: list[tuple[float, float]]
    across: list[tuple[int, float]]
    up: list[tuple[int, float]]


@dataclass(frozen=True)
class Overview(Status):
    """The status as the page receives it. `undo` is the action that an undo would revert."""

    classes: list[ColouredClass]  # type: ignore[assignment]
    proposed_classes: list[ProposedClass]
    former_names: dict[str, str]
    curve: DiscoveryCurve
    undo: Action | None
    name: str
    author: str
    is_guest: bool
    is_shared: bool
    has_key_column: bool
    view: str
    has_timeline: bool
    activity: StreamActivity | None


def build_overview(project: Project, wait: bool = False, tab: str = "") -> Overview:
    """Return the overview. `tab` is the prefix of a browser tab's idempotency keys."""
    status, summary = project.status(wait), project.summarise_annotations()
    classes = [
        ColouredClass(**vars(details), colour=get_class_colour(details.ordinal))
        for details in summary.classes
    ]
    status_fields: dict[str, Any] = vars(status) | {"classes": classes}
    return Overview(
        **status_fields,
        proposed_classes=[
            ProposedClass(name, count, get_class_colour(_PROPOSED_ORDINAL - index))
            for index, (name, count) in enumerate(summary.proposed_counts.items())
        ],
        former_names=summary.former_names,
        curve=build_discovery_curve(project.discovery(), status.labelled),
        undo=_find_undo_target(project, tab) if tab else None,
        name=Path(status.project).stem,
        author=project.author,
        is_guest=project.is_guest,
        is_shared=summary.is_shared,
        has_key_column=bool(project.source_metadata.key_column),
        view=project.kind.view,
        has_timeline=project.kind.has_timeline,
        activity=project.get_activity(),
    )


def _find_undo_target(project: Project, tab: str) -> Action | None:
    """Return the latest undoable action of `tab` or, if `tab` has no actions, that of any tab."""
    last_action, target = project.find_latest_by_key_prefix(f"{tab}:")
    return target if last_action else project.find_latest_by_key_prefix(PAGE_KEY_PREFIX)[1]


def build_discovery_curve(discoveries: list[Discovery], label_count: int) -> DiscoveryCurve:
    """Return the SVG geometry of class count against label count, in a 100 by 100 view box."""
    x_ticks, y_ticks = (
        _compute_ticks(max(label_count, 10)),
        _compute_ticks(max(len(discoveries), 4)),
    )
    points = [
        (
            round(100 * discovery.labels / x_ticks[-1], 2),
            round(100 - 100 * discovery.classes / y_ticks[-1], 2),
        )
        for discovery in discoveries
    ]
    step_path = "".join(f"H{x}V{y}" for x, y in points)
    return DiscoveryCurve(
        path=f"M0 100{step_path}H{100 * label_count / x_ticks[-1]:.2f}",
        dots=points,
        across=[(tick, 100 * tick / x_ticks[-1]) for tick in x_ticks],
        up=[(tick, 100 - 100 * tick / y_ticks[-1]) for tick in y_ticks],
    )


def _compute_ticks(maximum: int) -> range:
    """Return at most seven evenly spaced axis ticks, from 0 to at least `maximum`.

    >>> list(_compute_ticks(4)), list(_compute_ticks(61))
    ([0, 1, 2, 3, 4], [0, 20, 40, 60, 80])
    """
    steps = (mantissa * 10**exponent for exponent in range(9) for mantissa in (1, 2, 5))
    step = next(step for step in steps if 6 * step >= maximum)
    return range(0, maximum + step, step)
