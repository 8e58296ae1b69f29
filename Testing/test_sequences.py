"""A brain's four MR sequences: their names, order, alignment and shading."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import ndimage

from helpers import (
    agreement,
    brain,
    moved,
    reoriented,
    rigid,
)
from radpathseg import segment
from radpathseg.channels import sequence_of
from radpathseg.inference.shading import remove_shading
from radpathseg.registration import registered


def test_sequences_are_ordered_by_name_and_aligned_in_space():
    flair, t1, contrast, t2 = brain()
    expected = segment(brain(), "brain-tumor-mri").array
    assert set(np.unique(expected)) == {0, 1, 2, 3}
    result = segment(
        [t1, t2.cropped(np.s_[1:63, 2:87, 2:75]), flair, reoriented(contrast, (2, 0, 1), (1,))],
        "brain-tumor-mri",
    )
    assert agreement(result.array, expected) > 0.99
    assert "order" in result.notes[0]


@pytest.mark.parametrize(
    ("name", "sequence"),
    [
        ("BraTS19_x_t1ce", "T1 with contrast"),
        ("BraTS-GLI-1-t1n", "T1"),
        ("x-t2f", "FLAIR"),
        ("x-t2w", "T2"),
        ("AX T1 POST", "T1 with contrast"),
        ("T1 pre contrast", "T1"),
        ("t2_tirm_tra_dark-fluid", "FLAIR"),
        ("Ax T1 FLAIR +C", "T1 with contrast"),
        ("3D MPRAGE", "T1"),
        ("AX T2 FLAIR", "FLAIR"),
        ("DWI", None),
    ],
)
def test_sequence_names(name, sequence):
    assert sequence_of(name) == sequence


def test_registration_undoes_a_movement():
    texture = ndimage.gaussian_filter(
        np.random.default_rng(0).normal(size=brain()[0].array.shape), 2
    )
    first, other = (replace(x, array=x.array * (1 + 4 * texture)) for x in brain()[::3])
    back = registered([first, moved(other, rigid((3, -2, 4), (5, -4, 3)))], lambda *_: None)[
        1
    ].geometry
    middle = np.array([[20, 30, 25], [44, 60, 50]])
    assert np.abs(back.to_ras(middle) - first.geometry.to_ras(middle)).max() < 1


@pytest.mark.parametrize("seed", range(3))
def test_shading_goes_and_a_large_lesion_keeps_its_contrast(seed):
    random = np.random.default_rng(seed)
    points = np.moveaxis(np.indices((40, 50, 44)), 0, -1) / (20, 25, 22) - 1
    inside = (points**2).sum(axis=-1) < 0.9
    lesion = inside & (((points - random.uniform(-0.3, 0.3, 3)) ** 2).sum(axis=-1) < 0.2)
    shading = points @ random.uniform(-15, 15, 3) + (points @ random.uniform(-3, 3, 3)) ** 2
    values = (100 + 40 * lesion + shading + random.normal(0, 5, inside.shape)) * inside
    partial = values * (points[..., 1] < 0.5)
    tensor = torch.tensor(np.stack([values, partial]), dtype=torch.float32)
    remove_shading(tensor, torch.tensor(inside))
    for channel, seen in zip(tensor.numpy(), (inside, partial != 0), strict=True):
        healthy = channel[seen & ~lesion]
        assert healthy.std() < 5.5
        assert channel[seen & lesion].mean() - healthy.mean() == pytest.approx(40, abs=2)


def test_an_roi_in_a_brain_gets_what_the_whole_brain_gives():
    box = np.s_[28:40, 30:42, 19:31]
    found = segment(brain(), "brain-tumor-mri", roi=brain()[0].geometry.cropped(box)).array
    assert np.array_equal(found[box], segment(brain(), "brain-tumor-mri").array[box])
