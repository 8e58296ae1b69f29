"""A folder with images/ and labels/, as people make it and as Add to training set writes it."""

import re
from collections import defaultdict
from pathlib import Path

from radpathseg.files import ending, stem, visible
from radpathseg.pairing import case_key
from radpathseg.training_set import PARTIAL_MARK
from radpathseg_training.datasets.cases import Dataset, image_files


def plain(root: Path) -> Dataset | None:
    folders = {path.name.lower(): path for path in visible(root) if path.is_dir()}
    if not {"images", "labels"} <= folders.keys():
        return None
    data = Dataset("plain folder")
    labels, images = defaultdict(list), defaultdict(list)
    for path in image_files(folders["labels"]):
        labels[case_key(stem(path))].append(path)
    series = [path for path in visible(folders["images"]) if path.is_dir()]
    for path in image_files(folders["images"]) + series:
        key = case_key(stem(path))
        channel_of = re.sub(r"_\d{4}$", "", key)
        images[channel_of if key not in labels and channel_of in labels else key].append(path)

    for key in dict.fromkeys([*images, *labels]):
        found, partners = images[key], labels[key]
        if not partners:
            data.faults.append(f"{found[0].name}: no file in labels/ has its name.")
        elif not found and stem(partners[0]).endswith(PARTIAL_MARK):
            continue  # Adding it was interrupted, or its image was taken out.
        elif not found:
            data.faults.append(f"{partners[0].name}: no file in images/ has its name.")
        elif len(partners) > 1 or len({ending(path) for path in found}) > 1:
            names = ", ".join(path.name for path in found + partners)
            data.faults.append(f"{key}: it is not clear which of {names} belong together.")
        else:
            partial = stem(partners[0]).endswith(PARTIAL_MARK)
            data.add(key, patient_of(key), found, partners[0], partial=partial)
    return data


def patient_of(case: str) -> str:
    """Frames, phases, slices, tiles and visits of one patient share the start of their names."""
    part = r"(frame|phase|slice|tile|patch|visit|scan|series|roi|t|tp)[_-]?\d+|ed|es"
    return re.sub(rf"[_ .-]({part})([_ .-].*)?$", "", case, flags=re.IGNORECASE)
