"""Medical Segmentation Decathlon and nnU-Net v2 data sets, which both have a dataset.json."""

import re
from pathlib import Path
from typing import Any

from radpathseg.channels import sequence_of
from radpathseg.errors import RadPathSegError
from radpathseg.files import stem
from radpathseg.labels import Region
from radpathseg.model.description import Channel
from radpathseg.strict import read_json
from radpathseg_training.datasets.cases import Dataset, image_files, labels_named
from radpathseg_training.datasets.papers import BRAIN_LABELS, BRAIN_REGIONS, RGB
from radpathseg_training.datasets.plain import patient_of


def described(root: Path) -> Dataset | None:
    path = root / "dataset.json"
    if not path.is_file() or not (root / "imagesTr").is_dir():
        return None
    about = read_json(path)
    try:
        return _nnunet(root, about) if "channel_names" in about else _decathlon(root, about)
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise RadPathSegError(
            f"{path} follows neither the Decathlon's format nor nnU-Net v2's "
            f"({type(error).__name__}: {error}). Correct it."
        ) from None


def _decathlon(root: Path, about: dict[str, Any]) -> Dataset:
    names = {int(value): str(name) for value, name in about["labels"].items()}
    data = Dataset("Decathlon", channels=_channels(about["modality"]))
    if about.get("name") == "BRATS":
        names, data.regions = BRAIN_LABELS, BRAIN_REGIONS
    data.labels = labels_named(names)
    for entry in about["training"]:
        image = root / entry["image"]
        data.add(stem(image), patient_of(stem(image)), [image], root / entry["label"])
    return data


def _nnunet(root: Path, about: dict[str, Any]) -> Dataset:
    data = Dataset("nnU-Net v2", channels=_channels(about["channel_names"]))
    entries = dict(about["labels"])
    data.ignored_value = entries.pop("ignore", None)
    groups = {n: tuple(map(int, v if isinstance(v, list) else [v])) for n, v in entries.items()}
    names = {value: f"label {value}" for values in groups.values() for value in values}
    data.labels = labels_named(names | {v[0]: name for name, v in groups.items() if len(v) == 1})
    if any(len(values) > 1 for values in groups.values()):
        data.regions = tuple(Region(name, values) for name, values in groups.items() if any(values))

    images = {re.sub(r"_\d{4}$", "", stem(p)) for p in image_files(root / "imagesTr")}
    labelled = image_files(root / "labelsTr") if (root / "labelsTr").is_dir() else []
    suffix = about["file_ending"]
    for name in sorted(images | {stem(path) for path in labelled}):
        paths = [root / "imagesTr" / f"{name}_{n:04}{suffix}" for n in range(len(data.channels))]
        if len(paths) == 3 and suffix in (".png", ".bmp", ".tif") and not paths[1].exists():
            paths = paths[:1]  # One file holds red, green and blue.
        data.add(name, patient_of(name), paths, root / "labelsTr" / (name + suffix))
    if [c.name[:1].upper() for c in data.channels] == ["R", "G", "B"]:
        data.channels = RGB
    return data


def _channels(names: dict[str, str]) -> tuple[Channel, ...]:
    ordered = (
        str(name).strip() for _, name in sorted(names.items(), key=lambda item: int(item[0]))
    )
    return tuple(
        Channel(
            n,
            "CT" if n.upper() == "CT" else "MR" if sequence_of(n) or "MR" in n.upper() else "other",
        )
        for n in ordered
    )
