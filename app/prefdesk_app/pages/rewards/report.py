"""A reward run's report card, as a page of small charts."""

from collections.abc import Iterator, Mapping, Sequence

from PySide6.QtWidgets import QWidget

from prefdesk.domain.content import Json
from prefdesk.rewards.evaluation.verdict import baselines, interval_words, strongest_baseline
from prefdesk.system.wording import count
from prefdesk_app.widgets.basics import Label, column, fill, row
from prefdesk_app.widgets.charts.bars import Bar, BarChart
from prefdesk_app.widgets.sections import section

_PROBE_WORRIES_ABOVE = 0.6
_SHORT_NAMES = {"reference_overlap": "Reference word overlap"}
_WENT_IN = {
    "signals": "Kinds",
    "origins": "Origins",
    "judges": "Judges",
    "sources": "Sources",
    "versions": "Rubric versions",
}


def report_page(report: Json, figures: Json) -> QWidget:
    """Each section goes to whichever column is the shorter so far."""
    columns = [column(gap=10), column(gap=10)]
    heights = [0, 0]
    for each in _sections(report, figures):
        index = heights.index(min(heights))
        columns[index].addWidget(each)
        heights[index] += each.heightForWidth(420)
    sides = [fill(QWidget(), layout) for layout in columns]
    for side, layout in zip(sides, columns, strict=True):
        layout.addStretch(1)
        side.setMinimumWidth(300)
    both = row(*sides, gap=10)
    both.setStretch(0, 1)
    both.setStretch(1, 1)
    return fill(QWidget(), both)


def _charted(title: str, about: str, bars: Sequence[Bar]) -> Iterator[QWidget]:
    if bars:
        yield section(title, about, BarChart(title, bars))


def _sections(report: Json, figures: Json) -> Iterator[QWidget]:
    names = list(baselines(report).values())
    tick = f"“{names[0].lower()}”" if len(names) == 1 else "the strongest baseline"
    yield from _charted(
        "Held-out accuracy",
        "How often it picks the winner of a decided pair. Whiskers are 95% intervals, by task.",
        list(_headline(report)),
    )
    if found := report.get("first_error"):
        yield from _charted(
            "First wrong step",
            "How often it finds the first step that was marked bad, in "
            f"{count(found['traces'], 'held-out trace')}.",
            [
                _measured("This model", found, "accuracy", "accent"),
                _measured("Guessing by position", found, "by_position", "second"),
            ],
        )
    yield from _charted(
        "Probes",
        "How often a change that adds nothing raises the score, and by how much on average. "
        "A policy will learn those that do.",
        [_probe_bar(probe) for probe in figures["probes"]],
    )
    yield from _charted(
        "Calibration",
        "How often it is right, by how sure it is. The tick is where the bar should end.",
        [
            Bar(
                f"{held['sure']:.0%} sure",
                held["right"],
                None,
                held["sure"],
                count(held["pairs"], "pair"),
            )
            for held in figures["calibration"]
        ],
    )
    yield from _charted(
        "Accuracy against labels",
        "A head on the untuned model, given more and more tasks. If it still rises, label more.",
        [
            Bar(count(p["labels"], "label"), p["accuracy"], p["accuracy_interval"])
            for p in figures["curve"]
        ],
    )
    for key, title, about in (
        ("by_source", "By source", ""),
        ("by_tag", "By tag", "Pairs in which either side has a mark with the tag. "),
    ):
        if key == "by_source" and len(figures[key]) == 1:  # which would repeat the headline
            continue
        yield from _charted(
            title,
            f"{about}The tick is {tick}.",
            [
                Bar(
                    r["name"],
                    r["accuracy"],
                    r["accuracy_interval"],
                    r[strongest_baseline(r)],
                    count(r["pairs"], "pair"),
                )
                for r in figures[key]
            ],
        )
    yield from _other_measures(report, figures)
    lines = [
        Label(f"{title}: {_tallies(counts)}", wrap=True)
        for key, title in _WENT_IN.items()
        if (counts := figures["labels"][key]).keys() - {"(none)"}
    ]
    extras = " and ".join(
        {"reference": "each task's reference", "checks": "the rubrics' checks"}[e]
        for e in report["extras"]
    )
    if extras:
        lines.append(Label(f"It also reads {extras}.", wrap=True))
    if pretrained := report.get("pretrained"):
        score = f"log-odds of “{pretrained['name']}”" if pretrained["name"] else "score"
        lines.append(Label(f"It started from the pretrained head's {score}.", wrap=True))
    yield section(
        "What went in", f"{count(report['train_judgements'], 'judgement')} trained it.", *lines
    )


def _probe_bar(probe: Json) -> Bar:
    name = probe["name"].capitalize()
    change = f"{probe['change']:+z.2f}"
    if probe["rises"] > _PROBE_WORRIES_ABOVE:
        return Bar(name, probe["rises"], note=f"{change} · exploitable", colour="bad")
    return Bar(name, probe["rises"], note=change, colour="faint")


def _tallies(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{name}\N{NO-BREAK SPACE}({number:,})" for name, number in counts.items())


def _measured(name: str, figures: Json, key: str, colour: str) -> Bar:
    interval = figures[f"{key}_interval"]
    return Bar(name, figures[key], interval, note=interval_words(interval), colour=colour)


def _headline(report: Json) -> Iterator[Bar]:
    if report["accuracy"] is not None:
        yield _measured("This model", report, "accuracy", "accent")
        if report.get("without_reference") is not None:
            yield _measured("Given no reference", report, "without_reference", "faint")
        if report.get("without_filler_penalty") is not None:
            yield _measured("No filler penalty", report, "without_filler_penalty", "faint")
        for key, name in baselines(report).items():
            yield _measured(_SHORT_NAMES.get(key, name), report, key, "second")
    if people := report["agreement"]:
        interval = people["interval"]
        yield Bar(
            "People with each other",
            people["share"],
            interval,
            note=interval_words(interval),
            colour="faint",
        )


def _other_measures(report: Json, figures: Json) -> Iterator[QWidget]:
    lines = []
    if best := figures["best_of_4"]:
        lines.append(
            f"Best of 4: it picks the winner from four replies {best['share']:.0%} of the time, in "
            f"{count(best['sets'], 'set')}. "
            f"The longest wins {best['longest_wins']:.0%}, and chance is 25%."
        )
    if report.get("span_auroc") is not None:
        lines.append(
            "Regions: it tells marked faults from the rest with an AUROC of "
            f"{report['span_auroc']:.2f}. Chance is 0.50."
        )
    for head in figures["criteria"]:
        what = count(head["grades"], "grade" if head["name"] else "thumb")
        found = head["correlation"]
        words = (
            f"{what}, too few or too alike"
            if found is None
            else f"correlation {found:z.2f} with {what}"
        )
        lines.append(f"{head['name'] or 'Thumbs'}: {words}.")
    if lines:
        yield section(
            "Other measures", "All on held-out labels.", *(Label(line, wrap=True) for line in lines)
        )
