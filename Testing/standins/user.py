"""Drives a panel as a user does: through its widgets and Slicer's real editor logic."""

import time

import numpy as np
import psutil
import slicer

from standins import pythonqt
from standins.application import open_module


class User:
    def __init__(self, module, path=None):
        self.longest_stall = 0.0
        self._timed(lambda: setattr(self, "widget", open_module(module, path)))
        self.panel = self.widget.panel
        self.wait(lambda: not self.panel.building)
        self.control = self.panel.control
        self.session = self.control.session

    def __getitem__(self, name):
        return self.panel.widgets[name]

    @property
    def output(self):
        return self["output"].currentNode()

    @property
    def message(self):
        return self["message"].text

    def wait(self, until=None, seconds=180):
        deadline = time.monotonic() + seconds
        while not (until() if until else self.control.is_idle):
            assert time.monotonic() < deadline, f"Timed out: {self.session.message}"
            self._timed(pythonqt.application.processEvents)
            time.sleep(0.002)
        self.panel.tick()
        self.panel.refresh()

    def click(self, button, *answers, wait=True):
        pythonqt.answers[:] = answers
        self.panel.refresh()
        assert self[button].enabled and not self[button].isHidden(), f"{button} is not available"
        self._timed(self[button].click)
        if wait:
            self.wait()
        self.panel.refresh()

    def choose(self, selector, node):
        self.panel.refresh()
        self[selector].setCurrentNode(node)
        self.panel.tick()

    def pick(self, combo, text, *answers):
        pythonqt.answers[:] = answers
        self.panel.refresh()
        real = pythonqt.unwrap(self[combo])
        index = real.findText(text)
        assert index >= 0, f"{text} is not in the list"
        real.setCurrentIndex(index)
        real.activated.emit(index)

    def click_row(self, table, row):
        pythonqt.unwrap(self[table]).cellClicked.emit(row, 0)

    def table(self, name):
        table = self[name]
        keys = [table.horizontalHeaderItem(c).text() for c in range(table.columnCount)]
        return [
            {k: table.item(r, c).text() for c, k in enumerate(keys)} for r in range(table.rowCount)
        ]

    def segment_id(self, name):
        return self.output.GetSegmentation().GetSegmentIdBySegmentName(name)

    def mask(self, name):
        """Through Slicer's own export, not ours."""
        volume = self["input0"].currentNode()
        return (
            slicer.util.arrayFromSegmentBinaryLabelmap(self.output, self.segment_id(name), volume)
            > 0
        )

    def labels(self):
        known = self.session.model.description.labels
        return np.sum([self.mask(label.name) * label.value for label in known], axis=0)

    def paint(self, name, box_kji, *, erase=False):
        """Adds the segment if it is new."""
        logic = pythonqt.unwrap(self["editor"]).logic
        segment = self.segment_id(name) or self.output.GetSegmentation().AddEmptySegment("", name)
        logic.SetCurrentSegmentID(segment)
        logic.SaveStateForUndo()
        logic.UpdateReferenceGeometryImage()
        logic.ResetModifierLabelmapToDefault()
        brush, extent = (
            logic.GetModifierLabelmap(),
            [n for s in box_kji[::-1] for n in (s.start, s.stop - 1)],
        )
        slicer.vtkOrientedImageDataResample.FillImage(brush, 1, extent)
        mode = logic.ModificationModeRemove if erase else logic.ModificationModeAdd
        logic.ModifySegmentByLabelmap(self.output, segment, brush, mode, extent, False, False)

    def draw_roi(self, box_kji):
        grid = self.session.grid().cropped(box_kji)
        corners = grid.to_ras(grid.corners_kji(margin=0.5))
        roi = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLMarkupsROINode")
        roi.SetCenter(*corners.mean(axis=0))
        roi.SetSize(*np.ptp(corners, axis=0))
        self.choose("roi", roi)

    def place(self, *points_kji):
        selection = slicer.mrmlScene.GetNodeByID("vtkMRMLSelectionNodeSingleton")
        markup = slicer.mrmlScene.GetNodeByID(selection.GetActivePlaceNodeID())
        for point in points_kji:
            markup.AddControlPointWorld(self.session.grid().to_ras(np.array(point, float)).tolist())
        self.panel.tick()
        self.wait()

    def worker_process(self):
        return psutil.Process(self.session.worker.process.popen.pid).children()[0]

    def _timed(self, action):
        started = time.perf_counter()
        action()
        self.longest_stall = max(self.longest_stall, time.perf_counter() - started)
        if pythonqt.slot_errors:
            error = pythonqt.slot_errors[0]
            pythonqt.slot_errors.clear()
            raise error
