"""Interpolates a cached case at given places, on the device that holds those places."""

from math import gcd
from typing import Literal

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.nn import functional as F

from radpathseg.networks.losses import IGNORE

Stored = np.ndarray | Tensor
"""(channel, k, j, i): mapped from the disk, or held on a GPU."""
Mode = Literal["bilinear", "nearest"]
"""How the image is interpolated. Its classes always take the nearest voxel's."""
Patch = tuple[Tensor, Tensor]
"""An image and its classes, both (channel, k, j, i)."""


def sent(values: ArrayLike, device: torch.device, dtype: torch.dtype = torch.float32) -> Tensor:
    """Unlike `torch.tensor(device=...)`, this does not wait for the GPU to finish its queue."""
    return torch.tensor(values, dtype=dtype).to(device, non_blocking=True)


def cut_slices(
    pixels: Stored, planes: Stored, wanted: np.ndarray, places: Tensor, mode: Mode
) -> Patch:
    """The `wanted` slices, each at the same (2, j, i) places, go through 2D interpolation as
    channels, which is quicker."""
    present = wanted.clip(0, pixels.shape[1] - 1)
    (rows, columns), grid = _window(places, pixels.shape[2:])
    slices = present if places.is_cpu else sent(present, places.device, torch.long)
    stacks = (_floats(a[:, slices, rows, columns]).flatten(0, 1) for a in (pixels, planes))
    image, classes = (
        t.unflatten(0, (-1, len(wanted))) for t in _sample(*stacks, grid=grid, mode=mode)
    )
    beyond = sent(wanted != present, places.device, torch.bool)
    return image, classes.masked_fill_(beyond[:, None, None], IGNORE)


def cut_volume(pixels: Stored, planes: Stored, places: Tensor, mode: Mode) -> Patch:
    box, grid = _window(places, pixels.shape[1:])
    return _sample(
        *(_floats(a[(slice(None), *box)]) for a in (pixels, planes)), grid=grid, mode=mode
    )


def _window(places: Tensor, shape: tuple[int, ...]) -> tuple[list[slice], Tensor]:
    """The part of the case that is needed, and the places within it as `grid_sample` takes them."""
    box, axes = [], []
    for along, size in zip(places, shape, strict=True):
        # A GPU takes the whole case in less time than it takes to ask it for the bounds.
        lowest, highest = along.aminmax() if places.is_cpu else (0, size)
        start = min(max(int(lowest), 0), size - 1)
        stop = max(min(int(highest) + 2, size), start + 1)
        box.append(slice(start, stop))
        axes.append((along - (start - 0.5)).mul_(2 / (stop - start)).sub_(1))
    return box, torch.stack(axes[::-1], dim=-1)


def _floats(part: Stored) -> Tensor:
    return (part if isinstance(part, Tensor) else torch.from_numpy(np.array(part))).float()


def _sample(*sources: Tensor, grid: Tensor, mode: Mode) -> Patch:
    pixels, planes = sources
    # `grid_sample` gives each core whole items of a batch, so the grid goes in as several.
    parts = grid.unflatten(0, (gcd(len(grid), torch.get_num_threads()) if grid.is_cpu else 1, -1))

    def sampled(source: Tensor, mode: Mode, padding: str) -> Tensor:
        copies = source.expand(len(parts), *source.shape)
        found = F.grid_sample(copies, parts, mode, padding, align_corners=False)
        return found.transpose(0, 1).flatten(1, 2)

    classes = sampled(planes.sub_(IGNORE), "nearest", "zeros").add_(IGNORE)
    return sampled(pixels, mode, "border"), classes.to(torch.uint8)
