"""What short training runs reach: with no recipe, when fine-tuning, and with parts switched off.

Everything is trained and scored within the train splits.
"""

import shutil
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import numpy as np
from scipy import ndimage

import radpathseg
from accuracy import validation_cases
from common import DATA_SETS, Case, arguments, cases, scratch, show, show_machine, timed
from radpathseg.formats.reading import read_layers
from radpathseg.formats.writing import write_labels
from radpathseg.metrics.rows import Row, means
from radpathseg.model.card import mean_dice
from radpathseg.segmentation import Segmentation
from radpathseg.tuning import tune_process

ABLATIONS = {
    "cardiac-mri": ("", "+single-scale", "+no-gates", "+no-cross-attention"),
    "colon-glands": ("", "+no-shift-mlp", "+no-regional-attention", "+global-search"),
}
ABLATION_MINUTES = {"cardiac-mri": 3, "colon-glands": 1.5}
TIGHTER_PIXELS = 12


def dice_of(model: str | Path, scored: list[Case]) -> float:
    rows = (
        radpathseg.evaluate(radpathseg.segment(inputs, model), labels) for inputs, labels in scored
    )
    return fmean(means([Row(**row) for row in own])["dice"] for own in rows)


def plain_folder(root: Path, taught: list[Case]) -> Path:
    for name in ("images", "labels"):
        (root / name).mkdir(parents=True)
    for inputs, labels in taught:
        shutil.copy(inputs[0], root / "images")
        shutil.copy(labels, root / "labels")
    return root


def tighter_glands(truth: Segmentation) -> np.ndarray:
    labels = truth.array[0]
    cores = (
        v * (ndimage.distance_transform_edt(labels == v) > TIGHTER_PIXELS)
        for v in np.unique(labels)
    )
    return sum(cores)[None]


def thinner_wall(truth: Segmentation) -> np.ndarray:
    """Another convention: the left ventricle's cavity reaches one voxel into the myocardium."""
    cavity = ndimage.binary_dilation(truth.array == 3, np.ones((1, 3, 3)))
    return np.where(cavity & (truth.array == 2), 3, truth.array)


def no_recipe(data: Path, folder: Path) -> None:
    unseen = validation_cases(data, "cardiac-mri")
    taught = [case for case in cases(data, "cardiac-mri", "train") if case not in unseen][:40]
    seconds = timed(
        lambda: radpathseg.train(plain_folder(folder / "data", taught), folder / "model", minutes=6)
    )
    show(
        [{"40 ACDC frames, no recipe": dice_of(folder / "model", unseen), "minutes": seconds / 60}]
    )


def fine_tune(data: Path, folder: Path, model: str) -> None:
    redrawn = tighter_glands if model == "colon-glands" else thinner_wall

    def in_new_style(case: Case) -> Case:
        (truth,) = read_layers(case[1])
        write_labels(folder / case[1].name, [replace(truth, array=redrawn(truth))])
        return case[0], folder / case[1].name

    unseen = validation_cases(data, model)
    taught = [
        in_new_style(c) for c in [c for c in cases(data, model, "train") if c not in unseen][:8]
    ]
    unseen = [in_new_style(case) for case in unseen]
    radpathseg.train(
        plain_folder(folder / "data", taught), folder / "model", start_from=model, minutes=3
    )
    show(
        [
            {
                "fine-tuned": model,
                "before": dice_of(model, unseen),
                "after": dice_of(folder / "model", unseen),
            }
        ]
    )


def ablate(data: Path, folder: Path, model: str) -> None:
    for n, recipe in enumerate(model + switch for switch in ABLATIONS[model]):
        trained = radpathseg.train(
            data / DATA_SETS[model] / "train",
            folder / str(n),
            recipe=recipe,
            minutes=ABLATION_MINUTES[model],
        )
        show(
            [
                {
                    "recipe": recipe,
                    "Dice": mean_dice(trained.card.evaluations[0], trained),
                    "run": trained.card.training_run,
                }
            ]
        )


TRIALS = {
    "no-recipe": no_recipe,
    "fine-tune-2d": lambda *places: fine_tune(*places, "colon-glands"),
    "fine-tune-3d": lambda *places: fine_tune(*places, "cardiac-mri"),
    "ablations-2d": lambda *places: ablate(*places, "colon-glands"),
    "ablations-3d": lambda *places: ablate(*places, "cardiac-mri"),
}

if __name__ == "__main__":
    options = arguments(__doc__, list(TRIALS)).parse_args()
    tune_process()
    show_machine()
    for trial in options.only:
        with scratch() as work:
            TRIALS[trial](options.data, work)
