"""The same three dots, as each program and locale saves them."""

import csv
import gzip
import io
import json
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mutations import assert_usable_or_one_line, mutated

from mihc_cli.errors import MihcError
from mihc_cli.objects.label_files import read_labels
from mihc_cli.objects.labels import Labels, count_unnamed

DOTS = {"CD8": [[1234.5, 20.25], [30, 40]], "Célula": [[5, 6.125]]}
QUPATH = (
    "x\ty\tclass\tname\tcolor\t\r\n1234.5\t20.25\tCD8\t\t-65536\r\n30.0\t4.0E1\tCD8\t\t\r\n5.0\t6.125\t\tCélula\t\r\n"
)
GERMAN = "Zählung Fall 7;;\n;;\nClass;X;Y\nCD8;1234,5;20,25\n;;\n\ncd8 ;30;40\nCélula;5;6,125\n;;\n"
GEOJSON = json.dumps(
    [
        {"geometry": {"type": "MultiPoint", "coordinates": xy}, "properties": {"classification": name}}
        for name, xy in DOTS.items()
    ],
    ensure_ascii=False,
)


def zipped(members):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(zipfile.ZipInfo(name), text, zipfile.ZIP_DEFLATED)
    return content.getvalue()


def old_points(mark):
    lists = {
        "Points 1.txt": "Name\tCD8\nColor\t-65536\nCoordinates\t2\n1234.5000\t20.2500\n30.0000\t40.0000\n",
        "Points 2.txt": "Name\tCélula\nColor\tnull\nCoordinates\t1\n5.0000\t6.1250\n\n",
        "Points 3.txt": "Name\tCD3\nColor\t0\nCoordinates\t0\n",
        "__MACOSX/._Points 1.txt": "\0",
    }
    return zipped({name: text.replace(".", mark) for name, text in lists.items()})


SAVED = {
    "qupath-points.tsv": QUPATH,
    "old.zip": old_points("."),
    "old-german.zip": old_points(","),
    "semicolons.csv": GERMAN,
    "with-mark.csv": GERMAN.encode("utf-8-sig"),
    "windows.csv": GERMAN.replace("\n", "\r\n").encode("cp1252"),
    "old-mac.csv": GERMAN.replace("\n", "\r"),
    "unicode.txt": GERMAN.replace(";", "\t").encode("utf-16"),
    "thousands.csv": "sep=;\n" + GERMAN.replace("1234", "1.234"),
    "french.csv": GERMAN.replace("1234", "1\u202f234"),
    "english.csv": 'X (px),Y (px),Cell type,Notes\n"1,234.50",20.25,CD8,"two\nlines"\n30,40,CD8\n5,6.125,Célula,,\n',
    "quoted-commas.csv": 'x,y,label\n"1234,5","20,25",CD8\n30,40,CD8\n5,"6,125",Célula\n',
    "pasted-together.csv": ",x, y, name\n0,1234.5, 20.25, CD8\n1,30, 40, CD8\n,x, y, name\n0,5, 6.125, Célula\n",
    "both-units.csv": "x_µm,y_µm,x_px,y_px,class\n1,1,1234.5,20.25,CD8\n1,1,30,40,CD8\n1,1,5,6.125,Célula",
    "UPPER.GeoJSON": GEOJSON,
    "script-on-windows.json": GEOJSON.encode("cp1252"),
    "packed.json.gz": gzip.compress(GEOJSON.encode(), mtime=0),
    "export.geojson.zip": zipped({"export.geojson": GEOJSON}),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("labels")


def read(folder, files, notes=None):
    for name, content in files.items():
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_labels([folder / name for name in files], pytest.fail if notes is None else notes.append)


def dots(objects):
    return {name: xy.tolist() for name, xy in Labels.of(objects).dots.items()}


@pytest.mark.parametrize("name", SAVED)
def test_every_way_of_saving_gives_the_same_dots(folder, name):
    assert dots(read(folder, {name: SAVED[name]})) == DOTS


def test_qupaths_colours_and_unquoted_names_are_kept(folder):
    objects = read(folder, {"a.tsv": 'x\ty\tclass\tcolor\t\n1.0\t2.0\t"big\t-65536\n3.0\t4.0\tsmall"\t\n'})
    assert dots(objects) == {'"big': [[1, 2]], 'small"': [[3, 4]]}
    assert Labels.of(objects).colors == {'"big': (255, 0, 0)}


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "x,y,class\n1,2,A\n3,,A", "line 3 has ''"),
        ("a.csv", "x,y,class\n1,2,A\n\nnan,4,A", "line 4 has 'nan'"),
        ("a.csv", "x;y;class\n1,5;2;A\n3.5;4;A", "line 3 has '3.5'"),
        ("a.csv", "x,y,class\n1,5,2,5,A", "line 2 has more cells"),
        ("a.csv", "x;y;class\n1.234;20;A", "1.234 may have decimals or a thousands separator"),
        ("a.csv", "x;y;class\n3.361.999.609.375;20,5;A", "beyond any slide"),
        ("a.csv", 'x,y,class\n1,2,"A\n3,4,B\n', "not a table row"),
        ("a.csv", "x,y,,x,y\n1,2,,3,4", "several columns"),
        ("a.csv", "image,x,y\na.png,1,2\nb.png,3,4", "several images"),
        ("a.zip", zipped({"Points 1.txt": "Name\tA\nColor\t0\nCoordinates\t2\n1\t2\n"}), "'2' points and holds 1"),
        ("a.zip", old_points(".")[:200], "not a zip file"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 20 else "",
)
def test_a_doubtful_file_is_refused_with_its_cause(folder, name, content, cause):
    with pytest.raises(MihcError, match=f"{name}.*{cause}"):
        read(folder, {name: content})


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("a.json", '{"objective": 20}', "not GeoJSON"),
        ("a.tsv", "Image\tCentroid X µm\tCentroid Y µm\na\t1\t2", "no columns headed x and y"),
        ("a.csv", "", "no columns headed x and y"),
        ("a.csv", "X (µm),Y (µm)\n1,2", "must be in pixels"),
        ("a.zip", zipped({"a.svs": ""}), "neither"),
        ("a.xlsx", "", "saved as CSV"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 20 else "",
)
def test_another_programs_file_is_passed_over_by_name(folder, name, content, reason):
    assert read(folder, {name: content}, notes := []) == []
    assert notes[0].startswith(f"{name} is passed over") and reason in notes[0]


def test_regions_and_dots_may_be_in_two_files_but_dots_are_never_doubled(folder):
    square = {"type": "Polygon", "coordinates": [[[0, 0], [9, 0], [9, 9], [0, 0]]]}
    region = json.dumps({"geometry": square, "properties": {"classification": "Region*"}})
    objects = read(folder, {"a.geojson": region, "a.tsv": QUPATH, "a.csv": "x,y,class\n1,1,CD8"}, notes := [])
    assert (dots(objects), len(Labels.of(objects).regions)) == (DOTS, 1)
    assert notes == ["a.csv is passed over: the dots come from a.tsv."]


@given(
    rows=st.lists(
        st.tuples(*[st.integers(0, 10**8)] * 2, st.text('ab ;,\t"é=', max_size=4).map("<{}>".format)),
        min_size=1,
        max_size=6,
        unique=True,
    ),
    delimiter=st.sampled_from("\t;,"),
    marks=st.sampled_from([(".", ""), (".", ","), (",", ""), (",", "."), (",", " "), (".", "'")]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
)
def test_a_table_from_any_locale_comes_back_as_written(folder, rows, delimiter, marks, encoding):
    def number(hundredths):
        return f"{hundredths / 100:,.2f}".translate({ord("."): marks[0], ord(","): marks[1]})

    table = [("x", "y", "class"), *((number(x), number(y), name) for x, y, name in rows)]
    csv.writer(text := io.StringIO(), delimiter=delimiter).writerows(table)
    objects = read(folder, {"a.csv": text.getvalue().encode(encoding)})
    found = {(dot.x, dot.y, each.class_name) for each in objects for dot in each.geometry.geoms}
    assert found == {(x / 100, y / 100, name) for x, y, name in rows}


@settings(max_examples=300)
@given(st.sampled_from(list(SAVED)), st.data())
def test_a_mutated_file_gives_dots_or_one_line(folder, name, data):
    content = SAVED[name].encode() if isinstance(SAVED[name], str) else SAVED[name]
    pieces = st.binary(max_size=4) | st.sampled_from([*(bytes([byte]) for byte in b'\0\t\n\r",;.-e9'), b"1e999"])
    damaged = data.draw(mutated(content, pieces))
    assert_usable_or_one_line(lambda: read(folder, {name: damaged}, []), name)


@pytest.mark.parametrize(
    ("name", "objects", "named", "unnamed"),
    [("points.tsv", 1, 0, 1502), ("old-style-multipoint.json", 1, 3, 0), ("points-and-polygons.geojson", 9, 3, 0)],
)
def test_files_that_users_published(shared_data, name, objects, named, unnamed):
    found = read_labels([shared_data.parent / "qupath" / "user-files" / name], pytest.fail)
    assert (len(found), len(Labels.of(found).all_dots()), count_unnamed(found)) == (objects, named, unnamed)


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-8"])
def test_a_table_longer_than_its_sniffed_head_is_read_in_any_byte_order(tmp_path, encoding):
    rows = "".join(f"{n}\t{n}\tTumör\n" for n in range(6000))
    (path := tmp_path / "a.tsv").write_bytes(f"\ufeffx\ty\tclass\n{rows}".encode(encoding))
    [dots] = read_labels([path], pytest.fail)
    assert (dots.class_name, len(dots.geometry.geoms)) == ("Tumör", 6000)
