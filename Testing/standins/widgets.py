"""Slicer's and CTK's widgets, with only the members that their headers give to Python."""

import slicer
from PySide6 import QtCore, QtWidgets


def stored(name, kind, default, changed=None):
    def write(self, value):
        self.__dict__["_" + name] = value
        if changed:
            changed(self)

    return QtCore.Property(kind, lambda self: self.__dict__.get("_" + name, default), write)


class CollapsibleButton(QtWidgets.QGroupBox):
    text = stored("text", str, "", lambda self: self.setTitle(self.text))
    collapsed = stored(
        "collapsed", bool, False, lambda self: self.setMaximumHeight(22 if self.collapsed else 9999)
    )


class NodeComboBox(QtWidgets.QComboBox):
    SIGNATURES = ("currentNodeChanged(vtkMRMLNode*)",)
    currentNodeChanged = QtCore.Signal(object)
    nodeTypes = stored("nodeTypes", "QStringList", [])
    noneDisplay = stored("noneDisplay", str, "None")
    showChildNodeTypes = stored("showChildNodeTypes", bool, True)
    noneEnabled = stored("noneEnabled", bool, False)
    addEnabled = stored("addEnabled", bool, True)
    removeEnabled = stored("removeEnabled", bool, True)
    selectNodeUponCreation = stored("selectNodeUponCreation", bool, True)
    node = None

    def setMRMLScene(self, scene):
        self.scene = scene
        self.addItem(self.noneDisplay)

    def currentNode(self):
        return self.node if self.node and self.scene.IsNodePresent(self.node) else None

    def setCurrentNode(self, node):
        listed = node and node.GetClassName() in self.nodeTypes and not node.GetHideFromEditors()
        node = node if listed else None
        if node is not self.node:
            self.node = node
            self.setItemText(0, node.GetName() if node else self.noneDisplay)
            self.currentNodeChanged.emit(node)


class SegmentEditorWidget(QtWidgets.QLabel):
    """Forwards to Slicer's real editor logic, as the real widget does."""

    maximumNumberOfUndoStates = stored("maximumNumberOfUndoStates", int, 5)
    segmentationNodeSelectorVisible = stored("segmentationNodeSelectorVisible", bool, True)
    sourceVolumeNodeSelectorVisible = stored("sourceVolumeNodeSelectorVisible", bool, True)
    switchToSegmentationsButtonVisible = stored("switchToSegmentationsButtonVisible", bool, True)

    def __init__(self):
        super().__init__("(Slicer's Segment Editor is here)")
        self.logic = slicer.vtkSlicerSegmentEditorLogic()
        self.logic.SetMRMLApplicationLogic(slicer.app.applicationLogic())
        self.logic.SetSegmentationHistory(slicer.vtkSegmentationHistory())

    def setMRMLScene(self, scene):
        self.logic.SetMRMLScene(scene)

    def setMRMLSegmentEditorNode(self, node):
        self.logic.SetSegmentEditorNode(node)

    def mrmlSegmentEditorNode(self):
        return self.logic.GetSegmentEditorNode()

    def segmentationNode(self):
        return self.logic.GetSegmentationNode()

    def setSegmentationNode(self, node):
        self.logic.SetSegmentationNode(node)

    def sourceVolumeNode(self):
        return self.logic.GetSourceVolumeNode()

    def setSourceVolumeNode(self, node):
        self.logic.SetSourceVolumeNode(node)

    def currentSegmentID(self):
        return self.logic.GetCurrentSegmentID() or ""

    def setCurrentSegmentID(self, segment_id):
        self.logic.SetCurrentSegmentID(segment_id)

    def saveStateForUndo(self):
        self.logic.SaveStateForUndo()

    def undo(self):
        self.logic.Undo()

    def setActiveEffect(self, effect):
        pass

    def installKeyboardShortcuts(self):
        pass

    uninstallKeyboardShortcuts = removeViewObservations = installKeyboardShortcuts
