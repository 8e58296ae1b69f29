"""GeoJSON as QuPath reads it: an annotation for each object."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from radpathseg.geometry import Geometry
from radpathseg.outlines import Outline, shapes

MEASURED = ("area", "perimeter", "circularity", "solidity")


def write_geojson(
    path: Path, outlines: Sequence[Outline], geometry: Geometry, corner_xy: tuple[int, int] = (0, 0)
) -> None:
    """`corner_xy` is where the picture lies in its slide."""
    with path.open("w", encoding="utf-8") as file:
        file.write('{"type": "FeatureCollection", "features": [')
        for n, (outline, shape) in enumerate(
            zip(outlines, shapes(outlines, geometry), strict=True)
        ):
            rings = (outline.polygon.exterior, *outline.polygon.interiors)
            points = [np.add(ring.coords, corner_xy).round(3).tolist() for ring in rings]
            units = {"area": f" {shape['unit']}^2", "perimeter": f" {shape['unit']}"}
            feature = {
                "type": "Feature",
                "geometry": {"type": "Polygon", "coordinates": points},
                "properties": {
                    "objectType": "annotation",
                    "classification": {"name": outline.label.name, "color": outline.label.color},
                    "measurements": {k + units.get(k, ""): round(shape[k], 3) for k in MEASURED},
                },
            }
            file.write(("," if n else "") + "\n" + json.dumps(feature))
        file.write("\n]}\n")
