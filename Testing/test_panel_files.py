"""Opening and saving from the panels: DICOM, cines, slides, worklists and batches."""

import gc

import numpy as np
import psutil
import pydicom
import pytest
import shapely
import slicer

from dicom_files import save, slices_of
from helpers import abdomen, dice, gland_labels, glands, heart, moved, rigid, write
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


def tiles(folder, count):
    for n in range(count):
        write(folder / f"tile{n}.png", glands()[0].cropped(np.s_[0:1, 0:160, 4 * n : 4 * n + 170]))
    return folder


def test_a_worklist_works_ahead_and_continues_after_a_crash(open_panel, tmp_path):
    user = open_panel("DRAHistology")
    user.click("Worklist...", tiles(tmp_path, 4))
    user.wait(lambda: user.table("cases")[1]["status"] == "segmented")
    user.click("Save and next")
    user.paint("gland", np.s_[0:1, 0:5, 0:5])
    user.wait()
    edited = user.mask("gland")
    user.panel.timer.stop()
    user.control.worklist.current = None  # A crash saves nothing on its way out.
    slicer.mrmlScene.Clear(0)

    user = open_panel("DRAHistology")
    user.click("Worklist...", tmp_path)
    assert [row["status"] for row in user.table("cases")][:2] == ["done", "in progress"]
    assert (
        np.array_equal(user.mask("gland"), edited) and user.table("sizes")[0]["status"] == "edited"
    )
    user["doubtful_first"].click()
    user.wait(lambda: all(row["doubt"] for row in user.table("cases")))
    doubts = [float(row["doubt"]) for row in user.table("cases")]
    assert doubts == sorted(doubts, reverse=True)
    for _ in range(3):
        user.click("Save and next")
    assert "No case is left" in user.message
    (saved,) = read_layers(tmp_path / "RadPathSeg results" / "tile1.corrected.seg.nrrd")
    assert saved.array.sum() == edited.sum()


@pytest.mark.parametrize("erased", [np.s_[3:5, 20:60, 30:70], np.s_[0:48, 0:112, 0:144], None])
def test_a_cts_draft_returns_whole_and_its_corrected_file_has_the_images_grid(
    open_panel, tmp_path, erased
):
    write(tmp_path / "ct.nii.gz", moved(abdomen(), rigid((4, 0, 9), (30, -20, 7))))
    user = open_panel("DSSegment", "abdomen-ct")
    user.click("Worklist...", tmp_path)
    for label in user.session.model.description.labels:
        if erased:
            user.paint(label.name, erased, erase=True)
        else:
            user.output.GetSegmentation().RemoveSegment(user.segment_id(label.name))
    user.wait()
    labels, sizes = user.labels() if erased else 0, user.table("sizes")
    user.click("Worklist...", tmp_path)
    assert user.table("cases")[0]["status"] == "in progress"
    assert user.table("sizes") == sizes and bool(sizes) == bool(erased)
    user.click("Save and next")
    saved = read_layers(tmp_path / "RadPathSeg results" / "ct.corrected.seg.nrrd")
    assert (sum(layer.array for layer in saved) == labels).all()


def test_a_worklist_of_a_hundred_cases_leaves_memory_flat(open_panel, tmp_path):
    user = open_panel("DRAHistology")
    user.click("Worklist...", tiles(tmp_path, 101))

    def after(cases):
        for _ in range(cases):
            user.click("Save and next", wait=False)
            user.wait(lambda: user.session.foreground is None)
        user.wait()
        gc.collect()
        return slicer.mrmlScene.GetNumberOfNodes(), psutil.Process().memory_info().rss

    (nodes, early), (later_nodes, late) = after(15), after(85)
    assert later_nodes == nodes and late - early < 15e6
    assert [row["status"] for row in user.table("cases")].count("done") == 100


def test_a_batch_runs_in_the_background(open_panel, tmp_path):
    user = open_panel("DRAHistology")
    user.click("Batch...", tiles(tmp_path / "in", 2), tmp_path / "out", None)
    user.wait(lambda: user.session.background is None)
    assert "2 done, 0 failed" in user.message and (tmp_path / "out" / "report.html").exists()
