"""Augmentations that make more kinds of lesion out of few cases. They suit no organ."""

import torch
from torch import Tensor
from torch.nn import functional as F

from radpathseg.networks.losses import IGNORE
from radpathseg_training.cutting import Patch, sent


def transplanted(host: Patch, donor: Patch, factor: float) -> Patch:
    """The donor's lesion, `factor` times as bright, in the host's tissue (after CarveMix)."""
    (image, classes), (graft, graft_classes) = host, donor
    tissue = (image != 0).any(dim=0) & (classes[0] != IGNORE) & (graft_classes[0] != IGNORE)
    share = (_soft_mask(graft_classes) * 3).clamp_(max=1) * tissue
    return image.lerp(graft * factor, share), torch.where(share > 0.5, graft_classes, classes)


def with_contrast(patch: Patch, factors: list[float]) -> Tensor:
    """Each channel's lesion is scaled about 0, which is the normalised image's mean."""
    image, classes = patch
    return image * (1 + (sent(factors, image.device).view(-1, 1, 1, 1) - 1) * _soft_mask(classes))


def with_label_contrast(patch: Patch, factors: list[list[float]]) -> Tensor:
    """Each label's mean in each channel is scaled by `factors[channel][label]`. Texture stays."""
    image, classes = patch
    numbers = torch.arange(1, len(factors[0]) + 1, device=image.device).view(-1, 1, 1, 1)
    masks = _softened(classes[:1] == numbers).flatten(1)
    means = image.flatten(1) @ masks.T / masks.sum(dim=1).clamp(min=1)
    return image + ((means * (sent(factors, image.device) - 1)) @ masks).view_as(image)


def _soft_mask(classes: Tensor) -> Tensor:
    return _softened((classes[:1] > 0) & (classes[:1] != IGNORE))


def _softened(masks: Tensor) -> Tensor:
    x = F.pad(masks.float(), (1,) * 6, "replicate")
    for axis in (1, 2, 3):  # Several times as quick as `avg_pool3d`.
        a, b, c = (x.narrow(axis, n, x.shape[axis] - 2) for n in range(3))
        x = (a + b).add_(c)
    return x.div_(27)
