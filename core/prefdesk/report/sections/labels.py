"""The labels by kind and origin, and what they say."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import get_args

from prefdesk.domain.judgement import Origin
from prefdesk.quality import words
from prefdesk.report.context import ReportContext
from prefdesk.report.counting import KIND_TITLES
from prefdesk.report.html import Html, note, table, titled
from prefdesk.report.plots import PlotAxis
from prefdesk.store.queries.form_versions import form_versions


def labels_section(context: ReportContext) -> Iterator[Html]:
    kinds = context.labels.kinds
    if not kinds:
        yield note("Nothing has been labelled yet.")
        return
    given = {kind for kind, _ in kinds}
    order = [kind for kind in dict.fromkeys([*KIND_TITLES, *sorted(given)]) if kind in given]
    yield _by_origin("Kind", order, kinds, lambda kind: KIND_TITLES.get(kind, kind))
    yield note("Labels that were retracted or replaced are not counted. Origins are never pooled.")
    rows = [
        [
            words.ORIGINS[origin],
            *(f"{n:,}" for n in (len(x.annotators), x.items, *x.coverage.values())),
        ]
        for origin, x in context.quality.origins.items()
    ]
    titles = ["Origin", "Named judges", "Items", "With 1 judge", "With 2", "With 3 or more"]
    yield titled("Overlap", table(titles, rows))
    tags = context.labels.tags
    commonest = list(dict.fromkeys(tag for (tag, _), _ in tags.most_common()))
    yield titled("Tags of marks", _by_origin("Tag", commonest, tags, context.names.text))
    yield from _responses(context)


def _responses(context: ReportContext) -> Iterator[Html]:
    """Each extra question by its latest wording. What was written in free text is only counted."""
    if not context.labels.responses:
        return
    text = context.names.text
    designs = [version.settings for version in form_versions(context.store)]
    asked = {
        x.id: x for each in (*designs, context.store.project_settings()) for x in each.questions
    }
    for name, counts in context.labels.responses.items():
        question = asked.get(name)
        offered = question.choices if question else ()
        choices = list(dict.fromkeys([*offered, *(choice for choice, _ in counts)]))
        title = text(question.text if question else name)
        yield titled(title, _by_origin("Answer", choices, counts, text))


def leaderboard_section(context: ReportContext) -> Iterator[Html]:
    boards = {x: y.leaderboard for x, y in context.quality.origins.items() if y.leaderboard}
    for origin, standings in boards.items():
        ends = [end for each in standings for end in (each.rating, *(each.interval or ()))]
        axis = PlotAxis(min(ends) - 10, max(ends) + 10, ".0f", 1000)
        is_grouped = len({each.group for each in standings}) > 1
        rows = [
            [
                context.names.source(each.model) + (f" (group {each.group})" if is_grouped else ""),
                f"{max(round(each.pairs), 1):,}",
                f"{each.wins:.0%}",
                f"{each.rating:.0f}",
                words.span(each.interval, ".0f") if each.interval else words.NOTHING,
                axis.estimate(each.rating, each.interval),
            ]
            for each in standings
        ]
        titles = ["Model", "Pairs", "Wins", "Rating", "95% interval", axis.title()]
        yield titled(words.ORIGINS[origin], table(titles, rows))
    if boards:
        yield note(
            "Bradley-Terry ratings on Elo’s scale, with a tie as half a win. The interval comes "
            "from resampling tasks. Ratings compare only within a group that comparisons link."
        )


def _by_origin(
    title: str, keys: Sequence[str], counts: Counter[tuple[str, str]], name: Callable[[str], str]
) -> Html:
    present = {origin for _, origin in counts}
    origins = [origin for origin in get_args(Origin) if origin in present]
    rows = [[name(key), *(f"{counts[key, origin]:,}" for origin in origins)] for key in keys]
    return table([title, *(words.ORIGINS[origin] for origin in origins)], rows)
