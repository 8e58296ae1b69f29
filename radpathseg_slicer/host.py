"""Every call that only the Slicer application has. slicer-core cannot run these.

Each names the place in Slicer's source that it was checked against.
"""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import qt
import slicer

from radpathseg.errors import RadPathSegError

Node = Any
UNDO_STATES = 10


def python_command() -> list[str]:
    """As `_executePythonModule` in Base/Python/slicer/util.py finds it."""
    python = shutil.which("PythonSlicer")
    if python is None:
        raise RadPathSegError("Slicer's PythonSlicer program is missing. Install Slicer again.")
    return [python]


def node_selector(types: Sequence[str], none_text: str, *, can_add: bool = False) -> Any:
    """Libs/MRML/Widgets/qMRMLNodeComboBox.h"""
    selector = slicer.qMRMLNodeComboBox()
    selector.nodeTypes = list(types)
    selector.showChildNodeTypes = False
    selector.noneEnabled = True
    selector.noneDisplay = none_text
    selector.addEnabled = can_add
    selector.removeEnabled = False
    selector.selectNodeUponCreation = can_add
    selector.setMRMLScene(slicer.mrmlScene)
    return selector


def collapsible(title: str) -> Any:
    """ctkCollapsibleButton, as in Utilities/Templates/Modules/Scripted."""
    import ctk

    section = ctk.ctkCollapsibleButton()
    section.text = title
    return section


class Editor:
    """Modules/Loadable/Segmentations/Widgets/qMRMLSegmentEditorWidget.h, and SegmentEditor.py"""

    def __init__(self, module: str) -> None:
        import qSlicerSegmentationsModuleWidgetsPythonQt as widgets

        self.tag = f"{module}Editor"
        self.widget = widgets.qMRMLSegmentEditorWidget()
        self.widget.maximumNumberOfUndoStates = UNDO_STATES
        self.widget.segmentationNodeSelectorVisible = False
        self.widget.sourceVolumeNodeSelectorVisible = False
        self.widget.switchToSegmentationsButtonVisible = False
        self.widget.setMRMLSegmentEditorNode(self._node())
        self.widget.setMRMLScene(slicer.mrmlScene)

    def show(self, segmentation: Node, volume: Node) -> None:
        if self.widget.mrmlSegmentEditorNode() is not self._node():
            self.widget.setMRMLSegmentEditorNode(self._node())
        if self.widget.segmentationNode() is not segmentation:
            self.widget.setSegmentationNode(segmentation)
        if segmentation and self.widget.sourceVolumeNode() is not volume:
            self.widget.setSourceVolumeNode(volume)

    def select(self, segment_id: str) -> None:
        self.widget.setCurrentSegmentID(segment_id)

    def selected(self) -> str:
        return self.widget.currentSegmentID()

    def save_state(self) -> None:
        self.widget.saveStateForUndo()

    def undo(self) -> None:
        self.widget.undo()

    def enter(self) -> None:
        self.widget.installKeyboardShortcuts()

    def leave(self) -> None:
        self.widget.setActiveEffect(None)
        self.widget.uninstallKeyboardShortcuts()
        self.widget.removeViewObservations()

    def _node(self) -> Node:
        node = slicer.mrmlScene.GetSingletonNode(self.tag, "vtkMRMLSegmentEditorNode")
        if node is None:
            node = slicer.vtkMRMLSegmentEditorNode()
            node.SetSingletonTag(self.tag)
            node = slicer.mrmlScene.AddNode(node)
        return node


def fit_slice_views() -> None:
    """Base/Python/slicer/util.py"""
    slicer.util.resetSliceViews()


def centre_3d_views() -> None:
    """Base/Python/slicer/util.py"""
    slicer.util.resetThreeDViews()


def show_plot(chart: Node) -> None:
    """Modules/Loadable/Plots/Logic/vtkSlicerPlotsLogic.h"""
    slicer.modules.plots.logic().ShowChartInLayout(chart)


def dicom_files(volume: Node) -> list[Path]:
    """Modules/Scripted/DICOMPlugins/DICOMScalarVolumePlugin.py sets the attribute."""
    uids = (volume.GetAttribute("DICOM.instanceUIDs") or "").split()
    files = (slicer.dicomDatabase.fileForInstance(uid) for uid in uids)
    return [Path(file) for file in dict.fromkeys(files) if file]


def pip_install(arguments: Sequence[str], constraints: Path) -> None:
    """Base/Python/slicer/packaging.py. It shows its own progress, and raises CalledProcessError."""
    import slicer.packaging

    slicer.packaging.pip_install(list(arguments), constraints=constraints, requester="RadPathSeg")


def confirm(text: str, details: str = "") -> bool:
    """Base/Python/slicer/util.py"""
    return bool(slicer.util.confirmOkCancelDisplay(text, "RadPathSeg", detailedText=details))


def process_events() -> None:
    slicer.app.processEvents()


def register_sample(name: str, category: str, load: Any) -> None:
    """Modules/Scripted/SampleData/SampleData.py. `load` makes the data; nothing is downloaded."""
    import SampleData

    SampleData.SampleDataLogic.registerCustomSampleDataSource(
        category=category,
        sampleName=name,
        uris=[],
        fileNames=[],
        customDownloader=lambda source: load(),
    )


# PythonQt's dialogs return the text alone, where other bindings return a pair.
def choose_folder(title: str) -> Path | None:
    return _path(qt.QFileDialog.getExistingDirectory(None, title))


def choose_file(title: str) -> Path | None:
    return _path(qt.QFileDialog.getOpenFileName(None, title))


def choose_new_file(title: str, name: str, endings: Sequence[str]) -> Path | None:
    filters = ";;".join(f"{ending} (*{ending})" for ending in endings)
    return _path(qt.QFileDialog.getSaveFileName(None, title, name, filters))


def choose_item(title: str, items: Sequence[str]) -> int | None:
    dialog = qt.QInputDialog()
    dialog.setLabelText(title)
    dialog.setComboBoxItems(list(items))
    return list(items).index(dialog.textValue()) if dialog.exec_() else None


def _path(text: str) -> Path | None:
    return Path(text) if text else None
