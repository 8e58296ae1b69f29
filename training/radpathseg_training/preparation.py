"""Splits the patients, and writes each case into the cache through the engine's preprocessing."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from scipy import ndimage

from radpathseg.channels import as_rgb
from radpathseg.errors import RadPathSegError
from radpathseg.files import whole_file
from radpathseg.image import Image
from radpathseg.inference.prepare import Grid, prepare
from radpathseg.model.description import Description
from radpathseg.networks.losses import IGNORE
from radpathseg.progress import Progress
from radpathseg.segmentation import label_boxes
from radpathseg.strict import to_json
from radpathseg_training.cache import INDEX_FILE, CachedCase, Index
from radpathseg_training.datasets.cases import Case, Dataset
from radpathseg_training.labelling import as_classes
from radpathseg_training.plan import Plan, Split
from radpathseg_training.survey import read_case

OVERSAMPLING = 2**0.5
"""The cache is up to this much finer than the model's grid. A patch that is interpolated from
it is then as sharp as an image that inference resamples once."""
POINTS_PER_CLASS = 500
MIN_PATIENTS_TO_SPLIT = 3


def validation_patients(cases: Sequence[Case], split: Split) -> set[str]:
    """By a hash of the name, so that a patient tends to stay on its side as the data grows."""
    patients = sorted({c.patient for c in cases}, key=lambda p: hashlib.sha256(p.encode()).digest())
    if split.fold is not None:
        chosen = set(patients[split.fold :: split.folds])
    elif set(split.held_out) & set(patients):
        chosen = set(split.held_out) & set(patients)
    elif split.validation and len(patients) >= MIN_PATIENTS_TO_SPLIT:
        chosen = set(patients[: max(round(split.validation * len(patients)), 1)])
    else:
        chosen = set()
    if len(chosen) == len(patients):
        raise RadPathSegError("Every patient is held out, and none is left to train on. Add cases.")
    return chosen


def write_cache(folder: Path, data: Dataset, plan: Plan, progress: Progress) -> None:
    held_out = plan.split.held_out
    labels, entries = plan.model.labels, []
    with whole_file(folder) as draft:
        draft.mkdir()
        for n, case in enumerate(data.cases):
            progress("Preparing the cases", n / len(data.cases))
            image, truth = read_case(data, case)
            classes, listed = as_classes(truth, data, labels, objects=plan.numbered_objects)
            arrays, zoom = _prepared(image, classes, truth.array, plan.model)
            for kind, array in arrays.items():
                np.save(draft / f"{n}-{kind}.npy", array)
            reviewed = tuple(not case.partial or c in (0, *listed) for c in range(len(labels) + 1))
            k, j, i = zoom.tolist()
            entries.append(
                CachedCase(case.name, str(n), case.patient in held_out, (k, j, i), reviewed)
            )
        (draft / INDEX_FILE).write_text(to_json(Index(tuple(entries))), encoding="utf-8")


def _prepared(
    image: Image, classes: np.ndarray, values: np.ndarray, model: Description
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    settings = model.preprocessing
    if settings.normalisation == "rgb":
        image = as_rgb(image)
    grid = Grid.of(image.geometry, model)
    native = grid.orientation.in_model_order(image.geometry.shape_kji)
    k, j, i = (min(n, round(m * OVERSAMPLING)) for n, m in zip(native, grid.shape_kji, strict=True))
    prepared = prepare(image, replace(grid, shape_kji=(k, j, i)), settings)
    zoom = np.divide((k, j, i), grid.shape_kji)
    nearest = np.ix_(
        *(((np.arange(s.start, s.stop) + 0.5) * n / m).astype(int)
          for s, n, m in zip(prepared.box, native, (k, j, i), strict=True))
    )  # fmt: skip

    def on_grid(array: np.ndarray) -> np.ndarray:
        return grid.orientation.to_model(torch.tensor(array[None]))[0].numpy()[nearest]

    planes = [on_grid(classes)]
    if rim := model.postprocessing.object_rim:
        planes.append(_cores(on_grid(values.astype(np.int32)) * (planes[0] > 0), rim * zoom[1]))
    pixels = prepared.tensor.half().numpy()
    return {"image": pixels, "classes": np.stack(planes), "points": _points(planes[0])}, zoom


def _cores(objects: np.ndarray, rim: float) -> np.ndarray:
    """Each object without its rim. An object that is too thin for that keeps its inner half."""
    cores = np.zeros(objects.shape, np.uint8)
    for value, (_, *box) in label_boxes(objects).items():
        rows, columns = (slice(max(s.start - 1, 0), s.stop + 1) for s in box)
        around = 0, rows, columns
        inside = objects[around] == value
        depth = ndimage.distance_transform_edt(inside)
        pieces, count = ndimage.label(inside)
        deepest = np.r_[0, ndimage.maximum(depth, pieces, np.arange(1, count + 1))]
        cores[around] |= depth > np.minimum(rim, deepest / 2)[pieces]
    return cores


def _points(classes: np.ndarray) -> np.ndarray:
    random = np.random.default_rng(0)
    rows = [np.empty((0, 4), int)]
    for value, box in label_boxes(np.where(classes == IGNORE, 0, classes)).items():
        voxels = np.argwhere(classes[box] == value) + [s.start for s in box]
        rows.append(np.c_[[value] * POINTS_PER_CLASS, random.choice(voxels, POINTS_PER_CLASS)])
    return np.concatenate(rows)
