"""The first tab: agreement, models against people, progress and pace."""

from collections.abc import Iterator, Sequence

from PySide6.QtWidgets import QWidget

from prefdesk.labeling.progress import MemberProgress
from prefdesk.quality import words
from prefdesk.quality.report import Figures
from prefdesk.quality.versus_people import VersusPeople
from prefdesk.system.wording import count
from prefdesk_app.widgets.basics import ElidedLabel, column, fill
from prefdesk_app.widgets.charts.bars import Bar, BarChart
from prefdesk_app.widgets.charts.intervals import IntervalChart, IntervalRow
from prefdesk_app.widgets.notice import Notice
from prefdesk_app.widgets.sections import Sections, section, side_by_side

_MAX_LISTED = 12
_COVERAGE = {"1": "One judge", "2": "Two judges", "3+": "Three or more"}


class OverviewTab(QWidget):
    """A verdict on the labels, above the charts that it rests on."""

    def __init__(self) -> None:
        super().__init__()
        self.verdict = Notice()
        self.sections = Sections("Overview")
        fill(self, column(self.verdict, self.sections, gap=10, grow=self.sections))

    def show_figures(
        self, figures: Figures, versus: Sequence[VersusPeople], team: Sequence[MemberProgress]
    ) -> None:
        title, text, is_warning = words.headline(figures)
        (self.verdict.show_warning if is_warning else self.verdict.show_result)(title, text)
        left = [*_agreement(figures), *_flagged(figures), *_versus(versus)]
        right = list(_progress(figures, team))
        (left if len(right) > 1 else right).append(_overlap(figures))
        self.sections.show_sections(side_by_side(left, right))


def _agreement(figures: Figures) -> Iterator[QWidget]:
    if not figures.agreement:
        yield section("Agreement", "No item has been answered by two of these judges yet.")
        return
    rows = [
        IntervalRow(
            each.name + (" (compared)" if each.kind == "criterion" and each.unit == "pair" else ""),
            each.alpha,
            each.interval,
            words.figure(each.alpha),
            "all the same" if each.alpha is None else words.span(each.interval),
        )
        for each in figures.agreement
    ]
    yield section(
        "Agreement",
        "Krippendorff’s alpha: 0 is chance and 1 is perfect. The tick is 0.8, from which labels "
        "are usually taken as reliable. Whiskers are 95% intervals, by task.",
        IntervalChart("Agreement", rows, words.RELIABLE, within=(0, 1)),
    )


def _flagged(figures: Figures) -> Iterator[QWidget]:
    flagged = [judge for judge in figures.annotators if judge.flags][:_MAX_LISTED]
    lines = [ElidedLabel(f"{judge.name}: {words.flag_names(judge)}") for judge in flagged]
    if lines:
        yield section(
            "Worth a look", "The Annotators tab has the figures behind each flag.", *lines
        )


def _versus(versus: Sequence[VersusPeople]) -> Iterator[QWidget]:
    bars = [
        Bar(
            f"{each.name or '(unnamed)'} ({each.origin})",
            each.agreement.value,
            each.agreement.interval,
            note=f"of {each.agreement.of:,} · kappa {words.figure(each.kappa)}",
        )
        for each in versus[:_MAX_LISTED]
    ]
    if bars:
        about = "How often each gives the people’s answer. None of them counts in people’s figures."
        yield section("Models and scripts against people", about, BarChart("Against people", bars))


def _progress(figures: Figures, team: Sequence[MemberProgress]) -> Iterator[QWidget]:
    paces = {each.name: each.median_seconds for each in figures.annotators}
    if team:
        bars = [
            Bar(
                each.name,
                each.done / max(each.total, 1),
                note=words.progress_note(each.done, each.total, paces.get(each.name)),
            )
            for each in team
        ]
        yield section("Progress", "Each member’s own share.", BarChart("Progress", bars))
    if figures.days or figures.median_seconds:
        usual = f"An item usually takes {words.pace(figures.median_seconds)}. "
        about = usual if figures.median_seconds else ""
        week = "How the latest week’s answers fall by day, on each workstation’s own clock."
        about += week if figures.days else ""
        total = sum(figures.days.values())
        bars = [Bar(day, n / total, note=count(n, "answer")) for day, n in figures.days.items()]
        yield section("Pace", about, *([BarChart("Answers a day", bars)] if bars else []))


def _overlap(figures: Figures) -> QWidget:
    bars = [
        Bar(_COVERAGE[judges], items / max(figures.items, 1), note=count(items, "item"))
        for judges, items in figures.coverage.items()
    ]
    about = f"{count(figures.items, 'item')} answered, by how many judged each."
    return section("Overlap", about, BarChart("Overlap", bars))
