"""A loaded model, and the one path from images to labels that every interface takes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import prod

import numpy as np
import psutil
import torch
from torch import Tensor, nn

from radpathseg.errors import RadPathSegError
from radpathseg.geometry import Box, Geometry, Triple, grown
from radpathseg.image import Image
from radpathseg.inference.cleaning import clean, foreground_box
from radpathseg.inference.device import Device, choose_device
from radpathseg.inference.doubt import review, uncertainty_of
from radpathseg.inference.prepare import Grid, prepare
from radpathseg.inference.restore import restore
from radpathseg.inference.suitability import model_input
from radpathseg.inference.tiles import TiledPrediction
from radpathseg.model.folder import Model
from radpathseg.model.weights import load_network
from radpathseg.networks.build import for_inference
from radpathseg.progress import Progress, part, silent
from radpathseg.result import Options, Result, Review
from radpathseg.roi import inside_roi
from radpathseg.segmentation import Segmentation

ROI_CONTEXT = 0.5
"""The model also sees this share of a patch around an ROI."""
DEFAULTS = Options()
FULL_GPU = "The GPU ran out of memory, so the CPU did the work."


@dataclass(frozen=True)
class Estimate:
    """A cleaned prediction within `box` of the model's grid, in the image's axis order."""

    probabilities: np.ndarray
    classes: np.ndarray
    box: Box
    grid_kji: Triple


class Predictor:
    def __init__(self, model: Model, device: Device) -> None:
        self.model, self.description, self.device = model, model.description, device
        try:
            self.network = self._network(device)
        except torch.OutOfMemoryError:
            self.device = replace(choose_device("cpu"), note=FULL_GPU)
            self.network = self._network(self.device)

    def segment(
        self, images: Sequence[Image], options: Options = DEFAULTS, progress: Progress = silent
    ) -> Result:
        progress("Preparing", 0)
        model, notes = self.description, [self.device.note] * bool(self.device.note)
        if options.register and len(images) > 1:
            from radpathseg.registration import registered

            images = registered(images, part(progress, 0, 0.05))
        image = model_input(images, model, notes)
        values = [label.value for label in model.labels]
        if unknown := set(options.structures) - set(values):
            raise RadPathSegError(f"{model.id} has no label {min(unknown)}. It has {values}.")
        box = self._box_for(image.geometry, options.roi)
        seen = image.cropped(box)
        found = self.estimate(seen, options, part(progress, 0.05, 0.9), notes)

        progress("Restoring the image's grid", 0.9)
        labels = np.zeros(image.geometry.shape_kji, np.min_scalar_type(max(values)))
        checked = Review()
        if found is not None:
            field, classes = torch.from_numpy(found.probabilities), found.classes
            place = found.box, found.grid_kji, seen.geometry.shape_kji
            part_of_image = self._where_there_is_room(
                lambda device: restore(field.to(device.torch_device), classes, *place, values),
                notes,
            )
            if options.roi is not None:
                part_of_image *= inside_roi(seen.geometry, options.roi)
            if options.structures:
                part_of_image *= np.isin(part_of_image, options.structures, kind="table")
            if part_of_image.shape == labels.shape:
                labels = part_of_image
            else:
                labels[box] = part_of_image
            grid = seen.geometry.resized(found.grid_kji).cropped(found.box)
            checked = review(uncertainty_of(found.probabilities), found.classes, grid, model)
        kept = tuple(x for x in model.labels if x.value in (options.structures or values))
        regions = tuple(r for r in model.regions if set(r.values) <= {x.value for x in kept})
        segmentation = Segmentation(
            labels, image.geometry, kept, regions, model.finds_objects, model.id
        )
        return Result(segmentation, image, model, checked, tuple(notes))

    def estimate(
        self,
        image: Image,
        options: Options,
        progress: Progress,
        notes: list[str],
        grid: Grid | None = None,
    ) -> Estimate | None:
        """None where nothing is found. `image` must have the model's channels."""
        grid = grid or Grid.of(image.geometry, self.description)
        self._check_room(image, grid)
        found = self._where_there_is_room(
            lambda device: self._predict(device, image, grid, options, progress), notes
        )
        if found is None:
            return None
        probabilities, box = found
        box, grid_kji = grid.box_in_image(box), grid.orientation.in_image_order(grid.shape_kji)
        count = len(self.description.labels) + 1
        if options.roi is not None:
            inside = inside_roi(
                image.geometry.resized(grid_kji).cropped(box), options.roi, margin=1
            )
            outside = ~grid.orientation.to_model(torch.from_numpy(inside)[None])[0].numpy()
            probabilities[:, outside] = 0
            probabilities[0, outside] = 1
        classes = clean(probabilities, self.description)
        probabilities, classes = (
            grid.orientation.to_image(torch.from_numpy(array)).contiguous().numpy()
            for array in (probabilities[:count], classes[None])
        )
        return Estimate(probabilities, classes[0], box, grid_kji)

    def warm_up(self) -> None:
        """Let the libraries build their kernels before the user waits for them."""
        model = self.description
        noise = torch.randn(model.input_count, *model.preprocessing.patch_kji)
        tiles = TiledPrediction(
            self.network, model, self.device, noise.to(self.device.torch_device)
        )
        with torch.inference_mode():
            tiles.run(model.inference.fast, silent, self._found)

    def _where_there_is_room[T](self, work: Callable[[Device], T], notes: list[str]) -> T:
        try:
            return work(self.device)
        except torch.OutOfMemoryError:
            if self.device.is_cpu:
                raise
        torch.cuda.empty_cache()  # Outside the handler, so that the GPU's tensors are let go.
        if FULL_GPU not in notes:
            notes.append(FULL_GPU)
        return work(choose_device("cpu"))

    @torch.inference_mode()
    def _predict(
        self, device: Device, image: Image, grid: Grid, options: Options, progress: Progress
    ) -> tuple[np.ndarray, Box] | None:
        """The probabilities around what was found, and their box on the grid."""
        model = self.description
        network = self.network if device is self.device else self._network(device)
        prepared = prepare(image, grid, model.preprocessing, device.torch_device)
        tiles = TiledPrediction(network, model, device, prepared.tensor)
        tensor = tiles.run(getattr(model.inference, options.quality), progress, self._found)
        inner = foreground_box(tensor[:1].cpu().numpy())
        if inner is None:
            return None
        box = tuple(
            slice(b.start + s.start, b.start + s.stop)
            for b, s in zip(prepared.box, inner, strict=True)
        )
        return tensor[(slice(None), *inner)].cpu().numpy(), box

    def _found(self, probabilities: Tensor) -> np.ndarray:
        found = np.zeros(probabilities.shape[1:], bool)
        if box := foreground_box(probabilities[:1].cpu().numpy()):
            rules = (
                replace(r, min_size=0, min_confidence=0)
                for r in self.description.postprocessing.cleaning
            )
            lenient = replace(self.description.postprocessing, cleaning=tuple(rules))
            model = replace(self.description, postprocessing=lenient)
            found[box] = clean(probabilities[(slice(None), *box)].cpu().numpy(), model) > 0
        return found

    def _network(self, device: Device) -> nn.Module:
        return for_inference(load_network(self.model), device.dtype).to(device.torch_device)

    def _box_for(self, geometry: Geometry, roi: Geometry | None) -> Box:
        if roi is None:
            return geometry.whole
        box = geometry.box_around(roi.to_ras(roi.corners_kji(margin=0.5)))
        if box is None:
            raise RadPathSegError("The ROI lies outside the image. Move it, or choose none.")
        if self.description.preprocessing.normalisation == "nonzero":
            return geometry.whole  # A part that is mostly tumour would be normalised as if healthy.
        grid = Grid.of(geometry, self.description)
        patch, sizes = map(
            grid.orientation.in_image_order,
            (self.description.preprocessing.patch_kji, grid.shape_kji),
        )
        margins = ROI_CONTEXT * np.multiply(patch, geometry.shape_kji) / sizes
        return grown(box, tuple(margins.astype(int).tolist()), geometry.shape_kji)

    def _check_room(self, image: Image, grid: Grid) -> None:
        model, geometry = self.description, image.geometry
        if max(geometry.shape_kji) >= 64 and max(grid.shape_kji) < 8:
            raise RadPathSegError(
                f"'{image.name}' ({geometry}) is far smaller than what {model.id} looks for. "
                "Check the spacing in its header, which must be in millimetres."
            )
        planes = 3 * model.input_count + 2 * (len(model.labels) + 2) + 4
        needed = 4 * planes * prod(grid.shape_kji) + geometry.voxel_count
        free = psutil.virtual_memory().available
        if needed > free:
            raise RadPathSegError(
                f"'{image.name}' needs about {needed / 1e9:.1f} GB of memory, and {free / 1e9:.1f} "
                "GB is free. Close other programs, or segment a part of it with an ROI."
            )
