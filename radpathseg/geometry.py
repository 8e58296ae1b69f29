"""Where an array's voxels lie in space."""

from dataclasses import dataclass, replace
from math import prod

import numpy as np

from radpathseg.errors import RadPathSegError

Triple = tuple[int, int, int]
Spacing = tuple[float, float, float]
Box = tuple[slice, ...]
"""A slice with both bounds for each of k, j and i."""

GRID_TOLERANCE_VOXELS = 0.02


@dataclass(frozen=True, eq=False)
class Geometry:
    """A grid of voxel centres. A picture is a grid with one slice."""

    shape_kji: Triple
    ijk_to_ras: np.ndarray
    """A 4x4 matrix to millimetres, as in Slicer. It may be oblique or sheared."""
    calibrated: bool = True
    """False where the true scale is unknown, so that lengths are reported in pixels."""

    def __post_init__(self) -> None:
        matrix = np.array(self.ijk_to_ras, dtype=float)
        if len(self.shape_kji) != 3 or min(self.shape_kji) < 1:
            raise RadPathSegError(f"The image has no voxels: its size is {self.shape_kji}.")
        if (
            matrix.shape != (4, 4)
            or not np.isfinite(matrix).all()
            or abs(np.linalg.det(matrix[:3, :3]))
            <= 1e-3 * np.linalg.norm(matrix[:3, :3], axis=0).prod()
        ):
            raise RadPathSegError(
                "The image's spacing or directions are zero, parallel or not numbers. "
                "Correct its header, or export it again."
            )
        matrix.flags.writeable = False
        object.__setattr__(self, "ijk_to_ras", matrix)
        object.__setattr__(self, "shape_kji", tuple(int(n) for n in self.shape_kji))

    @classmethod
    def of_picture(cls, height: int, width: int, pixel_mm: float | None = None) -> "Geometry":
        """The grid that Slicer gives a picture."""
        size = pixel_mm or 1.0
        return cls((1, height, width), np.diag([-size, -size, 1, 1]), pixel_mm is not None)

    @property
    def steps_kji(self) -> np.ndarray:
        """Row n is the step in RAS millimetres along array axis n."""
        return self.ijk_to_ras[:3, 2::-1].T

    @property
    def spacing_mm_kji(self) -> Spacing:
        k, j, i = np.linalg.norm(self.steps_kji, axis=1).tolist()
        return k, j, i

    @property
    def is_flat(self) -> bool:
        return 1 in self.shape_kji

    @property
    def voxel_count(self) -> int:
        return prod(self.shape_kji)

    @property
    def whole(self) -> Box:
        return tuple(slice(0, n) for n in self.shape_kji)

    def to_ras(self, points_kji: np.ndarray) -> np.ndarray:
        return points_kji @ self.steps_kji + self.ijk_to_ras[:3, 3]

    def to_kji(self, points_ras: np.ndarray) -> np.ndarray:
        return (points_ras - self.ijk_to_ras[:3, 3]) @ np.linalg.inv(self.steps_kji)

    def corners_kji(self, margin: float = 0.0) -> np.ndarray:
        """The eight corner voxels' centres, moved outwards by `margin` voxels."""
        unit = np.array(list(np.ndindex(2, 2, 2)))
        return unit * (np.array(self.shape_kji) - 1 + 2 * margin) - margin

    def same_grid(self, other: "Geometry") -> bool:
        corners = self.corners_kji(margin=0.5)
        drift = other.to_kji(self.to_ras(corners)) - corners
        return self.shape_kji == other.shape_kji and np.abs(drift).max() < GRID_TOLERANCE_VOXELS

    def cropped(self, box: Box) -> "Geometry":
        matrix = self.ijk_to_ras.copy()
        matrix[:3, 3] = self.to_ras(np.array([s.start for s in box]))
        return replace(self, shape_kji=box_shape(box), ijk_to_ras=matrix)

    def resized(self, shape_kji: Triple) -> "Geometry":
        """Another number of voxels over the same space."""
        zoom = np.divide(self.shape_kji, shape_kji)
        matrix = self.ijk_to_ras.copy()
        matrix[:3, :3] *= zoom[::-1]
        matrix[:3, 3] = self.to_ras((zoom - 1) / 2)
        return replace(self, shape_kji=shape_kji, ijk_to_ras=matrix)

    def box_around(self, points_ras: np.ndarray) -> Box | None:
        """The voxels whose centres lie within the points' bounds, if there are any."""
        points = self.to_kji(points_ras)
        low = np.maximum(np.ceil(points.min(axis=0) - 1e-6), 0)
        high = np.minimum(np.floor(points.max(axis=0) + 1e-6) + 1, self.shape_kji)
        box = tuple(slice(int(a), int(b)) for a, b in zip(low, high, strict=True))
        return box if (high > low).all() else None

    def __str__(self) -> str:
        size = " x ".join(str(n) for n in self.shape_kji[::-1])
        spacing = " x ".join(f"{n:.4g}" for n in self.spacing_mm_kji[::-1])
        return f"{size} voxels of {spacing} mm" if self.calibrated else f"{size} pixels"


def box_shape(box: Box) -> Triple:
    k, j, i = (s.stop - s.start for s in box)
    return k, j, i


def bounding_box(mask: np.ndarray) -> Box | None:
    """The smallest box that holds every non-zero voxel."""
    slices = np.flatnonzero(mask.any(axis=(1, 2)))
    if not slices.size:
        return None
    plane = np.asarray(mask[slices[0] : slices[-1] + 1].any(axis=0))
    hits = slices, np.flatnonzero(plane.any(axis=1)), np.flatnonzero(plane.any(axis=0))
    return tuple(slice(int(h[0]), int(h[-1]) + 1) for h in hits)


def grown(box: Box, margins: tuple[int, ...], shape: tuple[int, ...]) -> Box:
    return tuple(
        slice(max(s.start - margin, 0), min(s.stop + margin, n))
        for s, margin, n in zip(box, margins, shape, strict=True)
    )


def union(*boxes: Box) -> Box:
    return tuple(
        slice(min(s.start for s in axis), max(s.stop for s in axis))
        for axis in zip(*boxes, strict=True)
    )


def intersection(a: Box, b: Box) -> Box | None:
    box = tuple(
        slice(max(s.start, t.start), min(s.stop, t.stop)) for s, t in zip(a, b, strict=True)
    )
    return box if all(s.stop > s.start for s in box) else None


def relative(box: Box, outer: Box) -> Box:
    """`box` in the indices of an array that covers `outer`."""
    return tuple(
        slice(s.start - o.start, s.stop - o.start) for s, o in zip(box, outer, strict=True)
    )
