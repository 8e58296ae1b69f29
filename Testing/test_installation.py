"""The first use in Slicer, and each way of getting RadPathSeg. Some need a package index."""

import json
import os
import shutil
import subprocess
import sys
import venv
import zipfile
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest

import start
from helpers import agreement, heart, heart_labels, write
from radpathseg.formats.reading import read_layers
from radpathseg_slicer import installation

ROOT = Path(__file__).parents[1]
CLICK = """
import sys, tempfile, time
from pathlib import Path
checkout = Path(sys.argv[1]), Path(sys.argv[1], "training")
sys.path[:] = [p for p in sys.path if Path(p) not in checkout]
sys.path.append(sys.argv[1] + "/Testing")
import numpy
from standins import application
from standins.user import User

application.start(Path(tempfile.mkdtemp(dir=".")))
for name, model in (("DSSegment", "cardiac-mri"), ("DRAHistology", "colon-glands")):
    before = set(sys.modules)
    application.load_module(name, next(Path(sys.argv[2]).rglob(name + ".py")))
    assert len(set(sys.modules) - before) < 25, "Slicer's start must stay quick"
    user = User(name, next(Path(sys.argv[2]).rglob(name + ".py")))
    user.pick("model", model)
    user.choose("input0", application.samples.popitem()[1](None))
    user.click("Segment")
    numpy.save(name, user.labels())
    assert user.session.model.folder.is_relative_to(sys.argv[2])
    assert sys.argv[2] in " ".join(user.worker_process().cmdline())
    user.widget.cleanup()
assert "torch" not in sys.modules
"""
FIRST_USE = """
import subprocess, sys
from radpathseg_slicer import installation

def pip(arguments, constraints):
    # The tested torch, from the usual index: PyTorch's own may be out of reach.
    arguments = [sys.argv[1]] if "--index-url" in arguments else arguments
    install = [sys.executable, "-m", "pip", "install", "-q", "--no-compile"]
    subprocess.run([*install, "-c", constraints, *arguments], check=True)

assert any(package.startswith("torch") for package in installation.missing())
installation.install(installation.missing(), pip)
assert not installation.missing()
"""


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize(
    ("gpu", "platform", "build"),
    [
        ("", "linux", "cpu"),
        ("12.0, 581.15\n", "win32", "cu130"),
        ("12.0, 572.1", "linux", "cu128"),
        ("6.1, 581.15", "win32", "cu126"),
        ("8.6, 535.104.05\n7.5, 535.104.05", "linux", "cu126"),
        ("3.5, 470.1", "linux", "cpu"),
        ("[N/A], 470.1", "linux", "cpu"),
        ("", "darwin", None),
    ],
)
def test_the_torch_build_suits_the_gpu(gpu, platform, build):
    assert installation.torch_build(gpu, platform) == build


def test_refusal_and_a_broken_download_each_leave_a_way_on(open_panel, monkeypatch):
    import slicer

    from radpathseg_slicer import host
    from radpathseg_slicer.panel.panel import Panel
    from standins import pythonqt

    wanted, failures = ["torch>=2.6", "shapely>=2.0"], [False, True, False]

    def pip(arguments, constraints):
        assert f"numpy=={np.__version__}" in constraints.read_text()
        if failures.pop(0):
            raise subprocess.CalledProcessError(1, "pip")
        wanted.remove(arguments[0])

    monkeypatch.setattr(installation, "missing", lambda: list(wanted))
    monkeypatch.setattr(host, "pip_install", pip)
    window = pythonqt.qt.QWidget()
    panel = Panel("DSSegment", 3, pythonqt.qt.QVBoxLayout(window))
    for answer, words in (
        (False, "Nothing was installed"),
        (True, "click Install again"),
        (True, ""),
    ):
        while panel.building:
            panel.tick()
        assert panel.control is None and not panel.widgets["Install"].isHidden()
        pythonqt.answers[:] = [answer]
        panel.widgets["Install"].click()
        assert words in panel.widgets["problem"].text
    while panel.building:
        panel.tick()
    assert panel.widgets["Segment"].enabled and panel.widgets["Install"].isHidden()
    panel.close()
    slicer.mrmlScene.Clear(0)


def test_the_unpacked_archive_segments_on_its_own(tmp_path):
    run(sys.executable, ROOT / "release" / "build.py", "archive", "-o", tmp_path / "a.zip")
    zipfile.ZipFile(tmp_path / "a.zip").extractall(tmp_path / "extensions")
    description = (
        tmp_path / "extensions/RadPathSeg/share/Slicer-5.12/RadPathSeg.s4ext"
    ).read_text()
    assert "category Segmentation\n" in description and "depends NA\n" in description
    run(sys.executable, "-c", CLICK, ROOT, tmp_path / "extensions", cwd=tmp_path)
    assert agreement(np.load(tmp_path / "DSSegment.npy"), heart_labels()) > 0.99


def test_slicers_packages_stay_and_a_wheel_and_a_git_install_segment(tmp_path):
    venv.create(tmp_path / "slicer", with_pip=True)
    python = tmp_path / "slicer" / ("Scripts" if os.name == "nt" else "bin") / "python"
    pip = (python, "-m", "pip")
    own = [f"{name}=={metadata.version(name)}" for name in (*installation.SLICERS_OWN, "packaging")]
    run(*pip, "install", "-q", "--no-compile", "--no-deps", *own)
    before = json.loads(run(*pip, "list", "--format=json"))
    run(python, "-c", FIRST_USE, start.TESTED_TORCH, cwd=ROOT)
    after = json.loads(run(*pip, "list", "--format=json"))
    assert all(p in after for p in before if p["name"] not in ("pip", "setuptools"))

    release, clone = tmp_path / "SlicerRadPathSeg", tmp_path / "clone"
    shutil.copytree(
        ROOT, clone, ignore=shutil.ignore_patterns(".venv*", ".git", ".*_cache", "dist")
    )
    git = ("git", "-C", clone, "-c", "user.name=Test", "-c", "user.email=test@example.org")
    for words in ("init", "add --all", "commit -m one", "commit --allow-empty -m two"):
        run(*git, *words.split())
    run(
        sys.executable,
        clone / "release" / "build.py",
        "repository",
        release,
        "--url",
        "https://example.com/x",
    )
    assert run("git", "-C", release, "rev-list", "--count", "HEAD") == "1\n"
    assert "example.org" not in (release / "CMakeLists.txt").read_text()
    run(*pip, "wheel", "-q", "--no-deps", "-w", tmp_path, ROOT)
    image = write(tmp_path / "heart.nii.gz", heart()[0])
    for n, source in enumerate((next(tmp_path.glob("*.whl")), f"git+{release.as_uri()}")):
        run(*pip, "install", "-q", "--no-deps", "--force-reinstall", source)
        outputs = tmp_path / f"{n}.nrrd", tmp_path / f"{n}.html"
        run(
            python.with_name("radpathseg"),
            "segment",
            image,
            "--model",
            "cardiac-mri",
            "-o",
            outputs[0],
            "-o",
            outputs[1],
            cwd=tmp_path,
        )
        assert agreement(read_layers(outputs[0])[0].array, heart_labels()) > 0.99
