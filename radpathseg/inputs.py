"""Turns the paths that name one case into its images. Needs no torch."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from radpathseg.channels import channel_order
from radpathseg.errors import RadPathSegError
from radpathseg.files import ending, stem, visible
from radpathseg.formats.reading import ENDINGS, is_slide, read_image
from radpathseg.image import Image
from radpathseg.model.description import Description
from radpathseg.pairing import is_label_name

MAX_WHOLE_PIXELS = 2**25
"""A slide up to this size is read as one picture, and a larger one is streamed."""

Source = str | Path | Image


@dataclass(frozen=True)
class LargeSlide:
    path: Path
    microns_per_pixel: float | None


Inputs = list[Image] | LargeSlide


def read_inputs(
    sources: Sequence[Source],
    model: Description,
    microns_per_pixel: float | None = None,
    series: Sequence[str] = (),
) -> Inputs:
    """`series` chooses from DICOM folders: one for each folder, or each channel of a single one."""
    if not sources:
        raise RadPathSegError("No image was given. Name a file or a DICOM folder.")
    if len(sources) == 1 and not isinstance(sources[0], Image):
        path = Path(sources[0])
        if path.exists() and is_slide(path):
            return _slide(path, model, microns_per_pixel)
        if path.is_dir():
            return [image.with_scale(microns_per_pixel) for image in _folder(path, model, series)]
    choices = iter(series)
    images = (
        source if isinstance(source, Image)
        else read_image(Path(source), next(choices, None) if Path(source).is_dir() else None)
        for source in sources
    )  # fmt: skip
    return [image.with_scale(microns_per_pixel) for image in images]


def kind_of_inputs(inputs: Inputs, model: Description) -> str:
    if isinstance(inputs, LargeSlide):
        return "large slide"
    first = inputs[0]
    if (
        len(inputs) == model.input_count == 1
        and len(first.channels) > 1
        and not (first.is_colour and not first.geometry.calibrated)
    ):
        return "cine"
    return "picture" if first.geometry.shape_kji[0] == 1 else "volume"


def sequence_files(folder: Path, model: Description) -> list[Path] | None:
    """A case's file for each channel, if their names tell which is which."""
    files = [p for p in visible(folder) if ending(p) in ENDINGS and not is_label_name(stem(p))]
    order = channel_order([stem(path) for path in files], model.channels)
    return None if order is None else [files[n] for n in order]


def _slide(path: Path, model: Description, microns_per_pixel: float | None) -> Inputs:
    from radpathseg.formats.slides import Slide

    with Slide(path, microns_per_pixel) as slide:
        if slide.geometry.voxel_count <= MAX_WHOLE_PIXELS:
            return [slide.read(slide.geometry.whole)]
    if model.preprocessing.normalisation != "rgb" or model.preprocessing.resize:
        raise RadPathSegError(
            f"{path} is a slide, which {model.id} cannot segment. Choose another model."
        )
    return LargeSlide(path, microns_per_pixel)


def _folder(path: Path, model: Description, choices: Sequence[str]) -> list[Image]:
    if len(model.channels) > 1 and (files := sequence_files(path, model)):
        return [read_image(file) for file in files]
    from radpathseg.formats import dicom_series as dicom

    found, modality = dicom.find_series(path), model.channels[0].modality
    if len(model.channels) > 1 and not choices:
        volumes = dicom.candidates(found, modality)
        studies = {series.header.get("StudyInstanceUID") for series in volumes}
        if len(studies) == 1 and (
            order := channel_order([s.name for s in volumes], model.channels)
        ):
            return [dicom.assemble(volumes[n]) for n in order]
    wanted: Sequence[str | None] = choices or (None,)
    return [dicom.assemble(dicom.choose(found, path, c, modality)) for c in wanted]
