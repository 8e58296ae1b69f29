"""Adds a corrected case to a plain folder that `radpathseg train` reads."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from radpathseg.channels import stacked
from radpathseg.files import visible, whole_file
from radpathseg.formats.itk import write_itk
from radpathseg.formats.writing import write_labels
from radpathseg.image import Image
from radpathseg.segmentation import Segment, Segmentation

PARTIAL_MARK = ".reviewed"
"""A label file named case.reviewed.seg.nrrd speaks only for the segments that it lists."""


def add_to_training_set(folder: Path, images: Sequence[Image], segments: Sequence[Segment]) -> int:
    """Returns how many cases the folder now has.

    A case is named by a hash of its voxels, and only voxels and geometry are written, so no
    name or identifier gets in. The same image again replaces its labels, in one step.
    """
    image = stacked(images)
    labels = Segmentation.of(segments, image.geometry)
    digest = hashlib.sha256(repr(image.array.shape).encode())
    for plane in image.channels[0]:  # As floats, so that the file's type does not matter.
        digest.update(plane.astype(np.float32, order="C").data)
    name = f"case-{digest.hexdigest()[:16]}"
    # The labels come first: until its image is there too, training does not see the case.
    with whole_file(folder / "labels" / f"{name}{PARTIAL_MARK}.seg.nrrd", replace=True) as draft:
        write_labels(draft, [labels])
    with whole_file(folder / "images" / f"{name}.nrrd", replace=True) as draft:
        write_itk(draft, [image.array], image.geometry, {})
    return len(visible(folder / "images"))
