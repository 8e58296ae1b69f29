"""A training run from a folder of data to a model folder."""

import os
import shlex
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import timedelta
from importlib.util import find_spec
from pathlib import Path

import torch
from torch import distributed, nn

from radpathseg.errors import RadPathSegError
from radpathseg.files import remove_partial_files, visible, write_text
from radpathseg.inference.device import Device, choose_device
from radpathseg.model.folder import DESCRIPTION_FILE, Model, open_model
from radpathseg.model.weights import new_network, save_model
from radpathseg.progress import Progress, part, silent
from radpathseg.strict import parse, read_json, to_json
from radpathseg_training.cache import Cache
from radpathseg_training.checkpoint import State
from radpathseg_training.log import Log
from radpathseg_training.loop import Trainer
from radpathseg_training.plan import PLAN_VERSION, Plan
from radpathseg_training.recipe import Settings, merged, read_overrides, read_recipe
from radpathseg_training.starting_weights import load_base, load_imagenet

WORK_FOLDER = "training"
STARTING_SHARE, FINISHING_SHARE = 0.03, 0.03
MAX_RESERVE_SECONDS = 60


@dataclass(frozen=True)
class Request:
    """The arguments of `radpathseg train`."""

    data: Path
    output: Path
    recipe: str | None = None
    minutes: float | None = None
    start_from: str | None = None
    resume: bool = False
    fold: int | None = None
    settings: Sequence[str] = ()
    device: str = "auto"
    prepare_only: bool = False

    @property
    def work(self) -> Path:
        return self.output / WORK_FOLDER

    def command(self) -> str:
        """For the card. Paths may name patients or people, so they are left out."""
        words = ["radpathseg", "train", "DATA", "-o", "DIR"]
        options = {
            "recipe": self.recipe,
            "minutes": self.minutes,
            "from": self.start_from,
            "fold": self.fold,
        }
        for name, value in options.items():
            if value is not None:
                words += [f"--{name}", Path(value).name if isinstance(value, str) else f"{value:g}"]
        return shlex.join(words + [word for s in self.settings for word in ("--set", s)])


def train(
    request: Request,
    progress: Progress = silent,
    say: Callable[[str], None] = lambda text: None,
    watch: Callable[[State], None] = lambda state: None,
) -> Model | None:
    """Returns the model, except when only preparing and on torchrun's other processes."""
    started = time.monotonic()
    device = choose_device(request.device)
    with _process_group(device) as leading:
        if leading:
            _prepare(request, device, part(progress, 0, STARTING_SHARE), say)
        if distributed.is_initialized():
            distributed.barrier()
        if request.prepare_only:
            return None
        plan = read_plan(request.work)
        checkpoint, cache = request.work / "checkpoint.safetensors", Cache(request.work / "cache")
        trainer = Trainer(
            plan, _network(plan, fresh=not checkpoint.exists()), cache, checkpoint, device
        )
        if not trainer.state.step:
            trainer.state.overhead = time.monotonic() - started
        was_trained = trainer.state.done >= 1
        training = part(progress, STARTING_SHARE, 1 - FINISHING_SHARE)
        with Log(request.work, trainer.state, enabled=leading) as log:

            def report(state: State) -> None:
                log.write(state)
                watch(state)
                training("Training", state.done)

            state = trainer.fit(_training_seconds(plan, trainer.state), report)
        processes = distributed.get_world_size() if distributed.is_initialized() else 1
    if not leading:
        return None
    hardware = (
        f"{processes} x {trainer.device}" + f", {torch.get_num_threads()} thread(s)" * device.is_cpu
    )
    trained = sum(not case.validation for case in cache.cases)
    run = f"{state.step} steps on {trained} cases in {state.seconds / 60:.0f} minutes; {hardware}."
    if was_trained and (request.output / DESCRIPTION_FILE).exists():  # Perhaps on another machine.
        run = open_model(request.output).description.card.training_run
    description = replace(plan.model, card=replace(plan.model.card, training_run=run))
    model = save_model(request.output, description, trainer.network, plan.weight_bits)
    if not request.data.exists() or not find_spec("SimpleITK"):
        say("The model is written but not scored. Run it with --resume beside the data.")
        return model
    from radpathseg_training.finishing import finish

    model = finish(
        model,
        plan,
        request.data,
        request.work,
        state,
        device,
        part(progress, 1 - FINISHING_SHARE, 1),
        say,
    )
    shutil.rmtree(cache.folder)  # It holds the patients' images, and can be made again.
    return model


def read_plan(work: Path) -> Plan:
    data = read_json(work / "plan.json")
    if data.get("format_version") != PLAN_VERSION:
        raise RadPathSegError(f"The run in {work.parent} is from a newer RadPathSeg. Update it.")
    return parse(Plan, data, work / "plan.json")


def _prepare(
    request: Request, device: Device, progress: Progress, say: Callable[[str], None]
) -> None:
    """Write the plan and the cache, unless an earlier start has."""
    work, output = request.work, request.output
    planned = (work / "plan.json").exists()
    if planned and not request.resume:
        raise RadPathSegError(
            f"{output} holds a run. Continue it with --resume, or choose another folder."
        )
    if not planned and output.exists() and (output.is_file() or set(visible(output)) - {work}):
        raise RadPathSegError(f"{output} exists and is not empty. Choose a new folder.")
    remove_partial_files(work)
    if planned and (work / "cache").exists():
        return
    # These read image files, and a server that trains from a cache need not be able to.
    from radpathseg_training.datasets.layouts import open_dataset
    from radpathseg_training.labelling import numbers_objects
    from radpathseg_training.planning import describe, make_plan
    from radpathseg_training.preparation import validation_patients, write_cache
    from radpathseg_training.survey import survey

    base = (
        open_model(request.start_from).description if request.start_from and not planned else None
    )
    recipe = _recipe(request)
    data = open_dataset(request.data)
    if planned:
        plan = read_plan(work)
    else:
        facts = survey(data, part(progress, 0, 0.4))
        plan = make_plan(data, facts, recipe, device, base)
        split = replace(
            plan.split, held_out=tuple(sorted(validation_patients(data.cases, plan.split)))
        )
        plan = replace(plan, split=split, numbered_objects=numbers_objects(data, facts, base))
        write_text(work / "plan.json", to_json(plan))
    held_out = sum(case.patient in plan.split.held_out for case in data.cases)
    say(
        f"{'Data':<15}{data.layout}: {len(data.cases) - held_out} cases to train on, "
        f"{held_out} to validate"
    )
    say(describe(plan, device))
    write_cache(work / "cache", data, plan, part(progress, 0.4, 1))


def _recipe(request: Request) -> Settings:
    recipe: Settings = {"model": {"id": request.output.resolve().name}}
    if request.recipe:
        recipe = merged(recipe, read_recipe(request.recipe))
    recipe = merged(recipe, read_overrides(request.settings))
    recipe = merged(recipe, {"model": {"card": {"command": request.command()}}})
    if request.minutes is not None:
        if not request.minutes > 0:
            raise RadPathSegError("The time to train must be above 0 minutes. Give more.")
        recipe = merged(recipe, {"schedule": {"minutes": request.minutes}})
    if request.fold is not None:
        recipe = merged(recipe, {"split": {"fold": request.fold}})
    if request.start_from:
        recipe["start_from"] = str(open_model(request.start_from).folder)
    return recipe


def _network(plan: Plan, *, fresh: bool) -> nn.Module:
    torch.manual_seed(plan.schedule.seed)
    network = new_network(plan.model)
    if fresh and plan.start_from:
        load_base(network, plan.model, open_model(plan.start_from))
    elif fresh and plan.schedule.pretrained and plan.model.is_2d:
        load_imagenet(network)
    return network


def _training_seconds(plan: Plan, state: State) -> float | None:
    """The minutes, less what preparing took and a reserve for scoring."""
    if plan.schedule.minutes is None:
        return None
    seconds = 60 * plan.schedule.minutes
    return max(seconds - state.overhead - min(0.05 * seconds, MAX_RESERVE_SECONDS), seconds / 2)


@contextmanager
def _process_group(device: Device) -> Iterator[bool]:
    """Join torchrun's processes, if it started us. Yields whether this one writes the files."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield True
        return
    cuda = device.torch_device.type == "cuda"
    if cuda:
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    # The others wait while the first prepares the data.
    distributed.init_process_group("nccl" if cuda else "gloo", timeout=timedelta(hours=12))
    try:
        yield distributed.get_rank() == 0
    finally:
        distributed.destroy_process_group()
