"""The training loop. It needs only torch and numpy, and a prepared cache."""

import os
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor, distributed, nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader

from radpathseg.errors import Cancelled, RadPathSegError
from radpathseg.inference.device import Device
from radpathseg.inference.prepare import CPU
from radpathseg.inference.tiles import class_probabilities
from radpathseg.networks.losses import IGNORE
from radpathseg_training.cache import Cache
from radpathseg_training.checkpoint import Record, State, load_checkpoint, save_checkpoint
from radpathseg_training.objective import batch_loss, structure_groups
from radpathseg_training.optimisers import learning_rate, make_optimisers
from radpathseg_training.plan import Plan
from radpathseg_training.sampling import Batch, Patches

CHECKPOINT_SECONDS = 45
RECORDS = 50
RECORDS_PER_VALIDATION = 2
VALIDATION_BATCHES = 24
MAX_SKIPPED_STEPS = 50
CACHE_SHARE_OF_GPU = 0.125
"""Cases that fit in this share of a GPU's memory are kept and augmented there."""


class Trainer:
    def __init__(
        self, plan: Plan, network: nn.Module, cache: Cache, checkpoint: Path, device: Device
    ) -> None:
        if not plan.schedule.mixed_precision:
            device = replace(device, dtype=torch.float32)
        self.plan, self.checkpoint, self.device = plan, checkpoint, device
        self.network = self.stepper = network.to(device.torch_device)
        self.optimisers = make_optimisers(network, plan.schedule)
        self.state = State()
        if checkpoint.exists():
            self.state = load_checkpoint(checkpoint, network, self.optimisers)
        self.scaler = torch.GradScaler(
            device.torch_device.type, enabled=device.dtype == torch.float16
        )
        self.rank = 0
        if distributed.is_initialized():
            self.rank = distributed.get_rank()
            # Frozen normalisation must use the same statistics everywhere, so they are broadcast.
            self.stepper = DistributedDataParallel(network)
        trained, held_out = ([c for c in cache.cases if c.validation == v] for v in (False, True))
        cutter = _cutting_device(cache, device.torch_device)
        self.patches = Patches(cache, trained, plan, augment=True, rank=self.rank, device=cutter)
        self.validation = (
            Patches(cache, held_out, plan, augment=False, device=cutter) if held_out else None
        )

    def fit(self, seconds: float | None, report: Callable[[State], None]) -> State:
        """Train until the steps or the seconds are used up. `report` may raise `Cancelled`."""
        state, schedule = self.state, self.plan.schedule
        started = saved = time.monotonic()
        earlier, losses, skipped = state.seconds, [], 0
        for batch in self._batches() if state.done < 1 else ():
            loss = self.step(batch, state.done)
            skipped = 0 if loss is not None else skipped + 1
            if skipped > MAX_SKIPPED_STEPS:
                raise RadPathSegError("The loss is no longer a number. Lower schedule.rate.")
            losses += [] if loss is None else [loss]
            state.step += 1
            state.seconds = earlier + time.monotonic() - started
            shares = (
                state.step / (schedule.steps or torch.inf),
                state.seconds / (seconds or torch.inf),
            )
            before, state.done = state.done, self._agreed(min(max(shares), 1))
            if self.rank == 0:
                if losses and int(state.done * RECORDS) > int(before * RECORDS):
                    self._record(sum(losses) / len(losses))
                    losses = []
                if state.done >= 1 or time.monotonic() - saved > CHECKPOINT_SECONDS:
                    self.save()
                    saved = time.monotonic()
                try:
                    report(state)
                except Cancelled:
                    self.save()
                    raise
            if state.done >= 1:
                break
        return state

    def step(self, batch: Batch, done: float) -> float | None:
        """One update. Returns the loss, or None if the gradients overflowed and it was skipped."""
        schedule = self.plan.schedule
        if not self.network.training:
            self.network.train()
        if done >= 1 - schedule.frozen_norm:
            for module in self.network.modules():
                if isinstance(module, nn.BatchNorm2d | nn.BatchNorm3d):
                    module.training = False
        batch = self._on_device(batch)
        with self.device.autocast():
            outputs = self.stepper(batch.image)
        loss = batch_loss(outputs, batch, self.plan, self.state.step)
        self.scaler.scale(loss).backward()
        for optimiser in self.optimisers:
            self.scaler.unscale_(optimiser)
        weights = [w for o in self.optimisers for group in o.param_groups for w in group["params"]]
        finite = bool(nn.utils.clip_grad_norm_(weights, schedule.clip).isfinite())
        for optimiser in self.optimisers:
            for group in optimiser.param_groups:
                group["lr"] = learning_rate(schedule, done) * group["share"]
            if finite:
                optimiser.step()
            optimiser.zero_grad()
        self.scaler.update()
        return loss.item() if finite else None

    def save(self) -> None:
        save_checkpoint(self.checkpoint, self.state, self.network, self.optimisers)

    def _batches(self) -> Iterable[Batch]:
        """Other processes feed a GPU that does not hold the cases."""
        steps = range(self.state.step, 2**62)
        if self.patches.device == self.device.torch_device:
            return (self.patches[step] for step in steps)
        share = (os.cpu_count() or 1) // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
        workers = min(max(share - 1, 0), 14)
        pinned = self.device.torch_device.type == "cuda"
        return DataLoader(self.patches, None, sampler=steps, num_workers=workers, pin_memory=pinned)

    def _on_device(self, batch: Batch) -> Batch:
        return Batch(*(t.to(self.device.torch_device, non_blocking=True) for t in batch))

    def _agreed(self, done: float) -> float:
        """Every process follows the first one's clock, so that all stop at the same step."""
        if not distributed.is_initialized():
            return done
        shared = torch.tensor(done, dtype=torch.float64, device=self.device.torch_device)
        distributed.broadcast(shared, 0)
        return shared.item()

    def _record(self, loss: float) -> None:
        state = self.state
        due = len(state.history) % RECORDS_PER_VALIDATION == 1 or state.done >= 1
        dice = self._patch_dice(self.validation) if due and self.validation else None
        rate = learning_rate(self.plan.schedule, state.done)
        state.history.append(Record(state.step, state.seconds, rate, loss, dice))

    @torch.no_grad()
    def _patch_dice(self, patches: Patches) -> float | None:
        """Dice pooled over fixed patches: a guide for the curve, and no score."""
        self.network.eval()
        groups = structure_groups(self.plan.model).to(self.device.torch_device)
        count = groups.shape[1]
        confusion: Tensor = groups.new_zeros(count, count)
        expected_steps = self.state.step / self.state.done
        for n in range(int(min(max(expected_steps / 300, 1), VALIDATION_BATCHES))):
            batch = self._on_device(patches[n])
            with self.device.autocast():
                logits = self.network(batch.image)
            for scores, truth, reviewed in zip(
                logits, batch.classes[:, 0], batch.reviewed, strict=True
            ):
                found = class_probabilities(scores, self.plan.model)[:count].max(dim=0).indices
                pairs = (truth.long() * count + found * reviewed[found])[truth != IGNORE]
                confusion += pairs.bincount(minlength=count**2).view(count, count)
        shared = ((groups @ confusion) * groups).sum(dim=1)
        true, found = groups @ confusion.sum(dim=1), groups @ confusion.sum(dim=0)
        return (2 * shared / (true + found))[true > 0].mean().item() if true.any() else None


def _cutting_device(cache: Cache, device: torch.device) -> torch.device:
    if device.type != "cuda":
        return CPU
    room = CACHE_SHARE_OF_GPU * torch.cuda.get_device_properties(device).total_memory
    return device if cache.size_bytes <= room else CPU
