"""ShareGPT preference files, with the entry by which LLaMA-Factory finds them."""

import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from prefdesk.errors import PrefdeskError
from prefdesk.formats.writers.examples import Example, images_of, media_refusal
from prefdesk.formats.writers.messages import calls_of, content_parts, text_of, thinking_of
from prefdesk.formats.writers.training import SYSTEM_ROLES, TrainingWriter
from prefdesk.model.consensus import margin_of
from prefdesk.model.content import Json, to_json
from prefdesk.model.steps import Conversation, Step, as_messages
from prefdesk.store.outputs import WAY_OUT

INFO = "dataset_info.json"
_IMAGE = "<image>"
_SPEAKERS = {"user": "human", "tool": "observation", "assistant": "gpt"}


class ShareGptWriter(TrainingWriter):
    def companions(self, files: Sequence[Path]) -> dict[Path, str]:
        path = files[0].with_name(INFO)
        entries = _entries(path)
        columns = {"messages": "conversations", "chosen": "chosen", "rejected": "rejected"}
        columns |= {key: key for key in ("system", "tools", "images") if getattr(self.shape, key)}
        for file in files:
            entry = {"file_name": file.name, "formatting": "sharegpt", "ranking": True}
            if not self.selection.options.force and _is_anothers(entries.get(file.stem), file):
                raise PrefdeskError(
                    f"{path} already has an entry {file.stem!r}, for other data. {WAY_OUT}"
                )
            entries[file.stem] = entry | {"columns": columns}
        text = json.dumps(entries, indent=2, ensure_ascii=False) + "\n"
        return {path: text.encode("utf-8", "backslashreplace").decode("utf-8")}

    def refusal(self, example: Example) -> str | None:
        if why := media_refusal(example, self.media):
            return why
        if any([step.role for step in reply.steps] != ["assistant"] for reply in example.replies):
            return "with a reply of several messages"
        steps = example.task.steps
        turns = _turns(example.task.prompt, steps, Counter())
        asks = [turn["from"] in ("human", "observation") for turn in turns]
        is_known = all(turn["from"] for turn in turns)
        if not is_known or asks != [True, False] * (len(turns) // 2) + [True]:
            return "whose prompts do not take turns from user to assistant and back"
        sides = (*steps, *(reply.steps[0] for reply in example.replies))
        if images_of(steps) and any(_IMAGE in step.text for step in sides):
            return f"with both images and the text {_IMAGE}"
        return None

    def row(self, example: Example) -> Json:
        task, left_out = example.task, self.left_out
        row: Json = {"conversations": _turns(task.prompt, task.steps, left_out)}
        for side, reply in zip(("chosen", "rejected"), example.replies, strict=True):
            (row[side],) = _turns(reply.conversation or "", reply.steps, left_out)
        if self.shape.system:
            row["system"] = text_of(task.steps[0], left_out) if _has_system(task.steps) else ""
        if self.shape.tools:
            functions = [tool.get("function", tool) for tool in task.tools or ()]
            row["tools"] = to_json(functions) if functions else ""
        if self.shape.images:
            row["images"] = [self.media.address("image", name) for name in images_of(task.steps)]
        left_out["margins"] += margin_of(example.said) is not None
        return row


def _entries(path: Path) -> Json:
    try:
        entries = json.loads(path.read_bytes()) if path.exists() else {}
    except (ValueError, RecursionError) as error:
        raise PrefdeskError(f"{path} is not valid JSON, so it was left alone: {error}") from None
    if not isinstance(entries, dict):
        raise PrefdeskError(f"{path} is not an object of data sets, so it was left alone")
    return entries


def _has_system(steps: Sequence[Step]) -> bool:
    return steps[0].role in SYSTEM_ROLES and not images_of(steps[:1])


def _is_anothers(entry: object, file: Path) -> bool:
    """Whether an entry of this file's name describes something that no export wrote."""
    if not isinstance(entry, dict):
        return entry is not None
    is_ours = entry.get("formatting") == "sharegpt" and entry.get("ranking") is True
    names = (file.name, f"{file.stem}.json", f"{file.stem}.jsonl")
    return not is_ours or entry.get("file_name") not in names


def _turns(conversation: Conversation, steps: Sequence[Step], left_out: Counter[str]) -> list[Json]:
    turns: list[Json] = []
    messages = list(zip(as_messages(conversation, steps[0].role), steps, strict=True))
    for message, step in messages[_has_system(steps) :]:
        speaker, text = _SPEAKERS.get(step.role), _text(step, left_out)
        if speaker == "gpt" and not images_of([step]) and (calls := calls_of(message)):
            left_out["words and thinking beside tool calls"] += bool(text)
            functions = [function for _, function in calls]
            speaker, text = "function_call", to_json(functions if calls[1:] else functions[0])
        if speaker == "observation" and turns and turns[-1]["from"] == speaker:
            turns[-1]["value"] += f"\n{text}"  # calls made together have one observation
        else:
            turns.append({"from": speaker, "value": text})
    return turns


def _text(step: Step, left_out: Counter[str]) -> str:
    if images_of([step]):
        text = "".join(_IMAGE if p.media else p.text for p in content_parts(step, left_out))
    else:
        text = text_of(step, left_out)
    return f"<think>\n{thinking}\n</think>\n\n{text}" if (thinking := thinking_of(step)) else text
