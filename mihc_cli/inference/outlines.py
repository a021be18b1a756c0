"""Each centre's pixels, and the polygon round them."""

import math
from functools import reduce

import torch
from torch import Tensor
from torch.nn import functional

from mihc_cli.inference.peaks import at_pixels, disc, flat_index
from mihc_cli.networks.cell_net import GRID, OFFSET_UNIT

VOTE_RADIUS = 5  # output pixels between where a pixel points and the centre that takes it
OWN_RADIUS = 1.5  # output pixels round a centre that are its own whatever the maps say
RAYS = 20
# Image pixels from the centre at which a ray is sampled; the first is the least radius and the last the greatest.
STEPS = (1.5, 2.25, 3, 3.75, 4.5, 5.25, 6, 7, 8, 9, 10, 11.5, 13, 14.5, 16, 18, 20, 22, 24)
NOBODY = -1


def inside_bits(logits: Tensor) -> Tensor:
    """Return, per output pixel, one bit for each image pixel under it that is in a cell."""
    is_inside = (logits > 0).to(torch.uint8)
    return reduce(torch.bitwise_or, (plane << bit for bit, plane in enumerate(is_inside)))


def owners(centres: Tensor, offset: Tensor, inside: Tensor) -> Tensor:
    """Return, per output pixel, the row of `centres` that it points at, or NOBODY."""
    shape, count = offset.shape[-2:], len(centres)
    steps = disc(VOTE_RADIUS, centres.device)
    # One integer holds the distance and the row, so a minimum finds the nearest centre and breaks ties in raster order.
    keys = steps.square().sum(dim=1) * count + torch.arange(count, device=centres.device)[:, None]
    far = (VOTE_RADIUS**2 + 1) * count
    nearest = torch.full((shape.numel(),), far, device=centres.device)
    nearest.scatter_reduce_(0, flat_index(centres[:, None] + steps, shape).flatten(), keys.flatten(), "amin")

    xy = inside.nonzero().flip(1)
    pixels = flat_index(xy, shape)
    pointed = (xy + at_pixels(offset, pixels).float() * OFFSET_UNIT).round().long()
    votes = nearest[flat_index(pointed, shape)]
    owner = torch.full_like(nearest, NOBODY)
    owner[pixels] = torch.where(votes < far, votes % max(count, 1), NOBODY)
    own = flat_index(centres[:, None] + disc(OWN_RADIUS, centres.device), shape).flatten()
    owner[own] = nearest[own] % max(count, 1)
    return owner.view(shape)


def star_outlines(centres: Tensor, rows: Tensor, owner: Tensor, inside: Tensor) -> Tensor:
    """Return vertices (rows, RAYS, 2) in image pixels: where rays from each centre leave its own pixels.

    Such a polygon cannot cross itself, and all cells are traced at once on the device.
    """
    device = centres.device
    angles = (torch.arange(RAYS, device=device) + 0.5) * (2 * math.pi / RAYS)
    directions = torch.stack([angles.cos(), angles.sin()], dim=1)
    steps = torch.tensor(STEPS, device=device)
    reached = (directions[:, None] * steps[:, None] + GRID / 2).floor().long()
    bit = (1 << (reached[..., 1] % GRID * GRID + reached[..., 0] % GRID)).to(torch.uint8)
    # With a border round the maps, a ray's samples are the same flat steps from every centre.
    border = math.ceil(STEPS[-1] / GRID) + 1
    owner, inside = (functional.pad(plane, (border,) * 4) for plane in (owner.int(), inside))
    flat = torch.tensor([1, owner.shape[1]], device=device)
    starts = ((centres[rows] + border) * flat).sum(dim=-1).int()
    under = (starts[:, None, None] + (reached.div(GRID, rounding_mode="floor") * flat).sum(dim=-1).int()).flatten()
    owners_under, bits_under = (plane.view(-1).index_select(0, under).view(-1, *bit.shape) for plane in (owner, inside))
    own = (owners_under == rows.int()[:, None, None]) & (bits_under & bit).bool()
    own[..., 0] = True
    last = own.cumprod(dim=-1, dtype=torch.uint8).sum(dim=-1, dtype=torch.uint8).long() - 1
    radii = (steps[last] + steps[(last + 1).clamp(max=len(STEPS) - 1)]) / 2
    # Only shrinking removes spikes without pushing an outline into its neighbour.
    radii = torch.minimum(radii, (radii.roll(1, dims=1) + 2 * radii + radii.roll(-1, dims=1)) / 4)
    # Float32 holds 64ths exactly anywhere in a tile, so an outline does not depend on where its tile begins.
    return (centres[rows, None] + 0.5) * GRID + (radii[..., None] * directions * 64).round() / 64
