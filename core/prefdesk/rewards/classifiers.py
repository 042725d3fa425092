"""How to read a SequenceClassification model's logits as one score, from its `config.json`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from prefdesk.domain.content import Json
from prefdesk.errors import PrefdeskError, suggest

_GOOD = (
    "pos|positive|good|better|chosen|preferred|accepted|acceptable|helpful|correct|relevant"
    "|entailment|consistent|safe|yes|true"
)
_BAD = (
    "neg|negative|bad|worse|rejected|wrong|contradiction|hallucinated|toxic|toxicity|hate"
    "|offensive|harmful|spam|no|false"
)
# Labels of sentiment, toxicity and grammar, whose classifiers are trained on single texts.
_OF_ONE_TEXT = re.compile(r"positive|negative|toxic|hate|offensive|spam|acceptable|\d stars?", re.I)


@dataclass(frozen=True)
class ScoredLabel:
    """The label of a classification head that gives the reward."""

    number: int
    sign: int = 1
    is_log_odds: bool = False  # against the other labels, which share a softmax with it


def is_classifier_config(config: Json) -> bool:
    kinds = config.get("architectures") or ()
    return any(str(kind).endswith("ForSequenceClassification") for kind in kinds)


def label_names(config: Json) -> list[str]:
    """transformers leaves its default, two labels, out of the file."""
    named = {int(number): str(name) for number, name in (config.get("id2label") or {}).items()}
    numbers = range(len(named) or config.get("num_labels", 2))
    return [named.get(number, f"LABEL_{number}") for number in numbers]


def best_label(labels: Sequence[str]) -> int:
    """Where their names do not tell, the last label is the best, as 1 is of 0 and 1."""
    return max(range(len(labels)), key=lambda number: (polarity(labels[number]), number))


def polarity(label: str) -> int:
    """1 for a label that names something good, -1 for something bad, and else 0."""
    found = re.fullmatch(rf"(?:(not|non|no|un|in|ir)[-_ ]?)?(?:({_GOOD})|{_BAD})", label.lower())
    if not found:
        return 0
    is_negated = bool(found[1])
    is_good = bool(found[2])
    return 1 if is_good != is_negated else -1


def reads_prompt(labels: Sequence[str]) -> bool:
    return not any(map(_OF_ONE_TEXT.search, labels))


def scored_label(model: str, config: Json, label: str | None = None) -> ScoredLabel:
    """The named label, or the only one that can be meant. Refuses a model that is no reward."""
    if not is_classifier_config(config):
        raise PrefdeskError(_why_no_classifier(model, config))
    labels = label_names(config)
    are_independent = config.get("problem_type") in ("regression", "multi_label_classification")
    is_log_odds = len(labels) > 1 and not are_independent
    if label is not None:
        if label not in labels:
            raise PrefdeskError(f"{model} has no label {label!r}: {suggest(label, labels)}")
        return ScoredLabel(labels.index(label), 1, is_log_odds)
    if len(labels) == 1:
        return ScoredLabel(0, -1 if polarity(labels[0]) < 0 else 1)
    if len(labels) == 2 and is_log_odds:
        return ScoredLabel(best_label(labels), 1, is_log_odds)
    raise PrefdeskError(
        f"{model} has {len(labels)} labels ({', '.join(labels):.200}), and a reward is one number. "
        "Name one as `label`, in a reward recipe's `classifier` term"
    )


def _why_no_classifier(model: str, config: Json) -> str:
    kind = ", ".join(map(str, config.get("architectures") or ())) or "model of no stated class"
    if config.get("auto_map"):
        return f"{model} is a {kind}, which needs code of its own that Prefdesk does not run"
    return (
        f"{model} has no trained reward head: it is a {kind}, and not a SequenceClassification "
        "model. To train a head on it, give it as a `reward` run's `model`"
    )
