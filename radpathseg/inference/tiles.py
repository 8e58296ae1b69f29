"""Predicts in Gaussian-weighted tiles.

A volume gets two passes: tiles that barely overlap find the structures, and then
overlapping, mirrored or aimed tiles are spent only on them.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import combinations, product
from math import ceil, prod

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from radpathseg.geometry import Box, bounding_box, intersection, union
from radpathseg.inference.aiming import aimed_tiles
from radpathseg.inference.device import Device
from radpathseg.inference.layout import Layout
from radpathseg.inference.prepare import BODY_LEVEL, to_unit_rgb
from radpathseg.model.description import Description, Effort
from radpathseg.progress import Progress, part
from radpathseg.tissue import is_glass

BATCH_VOXELS = {"cpu": 400_000, "mps": 2**21, "cuda": 2**23}
SIGMA_PER_TILE = 1 / 6
SCOUT_SHARE, FIRST_PASS_SHARE = 0.1, 0.4
FIRST_PASS_WEIGHT = 0.5
"""For tiles that were placed blindly, and so may cut a structure."""
CONTEXT_PER_PATCH = 1 / 12
"""The second pass reaches this far beyond what the first found."""

Find = Callable[[Tensor], np.ndarray]
"""Turns probabilities into a mask of what is worth another pass."""
Tile = tuple[Box, tuple[int, ...]]
"""Where it lies, and the axes along which it is mirrored."""


def class_probabilities(logits: Tensor, model: Description) -> Tensor:
    """From (output, k, j, i): the background, the labels, and then objects' cores if any."""
    scores = logits.to(torch.float32, memory_format=torch.contiguous_format)
    if not model.is_2d:
        return scores.softmax(0)
    count = len(model.labels)
    # For one label this is its sigmoid; for several it lets them compete.
    classes = torch.cat([torch.zeros_like(scores[:1]), scores[:count]]).softmax(0)
    return torch.cat([classes, scores[count:].sigmoid()])


def mirrorings(axes: Sequence[int], count: int) -> list[tuple[int, ...]]:
    """The plain copy first, and then those that differ from it most."""
    flips = [c for n in range(len(axes), 0, -1) for c in combinations(axes, n)]
    return [(), *flips][:count]


class TiledPrediction:
    """Sums tiles over one image, which is (channel, k, j, i) and on the device."""

    def __init__(
        self, network: nn.Module, model: Description, device: Device, image: Tensor
    ) -> None:
        self.network, self.model, self.device = network, model, device
        shape, patch = image.shape[1:], model.preprocessing.patch_kji
        self.size = tuple(
            _tile_size(n, min(least, most), most, step)
            for n, least, most, step in zip(
                shape, patch, model.tile_kji, model.network.size_step, strict=True
            )
        )
        spare = [max(size - n, 0) for size, n in zip(self.size, shape, strict=True)]
        self.inside = tuple(slice(s // 2, s // 2 + n) for s, n in zip(spare, shape, strict=True))
        self.image = F.pad(image, [n for s in spare[::-1] for n in (s // 2, s - s // 2)])
        self.shape = tuple(self.image.shape[1:])
        self.whole = tuple(slice(0, n) for n in self.shape)
        self.sums = image.new_zeros(len(model.labels) + 1 + model.finds_objects, *self.shape)
        self.weights = image.new_zeros(self.shape)
        context = tuple(round(n * CONTEXT_PER_PATCH) for n in patch)
        self.layout = Layout(self.shape, self.size, context)
        self.bells = [_bell(size) for size in self.size]
        self.gaussian = torch.einsum("k,j,i->kji", *self.bells).to(image.device)
        self.batch = max(BATCH_VOXELS[image.device.type] // prod(self.size), 1)

    def run(self, effort: Effort, progress: Progress, find: Find) -> Tensor:
        flips = mirrorings(self.model.preprocessing.mirror_axes, effort.mirrorings)
        if self.model.is_2d:
            boxes = [
                box
                for box in self.layout.cover(self.whole, effort.overlap)
                if not self._is_blank(box)
            ]
        else:
            scouted = self._scouted(find, part(progress, 0, SCOUT_SHARE))
            searched, weight = (scouted, 1.0) if scouted else (self._searched(), FIRST_PASS_WEIGHT)
            finding = part(progress, SCOUT_SHARE, FIRST_PASS_SHARE)
            found = self._first_pass(searched, weight, find, finding)
            if effort.aimed:
                found = self._followed(found, searched, find, part(finding, 1, 1))
                searched = self.whole
            boxes = self._second_pass(found, searched, effort)
            progress = part(progress, FIRST_PASS_SHARE, 1)
        self._add(list(product(boxes, flips)), 1.0, "Segmenting", progress)
        return self._probabilities(out=self.sums)[(slice(None), *self.inside)]

    def _first_pass(
        self, searched: Box, weight: float, find: Find, progress: Progress
    ) -> np.ndarray:
        # Mirrored where that is allowed, so that the two passes are two views.
        view = tuple(self.model.preprocessing.mirror_axes)
        tiles = [(box, view) for box in self.layout.cover(searched, 0) if not self._is_blank(box)]
        self._add(tiles, weight, "Finding", progress)
        return find(self._probabilities())

    def _second_pass(self, found: np.ndarray, searched: Box, effort: Effort) -> list[Box]:
        region = self.layout.around(found, searched)
        if region is None:
            return []
        grid = [box for box in self.layout.cover(region, effort.overlap) if found[box].any()]
        if not effort.aimed:
            return grid
        count = ceil(effort.aimed * len(grid))
        return aimed_tiles(self.sums, self.weights, self.bells, region, count)

    def _followed(
        self, found: np.ndarray, searched: Box, find: Find, progress: Progress
    ) -> np.ndarray:
        """Look further until no structure ends at the edge of what has been seen."""
        seen = np.zeros_like(found)
        seen[searched] = True
        while boxes := self.layout.following(found, seen):
            self._add([(box, ()) for box in boxes], 1.0, "Following", progress)
            for box in boxes:
                seen[box] = True
            found = find(self._probabilities())
        return found

    def _scouted(self, find: Find, progress: Progress) -> Box | None:
        """The tiles, through all slices, around what a few evenly spread slices show."""
        inference, slices = self.model.inference, self.inside[0]
        count, depth = inference.scout_slices, slices.stop - slices.start
        if not 0 < count < depth:
            return None
        chosen = [slices.start + (n + 1) * depth // (count + 1) for n in range(count)]
        thin = replace(inference, tile_kji=(count, *self.model.tile_kji[1:]))
        scout = TiledPrediction(
            self.network, replace(self.model, inference=thin), self.device, self.image[:, chosen]
        )
        box = bounding_box(scout._first_pass(scout._searched(), 1.0, find, progress))
        if box is None:
            return None
        return union(*self.layout.cover((slice(0, self.shape[0]), *box[1:]), 0))

    def _searched(self) -> Box:
        return self.layout.middle(self.model.inference.unsearched_kji)

    def _is_blank(self, box: Box) -> bool:
        """Air or glass."""
        box = intersection(box, self.inside) or box
        tile, kind = self.image[(slice(None), *box)], self.model.preprocessing.normalisation
        if kind == "rgb":
            sample = to_unit_rgb(tile[:, :, ::4, ::4].cpu()).movedim(0, -1) * 255
            return is_glass(sample.numpy())
        low, high = tile[:, :, ::2, ::2].aminmax()
        return bool(high < BODY_LEVEL if kind == "window" else high == low)

    def _add(self, tiles: Sequence[Tile], weight: float, stage: str, progress: Progress) -> None:
        gaussian, done = self.gaussian * weight, 0
        while done < len(tiles):
            progress(f"{stage}: tile {done + 1} of {len(tiles)}", done / len(tiles))
            batch = tiles[done : done + self.batch]
            try:
                outputs = self._forward(batch)
            except torch.OutOfMemoryError:
                if self.batch == 1:
                    raise
                self.batch = max(len(batch) // 2, 1)
                continue
            for (box, axes), logits in zip(batch, outputs, strict=True):
                found = class_probabilities(logits, self.model)
                found = found.flip([n + 1 for n in axes]) if axes else found
                self.sums[(slice(None), *box)].addcmul_(found, gaussian)
                self.weights[box] += gaussian
            done += len(batch)

    def _forward(self, tiles: Sequence[Tile]) -> Tensor:
        inputs = [self.image[(slice(None), *box)].movedim(0, -1).flip(axes) for box, axes in tiles]
        with self.device.autocast():
            return self.network(torch.stack(inputs).movedim(-1, 1))

    def _probabilities(self, out: Tensor | None = None) -> Tensor:
        """A voxel that no tile has reached is background."""
        self.sums[0].masked_fill_(self.weights == 0, 1e-12)
        return torch.div(self.sums, self.weights.clamp(min=1e-12), out=out)


def _tile_size(size: int, least: int, most: int, step: int) -> int:
    return min(max(ceil(size / step) * step, least), most)


def _bell(size: int) -> Tensor:
    offsets = torch.arange(size) - (size - 1) / 2
    return (offsets / (size * SIGMA_PER_TILE)).square().mul(-0.5).exp()
