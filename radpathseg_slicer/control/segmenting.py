"""The Segment button: from the chosen inputs to segments in the scene."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np
import slicer

from radpathseg import __version__
from radpathseg.channels import channel_order
from radpathseg.errors import RadPathSegError
from radpathseg.geometry import Geometry
from radpathseg.model.folder import Model
from radpathseg.result import Options, Review
from radpathseg.roi import roi_mask
from radpathseg.segmentation import Segment
from radpathseg.steps import Work, unless
from radpathseg.worker.client import Job
from radpathseg.worker.replies import Segmented, Surface
from radpathseg_slicer.control.session import Session
from radpathseg_slicer.scene import results, surfaces, views, volumes
from radpathseg_slicer.scene.nodes import Node, in_scene, matrix_between, remove_node, to_world
from radpathseg_slicer.scene.settings import write_attribute

UNCERTAINTY_ROLE = "RadPathSeg.Uncertainty"


class Segmenting:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.working_on: list[Node] = []
        self.warmed: tuple[Any, ...] = ()
        self.surfaces: Job | None = None

    def choose_model(self, name: str) -> None:
        settings = self.session.settings
        settings["model"], settings["left_out"] = name, []
        self.assign_sequences()

    def assign_sequences(self) -> None:
        """Fill the selectors from the volumes' names, where those tell the sequences apart."""
        channels = self.session.model.description.channels
        nodes = [
            n
            for n in slicer.mrmlScene.GetNodesByClass("vtkMRMLScalarVolumeNode")
            if not n.IsA("vtkMRMLLabelMapVolumeNode") and not n.GetHideFromEditors()
        ]
        order = (
            channel_order([node.GetName() for node in nodes], channels)
            if len(channels) > 1
            else None
        )
        for n, index in enumerate(order or ()):
            self.session.settings[f"input{n}"] = nodes[index]
        if order:
            self.session.say(
                "The sequences were assigned by their names. Check them, then click Segment."
            )

    def warm_up(self) -> None:
        """Start the worker and load the model before the click."""
        session = self.session
        wanted = session.model, session.settings["device"]
        if wanted != self.warmed:
            self.warmed = wanted
            session.worker.submit(Job("warm", {"model": wanted[0], "device": wanted[1]}))

    def is_cine(self) -> bool:
        session = self.session
        return (
            session.model.description.input_count == 1
            and volumes.browser_of(session.volume) is not None
        )

    def segment(self) -> None:
        session, settings, model = self.session, self.session.settings, self.session.model
        nodes = session.inputs()
        cine = self.is_cine() and settings["all_frames"]
        images = [volumes.cine_of(session.volume)] if cine else session.images()
        roi = volumes.roi_of(settings["roi"], session.volume) if settings["roi"] else None
        values = [label.value for label in model.description.labels]
        chosen = tuple(value for value in values if value not in settings["left_out"])
        if not chosen:
            raise RadPathSegError("No structure is ticked. Tick at least one.")
        options = Options(
            settings["quality"],
            roi and Geometry(roi.shape_kji, session.scale_matrix() @ roi.ijk_to_ras),
            chosen if len(chosen) < len(values) else (),
            settings["register"],
        )
        grid, frame = session.grid(), self._frame()

        def is_other() -> bool:
            return (
                self._changed(nodes)
                or not session.grid().same_grid(grid)
                or (not cine and self._frame() != frame)
            )

        def showing(found: Segmented) -> Work[None]:
            if is_other() or not (
                yield from unless(is_other, self.showing(found, model, options, roi))
            ):
                raise RadPathSegError("The input changed during the run. Click Segment again.")

        self.cancel_surfaces()
        session.start(
            "Starting",
            "segment",
            lambda found: session.chores.begin("result", showing(found)),
            watching=nodes,
            model=model,
            device=settings["device"],
            images=images,
            options=options,
        )
        self.working_on = nodes

    def showing(
        self, found: Segmented, model: Model, options: Options, roi: Geometry | None = None
    ) -> Work[Node]:
        session, volume, grid = self.session, self.session.volume, self.session.grid()
        name, kept, fresh = f"{volume.GetName()} {model.description.id}", [], session.output is None
        if len(found.frames) > 1:
            node = results.add_cine_result(volume, found.frames, grid, name)
            session.settings["curve"] = session.settings["function"] = None
        else:
            node = session.output or results.new_segmentation(volume, name)
            session.settings["output"] = node
            if not node.GetSegmentation().GetNumberOfSegments():
                node.CreateDefaultDisplayNodes()
                results.link_to_volume(node, volume)
            session.editor.show(node, volume)
            applying = self._applying(found.frames[0], roi)
            names = yield from unless(lambda: session.output is not node, applying)
            if names is None:
                raise RadPathSegError("The output changed during the run. Click Segment again.")
            kept = names
        session.settings["output"], session.settings["replace_edited"] = node, False
        write_attribute(node, "Run", {
            "model": model.description.id, "sha256": model.description.weights_sha256,
            "version": __version__, "quality": options.quality, "register": options.register,
            "structures": options.structures, "microns_per_pixel": session.settings["mpp"] or None,
            "roi": roi and roi.ijk_to_ras.tolist(),
        })  # fmt: skip
        self._keep_review(node, found.review, roi)
        session.editor.show(node, volume)
        views.show_background(volume)
        present = [s for s in found.frames[0] if s.mask]
        if len(found.frames) == 1:
            self.build_surfaces(node, centre=fresh)
        if fresh and present and not grid.is_flat:
            box = max(present, key=lambda s: s.mask.inside.size).mask.box
            views.jump_to(
                to_world(volume, grid.to_ras(np.array([(s.start + s.stop) // 2 for s in box])))
            )
        lines = [
            f"Found: {', '.join(s.label.name for s in present)}."
            if present
            else "Nothing was found."
        ]
        lines += [f"Kept as you left them: {', '.join(kept)}."] * bool(kept)
        session.say(" ".join([*lines, *found.notes]))
        return node

    def _applying(self, found: list[Segment], roi: Geometry | None) -> Work[list[str]]:
        session, grid, kept = self.session, self.session.grid(), None
        within = roi_mask(grid, roi) if roi else None
        while kept is None:
            yield from session.reading()
            held = session.held()
            session.editor.save_state()
            kept = yield from results.applying_result(
                session.output, held, found, session.volume, grid, within=within,
                replace_edited=session.settings["replace_edited"],
            )  # fmt: skip
        return kept

    def tick(self) -> None:
        job = self.session.foreground and self.session.foreground.job
        if not job or job.task != "segment":
            self.working_on = []
        elif not all(map(in_scene, self.working_on)):
            self.session.cancel(why="The input left the scene, so the run was cancelled.")

    def cancel_surfaces(self) -> None:
        self.session.chores.pop("surfaces", None)
        if self.surfaces:
            self.session.worker.cancel(self.surfaces)

    def _changed(self, nodes: list[Node]) -> bool:
        return not all(map(in_scene, nodes)) or self.session.volume is not nodes[0]

    def _frame(self) -> int | None:
        browser = volumes.browser_of(self.session.volume)
        return browser.GetSelectedItemNumber() if browser else None

    def _keep_review(self, node: Node, review: Review, roi: Geometry | None) -> None:
        """The doubts and the overlay belong to the segmentation, and are saved with it."""
        volume, to_scene = self.session.volume, np.linalg.inv(self.session.scale_matrix())
        doubts = [
            asdict(doubt)
            | {"centre_ras": (to_scene @ [*doubt.centre_ras, 1])[:3].tolist(), "checked": False}
            for doubt in review.doubts
        ]
        if roi is not None:
            doubts = [
                d for d in doubts if np.abs(roi.to_kji(np.array(d["centre_ras"]))).max() <= 0.5
            ]
        write_attribute(node, "Doubts", doubts)
        remove_node(node.GetNodeReference(UNCERTAINTY_ROLE))
        if review.uncertainty is not None:
            own = review.uncertainty.geometry
            image = replace(
                review.uncertainty, geometry=replace(own, ijk_to_ras=to_scene @ own.ijk_to_ras)
            )
            overlay = volumes.add_volume(image, "Uncertainty")
            overlay.SetHideFromEditors(True)
            overlay.SetAndObserveTransformNodeID(volume.GetTransformNodeID())
            node.SetNodeReferenceID(UNCERTAINTY_ROLE, overlay.GetID())
            views.show_uncertainty(overlay, visible=self.session.settings["show_uncertainty"])

    def build_surfaces(self, node: Node, *, centre: bool) -> None:
        session = self.session
        if not session.grid().is_flat:
            session.chores.begin(
                "surfaces", session.reading(), lambda _: self._request_surfaces(node, centre)
            )

    def _request_surfaces(self, node: Node, centre: bool) -> None:
        session = self.session
        if session.output is not node:
            return
        held, grid = session.held(), session.grid()
        geometry = replace(grid, ijk_to_ras=matrix_between(session.volume, node) @ grid.ijk_to_ras)

        def attach(meshes: list[Any]) -> None:
            if session.output is not node:
                return
            if [(h.id, h.checksum) for h in session.held()] != [(h.id, h.checksum) for h in held]:
                return self.build_surfaces(node, centre=centre)
            surfaces.attach_meshes(node, {h.id: m for h, m in zip(held, meshes, strict=True)})
            if centre:
                session.host.centre_3d_views()

        def done(built: list[Surface | None]) -> None:
            session.chores.begin("surfaces", surfaces.meshes_of(built), attach)

        self.surfaces = session.request(
            "surfaces", done, segments=[h.segment for h in held], geometry=geometry
        )
