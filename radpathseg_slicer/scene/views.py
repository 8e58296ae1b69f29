"""What the slice views show, and placing points in them."""

from collections.abc import Sequence

import slicer

from radpathseg_slicer.scene.nodes import Node, add_node

UNCERTAINTY_SHOWN = (25, 100)


def _all(class_name: str) -> list[Node]:
    return list(slicer.mrmlScene.GetNodesByClass(class_name))


def show_background(volume: Node) -> None:
    for composite in _all("vtkMRMLSliceCompositeNode"):
        composite.SetBackgroundVolumeID(volume.GetID())


def show_uncertainty(volume: Node, *, visible: bool) -> None:
    display, (low, high) = volume.GetDisplayNode(), UNCERTAINTY_SHOWN
    display.SetAndObserveColorNodeID("vtkMRMLColorTableNodeWarm1")
    display.AutoWindowLevelOff()
    display.SetWindowLevelMinMax(0, high)
    display.SetThreshold(low, 255)
    display.ApplyThresholdOn()
    for composite in _all("vtkMRMLSliceCompositeNode"):
        if visible:
            composite.SetForegroundVolumeID(volume.GetID())
            composite.SetForegroundOpacity(0.7)
        elif composite.GetForegroundVolumeID() == volume.GetID():
            composite.SetForegroundVolumeID(None)


def jump_to(world: Sequence[float]) -> None:
    for view in _all("vtkMRMLSliceNode"):
        view.JumpSliceByCentering(*world)


def start_placing(class_name: str, name: str) -> Node:
    """The user's next clicks in a view place the points of a new markup."""
    markup = add_node(class_name, name)
    markup.CreateDefaultDisplayNodes()
    selection = slicer.mrmlScene.GetNodeByID("vtkMRMLSelectionNodeSingleton")
    selection.SetReferenceActivePlaceNodeClassName(class_name)
    selection.SetActivePlaceNodeID(markup.GetID())
    interaction = slicer.mrmlScene.GetNodeByID("vtkMRMLInteractionNodeSingleton")
    interaction.SetPlaceModePersistence(0)
    interaction.SetCurrentInteractionMode(interaction.Place)
    return markup


def placed_points(markup: Node) -> list[list[float]]:
    """In world coordinates, without the point that only follows the mouse."""
    numbers = range(markup.GetNumberOfControlPoints())
    defined = (
        n for n in numbers if markup.GetNthControlPointPositionStatus(n) == markup.PositionDefined
    )
    return [list(markup.GetNthControlPointPositionWorld(n)) for n in defined]
