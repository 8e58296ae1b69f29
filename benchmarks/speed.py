"""Races RadPathSeg against its peers, on the same files with the same threads.

Each contestant is loaded in a process of its own, and they take turns. Run it on an idle machine.
"""

import os
import sys
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

import radpathseg
from common import Case, arguments, clinical_case, peak_gb, scratch, show, show_machine, timed
from radpathseg.metrics.rows import Row, means
from radpathseg.tuning import tune_process

RACES = {
    "cardiac": ("cardiac-mri", "ours", "nnunet"),
    "abdomen": ("abdomen-ct", "ours", "nnunet", "monai_pipeline"),
    "brain": ("brain-tumor-mri", "ours", "nnunet"),
    "glands": ("colon-glands", "ours", "unet"),
    "metrics": ("abdomen-ct", "our_metrics", "monai_metrics", "deepmind_metrics"),
    "training": ("abdomen-ct", "our_training", "monai_training", "monai_cached_training"),
}
AVX2 = {
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}
_loaded: dict[str, Any] = {}


def load(name: str, model: str, case: Case, folder: Path, data: Path) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    if name.startswith("our"):
        tune_process()  # As the command line and the modules' worker do.
    import peers

    folder.mkdir()
    _loaded["work"] = getattr(peers, name)(model, case, folder, data)


def turn() -> tuple[float, float, Any]:
    seconds = timed(lambda: _loaded.update(outcome=_loaded["work"]()))
    outcome = _loaded.pop("outcome")
    return seconds, peak_gb(), outcome if isinstance(outcome, list) else None


def race(
    name: str, data: Path, folder: Path, rounds: int, without: list[str]
) -> list[dict[str, Any]]:
    model, *contestants = (c for c in RACES[name] if c not in without)
    case = clinical_case(data, model, folder)
    result = radpathseg.segment(case[0], model)
    dice = means([Row(**row) for row in radpathseg.evaluate(result, case[1])])["dice"]
    if name == "metrics":
        result.save(folder / "prediction.nii.gz")
        case = [folder / "prediction.nii.gz"], case[1]
    with ExitStack() as stack:
        pools = {
            c: stack.enter_context(ProcessPoolExecutor(1, get_context("spawn")))
            for c in contestants
        }
        for contestant, pool in pools.items():
            pool.submit(load, contestant, model, case, folder / contestant, data).result()
        turns = [
            {c: pool.submit(turn).result() for c, pool in pools.items()} for _ in range(rounds)
        ]
    us, last = contestants[0], turns[-1]
    if "monai_metrics" in last:
        np.testing.assert_allclose(last[us][2], last["monai_metrics"][2], rtol=1e-4)
    rows = []
    for peer in contestants[1:]:
        ratios = [each[peer][0] / each[us][0] for each in turns]
        rows.append(
            {
                "work": name,
                "peer": peer,
                "ratio": median(ratios),
                "least": min(ratios),
                "most": max(ratios),
                "our s": median(t[us][0] for t in turns),
                "peer s": median(t[peer][0] for t in turns),
                "our GB": last[us][1],
                "peer GB": last[peer][1],
                "our Dice": dice if us == "ours" else None,
            }
        )
    return rows


def main() -> None:
    parser = arguments(__doc__, list(RACES))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--without", nargs="+", default=[], metavar="PEER")
    parser.add_argument("--avx2", action="store_true", help="as on a CPU without native bfloat16")
    options = parser.parse_args()
    os.environ |= AVX2 if options.avx2 else {}
    show_machine()
    for name in options.only:
        with scratch() as folder:
            show(race(name, options.data, folder, options.rounds, options.without))


if __name__ == "__main__":
    main()
