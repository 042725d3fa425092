"""The README of an exported policy. It may be published, so it names no path, server or judge."""

import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath

import tomli_w

from prefdesk.domain.content import Json
from prefdesk.errors import PrefdeskError
from prefdesk.recipes.method import method_of
from prefdesk.recipes.summaries import ORIGINS, origin_counts, share_seen, training_data
from prefdesk.rewards.evaluation.verdict import interval_words, reason_to_distrust
from prefdesk.rewards.recipe import RewardTerms
from prefdesk.runs.audits.review import review_audits
from prefdesk.runs.export.policy_files import describe_files
from prefdesk.runs.export.public_names import shown_name
from prefdesk.runs.lineage import ancestry
from prefdesk.runs.state.folder import RunFolder, run_paths
from prefdesk.runs.summary import plugins_line, result_lines
from prefdesk.store.store import Store
from prefdesk.system.wording import count

_COMBINED = {"weight": "a weighted sum", "gate": "gates, in order", "priority": "by priority"}


def model_card(
    run: RunFolder,
    saved: Path,
    base: str,
    revision: str | None,
    *,
    merged: bool,
    step: int | None,
    dtype: str | None = None,
) -> str:
    """`base` is empty for a control policy, which has none. `dtype` is a merged model's."""
    status = run.status()
    shown = shown_name(base)
    is_public = bool(base) and shown == base
    report = status.report or {}
    files = describe_files(run.recipe, report, saved, shown, merged=merged, is_public=is_public)
    front: Json = {
        "library_name": files.library,
        "pipeline_tag": files.task,
        "tags": ["prefdesk", *(["lora"] if base and not merged else [])],
    }
    if is_public:
        front |= {"base_model": base, "base_model_relation": "finetune" if merged else "adapter"}
    which = f"the checkpoint at step {step:,}" if step is not None else (
        f"the final model, after {count(status.step, 'step')}"
        + ("" if status.state == "done" else ", when the run was stopped")
    )  # fmt: skip
    source = f"`{shown}`" + ("" if is_public else " (a local folder)")
    source += f" at revision `{revision}`" if revision else ""
    what = f"A LoRA adapter {'merged into' if merged else 'for'} {source}"
    if run.recipe.get("tuning") == "full":
        what = f"A full fine-tune of {source}"
    how = "against a reward" if run.reward else "straight from labels"
    if not base:
        place = public_keys(run.recipe).get("env") or "recorded episodes"
        what = f"A control policy for `{place}`"
        how = "against a learned reward"
    versions = report.get("versions") or status.versions or {}
    sections = {
        "Loading": files.loading,
        "Trained on": list(_trained_on(run, step)),
        "Results": [*_audited(run, step), *_results(run, step)],
        "Recipe": [f"```toml\n{tomli_w.dumps(public_keys(run.effective_recipe))}```"],
        "Library versions": [
            ", ".join(f"{name} {number}" for name, number in versions.items())
            or "They were not recorded.",
            *filter(None, [plugins_line(status)]),
        ],
        "Limits": ["\n".join(f"- {limit}" for limit in _limits(run, merged, dtype))],
    }
    blocks = [
        front_matter(front),
        f"# {run.name}",
        f"{what}, trained {how} with Prefdesk ({_method(run.recipe)}). This is {which}.",
    ]
    for title, paragraphs in sections.items():
        blocks += [f"## {title}", *paragraphs]
    return "\n\n".join(blocks) + "\n"


def front_matter(fields: Json) -> str:
    """JSON is YAML, and needs no rules for quoting."""
    lines = (f"{key}: {json.dumps(value)}" for key, value in fields.items())
    return "\n".join(["---", *lines, "---"])


def _method(recipe: Json) -> str:
    card_name = method_of(recipe["method"]).card_name
    return card_name(recipe) if card_name else f"`{recipe['method']}`"


def _trained_on(run: RunFolder, step: int | None) -> Iterator[str]:
    """This run's data, and then that of every run that it learned from, however far back."""
    known = {path.name for path in run_paths(run.project)}
    taken_at = {} if step is None else {run.name: step}
    for each in ancestry(run.project, run.name, _learned_from):
        subject = "This run" if each.name == run.name else f"The run `{each.name}`"
        yield from _data(each, subject)
        last = each.status().step
        used = taken_at.get(each.name, last)
        if used < last:
            yield f"These weights have {used:,} of its {last:,} steps. Its counts are of them all."
        start = each.recipe["model"]
        if start in known - {each.name}:
            yield f"{subject} started from the model of the run `{start}`."
        parent = each.recorded_status().parent
        if parent and parent["step"]:
            taken_at[parent["run"]] = parent["step"]
            place = f"step {parent['step']:,} of the run `{parent['run']}`"
            gone = ", which is gone" if "deleted" in parent else ""
            yield f"{subject} went on from {place}{gone}."
        for event in each.events():
            if event.kind == "change" and event.keys and event.step is not None:
                late = " That came after these weights." if event.step >= used else ""
                yield f"After its step {event.step:,}: {event.text}.{late}"
        for lost in sorted((each.reward.runs if each.reward else set()) - known):
            yield f"The run `{lost}` is gone, so what it was trained on is unknown."


def _learned_from(run: RunFolder) -> set[str]:
    """Less than its lineage: neither its audits' judge nor the run that it is a clone of."""
    names = {run.recipe["model"], *(run.reward.needs if run.reward else ())}
    parent = run.recorded_status().parent
    if parent and parent["step"] and not parent.get("deleted"):
        names.add(parent["run"])
    return names


def _data(run: RunFolder, subject: str) -> Iterator[str]:
    recipe = run.recipe
    report = run.status().report or {}
    if run.reward:
        prompts = count(report["prompts"], "prompt") if "prompts" in report else "prompts"
        did = {
            "text": f"wrote its own replies to {prompts} of the project's train split, and ",
            "images": f"drew its own images for {prompts} of the project's train split, and ",
        }.get(method_of(recipe["method"]).policy or "text", "")
        yield f"{subject} {did}learned from the reward `{shown_name(recipe['reward'])}`."
        yield from _terms(run.reward)
        if not recipe.get("sft_weight"):
            return
        subject = "Its imitation term"
    elif method_of(recipe["method"]).trains_reward:
        subject += f", a reward model on `{shown_name(report.get('backbone') or recipe['model'])}`,"
    yield f"{subject} learned from {label_counts(run)}."
    if method_of(recipe["method"]).trains_reward and report.get("accuracy") is not None:
        yield " ".join(filter(None, [result_lines(run.status())[0], reason_to_distrust(report)]))


def label_counts(run: RunFolder) -> str:
    report = run.status().report or {}
    if report.get("demonstrations"):
        return training_data(report)
    if origins := report.get("origins") or _origins_so_far(run):
        share = share_seen(report) if report else "at most "
        none = "" if origins.get("person") else ". None is known to be a person's"
        return f"{share}{origin_counts(origins, 'label')}{none}"
    kinds = run.recipe.get("origins") or run.recipe.get("sft_origins") or ORIGINS
    allowed = " or ".join(ORIGINS[origin] for origin in kinds)
    return f"labels that are counted only when a run finishes. Each may be {allowed}"


def _origins_so_far(run: RunFolder) -> dict[str, int]:
    """Of the labels that an unfinished run set out to learn from. Empty unless all are found."""
    counts: Counter[str] = Counter()
    try:
        with Store(run.project, as_of=run.recorded_status().clock) as store:
            for task in run.trained_tasks():
                origins = {each.id: each.origin for each in store.task_data(task).judgements}
                counts.update(origins[judgement] for judgement in run.trained_on(task))
    except (PrefdeskError, KeyError):  # withdrawn since, or merged into a consensus
        return {}
    return dict(counts.most_common())


def _terms(reward: RewardTerms) -> Iterator[str]:
    several = f", combined as {_COMBINED[reward.combine]}" if len(reward.terms) > 1 else ""
    yield f"That reward has {count(len(reward.terms), 'term')}{several}:"
    terms = [public_keys(term.dump()) for term in reward.terms]
    yield f"```toml\n{tomli_w.dumps({'terms': terms})}```"
    if any(term["kind"] in ("judge", "rubric") and term.get("model") for term in terms):
        yield "A term with a judge takes its scores from a language model, not from people."


def _audited(run: RunFolder, step: int | None) -> Iterator[str]:
    """Of these very weights. Judges go by their origin alone."""
    step = run.status().step if step is None else step
    with Store(run.project) as store:
        audits = [audit for audit in review_audits(run, store).audits if audit.step == step]
    for origin, votes in (verdict for audit in audits for verdict in audit.verdicts.items()):
        yield (
            f"Its audited win rate against the starting model is {votes.rate.value:.0%} "
            f"(95% interval {interval_words(votes.rate.interval)}), "
            f"in {origin_counts({origin: len(votes.pairs)}, 'blind comparison')}."
        )


def _results(run: RunFolder, step: int | None) -> list[str]:
    if not (lines := result_lines(run.status())):
        return ["The run had not finished when this was exported, so its own results are unknown."]
    note = "What follows is of the run's final model, not of this checkpoint."
    return lines if step is None else [note, *lines]


def _limits(run: RunFolder, merged: bool, dtype: str | None) -> Iterator[str]:
    acts = method_of(run.recipe["method"]).policy == "actions"
    faults = (
        "It was trained on one task, and keeps the faults of its labels."
        if acts
        else "It was tuned on one project's prompts, and keeps the faults of its labels and of its "
        "base model."
    )
    yield f"{faults} Prefdesk did not test it for safety, or on other tasks."
    if run.reward or acts:
        yield "A rising reward does not show that people prefer it: a policy can exploit a reward."
    report = run.status().report or {}
    if tokens := report.get("max_new_tokens") or run.recipe.get("max_new_tokens"):
        yield f"It was trained on replies of up to {count(tokens, 'token')}."
    if run.recipe.get("load_in_4bit"):
        yield (
            "It was trained over 4-bit weights, so its replies differ a little "
            f"{'now that it is merged into' if merged else 'over'} the full-precision base."
        )
    if dtype == "float32":
        yield "It is saved in float32. Loading it in a narrower type can round the update away."
    elif dtype:
        yield f"It is saved in {dtype}, after a check that rounding to that keeps the update."
    for alarm in run.alarms():
        yield f"The run raised the alarm `{alarm['kind']}` at step {alarm['step']:,}."
    basis = "environment" if acts else "base model"
    yield f"The licences of the {basis} and of the data apply to it."


def public_keys(values: Json) -> Json:
    shown = dict(values)
    for key in shown.keys() & {"model", "reward", "judge", "audit_judge", "env"}:
        shown[key] = shown_name(shown[key])
    for key in shown.keys() & {"file", "database", "tools", "environment", "environment_data"}:
        shown[key] = PureWindowsPath(shown[key]).name
    private = "server", "audit_server", "judge_server", "judges", "sources", "env_options"
    for key in filter(shown.get, private):
        shown[key] = "(withheld)"
    return shown
