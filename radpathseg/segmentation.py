"""Labelled voxels: as one array of values, or as one cropped mask for each structure."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from radpathseg.errors import RadPathSegError
from radpathseg.geometry import (
    Box,
    Geometry,
    bounding_box,
    box_shape,
    intersection,
    relative,
    union,
)
from radpathseg.labels import MAX_LABEL_VALUE, Label, Region

NOWHERE: Box = (slice(0, 0),) * 3
FEW_VALUES = 15
"""Up to this label value, boxes are found from one bit for each value."""


@dataclass(frozen=True, eq=False)
class Mask:
    """A set of voxels, stored within its bounding box."""

    box: Box
    inside: np.ndarray

    @classmethod
    def empty(cls) -> "Mask":
        return cls(NOWHERE, np.zeros((0, 0, 0), bool))

    @classmethod
    def of(cls, inside: np.ndarray, start_kji: Sequence[int] = (0, 0, 0)) -> "Mask":
        """Crop a boolean array whose first voxel has the index `start_kji`."""
        box = bounding_box(inside)
        if box is None:
            return cls.empty()
        moved = tuple(slice(s.start + n, s.stop + n) for s, n in zip(box, start_kji, strict=True))
        return cls(moved, np.ascontiguousarray(inside[box]))

    @classmethod
    def joined(cls, masks: Iterable["Mask"]) -> "Mask":
        parts = [mask for mask in masks if mask]
        if len(parts) < 2:
            return parts[0] if parts else cls.empty()
        box = union(*(part.box for part in parts))
        inside = np.zeros(box_shape(box), bool)
        for part in parts:
            inside[relative(part.box, box)] |= part.inside
        return cls(box, inside)

    def __bool__(self) -> bool:
        return self.inside.size > 0

    @property
    def start_kji(self) -> tuple[int, ...]:
        return tuple(s.start for s in self.box)

    @property
    def count(self) -> int:
        return int(np.count_nonzero(self.inside))

    def within(self, box: Box) -> np.ndarray:
        """The mask as an array that covers `box`."""
        out = np.zeros(box_shape(box), bool)
        if shared := intersection(box, self.box):
            out[relative(shared, box)] = self.inside[relative(shared, self.box)]
        return out

    def overlaps(self, other: "Mask") -> bool:
        box = intersection(self.box, other.box)
        if box is None:
            return False
        own, others = (mask.inside[relative(box, mask.box)] for mask in (self, other))
        return any((a & b).any() for a, b in zip(own, others, strict=True))

    def without(self, other: "Mask") -> "Mask":
        box = intersection(self.box, other.box)
        if box is None or not self.overlaps(other):
            return self
        own, taken = relative(box, self.box), other.inside[relative(box, other.box)]
        inside = self.inside.copy()
        np.greater(inside[own], taken, out=inside[own])
        return Mask.of(inside, self.start_kji)

    def shared(self, other: "Mask") -> "Mask":
        box = intersection(self.box, other.box)
        if box is None:
            return Mask.empty()
        return Mask.of(self.within(box) & other.within(box), [s.start for s in box])


@dataclass(frozen=True, eq=False)
class Segment:
    label: Label
    mask: Mask


@dataclass(frozen=True, eq=False)
class Segmentation:
    """`array` is (k, j, i) and holds a label's value, or 0, in each voxel."""

    array: np.ndarray
    geometry: Geometry
    labels: tuple[Label, ...] = ()
    """What the values mean. A value that is not listed is an unnamed label."""
    regions: tuple[Region, ...] = ()
    objects: bool = False
    """Each connected piece is an object of its own, such as a gland."""
    source: str = ""
    """The id of the model that made it."""

    def __post_init__(self) -> None:
        if self.array.shape != self.geometry.shape_kji:
            raise RadPathSegError(
                f"The labels have the shape {self.array.shape}, not {self.geometry.shape_kji}. "
                "Give a label map with one value in each voxel."
            )
        object.__setattr__(self, "array", as_label_values(self.array))

    @classmethod
    def of(cls, segments: Sequence[Segment], geometry: Geometry) -> "Segmentation":
        """Join segments into one array, which cannot hold overlaps."""
        largest = max((s.label.value for s in segments), default=0)
        array = np.zeros(geometry.shape_kji, np.min_scalar_type(largest))
        for segment in segments:
            if box := intersection(segment.mask.box, geometry.whole):
                inside = segment.mask.within(box)
                if taken := array[box][inside].max(initial=0):
                    other = next(s for s in segments if s.label.value == taken)
                    raise RadPathSegError(
                        f"The segments '{segment.label.name}' and '{other.label.name}' overlap, "
                        "and a voxel can have only one label here. Subtract one from the other."
                    )
                array[box][inside] = segment.label.value
        return cls(array, geometry, tuple(s.label for s in segments))

    def segments(self) -> list[Segment]:
        """Every listed label, empty or not, and every other value that occurs."""
        known = {label.value: label for label in self.labels}
        boxes = label_boxes(self.array)
        return [
            Segment(
                known.get(value) or Label.unnamed(value),
                Mask(boxes[value], self.array[boxes[value]] == value)
                if value in boxes
                else Mask.empty(),
            )
            for value in sorted({*known, *boxes})
        ]


def as_label_values(array: np.ndarray) -> np.ndarray:
    """The array in the smallest unsigned type that holds it."""
    if array.dtype == np.uint8:
        return array
    array = np.nan_to_num(array) if array.dtype.kind == "f" else array
    low, high = array.min(), array.max()
    if 0 <= low <= high <= MAX_LABEL_VALUE:
        whole = array.dtype.kind != "f"
        values = (array if whole else np.rint(array)).astype(np.min_scalar_type(round(float(high))))
        if whole or all(
            np.allclose(a, b, rtol=0, atol=1e-3) for a, b in zip(array, values, strict=True)
        ):
            return values
    raise RadPathSegError(
        f"The labels are not all whole numbers from 0 to {MAX_LABEL_VALUE} (they run from "
        f"{low:g} to {high:g}). Give a label map, and resample one by nearest neighbour only."
    )


def label_boxes(array: np.ndarray) -> dict[int, Box]:
    """The bounding box of each value but 0."""
    outer = bounding_box(array)
    if outer is None:
        return {}
    inner = array[outer]
    largest = int(inner.max())
    boxes: list[Box | None]
    if largest > FEW_VALUES:
        from scipy import ndimage

        boxes = ndimage.find_objects(inner)
    else:  # Several times as quick as find_objects on a CT.
        slices, plane = np.zeros(len(inner), np.uint16), np.zeros(inner.shape[1:], np.uint16)
        for k, values in enumerate(inner):
            bits = np.left_shift(1, values, dtype=np.uint16, casting="unsafe")
            slices[k] = np.bitwise_or.reduce(bits, axis=None)
            plane |= bits
        profiles = slices, np.bitwise_or.reduce(plane, 1), np.bitwise_or.reduce(plane, 0)
        hits = ([np.flatnonzero(p >> v & 1) for p in profiles] for v in range(1, largest + 1))
        boxes = [
            tuple(slice(int(h[0]), int(h[-1]) + 1) for h in axes) if axes[0].size else None
            for axes in hits
        ]
    return {
        value: tuple(
            slice(s.start + o.start, s.stop + o.start) for s, o in zip(box, outer, strict=True)
        )
        for value, box in enumerate(boxes, start=1)
        if box
    }
