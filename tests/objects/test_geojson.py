import gzip
import json

import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from mutations import assert_usable_or_one_line, mutated_json

from mihc_cli.errors import MihcError
from mihc_cli.objects.cells import CellClass, Cells
from mihc_cli.objects.geojson import (
    drawn_objects,
    encode_cells,
    read_objects,
    write_cells,
    write_encoded,
    write_objects,
)
from mihc_cli.objects.path_object import PathObject

CLASSES = (CellClass("CD3", (1, 2, 3)), CellClass('T "reg": γδ', (4, 5, 6)))
POINT = {"type": "Point", "coordinates": [1, 2]}
FEATURE = {"type": "Feature", "geometry": POINT, "properties": {"classification": "CD3"}}
ROOT = {"geometry": {}, "properties": {"objectType": "root", "childObjects": [FEATURE]}}
TEXT = st.text(st.characters(codec="utf-8"), min_size=1)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("geojson") / "objects.geojson"


def read_text(path, text):
    path.write_bytes(text.encode() if isinstance(text, str) else text)
    return read_objects(path)


@pytest.mark.parametrize("document", [FEATURE, [FEATURE], {"features": [FEATURE, {"geometry": None}]}, {"root": ROOT}])
@pytest.mark.parametrize("pack", [bytes, gzip.compress, lambda text: b"\xef\xbb\xbf" + text])
def test_every_container_gives_the_same_objects(path, document, pack):
    assert read_text(path, pack(json.dumps(document).encode())) == [PathObject(shapely.Point(1, 2), class_name="CD3")]


def test_the_style_of_qupath_0_2(path):
    properties = {
        "classification": {"name": "Tumor", "colorRGB": -3670016},
        "isLocked": True,
        "measurements": [{"name": "Area", "value": 2}, {"name": "Mean", "value": float("nan")}],
    }
    [found] = read_text(path, json.dumps({"id": "PathCellObject", "geometry": POINT, "properties": properties}))
    assert found == PathObject(shapely.Point(1, 2), "cell", "Tumor", (200, 0, 0), locked=True, measurements={"Area": 2})


@pytest.mark.parametrize(
    "text",
    [
        "",
        "7",
        "[7]",
        "{}",
        "[" * 100_000,
        b"\x1f\x8b\x08",
        b"\x89PNG",
        json.dumps(FEATURE)[:-5],
        json.dumps({"type": "Polygon", "coordinates": [[[0, 0], [1, 1]]]}),
        json.dumps({"type": "MultiPoint", "coordinates": [[0, 0], [1, float("nan")]]}),
        json.dumps({**FEATURE, "properties": {"measurements": {"Area": "large"}}}),
    ],
    ids=lambda text: repr(text[:12]),
)
def test_a_bad_file_is_named_in_one_line(path, text):
    with pytest.raises(MihcError, match=r"^.*objects\.geojson is not readable GeoJSON.*$"):
        read_text(path, text)


@given(name=TEXT, metadata=st.dictionaries(TEXT, TEXT, max_size=2), locked=st.booleans())
def test_objects_come_back_as_written(path, name, metadata, locked):
    objects = [
        PathObject(shapely.box(0, 0, 5, 5.25), class_name="A: B", class_color=(1, 2, 3), id="a", locked=locked),
        PathObject(shapely.MultiPoint([(1, 2), (3, 4)]), name=name, parent_id="a", metadata=metadata),
        PathObject(shapely.MultiPoint(), measurements={name: 0.5}),
    ]
    write_objects(path, objects)
    assert read_objects(path) == objects


@given(st.integers(0, 2**32), st.sampled_from([0.003, 0.02, 1, 50]))
def test_cells_stay_valid_and_whole_when_rounded(path, seed, scale):
    rng = np.random.default_rng(seed)
    tangles = shapely.make_valid(shapely.polygons(rng.random((6, 9, 2)) * scale + 100_000), method="structure")
    ring = shapely.box(0, 0, 9, 9).difference(shapely.box(3, 3, 6, 6))
    outlines = np.array([ring, *shapely.get_parts(tangles)])
    means = rng.choice([0.25, np.nan, np.inf], len(outlines))
    cells = Cells(CLASSES, outlines, rng.integers(0, 2, len(outlines)), {"Mean µ": means})

    assert write_cells(path, [cells[:3], cells[:0], cells[3:]]) == cells.counts()

    features = json.loads(path.read_bytes(), parse_constant=pytest.fail)["features"]
    written = shapely.from_geojson([json.dumps(feature["geometry"]) for feature in features])
    assert shapely.is_valid(written).all()
    assert (shapely.area(written) > 0).all()
    assert (abs(shapely.area(written) - shapely.area(outlines)) <= 0.02 * shapely.length(outlines) + 2e-4).all()
    assert [(each.kind, each.class_name, each.class_color, each.measurements) for each in read_objects(path)] == [
        ("detection", CLASSES[index].name, CLASSES[index].color, {"Mean µ": 0.25} if mean == 0.25 else {})
        for index, mean in zip(cells.class_index, means, strict=True)
    ]


def test_blocks_encoded_earlier_make_the_same_file(path):
    cells = Cells(CLASSES, shapely.box(np.arange(4), 0, 9, 9), np.zeros(4, int), {})
    write_cells(path, [cells])
    whole = path.read_bytes()
    write_encoded(path, [encode_cells(cells[:1]), encode_cells(cells[1:])])
    assert path.read_bytes() == whole
    assert write_cells(path, []) == {}
    assert read_objects(path) == []


HIERARCHY = {
    "type": "FeatureCollection",
    "features": [
        {
            "id": "region",
            "geometry": {"type": "Polygon", "coordinates": [[[0, 0], [9, 0], [9, 9], [0, 9], [0, 0]]]},
            "properties": {
                "classification": {"names": ["Region*"], "color": [1, 2, 3]},
                "metadata": {"geometry": "square"},
                "childObjects": [
                    {"id": "7", "geometry": POINT, "properties": {"objectType": "cell", "children": [FEATURE]}},
                    {"geometry": POINT, "properties": {"object_type": "detection", "measurements": {"Area": 1}}},
                ],
            },
        },
        {
            "geometry": {"type": "MultiPoint", "coordinates": [[1, 2], [3, 4]]},
            "properties": {"name": "a", "classification": {"name": "CD8", "parentClass": {"name": "CD3"}}},
        },
    ],
}


def test_objects_inside_others_and_old_derived_classes_are_found(path):
    found = read_text(path, json.dumps(HIERARCHY))
    assert [(each.kind, each.class_name, each.parent_id) for each in found] == [
        ("annotation", "Region*", None),
        ("cell", None, "region"),
        ("annotation", "CD3", "7"),
        ("detection", None, "region"),
        ("annotation", "CD3: CD8", None),
    ]
    assert drawn_objects(path) == [each for each in found if each.kind == "annotation"]


@settings(max_examples=300)
@given(mutated_json(HIERARCHY), st.sampled_from([read_objects, drawn_objects]))
def test_a_mutated_document_gives_objects_or_one_line(path, document, read):
    path.write_text(json.dumps(document))
    assert_usable_or_one_line(lambda: read(path), path.name)
