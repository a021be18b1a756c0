import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mihc_cli.errors import MihcError
from mihc_cli.stains.optics import DARKEST, hue_angle, optical_density, transmitted
from mihc_cli.stains.panel import Panel, Stain, read_panel, write_panel

colours = st.tuples(*[st.integers(DARKEST, 200)] * 3)
names = st.text(st.characters(categories=["L", "N", "P"]), min_size=1, max_size=9)


@given(colours)
def test_density_gives_the_colour_back(rgb):
    assert tuple(transmitted(optical_density(rgb, (230, 225, 220)), (230, 225, 220))) == rgb


def test_densities_add_and_hue_ignores_strength():
    half = optical_density((100, 50, 200), (200, 200, 200))
    assert half == pytest.approx([np.log(2), np.log(4), 0])
    assert transmitted(2 * half, (200, 200, 200)).tolist() == [50, 12, 200]
    assert hue_angle(half, 3 * half) < 0.1


@given(
    stains=st.lists(
        st.builds(Stain, name=names, rgb=colours), min_size=1, max_size=8, unique_by=lambda s: s.name.casefold()
    )
)
def test_a_written_panel_reads_back(tmp_path_factory, stains):
    path = tmp_path_factory.mktemp("panel") / "panel.toml"
    write_panel(Panel(stains=stains), path)
    assert read_panel(path) == Panel(stains=stains)


CLEAN = (
    '[[stains]]\nname = "CD8a"\nrgb = [118, 62, 151]\npattern = "membrane"\ncell_diameter_um = 7.5\nclasses = ["Tué"]\n'
)
LUNG = Panel(
    name="lung",
    stains=[Stain(name="CD8a", rgb=(118, 62, 151), pattern="membrane", cell_diameter_um=7.5, classes=["Tué"])],
)


def read(folder, content):
    (folder / "lung.toml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_panel(folder / "lung.toml")


@pytest.mark.parametrize(
    "colour",
    [
        *("#763E97", "763e97", "0x763E97", "#763e97ff", "118, 62, 151", "118 62 151", "118;62;151"),
        *("(118,62,151)", "RGB(118, 62, 151)", "rgb(118 62 151)", "[118 62 151]"),
    ],
)
@pytest.mark.parametrize("form", ['"{}"', "' {} '", "\u201c{}\u201d", "{}", "{}  # purple"])
def test_a_colour_in_any_usual_spelling(tmp_path, colour, form):
    assert read(tmp_path, CLEAN.replace("[118, 62, 151]", form.format(colour))) == LUNG


@pytest.mark.parametrize(
    ("typed", "rgb"), [('"10 20 30"', (10, 20, 30)), ("102030", (16, 32, 48)), ("#73e", (119, 51, 238))]
)
def test_digits_are_hex_only_when_they_run_together(tmp_path, typed, rgb):
    assert read(tmp_path, f'stains = [{{ rgb = {typed}, name = "A" }}]').stains[0].rgb == rgb


@pytest.mark.parametrize(
    ("clean", "typed"),
    [
        ('"CD8a"', '"CD8a "'),
        ('"CD8a"', "CD8a  # killer cells"),
        ('"CD8a"', "\u2018CD8a\u2019"),
        (" = ", "\u00a0=\t"),
        ("\n", "  \r\n  "),
        ("\n", "\r"),
        ("name =", "Name:"),
        ("rgb", "Colour"),
        ("[[stains]]", "[Stain]"),
        ('"membrane"', "Membranous"),
        ("7.5", "7,5"),
        ("7.5", "7.5 µm"),
        ('["Tué"]', '"Tué"'),
    ],
)
def test_a_slip_of_the_keyboard_gives_the_clean_panel(tmp_path, clean, typed):
    assert read(tmp_path, CLEAN.replace(clean, typed)) == LUNG


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_panel_saved_by_notepad(tmp_path, encoding):
    assert read(tmp_path, CLEAN.replace('"CD8a"', "\u201cCD8a\u201d").encode(encoding)) == LUNG


@given(
    st.integers(0, len(CLEAN)), st.integers(0, 8), st.binary(max_size=3) | st.text("\"'#=[]{},.\n1a ").map(str.encode)
)
@settings(max_examples=200)
def test_a_mutated_panel_reads_or_gets_one_line(tmp_path_factory, start, removed, added):
    content = CLEAN.encode()
    try:
        assert read(tmp_path_factory.getbasetemp(), content[:start] + added + content[start + removed :]).stains
    except MihcError as error:
        assert len(str(error).splitlines()) == 1


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('stains = [{name = "A", rgb = [1, 2, 300]}]', "stains 1 rgb 3"),
        ('stains = [{name = "A", rgb = [1, 2, 3], patern = "nuclear"}]', "patern"),
        ('stains = [{name = "A", rgb = [1, 2, 3]}, {name = "a", rgb = [9, 9, 9]}]', "listed twice"),
        ('stains = [{name = "A", rgb = [250, 250, 250]}]', "not darker"),
        ('version = 2\nstains = [{name = "A", rgb = [1, 2, 3]}]', "version"),
        ("stains = [", "not TOML"),
        ("", "stains: it is missing"),
        ('stains = [{name = "A", rbg = [1, 2, 3]}]', "rbg: there is no such key"),
        ('stains = [{name = "A", rgb = "purplish"}]', "purplish is not a colour"),
        ('stains = [{name = "A", rgb = "#763E9"}]', "#763e9 is not a colour"),
        ('stains = [{name = "A", rgb = [0.27, 0.57, 0.78]}]', "--vectors"),
        ('stains = [{name = "A", rgb = [1, 2, 3], colour = [3, 2, 1]}]', "rgb is given twice"),
        ('[[stains]]\nname = "A"\nrgb = [1, 2, 3]\nname = "B"', "line 4|end of document"),
        ("{\\rtf1\\ansi", "plain text"),
        pytest.param("stains = " + "[" * 5000, "not TOML", id="nested"),
        pytest.param("#" * 200_000, "100 kB", id="large"),
    ],
)
def test_a_bad_panel_gets_one_line_naming_the_cause(tmp_path, text, cause):
    (tmp_path / "bad.toml").write_text(text)
    with pytest.raises(MihcError, match=cause) as raised:
        read_panel(tmp_path / "bad.toml")
    assert "\n" not in str(raised.value)
