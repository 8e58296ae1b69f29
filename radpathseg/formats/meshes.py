"""Surfaces as STL or glTF, through VTK."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from vtkmodules.util.numpy_support import numpy_to_vtk
from vtkmodules.vtkCommonDataModel import vtkImageData
from vtkmodules.vtkCommonTransforms import vtkTransform
from vtkmodules.vtkFiltersCore import (
    vtkAppendPolyData,
    vtkFlyingEdges3D,
    vtkPolyDataNormals,
    vtkWindowedSincPolyDataFilter,
)
from vtkmodules.vtkFiltersGeneral import vtkTransformFilter
from vtkmodules.vtkIOExport import vtkGLTFExporter
from vtkmodules.vtkIOGeometry import vtkSTLWriter
from vtkmodules.vtkRenderingCore import vtkActor, vtkPolyDataMapper, vtkRenderer, vtkRenderWindow

from radpathseg.errors import RadPathSegError
from radpathseg.formats.itk import LPS_TO_RAS
from radpathseg.geometry import Geometry
from radpathseg.segmentation import Segment

RAS_TO_GLTF = np.array([[-1e-3, 0, 0, 0], [0, 0, 1e-3, 0], [0, 1e-3, 0, 0], [0, 0, 0, 1]])
"""glTF counts metres, with y up and z forward."""


def write_stl(path: Path, segments: Sequence[Segment], geometry: Geometry) -> None:
    """All segments in one file, in LPS millimetres as Slicer writes them."""
    together = vtkAppendPolyData()
    for segment in _present(segments):
        together.AddInputData(surface_of(segment, LPS_TO_RAS @ geometry.ijk_to_ras))
    writer = vtkSTLWriter()
    writer.SetInputConnection(together.GetOutputPort())
    writer.SetFileTypeToBinary()
    writer.SetHeader("RadPathSeg SPACE=LPS")
    writer.SetFileName(str(path))
    if not writer.Write() or writer.GetErrorCode():
        raise OSError("the surface could not be stored")


def write_gltf(path: Path, segments: Sequence[Segment], geometry: Geometry) -> None:
    """A named, coloured mesh for each segment."""
    renderer, window = vtkRenderer(), vtkRenderWindow()
    window.AddRenderer(renderer)
    present = _present(segments)
    for segment in present:
        mapper, actor = vtkPolyDataMapper(), vtkActor()
        mapper.SetInputData(surface_of(segment, RAS_TO_GLTF @ geometry.ijk_to_ras))
        actor.SetMapper(mapper)
        actor.GetProperty().SetColor(*(c / 255 for c in segment.label.color))
        renderer.AddActor(actor)
    exporter = vtkGLTFExporter()
    exporter.SetRenderWindow(window)
    exporter.InlineDataOn()
    exporter.SaveNormalOn()
    scene = json.loads(exporter.WriteToString())
    for node in (node for node in scene["nodes"] if "mesh" in node):
        node["name"] = scene["meshes"][node["mesh"]]["name"] = present[node["mesh"]].label.name
    path.write_text(json.dumps(scene), encoding="utf-8")


def _present(segments: Sequence[Segment]) -> list[Segment]:
    present = [segment for segment in segments if segment.mask]
    if not present:
        raise RadPathSegError("Nothing was segmented, so there is no surface to write.")
    return present


def surface_of(segment: Segment, ijk_to_space: np.ndarray) -> Any:
    inside = np.pad(segment.mask.inside, 1).view(np.uint8)
    image = vtkImageData()
    image.SetDimensions(*inside.shape[::-1])
    image.SetOrigin(*(n - 1.0 for n in segment.mask.start_kji[::-1]))
    image.GetPointData().SetScalars(numpy_to_vtk(inside.ravel(), deep=True))
    cubes = vtkFlyingEdges3D(compute_normals=False, compute_scalars=False)
    cubes.SetInputData(image)
    cubes.SetValue(0, 0.5)
    transform = vtkTransform()
    transform.SetMatrix(ijk_to_space.ravel().tolist())
    smooth = vtkWindowedSincPolyDataFilter(pass_band=0.05, normalize_coordinates=True)
    normals = vtkPolyDataNormals(
        splitting=False, flip_normals=bool(np.linalg.det(ijk_to_space) < 0)
    )
    cubes >> smooth >> vtkTransformFilter(transform=transform) >> normals
    normals.Update()
    return normals.GetOutput()
