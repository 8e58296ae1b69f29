"""Compare with ground truth: the match, the table of scores, and the overlay of differences."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from radpathseg.errors import RadPathSegError
from radpathseg.files import write_text
from radpathseg.formats.tables import as_csv
from radpathseg.geometry import box_shape, union
from radpathseg.labels import Label
from radpathseg.metrics.comparison import paired
from radpathseg.metrics.matching import Match, in_model_numbering, match_labels
from radpathseg.metrics.rows import Row, as_records, means
from radpathseg.metrics.scores import Pair
from radpathseg.segmentation import NOWHERE, Mask, Segment, as_label_values
from radpathseg.steps import Work, at_once, unless
from radpathseg.worker.client import Job
from radpathseg_slicer.control.session import Session
from radpathseg_slicer.scene import results, segments, tables
from radpathseg_slicer.scene.nodes import Node, remove_node, watch_time
from radpathseg_slicer.scene.segments import Held, Reader
from radpathseg_slicer.scene.volumes import image_of

MISSED = Label(1, "missed", (255, 220, 0))
ADDED = Label(2, "added", (255, 0, 200))


class Comparing:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.rows: list[Row] = []
        self.matches: list[tuple[Held, Match]] = []
        self.truth_names: list[str] = []
        self._reader = Reader()
        self._labelmap: tuple[Any, list[Segment]] = (None, [])
        self._scored: dict[Any, Row] = {}
        self._job: Job | None = None

    @property
    def table(self) -> list[dict[str, Any]]:
        return [*as_records(self.rows), means(self.rows)] if self.rows else []

    def clear(self) -> None:
        self.rows, self.matches = [], []
        for name in ("comparing", "difference"):
            self.session.chores.pop(name, None)
        if self._job:
            self.session.worker.cancel(self._job)

    def stop(self) -> None:
        """For another image or truth: scores that no longer hold are taken away."""
        self.clear()
        settings = self.session.settings
        settings["comparing"], settings["matches"], settings["scores"] = False, {}, None
        self._drop_overlay()

    def compare(self) -> None:
        settings = self.session.settings
        if settings["truth"] is None or settings["truth"] is settings["output"]:
            raise RadPathSegError("Choose the ground truth: another segmentation, or a label map.")
        self.refresh()

    def change_match(self, index: int, truth: int | None) -> None:
        """Compare a segment with one true structure of the user's choice, or with none."""
        settings = self.session.settings
        settings["matches"] = settings["matches"] | {self.matches[index][0].id: truth}
        self.compare()

    def export(self, path: Path) -> None:
        if not self.rows:
            raise RadPathSegError("There are no scores yet. Click Compare.")
        write_text(path, as_csv(self.table))
        self.session.say(f"The scores are in {path.name}.")

    def refresh(self) -> None:
        self.session.chores.begin(
            "comparing", self._reading(self.session.settings["truth"]), self._score
        )

    def _reading(self, truth: Node) -> Work[None]:
        session = self.session
        volume, grid = session.volume, session.output and session.grid()
        if grid and truth.IsA("vtkMRMLSegmentationNode"):
            yield from self._reader.reading(truth, volume, grid)
        elif grid and truth.GetImageData():
            yield from unless(watch_time(truth.GetImageData()), self._label_map(truth))
        yield from session.reading()

    def _score(self, _: None) -> None:
        """Only the rows whose masks changed are scored again."""
        session, model, held = self.session, self.session.model.description, self.session.held()
        true, true_stamp = self._truth(session.settings["truth"])
        labels = in_model_numbering(
            [s.label for s in true], session.settings["truth"].GetName(), model.regions
        )
        self.truth_names = [segment.label.name for segment in true]
        true = [replace(segment, label=label) for segment, label in zip(true, labels, strict=True)]
        matches = self._with_choices(
            match_labels([h.segment.label for h in held], labels, objects=model.finds_objects),
            held,
            len(true),
        )
        self.matches = list(zip(held, matches, strict=False))
        found = [h.segment for h in held]
        complete = any(h.made_as for h in held)
        pairs = paired(
            found,
            true,
            matches,
            model.regions if complete else (),
            objects=model.finds_objects,
            complete=complete,
        )
        geometry = session.scaled(image_of(session.volume)).geometry
        scope = true_stamp, geometry.ijk_to_ras.tobytes()
        keys = [
            (
                p.label,
                p.name,
                p.predicted and segments.checksum(p.predicted),
                tuple(map(id, p.true)),
                scope,
            )
            for p in pairs
        ]
        todo = {key: pair for key, pair in zip(keys, pairs, strict=True) if key not in self._scored}

        def done(rows: list[Row]) -> None:
            known = self._scored | dict(zip(todo, rows, strict=True))
            self._scored = {key: known[key] for key in keys}
            self.rows = list(self._scored.values())
            if session.output is not None:
                tables.keep_table(
                    session.settings, "scores", f"{session.output.GetName()} scores", self.table
                )
                if todo or session.settings["difference"] is None:
                    session.chores.begin("difference", self._showing_difference(pairs))

        if self._job:
            session.worker.cancel(self._job)
        self._job = session.request("scores", done, pairs=list(todo.values()), geometry=geometry)
        session.settings["comparing"] = True

    def _with_choices(self, automatic: list[Match], held: list[Held], count: int) -> list[Match]:
        chosen = self.session.settings["matches"]
        matches = [
            Match(n, tuple(t for t in [chosen[h.id]] if t is not None and t < count), "you")
            if h.id in chosen
            else match
            for n, (h, match) in enumerate(zip(held, automatic, strict=False))
        ]
        used = {t for match in matches for t in match.true}
        return matches + [Match(None, (t,), "nothing") for t in range(count) if t not in used]

    def _truth(self, node: Node) -> tuple[list[Segment], Any]:
        volume, grid = self.session.volume, self.session.grid()
        if node.IsA("vtkMRMLSegmentationNode"):
            held = self._reader.read(node, volume, grid, mark_edits=False)
            return [h.segment for h in held], tuple(h.checksum for h in held)
        return at_once(self._label_map(node))

    def _label_map(self, node: Node) -> Work[tuple[list[Segment], Any]]:
        image, grid = image_of(node, self.session.volume), self.session.grid()
        stamp = (
            node.GetImageData().GetMTime(),
            image.geometry.ijk_to_ras.tobytes(),
            grid.ijk_to_ras.tobytes(),
        )
        if stamp != self._labelmap[0]:
            own = image.geometry
            if not grid.calibrated or self.session.dimensions == 2:
                own = grid if own.shape_kji == grid.shape_kji else own  # A picture has no place.
            masks = yield from segments.masks_of(as_label_values(image.channels[0]), own, grid)
            values = {255: 1} if list(masks) == [255] else {}
            found = [
                Segment(Label.unnamed(values.get(v, v)), mask) for v, (mask, _) in masks.items()
            ]
            self._labelmap = stamp, found
        return self._labelmap[1], stamp

    def _showing_difference(self, pairs: list[Pair]) -> Work[None]:
        session, difference = self.session, (yield from _difference(pairs))
        self._drop_overlay()
        node = session.settings["difference"] = results.new_segmentation(
            session.volume, "Missed and added"
        )
        node.SetHideFromEditors(True)
        node.GetDisplayNode().SetOpacity2DFill(0.8)
        yield from results.applying_result(node, [], difference, session.volume, session.grid())

    def _drop_overlay(self) -> None:
        """It is hidden from the editors, so it cannot hold anything that the user painted."""
        remove_node(self.session.settings["difference"])


def _difference(pairs: list[Pair]) -> Work[list[Segment]]:
    """A voxel that one structure missed and another added counts as missed."""
    sides = [
        (pair.predicted, Mask.joined(pair.true))
        for pair in pairs
        if pair.label is not None and pair.predicted is not None
    ]
    boxes = [mask.box for side in sides for mask in side if mask]
    slices, *plane = box = union(*boxes) if boxes else NOWHERE
    missed, added = (np.empty(box_shape(box), bool) for _ in range(2))
    for n, k in enumerate(range(slices.start, slices.stop)):
        yield
        missed[n] = added[n] = False
        for side in sides:
            found, true = (mask.within((slice(k, k + 1), *plane))[0] for mask in side)
            missed[n] |= true > found
            added[n] |= found > true
        added[n] &= ~missed[n]
    # They are only shown, so their box need not be tight.
    return [Segment(MISSED, Mask(box, missed)), Segment(ADDED, Mask(box, added))]
