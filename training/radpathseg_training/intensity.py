"""Augments brightness, contrast, noise, sharpness and stain, in (channel, k, j, i) tensors."""

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional as F

from radpathseg.inference.prepare import WINDOW_TOP, from_unit_rgb, to_unit_rgb
from radpathseg.model.description import Preprocessing
from radpathseg_training.cutting import sent
from radpathseg_training.plan import Augmentation, Chance

UNENHANCED_HU = 35
STAINS = np.array([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11], [0.27, 0.57, 0.78]])
"""Optical densities of haematoxylin, eosin and DAB (Ruifrok and Johnston, 2001)."""


def amount(chance: Chance, random: Generator) -> float | None:
    probability, low, high = chance
    return float(random.uniform(low, high)) if random.random() < probability else None


def augment_intensity(
    image: Tensor,
    classes: Tensor,
    chances: Augmentation,
    settings: Preprocessing,
    random: Generator,
) -> Tensor:
    inside = (image != 0).any(dim=0) if settings.normalisation == "nonzero" else None
    if settings.normalisation == "rgb":
        if (strength := amount(chances.stain, random)) is not None:
            image = _restained(image, strength, random)
        parts = [image]
    else:
        parts = list(image.split(1))  # Each MR sequence has a contrast of its own.
    if settings.window and (uptake := amount(chances.contrast_agent, random)) is not None:
        parts = [_with_uptake(x, classes, uptake, settings.window) for x in parts]
    image = torch.cat([_varied(x, chances, random) for x in parts])
    if settings.normalisation == "window":
        return image.clamp_(0, WINDOW_TOP)
    return image if inside is None else image.mul_(inside)


def _varied(x: Tensor, chances: Augmentation, random: Generator) -> Tensor:
    if (strength := amount(chances.bias_field, random)) is not None:
        knots = sent(random.normal(0, strength, (1, 1, 3, 3)), x.device)
        field = F.interpolate(knots, x.shape[2:], mode="bicubic", align_corners=True).exp()
        lowest = x.min()
        x = lowest.addcmul(x - lowest, field)
    if (sigma := amount(chances.blur, random)) is not None:
        x = _blurred(x, sigma)
    elif (strength := amount(chances.sharpen, random)) is not None:
        x = x.lerp(_blurred(x, 0.8), -strength)
    if (zoom := amount(chances.low_resolution, random)) is not None:
        small = [max(round(n * zoom), 1) for n in x.shape[2:]]
        x = F.interpolate(F.interpolate(x, small, mode="bilinear"), x.shape[2:], mode="bilinear")
    if (zoom := amount(chances.thick_slices, random)) is not None:
        planes = x.flatten(2)[None]
        few = (max(round(x.shape[1] * zoom), 1), planes.shape[-1])
        thick = F.interpolate(planes, few, mode="bilinear", antialias=True)
        x = F.interpolate(thick, planes.shape[2:], mode="bilinear").view_as(x)
    if (sigma := amount(chances.noise, random)) is not None:
        generator = torch.Generator(x.device).manual_seed(int(random.integers(2**62)))
        x = x.add(torch.randn(x.shape, generator=generator, device=x.device), alpha=sigma)
    if (factor := amount(chances.brightness, random)) is not None:
        x = x * factor
    if (shift := amount(chances.offset, random)) is not None:
        x = x + shift
    if (factor := amount(chances.contrast, random)) is not None:
        x = x.mean().lerp(x, factor)
    if (power := amount(chances.inverted_gamma, random)) is not None:
        x = -_gamma(-x, power)
    if (power := amount(chances.gamma, random)) is not None:
        x = _gamma(x, power)
    return x


def _gamma(x: Tensor, power: float) -> Tensor:
    """Keeps the mean and the spread, as nnU-Net's does."""
    curved = (x - x.min()).add_(1e-6).log_().mul_(power).exp_()
    return curved.sub_(curved.mean()).mul_(x.std() / (curved.std() + 1e-6)).add_(x.mean())


def _blurred(x: Tensor, sigma: float) -> Tensor:
    """A Gaussian within each slice."""

    def along(size: int) -> Tensor:
        places = torch.arange(size, dtype=torch.float32, device=x.device)
        exponents = (places[:, None] - places).square_().mul_(-0.5 / sigma**2)
        return exponents.clamp_(min=-20).softmax(dim=1)

    return along(x.shape[2]) @ x @ along(x.shape[3]).T


def _with_uptake(x: Tensor, classes: Tensor, uptake: float, window: tuple[float, float]) -> Tensor:
    """Scale what lies above unenhanced soft tissue, as another phase of contrast would."""
    knee = (UNENHANCED_HU - window[0]) * WINDOW_TOP / (window[1] - window[0])
    bone = ((x - 0.8 * WINDOW_TOP) / (0.2 * WINDOW_TOP)).clamp_(0, 1) * (classes == 0)
    return x - (x - knee).relu_() * (1 - uptake) * (1 - bone)


def _restained(image: Tensor, strength: float, random: Generator) -> Tensor:
    """Vary the amount and the hue of each stain, in optical density."""
    density = -to_unit_rgb(image).clamp(min=0.01).log()
    dyes = STAINS * np.exp(
        random.normal(0, strength, (3, 1)) + random.normal(0, strength / 2, (3, 3))
    )
    mix = sent((np.linalg.inv(STAINS) @ dyes).T, image.device)
    tint = sent(random.normal(0, strength / 5, (3, 1)), image.device)
    density = (mix @ density.flatten(1) + tint).view_as(image)
    return from_unit_rgb((-density).exp().clamp(max=1))
