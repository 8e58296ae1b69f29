"""Redraws the manual's pictures from the phantoms: python Testing/make_pictures.py"""

import tempfile
from pathlib import Path

import numpy as np
import PIL.Image
import slicer

from standins import application, pythonqt
from standins.rendering import render_views
from standins.user import User

PICTURES = Path(__file__).parents[1] / "docs" / "pictures"
SECTIONS = (
    "main",
    "Options",
    "Results",
    "Compare with ground truth",
    "Review",
    "Correct",
    "Teach",
    "Many cases",
)


def draw(user, name, *shown):
    for section in SECTIONS:
        user[section].setVisible(section in shown)
        if section != "main":
            user[section].collapsed = False
    user.wait()
    window = user.widget.window
    for _ in range(3):
        pythonqt.application.processEvents()
        window.resize(470, 520)
    panel = PIL.Image.fromqpixmap(window.grab()).convert("RGB")
    views = PIL.Image.fromarray(render_views(in_3d=name == "dssegment"))
    views = views.resize((views.width * panel.height // views.height, panel.height))
    picture = PIL.Image.fromarray(np.hstack([panel, views]))
    picture.quantize(256, dither=PIL.Image.Dither.NONE).save(
        PICTURES / f"{name}.png", optimize=True
    )


def segmented(module, model):
    from radpathseg_slicer.samples import load_phantom

    slicer.mrmlScene.Clear(0)
    user = User(module)
    user.pick("model", model)
    user.choose("input0", load_phantom(user.session.dimensions)[0])
    user.click("Segment")
    draw(user, module.lower(), "main", "Results")
    return user


with tempfile.TemporaryDirectory() as folder:
    application.start(Path(folder))
    user = segmented("DSSegment", "cardiac-mri")
    user["show_uncertainty"].click()
    user.click("Next")
    user.click("Checked")
    draw(user, "review", "Results", "Review")
    user.widget.cleanup()
    user = segmented("DRAHistology", "colon-glands")
    user.click("Split")
    user.place((0, 78, 5), (0, 78, 165))
    draw(user, "teach", "Results", "Correct", "Teach")
    user.widget.cleanup()
