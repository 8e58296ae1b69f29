"""Scores the bundled models: on the test splits to report, and on validation cases to choose."""

import contextlib
import io
import json
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from scipy import ndimage

import radpathseg
from common import DATA_SETS, Case, arguments, cases, scratch, show, show_machine, timed
from radpathseg import cli
from radpathseg.cohort.summary import summarise
from radpathseg.formats.reading import read_layers
from radpathseg.metrics.matching import BRATS_VALUES
from radpathseg.metrics.rows import Row, means
from radpathseg.model.card import mean_dice
from radpathseg.model.folder import open_model
from radpathseg.model.weights import save_description
from radpathseg.result import Result
from radpathseg_training.datasets.layouts import open_dataset
from radpathseg_training.finishing import evaluation
from radpathseg_training.plan import Split
from radpathseg_training.preparation import validation_patients
from radpathseg_training.recipe import read_recipe

TEST = "Test"
TOP = 5
DRAWS = 40


def scored_by_commands(model: str, case: Case, output: Path) -> list[Row]:
    with (
        contextlib.redirect_stdout(io.StringIO()) as text,
        contextlib.redirect_stderr(io.StringIO()),
    ):
        cli.main(["segment", *map(str, case[0]), "--model", model, "-o", str(output)])
        cli.main(["evaluate", str(output), str(case[1]), "--json"])
    return [Row(**row) for row in json.loads(text.getvalue())]


def test(data: Path, model: str, *, write_card: bool) -> None:
    ending = ".png" if model == "colon-glands" else ".nii.gz"
    with scratch() as folder:
        scored = [
            scored_by_commands(model, c, folder / f"{n}{ending}")
            for n, c in enumerate(cases(data, model, "test"))
        ]
    opened, scores = open_model(model), evaluation(TEST, scored)
    print(f"{model}: mean Dice {mean_dice(scores, opened.description):.4f} on {len(scored)} cases")
    show(summarise([row for rows in scored for row in rows]))
    if model == "cardiac-mri":  # A patient's two frames are end-diastole and end-systole.
        sizes = np.array([[(row.size_predicted, row.size_true) for row in rows] for rows in scored])
        errors = np.subtract(*np.moveaxis(100 * (1 - sizes[1::2] / sizes[::2]), -1, 0))
        show(
            [
                {
                    "ejection fraction": scored[0][n].name,
                    "mean absolute error": float(np.abs(errors[:, n]).mean()),
                    "bias": float(errors[:, n].mean()),
                    "worst": float(np.abs(errors[:, n]).max()),
                }
                for n in (2, 0)
            ]
        )
    if write_card:
        card = opened.description.card
        card = replace(card, evaluations=(scores, *(e for e in card.evaluations if e.data != TEST)))
        save_description(opened.folder, replace(opened.description, card=card))


def validation_cases(data: Path, model: str) -> list[Case]:
    """Those that the model's recipe holds out of training."""
    everything = open_dataset(data / DATA_SETS[model] / "train").cases
    patients = validation_patients(everything, Split(**read_recipe(model)["split"]))
    names = [case.name for case in everything if case.patient in patients]
    return [
        c
        for c in cases(data, model, "train")
        if c[0][0].name.split(".")[0].removesuffix("_flair") in names
    ]


def error_shares(result: Result, labels: Path) -> tuple[float, float]:
    """The share of the wrong voxels within the top doubts, and within like boxes on boundaries."""
    stored, found, geometry = (
        read_layers(labels)[0].array,
        result.array,
        result.segmentation.geometry,
    )
    known = {x.value: x.value for x in result.model.labels}
    values = BRATS_VALUES if result.model.regions else known
    true = (
        stored > 0
        if result.model.finds_objects
        else np.array([values.get(v, 0) for v in range(256)])[stored]
    )
    wrong = found != true
    doubts = result.review.doubts[:TOP]
    reach = np.round(doubts[0].side / 2 / np.array(geometry.spacing_mm_kji)).astype(int)

    def share(centres: Any) -> float:
        inside = np.zeros(wrong.shape, bool)
        for centre in np.round(centres).astype(int):
            inside[
                tuple(slice(max(c - r, 0), c + r + 1) for c, r in zip(centre, reach, strict=True))
            ] = True
        return np.count_nonzero(wrong & inside) / np.count_nonzero(wrong)

    boundary = np.argwhere(ndimage.maximum_filter(found, 3) != ndimage.minimum_filter(found, 3))
    random = np.random.default_rng(0)
    by_chance = fmean(share(random.choice(boundary, len(doubts))) for _ in range(DRAWS))
    return share(geometry.to_kji(np.array([doubt.centre_ras for doubt in doubts]))), by_chance


def validation(data: Path, model: str) -> None:
    held_out, row = validation_cases(data, model), {"model": model}
    radpathseg.segment(held_out[0][0], model)
    for quality in ("best", "fast"):
        results: list[Result] = []
        seconds = timed(
            lambda q=quality, r=results: r.extend(
                radpathseg.segment(c[0], model, quality=q) for c in held_out
            )
        )
        scored = [
            [Row(**r) for r in radpathseg.evaluate(x, c[1])]
            for x, c in zip(results, held_out, strict=True)
        ]
        row |= {
            f"{quality} Dice": f"{fmean(means(rows)['dice'] for rows in scored):.4f}",
            f"{quality} s": seconds / len(held_out),
        }
    top, by_chance = np.mean(
        [error_shares(x, c[1]) for x, c in zip(results, held_out, strict=True)], axis=0
    ).tolist()
    show(
        [
            row
            | {
                "cases": len(held_out),
                "error in top 5": top,
                "in random 5": by_chance,
                "ratio": top / by_chance,
            }
        ]
    )


def main() -> None:
    parser = arguments(__doc__, list(DATA_SETS))
    parser.add_argument("split", choices=("test", "validation"))
    parser.add_argument(
        "--write-cards", action="store_true", help="put the test scores on the cards"
    )
    options = parser.parse_args()
    show_machine()
    for model in options.only:
        if options.split == "test":
            test(options.data, model, write_card=options.write_cards)
        else:
            validation(options.data, model)


if __name__ == "__main__":
    main()
