import csv
import os
import subprocess
import sys
import time

import numpy as np
import pytest

import radpathseg
from dicom_files import save, slices_of
from helpers import brain, heart, write
from radpathseg.cohort.cases import find_cases
from radpathseg.formats.reading import read_layers
from radpathseg.model.folder import open_model

HEART = np.s_[0:8, 40:136, 35:131]


@pytest.fixture
def cohort(tmp_path):
    for n in range(4):
        image, truth = heart(n)
        write(tmp_path / "in" / f"case{n}.nii.gz", image.cropped(HEART))
        write(tmp_path / "in" / f"case{n}_gt.nii.gz", truth)
    return tmp_path / "in", tmp_path / "out"


def table(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def stamps(folder):
    return {p.name: p.stat().st_mtime_ns for p in folder.glob("*.seg.nrrd")}


def test_a_bad_case_is_recorded_and_the_rest_are_scored(cli, cohort):
    source, out = cohort
    (source / "=1+<b>.nii.gz").write_text("damaged")
    status, text, err = cli("batch", source, "--model", "cardiac-mri", "-o", out, "--truth", source)
    assert status == 1 and "4 done, 1 failed" in text and "cut short" in err
    rows = table(out / "results.csv")
    assert len(rows) == 13 and [r["case"] for r in rows if r["error"]] == ["'=1+<b>"]
    scores = [float(r["dice"]) for r in rows if r["name"] == "left ventricle"]
    line = table(out / "summary.csv")[2]
    assert float(line["dice"]) == pytest.approx(np.mean(scores), abs=1e-6)
    assert min(scores) <= float(line["dice_low"]) < float(line["dice_high"]) <= max(scores)
    assert (line["cases"], line["misses"]) == ("4", "0")
    page = (out / "report.html").read_text()
    assert "<b>" not in page and 'src="http' not in page and "Bernard" in page
    means = {
        f"case{n}": np.mean([float(r["dice"]) for r in rows if r["case"] == f"case{n}"])
        for n in range(4)
    }
    assert sorted(means, key=page.index) == sorted(means, key=means.get)


def test_a_second_run_does_only_what_changed_and_keeps_edits(cohort):
    source, out = cohort
    radpathseg.batch(source, "cardiac-mri", out)
    first = stamps(out)
    for n in (1, 2):
        write(source / f"case{n}.nii.gz", heart(9)[0].cropped(HEART))
    edited = write(out / "case2.seg.nrrd", heart()[1]).read_bytes()
    records = radpathseg.batch(source, "cardiac-mri", out)
    assert [n for n in sorted(first) if stamps(out)[n] == first[n]] == [
        "case0.seg.nrrd",
        "case3.seg.nrrd",
    ]
    assert (out / "case2.seg.nrrd").read_bytes() == edited
    assert [r.name for r in records if "is kept" in r.error] == ["case2"]


def test_shards_split_the_work_and_their_tables_combine(cohort):
    source, out = cohort
    done = [
        radpathseg.batch(source, "cardiac-mri", out, truth=source, shard=(n, 3)) for n in (2, 1, 3)
    ]
    assert [[r.name for r in records] for records in done] == [
        ["case1"],
        ["case0", "case3"],
        ["case2"],
    ]
    assert len(table(out / "results.csv")) == 12


def test_a_killed_batch_resumes_with_nothing_lost_repeated_or_half_written(cohort):
    source, out = cohort
    command = [
        sys.executable,
        "-m",
        "radpathseg",
        "batch",
        source,
        "--model",
        "cardiac-mri",
        "-o",
        out,
    ]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        while not (out / "case1.seg.nrrd").exists():
            assert process.poll() is None
            time.sleep(0.002)
        process.kill()
    before = stamps(out)
    assert len(before) < 4
    records = radpathseg.batch(source, "cardiac-mri", out)
    assert before.items() < stamps(out).items() and not any(r.error for r in records)
    assert all(read_layers(out / r.file)[0].array.any() for r in records)
    assert len(table(out / "results.csv")) == 12
    assert not [name for _, folders, _ in os.walk(out) for name in folders if name.startswith(".")]


def test_cases_are_found_in_the_layouts_that_people_have(tmp_path):
    small = heart()[0].cropped(np.s_[0:4, 0:8, 0:8])
    for name in (
        "a/scan.nii.gz",
        "b/scan.nii.gz",
        "b/scan_seg.nii.gz",
        "labels/c.nrrd",
        "c.nrrd",
        "._c.nrrd",
    ):
        write(tmp_path / "one" / name, small)
    save(tmp_path / "one" / "d", slices_of(small, "MR"))
    cases = find_cases(tmp_path / "one", open_model("cardiac-mri").description)
    assert [case.name for case in cases] == ["c", "a_scan", "b_scan", "d"]
    for image in brain():
        write(tmp_path / "four" / "p1" / f"{image.name}.nii", small)
    (case,) = find_cases(tmp_path / "four", open_model("brain-tumor-mri").description)
    assert [path.stem for path in case.paths] == [image.name for image in brain()]
