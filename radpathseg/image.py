"""An array with its geometry."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from radpathseg.errors import RadPathSegError
from radpathseg.geometry import Box, Geometry

MAX_MICROSCOPE_PIXEL_MM = 0.008
"""A colour picture's pixel above this size is a screen's or a printer's, not a specimen's."""
MIN_MICROSCOPE_PIXEL_MM = 0.00001
SAMPLES = 200_000


@dataclass(frozen=True, eq=False)
class Image:
    """`array` is (k, j, i), or (k, j, i, c) for colours, sequences or the frames of a cine."""

    array: np.ndarray
    geometry: Geometry
    name: str = ""
    """The file's or node's name, or a DICOM series' description: it may say which sequence."""
    modality: str = ""
    """DICOM's code, where the source states it."""
    files: tuple[Path, ...] = ()
    """What it was read from. A DICOM SEG cites them, and NIfTI labels take over their header."""

    def __post_init__(self) -> None:
        array = self.array
        if array.dtype.kind not in "buif":
            raise RadPathSegError(
                f"The image holds {array.dtype} values. Give one with plain numbers."
            )
        if array.ndim not in (3, 4) or array.shape[:3] != self.geometry.shape_kji:
            raise RadPathSegError(
                f"The array's shape {array.shape} is not the geometry's "
                f"{self.geometry.shape_kji}. Give it as (k, j, i) or (k, j, i, channel)."
            )
        if self.is_colour and min(self.geometry.spacing_mm_kji) > MAX_MICROSCOPE_PIXEL_MM:
            object.__setattr__(self, "geometry", replace(self.geometry, calibrated=False))

    @property
    def channels(self) -> list[np.ndarray]:
        array = self.array
        return [array] if array.ndim == 3 else list(np.moveaxis(array, -1, 0))

    @property
    def is_colour(self) -> bool:
        return self.geometry.is_flat and self.array.shape[3:] in ((3,), (4,))

    def cropped(self, box: Box) -> "Image":
        return replace(self, array=self.array[box], geometry=self.geometry.cropped(box))

    def with_scale(self, microns_per_pixel: float | None) -> "Image":
        """The picture with the pixel size that the user states, if they state one."""
        if microns_per_pixel is None:
            return self
        if self.geometry.shape_kji[0] != 1:
            raise RadPathSegError("Microns per pixel apply to pictures. Leave it out for a volume.")
        matrix = self.geometry.ijk_to_ras.copy()
        matrix[:3, :2] *= pixel_mm(microns_per_pixel) / np.linalg.norm(matrix[:3, :2], axis=0)
        return replace(self, geometry=Geometry(self.geometry.shape_kji, matrix))


def thinned(array: np.ndarray) -> np.ndarray:
    """Evenly spread voxels, enough for statistics."""
    steps = [1, 1, 1]
    while np.prod(np.divide(array.shape[:3], steps)) > SAMPLES:
        steps[int(np.argmax(np.divide(array.shape[:3], steps)))] += 1
    return array[tuple(slice(None, None, step) for step in steps)]


def pixel_mm(microns_per_pixel: float) -> float:
    """Check a pixel size that a user typed."""
    low, high = MIN_MICROSCOPE_PIXEL_MM * 1000, MAX_MICROSCOPE_PIXEL_MM * 1000
    if not low <= microns_per_pixel <= high:
        raise RadPathSegError(
            f"{microns_per_pixel:g} microns per pixel is no microscope's scale. Give {low:g} to "
            f"{high:g}: a 20x scan has about 0.5, a 40x scan about 0.25."
        )
    return microns_per_pixel / 1000
