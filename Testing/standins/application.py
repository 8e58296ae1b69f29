"""Builds a slicer-core scene with its real logic, and adds what the application would."""

import importlib.util
import os
import sys
import types
from pathlib import Path

import slicer
import vtk
from PySide6 import QtWidgets

from standins import pythonqt, widgets

ROOT = Path(__file__).resolve().parents[2]
LOGICS = {
    "Volumes": "VolumesLogic",
    "Segmentations": "SegmentationsModuleLogic", "Markups": "MarkupsLogic",
    "Sequences": "SequencesLogic", "Tables": "TablesLogic", "Plots": "PlotsLogic",
}  # fmt: skip
module_widgets = {}
samples = {}
dicom_database = {}


class ScriptedLoadableModule:
    def __init__(self, parent):
        self.parent = parent


class ScriptedLoadableModuleWidget:
    def __init__(self, parent):
        self.parent, self.layout = parent, parent.layout()

    def setup(self):
        pass


class ScriptedLoadableModuleTest:
    def delayDisplay(self, message):
        self.message = message


def start(folder):
    """Returns the application logic. `folder` is for temporary files."""
    scene = slicer.mrmlScene = slicer.vtkMRMLScene()
    logic = slicer.vtkSlicerApplicationLogic()
    logic.SetMRMLScene(scene)
    logic.SetTemporaryPath(str(folder))
    cache, io = slicer.vtkCacheManager(), slicer.vtkDataIOManager()
    cache.SetRemoteCacheDirectory(str(folder / "cache"))
    io.SetCacheManager(cache)
    scene.SetCacheManager(cache)
    scene.SetDataIOManager(io)
    logic.SetSliceLogics(vtk.vtkCollection())
    logic.SetViewLogics(vtk.vtkCollection())
    logic.GetColorLogic().SetMRMLScene(scene)
    logic.GetColorLogic().AddDefaultColorNodes()
    logic.SetModuleLogic("Colors", logic.GetColorLogic())
    slicer.vtkMRMLSliceNode.AddDefaultSliceOrientationPresets(scene, True)
    slicer.modules = types.SimpleNamespace()
    for name, kind in LOGICS.items():
        own = getattr(slicer, "vtkSlicer" + kind)()
        own.SetMRMLApplicationLogic(logic)
        own.SetMRMLScene(scene)
        logic.SetModuleLogic(name, own)
        setattr(slicer.modules, name.lower(), types.SimpleNamespace(logic=lambda own=own: own))
    scene.AddNode(slicer.vtkMRMLLayoutNode())
    red = slicer.vtkMRMLSliceLogic()
    red.SetMRMLApplicationLogic(logic)
    red.SetMRMLScene(scene)
    red.AddSliceNode("Red").SetOrientation("Axial")
    red.ResizeSliceNode(520, 520)
    logic.GetSliceLogics().AddItem(red)

    layout = types.SimpleNamespace(resetSliceViews=red.FitSliceToAll, resetThreeDViews=lambda: None)
    slicer.app = types.SimpleNamespace(
        applicationLogic=lambda: logic,
        layoutManager=lambda: layout,
        processEvents=pythonqt.application.processEvents,
        connect=lambda signal, function: function(),
    )
    slicer.dicomDatabase = types.SimpleNamespace(
        fileForInstance=lambda uid: dicom_database.get(uid, "")
    )
    slicer.qMRMLNodeComboBox = pythonqt.Class(widgets.NodeComboBox)
    slicer.util.getModuleWidget = module_widgets.__getitem__
    slicer.util.confirmOkCancelDisplay = lambda text, title, detailedText: pythonqt.answers.pop(0)

    def register(category, sampleName, uris, fileNames, customDownloader):
        samples[sampleName] = customDownloader

    bases = (ScriptedLoadableModule, ScriptedLoadableModuleWidget, ScriptedLoadableModuleTest)
    sys.modules["qt"] = pythonqt.qt
    for name, members in {
        "ctk": {"ctkCollapsibleButton": pythonqt.Class(widgets.CollapsibleButton)},
        "qSlicerSegmentationsModuleWidgetsPythonQt": {
            "qMRMLSegmentEditorWidget": pythonqt.Class(widgets.SegmentEditorWidget)
        },
        "slicer.ScriptedLoadableModule": {base.__name__: base for base in bases},
        "SampleData": {
            "SampleDataLogic": types.SimpleNamespace(registerCustomSampleDataSource=register)
        },
    }.items():
        sys.modules[name] = types.ModuleType(name)
        vars(sys.modules[name]).update(members)

    # Like Slicer's, this launcher is a process of its own between Slicer and Python.
    launcher = folder / "PythonSlicer"
    launcher.write_text(f'#!/bin/sh\n"{sys.executable}" "$@"\n')
    launcher.chmod(0o755)
    os.environ["PATH"] = f"{folder}{os.pathsep}{os.environ['PATH']}"
    return logic


def load_module(name, path=None):
    """Import a module's file and make its module object, as Slicer does when it starts."""
    spec = importlib.util.spec_from_file_location(name, path or ROOT / name / f"{name}.py")
    source = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(source)
    source.about = getattr(source, name)(types.SimpleNamespace()).parent
    return source


def open_module(name, path=None):
    source = load_module(name, path)
    window = QtWidgets.QWidget()
    QtWidgets.QVBoxLayout(window)
    window.resize(470, 700)
    widget = module_widgets[name] = getattr(source, f"{name}Widget")(pythonqt.Strict(window))
    widget.source, widget.window = source, window
    widget.setup()
    window.show()
    widget.enter()
    return widget
