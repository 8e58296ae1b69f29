"""Reads and writes a segmentation node's voxels as the engine's masks."""

import zlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import slicer
import vtk
from vtk.util.numpy_support import vtk_to_numpy

from radpathseg.alignment import aligned_mask, place_within
from radpathseg.geometry import Box, Geometry, box_shape, intersection, relative, union
from radpathseg.labels import Label, Terminology
from radpathseg.segmentation import Mask, Segment, label_boxes
from radpathseg.steps import Work, at_once, unless
from radpathseg_slicer.scene.nodes import Node, matrix_between, watch_time

LABELMAP = "Binary labelmap"
SLAB_VOXELS = 2**23
VALUE_TAG, NAME_TAG, CHECKSUM_TAG = (f"RadPathSeg.{key}" for key in ("Value", "Name", "Checksum"))
MODELS, EDITED, APPROVED, FLAGGED = range(4)
"""Slicer's own statuses: not started, in progress, completed and flagged."""
STATUS_NAMES = ("model's", "edited", "approved", "flagged")
Masks = dict[int, tuple[Mask, str]]
"""Each label value's mask, and its checksum."""


@dataclass(frozen=True, eq=False)
class Held:
    """A segment of a node, with its mask on the image's grid."""

    id: str
    segment: Segment
    checksum: str
    status: int
    made_as: str
    """The name of the model's label that it was made for; empty for the user's own."""


class Reader:
    """Reads a node again only where its voxels have changed."""

    def __init__(self) -> None:
        self.layers: dict[Any, Masks] = {}

    def reading(self, node: Node, volume: Node, geometry: Geometry) -> Work[None]:
        """Does the slow part of `read` ahead of it."""
        segmentation, to_volume = node.GetSegmentation(), matrix_between(node, volume)
        parts = map(segmentation.GetSegment, segmentation.GetSegmentIDs())
        for layer in [part.GetRepresentation(LABELMAP) for part in parts]:
            if layer and (key := _key(layer, to_volume, geometry)) not in self.layers:
                found = yield from unless(watch_time(layer), _masks(layer, to_volume, geometry))
                if found is not None:
                    self.layers[key] = found

    def read(
        self, node: Node, volume: Node, geometry: Geometry, *, mark_edits: bool = True
    ) -> list[Held]:
        """A segment whose voxels are no longer the model's is marked as edited."""
        segmentation = node.GetSegmentation()
        if segmentation.GetNumberOfSegments() and not segmentation.ContainsRepresentation(LABELMAP):
            node.CreateBinaryLabelmapRepresentation()
        to_volume = matrix_between(node, volume)
        parts = {id: segmentation.GetSegment(id) for id in segmentation.GetSegmentIDs()}
        layers, held, values = {}, [], _values(parts)
        for id, part in parts.items():
            layer = part.GetRepresentation(LABELMAP)
            key = _key(layer, to_volume, geometry)
            if key not in self.layers:
                self.layers[key] = at_once(_masks(layer, to_volume, geometry))
            layers[key] = self.layers[key]
            mask, digest = layers[key].get(
                part.GetLabelValue(), (Mask.empty(), checksum(Mask.empty()))
            )
            if mark_edits and status_of(part) == MODELS and digest != tag(part, CHECKSUM_TAG):
                set_status(part, EDITED)
            red, green, blue = (round(255 * c) for c in part.GetColor())
            terminology = Terminology.from_slicer(tag(part, "TerminologyEntry"))
            label = Label(values[id], part.GetName() or "", (red, green, blue), terminology)
            held.append(
                Held(id, Segment(label, mask), digest, status_of(part), tag(part, NAME_TAG))
            )
        self.layers = layers
        return held


def stamp(node: Node) -> tuple[Any, ...]:
    """Changes whenever a segment's voxels, name or status do."""
    segmentation = node.GetSegmentation()
    parts = [segmentation.GetNthSegment(n) for n in range(segmentation.GetNumberOfSegments())]
    layers = (part.GetRepresentation(LABELMAP) for part in parts)
    return node, *(part.GetMTime() for part in parts), *(x.GetMTime() for x in layers if x)


def lies_on(node: Node, geometry: Geometry) -> bool:
    """Whether every voxel of the node, in its own coordinates, is one of this grid's."""
    segmentation = node.GetSegmentation()
    if segmentation.GetSourceRepresentationName() != LABELMAP:
        return False
    layers = map(segmentation.GetLayerDataObject, range(segmentation.GetNumberOfLayers()))
    boxes = (place_within(_grid_of(x), geometry) for x in layers if _voxels(x) is not None)
    return all(box and intersection(box, geometry.whole) == box for box in boxes)


def is_untouched(node: Node) -> bool:
    segmentation = node.GetSegmentation()
    parts = map(segmentation.GetSegment, segmentation.GetSegmentIDs())
    return all(status_of(part) == MODELS for part in parts)


def checksum(mask: Mask) -> str:
    return f"{zlib.crc32(np.packbits(mask.inside).data, zlib.crc32(repr(mask.box).encode())):08x}"


def tag(part: Any, name: str) -> str:
    value = vtk.reference("")
    return str(value.get()) if part.GetTag(name, value) else ""


def status_of(part: Any) -> int:
    return slicer.vtkSlicerSegmentationsModuleLogic.GetSegmentStatus(part)


def set_status(part: Any, status: int) -> None:
    slicer.vtkSlicerSegmentationsModuleLogic.SetSegmentStatus(part, status)


def add_segment(node: Node, label: Label) -> str:
    """An empty segment for one of a model's labels."""
    part, segmentation = slicer.vtkSegment(), node.GetSegmentation()
    part.SetName(label.name)
    part.SetColor(*(c / 255 for c in label.color))
    if label.terminology:
        part.SetTag("TerminologyEntry", label.terminology.to_slicer())
    part.SetTag(VALUE_TAG, str(label.value))
    part.SetTag(NAME_TAG, label.name)
    part.SetTag(CHECKSUM_TAG, checksum(Mask.empty()))
    part.AddRepresentation(LABELMAP, slicer.vtkOrientedImageData())
    wanted = f"Segment_{label.value}"
    id = segmentation.GenerateUniqueSegmentID() if segmentation.GetSegment(wanted) else wanted
    segmentation.AddSegment(part, id)
    return id


def writing_masks(
    node: Node, masks: Mapping[str, Mask], volume: Node, geometry: Geometry
) -> Work[bool]:
    """Give segments new voxels, in one new layer. The masks must not overlap each other.

    If the node is edited while the layer is filled, it is left as it is, and this returns False.
    """
    segmentation, before = node.GetSegmentation(), stamp(node)
    present = [mask.box for mask in masks.values() if mask]
    box = union(*present) if present else (slice(0, 1),) * 3
    values = _values({id: segmentation.GetSegment(id) for id in segmentation.GetSegmentIDs()})
    top = max((values[id] for id in masks), default=1)
    layer = slicer.vtkOrientedImageData()
    layer.SetImageToWorldMatrix(
        slicer.util.vtkMatrixFromArray(matrix_between(volume, node) @ geometry.ijk_to_ras)
    )
    layer.SetExtent([n for s in box[::-1] for n in (s.start, s.stop - 1)])
    layer.AllocateScalars(vtk.VTK_UNSIGNED_CHAR if top < 256 else vtk.VTK_UNSIGNED_SHORT, 1)
    array = vtk_to_numpy(layer.GetPointData().GetScalars()).reshape(box_shape(box))
    for plane in array:
        plane[:] = 0
        yield
    for id, mask in masks.items():
        if mask:
            for plane, inside in zip(array[relative(mask.box, box)], mask.inside, strict=True):
                np.copyto(plane, values[id], where=inside, casting="unsafe")
                yield
    staying = yield from _layers_without(segmentation, masks)
    if stamp(node) != before:
        return False

    node.RemoveClosedSurfaceRepresentation()
    for id, rest in staying.items():
        segmentation.GetSegment(id).AddRepresentation(LABELMAP, rest)
    for id in masks:
        part = segmentation.GetSegment(id)
        part.SetLabelValue(values[id])
        part.AddRepresentation(LABELMAP, layer)
    for id in (*staying, *masks):
        segmentation.InvokeEvent(slicer.vtkSegmentation.RepresentationModified, id)
    layer.Modified()
    return True


def _layers_without(segmentation: Any, leaving: Collection[str]) -> Work[dict[str, Any]]:
    """For each segment whose layer others leave, a copy of that layer without their voxels."""
    sharing: dict[Any, dict[str, int]] = {}
    for id in segmentation.GetSegmentIDs():
        part = segmentation.GetSegment(id)
        sharing.setdefault(part.GetRepresentation(LABELMAP), {})[id] = part.GetLabelValue()
    copies: dict[str, Any] = {}
    for old, values in sharing.items():
        gone, voxels = [v for id, v in values.items() if id in leaving], _voxels(old)
        if voxels is None or len(gone) in (0, len(values)):
            continue
        layer = slicer.vtkOrientedImageData()
        layer.CopyStructure(old)
        layer.CopyDirections(old)
        layer.AllocateScalars(old.GetScalarType(), 1)
        array = vtk_to_numpy(layer.GetPointData().GetScalars()).reshape(voxels.shape)
        for plane, out in zip(voxels, array, strict=True):
            np.multiply(plane, np.isin(plane, gone, invert=True), out=out)
            yield
        copies |= {id: layer for id in values if id not in leaving}
    return copies


def _values(parts: Mapping[str, Any]) -> dict[str, int]:
    """A distinct value for each segment: the model's, else its own, else the next free one."""
    values: dict[str, int] = {}
    for wish in (lambda p: int(tag(p, VALUE_TAG) or 0), lambda p: p.GetLabelValue()):
        for id, part in parts.items():
            if id not in values and wish(part) > 0 and wish(part) not in values.values():
                values[id] = wish(part)
    for id in (id for id in parts if id not in values):
        values[id] = max(values.values(), default=0) + 1
    return values


def _voxels(layer: Any) -> np.ndarray | None:
    scalars = layer.GetPointData().GetScalars() if layer else None
    if scalars is None or layer.IsEmpty():
        return None
    return vtk_to_numpy(scalars).reshape(layer.GetDimensions()[::-1])


def _grid_of(layer: Any) -> Geometry:
    matrix, shape = vtk.vtkMatrix4x4(), layer.GetDimensions()[::-1]
    layer.GetImageToWorldMatrix(matrix)
    box = tuple(slice(s, s + n) for s, n in zip(layer.GetExtent()[4::-2], shape, strict=True))
    return Geometry(shape, slicer.util.arrayFromVTKMatrix(matrix)).cropped(box)


def _key(layer: Any, to_volume: np.ndarray, geometry: Geometry) -> Any:
    return layer and (layer.GetMTime(), to_volume.tobytes(), geometry.ijk_to_ras.tobytes())


def _masks(layer: Any, to_volume: np.ndarray, geometry: Geometry) -> Work[Masks]:
    voxels = _voxels(layer)
    if voxels is None:
        return {}
    own = _grid_of(layer)
    own = replace(own, ijk_to_ras=to_volume @ own.ijk_to_ras)
    if voxels.dtype.kind == "f":
        voxels = voxels.astype(np.uint16)
    return (yield from masks_of(voxels, own, geometry))


def masks_of(voxels: np.ndarray, own: Geometry, geometry: Geometry) -> Work[Masks]:
    """The masks lie on `geometry`. All nodes have a place in the scene."""
    own, geometry = (replace(g, calibrated=True) for g in (own, geometry))
    boxes: dict[int, Box] = {}
    depth = max(SLAB_VOXELS // voxels[0].size, 1)
    for start in range(0, len(voxels), depth):
        for value, (slices, *plane) in label_boxes(voxels[start : start + depth]).items():
            box = slice(start + slices.start, start + slices.stop), *plane
            boxes[value] = union(box, boxes.get(value, box))
        yield
    masks = {}
    for value, box in sorted(boxes.items()):
        inside = np.empty(box_shape(box), bool)
        for plane, out in zip(voxels[box], inside, strict=True):
            yield
            np.equal(plane, value, out=out)
        mask = aligned_mask(Mask(box, inside), own, geometry)
        masks[value] = mask, checksum(mask)
    return masks
