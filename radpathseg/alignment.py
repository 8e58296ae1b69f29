"""Brings images and masks onto another grid, in physical space."""

from dataclasses import replace

import numpy as np

from radpathseg.errors import RadPathSegError
from radpathseg.geometry import Box, Geometry, box_shape
from radpathseg.image import Image
from radpathseg.segmentation import Mask


def shares_pixels(a: Geometry, b: Geometry) -> bool:
    """Whether voxel n of one is voxel n of the other.

    A picture with no scale has no place in space, so only its size can be compared.
    """
    if a.calibrated and b.calibrated:
        return a.same_grid(b)
    if a.shape_kji != b.shape_kji:
        return False
    return bool((np.sum(a.steps_kji * b.steps_kji, axis=1)[1:] > 0).all()) or a.same_grid(b)


def place_within(part: Geometry, whole: Geometry) -> Box | None:
    """The indices of `part` in `whole`, if it is only cropped or padded."""
    start = whole.to_kji(part.to_ras(np.zeros(3))).round().astype(int).tolist()
    box = tuple(slice(s, s + n) for s, n in zip(start, part.shape_kji, strict=True))
    return box if whole.cropped(box).same_grid(part) else None


def aligned_image(image: Image, target: Geometry) -> Image:
    if shares_pixels(image.geometry, target):
        return replace(image, geometry=target)
    _require_overlap(image.geometry, target, f"'{image.name}' and the first image")
    channels = [_sampled(c.astype(np.float32), image.geometry, target, 1) for c in image.channels]
    array = np.stack(channels, axis=-1) if image.array.ndim == 4 else channels[0]
    return replace(image, array=array, geometry=target)


def aligned_mask(mask: Mask, source: Geometry, target: Geometry) -> Mask:
    """By nearest neighbour. What lies outside the target's box is kept, at indices beyond it."""
    if not mask or shares_pixels(source, target):
        return mask
    _require_overlap(source, target, "The two segmentations")
    part = source.cropped(mask.box)
    if source.calibrated and (box := place_within(part, target)):
        return Mask(box, mask.inside)
    corners = target.to_kji(part.to_ras(part.corners_kji(margin=0.5)))
    low, high = np.floor(corners.min(axis=0)), np.ceil(corners.max(axis=0)) + 1
    box = tuple(slice(int(a), int(b)) for a, b in zip(low, high, strict=True))
    if np.prod(box_shape(box), dtype=float) > max(16 * target.voxel_count, 2**28):
        raise RadPathSegError(
            f"The two segmentations ({source}; {target}) differ too much in size to be compared. "
            "Check the spacing in their headers."
        )
    inside = _sampled(mask.inside.view(np.uint8), part, target.cropped(box), 0)
    return Mask.of(inside.view(bool), [s.start for s in box])


def _require_overlap(source: Geometry, target: Geometry, names: str) -> None:
    if source.calibrated != target.calibrated or (
        not source.calibrated and source.shape_kji != target.shape_kji
    ):
        raise RadPathSegError(
            f"{names} differ in size ({source}; {target}), and one has no scale to align them by. "
            "Give files of the same image."
        )
    if target.box_around(source.to_ras(source.corners_kji(margin=0.5))) is None:
        raise RadPathSegError(
            f"{names} do not overlap in space. Give files of the same scan, or register them first."
        )


def _sampled(array: np.ndarray, source: Geometry, target: Geometry, order: int) -> np.ndarray:
    from scipy import ndimage

    matrix = (target.steps_kji @ np.linalg.inv(source.steps_kji)).T
    # The nudge sends a centre that lies exactly between two voxels the same way everywhere.
    offset = source.to_kji(target.to_ras(np.zeros(3))) + (0 if order else 1e-6)
    return ndimage.affine_transform(
        array, matrix, offset, target.shape_kji, order=order, mode="grid-constant"
    )
