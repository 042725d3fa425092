"""An evaluation's figures: a table of its subjects, and their differences on one axis."""

from PySide6.QtWidgets import QWidget

from prefdesk.domain.content import Json
from prefdesk.recipes import evaluation_summary as words
from prefdesk_app.pages.runs.detail.tables import TextTable
from prefdesk_app.widgets.basics import Label, column, fill, row, scrolling
from prefdesk_app.widgets.charts.intervals import IntervalChart, IntervalRow
from prefdesk_app.widgets.fields import ComboBox

_ROW = 30
_HINT = "The orange line is 0. A difference is clear when its 95% interval stays on one side of it."


class ResultTab(QWidget):
    """The figures for all prompts, or for one source's."""

    def __init__(self) -> None:
        super().__init__()
        self._result: Json = {}
        self._parts: dict[str, Json] = {}
        self.part = ComboBox("Prompts")
        self.baseline = ComboBox("Subject to compare with")
        for choice in (self.part, self.baseline):
            choice.setMinimumWidth(260)
            choice.activated.connect(self._show)
        self.table = TextTable("Subjects")
        self.table.verticalHeader().setDefaultSectionSize(_ROW)
        self._unit = Label(look="heading")
        self.chart: IntervalChart | None = None
        self._chart_place = column()
        heading = row(self._unit, self.baseline, None, gap=8)
        self._differences = fill(
            QWidget(), column(heading, self._chart_place, Label(_HINT, "hint", wrap=True), gap=8)
        )
        self._choice = fill(QWidget(), row(Label("Prompts", "heading"), self.part, None, gap=8))
        content = column(self._choice, self._differences, self.table, None, gap=14)
        fill(self, column(scrolling(fill(QWidget(), content, 6, 10))))

    def show_result(self, result: Json) -> None:
        self._result = result
        self._parts = words.parts(result)
        self.part.set_options({title: title for title in self._parts})
        self._choice.setVisible(len(self._parts) > 1)
        names = [each["name"] for each in (*result["groups"], *result["subjects"])]
        self.baseline.set_options({name: name for name in names})
        self.baseline.choose(names[-1])
        unit = "Points of pass@1" if result["metric"] == "pass_at_1" else "Mean reward"
        self._unit.setText(f"{unit}, each subject minus")
        self._show()

    def _show(self) -> None:
        part = self._parts[self.part.value]
        titles, *rows = words.subject_table(self._result, part)
        self.table.show_rows(titles, rows)
        header = self.table.horizontalHeader().sizeHint().height()
        self.table.setFixedHeight(header + _ROW * len(rows) + 4)
        if self.chart:
            self._chart_place.removeWidget(self.chart)
            self.chart.hide()
            self.chart.deleteLater()
            self.chart = None
        differences = words.differences_from(part, self.baseline.value)
        self._differences.setVisible(bool(part["differences"]))
        if differences:
            lines = [_chart_row(each, self._result["metric"]) for each in differences]
            self.chart = IntervalChart("Differences", lines, 0)
            self._chart_place.addWidget(self.chart)


def _chart_row(difference: Json, metric: str) -> IntervalRow:
    interval = difference["interval"]
    note = words.verdict(difference)
    return IntervalRow(
        difference["a"],
        difference["difference"],
        (interval[0], interval[1]) if interval else None,
        words.gap(difference["difference"], metric),
        f"{words.gap_span(difference, metric)} · {note}" if interval else note,
    )
