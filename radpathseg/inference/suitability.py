"""Refuses, by name, an image that would give a model's believable nonsense."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from radpathseg.channels import as_rgb, channel_order, stacked
from radpathseg.errors import RadPathSegError
from radpathseg.geometry import Geometry
from radpathseg.image import MAX_MICROSCOPE_PIXEL_MM, Image, thinned
from radpathseg.model.description import Channel, Description

MIN_CT_RANGE_HU = 100
FAT_HU = -30
MIN_FAT_SHARE = 0.003
"""Of fat or air. Interpolation gives an MRI a few negative values too."""
AIR_HU = -700


def model_input(images: Sequence[Image], model: Description, notes: list[str]) -> Image:
    """One image with the model's channels in the model's order. Adds to `notes` what it assumed."""
    first = images[0]
    if model.is_2d and not first.geometry.is_flat:
        raise RadPathSegError(
            f"'{first.name}' is a volume ({first.geometry}), and {model.id} segments pictures. "
            "Choose a 3D model."
        )
    if model.preprocessing.normalisation == "rgb":
        if len(images) > 1:
            raise RadPathSegError(f"{model.id} takes one picture. Use batch for several.")
        return _picture(first, model, notes)
    if not model.is_2d and (not first.geometry.calibrated or _is_microscopy(first)):
        raise RadPathSegError(
            f"'{first.name}' is a picture, and {model.id} segments volumes. "
            "Give it NIfTI, NRRD or DICOM, or choose a model for pictures."
        )
    count = sum(len(image.channels) for image in images)
    if count != len(model.channels):
        names = ", ".join(channel.name for channel in model.channels)
        raise RadPathSegError(
            f"{model.id} takes {len(model.channels)} channel(s), and got {count}. "
            f"Give these, in this order: {names}."
        )
    sources = [image for image in images for _ in image.channels]
    voxels = [channel for image in images for channel in image.channels]
    for source, array, channel in zip(sources, voxels, model.channels, strict=True):
        _check_values(source, array, channel, model)
    image = stacked(images)
    if model.preprocessing.normalisation == "nonzero":
        image = _without_background(image, model)
    return image


def in_channel_order(images: Sequence[Image], model: Description, notes: list[str]) -> list[Image]:
    """By their names where those tell the sequences apart, and otherwise as given."""
    order = channel_order([image.name for image in images], model.channels)
    if len(images) < 2 or len(images) != len(model.channels) or order is None:
        return list(images)
    if order != sorted(order):
        notes.append("The sequences were put in the model's order by their names.")
    return [images[n] for n in order]


def _is_microscopy(image: Image) -> bool:
    geometry = image.geometry
    return geometry.is_flat and min(geometry.spacing_mm_kji) <= MAX_MICROSCOPE_PIXEL_MM


def _picture(image: Image, model: Description, notes: list[str]) -> Image:
    image = as_rgb(image)
    sample = thinned(image.array)
    if np.ptp(sample, axis=-1).max() == 0 and np.ptp(sample) > 0:
        raise RadPathSegError(f"'{image.name}' is grey. Give {model.id} a picture in colour.")
    notes += scale_notes(image.geometry, model)
    return image


def scale_notes(geometry: Geometry, model: Description) -> list[str]:
    assumed = model.preprocessing.assumed_pixel_mm
    if geometry.calibrated or not assumed:
        return []
    return [
        f"The picture has no scale: {assumed * 1000:.3g} microns per pixel was assumed, and "
        "sizes are in pixels. State the scale if you know it."
    ]


def _check_values(image: Image, array: np.ndarray, channel: Channel, model: Description) -> None:
    stated, wanted = image.modality, channel.modality
    if stated and wanted in ("CT", "MR") and stated not in (wanted, "OT"):
        raise RadPathSegError(
            f"'{image.name}' is {stated}, and {model.id} takes {wanted}. Choose another model."
        )
    sample = thinned(array).ravel()
    sample = sample[np.isfinite(sample)]
    low, high = (float(sample.min()), float(sample.max())) if sample.size else (0.0, 0.0)
    if low == high and not np.nanmax(array) > np.nanmin(array):
        raise RadPathSegError(f"'{image.name}' is blank. Check that it is the right image.")
    has_fat = np.mean(sample < FAT_HU) > MIN_FAT_SHARE
    if wanted == "CT" and high > AIR_HU and (high - low < MIN_CT_RANGE_HU or not has_fat):
        kind = "a CT that was rescaled" if high - low <= 256 else "an MRI, or a CT with an offset"
        raise RadPathSegError(
            f"'{image.name}' is not in Hounsfield units: its values run from {low:.4g} to "
            f"{high:.4g}, as in {kind}. Give {model.id} the original CT."
        )
    if wanted == "MR" and not stated and np.mean(sample < AIR_HU) > 0.1:
        air = sample[(sample > -1100) & (sample < AIR_HU)]
        tissue = np.mean((sample > -200) & (sample < 200))
        if air.size > 0.05 * sample.size and tissue > 4 * np.mean(
            (sample > AIR_HU) & (sample < -300)
        ):
            raise RadPathSegError(
                f"'{image.name}' has a CT's values, and {model.id} takes MRI. Choose another model."
            )


def _without_background(image: Image, model: Description) -> Image:
    """The model knows the outside by its zeros, which rescaling may have moved."""
    corners = np.nan_to_num(image.array[tuple(image.geometry.corners_kji().astype(int).T)])
    background = np.median(corners, axis=0)
    if background.any() and (corners == background).all():
        image = replace(image, array=image.array - background.astype(np.float32))
    limit = model.preprocessing.max_nonzero_ml
    sample = np.nan_to_num(thinned(image.array))
    share = np.mean(sample != 0, axis=(0, 1, 2)).max()
    filled = (
        share * image.geometry.voxel_count * abs(np.linalg.det(image.geometry.steps_kji)) / 1000
    )
    if limit and (filled > limit or share > 0.9):
        raise RadPathSegError(
            f"'{image.name}' seems to have its skull still: {filled:.0f} ml of it is not zero. "
            f"{model.id} was trained without skulls. Strip all sequences first, for example with "
            "HD-BET or SynthStrip."
        )
    return image
