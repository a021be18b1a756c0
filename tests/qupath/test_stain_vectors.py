import pytest
from qupath.support import HERE

from mihc_cli.qupath.stain_vectors import parse_stain_vectors, read_stain_vectors

LINE = (
    """setColorDeconvolutionStains('{"Name" : "Mine", "Stain 1" : "Hematoxylin", "Values 1" : "0.65 0.70 0.29 ", """
    """"Stain 2" : "CD8", "Values 2" : "0.4 0.88 0.25", "Stain 3" : "Residual", "Values 3" : "0.6 -0.7 0.3", """
    """"Background" : " 255 255 255"}');"""
)


@pytest.mark.parametrize("version", ["0.4.4", "0.5.1", "0.6.0", "0.7.0"])
def test_vectors_are_read_as_each_qupath_saved_them(version):
    custom, default, unopened = (read_stain_vectors(HERE / f"projects/{version}/data/{n}/data.qpdata") for n in "123")
    assert [(each.name, each.is_default) for each in custom] == [
        (n, False) for n in ("Hematoxylin", "Purple", "Yellow")
    ]
    assert custom[1].direction == pytest.approx([0.4006, 0.8814, 0.2504], abs=1e-4)
    assert [(each.name, each.is_default) for each in default] == [("Hematoxylin", True), ("DAB", True)]
    assert unopened == []


@pytest.mark.parametrize(
    "text",
    [
        LINE,
        LINE.replace("0.", "0,"),
        LINE.replace('"', "\u201d"),
        LINE.replace('"', '\\"'),
        LINE.replace(", ", ", ' +\n  '"),
        "Hematoxylin: 0.65 0.7 0.29\nCD8 = [.4, 0.88, 2.5e-1]\nBackground: 255 255 255",
    ],
)
def test_pasted_vectors(text):
    vectors = {each.name: each.direction.tolist() for each in parse_stain_vectors(text)}
    assert vectors == {"Hematoxylin": [0.65, 0.7, 0.29], "CD8": [0.4, 0.88, 0.25]}


@pytest.mark.parametrize(
    ("text", "cause"), [("vectors.txt", "no stain vectors"), ("CD8: 0.4 0.8", "CD8"), ("CD8: 118 62 151", "0 to 1")]
)
def test_bad_vectors_name_the_cause(text, cause):
    with pytest.raises(ValueError, match=cause):
        parse_stain_vectors(text)
