"""Runs the manual's commands and its Python, and follows its links."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest

from dicom_files import save, slices_of
from helpers import abdomen, brain, glands, heart, write
from radpathseg.image import Image
from slide_files import write_slide

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def text_of(page):
    return page.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "page", [p for p in PAGES if BLOCK.search(text_of(p))], ids=lambda p: p.name
)
def test_the_commands_run(page, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    image, truth = heart()
    files = {"heart.nii.gz": image, "heart_gt.nii.gz": truth, "tile.png": glands()[0]}
    files["cine.nii.gz"] = Image(np.stack([image.array, heart(0, 1)[0].array], -1), image.geometry)
    files |= {f"brain-case/{sequence.name}.nii": sequence for sequence in brain()}
    for n in range(3):
        files |= {f"my-cases/images/{n}.nii": image, f"my-cases/labels/{n}.nii": truth}
    for name, content in files.items():
        write(tmp_path / name, content)
    save(tmp_path / "ct-study", slices_of(abdomen()))
    write_slide(tmp_path / "slide.svs", glands()[0].array[0], "svs")
    for language, block in BLOCK.findall(text_of(page)):
        if language == "python":
            exec(block, {})
        for line in block.splitlines() if language == "sh" else ():
            program, *words = shlex.split(line)
            status, _, message = cli(*words, *["--set", "schedule.steps=2"] * (words[0] == "train"))
            assert (program, status) == ("radpathseg", 0), f"{line}\n{message}"


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_the_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text_of(page)):
        target = page.parent / (name or page.name)
        assert target.exists(), name
        if anchor:
            assert anchor in [
                h.lower().replace(" ", "-") for h in re.findall(r"#+ (.*)", text_of(target))
            ]
