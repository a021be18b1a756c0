"""Annotations that follow an image to its translation."""

import shapely
from qupath.support import in_qupath, objects_in, qupath_files

from mihc_cli.objects.labels import Labels
from mihc_cli.objects.path_object import PathObject
from mihc_cli.qupath.carried import scaled_annotations, store_carried, with_carried
from mihc_cli.qupath.new_entry import add_image
from mihc_cli.qupath.results import sync_entry

UNOPENED = 2  # an entry with no data file, like a new one, whose pixels QuPath's core can read


def dots(number, x):
    return PathObject(
        shapely.MultiPoint([(x, 5.13), (9.7, 9)]), class_name="Ki67", id=f"{number:08}-0000-4000-8000-{0:012}"
    )


def test_training_sees_carried_dots_before_qupath_has_added_them(project):
    image = project.folder / "images" / "tumour-01.png"
    entry, original = add_image(project, image, {}), project.entries[0].annotations()
    store_carried(entry, scaled_annotations(original, 2))
    assert sync_entry(project, entry).outcome == "waiting"
    carried, placed = Labels.of(with_carried(entry)).all_dots(), Labels.of(original).all_dots()
    assert len(placed)
    assert abs(carried - placed / 2).max() <= 0.0051


def test_every_shape_arrives_in_a_new_entry_and_no_other_changes(project, qupath):
    before, original = qupath_files(project), project.entries[0].annotations()
    entry, carried = (
        add_image(project, project.folder / "images" / "tumour-01.png", {}),
        scaled_annotations(original, 2),
    )
    for objects, outcome in ((carried, "merged"), (carried, "unchanged"), (carried[:1], "merged")):
        store_carried(entry, objects)
        assert sync_entry(project, entry).outcome == outcome
        arrived = {each.id: each for each in with_carried(entry)}
        assert arrived.keys() == {each.id for each in objects}
        for each in objects:
            assert (arrived[each.id].class_name, arrived[each.id].name) == (each.class_name, each.name)
            assert arrived[each.id].geometry.hausdorff_distance(each.geometry) < 0.02
    changed = {path.name for path, digest in before.items() if qupath_files(project)[path] != digest}
    assert changed <= {"project.qpproj", "classes.json"}


def test_copies_follow_their_originals_until_the_user_edits_them(project, qupath):
    entry = project.entries[UNOPENED]
    store_carried(entry, [dots(number, 1.1) for number in range(5)])
    sync_entry(project, entry)
    edits = """
        def copy = { number -> hierarchy.annotationObjects.find { it.getID().toString().startsWith("0000000$number") } }
        copy(0).setROI(ROIs.createPointsROI(7, 7, plane))
        copy(1).setPathClass(PathClass.fromString('Other'))
        hierarchy.removeObject(copy(2), true)
        annotate(ROIs.createRectangleROI(20, 20, 5, 5, plane), 'Mine')
    """
    in_qupath(project, edits, UNOPENED)
    edited = objects_in(project, UNOPENED)
    store_carried(entry, [dots(number, 2.5) for number in (0, 1, 2, 3, 5)])
    assert sync_entry(project, entry).remarks[0] == "2 annotations carried over"
    after = objects_in(project, UNOPENED)
    followed = [after.pop(dots(number, 0).id).geometry.bounds[0] for number in (3, 5)]
    assert followed == [2.5, 2.5]
    assert after == {key: each for key, each in edited.items() if key not in (dots(3, 0).id, dots(4, 0).id)}
    assert len(after) == 3
