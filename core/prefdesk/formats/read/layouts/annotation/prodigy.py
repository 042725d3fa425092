"""Prodigy's choice tasks: the `options` that were shown, and in `accept` the ticked ones."""

from collections.abc import Iterator, Mapping
from itertools import combinations

from prefdesk.domain.content import Json, content_id
from prefdesk.errors import BadInput
from prefdesk.formats.read.fields import as_list, objects
from prefdesk.formats.read.layouts.annotation import item as items
from prefdesk.formats.read.layouts.annotation import label_words
from prefdesk.formats.read.layouts.annotation.answers import FormAnswers
from prefdesk.formats.read.layouts.annotation.question import FormQuestion
from prefdesk.formats.read.layouts.context import Layout, LayoutContext
from prefdesk.formats.read.mapping import votes
from prefdesk.formats.read.names import LONE_REPLY, PROMPTS

_READ = ("options", "accept", "answer")
_NO_WINNER = ("tie", "both_bad", "skip")


def _matches(row: Json) -> bool:
    options = row.get("options")
    if not isinstance(options, list) or not row.keys() & {"accept", "_task_hash", "_view_id"}:
        return False
    return bool(options) and all(isinstance(each, dict) and "id" in each for each in options)


def _read(row: Json, context: LayoutContext) -> Iterator[Json]:
    options = {
        str(each.get("id")): str(each.get("image") or each.get("text") or each.get("html") or "")
        for each in objects(row, "options")
    }
    ticked = list(map(str, as_list(row, "accept")))
    if unknown := [name for name in ticked if name not in options]:
        raise BadInput(f"'accept' holds {unknown[0]!r:.60}, which is the id of no option")
    fields = {key: value for key, value in row.items() if key not in _READ and key[:1] != "_"}
    offered = _offered_replies(options, fields, context)
    answers = FormAnswers(_item(fields, offered, context), context)
    question = FormQuestion("accept", title=str(row.get("label") or ""))
    judgements: list[Json] = []
    if row.get("answer") == "ignore" and answers.item.sides:
        judgements = [{"kind": "skip", "shown": list(answers.item.sides)}]
    elif row.get("answer") in ("reject", "ignore"):
        context.findings.leave_out("answers to tasks that the annotator rejected or ignored")
    elif question.is_dropped(context):
        answers.left_out(question, "answers that --values leaves out")
    elif ticked and offered:
        judgements = _among_replies(answers, question, ticked, options)
    elif ticked:
        labels = [options[name] or name for name in ticked]
        on = answers.side_for(question)
        judgements = answers.choices(question, labels, on, is_multiple=len(labels) > 1)
    about = {
        "by": row.get("_annotator_id") or row.get("_session_id"),
        "origin": "person",
        "at": votes.as_time(row.get("_timestamp")),
    }
    yield from answers.exchange_lines(answers.signed(judgements, [], about))


def _offered_replies(options: Mapping[str, str], fields: Json, context: LayoutContext) -> Json:
    """The options that are replies. Empty if they are labels, which are alike in every task."""
    if items.mapped_replies(fields, context) or items.sided_replies(fields, context):
        return {}
    texts = {name: text for name, text in options.items() if not _outcome(text)}
    sets = context.words_of("(sets of options)", content_id(sorted(texts.values())))
    shown = [value for key, value in fields.items() if key in PROMPTS or LONE_REPLY.fullmatch(key)]
    tasks = context.words_of("(tasks with options)", content_id(str(shown)))
    is_labels = all(
        votes.spelt(name) == votes.spelt(text)
        or label_words.thumb(votes.spelt(text))
        or votes.spelt(text) in votes.SENTIMENTS
        for name, text in texts.items()
    )
    is_fixed = len(sets) == 1 and len(tasks) > 1
    return {} if is_labels or is_fixed or len(texts) < 2 else texts


def _outcome(text: str) -> str:
    """Of an option such as "Both are bad", which stands beside the replies."""
    choice = votes.plain_choice(votes.spelt(text))
    is_a_reply = choice == "skip" and text.rstrip().endswith(".")  # a reply may not know either
    return choice if choice in _NO_WINNER and not is_a_reply else ""


def _item(fields: Json, offered: Json, context: LayoutContext) -> items.ShownItem:
    prompt_keys = items.prompt_fields(fields, context)
    keys = items.mapped_replies(fields, context) or items.sided_replies(fields, context)
    keys = [] if offered else keys or items.lone_reply(fields, prompt_keys)
    replies = {f"option {name}": text for name, text in offered.items()}
    replies |= {key: fields.get(key) for key in keys if key not in prompt_keys}
    if not prompt_keys and "prompt" not in context.given.columns:
        prompt_keys = items.passage_fields(fields, replies)

    def fallback() -> str:
        raise items.no_prompt(fields)

    return items.shown_item(
        fields, prompt_keys, replies, context, rest={}, fallback=fallback, media={}
    )


def _among_replies(
    answers: FormAnswers, question: FormQuestion, ticked: list[str], options: Mapping[str, str]
) -> list[Json]:
    """Those that were ticked beat the rest."""
    sides = list(answers.item.sides)
    winners = [side for name in ticked if (side := f"option {name}") in sides]
    if winners:
        return answers.comparisons.order(question, {s: int(s not in winners) for s in sides})
    outcome = _outcome(options[ticked[0]])
    if outcome == "skip":
        return [{"kind": "skip", "shown": sides}]
    return [votes.comparison(outcome, *two) for two in combinations(sides, 2)]


LAYOUT = Layout("Prodigy choice", _matches, _read, reads_the_map=True)
