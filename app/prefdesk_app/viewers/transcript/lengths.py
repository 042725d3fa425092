"""How long a text is, in the unit that suits its script."""

import re
from collections.abc import Sequence

from prefdesk.domain.steps import Step
from prefdesk.domain.thinking import leading_thought
from prefdesk.system.wording import count

# Thai, Lao, Tibetan, Burmese, Khmer, Japanese and Chinese put no spaces between words.
_UNSPACED = re.compile("[\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]")
_SAMPLE = 600


def text_length(text: str) -> str:
    sample = text[:_SAMPLE]
    if not sample.isascii() and len(_UNSPACED.findall(sample)) > len(sample) / 5:
        return count(len(text), "character")
    return count(len(text.split()), "word")


def reply_length(steps: Sequence[Step]) -> str:
    """Of what the steps say and of their thinking, without calls and results. It may be empty."""
    said = []
    thoughts = []
    for part in (part for step in steps for part in step.parts):
        if part.kind == "thinking":
            thoughts.append(part.text)
        elif part.kind == "text":
            thought, answer = leading_thought(part.text) or ((0, 0), 0)
            thoughts.append(part.text[slice(*thought)])
            said.append("" if answer is None else part.text[answer:])
    lengths = []
    if text := "\n".join(said).strip():
        lengths.append(text_length(text))
    if text := "\n".join(thoughts).strip():
        lengths.append(f"{text_length(text)} of thinking")
    return " + ".join(lengths)
