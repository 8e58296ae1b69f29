"""Times each feature through the modules, the command line and Python. Run it on an idle machine.

The modules run on slicer-core with the tests' stand-in for Qt, so drawing is not counted.
"""

import json
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import PIL.Image
import tifffile

import radpathseg
from common import DATA_SETS, arguments, cases, clinical_case, peak_gb, scratch, show, timed
from radpathseg.formats.itk import write_itk
from radpathseg.formats.reading import read_image, read_layers

Rows = Iterator[dict[str, Any]]
MEASURED = """
import sys
from radpathseg.cli import main
status = main()
print(open("/proc/self/status").read())
sys.exit(status)
"""
SLIDE_SIDE, SLIDE_TILE = 20_480, 512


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


def clicks(data: Path, folder: Path) -> Rows:
    import slicer

    from radpathseg_slicer.scene import results, volumes
    from standins import application
    from standins.user import User

    application.start(folder)
    for model in DATA_SETS:
        inputs, labels = clinical_case(data, model, folder)
        images = [read_image(path) for path in inputs]
        nodes = [volumes.add_volume(image) for image in images]
        truth = results.new_segmentation(nodes[0], "truth")
        results.apply_result(
            truth, [], read_layers(labels)[0].segments(), nodes[0], images[0].geometry
        )
        user = User("DRAHistology" if model == "colon-glands" else "DSSegment")
        user.pick("model", model)
        for n, node in enumerate(nodes):
            user.choose(f"input{n}", node)

        def click(user: User = user) -> float:
            user.choose("output", None)
            seconds = timed(
                lambda: (
                    user.click("Segment", wait=False),
                    user.wait(lambda: user.session.foreground is None),
                )
            )
            user.wait()
            return seconds

        row = {
            "model": model,
            "first click s": click(),
            "next click s": median(click() for _ in range(3)),
        }
        user.choose("output", None)
        row["with 3D and tables s"] = timed(lambda user=user: user.click("Segment"))
        user.choose("truth", truth)
        row["compare s"] = timed(lambda user=user: user.click("Compare"))
        user.paint(user.session.model.description.labels[0].name, np.s_[0:1, 100:110, 100:110])
        row["edit s"] = timed(user.wait)
        yield row | {"stall s": user.longest_stall, "worker GB": peak_gb(user.worker_process().pid)}
        user.widget.cleanup()
        user.session.worker.close()
        slicer.mrmlScene.Clear(0)


def files(data: Path, folder: Path) -> Rows:
    from dicom_files import save, slices_of

    jobs = {
        model: (model, clinical_case(data, model, folder)[0], "a.nii.gz") for model in DATA_SETS
    }
    ct, frame = (read_image(jobs[model][1][0]) for model in ("abdomen-ct", "cardiac-mri"))
    write_itk(folder / "cine.nii.gz", [frame.array] * 25, frame.geometry, {})
    jobs |= {
        "CT of 1200 slices": (
            "abdomen-ct",
            clinical_case(data, "abdomen-ct", folder, 1200)[0],
            "a.nii.gz",
        ),
        "DICOM to SEG and SR": ("abdomen-ct", [save(folder / "series", slices_of(ct))], "a.sr.dcm"),
        "CT to report": ("abdomen-ct", jobs["abdomen-ct"][1], "a.html"),
        "cine of 25 frames": ("cardiac-mri", [folder / "cine.nii.gz"], "a.nii.gz"),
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
    """GlaS pictures fill a square of 10,240 pixels in a file with no pyramid. The rest is glass."""
    import imagecodecs

    pictures = [
        np.asarray(PIL.Image.open(inputs[0])) for inputs, _ in cases(data, "colon-glands", "test")
    ]
    squares = [p[:SLIDE_TILE, :SLIDE_TILE] for p in pictures if min(p.shape[:2]) >= SLIDE_TILE]
    *tissue, glass = (
        imagecodecs.jpeg8_encode(np.ascontiguousarray(p), 85)
        for p in (*squares, np.full_like(squares[0], 243))
    )
    for factor in (1, 10):
        side = round(SLIDE_SIDE * factor**0.5 / SLIDE_TILE)
        filled = SLIDE_SIDE // SLIDE_TILE // 2
        tiles = (
            tissue[(7 * j + i) % len(tissue)] if max(j, i) < filled else glass
            for j, i in np.ndindex(side, side)
        )
        tifffile.imwrite(
            folder / f"{factor}.tif", tiles, shape=(side * SLIDE_TILE,) * 2 + (3,), dtype=np.uint8,
            tile=(SLIDE_TILE,) * 2, compression="jpeg", photometric="ycbcr", bigtiff=True,
            resolution=(1e4 / 0.62,) * 2, resolutionunit="CENTIMETER",
        )  # fmt: skip
        output = folder / f"{factor}.geojson"
        cost = command("segment", folder / f"{factor}.tif", "--model", "colon-glands", "-o", output)
        yield {
            "slide's side": side * SLIDE_TILE,
            **cost,
            "glands": len(json.loads(output.read_bytes())["features"]),
        }


PARTS = {"clicks": clicks, "files": files, "slides": slides}

if __name__ == "__main__":
    options = arguments(__doc__, list(PARTS)).parse_args()
    for part in options.only:
        with scratch() as work:
            show(list(PARTS[part](options.data, work)))
