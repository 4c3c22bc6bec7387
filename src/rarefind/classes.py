"""Label normalisation, and identification of the normal classes."""

import re
from collections.abc import Hashable, Mapping

from rarefind.utils.column_names import normalise_name

NORMAL_CLASS_NAMES = (
    "normal",
    "typical",
    "ordinary",
    "usual",
    "background",
    "benign",
    "none",
    "ok",
)


def normalise_label(label: Hashable) -> Hashable:
    """Return a key that is equal for labels that differ only in case or outer whitespace."""
    return normalise_name(label) if isinstance(label, str) else label


def find_normal_classes[Name: Hashable](class_sizes: Mapping[Name, float]) -> list[Name]:
    """Return the classes in `NORMAL_CLASS_NAMES`, then the largest unless one is "normal".

    A stream has no `class_sizes`, so it counts only its first label, which is probably normal.

    >>> find_normal_classes({"fight": 9, "Normal": 5})
    ['Normal']
    >>> find_normal_classes({"fine": 1, "slow": 0, "ok": 0})
    ['ok', 'fine']
    """
    classes_by_size = sorted(class_sizes, key=lambda name: -class_sizes[name])
    normal_by_name = [
        name for name in classes_by_size if normalise_label(name) in NORMAL_CLASS_NAMES
    ]
    normal_by_size = [
        name for name in classes_by_size[:1] if class_sizes[name] and name not in normal_by_name
    ]
    return (
        normal_by_name
        if "normal" in map(normalise_label, normal_by_name)
        else normal_by_name + normal_by_size
    )


def normalise_reply_label(name: str) -> str:
    """Normalise the case, whitespace and punctuation of `name`, to match a model's reply.

    >>> normalise_reply_label("Top-up reverted."), normalise_reply_label("top_up_reverted")
    ('top up reverted', 'top up reverted')
    >>> normalise_reply_label("C++")
    'c++'
    """
    return re.sub(r"[\s_.!\"'`*-]+", " ", name.casefold()).strip()
