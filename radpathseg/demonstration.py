"""Runs both networks on their phantoms, through the same files and calls that users have."""

from itertools import count
from pathlib import Path
from typing import Any, cast

from radpathseg import api
from radpathseg.files import whole_file, write_text
from radpathseg.formats.itk import write_itk
from radpathseg.formats.tables import as_csv
from radpathseg.formats.writing import write_labels
from radpathseg.phantoms import PHANTOMS
from radpathseg.progress import Progress, part
from radpathseg.report.pictures import overlay
from radpathseg.result import Result


def free_folder(wanted: Path) -> Path:
    """`wanted`, or a numbered sibling if an earlier demo or anything else has filled it."""
    names = (wanted.with_name(f"{wanted.name}-{n}") if n > 1 else wanted for n in count(1))
    return next(p for p in names if not p.exists() or (p.is_dir() and not any(p.iterdir())))


def run_demo(folder: Path, progress: Progress) -> list[dict[str, Any]]:
    rows = []
    for n, (model, draw) in enumerate(PHANTOMS.items()):
        image, truth = draw()
        source, true, labels, picture = (
            folder / f"{model}-{name}"
            for name in ("phantom.nrrd", "truth.seg.nrrd", "labels.seg.nrrd", "overlay.png")
        )
        with whole_file(source) as draft:
            write_itk(draft, [image.array], image.geometry, {})
        with whole_file(true) as draft:
            write_labels(draft, [truth])
        stage = part(progress, n / len(PHANTOMS), (n + 1) / len(PHANTOMS), f"{model}. ")
        result = cast(Result, api.segment(source, model, labels, progress=stage))
        with whole_file(picture) as draft:
            overlay(image, result.segmentation, truth).save(draft)
        rows += [{"model": model, **row} for row in api.evaluate(labels, true)]
    write_text(folder / "scores.csv", as_csv(rows))
    return rows
