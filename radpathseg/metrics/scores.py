"""Scores one predicted structure against its truth."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from radpathseg.geometry import Geometry, intersection
from radpathseg.metrics.rows import ABSENT, ADDED, MISSED, SCORED, UNKNOWN, Row
from radpathseg.metrics.surfaces import surface_distances
from radpathseg.metrics.units import Units
from radpathseg.segmentation import Mask


@dataclass(frozen=True, eq=False)
class Pair:
    """What is compared for one row. All masks are on one grid."""

    label: int | None
    name: str
    predicted: Mask | None
    """None where the model has no such label."""
    true: Sequence[Mask]
    """Taken together. For objects, several masks are an object each, and one is split."""
    objects: bool = False


def score(pair: Pair, geometry: Geometry) -> Row:
    units = Units.of(geometry)
    found, true = pair.predicted or Mask.empty(), Mask.joined(pair.true)
    found_count, true_count = found.count, true.count
    status = (ABSENT, MISSED, ADDED, SCORED)[2 * bool(found) + bool(true)]
    if pair.predicted is None:
        status = UNKNOWN
    values: dict[str, Any] = {}
    if status not in (ABSENT, UNKNOWN):
        box = intersection(found.box, true.box)
        hits = int(np.count_nonzero(found.within(box) & true.within(box))) if box else 0
        negatives = geometry.voxel_count - true_count
        values = {
            "dice": 2 * hits / (found_count + true_count),
            "iou": hits / (found_count + true_count - hits),
            "precision": hits / found_count if found else None,
            "recall": hits / true_count if true else None,
            "specificity": 1 - (found_count - hits) / negatives if negatives > 0 else None,
            "surface_dice": 0.0,
        }
        if status == SCORED:
            values |= _distances(found, true, units)
        values |= _objects(pair, found, true, units)
    sizes = found_count * units.voxel_size, true_count * units.voxel_size
    return Row(pair.label, pair.name, status, units.length, units.size, *sizes, **values)


def _distances(found: Mask, true: Mask, units: Units) -> dict[str, float]:
    there, back = surface_distances(found, true, units)
    both = np.concatenate([there, back])
    return {
        "hd95": float(max(np.percentile(there, 95), np.percentile(back, 95))),
        "hausdorff": float(both.max()),
        "mean_surface_distance": float(both.mean()),
        "surface_dice": float(np.mean(both <= units.tolerance * (1 + 1e-6))),
    }


def _objects(pair: Pair, found: Mask, true: Mask, units: Units) -> dict[str, float | None]:
    if not pair.objects and (pair.label is not None or units.size != "ml"):
        return {}
    from radpathseg.metrics.objects import gland_scores, lesion_scores, pieces

    if not pair.objects:
        return lesion_scores(found, true, units)
    numbered = [mask for mask in pair.true if mask]
    return gland_scores(pieces(found), numbered if len(numbered) > 1 else pieces(true), units)
