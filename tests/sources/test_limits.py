"""Input that exceeds a limit is rejected within bounded memory and CPU time."""

import gzip
import json
import struct
import subprocess
import sys
import zlib

import numpy as np
import polars as pl
import pytest
from PIL import Image

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="The resource limits need Linux")

RESOURCE_LIMITED_SCRIPT = """
import json, resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (1_500_000_000,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
from pathlib import Path
from rarefind.errors import RarefindError
from rarefind.sources.open import open_source
from rarefind.sources.spec import SourceSpec
messages = {}
for path in Path(sys.argv[1]).iterdir():
    try:
        messages[path.name] = str(open_source(SourceSpec(path)).skipped_items)
    except RarefindError as error:
        messages[path.name] = str(error)
print(json.dumps(messages))
"""


def make_png_header(side):
    def make_chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)
    return (
        b"\x89PNG\r\n\x1a\n" + make_chunk(header) + make_chunk(b"IDAT" + zlib.compress(bytes(99)))
    )


@pytest.fixture(scope="module")
def error_messages(tmp_path_factory):
    directory = tmp_path_factory.mktemp("too-large")
    pl.select(x=pl.repeat(True, 20_000_001)).write_parquet(directory / "long.parquet")
    np.lib.format.open_memmap(directory / "long.npy", "w+", np.uint8, (20_000_001, 1))
    (directory / "long.csv.gz").write_bytes(gzip.compress(b"1\n" * 1_000_000) * 500)
    (directory / "wide.csv").write_text(("1," * 10_000 + "1\n") * 30)
    np.save(directory / "wide.npy", np.zeros((2, 10_001)))
    (directory / "cell.csv").write_text("a,b\n1,x\n2," + "x" * 1_000_001 + "\n")
    (directory / "cell.jsonl").write_text(json.dumps({"a": "x" * 1_000_001}))
    (directory / "line.csv.gz").write_bytes(gzip.compress(b"x" * 10_000_000) * 300)
    (directory / "images").mkdir()
    Image.new("L", (4, 4)).save(directory / "images" / "small.png")
    for side in (15_000, 100_000):
        (directory / "images" / f"{side}.png").write_bytes(make_png_header(side))
    process = subprocess.run(
        [sys.executable, "-W", "error", "-c", RESOURCE_LIMITED_SCRIPT, directory],
        capture_output=True,
        timeout=300,
    )
    assert process.returncode == 0, process.stderr.decode()
    return json.loads(process.stdout)


@pytest.mark.parametrize(
    ("name", "limit"),
    [
        *((name, "20,000,000") for name in ("long.parquet", "long.npy", "long.csv.gz")),
        *((name, "10,000") for name in ("wide.csv", "wide.npy")),
        *((name, "1,000,000") for name in ("cell.csv", "cell.jsonl", "line.csv.gz")),
    ],
)
def test_error_message_names_limit(name, limit, error_messages):
    assert f"limit is {limit}" in error_messages[name]


def test_oversized_image_is_skipped_without_decoding(error_messages):
    assert error_messages["images"].count("200,000,000") == 2
