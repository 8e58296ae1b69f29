"""A cine's frames as the user has left them, and the tables that follow them."""

from dataclasses import replace
from itertools import chain

from radpathseg.metrics.cardiac import cardiac_function, volume_curve
from radpathseg.segmentation import Mask, Segment, Segmentation
from radpathseg_slicer.control.session import Session
from radpathseg_slicer.scene import tables
from radpathseg_slicer.scene.segments import Held, Reader
from radpathseg_slicer.scene.volumes import browser_of


class Frames:
    def __init__(self, session: Session) -> None:
        self.session = session
        self._readers: dict[int, Reader] = {}
        """One for each frame, so that only an edited frame is read again."""

    def clear(self) -> None:
        self._readers = {}

    def read(self, *, with_own: bool) -> list[Segmentation]:
        """Empty unless the output is a cine's. The user's own segments go by their names."""
        session, model = self.session, self.session.model.description
        browser = browser_of(session.output)
        if browser is None:
            return []
        sequence, grid = browser.GetSequenceNode(session.output), session.grid()
        frames = [
            self._readers.setdefault(n, Reader()).read(node, node, grid)
            for n, node in enumerate(
                map(sequence.GetNthDataNode, range(sequence.GetNumberOfDataNodes()))
            )
        ]
        labels = {label.name: label for label in model.labels}
        for held in chain(*frames) if with_own else ():
            value = max(label.value for label in labels.values()) + 1
            labels.setdefault(_name(held), replace(held.segment.label, value=value))

        def joined(frame: list[Held]) -> Segmentation:
            parts = [
                Segment(label, Mask.joined(h.segment.mask for h in frame if _name(h) == name))
                for name, label in labels.items()
            ]
            return replace(Segmentation.of(parts, grid), source=model.id)

        return [joined(frame) for frame in frames]

    def refresh_tables(self) -> None:
        session, settings = self.session, self.session.settings
        if frames := self.read(with_own=False):
            name, is_new = session.output.GetName(), settings["curve"] is None
            tables.keep_table(settings, "curve", f"{name} volumes", volume_curve(frames))
            tables.keep_table(settings, "function", f"{name} function", cardiac_function(frames))
            if is_new:
                colours = [label.color for label in frames[0].labels]
                session.host.show_plot(tables.add_plot(settings["curve"], "volume", colours))


def _name(held: Held) -> str:
    return held.made_as or held.segment.label.name
