"""Where tiles of one size go, to cover an image or a part of it."""

from dataclasses import dataclass
from itertools import product
from math import ceil

import numpy as np
from scipy import ndimage

from radpathseg.geometry import Box, bounding_box, grown

EDGE = 2
"""Within this many voxels of a tile's side, a structure counts as cut by it."""


def tile_starts(start: int, stop: int, size: int, limit: int, overlap: float) -> list[int]:
    """Evenly spread tiles of `size` that cover `start` to `stop` and stay within 0 to `limit`."""
    spare = stop - start - size
    if spare <= 0:
        return [min(max(start + spare // 2, 0), limit - size)]
    steps = ceil(spare / max(int(size * (1 - overlap)), 1))
    return [start + round(n * spare / steps) for n in range(steps + 1)]


@dataclass(frozen=True)
class Layout:
    shape: tuple[int, ...]
    size: tuple[int, ...]
    context: tuple[int, ...]
    """How far tiles reach beyond a structure that they are placed on."""

    def cover(self, region: Box, overlap: float) -> list[Box]:
        along = (
            [slice(n, n + size) for n in tile_starts(s.start, s.stop, size, limit, overlap)]
            for s, size, limit in zip(region, self.size, self.shape, strict=True)
        )
        return list(product(*along))

    def middle(self, rims: tuple[int, ...]) -> Box:
        """The span of as few tiles as leave out no more than the rims."""
        spans = (
            min(max(ceil((n - 2 * rim) / size), 1) * size, n)
            for n, rim, size in zip(self.shape, rims, self.size, strict=True)
        )
        return tuple(
            slice((n - s) // 2, (n - s) // 2 + s) for n, s in zip(self.shape, spans, strict=True)
        )

    def around(self, found: np.ndarray, searched: Box) -> Box | None:
        """Where a structure reaches the edge of what was searched, it may go on to the image's."""
        box = bounding_box(found)
        if box is None:
            return None
        return tuple(
            slice(
                s.start if own.start > seen.start + EDGE else 0,
                s.stop if own.stop < seen.stop - EDGE else n,
            )
            for own, s, seen, n in zip(
                box, grown(box, self.context, self.shape), searched, self.shape, strict=True
            )
        )

    def following(self, found: np.ndarray, seen: np.ndarray) -> list[Box]:
        """Tiles on each place where a structure runs out of what has been seen."""
        box = bounding_box(found)
        if box is None:
            return []
        near, tiles = grown(box, (EDGE + 1,) * 3, self.shape), []
        if seen[near].all():
            return []
        beyond = np.zeros_like(found)
        beyond[near] = ndimage.maximum_filter(found[near], 2 * EDGE + 3) & ~seen[near]
        for piece in ndimage.find_objects(ndimage.label(beyond)[0]):
            for tile in self.cover(grown(piece, self.context, self.shape), 0):
                if beyond[tile].any():
                    beyond[tile] = False
                    tiles.append(tile)
        return tiles
