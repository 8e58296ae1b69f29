"""Writes NIfTI labels, under the header of the image that they belong to."""

from pathlib import Path
from typing import Any

import nibabel
import numpy as np

from radpathseg.errors import RadPathSegError
from radpathseg.files import ending
from radpathseg.formats.itk import header_geometry
from radpathseg.geometry import Geometry

ENDINGS = (".nii", ".nii.gz")
SPATIAL_FIELDS = (
    "pixdim", "xyzt_units", "qform_code", "sform_code", "quatern_b", "quatern_c", "quatern_d",
    "qoffset_x", "qoffset_y", "qoffset_z", "srow_x", "srow_y", "srow_z",
)  # fmt: skip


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
        and header_geometry(like).same_grid(geometry)
    ):
        source: Any = nibabel.load(like)
        for key in SPATIAL_FIELDS:
            image.header[key] = source.header[key]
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
    image.to_filename(path)
