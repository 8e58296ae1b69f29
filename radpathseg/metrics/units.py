"""The units that an image's lengths and sizes are reported in."""

from dataclasses import dataclass

import numpy as np

from radpathseg.geometry import Geometry
from radpathseg.image import MAX_MICROSCOPE_PIXEL_MM

SURFACE_TOLERANCE = 2.0
"""In millimetres, or in pixels for microscopy and for pictures with no scale."""


@dataclass(frozen=True, eq=False)
class Units:
    length: str
    size: str
    steps: np.ndarray
    """Row n is one step along array axis n, in `length`."""
    voxel_size: float
    """A voxel's volume, or a pixel's area, in `size`."""
    tolerance: float
    axes: tuple[int, ...]
    """The array axes that a surface is looked for along."""

    @classmethod
    def of(cls, geometry: Geometry) -> "Units":
        steps = geometry.steps_kji
        if not geometry.is_flat:
            volume = abs(float(np.linalg.det(steps)))
            return cls("mm", "ml", steps, volume / 1000, SURFACE_TOLERANCE, (0, 1, 2))
        axes = tuple(n for n in range(3) if n != geometry.shape_kji.index(1))
        if not geometry.calibrated:
            return cls("px", "px", np.eye(3), 1.0, SURFACE_TOLERANCE, axes)
        area = float(np.linalg.norm(np.cross(steps[axes[0]], steps[axes[1]])))
        if area**0.5 > 10 * MAX_MICROSCOPE_PIXEL_MM:
            return cls("mm", "mm2", steps, area, SURFACE_TOLERANCE, axes)
        return cls(
            "um", "um2", steps * 1000, area * 1e6, SURFACE_TOLERANCE * 1000 * area**0.5, axes
        )
