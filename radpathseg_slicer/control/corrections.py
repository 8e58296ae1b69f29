"""The worklist's case that is on show, and the files that keep the user's corrections.

The state is the files themselves, so it survives a crash: a case with a draft is in progress,
and one with a corrected file is done.
"""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from radpathseg.errors import RadPathSegError
from radpathseg.model.folder import Model
from radpathseg.result import Options
from radpathseg.steps import Work, unless
from radpathseg.worker.replies import Opened
from radpathseg_slicer.control.files import Files
from radpathseg_slicer.control.segmenting import UNCERTAINTY_ROLE, Segmenting
from radpathseg_slicer.control.session import Session
from radpathseg_slicer.scene import drafts, results, segments
from radpathseg_slicer.scene.nodes import Node, in_scene, remove_node

IN_PROGRESS, DONE = "in progress", "done"


class Corrections:
    def __init__(self, session: Session, segmenting: Segmenting, files: Files) -> None:
        self.session, self.segmenting, self.files = session, segmenting, files
        self.folder = Path()
        self.saved: dict[str, str] = {}
        """The status of each case that has a file."""
        self.current: str | None = None
        self.stored: Any = None
        """What the current case's segmentation held when it was last saved or opened."""
        self._inputs: list[Node] = []
        self._output: Node = None

    def look_in(self, folder: Path, names: Collection[str]) -> None:
        self.folder = folder
        self.saved = {
            name: status for status in (DONE, IN_PROGRESS) for name in names
            if self._path(name, status).exists()
        }  # fmt: skip

    def saved_file(self, name: str) -> Path | None:
        return self._path(name, self.saved[name]) if name in self.saved else None

    def showing(self, name: str, opened: Opened, model: Model) -> Work[None]:
        self.current, self._inputs = name, self.files.load(opened.images)
        session, volume, saved = self.session, self._inputs[0], self.saved_file(name)
        if saved:
            work = drafts.restoring(saved, opened.draft, volume)
        else:
            assert opened.segmented
            options = Options(session.settings["quality"])
            work = self.segmenting.showing(opened.segmented, model, options)
        node = yield from unless(lambda: session.volume is not volume, work)
        if node is None:
            raise RadPathSegError("The input changed while the case was opened. Open it again.")
        session.settings["output"] = self._output = node
        is_stored = saved or segments.is_untouched(node)
        self.stored = drafts.content_of(node) if is_stored else None
        if saved:
            self.segmenting.build_surfaces(node, centre=True)

    def saving(self) -> Work[None]:
        while (
            self.current
            and in_scene(self._output)
            and drafts.content_of(self._output) != self.stored
        ):
            yield from self.storing(IN_PROGRESS)

    def storing(self, status: str) -> Work[None]:
        if self.current is not None and in_scene(self._output):
            name, path = self.current, self._path(self.current, status)
            saving = drafts.saving(path, self._output, self._inputs[0], self.session.reader)
            self.stored = yield from saving
            self.saved[name] = status
            if status == DONE:
                self._path(name, IN_PROGRESS).unlink(missing_ok=True)

    def closing(self) -> Work[None]:
        """Only after its edits are on disk, and only the nodes that the worklist itself loaded."""
        yield from self.saving()
        others = [n for n in results.segmentations_of(self._inputs[:1]) if n is not self._output]
        self.session.editor.show(None, None)
        if in_scene(self._output):
            remove_node(self._output.GetNodeReference(UNCERTAINTY_ROLE))
        for node in [self._output, *([] if others else self._inputs)]:
            remove_node(node)
        self.current, self._inputs, self._output = None, [], None

    def _path(self, name: str, status: str) -> Path:
        kind = "corrected" if status == DONE else "draft"
        return self.folder / f"{name}.{kind}.seg.nrrd"
