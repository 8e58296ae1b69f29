"""The optimisers, and the learning rate over a run."""

from collections.abc import Iterable
from math import cos, pi
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from radpathseg_training.plan import Schedule

NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
NEWTON_SCHULZ_STEPS = 4
MIN_MUON_SIDE = 16


class Muon(Optimizer):
    """Momentum whose update is made orthogonal (Jordan et al., 2024), scaled to AdamW's size.

    `torch.optim.Muon` takes no convolutions, and computes in bfloat16 even on a CPU that has
    to emulate it.
    """

    def __init__(self, groups: Iterable[dict[str, Any]], dtype: torch.dtype) -> None:
        super().__init__(groups, {"lr": 0.0, "momentum": 0.9})
        self.dtype = dtype

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for weight in (w for w in group["params"] if w.grad is not None):
                state = self.state[weight]
                if not state:
                    state["momentum"] = torch.zeros_like(weight)
                state["momentum"].lerp_(weight.grad, 1 - group["momentum"])
                ahead = weight.grad.lerp_(state["momentum"], group["momentum"]).movedim(1, -1)
                update = orthogonalised(ahead.flatten(1).to(self.dtype))
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                size = 0.2 * max(update.shape) ** 0.5
                weight.movedim(1, -1).add_(update.reshape(ahead.shape), alpha=-group["lr"] * size)


def orthogonalised(x: Tensor) -> Tensor:
    """A few Newton-Schulz steps bring the singular values near 1."""
    if len(x) > x.shape[1]:
        return orthogonalised(x.T).T
    a, b, c = NEWTON_SCHULZ
    x = x / (x.float().norm() + 1e-12)
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = x @ x.T
        polynomial = torch.addmm(gram, gram, gram, beta=b, alpha=c)
        polynomial.diagonal().add_(a)
        x = polynomial @ x
    return x


def make_optimisers(network: nn.Module, schedule: Schedule, dtype: torch.dtype) -> list[Optimizer]:
    """Each parameter group has a `share` of the scheduled rate."""
    groups: dict[tuple[bool, float, float], list[nn.Parameter]] = {}
    for name, weight in network.named_parameters():
        matrix = weight.ndim > 1 and not name.endswith(("position", "temperature"))
        hidden = matrix and min(weight.shape[:2]) >= MIN_MUON_SIDE and not name.startswith("heads")
        decays = matrix or schedule.optimiser in ("sgd", "adam")
        share = schedule.encoder_rate if name.startswith(("stem", "encoder")) else 1.0
        key = (hidden and schedule.optimiser == "muon", schedule.weight_decay * decays, share)
        groups.setdefault(key, []).append(weight)
    plain, orthogonal = (
        [
            {"params": weights, "weight_decay": decay, "share": share}
            for (muon, decay, share), weights in groups.items()
            if muon == wanted
        ]
        for wanted in (False, True)
    )
    if schedule.optimiser == "sgd":
        return [torch.optim.SGD(plain, schedule.rate, momentum=0.99, nesterov=True)]
    if schedule.optimiser == "adam":
        return [torch.optim.Adam(plain, schedule.rate)]
    adamw = torch.optim.AdamW(plain, schedule.rate, betas=(0.9, 0.99), fused=True)
    precision = torch.float32 if dtype == torch.float32 else torch.bfloat16
    return [adamw, Muon(orthogonal, precision)] if orthogonal else [adamw]


def learning_rate(schedule: Schedule, done: float) -> float:
    left = 1 - min(done, 1)
    shape = {"linear": left, "polynomial": left**0.9, "cosine": (1 - cos(pi * left)) / 2}
    rate = schedule.final_rate + (schedule.rate - schedule.final_rate) * shape[schedule.decay]
    return rate * min(0.02 + done / schedule.warm_up, 1) if schedule.warm_up else rate
