"""A run's report in plain words: the sentences that several methods' summaries share."""

from collections.abc import Mapping
from typing import NamedTuple

from prefdesk.domain.content import Json
from prefdesk.rewards.evaluation.verdict import interval_words
from prefdesk.stats.intervals import FEWEST_TASKS
from prefdesk.system.wording import count

ORIGINS = {
    "person": "by people",
    "model": "by a model",
    "script": "by a script",
    "unknown": "of unknown origin",
}


class Summary(NamedTuple):
    """A run's result, and then what one needs to read it rightly."""

    headline: str
    details: str = ""


def plain_summary(report: Json) -> Summary:
    """The summary of a method that has none of its own: each number of its report."""
    figures = [
        f"{name} {value:,}" if isinstance(value, int) else f"{name} {value:.4g}"
        for name, value in report.items()
        if isinstance(value, int | float) and not isinstance(value, bool)
    ]
    return Summary(f"It reported {', '.join(figures) or 'no figures'}.")


def sentences(*parts: str | None) -> str:
    """Joins those that are not empty."""
    return " ".join(filter(None, parts))


def share_seen(report: Json) -> str:
    """Words to go before the labels' number, if the run ended before it had read them all."""
    seen = report.get("examples_seen", 0)
    made = report.get("train_examples", 0)
    return f"{seen:,} of the {count(made, 'example')} made from " if seen < made else ""


def origin_counts(origins: Mapping[str, int], noun: str = "judgement") -> str:
    total = count(sum(origins.values()), noun)
    if len(origins) == 1:
        return f"{total} {ORIGINS[next(iter(origins))]}"
    return f"{total}: " + ", ".join(f"{n:,} {ORIGINS[origin]}" for origin, n in origins.items())


def training_data(report: Json) -> str:
    """The labels and the demonstrations that a run learned from."""
    demonstrations = report.get("demonstrations")
    parts = [count(demonstrations, "demonstration")] if demonstrations else []
    if report["origins"] or not demonstrations:
        parts.append(origin_counts(report["origins"]))
    return share_seen(report) + " and ".join(parts)


def labels_left_out(report: Json) -> str:
    parts = ", ".join(f"{n:,} {what}" for what, n in report["left_out"].items())
    return f"Left out: {parts}." if parts else ""


def images_left_out(report: Json) -> str:
    if not report.get("flagged"):
        return ""
    return f"Left out: {count(report['flagged'], 'image')} that the safety checker blacked out."


def missing_rewards(report: Json) -> str:
    return f"{report['missing']:,} had no reward." if report["missing"] else ""


def trained_on(report: Json, limit: str) -> str:
    """The data of a run that read texts. `limit` names the keys that cut them."""
    parts = [f"Trained on {training_data(report)}."]
    if thoughts := report.get("thoughts_left_out"):
        parts.append(f"Thinking is off, so it left out {count(thoughts, 'thought')}.")
    if report["replies_cut"] or report["prompts_cut"]:
        parts.append(
            f"Of {count(report['replies'], 'reply', 'replies')}, {report['replies_cut']:,} lost "
            f"their end and {report['prompts_cut']:,} the start of their prompt."
        )
        if report["replies_cut"] > report["replies"] / 10:
            parts.append(f"Raise {limit} to read more.")
    return sentences(*parts, labels_left_out(report))


def held_out_summary(report: Json, data: str) -> Summary:
    """Of a policy that learned straight from labels, which `data` describes."""
    before = report.get("held_out_before")
    after = report["held_out_loss"]
    if after is None:
        return Summary("This model was not tested on held-out labels.", data)
    change = f"is {after:.3g}" if before is None else f"went from {before:.3g} to {after:.3g}"
    headline = f"Held-out loss {change}."
    if report["accuracy"] is not None:
        headline += (
            f" It has moved the right way on {report['accuracy']:.0%} of held-out labels "
            f"(95% interval {interval_words(report['accuracy_interval'])})."
        )
    return Summary(headline, f"Tested on {count(report['test_examples'], 'example')}. {data}")


def held_out_reward_summary(report: Json, *notes: str) -> Summary:
    """Of a policy that learned against a reward. Its training reward is only a detail."""
    training = _training_reward(report)
    if "held_out_reward" not in report:
        untested = "This model was not tested on held-out prompts."
        return Summary(untested, sentences(training, *notes))
    changes = [_held_out_change(report, "held_out_reward", "reward", "z.2f")]
    if "held_out_pass_rate" in report:
        pass_rate = _held_out_change(report, "held_out_pass_rate", "pass rate", "z.0%")
        is_same = all(  # as it is where the reward is one check
            report[f"held_out_reward{when}"] == report[f"held_out_pass_rate{when}"]
            for when in ("_before", "")
        )
        changes = [pass_rate] if is_same else [pass_rate, *changes]
    prompts = report["held_out_prompts"]
    basis = (
        f"That is against the starting model, on {count(report['held_out_samples'], 'sample')} "
        f"for {count(prompts, 'prompt')}, by the reward's own measure."
    )
    few = "So few prompts say little about others." if prompts < FEWEST_TASKS else ""
    return Summary(changes[0], sentences(basis, few, *changes[1:], training, *notes))


def _held_out_change(report: Json, key: str, name: str, style: str) -> str:
    before, after = (format(report[each], style) for each in (f"{key}_before", key))
    interval = report[f"{key}_gain_interval"]
    if not interval:
        return f"Held-out {name} went from {before} to {after}."
    scale, signed, unit = (100, "+z.0f", " points") if "%" in style else (1, "+z.2f", "")
    gain, low, high = (format(scale * x, signed) for x in (report[f"{key}_gain"], *interval))
    noise = ", which may be noise" if interval[0] <= 0 <= interval[1] else ""
    return (
        f"Held-out {name} went from {before} to {after}: "
        f"{gain}{unit} (95% interval {low} to {high}){noise}."
    )


def _training_reward(report: Json) -> str:
    last = report["reward_last"]
    if report["steps"] <= 1:
        return f"Mean reward in training was {last:z.2f}, in its one step."
    window = "step" if report["window"] == 1 else count(report["window"], "step")
    return (
        f"Mean reward in training went from {report['reward_first']:z.2f} to {last:z.2f}, "
        f"between the first and the last {window}."
    )


def control_summary(report: Json) -> Summary:
    """Of a control policy, whose reward is learned from labels of clips."""
    if not report["learned"]:
        return Summary(
            "No label reached its reward, so it only explored.",
            "Label its clips, and then fork or clone it.",
        )
    steps = count(report["env_steps"], "step")
    if "episodes" in report:
        steps += f" of {count(report['episodes'], 'episode')}"
    notes = [f"{report['algorithm'].upper()} learned from {steps}."]
    if report["train_judgements"]:
        notes.append(f"Its reward comes from {origin_counts(report['origins'])}.")
    if report["accuracy"] is not None:
        notes.append(
            f"It foresaw {report['accuracy']:.0%} of {count(report['test_pairs'], 'new label')} "
            f"({interval_words(report['accuracy_interval'])})."
        )
    notes.append(labels_left_out(report))
    if "true_return" not in report:
        return Summary("It was not tested, since it has no `env` to act in.", sentences(*notes))
    episodes = count(report["test_episodes"], "episode")
    return Summary(
        f"The environment's own return is {report['true_return']:z,.1f}, "
        f"against {report['random_return']:z,.1f} for random actions.",
        sentences(f"That is over {episodes} without exploring, and was not trained on.", *notes),
    )
