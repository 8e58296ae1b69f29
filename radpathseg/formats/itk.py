"""NRRD and MetaImage files and NIfTI headers, read as Slicer reads them: through ITK."""

import os
import re
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from isal import isal_zlib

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
    geometry, fields = read_header(path)
    try:
        image = _reader(path).Execute()
        if READERS[ending(path)] == "MetaImageIO":
            _check_metaimage(path)
    except (RuntimeError, isal_zlib.error) as error:  # type: ignore[misc]
        raise damaged(path, str(error)) from None
    array = np.asarray(_Buffer(image))
    if image.GetNumberOfComponentsPerPixel() > 1:
        array = np.moveaxis(array, -1, 0)
    return Image(frames_last(array, geometry, path), geometry, stem(path), files=(path,)), fields


def read_header(path: Path) -> tuple[Geometry, dict[str, str]]:
    reader = _reader(path)
    try:
        reader.ReadImageInformation()
    except RuntimeError as error:
        raise damaged(path, str(error)) from None
    check_size((*reader.GetSize(), reader.GetNumberOfComponents()), MAX_VOXELS, path)
    return _geometry(reader), {key: reader.GetMetaData(key) for key in reader.GetMetaDataKeys()}


def frames_last(array: np.ndarray, geometry: Geometry, path: Path) -> np.ndarray:
    """From (..., k, j, i) to an image's (k, j, i) or (k, j, i, c)."""
    count = array.size // geometry.voxel_count
    if count not in (1, *array.shape):
        raise RadPathSegError(f"{path} has five dimensions. Save one volume or cine of it.")
    frames = array.reshape(count, *geometry.shape_kji)
    return frames[0] if count == 1 else np.moveaxis(frames, 0, -1)


def _reader(path: Path) -> sitk.ImageFileReader:
    reader = sitk.ImageFileReader()
    reader.SetImageIO(READERS[ending(path)])
    reader.SetFileName(str(path))
    return reader


def _check_metaimage(path: Path) -> None:
    """ITK does not report compressed voxels that fail their checksum."""
    with path.open("rb") as file:
        header = re.match(
            rb"(?s).*CompressedData *= *True.*?ElementDataFile *= *(.*?)\r?\n", file.read(2**16)
        )
    if not header:
        return
    inline, stream = header[1] == b"LOCAL", isal_zlib.decompressobj(isal_zlib.MAX_WBITS + 32)
    with (path if inline else path.parent / os.fsdecode(header[1])).open("rb") as file:
        file.seek(header.end() * inline)
        while piece := file.read(2**16):
            stream.decompress(piece)
    if not stream.eof:
        raise RuntimeError("its compressed voxels do not end")


def _geometry(image: sitk.ImageFileReader) -> Geometry:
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


def damaged(path: Path, error: str) -> RadPathSegError:
    if "orthonormal" in error:
        return RadPathSegError(
            f"{path} has skewed axes, which Slicer cannot load from NIfTI either. "
            "Use the DICOM series, or save the image as NRRD."
        )
    detail = re.sub(r"^.*(ERROR|\)): ", "", error.strip().rpartition("\n")[2]).rstrip(". ")
    return RadPathSegError(
        f"{path} is cut short, damaged or not a {ending(path)} file ({detail}). "
        "Copy or export it again."
    )
