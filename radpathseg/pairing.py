"""Pairs an image with its labels by their files' names."""

import re
import unicodedata

_LABEL_WORD = r"gt|seg|segmentation|labels?|mask|anno|truth|reviewed"


def case_key(name: str) -> str:
    """Equal for "Case1" and "case1_gt", and for Synapse's "img0001" and "label0001"."""
    key = unicodedata.normalize("NFC", name).casefold()
    key = re.sub(rf"([_ .-]({_LABEL_WORD}))+$", "", key)
    return re.sub(r"^(label|mask|image)(?=[_-]?\d+$)", "img", key)


def is_label_name(name: str) -> bool:
    return bool(re.search(rf"[_ .-]({_LABEL_WORD})$|^(label|mask)[_-]?\d+$", name, re.IGNORECASE))
