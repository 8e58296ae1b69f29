"""Each command calls the Python interface, and prints. Progress goes to standard error."""

import json
import sys
from argparse import Namespace
from pathlib import Path

from tqdm import tqdm

from radpathseg import api
from radpathseg.cli.bar import progress_bar
from radpathseg.formats.tables import as_text
from radpathseg.metrics.rows import Row, means
from radpathseg.model.card import card_text
from radpathseg.model.folder import open_model
from radpathseg.result import Cine

BRIEF = (
    "model",
    "label",
    "name",
    "status",
    "dice",
    "iou",
    "hd95",
    "unit",
    "size_predicted",
    "size_true",
    "size_unit",
    "object_f1",
    "object_dice",
    "lesion_dice",
)


def demo(options: Namespace) -> None:
    from radpathseg.demonstration import free_folder

    folder = Path(options.output) if options.output else free_folder(Path("radpathseg-demo"))
    with progress_bar() as progress:
        rows = api.demo(folder, progress)
    print(as_text({key: row[key] for key in BRIEF[:8]} for row in rows))
    print("\nThese are drawn phantoms: their scores show that the software runs, not its accuracy.")
    print(f"Labels, scores and pictures are in {folder}.")


def models(options: Namespace) -> None:
    if options.model:
        print(card_text(open_model(options.model).description))
    else:
        print(
            as_text(
                {"id": m.id, "network": m.network.name, "segments": m.card.summary}
                for m in api.models()
            )
        )


def segment(options: Namespace) -> None:
    with progress_bar() as progress:
        result = api.segment(
            options.inputs,
            options.model,
            options.output,
            device=options.device,
            mpp=options.mpp,
            quality=options.quality,
            series=options.series,
            register=options.register,
            progress=progress,
        )
    for note in result.notes:
        print(note, file=sys.stderr)
    if isinstance(result, Cine) and result.function():
        print(as_text(result.function()))


def batch(options: Namespace) -> int:
    from radpathseg.cohort.summary import summarise

    ending = "." + options.format.lower().lstrip(".") if options.format else ""
    with progress_bar() as progress:
        records = api.batch(
            options.folder,
            options.model,
            options.output,
            truth=options.truth,
            shard=options.shard,
            ending=ending,
            device=options.device,
            mpp=options.mpp,
            quality=options.quality,
            progress=progress,
        )
    if summary := summarise([row for record in records for row in record.rows]):
        shown = ("name", "cases", "misses", "dice", "dice_low", "dice_high", "hd95", "unit")
        print(as_text({key: line.get(key) for key in shown} for line in summary))
    failed = [record for record in records if record.error]
    for record in failed:
        print(f"{record.name}: {record.error}", file=sys.stderr)
    print(
        f"{len(records) - len(failed)} done, {len(failed)} failed. "
        f"See {Path(options.output, 'report.html')}."
    )
    return 1 if failed else 0


def evaluate(options: Namespace) -> None:
    rows = api.evaluate(options.prediction, options.truth, model=options.model, mpp=options.mpp)
    if options.json:
        print(json.dumps(rows, indent=1))
    elif rows:
        lines = [*rows, means([Row(**row) for row in rows])]
        print(as_text({key: line.get(key) for key in BRIEF if key in rows[0]} for line in lines))
    else:
        print("Neither file has a labelled voxel.")


def train(options: Namespace) -> None:
    names = (
        "recipe",
        "minutes",
        "start_from",
        "resume",
        "fold",
        "settings",
        "device",
        "prepare_only",
    )
    with progress_bar() as progress:
        model = api.train(
            options.data, options.output, progress=progress, say=tqdm.write,
            **{name: getattr(options, name) for name in names},
        )  # fmt: skip
    if model:
        print(f"\n{card_text(model)}\n\nThe model is in {options.output}.")


def doctor(options: Namespace) -> int:
    from radpathseg.diagnosis import diagnose

    diagnosis = diagnose()
    print(diagnosis.text)
    return 0 if diagnosis.healthy else 1
