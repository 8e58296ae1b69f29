"""DICOM Segmentation objects, and TID 1500 reports of their volumes, through highdicom."""

import warnings
from pathlib import Path
from typing import Any

import highdicom as hd
import numpy as np
import pydicom
from pydicom.sr.codedict import codes

from radpathseg import __version__
from radpathseg.alignment import aligned_mask
from radpathseg.errors import RadPathSegError
from radpathseg.formats.dicom_series import (
    SAME_PLACE_MM,
    Series,
    frames_of,
    read_dataset,
    read_frame,
    series_geometry,
    stack_geometry,
)
from radpathseg.formats.legend import Legend
from radpathseg.geometry import Geometry
from radpathseg.labels import Code, Label, Terminology
from radpathseg.limits import MAX_VOXELS, check_size
from radpathseg.metrics.units import Units
from radpathseg.result import Result
from radpathseg.segmentation import Segment, Segmentation

MAKER = "RadPathSeg"
TISSUE = Terminology(Code("85756007", "Tissue"), Code("85756007", "Tissue"))
MILLILITRES = hd.sr.CodedConcept("ml", "UCUM", "milliliter")
MAY_BE_EMPTY = (
    "PatientID", "PatientName", "PatientBirthDate", "PatientSex", "AccessionNumber", "StudyID",
    "StudyDate", "StudyTime", "ReferringPhysicianName", "SliceThickness",
)  # fmt: skip
"""Anonymisers often remove these, although the standard wants them present."""
NEEDED_UIDS = ("StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID")


def write_dicom_seg(path: Path, result: Result, report: Path | None = None) -> None:
    """`report` gets the volumes, as a structured report that cites the segmentation."""
    series, sources = _sources(result)
    seg = _segmentation(result, series, sources)
    seg.save_as(path)
    if report is not None:
        _report(result, seg, sources).save_as(report)


def _report(result: Result, seg: Any, sources: list[pydicom.Dataset]) -> Any:
    size = Units.of(result.segmentation.geometry).voxel_size
    groups = []
    for number, segment in enumerate(result.segmentation.segments(), start=1):
        if segment.mask:
            about = seg.get_segment_description(number)
            volume = hd.sr.Measurement(codes.SCT.Volume, segment.mask.count * size, MILLILITRES)
            groups.append(
                hd.sr.VolumetricROIMeasurementsAndQualitativeEvaluations(
                    hd.sr.TrackingIdentifier(about.tracking_uid, about.tracking_id),
                    referenced_segment=hd.sr.ReferencedSegment.from_segmentation(seg, number),
                    finding_type=about.segmented_property_type,
                    measurements=[volume],
                )
            )
    if not groups:
        raise RadPathSegError("Nothing was segmented, so there are no volumes to report.")
    device = hd.sr.DeviceObserverIdentifyingAttributes(hd.UID(), name=MAKER)
    report = hd.sr.MeasurementReport(
        hd.sr.ObservationContext(
            observer_device_context=hd.sr.ObserverContext(codes.DCM.Device, device)
        ),
        hd.sr.CodedConcept("363679005", "SCT", "Imaging procedure"),
        groups,
        codes.DCM.ImagingMeasurementReport,
    )
    return hd.sr.ComprehensiveSR(
        evidence=[*sources, seg],
        content=report[0],
        series_instance_uid=hd.UID(),
        series_number=301,
        sop_instance_uid=hd.UID(),
        instance_number=1,
        manufacturer=MAKER,
        is_complete=True,
        series_description=f"{MAKER} volumes",
        specific_character_set="ISO_IR 192",
    )


def read_dicom_seg(path: Path) -> list[Segmentation]:
    """A layer for each segment."""
    try:
        with warnings.catch_warnings(action="ignore"):
            seg = hd.seg.segread(path)
            size = (seg.Columns, seg.Rows, seg.NumberOfFrames)
            check_size(size, MAX_VOXELS, path)
            grid = _grid(seg, path)
            layers = [_layer(seg, number, *grid) for number in seg.segment_numbers]
    except (
        ValueError,
        RuntimeError,
        AttributeError,
        KeyError,
        OSError,
        pydicom.errors.InvalidDicomError,
    ) as error:
        raise RadPathSegError(
            f"{path} is not a DICOM segmentation on a regular grid ({error}). Give a label file."
        ) from None
    legend = Legend.from_header({"descrip": str(seg.get("SeriesDescription", ""))})
    return [Legend(legend.source, x.labels, legend.regions).applied(x) for x in layers]


def _grid(seg: Any, path: Path) -> tuple[Geometry, np.ndarray]:
    """The grid, and each frame's slice. Empty slices are not stored, and a gantry may be tilted."""
    groups = seg.PerFrameFunctionalGroupsSequence
    frames = [f for n, group in enumerate(groups) if (f := read_frame(path, seg, n, group))]
    if len(frames) != seg.NumberOfFrames:
        raise ValueError("its frames have no place in the patient")
    normal = frames[0].normal
    positions = np.array([frame.position for frame in frames])
    heights = positions @ normal
    first, span = positions[heights.argmin()], np.ptp(heights)
    gaps = np.diff(np.sort(heights))
    measures = (seg.SharedFunctionalGroupsSequence[0].get("PixelMeasuresSequence") or [{}])[0]
    stated = abs(float(measures.get("SpacingBetweenSlices") or frames[0].thickness))
    gap = gaps[gaps > SAME_PLACE_MM].min(initial=np.inf)
    gap = stated if gap > 1.9 * stated else gap
    steps = round(span / gap)
    step = (positions[heights.argmax()] - first) / steps if steps else normal * gap
    slices = ((heights - heights.min()) / (step @ normal)).round().astype(int)
    if np.abs(first + slices[:, None] * step - positions).max() > gap / 4:
        raise ValueError("its slices are unevenly spaced")
    shape = steps + 1, seg.Rows, seg.Columns
    check_size(shape, MAX_VOXELS, path)
    return stack_geometry(shape, frames[0], step, first), slices


def _layer(seg: Any, number: int, geometry: Geometry, slices: np.ndarray) -> Segmentation:
    about = seg.get_segment_description(number)
    kind = about.SegmentedPropertyTypeCodeSequence[0]
    items = (
        about.SegmentedPropertyCategoryCodeSequence[0],
        kind,
        *kind.get("SegmentedPropertyTypeModifierCodeSequence", ())[:1],
    )
    terminology = Terminology(
        *(Code(c.CodeValue, c.CodeMeaning, c.CodingSchemeDesignator) for c in items)
    )
    tracked = str(about.get("TrackingID", "")).removeprefix(f"{MAKER} label ")
    value = int(tracked) if tracked.isdigit() and seg.get("Manufacturer") == MAKER else number
    known = None if terminology.key == TISSUE.key else terminology
    label = Label(value, about.segment_label, Label.unnamed(value).color, known)
    array = np.zeros(geometry.shape_kji, np.min_scalar_type(value))
    frames = seg.pixel_array.reshape(-1, seg.Rows, seg.Columns)
    for k, pixels, group in zip(slices, frames, seg.PerFrameFunctionalGroupsSequence, strict=True):
        key = "SegmentIdentificationSequence"
        named = group.get(key) or seg.SharedFunctionalGroupsSequence[0].get(key)
        if not named:  # A label map.
            array[k][pixels == number] = value
        elif named[0].ReferencedSegmentNumber == number:
            array[k][pixels > seg.get("MaximumFractionalValue", 1) // 2] = value
    return Segmentation(array, geometry, (label,))


def _sources(result: Result) -> tuple[Series, list[pydicom.Dataset]]:
    series = Series([frame for path in result.image.files for frame in frames_of(path)])
    if not series.frames or len(series.slices()) != len(series.frames):
        raise RadPathSegError(
            "A DICOM segmentation cites a single volume, and this series is none. "
            "Write .seg.nrrd or .nii.gz."
        )
    paths = dict.fromkeys(frame.path for frame, *_ in series.slices())
    sources = [read_dataset(path, stop_before_pixels=True) for path in paths]
    stand_ins = {key: hd.UID() for key in NEEDED_UIDS}
    for source in sources:
        for key in ("SOPClassUID", "SOPInstanceUID"):
            setattr(source, key, source.get(key) or source.file_meta.get("MediaStorage" + key))
        for key, uid in stand_ins.items():
            setattr(source, key, source.get(key) or uid)
        for key in (key for key in MAY_BE_EMPTY if key not in source):
            setattr(source, key, None)
        source.SliceThickness = source.SliceThickness or series.frames[0].thickness
    return series, sources


def _segmentation(result: Result, series: Series, sources: list[pydicom.Dataset]) -> Any:
    geometry, segments = series_geometry(series), result.segmentation.segments()
    numbered = [
        Segment(Label.unnamed(n), aligned_mask(s.mask, result.segmentation.geometry, geometry))
        for n, s in enumerate(segments, start=1)
    ]
    array = Segmentation.of(numbered, geometry).array
    frames = [frame for frame, *_ in series.slices()]
    if len(sources) < len(frames):
        if len(sources) > 1:
            raise RadPathSegError(
                "The series is split over several multi-frame files. Write .seg.nrrd."
            )
        stored = np.zeros((sources[0].NumberOfFrames, *array.shape[1:]), array.dtype)
        stored[[frame.index for frame in frames]] = array
        array = stored
    algorithm = hd.AlgorithmIdentificationSequence(
        f"{MAKER} {result.model.id}"[:64], codes.DCM.ArtificialIntelligence, __version__
    )
    descriptions = [
        _description(n, s.label, algorithm, edited=s.label.value in result.edited)
        for n, s in enumerate(segments, start=1)
    ]
    try:
        with warnings.catch_warnings(action="ignore"):
            seg = hd.seg.Segmentation(
                sources,
                array,
                hd.seg.SegmentationTypeValues.BINARY,
                descriptions,
                series_instance_uid=hd.UID(),
                series_number=300,
                sop_instance_uid=hd.UID(),
                instance_number=1,
                manufacturer=MAKER,
                manufacturer_model_name=result.model.network.name,
                software_versions=__version__,
                device_serial_number=result.model.weights_sha256[:16] or "0",
                series_description=f"{MAKER} {result.model.id}"[:64],
                specific_character_set="ISO_IR 192",
            )
    except (ValueError, AttributeError, TypeError, KeyError) as error:
        raise RadPathSegError(
            f"The series' headers lack what a DICOM segmentation needs ({error}). Write .seg.nrrd."
        ) from None
    return seg


def _description(number: int, label: Label, algorithm: Any, *, edited: bool) -> Any:
    terminology = label.terminology or TISSUE
    category, kind, *modifier = (
        hd.sr.CodedConcept(code.value, code.scheme, code.meaning)
        for code in (terminology.category, terminology.type, terminology.modifier)
        if code
    )
    if modifier:
        kind.SegmentedPropertyTypeModifierCodeSequence = modifier
    return hd.seg.SegmentDescription(
        number, label.name.replace("\\", "/")[:64], category, kind,
        "SEMIAUTOMATIC" if edited else "AUTOMATIC", algorithm,
        tracking_uid=hd.UID(), tracking_id=f"{MAKER} label {label.value}",
        display_color=hd.color.CIELabColor.from_rgb(*label.color),
    )  # fmt: skip
