"""Overlays and plots."""

import base64
import io
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import PIL.Image

from radpathseg.alignment import aligned_mask, shares_pixels
from radpathseg.image import Image
from radpathseg.inference.orientation import Orientation
from radpathseg.labels import Label
from radpathseg.segmentation import Segment, Segmentation

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SLICE_PIXELS, PICTURE_PIXELS = 320, 900
OPACITY = 0.35
CT_WINDOW = (-160, 240)


def overlay(
    image: Image, segmentation: Segmentation, truth: Segmentation | None = None
) -> PIL.Image.Image:
    """Labels in colour and the truth as a white line, on a picture or on three slices."""
    geometry = segmentation.geometry
    arrays = [image.array if image.is_colour else image.channels[0], segmentation.array]
    if truth is not None and shares_pixels(truth.geometry, geometry):
        arrays.append(truth.array)
    elif truth is not None:
        moved = [
            Segment(s.label, aligned_mask(s.mask, truth.geometry, geometry))
            for s in truth.segments()
        ]
        arrays.append(Segmentation.of(moved, geometry).array)
    turn = Orientation.of(
        geometry, acquired=geometry.is_flat or _has_thick_slices(geometry.spacing_mm_kji)
    )
    # As a radiologist sees it: the front at the top, and the patient's right on the left.
    flips = tuple(axis for axis in (1, 2) if axis not in turn.flips)
    arrays = [np.flip(np.moveaxis(a, turn.order, (0, 1, 2)), flips) for a in arrays]
    filled = np.count_nonzero(arrays[1][:, ::2, ::2], axis=(1, 2)).cumsum()
    if len(filled) == 1:
        chosen, side = [0], PICTURE_PIXELS
    else:
        filled = filled if filled[-1] else np.arange(1, len(filled) + 1)
        chosen, side = (
            np.searchsorted(filled, filled[-1] * np.array([0.15, 0.5, 0.85])).tolist(),
            SLICE_PIXELS,
        )
    extent = np.multiply(arrays[1].shape, turn.in_model_order(geometry.spacing_mm_kji))[:0:-1]
    width, height = np.maximum(extent * side / extent.max(), 1).round().astype(int).tolist()
    colours = np.zeros((max([int(arrays[1][chosen].max()), 0]) + 1, 3))
    known = {label.value: label for label in segmentation.labels}
    for value in range(1, len(colours)):
        colours[value] = (known.get(value) or Label.unnamed(value)).color
    tiles = [_tile([a[k] for a in arrays], (width, height), colours) for k in chosen]
    return PIL.Image.fromarray(np.hstack(tiles))


def new_figure(width: float = 5.5, height: float = 3.2) -> "Figure":
    from matplotlib.figure import Figure

    return Figure((width, height), dpi=100, layout="constrained")


def as_picture(figure: "Figure") -> PIL.Image.Image:
    data = io.BytesIO()
    figure.savefig(data, format="png")
    return PIL.Image.open(data)


def plain(text: str) -> str:
    """Keeps matplotlib from reading a user's text as mathematics."""
    return text.replace("$", r"\$")


def curve_plot(curve: Sequence[dict[str, Any]], labels: Sequence[Label]) -> PIL.Image.Image:
    figure = new_figure()
    axes = figure.subplots()
    frames, *names = curve[0]
    for name, label in zip(names, labels, strict=False):
        colour = np.divide(label.color, 255)
        axes.plot(
            [row[frames] for row in curve],
            [row[name] for row in curve],
            ".-",
            color=colour,
            label=plain(name),
        )
    axes.set(xlabel="frame", ylim=(0, None))
    axes.legend(frameon=False)
    return as_picture(figure)


def dice_plot(scores: dict[str, list[float]]) -> PIL.Image.Image:
    figure = new_figure(7, 1 + 0.35 * len(scores))
    axes = figure.subplots()
    axes.boxplot(
        list(scores.values()),
        orientation="horizontal",
        tick_labels=list(map(plain, scores)),
        showfliers=False,
    )
    for n, values in enumerate(scores.values(), start=1):
        axes.plot(values, np.full(len(values), n), ".", alpha=0.5)
    axes.set(xlabel="Dice of each case")
    axes.invert_yaxis()
    return as_picture(figure)


def data_uri(picture: PIL.Image.Image) -> str:
    data, kind = io.BytesIO(), "png" if picture.format == "PNG" else "jpeg"
    picture.save(data, kind, quality=85)
    return f"data:image/{kind};base64,{base64.b64encode(data.getvalue()).decode()}"


def _has_thick_slices(spacing: tuple[float, ...]) -> bool:
    return max(spacing) > 2 * min(spacing)


def _tile(planes: list[np.ndarray], size: tuple[int, int], colours: np.ndarray) -> np.ndarray:
    pixels, *masks = planes
    if pixels.ndim == 2:
        grey = np.nan_to_num(pixels.astype(np.float32))
        low, high = CT_WINDOW if grey.min() < -500 else np.percentile(grey, (0.5, 99.7))
        pixels = ((grey - low) * 255 / max(high - low, 1e-9)).clip(0, 255).astype(np.uint8)
    picture = PIL.Image.fromarray(np.ascontiguousarray(pixels)).convert("RGB")
    out = np.array(picture.resize(size, PIL.Image.Resampling.BILINEAR))
    rows, columns = (
        ((np.arange(n) + 0.5) * m / n).astype(int)
        for n, m in zip(size[::-1], pixels.shape, strict=False)
    )
    labels, *truth = (mask[np.ix_(rows, columns)] for mask in masks)
    inside = labels > 0
    out[inside] = out[inside] * (1 - OPACITY) + colours[labels[inside]] * OPACITY
    edge = _edges(labels) & inside
    out[edge] = colours[labels[edge]]
    for mask in truth:
        out[_edges(mask) & (mask > 0)] = 255
    return out


def _edges(labels: np.ndarray) -> np.ndarray:
    padded = np.pad(labels, 1, mode="edge")
    neighbours = padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:]
    return np.logical_or.reduce([labels != n for n in neighbours])
