"""The packages that RadPathSeg needs. This imports none of them."""

import re
from pathlib import Path

FILE = Path(__file__).with_name("requirements.txt")


def requirements() -> list[str]:
    lines = FILE.read_text(encoding="utf-8").splitlines()
    return [line for line in lines if line and not line.startswith("#")]


def requirement_names() -> list[str]:
    return [re.split(r"[^\w.-]", line)[0] for line in requirements()]
