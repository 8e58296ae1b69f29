"""Places a few tiles where they help most: on what is unsure and was seen only from an edge."""

from collections.abc import Sequence

import torch
from torch import Tensor

from radpathseg.geometry import Box

STRIDE = 3
"""Doubt is sampled, and tiles are centred, on every nth voxel."""
SMALL_STRUCTURE = 20
"""Added to each structure's size in samples, so that a speck does not count as an organ."""
LEAST_WEIGHT, FADING = 0.003, 0.3
"""Doubt counts as (weight + LEAST_WEIGHT) ** -FADING, so less where tiles have had a good view."""
SURE_DOUBT = 0.1
"""At a tile's side, the network can be sure and wrong."""


def aimed_tiles(
    sums: Tensor, weights: Tensor, bells: Sequence[Tensor], region: Box, count: int
) -> list[Box]:
    """Up to `count` different tiles that are centred in `region`, as far as the image allows.

    The tiles so far have given `weights`, and the weighted probabilities in `sums`, which is
    (class, k, j, i). A tile's own weight is the product of `bells`, one for each axis.
    """
    samples = tuple(slice(s.start, s.stop, STRIDE) for s in region)
    seen = weights[samples].cpu()
    found = sums[1:][(slice(None), *samples)].cpu() / seen.clamp(min=1e-12)
    # As in a mean Dice, a small structure matters as much as a large one.
    sizes = found.sum(dim=(1, 2, 3), keepdim=True) + SMALL_STRUCTURE
    doubt = (found * (1 + SURE_DOUBT - found) / sizes).sum(dim=0)
    starts, reaches = zip(*map(_choices, samples, bells, weights.shape), strict=True)
    # A tile helps well beyond its peak, which the square root allows for.
    helps, tiles = [reach.sqrt() for reach in reaches], []
    taken = torch.zeros([len(along) for along in starts], dtype=torch.bool)
    for _ in range(min(count, taken.numel())):
        need = doubt * (seen + LEAST_WEIGHT) ** -FADING
        gains = torch.einsum("kji,ak,bj,ci->abc", need, *helps).masked_fill_(taken, -1)
        best = tuple(int(n) for n in torch.unravel_index(gains.argmax(), gains.shape))
        taken[best] = True
        k, j, i = (reach[n] for reach, n in zip(reaches, best, strict=True))
        seen = seen + k[:, None, None] * j[:, None] * i
        corner = (along[n] for along, n in zip(starts, best, strict=True))
        tiles.append(tuple(slice(n, n + len(b)) for n, b in zip(corner, bells, strict=True)))
    return tiles


def _choices(samples: slice, bell: Tensor, limit: int) -> tuple[list[int], Tensor]:
    """Where a tile may start along one axis, and its weight from there on each sample."""
    places, size = torch.arange(limit)[samples], len(bell)
    starts = (places - size // 2).clamp(0, limit - size).unique()
    within = places - starts[:, None]
    return starts.tolist(), bell[within.clamp(0, size - 1)] * ((within >= 0) & (within < size))
