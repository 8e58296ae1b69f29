"""A cine's frames as the user has left them, and the tables that follow them."""

from dataclasses import replace

from radpathseg.metrics.cardiac import cardiac_function, volume_curve
from radpathseg.segmentation import Mask, Segment, Segmentation
from radpathseg_slicer.control.session import Session
from radpathseg_slicer.scene import tables
from radpathseg_slicer.scene.segments import Reader
from radpathseg_slicer.scene.volumes import browser_of


def edited_frames(session: Session) -> list[Segmentation]:
    """The model's structures in each frame. Empty unless the output is a cine's."""
    browser, model = browser_of(session.output), session.model.description
    if browser is None:
        return []
    sequence, grid, frames = browser.GetSequenceNode(session.output), session.grid(), []
    for node in map(sequence.GetNthDataNode, range(sequence.GetNumberOfDataNodes())):
        masks = {h.made_as: h.segment.mask for h in Reader().read(node, node, grid)}
        parts = [Segment(label, masks.get(label.name, Mask.empty())) for label in model.labels]
        frames.append(replace(Segmentation.of(parts, grid), source=model.id))
    return frames


def refresh_function(session: Session) -> None:
    settings, model = session.settings, session.model.description
    if frames := edited_frames(session):
        name, is_new = session.output.GetName(), settings["curve"] is None
        tables.keep_table(settings, "curve", f"{name} volumes", volume_curve(frames))
        tables.keep_table(settings, "function", f"{name} function", cardiac_function(frames))
        if is_new:
            colours = [label.color for label in model.labels]
            session.host.show_plot(tables.add_plot(settings["curve"], "volume", colours))
