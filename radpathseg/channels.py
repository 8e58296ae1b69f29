"""Turns the images that a user gives into the channels that a model takes."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from radpathseg.alignment import aligned_image
from radpathseg.errors import RadPathSegError
from radpathseg.image import Image
from radpathseg.model.description import Channel

_CONTRAST = r"ce|c|gd|gad\w*|post\w*|contrast|km"
SEQUENCES = {
    "FLAIR": r"flair|t2f\b|dark fluid|tirm",
    "T1 with contrast": rf"t1w?({_CONTRAST})\b|^(?=.*(\bt1|mprage|spgr|bravo)).*\b({_CONTRAST})\b",
    "T1": r"\bt1|mprage|spgr|bravo",
    "T2": r"\bt2",
}
"""How files and scanners name MR sequences. The first match counts."""


def sequence_of(name: str) -> str | None:
    words = re.sub(r"[\W_]+", " ", name.lower())
    words = re.sub(r"\b(pre|no|non|without|w o|wo) (contrast|gd|gad\w*|km|c)\b", "", words)
    if re.search(r"\bt1", words):
        words = words.replace("flair", "")  # A "T1 FLAIR" is weighted by T1.
    return next((s for s, pattern in SEQUENCES.items() if re.search(pattern, words)), None)


def channel_order(names: Sequence[str], channels: Sequence[Channel]) -> list[int] | None:
    """For each channel the index of the name that it goes by, if every one has just one."""
    found = [sequence_of(name) for name in names]
    wanted = [sequence_of(channel.name) for channel in channels]
    if None in wanted or len(set(wanted)) < len(wanted) or any(found.count(w) != 1 for w in wanted):
        return None
    return [found.index(w) for w in wanted]


def stacked(images: Sequence[Image]) -> Image:
    """One image with the channels of all, on the grid of the first."""
    if len(images) == 1:
        return images[0]
    first = images[0]
    channels = [c for image in images for c in aligned_image(image, first.geometry).channels]
    return replace(first, array=np.moveaxis(np.stack(channels), 0, -1))


def as_rgb(image: Image) -> Image:
    """Three channels from 0 to 255. What is transparent becomes white, like glass."""
    array = image.array
    if not image.is_colour:
        raise RadPathSegError(
            f"'{image.name}' is not a colour picture: it has {image.geometry} and "
            f"{len(image.channels)} channel(s). Give this model an RGB picture."
        )
    if array.dtype != np.uint8:
        peak = float(np.nanmax(array[..., :3]))
        white = next((top for top in (1.5, 300, 1023, 4095, 16383) if peak <= top), 65535)
        white = {1.5: 1, 300: 255}.get(white, white)
        array = np.nan_to_num(array * np.float32(255 / white), nan=255).clip(0, 255).round()
    if array.shape[3] == 4:
        opacity = array[..., 3:] / np.float32(255)
        array = (array[..., :3] * opacity + 255 * (1 - opacity)).round()
    return replace(image, array=array.astype(np.uint8, copy=False))


def without_sequence(name: str) -> str:
    """The case's part of a file's name, such as case7 of case7_t1ce."""
    return re.sub(rf"(^|[_ .-])(flair|t2[wf]?|t1[wn]?([_-]?({_CONTRAST}))?)$", "", name, flags=re.I)
