"""A folder of cases to correct one after another, or to run as a batch.

The state is the files themselves, so it survives a crash: a case with a draft is in progress,
and one with a corrected file is done.
"""

from dataclasses import replace
from pathlib import Path
from typing import Any

from radpathseg.errors import RadPathSegError
from radpathseg.result import Options
from radpathseg.steps import at_once
from radpathseg.worker.client import Job
from radpathseg.worker.replies import Listed, Opened
from radpathseg_slicer.control.files import Files
from radpathseg_slicer.control.segmenting import UNCERTAINTY_ROLE, Segmenting
from radpathseg_slicer.control.session import Session
from radpathseg_slicer.scene import results, segments
from radpathseg_slicer.scene.nodes import Node, in_scene, remove_node

RESULTS_FOLDER = "RadPathSeg results"
WAITING, SEGMENTED, IN_PROGRESS, DONE = "waiting", "segmented", "in progress", "done"


class Worklist:
    def __init__(self, session: Session, segmenting: Segmenting, files: Files) -> None:
        self.session, self.segmenting, self.files = session, segmenting, files
        self.folder = Path()
        self.cases: dict[str, Listed] = {}
        self.saved: dict[str, str] = {}
        self.current: str | None = None
        self._inputs: list[Node] = []
        self._output: Node = None
        self._stored: Any = None

    def ordered(self) -> list[Listed]:
        cases = list(self.cases.values())
        if self.session.settings["doubtful_first"]:
            cases.sort(key=lambda case: 1 if case.doubt is None else -case.doubt)
        return cases

    def status(self, case: Listed) -> str:
        fallback = WAITING if case.doubt is None else SEGMENTED
        return self.saved.get(case.name) or case.error or fallback

    def table(self) -> list[dict[str, Any]]:
        return [
            {"case": c.name, "status": self.status(c), "doubt": c.doubt} for c in self.ordered()
        ]

    def open_folder(self, folder: Path) -> None:
        self.autosave()

        def done(cases: list[Listed]) -> None:
            self._close_case()
            self.folder, self.cases = folder, {case.name: case for case in cases}
            self.session.settings["worklist"] = str(folder)
            self.saved = {
                case.name: status for status in (DONE, IN_PROGRESS) for case in cases
                if self._path(case.name, status).exists()
            }  # fmt: skip
            self._open_next()

        self.session.start(
            "Listing the cases",
            "list_cases",
            done,
            settings=self._batch(folder, folder / RESULTS_FOLDER),
        )

    def open_case(self, name: str) -> None:
        self.autosave()
        status, model = self.saved.get(name), self.session.model

        def done(opened: Opened) -> None:
            self._close_case()
            self._inputs = self.files.load(opened.images)
            if opened.segmented:
                options = Options(self.session.settings["quality"])
                at_once(self.segmenting.showing(opened.segmented, model, options))
            elif status:
                self.session.settings["output"] = results.load_segmentation(
                    self._path(name, status), self._inputs[0]
                )
            self.current, self._output = name, self.session.output
            self._stored = self._content()

        def failed(error: RadPathSegError) -> None:
            self.cases[name] = replace(self.cases[name], error=str(error))
            raise error

        self.session.start(
            f"Opening {name}", "open_case", done, on_error=failed, opens_images=True,
            settings=self._own_batch(), case=self.cases[name], segmented=bool(status),
        )  # fmt: skip

    def save_and_next(self) -> None:
        if not self.cases:
            raise RadPathSegError("Choose a folder of cases first.")
        if self.current is not None and in_scene(self._output):
            self._store(DONE)
            self._path(self.current, IN_PROGRESS).unlink(missing_ok=True)
        self._open_next()

    def autosave(self) -> None:
        if self.current is not None and in_scene(self._output) and self._content() != self._stored:
            self._store(IN_PROGRESS)

    def run_batch(self, folder: Path, output: Path, truth: Path | None) -> None:
        def done(counts: tuple[int, int]) -> None:
            total, failed = counts
            self.session.say(
                f"{total - failed} done, {failed} failed. See {output / 'report.html'}.",
                failed=bool(failed),
            )

        settings = self._batch(folder, output) | {"truth": truth}
        self.session.start("Starting", "batch", done, in_background=True, settings=settings)

    def tick(self) -> None:
        """While the worker is free it segments ahead: the next case, or all to rank them."""
        if not self.cases or self.session.worker.is_busy or self.session.foreground:
            return
        todo = [
            c
            for c in self.ordered()
            if c.name not in self.saved and c.name != self.current and not c.error
        ]
        todo = todo if self.session.settings["doubtful_first"] else todo[:1]
        if case := next((c for c in todo if c.doubt is None), None):

            def keep(listed: Listed) -> None:
                if self.cases.get(listed.name) is case:
                    self.cases[listed.name] = listed

            arguments = {"settings": self._own_batch(), "case": case}
            job = Job("prepare_case", arguments, keep, lambda e: keep(replace(case, error=str(e))))
            self.session.worker.submit(job)

    def _open_next(self) -> None:
        left = [c for c in self.ordered() if self.status(c) in (IN_PROGRESS, SEGMENTED, WAITING)]
        if left:
            self.open_case(min(left, key=lambda case: self.status(case) != IN_PROGRESS).name)
        else:
            self.session.say(
                f"No case is left. The corrections are in {self.folder / RESULTS_FOLDER}."
            )

    def _store(self, status: str) -> None:
        name = self.current or ""
        results.save_segmentation(self._output, self._path(name, status), cropped=status != DONE)
        self.saved[name], self._stored = status, self._content()

    def _content(self) -> Any:
        """Building surfaces changes a segment's time stamp, and must not count as an edit."""
        segmentation = self._output.GetSegmentation()
        parts = [segmentation.GetSegment(id) for id in segmentation.GetSegmentIDs()]
        layers = (part.GetRepresentation(segments.LABELMAP) for part in parts)
        about = [(p.GetName(), p.GetColor(), segments.status_of(p)) for p in parts]
        return about, [layer.GetMTime() for layer in layers if layer]

    def _close_case(self) -> None:
        """Only after its edits are on disk, and only the nodes that the worklist itself loaded."""
        self.autosave()
        others = [n for n in results.segmentations_of(self._inputs[:1]) if n is not self._output]
        self.session.editor.show(None, None)
        if in_scene(self._output):
            remove_node(self._output.GetNodeReference(UNCERTAINTY_ROLE))
        for node in [self._output, *([] if others else self._inputs)]:
            remove_node(node)
        self.current, self._inputs, self._output = None, [], None

    def _path(self, name: str, status: str) -> Path:
        kind = "corrected" if status == DONE else "draft"
        return self.folder / RESULTS_FOLDER / f"{name}.{kind}.seg.nrrd"

    def _own_batch(self) -> dict[str, Any]:
        return self._batch(self.folder, self.folder / RESULTS_FOLDER)

    def _batch(self, folder: Path, output: Path) -> dict[str, Any]:
        settings = self.session.settings
        return {
            "folder": folder,
            "output": output,
            "model": self.session.model,
            "device": settings["device"],
            "microns_per_pixel": settings["mpp"] or None,
            "options": Options(settings["quality"]),
        }
