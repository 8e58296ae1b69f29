import os
from importlib.util import find_spec

import pytest
from hypothesis import settings

# Two test processes share the cores with their workers.
os.environ.setdefault("OMP_NUM_THREADS", "1")
settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")

MODULE_TESTS = [
    "test_installation.py", "test_large_images.py", "test_panel_files.py", "test_panels.py",
    "test_refinement.py", "test_worklist.py",
]  # fmt: skip
FILE_TESTS = [
    "test_dicom.py",
    "test_formats.py",
    "test_geometry.py",
    "test_slides.py",
    "test_tiles.py",
]
"""These depend most on the libraries that Slicer ships in older versions."""
collect_ignore = [] if find_spec("slicer") else MODULE_TESTS


def pytest_collection_modifyitems(items):
    """The longest tests start first, so that neither process is left to finish alone."""
    items.sort(key=lambda item: item.path.name not in ("test_installation.py", "test_networks.py"))


def pytest_itemcollected(item):
    if item.path.name in MODULE_TESTS or "application" in item.fixturenames:
        item.add_marker("slicer")
    elif item.path.name in FILE_TESTS:
        item.add_marker("both")


@pytest.fixture(scope="session")
def application(tmp_path_factory):
    pytest.importorskip("slicer")
    from standins import application

    application.start(tmp_path_factory.mktemp("slicer"))
    return application


@pytest.fixture
def open_panel(application):
    import slicer

    from standins.user import User

    users = []

    def open_one(module, model=None):
        users.append(User(module))
        if model:
            users[-1].pick("model", model)
        return users[-1]

    yield open_one
    for user in users:
        user.widget.cleanup()
    slicer.mrmlScene.Clear(0)


@pytest.fixture(params=["DSSegment", "DRAHistology"])
def user(request, open_panel):
    """Each module's panel, with its phantom as the input. `user.structure` is one of its labels."""
    from radpathseg_slicer.samples import PHANTOMS, load_phantom

    dimensions = 3 if request.param == "DSSegment" else 2
    user = open_panel(request.param, PHANTOMS[dimensions][0])
    user.volume, user.truth = load_phantom(dimensions)
    user.structure = "left ventricle" if dimensions == 3 else "gland"
    user.corner = (slice(0, 1), slice(2, 22), slice(2, 22))
    user.choose("input0", user.volume)
    return user


@pytest.fixture
def slowly(application, monkeypatch):
    """Small images take the many small steps that large ones do."""
    monkeypatch.setattr("radpathseg.steps.TURN_SECONDS", -1)
    monkeypatch.setattr("radpathseg_slicer.scene.segments.SLAB_VOXELS", 1)


@pytest.fixture
def cli(capsys):
    """Runs the command line. Returns its status, its output and its messages."""
    from radpathseg.cli import main

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return run
