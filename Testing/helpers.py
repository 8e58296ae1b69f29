"""Files and small models for the tests."""

from dataclasses import replace
from functools import cache

import numpy as np
import PIL.Image
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import radpathseg
from radpathseg import phantoms
from radpathseg.formats.itk import write_itk
from radpathseg.geometry import Geometry
from radpathseg.image import Image

heart, glands = cache(phantoms.heart), cache(phantoms.glands)


def dice(a, b):
    a, b = np.asarray(a) > 0, np.asarray(b) > 0
    return 2 * (a & b).sum() / (a.sum() + b.sum())


def agreement(a, b):
    """The share of labelled voxels that have the same value."""
    labelled = (a > 0) | (b > 0)
    assert labelled.any()
    return (a == b)[labelled].mean()


def write(path, image):
    """An image or a segmentation."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix.lower() in (".png", ".jpg", ".bmp", ".tif"):
        PIL.Image.fromarray(image.array[0]).save(path)
    else:
        frames = image.channels if image.array.ndim == 4 and not image.is_colour else [image.array]
        write_itk(path, frames, image.geometry, {})
    return path


@cache
def heart_labels():
    return radpathseg.segment(heart()[0], "cardiac-mri").array


@cache
def gland_labels():
    return radpathseg.segment(glands()[0], "colon-glands").array


def reoriented(image, order, flips):
    """The same anatomy in the same place, stored in another axis order."""
    geometry = image.geometry
    array = np.flip(image.array, flips).transpose(order)
    start = np.array([n - 1 if axis in flips else 0 for axis, n in enumerate(geometry.shape_kji)])
    steps = geometry.steps_kji * [[-1 if axis in flips else 1] for axis in range(3)]
    matrix = np.eye(4)
    matrix[:3] = np.c_[steps[list(order)][::-1].T, geometry.to_ras(start)]
    return replace(image, array=array, geometry=Geometry(array.shape, matrix))


def restored(array, order, flips):
    return np.flip(array.transpose(np.argsort(order)), flips)


@cache
def abdomen():
    """A crude CT: enough like one that the model finds organs, and no measure of accuracy."""
    geometry = Geometry((48, 112, 144), np.diag([-2.4, -2.4, 4.0, 1.0]))
    k, j, i = np.indices(geometry.shape_kji)
    x, y, z = (i - 72) * 2.4, (j - 56) * 2.4, (k - 24) * 4.0

    def blob(centre, radii):
        return sum(((a - c) / r) ** 2 for a, c, r in zip((x, y, z), centre, radii, strict=True)) < 1

    parts = [
        (blob((0, 50, 0), (20, 18, 1e4)), 400), (blob((14, 18, 0), (11, 11, 1e4)), 190),
        (blob((-62, 52, -50), (26, 26, 48)), 180), (blob((66, 52, -45), (26, 26, 48)), 180),
        (blob((-66, -14, 35), (72, 78, 66)), 110), (blob((98, 36, 40), (30, 46, 48)), 120),
        (blob((0, 0, 0), (141, 101, 1e4)), -95), (blob((0, 0, 0), (152, 112, 1e4)), 45),
        (blob((0, 0, 0), (166, 126, 1e4)), -105),
    ]  # fmt: skip
    hu = np.select([m for m, _ in parts], [v for _, v in parts], -1000)
    noise = np.random.default_rng(0).normal(0, 8, hu.shape)
    return Image((hu + noise).astype(np.int16), geometry, "abdomen")


@cache
def brain():
    """Four skull-stripped sequences with a ring-enhancing mass."""
    geometry = Geometry((64, 88, 76), np.diag([-1.8, -1.8, 1.8, 1.0]))
    k, j, i = np.indices(geometry.shape_kji)
    inside = ((k - 32) / 29) ** 2 + ((j - 44) / 41) ** 2 + ((i - 38) / 34) ** 2 < 1
    radius = np.sqrt((k - 34) ** 2 + (j - 36) ** 2 + (i - 25) ** 2)
    random = np.random.default_rng(0)
    levels = {
        "flair": (150, 170, 200),
        "t1": (60, 85, 85),
        "t1ce": (60, 230, 90),
        "t2": (230, 160, 190),
    }
    return [
        Image(
            (
                (
                    np.select([radius < 5, radius < 8, radius < 13], own, 100)
                    + random.normal(0, 12, k.shape)
                ).clip(1)
                * inside
            ).astype(np.int16),
            geometry,
            f"case_{name}",
        )
        for name, own in levels.items()
    ]


def blob_case(seed, shape=(16, 32, 32), values=(2, 7)):
    """A bright and a dark ball in noise: something that a network learns in a few steps."""
    random = np.random.default_rng(seed)
    points = np.moveaxis(np.indices(shape), 0, -1)
    labels = np.zeros(shape, np.uint8)
    for value in values:
        centre = random.uniform(0.25, 0.75, 3) * (np.array(shape) - 1)
        labels[np.linalg.norm(points - centre, axis=-1) < 6] = value
    voxels = (
        random.normal(100, 5, shape)
        + 60 * (labels == values[0])
        - 60 * (labels == values[-1]) * (len(values) > 1)
    )
    geometry = Geometry(shape, np.diag([1.0, 1.0, 1.0, 1.0]))
    return Image(voxels.astype(np.float32), geometry), Image(labels, geometry)


def plain_folder(root, count=4, **options):
    for n in range(count):
        image, labels = blob_case(n, **options)
        write(root / "images" / f"case{n}.nii.gz", image)
        write(root / "labels" / f"case{n}.nii.gz", labels)
    return root


TINY = (
    "model.network.widths=[16,16,16,16]",
    "model.network.strides=[[2,2,2],[2,2,2],[1,1,1],[1,1,1]]",
    "model.preprocessing.patch_kji=[16,32,32]",
)


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=6),
    lambda inner: (
        st.lists(inner, max_size=4) | st.dictionaries(st.text(max_size=6), inner, max_size=3)
    ),
    max_leaves=5,
)


def mutated(data, tree, value):
    """The tree with `value` in one place that hypothesis chooses."""
    if not isinstance(tree, dict | list) or not tree:
        return value
    key = data.draw(st.sampled_from(list(tree) if isinstance(tree, dict) else range(len(tree))))
    tree[key] = mutated(data, tree[key], value) if data.draw(st.integers(0, 4)) else value
    return tree


def moved(image, matrix):
    return replace(
        image, geometry=replace(image.geometry, ijk_to_ras=matrix @ image.geometry.ijk_to_ras)
    )


def rigid(degrees, shift=(0, 0, 0)):
    matrix = np.eye(4)
    matrix[:3] = np.c_[Rotation.from_euler("xyz", degrees, degrees=True).as_matrix(), shift]
    return matrix
