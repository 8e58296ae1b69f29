"""Decides which true structure each predicted one is compared with."""

import re
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace

from radpathseg.labels import Label, Region, name_key

BRATS_VALUES = {1: 2, 2: 1, 3: 3, 4: 3}
"""The Decathlon's value, which ours follows, for each of the BraTS challenge's."""


@dataclass(frozen=True)
class Match:
    """Indices into the two lists of labels."""

    predicted: int | None
    true: tuple[int, ...]
    by: str


def match_labels(
    predicted: Sequence[Label], true: Sequence[Label], *, objects: bool = False
) -> list[Match]:
    """By terminology, then by name, then by value where one of the two has no name."""
    if objects and len(predicted) == 1 and not any(label.is_named for label in true):
        return [Match(0, tuple(range(len(true))), "objects")]
    found: dict[int, Match] = {}
    free = set(range(len(true)))
    keys: dict[str, Callable[[Label], Hashable]] = {
        "terminology": lambda x: x.terminology and x.terminology.key,
        "name": lambda x: x.is_named and name_key(x.name),
        "value": lambda x: x.value,
    }
    for by, key in keys.items():
        for n, label in enumerate(predicted):
            ambiguous = by == "terminology" and sum(key(x) == key(label) for x in predicted) > 1
            if n in found or ambiguous or not key(label):
                continue
            same = [t for t in sorted(free) if key(true[t]) == key(label)]
            same = [t for t in same if by != "value" or not (label.is_named and true[t].is_named)]
            if same:
                found[n] = Match(n, tuple(same), by)
                free -= set(same)
    matches = [found.get(n) or Match(n, (), "nothing") for n in range(len(predicted))]
    return matches + [Match(None, (t,), "nothing") for t in sorted(free)]


def in_model_numbering(true: Sequence[Label], name: str, regions: Sequence[Region]) -> list[Label]:
    """Renumber a BraTS challenge file, whose 1 and 2 are our 2 and 1. Others stay as they are."""
    values = {label.value for label in true}
    if {r.name: r.values for r in regions} != {"WT": (1, 2, 3), "TC": (2, 3), "ET": (3,)} or any(
        label.is_named for label in true
    ):
        return list(true)
    if (4 in values and values <= {1, 2, 4}) or (
        re.search(r"brats.*[_-]seg(_\d+)?$", name, re.IGNORECASE) and values <= BRATS_VALUES.keys()
    ):
        return [replace(label, value=BRATS_VALUES[label.value]) for label in true]
    return list(true)
