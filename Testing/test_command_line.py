import json
import os
import subprocess
import sys

import numpy as np
import PIL.Image
import pytest

import radpathseg
from helpers import gland_labels, glands, heart, heart_labels, write
from radpathseg.cli.bar import Pace
from radpathseg.formats.reading import read_layers
from radpathseg.tuning import SPINS_BEFORE_SLEEP


def test_help_imports_nothing_heavy():
    run = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "radpathseg", "segment", "--help"],
        capture_output=True, text=True, check=True,
    )  # fmt: skip
    imported = {line.split("|")[-1].strip() for line in run.stderr.splitlines()}
    assert "argparse" in imported and not imported & {"torch", "numpy", "SimpleITK"}
    assert "--model" in run.stdout


@pytest.mark.skipif(sys.platform != "linux", reason="torch uses GNU OpenMP on Linux")
@pytest.mark.parametrize(
    ("own", "spins"), [({}, SPINS_BEFORE_SLEEP), ({"OMP_WAIT_POLICY": "passive"}, 0)]
)
def test_torchs_threads_spin_briefly_unless_the_user_has_chosen(tmp_path, monkeypatch, own, spins):
    monkeypatch.delenv("GOMP_SPINCOUNT", raising=False)
    image = write(tmp_path / "glands.png", glands()[0])
    words = ["segment", image, "--model", "colon-glands", "-o", tmp_path / "labels.png"]
    run = subprocess.run(
        [sys.executable, "-m", "radpathseg", *words],
        env=os.environ | own | {"OMP_DISPLAY_ENV": "verbose"},
        capture_output=True, text=True, check=True,
    )  # fmt: skip
    assert f"GOMP_SPINCOUNT = '{spins}'" in run.stderr


def test_the_demo_writes_labels_scores_and_pictures_and_never_over_the_last(
    cli, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    for folder in ("radpathseg-demo", "radpathseg-demo-2"):
        status, out, _ = cli("demo")
        assert status == 0 and "not its accuracy" in out and f"{folder}." in out
        assert len(list((tmp_path / folder).iterdir())) == 9
    assert PIL.Image.open(tmp_path / folder / "colon-glands-overlay.png").width == 900


def test_models_lists_four_and_shows_a_card(cli):
    assert [line.split()[0] for line in cli("models")[1].splitlines()[1:]] == [
        "abdomen-ct", "brain-tumor-mri", "cardiac-mri", "colon-glands",
    ]  # fmt: skip
    card = cli("models", "cardiac-mri")[1]
    assert all(word in card for word in ("Bernard", "CC BY-NC-SA", "radpathseg train", "hd95"))


def test_segment_and_evaluate_agree_with_python(cli, tmp_path):
    source, truth = (
        write(tmp_path / n, x) for n, x in zip(("a.nii.gz", "gt.nii.gz"), heart(), strict=True)
    )
    status, out, err = cli("segment", source, "--model", "cardiac-mri", "-o", tmp_path / "b.nii.gz")
    assert (status, out) == (0, "") and "Segmenting" in err
    assert np.array_equal(read_layers(tmp_path / "b.nii.gz")[0].array, heart_labels())
    rows = json.loads(cli("evaluate", tmp_path / "b.nii.gz", truth, "--json")[1])
    assert rows == radpathseg.evaluate(tmp_path / "b.nii.gz", truth)
    assert [(r["label"], r["name"], r["unit"]) for r in rows][2] == (3, "left ventricle", "mm")
    assert cli("evaluate", tmp_path / "b.nii.gz", truth)[1].splitlines()[-1].split()[0] == "mean"


def test_a_picture_gives_a_png_of_label_values(cli, tmp_path):
    source = write(tmp_path / "a.png", glands()[0])
    assert (
        cli("segment", source, "--model", "colon-glands", "-o", tmp_path / "b.png", "--mpp", 0.62)[
            0
        ]
        == 0
    )
    assert np.array_equal(PIL.Image.open(tmp_path / "b.png"), gland_labels()[0])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("segment none.nii.gz --model cardiac-mri -o out.nrrd", "does not exist"),
        ("segment notes.txt --model cardiac-mri -o out.nrrd", "not a kind of image"),
        ("segment text.nii.gz --model cardiac-mri -o out.nrrd", "not a .nii.gz file"),
        ("segment empty --model cardiac-mri -o out.nrrd", "holds no DICOM"),
        ("segment heart.nrrd --model cardiac -o out.nrrd", "Choose one of"),
        ("segment heart.nrrd --model cardiac-mri -o out.doc", "End it in one of"),
        ("segment heart.nrrd --model cardiac-mri -o out.png", "cannot hold"),
        ("segment heart.nrrd --model cardiac-mri -o heart.nrrd", "exists already"),
        ("segment heart.nrrd --model colon-glands -o out.nrrd", "is a volume"),
        ("segment heart.nrrd --model cardiac-mri -o out.nrrd --mpp 0.5", "apply to pictures"),
        ("evaluate heart.nrrd notes.txt", "not a kind of label file"),
        ("batch empty --model cardiac-mri -o out", "holds no images"),
        ("batch . --model cardiac-mri -o out --shard 0/2", "count from 1"),
        ("train empty -o out", "images/"),
        ("train empty -o out --recipe none", "no recipe"),
    ],
)
def test_a_mistake_gets_its_cause_and_leaves_nothing(cli, tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "heart.nrrd", heart()[0])
    (tmp_path / "empty").mkdir()
    for name in ("notes.txt", "text.nii.gz"):
        (tmp_path / name).write_text("Dear colleague")
    before = {p: p.is_file() and p.read_bytes() for p in tmp_path.rglob("*")}
    status, _, err = cli(*arguments.split())
    assert status == 1 and cause in err
    assert {p: p.is_file() and p.read_bytes() for p in tmp_path.rglob("*")} == before


def test_doctor_reports_the_checksums(cli):
    status, out, _ = cli("doctor")
    assert status == 0 and "Device:" in out and "Memory:" in out
    assert all(model.weights_sha256 in out for model in radpathseg.models())


@pytest.mark.parametrize("start", [0.03, 0.6], ids=["new", "resumed"])
def test_the_time_left_does_not_go_by_a_runs_quick_start(start):
    pace = Pace()
    pace.seconds_left(10, start)
    for second in range(11, 61):
        left = pace.seconds_left(second, start + (second - 10) / 7200)
    assert left == pytest.approx((1 - start) * 7200 - 50)
