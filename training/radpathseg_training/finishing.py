"""The end of a run: scores the held-out cases as users will, fills the card, and draws pictures."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

import numpy as np
import PIL.Image

from radpathseg.cohort.summary import summarise
from radpathseg.errors import RadPathSegError
from radpathseg.files import whole_file, write_text
from radpathseg.formats.tables import as_csv
from radpathseg.inference.device import Device
from radpathseg.inference.predictor import Predictor
from radpathseg.metrics.comparison import compare
from radpathseg.metrics.rows import Row, as_records, means
from radpathseg.model.description import Evaluation, Score
from radpathseg.model.folder import Model, open_model
from radpathseg.model.weights import save_description
from radpathseg.networks.losses import IGNORE
from radpathseg.progress import Progress
from radpathseg.report.pictures import new_figure, overlay, plain
from radpathseg.segmentation import Segmentation
from radpathseg_training.checkpoint import State
from radpathseg_training.datasets.cases import Case, Dataset
from radpathseg_training.datasets.layouts import open_dataset
from radpathseg_training.labelling import as_classes
from radpathseg_training.plan import Plan
from radpathseg_training.survey import read_case
from radpathseg_training.verdict import verdict

VERDICT_FILE = "verdict.txt"


@dataclass(frozen=True)
class Scored:
    name: str
    rows: list[Row]
    picture: PIL.Image.Image

    @property
    def dice(self) -> float | None:
        return means(self.rows)["dice"]


def finish(
    model: Model,
    plan: Plan,
    source: Path,
    work: Path,
    state: State,
    device: Device,
    progress: Progress,
    say: Callable[[str], None],
) -> Model:
    data = open_dataset(source)
    held_out = [case for case in data.cases if case.patient in plan.split.held_out]
    predictor, scored = Predictor(model, device), []
    for n, case in enumerate(held_out):
        progress("Scoring the validation cases", n / len(held_out))
        scored.append(score_case(predictor, data, case, plan))
    _draw(work / "training.png", state, [case for case in scored if case.dice is not None])
    rows = [{"case": case.name, **row} for case in scored for row in as_records(case.rows)]
    write_text(work / "validation.csv", as_csv(rows), replace=True)
    if plan.start_from:
        text = _against_base(plan, data, held_out, scored, device)
        write_text(work / VERDICT_FILE, text + "\n", replace=True)
        say(text)

    card, names = model.description.card, ", ".join(label.name for label in plan.model.labels)
    patients = len({case.patient for case in data.cases} - set(plan.split.held_out))
    origin = f" Fine-tuned from {Path(plan.start_from).name}." if plan.start_from else ""
    card = replace(
        card,
        summary=card.summary or f"Segments {names}.",
        training_data=card.training_data
        or f"{len(data.cases) - len(held_out)} cases of {patients} patients "
        f"({data.layout}).{origin}",
        evaluations=(evaluation("Validation", [case.rows for case in scored]),) if scored else (),
        limits=card.limits
        or ("It has seen only its own training data, and may fail on any other kind.",),
    )
    return save_description(model.folder, replace(model.description, card=card))


def evaluation(data: str, cases: Sequence[Sequence[Row]]) -> Evaluation:
    scores = tuple(
        Score(line["name"], round(line["dice"], 4), line.get("hd95") and round(line["hd95"], 2),
              line["unit"], line["cases"], line["misses"])
        for line in summarise([row for rows in cases for row in rows])
    )  # fmt: skip
    return Evaluation(data, len(cases), scores)


def score_case(predictor: Predictor, data: Dataset, case: Case, plan: Plan) -> Scored:
    """On the case's own grid, without the voxels and structures that its labels leave open."""
    image, stored = read_case(data, case)
    labels = plan.model.labels
    classes, listed = as_classes(stored, data, labels, objects=plan.numbered_objects)
    found = predictor.segment([image]).segmentation
    found = replace(found, array=found.array * (classes != IGNORE))
    if plan.numbered_objects:
        truth = Segmentation(stored.array, found.geometry)
    else:
        values = np.zeros(IGNORE + 1, np.uint16)
        values[1 : len(labels) + 1] = [label.value for label in labels]
        truth = Segmentation(values[classes], found.geometry, labels)
    # With no source, a label that an older model lacks counts as a miss.
    rows = compare([replace(found, source=found.source * plan.numbered_objects)], [truth])
    if case.partial:
        reviewed = {labels[n - 1].value for n in listed if 0 < n <= len(labels)}
        whole = {r.name for r in found.regions if set(r.values) <= reviewed}
        rows = [row for row in rows if row.label in reviewed or row.name in whole]
    return Scored(case.name, rows, overlay(image, found, truth))


def _against_base(
    plan: Plan, data: Dataset, cases: Sequence[Case], new: Sequence[Scored], device: Device
) -> str:
    try:
        base = Predictor(open_model(plan.start_from), device)
        old = [score_case(base, data, case, plan) for case in cases]
    except RadPathSegError as error:
        return f"The old model cannot be compared with the new one on these cases: {error}"
    wanted = {label.name for label in plan.model.labels} | {r.name for r in plan.model.regions}
    old = [replace(case, rows=[row for row in case.rows if row.name in wanted]) for case in old]
    patients: dict[str, list[tuple[float, float]]] = {}
    for case, before, after in zip(cases, old, new, strict=True):
        if before.dice is not None and after.dice is not None:
            patients.setdefault(case.patient, []).append((before.dice, after.dice))
    return verdict([(fmean(a for a, _ in p), fmean(b for _, b in p)) for p in patients.values()])


def _draw(path: Path, state: State, scored: Sequence[Scored]) -> None:
    figure = new_figure(10, 9.5 if scored else 3)
    layout = [["loss", "dice"], ["best", "best"], ["worst", "worst"]] if scored else [["loss"]]
    axes = figure.subplot_mosaic(layout)  # type: ignore[arg-type]
    axes["loss"].plot([r.step for r in state.history], [r.loss for r in state.history])
    axes["loss"].set(title="Training loss", xlabel="step")
    if scored:
        checked = {r.step: r.dice for r in state.history if r.dice is not None}
        axes["dice"].plot(list(checked), list(checked.values()), color="tab:green")
        axes["dice"].set(title="Dice on validation patches", xlabel="step")
        for name, pick in (("best", max), ("worst", min)):
            case = pick(scored, key=lambda case: case.dice or 0)
            axes[name].imshow(case.picture)
            axes[name].set_title(
                plain(f"The {name} case: {case.name}, Dice {case.dice:.3f} (truth in white)")
            )
            axes[name].set_axis_off()
    with whole_file(path, replace=True) as draft:
        figure.savefig(draft)
