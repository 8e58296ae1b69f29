"""The sections that work on many cases: teaching the model, and the worklist."""

from pathlib import Path

from radpathseg_slicer import host
from radpathseg_slicer.control.controller import Controller
from radpathseg_slicer.panel.form import Form


def build_teach(form: Form, control: Controller) -> None:
    settings, teaching = control.session.settings, control.teaching

    def choose() -> None:
        if folder := host.choose_folder("Choose a folder for the training set"):
            settings["training_folder"] = str(folder)

    def add() -> None:
        if not settings["training_folder"]:
            choose()
        teaching.add_case()

    form.text("training_folder", lambda: settings["training_folder"], "Training set")
    form.buttons(
        ("Training set...", "Choose the folder that cases are added to", choose),
        (
            "Add to training set",
            "Write the image and its approved segments, with no name or identifier",
            add,
        ),
    )
    form.number("minutes", "Minutes", (0.1, 10_000), 1, "How long to train")
    form.buttons(
        (
            "Fine-tune",
            "Train a new model in the background. The old one is kept",
            teaching.fine_tune,
        )
    )
    form.text("verdict", lambda: teaching.verdict)


def build_worklist(form: Form, control: Controller) -> None:
    settings, worklist = control.session.settings, control.worklist

    def choose() -> None:
        if folder := host.choose_folder("Choose a folder of cases"):
            worklist.open_folder(folder)

    def batch() -> None:
        folder = host.choose_folder("Choose a folder of cases")
        if output := folder and host.choose_folder("Choose a folder for the results"):
            truth = host.choose_folder("Choose the folder of ground truth, or cancel for none")
            worklist.run_batch(folder, output, truth)

    form.buttons(
        (
            "Worklist...",
            "Correct a folder's cases one by one. It continues where you stopped",
            choose,
        ),
        ("Batch...", "Segment a folder's cases in the background, with tables and a report", batch),
    )
    form.buttons(
        (
            "Continue",
            "Reopen this scene's worklist",
            lambda: worklist.open_folder(Path(settings["worklist"])),
        ),
        when=lambda: settings["worklist"] and not worklist.cases,
    )
    form.check("doubtful_first", "Most doubtful first", "Segments all cases in turn, to rank them")
    form.table(
        "cases",
        worklist.table,
        "Click a case to open it",
        lambda row: worklist.open_case(worklist.ordered()[row].name),
    )
    form.buttons(
        ("Save and next", "Save the corrections, and open the next case", worklist.save_and_next),
        when=lambda: worklist.cases,
    )
