"""Finds the series in a DICOM folder, and builds a volume or a cine from one of them."""

import os
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom.pixels import iter_pixels

from radpathseg.errors import RadPathSegError, SeveralSeries
from radpathseg.files import PARTIAL_PREFIX
from radpathseg.formats.itk import LPS_TO_RAS
from radpathseg.formats.reading import is_dicom
from radpathseg.geometry import Geometry, Triple
from radpathseg.image import Image
from radpathseg.limits import MAX_VOXELS, check_size

SAME_PLACE_MM = 0.02
SPACING_TOLERANCE = 0.1
MIN_VOLUME_SLICES = 4
NOT_SCANS = ("SEG", "RTDOSE", "SM", "PR", "SR")
TAGS = (
    "SOPInstanceUID", "SeriesInstanceUID", "StudyInstanceUID", "SeriesNumber", "SeriesDescription",
    "ProtocolName", "Modality", "ImageType", "Rows", "Columns", "SamplesPerPixel", "NumberOfFrames",
    "ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing", "SliceThickness",
    "RescaleSlope", "RescaleIntercept", "TriggerTime", "TemporalPositionIdentifier",
    "AcquisitionNumber", "InstanceNumber", "ContrastBolusAgent", "SharedFunctionalGroupsSequence",
    "PerFrameFunctionalGroupsSequence", "BitsAllocated",
)  # fmt: skip


@dataclass(frozen=True, eq=False)
class Frame:
    path: Path
    index: int
    header: pydicom.Dataset
    position: np.ndarray
    in_plane: np.ndarray
    """The steps along a row and down a column, in LPS millimetres."""
    thickness: float
    rescale: tuple[float, float]
    time: tuple[float, ...]

    @property
    def normal(self) -> np.ndarray:
        across = np.cross(*self.in_plane)
        return across / np.linalg.norm(across)


@dataclass(frozen=True, eq=False)
class Series:
    frames: list[Frame]

    @property
    def header(self) -> pydicom.Dataset:
        return self.frames[0].header

    @property
    def name(self) -> str:
        text = str(self.header.get("SeriesDescription") or self.header.get("ProtocolName") or "")
        given = self.header.get("ContrastBolusAgent") and self.header.get("Modality") == "MR"
        return text + " contrast" * bool(given)

    @property
    def number(self) -> str:
        return str(self.header.get("SeriesNumber") or "")

    def slices(self) -> list[list[Frame]]:
        """From one end to the other; each is that place's frames in order of time."""
        normal = self.frames[0].normal
        ordered = sorted(self.frames, key=lambda frame: frame.position @ normal)
        heights = np.array([frame.position @ normal for frame in ordered])
        places = np.r_[0, np.cumsum(np.diff(heights) > SAME_PLACE_MM)]
        groups = groupby(zip(places, ordered, strict=True), key=lambda pair: pair[0])
        return [sorted((f for _, f in group), key=lambda f: f.time) for _, group in groups]

    def __str__(self) -> str:
        modality = self.header.get("Modality", "")
        return f"{self.number}: {modality} '{self.name}', {len(self.frames)} images"


def read_series(path: Path, choice: str | None = None, modality: str = "") -> Image:
    return assemble(choose(find_series(path), path, choice, modality))


def find_series(path: Path) -> list[Series]:
    """The stacks of parallel images below a folder, or one file's series, without scouts."""
    if path.is_file():
        own = list(frames_of(path))
        if len(own) > 1:
            return _stacks(own)
        uids = {frame.header.get("SeriesInstanceUID") for frame in own}
        beside = (f for p in sorted(path.parent.iterdir()) if p.is_file() for f in frames_of(p))
        return _stacks([f for f in beside if f.header.get("SeriesInstanceUID") in uids])
    files = (
        Path(folder, name)
        for folder, _, names in sorted(os.walk(path))
        for name in sorted(names)
        if not name.startswith(".") and PARTIAL_PREFIX not in folder
    )
    return _stacks([frame for file in files for frame in frames_of(file)])


def candidates(found: Sequence[Series], modality: str = "") -> list[Series]:
    """The volumes of the wanted modality, where there are any."""
    volumes = [s for s in found if len(s.slices()) >= MIN_VOLUME_SLICES] or list(found)
    return [s for s in volumes if s.header.get("Modality") == modality] or volumes


def choose(found: Sequence[Series], path: Path, choice: str | None, modality: str = "") -> Series:
    if not found:
        raise RadPathSegError(
            f"{path} holds no DICOM images with a place in the patient. Give the folder of a CT "
            "or MR series, or an image file."
        )
    if choice is None:
        matching = candidates(found, modality)
    else:
        named = [
            s for s in found if choice in (s.number, s.name, s.header.get("SeriesInstanceUID"))
        ]
        matching = [s for n, s in enumerate(found, start=1) if choice == f"#{n}"] or candidates(
            named
        )
    if len(matching) == 1:
        return matching[0]
    listed = matching or found
    unique = len({s.number for s in found} - {""}) == len(found)
    choices = {s.number if unique else f"#{found.index(s) + 1}": str(s) for s in listed}
    lines = "".join(
        f"\n  --series {key:<5} {text.partition(': ')[2]}" for key, text in choices.items()
    )
    problem = "holds several series" if matching else f"has no series '{choice}'"
    raise SeveralSeries(f"{path} {problem}. Choose one:{lines}", choices)


def assemble(series: Series) -> Image:
    slices, header = series.slices(), series.header
    geometry = series_geometry(series)
    times = max(map(len, slices))
    if short := [n + 1 for n, frames in enumerate(slices) if len(frames) < times]:
        raise RadPathSegError(
            f"In series {series}, some slices have {times} images, and slices {_listed(short)} "
            "have fewer. Export the whole series, with one acquisition in it."
        )
    check_size((*geometry.shape_kji, times), MAX_VOXELS, f"Series {series}")
    rescales = np.array([frame.rescale for frame in series.frames])
    whole = bool((rescales % 1 == 0).all())
    array: np.ndarray = np.empty((times, *geometry.shape_kji), np.int16 if whole else np.float32)
    places = defaultdict(list)
    for k, frames in enumerate(slices):
        for t, frame in enumerate(frames):
            places[frame.path].append((frame, t, k))
    for path, wanted in places.items():
        for (frame, t, k), pixels in zip(
            wanted, _pixels(path, [f.index for f, *_ in wanted]), strict=True
        ):
            values = pixels * np.float32(frame.rescale[0]) + np.float32(frame.rescale[1])
            if array.dtype == np.int16 and max(values.max(), -values.min()) >= 2**15:
                array = array.astype(np.float32)
            array[t, k] = values
    array = array[0] if times == 1 else np.moveaxis(array, 0, -1)
    name = series.name or f"series {series.number}"
    return Image(array, geometry, name, str(header.get("Modality") or "OT"), tuple(places))


def series_geometry(series: Series) -> Geometry:
    """The step between slices comes from their positions, so a tilted gantry gives a shear."""
    first = series.frames[0]
    positions = np.array([frames[0].position for frames in series.slices()])
    step = first.normal * first.thickness
    if len(positions) > 1:
        gaps = np.linalg.norm(np.diff(positions, axis=0), axis=1)
        usual = float(np.percentile(gaps, 25, method="lower"))
        if odd := np.flatnonzero(np.abs(gaps / usual - 1) > SPACING_TOLERANCE).tolist():
            raise RadPathSegError(_gap_message(series, positions, gaps, usual, odd))
        step = (positions[-1] - positions[0]) / (len(positions) - 1)
        drift = positions - positions[0] - np.arange(len(positions))[:, None] * step
        if np.abs(drift).max() > max(np.linalg.norm(first.in_plane[0]), usual / 2):
            raise RadPathSegError(
                f"The slices of series {series} do not lie along one line. Export a single stack."
            )
    shape = len(positions), int(first.header.Rows), int(first.header.Columns)
    return stack_geometry(shape, first, step, positions[0])


def stack_geometry(shape: Triple, frame: Frame, step: np.ndarray, origin: np.ndarray) -> Geometry:
    matrix = np.eye(4)
    matrix[:3] = np.c_[frame.in_plane.T, step, origin]
    return Geometry(shape, LPS_TO_RAS @ matrix)


def read_dataset(path: Path, **options: Any) -> pydicom.Dataset:
    dataset = pydicom.dcmread(path, force=True, **options)
    dataset.file_meta.setdefault("TransferSyntaxUID", pydicom.uid.ImplicitVRLittleEndian)
    return dataset


def frames_of(path: Path) -> Iterator[Frame]:
    """Nothing for a file that is no DICOM image of the patient's space."""
    if not is_dicom(path):
        return
    try:
        with warnings.catch_warnings(action="ignore"):
            header = read_dataset(path, stop_before_pixels=True, specific_tags=list(TAGS))
            kind = pydicom.uid.UID(header.file_meta.get("MediaStorageSOPClassUID", ""))
            if "Image Storage" in kind.name and "BitsAllocated" not in header:
                raise EOFError("its header is cut short")
            if (
                "LOCALIZER" in (header.get("ImageType") or ())
                or header.get("Modality") in NOT_SCANS
            ):
                return
            if "Rows" not in header or header.get("SamplesPerPixel", 1) != 1:
                return
            groups = header.get("PerFrameFunctionalGroupsSequence") or [None]
            frames = [read_frame(path, header, index, group) for index, group in enumerate(groups)]
    except Exception as error:  # A damaged header fails in many ways.
        raise RadPathSegError(
            f"{path} is a damaged DICOM file ({error}). Export it again."
        ) from None
    yield from (frame for frame in frames if frame)


def read_frame(
    path: Path, header: pydicom.Dataset, index: int, own: pydicom.Dataset | None
) -> Frame | None:
    shared = header.get("SharedFunctionalGroupsSequence") or ()

    def value(macro: str, key: str, default: Any = None) -> Any:
        items = (g[macro][0] for g in (own, *shared) if g is not None and g.get(macro))
        found = (item.get(key) for item in (*items, header))
        return next((v for v in found if v is not None and v != ""), default)

    position = value("PlanePositionSequence", "ImagePositionPatient")
    cosines = value("PlaneOrientationSequence", "ImageOrientationPatient")
    spacing = value("PixelMeasuresSequence", "PixelSpacing")
    if position is None or cosines is None or spacing is None:
        return None
    in_plane = np.array(cosines, float).reshape(2, 3) * np.array(spacing, float)[::-1, None]
    rescale = "PixelValueTransformationSequence"
    time = (
        value("CardiacSynchronizationSequence", "NominalCardiacTriggerDelayTime", 0),
        value("FrameContentSequence", "TemporalPositionIndex", 0),
        *(
            header.get(k) or 0
            for k in ("TriggerTime", "TemporalPositionIdentifier", "InstanceNumber")
        ),
        index,
    )
    return Frame(
        path, index, header, np.array(position, float), in_plane,
        abs(float(value("PixelMeasuresSequence", "SliceThickness", 1))) or 1.0,
        (float(value(rescale, "RescaleSlope", 1)), float(value(rescale, "RescaleIntercept", 0))),
        tuple(map(float, time)),
    )  # fmt: skip


def _stacks(frames: Sequence[Frame]) -> list[Series]:
    unique = {(f.header.get("SOPInstanceUID") or f.path, f.index, *f.position): f for f in frames}
    stacks: list[Series] = []
    for frame in unique.values():
        uid = frame.header.get("SeriesInstanceUID")
        homes = (s for s in reversed(stacks) if s.header.get("SeriesInstanceUID") == uid)
        if home := next((s for s in homes if _parallel(s.frames[0], frame)), None):
            home.frames.append(frame)
        else:
            stacks.append(Series([frame]))
    # Some scanners store each slice of a cine as a series of its own.
    joined: list[Series] = []
    cines: list[Series] = []
    for series in stacks:
        if len(series.frames) > 1 and len(series.slices()) == 1:
            if home := next((s for s in cines if _same_cine(s, series)), None):
                home.frames.extend(series.frames)
                continue
            cines.append(series)
        joined.append(series)
    return sorted(joined, key=lambda s: s.number.zfill(12))


def _parallel(a: Frame, b: Frame) -> bool:
    same_size = (a.header.Rows, a.header.Columns) == (b.header.Rows, b.header.Columns)
    return same_size and np.abs(a.in_plane - b.in_plane).max() < 2e-3


def _same_cine(a: Series, b: Series) -> bool:
    study, name = (
        {s.header.get("StudyInstanceUID") for s in (a, b)},
        {s.name.rstrip("0123456789") for s in (a, b)},
    )
    return len(study) == len(name) == 1 and _parallel(a.frames[0], b.frames[0])


def _pixels(path: Path, indices: list[int]) -> list[np.ndarray]:
    try:
        with warnings.catch_warnings(action="ignore"):
            try:
                return list(iter_pixels(path, indices=indices))
            except (AttributeError, NotImplementedError, pydicom.errors.InvalidDicomError):
                # Deflated files and those without a preamble cannot be read in place.
                return list(iter_pixels(read_dataset(path), indices=indices))
    except Exception as error:  # Each decoder has errors of its own.
        raise RadPathSegError(
            f"The pixels of {path} are cut short or cannot be decoded ({error}). Export it again."
        ) from None


def _gap_message(
    series: Series, positions: np.ndarray, gaps: np.ndarray, usual: float, odd: list[int]
) -> str:
    axis = int(np.abs(positions[-1] - positions[0]).argmax())
    places = [f"{positions[n, axis]:.1f} and {positions[n + 1, axis]:.1f}" for n in odd]
    multiples = gaps[odd] / usual
    if np.abs(multiples - multiples.round()).max() < SPACING_TOLERANCE:
        missing = int((multiples.round() - 1).sum())
        return (
            f"Series {series} has a gap: {missing} slice(s) are missing between {'xyz'[axis]} = "
            f"{_listed(places)} mm. Export the whole series again."
        )
    return (
        f"Series {series} has uneven slice spacing, from {gaps.min():.2f} to {gaps.max():.2f} mm. "
        "Export one reconstruction, or resample it."
    )


def _listed(items: Sequence[object]) -> str:
    return "; ".join(map(str, items[:6])) + "; ..." * (len(items) > 6)
