"""Objects in a picture as polygons, and their shapes.

Coordinates are (x, y) in full-resolution pixels from the picture's top left corner, as in QuPath.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import pi
from typing import Any

import numpy as np
import PIL.Image
import PIL.ImageDraw
import shapely
from contourpy import FillType, contour_generator

from radpathseg.geometry import Geometry
from radpathseg.labels import Label
from radpathseg.metrics.units import Units
from radpathseg.segmentation import Segment

STAIRCASE_PIXELS = 0.9
"""Perimeters are taken after steps below this are smoothed away."""


@dataclass(frozen=True, slots=True)
class Outline:
    label: Label
    polygon: shapely.Polygon


def polygons_of(field: np.ndarray, corner_xy: tuple[float, float]) -> list[shapely.Polygon]:
    """Where `field` is above one half. Its first sample lies at `corner_xy`."""
    if min(field.shape) < 2:
        return []
    # Just above a half, so that pixels which touch only at a corner stay apart.
    found: Any = contour_generator(z=field, fill_type=FillType.OuterOffset).filled(0.501, 2)
    # Rounded, so that the pieces from two blocks of a slide share their edge exactly.
    rings = (
        np.split((points + corner_xy).round(6), offsets[1:-1])
        for points, offsets in zip(*found, strict=True)
    )
    return [shapely.Polygon(shell, holes) for shell, *holes in rings]


def outlines_of(segments: Sequence[Segment]) -> list[Outline]:
    """A pixel's centre lies within a polygon exactly if the pixel is in the segment."""
    outlines = []
    for segment in (s for s in segments if s.mask):
        _, top, left = segment.mask.start_kji
        for polygon in polygons_of(np.pad(segment.mask.inside[0], 1), (left - 0.5, top - 0.5)):
            outlines.append(Outline(segment.label, polygon.simplify(1e-6)))
    return outlines


def shapes(outlines: Sequence[Outline], geometry: Geometry) -> Iterator[dict[str, Any]]:
    """A row for each object. Circularity is 1 for a disc, and solidity for a convex shape."""
    units = Units.of(geometry)
    pixel = units.voxel_size**0.5
    for number, outline in enumerate(outlines, start=1):
        polygon = outline.polygon
        smooth = shapely.Polygon(polygon.exterior).simplify(STAIRCASE_PIXELS)
        inner = polygon.point_on_surface()
        yield {
            "object": number,
            "name": outline.label.name,
            "area": polygon.area * units.voxel_size,
            "perimeter": smooth.length * pixel,
            "circularity": min(4 * pi * smooth.area / smooth.length**2, 1.0),
            "solidity": polygon.area / polygon.convex_hull.area,
            "unit": units.length,
            "x": inner.x,
            "y": inner.y,
        }


def drawn(outlines: Sequence[Outline], shape: tuple[int, ...], zoom: float) -> np.ndarray:
    """The outlines' label values on a picture that is `zoom` times the full size."""
    picture = PIL.Image.new("I;16", (shape[2], shape[1]))
    pen = PIL.ImageDraw.Draw(picture)
    for outline in sorted(outlines, key=lambda o: -o.polygon.envelope.area):
        for n, ring in enumerate((outline.polygon.exterior, *outline.polygon.interiors)):
            points = (np.asarray(ring.coords) * zoom - 0.5).round().ravel().tolist()
            pen.polygon(points, fill=0 if n else outline.label.value)
    return np.asarray(picture)[None]
