"""Add to training set, and Fine-tune."""

from itertools import count
from pathlib import Path
from typing import Any

from radpathseg.errors import RadPathSegError
from radpathseg_slicer.control.session import Session
from radpathseg_slicer.scene import tables
from radpathseg_slicer.scene.nodes import Node, in_scene
from radpathseg_slicer.scene.segments import APPROVED
from radpathseg_slicer.scene.settings import read_attribute

CURVE_COLOUR = (60, 120, 220)


class Teaching:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.verdict = ""
        self.curve: list[dict[str, Any]] = []
        self._table: Node = None

    @property
    def folder(self) -> Path:
        chosen = self.session.settings["training_folder"]
        if not chosen:
            raise RadPathSegError("Choose a folder for the training set first.")
        return Path(chosen)

    def add_case(self) -> None:
        session = self.session
        held = session.held()
        approved = [h.segment for h in held if h.status == APPROVED]
        if read_attribute(session.volume, "Slide"):
            raise RadPathSegError(
                "An overview is too coarse to learn from. Segment a region of the slide."
            )
        if not approved:
            raise RadPathSegError("No segment is approved. Check the segments, then click Approve.")
        if unnamed := [s.label.name for s in approved if not s.label.is_named]:
            raise RadPathSegError(
                f"Give '{unnamed[0]}' a name of its own: the model learns each label by its name."
            )
        left = [h.segment.label.name for h in held if h.status != APPROVED]

        def done(cases: int) -> None:
            ignored = f" Not approved, and so not taught: {', '.join(left)}." * bool(left)
            session.say(f"The training set has {cases} case(s).{ignored}")

        session.start(
            "Adding the case",
            "add_case",
            done,
            watching=session.inputs(),
            folder=self.folder,
            images=session.images(),
            segments=approved,
        )

    def fine_tune(self) -> None:
        session, model = self.session, self.session.model
        if not (self.folder / "images").is_dir():
            raise RadPathSegError("The training set is empty. Click Add to training set first.")
        base = model.description.id.partition("-tuned-")[0]
        base = "".join(c if c.isalnum() else "-" for c in base)
        output = next(
            p for n in count(1) if not (p := self.folder / "models" / f"{base}-tuned-{n}").exists()
        )

        def done(verdict: str) -> None:
            session.add_model(output)
            self.verdict = f"{output.name} is in the list of models. {verdict}"

        session.start(
            "Starting",
            "fine_tune",
            done,
            in_background=True,
            on_data=self._plot,
            data=self.folder,
            output=output,
            model=model,
            minutes=session.settings["minutes"],
            device=session.settings["device"],
        )
        self.verdict, self.curve, self._table = "", [], None

    def _plot(self, point: dict[str, Any]) -> None:
        self.curve.append(point)
        if in_scene(self._table):
            tables.fill_table(self._table, self.curve)
        else:
            self._table = tables.add_table("Fine-tuning", self.curve)
            self.session.host.show_plot(tables.add_plot(self._table, "loss", [CURVE_COLOUR]))
