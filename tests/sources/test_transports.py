"""The directory poller, and the stored forms of its checkpoints."""

import json
import os
import time
from hashlib import sha256
from threading import Event
from zlib import crc32

import pytest

from rarefind.errors import RarefindError
from rarefind.sources.directories import list_files
from rarefind.sources.transports.directory_checkpoints import (
    DurationCheckpoint,
    RowCheckpoint,
    TimestampCheckpoint,
)
from rarefind.sources.transports.directory_poller import DirectoryPoller

CONTENT = bytes(range(250)) * 8
COMPLETION_RECORDERS = {
    RowCheckpoint: lambda checkpoint, file: checkpoint.record_complete([file]),
    TimestampCheckpoint: lambda checkpoint, file: checkpoint.record_timestamps(file, {"": 1.0}),
    DurationCheckpoint: lambda checkpoint, file: checkpoint.record_seconds(file, 1.0, True),
}


def create_poller(path, checkpoint, follow=False, report_status=print, **options):
    return DirectoryPoller(
        str(path), list_files, checkpoint, follow, Event(), report_status, **options
    )


def write_file(path, content=CONTENT, age_seconds=3600):
    path.write_bytes(content)
    os.utime(path, (time.time() - age_seconds,) * 2)
    return path


@pytest.mark.parametrize("checkpoint_type", COMPLETION_RECORDERS)
def test_poller_resumes_with_only_new_and_modified_files(tmp_path, checkpoint_type):
    for name in "abc":
        write_file(tmp_path / name)
    checkpoint = checkpoint_type({})
    for file in create_poller(tmp_path, checkpoint).iter_files():
        COMPLETION_RECORDERS[checkpoint_type](checkpoint, file)
    write_file(tmp_path / "b", 2 * CONTENT)
    write_file(tmp_path / "d")
    restored = checkpoint_type(json.loads(json.dumps(checkpoint.to_json())))
    assert [file.name for file in create_poller(tmp_path, restored).iter_files()] == ["b", "d"]


@pytest.mark.parametrize("includes_growing", [False, True])
def test_poller_defers_growing_files_unless_included(tmp_path, includes_growing):
    for name, age_seconds in {"a": 3600, "b": 0, "c": -30, "d": -3600}.items():
        write_file(tmp_path / name, age_seconds=age_seconds)
    options = {"includes_growing": includes_growing, "min_unmodified_seconds": 600}
    poller = create_poller(tmp_path, RowCheckpoint({}), follow=True, **options)
    actual = {file.name: file.is_growing for file in next(poller.iter_polls())}
    assert actual == {"a": False, "d": False} | ({"b": True, "c": True} if includes_growing else {})


def test_poller_follows_directory_until_stopped(tmp_path):
    write_file(tmp_path / "a")
    poller = create_poller(tmp_path, checkpoint := RowCheckpoint({}), True, interval_seconds=0)
    files = poller.iter_files()
    checkpoint.record_complete([next(files)])
    write_file(tmp_path / "b")
    assert next(files).name == "b"
    poller.stop_event.set()
    assert list(files) == []


def test_poller_skips_file_deleted_after_listing(tmp_path):
    paths = [write_file(tmp_path / name) for name in "abc"]
    files = create_poller(tmp_path, DurationCheckpoint({})).iter_files()
    assert next(files).name == "a"
    paths[1].unlink()
    assert [file.name for file in files] == ["c"]


def test_skip_unreadable_reports_in_directory_and_raises_for_single_file(tmp_path):
    path, messages = write_file(tmp_path / "a"), []
    with create_poller(tmp_path, RowCheckpoint({}), False, messages.append).skip_unreadable("a"):
        raise RarefindError("It is damaged.")
    assert messages == ["Left out a: It is damaged."]
    with pytest.raises(RarefindError), create_poller(path, RowCheckpoint({})).skip_unreadable("a"):
        raise RarefindError("It is damaged.")


def test_checkpoints_resume_from_released_positions(tmp_path):
    path = write_file(tmp_path / "a")
    (file,) = create_poller(tmp_path, RowCheckpoint({})).iter_files()
    digest = sha256(f"('a', 2000, {path.stat().st_mtime_ns})".encode()).hexdigest()[:16]
    checksum = crc32(CONTENT[1024:])
    assert RowCheckpoint({digest: 7}).get_row_count(file) == 7
    assert TimestampCheckpoint({"a": [1999, {"s": 2.5}]}).get_timestamps(file) == {"s": 2.5}
    assert TimestampCheckpoint({"a": [2001, {"s": 2.5}]}).get_timestamps(file) == {}
    for entry in [4.0, None], [4.0, None, checksum], [4.0, 1999, checksum]:
        assert DurationCheckpoint({"a": entry}).get_seconds(file) == 4
    for entry in [4.0, 2001, checksum], [4.0, 2000, checksum + 1]:
        assert DurationCheckpoint({"a": entry}).get_seconds(file) == 0
