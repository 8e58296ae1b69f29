"""Review, correct and teach; and that no action destroys the user's work."""

import numpy as np
import pytest
import slicer
from scipy import ndimage

from helpers import glands, heart
from radpathseg.formats.reading import read_layers
from radpathseg.model.folder import open_model
from radpathseg_slicer.scene import volumes


def statuses(user):
    return {row["name"]: row["status"] for row in user.table("sizes")}


def middle(user):
    return np.s_[3:5, 80:96, 82:96] if user.session.dimensions == 3 else np.s_[0:1, 60:90, 70:100]


def test_the_whole_loop(user, tmp_path):
    user.volume.SetName("Müller Erika")
    user.click("Segment")
    user.choose("truth", user.truth)
    user.click("Compare")
    user["show_uncertainty"].click()
    assert slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLSliceCompositeNode").GetForegroundVolumeID()

    user.click("Next")
    view, doubt = (
        slicer.mrmlScene.GetNodeByID("vtkMRMLSliceNodeRed"),
        user.control.reviewing.doubts[0],
    )
    assert slicer.util.arrayFromVTKMatrix(view.GetSliceToRAS())[:3, 3] == pytest.approx(
        doubt["centre_ras"]
    )
    assert user["editor"].currentSegmentID() == user.segment_id(user.table("doubts")[0]["near"])

    before = user.control.comparing.table[-1]["dice"]
    user.paint(user.structure, middle(user), erase=True)
    user.wait()
    assert user.control.comparing.table[-1]["dice"] < before - 0.001
    assert statuses(user)[user.structure] == "edited"

    user.paint("marker", user.corner)
    user.click("Add to training set", tmp_path)
    assert "No segment is approved" in user.message
    for name in (user.structure, "marker"):
        user["editor"].setCurrentSegmentID(user.segment_id(name))
        user.click("Approve")
        user.click("Add to training set")
    assert "has 1 case" in user.message
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert len(files) == 2 and not any(b"Erika" in bytes(p) + p.read_bytes() for p in files)
    (stored,) = read_layers(next((tmp_path / "labels").iterdir()))
    assert {s.label.name: s.mask.count for s in stored.segments()} == {
        name: user.mask(name).sum() for name in (user.structure, "marker")
    }

    old = user.session.model
    user["minutes"].setValue(0.15)
    user.click("Fine-tune")
    user.click("Segment")
    assert user.session.background and "Kept as you left them" in user.message
    user.wait(lambda: user.session.background is None)
    assert "too few cases" in user["verdict"].text and user.control.teaching.curve[0]["loss"] > 0
    assert open_model(old.folder) == old

    user.pick("model", f"{old.description.id}-tuned-1")
    user.choose("output", None)
    user.click("Segment")
    assert list(statuses(user)) == [*(x.name for x in old.description.labels), "marker"]
    assert all(user.mask(label.name).any() for label in old.description.labels)


def test_no_action_destroys_painted_or_edited_segments(user, tmp_path):
    user.click("Segment")
    user.paint("mine", middle(user))
    user.paint(user.structure, user.corner)
    node, names = user.output, ("mine", user.structure)
    masks = [user.mask(name) for name in names]
    user.choose("truth", user.truth)

    def other_model():
        user.pick("model", "abdomen-ct" if user.session.dimensions == 3 else "colon-glands")
        user.click("Segment")
        user.pick("model", "cardiac-mri" if user.session.dimensions == 3 else "colon-glands")

    def new_output():
        user.choose("output", None)
        user.click("Segment")
        user.choose("output", node)

    for action in (
        lambda: user.click("Segment"),
        lambda: (user.click("Segment", wait=False), user.click("Cancel")),
        lambda: user.click("Compare"),
        lambda: user.click("Hide"),
        lambda: (user.click("Next"), user.click("Checked")),
        lambda: user.click("Save as...", tmp_path / "out.seg.nrrd"),
        other_model,
        new_output,
        lambda: (user.draw_roi(middle(user)), user.click("Segment")),
        lambda: (user.click("Approve all"), user.click("Segment")),
    ):
        action()
        assert user.output is node
        assert all(map(np.array_equal, map(user.mask, names), masks))


def test_what_is_painted_during_a_run_is_kept(user):
    user.click("Segment")
    user.click("Segment", wait=False)
    user.paint(user.structure, user.corner)
    user.wait()
    assert user.mask(user.structure)[user.corner].all()


def test_an_roi_changes_nothing_outside_and_one_undo_restores(user):
    user.click("Segment")
    first = user.mask(user.structure)
    user.paint(user.structure, middle(user), erase=True)
    user.paint(user.structure, user.corner)
    user.paint("mine", (slice(0, 1), slice(30, 34), slice(2, 9)))
    edited, mine = user.labels(), user.mask("mine")
    user.draw_roi(middle(user))
    user["replace_edited"].click()
    user.click("Segment")
    outside = np.ones(edited.shape, bool)
    outside[middle(user)] = False
    assert np.array_equal(user.labels()[outside], edited[outside])
    assert (user.mask(user.structure) == first)[middle(user)].mean() > 0.95
    assert statuses(user)[user.structure] == "edited" and not user["replace_edited"].checked
    user.click("Undo")
    assert np.array_equal(user.labels(), edited) and np.array_equal(user.mask("mine"), mine)


def test_only_ticked_structures_are_segmented(open_panel):
    from standins.pythonqt import qt

    user = open_panel("DSSegment", "cardiac-mri")
    user.choose("input0", volumes.add_volume(heart()[0]))
    user.panel.refresh()
    user["structures"].item(0).setCheckState(qt.Qt.Unchecked)
    user.click("Segment")
    assert statuses(user) == {"myocardium": "model's", "left ventricle": "model's"}


def test_flags_follow_the_edits(open_panel):
    user = open_panel("DSSegment", "cardiac-mri")
    user.choose("input0", volumes.add_volume(heart()[0]))
    user.click("Segment")
    user.paint("right ventricle", heart()[0].geometry.whole, erase=True)
    user.paint("left ventricle", np.s_[0:9, 0:70, 0:30])
    user.wait()
    for words in ("No right ventricle", "2 pieces", "edge of the image", "ml is usual"):
        assert words in user["flags"].text


def test_a_gland_is_removed_split_and_merged_by_clicks(open_panel):
    user = open_panel("DRAHistology")
    user.choose("input0", volumes.add_volume(glands()[0]))
    user.click("Segment")
    count = len(user.table("objects"))
    for tool, points, change in (
        ("Split", [(0, 78, 5), (0, 78, 165)], 1),
        ("Merge", [(0, 55, 85), (0, 100, 85)], 0),
        ("Remove", [(0, 55, 85)], -1),
        ("Undo", [], 0),
    ):
        user.click(tool)
        if points:
            user.place(*points)
        assert len(user.table("objects")) == ndimage.label(user.mask("gland"))[1] == count + change
    user.click_row("objects", 3)
    view = slicer.mrmlScene.GetNodeByID("vtkMRMLSliceNodeRed")
    centre = user.session.grid().to_kji(slicer.util.arrayFromVTKMatrix(view.GetSliceToRAS())[:3, 3])
    row = user.control.measuring.objects[3]
    assert centre[1:] + 0.5 == pytest.approx((row["y"], row["x"]), abs=0.01)
