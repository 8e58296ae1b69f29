"""Sizes, flags and the table of objects. They follow the user's edits."""

from dataclasses import asdict
from typing import Any

import numpy as np

from radpathseg.metrics.sizes import Size, measure_regions, measuring
from radpathseg.steps import Work
from radpathseg.worker.client import Job
from radpathseg_slicer.control.session import Session
from radpathseg_slicer.scene import tables, views
from radpathseg_slicer.scene.nodes import to_world
from radpathseg_slicer.scene.segments import STATUS_NAMES, Held
from radpathseg_slicer.scene.settings import read_attribute
from radpathseg_slicer.scene.volumes import image_of


class Measuring:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.rows: list[dict[str, Any]] = []
        self.flags: list[str] = []
        self.objects: list[dict[str, Any]] = []
        self._sizes: dict[Any, Size] = {}
        self._outlined: Any = None
        self._job: Job | None = None

    def clear(self) -> None:
        self.rows, self.flags, self.objects, self._outlined = [], [], [], None

    def refreshing(self, held: list[Held]) -> Work[None]:
        """Only a segment whose voxels or name changed is measured again."""
        session, model = self.session, self.session.model.description
        image = session.scaled(image_of(session.volume))
        scope = session.volume.GetID(), image.geometry.ijk_to_ras.tobytes(), model.takes_ct
        keys = [(h.checksum, h.segment.label, scope) for h in held]
        hounsfield = image if model.takes_ct else None
        self._sizes = {key: self._sizes[key] for key in keys if key in self._sizes}
        for key, h in zip(keys, held, strict=True):
            if key not in self._sizes:
                self._sizes[key] = yield from measuring(h.segment, image.geometry, hounsfield)
        sizes = [self._sizes[key] for key in keys]
        self.flags = [flag for size in sizes for flag in size.flags]
        sizes += measure_regions(
            [h.segment for h in held if h.made_as], model.regions, image.geometry
        )
        statuses = [STATUS_NAMES[h.status] for h in held] + [""] * len(model.regions)
        shown = ("name", "size", "unit", "mean_hu") if model.takes_ct else ("name", "size", "unit")
        self.rows = [
            {key: asdict(size)[key] for key in shown} | {"status": status}
            for size, status in zip(sizes, statuses, strict=True)
        ]
        tables.keep_table(session.settings, "sizes", f"{session.module} sizes", self.rows)
        is_overview = read_attribute(session.volume, "Slide") is not None
        if (
            model.finds_objects
            and image.geometry.shape_kji[0] == 1
            and not is_overview
            and keys != self._outlined
        ):
            self._outlined = keys
            if self._job:
                session.worker.cancel(self._job)
            segments = [h.segment for h in held]
            self._job = session.request(
                "objects", self.show_objects, segments=segments, geometry=image.geometry
            )

    def show_objects(self, rows: list[dict[str, Any]]) -> None:
        if self.session.output is not None:
            self.objects = rows
            tables.keep_table(
                self.session.settings, "objects", f"{self.session.module} objects", rows
            )

    def go_to_object(self, index: int) -> None:
        row, volume, grid = self.objects[index], self.session.volume, self.session.grid()
        if slide := read_attribute(volume, "Slide"):
            grid = grid.resized(tuple(slide["shape_kji"]))
        views.jump_to(to_world(volume, grid.to_ras(np.array([0, row["y"] - 0.5, row["x"] - 0.5]))))
