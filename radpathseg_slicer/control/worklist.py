"""A folder of cases to correct one after another, or to run as a batch."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from radpathseg.errors import RadPathSegError
from radpathseg.result import Options
from radpathseg.steps import Work, at_once
from radpathseg.worker.client import Job
from radpathseg.worker.replies import Listed, Opened
from radpathseg_slicer.control.corrections import DONE, IN_PROGRESS, Corrections
from radpathseg_slicer.control.files import Files
from radpathseg_slicer.control.segmenting import Segmenting
from radpathseg_slicer.control.session import Session

RESULTS_FOLDER = "RadPathSeg results"
WAITING, SEGMENTED = "waiting", "segmented"
SAVING, FINISHING, CHANGING = "saving a draft", "saving a corrected case", "changing the case"
"""The worklist's chores."""


class Worklist:
    def __init__(self, session: Session, segmenting: Segmenting, files: Files) -> None:
        self.session = session
        self.corrections = Corrections(session, segmenting, files)
        self.folder = Path()
        self.cases: dict[str, Listed] = {}

    def ordered(self) -> list[Listed]:
        cases = list(self.cases.values())
        if self.session.settings["doubtful_first"]:
            cases.sort(key=lambda case: 1 if case.doubt is None else -case.doubt)
        return cases

    def status(self, case: Listed) -> str:
        fallback = WAITING if case.doubt is None else SEGMENTED
        return self.corrections.saved.get(case.name) or case.error or fallback

    def table(self) -> list[dict[str, Any]]:
        return [
            {"case": c.name, "status": self.status(c), "doubt": c.doubt} for c in self.ordered()
        ]

    def open_folder(self, folder: Path) -> None:
        self._check_free()

        def opening(cases: list[Listed]) -> Work[None]:
            yield from self.corrections.closing()
            self.folder, self.cases = folder, {case.name: case for case in cases}
            self.session.settings["worklist"] = str(folder)
            self.corrections.look_in(folder / RESULTS_FOLDER, self.cases)
            self._open_next()

        self.session.start(
            "Listing the cases",
            "list_cases",
            lambda cases: self._begin(CHANGING, opening(cases)),
            settings=self._batch(folder, folder / RESULTS_FOLDER),
        )

    def open_case(self, name: str) -> None:
        self._check_free()
        self._begin(CHANGING, self.corrections.saving(), lambda _: self._request(name))

    def save_and_next(self) -> None:
        if not self.cases:
            raise RadPathSegError("Choose a folder of cases first.")
        self._check_free()
        self._begin(FINISHING, self.corrections.storing(DONE), lambda _: self._open_next())

    def autosave(self) -> None:
        if SAVING not in self.session.chores and not self._is_moving_on:
            self._begin(SAVING, self.corrections.saving())

    def save_now(self) -> None:
        """Before the scene or the module closes."""
        finishing = FINISHING in self.session.chores
        for name in (SAVING, FINISHING, CHANGING):
            self.session.chores.pop(name, None)
        at_once(self.corrections.storing(DONE) if finishing else self.corrections.saving())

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
        if not self.cases or session.worker.is_busy or session.foreground or self._is_moving_on:
            return
        begun = {*self.corrections.saved, self.corrections.current}
        todo = [c for c in self.ordered() if c.name not in begun and not c.error]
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
        model, stored = self.session.model, self.corrections.stored

        def changing(opened: Opened) -> Work[None]:
            is_same = name == self.corrections.current
            yield from self.corrections.closing()
            if is_same and self.corrections.stored != stored:  # Edited since the worker read it.
                self._request(name)
            else:
                yield from self.corrections.showing(name, opened, model)

        def failed(error: RadPathSegError) -> None:
            self.cases[name] = replace(self.cases[name], error=str(error))
            raise error

        self.session.start(
            f"Opening {name}", "open_case", lambda opened: self._begin(CHANGING, changing(opened)),
            on_error=failed, opens_images=True, settings=self._own_batch(),
            case=self.cases[name], saved=self.corrections.saved_file(name),
        )  # fmt: skip

    @property
    def _is_moving_on(self) -> bool:
        return FINISHING in self.session.chores or CHANGING in self.session.chores

    def _check_free(self) -> None:
        self.session.check_free()
        if self._is_moving_on:
            raise RadPathSegError("Wait for the case to be saved and the next one to open.")

    def _begin(
        self, name: str, work: Work[None], then: Callable[[None], None] = lambda _: None
    ) -> None:
        """Each of these saves the edits, and an older draft must not end after it."""
        self.session.chores.pop(SAVING, None)
        self.session.chores.begin(name, work, then)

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
