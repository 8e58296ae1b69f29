"""Whole slides: their scale, streaming without seams, and glass."""

import json

import numpy as np
import pytest
import shapely

from helpers import dice, gland_labels, glands
from radpathseg import RadPathSegError, engine, inputs, segment
from radpathseg.formats.slides import Slide
from radpathseg.inference.whole_slide import segment_slide
from radpathseg.model.folder import open_model
from radpathseg.outlines import outlines_of
from radpathseg.progress import silent
from radpathseg.result import Options
from slide_files import write_dicom_slide, write_slide

NAMES = {"svs": "a.svs", "ome": "a.ome.tif", "pyramid": "a.tiff", "plain": "a.tif", "dicom": "a"}


@pytest.mark.parametrize("kind", NAMES)
def test_each_kind_of_slide_gives_its_scale_and_the_pictures_glands(tmp_path, kind):
    path, pixels = tmp_path / NAMES[kind], glands()[0].array[0]
    write_dicom_slide(path, pixels) if kind == "dicom" else write_slide(path, pixels, kind)
    result = segment(path, "colon-glands")
    assert result.image.geometry.spacing_mm_kji[1:] == pytest.approx((0.00062,) * 2, rel=1e-3)
    assert dice(result.array, gland_labels()) > 0.995 and not result.notes


def test_a_screens_resolution_is_no_scale(tmp_path):
    result = segment(
        write_slide(tmp_path / "a.tif", glands()[0].array[0], "screen"), "colon-glands"
    )
    assert not result.image.geometry.calibrated and "was assumed" in result.notes[0]


@pytest.mark.parametrize("block", [57, 100, 128])
def test_a_gland_across_blocks_is_one_gland(tmp_path, block):
    predictor = engine.loaded(open_model("colon-glands"), "auto")
    with Slide(write_slide(tmp_path / "a.tif", glands()[0].array[0])) as slide:
        streamed = segment_slide(predictor, slide, Options(), silent, block=block).outlines
    for gland in (outline.polygon for outline in outlines_of(glands()[1].segments())):
        (found,) = (o.polygon for o in streamed if o.polygon.intersects(gland.buffer(-10)))
        assert gland.intersection(found).area > 0.9 * gland.union(found).area


def test_a_large_slide_streams_skips_glass_and_writes_full_resolution(tmp_path, monkeypatch):
    monkeypatch.setattr(inputs, "MAX_WHOLE_PIXELS", 10**6)
    pixels = np.full((4600, 4600, 3), 243, np.uint8)
    pixels[3800:4248, 3700:4340] = glands()[0].array[0]
    path, stages = write_slide(tmp_path / "a.svs", pixels, "svs"), []
    outputs = [tmp_path / f"a{ending}" for ending in (".geojson", ".csv", ".html")]
    segment(path, "colon-glands", outputs, progress=lambda stage, done: stages.append(stage))
    found = shapely.from_geojson(outputs[0].read_text())
    j, i = np.indices((448, 640)) + 0.5
    assert (
        dice(
            shapely.contains_xy(shapely.union_all(found.geoms), i + 3700, j + 3800),
            gland_labels()[0],
        )
        > 0.95
    )
    assert len(outputs[1].read_text().splitlines()) - 1 == len(
        json.loads(outputs[0].read_text())["features"]
    )
    assert 0 < sum("tile" in stage for stage in stages) < 16  # The whole slide has over 50.
    with pytest.raises(RadPathSegError, match=r"large slide.*\.geojson"):
        segment(path, "colon-glands", tmp_path / "a.png")


def test_a_truncated_slide_is_refused(tmp_path):
    path = write_slide(tmp_path / "a.svs", glands()[0].array[0], "svs")
    path.write_bytes(path.read_bytes()[:100_000])
    with pytest.raises(RadPathSegError, match="cut short"):
        segment(path, "colon-glands")
