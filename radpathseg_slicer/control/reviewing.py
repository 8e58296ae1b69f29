"""Going through the doubtful regions, approving segments, and editing objects with a click."""

from typing import Any

from radpathseg.errors import RadPathSegError
from radpathseg.segmentation import Mask
from radpathseg.steps import at_once
from radpathseg_slicer.control.segmenting import UNCERTAINTY_ROLE
from radpathseg_slicer.control.session import Session
from radpathseg_slicer.scene import segments, views
from radpathseg_slicer.scene.nodes import Node, from_world, in_scene, remove_node, to_world
from radpathseg_slicer.scene.settings import read_attribute, write_attribute

TOOLS = {
    "removed": ("vtkMRMLMarkupsFiducialNode", 1, "Click the object to remove."),
    "split": (
        "vtkMRMLMarkupsLineNode",
        2,
        "Click on each side of the object, to cut along the line.",
    ),
    "merged": ("vtkMRMLMarkupsLineNode", 2, "Click inside each of the two objects."),
}
"""For each function of `radpathseg.object_edits`: its markup, its points and its prompt."""


class Reviewing:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.current = -1
        self.tool: tuple[str, Node] | None = None

    @property
    def doubts(self) -> list[dict[str, Any]]:
        return read_attribute(self.session.output, "Doubts", [])

    def table(self) -> list[dict[str, Any]]:
        names = {label.value: label.name for label in self.session.model.description.labels}
        return [
            {"region": n, "near": names.get(d["label"], ""), "share of doubt": f"{d['share']:.0%}",
             "checked": "yes" * d["checked"]}
            for n, d in enumerate(self.doubts, start=1)
        ]  # fmt: skip

    def show_uncertainty(self, visible: bool) -> None:
        session = self.session
        session.settings["show_uncertainty"] = visible
        if overlay := session.output and session.output.GetNodeReference(UNCERTAINTY_ROLE):
            views.show_uncertainty(overlay, visible=visible)
        elif visible and session.output:
            session.say("This segmentation has no uncertainty map. Click Segment to make one.")

    def next(self) -> None:
        doubts = self.doubts
        order = [*range(self.current + 1, len(doubts)), *range(min(self.current + 1, len(doubts)))]
        index = next((n for n in order if not doubts[n]["checked"]), None)
        if index is None:
            self.session.say("No doubtful region is left to check.")
        else:
            self.go_to(index)

    def go_to(self, index: int) -> None:
        session, doubt, self.current = self.session, self.doubts[index], index
        views.jump_to(to_world(session.volume, doubt["centre_ras"]))
        for held in session.held():
            if held.made_as and held.segment.label.value == doubt["label"]:
                session.editor.select(held.id)
        session.say(f"Region {index + 1} of {len(self.doubts)}.")

    def mark_checked(self) -> None:
        doubts = self.doubts
        if not 0 <= self.current < len(doubts):
            raise RadPathSegError("No region is chosen. Click Next first.")
        doubts[self.current]["checked"] = True
        write_attribute(self.session.output, "Doubts", doubts)
        self.next()

    def approve(self, *, every: bool) -> None:
        session = self.session
        chosen = [h for h in session.held() if every or h.id == session.editor.selected()]
        if not chosen:
            raise RadPathSegError("No segment is selected. Select one in the editor.")
        for held in chosen:
            segments.set_status(
                session.output.GetSegmentation().GetSegment(held.id), segments.APPROVED
            )

    def pick_tool(self, name: str) -> None:
        self.session.held()
        self._drop_tool()
        markup, _, prompt = TOOLS[name]
        self.tool = name, views.start_placing(markup, "Click")
        self.session.say(prompt)

    def tick(self) -> None:
        if self.tool is None:
            return
        name, markup = self.tool
        points = views.placed_points(markup) if in_scene(markup) else None
        if points is None or len(points) >= TOOLS[name][1]:
            self._drop_tool()
            if points:
                self._edit(name, points)

    def _edit(self, name: str, world: list[list[float]]) -> None:
        """Applies to the first segment that has an object there, the selected one before others."""
        from radpathseg import object_edits

        session = self.session
        everything, grid = session.held(), session.grid()
        points = [grid.to_kji(from_world(session.volume, point)) for point in world]
        fault = RadPathSegError("The segmentation has no segments. Click Segment.")
        for held in sorted(everything, key=lambda h: h.id != session.editor.selected()):
            try:
                mask = getattr(object_edits, name)(held.segment.mask, *points)
            except RadPathSegError as error:
                fault = error
                continue
            session.editor.save_state()
            whole = Mask.of(mask.within(grid.whole))
            at_once(segments.writing_masks(session.output, {held.id: whole}, session.volume, grid))
            session.say("Done. Undo takes it back.")
            return
        raise fault

    def _drop_tool(self) -> None:
        if self.tool:
            remove_node(self.tool[1])
        self.tool = None
