"""Small things that all scene logic needs."""

from collections.abc import Callable
from typing import Any

import numpy as np
import slicer
import vtk

from radpathseg.errors import RadPathSegError

Node = Any


def add_node(class_name: str, name: str) -> Node:
    scene = slicer.mrmlScene
    return scene.AddNewNodeByClass(class_name, scene.GenerateUniqueName(name))


def in_scene(node: Node) -> bool:
    return node is not None and bool(slicer.mrmlScene.IsNodePresent(node))


def remove_node(node: Node) -> None:
    """With its display and storage nodes, which a scene without the application would keep."""
    if not in_scene(node):
        return
    roles = ("display", "storage")
    helpers = [
        node.GetNthNodeReference(r, n)
        for r in roles
        for n in range(node.GetNumberOfNodeReferences(r))
    ]
    for each in (node, *helpers):
        if in_scene(each):
            slicer.mrmlScene.RemoveNode(each)


def matrix_between(source: Node, target: Node) -> np.ndarray:
    """From one node's own coordinates to another's, through their parent transforms."""
    parents = [node.GetParentTransformNode() if node else None for node in (source, target)]
    matrix = vtk.vtkMatrix4x4()
    if parents[0] is not parents[1]:
        if not all(parent.IsTransformToWorldLinear() for parent in parents if parent):
            raise RadPathSegError(
                f"'{source.GetName()}' and the image lie under different transforms that bend "
                "space. Harden the transforms in the Data module."
            )
        slicer.vtkMRMLTransformNode.GetMatrixTransformBetweenNodes(*parents, matrix)
    return slicer.util.arrayFromVTKMatrix(matrix)


def to_world(node: Node, point: np.ndarray) -> list[float]:
    world = [0.0, 0.0, 0.0]
    node.TransformPointToWorld([float(n) for n in point], world)
    return world


def from_world(node: Node, point: list[float]) -> np.ndarray:
    own = [0.0, 0.0, 0.0]
    node.TransformPointFromWorld(point, own)
    return np.array(own)


def watch_time(*objects: Any) -> Callable[[], bool]:
    """Returns a test of whether one of these VTK objects has been modified since."""
    times = [each.GetMTime() for each in objects]
    return lambda: [each.GetMTime() for each in objects] != times
