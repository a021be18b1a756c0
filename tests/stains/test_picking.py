import numpy as np

from mihc_cli.stains.optics import hue_angle
from mihc_cli.stains.picking import look_of, pick_counterstain

BLUE, TEAL, YELLOW = np.array([[0.45, 0.33, 0.22], [0.8, 0.12, 0.08], [0.15, 0.2, 0.65]], np.float32)
Y, X = (np.indices((49, 49)) - 24) * 0.55
DISTANCE = np.hypot(X, Y)


def windows(*layers):
    return np.stack([sum(mask[..., None] * density for mask, density in layers)] * 3).astype(np.float32)


def test_a_dot_on_a_bare_nucleus_shows_no_stain_however_dark():
    assert look_of(windows((DISTANCE < 4, 3 * BLUE)), BLUE, 0.55) is None


def test_a_dot_on_the_nucleus_of_a_large_cell_finds_the_ring_round_it():
    look = look_of(windows((DISTANCE < 5, BLUE), ((DISTANCE >= 5) & (DISTANCE < 8), 2 * YELLOW)), BLUE, 0.55)
    assert hue_angle(look.density, YELLOW) < 1 and look.pattern == "cytoplasm"


def test_a_small_patchy_cell_does_not_take_its_neighbours_colour():
    own, neighbours = (DISTANCE < 2.5) & (X > 1), (DISTANCE > 6) & (DISTANCE < 7.2)
    assert hue_angle(look_of(windows((own, 4 * TEAL), (neighbours, YELLOW)), BLUE, 0.55).density, TEAL) < 1


def test_small_cells_keep_their_colour_when_some_lie_in_a_sheet_of_another_stain():
    own = ((DISTANCE < 3) & (X > 0), 2 * TEAL)
    alone, in_sheet = windows(own)[:2], windows(own, (DISTANCE > 4, 3 * YELLOW))
    assert hue_angle(look_of(np.concatenate([alone, in_sheet]), BLUE, 0.55).density, TEAL) < 1


def test_solid_cells_are_nuclei_unless_some_of_their_kind_lie_in_a_sheet():
    solid = windows((DISTANCE < 4.5, 4 * YELLOW))
    sheet = windows((DISTANCE < 3, BLUE), (DISTANCE >= 3, 3 * YELLOW))
    assert look_of(solid, BLUE, 0.55).pattern == "nuclear"
    assert look_of(np.concatenate([solid, solid, sheet]), BLUE, 0.55).pattern == "cytoplasm"


def test_a_blue_chromogen_is_found_even_where_it_has_tinted_the_picked_counterstain():
    tinted, chromogen = np.float32([[0.47, 0.36, 0.17], [0.5, 0.39, 0.11]])
    assert look_of(windows((DISTANCE < 4, 1.5 * chromogen)), tinted, 0.55) is not None
    assert look_of(windows((DISTANCE < 4, 1.5 * tinted)), tinted, 0.55) is None


def test_dark_nuclei_are_nuclear_however_rough():
    speckle = np.random.default_rng(0).lognormal(0, 0.5, DISTANCE.shape) * (DISTANCE < 4)
    patterns = [look_of(windows((speckle, strength * TEAL)), BLUE, 0.55).pattern for strength in (1.8, 4)]
    assert patterns == ["granular", "nuclear"]


def test_a_blue_chromogen_is_not_taken_for_the_counterstain():
    ring = windows((DISTANCE < 2, BLUE), ((DISTANCE >= 2) & (DISTANCE < 4), np.float32([1.37, 1.24, 0.17])))
    counterstain = pick_counterstain(ring)
    assert hue_angle(counterstain, BLUE) < 1 and look_of(ring, counterstain, 0.55) is not None
