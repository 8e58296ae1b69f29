"""What all of a panel's parts share: the settings, the model, the inputs and the worker."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from radpathseg.errors import RadPathSegError
from radpathseg.geometry import Geometry
from radpathseg.image import Image
from radpathseg.model.folder import Model, bundled_ids, open_model
from radpathseg.steps import Work
from radpathseg.worker.client import Job, Worker
from radpathseg.worker.protocol import Message
from radpathseg_slicer.control.chores import Chores
from radpathseg_slicer.scene.nodes import Node
from radpathseg_slicer.scene.results import source_of
from radpathseg_slicer.scene.segments import Held, Reader
from radpathseg_slicer.scene.settings import Settings
from radpathseg_slicer.scene.volumes import allocate_voxels, image_of, watch_voxels

MAX_INPUTS = 8


@cache
def shared_worker(*python: str) -> Worker:
    """One for both modules."""
    return Worker(python)


@dataclass
class Activity:
    """Work that the user waits for, and may cancel."""

    worker: Worker
    job: Job
    stage: str
    done: float = 0.0


class Session:
    def __init__(self, module: str, dimensions: int, host: Any) -> None:
        """`host` is `radpathseg_slicer.host`, which imports Qt."""
        self.module, self.dimensions, self.host = module, dimensions, host
        self.settings = Settings(module)
        self.editor = host.Editor(module)
        self.worker = shared_worker(*host.python_command())
        self.foreground: Activity | None = None
        self.background: Activity | None = None
        self.message, self.failed = "", False
        self.bundled = [m for m in map(open_model, bundled_ids()) if self._suits(m)]
        self.chores = Chores()
        self.reader = Reader()
        self._opened: dict[str, Model] = {m.description.id: m for m in self.bundled}

    @property
    def model_name(self) -> str:
        """A bundled model's id, or a folder."""
        return self.settings["model"] or self.bundled[0].description.id

    @property
    def model(self) -> Model:
        name = self.model_name
        if name not in self._opened:
            self._opened[name] = open_model(name)
        return self._opened[name]

    def add_model(self, folder: Path) -> str:
        model = open_model(folder)
        if not self._suits(model) or len(model.description.channels) > MAX_INPUTS:
            other = "DRAHistology" if model.description.is_2d else "DSSegment"
            raise RadPathSegError(
                f"{model.description.id} is not for this module. Use {other} or the command line."
            )
        name = str(model.folder)
        self._opened[name] = model
        self.settings["own_models"] = list(dict.fromkeys([*self.settings["own_models"], name]))
        return name

    @property
    def volume(self) -> Node:
        return self.settings["input0"]

    @property
    def output(self) -> Node:
        """The chosen segmentation, unless it belongs to another image."""
        node = self.settings["output"]
        return node if node and self.volume and source_of(node) in (None, self.volume) else None

    def inputs(self) -> list[Node]:
        channels = self.model.description.channels
        nodes = [self.settings[f"input{n}"] for n in range(len(channels))]
        if absent := [c.name for c, node in zip(channels, nodes, strict=True) if node is None]:
            raise RadPathSegError(f"Choose an input for: {', '.join(absent)}.")
        if len({node.GetID() for node in nodes}) < len(nodes):
            raise RadPathSegError("The same volume is chosen twice. Choose each sequence's own.")
        return nodes

    def images(self) -> list[Image]:
        """The engine's inputs: in the first one's coordinates, at the stated scale.

        They are views, so work that is given them must be started `watching` the inputs.
        """
        return [self.scaled(image_of(node, self.volume)) for node in self.inputs()]

    def scaled(self, image: Image) -> Image:
        return image.with_scale(self.settings["mpp"] or None)

    def grid(self) -> Geometry:
        """The first input's, as the scene has it."""
        return image_of(self.volume).geometry

    def scale_matrix(self) -> np.ndarray:
        """From the volume's coordinates to the engine's, which differ where a scale is typed."""
        return self.scaled(image_of(self.volume)).geometry.ijk_to_ras @ np.linalg.inv(
            self.grid().ijk_to_ras
        )

    def held(self) -> list[Held]:
        """The output's segments. Those of the model get their usual volumes back."""
        if self.output is None:
            raise RadPathSegError("There is no segmentation of this image yet. Click Segment.")
        usual = {label.name: label.usual_ml for label in self.model.description.labels}
        return [
            replace(
                h,
                segment=replace(
                    h.segment, label=replace(h.segment.label, usual_ml=usual.get(h.made_as))
                ),
            )
            for h in self.reader.read(self.output, self.volume, self.grid())
        ]

    def reading(self) -> Work[None]:
        """After this, `held` returns at once."""
        if self.output is not None:
            yield from self.reader.reading(self.output, self.volume, self.grid())

    def say(self, message: str, *, failed: bool = False) -> None:
        self.message, self.failed = message, failed

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """The one place where a fault becomes a message in the panel."""
        try:
            yield
        except RadPathSegError as error:
            self.say(str(error), failed=True)

    def start(
        self,
        stage: str,
        task: str,
        on_done: Callable[[Any], None],
        *,
        in_background: bool = False,
        on_error: Callable[[RadPathSegError], None] | None = None,
        on_data: Callable[[Any], None] | None = None,
        watching: Sequence[Node] = (),
        opens_images: bool = False,
        **arguments: Any,
    ) -> None:
        """Work in the background gets a process of its own, so that Segment stays free.

        It fails if the voxels of a volume that it is `watching` change before they are sent.
        """
        slot = "background" if in_background else "foreground"
        self.check_free(slot)
        worker = Worker(self.worker.python) if in_background else self.worker

        def progress(message: Message) -> None:
            activity.stage, activity.done = message.text, message.done
            if on_data and message.data is not None:
                on_data(message.data)

        def ending(then: Callable[[Any], None]) -> Callable[[Any], None]:
            def end(outcome: Any) -> None:
                self._release(slot)
                with self.reporting():
                    then(outcome)

            return end

        job = Job(task, arguments, ending(on_done), ending(on_error or _raise), progress)
        job.is_stale = watch_voxels(watching)
        if opens_images:
            job.allocate = allocate_voxels
        activity = Activity(worker, job, stage)
        setattr(self, slot, activity)
        self.say("")
        worker.submit(job)

    def check_free(self, slot: str = "foreground") -> None:
        if running := getattr(self, slot):
            raise RadPathSegError(f"Wait for this to finish, or cancel it: {running.stage}.")

    def request(self, task: str, on_done: Callable[[Any], None], **arguments: Any) -> Job:
        """Work that nobody waits for, such as refreshing a table."""

        def done(outcome: Any) -> None:
            with self.reporting():
                on_done(outcome)

        return self.worker.submit(
            Job(task, arguments, done, lambda e: self.say(str(e), failed=True))
        )

    def cancel(self, slot: str = "foreground", why: str = "Cancelled.") -> None:
        if activity := getattr(self, slot):
            activity.worker.cancel(activity.job)
            self._release(slot)
            self.say(why)

    def poll(self) -> None:
        self.worker.poll()
        if self.background:
            self.background.worker.poll()

    def _release(self, slot: str) -> None:
        activity = getattr(self, slot)
        setattr(self, slot, None)
        if activity and activity.worker is not self.worker:
            activity.worker.close()
            self.worker.ending += activity.worker.ending

    def _suits(self, model: Model) -> bool:
        return model.description.network.spatial_dims == self.dimensions


def _raise(error: RadPathSegError) -> None:
    raise error
