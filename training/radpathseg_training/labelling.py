"""Decides which labels a model learns, and turns each case's values into its classes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from radpathseg.labels import Label, name_key
from radpathseg.model.description import Description
from radpathseg.networks.losses import IGNORE
from radpathseg.segmentation import Segmentation
from radpathseg_training.datasets.cases import Dataset
from radpathseg_training.survey import CaseFacts

MIN_OBJECTS = 5


def numbers_objects(data: Dataset, facts: Sequence[CaseFacts], base: Description | None) -> bool:
    """Whether the files give each object a value of its own, where others give each class one."""
    if data.objects or data.labels or any(x.is_named for f in facts for x in f.labels):
        return data.objects
    if base is not None:
        return base.finds_objects and len(base.labels) == 1
    counts = [len(f.labels) for f in facts]
    return (
        max(counts) >= MIN_OBJECTS
        and len(set(counts)) > 1
        and sum(f.single_pieces for f in facts) > 0.9 * sum(counts)
        and sum(f.labels[-1].value for f in facts if f.labels) < 1.1 * sum(counts)
    )


def chosen_labels(
    data: Dataset, facts: Sequence[CaseFacts], base: Description | None
) -> list[Label]:
    """The data's labels. Those that the base model knows keep its values, colours and codes."""
    inherited = list(base.labels) if base else []
    if numbers_objects(data, facts, base) and not data.labels:
        return inherited or [replace(Label.unnamed(1), name="object")]
    found = list(data.labels) or [label for case in facts for label in case.labels]
    # A case that was reviewed in part says nothing against the base model's other labels.
    labels = list(inherited) if any(case.partial for case in data.cases) else []
    for label in sorted(found, key=lambda label: not label.is_named):
        if counterpart(label, labels) is None:
            known = counterpart(label, inherited)
            taken = {other.value for other in labels}
            if known is None and label.value in taken | {
                x.value for x in inherited if any(counterpart(f, [x]) for f in found)
            }:
                label = replace(label, value=max(x.value for x in labels + inherited + found) + 1)
            labels.append(known or label)
    return sorted(labels, key=lambda label: label.value)


def counterpart(label: Label, labels: Sequence[Label]) -> Label | None:
    """Slicer numbers segments as they come, so a name counts for more than a value."""
    if not label.is_named:
        return next((x for x in labels if x.value == label.value), None)
    return next((x for x in labels if name_key(x.name) == name_key(label.name)), None)


def as_classes(
    truth: Segmentation, data: Dataset, labels: Sequence[Label], *, objects: bool
) -> tuple[np.ndarray, list[int]]:
    """Each voxel's class, and the classes that the file lists. Other labels are background."""
    if objects:
        return (truth.array > 0).astype(np.uint8), [1]
    own = {label.value: label for label in truth.labels}
    declared = {label.value: label for label in data.labels}
    table = np.zeros(max([int(truth.array.max()), *own]) + 1, np.uint8)
    for value in range(1, len(table)):
        label = declared.get(data.stored_as.get(value, value)) or own.get(value)
        if value == data.ignored_value:
            table[value] = IGNORE
        elif match := counterpart(label or Label.unnamed(value), labels):
            table[value] = labels.index(match) + 1
    return table[truth.array], [int(table[value]) for value in own]
