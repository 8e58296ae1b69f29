"""Brings probabilities back to the image's own grid as labels, working only where a label is."""

from collections.abc import Sequence
from math import ceil, floor, prod

import numpy as np
import torch
from torch import Tensor

from radpathseg.geometry import Box, Triple, box_shape, grown, intersection, relative, union
from radpathseg.segmentation import label_boxes

CHUNK_VOXELS = 2**21


def restore(
    probabilities: Tensor,
    classes: np.ndarray,
    box: Box,
    grid_kji: Triple,
    shape_kji: Triple,
    values: Sequence[int],
) -> np.ndarray:
    """The arg-max of the linearly interpolated probabilities.

    `probabilities` and their arg-max `classes` cover `box` of a grid of `grid_kji` voxels, which
    spans the same space as the image's `shape_kji`. All are in the image's axis order.
    """
    labels = np.zeros(shape_kji, np.min_scalar_type(max(values)))
    zoom = np.divide(shape_kji, grid_kji)
    jobs = []
    for n, found in label_boxes(classes).items():
        near = grown(found, (1, 1, 1), classes.shape)
        origin = [s.start + b.start for s, b in zip(near, box, strict=True)]
        target = tuple(
            slice(max(floor(o * z), 0), min(ceil((o + size) * z), limit))
            for o, size, z, limit in zip(origin, box_shape(near), zoom, shape_kji, strict=True)
        )
        jobs.append(
            (values[n - 1], probabilities[n][near] - probabilities[0][near], origin, target)
        )
    if not jobs:
        return labels

    slices, *plane = union(*(target for *_, target in jobs))
    step = max(CHUNK_VOXELS // prod(s.stop - s.start for s in plane), 1)
    for start in range(slices.start, slices.stop, step):
        chunk = (slice(start, min(start + step, slices.stop)), *plane)
        best = probabilities.new_zeros(box_shape(chunk))
        for value, lead, origin, target in jobs:
            if shared := intersection(target, chunk):
                for axis, (wanted, o, z) in enumerate(zip(shared, origin, zoom, strict=True)):
                    lead = _interpolated(lead, axis, (np.r_[wanted] + 0.5) / z - 0.5 - o)
                rival = best[relative(shared, chunk)]
                np.copyto(
                    labels[shared], value, where=(lead > rival).cpu().numpy(), casting="unsafe"
                )
                torch.maximum(rival, lead, out=rival)
    return labels


def _interpolated(field: Tensor, axis: int, places: np.ndarray) -> Tensor:
    last = field.shape[axis] - 1
    places = places.clip(0, last)
    below = np.floor(places)
    low, high = (
        field.index_select(axis, torch.tensor(index, dtype=torch.long, device=field.device))
        for index in (below, np.minimum(below + 1, last))
    )
    share = torch.tensor(places - below, dtype=field.dtype, device=field.device)
    return low.lerp_(high, share.view([-1 if n == axis else 1 for n in range(3)]))
