"""A region of interest is a `Geometry`: the space that its voxels span, at any angle."""

import numpy as np

from radpathseg.geometry import Geometry, box_shape
from radpathseg.segmentation import Mask


def roi_mask(geometry: Geometry, roi: Geometry, margin: float = 0) -> Mask:
    """The voxels whose centres lie in the ROI, or within `margin` voxels of it."""
    corners = geometry.to_kji(roi.to_ras(roi.corners_kji(margin=0.5)))
    bounds = np.array([corners.min(axis=0) - margin, corners.max(axis=0) + margin])
    box = geometry.box_around(geometry.to_ras(bounds))
    if box is None:
        return Mask.empty()
    steps = geometry.steps_kji @ np.linalg.inv(roi.steps_kji)
    start = roi.to_kji(geometry.to_ras(np.zeros(3)))
    inside = np.ones(box_shape(box), bool)
    k, j, i = np.ogrid[box]
    for axis, size in enumerate(roi.shape_kji):
        plane = j[0] * steps[1, axis] + i[0] * steps[2, axis] + start[axis] - (size - 1) / 2
        reach = size / 2 + margin * np.abs(steps[:, axis]).sum()
        for n, index in enumerate(k.ravel()):
            inside[n] &= np.abs(plane + index * steps[0, axis]) <= reach
    return Mask.of(inside, [s.start for s in box])


def inside_roi(geometry: Geometry, roi: Geometry, margin: float = 0) -> np.ndarray:
    return roi_mask(geometry, roi, margin).within(geometry.whole)
