"""NIfTI files. Their geometry is ITK's, as in Slicer, but their voxels go through nibabel:
ITK fills what a truncated file lacks with zeros, and says nothing.
"""

from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from isal import igzip

from radpathseg.errors import RadPathSegError
from radpathseg.files import ending, stem
from radpathseg.formats.itk import damaged, frames_last, read_header
from radpathseg.geometry import Geometry
from radpathseg.image import Image

ENDINGS = (".nii", ".nii.gz")
GZIP_MAGIC = b"\x1f\x8b"
PIECE = 2**20
SPATIAL_FIELDS = (
    "pixdim", "xyzt_units", "qform_code", "sform_code", "quatern_b", "quatern_c", "quatern_d",
    "qoffset_x", "qoffset_y", "qoffset_z", "srow_x", "srow_y", "srow_z",
)  # fmt: skip


def read_nifti(path: Path) -> tuple[Image, dict[str, str]]:
    """The image and its header's fields. A fourth dimension becomes the channels."""
    geometry, fields = read_header(path)
    with _opened(path) as stream:
        try:
            voxels: Any = nibabel.Nifti1Image.from_stream(stream).dataobj
            stored = np.empty(voxels.shape[::-1], voxels.dtype)
            stream.seek(voxels.offset)
            for piece in np.array_split(stored.ravel().view(np.uint8), stored.nbytes // PIECE + 1):
                if stream.readinto(piece) < piece.size:
                    raise EOFError("it ends before its last voxel")
            stream.read(1)  # Reaching the end checks gzip's checksum.
        except Exception as error:  # The decompressor and nibabel each have their own.
            raise damaged(path, str(error)) from None
    if stored.dtype.names:
        array: np.ndarray = stored.view(np.uint8).reshape(*geometry.shape_kji, -1)
    else:
        array = frames_last(
            stored.astype(stored.dtype.newbyteorder("="), copy=False), geometry, path
        )
    if (voxels.slope, voxels.inter) != (1, 0):
        array = array * np.float32(voxels.slope)
        array += voxels.inter
    return Image(array, geometry, stem(path), files=(path,)), fields


def write_nifti(
    path: Path, frames: list[np.ndarray], geometry: Geometry, description: str, like: Path | None
) -> None:
    """A header can state its geometry in three ways that disagree, and programs differ in which
    they believe. A copy of the image's own puts the labels on the image in every one of them.
    """
    array = frames[0].T if len(frames) == 1 else np.stack(frames).T
    image: Any = nibabel.Nifti1Image(array, None)
    if (
        like
        and ending(like) in ENDINGS
        and like.exists()
        and read_header(like)[0].same_grid(geometry)
    ):
        with _opened(like) as stream:
            source: Any = nibabel.Nifti1Header.from_fileobj(stream)
        for key in SPATIAL_FIELDS:
            image.header[key] = source[key]
    else:
        directions = geometry.steps_kji / np.array(geometry.spacing_mm_kji)[:, None]
        if np.abs(directions @ directions.T - np.eye(3)).max() > 1e-3:
            raise RadPathSegError(
                "The image is sheared, as by a tilted gantry, and Slicer cannot read that from "
                "NIfTI. Write .seg.nrrd, .nrrd or .dcm."
            )
        image.header.set_qform(geometry.ijk_to_ras, code=1)
        image.header.set_sform(geometry.ijk_to_ras, code=1)
        image.header.set_xyzt_units("mm")
    image.header["descrip"] = description.encode("ascii", "replace")[:79]
    with igzip.open(path, "wb", 1) if ending(path) == ".nii.gz" else path.open("wb") as file:
        image.to_stream(file)


def _opened(path: Path) -> Any:
    """By its content: a browser often unpacks a download and keeps its name."""
    with path.open("rb") as file:
        packed = file.read(2) == GZIP_MAGIC
    return igzip.open(path) if packed else path.open("rb")
