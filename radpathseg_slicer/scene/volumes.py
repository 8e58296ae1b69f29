"""Volume nodes, sequences of them, and ROI boxes."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import slicer
import vtk
from vtk.util.numpy_support import create_vtk_array, get_vtk_array_type, vtk_to_numpy

from radpathseg.errors import RadPathSegError
from radpathseg.geometry import Geometry
from radpathseg.image import Image, thinned
from radpathseg_slicer.scene.nodes import Node, add_node, matrix_between, remove_node, watch_time
from radpathseg_slicer.scene.settings import read_attribute, write_attribute

MAX_AUTO_WINDOW_VOXELS = 2**24
"""Slicer's own choice of a window reads every voxel, which stalls it for a larger image."""
UNCLAIMED = "RadPathSeg.Unclaimed"


def image_of(volume: Node, frame_of: Node = None) -> Image:
    """A view of the node's voxels, in its own coordinates or in those of another node."""
    data = volume.GetImageData()
    if data is None or data.GetPointData().GetScalars() is None:
        raise RadPathSegError(f"'{volume.GetName()}' has no voxels. Choose another input.")
    array = slicer.util.arrayFromVolume(volume)
    matrix = vtk.vtkMatrix4x4()
    volume.GetIJKToRASMatrix(matrix)
    ijk_to_ras = slicer.util.arrayFromVTKMatrix(matrix)
    if frame_of is not None:
        ijk_to_ras = matrix_between(volume, frame_of) @ ijk_to_ras
    start = data.GetExtent()[4::-2]
    geometry = Geometry(array.shape[:3], ijk_to_ras)
    geometry = geometry.cropped(
        tuple(slice(s, s + n) for s, n in zip(start, array.shape, strict=False))
    )
    return Image(array, geometry, volume.GetName(), read_attribute(volume, "Modality", ""))


def watch_voxels(volumes: Sequence[Node]) -> Callable[[], bool]:
    """Returns a test of whether views taken now have been written to since."""
    return watch_time(*(volume.GetImageData().GetPointData().GetScalars() for volume in volumes))


def allocate_voxels(count: int, dtype: np.dtype) -> np.ndarray:
    """Memory of VTK's own, which `add_volume` takes over without copying it."""
    if dtype in (bool, np.float16):
        return np.empty(count, dtype)
    scalars = create_vtk_array(get_vtk_array_type(dtype))
    scalars.SetName(UNCLAIMED)
    if not scalars.SetNumberOfValues(count):
        raise MemoryError
    return vtk_to_numpy(scalars)


def add_volume(image: Image, name: str = "") -> Node:
    kind = "vtkMRMLVectorVolumeNode" if image.array.ndim == 4 else "vtkMRMLScalarVolumeNode"
    node = add_node(kind, name or image.name or "Image")
    node.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(image.geometry.ijk_to_ras))
    array = image.array.view(np.uint8) if image.array.dtype == bool else image.array
    if array.ndim == 3 and array.size > MAX_AUTO_WINDOW_VOXELS:
        node.CreateDefaultDisplayNodes()
        node.GetDisplayNode().AutoWindowLevelOff()
        window = np.nanpercentile(thinned(array), (0.1, 99.9))
        node.GetDisplayNode().SetWindowLevelMinMax(*window.tolist())
    if scalars := _unclaimed_scalars(array):
        scalars.SetName("ImageScalars")
        scalars.SetNumberOfComponents(len(image.channels))
        data = vtk.vtkImageData()
        data.SetDimensions(array.shape[2::-1])
        data.GetPointData().SetScalars(scalars)
        node.SetAndObserveImageData(data)
    else:
        slicer.util.updateVolumeFromArray(node, array)
    node.CreateDefaultDisplayNodes()
    if image.modality:
        write_attribute(node, "Modality", image.modality)
    return node


def browser_of(volume: Node) -> Node:
    """The sequence browser that shows its frames in this node, if there is one."""
    return (
        slicer.modules.sequences.logic().GetFirstBrowserNodeForProxyNode(volume) if volume else None
    )


def cine_of(volume: Node) -> Image:
    sequence = browser_of(volume).GetSequenceNode(volume)
    frames = [image_of(sequence.GetNthDataNode(n)) for n in range(sequence.GetNumberOfDataNodes())]
    if any(f.array.ndim > 3 or not f.geometry.same_grid(frames[0].geometry) for f in frames):
        raise RadPathSegError(
            f"The frames of '{sequence.GetName()}' are not on one grid. Switch off All frames."
        )
    array = np.moveaxis(np.stack([frame.array for frame in frames]), 0, -1)
    return replace(frames[0], array=array, name=sequence.GetName())


def add_cine(image: Image) -> Node:
    """Returns the volume node that shows the current frame."""
    sequence = add_node("vtkMRMLSequenceNode", image.name)
    sequence.SetIndexName("frame")
    sequence.SetIndexUnit("")
    for n, array in enumerate(image.channels, start=1):
        frame = add_volume(replace(image, array=array))
        sequence.SetDataNodeAtValue(frame, str(n))
        remove_node(frame)
    browser = add_node("vtkMRMLSequenceBrowserNode", f"{image.name} browser")
    browser.SetAndObserveMasterSequenceNodeID(sequence.GetID())
    slicer.modules.sequences.logic().UpdateProxyNodesFromSequences(browser)
    return browser.GetProxyNode(sequence)


def roi_of(box: Node, volume: Node) -> Geometry:
    """The box as one voxel, in the volume's coordinates. Over a picture it has no depth limit."""
    size = np.array(box.GetSize())
    geometry = image_of(volume).geometry
    if geometry.shape_kji[0] == 1:
        size = np.where(size > 0, size, 1)
    if not size.all():
        raise RadPathSegError(
            f"The ROI '{box.GetName()}' has no size. Drag its handles, or choose none."
        )
    own = slicer.util.arrayFromVTKMatrix(box.GetObjectToNodeMatrix()) @ np.diag([*size, 1])
    matrix = matrix_between(box, volume) @ own
    if geometry.shape_kji[0] == 1:
        normal = geometry.steps_kji[0]
        depth = int(
            np.abs(normal @ (matrix[:3, :3] / np.linalg.norm(matrix[:3, :3], axis=0))).argmax()
        )
        matrix[:3, depth] = normal
        matrix[:3, 3] = geometry.to_ras(geometry.to_kji(matrix[:3, 3]) * (0, 1, 1))
    return Geometry((1, 1, 1), matrix)


def _unclaimed_scalars(array: np.ndarray) -> Any:
    """What `allocate_voxels` made, if the array is the whole of it."""
    owner: Any = array
    while isinstance(owner, np.ndarray | memoryview):
        owner = owner.obj if isinstance(owner, memoryview) else owner.base
    if not isinstance(owner, vtk.vtkDataArray) or owner.GetName() != UNCLAIMED:
        return None
    whole = vtk_to_numpy(owner)
    fits = (array.size, array.dtype) == (whole.size, whole.dtype)
    return owner if fits and array.flags.c_contiguous else None
