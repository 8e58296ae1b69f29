"""Says in plain words whether fine-tuning helped."""

from collections.abc import Sequence

import numpy as np
from scipy import stats

MIN_PATIENTS = 3


def verdict(pairs: Sequence[tuple[float, float]]) -> str:
    """`pairs` holds the old and the new model's Dice for each patient that was held out."""
    if not pairs:
        return "There are too few cases to tell whether the new model is better: none was held out."
    old, new = np.array(pairs).T
    gains = new - old
    figures = (
        f"On {len(pairs)} held-out patient(s), Dice went from {old.mean():.3f} to {new.mean():.3f}."
    )
    if len(pairs) < MIN_PATIENTS:
        return (
            f"{figures} These are too few cases to tell whether the new model is better or worse."
        )
    margin = stats.t.ppf(0.975, len(gains) - 1) * stats.sem(gains)
    if abs(gains.mean()) <= margin:
        return f"{figures} That is within chance: there are too few cases to tell."
    if gains.mean() > 0:
        return f"{figures} The new model is better."
    return f"{figures} The new model is worse. Keep the old one."
