"""All of one module's state and actions. The panel only shows it, and calls `tick` from a timer."""

import time
from typing import Any

import slicer

from radpathseg.steps import Work
from radpathseg_slicer.control.cine import Frames
from radpathseg_slicer.control.comparing import Comparing
from radpathseg_slicer.control.files import Files
from radpathseg_slicer.control.measuring import Measuring
from radpathseg_slicer.control.reviewing import Reviewing
from radpathseg_slicer.control.segmenting import Segmenting
from radpathseg_slicer.control.session import Session
from radpathseg_slicer.control.teaching import Teaching
from radpathseg_slicer.control.worklist import Worklist
from radpathseg_slicer.scene import segments

SETTLE_SECONDS = 0.15
"""Tables follow an edit once the segments have been still for this long."""


class Controller:
    def __init__(self, module: str, dimensions: int, host: Any) -> None:
        self.session = session = Session(module, dimensions, host)
        self.segmenting = Segmenting(session)
        self.measuring = Measuring(session)
        self.comparing = Comparing(session)
        self.reviewing = Reviewing(session)
        self.teaching = Teaching(session)
        self.frames = Frames(session)
        self.files = Files(session, self.segmenting, self.measuring, self.frames)
        self.worklist = Worklist(session, self.segmenting, self.files)
        self.diagnosis = ""
        self._subject: tuple[Any, ...] = ()
        self._seen: Any = None
        self._seen_at: float | None = None
        scene = slicer.mrmlScene
        self._observer = scene.AddObserver(scene.StartCloseEvent, self._on_scene_close)

    @property
    def is_idle(self) -> bool:
        session = self.session
        return not (
            session.foreground
            or session.worker.is_busy
            or session.chores
            or self._seen_at
            or self._stamp() != self._seen
        )

    def enter(self) -> None:
        session = self.session
        session.editor.enter()
        with session.reporting():
            if session.volume is None:
                self.segmenting.assign_sequences()
            if session.volume is None:
                session.settings["input0"] = self._newest_volume()
            self.segmenting.warmed = (
                () if session.worker.process is None else self.segmenting.warmed
            )
            self.segmenting.warm_up()

    def leave(self) -> None:
        self.session.editor.leave()

    def close(self) -> None:
        slicer.mrmlScene.RemoveObserver(self._observer)
        with self.session.reporting():
            self.worklist.save_now()
        self.session.cancel()
        self.session.cancel("background")
        self.session.chores.clear()
        self.session.editor.show(None, None)

    def segment(self) -> None:
        if self.files.slide is not None:
            self.files.segment_region()
        else:
            self.segmenting.segment()

    def diagnose(self) -> None:
        self.session.start("Checking", "diagnose", lambda text: setattr(self, "diagnosis", text))

    def tick(self) -> None:
        scene, session = slicer.mrmlScene, self.session
        if scene.IsBatchProcessing():
            return
        for step in (
            self.segmenting.tick,
            session.poll,
            self.reviewing.tick,
            self._follow,
            session.chores.tick,
            self.worklist.tick,
        ):
            with session.reporting():
                step()

    def _follow(self) -> None:
        """Keep the editor and the tables on the chosen nodes, and up to date with them."""
        session, settings = self.session, self.session.settings
        subject = session.volume, session.output, settings["truth"]
        if subject != self._subject:
            if self._subject[:2] != subject[:2]:
                if self.files.slide is None:  # A slide's objects do not come from its overview.
                    self.measuring.clear()
                self.reviewing.current = -1
            if self._subject and self._subject[0] is not None:
                self.comparing.stop()
            self._subject = subject
            session.editor.show(session.output, session.volume)
        stamp = self._stamp()
        if stamp != self._seen:
            self._seen, self._seen_at = stamp, time.monotonic()
            session.chores.pop("tables", None)
        elif self._seen_at and time.monotonic() - self._seen_at > SETTLE_SECONDS:
            self._seen_at = None
            if session.output is not None:
                session.chores.begin("tables", self._refreshing_tables())

    def _refreshing_tables(self) -> Work[None]:
        session = self.session
        yield from session.reading()
        held = session.held()
        self._seen = self._stamp()  # Reading marks the edited segments.
        self.worklist.autosave()
        yield from self.measuring.refreshing(held)
        self.frames.refresh_tables()
        if session.settings["comparing"] and session.settings["truth"] is not None:
            self.comparing.refresh()

    def _stamp(self) -> Any:
        session, truth = self.session, self.session.settings["truth"]
        nodes = (session.output, truth if truth and truth.IsA("vtkMRMLSegmentationNode") else None)
        return (
            [node and segments.stamp(node) for node in nodes],
            session.settings["mpp"],
            session.model_name,
        )

    def _newest_volume(self) -> Any:
        kind = (
            "vtkMRMLVectorVolumeNode" if self.session.dimensions == 2 else "vtkMRMLScalarVolumeNode"
        )
        nodes = [n for n in slicer.mrmlScene.GetNodesByClass(kind) if n.GetClassName() == kind]
        return next((n for n in reversed(nodes) if not n.GetHideFromEditors()), None)

    def _on_scene_close(self, *event: Any) -> None:
        with self.session.reporting():
            self.worklist.save_now()
        self.session.cancel(why="The scene was closed, so the run was cancelled.")
        self.session.editor.show(None, None)
        self.session.chores.clear()
        self.comparing.clear()
        self.measuring.clear()
        self.frames.clear()
        self._subject = ()
