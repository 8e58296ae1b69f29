"""Plans spacing, patch, normalisation, network and batch from the data, the device and the time."""

import re
from collections.abc import Sequence
from dataclasses import asdict
from itertools import combinations
from math import prod
from typing import Any

import numpy as np

from radpathseg.errors import RadPathSegError
from radpathseg.inference.device import Device
from radpathseg.inference.orientation import Orientation
from radpathseg.labels import Label
from radpathseg.model.description import Channel, Description
from radpathseg.strict import parse
from radpathseg_training.datasets.cases import Dataset
from radpathseg_training.labelling import chosen_labels, numbers_objects
from radpathseg_training.plan import Plan
from radpathseg_training.recipe import Settings, merged, read_recipe, without_markers
from radpathseg_training.survey import CaseFacts

DEFAULT_MINUTES = 30.0
THICK = 2.5
"""Slices this many times the pixel size are treated as a stack of planes."""
WANTED_STEPS = 2500
VOXELS_PER_SECOND = {"float32": 0.2e6, "bfloat16": 0.6e6, "float16": 15e6}
"""Roughly what the compact 3D network trains on. It only steers the choice of sizes."""
CT_AIR = -500


def make_plan(
    data: Dataset,
    facts: Sequence[CaseFacts],
    recipe: Settings,
    device: Device,
    base: Description | None,
) -> Plan:
    """The automatic plan with the recipe laid over it. `base` is the model to fine-tune."""
    recipe = dict(recipe)
    for table in ("schedule", "model"):
        if not isinstance(recipe.get(table, {}), dict):
            raise RadPathSegError(f"The recipe's '{table}' must be a table: write [{table}].")
    labels = chosen_labels(data, facts, base)
    if wanted := recipe.pop("keep_labels", None):
        wanted = parse(list[int], wanted, "keep_labels")
        labels = [label for label in labels if label.value in wanted]
    schedule = recipe.get("schedule", {})
    minutes = parse(float, schedule.get("minutes") or DEFAULT_MINUTES, "minutes")

    channels = _channels(data, facts, base)
    flat = facts[0].geometry.is_flat
    if base is not None and base.is_2d != flat:
        raise RadPathSegError(
            f"{base.id} is a {base.network.spatial_dims}D model, and the data is not. "
            "Start from another model, or from none."
        )
    plan = read_recipe("compact-2d" if flat else "compact-3d")
    plan = merged(plan, read_recipe("augment-" + channels[0].modality.lower()))
    voxels = (
        VOXELS_PER_SECOND[str(device.dtype).removeprefix("torch.")] * 60 * minutes / WANTED_STEPS
    )
    sizes = _plan_2d(facts, voxels) if flat else _plan_3d(facts, labels, channels, voxels)
    plan = merged(plan, sizes)
    model: Settings = {"preprocessing": _normalisation(facts, channels)}
    if numbers_objects(data, facts, base):
        model["postprocessing"] = {"object_rim": 5}
    if base is not None:
        plan = merged(plan, read_recipe("fine-tune"))
        model = _inherited(base, labels, channels, model)
    model |= {"channels": [asdict(c) for c in channels], "labels": [asdict(x) for x in labels]}
    if data.regions:
        model["regions"] = [asdict(region) for region in data.regions]
    plan = merged(plan, {"model": model, "split": {"held_out": data.held_out}})
    if not schedule.get("steps"):
        recipe = merged(recipe, {"schedule": {"minutes": minutes}})
    return parse(Plan, without_markers(merged(plan, recipe)), "The recipe")


def describe(plan: Plan, device: Device) -> str:
    model, schedule = plan.model, plan.schedule
    settings = model.preprocessing
    unit = "pixels" if model.is_2d and not settings.assumed_pixel_mm else "mm"
    first = int(model.is_2d)
    spacing = " x ".join(f"{n:.3g}" for n in settings.spacing_mm_kji[first:]) + f" {unit}"
    ends = [f"{n:g} {word}" for word in ("minutes", "steps") if (n := getattr(schedule, word))]
    rows = {
        "Network": f"{model.network.name}, widths {list(model.network.widths)}"
        + (f", from {plan.start_from}" if plan.start_from else ""),
        "Inputs": ", ".join(channel.name for channel in model.channels),
        "Labels": ", ".join(f"{label.value} {label.name}" for label in model.labels)
        + (" (touching objects are parted)" if model.finds_objects else ""),
        "Spacing": "each image is resized to the patch" if settings.resize else spacing,
        "Normalisation": f"{settings.normalisation} {list(settings.window or ()) or ''}",
        "Patch": " x ".join(map(str, settings.patch_kji[first:]))
        + f", {schedule.batch} in a batch",
        "Mirrored axes": ", ".join("kji"[n] for n in settings.mirror_axes) or "none",
        "Schedule": f"{schedule.optimiser} at {schedule.rate:g} for {' or '.join(ends)}",
        "Device": str(device),
    }
    return "\n".join(f"{name:<15}{value}".rstrip() for name, value in rows.items())


def _channels(
    data: Dataset, facts: Sequence[CaseFacts], base: Description | None
) -> Sequence[Channel]:
    first = facts[0]
    count = 1 if first.colour else first.channels
    if len(data.channels) == count and (data.channels[0].modality == "RGB") == first.colour:
        return data.channels
    if data.channels and not first.colour:
        raise RadPathSegError(
            f"The data set names {len(data.channels)} channel(s), and its images have {count}. "
            "Correct its description."
        )
    if (
        base
        and len(base.channels) == count
        and (base.channels[0].modality == "RGB") == first.colour
    ):
        return base.channels
    if first.colour:
        return [Channel("colour picture", "RGB")]
    if count == 1 and np.median([f.lowest for f in facts]) < CT_AIR:
        return [Channel("CT", "CT")]
    return [Channel(f"channel {n + 1}") for n in range(count)]


def _normalisation(facts: Sequence[CaseFacts], channels: Sequence[Channel]) -> Settings:
    if channels[0].modality == "RGB":
        return {"normalisation": "rgb"}
    if [channel.modality for channel in channels] == ["CT"]:
        low, high = np.percentile(np.concatenate([f.foreground for f in facts]), (0.5, 99.5))
        margin = max(0.2 * (high - low), 50)
        return {"normalisation": "window", "window": (round(low - margin), round(high + margin))}
    masked = min(f.zero_share for f in facts) > 0.5
    return {"normalisation": "nonzero" if masked else "zscore"}


def _plan_2d(facts: Sequence[CaseFacts], voxels: float) -> Settings:
    """Coarse enough that a patch sees a good part of an ordinary picture."""
    calibrated = all(f.geometry.calibrated for f in facts)
    pixel = float(np.median([min(f.geometry.spacing_mm_kji) for f in facts])) if calibrated else 1.0
    side = float(np.median([f.geometry.voxel_count for f in facts])) ** 0.5
    patch = 160 if voxels < 5e4 else 192 if voxels < 1e6 else 384
    zoom = float(np.clip(side / (1.4 * patch), 1, 3))
    patch = min(patch, max(round(side / zoom / 32), 2) * 32)
    settings: Settings = {
        "spacing_mm_kji": (1, *[pixel * zoom] * 2),
        "patch_kji": (1, patch, patch),
    }
    if calibrated:
        settings["assumed_pixel_mm"] = pixel
    if not facts[0].colour:
        settings["mirror_axes"] = ()  # A radiograph has sides; a section of tissue has none.
    return {"model": {"preprocessing": settings}, "schedule": {"batch": 6 if voxels < 1e6 else 12}}


def _plan_3d(
    facts: Sequence[CaseFacts], labels: Sequence[Label], channels: Sequence[Channel], voxels: float
) -> Settings:
    """The largest patch that leaves enough steps, at a spacing that shows it enough context."""
    ratios = [max(f.geometry.spacing_mm_kji) / min(f.geometry.spacing_mm_kji) for f in facts]
    thick = np.median(ratios) >= THICK and channels[0].modality != "CT"
    turned = [(Orientation.of(f.geometry, acquired=bool(thick)), f.geometry) for f in facts]
    spacing = np.median([o.in_model_order(g.spacing_mm_kji) for o, g in turned], axis=0)
    extent = np.median([o.in_model_order(g.shape_kji) for o, g in turned], axis=0) * spacing
    size = int(np.searchsorted([1e5, 2.5e5, 1.5e6], voxels))
    if thick:
        patch = ((8, 64, 64), (8, 96, 96), (8, 128, 128), (16, 192, 192))[size]
        spacing[1:] = np.maximum(spacing[1:], min(extent[1:].mean() / 2.4, 150) / patch[1])
        network: Settings = read_recipe("thick-slices")["model"]["network"]
        step = (4, 32, 32)
    else:
        patch = ((32, 64, 64), (48, 64, 64), (64, 64, 64), (96, 128, 128))[size]
        spacing = np.maximum(spacing, (prod(extent) / 20 / prod(patch)) ** (1 / 3))
        network, step = {}, (16, 32, 32)
    needed = np.ceil(extent / spacing / step).astype(int) * step
    patch_kji = np.minimum(patch, needed).tolist()
    if size == 3:
        network |= {"widths": (48, 96, 160, 256), "blocks": 2}
    sided = _has_sides(facts, labels)
    settings = {
        "spacing_mm_kji": [float(f"{n:.3g}") for n in spacing],
        "patch_kji": patch_kji,
        "orientation": "acquired" if thick else "anatomical",
        "mirror_axes": () if sided else (1, 2) if thick else (2,),
    }
    plan: Settings = {"model": {"preprocessing": settings, "network": network}}
    return plan | ({"augmentation": {"tilt": (0, 0, 0)}} if thick else {})


def _has_sides(facts: Sequence[CaseFacts], labels: Sequence[Label]) -> bool:
    """Whether mirroring could swap two labels: by their names, or by lying left and right."""
    if any(re.search(r"(^|[\W_])(left|right|l|r)([\W_]|$)", x.name.lower()) for x in labels):
        return True
    for a, b in combinations(sorted({value for f in facts for value in f.centres_ras}), 2):
        offsets = [c[a] - c[b] for f in facts if a in (c := f.centres_ras) and b in c]
        if (
            offsets
            and np.abs(np.median(offsets, axis=0)).max() > 3 * np.std(offsets, axis=0).mean() + 3
        ):
            return True
    return False


def _inherited(
    base: Description, labels: Sequence[Label], channels: Sequence[Channel], planned: Settings
) -> Settings:
    """The base model's settings, without those that concern labels or inputs that are gone."""
    model: dict[str, Any] = asdict(base)
    kept = {label.value for label in labels if label in base.labels} | {0}
    model["regions"] = [r for r in model["regions"] if set(r["values"]) <= kept]
    rules = model["postprocessing"]["cleaning"]
    model["postprocessing"]["cleaning"] = [r for r in rules if {*r["values"], r["becomes"]} <= kept]
    if [c.modality for c in channels] != [c.modality for c in base.channels]:
        model["preprocessing"] |= {"remove_shading": False} | planned["preprocessing"]
    if any(label not in base.labels for label in labels) and not base.is_2d:
        # A new label may have a side, and may lie anywhere.
        model["preprocessing"]["mirror_axes"] = ()
        model["inference"] |= {"unsearched_kji": (0, 0, 0), "scout_slices": 0}
    credit = {key: model["card"][key] for key in ("credit", "terms")}
    return model | {"network": model["network"] | {"replace": True}, "card": credit}
