"""The optimisers, and the learning rate over a run."""

from collections.abc import Iterable, Sequence
from functools import reduce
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

    def __init__(self, groups: Iterable[dict[str, Any]]) -> None:
        super().__init__(groups, {"lr": 0.0, "momentum": 0.9})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            weights = [w for w in group["params"] if w.grad is not None]
            ahead = [self._ahead(weight, group["momentum"]) for weight in weights]
            for weight, update in zip(weights, orthogonalised(ahead), strict=True):
                size = 0.2 * max(update.shape) ** 0.5
                entries = weight.mul_(1 - group["lr"] * group["weight_decay"]).movedim(1, -1)
                entries.add_(update.reshape(entries.shape), alpha=-group["lr"] * size)

    def _ahead(self, weight: Any, momentum: float) -> Tensor:
        """Nesterov's update, as a matrix."""
        state = self.state[weight]
        if not state:
            state["momentum"] = torch.zeros_like(weight)
        state["momentum"].lerp_(weight.grad, 1 - momentum)
        return weight.grad.lerp_(state["momentum"], momentum).movedim(1, -1).flatten(1)


def orthogonalised(matrices: Sequence[Tensor]) -> list[Tensor]:
    """A few Newton-Schulz steps bring the singular values near 1.

    The steps work on each matrix's small Gram matrix, and on all of one size together.
    """
    wide = [x if len(x) <= x.shape[1] else x.T for x in matrices]
    factors: dict[int, Tensor] = {}
    for side in {len(x) for x in wide}:
        alike = [n for n, x in enumerate(wide) if len(x) == side]
        grams = torch.stack([wide[n] @ wide[n].T for n in alike])
        factors |= zip(alike, _inverse_roots(grams), strict=True)
    return [factors[n] @ x if x is wide[n] else x @ factors[n].T for n, x in enumerate(matrices)]


def _inverse_roots(gram: Tensor) -> Tensor:
    a, b, c = NEWTON_SCHULZ
    trace = gram.diagonal(dim1=1, dim2=2).sum(dim=1)[:, None, None] + 1e-24
    gram, factors = gram / trace, list[Tensor]()
    for _ in range(NEWTON_SCHULZ_STEPS):
        if factors:
            gram = factors[-1] @ gram @ factors[-1]
        factors.append(torch.baddbmm(gram, gram, gram, beta=b, alpha=c))
        factors[-1].diagonal(dim1=1, dim2=2).add_(a)
    return reduce(torch.bmm, factors[::-1]) * trace.rsqrt()


def make_optimisers(network: nn.Module, schedule: Schedule) -> list[Optimizer]:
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
    return [adamw, Muon(orthogonal)] if orthogonal else [adamw]


def learning_rate(schedule: Schedule, done: float) -> float:
    left = 1 - min(done, 1)
    shape = {"linear": left, "polynomial": left**0.9, "cosine": (1 - cos(pi * left)) / 2}
    rate = schedule.final_rate + (schedule.rate - schedule.final_rate) * shape[schedule.decay]
    return rate * min(0.02 + done / schedule.warm_up, 1) if schedule.warm_up else rate
