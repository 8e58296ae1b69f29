"""Segments whatever one case turns out to be: a volume, a picture, a cine or a slide."""

from dataclasses import replace
from functools import lru_cache

from radpathseg.image import Image
from radpathseg.inference.device import choose_device
from radpathseg.inference.predictor import Predictor
from radpathseg.inference.suitability import in_channel_order
from radpathseg.inputs import Inputs, LargeSlide, kind_of_inputs
from radpathseg.model.folder import Model
from radpathseg.progress import Progress, part
from radpathseg.result import Cine, Options, Result, SlideResult

LOADED_MODELS = 4


@lru_cache(LOADED_MODELS)
def loaded(model: Model, device: str) -> Predictor:
    """A model that changes on disk has another checksum, and so is loaded anew."""
    return Predictor(model, choose_device(device))


def run(
    predictor: Predictor,
    inputs: Inputs,
    options: Options,
    progress: Progress,
    *,
    by_name: bool = True,
) -> Result | Cine | SlideResult:
    """`by_name` puts MR sequences in the model's order where their names tell which is which."""
    if isinstance(inputs, LargeSlide):
        from radpathseg.formats.slides import Slide
        from radpathseg.inference.whole_slide import segment_slide

        with Slide(inputs.path, inputs.microns_per_pixel) as slide:
            return segment_slide(predictor, slide, options, progress)
    model = predictor.description
    if kind_of_inputs(inputs, model) == "cine":
        return _cine(predictor, inputs[0], options, progress)
    notes: list[str] = []
    images = in_channel_order(inputs, model, notes) if by_name else inputs
    result = predictor.segment(images, options, progress)
    return replace(result, notes=(*notes, *result.notes))


def _cine(predictor: Predictor, image: Image, options: Options, progress: Progress) -> Cine:
    count, frames, notes = len(image.channels), [], dict[str, None]()
    for n, array in enumerate(image.channels):
        stage = part(progress, n / count, (n + 1) / count, f"Frame {n + 1} of {count}. ")
        result = predictor.segment([replace(image, array=array)], options, stage)
        frames.append(result.segmentation)
        notes |= dict.fromkeys(result.notes)
    return Cine(tuple(frames), image, predictor.description, tuple(notes))
