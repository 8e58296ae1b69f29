"""The phantoms as Slicer's sample data, and the self-test that runs on them."""

import time
from typing import Any

from radpathseg_slicer import host

PHANTOMS = {3: ("cardiac-mri", "HeartPhantom"), 2: ("colon-glands", "GlandPhantom")}
SELF_TEST_SECONDS = 300
MIN_PHANTOM_DICE = 0.7


def register_phantom(dimensions: int) -> None:
    host.register_sample(PHANTOMS[dimensions][1], "RadPathSeg", lambda: load_phantom(dimensions)[0])


def load_phantom(dimensions: int) -> tuple[Any, Any]:
    """Adds the image and its true segmentation to the scene."""
    from radpathseg import phantoms
    from radpathseg_slicer.scene import results, views, volumes

    model, name = PHANTOMS[dimensions]
    image, truth = phantoms.PHANTOMS[model]()
    volume = volumes.add_volume(image, name)
    node = results.new_segmentation(volume, f"{name} truth")
    results.fill(node, truth.segments(), volume, image.geometry)
    node.GetDisplayNode().SetVisibility(False)
    views.show_background(volume)
    host.fit_slice_views()
    return volume, node


def self_test(panel: Any) -> float:
    """Click Segment and Compare on a phantom. It adds to the scene, and removes nothing from it."""
    panel.build()
    while panel.building:
        panel.tick()
    control = panel.control
    if control is None:
        raise AssertionError("The packages are not installed. Click Install first.")
    session = control.session
    volume, truth = load_phantom(panel.dimensions)
    control.segmenting.choose_model(PHANTOMS[panel.dimensions][0])
    for name, value in {
        "input0": volume,
        "truth": truth,
        "output": None,
        "roi": None,
        "mpp": 0.0,
    }.items():
        session.settings[name] = value
    for button in ("Segment", "Compare"):
        panel.widgets[button].click()
        deadline = time.monotonic() + SELF_TEST_SECONDS
        while not control.is_idle and time.monotonic() < deadline:
            host.process_events()
            time.sleep(0.005)
        if session.failed or not control.is_idle:
            raise AssertionError(f"{button} failed: {session.message or 'it took too long'}")
    dice = control.comparing.table[-1]["dice"]
    if dice < MIN_PHANTOM_DICE:
        raise AssertionError(f"The phantom's Dice is only {dice:.2f}. Click Check installation.")
    return dice
