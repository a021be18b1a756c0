"""The files of dots and areas that lie beside a plain image: which they are, and reading each kind."""

import re
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from mihc_cli.errors import MihcError
from mihc_cli.files import decoded, name_key, require_size
from mihc_cli.objects import geojson
from mihc_cli.objects.labels import is_dots
from mihc_cli.objects.path_object import PathObject
from mihc_cli.objects.points import NotLabelsError, find_header, parse_old_points, parse_table

LARGEST_TABLE = 100_000_000  # bytes
HEAD_BYTES = 1 << 16
ZIPPED_POINTS = re.compile(r"(?i)(.*/)?Points \d+\.txt")
ZIPPED_GEOJSON = re.compile(r"(?i)(.*/)?[^./][^/]*\.geojson")


def _read_json(path: Path) -> list[PathObject]:
    """Scanners and other programs also leave a NAME.json."""
    if not re.search(r'"geometry"|"FeatureCollection"', _head(path)):
        raise NotLabelsError("it is not GeoJSON")
    return geojson.drawn_objects(path)


def _read_table(path: Path) -> list[PathObject]:
    find_header(_head(path))
    require_size(path, LARGEST_TABLE, "Keep only the rows of dots.")
    return parse_table(decoded(path.read_bytes()))


def _head(path: Path) -> str:
    with path.open("rb") as file:
        head = file.read(HEAD_BYTES)
    end = head.rfind(b"\n") if len(head) == HEAD_BYTES else -1
    return decoded(head[: end + end % 2] if end > 0 else head)  # not half a character, in UTF-16 either


def _read_zip(path: Path) -> list[PathObject]:
    with zipfile.ZipFile(path) as archive:
        points = [each for each in archive.infolist() if ZIPPED_POINTS.fullmatch(each.filename)]
        exports = [each for each in archive.infolist() if ZIPPED_GEOJSON.fullmatch(each.filename)]
        if not points and not exports:
            raise NotLabelsError("it holds neither GeoJSON nor QuPath's points")
        require_size(path, LARGEST_TABLE, "Keep only the dots.", sum(each.file_size for each in points))
        require_size(path, geojson.LARGEST_FILE, geojson.TOO_LARGE, sum(each.file_size for each in exports))
        dots = [parse_old_points(decoded(archive.read(each))) for each in points]
        return dots + [item for each in exports for item in geojson.parse_drawn(decoded(archive.read(each)))]


def _refuse_workbook(path: Path) -> list[PathObject]:
    raise NotLabelsError("dots in a spreadsheet must be saved as CSV")


# In order of precedence.
READERS: dict[str, Callable[[Path], list[PathObject]]] = {
    ".geojson": geojson.drawn_objects,
    ".geojson.gz": geojson.drawn_objects,
    ".geojson.zip": _read_zip,
    ".json": _read_json,
    ".json.gz": geojson.drawn_objects,
    "-points.tsv": _read_table,  # the name that QuPath's Save points proposes
    "-points.zip": _read_zip,
    "-points.csv": _read_table,
    ".tsv": _read_table,
    ".zip": _read_zip,
    ".csv": _read_table,
    ".txt": _read_table,
    ".xlsx": _refuse_workbook,
    ".xls": _refuse_workbook,
    ".ods": _refuse_workbook,
}


def label_suffix(path: Path) -> str | None:
    return next((suffix for suffix in READERS if path.name.lower().endswith(suffix)), None)


class LabelFolder:
    """A folder's label files, listed once because it may hold thousands of images."""

    def __init__(self, folder: Path) -> None:
        self._by_name: dict[str, list[Path]] = defaultdict(list)
        for path in sorted(folder.iterdir()):
            if label_suffix(path) and path.is_file():
                self._by_name[name_key(path.name)].append(path)

    def called(self, names: Sequence[str]) -> tuple[Path, ...]:
        """Return the files of an image that goes by any of these names, in order of precedence."""
        found = []
        for wanted in (name + suffix for suffix in READERS for name in names):
            alike = self._by_name.get(name_key(wanted), [])
            found += [path for path in alike if path.name == wanted] or alike
        return tuple(dict.fromkeys(found))


def read_labels(paths: Iterable[Path], note: Callable[[str], None]) -> list[PathObject]:
    """Read one image's files up to the first that has dots. Later ones may be stale copies, and are only named."""
    objects: list[PathObject] = []
    dotted: Path | None = None
    for path in paths:
        if dotted:
            note(f"{path.name} is passed over: the dots come from {dotted.name}.")
            continue
        try:
            objects += READERS[label_suffix(path) or ".geojson"](path)
        except NotLabelsError as reason:
            note(f"{path.name} is passed over: {reason}.")
        # zipfile raises RuntimeError for a password and for a method of compression that it lacks.
        except (ValueError, EOFError, RuntimeError, OSError, zipfile.BadZipFile, zlib.error) as error:
            raise MihcError(f"The dots in {path} cannot be read: {error}.") from error
        dotted = path if any(map(is_dots, objects)) else None
    return objects
