"""Post-processing on the model's grid. It edits probabilities, (class, k, j, i), in place."""

import numpy as np
from scipy import ndimage

from radpathseg.geometry import Box, bounding_box, grown, union
from radpathseg.model.description import Cleaning, Description
from radpathseg.segmentation import label_boxes

NEIGHBOURS = np.ones((3, 3, 3), bool)
MIN_CORE_PIXELS = 12


def most_likely(probabilities: np.ndarray) -> np.ndarray:
    """The arg-max over the first axis, several times as quick as numpy's."""
    best = probabilities[0].copy()
    classes = np.zeros(best.shape, np.uint8)
    for n, plane in enumerate(probabilities[1:], start=1):
        np.copyto(classes, n, where=plane > best)
        np.maximum(best, plane, out=best)
    return classes


def foreground_box(probabilities: np.ndarray) -> Box | None:
    """Holds every voxel where a label could win, and a rim for interpolation."""
    box = bounding_box(probabilities[0] < 0.5)
    return box and grown(box, (2, 2, 2), probabilities.shape[1:])


def clean(probabilities: np.ndarray, model: Description) -> np.ndarray:
    """Apply the model's rules. Returns each voxel's class."""
    labelled = probabilities[: len(model.labels) + 1]
    if model.finds_objects:
        _part_objects(labelled, probabilities[-1])
    classes = most_likely(labelled)
    # A dropped piece first goes to the next most likely class, which may form a stray of its own.
    for final in (False, True):
        boxes, dropped = label_boxes(classes), False
        for rule in model.postprocessing.cleaning:
            own = model.classes(rule.values)
            if present := [boxes[n] for n in own if n in boxes]:
                box = union(*present)
                heir = next(iter(model.classes((rule.becomes,))), 0 if final else None)
                dropped |= _apply(rule, own, heir, labelled[(slice(None), *box)], classes[box])
        if not dropped:
            break
    return classes


def _apply(
    rule: Cleaning, own: list[int], heir: int | None, p: np.ndarray, classes: np.ndarray
) -> bool:
    inside = np.isin(classes, own, kind="table")
    pieces, _ = ndimage.label(inside, None if len(inside) == 1 else NEIGHBOURS)
    members = pieces[inside]
    sizes = np.bincount(members, minlength=1)
    drop = sizes < rule.min_size
    if rule.min_confidence:
        sure = np.bincount(members, sum(p[n][inside] for n in own), minlength=1)
        drop |= sure < rule.min_confidence * sizes
    drop |= sizes < rule.min_share * sizes[~drop].max(initial=0)
    drop[0] = False
    if drop.any():
        gone = drop[pieces]
        inside &= ~gone
        shares = p[:, gone]
        if heir is not None:
            shares[heir] += shares[own].sum(axis=0) + 1
        shares[own] = 0
        shares[0] += 1e-6
        p[:, gone] = shares / shares.sum(axis=0)
        classes[gone] = shares.argmax(axis=0)
    if rule.fill_holes:
        holes = _holes(inside) & (classes == 0)
        p[0][holes], p[own[0]][holes], classes[holes] = 0, 1, own[0]
    return bool(drop.any())


def _holes(inside: np.ndarray) -> np.ndarray:
    """What is enclosed within each slice."""
    in_plane = np.zeros((3, 3, 3), bool)
    in_plane[1] = True
    outside, _ = ndimage.label(
        np.pad(~inside, ((0, 0), (1, 1), (1, 1)), constant_values=True), in_plane
    )
    return ~inside & (outside[:, 1:-1, 1:-1] != outside[:, :1, :1])


def _part_objects(p: np.ndarray, core: np.ndarray) -> None:
    """Give each pixel to its nearest core, and open a seam of background between two objects."""
    background = p[0, 0]
    inside = background < 0.5
    cores, _ = ndimage.label((core[0] > 0.5) & inside)
    cores[(np.bincount(cores.ravel()) < MIN_CORE_PIXELS)[cores]] = 0
    pieces, count = ndimage.label(inside)
    for piece, box in enumerate(ndimage.find_objects(pieces, count), start=1):
        own = pieces[box] == piece
        seeds = cores[box] * own
        numbers = seeds[seeds > 0]
        if not numbers.size:
            gone = own
        elif numbers.min() < numbers.max():
            nearest = ndimage.distance_transform_edt(
                seeds == 0, return_distances=False, return_indices=True
            )
            owner = seeds[tuple(nearest)]
            gone = own & (ndimage.maximum_filter(owner, 3) > owner)
        else:
            continue
        part = p[:, 0, box[0], box[1]]
        part[:, gone] = 0
        part[0, gone] = 1
