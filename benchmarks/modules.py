"""Times each feature through the Slicer modules. Run it on an idle machine.

The modules run on slicer-core with the tests' stand-in for Qt, so drawing is not counted.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import slicer

from common import DATA_SETS, Rows, arguments, cases, clinical_case, peak_gb, scratch, show, timed
from large_inputs import cine, ct_series, tiled_slide
from radpathseg.formats.reading import read_image, read_layers
from standins import application

STROKE = np.s_[0:1, 100:110, 100:110]


@contextmanager
def panel(model: str, *, warm: bool = True) -> Iterator[Any]:
    """A user at the model's module, with a worker of its own."""
    from standins.user import User

    user = User("DRAHistology" if model == "colon-glands" else "DSSegment")
    user.pick("model", model)
    if warm:
        user.wait()
    yield user
    user.widget.cleanup()
    user.session.worker.close()
    slicer.mrmlScene.Clear(0)


def step(
    user: Any, work: str, action: Callable[[], Any], until: Callable[[], Any] | None = None
) -> dict[str, Any]:
    """From the action until the panel is idle again, tables and surfaces included."""
    user.longest_stall = 0.0
    seconds = timed(lambda: (action(), user.wait(until, seconds=3600)))
    if user.session.failed:
        raise RuntimeError(f"{work}: {user.session.message}")
    return {"work": work, "s": seconds, "stall s": user.longest_stall}


def click(user: Any, subject: str, button: str, *answers: Any) -> dict[str, Any]:
    return step(
        user,
        f"{subject}: {button}",
        partial(user.click, button, *answers, wait=False),
        lambda: user.session.background is None and user.control.is_idle,
    )


def opening(data: Path, folder: Path) -> Rows:
    """The first module of a Slicer process pays for the imports."""
    from standins.user import User

    for module in ("DSSegment", "DRAHistology"):
        started = time.perf_counter()
        user = User(module)
        yield {"work": module, "s": time.perf_counter() - started, "stall s": user.longest_stall}
        user.widget.cleanup()
    user.session.worker.close()


def clicks(data: Path, folder: Path) -> Rows:
    from radpathseg_slicer.scene import results, volumes

    for model in DATA_SETS:
        inputs, labels = clinical_case(data, model, folder)
        images = [read_image(path) for path in inputs]
        nodes = [volumes.add_volume(image) for image in images]
        truth = results.new_segmentation(nodes[0], "truth")
        results.fill(truth, read_layers(labels)[0].segments(), nodes[0], images[0].geometry)
        with panel(model, warm=False) as user:
            for n, node in enumerate(nodes):
                user.choose(f"input{n}", node)
            row = {
                "model": model,
                "first click s": _until_segments_show(user),
                "next click s": median(_until_segments_show(user) for _ in range(3)),
            }
            user.choose("output", None)
            row["with 3D and tables s"] = timed(partial(user.click, "Segment"))
            user.choose("truth", truth)
            row["compare s"] = timed(partial(user.click, "Compare"))
            user.paint(user.session.model.description.labels[0].name, STROKE)
            row["edit s"] = timed(user.wait)
            worker = peak_gb(user.worker_process().pid)
            yield row | {"stall s": user.longest_stall, "worker GB": worker}


def _until_segments_show(user: Any) -> float:
    def is_shown() -> bool:
        return not user.session.foreground and "result" not in user.session.chores

    user.choose("output", None)
    seconds = timed(lambda: (user.click("Segment", wait=False), user.wait(is_shown)))
    user.wait()
    return seconds


def volumes_and_files(data: Path, folder: Path) -> Rows:
    from radpathseg_slicer.scene import results

    (large,), labels = clinical_case(data, "abdomen-ct", folder, 1200)
    sources = {
        "DICOM CT": ("Open folder...", ct_series(data, folder), ("sr.dcm", "html", "stl")),
        "1200 slices": ("Open file...", large, ()),
    }
    for name, (button, path, endings) in sources.items():
        with panel("abdomen-ct") as user:
            yield click(user, name, button, path)
            yield click(user, name, "Segment")
            user.paint("liver", STROKE)
            yield step(user, f"{name}: an edit", lambda: None)
            for ending in ("nii.gz", *endings):
                yield click(user, f"{name}, {ending}", "Save as...", folder / f"{name} 1.{ending}")
            if path == large:
                volume, true = user.session.volume, read_layers(labels)[0].segments()
                truth = results.new_segmentation(volume, "truth")
                results.fill(truth, true, volume, user.session.grid())
                user.choose("truth", truth)
                yield click(user, name, "Compare")
                yield click(user, f"{name}, again", "Segment")


def cines(data: Path, folder: Path) -> Rows:
    from radpathseg_slicer.scene.volumes import browser_of

    with panel("cardiac-mri") as user:
        yield click(user, "cine", "Open file...", cine(data, folder))
        yield click(user, "cine", "Segment")
        yield step(user, "cine: next frame", browser_of(user.session.volume).SelectNextItem)
        user.paint("myocardium", STROKE)
        yield step(user, "cine: an edit", lambda: None)
        yield click(user, "cine", "Save as...", folder / "frames.nii.gz")


def slides(data: Path, folder: Path) -> Rows:
    for side in (5120, 16_384):
        with panel("colon-glands") as user:
            name, path = (
                f"slide of {side}",
                tiled_slide(data, folder / f"{side}.tif", side // 2, side),
            )
            yield click(user, name, "Open file...", path)
            yield click(user, name, "Whole slide...", folder / f"{side}.geojson")
            reach = user.session.grid().shape_kji[1] // 4
            user.draw_roi(np.s_[0:1, 0:reach, 0:reach])
            yield click(user, f"{name}, region of {side // 4}", "Segment")


def cohorts(data: Path, folder: Path) -> Rows:
    test = data / "acdc" / "test"
    with panel("cardiac-mri") as user:
        yield click(user, "20 frames, scored", "Batch...", test, folder / "batch", test)
        (folder / "list").mkdir()
        for (path,), _ in cases(data, "cardiac-mri", "test")[:6]:
            (folder / "list" / path.name).write_bytes(path.read_bytes())
        yield click(user, "frames", "Worklist...", folder / "list")
        for _ in range(4):
            user.click("Approve all")
            added = click(user, "frame", "Add to training set", folder / "set")
            following = click(user, "frames", "Save and next")
        yield from (added, following)
        yield step(
            user,
            "4 frames: Fine-tune, to its first step",
            partial(user.click, "Fine-tune", wait=False),
            lambda: not user.session.background or user.session.background.stage == "Training",
        )


def worklists(data: Path, folder: Path) -> Rows:
    for slices in (120, 1200):
        (path,), _ = clinical_case(data, "abdomen-ct", folder, slices)
        listed, name = folder / f"list of {slices}", f"{slices} slices"
        listed.mkdir()
        path.rename(listed / path.name)
        with panel("abdomen-ct") as user:
            yield click(user, name, "Worklist...", listed)
            user.paint("liver", STROKE)
            yield step(user, f"{name}: an edit, saved as a draft", lambda: None)
            yield click(user, f"{name}, from its draft", "Worklist...", listed)
            for button in ("Next", "Approve all", "Save and next"):
                yield click(user, name, button)


PARTS = {
    "opening": opening,
    "clicks": clicks,
    "files": volumes_and_files,
    "cines": cines,
    "slides": slides,
    "cohorts": cohorts,
    "worklists": worklists,
}

if __name__ == "__main__":
    options = arguments(__doc__, list(PARTS)).parse_args()
    with scratch() as home:
        application.start(home)
        for part in options.only:
            with scratch() as work:
                show(list(PARTS[part](options.data, work)))
