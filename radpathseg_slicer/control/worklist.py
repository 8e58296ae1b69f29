"""A folder of cases to correct one after another, or to run as a batch.

The state is the files themselves, so it survives a crash: a case with a draft is in progress,
and one with a corrected file is done.
"""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from radpathseg.errors import RadPathSegError
from radpathseg.model.folder import Model
from radpathseg.result import Options
from radpathseg.steps import Work, at_once, unless
from radpathseg.worker.client import Job
from radpathseg.worker.replies import Listed, Opened
from radpathseg_slicer.control.files import Files
from radpathseg_slicer.control.segmenting import UNCERTAINTY_ROLE, Segmenting
from radpathseg_slicer.control.session import Session
from radpathseg_slicer.scene import drafts, results, segments
from radpathseg_slicer.scene.nodes import Node, in_scene, remove_node

RESULTS_FOLDER = "RadPathSeg results"
WAITING, SEGMENTED, IN_PROGRESS, DONE = "waiting", "segmented", "in progress", "done"
SAVING, FINISHING, CHANGING = "saving a draft", "saving a corrected case", "changing the case"
"""The worklist's chores."""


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
        self._check_free()

        def opening(cases: list[Listed]) -> Work[None]:
            yield from self._closing()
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
            lambda cases: self._begin(CHANGING, opening(cases)),
            settings=self._batch(folder, folder / RESULTS_FOLDER),
        )

    def open_case(self, name: str) -> None:
        self._check_free()
        self._begin(CHANGING, self._saving(), lambda _: self._request(name))

    def save_and_next(self) -> None:
        if not self.cases:
            raise RadPathSegError("Choose a folder of cases first.")
        self._check_free()
        self._begin(FINISHING, self._storing(DONE), lambda _: self._open_next())

    def autosave(self) -> None:
        if not {SAVING, FINISHING, CHANGING} & self.session.chores.keys():
            self._begin(SAVING, self._saving())

    def save_now(self) -> None:
        """Before the scene or the module closes."""
        finishing = FINISHING in self.session.chores
        for name in (SAVING, FINISHING, CHANGING):
            self.session.chores.pop(name, None)
        at_once(self._storing(DONE) if finishing else self._saving())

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
        session = self.session
        if not self.cases or session.worker.is_busy or session.foreground:
            return
        if {FINISHING, CHANGING} & session.chores.keys():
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
            self._request(min(left, key=lambda case: self.status(case) != IN_PROGRESS).name)
        else:
            self.session.say(
                f"No case is left. The corrections are in {self.folder / RESULTS_FOLDER}."
            )

    def _request(self, name: str) -> None:
        model, stored = self.session.model, self._stored
        saved = self._path(name, self.saved[name]) if name in self.saved else None

        def changing(opened: Opened) -> Work[None]:
            is_same = name == self.current
            yield from self._closing()
            if is_same and self._stored != stored:  # Edited since the worker read it.
                self._request(name)
            else:
                self.current, self._inputs = name, self.files.load(opened.images)
                yield from self._showing(opened, saved, model)

        def failed(error: RadPathSegError) -> None:
            self.cases[name] = replace(self.cases[name], error=str(error))
            raise error

        self.session.start(
            f"Opening {name}", "open_case", lambda opened: self._begin(CHANGING, changing(opened)),
            on_error=failed, opens_images=True,
            settings=self._own_batch(), case=self.cases[name], saved=saved,
        )  # fmt: skip

    def _showing(self, opened: Opened, saved: Path | None, model: Model) -> Work[None]:
        session, volume = self.session, self._inputs[0]
        if opened.segmented:
            options = Options(session.settings["quality"])
            work = self.segmenting.showing(opened.segmented, model, options)
        else:
            work = drafts.restoring(saved or Path(), opened.draft, volume)
        node = yield from unless(lambda: session.volume is not volume, work)
        if node is None:
            raise RadPathSegError("The input changed while the case was opened. Open it again.")
        session.settings["output"] = self._output = node
        is_stored = saved or segments.is_untouched(node)
        self._stored = drafts.content_of(node) if is_stored else None
        if saved:
            self.segmenting.build_surfaces(node, centre=True)

    def _check_free(self) -> None:
        self.session.check_free()
        if {FINISHING, CHANGING} & self.session.chores.keys():
            raise RadPathSegError("Wait for the case to be saved and the next one to open.")

    def _begin(
        self, name: str, work: Work[None], then: Callable[[None], None] = lambda _: None
    ) -> None:
        """Each of these saves the edits, and an older draft must not end after it."""
        self.session.chores.pop(SAVING, None)
        self.session.chores.begin(name, work, then)

    def _saving(self) -> Work[None]:
        while (
            self.current
            and in_scene(self._output)
            and drafts.content_of(self._output) != self._stored
        ):
            yield from self._storing(IN_PROGRESS)

    def _storing(self, status: str) -> Work[None]:
        if self.current is not None and in_scene(self._output):
            name, path = self.current, self._path(self.current, status)
            saving = drafts.saving(path, self._output, self._inputs[0], self.session.reader)
            self._stored = yield from saving
            self.saved[name] = status
            if status == DONE:
                self._path(name, IN_PROGRESS).unlink(missing_ok=True)

    def _closing(self) -> Work[None]:
        """Only after its edits are on disk, and only the nodes that the worklist itself loaded."""
        yield from self._saving()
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
