"""Dots as text: QuPath's points TSV, a spreadsheet's CSV, and the members of QuPath 0.1's points zip.

The parsers raise ValueError with a cause that a user can act on.
"""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

import numpy as np
import shapely

from mihc_cli.objects.path_object import PathObject, unpack_color

TITLE_ROWS = 50
FARTHEST_PIXEL = 10_000_000
DELIMITERS = {"\t": ".", ";": ",", ",": "."}  # each with the decimal mark that usually goes with it
QUPATH_HEADER = re.compile(r"x\ty\t(?:(?:c|z|t|class|name|color)\t)*\r?\n")
AXIS = re.compile(r"([xy])(?:[ _]*[(\[]?(px|pixels?|[uμ]m|microns?)[)\]]?)?")
COLUMNS = {
    "class": ("class", "classification", "label", "cell type", "phenotype", "marker", "stain", "type"),
    "name": ("name",),
    "color": ("color", "colour"),
    "image": ("image",),
}
GROUP_MARKS = " '\u00a0\u202f\u2019"
NUMBERS = {
    mark: re.compile(rf"[-+]?(?:\d+|[1-9]\d{{0,2}}(?:[{other}{GROUP_MARKS}]\d{{3}})+)(?:[{mark}]\d*)?(?:[eE][-+]?\d+)?")
    for mark, other in (".,", ",.")
}


class NotLabelsError(ValueError):
    """The file is something else, such as a table of measurements that shares the image's name."""


@dataclass(frozen=True)
class Header:
    delimiter: str
    line: int
    cells: list[str]
    columns: dict[str, int]


def find_header(text: str) -> Header:
    """The start of a file is enough."""
    for line, row in enumerate(islice(io.StringIO(text, newline=""), TITLE_ROWS + 1), 1):
        for delimiter in DELIMITERS:
            with suppress(csv.Error):
                cells = next(csv.reader([row], delimiter=delimiter, skipinitialspace=True))
                if columns := _columns(cells):
                    return Header(delimiter, line, [cell.strip() for cell in cells], columns)
    raise NotLabelsError("it has no columns headed x and y")


def _columns(cells: Sequence[str]) -> dict[str, int]:
    headings = [" ".join(cell.replace("_", " ").split()).casefold() for cell in cells]
    axes = {index: match for index, heading in enumerate(headings) if (match := AXIS.fullmatch(heading))}
    if {match[1] for match in axes.values()} != {"x", "y"}:
        return {}
    in_pixels = [(match[1], index) for index, match in axes.items() if (match[2] or "px").startswith("p")]
    if len(dict(in_pixels)) < 2:
        raise NotLabelsError("its x and y are in µm, and dots must be in pixels")
    if len(in_pixels) > 2:
        raise ValueError("it has several columns headed x or y")
    found = {role: [headings.index(name) for name in names if name in headings] for role, names in COLUMNS.items()}
    return dict(in_pixels) | {role: indices[0] for role, indices in found.items() if indices}


def parse_table(text: str) -> list[PathObject]:
    """Return one point annotation for each class, name and colour."""
    header = find_header(text)
    lines: list[int] = []
    numbers: list[str] = []
    images = set()
    groups: dict[tuple[str, str, str], list[int]] = defaultdict(list)
    for line, row in _rows(text, header):
        groups[row.get("class", ""), row.get("name", ""), row.get("color", "")].append(len(lines))
        lines.append(line)
        numbers += row["x"], row["y"]
        images.add(row.get("image", ""))
    if len(images - {""}) > 1:
        raise ValueError("its image column names several images, and each needs a file of its own")
    xy = _coordinates(numbers, lines, DELIMITERS[header.delimiter])
    return [_dots(xy[rows], *labels) for labels, rows in groups.items()]


def _rows(text: str, header: Header) -> Iterator[tuple[int, dict[str, str]]]:
    """Yield each dot's line number and its cells by role."""
    lines = islice(io.StringIO(text, newline=""), header.line, None)
    # QuPath quotes nothing, so a quotation mark in its files is part of a name.
    quoted = not QUPATH_HEADER.match(text)
    reader = csv.reader(
        lines,
        delimiter=header.delimiter,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=True,
    )
    width = len(header.cells)
    try:
        for read in reader:
            line, cells = header.line + reader.line_num, [cell.strip() for cell in read]
            if any(cells[width:]):
                raise ValueError(f"line {line} has more cells than there are headings")
            cells += [""] * (width - len(cells))
            row = {role: cells[index] for role, index in header.columns.items()}
            if (row["x"] or row["y"]) and cells != header.cells:
                yield line, row
    except csv.Error as error:
        raise ValueError(f"line {header.line + reader.line_num} is not a table row: {error}") from error


def _coordinates(numbers: Sequence[str], lines: Sequence[int], usual_mark: str) -> np.ndarray:
    """Read x, y, x, y... with one decimal mark for the whole file: `1,234` alone does not say which it is."""
    misfits = {
        mark: next((index for index, number in enumerate(numbers) if not pattern.fullmatch(number)), len(numbers))
        for mark, pattern in NUMBERS.items()
    }
    marks = [mark for mark, misfit in misfits.items() if misfit == len(numbers)]
    if not marks:
        index = max(misfits.values())
        raise ValueError(f"line {lines[index // 2]} has {numbers[index][:30]!r} where a number like the others belongs")
    mark = usual_mark if usual_mark in marks else marks[0]
    other = "," if mark == "." else "."
    if len(marks) > 1 and (doubtful := next((number for number in numbers if other in number), None)):
        raise ValueError(f"{doubtful} may have decimals or a thousands separator; save the numbers with two decimals")
    plain = str.maketrans(mark, ".", other + GROUP_MARKS)
    xy = np.array([float(number.translate(plain)) for number in numbers]).reshape(-1, 2)
    if len(far := np.flatnonzero(abs(xy) > FARTHEST_PIXEL)):
        raise ValueError(f"line {lines[far[0] // 2]} has {numbers[far[0]][:30]}, which is beyond any slide")
    return xy


def parse_old_points(text: str) -> PathObject:
    """Read one `Points N.txt`: lines for its name, colour and count, then the dots in the writer's locale."""
    rows = [(line, row.split("\t")) for line, row in enumerate(text.splitlines(), 1) if row.strip()]
    if any(len(cells) != 2 for _, cells in rows) or len(rows) < 3:
        raise ValueError("it is not a list of points from QuPath")
    name, color, count = (cells[1].strip() for _, cells in rows[:3])
    dots = rows[3:]
    if count != str(len(dots)):
        raise ValueError(f"it announces {count[:30]!r} points and holds {len(dots)}")
    numbers = [cell.strip() for _, cells in dots for cell in cells]
    usual_mark = "," if any("," in number for number in numbers) else "."
    return _dots(_coordinates(numbers, [line for line, _ in dots], usual_mark), "", name, color)


def _dots(xy: np.ndarray, class_name: str, name: str, color: str) -> PathObject:
    """QuPath writes `null` for no name, and a colour as one of Java's integers."""
    return PathObject(
        shapely.multipoints(xy) if len(xy) else shapely.MultiPoint(),
        class_name=None if class_name in ("", "null") else class_name,
        class_color=unpack_color(int(color)) if re.fullmatch(r"-?\d{1,10}", color) else None,
        name=None if name in ("", "null") else name,
    )
