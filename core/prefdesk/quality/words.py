"""The figures in words, the same on the page and on the command line."""

from collections.abc import Sequence

from prefdesk.domain.judgement import Judgement
from prefdesk.domain.roles import is_repeat, is_ruling
from prefdesk.quality.agreement import Agreement
from prefdesk.quality.annotators import Annotator
from prefdesk.quality.disputes import Dispute
from prefdesk.quality.flags import Flag
from prefdesk.quality.leaderboard import Standing
from prefdesk.quality.report import Figures
from prefdesk.stats.intervals import Interval, Proportion
from prefdesk.system.wording import count, duration

NOTHING = "–"
ORIGINS = {"person": "People", "model": "Models", "script": "Scripts", "unknown": "Unknown origin"}
# Krippendorff's own advice: rely on 0.8, and draw tentative conclusions from 0.667.
RELIABLE, TENTATIVE = 0.8, 0.667
# An annotator's shares: the field, its flag, its title, and what it counts.
SHARES = (
    ("agreement", "agreement", "Agrees", "Matches the others"),
    ("gold", "gold", "Gold", "Right on gold items"),
    ("consistency", "consistency", "Repeats", "Same on repeats"),
    ("first_side", "side", "Picks A", "Picks the first side"),
    ("longer", "length", "Longer", "Picks the longer reply"),
    ("too_fast", "speed", "Too fast", "Too fast to have read"),
)
_TITLES = (
    "Name",
    "Items",
    "Pace",
    "Reliability",
    *(each[2] for each in SHARES),
    "Grades, marks",
    "Flags",
)
_FLAGS = {
    "agreement": "Agrees with the others on {} of answers; they agree with each other on {}.",
    "gold": "Gets {} of gold items right, against {} expected.",
    "consistency": "Gives the same answer on {} of repeats, against {} expected.",
    "side": "Picks the first side in {} of decided pairs, against {} expected.",
    "length": "Picks the longer reply in {} of decided pairs; on those, the others do in {}.",
    "speed": "Answers {} of items too fast to have read them, against {} expected.",
    "details": "Grades and marks follow the others’ with a kappa of {}; the usual one is {}.",
}


def percent(share: Proportion | None) -> str:
    return f"{share.value:.0%}" if share else NOTHING


def figure(value: float | None) -> str:
    return NOTHING if value is None else f"{value:z.2f}"


def span(interval: Interval | None, form: str = "z.2f") -> str:
    return f"{interval[0]:{form}} to {interval[1]:{form}}" if interval else "too few tasks"


def pace(seconds: float | None) -> str:
    if seconds is None:
        return NOTHING
    return f"{seconds:.1f} s" if seconds < 10 else duration(seconds)


def flag_names(judge: Annotator) -> str:
    return ", ".join(flag.kind.replace("details", "grades and marks") for flag in judge.flags)


def flag_words(flag: Flag) -> str:
    form = "z.2f" if flag.kind == "details" else ".0%"
    return _FLAGS[flag.kind].format(f"{flag.value:{form}}", f"{flag.expected:{form}}")


def alpha_words(found: Agreement) -> str:
    if found.alpha is None:
        return "every answer is the same"
    return f"alpha {figure(found.alpha)} ({span(found.interval)})"


def headline(figures: Figures) -> tuple[str, str, bool]:
    """A title, what follows it, and whether it is a worry."""
    flagged = [each.name for each in figures.annotators if each.flags]
    named = ", ".join(flagged[:3])
    if len(flagged) > 3:
        named += f" and {len(flagged) - 3:,} more"
    look = f" Look at the work of {named}." if flagged else ""
    if not figures.agreement:
        advice = "Have a second judge answer some of the same items to measure it."
        return "Agreement is not known yet.", advice + look, bool(flagged)
    main = figures.agreement[0]
    text = (
        f"Two answers match {main.agree:.1%} of the time, over {count(main.units, main.unit)} "
        f"of {count(main.tasks, 'task')}."
    )
    is_low = main.alpha is not None and main.interval is not None and main.interval[1] < TENTATIVE
    if is_low:
        text += " That is low: clearer guidelines, or more judges for each item, would help."
    return f"{main.name}: {alpha_words(main)}.", text + look, is_low or bool(flagged)


def annotator_table(judges: Sequence[Annotator]) -> tuple[list[str], list[list[str]]]:
    """Titles and rows, without the figures that nobody has."""
    rows = list(map(_annotator_row, judges))
    kept = [
        n
        for n, title in enumerate(_TITLES)
        if title in ("Name", "Flags") or any(row[n] != NOTHING for row in rows)
    ]
    return [_TITLES[n] for n in kept], [[row[n] for n in kept] for row in rows]


def _annotator_row(judge: Annotator) -> list[str]:
    warnings = {flag.kind: " !" for flag in judge.flags}
    return [
        judge.name,
        f"{judge.items:,}",
        pace(judge.median_seconds),
        figure(judge.reliability),
        *(percent(getattr(judge, field)) + warnings.get(kind, "") for field, kind, *_ in SHARES),
        figure(judge.details) + warnings.get("details", ""),
        flag_names(judge) or NOTHING,
    ]


def standing_note(standing: Standing) -> str:
    return (
        f"{span(standing.interval, '.0f')} · wins {standing.wins:.0%} of "
        f"{count(max(round(standing.pairs), 1), 'pair')}"
    )


def extent(origin: str, figures: Figures) -> str:
    judges = f" · {count(len(figures.annotators), 'judge')}" if figures.annotators else ""
    return f"{ORIGINS[origin]}{judges} · {count(figures.items, 'item')}"


def progress_note(done: int, total: int, seconds: float | None) -> str:
    left = f" · {duration((total - done) * seconds)} left" if total > done and seconds else ""
    return f"{done:,} of {total:,}{left}" if total else "no items"


def annotators_note(listed: int, judges: int) -> str:
    if not judges:
        return "These judgements name no judge. To import names, map a column to “by”."
    cut = f" The first {listed:,} of {judges:,} are listed." if listed < judges else ""
    return (
        "“!” marks a gap that is large, and more than chance explains. Gold items, repeats and "
        f"times get a column once there are some.{cut}"
    )


def weight_words(judge: Annotator) -> str:
    weight = f"an answer counts {judge.weight:g} in the weighted consensus."
    if judge.reliability is None:
        return f"Their reliability needs preferences or thumbs on shared items. For now, {weight}"
    return f"Knows the answer an estimated {judge.reliability:.0%} of the time, so {weight}"


def answer_facts(judgement: Judgement) -> str:
    role = "ruling" if is_ruling(judgement) else "repeat" if is_repeat(judgement) else ""
    origin = {"person": "", "unknown": "origin unknown"}.get(judgement.origin, judgement.origin)
    took = pace(judgement.seconds) if judgement.seconds else ""
    return " · ".join(filter(None, [role, origin, judgement.by or "(unnamed)", took]))


def dispute_words(dispute: Dispute) -> str:
    if dispute.ruled:
        why = "gold" if dispute.gold else "ruled"
    elif dispute.asked:
        why = "put up for a ruling"
    else:
        why = "opposite winners" if dispute.opposed else "answers differ"
    if not dispute.is_on_verdict:
        parts = " and ".join(dispute.about)
        why = f"{parts} · {why}" if dispute.ruled or dispute.asked else f"{parts} differ"
    return f"{why} · {count(dispute.answers, 'answer')}"


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
