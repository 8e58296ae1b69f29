"""What keeps the window alive for a large image gives the results that a small one gets."""

import gc

import numpy as np
import pytest
import slicer

from helpers import write
from radpathseg.formats.reading import read_image
from radpathseg.geometry import Geometry
from radpathseg.image import Image
from radpathseg.metrics.units import Units
from radpathseg_slicer.control import session
from radpathseg_slicer.scene import volumes


def test_a_large_image_gets_the_window_that_slicer_would_choose(application, monkeypatch):
    noise = np.random.default_rng(0).normal(300, 100, (160, 160, 160)).astype(np.int16)
    image = Image(noise, Geometry(noise.shape, np.eye(4)))
    automatic = volumes.add_volume(image).GetDisplayNode()
    monkeypatch.setattr(volumes, "MAX_AUTO_WINDOW_VOXELS", 0)
    sampled = volumes.add_volume(image).GetDisplayNode()
    assert automatic.GetAutoWindowLevel() and not sampled.GetAutoWindowLevel()
    assert sampled.GetWindow() == pytest.approx(automatic.GetWindow(), rel=0.1)
    assert sampled.GetLevel() == pytest.approx(automatic.GetLevel(), rel=0.1)


@pytest.mark.parametrize(
    ("module", "name", "shape", "dtype"),
    [("DSSegment", "ct.nii", (40, 250, 260), np.int16),
     ("DRAHistology", "tile.bmp", (1, 1200, 1300, 3), np.uint8)],
)  # fmt: skip
def test_an_opened_image_keeps_the_memory_that_it_arrived_in(
    open_panel, tmp_path, monkeypatch, module, name, shape, dtype
):
    voxels = np.random.default_rng(0).integers(0, 255, shape, dtype)
    path = write(tmp_path / name, Image(voxels, Geometry(shape[:3], np.eye(4))))
    given, allocate = [], volumes.allocate_voxels

    def noting(count, dtype):
        given.append(allocate(count, dtype))
        return given[-1]

    monkeypatch.setattr(session, "allocate_voxels", noting)
    user = open_panel(module)
    user.click("Open file...", path)
    opened = volumes.image_of(user.session.volume)
    assert np.shares_memory(opened.array, given[0])
    assert not np.shares_memory(opened.array, volumes.image_of(volumes.add_volume(opened)).array)
    del opened, given[:]
    gc.collect()
    assert np.array_equal(volumes.image_of(user.session.volume).array, voxels)


@pytest.mark.parametrize("in_place", [True, False])
def test_a_case_is_never_stored_with_voxels_that_changed_on_the_way(
    user, tmp_path, slowly, in_place
):
    user.click("Segment")
    user.click("Approve all")
    voxels = slicer.util.arrayFromVolume(user.volume)
    before = voxels.copy()
    user.click("Add to training set", tmp_path, wait=False)
    if in_place:
        voxels[:] = 7
        slicer.util.arrayFromVolumeModified(user.volume)
    else:
        slicer.util.updateVolumeFromArray(user.volume, np.full_like(before, 7))
    user.wait()
    stored = [read_image(path).array for path in tmp_path.glob("images/*")]
    if in_place:
        assert "was changed" in user.message and not stored
    else:
        assert np.array_equal(*stored, before)


@pytest.mark.parametrize("user", ["DSSegment"], indirect=True)
def test_an_edit_while_the_segments_are_being_read_is_measured_and_scored(user, slowly):
    user.click("Segment")
    user.choose("truth", user.truth)
    user.click("Compare")
    user.paint(user.structure, user.corner)
    user.wait(lambda: "tables" in user.session.chores)
    user.paint(user.structure, np.s_[0:1, 30:50, 2:22])
    user.wait()
    size = next(row for row in user.control.measuring.rows if row["name"] == user.structure)
    row = next(row for row in user.control.comparing.rows if row.name == user.structure)
    voxel = Units.of(user.session.scaled(volumes.image_of(user.volume)).geometry).voxel_size
    assert size["size"] == row.size_predicted == pytest.approx(user.mask(row.name).sum() * voxel)


@pytest.mark.parametrize("user", ["DSSegment"], indirect=True)
def test_what_is_painted_while_a_result_is_written_is_kept(user, slowly):
    user.click("Segment")
    first = user.mask(user.structure)
    user.click("Segment", wait=False)
    user.wait(lambda: not user.session.foreground)
    assert "result" in user.session.chores
    user.paint(user.structure, user.corner)
    user.wait()
    first[user.corner] = True
    assert np.array_equal(user.mask(user.structure), first) and "Kept" in user.message


@pytest.mark.parametrize("user", ["DSSegment"], indirect=True)
def test_an_edited_segment_stays_alone_in_its_layer_when_the_others_are_replaced(user, slowly):
    user.click("Segment")
    user.paint(user.structure, user.corner)
    before = user.labels()
    user.click("Segment")
    layer = slicer.util.arrayFromSegmentInternalBinaryLabelmap(
        user.output, user.segment_id(user.structure)
    )
    assert np.count_nonzero(layer) == user.mask(user.structure).sum()
    assert np.array_equal(user.labels(), before)


@pytest.mark.parametrize("user", ["DSSegment"], indirect=True)
def test_an_input_that_goes_while_its_result_is_written_gives_a_message(user, slowly):
    user.click("Segment", wait=False)
    user.wait(lambda: "result" in user.session.chores)
    slicer.mrmlScene.RemoveNode(user.volume)
    user.wait()
    assert "changed during the run" in user.message


@pytest.mark.parametrize("user", ["DSSegment"], indirect=True)
def test_comparing_again_while_the_difference_is_drawn_does_not_leave_an_old_one(user, slowly):
    user.click("Segment")
    user.choose("truth", user.truth)
    user.click("Compare")
    rows, overlay = user.control.comparing.rows, user.session.settings["difference"]
    user.paint(user.structure, user.corner)
    user.wait(lambda: user.control.comparing.rows is not rows)
    assert user.session.settings["difference"] is overlay
    user.click("Compare")
    added = slicer.util.arrayFromSegmentBinaryLabelmap(
        user.session.settings["difference"], "Segment_2", user.volume
    )
    assert added[user.corner].all()
