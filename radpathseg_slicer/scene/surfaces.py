"""Shows the surfaces that the worker built; Slicer's own conversion would stall the window."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import slicer
import vtk
from vtk.util.numpy_support import numpy_to_vtk, numpy_to_vtkIdTypeArray

from radpathseg.steps import Work
from radpathseg.worker.replies import Surface
from radpathseg_slicer.scene.nodes import Node

SURFACE = "Closed surface"


def meshes_of(surfaces: Sequence[Surface | None]) -> Work[list[Any]]:
    meshes = [vtk.vtkPolyData() for _ in surfaces]
    for mesh, surface in zip(meshes, surfaces, strict=True):
        if surface is not None:
            points, triangles = vtk.vtkPoints(), vtk.vtkCellArray()
            points.SetData(numpy_to_vtk(surface.points, deep=True))
            corners = surface.triangles.astype(np.int64, copy=False)
            triangles.SetData(3, numpy_to_vtkIdTypeArray(corners, deep=True))
            mesh.SetPoints(points)
            mesh.SetPolys(triangles)
            mesh.GetPointData().SetNormals(numpy_to_vtk(surface.normals, deep=True))
            yield
    return meshes


def attach_meshes(node: Node, meshes: Mapping[str, Any]) -> None:
    segmentation = node.GetSegmentation()
    for id, mesh in meshes.items():
        segmentation.GetSegment(id).AddRepresentation(SURFACE, mesh)
    segmentation.InvokeEvent(slicer.vtkSegmentation.ContainedRepresentationNamesModified)
    node.GetDisplayNode().SetPreferredDisplayRepresentationName3D(SURFACE)
    node.GetDisplayNode().Modified()
