"""The README of an exported reward model. It may be published, so it names no path or judge."""

import tomli_w

from prefdesk.domain.content import Json
from prefdesk.runs.export.model_card import front_matter, label_counts, public_keys
from prefdesk.runs.export.public_names import shown_name
from prefdesk.runs.state.folder import RunFolder
from prefdesk.runs.summary import result_lines

_TOKENIZING = {
    "chat": """chats = [
    [{"role": "user", "content": prompt}, {"role": "assistant", "content": reply}]
    for reply in replies
]
texts = tokenizer.apply_chat_template(chats, tokenize=False)
inputs = tokenizer(texts, add_special_tokens=False, **options)""",
    "pair": "inputs = tokenizer([prompt] * len(replies), replies, **options)",
    "reply": "inputs = tokenizer(replies, **options)  # it does not read the prompt",
}
_SCORING = """```python
import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

folder = "."  # where these files are
model = AutoModelForSequenceClassification.from_pretrained(folder)
tokenizer = AutoTokenizer.from_pretrained(folder)

prompt = "Your prompt"
replies = ["One reply", "Another reply"]
options = {{"padding": True, "truncation": True, "return_tensors": "pt"}}
{tokenizing}
with torch.no_grad():
    scores = model(**inputs).logits[:, 0].tolist()  # higher is better
```"""
_TUNED = {
    "head": "Only its output layer was trained",
    "lora": "It was trained with a LoRA adapter, which is merged in",
    "full": "All of it was trained",
}


def reward_card(run: RunFolder, base: str, exported: Json) -> str:
    """`exported` has the model's kind of `input`, and its `max_tokens`."""
    status = run.status()
    shown = shown_name(base)
    front: Json = {
        "library_name": "transformers",
        "pipeline_tag": "text-classification",
        "tags": ["prefdesk", "reward-model"],
    }
    if shown == base:
        front |= {"base_model": base, "base_model_relation": "finetune"}
    versions = (status.report or {}).get("versions", {})
    limits = [
        "It learned one project's labels, and keeps their faults. Prefdesk did not test it for "
        "safety, or on other tasks.",
        "Only the difference between two replies to one prompt means anything.",
        f"It reads {exported['max_tokens']:,} tokens, and a longer text loses its start.",
        "Nothing in it detects filler, so a policy may learn to pad its replies.",
        "It is saved in float32. Loading it in a narrower type changes its scores.",
        "The licences of the base model and of the data apply to it.",
    ]
    sections = {
        "Scoring": [_SCORING.format(tokenizing=_TOKENIZING[exported["input"]])],
        "Trained on": [f"It learned from {label_counts(run)}."],
        "Results": [*result_lines(status), *_probes(run.card() or {})],
        "Recipe": [f"```toml\n{tomli_w.dumps(public_keys(run.effective_recipe))}```"],
        "Library versions": [", ".join(f"{name} {number}" for name, number in versions.items())],
        "Limits": ["\n".join(f"- {limit}" for limit in limits)],
    }
    blocks = [
        front_matter(front),
        f"# {run.name}",
        f"A reward model on `{shown}`, trained with Prefdesk by the Bradley-Terry loss. "
        f"{_TUNED[run.recipe['tuning']]}.",
    ]
    for title, paragraphs in sections.items():
        blocks += [f"## {title}", *paragraphs]
    return "\n\n".join(blocks) + "\n"


def _probes(figures: Json) -> list[str]:
    rows = [f"| {probe['name']} | {probe['rises']:.0%} |" for probe in figures.get("probes", ())]
    heading = ["| A change that adds nothing | Replies whose score it raised |", "|---|---|"]
    return ["\n".join([*heading, *rows])] if rows else []
