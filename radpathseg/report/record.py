"""All that a report shows of one case, in a form that is stored as JSON."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from radpathseg.cohort.cases import RECORDS_FOLDER
from radpathseg.errors import RadPathSegError
from radpathseg.metrics.comparison import compare
from radpathseg.metrics.rows import Row, means
from radpathseg.metrics.sizes import measure_all
from radpathseg.metrics.units import Units
from radpathseg.report.pictures import curve_plot, data_uri, overlay
from radpathseg.result import Cine, Doubt, Result, SlideResult
from radpathseg.segmentation import Segmentation
from radpathseg.strict import Strict, parse, read_json


@dataclass(frozen=True)
class CaseRecord(Strict):
    name: str
    error: str = ""
    sizes: tuple[dict[str, Any], ...] = ()
    rows: tuple[Row, ...] = ()
    notes: tuple[str, ...] = ()
    pictures: tuple[str, ...] = ()
    """Data URIs."""
    doubt: float = 0.0
    doubts: tuple[Doubt, ...] = ()
    file: str = ""
    sha256: str = ""
    earlier_sha256: tuple[str, ...] = ()
    """Those of results that this one replaces, so that none is taken for a user's edit."""
    fingerprint: str = ""

    @property
    def dice(self) -> float | None:
        return means(self.rows)["dice"]


def case_record(
    name: str,
    result: Result | Cine | SlideResult,
    truth: Sequence[Segmentation] = (),
    truth_name: str = "",
) -> CaseRecord:
    if isinstance(result, Cine):
        shown = (
            overlay(result.image, result.frames[0]),
            curve_plot(result.curve(), result.model.labels),
        )
        sizes = result.function() or result.curve()
        return CaseRecord(
            name, sizes=tuple(sizes), notes=result.notes, pictures=tuple(map(data_uri, shown))
        )
    if isinstance(result, SlideResult):
        units, sizes = Units.of(result.geometry), []
        for label in result.model.labels:
            areas = [o.polygon.area * units.voxel_size for o in result.outlines if o.label == label]
            sizes.append({"label": label.value, "name": label.name, "size": float(sum(areas)),
                          "unit": units.size, "objects": len(areas)})  # fmt: skip
        picture = data_uri(overlay(result.image, result.on_overview()))
        return CaseRecord(name, sizes=tuple(sizes), notes=result.notes, pictures=(picture,))
    measured = measure_all(result.segmentation.segments(), result.image, result.model)
    hidden = ("flags",) if result.model.takes_ct else ("flags", "mean_hu")
    return CaseRecord(
        name,
        sizes=tuple(
            {k: v for k, v in asdict(size).items() if k not in hidden} for size in measured
        ),
        rows=tuple(compare([result.segmentation], truth, truth_name)) if truth else (),
        notes=(*result.notes, *(flag for size in measured for flag in size.flags)),
        pictures=(
            data_uri(overlay(result.image, result.segmentation, truth[0] if truth else None)),
        ),
        doubt=result.review.doubt,
        doubts=result.review.doubts,
    )


def record_path(folder: Path, name: str) -> Path:
    return folder / RECORDS_FOLDER / f"{name}.json"


def read_record(folder: Path, name: str) -> CaseRecord | None:
    """None where there is none that can be read: the case then counts as not done."""
    try:
        return parse(CaseRecord, read_json(record_path(folder, name)), name)
    except RadPathSegError:
        return None
