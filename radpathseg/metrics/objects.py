"""Scores that count objects: the GlaS challenge's for glands, and lesion-wise Dice for tumours."""

import numpy as np
from scipy import ndimage

from radpathseg.geometry import union
from radpathseg.metrics.surfaces import surface
from radpathseg.metrics.units import Units
from radpathseg.segmentation import Mask, label_boxes

LESION_GAP_MM = 3.0
MIN_LESION_ML = 0.05


def pieces(mask: Mask) -> list[Mask]:
    """The pieces that share no face with each other."""
    if not mask:
        return []
    numbers, _ = ndimage.label(mask.inside)
    return [
        Mask.of(numbers[box] == n, np.add(mask.start_kji, [s.start for s in box]).tolist())
        for n, box in label_boxes(numbers).items()
    ]


def gland_scores(found: list[Mask], true: list[Mask], units: Units) -> dict[str, float | None]:
    """Object F1, Dice and Hausdorff, as Sirinukunwattana et al. (2017) define them."""
    counts = {"objects_predicted": len(found), "objects_true": len(true)}
    if not found or not true:
        score = 0.0 if found or true else None
        return {**counts, "objects_matched": 0, "object_f1": score, "object_dice": score}
    shared = _overlaps(found, true)
    sizes = [np.array([mask.count for mask in masks]) for masks in (found, true)]
    matched = len(
        {t for f, row in enumerate(shared) for t in _best(row) if 2 * row[t] >= sizes[1][t]}
    )
    columns: list[dict[int, int]] = [{} for _ in true]
    for f, row in enumerate(shared):
        for t, count in row.items():
            columns[t][f] = count

    dice = hausdorff = 0.0
    for own, others, rows, (size, other_size) in (
        (found, true, shared, sizes),
        (true, found, columns, sizes[::-1]),
    ):
        bounds = np.array([[(s.start, s.stop) for s in mask.box] for mask in others])
        for n, (mask, row) in enumerate(zip(own, rows, strict=True)):
            weight = size[n] / size.sum() / 2
            for partner in _best(row):
                dice += weight * 2 * row[partner] / (size[n] + other_size[partner])
            rivals = _best(row) or _nearest(mask, bounds)
            hausdorff += weight * min(_hausdorff(mask, others[r], units) for r in rivals)
    return counts | {
        "objects_matched": matched,
        "object_f1": 2 * matched / (len(found) + len(true)),
        "object_dice": float(dice),
        "object_hausdorff": float(hausdorff),
    }


def lesion_scores(found: Mask, true: Mask, units: Units) -> dict[str, float | None]:
    """Dice for each true lesion, averaged with a 0 for each false one, after BraTS 2023."""
    if not found and not true:
        return {}
    box = union(*(mask.box for mask in (found, true) if mask))
    predicted, truth = found.within(box), true.within(box)
    reach = np.maximum(np.round(LESION_GAP_MM / np.linalg.norm(units.steps, axis=1)), 1).astype(int)
    zones, zone_count = ndimage.label(
        ndimage.maximum_filter(truth, 2 * reach + 1), np.ones((3, 3, 3))
    )
    parts, part_count = ndimage.label(predicted, np.ones((3, 3, 3)))
    part_sizes = np.bincount(parts[predicted], minlength=part_count + 1)
    true_sizes, hits = (
        np.bincount(zones[m], minlength=zone_count + 1) for m in (truth, truth & predicted)
    )
    pairs = np.unique(zones[predicted].astype(np.int64) * (part_count + 1) + parts[predicted])
    zone, part = np.divmod(pairs, part_count + 1)
    claimed = np.bincount(zone, part_sizes[part], minlength=zone_count + 1)
    counted = true_sizes * units.voxel_size > MIN_LESION_ML
    false = part_count - len(set(part[zone > 0].tolist()))
    dice = (2 * hits / np.maximum(true_sizes + claimed, 1))[counted]
    total = len(dice) + false
    return {
        "objects_predicted": part_count,
        "objects_true": len(dice),
        "objects_matched": int(np.count_nonzero(claimed[counted])),
        "lesion_dice": float(dice.sum() / total) if total else None,
    }


def _overlaps(found: list[Mask], true: list[Mask]) -> list[dict[int, int]]:
    """For each found object, the pixels that it shares with each true one."""
    whole = Mask.joined([*found, *true])
    owner = np.zeros(whole.inside.shape, np.int32)

    def place(mask: Mask) -> np.ndarray:
        return owner[
            tuple(
                slice(s.start - o, s.stop - o)
                for s, o in zip(mask.box, whole.start_kji, strict=True)
            )
        ]

    for n, mask in enumerate(true, start=1):
        place(mask)[mask.inside] = n
    tallies = (np.unique(place(mask)[mask.inside], return_counts=True) for mask in found)
    return [{int(n) - 1: int(c) for n, c in zip(*tally, strict=True) if n} for tally in tallies]


def _best(row: dict[int, int]) -> list[int]:
    return [max(row, key=row.__getitem__)] if row else []


def _nearest(mask: Mask, bounds: np.ndarray) -> list[int]:
    """Objects that may be the nearest by Hausdorff distance, which their boxes bound from below."""
    least = np.abs(bounds - [(s.start, s.stop) for s in mask.box]).max(axis=(1, 2))
    return np.argsort(least)[:8].tolist()


def _hausdorff(a: Mask, b: Mask, units: Units) -> float:
    """Between the two sets of pixels, not only their outlines."""
    from scipy.spatial import KDTree

    def points(mask: Mask) -> np.ndarray:
        return (np.argwhere(mask.inside) + mask.start_kji) @ units.steps

    def directed(source: Mask, target: Mask) -> float:
        beyond = source.without(target)
        if not beyond:
            return 0.0
        return float(KDTree(points(surface(target, units.axes))).query(points(beyond))[0].max())

    return max(directed(a, b), directed(b, a))
