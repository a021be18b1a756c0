import numpy as np
import pytest
from hypothesis import given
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


def test_a_panel_typed_in_notepad(tmp_path):
    path = tmp_path / "lung.toml"
    path.write_bytes('\ufeff[[stains]]\r\nname = "CD8 "\r\nrgb = "#763E97"\r\n'.encode())
    assert read_panel(path) == Panel(name="lung", stains=[Stain(name="CD8", rgb=(118, 62, 151))])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('stains = [{name = "A", rgb = [1, 2, 300]}]', "stains 1 rgb 3"),
        ('stains = [{name = "A", rgb = [1, 2, 3], patern = "nuclear"}]', "patern"),
        ('stains = [{name = "A", rgb = [1, 2, 3]}, {name = "a", rgb = [9, 9, 9]}]', "listed twice"),
        ('stains = [{name = "A", rgb = [250, 250, 250]}]', "not darker"),
        ('version = 2\nstains = [{name = "A", rgb = [1, 2, 3]}]', "version"),
        ("stains = [", "not TOML"),
        ("", "stains"),
    ],
)
def test_a_bad_panel_gets_one_line_naming_the_cause(tmp_path, text, cause):
    (tmp_path / "bad.toml").write_text(text)
    with pytest.raises(MihcError, match=cause) as raised:
        read_panel(tmp_path / "bad.toml")
    assert "\n" not in str(raised.value)
