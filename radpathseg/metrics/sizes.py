"""Each structure's volume or area, and whether it is plausible."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from radpathseg.geometry import Geometry
from radpathseg.image import Image
from radpathseg.labels import Region
from radpathseg.metrics.units import Units
from radpathseg.model.description import Description
from radpathseg.segmentation import Mask, Segment
from radpathseg.steps import Work, at_once

MIN_PIECE_SHARE = 0.02
FLAG_VOXELS = 300_000
"""A larger mask is thinned to about this many voxels before its pieces are counted."""


@dataclass(frozen=True)
class Size:
    label: int | None
    name: str
    size: float
    unit: str
    mean_hu: float | None = None
    flags: tuple[str, ...] = ()


def measuring(segment: Segment, geometry: Geometry, hounsfield: Image | None) -> Work[Size]:
    units, mask, label = Units.of(geometry), segment.mask, segment.label
    size = mask.count * units.voxel_size
    total, count = 0.0, 0
    if hounsfield is not None:
        for plane, inside in zip(hounsfield.channels[0][mask.box], mask.inside, strict=True):
            values = plane[inside]
            values = values[np.isfinite(values)] if values.dtype.kind == "f" else values
            total, count = total + float(values.sum(dtype=np.float64)), count + values.size
            yield
    mean = total / count if count else None
    flags = _flags(segment, size, geometry) if units.size == "ml" else ()
    return Size(label.value, label.name, size, units.size, mean, flags)


def measure_regions(
    segments: Sequence[Segment], regions: Sequence[Region], geometry: Geometry
) -> list[Size]:
    units = Units.of(geometry)
    masks = (Mask.joined(s.mask for s in segments if s.label.value in r.values) for r in regions)
    return [
        Size(None, region.name, mask.count * units.voxel_size, units.size)
        for region, mask in zip(regions, masks, strict=True)
    ]


def measure_all(segments: Sequence[Segment], image: Image, model: Description) -> list[Size]:
    hounsfield = image if model.takes_ct else None
    sizes = [at_once(measuring(segment, image.geometry, hounsfield)) for segment in segments]
    return sizes + measure_regions(segments, model.regions, image.geometry)


def _flags(segment: Segment, ml: float, geometry: Geometry) -> tuple[str, ...]:
    """Only an organ has a usual volume, is expected, and comes in one piece."""
    label, mask = segment.label, segment.mask
    if label.usual_ml is None:
        return ()
    if not mask:
        return (f"No {label.name} was found.",)
    flags = []
    low, high = label.usual_ml
    cut = any(
        s.start <= 0 or s.stop >= n for s, n in zip(mask.box, geometry.shape_kji, strict=True)
    )
    if cut:
        flags.append(f"The {label.name} reaches the edge of the image, and may be cut off.")
    if ml > high or (ml < low and not cut):
        flags.append(f"The {label.name} is {ml:.0f} ml; {low:g} to {high:g} ml is usual.")
    if (count := _pieces(mask)) > 1:
        flags.append(f"The {label.name} is in {count} pieces.")
    return tuple(flags)


def _pieces(mask: Mask) -> int:
    from scipy import ndimage

    step = max(int((mask.inside.size / FLAG_VOXELS) ** 0.5), 1)
    inside = mask.inside[:, ::step, ::step]
    sizes = np.bincount(ndimage.label(inside, np.ones((3, 3, 3)))[0][inside])
    return int(np.count_nonzero(sizes > MIN_PIECE_SHARE * sizes.sum()))
