"""Applies each network's loss to a batch."""

import torch
from torch import Tensor

from radpathseg.model.description import Description
from radpathseg.networks.losses import IGNORE, bce_dice_loss, dice_ce_loss
from radpathseg_training.plan import Plan
from radpathseg_training.sampling import Batch

SUPERVISION = (4 / 7, 2 / 7, 1 / 7)


def structure_groups(model: Description) -> Tensor:
    """(structure, class): a row for each region, or for each label where there are no regions."""
    structures = [r.values for r in model.regions]
    structures += [(x.value,) for x in model.labels if not any(x.value in s for s in structures)]
    groups = torch.zeros(len(structures), len(model.labels) + 1)
    for row, values in zip(groups, structures, strict=True):
        row[model.classes(values)] = 1
    return groups


def batch_loss(outputs: Tensor | list[Tensor], batch: Batch, plan: Plan, step: int = 0) -> Tensor:
    model, stride, pooled = plan.model, plan.schedule.loss_stride, plan.schedule.pooled_dice
    classes = batch.classes[:, 0]
    if isinstance(outputs, Tensor):
        if model.is_2d:
            return _sigmoid_loss(outputs, batch, model)
        outputs = [outputs]
    groups = structure_groups(model).to(classes.device, non_blocking=True)
    losses: list[Tensor] = []
    for logits, weight in zip(outputs, SUPERVISION, strict=False):
        steps = (n // m for n, m in zip(classes.shape[1:], logits.shape[2:], strict=True))
        target = classes[(slice(None), *(slice(s // 2, None, s) for s in steps))]
        if not losses and stride > 1:
            rows = slice(step % stride, None, stride)
            logits, target = logits[..., rows, :], target[..., rows, :]
        losses.append(weight * dice_ce_loss(logits, target, batch.reviewed, groups, pooled=pooled))
    return torch.stack(losses).sum() / sum(SUPERVISION[: len(losses)])


def _sigmoid_loss(logits: Tensor, batch: Batch, model: Description) -> Tensor:
    classes = batch.classes[:, :1]
    numbers = torch.arange(1, len(model.labels) + 1, device=classes.device).view(-1, 1, 1, 1)
    truth = classes == numbers
    # An unreviewed label is known to be absent only where another label is.
    counted = (classes != IGNORE) & (batch.reviewed[:, 1:, None, None, None] | (classes > 0))
    if model.finds_objects:
        truth = torch.cat([truth, batch.classes[:, 1:] == 1], dim=1)
        counted = torch.cat([counted, counted.all(dim=1, keepdim=True)], dim=1)
    return bce_dice_loss(logits, truth.float(), counted.float())
