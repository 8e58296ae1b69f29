"""The two papers' losses, extended to ignored voxels and to structures that were not reviewed.

`classes` is (batch, k, j, i): 0 for the background, n for the nth label, or `IGNORE`.
`reviewed` is (batch, labels + 1). Where it is False the class was not looked for, so a voxel
marked as background may belong to it.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

IGNORE = 255
SMOOTH = 1e-5


def dice_ce_loss(
    logits: Tensor, classes: Tensor, reviewed: Tensor, groups: Tensor, *, pooled: bool = True
) -> Tensor:
    """DS-UNETR++'s Eq. 11, with UNETR++'s unsquared Dice and no Dice for the background.

    Each row of `groups` marks the classes of one structure that Dice is taken over.
    `pooled` takes Dice over the whole batch, not over each sample.
    """
    count = logits.shape[1]
    log_p = (
        logits.flatten(2).to(torch.float32, memory_format=torch.contiguous_format).log_softmax(1)
    )
    if not reviewed.all():
        unknown = ~reviewed[..., None]
        unknown[:, 0] = True
        background = log_p.masked_fill(~unknown, -torch.inf).logsumexp(1, keepdim=True)
        log_p = torch.cat([background, log_p.masked_fill(unknown, -1e4)[:, 1:]], dim=1)
    target = classes.flatten(1)[:, None]
    truth = (
        target == torch.arange(count, device=target.device, dtype=target.dtype)[:, None]
    ).float()
    sizes = truth.sum(dim=2)
    cross_entropy = -torch.dot(log_p.flatten(), truth.flatten()) / sizes.sum().clamp(min=1)

    confusion = truth @ log_p.exp().mT  # (batch, true class, predicted class)
    if pooled:
        confusion, sizes = confusion.sum(dim=0, keepdim=True), sizes.sum(dim=0, keepdim=True)
    shared = ((groups @ confusion) * groups).sum(dim=2)
    total = (confusion.sum(dim=1) + sizes) @ groups.T
    return cross_entropy + 1 - ((2 * shared + SMOOTH) / (total + SMOOTH)).mean()


def bce_dice_loss(logits: Tensor, truth: Tensor, counted: Tensor) -> Tensor:
    """DRA-Net's loss: half the binary cross-entropy, plus Dice. Arguments have one shape."""
    logits = logits.float()
    entropy = F.binary_cross_entropy_with_logits(logits, truth, counted, reduction="sum")
    p, truth = logits.sigmoid() * counted, truth * counted
    axes = (0, 2, 3, 4)
    dice = (2 * (p * truth).sum(axes) + SMOOTH) / (p.sum(axes) + truth.sum(axes) + SMOOTH)
    return 0.5 * entropy / counted.sum().clamp(min=1) + 1 - dice.mean()
