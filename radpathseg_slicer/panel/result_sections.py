"""The sections that work on a result: its sizes, its scores, reviewing and correcting it."""

from functools import partial
from typing import Any

import qt

from radpathseg_slicer import host
from radpathseg_slicer.control.controller import Controller
from radpathseg_slicer.panel.form import Form, fill
from radpathseg_slicer.scene.tables import rows_of
from radpathseg_slicer.scene.volumes import browser_of

SHOWN_SCORES = ("name", "dice", "hd95", "unit", "status", "object_f1", "object_dice", "lesion_dice")
CINE_EXPORTS = (".nii.gz", ".nrrd", ".csv", ".html")
EXPORTS = {
    3: (".seg.nrrd", ".nii.gz", ".dcm", ".sr.dcm", ".stl", ".gltf", ".csv", ".html"),
    2: (".geojson", ".png", ".seg.nrrd", ".csv", ".html"),
}


def build_results(form: Form, control: Controller) -> None:
    session, measuring = control.session, control.measuring

    def function() -> list[dict[str, Any]]:
        table = session.settings["function"]
        if table is None or session.output is None or not browser_of(session.output):
            return []
        rows = rows_of(table)
        return [
            {"": key.replace("_", " ")} | {row["name"]: row[key] for row in rows}
            for key in list(rows[0] if rows else ())[1:]
        ]

    def export() -> None:
        session.held()
        is_cine = session.settings["all_frames"] and browser_of(session.output)
        endings = CINE_EXPORTS if is_cine else EXPORTS[session.dimensions]
        if path := host.choose_new_file(
            "Save the result", session.output.GetName() + endings[0], endings
        ):
            control.files.save(path)

    form.table(
        "sizes", lambda: measuring.rows, "Each segment's size and status; they follow your edits"
    )
    form.text("flags", lambda: "\n".join(measuring.flags)).setStyleSheet("color: #b36b00")
    form.table("function", function, "The heart's function over the cine; it follows your edits")
    form.table(
        "objects",
        lambda: measuring.objects,
        "Click a row to go to that object",
        measuring.go_to_object,
    )
    form.buttons(
        (
            "Save as...",
            "Write labels, DICOM, surfaces, a table or a report; the ending decides",
            export,
        )
    )


def build_compare(form: Form, control: Controller) -> None:
    comparing = control.comparing

    def export() -> None:
        if path := host.choose_new_file("Save the scores", "scores.csv", [".csv"]):
            comparing.export(path)

    types = ("vtkMRMLSegmentationNode", "vtkMRMLLabelMapVolumeNode", "vtkMRMLScalarVolumeNode")
    form.node("truth", "Ground truth", types, "Choose labels", "A segmentation or a label map")
    form.buttons(
        (
            "Compare",
            "Score the output. In the views, yellow was missed and magenta was added",
            comparing.compare,
        ),
        ("Hide", "Stop comparing, and remove the overlay", comparing.stop),
        ("Export CSV...", "Save every score", export),
    )
    form.table(
        "scores",
        lambda: [{k: row[k] for k in SHOWN_SCORES if k in row} for row in comparing.table],
        "The table node and the CSV have more scores",
    )
    table = form.table("matches", lambda: [], "Which true structure each segment is compared with")

    def rematch(row: int, item: int) -> None:
        if item <= len(comparing.truth_names):
            comparing.change_match(row, item - 1 if item else None)

    def show_matches(state: tuple[list[tuple[str, tuple[int, ...], str]], list[str]]) -> None:
        matches, names = state
        fill(table, [{"segment": name, "matched by": by, "truth": ""} for name, _, by in matches])
        for row, (_, true, _) in enumerate(matches):
            combo = form.widgets[f"match{row}"] = qt.QComboBox()
            combo.addItems(["nothing", *names, *[f"{len(true)} structures"] * (len(true) > 1)])
            combo.setCurrentIndex(len(names) + 1 if len(true) > 1 else true[0] + 1 if true else 0)
            form.on(combo, "activated(int)", partial(rematch, row))
            table.setCellWidget(row, 2, combo)

    form.follow(
        lambda: (
            [(h.segment.label.name, m.true, m.by) for h, m in comparing.matches],
            comparing.truth_names,
        ),
        show_matches,
    )


def build_review(form: Form, control: Controller) -> None:
    reviewing = control.reviewing
    form.check(
        "show_uncertainty",
        "Show uncertainty",
        "Colour the places where the model is unsure",
        reviewing.show_uncertainty,
    )
    table = form.table(
        "doubts",
        reviewing.table,
        "The most doubtful regions first. Click one to go there",
        reviewing.go_to,
    )
    form.follow(lambda: reviewing.current, table.selectRow)
    form.buttons(
        ("Next", "Go to the next doubtful region, with its segment selected", reviewing.next),
        ("Checked", "Mark this region as checked, and go to the next", reviewing.mark_checked),
    )


def build_correct(form: Form, control: Controller) -> None:
    reviewing, session = control.reviewing, control.session
    form.buttons(
        ("Remove", "Remove the object that you click next", lambda: reviewing.pick_tool("removed")),
        (
            "Split",
            "Cut an object along the line between your next two clicks",
            lambda: reviewing.pick_tool("split"),
        ),
        (
            "Merge",
            "Join the two objects that you click next",
            lambda: reviewing.pick_tool("merged"),
        ),
        when=lambda: session.dimensions == 2,
    )
    form.add("editor", session.editor.widget, "")
    form.buttons(
        ("Undo", "Take back the last edit or run", session.editor.undo),
        ("Approve", "Mark the selected segment as right", lambda: reviewing.approve(every=False)),
        ("Approve all", "Mark every segment as right", lambda: reviewing.approve(every=True)),
    )
