"""Segment, Cancel and Compare on each module's panel, with a real scene, worker and weights."""

import gc
import shutil

import numpy as np
import psutil
import pytest
import slicer
import vtk

import radpathseg
from helpers import agreement, brain, dice, gland_labels, glands, heart, heart_labels, write
from radpathseg.formats.reading import read_layers
from radpathseg.model.folder import BUNDLED
from radpathseg_slicer.scene import results, volumes
from radpathseg_slicer.scene.settings import read_attribute
from standins.rendering import render_views


def node_ids():
    return {node.GetID() for node in slicer.mrmlScene.GetNodes()}


def start_slow_run(user):
    user.pick("quality", "best")
    if user.session.dimensions == 2:
        user["mpp"].setValue(2)
    user.click("Segment", wait=False)
    user.wait(lambda: "tile" in user.session.foreground.stage)


def test_segment_gives_pythons_and_the_command_lines_labels(user, cli, tmp_path):
    image, expected = (
        (heart()[0], heart_labels())
        if user.session.dimensions == 3
        else (glands()[0], gland_labels())
    )
    user.click("Segment")
    model = user.session.model.description
    cli(
        "segment", write(tmp_path / "a.nrrd", image), "--model", model.id, "-o", tmp_path / "b.nrrd"
    )
    assert np.array_equal(user.labels(), expected)
    assert np.array_equal(read_layers(tmp_path / "b.nrrd")[0].array, expected)
    for label in model.labels:
        segment = user.output.GetSegmentation().GetSegment(user.segment_id(label.name))
        assert tuple(round(255 * c) for c in segment.GetColor()) == label.color
        assert f"SCT^{label.terminology.type.value}" in segment.GetTerminology()
    assert results.source_of(user.output) is user.volume
    assert read_attribute(user.output, "Run")["sha256"] == model.weights_sha256
    assert "not a medical device" in user["notice"].text and model.id in user["card"].plainText


def test_the_views_show_the_segments(user):
    in_3d = user.session.dimensions == 3
    before = render_views(in_3d=in_3d)
    user.click("Segment")
    changed = (render_views(in_3d=in_3d) != before).any(axis=-1)
    assert all(view.mean() > 0.02 for view in np.hsplit(changed, 1 + in_3d))


def test_cancel_leaves_the_scene_as_it_was_and_the_worker_warm(user):
    user.wait()
    before, worker = node_ids(), user.worker_process()
    start_slow_run(user)
    user.click("Cancel", wait=False)
    assert user.message == "Cancelled." and user["Segment"].enabled
    user.wait()
    assert node_ids() == before
    user.pick("quality", "fast")
    user.session.settings["mpp"] = 0.0
    user.click("Segment")
    assert user.mask(user.structure).any() and user.worker_process() == worker


def test_compare_gives_the_engines_scores_a_table_and_an_overlay(user, tmp_path):
    user.click("Segment")
    user.choose("truth", user.truth)
    user.click("Compare")
    image, truth = heart() if user.session.dimensions == 3 else glands()
    expected = radpathseg.evaluate(radpathseg.segment(image, user.session.model_name), truth)
    assert user.control.comparing.table[:-1] == [pytest.approx(row) for row in expected]
    assert user.table("scores")[0]["dice"] == f"{expected[0]['dice']:.3f}"
    assert user.session.settings["scores"].GetNumberOfRows() == len(expected) + 1
    overlay = user.session.settings["difference"]
    missed = slicer.util.arrayFromSegmentBinaryLabelmap(overlay, "Segment_1", user.volume) > 0
    assert np.array_equal(missed, (truth.array > 0) & (truth.array != user.labels()))
    user.click("Export CSV...", tmp_path / "scores.csv")
    assert "surface_dice" in (tmp_path / "scores.csv").read_text()
    user.click("Hide")
    assert not user.table("scores") and user.session.settings["difference"] is None


def test_a_label_map_is_matched_by_value_and_the_user_can_change_that(open_panel):
    user = open_panel("DSSegment", "cardiac-mri")
    image, truth = heart()
    user.choose("input0", volumes.add_volume(image))
    user.click("Segment")
    swapped = np.array([0, 3, 2, 1], np.uint8)[truth.array]
    matrix = image.geometry.ijk_to_ras
    user.choose(
        "truth",
        slicer.util.addVolumeFromArray(swapped, matrix, "truth", "vtkMRMLLabelMapVolumeNode"),
    )
    user.click("Compare")
    assert user.table("matches")[0]["matched by"] == "value"
    assert float(user.table("scores")[2]["dice"]) < 0.05
    user.pick("match2", "label 1")
    user.wait()
    assert float(user.table("scores")[2]["dice"]) > 0.85


def test_the_chosen_volume_and_its_transform_are_respected(open_panel):
    user = open_panel("DSSegment", "cardiac-mri")
    volume = volumes.add_volume(heart()[0])
    volumes.add_volume(heart(5, 1)[0])
    turn, parent = vtk.vtkTransform(), slicer.mrmlScene.AddNewNodeByClass("vtkMRMLTransformNode")
    turn.RotateWXYZ(70, 1, 2, 3)
    turn.Translate(40, 0, -90)
    parent.SetMatrixTransformToParent(turn.GetMatrix())
    volume.SetAndObserveTransformNodeID(parent.GetID())
    user.choose("input0", volume)
    user.click("Segment")
    assert user.output.GetParentTransformNode() is parent
    assert agreement(user.labels(), heart_labels()) == 1


def test_brain_sequences_are_assigned_for_the_user_to_confirm(open_panel):
    user = open_panel("DSSegment")
    nodes = [volumes.add_volume(image) for image in brain()[::-1]][::-1]
    user.pick("model", "brain-tumor-mri")
    user.wait()
    assert [
        user[f"input{n}"].currentNode() for n in range(4)
    ] == nodes and "Check them" in user.message
    user.click("Segment")
    sizes = {row["name"]: float(row["size"]) for row in user.table("sizes")}
    assert sizes["WT"] == pytest.approx((user.labels() > 0).sum() * 1.8**3 / 1000, rel=0.01)
    assert sizes["WT"] > sizes["TC"] > sizes["ET"] > 0


def test_the_state_survives_saving_and_reopening_the_scene(user, tmp_path):
    user.click("Segment")
    user.paint(user.structure, user.corner)
    user.choose("truth", user.truth)
    user.click("Compare")
    user.click("Next")
    user.click("Checked")
    user.pick("quality", "best")
    tables, labels = [user.table(name) for name in ("sizes", "scores", "doubts")], user.labels()
    assert slicer.mrmlScene.WriteToMRB(str(tmp_path / "scene.mrb"))
    slicer.mrmlScene.Clear(0)
    user.wait()
    assert user.output is None and not user.table("sizes")
    assert slicer.mrmlScene.ReadFromMRB(str(tmp_path / "scene.mrb"))
    user.wait()
    assert [user.table(name) for name in ("sizes", "scores", "doubts")] == tables
    assert np.array_equal(user.labels(), labels) and user["quality"].currentText == "best"
    assert {row["name"]: row["status"] for row in tables[0]}[user.structure] == "edited"


@pytest.mark.parametrize("fault", ["killed", "scene was closed", "input left"])
def test_after_a_fault_in_mid_run_the_next_click_works(user, fault):
    from radpathseg_slicer.samples import load_phantom

    start_slow_run(user)
    if fault == "killed":
        user.worker_process().kill()
    elif fault == "scene was closed":
        slicer.mrmlScene.Clear(0)
    else:
        slicer.mrmlScene.RemoveNode(user.volume)
    user.wait()
    assert fault in user.message and user.output is None
    user.pick("model", "cardiac-mri" if user.session.dimensions == 3 else "colon-glands")
    user.pick("quality", "fast")
    user.session.settings["mpp"] = 0.0
    user.choose("input0", load_phantom(user.session.dimensions)[0])
    user.click("Segment")
    assert user.mask(user.structure).any()


def test_a_users_folder_is_a_model_and_its_damage_is_told(user, tmp_path):
    folder = shutil.copytree(BUNDLED / user.session.model_name, tmp_path / "mine")
    whole = (folder / "weights.safetensors").read_bytes()
    (folder / "weights.safetensors").write_bytes(whole[:1000])
    user.pick("model", "From a folder...", folder)
    user.click("Segment")
    assert "checksum" in user.message and user.output is None
    (folder / "weights.safetensors").write_bytes(whole)
    user.click("Segment")
    assert user["model"].currentText == "mine" and user.mask(user.structure).any()


def test_both_modules_run_at_once_on_one_worker(open_panel):
    users = open_panel("DSSegment", "cardiac-mri"), open_panel("DRAHistology")
    for user, image in zip(users, (heart()[0], glands()[0]), strict=True):
        user.choose("input0", volumes.add_volume(image))
        user.click("Segment", wait=False)
    for user, expected in zip(users, (heart_labels(), gland_labels()), strict=True):
        user.wait()
        assert np.array_equal(user.labels(), expected)
    assert users[0].worker_process() == users[1].worker_process()


def test_two_hundred_clicks_leave_memory_and_the_scene_flat(open_panel):
    user = open_panel("DRAHistology")
    user.choose("input0", volumes.add_volume(glands()[0].cropped(np.s_[0:1, 0:160, 0:170])))

    def after(clicks):
        for _ in range(clicks):
            user.click("Segment", wait=False)
            user.wait(lambda: user.session.foreground is None)
        user.wait()
        gc.collect()
        return len(node_ids()), np.array(
            [p.memory_info().rss for p in (psutil.Process(), user.worker_process())]
        )

    (nodes, early), (later_nodes, late) = after(20), after(180)
    assert later_nodes == nodes and (late - early).max() < 30e6
    assert dice(user.mask("gland"), gland_labels()[:, :160, :170]) > 0.8


def test_the_self_test_the_sample_and_the_doctor(user, application):
    test = getattr(user.widget.source, f"{user.panel.module}Test")()
    test.runTest()
    assert "passed" in test.message
    assert application.samples[user.volume.GetName()](None).GetImageData()
    user.click("Check installation")
    assert "No faults found" in user["diagnosis"].text
