"""File permissions: what is derived from a source is no more readable than that source."""

import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path


def restrict_to_readers(path: Path, sources: Iterable[Path]) -> None:
    """Remove the access that `path` gives to users who cannot read all of `sources`.

    A directory above a source counts too, unless it is also above `path`. Only its owner can
    change a file's mode, so another user's file is left as it is.
    """
    status, shared_directories = path.stat(), set(path.resolve().parents)
    sources = [source.resolve() for source in sources if source.exists()]
    directories = {parent for source in sources for parent in source.parents} - shared_directories
    mode = stat.S_IMODE(status.st_mode)
    for source in sources:
        mode &= _compute_mode_mask(source.stat(), status.st_gid, stat.S_IROTH)
    for directory in directories:
        mode &= _compute_mode_mask(directory.stat(), status.st_gid, stat.S_IXOTH)
    if mode != stat.S_IMODE(status.st_mode):
        with suppress(PermissionError):
            path.chmod(mode)


def make_private(path: Path) -> None:
    """Remove all access to `path` except its owner's."""
    path.chmod(path.stat().st_mode & stat.S_IRWXU)


def _compute_mode_mask(source: os.stat_result, group_id: int, other_bit: int) -> int:
    """Return the mode bits that a file of `group_id` may keep. `other_bit` grants access."""
    allows_others = bool(source.st_mode & other_bit)
    allows_group = bool(source.st_mode & other_bit << 3)
    if source.st_gid != group_id:
        allows_group = allows_others = allows_group and allows_others
    return ~(stat.S_IRWXG * (not allows_group) | stat.S_IRWXO * (not allows_others))
