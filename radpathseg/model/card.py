"""A model's card as plain text."""

from dataclasses import asdict
from statistics import fmean

from radpathseg.formats.tables import as_text
from radpathseg.model.description import Description, Evaluation


def card_text(model: Description) -> str:
    card = model.card
    facts = {
        "Inputs": ", ".join(channel.name for channel in model.channels),
        "Labels": ", ".join(f"{label.value} {label.name}" for label in model.labels),
        "Trained on": card.training_data,
        "Credit": card.credit,
        "Terms": card.terms,
        "Command": card.command,
        "Run": card.training_run,
        "Weights' SHA-256": model.weights_sha256,
    }
    parts = [f"{model.id} ({model.network.name})\n{card.summary}".strip()]
    parts.append("\n".join(f"{name}: {text}" for name, text in facts.items() if text))
    parts += [
        f"{evaluation.data}, {evaluation.cases} cases: "
        f"mean Dice {mean_dice(evaluation, model):.3f}\n" + as_text(map(asdict, evaluation.scores))
        for evaluation in card.evaluations
        if evaluation.scores
    ]
    if card.limits:
        parts.append("Known limits:\n" + "\n".join(f"- {limit}" for limit in card.limits))
    return "\n\n".join(parts)


def mean_dice(evaluation: Evaluation, model: Description) -> float:
    """Over the regions where the model has any, and otherwise over the labels."""
    regions = {region.name for region in model.regions}
    scores = [s for s in evaluation.scores if s.name in regions] or evaluation.scores
    return fmean(score.dice for score in scores)
