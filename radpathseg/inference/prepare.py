"""The one preprocessing of training and inference: resample, orient, normalise, crop."""

from dataclasses import dataclass
from math import prod

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from radpathseg.errors import RadPathSegError
from radpathseg.geometry import Box, Geometry, Triple, bounding_box, grown
from radpathseg.image import Image
from radpathseg.inference.orientation import Orientation
from radpathseg.inference.shading import remove_shading
from radpathseg.model.description import Description, Preprocessing

CPU = torch.device("cpu")
CHUNK_VOXELS = 2**20
MAX_GRID_VOXELS = 2**28
WINDOW_TOP = 4.0
"""A window maps to 0 to 4, so that air equals the padding and the spread is about 1."""
BODY_LEVEL = 0.2 * WINDOW_TOP
BODY_MARGIN = (4, 4, 4)
IMAGENET = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]]).view(2, 3, 1, 1, 1)
"""Each colour's mean, and its standard deviation."""


@dataclass(frozen=True)
class Grid:
    """The grid that a model works on. It spans the same space as the image."""

    orientation: Orientation
    shape_kji: Triple
    """In the model's axis order."""

    @classmethod
    def of(cls, geometry: Geometry, description: Description) -> "Grid":
        settings = description.preprocessing
        acquired = settings.orientation == "acquired" or description.is_2d
        orientation = Orientation.of(geometry, acquired=acquired)
        if settings.resize:
            return cls(orientation, settings.patch_kji)
        spacing = orientation.in_model_order(geometry.spacing_mm_kji)
        if description.is_2d and not (geometry.calibrated and settings.assumed_pixel_mm):
            spacing = (settings.assumed_pixel_mm or 1.0,) * 3
        zoom = np.divide(spacing, settings.spacing_mm_kji)
        # Thick slices are not interpolated: each is often taken in a breath-hold of its own.
        if description.is_2d or (acquired and 0.5 <= zoom[0] <= 2):
            zoom[0] = 1
        sizes = zoom * orientation.in_model_order(geometry.shape_kji)
        k, j, i = (max(int(n + 0.501), 1) for n in sizes)
        if k * j * i > MAX_GRID_VOXELS:
            raise RadPathSegError(
                f"The image ({geometry}) covers more than {MAX_GRID_VOXELS:,} voxels at the "
                "model's spacing. Check the spacing in its header, or crop it."
            )
        return cls(orientation, (k, j, i))

    def box_in_image(self, box: Box) -> Box:
        """The same box of the grid, in the image's axis order and directions."""
        unflipped = (
            slice(size - s.stop, size - s.start) if axis in self.orientation.flips else s
            for axis, (s, size) in enumerate(zip(box, self.shape_kji, strict=True))
        )
        return self.orientation.in_image_order(tuple(unflipped))


@dataclass(frozen=True)
class Prepared:
    tensor: Tensor
    """(channel, k, j, i): the part of the grid within `box`. Outside it there is only air."""
    grid: Grid
    box: Box


def prepare(
    image: Image, grid: Grid, settings: Preprocessing, device: torch.device = CPU
) -> Prepared:
    shape = grid.orientation.in_image_order(grid.shape_kji)
    window = settings.window if settings.normalisation == "window" else None
    channels = [resample(channel, shape, window, device) for channel in image.channels]
    tensor = normalise(grid.orientation.to_model(torch.stack(channels)).contiguous(), settings)
    box = None
    if settings.normalisation in ("window", "nonzero"):
        body = tensor > BODY_LEVEL if window else tensor != 0
        box = bounding_box(np.asarray(body.cpu().numpy().any(axis=0)))
    box = grown(box or (slice(0, MAX_GRID_VOXELS),) * 3, BODY_MARGIN, grid.shape_kji)
    return Prepared(tensor[(slice(None), *box)], grid, box)


def resample(
    array: np.ndarray, shape: Triple, window: tuple[float, float] | None, device: torch.device = CPU
) -> Tensor:
    """Clip to the window, then resize linearly with antialiasing, a few slices at a time.

    A voxel that is no number counts as the window's low end, or as 0.
    """
    step = max(CHUNK_VOXELS // prod(array.shape[1:]), 1)
    planes = torch.empty((len(array), *shape[1:]), device=device)
    for start in range(0, len(array), step):
        chunk = torch.from_numpy(array[start : start + step].astype(np.float32, order="C")).to(
            device
        )
        if array.dtype.kind == "f":
            blank = window[0] if window else 0.0
            chunk.nan_to_num_(blank, blank, blank)
        if window:
            chunk.clamp_(*window)
        planes[start : start + step] = _resized(chunk, shape[1:])
    return _resized(planes.view(1, len(array), -1), (shape[0], shape[1] * shape[2])).reshape(shape)


def _resized(planes: Tensor, size: tuple[int, ...]) -> Tensor:
    if planes.shape[1:] == size:
        return planes
    if size[1] == 1 < size[0]:  # torch's antialiasing is wrong for a result that is one wide.
        return _resized(planes.mT, size[::-1]).mT
    return F.interpolate(planes[None], size, mode="bilinear", antialias=True)[0]


def normalise(tensor: Tensor, settings: Preprocessing) -> Tensor:
    """Works in place on (channel, k, j, i)."""
    if settings.normalisation == "rgb":
        return from_unit_rgb(tensor.div_(255))
    if settings.normalisation == "window" and settings.window:
        low, high = settings.window
        return tensor.sub_(low).mul_(WINDOW_TOP / (high - low))
    inside = (tensor != 0).any(dim=0) if settings.normalisation == "nonzero" else None
    if inside is not None and settings.remove_shading:
        remove_shading(tensor, inside)
    for channel in tensor:
        values = channel.cpu().numpy().ravel()
        if inside is not None:
            values = values[inside.cpu().numpy().ravel()]
        if values.size:
            low, high = np.percentile(values, (0.5, 99.5) if inside is None else (0.05, 99.95))
            values = values.clip(low, high)
            channel.clamp_(low, high).sub_(values.mean()).div_(values.std() or 1.0)
    return tensor if inside is None else tensor.mul_(inside)


def from_unit_rgb(tensor: Tensor) -> Tensor:
    mean, spread = IMAGENET.to(tensor.device, non_blocking=True)
    return (tensor - mean) / spread


def to_unit_rgb(tensor: Tensor) -> Tensor:
    mean, spread = IMAGENET.to(tensor.device, non_blocking=True)
    return tensor * spread + mean
