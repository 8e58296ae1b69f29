"""Layouts of training data. The papers' sets are small files in the documented layouts."""

import json
from dataclasses import replace

import h5py
import numpy as np
import pytest

import radpathseg
from helpers import blob_case, glands, plain_folder, write
from radpathseg import RadPathSegError
from radpathseg.formats.writing import write_labels
from radpathseg.geometry import Geometry
from radpathseg.image import Image
from radpathseg.labels import Label, name_key
from radpathseg.segmentation import Segmentation
from radpathseg_training.cache import Cache
from radpathseg_training.datasets.layouts import open_dataset
from radpathseg_training.run import read_plan


def acdc(root):
    for patient in range(1, 5):
        folder, name = root / "training" / f"patient{patient:03}", f"patient{patient:03}"
        for frame in (1, 12):
            image, labels = blob_case(patient, values=(1, 3))
            write(folder / f"{name}_frame{frame:02}.nii.gz", image)
            write(folder / f"{name}_frame{frame:02}_gt.nii.gz", labels)
        write(folder / f"{name}_4d.nii.gz", image)
    write(root / "testing" / "patient101" / "patient101_frame01.nii.gz", image)
    return root


def synapse(root):
    for n in (1, 5, 6):
        image, labels = blob_case(n, values=(6, 11))
        write(root / "RawData" / "Training" / "img" / f"img{n:04}.nii.gz", image)
        write(root / "RawData" / "Training" / "label" / f"label{n:04}.nii.gz", labels)
    return root


def brats(root, names=("_flair", "_t1", "_t1ce", "_t2", "_seg"), enhancing=4):
    for n in range(3):
        case, (image, labels) = f"BraTS-GLI-{n:05}-000", blob_case(n, values=(2, enhancing))
        for name, content in zip(names, [image] * 4 + [labels], strict=True):
            write(root / case / f"{case}{name}.nii.gz", content)
    return root


def decathlon(root, name="LeftAtrium", channels=("MRI",), names=("left atrium",), values=(1,)):
    entries = [
        {"image": f"./imagesTr/la_{n}.nii.gz", "label": f"./labelsTr/la_{n}.nii.gz"}
        for n in range(3)
    ]
    for n, entry in enumerate(entries):
        image, labels = blob_case(n, values=values)
        write(
            root / entry["image"], replace(image, array=np.stack([image.array] * len(channels), -1))
        )
        write(root / entry["label"], labels)
    (root / "imagesTr" / "._la_0.nii.gz").write_bytes(b"\0\5\26\7")
    about = {"name": name, "modality": dict(enumerate(channels)), "training": entries}
    (root / "dataset.json").write_text(
        json.dumps(about | {"labels": dict(enumerate(("background", *names)))})
    )
    return root


def decathlon_brain(root):
    return decathlon(
        root,
        "BRATS",
        ("FLAIR", "T1w", "t1gd", "T2w"),
        ("edema", "non-enhancing tumor", "enhancing tumour"),
        (1, 3),
    )


def nnunet(root):
    for n in range(3):
        image, labels = blob_case(n, values=(1, 2))
        for channel in range(2):
            write(root / "imagesTr" / f"p{n}_{channel:04}.nrrd", image)
        write(root / "labelsTr" / f"p{n}.nrrd", labels)
    about = {"channel_names": {"0": "T2", "1": "ADC"}, "file_ending": ".nrrd"}
    (root / "dataset.json").write_text(
        json.dumps(about | {"labels": {"background": 0, "PZ": 1, "ignore": 2}})
    )
    return root


def glas(root):
    for name in ("train_1", "train_2", "train_3", "train_4", "testA_1"):
        image, truth = glands()
        write(root / f"{name}.bmp", image)
        write(root / f"{name}_anno.bmp", truth)
    rows = "".join(f"train_{n},{n // 2},benign\r\n" for n in range(1, 5))
    (root / "Grade.csv").write_text("name,patient ID, grade (GlaS)\r\n" + rows)
    return root


def cocahis(root):
    root.mkdir()
    with h5py.File(root / "CoCaHis.hdf5", "w") as file:
        file["HE/raw"], file["GT/GT_majority_vote"] = (np.repeat(x.array, 3, 0) for x in glands())
        file["HE"].attrs.update(
            train_test_split=["train", "train", "test"], patient_num=[1, 2, 3], image_num=[1, 1, 1]
        )
    return root


BUNDLED = {
    "cardiac-mri": acdc, "abdomen-ct": synapse, "brain-tumor-mri": brats, "colon-glands": glas,
}  # fmt: skip


def prepared(data, out, **options):
    radpathseg.train(data, out, prepare_only=True, **options)
    return read_plan(out / "training"), Cache(out / "training" / "cache")


def taught(plan, cache, n=0):
    classes = np.unique(cache.array(cache.cases[n], "classes")[0]).tolist()
    return [plan.model.labels[c - 1].name if c < 255 else "ignored" for c in classes[1:]]


TUMOUR = ["oedema", "enhancing tumour"]


@pytest.mark.parametrize(
    ("make", "cases", "channels", "names"),
    [
        (plain_folder, 4, 1, ["label 2", "label 7"]),
        (acdc, 8, 1, ["right ventricle", "left ventricle"]),
        (synapse, 3, 1, ["liver", "pancreas"]),
        (brats, 3, 4, TUMOUR),
        (lambda root: brats(root, ("-t2f", "-t1n", "-t1c", "-t2w", "-seg"), 3), 3, 4, TUMOUR),
        (decathlon_brain, 3, 4, TUMOUR),
        (decathlon, 3, 1, ["left atrium"]),
        (nnunet, 3, 2, ["PZ", "ignored"]),
        (glas, 4, 3, ["gland"]),
        (cocahis, 3, 3, ["metastatic cancer"]),
    ],
)
def test_each_layout_is_recognised(tmp_path, make, cases, channels, names):
    plan, cache = prepared(make(tmp_path / "data"), tmp_path / "out")
    assert (len(cache.cases), plan.model.input_count, taught(plan, cache)) == (
        cases,
        channels,
        names,
    )
    assert plan.model.network.name == ("DRA-Net" if channels == 3 else "DS-UNETR++")
    assert 0 < sum(case.validation for case in cache.cases) < cases


def test_folds_split_by_patient_and_cover_each_once(tmp_path):
    data, held_out = acdc(tmp_path / "data"), []
    for fold in range(2):
        _, cache = prepared(data, tmp_path / str(fold), fold=fold, settings=["split.folds=2"])
        names = [case.name for case in cache.cases if case.validation]
        assert len(names) == 2 * len({name[:10] for name in names}) == 4
        held_out += names
    assert len(set(held_out)) == 8


def test_segments_go_by_name_whatever_their_order_and_sides_are_not_mirrored(tmp_path):
    for n, names in enumerate([("left kidney", "cyst"), ("cyst", "left kidney")]):
        image, labels = blob_case(0, values=(1, 2) if n else (2, 1))
        named = tuple(Label(value + 1, name, (len(name), 0, 0)) for value, name in enumerate(names))
        write(tmp_path / "images" / f"{n}.nrrd", image)
        (tmp_path / "labels").mkdir(exist_ok=True)
        write_labels(
            tmp_path / "labels" / f"{n}.seg.nrrd",
            [Segmentation(labels.array, image.geometry, named)],
        )
    plan, cache = prepared(tmp_path, tmp_path / "out")
    assert [(x.name, x.color[0]) for x in plan.model.labels] == [("left kidney", 11), ("cyst", 4)]
    assert np.array_equal(*(cache.array(case, "classes") for case in cache.cases))
    assert plan.model.preprocessing.mirror_axes == ()


def test_names_and_lists_as_people_type_them(tmp_path):
    assert name_key("Größe_Links") == name_key("links\u00a0Gro\u0308ße")
    assert open_dataset(decathlon(tmp_path / "a", channels=(" mri",))).channels[0].modality == "MR"
    (glas(tmp_path / "b") / "Grade.csv").write_text('patient ID;name\n7;"train_1"\n7;train_2')
    assert [c.patient for c in open_dataset(tmp_path / "b").cases][:3] == ["7", "7", "train_3"]


def test_all_faults_are_listed_at_once(tmp_path):
    data, (image, labels) = plain_folder(tmp_path / "data", 7), blob_case(0)
    (data / "labels" / "case0.nii.gz").unlink()
    write(
        data / "labels" / "case1.nii.gz",
        Image(labels.array, Geometry(labels.array.shape, np.diag([2, 2, 2, 1]))),
    )
    write(data / "labels" / "case2.nii.gz", replace(labels, array=labels.array / 3))
    write(data / "images" / "case3.nii.gz", replace(image, array=np.stack([image.array] * 2, -1)))
    with pytest.raises(RadPathSegError) as error:
        prepared(data, tmp_path / "out")
    for words in ("4 fault", "case0.nii.gz: no file", "another grid", "whole numbers", "2 channel"):
        assert words in str(error.value)
    assert not (tmp_path / "out").exists()
