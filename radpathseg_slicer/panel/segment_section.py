"""The top of the panel: the model, the inputs and the Segment button."""

from pathlib import Path

import qt

from radpathseg.image import MAX_MICROSCOPE_PIXEL_MM
from radpathseg.model.card import card_text
from radpathseg.model.description import Description
from radpathseg.result import QUALITIES
from radpathseg_slicer import host
from radpathseg_slicer.control.controller import Controller
from radpathseg_slicer.control.session import MAX_INPUTS
from radpathseg_slicer.panel.form import Form

VOLUMES = ("vtkMRMLScalarVolumeNode", "vtkMRMLVectorVolumeNode")
ERROR_STYLE = "color: #d9302a"


def build_segment(form: Form, control: Controller) -> None:
    session = control.session
    _model(form, control)
    openers = [
        (
            "Open file...",
            "Load an image, a cine or a slide",
            lambda: _open(control, host.choose_file("Open an image")),
        ),
        (
            "Open folder...",
            "Load a DICOM series, or a case's sequences",
            lambda: _open(control, host.choose_folder("Open a folder")),
        ),
    ]
    form.buttons(*openers)
    for n in range(MAX_INPUTS):
        _input(form, control, n)
    form.node(
        "roi",
        "ROI",
        ["vtkMRMLMarkupsROINode"],
        "The whole image",
        "Segment only inside this box; nothing outside it changes",
        can_add=True,
    )
    form.node(
        "output",
        "Output",
        ["vtkMRMLSegmentationNode"],
        "A new segmentation",
        "Segments that you edited are kept",
        read=lambda: session.output,
    )
    form.choice(
        "quality",
        "Quality",
        QUALITIES,
        "best adds overlap and mirroring, and takes a few times as long",
    )
    if session.dimensions == 2:
        scale = form.number(
            "mpp",
            "Microns per pixel",
            (0, 1000 * MAX_MICROSCOPE_PIXEL_MM),
            4,
            "The picture's scale, if its file does not state it",
        )
        scale.setSpecialValueText("From the file")
    form.check(
        "all_frames",
        "All frames",
        "Segment and save every frame of the sequence, and plot the volumes",
        when=control.segmenting.is_cine,
    )
    form.buttons(
        ("Segment", "Run the model on the input", control.segment),
        ("Cancel", "Stop, and leave the scene as it was", session.cancel),
    )
    form.widgets["Segment"].setStyleSheet("font-weight: bold; padding: 6px")
    form.follow(lambda: session.foreground is None, form.widgets["Segment"].setEnabled)
    form.follow(lambda: session.foreground is not None, form.widgets["Cancel"].setEnabled)
    form.buttons(
        (
            "Whole slide...",
            "Segment all of the slide in the background, into a GeoJSON file",
            lambda: _whole_slide(control),
        ),
        when=lambda: control.files.slide,
    )
    form.progress("progress", lambda: session.foreground)
    form.progress("background", lambda: session.background)
    form.buttons(
        ("Stop", "Cancel the work in the background", lambda: session.cancel("background")),
        when=lambda: session.background,
    )
    message = form.text("message", lambda: session.message)
    form.follow(lambda: session.failed, lambda failed: message.setStyleSheet(ERROR_STYLE * failed))


def build_options(form: Form, control: Controller) -> None:
    session = control.session
    structures = form.add(
        "structures", qt.QListWidget(), "Only ticked structures are segmented", "Structures"
    )
    structures.setMaximumHeight(120)

    def show(state: tuple[Description, list[int]]) -> None:
        model, left_out = state
        structures.clear()
        for label in model.labels:
            item = qt.QListWidgetItem(label.name)
            item.setCheckState(qt.Qt.Unchecked if label.value in left_out else qt.Qt.Checked)
            structures.addItem(item)

    def ticked(*_: object) -> None:
        labels = enumerate(session.model.description.labels)
        session.settings["left_out"] = [
            x.value for n, x in labels if structures.item(n).checkState() != qt.Qt.Checked
        ]

    form.follow(lambda: (session.model.description, session.settings["left_out"]), show)
    form.on(structures, "itemChanged(QListWidgetItem*)", ticked)
    form.check(
        "replace_edited",
        "Replace edited segments too, once",
        "For the next click only. Segments that you made yourself are always kept",
    )
    form.check(
        "register",
        "Register the sequences first",
        "Rigidly, to the first one; for a patient who moved",
        when=lambda: len(session.model.description.channels) > 1,
    )
    form.choice(
        "device", "Device", ("auto", "cpu", "cuda", "mps"), "auto takes a GPU where one works"
    )
    form.buttons(
        (
            "Check installation",
            "Report versions, device, memory and checksums; nothing about patients",
            control.diagnose,
        )
    )
    form.text("diagnosis", lambda: control.diagnosis)


def _model(form: Form, control: Controller) -> None:
    session, combo = (
        control.session,
        form.add("model", qt.QComboBox(), "A bundled model, or one from a folder", "Model"),
    )

    def names() -> list[str]:
        return [
            *(model.description.id for model in session.bundled),
            *session.settings["own_models"],
        ]

    def show(state: tuple[list[str], str]) -> None:
        listed, current = state
        combo.clear()
        combo.addItems([*(Path(name).name for name in listed), "From a folder..."])
        combo.setCurrentIndex(listed.index(current) if current in listed else -1)

    def chosen(index: int) -> None:
        try:
            folder = None if index < len(names()) else host.choose_folder("Choose a model's folder")
            if folder or index < len(names()):
                control.segmenting.choose_model(
                    session.add_model(folder) if folder else names()[index]
                )
                control.segmenting.warm_up()
        finally:
            show((names(), session.model_name))

    form.follow(lambda: (names(), session.model_name), show)
    form.on(combo, "activated(int)", chosen)
    card = form.add("card", qt.QPlainTextEdit(), "The model's card: its data, scores and limits")
    card.setReadOnly(True)
    card.setFixedHeight(96)
    form.follow(
        lambda: session.model.description, lambda model: card.setPlainText(card_text(model))
    )


def _input(form: Form, control: Controller, n: int) -> None:
    label = qt.QLabel()
    label.setTextFormat(qt.Qt.PlainText)

    def name() -> str:
        channels = control.session.model.description.channels
        return "" if n >= len(channels) else channels[n].name if len(channels) > 1 else "Input"

    form.follow(name, label.setText)
    form.node(f"input{n}", label, VOLUMES, "Choose an image", "The image to segment", when=name)


def _open(control: Controller, path: Path | None) -> None:
    if path:
        control.files.open(path)


def _whole_slide(control: Controller) -> None:
    if path := host.choose_new_file(
        "Save the slide's objects", f"{control.session.volume.GetName()}.geojson", [".geojson"]
    ):
        control.files.segment_slide(path)
