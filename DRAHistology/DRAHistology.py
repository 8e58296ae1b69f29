"""The DRAHistology module: glands in H&E pictures and slides, with DRA-Net."""

import sys
from pathlib import Path
from typing import Any

import qt
import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModule

# An installed extension has the packages beside this file, and a source folder one level up.
_ROOT = next(p for p in Path(__file__).resolve().parents if (p / "radpathseg_slicer").is_dir())
if str(_ROOT) not in sys.path:
    sys.path.append(str(_ROOT))

from radpathseg_slicer import entry  # noqa: E402

DIMENSIONS = 2
HELP = """
<p>Segments colon glands in H&amp;E pictures and whole slides. Open a picture and click
<b>Segment</b>. On a slide, draw an ROI first, or click <b>Whole slide</b>.</p>
<p><b>Compare</b> scores the result against ground truth. <b>Review</b> leads you to the places
where the model is unsure, <b>Correct</b> has the Segment Editor, and <b>Teach</b> trains a new
model on your corrections. Segments that you edited are never overwritten, and nothing leaves
this computer.</p>
<p>For research use; not a medical device.</p>
"""


class DRAHistology(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        ScriptedLoadableModule.__init__(self, parent)
        from radpathseg.resources import RESOURCES
        from radpathseg_slicer.samples import register_phantom

        parent.title = "DRAHistology"
        parent.categories = ["Segmentation"]
        parent.dependencies = ["Segmentations", "Sequences", "Markups", "Plots"]
        parent.contributors = ["The RadPathSeg project"]
        parent.helpText = HELP
        parent.acknowledgementText = "The network is DRA-Net. Each model's card credits its data."
        parent.icon = qt.QIcon(str(RESOURCES / "Icons" / "DRAHistology.png"))
        slicer.app.connect("startupCompleted()", lambda: register_phantom(DIMENSIONS))


class DRAHistologyWidget(entry.ModuleWidget):
    module, dimensions = "DRAHistology", DIMENSIONS


class DRAHistologyTest(entry.ModuleTest):
    module = "DRAHistology"
