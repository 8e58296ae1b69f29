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


def _soft_mask(classes: Tensor) -> Tensor:
    lesion = ((classes[:1] > 0) & (classes[:1] != IGNORE)).float()
    return F.avg_pool3d(F.pad(lesion, (1,) * 6, "replicate"), 3, 1)
