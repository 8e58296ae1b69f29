"""A DICOM series, a cine and slides, made from the test cases."""

from pathlib import Path

import numpy as np
import PIL.Image
import tifffile

from common import cases, clinical_case
from radpathseg.formats.itk import write_itk
from radpathseg.formats.reading import read_image

SLIDE_TILE = 512


def ct_series(data: Path, folder: Path) -> Path:
    from dicom_files import save, slices_of

    (path,), _ = clinical_case(data, "abdomen-ct", folder)
    return save(folder / "series", slices_of(read_image(path)))


def cine(data: Path, folder: Path) -> Path:
    """25 frames, alternating between a patient's diastole and systole."""
    frames = [read_image(inputs[0]) for inputs, _ in cases(data, "cardiac-mri", "test")[:2]]
    path = folder / "cine.nii.gz"
    write_itk(path, [frames[n % 2].array for n in range(25)], frames[0].geometry, {})
    return path


def tiled_slide(data: Path, path: Path, tissue_side: int, slide_side: float) -> Path:
    """GlaS pictures fill a square in a file with no pyramid. The rest is glass."""
    import imagecodecs

    pictures = [
        np.asarray(PIL.Image.open(inputs[0])) for inputs, _ in cases(data, "colon-glands", "test")
    ]
    squares = [p[:SLIDE_TILE, :SLIDE_TILE] for p in pictures if min(p.shape[:2]) >= SLIDE_TILE]
    *tissue, glass = (
        imagecodecs.jpeg8_encode(np.ascontiguousarray(p), 85)
        for p in (*squares, np.full_like(squares[0], 243))
    )
    side, filled = round(slide_side / SLIDE_TILE), tissue_side // SLIDE_TILE
    tiles = (
        tissue[(7 * j + i) % len(tissue)] if max(j, i) < filled else glass
        for j, i in np.ndindex(side, side)
    )
    tifffile.imwrite(
        path, tiles, shape=(side * SLIDE_TILE,) * 2 + (3,), dtype=np.uint8,
        tile=(SLIDE_TILE,) * 2, compression="jpeg", photometric="ycbcr", bigtiff=True,
        resolution=(1e4 / 0.62,) * 2, resolutionunit="CENTIMETER",
    )  # fmt: skip
    return path
