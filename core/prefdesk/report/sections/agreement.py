"""Agreement among judges, their rulings, and how often ties, length and position decide."""

from collections.abc import Iterator

from prefdesk.quality import words
from prefdesk.quality.agreement import Agreement
from prefdesk.quality.answers import BOTH_BAD, GOOD, SECOND, TIE, UNKNOWN
from prefdesk.quality.gathering import JudgePanel, QualityData
from prefdesk.quality.report import report_of
from prefdesk.report.context import ReportContext
from prefdesk.report.html import Html, facts, note, table, titled
from prefdesk.report.plots import SHARE_AXIS, PlotAxis
from prefdesk.stats.intervals import Bools, Proportion, clustered_proportion
from prefdesk.store.queries.form_versions import form_versions
from prefdesk.system.wording import count

BRIEF_TITLES = ("Agreement on", "Alpha (95% interval)")
SHARE_TITLES = ("Of", "Share", "95% interval", SHARE_AXIS.title())


def agreement_section(context: ReportContext) -> Iterator[Html]:
    quality = context.quality
    measured = {origin: x.agreement for origin, x in quality.origins.items() if x.agreement}
    if not measured:
        yield note("It is not known, since no two judges of one origin answered the same item.")
    for origin, found in measured.items():
        yield titled(words.ORIGINS[origin], _alphas(context, found))
    if measured:
        yield note(
            "Krippendorff’s alpha is 0 for chance and 1 for perfect agreement. Its interval comes "
            "from 1,000 resamples of whole tasks, and needs five tasks. Match is how often two "
            "answers on one unit are the same, and kappa is the mean of Cohen’s over each two "
            "judges. Rulings and repeats are not counted."
        )
    rows = [
        [context.names.judge(x.name), x.origin, words.figure(x.kappa), *share_cells(x.agreement)]
        for x in quality.versus_people
    ]
    yield titled(
        "Other judges against people",
        table(["Judge", "Origin", "Kappa", *SHARE_TITLES], sorted(rows)),
        note("How often each gave the people’s ruling, or else their weighted consensus."),
    )
    disputes = [dispute for dispute in quality.disputes if not dispute.gold]
    ruled = sum(dispute.ruled for dispute in disputes)
    counts = [("Ruled", f"{ruled:,}"), ("Waiting for a ruling", f"{len(disputes) - ruled:,}")]
    yield titled("Disputes", facts(counts if disputes else []))


def rates_section(context: ReportContext) -> Iterator[Html]:
    panels = context.labels.whole.panels
    rates = {origin: pair_rates(panels[origin]) for origin in context.quality.origins}
    for origin, found in rates.items():
        rows = [[name, *share_cells(share)] for name, share in found.items()]
        yield titled(words.ORIGINS[origin], table(["Answers", *SHARE_TITLES], rows))
    if any(rates.values()):
        yield note(
            "Each judge’s latest answer to a pair counts, also where a ranking implies the pair. "
            "Length and side are counted over answers that name a winner, where the replies differ "
            "in length or their order is known. For an imported label the file’s order stands in "
            "for the screen’s, unless the file lists winners first. Intervals are Wilson’s, "
            "clustered by task."
        )
        untied = (x.id for x in form_versions(context.store) if not x.settings.ties)
        if labels := sum(context.labels.in_form[version] for version in untied):
            yield note(f"The form offered no tie for {count(labels, 'label')}.")


def pair_rates(panel: JudgePanel) -> dict[str, Proportion]:
    """The shares of the Quality page's annotators, over all of an origin's answers together."""
    votes = panel.verdicts().latest()
    first = votes.first_seen()
    is_pair, is_decided = votes.answer < GOOD, votes.answer <= SECOND

    def share(outcomes: Bools, where: Bools) -> Proportion | None:
        return clustered_proportion(outcomes[where], votes.task[where])

    has_length = is_decided & (votes.longer != UNKNOWN)
    found = {
        "A tie": share(votes.answer == TIE, is_pair),
        "Both are bad": share(votes.answer == BOTH_BAD, is_pair),
        "The longer reply wins": share(votes.answer == votes.longer, has_length),
        "The left side wins": share(votes.answer == first, is_decided & (first != UNKNOWN)),
        "A thumb is up": share(votes.answer == GOOD, ~is_pair),
    }
    return {name: rate for name, rate in found.items() if rate}


def share_cells(share: Proportion) -> list[str]:
    """For the columns SHARE_TITLES."""
    plot = SHARE_AXIS.estimate(share.value, share.interval)
    return [f"{share.of:,}", f"{share.value:.1%}", words.span(share.interval, ".1%"), plot]


def brief_agreement(context: ReportContext, gathered: QualityData | None) -> list[str]:
    """For the columns BRIEF_TITLES: people's agreement on the first thing that has any."""
    origins = report_of(gathered, context.check_cancelled).origins if gathered else {}
    people = origins.get("person")
    if not people or not people.agreement:
        return [words.NOTHING] * len(BRIEF_TITLES)
    main = people.agreement[0]
    return [f"{scale_name(context, main)}, {count(main.units, main.unit)}", alpha_text(main)]


def alpha_text(found: Agreement) -> str:
    has_interval = found.alpha is not None and found.interval
    return words.figure(found.alpha) + (f" ({words.span(found.interval)})" if has_interval else "")


def scale_name(context: ReportContext, found: Agreement) -> str:
    is_ours = found.kind in ("preferences", "thumbs", "regions")
    return found.name if is_ours else context.names.text(found.name)


def _alphas(context: ReportContext, found: list[Agreement]) -> Html:
    ends = [end for each in found for end in (each.alpha or 0, *(each.interval or ()))]
    axis = PlotAxis(-1 if min(ends) < 0 else 0, 1, "g", 0)
    rows = [
        [
            scale_name(context, each),
            count(each.units, each.unit),
            f"{each.agree:.1%}",
            words.figure(each.mean_kappa),
            alpha_text(each),
            axis.estimate(each.alpha, each.interval),
        ]
        for each in found
    ]
    return table(["On", "Over", "Match", "Kappa", BRIEF_TITLES[1], axis.title()], rows)
