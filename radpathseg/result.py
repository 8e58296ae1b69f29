"""What segmenting one image gives. Free of torch, so that Slicer's process can hold it."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from radpathseg.errors import RadPathSegError
from radpathseg.geometry import Geometry
from radpathseg.image import Image
from radpathseg.metrics.cardiac import cardiac_function, volume_curve
from radpathseg.model.description import Description
from radpathseg.segmentation import Segmentation

if TYPE_CHECKING:
    from radpathseg.outlines import Outline

QUALITIES = ("fast", "best")


@dataclass(frozen=True)
class Options:
    quality: str = "fast"
    roi: Geometry | None = None
    """Only the space that this grid spans is segmented."""
    structures: tuple[int, ...] = ()
    """The values of the labels to keep; empty keeps all."""
    register: bool = False
    """Register the other channels rigidly to the first."""

    def __post_init__(self) -> None:
        if self.quality not in QUALITIES:
            raise RadPathSegError(f"There is no quality '{self.quality}'. Choose fast or best.")


@dataclass(frozen=True)
class Doubt:
    """A box where the model expects many of its own mistakes."""

    centre_ras: tuple[float, float, float]
    side: float
    """In the units of the image's geometry."""
    label: int
    share: float
    """Its share of the case's doubt."""


@dataclass(frozen=True, eq=False)
class Review:
    uncertainty: Image | None = None
    """On the model's grid: 0 where the model is sure, 100 where two classes tie."""
    doubts: tuple[Doubt, ...] = ()
    """The most doubtful first."""
    doubt: float = 0.0
    """The voxels that the model expects to have wrong, as a share of those it labelled."""


class Saveable:
    def save(self, path: str | Path) -> None:
        """Write the format that the ending names. An existing file is never replaced."""
        from radpathseg.formats.writing import AnyResult, save

        save(Path(path), cast(AnyResult, self))


@dataclass(frozen=True, eq=False)
class Result(Saveable):
    """For a volume or a picture."""

    segmentation: Segmentation
    image: Image
    """The input, with its channels in the model's order."""
    model: Description
    review: Review
    notes: tuple[str, ...] = ()
    """What was assumed, and what happened on the way."""
    edited: tuple[int, ...] = ()
    """The values of the labels that a user has changed."""
    corner_xy: tuple[int, int] = (0, 0)
    """Where a region of a slide lies in that slide, in pixels."""

    @property
    def array(self) -> np.ndarray:
        """The label values as (k, j, i), on exactly the input's grid."""
        return self.segmentation.array


@dataclass(frozen=True, eq=False)
class Cine(Saveable):
    """For a volume with several frames in time."""

    frames: tuple[Segmentation, ...]
    image: Image
    model: Description
    notes: tuple[str, ...] = ()

    @property
    def array(self) -> np.ndarray:
        """The label values as (k, j, i, frame)."""
        return np.stack([frame.array for frame in self.frames], axis=-1)

    def curve(self) -> list[dict[str, Any]]:
        """A row for each frame, with each structure's volume."""
        return volume_curve(self.frames)

    def function(self) -> list[dict[str, Any]]:
        """A row for each ventricle: its volumes, stroke volume and ejection fraction."""
        return cardiac_function(self.frames)


@dataclass(frozen=True, eq=False)
class SlideResult(Saveable):
    """For a slide that is too large to hold as one array."""

    outlines: "tuple[Outline, ...]"
    geometry: Geometry
    """The slide's, at full resolution."""
    image: Image
    """An overview."""
    model: Description
    notes: tuple[str, ...] = ()

    def on_overview(self) -> Segmentation:
        from radpathseg.outlines import drawn

        small = self.image.geometry
        array = drawn(
            self.outlines, small.shape_kji, small.shape_kji[2] / self.geometry.shape_kji[2]
        )
        return Segmentation(array, small, self.model.labels, source=self.model.id)
