"""From sources to records: each row with the tasks and rubrics that it gives, or with its fault."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from prefdesk.domain.content import Json
from prefdesk.domain.rubric import Rubric, task_rubric_name
from prefdesk.domain.steps import MediaMap
from prefdesk.errors import BadInput
from prefdesk.formats.read.containers.row import Row
from prefdesk.formats.read.exchange_reader import ExchangeLine, ExchangeReader
from prefdesk.formats.read.findings import Findings
from prefdesk.formats.read.layouts import own_table
from prefdesk.formats.read.layouts.context import (
    OWN_CRITERIA,
    SCORES,
    FileSurvey,
    LayoutContext,
    Unclear,
)
from prefdesk.formats.read.layouts.forms.answers import as_answers, with_items
from prefdesk.formats.read.layouts.plain_pairs import PlainPair, PlainPairs
from prefdesk.formats.read.layouts.swapping import swapped
from prefdesk.formats.read.mapping.column_map import OF_ANY_LAYOUT
from prefdesk.formats.read.options import ReadOptions
from prefdesk.formats.read.planning import NeedsMapping, ReadPlan, plan_source, require_sure
from prefdesk.formats.read.rater_files import NO_KEY, RaterFiles
from prefdesk.formats.read.rubric_book import RubricBook
from prefdesk.formats.read.scores import Scores
from prefdesk.formats.read.sources.batch_files import with_batch_requests
from prefdesk.formats.read.sources.finding import Finder, in_file
from prefdesk.formats.read.sources.joining import Join
from prefdesk.formats.read.sources.source import Source
from prefdesk.formats.read.split_fields import SplitMarker
from prefdesk.formats.read.unread.merging import MergeCheck
from prefdesk.formats.read.unread.rows import GivenColumns, RowLines
from prefdesk.formats.read.unread.shapes import RowShapes
from prefdesk.formats.read.unread.shown import ShownField
from prefdesk.store.sqlite.scratch import Scratch
from prefdesk.system.progress import CancelCheck

Items = Sequence[ExchangeLine | Rubric]


@dataclass(slots=True)
class SourceRecord:
    """One row with the exchange lines and rubrics read from it, or with its fault."""

    file: str
    row: Row | None  # None for what several rows give together
    items: Items | BadInput
    done: float  # the share of all sources that has been read
    file_key: Callable[[], str] = str  # of the file, for its votes that name no judge
    is_own_table: bool = False  # one that Prefdesk exported
    pair: PlainPair | None = None  # in place of `items`, for a reader that `stores`

    def problem(self, error: BadInput) -> str:
        return f"{self.file}, {self.row.place_of(error)}: {error}" if self.row else str(error)


class SourceReader(ExitStack):
    """Finds a path's sources, plans how to read each, and streams their records."""

    def __init__(
        self,
        options: ReadOptions,
        media: Callable[[Source], MediaMap],
        rubrics: Sequence[Rubric] = (),
        project: Path | None = None,
        check_cancelled: CancelCheck = lambda: None,
        raters: RaterFiles | None = None,
        *,
        merges: bool = True,
        stores: bool = False,
    ) -> None:
        """`media` gives each source's way to its files. `check_cancelled` is for long looks ahead.

        `merges` says that rows with one prompt will become one task, and so have to agree.
        `stores` says that the records are only stored, so that plain pairs can take a short cut.
        """
        super().__init__()
        self.findings = Findings()
        self.plans: list[ReadPlan] = []
        self._options = options
        self._media = media
        self._rubrics = rubrics
        self._project = project
        self._check_cancelled = check_cancelled
        self._raters = raters
        self._stores = stores
        self._join: Join | None = None
        self._scores: Scores | None = None
        self._shapes: dict[tuple[str, str], RowShapes] = defaultdict(RowShapes)  # for each plan
        self._merging = self.enter_context(MergeCheck(self.findings)) if merges else None

    def sources(self, path: Path) -> list[Source]:
        options = self._options
        sources = Finder(options, self.findings, self._check_cancelled).sources(path)
        if options.join is None or options.on is None:
            sources = with_batch_requests(
                sources, path, options, self.findings, self._check_cancelled, self
            )
            with in_file(path):
                return [as_answers(source, options.columns, self.findings) for source in sources]
        others = Finder(replace(options, part=None), self.findings, self._check_cancelled).sources(
            options.join
        )
        with in_file(path):
            forms = [
                with_items(s, others, options.on, options.columns, self.findings) for s in sources
            ]
        if all(forms):
            return list(filter(None, forms))
        with in_file(options.join):
            self._join = Join(others, options.on, self.enter_context(closing(Scratch())))
        with in_file(path):
            return list(map(self._join.onto, sources))

    def plan(self, source: Source) -> ReadPlan:
        given = self._options.columns
        with in_file(source.name):
            visible = GivenColumns(source, given).source()
            return plan_source(visible, given.without(*OF_ANY_LAYOUT), self._project)

    def records(
        self, sources: Sequence[Source], plan: ReadPlan | None = None
    ) -> Iterator[SourceRecord]:
        """Without a `plan`, each source gets its own."""
        total = sum(source.size for source in sources) or 1
        before = 0
        for source in sources:
            chosen = plan or self.plan(source)
            if chosen.how == "guessed" and not self._options.guessing:
                chosen = replace(chosen, is_sure=False)
            require_sure(chosen, source)
            self.plans.append(chosen)
            is_own_table = own_table.LAYOUT in (chosen.layout, chosen.usual)
            file_key = partial(self._file_key, source, is_own_table)
            with in_file(source.name):
                for row, items, pair in self._read(source, chosen, file_key):
                    done = (before + row.done * source.size) / total
                    yield SourceRecord(source.name, row, items, done, file_key, is_own_table, pair)
            before += source.size
        if self._merging:
            self._merging.finish()
        for key, line in self._scores.rankings(self.findings) if self._scores else ():
            if self._options.swap and isinstance(line, ExchangeLine):
                line = swapped(line)
            yield SourceRecord("", None, [line], 1, partial(str, key))
        if self._join:
            self._join.count_unmatched(self.findings)

    def _file_key(self, source: Source, is_own_table: bool) -> str:
        """A table that we exported holds a project's votes, and is no further rater's."""
        if self._raters is None or is_own_table:
            return NO_KEY
        return self._raters.key(source.name)

    def _read(
        self, source: Source, plan: ReadPlan, file_key: Callable[[], str]
    ) -> Iterator[tuple[Row, Items | BadInput, PlainPair | None]]:
        book = RubricBook(
            self._rubrics, lambda: (row.value for row in source.rows()), self.findings
        )
        media = self._media(source)
        reader = ExchangeReader(media, book, self.findings, self._options.unlabeled)
        given = GivenColumns(source, self._options.columns)
        visible = given.source()
        typed = plan.mapping.as_options()
        if self._merging:
            self._merging.start(source.name, typed if plan.how == "remembered" else "")

        def look_ahead() -> None:
            ahead = replace(context, findings=Findings(), surveying=True)
            for number, row in enumerate(visible.rows()):
                if not number % 500:
                    self._check_cancelled()
                with suppress(BadInput):  # it is reported when the reading gets there
                    list(plan.lines(row.value, ahead))

        with ExitStack() as files:
            survey = FileSurvey(look_ahead, files)
            context = LayoutContext(visible, plan.mapping, self.findings, survey, book.has)
            context.unlabeled = self._options.unlabeled
            splits = SplitMarker(source, self._options.columns, self.findings)
            row_lines = RowLines(plan, context, self._shapes[plan.title, typed], given)
            plain_pairs = PlainPairs()
            is_mapped = plan.mapping.columns or self._options.columns.columns

            def read(row: Row) -> tuple[Items, Sequence[ShownField]]:
                lines, shown = row_lines.of(row)
                for line in lines:
                    splits.mark(line, row.value)
                items = self._items(lines, reader, file_key)
                if self._stores and not is_mapped:
                    plain_pairs.learn(row.value, items)
                return items, shown

            for row in source.rows():
                pair = plain_pairs.read(row.value)
                if pair and (not self._merging or self._merging.lists(pair.task_id, row.place)):
                    yield row, (), pair
                    continue
                items: Items | BadInput
                try:
                    items, shown = read(row)
                    for item in items:
                        if self._merging and isinstance(item, ExchangeLine):
                            self._merging.add(item, shown, row.place)
                except Unclear as error:
                    raise Unanswered(f"{source.name}, {row.place}: {error}") from None
                except BadInput as error:
                    items = error if error is row.value else plan.explained(error)
                yield row, items, None

    def _items(
        self, lines: Sequence[Json], reader: ExchangeReader, file_key: Callable[[], str]
    ) -> Items:
        items: list[ExchangeLine | Rubric] = []
        for line in lines:
            scores, criteria = line.pop(SCORES, None), line.pop(OWN_CRITERIA, None)
            item = reader.read(line)
            items.append(
                swapped(item) if self._options.swap and isinstance(item, ExchangeLine) else item
            )
            if isinstance(item, ExchangeLine) and criteria:
                task = item.task_data.task.id
                own = {"rubric": task_rubric_name(task), "task": task, "criteria": criteria}
                items.append(Rubric.parse(own))
            if isinstance(item, ExchangeLine) and scores and not self._options.unlabeled:
                if self._scores is None:
                    scored = Scores()
                    self.enter_context(scored)
                    self._scores = scored
                self._scores.add(item, scores, file_key)
        return items


class Unanswered(NeedsMapping):
    """The file can be read once the user has said what some of it means."""
