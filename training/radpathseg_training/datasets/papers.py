"""The papers' data sets as their owners ship them. Heart is a Decathlon set."""

import re
from functools import partial
from pathlib import Path

import numpy as np

from radpathseg.errors import RadPathSegError
from radpathseg.files import ending, stem, visible
from radpathseg.formats.reading import read_layers
from radpathseg.geometry import Geometry
from radpathseg.image import Image
from radpathseg.labels import Region
from radpathseg.metrics.matching import BRATS_VALUES
from radpathseg.model.description import Channel
from radpathseg.segmentation import Segmentation
from radpathseg_training.datasets.cases import (
    Case,
    Dataset,
    folders_within,
    image_files,
    labels_named,
)

SYNAPSE_ORGANS = (
    "spleen", "right kidney", "left kidney", "gallbladder", "oesophagus", "liver", "stomach",
    "aorta", "inferior vena cava", "portal and splenic vein", "pancreas", "right adrenal gland",
    "left adrenal gland",
)  # fmt: skip
BRAIN_LABELS = {1: "oedema", 2: "non-enhancing core", 3: "enhancing tumour"}
BRAIN_REGIONS = (Region("WT", (1, 2, 3)), Region("TC", (2, 3)), Region("ET", (3,)))
BRAIN_CHANNELS = tuple(Channel(n, "MR") for n in ("FLAIR", "T1", "T1 with contrast", "T2"))
BRATS_SUFFIXES = {
    "_seg": ("_flair", "_t1", "_t1ce", "_t2"),
    "-seg": ("-t2f", "-t1n", "-t1c", "-t2w"),
}
GLAS_MICRONS_PER_PIXEL = 0.62005
RGB = (Channel("H&E", "RGB"),)


def acdc(root: Path) -> Dataset | None:
    """patient001/patient001_frame01.nii.gz, with its labels in ..._gt.nii.gz."""
    names = {1: "right ventricle", 2: "myocardium", 3: "left ventricle"}
    channels = (Channel("short-axis cine frame", "MR"),)
    data = Dataset("ACDC", channels=channels, labels=labels_named(names))
    for path, match in _matching(root, r"((patient\d+)_frame\d+)(_gt)?"):
        image, labels = (path.with_name(match[1] + s + ending(path)) for s in ("", "_gt"))
        if path == image or not image.exists():
            data.add(match[1], match[2], [image], labels)
    return data if data.cases else None


def synapse(root: Path) -> Dataset | None:
    """img/img0001.nii.gz and label/label0001.nii.gz."""
    labels = labels_named(dict(enumerate(SYNAPSE_ORGANS, start=1)))
    data = Dataset("Synapse", channels=(Channel("CT", "CT"),), labels=labels)
    for path, match in _matching(root, r"(img|label)(\d{4})"):
        image, label = (
            path.parent.parent / k / (k + match[2] + ending(path)) for k in ("img", "label")
        )
        if path == image or (path == label and not image.exists()):
            data.add("img" + match[2], match[2], [image], label)
    return data if data.cases else None


def brats(root: Path) -> Dataset | None:
    """A folder for each case. Until 2021 enhancing tumour is 4, and from 2023 it is 3."""
    data = Dataset("BraTS", channels=BRAIN_CHANNELS, labels=labels_named(BRAIN_LABELS))
    data.regions, data.stored_as = BRAIN_REGIONS, BRATS_VALUES
    seen = set()
    for path, match in _matching(root, r"(.+?)(?:(_)(?:seg|flair|t1ce)|(-)(?:seg|t2f|t1c))"):
        name, suffix = match[1], (match[2] or match[3]) + "seg"
        if name not in seen and path.parent.name == name:
            seen.add(name)
            *images, labels = (
                path.with_name(name + s + ending(path)) for s in (*BRATS_SUFFIXES[suffix], suffix)
            )
            patient = re.sub(r"(?<=-\d{5})-\d{3}$", "", name)  # 2023 numbers a patient's visits.
            data.add(name, patient, images, labels)
    if data.cases and "-seg" in stem(labels) and read_layers(labels)[0].array.max() > 3:
        data.faults.append(
            f"{labels.name}: the value 4 is a resection cavity, which we do not read."
        )
    return data if data.cases else None


def glas(root: Path) -> Dataset | None:
    """train_1.bmp and train_1_anno.bmp. The testA and testB images beside them are left out."""
    data = Dataset("GlaS", channels=RGB, labels=labels_named({1: "gland"}), objects=True)
    data.microns_per_pixel = GLAS_MICRONS_PER_PIXEL
    files = {stem(path): path for path, _ in _matching(root, r"train_\d+(_anno)?")}
    for name in dict.fromkeys(name.removesuffix("_anno") for name in files):
        image, labels = (files.get(n, root / f"{n}.bmp") for n in (name, name + "_anno"))
        data.add(name, _glas_patients(image.parent).get(name, name), [image], labels)
    return data if data.cases else None


def cocahis(root: Path) -> Dataset | None:
    """One HDF5 file. The patients of its test split are held out."""
    files = [
        p for p in (visible(root) if root.is_dir() else [root]) if ending(p) in (".h5", ".hdf5")
    ]
    if not files:
        return None
    import h5py

    data = Dataset("CoCaHis", channels=RGB, labels=labels_named({1: "metastatic cancer"}))
    try:
        with h5py.File(files[0]) as file:
            about = file["HE"].attrs
            splits = np.asarray(about["train_test_split"]).astype(str)
            rows = list(zip(about["patient_num"], about["image_num"], splits, strict=True))
    except (OSError, KeyError) as error:
        raise RadPathSegError(
            f"{files[0]} is not the CoCaHis file ({error}). Download it again."
        ) from None
    for index, (patient, number, _) in enumerate(rows):
        read = partial(_cocahis_case, files[0], index)
        data.cases.append(Case(f"patient{patient}_image{number}", str(patient), read))
    data.held_out = tuple({str(patient): None for patient, _, split in rows if split == "test"})
    return data


def _cocahis_case(path: Path, index: int) -> tuple[Image, Segmentation]:
    import h5py

    with h5py.File(path) as file:
        pixels, truth = file["HE/raw"][index], file["GT/GT_majority_vote"][index]
    geometry = Geometry.of_picture(*truth.shape)
    return Image(pixels[None], geometry), Segmentation(truth[None] > 0, geometry)


def _glas_patients(folder: Path) -> dict[str, str]:
    grades = folder / "Grade.csv"
    if not grades.is_file():
        return {}
    lines = grades.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    # A row's only number is its patient's, in whichever column.
    rows = ((re.search(r"train_\d+", line), re.search(r"\b\d+\b", line)) for line in lines)
    return {name[0]: patient[0] for name, patient in rows if name and patient}


def _matching(root: Path, pattern: str) -> list[tuple[Path, re.Match[str]]]:
    files = (path for folder in folders_within(root) for path in image_files(folder))
    return [(path, match) for path in files if (match := re.fullmatch(pattern, stem(path)))]
