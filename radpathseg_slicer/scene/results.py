"""Puts a model's result into a segmentation node, without touching the user's work."""

from collections.abc import Sequence

import slicer

from radpathseg.geometry import Geometry
from radpathseg.segmentation import Mask, Segment
from radpathseg.steps import Work, at_once
from radpathseg_slicer.scene import segments
from radpathseg_slicer.scene.nodes import Node, add_node, remove_node
from radpathseg_slicer.scene.segments import MODELS, Held
from radpathseg_slicer.scene.volumes import browser_of


def source_of(node: Node) -> Node:
    return node.GetNodeReference(node.GetReferenceImageGeometryReferenceRole())


def segmentations_of(volumes: Sequence[Node]) -> list[Node]:
    """Those that the user can see and edit."""
    nodes = slicer.mrmlScene.GetNodesByClass("vtkMRMLSegmentationNode")
    return [
        n for n in nodes if not n.GetHideFromEditors() and any(source_of(n) is v for v in volumes)
    ]


def new_segmentation(volume: Node, name: str) -> Node:
    node = add_node("vtkMRMLSegmentationNode", name)
    node.CreateDefaultDisplayNodes()
    link_to_volume(node, volume)
    return node


def link_to_volume(node: Node, volume: Node) -> None:
    node.SetAndObserveTransformNodeID(volume.GetTransformNodeID())
    node.SetReferenceImageGeometryParameterFromVolumeNode(volume)
    node.SetNodeReferenceID(node.GetReferenceImageGeometryReferenceRole(), volume.GetID())


def fill(node: Node, found: Sequence[Segment], volume: Node, geometry: Geometry) -> None:
    """For a new segmentation."""
    at_once(applying_result(node, [], found, volume, geometry))


def applying_result(
    node: Node,
    held: Sequence[Held],
    found: Sequence[Segment],
    volume: Node,
    geometry: Geometry,
    *,
    within: Mask | None = None,
    replace_edited: bool = False,
) -> Work[list[str] | None]:
    """Returns the names of the segments that were kept because the user had worked on them,
    or None if the user edited the node meanwhile, so that it has to be done again.

    Only segments that a model made for the same label get new voxels, only `within` a region if
    there is one, and never the voxels of a segment that stays.
    """
    targets: dict[str, tuple[Segment, Held | None]] = {}
    kept = []
    for segment in found:
        old = next((h for h in held if h.made_as == segment.label.name), None)
        if old and old.status != MODELS and not replace_edited:
            kept.append(old.segment.label.name)
        else:
            targets[old.id if old else segments.add_segment(node, segment.label)] = segment, old
    staying = Mask.joined(h.segment.mask for h in held if h.id not in targets)
    masks, mixed = {}, set()
    for id, (segment, old) in targets.items():
        masks[id] = segment.mask.without(staying)
        if within is not None and old and (outside := old.segment.mask.without(within)):
            masks[id] = Mask.joined([masks[id], outside])
            mixed |= {id} if old.status != MODELS else set()
    if not (yield from segments.writing_masks(node, masks, volume, geometry)):
        return None
    for id, mask in masks.items():
        part = node.GetSegmentation().GetSegment(id)
        part.SetTag(segments.CHECKSUM_TAG, segments.checksum(mask))
        segments.set_status(part, segments.EDITED if id in mixed else MODELS)
    return kept


def add_cine_result(
    volume: Node, frames: Sequence[Sequence[Segment]], geometry: Geometry, name: str
) -> Node:
    """A new sequence that plays with the volume's. Returns the node of the current frame."""
    browser = browser_of(volume)
    images = browser.GetSequenceNode(volume)
    sequence = add_node("vtkMRMLSequenceNode", name)
    sequence.SetIndexName(images.GetIndexName())
    sequence.SetIndexUnit(images.GetIndexUnit())
    sequence.SetIndexType(images.GetIndexType())
    for n, found in enumerate(frames):
        frame = new_segmentation(volume, name)
        fill(frame, found, volume, geometry)
        sequence.SetDataNodeAtValue(frame, images.GetNthIndexValue(n))
        remove_node(frame)
    browser.AddSynchronizedSequenceNodeID(sequence.GetID())
    slicer.modules.sequences.logic().UpdateProxyNodesFromSequences(browser)
    shown = browser.GetProxyNode(sequence)
    shown.CreateDefaultDisplayNodes()
    link_to_volume(shown, volume)
    browser.SetSaveChanges(sequence, True)  # Otherwise the next frame discards the user's edits.
    return shown
