"""Opening and saving from the panels: DICOM, cines and slides."""

import numpy as np
import pydicom
import pytest
import shapely
import slicer

from dicom_files import save, slices_of
from helpers import abdomen, dice, gland_labels, glands, heart, write
from radpathseg.formats.reading import read_image, read_layers
from radpathseg.image import Image
from radpathseg_slicer.scene import volumes
from slide_files import write_slide


def test_a_series_is_chosen_measured_and_saved_as_dicom(open_panel, tmp_path):
    venous = slices_of(abdomen(), number=4, description="Venous")
    save(tmp_path / "study", venous + slices_of(abdomen().cropped(np.s_[0:6, 0:9, 0:9])))
    user = open_panel("DSSegment", "abdomen-ct")
    user.click("Open folder...", tmp_path / "study", "Venous")
    user.click("Segment")
    liver = next(row for row in user.table("sizes") if row["name"] == "liver")
    assert float(liver["mean hu"]) == pytest.approx(
        abdomen().array[user.mask("liver")].mean(), abs=0.1
    )
    user.paint("liver", np.s_[0:2, 0:5, 0:5])
    user.click("Save as...", tmp_path / "organs.dcm")
    seg = pydicom.dcmread(tmp_path / "organs.dcm")
    assert seg.ReferencedSeriesSequence[0].SeriesInstanceUID == venous[0].SeriesInstanceUID
    assert [
        s.SegmentLabel for s in seg.SegmentSequence if s.SegmentAlgorithmType != "AUTOMATIC"
    ] == ["liver"]
    counts = {
        s.label.name: s.mask.count
        for x in read_layers(tmp_path / "organs.dcm")
        for s in x.segments()
    }
    assert counts["liver"] == user.mask("liver").sum()


def test_a_series_from_slicers_database_is_cited(open_panel, application, tmp_path):
    series = slices_of(heart()[0], "MR")
    save(tmp_path, series)
    application.dicom_database |= {
        d.SOPInstanceUID: str(tmp_path / f"IM{d.SOPInstanceUID[-12:]}") for d in series
    }
    volume = volumes.add_volume(heart()[0])
    volume.SetAttribute("DICOM.instanceUIDs", " ".join(d.SOPInstanceUID for d in series))
    user = open_panel("DSSegment", "cardiac-mri")
    user.choose("input0", volume)
    user.click("Segment")
    user.click("Save as...", tmp_path / "heart.sr.dcm")
    assert user.message == "Saved heart.sr.dcm."
    assert pydicom.dcmread(tmp_path / "heart.sr.dcm").StudyInstanceUID == series[0].StudyInstanceUID


def test_a_cine_gets_a_sequence_a_plot_and_its_function(open_panel, tmp_path):
    frames = np.stack([heart(0, c)[0].array for c in (0, 1, 0.5)], -1)
    user = open_panel("DSSegment", "cardiac-mri")
    user.click("Open file...", write(tmp_path / "cine.nii.gz", Image(frames, heart()[0].geometry)))
    user.click("Segment")
    function = {row[""]: row["left ventricle"] for row in user.table("function")}
    browser, counts = volumes.browser_of(user.session.volume), []
    user.paint("myocardium", np.s_[0:1, 0:4, 0:4])
    for frame in (1, 2, 0):
        browser.SetSelectedItemNumber(frame)
        user.wait()
        counts.append(user.mask("left ventricle").sum())
    assert counts == sorted(counts) and user.mask("myocardium")[0, 0, 0]
    assert float(function["ejection percent"]) == pytest.approx(
        100 - 100 * counts[0] / counts[2], abs=0.1
    )
    assert (
        slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLPlotChartNode").GetNumberOfPlotSeriesNodes()
        == 3
    )
    for frame, name in ((1, "fat"), (2, "clot"), (2, "fat")):
        browser.SetSelectedItemNumber(frame)
        user.wait()
        user.paint(name, np.s_[len(name) : len(name) + 1, 0:2, 0:2])
        user.wait()
    user.click("Save as...", tmp_path / "all.nii.gz")
    saved = read_image(tmp_path / "all.nii.gz").array
    assert (saved == 3).sum(axis=(0, 1, 2)).tolist() == [counts[2], *counts[:2]]
    assert saved[0, 0, 0].tolist() == [2, 0, 0]
    assert saved[3:5, 0, 0].tolist() == [[0, 4, 4], [0, 0, 5]]


def test_a_slide_by_region_and_as_a_whole(open_panel, tmp_path):
    pixels = np.full((1500, 4096, 3), 243, np.uint8)
    pixels[600:1048, 3000:3640] = glands()[0].array[0]
    user = open_panel("DRAHistology")
    user.click("Open file...", write_slide(tmp_path / "a.svs", pixels, "svs"))
    assert user.session.grid().shape_kji == (1, 750, 2048)
    user.click("Whole slide...", tmp_path / "whole.geojson")
    user.wait(lambda: user.session.background is None and user.control.is_idle)
    assert len(user.table("objects")) >= 10
    user.draw_roi(np.s_[0:1, 300:524, 1500:1820])
    user.click("Segment")
    assert dice(user.mask("gland"), gland_labels()) > 0.99
    user.click("Save as...", tmp_path / "region.geojson")
    whole, region = (
        shapely.union_all(shapely.from_geojson((tmp_path / f"{n}.geojson").read_text()).geoms)
        for n in ("whole", "region")
    )
    assert whole.intersection(region).area > 0.93 * region.area
