"""Segments a slide block by block, and joins the objects that cross from one to the next."""

from dataclasses import replace
from math import ceil

import numpy as np
import shapely

from radpathseg.formats.slides import Slide
from radpathseg.geometry import Geometry, relative
from radpathseg.image import Image
from radpathseg.inference.predictor import Predictor
from radpathseg.inference.prepare import Grid
from radpathseg.inference.suitability import model_input, scale_notes
from radpathseg.outlines import Outline, polygons_of
from radpathseg.progress import Progress, part
from radpathseg.result import Options, SlideResult

BLOCK = 1792
MARGIN = 128
"""Both count pixels of the model's grid. The margin is seen, and its labels are not used."""
SIMPLIFY = 0.25
PROBE = 8192


def segment_slide(
    predictor: Predictor, slide: Slide, options: Options, progress: Progress, block: int = BLOCK
) -> SlideResult:
    model, notes = predictor.description, list[str]()
    overview = model_input([slide.overview(part(progress, 0, 0.05))], model, [])
    notes += scale_notes(slide.geometry, model)
    probe = Grid.of(replace(slide.geometry, shape_kji=(1, PROBE, PROBE)), model)
    step = PROBE / probe.shape_kji[2]
    height, width = (max(round(n / step), 1) for n in slide.geometry.shape_kji[1:])
    rows, columns = ceil(height / block), ceil(width / block)

    outlines: list[Outline] = []
    growing: list[list[shapely.Polygon]] = [[] for _ in model.labels]
    for row in range(rows):
        top, bottom = row * block, min((row + 1) * block, height)
        for column in range(columns):
            done = row * columns + column
            start, end = (0.05 + 0.95 * n / (rows * columns) for n in (done, done + 1))
            stage = part(progress, start, end, f"Block {done + 1} of {rows * columns}. ")
            # Blocks share their last row and column of samples, so that their polygons abut.
            core = (
                slice(top, bottom + 1),
                slice(column * block, min((column + 1) * block, width) + 1),
            )
            seen = tuple(slice(max(s.start - MARGIN, 0), min(s.stop - 1 + MARGIN, n))
                         for s, n in zip(core, (height, width), strict=True))  # fmt: skip
            fields = _fields(predictor, slide, seen, step, probe, options, stage, notes)
            for polygons, field in zip(growing, fields, strict=False):
                # One sample of nothing all round closes the objects at the slide's own edge.
                wanted = tuple(slice(s.start - (s.start == 0), s.stop) for s in core)
                padded = tuple(slice(s.start - 1, s.stop + 1) for s in seen)
                window = np.pad(field, 1)[relative(wanted, padded)]
                polygons += polygons_of(window, (wanted[1].start, wanted[0].start))
        for label, polygons in zip(model.labels, growing, strict=True):
            joined = _joined(polygons, block)
            polygons[:] = [p for p in joined if p.bounds[3] >= bottom and row < rows - 1]
            for polygon in (p for p in joined if p.bounds[3] < bottom or row == rows - 1):
                full = shapely.transform(polygon.simplify(SIMPLIFY), lambda xy: (xy + 0.5) * step)
                outlines.append(Outline(label, full))
    smallest = min((rule.min_size for rule in model.postprocessing.cleaning), default=0) * step**2
    kept = tuple(o for o in outlines if o.polygon.area > smallest / 2)
    return SlideResult(kept, slide.geometry, overview, model, tuple(dict.fromkeys(notes)))


def _fields(
    predictor: Predictor,
    slide: Slide,
    seen: tuple[slice, ...],
    step: float,
    probe: Grid,
    options: Options,
    progress: Progress,
    notes: list[str],
) -> list[np.ndarray]:
    """For each label, a map over `seen` that is above one half where the label wins."""
    height, width = (s.stop - s.start for s in seen)
    corner = seen[0].start * step, seen[1].start * step
    pixels = slide.pixels(
        corner, (height, width), step, skip_glass=True, progress=part(progress, 0, 0.1)
    )
    image = Image(pixels[None], Geometry.of_picture(height, width))
    grid = replace(probe, shape_kji=(1, height, width))
    found = predictor.estimate(image, options, part(progress, 0.1, 1), notes, grid)
    if found is None:
        return []
    fields = []
    for n in range(1, len(found.probabilities)):
        rival = np.delete(found.probabilities, n, axis=0).max(axis=0)
        field = np.zeros((1, height, width), np.float32)
        field[found.box] = (1 + found.probabilities[n] - rival) / 2
        fields.append(field[0])
    return fields


def _joined(polygons: list[shapely.Polygon], block: int) -> list[shapely.Polygon]:
    bounds = shapely.bounds(polygons).reshape(-1, 4)
    cut = (bounds % block == 0).any(axis=1)
    whole = [p for p, on_edge in zip(polygons, cut, strict=True) if not on_edge]
    pieces = shapely.make_valid([p for p, on_edge in zip(polygons, cut, strict=True) if on_edge])
    parts = shapely.get_parts(shapely.union_all(pieces))
    return whole + [p for p in parts if isinstance(p, shapely.Polygon)]
