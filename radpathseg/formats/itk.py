"""NIfTI, NRRD and MetaImage files, read as Slicer reads them: through ITK."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from radpathseg.errors import RadPathSegError
from radpathseg.files import ending, stem
from radpathseg.geometry import Geometry
from radpathseg.image import Image
from radpathseg.limits import MAX_VOXELS, check_size

READERS = {
    ".nii": "NiftiImageIO",
    ".nii.gz": "NiftiImageIO",
    ".nrrd": "NrrdImageIO",
    ".nhdr": "NrrdImageIO",
    ".seg.nrrd": "NrrdImageIO",
    ".mha": "MetaImageIO",
    ".mhd": "MetaImageIO",
}
LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])

sitk.ProcessObject.SetGlobalWarningDisplay(False)


def read_itk(path: Path) -> tuple[Image, dict[str, str]]:
    """The image and its header's fields. A fourth dimension becomes the channels."""
    reader = _reader(path)
    try:
        reader.ReadImageInformation()
        check_size((*reader.GetSize(), reader.GetNumberOfComponents()), MAX_VOXELS, path)
        image = reader.Execute()
    except RuntimeError as error:
        raise RadPathSegError(_explained(path, str(error))) from None
    fields = {key: image.GetMetaData(key) for key in image.GetMetaDataKeys()}
    return replace(from_itk(image, stem(path)), files=(path,)), fields


def from_itk(image: sitk.Image, name: str = "") -> Image:
    dimensions = image.GetDimension()
    array = np.asarray(_Buffer(image))
    if dimensions == 2:
        array = array[None]
    elif dimensions > 3:
        extra = [n for n in (*image.GetSize()[3:], image.GetNumberOfComponentsPerPixel()) if n > 1]
        if len(extra) > 1:
            raise RadPathSegError(f"{name} has five dimensions. Save one volume or cine of it.")
        size = image.GetSize()[2::-1]
        array = (
            array.reshape(*size, -1)
            if image.GetNumberOfComponentsPerPixel() > 1
            else np.moveaxis(array.reshape(-1, *size), 0, -1)
        )
    if array.shape[3:] == (1,):
        array = array[..., 0]
    return Image(array, _geometry(image), name)


def header_geometry(path: Path) -> Geometry:
    reader = _reader(path)
    reader.ReadImageInformation()
    return _geometry(reader)


def _reader(path: Path) -> sitk.ImageFileReader:
    reader = sitk.ImageFileReader()
    reader.SetImageIO(READERS[ending(path)])
    reader.SetFileName(str(path))
    return reader


def _geometry(image: sitk.Image | sitk.ImageFileReader) -> Geometry:
    dimensions = image.GetDimension()
    n = min(dimensions, 3)
    matrix = np.eye(4)
    direction = np.reshape(image.GetDirection(), (dimensions, dimensions))
    matrix[:n, :n] = (direction * image.GetSpacing())[:n, :n]
    matrix[:n, 3] = image.GetOrigin()[:n]
    i, j, k = (*image.GetSize(), 1, 1)[:3]
    return Geometry((k, j, i), LPS_TO_RAS @ matrix)


def to_itk(array: np.ndarray, geometry: Geometry) -> sitk.Image:
    image = sitk.GetImageFromArray(array, isVector=array.ndim == 4)
    matrix = LPS_TO_RAS @ geometry.ijk_to_ras
    spacing = geometry.spacing_mm_kji[::-1]
    image.SetSpacing(spacing)
    image.SetOrigin(matrix[:3, 3].tolist())
    image.SetDirection((matrix[:3, :3] / spacing).ravel().tolist())
    return image


def write_itk(
    path: Path, frames: list[np.ndarray], geometry: Geometry, fields: dict[str, str]
) -> None:
    images = [to_itk(frame, geometry) for frame in frames]
    image = images[0] if len(images) == 1 else sitk.JoinSeries(images)
    for key, value in fields.items():
        image.SetMetaData(key, value)
    try:
        sitk.WriteImage(image, str(path), useCompression=True, compressionLevel=1)
    except RuntimeError as error:
        raise OSError(str(error).strip().splitlines()[-1]) from None


class _Buffer:
    """Lets numpy use an ITK image's memory without a copy, and keeps the image alive."""

    def __init__(self, image: sitk.Image) -> None:
        self.image = image
        self.__array_interface__ = sitk.GetArrayViewFromImage(image).__array_interface__


def _explained(path: Path, error: str) -> str:
    if "orthonormal" in error:
        return (
            f"{path} has skewed axes, which Slicer cannot load from NIfTI either. "
            "Use the DICOM series, or save the image as NRRD."
        )
    detail = re.sub(r"^.*(ERROR|\)): ", "", error.strip().splitlines()[-1]).rstrip(". ")
    return (
        f"{path} is cut short, damaged or not a {ending(path)} file ({detail}). "
        "Copy or export it again."
    )
