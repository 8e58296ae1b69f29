"""The Python interface. The command line calls these same functions."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from radpathseg.errors import RadPathSegError
from radpathseg.geometry import Geometry
from radpathseg.image import Image
from radpathseg.metrics.rows import as_records
from radpathseg.model.description import Description
from radpathseg.model.folder import bundled_ids, open_model
from radpathseg.progress import Progress, silent
from radpathseg.result import Cine, Options, Result, SlideResult
from radpathseg.segmentation import Segmentation

if TYPE_CHECKING:
    from radpathseg.report.record import CaseRecord

Place = str | Path


def segment(
    inputs: Place | Image | Sequence[Place | Image],
    model: Place,
    output: Place | Sequence[Place] = (),
    *,
    device: str = "auto",
    mpp: float | None = None,
    quality: str = "fast",
    series: str | Sequence[str] = (),
    register: bool = False,
    roi: Geometry | None = None,
    structures: Sequence[int] = (),
    progress: Progress = silent,
) -> Result | Cine | SlideResult:
    """Segment one case; several inputs are its channels. The model stays loaded for the next call.

    Each output is written in the format that its ending names. Raises `RadPathSegError` with
    the cause and the remedy.
    """
    from radpathseg.formats.writing import check_output, check_source, cited_segmentation, save
    from radpathseg.inputs import kind_of_inputs, read_inputs

    options = Options(quality, roi, tuple(structures), register)
    outputs = list(dict.fromkeys(Path(path) for path in _several(output or ())))
    cited = {cited_segmentation(p) for p in outputs if p.name.lower().endswith(".sr.dcm")}
    for path in outputs:
        check_output(path)
    opened = open_model(model)
    progress("Reading", 0)
    read = read_inputs(
        _several(inputs), opened.description, mpp, [str(s) for s in _several(series)]
    )
    for path in outputs:
        check_output(path, kind_of_inputs(read, opened.description))
        if isinstance(read, list):
            check_source(path, read[0])
    from radpathseg import engine

    result = engine.run(engine.loaded(opened, device), read, options, progress)
    for path in (path for path in outputs if path not in cited):
        progress(f"Writing {path.name}", 1)
        save(path, result)
    return result


def evaluate(
    prediction: Place | Result | Segmentation,
    truth: Place | Segmentation,
    *,
    model: Place | None = None,
    mpp: float | None = None,
) -> list[dict[str, Any]]:
    """A row of scores for each label and region. `model` names a file's unnamed labels."""
    from concurrent.futures import ThreadPoolExecutor
    from dataclasses import replace

    from radpathseg.files import stem
    from radpathseg.formats.legend import Legend
    from radpathseg.formats.reading import read_layers
    from radpathseg.metrics.comparison import compare

    def layers(source: Place | Result | Segmentation) -> list[Segmentation]:
        if isinstance(source, Cine | SlideResult):
            raise RadPathSegError(
                "A cine or a slide cannot be scored whole. Score a frame or a region."
            )
        found = source.segmentation if isinstance(source, Result) else source
        read = [found] if isinstance(found, Segmentation) else read_layers(Path(found))
        return [
            replace(x, geometry=Image(x.array, x.geometry).with_scale(mpp).geometry) for x in read
        ]

    with ThreadPoolExecutor(2) as pool:
        predicted, true = pool.map(layers, (prediction, truth))
    if model is not None:
        predicted = [Legend.of_model(open_model(model).description).applied(x) for x in predicted]
    name = "" if isinstance(truth, Segmentation) else stem(Path(truth))
    return as_records(compare(predicted, true, name))


def models() -> list[Description]:
    """The bundled models, with their cards."""
    return [open_model(name).description for name in bundled_ids()]


def batch(
    folder: Place,
    model: Place,
    output: Place,
    *,
    truth: Place | None = None,
    shard: tuple[int, int] = (1, 1),
    ending: str = "",
    device: str = "auto",
    mpp: float | None = None,
    quality: str = "fast",
    progress: Progress = silent,
) -> "list[CaseRecord]":
    """Segment every case below a folder. A case that fails has its `error` set; the rest go on."""
    from radpathseg.cohort.batch import Batch

    job = Batch(Path(folder), open_model(model), Path(output), Path(truth) if truth else None,
                ending, device, mpp, Options(quality))  # fmt: skip
    return job.run(shard, progress)


def train(
    data: Place,
    output: Place,
    *,
    progress: Progress = silent,
    say: Callable[[str], None] = lambda text: None,
    **options: Any,
) -> Description | None:
    """Train a model into `output`. The options are those of `radpathseg_training.run.Request`."""
    from radpathseg_training import run

    model = run.train(run.Request(Path(data), Path(output), **options), progress, say)
    return model.description if model else None


def demo(output: Place = "radpathseg-demo", progress: Progress = silent) -> list[dict[str, Any]]:
    """Run both networks on built-in phantoms, and write labels, scores and pictures."""
    from radpathseg.demonstration import run_demo

    return run_demo(Path(output), progress)


def doctor() -> str:
    """Versions, device, memory and the models' checksums; nothing about patients."""
    from radpathseg.diagnosis import diagnose

    return diagnose().text


def _several(value: Any) -> list[Any]:
    return [value] if isinstance(value, str | Path | Image | int) else list(value)
