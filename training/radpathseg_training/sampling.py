"""Cuts patches from cached cases, turned, scaled, warped and mirrored in one interpolation."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional as F
from torch.utils.data import Dataset

from radpathseg.inference.prepare import CPU
from radpathseg.networks.losses import IGNORE
from radpathseg_training.cache import Cache, CachedCase
from radpathseg_training.cutting import Mode, Patch, Stored, cut_slices, cut_volume, sent
from radpathseg_training.intensity import amount, augment_intensity
from radpathseg_training.lesions import transplanted, with_contrast, with_label_contrast
from radpathseg_training.plan import Augmentation, Plan

JITTER = 0.3
"""How far, in patches, a chosen foreground voxel may lie from the patch's centre."""
ELASTIC_KNOTS = 4


class Batch(NamedTuple):
    image: Tensor
    classes: Tensor
    """(batch, plane, k, j, i), as in the cache."""
    reviewed: Tensor


class Patches(Dataset[Batch]):
    """Batch n depends only on the seed, the process and n, so a resumed run sees the same ones.

    On a `device` other than the CPU, each case stays there once it has been drawn.
    """

    def __init__(
        self,
        cache: Cache,
        cases: Sequence[CachedCase],
        plan: Plan,
        *,
        augment: bool,
        rank: int = 0,
        device: torch.device = CPU,
    ) -> None:
        self.cache, self.cases, self.plan, self.rank = cache, cases, plan, rank
        self.device = device
        self.held: dict[CachedCase, list[Stored]] = {}
        self.points = {case: np.array(cache.array(case, "points"), np.int32) for case in cases}
        self.partly_ignored: dict[CachedCase, bool] = {}
        self.augmentation = plan.augmentation if augment else Augmentation()
        self.settings = plan.model.preprocessing
        self.mirror_axes = self.settings.mirror_axes if augment else ()
        self.chances = self._balanced() if augment and plan.schedule.balance else None

    def __getitem__(self, step: int) -> Batch:
        random = np.random.default_rng([self.plan.schedule.seed, self.rank, step])
        drawn = random.choice(len(self.cases), self.plan.schedule.batch, p=self.chances)
        cases = [self.cases[n] for n in drawn.tolist()]
        images, classes = zip(*(self._patch(case, random) for case in cases), strict=True)
        image = torch.stack([x.movedim(0, -1) for x in images]).movedim(-1, 1)
        return Batch(image, torch.stack(classes), torch.tensor([case.reviewed for case in cases]))

    def _balanced(self) -> np.ndarray:
        """A case counts by the label whose share of it is furthest above that label's usual one."""
        labels = slice(1, len(self.plan.model.labels) + 1)
        sizes = 1.0 + np.stack(
            [
                np.bincount(self.cache.array(case, "classes")[0].ravel(), minlength=IGNORE)[labels]
                for case in self.cases
            ]
        )
        shares = sizes / sizes.sum(axis=1, keepdims=True)
        weights = (shares / shares.mean(axis=0)).max(axis=1) ** self.plan.schedule.balance
        return weights / weights.sum()

    def _stored(self, case: CachedCase) -> list[Stored]:
        if case in self.held:
            return self.held[case]
        arrays: list[Stored] = [self.cache.array(case, kind) for kind in ("image", "classes")]
        if case not in self.partly_ignored:
            self.partly_ignored[case] = IGNORE in arrays[1][0, ::2, ::4, ::4]
        if self.device != CPU:
            arrays = self.held[case] = [torch.tensor(a, device=self.device) for a in arrays]
        return arrays

    def _cut(self, case: CachedCase, random: Generator) -> Patch:
        pixels, planes = self._stored(case)
        matrix = np.array(case.zoom_kji)[:, None] * self._transform(random)
        centre = self._centre(case, pixels.shape[1:], np.linalg.norm(matrix, axis=1), random)
        slicewise = np.allclose(np.abs(matrix[0]), (1, 0, 0)) and not matrix[1:, 0].any()
        places = self._places(matrix, centre, random, slicewise=slicewise)
        share = self.augmentation.nearest
        mode: Mode = "nearest" if share and random.random() < share else "bilinear"
        if not slicewise:
            return cut_volume(pixels, planes, places, mode)
        wanted = centre[0] + matrix[0, 0] * _offsets(self.settings.patch_kji[0])
        return cut_slices(pixels, planes, wanted.round().astype(int), places[1:, 0], mode)

    def _patch(self, case: CachedCase, random: Generator) -> Patch:
        image, classes = self._cut(case, random)
        if (factor := amount(self.augmentation.transplant, random)) is not None:
            donor = self._cut(self.cases[int(random.integers(len(self.cases)))], random)
            image, classes = transplanted((image, classes), donor, factor)
        if self.augmentation.lesion_contrast[0]:
            factors = [amount(self.augmentation.lesion_contrast, random) or 1.0 for _ in image]
            image = with_contrast((image, classes), factors)
        if (chance := self.augmentation.label_contrast)[0]:
            table = [[amount(chance, random) or 1.0 for _ in self.plan.model.labels] for _ in image]
            image = with_label_contrast((image, classes), table) * (image != 0).any(dim=0)
        if (factor := amount(self.augmentation.faded_channel, random)) is not None:
            image[int(random.integers(len(image)))] *= factor
        if (kept := amount(self.augmentation.slab, random)) is not None:
            depth = image.shape[1]
            count = max(round(kept * depth), 1)
            first = int(random.integers(depth - count + 1))
            classes[0, :first] = classes[0, first + count :] = IGNORE
        image = augment_intensity(image, classes[0], self.augmentation, self.settings, random)
        # Beyond the image, inference pads with 0. Inside, a voxel may be ignored yet visible.
        if kept is not None or not self.partly_ignored[case]:
            image = image * (classes[0] != IGNORE)
        return image, classes

    def _transform(self, random: Generator) -> np.ndarray:
        """Maps steps in the patch to steps on the model's grid."""
        chances, flat = self.augmentation, self.plan.model.is_2d
        matrix = np.eye(3)
        for chance, (a, b) in (
            (chances.rotation, (1, 2)),
            (chances.tilt, (0, 1)),
            (chances.tilt, (0, 2)),
        ):
            if (degrees := amount(chance, random)) is not None and (a or not flat):
                turn, angle = np.eye(3), np.radians(degrees)
                turn[a, a] = turn[b, b] = np.cos(angle)
                turn[a, b], turn[b, a] = -np.sin(angle), np.sin(angle)
                matrix = turn @ matrix
        scale = amount(chances.scale, random) or 1.0
        factors = np.array([scale * (amount(chances.stretch, random) or 1.0) for _ in range(3)])
        if flat or self.settings.orientation == "acquired":
            factors[0] = 1
        for axis in self.mirror_axes:
            factors[axis] *= random.choice((-1, 1))
        spacing = np.ones(3) if flat else np.array(self.settings.spacing_mm_kji)
        return matrix * factors * spacing / spacing[:, None]

    def _centre(
        self, case: CachedCase, shape: tuple[int, ...], zoom: np.ndarray, random: Generator
    ) -> np.ndarray:
        """The patch lies inside the case, or holds all of it, as tiles do in inference."""
        last = np.array(shape) - 1.0
        half = (np.array(self.settings.patch_kji) - 1) / 2 * zoom
        points = self.points[case]
        if len(points) and random.random() < self.plan.schedule.foreground:
            centre = (
                points[random.integers(len(points)), 1:] + random.uniform(-2, 2, 3) * JITTER * half
            )
        else:
            centre = random.uniform(0.5 * half, np.maximum(last - 0.5 * half, 0.5 * half))
        low, high = np.minimum(half, last - half), np.maximum(half, last - half)
        centre = np.where(2 * half > last, random.uniform(low, high), centre.clip(low, high))
        return np.round(centre - half) + half

    def _places(
        self, matrix: np.ndarray, centre: np.ndarray, random: Generator, *, slicewise: bool
    ) -> Tensor:
        """(3, k, j, i): where in the case each voxel of the patch lies."""
        patch = self.settings.patch_kji
        steps = [matrix[:, n, None] * _offsets(size) for n, size in enumerate(patch)]
        steps[0] += centre[:, None]
        k, j, i = sent(np.hstack(steps), self.device).split(list(patch), dim=1)
        places = (k[:, :, None] + j[:, None])[..., None] + i[:, None, None]
        if (voxels := amount(self.augmentation.elastic, random)) is not None:
            knots = random.normal(
                0, voxels, (3, 1 if slicewise else ELASTIC_KNOTS, *[ELASTIC_KNOTS] * 2)
            )
            warp = F.interpolate(
                sent(knots, self.device), patch[1:], mode="bicubic", align_corners=True
            )
            if slicewise:
                places[1:] += warp[1:]
            else:
                planes = warp.flatten(2)[None]
                size = (patch[0], planes.shape[-1])
                places += F.interpolate(planes, size, mode="bilinear", align_corners=True).view_as(
                    places
                )
        return places


def _offsets(size: int) -> np.ndarray:
    return np.arange(size) - (size - 1) / 2
