"""Distances between the surfaces of two masks, from voxel centre to voxel centre as in MONAI."""

import numpy as np

from radpathseg.geometry import box_shape, union
from radpathseg.metrics.units import Units
from radpathseg.segmentation import Mask

NEAR_VOXELS = 5
"""Most of a good surface lies this close to the other, where looking up beats a k-d tree."""


def surface(mask: Mask, axes: tuple[int, ...]) -> Mask:
    """The voxels with a face towards the outside."""
    inside = mask.inside
    interior = inside.copy()
    for axis in axes:
        inner, values = np.moveaxis(interior, axis, 0), np.moveaxis(inside, axis, 0)
        inner[1:] &= values[:-1]
        inner[:-1] &= values[1:]
        inner[0] = inner[-1] = False
    return Mask(mask.box, np.not_equal(inside, interior, out=interior))


def surface_distances(a: Mask, b: Mask, units: Units) -> tuple[np.ndarray, np.ndarray]:
    """From each surface voxel of `a` to the surface of `b`, and back. Neither may be empty."""
    offsets, lengths = _near_offsets(units)
    reach = np.abs(offsets).max(axis=0).tolist()
    box = tuple(
        slice(s.start - r, s.stop + r) for s, r in zip(union(a.box, b.box), reach, strict=True)
    )
    shape = box_shape(box)
    jumps = offsets @ (shape[1] * shape[2], shape[2], 1)
    first, second = (surface(mask, units.axes).within(box).ravel() for mask in (a, b))
    points = np.flatnonzero(first), np.flatnonzero(second)

    def directed(sources: np.ndarray, targets: np.ndarray, is_target: np.ndarray) -> np.ndarray:
        distances = []
        for jump, length in zip(jumps, lengths, strict=True):
            reached = is_target[sources + jump]
            if count := np.count_nonzero(reached):
                distances.append(np.full(count, length))
                sources = sources[~reached]
        if sources.size:
            from scipy.spatial import KDTree

            far, all_targets = (
                np.c_[np.unravel_index(p, shape)] @ units.steps for p in (sources, targets)
            )
            tree = KDTree(all_targets, leafsize=48, balanced_tree=False, compact_nodes=False)
            distances.append(tree.query(far)[0])
        return np.concatenate(distances)

    return directed(*points, second), directed(*points[::-1], first)


def _near_offsets(units: Units) -> tuple[np.ndarray, np.ndarray]:
    """Every offset within a radius, the nearest first."""
    steps = units.steps[list(units.axes)]
    radius = NEAR_VOXELS * np.linalg.svd(steps, compute_uv=False).min()
    span = [np.arange(-NEAR_VOXELS, NEAR_VOXELS + 1) if n in units.axes else [0] for n in range(3)]
    offsets = np.stack(np.meshgrid(*span, indexing="ij"), axis=-1).reshape(-1, 3)
    lengths = np.linalg.norm(offsets @ units.steps, axis=1)
    order = np.argsort(lengths)[: np.count_nonzero(lengths <= radius)]
    return offsets[order], lengths[order]
