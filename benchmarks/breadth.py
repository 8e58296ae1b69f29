"""Times each feature through the command line and Python. Run it on an idle machine."""

import json
import subprocess
import sys
import time
from pathlib import Path

import radpathseg
from common import DATA_SETS, Rows, arguments, clinical_case, scratch, show, timed
from large_inputs import cine, ct_series, tiled_slide

MEASURED = """
import sys
from radpathseg.cli import main
status = main()
print(open("/proc/self/status").read())
sys.exit(status)
"""


def command(*words: object) -> dict[str, float]:
    """From the start of the process to its end."""
    started = time.perf_counter()
    run = subprocess.run(
        [sys.executable, "-c", MEASURED, *map(str, words)],
        capture_output=True,
        text=True,
        check=True,
    )
    return {
        "command s": time.perf_counter() - started,
        "GB": int(run.stdout.split("VmHWM:")[1].split()[0]) * 1024 / 1e9,
    }


def files(data: Path, folder: Path) -> Rows:
    jobs = {
        model: (model, clinical_case(data, model, folder)[0], "a.nii.gz") for model in DATA_SETS
    }
    jobs |= {
        "CT of 1200 slices": (
            "abdomen-ct",
            clinical_case(data, "abdomen-ct", folder, 1200)[0],
            "a.nii.gz",
        ),
        "DICOM to SEG and SR": ("abdomen-ct", [ct_series(data, folder)], "a.sr.dcm"),
        "CT to report": ("abdomen-ct", jobs["abdomen-ct"][1], "a.html"),
        "cine of 25 frames": ("cardiac-mri", [cine(data, folder)], "a.nii.gz"),
    }
    for model in DATA_SETS:
        radpathseg.segment(jobs[model][1], model)
    for n, (name, (model, inputs, output)) in enumerate(jobs.items()):
        seconds = timed(
            lambda job=(inputs, model, folder / f"python{n}" / output): radpathseg.segment(*job)
        )
        yield {"work": name, "Python s": seconds} | command(
            "segment", *inputs, "--model", model, "-o", folder / f"command{n}" / output
        )
    pair = folder / "python1" / "a.nii.gz", next(jobs["abdomen-ct"][1][0].parent.glob("label*"))
    yield {
        "work": "evaluate a CT",
        "Python s": timed(lambda: radpathseg.evaluate(*pair)),
    } | command("evaluate", *pair)
    test, train = (data / "acdc" / split for split in ("test", "train"))
    seconds = timed(lambda: radpathseg.batch(test, "cardiac-mri", folder / "a", truth=test))
    yield {"work": "batch of ACDC's test frames, scored", "Python s": seconds} | command(
        "batch", test, "--model", "cardiac-mri", "-o", folder / "b", "--truth", test
    )
    yield {"work": "preparing ACDC for training"} | command(
        "train", train, "-o", folder / "c", "--prepare-only"
    )


def slides(data: Path, folder: Path) -> Rows:
    for factor in (1, 10):
        slide = tiled_slide(data, folder / f"{factor}.tif", 10_240, 20_480 * factor**0.5)
        output = folder / f"{factor}.geojson"
        cost = command("segment", slide, "--model", "colon-glands", "-o", output)
        yield {
            "area": factor,
            **cost,
            "glands": len(json.loads(output.read_bytes())["features"]),
        }


PARTS = {"files": files, "slides": slides}

if __name__ == "__main__":
    options = arguments(__doc__, list(PARTS)).parse_args()
    for part in options.only:
        with scratch() as work:
            show(list(PARTS[part](options.data, work)))
