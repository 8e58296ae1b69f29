"""A module's whole panel, and the timer that drives it."""

import time
from importlib import import_module
from typing import Any

import qt

from radpathseg import NOTICE
from radpathseg.errors import RadPathSegError
from radpathseg.steps import Steps, Work
from radpathseg_slicer import host, installation

TICK_MILLISECONDS = 15
REFRESH_SECONDS = 0.05


class Panel:
    """It is built over the first ticks. Until the packages are installed it has only Install."""

    def __init__(self, module: str, dimensions: int, layout: Any) -> None:
        self.module, self.dimensions = module, dimensions
        self.control: Any = None
        self.building: Steps[None] | None = None
        self.forms: list[Any] = []
        self.widgets: dict[str, Any] = {}
        self.is_shown, self.in_tick, self.refreshed = False, False, 0.0
        self.root = qt.QWidget()
        self.layout = qt.QVBoxLayout(self.root)
        self.layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self.root)
        layout.addStretch(1)
        notice, problem, button = qt.QLabel(NOTICE), qt.QLabel(), qt.QPushButton("Install")
        self.widgets |= {"notice": notice, "problem": problem, "Install": button}
        problem.setTextFormat(qt.Qt.PlainText)
        problem.setWordWrap(True)
        button.setToolTip("Download and install the Python packages that the models need")
        button.connect("clicked()", lambda *_: self.install())
        for widget in (notice, problem, button):
            self.layout.addWidget(widget)
        button.setVisible(False)
        self.timer = qt.QTimer()
        self.timer.setInterval(TICK_MILLISECONDS)
        self.timer.connect("timeout()", self.tick)
        self.timer.start()
        self.build()

    def enter(self) -> None:
        self.is_shown = True
        if self.control:
            self.control.enter()
        else:
            self.build()

    def build(self) -> None:
        """Also after a failure, since the other module may have installed the packages."""
        if not self.control and not self.building:
            self.building = Steps(self._building())

    def leave(self) -> None:
        self.is_shown = False
        if self.control:
            self.control.leave()

    def close(self) -> None:
        self.timer.stop()
        if self.control:
            self.control.close()

    def install(self) -> None:
        packages = installation.missing()
        question = (
            "RadPathSeg needs PyTorch and some smaller packages: a download of about 300 MB, or "
            "3 GB for an NVIDIA GPU. Slicer's own packages are not changed. Install them?"
        )
        try:
            if packages and not host.confirm(question, "\n".join(packages)):
                raise RadPathSegError("Nothing was installed. Click Install when you are ready.")
            installation.install(packages, host.pip_install)
        except RadPathSegError as error:
            self.widgets["problem"].setText(str(error))
        else:
            self.enter()

    def tick(self) -> None:
        if self.in_tick:  # A dialog that a callback opened runs the timer too.
            return
        self.in_tick = True
        try:
            if self.building and self.building.advance():
                self.building = None
            elif self.control:
                self.control.tick()
                if self.is_shown and time.monotonic() - self.refreshed > REFRESH_SECONDS:
                    self.refresh()
        finally:
            self.in_tick = False

    def refresh(self) -> None:
        self.refreshed = time.monotonic()
        for form in self.forms:
            form.refresh()

    def _building(self) -> Work[None]:
        if packages := installation.missing():
            self.widgets["problem"].setText(
                f"{len(packages)} Python package(s) must be installed first."
            )
            self.widgets["Install"].setVisible(True)
            return
        from radpathseg_slicer.control.controller import Controller
        from radpathseg_slicer.panel import cohort_sections, result_sections, segment_section
        from radpathseg_slicer.panel.form import Form

        yield from _importing("pydantic.dataclasses")  # It reads the models' descriptions.
        try:
            control = Controller(self.module, self.dimensions, host)
        except RadPathSegError as error:
            self.widgets["problem"].setText(str(error))
            return
        for name in ("problem", "Install"):
            self.widgets[name].setVisible(False)
        for title, build, is_open in (
            ("", segment_section.build_segment, True),
            ("Options", segment_section.build_options, False),
            ("Results", result_sections.build_results, True),
            ("Compare with ground truth", result_sections.build_compare, False),
            ("Review", result_sections.build_review, False),
            ("Correct", result_sections.build_correct, False),
            ("Teach", cohort_sections.build_teach, False),
            ("Many cases", cohort_sections.build_worklist, False),
        ):
            yield
            form = Form(control.session, self.widgets, title)
            self.layout.addWidget(form.box)
            if not is_open:
                form.box.collapsed = True
            build(form, control)
            self.widgets[title or "main"] = form.box
            self.forms.append(form)
        self.control = control
        if self.is_shown:
            control.enter()
        self.refresh()
        yield from _importing("scipy.special", "scipy.ndimage")  # For the first result's flags.


def _importing(*modules: str) -> Work[None]:
    """Each on its own, since together with the work that needs them they stall the window."""
    for name in modules:
        yield
        import_module(name)
    yield
