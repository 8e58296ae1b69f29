"""Opening images, DICOM folders and slides, and saving results."""

import uuid
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from radpathseg.errors import RadPathSegError, SeveralSeries
from radpathseg.geometry import box_shape
from radpathseg.image import Image
from radpathseg.result import Cine, Options
from radpathseg.steps import at_once
from radpathseg.worker.replies import Opened, Segmented
from radpathseg_slicer.control.cine import Frames
from radpathseg_slicer.control.measuring import Measuring
from radpathseg_slicer.control.segmenting import Segmenting
from radpathseg_slicer.control.session import Session
from radpathseg_slicer.scene import segments, views, volumes
from radpathseg_slicer.scene.nodes import Node, in_scene
from radpathseg_slicer.scene.settings import read_attribute, write_attribute

MAX_REGION_PIXELS = 8192**2


class Files:
    def __init__(
        self, session: Session, segmenting: Segmenting, measuring: Measuring, frames: Frames
    ) -> None:
        self.session, self.segmenting, self.measuring = session, segmenting, measuring
        self.frames = frames
        self.sources: dict[str, tuple[Path, ...]] = {}
        """The files opened here. Paths may name patients, so the scene holds only a key."""

    @property
    def slide(self) -> dict | None:
        """Its path and size, where the input is a slide's overview."""
        return read_attribute(self.session.volume, "Slide")

    def open(self, path: Path, series: Sequence[str] = ()) -> None:
        model = self.session.model.description

        def done(opened: Opened) -> None:
            nodes = self.load(opened.images)
            if opened.slide is not None:
                write_attribute(
                    nodes[0], "Slide", {"path": str(path), "shape_kji": opened.slide.shape_kji}
                )
                self.session.say(
                    "This is the slide's overview. Draw an ROI and click Segment, "
                    "or segment the whole slide."
                )

        def failed(error: RadPathSegError) -> None:
            if not isinstance(error, SeveralSeries) or series:
                raise error
            keys, texts = list(error.choices), list(error.choices.values())
            chosen = []
            for channel in model.channels:
                index = self.session.host.choose_item(f"Which series is the {channel.name}?", texts)
                if index is None:
                    return
                chosen.append(keys[index])
            self.open(path, chosen)

        self.session.start(
            "Reading",
            "read",
            done,
            on_error=failed,
            opens_images=True,
            paths=[path],
            model=model,
            series=series,
        )

    def load(self, images: Sequence[Image]) -> list[Node]:
        """Add the images to the scene and make them the inputs."""
        session, first = self.session, images[0]
        count = len(session.model.description.channels)
        if (
            len(images) == 1
            and first.array.ndim == 4
            and not (first.is_colour and session.dimensions == 2)
        ):
            if len(first.channels) == count:
                names = (f"{first.name} {c.name}" for c in session.model.description.channels)
                images = [
                    replace(first, array=a, name=n)
                    for a, n in zip(first.channels, names, strict=True)
                ]
                return self.load(images)
            nodes = [volumes.add_cine(first)]
        else:
            nodes = [volumes.add_volume(image) for image in images]
        for n, (node, image) in enumerate(zip(nodes, images, strict=True)):
            session.settings[f"input{n}"] = node
            key = uuid.uuid4().hex
            self.sources[key] = image.files
            write_attribute(node, "Source", key)
        session.settings["output"] = session.settings["roi"] = None
        views.show_background(nodes[0])
        session.host.fit_slice_views()
        return nodes

    def segment_region(self) -> None:
        """Read what the ROI covers of the slide at full resolution, and segment that."""
        session, slide = self.session, self.slide
        if slide is None or session.settings["roi"] is None:
            raise RadPathSegError(
                "This is a slide's overview. Draw an ROI on it, or click Whole slide."
            )
        roi = volumes.roi_of(session.settings["roi"], session.volume)
        full = session.grid().resized(tuple(slide["shape_kji"]))
        box = full.box_around(roi.to_ras(roi.corners_kji(margin=0.5)))
        if box is None:
            raise RadPathSegError("The ROI lies outside the slide. Move it.")
        _, height, width = box_shape(box)
        if height * width > MAX_REGION_PIXELS:
            raise RadPathSegError(
                f"The ROI covers {width} x {height} pixels, too many to edit. "
                "Draw a smaller one, or click Whole slide."
            )

        def done(opened: Opened) -> None:
            (node,) = self.load([replace(opened.images[0], name=f"{opened.images[0].name} region")])
            write_attribute(node, "CornerXY", (box[2].start, box[1].start))
            self.segmenting.segment()

        session.start(
            "Reading the region",
            "read_region",
            done,
            opens_images=True,
            path=Path(slide["path"]),
            box=box,
        )

    def segment_slide(self, output: Path) -> None:
        session, slide, overview, model = (
            self.session,
            self.slide,
            self.session.volume,
            self.session.model,
        )
        if slide is None:
            raise RadPathSegError("The input is no slide. Load one with Open.")
        options = Options(session.settings["quality"])

        def done(found: Segmented) -> None:
            if not in_scene(overview) or session.volume is not overview or session.foreground:
                return session.say(" ".join(found.notes))
            at_once(self.segmenting.showing(found, model, options))
            self.measuring.show_objects(found.table)

        session.start(
            "Starting",
            "segment_slide",
            done,
            in_background=True,
            model=model,
            options=options,
            output=output,
            device=session.settings["device"],
            path=Path(slide["path"]),
            mpp=session.settings["mpp"] or None,
        )

    def save(self, path: Path) -> None:
        session = self.session
        if self.slide is not None:
            raise RadPathSegError(
                "The overview is too coarse to export. Whole slide writes the full result."
            )
        held, (first, *others) = session.held(), session.images()
        files = self.sources.get(read_attribute(session.volume, "Source"))
        files = files or tuple(session.host.dicom_files(session.volume))

        def done(_: None) -> None:
            session.say(f"Saved {path.name}.")

        if session.settings["all_frames"] and (frames := self.frames.read(with_own=True)):
            image = replace(volumes.cine_of(session.volume), files=files)
            cine = Cine(tuple(frames), image, session.model.description)
            return session.start("Saving", "save_cine", done, path=path, cine=cine)
        session.start(
            "Saving", "save", done, watching=session.inputs(), path=path,
            model=session.model.description, images=[replace(first, files=files), *others],
            segments=[h.segment for h in held],
            edited=tuple(h.segment.label.value for h in held if h.status != segments.MODELS),
            corner_xy=tuple(read_attribute(session.volume, "CornerXY", (0, 0))),
        )  # fmt: skip
