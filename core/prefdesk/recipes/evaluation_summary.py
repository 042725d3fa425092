"""An evaluation's result in words and tables, for the command line and the window alike."""

from collections.abc import Sequence

from prefdesk.domain.content import Json
from prefdesk.recipes.summaries import Summary, sentences
from prefdesk.system.wording import count

_NONE = "–"
_MANY_CUT_OFF = 0.1

Table = list[list[str]]  # its first row is the head


def evaluation_summary(result: Json) -> Summary:
    return Summary(headline(result), sentences(setting_line(result), *cautions(result)))


def headline(result: Json) -> str:
    """The first group of seeds, or else the first subject, against the last that it can face."""
    metric = result["metric"]
    differences = result["group_differences"] or result["differences"]
    if differences:
        main = [each for each in differences if each["a"] == differences[0]["a"]][-1]
        text = difference_sentence(main, metric)
    else:
        (only,) = result["subjects"]
        name = "pass@1" if metric == "pass_at_1" else "a mean reward"
        interval = only["interval"] and f" (95% interval {span(only['interval'], metric)})"
        text = f"{only['name']} has {name} of {figure(only[metric], metric)}{interval or ''}."
    return sentences(text, "This counts training prompts." if result["trained_on"] else "")


def difference_sentence(difference: Json, metric: str) -> str:
    a, b = difference["a"], difference["b"]
    if difference["difference"] is None:
        return f"{a} cannot be compared with {b}: no prompt has a score for both."
    unit = "points of pass@1" if metric == "pass_at_1" else "in mean reward"
    interval = difference["interval"] and f" (95% interval {gap_span(difference, metric)})"
    size = f"{gap(difference['difference'], metric)} {unit}{interval or ''}"
    relation = {"ahead": "is ahead of", "behind": "is behind"}.get(verdict(difference))
    if relation:
        return f"{a} {relation} {b}: {size}."
    return f"{a} minus {b} is {size}: {verdict(difference)}."


def verdict(difference: Json) -> str:
    """Where its first side stands."""
    if not difference["interval"]:
        return "too little variation to tell"
    low, high = difference["interval"]
    if low <= 0 <= high:
        return "no clear difference"
    return "ahead" if low > 0 else "behind"


def setting_line(result: Json) -> str:
    settings = result["settings"]
    place = settings.get("file") or f"the {settings['split']} split"
    temperature = settings["temperature"]
    how = f"at temperature {temperature:g}" if temperature else "by greedy decoding"
    limit = settings.get("max_new_tokens")
    added = settings.get("answer_instructions")
    return (
        f"{count(result['prompts'], 'prompt')} of {place}, with "
        f"{count(result['k'], 'reply', 'replies')} to each {how}"
        f"{f' within {limit:,} tokens' if limit else ''}, scored by {settings['reward']}."
        + (f" Prompts that name no answer format got: {' '.join(added)}" if added else "")
    )


def cautions(result: Json) -> list[str]:
    """What one needs to read the figures rightly."""
    subjects = result["subjects"]
    notes = [
        f"Left out {count(number, 'prompt')} {why}." for why, number in result["left_out"].items()
    ]
    if result["trained_on"]:
        whose = ", ".join(each["name"] for each in subjects if each["trained_on"])
        rest = (
            " The others have figures of their own."
            if result["trained_on"] < result["prompts"]
            else ""
        )
        notes.append(
            f"The training data of {whose} holds {result['trained_on']:,} of the prompts.{rest}"
        )
    if missing := [
        f"{each['missing']:,} of {each['name']}" for each in subjects if each["missing"]
    ]:
        notes.append(f"Replies without a score count in no figure: {', '.join(missing)}.")
    if len({each["prompts"] for each in (*subjects, *result["differences"])}) > 1:
        notes.append("A difference is over the prompts on which both subjects have a score.")
    most_cut = max(subjects, key=lambda each: each["cut_off"] or 0)
    if (most_cut["cut_off"] or 0) > _MANY_CUT_OFF:
        notes.append(
            f"{most_cut['cut_off']:.0%} of the replies of {most_cut['name']} were cut off, so the "
            "figures also measure brevity. Raise `max_new_tokens` to tell the two apart."
        )
    if result["prompts_cut"]:
        notes.append(f"{count(result['prompts_cut'], 'prompt')} lost their start at the limit.")
    if result["trained_against_reward"]:
        notes.append(
            "A subject was trained against this reward model, and may only have learned to please "
            "it. Have annotators judge the replies that differ."
        )
    return notes


def subject_table(result: Json, part: Json) -> Table:
    """`part` is the whole result, or its figures for some of the prompts."""
    metric = result["metric"]
    rates = {"pass@1": "pass_at_1", f"pass@{result['k']}": "pass_at_k"}
    if metric == "reward":
        columns = {"Mean reward": "reward", "95% interval": "interval"}
    else:
        columns = {"pass@1": "pass_at_1", "95% interval": "interval"}
        columns |= (rates if result["k"] > 1 else {}) | {"Mean reward": "reward"}
    columns |= {"Cut off": "cut_off", "Tokens": "tokens"}

    def cell(row: Json, key: str) -> str:
        if key == "interval":
            return span(row[key], metric)
        return f"{row[key]:,.0f}" if key == "tokens" and row[key] else figure(row[key], key)

    rows = [*part["subjects"], *part["groups"]]
    return [
        ["Subject", *columns],
        *([row["name"], *(cell(row, key) for key in columns.values())] for row in rows),
    ]


def difference_table(differences: Sequence[Json], metric: str) -> Table:
    unit = "Points of pass@1" if metric == "pass_at_1" else "Mean reward"
    rows = (
        [
            f"{each['a']} minus {each['b']}",
            gap(each["difference"], metric),
            gap_span(each, metric),
            verdict(each),
        ]
        for each in differences
    )
    return [["Difference", unit, "95% interval", "Verdict"], *rows]


def differences_from(part: Json, baseline: str) -> list[Json]:
    """Each subject or group that was compared with the baseline, minus the baseline."""
    found = []
    for each in (*part["group_differences"], *part["differences"]):
        if each["b"] == baseline:
            found.append(each)
        elif each["a"] == baseline:
            interval = each["interval"] and [-end for end in reversed(each["interval"])]
            difference = each["difference"] and -each["difference"]
            found.append(
                {"a": each["b"], "b": baseline, "difference": difference, "interval": interval}
            )
    return found


def parts(result: Json) -> dict[str, Json]:
    """The figures for all prompts and for each subset of them, by title."""
    found = {"All": result}
    if result["not_trained_on"]:
        found["Not trained on"] = result["not_trained_on"]
    found |= {f"Source {name}": part for name, part in result["sources"].items()}
    return {f"{title} ({count(part['prompts'], 'prompt')})": part for title, part in found.items()}


def figure(value: float | None, metric: str) -> str:
    if value is None:
        return _NONE
    return f"{value:z.3f}" if metric == "reward" else f"{value:.1%}"


def span(interval: Sequence[float] | None, metric: str) -> str:
    return " to ".join(figure(end, metric) for end in interval) if interval else _NONE


def gap(value: float | None, metric: str) -> str:
    if value is None:
        return _NONE
    return f"{value:+z.3f}" if metric == "reward" else f"{100 * value:+z.1f}"


def gap_span(difference: Json, metric: str) -> str:
    return " to ".join(gap(end, metric) for end in difference["interval"] or ()) or _NONE
