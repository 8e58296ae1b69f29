"""Reads every case once: lists all faults, and gathers what planning needs."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from radpathseg.errors import RadPathSegError
from radpathseg.geometry import Geometry
from radpathseg.image import Image
from radpathseg.labels import Label
from radpathseg.progress import Progress
from radpathseg.segmentation import Segmentation
from radpathseg_training.datasets.cases import Case, Dataset

SAMPLES = 2000


@dataclass(frozen=True)
class CaseFacts:
    geometry: Geometry
    channels: int
    colour: bool
    labels: tuple[Label, ...]
    """Those that the file names, and the other values that occur."""
    single_pieces: int
    """How many of the values of a picture form one connected piece."""
    centres_ras: dict[int, np.ndarray]
    foreground: np.ndarray
    """Samples of the first channel within the labels."""
    lowest: float
    zero_share: float


def survey(data: Dataset, progress: Progress) -> list[CaseFacts]:
    faults, facts = list(data.faults), {}
    for n, case in enumerate(data.cases):
        progress("Checking the cases", n / len(data.cases))
        try:
            facts[case.name] = _facts(*read_case(data, case))
        except RadPathSegError as error:
            faults.append(f"{case.name}: {error}")
    if facts:
        usual = Counter(map(_kind, facts.values())).most_common(1)[0][0]
        faults += [
            f"{name}: it is {_kind(found)}, where most cases are {usual}."
            for name, found in facts.items()
            if _kind(found) != usual
        ]
    if data.labels and not data.objects:
        known = {*(data.stored_as or (label.value for label in data.labels)), data.ignored_value}
        for name, found in facts.items():
            if stray := sorted({label.value for label in found.labels} - known):
                faults.append(f"{name}: the data set names no label with the values {stray}.")
    if not faults and not any(found.centres_ras for found in facts.values()):
        faults.append("No case has a labelled voxel.")
    if faults:
        lines = "".join(f"\n  {fault}" for fault in faults)
        raise RadPathSegError(
            f"The data has {len(faults)} fault(s). Correct or remove these:{lines}"
        )
    return list(facts.values())


def read_case(data: Dataset, case: Case) -> tuple[Image, Segmentation]:
    image, truth = case.read()
    return image.with_scale(data.microns_per_pixel), truth


def _kind(facts: CaseFacts) -> str:
    channels = "colour" if facts.colour else f"{facts.channels} channel(s)"
    return f"{'2D' if facts.geometry.is_flat else '3D'} with {channels}"


def _facts(image: Image, truth: Segmentation) -> CaseFacts:
    segments = truth.segments()
    present = [segment for segment in segments if segment.mask]
    first, geometry = image.channels[0], image.geometry
    inside = first[truth.array > 0]
    overall = np.nan_to_num(first[:, ::3, ::3])
    pieces = (ndimage.label(s.mask.inside, np.ones((3, 3, 3)))[1] for s in present)
    return CaseFacts(
        geometry=geometry,
        channels=len(image.channels),
        colour=image.is_colour,
        labels=tuple(segment.label for segment in segments),
        single_pieces=sum(count == 1 for count in pieces) if geometry.is_flat else 0,
        centres_ras={
            s.label.value: geometry.to_ras(np.array([(b.start + b.stop) / 2 for b in s.mask.box]))
            for s in present
        },
        foreground=np.nan_to_num(inside[:: max(inside.size // SAMPLES, 1)].astype(np.float32)),
        lowest=float(np.percentile(overall, 5)),
        zero_share=float(np.mean(overall == 0)),
    )
