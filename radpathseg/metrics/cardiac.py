"""Volumes over a cine's frames, and the heart's function from them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from radpathseg.labels import Label
from radpathseg.metrics.units import Units
from radpathseg.segmentation import Segmentation

LEFT_VENTRICLE, RIGHT_VENTRICLE, MYOCARDIUM = "87878005", "53085002", "49848007"
MYOCARDIUM_G_PER_ML = 1.05


def volume_curve(frames: Sequence[Segmentation]) -> list[dict[str, Any]]:
    unit = Units.of(frames[0].geometry).size
    columns = {f"{label.name} {unit}": _sizes(frames, label) for label in frames[0].labels}
    return [{"frame": n + 1} | {k: v[n] for k, v in columns.items()} for n in range(len(frames))]


def cardiac_function(frames: Sequence[Segmentation]) -> list[dict[str, Any]]:
    """End-diastole and end-systole are the frames of the left ventricle's largest and smallest
    volume. Empty without a left ventricle, and for a single slice, which has no volume.
    """
    sizes = {
        label.terminology.type.value: (label, _sizes(frames, label))
        for label in frames[0].labels
        if label.terminology
    }
    if (
        LEFT_VENTRICLE not in sizes
        or frames[0].geometry.is_flat
        or not min(sizes[LEFT_VENTRICLE][1])
    ):
        return []
    diastole, systole = (
        int(np.argmax(sizes[LEFT_VENTRICLE][1])),
        int(np.argmin(sizes[LEFT_VENTRICLE][1])),
    )
    rows = []
    for code in (code for code in (LEFT_VENTRICLE, RIGHT_VENTRICLE) if code in sizes):
        label, ml = sizes[code]
        stroke = ml[diastole] - ml[systole]
        has_wall = code == LEFT_VENTRICLE and MYOCARDIUM in sizes
        rows.append(
            {
                "name": label.name,
                "end_diastolic_frame": diastole + 1,
                "end_systolic_frame": systole + 1,
                "end_diastolic_ml": ml[diastole],
                "end_systolic_ml": ml[systole],
                "stroke_ml": stroke,
                "ejection_percent": 100 * stroke / ml[diastole] if ml[diastole] else None,
                "myocardium_g": sizes[MYOCARDIUM][1][diastole] * MYOCARDIUM_G_PER_ML
                if has_wall
                else None,
            }
        )
    return rows


def _sizes(frames: Sequence[Segmentation], label: Label) -> list[float]:
    size = Units.of(frames[0].geometry).voxel_size
    return [float(np.count_nonzero(frame.array == label.value) * size) for frame in frames]
