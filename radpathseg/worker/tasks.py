"""What the worker can be asked to do. Each task takes its progress report first."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from radpathseg.errors import RadPathSegError
from radpathseg.geometry import Box, Geometry
from radpathseg.image import Image
from radpathseg.metrics.rows import Row
from radpathseg.metrics.scores import Pair
from radpathseg.model.description import Description
from radpathseg.model.folder import Model
from radpathseg.result import Cine, Options, Result, Review, SlideResult
from radpathseg.segmentation import Segment, Segmentation
from radpathseg.worker.replies import Listed, Opened, Segmented, Surface
from radpathseg.worker.server import Report

if TYPE_CHECKING:
    from radpathseg.cohort.batch import Batch

MAX_TABLE_ROWS = 20_000


def warm(report: Report, model: Model, device: str) -> None:
    from radpathseg import engine

    report("Loading the model", 0)
    engine.loaded(model, device).warm_up()


def segment(
    report: Report, model: Model, device: str, images: list[Image], options: Options
) -> Segmented:
    """The user has seen and confirmed the order of the channels."""
    from radpathseg import engine

    report("Loading the model", 0)
    result = engine.run(engine.loaded(model, device), images, options, report, by_name=False)
    if isinstance(result, Cine):
        frames = [frame.segments() for frame in result.frames]
        return Segmented(frames, notes=result.notes)
    assert isinstance(result, Result)
    return Segmented([result.segmentation.segments()], result.review, result.notes)


def segment_slide(
    report: Report,
    model: Model,
    device: str,
    path: Path,
    mpp: float | None,
    options: Options,
    output: Path,
) -> Segmented:
    from radpathseg import engine
    from radpathseg.formats.writing import check_output, table_of
    from radpathseg.inputs import LargeSlide

    check_output(output, "large slide")
    result = engine.run(engine.loaded(model, device), LargeSlide(path, mpp), options, report)
    assert isinstance(result, SlideResult)
    result.save(output)
    table = table_of(replace(result, outlines=result.outlines[:MAX_TABLE_ROWS]))
    notes = (f"{len(result.outlines)} objects are in {output.name}.", *result.notes)
    return Segmented([result.on_overview().segments()], notes=notes, table=table)


def surfaces(
    report: Report, segments: Sequence[Segment], geometry: Geometry
) -> list[Surface | None]:
    from vtkmodules.util.numpy_support import vtk_to_numpy

    from radpathseg.formats.meshes import surface_of

    built: list[Surface | None] = []
    for n, part in enumerate(segments):
        report("Building surfaces", n / len(segments))
        mesh = surface_of(part, geometry.ijk_to_ras) if part.mask else None
        arrays = mesh and (
            mesh.GetPoints().GetData(),
            mesh.GetPointData().GetNormals(),
            mesh.GetPolys().GetConnectivityArray(),
        )
        built.append(Surface(*(vtk_to_numpy(a).copy() for a in arrays)) if arrays else None)
    return built


def scores(report: Report, pairs: Sequence[Pair], geometry: Geometry) -> list[Row]:
    from radpathseg.metrics.comparison import score_all

    return score_all(pairs, geometry)


def objects(
    report: Report, segments: Sequence[Segment], geometry: Geometry
) -> list[dict[str, Any]]:
    from radpathseg.outlines import outlines_of, shapes

    return list(shapes(outlines_of(segments), geometry))


def read(
    report: Report, paths: Sequence[Path], model: Description, series: Sequence[str] = ()
) -> Opened:
    from radpathseg.formats.reading import is_slide
    from radpathseg.inputs import read_inputs

    report("Reading", 0)
    if paths[0].exists() and is_slide(paths[0]):
        from radpathseg.formats.slides import Slide

        with Slide(paths[0]) as slide:
            return Opened([slide.overview(report)], slide.geometry)
    images = read_inputs(paths, model, None, series)
    assert isinstance(images, list)
    return Opened(images)


def read_region(report: Report, path: Path, box: Box) -> Opened:
    from radpathseg.formats.slides import Slide

    with Slide(path) as slide:
        return Opened([slide.read(box)])


def save(
    report: Report,
    path: Path,
    model: Description,
    images: list[Image],
    segments: Sequence[Segment],
    **about: Any,
) -> None:
    from radpathseg.channels import stacked

    labels = Segmentation.of(segments, images[0].geometry)
    values = {label.value for label in labels.labels}
    regions = tuple(region for region in model.regions if set(region.values) <= values)
    labels = replace(labels, regions=regions, objects=model.finds_objects, source=model.id)
    Result(labels, stacked(images), replace(model, regions=regions), Review(), **about).save(path)


def save_cine(report: Report, path: Path, cine: Cine) -> None:
    cine.save(path)


def add_case(report: Report, folder: Path, images: list[Image], segments: Sequence[Segment]) -> int:
    from radpathseg.training_set import add_to_training_set

    return add_to_training_set(folder, images, segments)


def fine_tune(
    report: Report, data: Path, output: Path, model: Model, minutes: float, device: str
) -> str:
    """Sends each new point of the curve as progress data. Returns old against new, in words."""
    import psutil

    from radpathseg_training.checkpoint import State
    from radpathseg_training.run import Request, train

    # Segment must stay quick while this runs.
    psutil.Process().nice(getattr(psutil, "BELOW_NORMAL_PRIORITY_CLASS", 10))
    said: list[str] = []
    sent = 0

    def watch(state: State) -> None:
        nonlocal sent
        for record in state.history[sent:]:
            report("Training", state.done, {"step": record.step, "loss": record.loss})
        sent = len(state.history)

    request = Request(data, output, minutes=minutes, start_from=str(model.folder), device=device)
    train(request, report, said.append, watch)
    return said[-1]


def batch(report: Report, settings: dict[str, Any]) -> tuple[int, int]:
    """How many cases there are, and how many of them failed."""
    records = _batch(settings).run((1, 1), report)
    return len(records), sum(bool(record.error) for record in records)


def list_cases(report: Report, settings: dict[str, Any]) -> list[Listed]:
    from radpathseg.cohort.cases import find_cases

    job = _batch(settings)
    found = [
        (case, job.current_record(case)) for case in find_cases(job.folder, job.model.description)
    ]
    return [
        Listed(case.name, case.paths, record.doubt if record else None) for case, record in found
    ]


def prepare_case(report: Report, settings: dict[str, Any], case: Listed) -> Listed:
    from radpathseg.cohort.cases import Case

    record = _batch(settings).ensure(Case(case.name, case.paths), report)
    return replace(case, doubt=record.doubt, error=record.error)


def open_case(report: Report, settings: dict[str, Any], case: Listed, saved: Path | None) -> Opened:
    """With the user's `saved` segmentation if there is one, else with the model's."""
    from radpathseg.cohort.cases import Case
    from radpathseg.formats.draft import read_draft
    from radpathseg.formats.reading import read_layers
    from radpathseg.inputs import kind_of_inputs, read_inputs

    job = _batch(settings)
    images = read_inputs(case.paths, job.model.description)
    if not isinstance(images, list) or kind_of_inputs(images, job.model.description) == "cine":
        raise RadPathSegError(f"{case.name} is a slide or a cine. Load it with Open.")
    if saved:
        return Opened(images, draft=read_draft(saved, images[0].geometry))
    record = job.ensure(Case(case.name, case.paths), report)
    if record.error:
        raise RadPathSegError(f"{case.name}: {record.error}")
    segments = [s for layer in read_layers(job.output / record.file) for s in layer.segments()]
    return Opened(
        images, segmented=Segmented([segments], Review(None, record.doubts, record.doubt))
    )


def diagnose(report: Report) -> str:
    from radpathseg import diagnosis

    return diagnosis.diagnose().text


def _batch(settings: dict[str, Any]) -> "Batch":
    from radpathseg.cohort.batch import Batch

    return Batch(**settings)
