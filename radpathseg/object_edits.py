"""Removes, splits and merges the objects of a picture's mask. Points are (k, j, i)."""

import numpy as np
from scipy import ndimage

from radpathseg.errors import RadPathSegError
from radpathseg.geometry import Box, box_shape
from radpathseg.segmentation import Mask

CUT_RADIUS = 1.5
"""In pixels; a cut this wide parts pixels that touch at a corner too."""
MAX_SEAM_RADIUS = 12


def removed(mask: Mask, point: np.ndarray) -> Mask:
    return mask.without(_object_at(mask, point))


def split(mask: Mask, start: np.ndarray, end: np.ndarray) -> Mask:
    cut = mask.shared(_line(start, end, CUT_RADIUS))
    if not cut:
        raise RadPathSegError("The line crosses no object. Draw it from one side to the other.")
    return mask.without(cut)


def merged(mask: Mask, start: np.ndarray, end: np.ndarray) -> Mask:
    """Fill the seam between the objects at two points, or bridge a wider gap along the line."""
    pair = [_object_at(mask, point) for point in (start, end)]
    both = Mask.joined([*pair, _line(start, end, CUT_RADIUS)])
    first, second = (ndimage.distance_transform_edt(~m.within(both.box)) for m in pair)
    gap = first + second
    seam = gap <= min(gap.min() + 2 * CUT_RADIUS + 1, 2 * MAX_SEAM_RADIUS)
    return Mask.joined([mask, both, Mask.of(seam, both.start_kji)])


def _object_at(mask: Mask, point: np.ndarray) -> Mask:
    index = np.r_[0, np.round(point[1:]).astype(int) - mask.start_kji[1:]]
    if (
        not mask
        or (index < 0).any()
        or (index >= mask.inside.shape).any()
        or not mask.inside[tuple(index)]
    ):
        raise RadPathSegError("There is no object at that point. Click inside one.")
    numbers, _ = ndimage.label(mask.inside)
    return Mask.of(numbers == numbers[tuple(index)], mask.start_kji)


def _line(start: np.ndarray, end: np.ndarray, radius: float) -> Mask:
    ends = np.array([start[1:], end[1:]])
    low, high = np.floor(ends.min(axis=0) - radius), np.ceil(ends.max(axis=0) + radius) + 1
    box: Box = (
        slice(0, 1),
        *(slice(max(int(a), 0), max(int(b), 1)) for a, b in zip(low, high, strict=True)),
    )
    offsets = np.moveaxis(np.mgrid[box[1:]], 0, -1) - ends[0]
    along = ends[1] - ends[0]
    share = (offsets @ along / max(along @ along, 1e-9)).clip(0, 1)
    near = np.linalg.norm(offsets - share[..., None] * along, axis=-1) <= radius
    return Mask.of(near.reshape(box_shape(box)), [s.start for s in box])
