"""Writes a result in the format that a file's ending names, whole or not at all."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from radpathseg.errors import RadPathSegError
from radpathseg.files import ending, refuse_existing, whole_file
from radpathseg.formats import itk, nifti, pictures, seg_nrrd
from radpathseg.formats.legend import FIELD, NIFTI_PREFIX, Legend
from radpathseg.formats.reading import is_dicom
from radpathseg.formats.tables import as_csv
from radpathseg.image import Image
from radpathseg.metrics.sizes import measure_all
from radpathseg.result import Cine, Result, SlideResult
from radpathseg.segmentation import Segmentation

if TYPE_CHECKING:
    from radpathseg.outlines import Outline

AnyResult = Result | Cine | SlideResult
LABEL_MAPS = (".seg.nrrd", ".nii.gz", ".nii", ".nrrd", ".mha")
TABLES = (".csv", ".html")
FORMATS = {
    "volume": (*LABEL_MAPS, ".dcm", ".sr.dcm", ".stl", ".gltf", *TABLES),
    "picture": (*LABEL_MAPS, ".png", ".geojson", *TABLES),
    "cine": (".nii.gz", ".nii", ".nrrd", *TABLES),
    "large slide": (".geojson", *TABLES),
}


def check_output(path: Path, kind: str | None = None) -> None:
    """Refuse a name before any work is spent on it. Without `kind`, any known ending passes."""
    allowed = FORMATS[kind] if kind else tuple({e: None for f in FORMATS.values() for e in f})
    if ending(path) not in allowed:
        what = f"the result for a {kind}" if kind else "a result"
        raise RadPathSegError(
            f"{path.name} cannot hold {what}. End it in one of {', '.join(allowed)}."
        )
    refuse_existing(path)
    if ending(path) == ".sr.dcm":
        refuse_existing(cited_segmentation(path))


def check_source(path: Path, image: Image) -> None:
    if ending(path).endswith(".dcm") and not any(map(is_dicom, image.files[:1])):
        raise RadPathSegError(
            "A DICOM segmentation cites the series that it belongs to, and this image was not "
            "read from a DICOM volume. Segment the DICOM folder, or write .seg.nrrd or .nii.gz."
        )


def cited_segmentation(report: Path) -> Path:
    """A structured report cites a DICOM segmentation, which is written beside it."""
    return report.with_name(report.name[: -len(".sr.dcm")] + ".dcm")


def kind_of(result: AnyResult) -> str:
    if isinstance(result, Result):
        return "picture" if result.segmentation.geometry.shape_kji[0] == 1 else "volume"
    return "cine" if isinstance(result, Cine) else "large slide"


def save(path: Path, result: AnyResult) -> None:
    check_output(path, kind_of(result))
    with whole_file(path) as draft:
        if isinstance(result, Result) and ending(path) == ".sr.dcm":
            from radpathseg.formats.dicom_seg import write_dicom_seg

            with whole_file(cited_segmentation(path)) as seg:
                write_dicom_seg(seg, result, report=draft)
        else:
            write(draft, result)


def write(path: Path, result: AnyResult) -> None:
    kind = ending(path)
    check_source(path, result.image)
    if kind == ".csv":
        path.write_text(as_csv(table_of(result)), encoding="utf-8", newline="")
    elif kind == ".html":
        from radpathseg.report.page import cohort_page
        from radpathseg.report.record import case_record

        record = case_record(result.image.name, result)
        path.write_text(cohort_page([record], result.model), encoding="utf-8")
    elif isinstance(result, SlideResult):
        from radpathseg.formats.geojson import write_geojson

        write_geojson(path, result.outlines, result.geometry)
    elif isinstance(result, Cine):
        write_labels(path, result.frames, next(iter(result.image.files), None))
    elif kind == ".geojson":
        from radpathseg.formats.geojson import write_geojson

        write_geojson(path, _outlines(result), result.segmentation.geometry, result.corner_xy)
    elif kind == ".dcm":
        from radpathseg.formats.dicom_seg import write_dicom_seg

        write_dicom_seg(path, result)
    elif kind in (".stl", ".gltf"):
        from radpathseg.formats import meshes

        writer = meshes.write_stl if kind == ".stl" else meshes.write_gltf
        writer(path, result.segmentation.segments(), result.segmentation.geometry)
    else:
        write_labels(path, [result.segmentation], next(iter(result.image.files), None))


def write_labels(path: Path, frames: Sequence[Segmentation], like: Path | None = None) -> None:
    """`like` is the file of the image that the labels belong to."""
    first, kind = frames[0], ending(path)
    arrays, legend = [frame.array for frame in frames], str(Legend.of(first))
    if kind == ".png":
        colours = {label.value: label.color for label in first.labels}
        pictures.write_label_picture(path, first.array[0], first.geometry, colours, legend)
    elif kind in nifti.ENDINGS:
        nifti.write_nifti(path, arrays, first.geometry, NIFTI_PREFIX + first.source, like)
    else:
        fields = seg_nrrd.header_fields(first) if kind == ".seg.nrrd" else {}
        itk.write_itk(path, arrays, first.geometry, fields | {FIELD: legend})


def table_of(result: AnyResult) -> list[dict[str, Any]]:
    """A row for each frame of a cine, for each object, or for each structure."""
    if isinstance(result, Cine):
        return result.curve()
    if isinstance(result, Result) and not (
        result.segmentation.objects and kind_of(result) == "picture"
    ):
        return [
            asdict(s)
            for s in measure_all(result.segmentation.segments(), result.image, result.model)
        ]
    from radpathseg.outlines import shapes

    if isinstance(result, SlideResult):
        return list(shapes(result.outlines, result.geometry))
    return list(shapes(_outlines(result), result.segmentation.geometry))


def _outlines(result: Result) -> "list[Outline]":
    from radpathseg.outlines import outlines_of

    return outlines_of(result.segmentation.segments())
