"""Segments CT, MRI and H&E images. For research use; not a medical device.

result = radpathseg.segment("scan.nii.gz", "abdomen-ct", "organs.seg.nrrd")
rows = radpathseg.evaluate(result, "truth.nii.gz")
"""

from importlib import import_module
from typing import Any

from radpathseg.errors import RadPathSegError

__version__ = "0.1.0"
NOTICE = "For research use; not a medical device."

# Imported on first use, so that `radpathseg --help` and Slicer's start pay for none of them.
_HOMES = {
    "segment": "api", "evaluate": "api", "models": "api", "batch": "api", "train": "api",
    "demo": "api", "doctor": "api", "Image": "image", "Geometry": "geometry",
    "Segmentation": "segmentation",
}  # fmt: skip
__all__ = ["RadPathSegError", *_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'radpathseg' has no attribute '{name}'")
    return getattr(import_module(f"radpathseg.{_HOMES[name]}"), name)
