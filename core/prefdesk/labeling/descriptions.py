"""Judgements and regions in a few words."""

from collections import Counter
from collections.abc import Callable, Sequence
from datetime import datetime

from prefdesk.domain.judgement import Edit, Grade, Judgement, Mark, Preference, Ranking, Response
from prefdesk.domain.media_kinds import MEDIUM_NOUNS
from prefdesk.domain.project_settings import ProjectSettings
from prefdesk.domain.region import Region
from prefdesk.domain.roles import is_repeat, is_ruling
from prefdesk.domain.rubric import Criterion
from prefdesk.domain.steps import Step
from prefdesk.domain.study.questions import ExtraQuestion
from prefdesk.domain.task import Task, Trajectory, merge_details
from prefdesk.domain.task_data import TaskData
from prefdesk.labeling.annotation import Annotation, RegionRef, region_refs_of
from prefdesk.labeling.answers import ANSWERS, Mode, answer_of
from prefdesk.labeling.lettering import keyed_note, letters
from prefdesk.system.wording import count

_EXCERPT = 32  # characters of a reply
_ASKED = {
    "grades": "Grade this {} by the rubric",
    "marks": "Mark what is good or bad in this {}",
    "correction": "Correct this {}",
}
_PLAIN = {"reviewed": "Looked for faults", "skip": "Skipped", "retract": "Retracted"}


def region_words(region: Region, steps: Sequence[Step] = ()) -> str:
    """With the steps, a span is quoted."""
    shape = "box" if region.box else "mask" if region.mask else ""
    if region.time:
        return f"{shape} {region.time[0]:.2f}–{region.time[1]:.2f} s".strip()
    if region.span and steps:
        text = steps[region.step or 0].parts[region.locate(steps)].text
        start, end = region.span
        words = " ".join(text[start : min(end, start + 60)].split())
        return f"“{words}”" if words else "a gap"
    return shape or ("span" if region.span else f"step {(region.step or 0) + 1}")


def region_ref_words(annotation: Annotation, region_ref: RegionRef) -> tuple[str, list[str]]:
    """A region's verdict (good, bad or none), and what is said of it."""
    mark = annotation.mark_at(region_ref)
    verdict, words = (mark.verdict, [mark.tag or mark.verdict.capitalize()]) if mark else ("", [])
    for link in annotation.details:
        if isinstance(link, Preference) and region_ref in (ends := region_refs_of(link)):
            is_a = region_ref == ends[0]
            number = annotation.region_refs.index(ends[1] if is_a else ends[0]) + 1
            if link.choice in ("a", "b"):
                wins = is_a == (link.choice == "a")
                words.append(f"{'Better' if wins else 'Worse'} than {number}")
            else:
                words.append(f"{'Ties with' if link.choice == 'tie' else 'As bad as'} {number}")
    return verdict, words


def judgement_words(
    judgement: Judgement,
    asked: Criterion | ExtraQuestion | None,
    name: Callable[[str], str] | None = None,
) -> str:
    """`name` says what each trajectory is called. Without it, none is named."""
    if isinstance(judgement, Preference):
        about = asked.text if asked else judgement.criterion
        return _preference_words(judgement, name) + (f" · {about}" if about else "")
    if isinstance(judgement, Ranking):
        if name is None:
            return f"Ranked {len(judgement.targets)}"
        return "Ranked " + " > ".join(" = ".join(map(name, tier)) for tier in judgement.order)
    if isinstance(judgement, Mark):
        where = region_words(judgement.region) if judgement.region else "overall"
        words = f"{judgement.verdict.capitalize()} {where}"
        words += f" · {judgement.tag}" if judgement.tag else ""
    elif isinstance(judgement, Grade):
        is_yes_or_no = (
            isinstance(asked, Criterion) and not asked.scale and judgement.value in (0, 1)
        )
        value = ("No", "Yes")[int(judgement.value)] if is_yes_or_no else f"{judgement.value:g}"
        words = f"{value} · {asked.text if asked else judgement.criterion}"
    elif isinstance(judgement, Edit):
        words = "Corrected" + (f" step {judgement.step + 1}" if judgement.step else "")
    elif isinstance(judgement, Response):
        given = ", ".join(judgement.choices or ()) or " ".join((judgement.text or "")[:80].split())
        words = f"{given} · {asked.text if asked else judgement.question}"
    else:
        words = _PLAIN[judgement.kind]
    return f"{name(judgement.targets[0][0])}: {words}" if name and judgement.targets else words


def lettered_words(
    judgement: Judgement, asked: Criterion | ExtraQuestion | None, order: Sequence[str]
) -> str:
    """With the sides lettered in this order, and a pair's answer as its button had it."""
    if isinstance(judgement, Preference) and judgement.is_verdict and len(order) == 2:
        return ANSWERS[answer_of(judgement, order)].words
    return judgement_words(judgement, asked, letters(order) if len(order) > 1 else None)


def winner_words(verdict: Judgement, task_data: TaskData) -> str:
    """With the sides numbered as in Browse, and the winner also quoted, or named by its model."""
    numbers = {side: f"#{number}" for number, side in enumerate(task_data.by_id, 1)}
    winners: tuple[str, ...]
    if isinstance(verdict, Preference):
        winners = {"a": (verdict.a,), "b": (verdict.b,)}.get(verdict.choice, ())
    elif isinstance(verdict, Ranking):
        winners = verdict.order[0]
    else:
        winners = (verdict.targets[0][0],)

    def name(side: str) -> str:
        if side not in winners or side not in numbers:
            return numbers.get(side, "?")
        return f"{numbers[side]} {_excerpt(task_data.by_id[side])}".strip()

    return judgement_words(verdict, None, name)


def role_words(judgement: Judgement) -> str:
    return "ruling" if is_ruling(judgement) else "repeat" if is_repeat(judgement) else ""


def judgement_details(
    judgement: Judgement, criterion: Criterion | None, name: Callable[[str], str | None] | None
) -> str:
    """What its few words leave out. With `name`, a note's letters are tied to the sides' names."""
    lines = []
    if isinstance(judgement, Grade | Preference) and criterion:
        lines.append(f"{judgement.rubric}: {criterion.text}")
    if isinstance(judgement, Mark) and judgement.tag:
        lines.append(f"Tag: {judgement.tag}")
    if judgement.note:
        lines.append(keyed_note(judgement, name) if name else f"Note: {judgement.note}")
    if isinstance(judgement, Edit | Response) and judgement.text is not None:
        lines.append(judgement.text)
    return "\n".join(lines)


def question(sides: Sequence[Trajectory], mode: Mode) -> str:
    """For a project that sets none."""
    one, many = MEDIUM_NOUNS[sides[0].medium]
    if len(sides) == 1:
        return f"How good is this {one}?"
    return f"Which {one} is better?" if mode == "pair" else f"Rank the {many}, best first"


def form_question(sides: Sequence[Trajectory], mode: Mode, settings: ProjectSettings) -> str:
    """The line above an item. A comparison that a run asks for is a preference under any form."""
    if settings.ask == "preference":
        return settings.question or question(sides, mode)
    if mode != "single":
        return question(sides, mode)
    return settings.question or _ASKED[settings.ask].format(MEDIUM_NOUNS[sides[0].medium][0])


def opening_words(task: Task) -> str:
    """The start of its last turn, on one line."""
    return " ".join(task.steps[-1].text[:400].split()) or "(no text)"


def local_time(at: str | None) -> str:
    try:
        return f"{datetime.fromisoformat(at).astimezone():%Y-%m-%d %H:%M}" if at else ""
    except (OverflowError, ValueError, OSError):  # the year 1, in a zone east of Greenwich
        return at or ""


def annotation_words(annotation: Annotation) -> list[str]:
    """How much it holds beside its verdict."""
    nouns = {"mark": "mark", "grade": "grade", "edit": "correction", "reviewed": "review"}
    nouns["response"] = "response"
    held = Counter(
        nouns.get(j.kind) or ("link" if region_refs_of(j) else "grade") for j in annotation.details
    )
    return [count(number, noun) for noun, number in held.items()]


def _excerpt(side: Trajectory) -> str:
    words = " ".join((side.reply or "")[: _EXCERPT * 4].split())
    if words:
        return f"“{words}”" if len(words) <= _EXCERPT else f"“{words[:_EXCERPT].rstrip()}…”"
    model = merge_details(side.details).get("model")
    return f"({model})" if model else ""


def _preference_words(judgement: Preference, name: Callable[[str], str] | None) -> str:
    sides = [
        " ".join(filter(None, [name(side) if name else "", region_words(region) if region else ""]))
        for side, region in judgement.targets
    ]
    first, second = reversed(sides) if judgement.choice == "b" else sides
    much = "much " if judgement.strength == 2 else ""
    if judgement.choice in ("a", "b"):
        words = f"{first} {much}better than {second}" if first else f"One {much}better"
    else:
        both = "tie" if judgement.choice == "tie" else "both bad"
        words = f"{' and '.join(sorted(sides))}: {both}" if first else both
    return words[0].upper() + words[1:]
