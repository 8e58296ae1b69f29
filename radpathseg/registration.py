"""Rigid registration of a case's sequences, through SimpleITK."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import SimpleITK as sitk

from radpathseg.errors import RadPathSegError
from radpathseg.formats.itk import LPS_TO_RAS, to_itk
from radpathseg.image import Image
from radpathseg.progress import Progress

LEVELS_MM = (6.0, 3.0)


def registered(images: Sequence[Image], progress: Progress) -> list[Image]:
    """The first stays; the others keep their voxels and get the geometry that lays them on it."""
    moved = [images[0]]
    for n, image in enumerate(images[1:]):
        progress("Registering", n / (len(images) - 1))
        matrix = np.linalg.inv(_first_to_other(images[0], image)) @ image.geometry.ijk_to_ras
        moved.append(replace(image, geometry=replace(image.geometry, ijk_to_ras=matrix)))
    return moved


def _first_to_other(first: Image, other: Image) -> np.ndarray:
    fixed, moving = (
        to_itk(np.nan_to_num(x.channels[0].astype(np.float32)), x.geometry) for x in (first, other)
    )
    method = sitk.ImageRegistrationMethod()
    method.SetMetricAsMattesMutualInformation(32)
    method.SetMetricSamplingStrategy(method.RANDOM)
    method.SetMetricSamplingPercentagePerLevel([1.0, 0.2], seed=1)
    method.SetInterpolator(sitk.sitkLinear)
    method.SetOptimizerAsRegularStepGradientDescent(2.0, 0.02, 100, gradientMagnitudeTolerance=1e-8)
    method.SetOptimizerScalesFromPhysicalShift()
    method.SetShrinkFactorsPerLevel(
        [max(round(mm / min(fixed.GetSpacing())), 1) for mm in LEVELS_MM]
    )
    method.SetSmoothingSigmasPerLevel([mm / 3 for mm in LEVELS_MM])
    try:
        start = sitk.CenteredTransformInitializer(fixed, moving, sitk.Euler3DTransform())
        method.SetInitialTransform(start)
        transform = method.Execute(fixed, moving)
    except RuntimeError:
        raise RadPathSegError(
            f"'{other.name}' cannot be registered to '{first.name}'. Check that both show the same "
            "part of the body."
        ) from None
    points = np.array([transform.TransformPoint(p) for p in [*np.eye(3).tolist(), [0.0] * 3]])
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = (points[:3] - points[3]).T, points[3]
    return LPS_TO_RAS @ matrix @ LPS_TO_RAS
