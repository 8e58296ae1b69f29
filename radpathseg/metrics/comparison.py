"""Compares a whole segmentation with its ground truth."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from radpathseg.alignment import aligned_mask
from radpathseg.geometry import Geometry
from radpathseg.labels import Label, Region
from radpathseg.metrics.matching import Match, in_model_numbering, match_labels
from radpathseg.metrics.rows import Row
from radpathseg.metrics.scores import Pair, score
from radpathseg.segmentation import Mask, Segment, Segmentation

MAX_THREADS = 8
MIN_NUMBERED_OBJECTS = 3


def compare(
    prediction: Sequence[Segmentation], truth: Sequence[Segmentation], truth_name: str = ""
) -> list[Row]:
    """Scores on the prediction's grid. Each side is a list of layers, as segments may overlap."""
    first, geometry = prediction[0], prediction[0].geometry
    found = [segment for layer in prediction for segment in layer.segments()]
    true = [
        Segment(segment.label, aligned_mask(segment.mask, layer.geometry, geometry))
        for layer in truth
        for segment in layer.segments()
    ]
    if geometry.is_flat and geometry.shape_kji == truth[0].geometry.shape_kji:
        geometry = geometry if geometry.calibrated else truth[0].geometry
    objects = first.objects
    if not first.source and geometry.is_flat and _numbers_objects(true):
        if _numbers_objects(found):
            found = [Segment(Label.unnamed(1), Mask.joined(s.mask for s in found))]
        objects = len(found) <= 1
        found = found or [Segment(Label.unnamed(1), Mask.empty())]
    labels = in_model_numbering([s.label for s in true], truth_name, first.regions)
    true = [replace(segment, label=label) for segment, label in zip(true, labels, strict=True)]
    matches = match_labels([s.label for s in found], labels, objects=objects)
    pairs = paired(
        found, true, matches, first.regions, objects=objects, complete=bool(first.source)
    )
    return score_all(pairs, geometry)


def paired(
    found: Sequence[Segment],
    true: Sequence[Segment],
    matches: Sequence[Match],
    regions: Sequence[Region],
    *,
    objects: bool,
    complete: bool,
) -> list[Pair]:
    """`complete`: `found` lists all that the model knows, so another structure is no miss."""
    pairs = []
    for match in matches:
        masks = [true[n].mask for n in match.true]
        if match.predicted is None:
            label = true[match.true[0]].label
            pairs.append(Pair(label.value, label.name, None if complete else Mask.empty(), masks))
        else:
            segment = found[match.predicted]
            names = [
                x.name for x in (segment.label, *(true[n].label for n in match.true)) if x.is_named
            ]
            name = names[0] if names else segment.label.name
            pairs.append(Pair(segment.label.value, name, segment.mask, masks, objects))
    for region in regions:
        parts = [p for p in pairs if p.label in region.values and p.predicted is not None]
        predicted = Mask.joined(p.predicted for p in parts if p.predicted)
        pairs.append(Pair(None, region.name, predicted, [mask for p in parts for mask in p.true]))
    return pairs


def score_all(pairs: Sequence[Pair], geometry: Geometry) -> list[Row]:
    with ThreadPoolExecutor(min(os.cpu_count() or 1, MAX_THREADS)) as pool:
        return list(pool.map(lambda pair: score(pair, geometry), pairs))


def _numbers_objects(segments: Sequence[Segment]) -> bool:
    """Whether a picture's values count objects: they have no names, and each is one piece."""
    if len(segments) < MIN_NUMBERED_OBJECTS or any(s.label.is_named for s in segments):
        return False
    from radpathseg.metrics.objects import pieces

    return sum(len(pieces(s.mask)) == 1 for s in segments) > 0.8 * len(segments)
