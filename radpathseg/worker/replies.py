"""What tasks return, where the engine's own results would carry more than Slicer needs."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from radpathseg.formats.draft import Draft
from radpathseg.geometry import Geometry
from radpathseg.image import Image
from radpathseg.result import Review
from radpathseg.segmentation import Segment


@dataclass(frozen=True)
class Segmented:
    frames: list[list[Segment]]
    """One list for a volume or picture, and one for each frame of a cine."""
    review: Review = field(default_factory=Review)
    notes: tuple[str, ...] = ()
    table: list[dict[str, Any]] = field(default_factory=list)
    """A slide's objects."""


@dataclass(frozen=True)
class Opened:
    images: list[Image]
    slide: Geometry | None = None
    """Where the image is a slide's overview, the slide's own grid."""
    segmented: Segmented | None = None
    draft: Draft | None = None


@dataclass(frozen=True)
class Surface:
    points: np.ndarray
    normals: np.ndarray
    triangles: np.ndarray


@dataclass(frozen=True)
class Listed:
    """A case of a worklist."""

    name: str
    paths: tuple[Path, ...]
    doubt: float | None = None
    """None until it has been segmented."""
    error: str = ""
