"""Each function loads a contestant, and returns its work from the files to the written result."""

import json
import os
import shutil
from collections.abc import Callable
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
import SimpleITK as sitk
import torch

from common import DATA_SETS, Case, cases
from radpathseg.model.folder import open_model

Work = Callable[[], Any]
DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
TRAINING_STEPS, TRAINING_BATCH = 10, 2


def ours(model: str, case: Case, folder: Path, data: Path) -> Work:
    import radpathseg

    ending = ".png" if model == "colon-glands" else ".nii.gz"
    outputs = (folder / f"{n}{ending}" for n in count())
    radpathseg.segment(case[0], model, next(outputs))
    return lambda: radpathseg.segment(case[0], model, next(outputs))


def nnunet(model: str, case: Case, folder: Path, data: Path) -> Work:
    """Its own planner chooses the 3D network. The weights are untrained: this is for timing."""
    os.environ |= {
        f"nnUNet_{name}": str(folder / name) for name in ("raw", "preprocessed", "results")
    }
    os.environ |= {"nnUNet_def_n_proc": str(torch.get_num_threads()), "nnUNet_compile": "false"}
    from nnunetv2.experiment_planning.plan_and_preprocess_api import (
        extract_fingerprint_dataset,
        plan_experiment_dataset,
    )
    from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor
    from nnunetv2.utilities.get_network_from_plans import get_network_from_plans
    from nnunetv2.utilities.plans_handling.plans_handler import PlansManager

    description, raw = open_model(model).description, folder / "raw" / "Dataset001_Timing"
    planned_on = cases(data, model, "train")[::8] if model == "cardiac-mri" else [case]
    for name in ("imagesTr", "labelsTr"):
        (raw / name).mkdir(parents=True)
    for n, (inputs, labels) in enumerate(planned_on):
        shutil.copy(labels, raw / "labelsTr" / f"case{n}.nii.gz")
        for channel, path in enumerate(inputs):
            shutil.copy(path, raw / "imagesTr" / f"case{n}_{channel:04}.nii.gz")
    about = {
        "channel_names": {str(n): c.modality for n, c in enumerate(description.channels)},
        "labels": {"background": 0} | {x.name: n for n, x in enumerate(description.labels, 1)},
        "numTraining": len(planned_on), "file_ending": ".nii.gz",
    }  # fmt: skip
    (raw / "dataset.json").write_text(json.dumps(about))
    extract_fingerprint_dataset(1, num_processes=1, verbose=False)
    spacing = (3.0, 3.0, 3.0) if description.takes_ct else None
    plans = PlansManager(plan_experiment_dataset(1, overwrite_target_spacing=spacing)[0])
    setup = plans.get_configuration("3d_fullres")
    network = get_network_from_plans(
        setup.network_arch_class_name, setup.network_arch_init_kwargs,
        setup.network_arch_init_kwargs_req_import, len(case[0]), len(about["labels"]),
        deep_supervision=False,
    ).eval()  # fmt: skip
    network.decoder.seg_layers[-1].bias.data[0] = 100  # Noise would be unfairly slow to compress.
    predictor = nnUNetPredictor(use_mirroring=False, device=DEVICE, allow_tqdm=False)
    predictor.manual_initialization(network, plans, setup, [network.state_dict()], about, "", None)
    with torch.no_grad():
        network.to(DEVICE)(torch.zeros(1, len(case[0]), *setup.patch_size, device=DEVICE))

    def work() -> None:
        image, properties = plans.image_reader_writer_class().read_images(list(map(str, case[0])))
        predictor.predict_single_npy_array(image, properties, None, str(folder / "labels"))

    return work


def monai_pipeline(model: str, case: Case, folder: Path, data: Path) -> Work:
    """Our CT weights and patch, between MONAI's transforms as its tutorials arrange them."""
    from monai_peer import monai
    from radpathseg.model.weights import load_network

    opened, t = open_model(model), monai.transforms
    settings, network = opened.description.preprocessing, load_network(opened).to(DEVICE)
    before = t.Compose([
        t.LoadImaged("image", ensure_channel_first=True),
        t.Orientationd("image", "SAR"),
        t.Spacingd("image", settings.spacing_mm_kji),
        t.ScaleIntensityRanged("image", *settings.window, 0, 4, clip=True),
        t.CropForegroundd("image", "image"),
    ])  # fmt: skip
    after = t.Compose([
        t.Invertd("labels", before, "image", nearest_interp=False),
        t.AsDiscreted("labels", argmax=True),
        t.SaveImaged("labels", output_dir=folder, output_dtype=np.uint8, print_log=False),
    ])  # fmt: skip

    @torch.no_grad()
    def work() -> None:
        item = before({"image": case[0][0]})
        logits = monai.inferers.sliding_window_inference(
            item["image"][None].to(DEVICE), settings.patch_kji, 4, network, mode="gaussian"
        )
        after(item | {"labels": logits[0]})

    return work


def unet(model: str, case: Case, folder: Path, data: Path) -> Work:
    """Ronneberger's widths, untrained, on the whole picture."""
    from monai_peer import monai

    widths = (64, 128, 256, 512, 1024, 64)
    network = monai.networks.nets.BasicUNet(2, 3, 1, widths, "relu", "batch").eval().to(DEVICE)

    @torch.no_grad()
    def work() -> None:
        pixels = torch.tensor(np.asarray(PIL.Image.open(case[0][0])), device=DEVICE)
        found = network(pixels.permute(2, 0, 1)[None] / 255)[0, 0] > 0
        PIL.Image.fromarray(found.cpu().numpy()).save(folder / "labels.png")

    work()
    return work


def our_metrics(model: str, case: Case, folder: Path, data: Path) -> Work:
    """For metrics, the case's input is a prediction. Each returns every organ's Dice and HD95."""
    import radpathseg

    def work() -> list[tuple[float, float]]:
        rows = radpathseg.evaluate(case[0][0], case[1])
        return [(row["dice"], row["hd95"]) for row in rows if row["status"] == "scored"]

    work()
    return work


def monai_metrics(model: str, case: Case, folder: Path, data: Path) -> Work:
    from monai_peer import monai

    def score(
        found: np.ndarray, true: np.ndarray, spacing: tuple[float, ...]
    ) -> tuple[float, float]:
        pair = [torch.from_numpy(mask)[None, None] for mask in (found, true)]
        hd95 = monai.metrics.compute_hausdorff_distance(*pair, True, percentile=95, spacing=spacing)
        return monai.metrics.compute_dice(*pair).item(), hd95.item()

    return lambda: _each_organ(model, case, score)


def deepmind_metrics(model: str, case: Case, folder: Path, data: Path) -> Work:
    import surface_distance as sd

    def score(
        found: np.ndarray, true: np.ndarray, spacing: tuple[float, ...]
    ) -> tuple[float, float]:
        distances = sd.compute_surface_distances(true, found, spacing)
        return sd.compute_dice_coefficient(true, found), sd.compute_robust_hausdorff(distances, 95)

    return lambda: _each_organ(model, case, score)


def our_training(model: str, case: Case, folder: Path, data: Path) -> Work:
    import radpathseg
    from radpathseg.inference.device import choose_device
    from radpathseg.model.weights import new_network
    from radpathseg_training.cache import Cache
    from radpathseg_training.loop import Trainer
    from radpathseg_training.run import read_plan

    source, settings = data / DATA_SETS[model] / "train", [f"schedule.batch={TRAINING_BATCH}"]
    radpathseg.train(source, folder, recipe=model, settings=settings, prepare_only=True)
    plan, cache = read_plan(folder / "training"), Cache(folder / "training" / "cache")
    trainer, steps = (
        Trainer(plan, new_network(plan.model), cache, folder / "none", choose_device()),
        count(),
    )

    def work() -> None:
        for _ in range(TRAINING_STEPS):
            trainer.step(trainer.patches[next(steps)], 0.5)

    work()
    return work


def monai_training(model: str, case: Case, folder: Path, data: Path) -> Work:
    """MONAI's plain data set reads and resamples a file for each patch."""
    from monai_peer import monai

    return _monai_steps(model, data, monai.data.Dataset)


def monai_cached_training(model: str, case: Case, folder: Path, data: Path) -> Work:
    from monai_peer import monai

    return _monai_steps(model, data, partial(monai.data.CacheDataset, progress=False))


def _monai_steps(model: str, data: Path, data_set: Callable[..., Any]) -> Work:
    """The same network, patch and batch in float32."""
    from monai_peer import monai
    from radpathseg.model.weights import new_network

    description, keys, modes = (
        open_model(model).description,
        ("image", "label"),
        ("bilinear", "nearest"),
    )
    settings, values = description.preprocessing, [x.value for x in description.labels]
    t = monai.transforms
    transform = t.Compose(
        [
            t.LoadImaged(keys, ensure_channel_first=True),
            t.Orientationd(keys, "SAR"),
            t.Spacingd(keys, settings.spacing_mm_kji, mode=modes),
            t.ScaleIntensityRanged("image", *settings.window, 0, 4, clip=True),
            t.MapLabelValued(
                "label", range(14), [values.index(v) + 1 if v in values else 0 for v in range(14)]
            ),
            t.RandCropByPosNegLabeld(keys, "label", settings.patch_kji, pos=7, neg=3),
            t.RandAffined(
                keys, prob=0.9, rotate_range=(0.4,) * 3, scale_range=(0.2,) * 3, mode=modes
            ),
            t.RandGaussianNoised("image", 0.25),
            t.RandGaussianSmoothd("image", prob=0.1),
            t.RandShiftIntensityd("image", 0.2, prob=0.3),
        ]
    )
    items = [
        {"image": inputs[0], "label": labels} for inputs, labels in cases(data, model, "train")[:4]
    ]
    loader = monai.data.DataLoader(
        data_set(items, transform), batch_size=TRAINING_BATCH, shuffle=True
    )
    network = new_network(description).to(DEVICE, memory_format=torch.contiguous_format)
    optimiser, loss = (
        torch.optim.AdamW(network.parameters()),
        monai.losses.DiceCELoss(to_onehot_y=True, softmax=True),
    )

    def work() -> None:
        for batch in (batch for _ in range(TRAINING_STEPS // len(loader)) for batch in loader):
            image, label = (batch[key].as_tensor().to(DEVICE) for key in keys)
            optimiser.zero_grad()
            loss(network(image)[0], label).backward()
            optimiser.step()

    work()
    return work


def _each_organ(model: str, case: Case, score: Callable[..., Any]) -> list[Any]:
    images = [sitk.ReadImage(path) for path in (case[0][0], case[1])]
    found, true = map(sitk.GetArrayViewFromImage, images)
    values = (label.value for label in open_model(model).description.labels)
    return [score(found == v, true == v, images[0].GetSpacing()[::-1]) for v in values]
