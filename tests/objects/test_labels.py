from dataclasses import replace

import shapely

from mihc_cli.objects.labels import DRAFT_KEY, Labels, count_unnamed
from mihc_cli.objects.path_object import PathObject

MARK = {DRAFT_KEY: "id"}
DRAFT = PathObject(shapely.box(0, 0, 10, 10), class_name="Draft*", metadata=MARK)
DRAFTED = PathObject(shapely.MultiPoint([(2, 2), (3, 3)]), class_name="CD8", metadata=MARK)


def dots(*points, **fields):
    return PathObject(shapely.MultiPoint(points), **fields)


def counts(labels):
    return {name: len(points) for name, points in labels.dots.items()}


def test_dots_go_by_class_or_else_name_and_spellings_are_one_class():
    labels = Labels.of(
        [
            dots((1, 1), class_name="CD8", name="first try"),
            dots((2, 2), (3, 3), name="cd8 "),
            dots((4, 4)),
            dots(class_name="CD3"),
            dots((5, 5), class_name="CD4", kind="detection"),
        ]
    )
    assert counts(labels) == {"CD8": 3}


def test_ignored_places_count_neither_way():
    area = PathObject(shapely.box(0, 0, 5, 5), class_name="Ignore*")
    labels = Labels.of([area, dots((1, 1), (9, 9), class_name="CD8"), dots((7, 7), class_name="Ignore*")])
    assert labels.dots["CD8"].tolist() == [[9, 9]]
    assert labels.ignored_dots.tolist() == [[7, 7]]


def test_a_draft_hides_its_dots_the_users_additions_and_the_region_it_fills():
    labels = Labels.of(
        [DRAFT, DRAFTED, dots((4, 4), class_name="CD3"), PathObject(DRAFT.geometry, class_name="Region*")]
    )
    assert (counts(labels), labels.regions, len(labels.drafts)) == ({}, [], 1)


def test_a_reviewed_draft_is_one_region_with_the_region_it_fills():
    labels = Labels.of(
        [replace(DRAFT, class_name="Region*"), DRAFTED, PathObject(DRAFT.geometry, class_name="Region*")]
    )
    assert (counts(labels), len(labels.regions), len(labels.reviewed)) == ({"CD8": 2}, 1, 1)


def test_deleting_a_drafts_outline_does_not_make_its_dots_true():
    assert counts(Labels.of([DRAFTED, PathObject(shapely.box(0, 0, 99, 99), class_name="Region*")])) == {}


def test_accents_colons_and_line_breaks_do_not_split_a_class():
    spellings = ["Célula\nT: CD8", "ce\u0301lula t:cd8", "CÉLULA\u00a0T : CD8 "]
    labels = Labels.of(dots((x, 1), class_name=name) for x, name in enumerate(spellings))
    assert counts(labels) == {"Célula T: CD8": 3}


def test_dots_imported_twice_count_once_and_nameless_ones_are_counted():
    objects = [dots((2, 2), (1, 1), name="A"), dots((1, 1), name="A"), dots((3, 3), (4, 4), name=" : "), dots()]
    assert Labels.of(objects).dots["A"].tolist() == [[2, 2], [1, 1]]
    assert count_unnamed(objects) == 2
