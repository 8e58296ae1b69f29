"""Whole slides, read piece by piece through OpenSlide."""

import re
from math import ceil, floor
from pathlib import Path
from typing import Self

import numpy as np
import openslide
import PIL.Image

from radpathseg.errors import RadPathSegError
from radpathseg.files import stem, visible
from radpathseg.formats.pictures import MM_PER_INCH, specimen_pixel_mm
from radpathseg.geometry import Box, Geometry, box_shape
from radpathseg.image import Image, pixel_mm
from radpathseg.limits import MAX_PICTURE_PIXELS, MAX_SLIDE_PIXELS, check_size
from radpathseg.progress import Progress, silent
from radpathseg.tissue import is_glass

PIECE_PIXELS = 1536
"""The side of what is decoded at once."""
GLASS_DOWNSAMPLE = 8
OVERVIEW_PIXELS = 2048
OME_UNITS_MM = {"µm": 1e-3, "um": 1e-3, "nm": 1e-6, "mm": 1.0}


def slide_file(path: Path) -> Path | None:
    """The file that OpenSlide opens: `path`, or one of a DICOM slide's files in that folder."""
    files = [p for p in visible(path) if p.is_file()][:1] if path.is_dir() else [path]
    kinds = ((file, openslide.OpenSlide.detect_format(file)) for file in files)
    return next((file for file, kind in kinds if kind and (file == path or kind == "dicom")), None)


class Slide:
    def __init__(self, path: Path, microns_per_pixel: float | None = None) -> None:
        self.path = path
        try:
            self.reader = openslide.OpenSlide(slide_file(path) or path)
        except openslide.OpenSlideError as error:
            raise self._damaged(error) from None
        width, height = self.reader.dimensions
        check_size((width, height), MAX_SLIDE_PIXELS, path)
        size = self._pixel_mm() if microns_per_pixel is None else pixel_mm(microns_per_pixel)
        self.geometry = Geometry.of_picture(height, width, size)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.reader.close()

    def read(self, box: Box) -> Image:
        """A region at full resolution."""
        _, height, width = box_shape(box)
        check_size((width, height), MAX_PICTURE_PIXELS, "The region", "Choose a smaller one")
        pixels = self.pixels((box[1].start, box[2].start), (height, width), 1.0)
        return Image(pixels[None], self.geometry.cropped(box), stem(self.path))

    def overview(self, progress: Progress = silent) -> Image:
        _, height, width = self.geometry.shape_kji
        step = max(height / OVERVIEW_PIXELS, width / OVERVIEW_PIXELS, 1)
        shape = max(round(height / step), 1), max(round(width / step), 1)
        pixels = self.pixels((0, 0), shape, step, progress=progress)
        return Image(pixels[None], self.geometry.resized((1, *shape)), stem(self.path))

    def pixels(
        self,
        corner_ji: tuple[float, float],
        shape: tuple[int, int],
        step: float,
        *,
        skip_glass: bool = False,
        progress: Progress = silent,
    ) -> np.ndarray:
        """RGB pixels that are each `step` of the slide's own wide, from `corner_ji` on."""
        out = np.empty((*shape, 3), np.uint8)
        level = self.reader.get_best_level_for_downsample(step * 1.01)
        coarse = self.reader.get_best_level_for_downsample(step * GLASS_DOWNSAMPLE)
        side = max(int(PIECE_PIXELS * self.reader.level_downsamples[level] / step), 1)
        pieces = [(j, i) for j in range(0, shape[0], side) for i in range(0, shape[1], side)]
        for n, (j, i) in enumerate(pieces):
            progress("Reading the slide", n / len(pieces))
            piece = out[j : j + side, i : i + side]
            place = corner_ji[1] + i * step, corner_ji[0] + j * step
            size = piece.shape[1], piece.shape[0]
            if skip_glass and coarse > level:
                few = ceil(size[0] / GLASS_DOWNSAMPLE), ceil(size[1] / GLASS_DOWNSAMPLE)
                glance = self._piece(place, few, step * GLASS_DOWNSAMPLE, coarse)
                if is_glass(glance):
                    piece[:] = np.median(glance[::4, ::4], axis=(0, 1))
                    continue
            piece[:] = self._piece(place, size, step, level)
        return out

    def _piece(
        self, place_xy: tuple[float, float], size: tuple[int, int], step: float, level: int
    ) -> np.ndarray:
        downsample = self.reader.level_downsamples[level]
        zoom = step / downsample
        rim = 0 if zoom == 1 else ceil(zoom) + 1  # For the filter, so that pieces join unseen.
        x, y = (max(floor(p / downsample) - rim, 0) for p in place_xy)
        left, top = place_xy[0] / downsample - x, place_xy[1] / downsample - y
        window = left, top, left + size[0] * zoom, top + size[1] * zoom
        extent = ceil(window[2]) + rim, ceil(window[3]) + rim
        try:
            region = self.reader.read_region(
                (round(x * downsample), round(y * downsample)), level, extent
            )
        except openslide.OpenSlideError as error:
            raise self._damaged(error) from None
        glass = PIL.Image.new("RGB", extent, "white")
        glass.paste(region, mask=region)
        return np.asarray(glass.resize(size, PIL.Image.Resampling.BILINEAR, window))

    def _pixel_mm(self) -> float | None:
        """OpenSlide turns any TIFF resolution into a scale, a screen's 72 dpi too."""
        about = self.reader.properties
        text = about.get("tiff.ImageDescription", "")
        if ome := re.search(r'\bPhysicalSizeX="([\d.eE+-]+)"', text):
            unit = re.search(r'\bPhysicalSizeXUnit="([^"]+)"', text)
            size = float(ome[1]) * OME_UNITS_MM.get(unit[1] if unit else "um", 1e-3)
        else:
            size = float(about.get(openslide.PROPERTY_NAME_MPP_X, 0)) / 1000
        return specimen_pixel_mm(MM_PER_INCH / size) if size > 0 else None

    def _damaged(self, error: Exception) -> RadPathSegError:
        return RadPathSegError(
            f"{self.path} is cut short, damaged or not a slide ({error}). Copy or export it again."
        )
