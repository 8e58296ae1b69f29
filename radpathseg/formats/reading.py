"""Reads an image or a segmentation from whatever kind of file holds it."""

import re
from dataclasses import replace
from pathlib import Path

from radpathseg.alignment import aligned_mask, place_within
from radpathseg.errors import RadPathSegError
from radpathseg.files import ending
from radpathseg.formats import itk, nifti, pictures, seg_nrrd
from radpathseg.formats.legend import Legend
from radpathseg.geometry import Geometry
from radpathseg.image import Image
from radpathseg.segmentation import Segment, Segmentation

ENDINGS = (*itk.READERS, *pictures.ENDINGS)
SLIDE_ENDINGS = (".svs", ".ndpi", ".scn", ".mrxs", ".bif", ".vms")
TIFF_ENDINGS = (".tif", ".tiff", ".ome.tif", ".ome.tiff")
DICOM_MAGIC = slice(128, 132)
DICOM_FIRST_TAG = rb"\x08\x00[\x00-\x18]\x00"
"""How a file starts that an old archive stored without the preamble."""


def read_image(path: Path, series: str | None = None) -> Image:
    """`series` chooses among several in a DICOM folder, by number, description or UID."""
    _require_present(path)
    if path.is_file() and ending(path) in itk.READERS:
        return _read_volume(path)[0]
    if is_slide(path):
        from radpathseg.formats.slides import Slide

        with Slide(path) as slide:
            return slide.read(slide.geometry.whole)
    if path.is_file() and ending(path) in pictures.ENDINGS:
        return pictures.read_picture(path)
    if path.is_dir() or is_dicom(path):
        from radpathseg.formats.dicom_series import read_series

        return read_series(path, series)
    raise RadPathSegError(
        f"{path} is not a kind of image that we read. Give NIfTI, NRRD, MHA, a DICOM folder, "
        "PNG, JPEG, TIFF, BMP or a slide."
    )


def read_layers(path: Path, reference: Geometry | None = None) -> list[Segmentation]:
    """One layer, or more where segments overlap.

    Slicer may crop a .seg.nrrd to its segments; with `reference` it gets that grid back.
    """
    _require_present(path)
    if ending(path) in itk.READERS:
        image, fields = _read_volume(path)
    elif ending(path) in pictures.ENDINGS:
        image, fields = pictures.read_label_picture(path)
    elif is_dicom(path):
        from radpathseg.formats.dicom_seg import read_dicom_seg

        return read_dicom_seg(path)
    else:
        raise RadPathSegError(
            f"{path} is not a kind of label file that we read. Give .seg.nrrd, NIfTI, NRRD, MHA, "
            "PNG, TIFF, BMP or DICOM SEG."
        )
    legend = Legend.from_header(fields)
    if seg_nrrd.is_segmentation(fields):
        layers = seg_nrrd.read_layers(path, image, fields)
        layers = [replace(legend, labels=layer.labels).applied(layer) for layer in layers]
        return [_uncropped(layer, reference) for layer in layers] if reference else layers
    if image.array.ndim == 4:
        raise RadPathSegError(
            f"{path} has {len(image.channels)} channels or frames. Give a label map with one."
        )
    try:
        return [legend.applied(Segmentation(image.array, image.geometry))]
    except RadPathSegError as error:
        raise RadPathSegError(f"{path}: {error}") from None


def is_dicom(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(DICOM_MAGIC.stop)
    marked = start[DICOM_MAGIC] == b"DICM" or re.match(DICOM_FIRST_TAG, start)
    return bool(marked) or ending(path) in (".dcm", ".ima")


def is_slide(path: Path) -> bool:
    """A scanner's file, a tiled TIFF, or a DICOM whole-slide image or its folder."""
    if path.is_file() and ending(path) in SLIDE_ENDINGS:
        return True
    if path.is_file() and ending(path) in ENDINGS and ending(path) not in TIFF_ENDINGS:
        return False
    from radpathseg.formats.slides import slide_file

    return slide_file(path) is not None


def _read_volume(path: Path) -> tuple[Image, dict[str, str]]:
    return nifti.read_nifti(path) if ending(path) in nifti.ENDINGS else itk.read_itk(path)


def _require_present(path: Path) -> None:
    try:
        if path.is_dir():
            return
        with path.open("rb") as file:
            empty = not file.read(1)
    except FileNotFoundError:
        raise RadPathSegError(f"{path} does not exist. Check the path.") from None
    except OSError as error:
        raise RadPathSegError(
            f"{path} cannot be read: {error.strerror}. Check its permissions."
        ) from None
    if empty:
        raise RadPathSegError(f"{path} is empty. Copy or export it again.")


def _uncropped(layer: Segmentation, reference: Geometry) -> Segmentation:
    if place_within(layer.geometry, reference) is None:
        return layer
    source = replace(layer.geometry, calibrated=True)
    target = replace(reference, calibrated=True)
    moved = [Segment(s.label, aligned_mask(s.mask, source, target)) for s in layer.segments()]
    return replace(layer, array=Segmentation.of(moved, reference).array, geometry=reference)
