"""Files past the stated limits are refused by a process that has far less memory than they would take."""

import gzip
import json
import os
import struct
import subprocess
import sys
import zipfile
import zlib

import pytest

from mihc_cli.objects.geojson import LARGEST_FILE, read_objects
from mihc_cli.objects.label_files import LARGEST_TABLE
from mihc_cli.qupath import qpdata
from mihc_cli.qupath.java_stream import MAGIC
from mihc_cli.qupath.project import LARGEST_PROJECT_FILE

UNDER_A_CAP = """
import json, pathlib, resource, sys
from mihc_cli.errors import MihcError
from mihc_cli.objects import geojson
from mihc_cli.objects.label_files import read_labels
from mihc_cli.qupath import entry_slide, project, qpdata

in_use = int(pathlib.Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (in_use + 80_000_000,) * 2)
readers = {".qpdata": qpdata.read_annotations, ".qpproj": project.open_project, ".png": entry_slide.open_file}
messages = {}
limit = geojson.LARGEST_FILE
for path in pathlib.Path(sys.argv[1]).iterdir():
    geojson.LARGEST_FILE = limit // 10 if path.suffix == ".gz" else limit  # still past the cap, and quicker to count
    try:
        readers.get(path.suffix, lambda path: read_labels([path], print))(path)
    except MihcError as error:
        messages[path.name] = str(error)
print(json.dumps(messages))
"""


def write_sparse(path, size, start=b"", end=b""):
    with path.open("wb") as file:
        file.write(start)
        file.seek(size)
        file.write(end or b"\n")


def write_zip_that_states(path, member, size):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(member, "")
        archive.getinfo(member).file_size = size


def png_chunk(kind, content):
    return struct.pack(">I4s", len(content), kind) + content + struct.pack(">I", zlib.crc32(kind + content))


def nested_features(depth):
    feature = '{"geometry": {"type": "Point", "coordinates": [1, 2]}, "properties": {"childObjects": ['
    return feature * depth + "]}}" * depth


@pytest.mark.skipif(sys.platform != "linux", reason="the memory cap is Linux's")
def test_what_is_too_large_or_too_deep_is_refused_unread(tmp_path):
    write_sparse(tmp_path / "large.geojson", LARGEST_FILE)
    (tmp_path / "large.geojson.gz").write_bytes(gzip.compress(bytes(LARGEST_FILE // 500 + 1)) * 500)
    write_sparse(tmp_path / "large.csv", LARGEST_TABLE, start=b"x,y\n")
    write_zip_that_states(tmp_path / "large-points.zip", "Points 1.txt", LARGEST_TABLE + 1)
    write_zip_that_states(tmp_path / "large.geojson.zip", "a.geojson", LARGEST_FILE + 1)
    write_sparse(tmp_path / "large.qpproj", LARGEST_PROJECT_FILE)
    write_sparse(tmp_path / "large.qpdata", qpdata.LARGEST_FILE, end=qpdata.ENDING)
    header = png_chunk(b"IHDR", struct.pack(">IIBBBBB", 30_000, 30_000, 8, 2, 0, 0, 0))
    (tmp_path / "whole.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + png_chunk(b"IDAT", b""))
    (tmp_path / "deep.geojson").write_text(nested_features(20_000))
    (tmp_path / "unreadable.qpproj").write_text("[" * 200_000)
    arrays = b"ur\0\x02[L" + bytes(11) + b"xp\0\0\0\x01" + b"uq\0\x7e\0\0\0\0\0\x01" * 20_000
    (tmp_path / "deep.qpdata").write_bytes(MAGIC + arrays + qpdata.ENDING)
    causes = {
        "large": "more than the limit of",
        "whole": "too large to decode whole",
        "deep": "nested more than 200 levels",
        "unreadable": "not a readable project",
    }

    output = subprocess.check_output(
        [sys.executable, "-c", UNDER_A_CAP, tmp_path], env=os.environ | {"OMP_NUM_THREADS": "1"}
    )

    messages = json.loads(output)
    for path in tmp_path.iterdir():
        assert causes[path.name.split(".")[0].removesuffix("-points")] in messages[path.name]
        path.unlink()


def test_objects_nested_as_deep_as_the_limit_are_read(tmp_path):
    (tmp_path / "a.geojson").write_text(nested_features(200))
    assert len(read_objects(tmp_path / "a.geojson")) == 200
