"""The README of an exported policy. It may be published, so it names no path, server or judge."""

import json
from collections.abc import Iterator
from pathlib import PureWindowsPath

import tomli_w

from prefdesk.model.content import Json
from prefdesk.rewards.recipe import RewardTerms
from prefdesk.runs.folder import RunFolder, run_paths
from prefdesk.runs.summary import ORIGINS, result_lines, share_seen
from prefdesk.wording import count

_METHODS = {"offline": "straight from labels", "online": "against a reward"}
_COMBINED = {"weight": "a weighted sum", "gate": "gates, in order", "priority": "by priority"}


def model_card(
    run: RunFolder,
    base: str,
    revision: str | None,
    *,
    merged: bool,
    step: int | None,
    sees: bool = False,
) -> str:
    status, shown = run.status(), _place(base)
    is_public = shown == base
    front: Json = {
        "library_name": "transformers" if merged else "peft",
        "pipeline_tag": "image-text-to-text" if sees else "text-generation",
        "tags": ["prefdesk", *([] if merged else ["lora"])],
    }
    if is_public:
        front |= {"base_model": base, "base_model_relation": "finetune" if merged else "adapter"}
    which = f"the checkpoint at step {step:,}" if step is not None else (
        f"the final model, after {count(status.step, 'step')}"
        + ("" if status.state == "done" else ", when the run was stopped")
    )  # fmt: skip
    source = f"`{shown}`" + ("" if is_public else " (a local folder)")
    source += f" at revision `{revision}`" if revision else ""
    versions = (status.report or {}).get("versions", {})
    sections = {
        "Loading": _loading(merged, is_public, sees),
        "Trained on": list(_lineage(run)),
        "Results": _results(run, step),
        "Recipe": [f"```toml\n{tomli_w.dumps(_public(run.recipe))}```"],
        "Library versions": [
            ", ".join(f"{name} {number}" for name, number in versions.items())
            or "They are recorded when the run ends."
        ],
        "Limits": ["\n".join(f"- {limit}" for limit in _limits(run, merged))],
    }
    blocks = [
        # JSON is YAML, and needs no rules for quoting.
        "\n".join(["---", *(f"{key}: {json.dumps(value)}" for key, value in front.items()), "---"]),
        f"# {run.name}",
        f"A LoRA adapter {'merged into' if merged else 'for'} {source}, trained "
        f"{_METHODS[status.method]} with Prefdesk ({_method(run.recipe)}). This is {which}.",
    ]
    for title, paragraphs in sections.items():
        blocks += [f"## {title}", *paragraphs]
    return "\n\n".join(blocks) + "\n"


def _method(recipe: Json) -> str:
    key = "loss" if recipe["method"] == "offline" else "advantage"
    meaning = ": GDPO for a weighted sum of terms, and else GRPO" * (recipe[key] == "auto")
    return f"{key} `{recipe[key]}`{meaning}"


def _loading(merged: bool, is_public: bool, sees: bool) -> list[str]:
    kind, reader = ("ImageTextToText", "Processor") if sees else ("CausalLM", "Tokenizer")
    code = (
        f"```python\nfrom transformers import AutoModelFor{kind}, Auto{reader}\n\n"
        'folder = "."  # where these files are\n'
        f"model = AutoModelFor{kind}.from_pretrained(folder)\n"
        f"{reader.lower()} = Auto{reader}.from_pretrained(folder)\n```"
    )
    needs = "An adapter needs `peft` installed, and its base model."
    if not is_public:
        needs += " On another machine, put the base model's folder in `adapter_config.json`."
    return [code] if merged else [code, needs]


def _lineage(run: RunFolder) -> Iterator[str]:
    """This run's data, and then that of every run that it leaned on, however far back."""
    paths = {path.name: path for path in run_paths(run.project)}
    names = [run.name]
    for name in names:
        with RunFolder(paths[name]) as each:
            subject = "This run" if name == run.name else f"The run `{name}`"
            yield from _data(each, subject)
            if (start := each.recipe["model"]) in paths and start != name:
                yield f"{subject} started from the model of the run `{start}`."
            needs = {start, *(each.reward.needs if each.reward else ())}
            parent = each.recorded_status().parent or {}
            if parent.get("step"):
                yield (
                    f"{subject} went on from step {parent['step']:,} of the run `{parent['run']}`"
                    + (", which is gone." if parent.get("deleted") else ".")
                )
                needs |= set() if parent.get("deleted") else {parent["run"]}
            for event in each.events():
                if event.kind == "change" and event.keys and event.step is not None:
                    yield f"After its step {event.step:,}: {event.text}."
            for lost in sorted((each.reward.runs if each.reward else set()) - paths.keys()):
                yield f"The run `{lost}` is gone, so what it was trained on is unknown."
            names += sorted((needs & paths.keys()) - set(names))


def _data(run: RunFolder, subject: str) -> Iterator[str]:
    recipe, report = run.recipe, run.status().report or {}
    if run.reward:
        prompts = count(report["prompts"], "prompt") if "prompts" in report else "prompts"
        yield (
            f"{subject} wrote its own replies to {prompts} of the project's train split, "
            f"and learned from the reward `{recipe['reward']}`."
        )
        yield from _terms(run.reward)
        if not recipe.get("sft_weight"):
            return
        subject = "Its imitation term"
    elif recipe["method"] == "reward":
        subject += f", a reward model on `{_place(report.get('backbone') or recipe['model'])}`,"
    yield f"{subject} learned from {_labels(recipe, report)}."
    if recipe["method"] == "reward" and report.get("accuracy") is not None:
        yield result_lines(run.status())[0]


def _labels(recipe: Json, report: Json) -> str:
    if origins := report.get("origins"):
        parts = ", ".join(f"{n:,} {ORIGINS[origin]}" for origin, n in origins.items())
        none = "" if origins.get("person") else ". None is known to be a person's"
        return f"{share_seen(report)}{count(sum(origins.values()), 'label')}: {parts}{none}"
    origins = recipe.get("origins") or recipe.get("sft_origins") or ORIGINS
    allowed = " or ".join(ORIGINS[origin] for origin in origins)
    return f"labels that were not counted by origin. Each may be {allowed}"


def _terms(reward: RewardTerms) -> Iterator[str]:
    several = f", combined as {_COMBINED[reward.combine]}" * (len(reward.terms) > 1)
    yield f"That reward has {count(len(reward.terms), 'term')}{several}:"
    terms = [_public(term.dump()) for term in reward.terms]
    yield f"```toml\n{tomli_w.dumps({'terms': terms})}```"
    if any(term["kind"] in ("judge", "rubric") and term.get("model") for term in terms):
        yield "A term with a judge takes its scores from a language model, not from people."


def _results(run: RunFolder, step: int | None) -> list[str]:
    if not (lines := result_lines(run.status())):
        return ["The run had not ended well when this was exported, so it has no results."]
    note = "These are of the run's final model, not of this checkpoint."
    return lines if step is None else [note, *lines]


def _limits(run: RunFolder, merged: bool) -> Iterator[str]:
    yield (
        "It was tuned on one project's prompts, and keeps the faults of its labels and of its "
        "base model. Prefdesk did not test it for safety, or on other tasks."
    )
    if run.reward:
        yield "A rising reward does not show that people prefer it: a policy can exploit a reward."
    yield f"It was trained on replies of up to {count(run.recipe['max_new_tokens'], 'token')}."
    if run.recipe.get("load_in_4bit"):
        yield (
            "It was trained over 4-bit weights, so its replies differ a little "
            f"{'now that it is merged into' if merged else 'over'} the full-precision base."
        )
    if merged:
        yield "It was merged in float32, and then rounded to the base model's own precision."
    for alarm in run.alarms():
        yield f"The run raised the alarm `{alarm['kind']}` at step {alarm['step']:,}."
    yield "The licences of the base model and of the data apply to it."


def _public(values: Json) -> Json:
    shown = dict(values)
    for key in shown.keys() & {"model", "audit_judge"}:
        shown[key] = _place(shown[key])
    for key in shown.keys() & {"file", "database", "tools", "environment", "environment_data"}:
        shown[key] = PureWindowsPath(shown[key]).name
    for key in (key for key in ("server", "audit_server", "judges", "sources") if shown.get(key)):
        shown[key] = "(withheld)"
    return shown


def _place(model: str) -> str:
    """A hub name as it is, and of a folder only its last part."""
    is_path = model.startswith(("/", "\\", "~", ".")) or PureWindowsPath(model).drive
    return PureWindowsPath(model).name if is_path else model
