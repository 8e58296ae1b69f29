"""Draws the scene's slice view and a 3D view with Slicer's own displayable managers."""

import numpy as np
import slicer
import vtk
from vtk.util.numpy_support import vtk_to_numpy

SIZE = 520


def render_views(*, in_3d=True):
    """RGB pixels of the slice view, with the 3D view beside it."""
    logic = slicer.app.applicationLogic()
    red = logic.GetSliceLogics().GetItemAsObject(0)
    mapper, background = vtk.vtkImageMapper(color_window=255, color_level=127.5), vtk.vtkActor2D()
    mapper.SetInputConnection(red.GetImageDataConnection())
    background.SetMapper(mapper)
    background.GetProperty().SetDisplayLocationToBackground()
    factory = slicer.vtkMRMLSliceViewDisplayableManagerFactory
    views = [
        _render(factory, ["SegmentationsDisplayableManager2D"], red.GetSliceNode(), background)
    ]
    if in_3d:
        node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLViewNode")
        node.SetBoxVisible(0)
        node.SetAxisLabelsVisible(0)
        managers = [
            "CameraDisplayableManager",
            "ViewDisplayableManager",
            "SegmentationsDisplayableManager3D",
        ]
        views.append(_render(slicer.vtkMRMLThreeDViewDisplayableManagerFactory, managers, node))
        slicer.mrmlScene.RemoveNode(node)
    return np.hstack(views)


def _render(factory_class, managers, node, background=None):
    renderer, window, interactor = (
        vtk.vtkRenderer(),
        vtk.vtkRenderWindow(),
        vtk.vtkRenderWindowInteractor(),
    )
    window.SetOffScreenRendering(1)
    window.SetSize(SIZE, SIZE)
    window.SetMultiSamples(0)
    window.AddRenderer(renderer)
    interactor.SetRenderWindow(window)
    factory = factory_class.GetInstance()
    factory.SetMRMLApplicationLogic(slicer.app.applicationLogic())
    for name in managers:
        if not factory.IsDisplayableManagerRegistered(f"vtkMRML{name}"):
            factory.RegisterDisplayableManager(f"vtkMRML{name}")
    if background:
        renderer.AddViewProp(background)
    group = slicer.vtkMRMLDisplayableManagerGroup()
    group.Initialize(factory, renderer)
    group.SetMRMLDisplayableNode(node)
    if not background:
        renderer.ResetCamera()
        renderer.GetActiveCamera().Zoom(1.3)
    window.Render()
    grabber = vtk.vtkWindowToImageFilter(input=window, read_front_buffer=False)
    grabber.Update()
    pixels = vtk_to_numpy(grabber.GetOutput().GetPointData().GetScalars()).reshape(SIZE, SIZE, 3)
    group.SetMRMLDisplayableNode(None)
    return pixels[::-1].copy()
